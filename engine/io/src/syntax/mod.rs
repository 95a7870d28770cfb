//! Where records and cells begin and end. Nothing here looks at what a cell means.

mod delimited;
mod grid;
pub(crate) mod json;
mod marks;
mod splitter;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::ops::Range;

pub(crate) use grid::Grid;
use serde::{Deserialize, Serialize};
pub(crate) use splitter::{Fault, Kind, Splitter, Syntax};

/// The longest record, in bytes. It bounds what one unclosed quote or endless line can cost.
pub const MAX_RECORD_BYTES: usize = 1 << 20;

/// The most columns.
pub const MAX_COLUMNS: usize = 10_000;

/// How an input's cells are set apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Dialect {
    /// By this byte. A space stands for any run of spaces.
    Delimited(u8),
    /// As the members of a JSON object.
    JsonLines,
}

impl Dialect {
    /// A cell with no value, in a row of so many. An empty one would vanish between spaces, or alone on its line.
    pub(crate) fn nothing(self, columns: usize) -> &'static str {
        match self {
            Self::JsonLines => "null",
            Self::Delimited(delimiter) if delimiter == b' ' || columns == 1 => "NA",
            Self::Delimited(_) => "",
        }
    }

    /// What a cell says, without its padding, quotes and escapes.
    #[inline]
    pub(crate) fn content(self, cell: &[u8]) -> Cow<'_, [u8]> {
        match (cell.trim_ascii(), self) {
            ([b'"', inner @ .., b'"'], Self::Delimited(_)) => delimited::unquote(inner.trim_ascii()),
            (quoted @ [b'"', .., b'"'], Self::JsonLines) => json::unquote(quoted),
            (b"null", Self::JsonLines) => Cow::Borrowed(&[]),
            (bare, _) => Cow::Borrowed(bare),
        }
    }
}

/// Where a cell lies in its text, with its padding and quotes. A member that a JSON object lacks is empty.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Span {
    pub start: usize,
    pub end: usize,
}

impl Span {
    /// A short cell's bytes and length as one number.
    #[inline(always)]
    pub(crate) fn word(self, text: &[u8]) -> Option<u128> {
        let length = self.end - self.start;
        let last = text[..self.end].last_chunk().filter(|_| length < 16)?;
        Some(u128::from_le_bytes(*last) & !(u128::MAX >> (8 * length)) | length as u128)
    }

    #[inline]
    pub fn range(self) -> Range<usize> {
        self.start..self.end
    }
}

/// How many lines end in `text`, which must not stop between a CR and its LF.
pub(crate) fn count_lines(text: &[u8]) -> u64 {
    match memchr::memchr_iter(b'\n', text).count() {
        0 => memchr::memchr_iter(b'\r', text).count() as u64,
        lines => lines as u64,
    }
}
