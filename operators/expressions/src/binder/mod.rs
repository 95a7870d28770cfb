//! Binds expressions to the columns of a table, so that every name is resolved and every type is checked before any
//! row is read.
//!
//! An operator asks the engine for the columns that it reads, as numbers or as text; that request is its [`Needs`]. A
//! [`Slot`] says where a value is among those columns. A *row expression*, such as a filter, reads columns of one row.
//! An *aggregate expression*, such as the result of a window, reads columns only through aggregate functions.

mod calls;

use std::iter;

use desilt_core::driver::{Projection, TimePart};
use desilt_core::{Needs, Schema, TimeStyle};
use jiff::tz::TimeZone;

use crate::functions::Returns;
use crate::{Aggregate, Arithmetic, Diagnostic, Expr, ExprKind, Path, Reference, Slot, Span, Value, parse_time_in};

/// The type of the values in a column or of an expression.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueType {
    /// The values are numbers.
    Number,
    /// The values are text that is not a number.
    Text,
    /// The values are digits that must stay as they are written, such as `007`. They compare and add as numbers.
    Code,
    /// The values are dates or moments.
    Time,
    /// The values are true or false.
    Truth,
    /// The type cannot be inferred from the first rows.
    Unknown,
}

impl ValueType {
    /// Returns what a message calls a value of this type.
    fn noun(self) -> &'static str {
        match self {
            Self::Number | Self::Code => "a number",
            Self::Text => "text",
            Self::Time => "a time",
            Self::Truth => "true or false",
            Self::Unknown => "of any type",
        }
    }
}

/// An aggregate function with its argument.
#[derive(Clone, Debug, PartialEq)]
pub struct AggregateCall {
    /// The function.
    pub function: Aggregate,
    /// What the function takes of each row.
    pub argument: Argument,
}

/// What an aggregate function takes of each row.
#[derive(Clone, Debug, PartialEq)]
pub enum Argument {
    /// The row itself, which `count()` counts.
    Row,
    /// The value of a column.
    Column(Slot),
    /// The value of an expression.
    Computed(Box<Expr<Slot>>),
}

/// A reference that has been resolved. Row expressions use the same type as aggregate expressions do. Their arguments
/// are all columns, and their functions are ignored.
type Resolved = AggregateCall;

/// Binds expressions to a table, and collects the columns and aggregate calls that they need.
pub struct Binder<'a> {
    schema: &'a Schema,
    /// Returns the type of the column with the given index in the schema.
    column_type: &'a dyn Fn(usize) -> ValueType,
    /// The indices of the event time's columns.
    time_columns: &'a [usize],
    time_style: TimeStyle,
    /// The zone of the calendar, and of the times that name none.
    zone: TimeZone,
    /// Returns the text of the first cells in the column with the given index, without those that are missing.
    first_cells: &'a dyn Fn(usize) -> Vec<String>,
    number_columns: Vec<NumberColumn>,
    text_columns: Vec<TextColumn>,
    /// The distinct aggregate calls. The bound expressions refer to one by its index in this list.
    aggregate_calls: Vec<AggregateCall>,
    /// The indices of the calls whose result is compared or computed with.
    calls_in_operations: Vec<usize>,
    /// The indices of the calls that are a whole expression, each with the type of its result.
    calls_alone: Vec<(usize, ValueType)>,
    /// True while an aggregate expression is being bound, and false for a row expression.
    is_aggregating: bool,
}

/// A column to read as numbers: its index in the schema, and for a column of times which part of them.
type NumberColumn = (usize, Option<TimePart>);

/// A column to read as text.
#[derive(Clone, Copy, PartialEq, Eq)]
struct TextColumn {
    /// The index of the column in the schema.
    column: usize,
    /// Whether words such as `NA` mean that the value is missing.
    detects_missing: bool,
}

