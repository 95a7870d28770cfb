//! Opens files of any format as one table.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_schema::{DataType, FieldRef};
use desilt_core::driver::encode;
use desilt_core::{Error, Result};
use desilt_io::{
    Chunk, ChunkReader, Destination, Dialect, Format, Input, InputDescription, Layout, Preview, ReadOptions,
    RepeatedHours, is_parquet_file,
};
use serde::{Deserialize, Serialize};

use crate::cells::Cells;
use crate::describe::{TypedSource, describe};
use crate::memory::{MemoryInput, MemoryTable};
use crate::parquet::ParquetInput;
use crate::retime::RetimedSplits;
use crate::text_type::{CellValue, TextType};
use crate::{Batch, ColumnId, ColumnType, Decoder, Demand, Field, Split, TableSchema, views};

/// An input's rows, a split at a time.
pub trait Splits: Send {
    /// Waits for the next split. It is none at the end of the input.
    fn next(&mut self) -> Result<Option<Split>>;

    /// Where the next split starts, encoded for a checkpoint.
    fn position(&self) -> Result<Vec<u8>>;

    /// Goes on from a stored position. It is called before the first split is read, if at all.
    fn seek(&mut self, position: &[u8]) -> Result<()>;

    /// How many bytes have been read, as they are stored.
    fn stored_bytes(&self) -> u64;
}

struct TextSplits(Box<dyn ChunkReader>);

impl Splits for TextSplits {
    fn next(&mut self) -> Result<Option<Split>> {
        Ok(self.0.next()?.map(Split::Text))
    }

    fn position(&self) -> Result<Vec<u8>> {
        self.0.position()
    }

    fn seek(&mut self, position: &[u8]) -> Result<()> {
        self.0.seek(position)
    }

    fn stored_bytes(&self) -> u64 {
        self.0.stored_bytes()
    }
}

/// What to find out about text files by reading them through before the job starts. Of a pipe, the first rows must do.
#[derive(Clone, Copy, Debug, Default)]
pub struct Survey {
    /// All the members of JSON Lines, for an output or a step that has a column for each.
    pub members: bool,
    /// Which columns of CSV hold nothing but numbers, for an output of JSON.
    pub types: bool,
}

impl Survey {
    /// The survey for a job that writes the rows of its input to this output.
    pub fn for_output(output: &Destination) -> Self {
        Self {
            members: output.takes_arrays() || matches!(output.format(), Some(Format::Csv | Format::Tsv)),
            types: output.format() == Some(Format::Jsonl),
        }
    }
}

/// What every process of a job must know of an input before it builds the plan.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TableDescription {
    pub(crate) layout: Layout,
    /// The input's first rows, with all their columns.
    pub(crate) first_rows: Split,
    pub(crate) columns: ColumnDescriptions,
}

/// What the layout of an input does not tell of its columns.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum ColumnDescriptions {
    /// For each column of a text, whether it is written to JSON as strings throughout.
    Untyped(Vec<bool>),
    Typed {
        /// The names that lead to each column.
        paths: Vec<Vec<String>>,
        #[serde(with = "crate::arrays::serde_fields")]
        fields: Vec<FieldRef>,
        metadata: BTreeMap<String, String>,
    },
}

impl TableDescription {
    /// The description of a text, as far as its first rows tell.
    pub fn of_text(text: &InputDescription) -> Result<Self> {
        let mut description = Self {
            layout: text.layout.clone(),
            first_rows: Split::Text(text.first_chunk()),
            columns: ColumnDescriptions::Untyped(Vec::new()),
        };
        if text.layout.dialect != Dialect::JsonLines {
            let schema = description.schema().without_hidden();
            let batch = description.first_batch(&schema)?;
            let holds_codes = schema.fields().iter().map(|field| holds_codes(&batch, field));
            description.columns = ColumnDescriptions::Untyped(holds_codes.collect::<Result<_>>()?);
        }
        Ok(description)
    }

    /// How the input is written.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// A checksum of the path of the first file and of how it begins. It stays the same while a log grows.
    pub fn fingerprint(&self) -> Result<u32> {
        let mut checksum = crc32fast::Hasher::new();
        checksum.update(self.layout.files[0].as_bytes());
        match &self.first_rows {
            Split::Text(chunk) => {
                let mut lines = chunk.text.trim_ascii_start().split(|byte| b"\r\n".contains(byte));
                checksum.update(lines.next().unwrap_or_default());
            }
            typed => checksum.update(&encode(typed)?),
        }
        Ok(checksum.finalize())
    }

