//! Conditions and arithmetic over named values: one parser and one evaluator for queries and job files.
//!
//! The language knows nothing of rows or events. Parsing leaves each name as a [`Reference`]; the caller
//! [binds](Expr::bind) those once, to whatever finds a value quickly, and then [evaluates](Expr::eval).
//!
//! ```
//! use desilt_expressions::{Expr, Mistake, Reference, Value};
//!
//! let columns = ["speed", "gear"];
//! let filter = Expr::parse("speed / 3.6 > 2 AND gear IN ('D', 'R')")?.condition()?;
//! let filter = filter.bind(&mut |reference, span| {
//!     let name = match reference {
//!         Reference::Value(path) => path.dotted(),
//!         _ => return Err(Mistake::new(span, "a filter sees one row at a time")),
//!     };
//!     columns.iter().position(|column| *column == name).ok_or_else(|| Mistake::new(span, "no such column"))
//! })?;
//!
//! let row = [Value::Number(9.0), Value::Text("D")];
//! assert!(filter.holds(&|&column| row[column]));
//! # Ok::<(), Mistake>(())
//! ```

mod aggregate;
mod columns;
mod expr;
mod lexer;
mod mistake;
mod parser;
mod reference;
mod settings;
mod tokens;
mod value;

pub use aggregate::{Accumulator, Aggregate};
pub use columns::{Binder, Kind, Slot, Summaries};
pub use expr::{Expr, Form};
pub use mistake::{Mistake, Span};
pub use reference::{Index, Name, Path, Reference};
pub use settings::{from_toml, toml_mistake};
pub use tokens::{MAX_BYTES, MAX_DEPTH, Tokens};
pub use value::{Arithmetic, Cell, Comparison, Value};
