//! Tells measurements from the other columns, by their names and first rows.

use desilt_core::{Error, Result, Schema};
use desilt_io::Sample;
use desilt_runtime::Table;
use heck::ToSnakeCase;

/// A column is text if fewer than this share of the cells that are not missing are numbers.
const LEAST_NUMERIC: f64 = 0.9;

/// Fewer rising values may well be a measurement.
const LEAST_COUNTED: usize = 10;

const WORDS: [(Kind, &[&str]); 5] = [
    (Kind::Identifier, &["id", "fid", "tag", "index", "idx", "seq", "serial", "number", "row", "pass"]),
    (Kind::Counter, &["count", "counter", "total", "odometer", "hours"]),
    (Kind::Code, &["code", "status", "state", "mode", "gear", "flag", "label", "class", "type"]),
    (
        Kind::Time,
        &["time", "timestamp", "timestamps", "date", "year", "month", "day", "seconds", "duration", "interval"],
    ),
    (Kind::Angle, &["heading", "bearing", "course", "track", "yaw", "azimuth", "direction", "angle"]),
];

/// Why a column is left alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Text,
    Identifier,
    Counter,
    Code,
    Time,
    /// It wraps round.
    Angle,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::Identifier => "identifier",
            Self::Counter => "counter",
            Self::Code => "code",
            Self::Time => "time",
            Self::Angle => "angle",
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Choice {
    pub taken: Vec<usize>,
    /// Empty if the user chose. The key and the time are in neither list.
    pub left: Vec<(usize, Kind)>,
}

/// What is known of a table before it is read.
pub(crate) struct Preview<'a> {
    pub schema: &'a Schema,
    pub sample: &'a Sample,
    pub key: &'a [usize],
    pub time: &'a [usize],
}

impl<'a> Preview<'a> {
    pub fn of(table: &'a Table) -> Self {
        Self { schema: table.schema(), sample: table.sample(), key: table.key_columns(), time: table.time_columns() }
    }

    /// The columns in `--columns`; without it, the measurements and those that have a range.
    pub fn choose(&self, list: Option<&str>, ranged: &[usize]) -> Result<Choice> {
        let names = self.schema.names();
        let is_free = |column: &usize| !self.key.contains(column) && !self.time.contains(column);
        let listed = list.map(|list| self.schema.find_list(list).map_err(|error| error.at("--columns"))).transpose()?;
        if let Some(&column) = listed.iter().flatten().chain(ranged).find(|column| !is_free(column)) {
            return Err(Error::usage(format!(
                "column {:?} is the key or the time, and cannot be cleaned too",
                names[column]
            )));
        }
        if let Some(mut taken) = listed {
            if let Some(&column) = ranged.iter().find(|column| !taken.contains(column)) {
                return Err(Error::usage(format!(
                    "column {:?} has a --range, but is not among --columns",
                    names[column]
                )));
            }
            taken.iter().try_for_each(|&column| self.check_has_numbers(column))?;
            taken.sort_unstable();
            taken.dedup();
            return Ok(Choice { taken, left: Vec::new() });
        }
        let mut choice = Choice::default();
        for column in (0..names.len()).filter(is_free) {
            match self.kind(column).filter(|_| !ranged.contains(&column)) {
                Some(kind) => choice.left.push((column, kind)),
                None => choice.taken.push(column),
            }
        }
        if choice.taken.is_empty() {
            let kinds =
                choice.left.iter().take(8).map(|&(column, kind)| {
                    format!("; {:?} is taken for {}", names[column], self.explain(column, kind))
                });
            return Err(Error::usage(format!(
                "no column holds measurements{}; name the ones to clean with --columns",
                kinds.collect::<String>()
            )));
        }
        Ok(choice)
    }

    /// Why a column is no measurement.
    pub fn kind(&self, column: usize) -> Option<Kind> {
        let numbers = self.numbers(column);
        if (numbers.len() as f64) < LEAST_NUMERIC * (numbers.len() + self.texts(column).count()) as f64 {
            return Some(Kind::Text);
        }
        let words = words(&self.schema.names()[column]);
        let by_name = WORDS.iter().find(|(_, known)| words.iter().any(|word| known.contains(&word.as_str())));
        let rises = numbers.windows(2).filter(|pair| pair[0] < pair[1]).count();
        let counts =
            numbers.len() >= LEAST_COUNTED && numbers.is_sorted() && rises * 2 > numbers.len() && is_whole(&numbers);
        let switches = [0.0, 1.0].iter().all(|bit| numbers.contains(bit))
            && numbers.iter().all(|number| [0.0, 1.0].contains(number));
        by_name.map(|&(kind, _)| kind).or(counts.then_some(Kind::Counter)).or(switches.then_some(Kind::Code))
    }

    pub fn numbers(&self, column: usize) -> Vec<f64> {
        (0..self.sample.rows()).filter_map(|row| self.sample.number(row, column)).collect()
    }

    /// The rows whose cell is neither a number nor missing.
    fn texts(&self, column: usize) -> impl Iterator<Item = usize> {
        (0..self.sample.rows())
            .filter(move |&row| self.sample.number(row, column).is_none() && !self.sample.is_missing(row, column))
    }

    fn explain(&self, column: usize, kind: Kind) -> String {
        match self.texts(column).next().filter(|_| kind == Kind::Text) {
            Some(row) => format!("text, such as {:?}", format!("{:.40}", self.sample.text(row, column))),
            None => {
                format!("{} {}", if matches!(kind, Kind::Identifier | Kind::Angle) { "an" } else { "a" }, kind.name())
            }
        }
    }

    fn check_has_numbers(&self, column: usize) -> Result<()> {
        if self.texts(column).next().is_some() && self.numbers(column).is_empty() {
            let (name, text) = (&self.schema.names()[column], self.explain(column, Kind::Text));
            return Err(Error::usage(format!(
                "column {name:?} holds no numbers but {text}; if that means \"missing\", say so with --na"
            )));
        }
        Ok(())
    }
}

pub(super) fn is_whole(numbers: &[f64]) -> bool {
    numbers.iter().all(|number| number.fract() == 0.0)
}

/// A name's words in lower case. They end at anything but a letter, and where a capital starts another.
pub(super) fn words(name: &str) -> Vec<String> {
    name.replace(|c: char| !c.is_alphabetic(), " ").to_snake_case().split('_').map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_split_at_signs_digits_and_capitals() {
        assert_eq!(words("GPSTime_(s)"), ["gps", "time", "s"]);
        assert_eq!(words("vehicleID2"), ["vehicle", "id"]);
        assert_eq!(words("Humidity"), ["humidity"]);
    }
}
