/**
 * One series under the variance method with its defaults, a value at a time. Every sum is taken in the same order
 * as in desilt, so the results agree to the digit. The fields are public to make it a POJO for Flink.
 */
public final class Variance {
    static final int MAX_RUN = 10;
    private static final int W = 100, ORDER = 4, MAX_ITERATIONS = 20;
    private static final double TAU = 0.1, LAMBDA = 1.2;
    private static final int RING = 16, SLACK = 64;

    /** Repaired values: y[n - 1] is the newest. The window moves back to the front every SLACK values. */
    public double[] y = new double[W + SLACK];
    /** The newest raw values: x[i % RING] belongs to y[i]. */
    public double[] x = new double[RING];
    public int n;
    /** Bad values in a row, still held back. */
    public int run;
    /** Bit k is set where the value k before the newest differs from its raw value. */
    public int changes;
    public double v0;
    /** Sums over the newest W - 1 values, about an anchor. */
    public double anchor, sum, squares, peak;
    public int age;

    boolean changed(int back) {
        return (changes >> back & 1) != 0;
    }

    double value(int back) {
        return y[n - 1 - back];
    }

    void add(double raw) {
        if (n == W + SLACK) System.arraycopy(y, SLACK, y, 0, n = W);
        int i = n++;
        y[i] = x[i & RING - 1] = raw;
        changes <<= 1;
        if (i < W) {
            if (n < W) return;
            sumAfresh(W);
            v0 = LAMBDA * scatter(W) / W;
            sumAfresh(W - 1);
            return;
        }

        double mu = anchor + sum / (W - 1), s = scatter(W - 1);
        double v = max(v0, (1 + 16.0 / W) * s / W);
        double half = Math.sqrt(W * (W * v - s) / (W - 1));
        if (v == 0 || Math.abs(raw - mu) <= half) {
            run = 0;
        } else if (run < MAX_RUN) {
            repair(i, raw, mu - half, mu + half);
            if (y[i] != raw) changes |= 1;
            run++;
        } else {
            for (; run > 0; run--) y[i - run] = x[i - run & RING - 1];
            changes = 0;
            sumAfresh(W - 1);
            return;
        }

        double in = y[i] - anchor, out = y[i - (W - 1)] - anchor;
        sum += in - out;
        squares += in * in - out * out;
        peak = max(peak, squares);
        if (++age >= W || scatter(W - 1) < 1e-6 * peak) sumAfresh(W - 1);
    }

    private void sumAfresh(int count) {
        double about = y[n - 1], first = 0, second = 0;
        for (int i = n - count; i < n; i++) {
            first += y[i] - about;
            second += (y[i] - about) * (y[i] - about);
        }
        anchor = about;
        sum = first;
        peak = squares = second;
        age = 0;
    }

    private double scatter(int count) {
        return max(squares - sum * sum / count, 0);
    }

    private void repair(int i, double raw, double lo, double hi) {
        double[] y = this.y, phi = new double[ORDER + 1], old = new double[ORDER + 1];
        y[i] = raw < lo ? lo : hi;
        for (int pass = 0; pass < MAX_ITERATIONS; pass++) {
            double about = y[i], total = 0;
            for (int j = i - (W - 1); j <= i; j++) total += y[j] - about;
            double mean = about + total / W;

            // All five lags in one sweep: their additions do not wait for each other.
            double c0 = 0, c1 = 0, c2 = 0, c3 = 0, c4 = 0, d1 = 0, d2 = 0, d3 = 0, d4 = 0;
            for (int j = i - (W - 1); j <= i; j++) {
                double d = y[j] - mean;
                c0 += d * d;
                c1 += d * d1;
                c2 += d * d2;
                c3 += d * d3;
                c4 += d * d4;
                d4 = d3;
                d3 = d2;
                d2 = d1;
                d1 = d;
            }
            double[] cov = {c0 / W, c1 / W, c2 / W, c3 / W, c4 / W};

            double noise = cov[0];
            for (int k = 1; k <= ORDER; k++) phi[k] = 0;
            for (int p = 1; p <= ORDER && noise > 0; p++) {
                double rest = cov[p];
                for (int k = 1; k < p; k++) rest -= (old[k] = phi[k]) * cov[p - k];
                double r = phi[p] = rest / noise;
                for (int k = 1; k < p; k++) phi[k] = old[k] - r * old[p - k];
                noise *= 1 - r * r;
            }

            double ar = mean, correction = 0, weight = 0;
            for (int k = 1; k <= ORDER; k++) {
                ar += phi[k] * (y[i - k] - mean);
                if (changed(k)) {
                    correction += Math.abs(phi[k]) * (y[i - k] - x[i - k & RING - 1]);
                    weight += Math.abs(phi[k]);
                }
            }
            double arx = weight > 0 ? raw + correction / weight : ar;
            double estimate = max((arx - ar) * (arx - ar) <= noise ? arx : ar, lo), previous = y[i];
            y[i] = estimate < hi ? estimate : hi;
            if (Math.abs(y[i] - previous) < TAU) break;
        }
    }

    /** Cheaper than Math.max, which also orders NaN and the two zeros. */
    private static double max(double a, double b) {
        return a > b ? a : b;
    }
}