    /// The schema of the input's table.
    pub fn schema(&self) -> TableSchema {
        let layout = Arc::new(self.layout.clone());
        let field = |column: usize, column_type| {
            let name = &layout.schema.names()[column];
            Field {
                style: layout.cell_style(column).into(),
                ..Field::new(name, column_type)
            }
        };
        let columns = 0..layout.schema.names().len();

        match &self.columns {
            ColumnDescriptions::Untyped(is_text) => {
                let mut paths = self.paths_of_members().into_iter();
                let untyped = columns.map(|column| {
                    let path = paths.next().unwrap_or_default();
                    Field {
                        kind: None,
                        is_optional: !path.is_empty(),
                        path,
                        is_text: is_text.get(column) == Some(&true),
                        ..field(column, ColumnType::Untyped)
                    }
                });
                TableSchema::of_input(Arc::clone(&layout), untyped.collect(), true)
            }
            ColumnDescriptions::Typed {
                paths,
                fields,
                metadata,
            } => {
                let typed = columns.map(|column| {
                    let mut field = field(column, ColumnType::Arrow(Arc::clone(&fields[column])));
                    if paths[column].len() > 1 {
                        field.path.clone_from(&paths[column]);
                    }
                    // Strings may hold numbers, and a column of nulls anything, so the first rows decide.
                    let value_type = field.column_type.value_type();
                    field
                        .kind
                        .take_if(|_| value_type.is_string() || value_type == DataType::Null);
                    if let Split::Typed(first_rows) = &self.first_rows
                        && value_type.is_floating()
                    {
                        field.least_decimals =
                            (!views::holds_counts(&first_rows.arrays.columns[column], &field)).into();
                    }
                    field
                });
                let mut schema = TableSchema::of_input(Arc::clone(&layout), typed.collect(), false);
                schema.metadata.clone_from(metadata);
                schema
            }
        }
    }

    /// For each column of JSON Lines, the names that lead to it if it is a member of a nested object.
    fn paths_of_members(&self) -> Vec<Vec<String>> {
        let (Dialect::JsonLines, Split::Text(Chunk { text, .. })) = (self.layout.dialect, &self.first_rows) else {
            return Vec::new();
        };
        let names = self.layout.schema.names();
        let all: HashSet<&str> = names.iter().map(String::as_str).collect();
        let is_nested = |name: &str| {
            let mut outer_names = name.match_indices('.').map(|(end, _)| &name[..end]).peekable();
            // A name may have a point of its own, and a member may be an object in one row and a value in another.
            outer_names.peek().is_some()
                && outer_names.all(|outer| !all.contains(outer))
                && memchr::memmem::find(text, format!("\"{name}\"").as_bytes()).is_none()
        };
        let path = |name: &String| {
            if is_nested(name) {
                name.split('.').map(str::to_owned).collect()
            } else {
                Vec::new()
            }
        };
        names.iter().map(path).collect()
    }

    /// The input's first rows, with the array of every column of a schema of the input.
    pub fn first_batch(&self, schema: &TableSchema) -> Result<Batch> {
        Decoder::new(schema, &Demand::of_arrays(schema))?.decode(0, self.first_rows.clone())
    }
}

/// Whether the first rows show a column to hold codes or names, of which some may look like numbers.
fn holds_codes(batch: &Batch, field: &Field) -> Result<bool> {
    let cells = batch.array(field)?.as_binary::<i32>();
    let mut numbers = 0;
    let mut words = 0;
    for range in Cells::of(cells).ranges() {
        match CellValue::read(&field.style, cells.value_data(), range) {
            CellValue::Code => return Ok(true),
            CellValue::Integer(_) | CellValue::Fraction(_) => numbers += 1,
            CellValue::Missing => {}
            _ => words += 1,
        }
    }
    // A few words may be a sensor's errors, with numbers yet to come.
    Ok(words > numbers && words >= LEAST_WORDS_OF_TEXT)
}

/// The first rows must have this many words in a column to show that it is text.
const LEAST_WORDS_OF_TEXT: usize = 20;

enum Files {
    Text(Box<Input>),
    /// Parquet files or a table in memory, with their [size](TableInput::size).
    Typed(Box<dyn TypedSource + Send>, Option<u64>),
}

/// Files or pipes that are read as one table.
pub struct TableInput {
    description: TableDescription,
    files: Files,
}

