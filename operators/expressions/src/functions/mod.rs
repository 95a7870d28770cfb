//! The functions that compute one value from others, such as `round` and `upper`.
//!
//! Each function is a [`Definition`] in the table of its module. The parser and the binder know a function only by that
//! entry. Forms with a syntax of their own, such as `CASE` and `LIKE`, are functions too.

pub(crate) mod choices;
pub(crate) mod numbers;
pub(crate) mod texts;
pub(crate) mod times;

use std::cell::OnceCell;
use std::fmt;

use jiff::tz::TimeZone;

use crate::Value;

/// What a function takes as one of its arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Parameter {
    Number,
    /// Text. Any other value counts as it is written.
    Text,
    Time,
    Condition,
    /// A value of any type.
    Any,
    /// A value that is compared with the other arguments.
    Compared,
    /// A value that may become the result. All such arguments must have one type.
    Choice,
}

/// The type of a function's result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Returns {
    Number,
    Integer,
    Text,
    Time,
    Truth,
    /// The type of the arguments that are a [`Parameter::Choice`].
    Choice,
}

/// The arguments that a function takes.
#[derive(Clone, Copy)]
pub(crate) enum Signature {
    /// Exactly these.
    Fixed(&'static [Parameter]),
    /// These, of which the last may be left out.
    LastOptional(&'static [Parameter]),
    /// One or more of this kind.
    Repeated(Parameter),
    /// Pairs of a condition and a value, and then one more value.
    Branches,
}

/// The code of a function.
#[derive(Clone, Copy)]
pub(crate) enum Body {
    /// A function of one number. It gives NaN for NaN, so that it can run over a column with missing values.
    OfNumber(fn(f64) -> f64),
    /// Any other function. `None` stands for a missing result.
    OfValues(for<'a> fn(Arguments<'a, '_>) -> Option<Value<'a>>),
}

/// All that is known of a function.
pub(crate) struct Definition {
    pub name: &'static str,
    pub signature: Signature,
    pub returns: Returns,
    pub body: Body,
}

impl Definition {
    const fn new(
        name: &'static str,
        signature: Signature,
        returns: Returns,
        body: for<'a> fn(Arguments<'a, '_>) -> Option<Value<'a>>,
    ) -> Self {
        Self {
            name,
            signature,
            returns,
            body: Body::OfValues(body),
        }
    }

    /// Returns the functions that are called by their name.
    pub fn all() -> impl Iterator<Item = &'static Self> {
        [
            numbers::FUNCTIONS,
            choices::FUNCTIONS,
            texts::FUNCTIONS,
            times::PARTS,
            times::FUNCTIONS,
        ]
        .into_iter()
        .flatten()
    }

    /// Returns the fewest and the most arguments that the function takes.
    pub fn arity(&self) -> (usize, usize) {
        match self.signature {
            Signature::Fixed(parameters) => (parameters.len(), parameters.len()),
            Signature::LastOptional(parameters) => (parameters.len() - 1, parameters.len()),
            Signature::Repeated(_) | Signature::Branches => (1, usize::MAX),
        }
    }

    /// Returns what the argument at `index` is, in a call that has `count` arguments.
    pub fn parameter(&self, index: usize, count: usize) -> Parameter {
        match self.signature {
            Signature::Fixed(parameters) | Signature::LastOptional(parameters) => parameters[index],
            Signature::Repeated(parameter) => parameter,
            Signature::Branches if index.is_multiple_of(2) && index + 1 < count => Parameter::Condition,
            Signature::Branches => Parameter::Choice,
        }
    }
}

/// A function in an expression, with the time zone in which it reads the calendar.
#[derive(Clone)]
pub struct Function {
    pub(crate) definition: &'static Definition,
    pub(crate) zone: TimeZone,
}

impl Function {
    pub(crate) fn new(definition: &'static Definition) -> Self {
        Self {
            definition,
            zone: TimeZone::UTC,
        }
    }

    /// Computes the function. Any text that it makes is kept in `texts`.
    pub(crate) fn apply<'a>(&self, values: &[Value<'a>], texts: &'a TextArena) -> Value<'a> {
        let arguments = Arguments {
            values,
            zone: &self.zone,
            texts,
        };
        let result = match self.definition.body {
            Body::OfNumber(compute) => arguments.number(0).map(compute).map(Value::number),
            Body::OfValues(compute) => compute(arguments),
        };
        result.unwrap_or(Value::Missing)
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.definition.name == other.definition.name && self.zone == other.zone
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.definition.name)
    }
}

/// Returns the names of all the functions, with the aggregates and `lag`.
pub fn function_names() -> Vec<&'static str> {
    let scalars = Definition::all().map(|definition| definition.name);
    let aggregates = crate::Aggregate::BY_NAME.map(|(name, _)| name);
    let special_forms = ["cast", "extract", "date_part", "lag"];
    scalars.chain(aggregates).chain(special_forms).collect()
}

/// The arguments of one call. Each method returns `None` if its argument is missing or has another type.
#[derive(Clone, Copy)]
pub(crate) struct Arguments<'a, 'call> {
    values: &'call [Value<'a>],
    zone: &'call TimeZone,
    texts: &'a TextArena,
}

impl<'a> Arguments<'a, '_> {
    fn has(&self, index: usize) -> bool {
        index < self.values.len()
    }

    fn number(&self, index: usize) -> Option<f64> {
        self.values[index].as_f64()
    }

    /// Returns a count or a position. The range of an `i32` is enough, and sums of two cannot overflow.
    fn integer(&self, index: usize) -> Option<i64> {
        Some((self.number(index)? as i32).into())
    }

    /// Returns the text of an argument of any type.
    fn text(&self, index: usize) -> Option<&'a str> {
        let written = match self.values[index] {
            Value::Missing => return None,
            Value::Text(text) | Value::Code(text) => return Some(text),
            Value::Truth(truth) => truth.to_string(),
            Value::Number(number) => number.to_string(),
            Value::Long(long) => long.to_string(),
            Value::Time(time) => time.to_string(),
        };
        Some(self.texts.keep(written))
    }

    /// Turns a text that the function has made into a value.
    fn new_text(&self, text: String) -> Option<Value<'a>> {
        Some(Value::Text(self.texts.keep(text)))
    }
}

/// The owner of the texts that functions make while an expression is evaluated. It lets a [`Value`] borrow its text
/// wherever that comes from, and it costs nothing while it is empty.
#[derive(Default)]
pub(crate) struct TextArena(OnceCell<Box<(String, TextArena)>>);

impl TextArena {
    fn keep(&self, text: String) -> &str {
        let mut last = self;
        while let Some(node) = last.0.get() {
            last = &node.1;
        }
        &last.0.get_or_init(|| Box::new((text, Self::default()))).0
    }

    /// Frees the texts in a loop, since dropping a long list by recursion would overflow the stack.
    fn clear(&mut self) {
        let mut next = self.0.take();
        while let Some(mut node) = next {
            next = node.1.0.take();
        }
    }
}

impl Drop for TextArena {
    #[inline]
    fn drop(&mut self) {
        if self.0.get().is_some() {
            self.clear();
        }
    }
}