/// How the surrounding expression uses a value, which decides how its column is read.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Usage {
    /// The value is an operand of arithmetic, so it must be a number.
    Arithmetic,
    /// The value is compared with a text literal, so it is read exactly as it is written.
    ComparedWithText,
    /// The value is compared only with numbers, so it counts only where it is one.
    ComparedWithNumbers,
    /// The value is an argument that must be text, so a number is read as it is written.
    Text,
    /// The value is an argument that must be a time.
    Time,
    /// The value must be true or false.
    Condition,
    /// The value counts only where it has the type of its column, so a word among numbers is missing.
    OwnType,
    /// The value is only passed on or told apart from others, so it keeps all its digits.
    Exact,
    /// The value may have any type.
    Any,
}

/// An expression whose references have been resolved, with its inferred type.
struct TypedExpr {
    expr: Expr<Resolved>,
    value_type: ValueType,
}

/// The bound operands of a chain of comparisons or of an `IN`.
struct Operands {
    first: Box<Expr<Resolved>>,
    rest: Vec<Expr<Resolved>>,
}

impl<'a> Binder<'a> {
    /// Creates a binder for a table with this schema and event time.
    /// `column_type` returns the type of a column, given its index.
    pub fn new(schema: &'a Schema, time_columns: &'a [usize], column_type: &'a dyn Fn(usize) -> ValueType) -> Self {
        Self {
            schema,
            column_type,
            time_columns,
            time_style: TimeStyle::Calendar,
            zone: TimeZone::UTC,
            first_cells: &|_| Vec::new(),
            number_columns: Vec::new(),
            text_columns: Vec::new(),
            aggregate_calls: Vec::new(),
            calls_in_operations: Vec::new(),
            calls_alone: Vec::new(),
            is_aggregating: false,
        }
    }

    /// Says how the table writes its times, and in which zone they are. By default they are dates in UTC.
    #[must_use]
    pub fn with_clock(self, time_style: TimeStyle, zone: TimeZone) -> Self {
        Self {
            time_style,
            zone,
            ..self
        }
    }

    /// Lets the binder look at the first cells of a column, to refuse text that stands for a time and is none.
    #[must_use]
    pub fn with_first_cells(self, first_cells: &'a dyn Fn(usize) -> Vec<String>) -> Self {
        Self { first_cells, ..self }
    }

    /// Binds a row expression, and returns it with its type. Each of its names becomes the slot of a column.
    pub fn bind_row_expr(&mut self, expr: &Expr) -> Result<(Expr<Slot>, ValueType), Diagnostic> {
        self.bind_to_row(expr, Usage::Any)
    }

    /// Binds a row expression that must be true or false.
    pub fn bind_condition(&mut self, expr: &Expr) -> Result<Expr<Slot>, Diagnostic> {
        Ok(self.bind_to_row(expr, Usage::Condition)?.0)
    }

    /// Binds a row expression whose value is only passed on. If it is a name, a code such as `007` stays as it is.
    pub fn bind_exact(&mut self, expr: &Expr) -> Result<(Expr<Slot>, ValueType), Diagnostic> {
        self.bind_to_row(expr, Usage::Exact)
    }

    fn bind_to_row(&mut self, expr: &Expr, usage: Usage) -> Result<(Expr<Slot>, ValueType), Diagnostic> {
        let was_aggregating = std::mem::replace(&mut self.is_aggregating, false);
        let typed = self.bind(expr, usage);
        self.is_aggregating = was_aggregating;

        let TypedExpr { expr, value_type } = typed?;
        let slot_of = |resolved: &Resolved, _| match resolved.argument {
            Argument::Column(slot) => slot,
            _ => unreachable!("a row expression refers only to columns"),
        };
        Ok((expr.map(slot_of), value_type))
    }

