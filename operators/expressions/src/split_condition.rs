//! Splits a condition into its tests, so that each can be decided in another row.
//!
//! A *test* is a part of a condition that has no `AND` or `OR` of its own, such as `temp > 80`.

use crate::functions::choices::{CASE, IS_NULL};
use crate::{Expr, ExprKind, Function, Value};

/// A condition as its tests, and the formula that combines their outcomes.
#[derive(Clone, Debug)]
pub struct SplitCondition<R> {
    /// The tests. One that compares a missing value is missing itself, as in SQL.
    pub tests: Vec<Expr<R>>,
    /// The formula, whose references are indices into `tests`. It has no `NOT`, so it is false if all tests are.
    pub formula: Expr<usize>,
}

impl<R: Clone> SplitCondition<R> {
    /// Splits a condition.
    pub fn of(condition: Expr<R>) -> Self {
        let mut tests = Vec::new();
        let formula = formula_of(condition, false, &mut tests);
        Self { tests, formula }
    }
}

/// Returns the formula of a condition or of its negation, and adds its tests to `tests`.
fn formula_of<R: Clone>(condition: Expr<R>, is_negated: bool, tests: &mut Vec<Expr<R>>) -> Expr<usize> {
    let span = condition.span;
    let is_conjunction = matches!(condition.kind, ExprKind::All(_));
    let kind = match condition.kind {
        ExprKind::Not(inner) => return formula_of(*inner, !is_negated, tests),
        ExprKind::All(parts) | ExprKind::Any(parts) => {
            let parts = parts.into_iter().map(|part| formula_of(part, is_negated, tests));
            // De Morgan's laws take a negation down to the tests.
            if is_conjunction == is_negated {
                ExprKind::Any(parts.collect())
            } else {
                ExprKind::All(parts.collect())
            }
        }
        _ => {
            let mut test = missing_with_operand(condition);
            if is_negated {
                test = Expr::new(ExprKind::Not(test.into()), span);
            }
            tests.push(test);
            ExprKind::Reference(tests.len() - 1)
        }
    };
    Expr::new(kind, span)
}

/// Makes a comparison missing where one of its operands is. It would otherwise be false there.
fn missing_with_operand<R: Clone>(test: Expr<R>) -> Expr<R> {
    let mut operands = Vec::new();
    match &test.kind {
        ExprKind::Chain(first, rest) => {
            operands.push(&**first);
            operands.extend(rest.iter().map(|(_, operand)| operand));
        }
        ExprKind::In(sought, _) => operands.push(&**sought),
        _ => return test,
    }

    let span = test.span;
    let call = |definition, arguments| Expr::new(ExprKind::Call(Function::new(definition), arguments), span);
    let is_missing = |operand: &Expr<R>| call(&IS_NULL, vec![operand.clone()]);
    let lacks_operand = Expr::new(ExprKind::Any(operands.into_iter().map(is_missing).collect()), span);
    call(&CASE, vec![lacks_operand, Expr::constant(Value::Missing, span), test])
}
