//! Events, and how the rows of a table become them.
//!
//! An event's *label* is its type or, for an RFID read, its reader. Its *cells* are the values of all columns other
//! than the time, the key and the label.

use compact_str::CompactString;
use desilt_core::{Key, Needs, Rows, Schema, TimeStyle, Timestamp};
use desilt_expressions::{Cell, Value};
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use crate::StateLayout;

/// An event is what a query's steps match: either a row, or a visit with the cells of its first read.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Event {
    /// The time of a row, or of a visit's first read.
    pub time: Timestamp,
    /// The time of a visit's last read. For a row, it equals `time`.
    pub last: Timestamp,
    /// The number of reads. It is 1 for a row, and 0 for an inferred visit, which has no cells.
    pub reads: u64,
    /// The name of a visit's zone. It is empty for a row.
    pub zone: CompactString,
    /// A row's type, or a visit's first reader.
    pub label: CompactString,
    pub cells: Box<[Cell]>,
}

impl Event {
    /// Returns the memory that the event takes, with its cells.
    pub fn bytes(&self) -> usize {
        size_of::<Self>() + self.cells.iter().map(Cell::bytes).sum::<usize>()
    }

    /// Returns whether the event has a field. An inferred visit has no read, and so none of the fields of one.
    pub fn has(&self, field: Field) -> bool {
        self.reads > 0 || !matches!(field, Field::Label | Field::Cell(_))
    }

    /// Returns the value of a field. The caller supplies the key, since events do not store it.
    #[inline]
    pub fn value<'a>(&'a self, field: Field, key: &'a Key) -> Value<'a> {
        match field {
            Field::Time => Value::Time(self.time),
            Field::Key(part) => key.parts().nth(part).map_or(Value::Missing, Value::Text),
            Field::Label if self.reads > 0 => Value::Text(&self.label),
            Field::Cell(index) => self.cells.get(index).map_or(Value::Missing, Cell::value),
            Field::Zone => Value::Text(&self.zone),
            Field::Last => Value::Time(self.last),
            Field::Reads => Value::Number(self.reads as f64),
            Field::Label | Field::Absent => Value::Missing,
        }
    }
}

/// A `Field` says where an event keeps the value of a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    Time,
    /// The part of the key with this index.
    Key(usize),
    Label,
    /// The cell with this index.
    Cell(usize),
    Zone,
    Last,
    Reads,
    /// A column that the input lacks.
    Absent,
}

/// The columns that a visit has in addition to those of its first read.
const VISIT_COLUMNS: [(&str, Field); 4] = [
    ("zone", Field::Zone),
    ("first", Field::Time),
    ("last", Field::Last),
    ("reads", Field::Reads),
];

/// `Columns` maps the columns of a table to the fields of its events.
#[derive(Clone, Debug)]
pub struct Columns {
    /// The name of each column of an event.
    pub(crate) names: Schema,
    /// The field that holds each column in `names`.
    pub(crate) fields: Vec<Field>,
    /// The table's columns that hold the key.
    pub(crate) key: Vec<usize>,
    /// The table's column that holds the label.
    label: Option<usize>,
    /// The table's columns that become an event's cells.
    pub(crate) cells: Vec<usize>,
    /// The names of the columns that a query can read, and that the events of its matches are written without.
    hidden: Vec<String>,
    /// The name of each cell's column.
    pub(crate) cell_names: Vec<String>,
    pub(crate) style: TimeStyle,
    /// The zone in which functions read the calendar.
    pub(crate) zone: TimeZone,
    pub(crate) has_time: bool,
    /// Whether the matches of these events are written with a confidence.
    pub(crate) has_confidence: bool,
}

impl Columns {
    /// Assigns a field to each column of `schema`.
    ///
    /// `label` is the column of the type or the reader. Without one, the label is the name of the row's file.
    pub fn new(schema: &Schema, key: &[usize], time: &[usize], label: Option<usize>, style: TimeStyle) -> Self {
        let mut cells = Vec::new();
        let mut fields = Vec::new();
        for column in 0..schema.names().len() {
            let field = match key.iter().position(|&part| part == column) {
                Some(part) => Field::Key(part),
                None if time.contains(&column) => Field::Time,
                None if label == Some(column) => Field::Label,
                None => {
                    cells.push(column);
                    Field::Cell(cells.len() - 1)
                }
            };
            fields.push(field);
        }

        let hidden = (0..fields.len()).filter(|column| schema.is_hidden(*column) && !key.contains(column));
        Self {
            names: schema.clone(),
            hidden: hidden.map(|column| schema.names()[column].clone()).collect(),
            fields,
            key: key.to_vec(),
            label,
            cell_names: cells.iter().map(|&column| schema.names()[column].clone()).collect(),
            cells,
            style,
            zone: TimeZone::UTC,
            has_time: !time.is_empty(),
            has_confidence: false,
        }
    }

    /// Makes functions such as `hour` read the calendar in `zone`, and not in UTC.
    #[must_use]
    pub fn in_time_zone(self, zone: TimeZone) -> Self {
        Self { zone, ..self }
    }

