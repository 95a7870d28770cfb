//! Lengths of time, and the scales on which they are counted: nanoseconds, or the hours, days or months of a zone.
//!
//! A *tick* is one unit of a scale, and tick 0 starts at the scale's origin. Times are nanoseconds in an `i128`, so that
//! the end of a window cannot overflow.

use std::str::FromStr;
use std::time::Duration;

use desilt_core::{Error, Result, Timestamp, parse_duration};
use jiff::civil::{DateTime, date};
use jiff::tz::TimeZone;
use jiff::{Span, Unit};

const DAY: Duration = Duration::from_secs(86_400);
const DAYS_IN_A_WEEK: u32 = 7;
const HOURS_IN_A_DAY: i128 = 24;
pub(crate) const HOUR_NANOS: i128 = 3_600_000_000_000;

/// The mean length of a month in the Gregorian calendar.
const MEAN_MONTH: Duration = Duration::from_secs(2_629_746);

/// A length of time. The days, weeks and months are those of a calendar, so a day has 23, 24 or 25 hours.
///
/// ```
/// use desilt_windows::Length;
///
/// assert_eq!("1 year".parse::<Length>()?, Length::Months(12));
/// assert_eq!("24h".parse::<Length>()?, std::time::Duration::from_secs(86_400).into());
/// # Ok::<(), desilt_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Length {
    /// A duration that never varies. It is counted from the Unix epoch.
    Fixed(Duration),
    /// Days, which begin at midnight.
    Days(u32),
    /// Weeks, which begin on Monday.
    Weeks(u32),
    /// Months, which begin on their first day. They are counted from January 1970.
    Months(u32),
}

impl From<Duration> for Length {
    fn from(duration: Duration) -> Self {
        Self::Fixed(duration)
    }
}

impl FromStr for Length {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let span: Span = text.trim().to_lowercase().parse().unwrap_or_default();
        let months = i32::from(span.get_years()) * 12 + span.get_months();
        let has_time_of_day = !span.years(0).months(0).weeks(0).days(0).is_zero();
        match (months, span.get_weeks(), span.get_days(), has_time_of_day) {
            (1.., 0, 0, false) => Ok(Self::Months(months.unsigned_abs())),
            (1.., ..) => Err(Error::usage(
                "months differ in length, so nothing shorter can be added to them",
            )),
            (0, weeks @ 1.., 0, false) => Ok(Self::Weeks(weeks.unsigned_abs())),
            (0, weeks, days @ 1.., false) => {
                Ok(Self::Days(weeks.unsigned_abs() * DAYS_IN_A_WEEK + days.unsigned_abs()))
            }
            _ => parse_duration(text).map(Self::Fixed),
        }
    }
}

impl Length {
    /// Returns how long this is as a rule, with 24 hours to a day.
    pub fn typical(self) -> Duration {
        match self {
            Self::Fixed(duration) => duration,
            Self::Days(days) => DAY * days,
            Self::Weeks(weeks) => DAY * DAYS_IN_A_WEEK * weeks,
            Self::Months(months) => MEAN_MONTH * months,
        }
    }

    /// Returns the number of ticks in this length, on its own scale.
    pub(crate) fn ticks(self) -> i128 {
        match self {
            Self::Fixed(duration) => duration.as_nanos().cast_signed(),
            Self::Days(count) | Self::Months(count) => count.into(),
            Self::Weeks(weeks) => i128::from(weeks) * i128::from(DAYS_IN_A_WEEK),
        }
    }

    /// Fails unless the length is positive and its nanoseconds fit in an `i64`.
    pub(crate) fn check(self) -> Result<Self> {
        match i64::try_from(self.typical().as_nanos()) {
            Ok(1..) => Ok(self),
            _ => Err(Error::usage("a length must be above 0 and under 292 years")),
        }
    }
}

/// The time at which a scale starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    Instant(Timestamp),
    /// A date and a time of day in the scale's zone.
    Local(DateTime),
}

/// A division of time into ticks.
#[derive(Clone, Debug)]
pub(crate) enum Scale {
    /// Each tick is a nanosecond.
    Nanos { origin: i128 },
    /// Each tick is an hour, a day or a month by the local clock. A day or a month starts at the origin's time of day.
    Calendar {
        unit: Unit,
        origin: DateTime,
        zone: TimeZone,
    },
}

impl Scale {
    /// Returns the scale on which `length` is counted.
    pub fn new(length: Length, origin: Option<Origin>, zone: &TimeZone) -> Self {
        let (unit, first_day) = match length {
            Length::Fixed(_) => {
                let origin = match origin {
                    None => 0,
                    Some(Origin::Instant(time)) => time.as_nanos().into(),
                    Some(Origin::Local(local)) => nanos_of(local, zone),
                };
                return Self::Nanos { origin };
            }
            Length::Days(_) => (Unit::Day, date(1970, 1, 1)),
            Length::Weeks(_) => (Unit::Day, date(1970, 1, 5)),
            Length::Months(_) => (Unit::Month, date(1970, 1, 1)),
        };
        let origin = match origin {
            None => first_day.into(),
            Some(Origin::Instant(time)) => local_of(time.as_nanos().into(), zone),
            Some(Origin::Local(local)) => local,
        };
        let zone = zone.clone();
        Self::Calendar { unit, origin, zone }
    }

