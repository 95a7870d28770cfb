//! The syntax tree of an expression, and how it is bound and evaluated.

use std::convert::Infallible;
use std::iter::once;

use jiff::tz::TimeZone;

use crate::functions::{Parameter, Returns, TextArena};
use crate::{Arithmetic, Cell, Comparison, Diagnostic, Function, Reference, Span, Tokens, Value};

/// A call with at most this many arguments is evaluated without an allocation.
const INLINE_ARGUMENTS: usize = 5;

/// An expression tree whose references have the type `R`: a [`Reference`] after parsing, and a type of the caller's
/// choice after [binding](Self::bind).
#[derive(Clone, Debug, PartialEq)]
pub struct Expr<R = Reference> {
    /// The operation at the root of the tree, with its operands.
    pub kind: ExprKind<R>,
    /// The location of the expression in the source text.
    pub span: Span,
}

/// The kinds of expression. A series of operators is one node, so a tree is only as deep as its text is nested.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum ExprKind<R> {
    /// A literal number, text, truth value or `NULL`.
    Constant(Cell),
    /// A value that the caller supplies.
    Reference(R),
    /// Arithmetic such as `a + b - c`, which is evaluated from left to right.
    Arithmetic(Box<Expr<R>>, Vec<(Arithmetic, Expr<R>)>),
    /// A chain of comparisons such as `a < b <= c`, which is true if it holds for each pair of neighbours.
    Chain(Box<Expr<R>>, Vec<(Comparison, Expr<R>)>),
    /// A test for membership, `a IN (b, c)`.
    In(Box<Expr<R>>, Vec<Expr<R>>),
    /// A negation, `NOT a`.
    Not(Box<Expr<R>>),
    /// A conjunction, `a AND b AND c`.
    All(Vec<Expr<R>>),
    /// A disjunction, `a OR b OR c`.
    Any(Vec<Expr<R>>),
    /// A function of its arguments, such as `round(a, 1)`, `a IS NULL` or `CASE WHEN a THEN b END`.
    Call(Function, Vec<Expr<R>>),
}

impl Expr {
    /// Parses a text that consists of one expression. Use [`Tokens::expression`] for one inside a larger language.
    pub fn parse(source: &str) -> Result<Self, Diagnostic> {
        let mut tokens = Tokens::new(source)?;
        let expression = tokens.expression()?;
        if tokens.is_done() {
            Ok(expression)
        } else {
            Err(tokens.expected("an operator", &["AND", "OR", "IN"]))
        }
    }

    /// Returns the expression if it can be true or false, and fails otherwise. A name passes, since only its column's
    /// type can tell.
    pub fn condition(self) -> Result<Self, Diagnostic> {
        let may_be_truth = match &self.kind {
            ExprKind::Constant(cell) => matches!(cell.value(), Value::Truth(_) | Value::Missing),
            ExprKind::Reference(Reference::Aggregate(function, _)) => function.picks_value(),
            ExprKind::Reference(_) => true,
            ExprKind::Call(function, _) => matches!(function.definition.returns, Returns::Truth | Returns::Choice),
            _ => self.is_condition(),
        };
        if may_be_truth {
            Ok(self)
        } else {
            Err(Diagnostic::not_a_condition(self.span))
        }
    }

    /// Returns whether the expression calls a function of a time, such as `hour`.
    pub fn reads_calendar(&self) -> bool {
        let mut found = false;
        self.clone().visit_mut(&mut |node| {
            if let ExprKind::Call(function, arguments) = &node.kind {
                let count = arguments.len();
                found |= (0..count).any(|index| function.definition.parameter(index, count) == Parameter::Time);
            }
        });
        found
    }

    /// Returns whether the expression is a condition by its form alone.
    pub(crate) fn is_condition(&self) -> bool {
        match &self.kind {
            ExprKind::Reference(reference) => matches!(reference, Reference::Same(_)),
            ExprKind::Constant(_) | ExprKind::Arithmetic(..) => false,
            ExprKind::Call(function, _) => function.definition.returns == Returns::Truth,
            ExprKind::Chain(..) | ExprKind::In(..) | ExprKind::Not(_) | ExprKind::All(_) | ExprKind::Any(_) => true,
        }
    }
}

impl<R> Expr<R> {
    pub(crate) fn new(node: ExprKind<R>, span: Span) -> Self {
        Self { kind: node, span }
    }

