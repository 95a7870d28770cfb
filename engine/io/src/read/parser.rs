//! Turns a chunk into columns.

use std::borrow::Cow;
use std::sync::Arc;

use desilt_core::driver::{Columns, KEY_SEPARATOR, Parsed, Reject, Wanted};
use desilt_core::{Error, ErrorKind, Result, Timestamp};
use encoding_rs::Encoding;

use crate::layout::decode;
use crate::syntax::{Fault, Kind, Span, Syntax};
use crate::value::{Digits, TimeReader};
use crate::{Chunk, Layout};

/// A message shows at most so many characters of a cell.
const SHOWN_CHARS: usize = 60;

/// What a chunk holds. Rows are numbered from 1 within it.
#[derive(Debug)]
pub struct ParsedChunk {
    /// The rows that could be read.
    pub parsed: Parsed,
    /// Where each row starts in the chunk, read or not.
    pub starts: Vec<u32>,
    /// The rows that could not be read.
    pub malformed: Vec<Reject>,
}

/// The cells of one row.
#[derive(Clone, Copy)]
pub struct Cells<'a> {
    pub(crate) layout: &'a Layout,
    pub(crate) encoding: &'static Encoding,
    pub(crate) text: &'a [u8],
    pub(crate) spans: &'a [Span],
}

impl<'a> Cells<'a> {
    #[inline]
    pub(crate) fn content(&self, column: usize) -> Cow<'a, [u8]> {
        self.layout.dialect.content(&self.text[self.spans[column].range()])
    }

    /// A cell without its quotes and padding.
    #[inline]
    pub fn text(&self, column: usize) -> Cow<'a, str> {
        match self.content(column) {
            Cow::Borrowed(content) => decode(self.encoding, content),
            Cow::Owned(content) => decode(self.encoding, &content).into_owned().into(),
        }
    }

    /// Several cells as one text.
    pub fn joined(&self, columns: &[usize], separator: char) -> String {
        let mut joined = String::new();
        for (index, &column) in columns.iter().enumerate() {
            joined.extend((index > 0).then_some(separator));
            joined.push_str(&self.text(column));
        }
        joined
    }

    /// The number in a cell, and its decimals.
    #[inline(always)]
    pub fn number(&self, column: usize) -> Option<(f64, u8)> {
        let style = &self.layout.numbers[column];
        let number = match Digits::read(self.text, self.spans[column], style.mark) {
            Some(digits) => (digits.value(), digits.decimals),
            None => self.unusual_number(column)?,
        };
        (!self.layout.missing.has_number(number.0)).then_some(number)
    }

    #[inline(never)]
    fn unusual_number(&self, column: usize) -> Option<(f64, u8)> {
        self.layout.numbers[column].read(self.text(column).as_bytes())
    }

    /// Whether a cell is blank, or says that it has no value.
    pub fn is_missing(&self, column: usize) -> bool {
        let missing = &self.layout.missing;
        missing.has_text(self.text(column).as_bytes())
            || self.unusual_number(column).is_some_and(|(value, _)| missing.has_number(value))
    }

    /// The time in these columns, or why there is none.
    #[inline(always)]
    pub(crate) fn time(&self, columns: &[usize], reader: &mut TimeReader) -> Result<Timestamp, String> {
        if let &[column] = columns
            && self.layout.missing.tokens().is_empty()
            && let Some(time) = reader.read_quickly(self.text, self.spans[column])
        {
            return Ok(time);
        }
        self.unusual_time(columns, reader)
    }

    #[inline(never)]
    fn unusual_time(&self, columns: &[usize], reader: &mut TimeReader) -> Result<Timestamp, String> {
        let text = if let &[column] = columns { self.text(column) } else { self.joined(columns, ' ').into() };
        let missing = self.layout.missing.has_text(text.trim().as_bytes());
        (!missing).then(|| reader.read(text.as_bytes())).flatten().ok_or_else(|| {
            let name = &self.layout.schema.names()[columns[0]];
            if missing {
                format!("column {name:?} has no time")
            } else {
                format!("{} in column {name:?} is not a time", shown(&text))
            }
        })
    }
}