    /// Returns the column whose values an expression gives unchanged: it is the column's name, or picks one of them.
    pub fn picked_column(&self, expr: &Expr) -> Option<usize> {
        let path = match &expr.kind {
            ExprKind::Reference(Reference::Aggregate(function, Some(argument))) if function.picks_value() => {
                argument.as_path()
            }
            _ => expr.as_path(),
        };
        self.schema.find(&path?.dotted()).ok()
    }

    /// Binds an aggregate expression, and returns it with its type. Each of its aggregate calls becomes an index into
    /// the list that [`finish`](Self::finish) returns.
    pub fn bind_aggregate_expr(&mut self, expr: &Expr) -> Result<(Expr<usize>, ValueType), Diagnostic> {
        self.is_aggregating = true;
        let typed = self.bind(expr, Usage::Any)?;
        let bound = typed
            .expr
            .map(|call, _| intern(&mut self.aggregate_calls, call.clone()));
        match bound.kind {
            ExprKind::Reference(call) => self.calls_alone.push((call, typed.value_type)),
            _ => self.calls_in_operations.extend(bound.references()),
        }
        Ok((bound, typed.value_type))
    }

    /// Returns the columns and the aggregate calls that the bound expressions need.
    pub fn finish(mut self) -> (Needs, Vec<AggregateCall>) {
        // A value that is only passed on keeps the digits that it was written with.
        for &(call, value_type) in self
            .calls_alone
            .iter()
            .filter(|(call, _)| !self.calls_in_operations.contains(call))
        {
            if let AggregateCall {
                function: Aggregate::First | Aggregate::Last,
                argument: Argument::Column(slot),
            } = &mut self.aggregate_calls[call]
                && let Slot::Cell(number, text) = *slot
            {
                *slot = if value_type == ValueType::Code {
                    Slot::Text(text)
                } else {
                    Slot::ExactCell(number, text)
                };
            }
        }

        let mut needs = Needs::new();
        for text in self.text_columns {
            needs = if text.detects_missing {
                needs.text_unless_missing(text.column)
            } else {
                needs.text(text.column)
            };
        }
        let mut projection = Projection::from(needs);
        for (index, (column, time_part)) in self.number_columns.into_iter().enumerate() {
            projection.numbers.push(column);
            projection.time_parts.extend(time_part.map(|part| (index, part)));
        }
        (projection.into(), self.aggregate_calls)
    }

    /// Resolves the references of `expr`, infers its type, and checks that the type suits its `usage`.
    fn bind(&mut self, expr: &Expr, usage: Usage) -> Result<TypedExpr, Diagnostic> {
        let (node, value_type) = match &expr.kind {
            ExprKind::All(parts) => (ExprKind::All(self.bind_conditions(parts)?), ValueType::Truth),
            ExprKind::Any(parts) => (ExprKind::Any(self.bind_conditions(parts)?), ValueType::Truth),
            ExprKind::Not(inner) => {
                let inner = self.bind(inner, Usage::Condition)?.expr;
                (ExprKind::Not(inner.into()), ValueType::Truth)
            }
            ExprKind::Constant(cell) => {
                let value_type = match cell.value() {
                    Value::Missing => ValueType::Unknown,
                    Value::Truth(_) => ValueType::Truth,
                    Value::Number(_) | Value::Long(_) => ValueType::Number,
                    Value::Time(_) => ValueType::Time,
                    Value::Text(_) => ValueType::Text,
                    Value::Code(_) => ValueType::Code,
                };
                (ExprKind::Constant(cell.clone()), value_type)
            }
            ExprKind::Reference(reference) => {
                let (resolved, value_type) = self.resolve_reference(reference, expr.span, usage)?;
                (ExprKind::Reference(resolved), value_type)
            }
            ExprKind::Arithmetic(first, rest) => self.bind_arithmetic(first, rest)?,
            ExprKind::Call(function, arguments) => self.bind_call(function, arguments)?,
            ExprKind::Chain(first, rest) => {
                let operands = self.bind_compared(first, rest.iter().map(|(_, operand)| operand))?;
                let comparisons = rest.iter().map(|&(comparison, _)| comparison);
                let rest = comparisons.zip(operands.rest).collect();
                (ExprKind::Chain(operands.first, rest), ValueType::Truth)
            }
            ExprKind::In(sought, list) => {
                let operands = self.bind_compared(sought, list)?;
                (ExprKind::In(operands.first, operands.rest), ValueType::Truth)
            }
        };

        check_usage(value_type, usage, expr.span)?;
        Ok(TypedExpr {
            expr: Expr::new(node, expr.span),
            value_type,
        })
    }