    /// Drops the cells other than the one called `kept`, so that only that one, the key and the label are read.
    #[must_use]
    pub fn without_cells(self, kept: Option<&str>) -> Self {
        let all = self.cells.into_iter().zip(self.cell_names);
        let (cells, cell_names) = all.filter(|(_, name)| Some(name.as_str()) == kept).unzip();
        Self {
            cells,
            cell_names,
            ..self
        }
    }

    /// Sets whether matches of visits are written with a confidence.
    #[must_use]
    pub fn with_confidence(self, has_confidence: bool) -> Self {
        Self { has_confidence, ..self }
    }

    /// Replaces the events' columns with just two: the time and the key, under these names.
    #[must_use]
    pub fn renamed(self, time: &str, key: &str) -> Self {
        Self {
            names: Schema::new([time, key]),
            fields: vec![Field::Time, Field::Key(0)],
            cells: Vec::new(),
            cell_names: Vec::new(),
            ..self
        }
    }

    /// Adds the columns that a visit has beyond its first read. Each hides a column of the same name.
    #[must_use]
    pub fn of_visits(self) -> Self {
        let existing = self.names.names().iter().map(String::as_str).zip(self.fields);
        let unhidden = existing.filter(|(name, _)| VISIT_COLUMNS.iter().all(|(added, _)| added != name));
        let (names, fields): (Vec<_>, _) = unhidden.chain(VISIT_COLUMNS).unzip();
        Self {
            names: Schema::new(names),
            fields,
            ..self
        }
    }

    /// Gives each column the cell that it has in the events of a checkpoint, and puts new columns after those.
    ///
    /// The cell of a column that is gone stays, so that the others keep their indices. It is filled from the table's
    /// first column, and no field refers to it.
    #[must_use]
    pub fn continuing(mut self, earlier: &StateLayout) -> Self {
        let mut names = earlier.cells.clone();
        let mut cells = vec![None; names.len()];
        let mut new_indices = Vec::new();
        for (name, &column) in self.cell_names.iter().zip(&self.cells) {
            let is_its_cell = |&index: &usize| names[index] == *name && cells[index].is_none();
            let index = (0..names.len()).find(is_its_cell).unwrap_or(names.len());
            if index == names.len() {
                names.push(name.clone());
                cells.push(None);
            }
            cells[index] = Some(column);
            new_indices.push(index);
        }

        for field in &mut self.fields {
            if let Field::Cell(index) = field {
                *index = new_indices[*index];
            }
        }
        self.cells = cells.into_iter().map(Option::unwrap_or_default).collect();
        self.cell_names = names;
        self
    }

    /// Returns the names of an event's columns.
    pub fn schema(&self) -> &Schema {
        &self.names
    }

    /// Returns the name and the field of each column that an event is written with.
    pub(crate) fn written(&self) -> impl Iterator<Item = (&String, &Field)> {
        let all = self.names.names().iter().zip(&self.fields);
        all.filter(|(name, _)| !self.hidden.contains(name))
    }

    /// Returns the field that holds the column called `name`.
    pub(crate) fn field(&self, name: &str) -> Field {
        self.names
            .find(name)
            .map_or(Field::Absent, |column| self.fields[column])
    }

    /// Returns the columns that an operator needs if it reads the label as text. The label is text column 0.
    pub(crate) fn needs(&self) -> Needs {
        let needs = match self.label {
            Some(label) => Needs::new().text(label),
            None => Needs::new().input_name(),
        };
        self.add_cell_needs(needs)
    }

    /// Returns the columns that an operator needs if it reads the label as an index into `types`.
    ///
    /// That index is the last number column, and the label has no text column.
    pub(crate) fn needs_with_types<'a>(&self, types: impl IntoIterator<Item = &'a str>) -> Needs {
        let label = self.label.expect("a row's type is in a column");
        self.add_cell_needs(Needs::new()).word(label, types)
    }

    /// Adds one number column and one text column for each cell.
    fn add_cell_needs(&self, mut needs: Needs) -> Needs {
        for &column in &self.cells {
            needs = needs.number(column).text_unless_missing(column);
        }
        needs
    }

    /// Returns how many cells an event has.
    pub(crate) fn cell_count(&self) -> usize {
        self.cells.len()
    }

    /// Returns how many text columns [`needs`](Self::needs) asks for.
    pub(crate) fn text_column_count(&self) -> usize {
        1 + self.cells.len()
    }

    /// Reads the cells of the first row. Their text columns start at index `first_text_column`.
    #[inline]
    pub(crate) fn read_cells(&self, rows: Rows<'_>, first_text_column: usize) -> Box<[Cell]> {
        if self.cells.is_empty() {
            return Box::default();
        }
        (0..self.cells.len())
            .map(|index| {
                Value::from_cell_keeping_codes(rows.numbers(index)[0], rows.text(first_text_column + index, 0)).into()
            })
            .collect()
    }
}