    pub(crate) fn constant(value: Value<'_>, span: Span) -> Self {
        Self::new(ExprKind::Constant(value.into()), span)
    }

    /// Returns the value of the expression if it is a literal.
    pub(crate) fn literal(&self) -> Option<Value<'_>> {
        match &self.kind {
            ExprKind::Constant(cell) => Some(cell.value()),
            _ => None,
        }
    }

    pub(crate) fn text_literal(&self) -> Option<&str> {
        match self.literal()? {
            Value::Text(text) => Some(text),
            _ => None,
        }
    }

    pub(crate) fn number_literal(&self) -> Option<f64> {
        self.literal()?.as_f64()
    }

    /// Returns whether the expression is a call of a function that gives whole numbers, such as `hour`.
    pub fn is_integer_call(&self) -> bool {
        matches!(&self.kind, ExprKind::Call(function, _) if function.definition.returns == Returns::Integer)
    }

    /// Calls `visit` for each node of the tree, with a node before its operands.
    pub(crate) fn visit_mut(&mut self, visit: &mut dyn FnMut(&mut Self)) {
        visit(self);
        let operands: Vec<&mut Self> = match &mut self.kind {
            ExprKind::Constant(_) | ExprKind::Reference(_) => Vec::new(),
            ExprKind::Not(inner) => vec![inner],
            ExprKind::Arithmetic(first, rest) => once(&mut **first)
                .chain(rest.iter_mut().map(|(_, next)| next))
                .collect(),
            ExprKind::Chain(first, rest) => once(&mut **first)
                .chain(rest.iter_mut().map(|(_, next)| next))
                .collect(),
            ExprKind::In(sought, list) => once(&mut **sought).chain(list).collect(),
            ExprKind::All(list) | ExprKind::Any(list) | ExprKind::Call(_, list) => list.iter_mut().collect(),
        };
        for operand in operands {
            operand.visit_mut(visit);
        }
    }

    /// Makes the expression's functions read the calendar in `zone`, and not in UTC.
    #[must_use]
    pub fn in_time_zone(mut self, zone: &TimeZone) -> Self {
        self.visit_mut(&mut |node| {
            if let ExprKind::Call(function, _) = &mut node.kind {
                function.zone = zone.clone();
            }
        });
        self
    }

    /// Returns the references that stand as conditions of their own in this condition, as `a` does in `a AND b > 1`.
    pub fn bare_conditions(&self) -> Vec<&R> {
        match &self.kind {
            ExprKind::Reference(reference) => vec![reference],
            ExprKind::Not(inner) => inner.bare_conditions(),
            ExprKind::All(parts) | ExprKind::Any(parts) => parts.iter().flat_map(Self::bare_conditions).collect(),
            _ => Vec::new(),
        }
    }

    /// Returns a copy of the expression in which `resolve` has replaced each reference. References are resolved in the
    /// order in which they are written.
    pub fn bind<B, E>(&self, resolve: &mut impl FnMut(&R, Span) -> Result<B, E>) -> Result<Expr<B>, E> {
        let node = match &self.kind {
            ExprKind::Constant(cell) => ExprKind::Constant(cell.clone()),
            ExprKind::Reference(reference) => ExprKind::Reference(resolve(reference, self.span)?),
            ExprKind::Arithmetic(first, rest) => {
                ExprKind::Arithmetic(first.bind(resolve)?.into(), Self::bind_series(rest, resolve)?)
            }
            ExprKind::Chain(first, rest) => {
                ExprKind::Chain(first.bind(resolve)?.into(), Self::bind_series(rest, resolve)?)
            }
            ExprKind::In(sought, list) => ExprKind::In(sought.bind(resolve)?.into(), Self::bind_list(list, resolve)?),
            ExprKind::Not(inner) => ExprKind::Not(inner.bind(resolve)?.into()),
            ExprKind::All(parts) => ExprKind::All(Self::bind_list(parts, resolve)?),
            ExprKind::Any(parts) => ExprKind::Any(Self::bind_list(parts, resolve)?),
            ExprKind::Call(function, arguments) => {
                ExprKind::Call(function.clone(), Self::bind_list(arguments, resolve)?)
            }
        };
        Ok(Expr::new(node, self.span))
    }

    fn bind_list<B, E>(list: &[Self], resolve: &mut impl FnMut(&R, Span) -> Result<B, E>) -> Result<Vec<Expr<B>>, E> {
        list.iter().map(|expr| expr.bind(resolve)).collect()
    }

    /// Binds the operands of a series, and keeps the operator that precedes each.
    fn bind_series<O: Copy, B, E>(
        series: &[(O, Self)],
        resolve: &mut impl FnMut(&R, Span) -> Result<B, E>,
    ) -> Result<Vec<(O, Expr<B>)>, E> {
        series
            .iter()
            .map(|(operator, operand)| Ok((*operator, operand.bind(resolve)?)))
            .collect()
    }

    /// Replaces each reference as [`bind`](Self::bind) does, with a function that cannot fail.
    pub fn map<B>(&self, mut resolve: impl FnMut(&R, Span) -> B) -> Expr<B> {
        let Ok(mapped) = self.bind(&mut |reference, span| Ok::<_, Infallible>(resolve(reference, span)));
        mapped
    }

    /// Returns the references of the expression, in the order in which they are written.
    pub fn references(&self) -> Vec<R>
    where
        R: Clone,
    {
        let mut references = Vec::new();
        // `map` serves as a visitor here, so the tree that it returns is dropped.
        self.map(|reference, _| references.push(reference.clone()));
        references
    }

    /// Evaluates the expression. `lookup` supplies the value of each reference.
    #[inline]
    pub fn eval<'a>(&'a self, lookup: &impl Fn(&'a R) -> Value<'a>) -> Cell {
        self.value(lookup, &TextArena::default()).into()
    }

    /// Evaluates the expression, and returns whether the result is true.
    #[inline]
    pub fn holds<'a>(&'a self, lookup: &impl Fn(&'a R) -> Value<'a>) -> bool {
        self.value(lookup, &TextArena::default()).as_truth() == Some(true)
    }

    /// Returns the expression's value. Any text that a function makes is kept in `texts`.
    pub(crate) fn value<'a: 't, 't>(&'a self, lookup: &impl Fn(&'a R) -> Value<'a>, texts: &'t TextArena) -> Value<'t> {
        match &self.kind {
            ExprKind::Constant(cell) => cell.value(),
            ExprKind::Reference(reference) => lookup(reference),
            ExprKind::Arithmetic(first, rest) => {
                let mut result = first.value(lookup, texts);
                for (operator, operand) in rest {
                    result = operator.apply(result, operand.value(lookup, texts));
                }
                result
            }
            ExprKind::Chain(first, rest) => {
                let mut left = first.value(lookup, texts);
                for (comparison, operand) in rest {
                    let right = operand.value(lookup, texts);
                    if !comparison.holds(left, right) {
                        return Value::Truth(false);
                    }
                    left = right;
                }
                Value::Truth(true)
            }
            ExprKind::In(sought, list) => {
                let sought = sought.value(lookup, texts);
                let is_member = list
                    .iter()
                    .any(|item| Comparison::Equal.holds(sought, item.value(lookup, texts)));
                Value::Truth(is_member)
            }
            ExprKind::Not(inner) => match inner.value(lookup, texts).as_truth() {
                Some(truth) => Value::Truth(!truth),
                None => Value::Missing,
            },
            ExprKind::All(parts) | ExprKind::Any(parts) => {
                // As in SQL, a missing part makes the result missing, unless another part decides it.
                let decisive = matches!(self.kind, ExprKind::Any(_));
                let mut result = Value::Truth(!decisive);
                for part in parts {
                    match part.value(lookup, texts).as_truth() {
                        Some(truth) if truth == decisive => return Value::Truth(decisive),
                        Some(_) => {}
                        None => result = Value::Missing,
                    }
                }
                result
            }
            ExprKind::Call(function, arguments) => Self::call(function, arguments, lookup, texts),
        }
    }

    /// Evaluates a call. It is not inlined, so that other nodes do not pay for its large stack frame.
    #[inline(never)]
    fn call<'a: 't, 't>(
        function: &Function,
        arguments: &'a [Self],
        lookup: &impl Fn(&'a R) -> Value<'a>,
        texts: &'t TextArena,
    ) -> Value<'t> {
        let mut inline = [Value::Missing; INLINE_ARGUMENTS];
        let mut spilled;
        let values = match inline.get_mut(..arguments.len()) {
            Some(values) => values,
            None => {
                spilled = vec![Value::Missing; arguments.len()];
                &mut spilled[..]
            }
        };
        for (value, argument) in values.iter_mut().zip(arguments) {
            *value = argument.value(lookup, texts);
        }
        function.apply(values, texts)
    }
}