    fn bind_conditions(&mut self, conditions: &[Expr]) -> Result<Vec<Expr<Resolved>>, Diagnostic> {
        conditions
            .iter()
            .map(|condition| Ok(self.bind(condition, Usage::Condition)?.expr))
            .collect()
    }

    fn bind_arithmetic(
        &mut self,
        first: &Expr,
        rest: &[(Arithmetic, Expr)],
    ) -> Result<(ExprKind<Resolved>, ValueType), Diagnostic> {
        let first = self.bind(first, Usage::Arithmetic)?;
        let mut is_time = first.value_type == ValueType::Time;
        let mut bound_rest = Vec::new();
        for (operator, operand) in rest {
            let operand = self.bind(operand, Usage::Arithmetic)?;
            // A time plus or minus seconds is a time, and all else is a number.
            is_time = matches!(
                (is_time, operator, operand.value_type == ValueType::Time),
                (true, Arithmetic::Add | Arithmetic::Subtract, false) | (false, Arithmetic::Add, true)
            );
            bound_rest.push((*operator, operand.expr));
        }
        let value_type = if is_time { ValueType::Time } else { ValueType::Number };
        Ok((ExprKind::Arithmetic(first.expr.into(), bound_rest), value_type))
    }

    /// Binds operands that are compared with each other, and checks that their types can be compared. If one of them
    /// is a time, the text literals among them are parsed as times.
    fn bind_compared<'e>(
        &mut self,
        first: &'e Expr,
        rest: impl IntoIterator<Item = &'e Expr>,
    ) -> Result<Operands, Diagnostic> {
        let operands: Vec<&Expr> = iter::once(first).chain(rest).collect();
        let has_text_literal = operands.iter().any(|operand| operand.text_literal().is_some());
        // The slots of an aggregate call are part of its stored state, so they do not depend on its surroundings.
        let numbers = operands.iter().filter(|operand| is_computed_number(operand)).count();
        let usage = if has_text_literal {
            Usage::ComparedWithText
        } else if numbers + 1 == operands.len() && !self.is_aggregating {
            Usage::ComparedWithNumbers
        } else {
            Usage::Any
        };
        let mut bound = Vec::new();
        for operand in &operands {
            bound.push(self.bind(operand, usage)?);
        }

        let has_time = contains_type(&bound, ValueType::Time);
        for (operand, typed) in operands.iter().zip(&mut bound) {
            let Some(text) = operand.text_literal() else { continue };
            if has_time {
                *typed = self.time_literal(text, operand.span)?;
            } else if text.parse::<f64>().is_ok() {
                // A quoted number may be compared with a column of numbers, such as a key, as it is written.
                typed.value_type = ValueType::Unknown;
            }
        }

        let has_number =
            contains_type(&bound, ValueType::Number) || (contains_type(&bound, ValueType::Code) && numbers > 0);
        for other in [ValueType::Text, ValueType::Truth] {
            if has_number && contains_type(&bound, other) {
                let span = first.span.to(operands[operands.len() - 1].span);
                let message = format!("this compares {} with a number, so it never holds", other.noun());
                let mut diagnostic = Diagnostic::new(span, message);
                if has_text_literal {
                    diagnostic = diagnostic.help("to find a word in a column of numbers, compare CAST(column AS TEXT)");
                }
                return Err(diagnostic);
            }
        }

        let first = bound.remove(0).expr.into();
        let rest = bound.into_iter().map(|typed| typed.expr).collect();
        Ok(Operands { first, rest })
    }

    /// Parses a text literal as a calendar time.
    fn time_literal(&self, text: &str, span: Span) -> Result<TypedExpr, Diagnostic> {
        let Some(time) = parse_time_in(text, &self.zone) else {
            return Err(Diagnostic::new(span, "this is no time").help("write it as '2026-05-01T06:00:00Z'"));
        };
        Ok(TypedExpr {
            expr: Expr::constant(Value::Time(time), span),
            value_type: ValueType::Time,
        })
    }

    /// Resolves a reference, and fails if it is not allowed in the kind of expression that is being bound.
    fn resolve_reference(
        &mut self,
        reference: &Reference,
        span: Span,
        usage: Usage,
    ) -> Result<(Resolved, ValueType), Diagnostic> {
        match reference {
            Reference::Value(path) if self.is_aggregating => {
                let advice = format!("write `avg({0})` or `last({0})`", path.dotted());
                Err(Diagnostic::new(span, "a window has many rows").help(advice))
            }
            Reference::Value(path) => {
                let (slot, value_type) = self.resolve_column(path, span, usage)?;
                let resolved = Resolved {
                    function: Aggregate::Last,
                    argument: Argument::Column(slot),
                };
                Ok((resolved, value_type))
            }
            Reference::Aggregate(..) if !self.is_aggregating => {
                Err(Diagnostic::new(span, "this sees one row at a time").help("use a window"))
            }
            Reference::Aggregate(function, argument) => self.resolve_aggregate(*function, argument.as_deref(), span),
            Reference::Lag(..) => {
                Err(Diagnostic::new(span, "the row before is not known here").help("make it a column with `derive`"))
            }
            Reference::Same(_) => Err(Diagnostic::new(span, "this is for queries only")),
        }
    }

    /// Resolves a call of `function`, and returns it with the type of its result.
    fn resolve_aggregate(
        &mut self,
        function: Aggregate,
        argument: Option<&Expr>,
        span: Span,
    ) -> Result<(Resolved, ValueType), Diagnostic> {
        if function.needs_time() && self.time_columns.is_empty() {
            return Err(Diagnostic::new(span, "this needs the event time").help("name its column with `time`"));
        }
        let usage = match function {
            Aggregate::CountIf => Usage::Condition,
            _ if function.is_arithmetic() => Usage::Arithmetic,
            _ => Usage::Any,
        };
        let (argument, argument_type) = match (argument, argument.and_then(Expr::as_path)) {
            (None, _) => (Argument::Row, ValueType::Unknown),
            (_, Some(path)) => {
                let (slot, column_type) = self.resolve_column(path, span, usage)?;
                if function.is_arithmetic() && column_type == ValueType::Text {
                    let message = format!("column `{}` holds text, and this needs numbers", path.dotted());
                    return Err(Diagnostic::new(span, message));
                }
                check_usage(column_type, usage, path.head.span)?;
                (Argument::Column(slot), column_type)
            }
            (Some(expr), None) => {
                let (bound, value_type) = self.bind_to_row(expr, usage)?;
                (Argument::Computed(bound.into()), value_type)
            }
        };
        let result_type = if function.picks_value() {
            argument_type
        } else {
            ValueType::Number
        };
        Ok((AggregateCall { function, argument }, result_type))
    }

    /// Finds the column that `path` names, requests it in the form that suits `usage`, and returns its slot and type.
    fn resolve_column(&mut self, path: &Path, span: Span, usage: Usage) -> Result<(Slot, ValueType), Diagnostic> {
        let name = path.dotted();
        let column = match self.schema.find(&name) {
            Ok(column) if path.index.is_none() => column,
            _ => {
                let candidates = self.schema.names().iter().map(String::as_str);
                return Err(Diagnostic::new(span, format!("there is no column `{name}`")).suggest(&name, candidates));
            }
        };

        let column_type = (self.column_type)(column);
        if usage == Usage::Time && self.time_columns.contains(&column) {
            return Ok((Slot::Time, ValueType::Time));
        }
        if usage == Usage::Time && column_type == ValueType::Text {
            self.check_holds_times(column, span)?;
        }
        let verbatim = TextColumn {
            column,
            detects_missing: false,
        };
        let unless_missing = TextColumn {
            column,
            detects_missing: true,
        };
        let slot = match (column_type, usage) {
            (ValueType::Time, _) if self.time_columns == [column] => Slot::Time,
            // The rows that wait for a window are stored with such a column as text.
            (ValueType::Time, _) if self.is_aggregating => {
                Slot::TimeText(intern(&mut self.text_columns, unless_missing))
            }
            (ValueType::Time, _) => {
                let seconds = intern(&mut self.number_columns, (column, Some(TimePart::Seconds)));
                let nanos = intern(&mut self.number_columns, (column, Some(TimePart::Nanos)));
                Slot::TimeParts(seconds, nanos)
            }
            (_, Usage::ComparedWithText) => Slot::Text(intern(&mut self.text_columns, verbatim)),
            (_, Usage::Arithmetic | Usage::ComparedWithNumbers) | (ValueType::Number, Usage::OwnType) => {
                Slot::Number(intern(&mut self.number_columns, (column, None)))
            }
            (ValueType::Text | ValueType::Truth, _)
            | (_, Usage::Text | Usage::Condition)
            | (ValueType::Code, Usage::OwnType | Usage::Exact) => {
                Slot::Text(intern(&mut self.text_columns, unless_missing))
            }
            _ => {
                let number = intern(&mut self.number_columns, (column, None));
                let text = intern(&mut self.text_columns, unless_missing);
                if usage == Usage::Exact {
                    Slot::ExactCell(number, text)
                } else {
                    Slot::Cell(number, text)
                }
            }
        };
        Ok((slot, column_type))
    }
}