/// A cell in quotes, cut short if it is long.
pub(crate) fn shown(text: &str) -> String {
    match text.char_indices().nth(SHOWN_CHARS) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// Reads the columns that an operator wants from any chunk of one input.
pub struct Parser {
    layout: Arc<Layout>,
    syntax: Syntax,
    wanted: Wanted,
    times: TimeReader,
    /// The rows of the last chunk, which the next will have about as many of.
    expected_rows: usize,
}

impl Parser {
    /// Fails if the numbers of a wanted column read two ways.
    pub fn new(layout: Arc<Layout>, wanted: Wanted) -> Result<Self> {
        let columns = layout.schema.names().len();
        if let Some(column) =
            wanted.numbers.iter().chain(wanted.texts.iter().flatten()).find(|&&column| column >= columns)
        {
            return Err(Error::operator(format!("it needs the column of index {column}, and the input has {columns}")));
        }
        wanted.numbers.iter().try_for_each(|&column| layout.check_numbers(column))?;
        Ok(Self { syntax: layout.syntax(), times: layout.time_reader()?, layout, wanted, expected_rows: 0 })
    }

    /// Parses a chunk.
    pub fn parse(&mut self, chunk: &Chunk) -> Result<ParsedChunk> {
        self.parse_with(chunk, |_| Ok(Ok(())))
    }

    /// Parses a chunk, and shows `inspect` each row that has its cells and a time. That may refuse it, with a reason.
    #[inline]
    pub fn parse_with(
        &mut self,
        chunk: &Chunk,
        mut inspect: impl FnMut(Cells<'_>) -> Result<Result<(), String>>,
    ) -> Result<ParsedChunk> {
        let Self { layout, syntax, wanted, times, expected_rows } = self;
        let (layout, encoding) = (&**layout, layout.encoding());
        let capacity = *expected_rows + *expected_rows / 16;
        let mut parsed = Parsed::new(Columns::new(wanted.numbers.len(), wanted.texts.len()));
        parsed.reserve(capacity);
        let (mut starts, mut malformed) = (Vec::with_capacity(capacity), Vec::new());
        let mut keys = KeyCache::default();
        let input_name = layout.stem(chunk.file);
        let mut splitter = syntax.split(&chunk.text);
        while let Some(record) = splitter.next() {
            let cells = Cells { layout, encoding, text: &chunk.text, spans: splitter.cells() };
            let time = match record.kind {
                Kind::Row if layout.time.is_empty() => Ok(Timestamp::MIN),
                Kind::Row => cells.time(&layout.time, times),
                Kind::Blank => continue,
                Kind::Malformed(fault @ Fault::TooLong) => {
                    return Err(
                        Error::new(ErrorKind::Limit, fault.to_string()).at(chunk.place(layout, record.span.start))
                    );
                }
                Kind::Malformed(fault) => Err(fault.to_string()),
            };
            starts.push(record.span.start as u32);
            let row = starts.len() as u64;
            let accepted = match time {
                Ok(time) => inspect(cells)?.map(|()| time),
                refused => refused,
            };
            let time = match accepted {
                Ok(time) => time,
                Err(reason) => {
                    malformed.push(Reject { row, reason });
                    continue;
                }
            };
            let key = keys.number(cells, &mut parsed);
            parsed.key_of_row.push(key);
            let columns = &mut parsed.columns;
            columns.rows.push(row);
            columns.times.push(time);
            for (&column, numbers) in wanted.numbers.iter().zip(&mut columns.numbers) {
                let (value, decimals) = cells.number(column).unwrap_or((f64::NAN, 0));
                numbers.values.push(value);
                numbers.decimals.push(decimals);
            }
            for (column, texts) in wanted.texts.iter().zip(&mut columns.texts) {
                texts.push(&column.map_or(input_name.into(), |column| cells.text(column)));
            }
        }
        if let Some((text, shift)) = &wanted.shift {
            let Columns { times, texts, .. } = &mut parsed.columns;
            let cells =
                texts.get(*text).ok_or_else(|| Error::operator("it shifts time by a text column that it lacks"))?;
            for (time, cell) in times.iter_mut().zip(cells.iter()) {
                *time = Timestamp::from_nanos(time.as_nanos().saturating_add(shift(cell)));
            }
        }
        *expected_rows = starts.len();
        Ok(ParsedChunk { parsed, starts, malformed })
    }
}

/// The numbers of a chunk's short keys, found by their bytes as one word: with no trimming, decoding or comparing.
struct KeyCache {
    /// A cell's bytes and length, and its key's number. No cell has the initial word.
    slots: Vec<(u64, u32)>,
}

impl KeyCache {
    const BITS: u32 = 12;

    #[inline(always)]
    fn number(&mut self, cells: Cells<'_>, parsed: &mut Parsed) -> u32 {
        let word = match cells.layout.key[..] {
            [] => Some(0),
            [column] => {
                let Span { start, end } = cells.spans[column];
                let last = cells.text[..end].last_chunk().filter(|_| end - start < 8);
                last.map(|&last| u64::from_le_bytes(last) & !(u64::MAX >> (8 * (end - start))) | (end - start) as u64)
            }
            _ => None,
        };
        let Some(word) = word else { return Self::intern(cells, parsed) };
        let slot = &mut self.slots[(word.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - Self::BITS)) as usize];
        if slot.0 != word {
            *slot = (word, Self::intern(cells, parsed));
        }
        slot.1
    }

    #[inline(never)]
    fn intern(cells: Cells<'_>, parsed: &mut Parsed) -> u32 {
        match cells.layout.key[..] {
            [column] => parsed.intern(&cells.text(column)),
            _ => parsed.intern(&cells.joined(&cells.layout.key, KEY_SEPARATOR)),
        }
    }
}

impl Default for KeyCache {
    fn default() -> Self {
        Self { slots: vec![(u64::MAX, 0); 1 << Self::BITS] }
    }
}
