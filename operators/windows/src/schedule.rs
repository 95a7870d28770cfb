//! A window definition in one time zone, which says where each window and each pane starts and ends.
//!
//! Times are nanoseconds in an `i128`.

use std::ops::Range;
use std::time::Duration;

use desilt_core::Timestamp;
use jiff::tz::TimeZone;

use crate::calendar::{HOUR_NANOS, Scale, align_down, saturating_timestamp};
use crate::window::Shape;
use crate::{Length, Window};

/// The windows of a [`Window`], placed in time.
#[derive(Clone, Debug)]
pub(crate) enum Schedule {
    Sliding(Slides),
    Session { gap: i128 },
    Count(u64),
}

/// Tumbling or sliding windows. Their lengths are ticks of the scale.
#[derive(Clone, Debug)]
pub(crate) struct Slides {
    scale: Scale,
    size: i128,
    /// The slide, which is the time from the start of one window to the start of the next.
    every: i128,
    /// The length of a pane. It divides both `size` and `every`, so no window begins or ends inside a pane.
    pane: i128,
    typical_slide: Duration,
    keeps_empty: bool,
}

impl Schedule {
    pub fn new(window: Window, zone: &TimeZone) -> Self {
        let (mut size, mut every) = match window.shape {
            Shape::Sliding { size, every } => (size, every),
            Shape::Session { gap } => {
                return Self::Session {
                    gap: Length::Fixed(gap).ticks(),
                };
            }
            Shape::Count(records) => return Self::Count(records),
        };
        // The days of UTC are all equally long, and fixed lengths are faster.
        if matches!(every, Length::Days(_)) && *zone == TimeZone::UTC {
            size = size.typical().into();
            every = every.typical().into();
        }
        let (scale, tick_length) = match Scale::of_shifts(size, every, window.origin, zone) {
            Some(hours) => (hours, HOUR_NANOS),
            None => (Scale::new(every, window.origin, zone), 1),
        };
        let size_ticks = size.ticks() / tick_length;
        let every_ticks = every.ticks() / tick_length;
        Self::Sliding(Slides {
            scale,
            size: size_ticks,
            every: every_ticks,
            pane: greatest_common_divisor(size_ticks, every_ticks),
            typical_slide: every.typical(),
            keeps_empty: window.keeps_empty,
        })
    }

    /// Returns whether a window without records has a result.
    pub fn keeps_empty(&self) -> bool {
        matches!(self, Self::Sliding(slides) if slides.keeps_empty)
    }

    /// Returns the time from one window to the next, if a key may have more windows than records.
    pub fn output_interval(&self) -> Option<Duration> {
        match self {
            Self::Sliding(slides) if slides.overlap() || slides.keeps_empty => Some(slides.typical_slide),
            _ => None,
        }
    }

    /// Returns the event time of a result that is emitted at `emitted`: the start of a tumbling or sliding window, and
    /// the end of any other. It never decreases as `emitted` grows, so it also translates a watermark.
    pub fn time_of_result(&self, emitted: Timestamp) -> Timestamp {
        let emitted = i128::from(emitted.as_nanos());
        saturating_timestamp(match self {
            Self::Sliding(slides) => slides.start_of_window_ending_at(emitted + 1),
            Self::Session { .. } => emitted + 1,
            Self::Count(_) => emitted,
        })
    }
}

impl Slides {
    /// Returns whether a record is in several windows.
    #[inline]
    pub fn overlap(&self) -> bool {
        self.every < self.size
    }

    /// Returns the pane that `time` lies in.
    #[inline]
    pub fn pane_at(&self, time: i128) -> Range<i128> {
        let start = align_down(self.scale.tick_at(time), self.pane);
        self.scale.start_of(start)..self.scale.start_of(start + self.pane)
    }

    /// Returns the earliest window that `time` lies in.
    #[inline]
    pub fn first_window_at(&self, time: i128) -> Range<i128> {
        let start = align_down(self.scale.tick_at(time) - self.size, self.every) + self.every;
        self.scale.start_of(start)..self.scale.start_of(start + self.size)
    }

    /// Returns the start of the window that ends at `end`.
    #[inline]
    pub fn start_of_window_ending_at(&self, end: i128) -> i128 {
        match self.scale {
            Scale::Nanos { .. } => end - self.size,
            Scale::Calendar { .. } => self.first_window_at(end - 1).start,
        }
    }

    /// Returns the window after the one that ends at `end`.
    #[inline]
    pub fn window_after(&self, end: i128) -> Range<i128> {
        match self.scale {
            Scale::Nanos { .. } => end + self.every - self.size..end + self.every,
            Scale::Calendar { .. } => self.first_window_at(end),
        }
    }
}

fn greatest_common_divisor(mut a: i128, mut b: i128) -> i128 {
    while b > 0 {
        let remainder = a % b;
        a = b;
        b = remainder;
    }
    a
}
