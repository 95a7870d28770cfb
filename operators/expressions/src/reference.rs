//! The ways in which an expression names a value from outside.

use crate::{Aggregate, Span};

/// A name, without its quotes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Name {
    /// The name itself.
    pub text: String,
    /// Where it is written.
    pub span: Span,
}

/// Which of a series of values is meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Index {
    /// `[i]`
    Current,
    /// `[i-1]`
    Previous,
}

/// Names joined by dots: `speed`, `a.speed`, `a[i-1]."engine speed"`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Path {
    /// The first name.
    pub head: Name,
    /// What follows it in brackets.
    pub index: Option<Index>,
    /// All that follows the first dot, with any further dots.
    pub tail: Option<Name>,
}

impl Path {
    /// The whole path as one name, for columns that have dots in theirs.
    pub fn dotted(&self) -> String {
        match &self.tail {
            Some(tail) => format!("{}.{}", self.head.text, tail.text),
            None => self.head.text.clone(),
        }
    }
}

/// A value that the expression's user supplies.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reference {
    /// `a.speed`
    Value(Path),
    /// `avg(a.speed)`, or `count()` with no path.
    Aggregate(Aggregate, Option<Path>),
    /// `[machine]`: the condition that this column is the same throughout.
    Same(Name),
}
