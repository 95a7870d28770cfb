//! Window definitions: tumbling, sliding, session and count windows.

use std::time::Duration;

use desilt_core::{Error, Result, TimeStyle, Timestamp};
use desilt_expressions::parse_time_in;
use jiff::tz::TimeZone;

use crate::calendar::Origin;
use crate::schedule::Schedule;
use crate::{Aggregate, Aggregating, Length};

/// A definition of how the records of a key are grouped into windows.
///
/// A time window covers the times from its start up to, but not including, its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub(crate) shape: Shape,
    pub(crate) origin: Option<Origin>,
    /// Whether a window without records has a result.
    pub(crate) keeps_empty: bool,
}

/// The kind of a window, with its parameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    /// A sliding window, or a tumbling one if `every` equals `size`. Both lengths are counted on one scale.
    Sliding { size: Length, every: Length },
    /// A session window, which ends when its key has had no record for `gap`.
    Session { gap: Duration },
    /// A window of this many records.
    Count(u64),
}

impl Window {
    fn new(shape: Shape) -> Self {
        Self {
            shape,
            origin: None,
            keeps_empty: false,
        }
    }

    /// Defines tumbling windows, which have one `size` and follow each other without overlap.
    pub fn tumbling(size: impl Into<Length>) -> Result<Self> {
        let size = size.into();
        Self::sliding(size, size)
    }

    /// Defines sliding windows, which have one `size` and start at intervals of `every`. The cost of a record does
    /// not depend on how many windows overlap.
    ///
    /// The windows follow the calendar only if both lengths do. Beside a fixed length, a day is 24 hours.
    pub fn sliding(size: impl Into<Length>, every: impl Into<Length>) -> Result<Self> {
        let size = size.into().check()?;
        let every = every.into().check()?;
        if every.typical() > size.typical() {
            return Err(Error::usage(
                "`every` is longer than the size, so some rows would be in no window",
            ));
        }
        let shape = match (size, every) {
            (Length::Months(_), Length::Months(_)) => Shape::Sliding { size, every },
            (Length::Months(_), _) | (_, Length::Months(_)) => {
                return Err(Error::usage(
                    "months differ in length, so give both the size and `every` in months, or neither",
                ));
            }
            (Length::Fixed(_), _) | (_, Length::Fixed(_)) => Shape::Sliding {
                size: size.typical().into(),
                every: every.typical().into(),
            },
            _ => Shape::Sliding { size, every },
        };
        Ok(Self::new(shape))
    }

    /// Defines session windows. A session starts with a record, and ends when its key has had no record for `gap`.
    pub fn session(gap: Duration) -> Result<Self> {
        Length::Fixed(gap).check()?;
        Ok(Self::new(Shape::Session { gap }))
    }

    /// Defines count windows of `records` records each. Such a window ends at the time of its last record.
    pub fn count(records: u64) -> Result<Self> {
        if records == 0 {
            return Err(Error::usage("a window takes at least 1 row"));
        }
        Ok(Self::new(Shape::Count(records)))
    }

    /// Aligns tumbling or sliding windows so that one starts at `time`. Windows of days, weeks or months then all start
    /// at the local time of day that it has.
    pub fn origin(self, time: Timestamp) -> Result<Self> {
        self.with_origin(Origin::Instant(time))
    }

    /// As [`origin`](Self::origin), for seconds or a time in ISO 8601. One without an offset is in the windows' zone,
    /// and windows of several hours that divide a day then follow its clock.
    pub fn origin_from_text(self, text: &str) -> Result<Self> {
        if let Some(time) = TimeStyle::Calendar.parse(text).or(TimeStyle::Seconds.parse(text)) {
            return self.origin(time);
        }
        match (text.parse(), parse_time_in(text, &TimeZone::UTC)) {
            (Ok(local), Some(_within_range)) => self.with_origin(Origin::Local(local)),
            _ => Err(Error::usage(
                "write a time such as \"2026-05-01 06:00\" or \"2026-05-01T06:00:00+02:00\"",
            )),
        }
    }

    fn with_origin(self, origin: Origin) -> Result<Self> {
        if !matches!(self.shape, Shape::Sliding { .. }) {
            return Err(Error::usage("only tumbling and sliding windows have an origin"));
        }
        let origin = Some(origin);
        Ok(Self { origin, ..self })
    }

    /// Gives a result also for each tumbling or sliding window without records, from a key's first record until the
    /// input ends.
    pub fn with_empty(self) -> Result<Self> {
        if !matches!(self.shape, Shape::Sliding { .. }) {
            return Err(Error::usage("only tumbling and sliding windows can be empty"));
        }
        Ok(Self {
            keeps_empty: true,
            ..self
        })
    }

    /// Returns the operator that computes `aggregate` for each window. A result is emitted at the last instant of its
    /// window. Days, weeks and months are those of UTC.
    pub fn aggregate<A: Aggregate>(self, aggregate: A) -> Aggregating<A> {
        self.aggregate_in(&TimeZone::UTC, aggregate)
    }

    /// As [`aggregate`](Self::aggregate), with the days, weeks and months of `zone`.
    pub fn aggregate_in<A: Aggregate>(self, zone: &TimeZone, aggregate: A) -> Aggregating<A> {
        Aggregating {
            schedule: Schedule::new(self, zone),
            aggregate,
        }
    }

    /// Returns whether the window is defined by event time rather than by a count of records.
    #[doc(hidden)]
    pub fn is_time_based(self) -> bool {
        !matches!(self.shape, Shape::Count(_))
    }
}