    /// Returns the scale of local hours, if windows of this size and slide are shifts: several hours each, which start
    /// at the same local times every day.
    pub fn of_shifts(size: Length, every: Length, origin: Option<Origin>, zone: &TimeZone) -> Option<Self> {
        let hours_in = |length: Length| match length {
            Length::Fixed(_) if length.ticks() % HOUR_NANOS == 0 => Some(length.ticks() / HOUR_NANOS),
            _ => None,
        };
        let Some(Origin::Local(origin)) = origin else {
            return None;
        };
        let slide = hours_in(every)?;
        let divides_day = slide > 1 && HOURS_IN_A_DAY % slide == 0;
        let are_shifts = divides_day && hours_in(size)? < HOURS_IN_A_DAY && *zone != TimeZone::UTC;
        are_shifts.then(|| Self::Calendar {
            unit: Unit::Hour,
            origin,
            zone: zone.clone(),
        })
    }

    /// Returns the time at which a tick starts.
    #[inline]
    pub fn start_of(&self, tick: i128) -> i128 {
        match self {
            Self::Nanos { origin } => origin + tick,
            Self::Calendar { unit, origin, zone } => start_in_calendar(tick, *unit, *origin, zone),
        }
    }

    /// Returns the last tick that starts at or before `time`.
    #[inline]
    pub fn tick_at(&self, time: i128) -> i128 {
        match self {
            Self::Nanos { origin } => time - origin,
            Self::Calendar { unit, origin, zone } => tick_in_calendar(time, *unit, *origin, zone),
        }
    }
}

fn start_in_calendar(tick: i128, unit: Unit, origin: DateTime, zone: &TimeZone) -> i128 {
    let span = match unit {
        Unit::Month => Span::new().months(tick as i64),
        Unit::Hour => Span::new().hours(tick as i64),
        _ => Span::new().days(tick as i64),
    };
    nanos_of(origin.saturating_add(span), zone)
}

fn tick_in_calendar(time: i128, unit: Unit, origin: DateTime, zone: &TimeZone) -> i128 {
    let local = local_of(time, zone);
    let day = local.date();
    let mut tick = match unit {
        Unit::Month => i128::from(day.year() - origin.year()) * 12 + i128::from(day.month() - origin.month()),
        Unit::Hour => local.duration_since(origin).as_hours().into(),
        _ => (day.duration_since(origin.date()).as_hours() / 24).into(),
    };
    // The dates tell the tick only roughly, since it may start in the middle of a day, and clocks may be set back.
    while start_in_calendar(tick + 1, unit, origin, zone) <= time {
        tick += 1;
    }
    while start_in_calendar(tick, unit, origin, zone) > time {
        tick -= 1;
    }
    tick
}

/// Windows reach at most 292 years beyond the years of a [`Timestamp`], which is far within those of jiff.
const WITHIN_CALENDAR: &str = "the time is within a few centuries of today";

fn nanos_of(local: DateTime, zone: &TimeZone) -> i128 {
    zone.to_timestamp(local).expect(WITHIN_CALENDAR).as_nanosecond()
}

fn local_of(nanos: i128, zone: &TimeZone) -> DateTime {
    zone.to_datetime(jiff::Timestamp::from_nanosecond(nanos).expect(WITHIN_CALENDAR))
}

/// Rounds a tick down to a whole multiple of `step`.
#[inline]
pub(crate) fn align_down(tick: i128, step: i128) -> i128 {
    tick - tick.rem_euclid(step)
}

/// Converts nanoseconds to a timestamp, and clamps them to the range of timestamps.
#[inline]
pub(crate) fn saturating_timestamp(nanos: i128) -> Timestamp {
    Timestamp::from_nanos(nanos.clamp(i64::MIN.into(), i64::MAX.into()) as i64)
}

/// The instants that are whole multiples of a length. They are those at which tumbling windows of that size start.
#[derive(Clone, Debug)]
pub struct Multiples {
    scale: Scale,
    step: i128,
}

impl Multiples {
    /// Returns the multiples of `length`. Days, weeks and months are those of `zone`.
    pub fn of(length: Length, zone: &TimeZone) -> Result<Self> {
        Ok(Self {
            scale: Scale::new(length.check()?, None, zone),
            step: length.ticks(),
        })
    }

    /// Returns the first multiple after `time`, unless it is beyond the range of timestamps.
    pub fn first_after(&self, time: Timestamp) -> Option<Timestamp> {
        let tick = align_down(self.scale.tick_at(time.as_nanos().into()), self.step);
        let nanos = self.scale.start_of(tick + self.step);
        nanos.try_into().ok().map(Timestamp::from_nanos)
    }

    /// Returns whether `time` is one of the multiples.
    pub fn contains(&self, time: Timestamp) -> bool {
        self.first_after(time - Duration::from_nanos(1)) == Some(time)
    }
}
