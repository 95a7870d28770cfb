//! The time of one key, which follows from that of its feeds.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::feed::{Feed, FeedRules};
use super::{ClockSettings, DEFAULT_LATENESS, Side, SideKind};
use crate::{Key, Timestamp};

/// A feed whose clock is further than this, and than three of its steps, from that of the key's other feeds is not
/// waited for.
const MAX_CLOCK_OFFSET: Duration = Duration::from_secs(5 * 60);

/// A regrouped key forgets a feed that has been silent for this many times its patience, if others still send.
const FORGOTTEN_AFTER: u32 = 10;

/// The rules that all the keys of an operator follow.
#[derive(Debug)]
pub(super) struct ClockRules {
    pub sides: Vec<Side>,
    /// The rules of each side's feeds.
    pub feeds: Vec<FeedRules>,
    today: Timestamp,
    /// How long a new key waits for its other feeds to show up, if it may have several.
    settling_time: Duration,
}

impl ClockRules {
    pub fn new(settings: &ClockSettings, sides: Vec<Side>) -> Self {
        let feeds = sides
            .iter()
            .map(|side| FeedRules::new(settings, side.kind == SideKind::LiveResults))
            .collect();
        let settling_time = settings.idle.unwrap_or(DEFAULT_LATENESS);
        Self {
            sides,
            feeds,
            today: settings.today,
            settling_time,
        }
    }

    /// Returns the index of the side that a record with this branch is from.
    #[inline]
    pub fn side_of(&self, branch: u32) -> usize {
        self.sides.iter().position(|side| side.has(branch)).unwrap_or(0)
    }

    pub fn has_side(&self, kind: SideKind) -> bool {
        self.sides.iter().any(|side| side.kind == kind)
    }

    fn live_side_count(&self) -> usize {
        self.sides.iter().filter(|side| side.kind.is_live()).count()
    }
}

/// Names a feed of a key: the index of its side, and the key that its rows had before, if that was another.
pub(super) type FeedId = (usize, Option<Key>);

/// What is known of the time of one key.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct KeyClock {
    pub feeds: BTreeMap<FeedId, Feed>,
    /// The earliest time that a row may still have: that of the last row which the operator got, or just after the
    /// last timer that fired. It is not the watermark, so that a device that sends its backlog loses as little as it can.
    pub open_from: Timestamp,
    /// The wall clock at the key's first row.
    first_heard: Duration,
}

impl KeyClock {
    pub fn new(now: Duration) -> Self {
        Self {
            feeds: BTreeMap::new(),
            open_from: Timestamp::MIN,
            first_heard: now,
        }
    }

    /// Returns whether the key may get rows from more than one feed.
    #[inline]
    fn merges_feeds(&self, rules: &ClockRules) -> bool {
        rules.live_side_count() > 1 || self.feeds.keys().any(|(_, origin)| origin.is_some())
    }

    /// Returns the feeds that are not silent.
    pub fn sending(&self, now: Duration, rules: &ClockRules) -> impl Iterator<Item = (&FeedId, &Feed)> {
        self.feeds
            .iter()
            .filter(move |((side, _), feed)| !feed.is_silent(now, rules.feeds[*side]))
    }

    /// Returns the time up to which the key's rows are released, and before which its timers fire.
    #[inline]
    pub fn watermark(&self, now: Duration, rules: &ClockRules) -> Timestamp {
        if self.feeds.len() == 1 && !self.merges_feeds(rules) {
            let own = self
                .feeds
                .iter()
                .map(|((side, _), feed)| feed.watermark(now, rules.feeds[*side], false));
            return own.min().unwrap_or(Timestamp::MIN);
        }
        if now < self.first_heard + rules.settling_time {
            return Timestamp::MIN;
        }
        let awaited = self.awaited_feeds(now, rules);
        let usual_time = usual_time(&awaited, now, rules);
        let near = awaited
            .into_iter()
            .filter(|(id, feed)| !is_far(id, feed, usual_time, now));
        near.map(|((side, _), feed)| feed.watermark(now, rules.feeds[*side], true))
            .min()
            .unwrap_or(Timestamp::MIN)
    }

    /// Returns the feeds that are sending or, if all are silent, those that fell silent last.
    fn awaited_feeds(&self, now: Duration, rules: &ClockRules) -> Vec<(&FeedId, &Feed)> {
        let sending: Vec<_> = self.sending(now, rules).collect();
        if !sending.is_empty() {
            return sending;
        }
        let least_quiet = self
            .feeds
            .values()
            .map(|feed| feed.quiet_for(now))
            .min()
            .unwrap_or_default();
        let is_among_last = |((side, _), feed): &(&FeedId, &Feed)| {
            feed.quiet_for(now) <= least_quiet + feed.patience(rules.feeds[*side])
        };
        self.feeds.iter().filter(is_among_last).collect()
    }

    /// Returns a warning for each feed whose clock has newly been found to be far from the rest.
    pub fn report_far_clocks(&mut self, now: Duration, rules: &ClockRules) -> Vec<String> {
        if self.feeds.len() < 2 {
            return Vec::new();
        }
        let usual_time = usual_time(&self.awaited_feeds(now, rules), now, rules);
        let mut warnings = Vec::new();
        for (id, feed) in &mut self.feeds {
            let (side, Some(origin)) = id else { continue };
            if feed.is_reported || feed.is_silent(now, rules.feeds[*side]) || !is_far(id, feed, usual_time, now) {
                continue;
            }
            feed.is_reported = true;
            let time = feed.present_time(now);
            let seconds = usual_time.since(time).max(time.since(usual_time)).as_secs();
            let (direction, outcome) = if time < usual_time {
                ("behind", "its rows are late")
            } else {
                ("ahead of", "its rows wait for their time")
            };
            warnings.push(format!(
                "the clock of key {:?} is {seconds} s {direction} those of the keys that it is grouped with; it is not \
                 waited for, and {outcome}",
                origin.to_string()
            ));
        }
        warnings
    }

    /// Forgets the feeds of keys that have long been silent, so that keys which come and go do not add up.
    pub fn forget_silent_feeds(&mut self, now: Duration, rules: &ClockRules) {
        if self.feeds.len() > 1 && self.sending(now, rules).next().is_some() {
            self.feeds.retain(|(side, origin), feed| {
                origin.is_none() || feed.quiet_for(now) < FORGOTTEN_AFTER * feed.patience(rules.feeds[*side])
            });
        }
    }
}

/// Returns the median of the times that some feeds' clocks show.
fn usual_time(feeds: &[(&FeedId, &Feed)], now: Duration, rules: &ClockRules) -> Timestamp {
    let mut times: Vec<Timestamp> = feeds.iter().map(|(_, feed)| feed.present_time(now)).collect();
    times.sort_unstable();
    let middle = times
        .iter()
        .skip(times.len().saturating_sub(1) / 2)
        .take(2 - times.len() % 2);
    let distance = |time: &Timestamp| time.as_nanos().abs_diff(rules.today.as_nanos());
    middle.copied().min_by_key(distance).unwrap_or(Timestamp::MIN)
}

/// Returns whether a feed of another key's rows has a clock that is far from the usual one.
fn is_far((_, origin): &FeedId, feed: &Feed, usual_time: Timestamp, now: Duration) -> bool {
    let time = feed.present_time(now);
    origin.is_some() && usual_time.since(time).max(time.since(usual_time)) > MAX_CLOCK_OFFSET + 3 * feed.usual_step()
}
