//! The cells of one record of CSV and its relatives.
//!
//! A quote opens a cell only at its start, so `12" pipe` is plain text. A quote that opens and is never properly closed
//! spoils its own line and no other.

use std::borrow::Cow;

use super::marks::Marks;
use super::{MAX_COLUMNS, MAX_RECORD_BYTES, Span};

/// How the search for a record's end came out.
pub(super) enum Ending {
    /// The record's text ends here, at a line end or the end of the text.
    At { end: usize, many_lines: bool },
    /// A quote was still open at the end of the text.
    Open,
    /// A quote did not close at the end of a cell.
    Broken,
}

/// Appends the cells of the record at `start`, where `marks` stands, and leaves `marks` after its end.
#[inline]
pub(super) fn split(text: &[u8], start: usize, delimiter: u8, marks: &mut Marks<'_>, cells: &mut Vec<Span>) -> Ending {
    let (mut cell, mut many_lines) = (start, false);
    let end = loop {
        let Some(mark) = marks.next() else { break text.len() };
        if text[mark] == delimiter {
            cells.push(Span { start: cell, end: mark });
            cell = mark + 1;
        } else if text[mark] != b'"' {
            break mark;
        } else if text[cell..mark].iter().rev().all(|&byte| byte == b' ') {
            if many_lines && cells.len() > MAX_COLUMNS {
                return Ending::Broken;
            }
            if let Err(ending) = pass_quoted(text, start, delimiter, marks, &mut many_lines) {
                return ending;
            }
        }
    };
    cells.push(Span { start: cell, end });
    if delimiter == b' ' {
        cells.retain(|cell| cell.start < cell.end);
    }
    Ending::At { end, many_lines }
}

/// Moves `marks` from after an opening quote to after its closing one.
fn pass_quoted(
    text: &[u8],
    record: usize,
    delimiter: u8,
    marks: &mut Marks<'_>,
    many_lines: &mut bool,
) -> Result<(), Ending> {
    loop {
        let mark = marks.next();
        if mark.unwrap_or(text.len()) - record > MAX_RECORD_BYTES {
            return Err(Ending::Broken);
        }
        let mark = mark.ok_or(Ending::Open)?;
        match (text[mark], text.get(mark + 1)) {
            (b'"', Some(b'"')) => drop(marks.next()),
            (b'"', _) => {
                let next = text[mark + 1..].iter().find(|&&byte| byte != b' ' || delimiter == b' ');
                let ends_cell = next.is_none_or(|byte| [delimiter, b'\n', b'\r'].contains(byte));
                return if ends_cell { Ok(()) } else { Err(Ending::Broken) };
            }
            (byte, _) => *many_lines |= byte != delimiter,
        }
    }
}

/// The text between a cell's quotes, with each doubled quote made single.
pub(super) fn unquote(inner: &[u8]) -> Cow<'_, [u8]> {
    if !inner.contains(&b'"') {
        return Cow::Borrowed(inner);
    }
    let mut doubled = false;
    let keep = |&byte: &u8| {
        doubled = byte == b'"' && !doubled;
        byte != b'"' || doubled
    };
    Cow::Owned(inner.iter().copied().filter(keep).collect())
}