impl TableInput {
    /// Opens `paths`, where `-` is standard input. They were found under the `given` names, which may be directories.
    pub fn open(paths: &[String], given: &[String], options: &ReadOptions, survey: Survey) -> Result<Self> {
        if let Some(parquet) = paths.iter().find(|path| is_parquet_file(path)) {
            // A writer that has had no rows may leave a file with no bytes.
            let has_bytes =
                |path: &&String| !std::fs::metadata(path).is_ok_and(|file| file.is_file() && file.len() == 0);
            let paths: Vec<String> = paths.iter().filter(has_bytes).cloned().collect();
            if let Some(other) = paths.iter().find(|path| !is_parquet_file(path)) {
                let cause = std::fs::metadata(other).err().filter(|_| other != "-");
                return Err(Error::input(match cause {
                    Some(cause) => format!("cannot read {other}: {cause}"),
                    None => format!("{other} has another format than {parquet}, which is Parquet"),
                }));
            }
            if !options.columns.is_empty() {
                return Err(Error::usage(format!(
                    "{parquet} is Parquet, and only the columns of CSV and JSON can be mapped; use a `derive` step"
                )));
            }
            let input = ParquetInput::open(&paths, given, options)?;
            let size = input.size();
            return Ok(Self {
                description: describe(&input, options)?,
                files: Files::Typed(Box::new(input), Some(size)),
            });
        }

        let mut input = Input::open(paths, options)?;
        if survey.members {
            input.add_late_members()?;
        }
        let is_surveyed =
            survey.types && input.sizes().is_some() && input.description().layout.dialect != Dialect::JsonLines;
        let description = TableDescription::of_text(input.description())?;
        let mut opened = Self {
            description,
            files: Files::Text(input.into()),
        };
        if is_surveyed {
            opened.description.columns = ColumnDescriptions::Untyped(opened.find_text_columns()?);
        }
        Ok(opened)
    }

    /// Opens a table in memory, which messages will call by this name.
    pub fn open_in_memory(name: &str, table: &MemoryTable, options: &ReadOptions) -> Result<Self> {
        let (input, description) = MemoryInput::open(name, table, options)?;
        let size = input.size();
        Ok(Self {
            description,
            files: Files::Typed(Box::new(input), size),
        })
    }

    /// Reads the input through, and tells for each column whether it has a cell that is no number.
    fn find_text_columns(&mut self) -> Result<Vec<bool>> {
        let schema = self.description.schema().without_hidden();
        let demand = Demand::of_arrays(&schema);
        let mut decoder = Decoder::new(&schema, &demand)?;
        let mut splits = self.splits(&demand)?;
        let mut types = vec![TextType::Unknown; schema.fields().len()];
        while let Some(split) = splits.next()? {
            let batch = decoder.decode(0, split)?;
            for (found, field) in types.iter_mut().zip(schema.fields()) {
                found.add_array(&field.style, batch.array(field)?);
            }
        }
        Ok(types
            .iter()
            .map(|found| found.data_type().is_some_and(|data_type| !data_type.is_numeric()))
            .collect())
    }

    /// The input's layout, columns and first rows.
    pub fn description(&self) -> &TableDescription {
        &self.description
    }

    /// The bytes of the input, if it consists of regular files, which can be read more than once.
    pub fn size(&self) -> Option<u64> {
        match &self.files {
            Files::Text(input) => input.sizes().map(|sizes| sizes.iter().sum()),
            Files::Typed(_, size) => *size,
        }
    }

    /// Whether the input is text that can be read only once.
    pub fn is_pipe(&self) -> bool {
        matches!(&self.files, Files::Text(input) if input.sizes().is_none())
    }

    /// The rows that can be looked at before the job: all those of files, and the first of a pipe, which are read ahead
    /// for this. A stream of tables in memory has none.
    pub fn preview(&mut self, demand: &Demand) -> Result<Option<Preview<Box<dyn Splits>>>> {
        if self.size().is_some() {
            let reader = self.splits(demand)?;
            return Ok(Some(Preview { reader, is_whole: true }));
        }
        let Files::Text(pipe) = &mut self.files else {
            return Ok(None);
        };
        let Preview { reader, is_whole } = pipe.preview()?;
        let reader: Box<dyn Splits> = Box::new(TextSplits(reader));
        Ok(Some(Preview { reader, is_whole }))
    }

    /// The rows from the start, with at least the columns that a decoder needs for this demand.
    ///
    /// A second call fails unless the input has a [`size`](Self::size).
    pub fn splits(&mut self, demand: &Demand) -> Result<Box<dyn Splits>> {
        match &mut self.files {
            Files::Text(input) => Ok(Box::new(TextSplits(input.chunks()?))),
            Files::Typed(input, _) => {
                let layout = &self.description.layout;
                let hours = RepeatedHours::new(layout)?;
                let is_read = |column: &usize| {
                    let orders_rows = layout.time.contains(column) || (hours.is_some() && layout.key.contains(column));
                    orders_rows || demand.includes(ColumnId::Source(*column))
                };
                let columns: Vec<usize> = (0..layout.schema.names().len()).filter(is_read).collect();
                let open = || input.splits(columns.clone());
                Ok(match hours {
                    Some(hours) => Box::new(RetimedSplits::new(self.description.schema(), hours, open)?),
                    None => open(),
                })
            }
        }
    }
}