fn contains_type(operands: &[TypedExpr], value_type: ValueType) -> bool {
    operands.iter().any(|operand| operand.value_type == value_type)
}

/// Returns true if an expression is arithmetic, a function that gives a number, or a literal number that an `f64` holds exactly.
fn is_computed_number(expr: &Expr) -> bool {
    match &expr.kind {
        ExprKind::Constant(cell) => matches!(cell.value(), Value::Number(_)),
        ExprKind::Call(function, _) => matches!(function.definition.returns, Returns::Number | Returns::Integer),
        kind => matches!(kind, ExprKind::Arithmetic(..)),
    }
}

/// Fails if a value of this type cannot be used in this way.
fn check_usage(value_type: ValueType, usage: Usage, span: Span) -> Result<(), Diagnostic> {
    match (usage, value_type) {
        (Usage::Arithmetic, ValueType::Text) => Err(Diagnostic::new(span, "this is text, and a number is needed")
            .help("if a word in that column means \"missing\", say so with `na`")),
        (Usage::Arithmetic, ValueType::Truth) => {
            Err(Diagnostic::new(span, "this is true or false, and a number is needed")
                .help("CAST(… AS INTEGER) gives 1 or 0"))
        }
        (Usage::Condition, ValueType::Truth | ValueType::Unknown) => Ok(()),
        (Usage::Condition, _) => Err(Diagnostic::not_a_condition(span)),
        _ => Ok(()),
    }
}

/// Returns the index of `item` in `list`, after appending it if it is not there yet.
fn intern<T: PartialEq>(list: &mut Vec<T>, item: T) -> usize {
    if let Some(index) = list.iter().position(|known| *known == item) {
        return index;
    }
    list.push(item);
    list.len() - 1
}
