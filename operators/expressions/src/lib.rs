//! The expression language of queries and job files: conditions, arithmetic and functions over named values.
//!
//! The parser and the evaluator know nothing of rows or events. An expression goes through three phases:
//!
//! 1. [Parsing](Expr::parse) builds a tree, in which each name is a [`Reference`].
//! 2. [Binding](Expr::bind) replaces each reference, once, with whatever lets the caller find its value quickly, such
//!    as a column index. A [`Binder`] does this for the columns of a table.
//! 3. [Evaluation](Expr::eval) computes a [`Value`], and asks the caller for the value of each bound reference.
//!
//! An error in the source text is reported as a [`Diagnostic`], which points at the text that caused it.
//!
//! ```
//! use desilt_expressions::{Diagnostic, Expr, Reference, Value};
//!
//! let columns = ["speed", "gear"];
//! let filter = Expr::parse("speed / 3.6 > 2 AND gear IN ('D', 'R')")?.condition()?;
//! let filter = filter.bind(&mut |reference, span| {
//!     let name = match reference {
//!         Reference::Value(path) => path.dotted(),
//!         _ => return Err(Diagnostic::new(span, "a filter sees one row at a time")),
//!     };
//!     columns.iter().position(|column| *column == name).ok_or_else(|| Diagnostic::new(span, "no such column"))
//! })?;
//!
//! let row = [Value::Number(9.0), Value::Text("D")];
//! assert!(filter.holds(&|&column| row[column]));
//! # Ok::<(), Diagnostic>(())
//! ```

mod aggregate;
mod binder;
mod cell;
mod diagnostic;
mod expr;
mod functions;
mod lexer;
mod operators;
mod parser;
mod reference;
mod settings;
mod slot;
mod split_condition;
mod thresholds;
mod tokens;
mod value;
mod vector;

pub use aggregate::{Accumulator, Aggregate, Fraction};
pub use binder::{AggregateCall, Argument, Binder, ValueType};
pub use cell::Cell;
pub use diagnostic::{Diagnostic, Span};
pub use expr::{Expr, ExprKind};
pub use functions::times::parse_time_in;
pub use functions::{Function, function_names};
pub use operators::{Arithmetic, Comparison};
pub use reference::{Index, Name, Path, Reference};
pub use settings::{from_toml, toml_diagnostic};
pub use slot::Slot;
pub use split_condition::SplitCondition;
pub use thresholds::ThresholdMask;
pub use tokens::{MAX_BYTES, MAX_DEPTH, Tokens};
pub use value::Value;
