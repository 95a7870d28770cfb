//! Notices a table of several interleaved series. Cleaned as one, each machine's values would be errors in another's.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use desilt_core::{Error, Result};

use super::columns::{Choice, Kind, Preview, is_whole, words};

/// A column of whole numbers may be a key too, if its name has one of these words.
const KEY_WORDS: [&str; 12] = [
    "key", "machine", "device", "sensor", "unit", "vehicle", "tractor", "station", "node", "mote", "channel", "series",
];

/// The key changes from one row to the next at least this often, and so many times.
const LEAST_SWITCH_RATE: f64 = 0.05;
const LEAST_SWITCHES: usize = 8;

/// A measurement follows the key if, where that changes, it is so many times closer to the key's own last value.
const CLOSER: f64 = 2.0;

/// At most so many columns are tried as the key, each against as many measurements.
const TRIED: usize = 32;

pub(crate) fn check(preview: &Preview<'_>, choice: &Choice) -> Result<()> {
    let names = preview.schema.names();
    let could_be_key = |column: &usize| match preview.kind(*column) {
        Some(Kind::Text | Kind::Identifier) => true,
        _ => {
            words(&names[*column]).iter().any(|word| KEY_WORDS.contains(&word.as_str()))
                && is_whole(&preview.numbers(*column))
        }
    };
    let candidates = (0..names.len()).filter(|column| !preview.time.contains(column)).filter(could_be_key);
    let scored =
        candidates.take(TRIED).filter_map(|column| Some((interleaved(preview, column, &choice.taken)?, column)));
    let Some((keys, column)) = scored.min_by_key(|&(keys, _)| std::cmp::Reverse(keys)) else { return Ok(()) };
    let name = &names[column];
    let flag =
        if name.contains(|c: char| !c.is_alphanumeric() && c != '_') { format!("{name:?}") } else { name.clone() };
    Err(Error::usage(format!(
        "the rows seem to be of {keys} series, told apart by column {name:?}; say --key {flag}, or --key none to clean \
         them as one"
    )))
}

/// How many values a column has, if they take turns and the measurements follow them.
fn interleaved(preview: &Preview<'_>, column: usize, measurements: &[usize]) -> Option<usize> {
    let keys: Vec<Cow<'_, str>> = (0..preview.sample.rows()).map(|row| preview.sample.text(row, column)).collect();
    let distinct = keys.iter().collect::<HashSet<_>>().len();
    let returns = (keys.windows(2).filter(|pair| pair[0] != pair[1]).count() + 1).saturating_sub(distinct);
    if returns < LEAST_SWITCHES.max((LEAST_SWITCH_RATE * keys.len() as f64) as usize) || distinct * 2 > keys.len() {
        return None;
    }
    let follows = |&measurement: &usize| {
        let (mut last_of, mut last) = (HashMap::new(), None);
        let (mut own, mut across) = (Vec::new(), Vec::new());
        for (row, key) in keys.iter().enumerate() {
            let Some(value) = preview.sample.number(row, measurement) else { continue };
            if let (Some(own_last), Some((other, other_last))) =
                (last_of.insert(key, value), last.replace((key, value)))
                && other != key
            {
                own.push((value - own_last).abs());
                across.push((value - other_last).abs());
            }
        }
        let (own, across) = (median(own)?, median(across)?);
        (own + across > 0.0).then_some(own * CLOSER < across)
    };
    let verdicts: Vec<bool> =
        measurements.iter().filter(|&&other| other != column).take(TRIED).filter_map(follows).collect();
    (verdicts.iter().filter(|&&follows| follows).count() * 3 >= verdicts.len().max(1)).then_some(distinct)
}

fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied()
}
