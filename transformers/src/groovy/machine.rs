//! Follows a script for all rows at once, and writes down what it does as a program.
//!
//! Both sides of a branch are followed, each under a *guard* that says which rows take it, and their
//! variables are then joined row by row. Loops are unrolled, so they must not depend on the data.

use arrow::datatypes::SchemaRef;
use datafusion_expr::{Expr, lit, not, when};
use datax_arrow_engine::JobContext;

use super::source::{At, Placed, Translated, position, refuse};
use super::value::{Column, Kind, Scalar, Value, constant_truth};
use crate::program::{Program, explain};

const MOST_OPERATIONS: usize = 200_000;
const MOST_STEPS: usize = 10_000;

pub(super) struct Machine<'a> {
    pub script: &'a str,
    pub input: &'a SchemaRef,
    pub job: &'a JobContext,
    pub program: Program,
    pub state: State,
    /// Where rows that `break`, `continue` or `return` wait to be joined, innermost last.
    pub exits: Vec<(Exit, Vec<State>)>,
    /// How often rows have left for one of those.
    pub departures: usize,
    pub operations: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Exit {
    Break,
    Continue,
    Closure,
    /// Its states have the returned record as their only one.
    Script,
}

/// The variables and records of the rows that are at one point of the script.
#[derive(Clone)]
pub(super) struct State {
    /// Never null. A literal `false` means that no row gets here.
    pub guard: Expr,
    pub variables: Vec<Variable>,
    /// `None` where rows disagree on the number of columns.
    pub records: Vec<Option<Vec<Column>>>,
}

#[derive(Clone)]
pub(super) struct Variable {
    pub name: String,
    pub class: String,
    pub value: Value,
}

impl State {
    pub fn is_reached(&self) -> bool {
        constant_truth(&self.guard) != Some(false)
    }
}

impl Machine<'_> {
    /// Counts one operation against the limits, which end a loop that never would.
    pub fn count(&mut self, at: At) -> Translated<()> {
        self.operations += 1;
        match self.operations > MOST_OPERATIONS || self.program.steps() > MOST_STEPS {
            true => refuse(at, "the script does too much for each row, or never ends"),
            false => Ok(()),
        }
    }

    /// Works out a value. It fails only in rows that get here, and is null in the others.
    pub fn compute(&mut self, kind: Kind, expr: Expr, at: At) -> Translated<Scalar> {
        let guarded = match constant_truth(&self.state.guard) {
            Some(_) => expr,
            None => choice(&self.state.guard, expr, kind.null().expr, at)?,
        };
        Ok(kind.of(self.slot(guarded, at)?))
    }

    /// Works out, for every row, what cannot fail.
    pub fn slot(&mut self, expr: Expr, at: At) -> Translated<Expr> {
        match expr {
            Expr::Literal(..) | Expr::Column(_) => Ok(expr),
            _ => Ok(self.program.compute(expr).at(at)?.expr()),
        }
    }

    /// Where Java would throw a `NullPointerException`, the row is dirty.
    pub fn require(&mut self, value: &Expr, at: At) -> Translated<()> {
        if matches!(value, Expr::Literal(constant, _) if !constant.is_null()) {
            return Ok(());
        }
        let (line, column) = position(self.script, at);
        let reason = format!("the script uses a null value at line {line}, column {column}");
        self.program.reject_if(self.state.guard.clone().and(value.clone().is_null()), reason).at(at)
    }

    /// Follows `then` for the rows that meet `condition` and `otherwise` for the rest.
    pub fn branch(
        &mut self,
        condition: Expr,
        at: At,
        then: impl FnOnce(&mut Self) -> Translated<Value>,
        otherwise: impl FnOnce(&mut Self) -> Translated<Value>,
    ) -> Translated<Value> {
        if let Some(truth) = constant_truth(&condition) {
            return if truth { then(self) } else { otherwise(self) };
        }
        let (before, departures) = (self.state.clone(), self.departures);
        let taken = self.slot(before.guard.clone().and(condition.clone()), at)?;
        self.state.guard = taken.clone();
        let first = then(self)?;

        let guard = self.slot(before.guard.clone().and(not(condition)), at)?;
        let first_state = std::mem::replace(&mut self.state, State { guard, ..before.clone() });
        let second = otherwise(self)?;
        self.join(first_state, at)?;
        if self.departures == departures && self.state.is_reached() {
            self.state.guard = before.guard;
        }
        self.merge(&taken, first, second, at)
    }

    /// Follows `inner`, and then takes back the rows that left it through `exit`.
    pub fn catching(
        &mut self,
        exit: Exit,
        at: At,
        inner: impl FnOnce(&mut Self) -> Translated<()>,
    ) -> Translated<()> {
        self.exits.push((exit, Vec::new()));
        inner(self)?;
        let waiting = self.exits.pop().map(|(_, states)| states).unwrap_or_default();
        waiting.into_iter().try_for_each(|state| self.join(state, at))
    }

    /// Sends the rows that are here to the innermost `exit`.
    pub fn leave(&mut self, exit: Exit, at: At) -> Translated<()> {
        let reachable = |(kind, _): &&mut (Exit, _)| *kind == exit || *kind == Exit::Closure;
        match self.exits.iter_mut().rev().find(reachable) {
            Some((kind, waiting)) if *kind == exit => waiting.push(self.state.clone()),
            _ => return refuse(at, "this is not inside a loop"),
        }
        self.departures += 1;
        self.state.guard = lit(false);
        Ok(())
    }

    /// Adds the rows of `other` to those that are here.
    fn join(&mut self, mut other: State, at: At) -> Translated<()> {
        if !other.is_reached() {
            return Ok(());
        }
        if !self.state.is_reached() {
            other.variables.truncate(self.state.variables.len());
            self.state = other;
            return Ok(());
        }
        self.state.guard = self.slot(self.state.guard.clone().or(other.guard.clone()), at)?;
        for (index, theirs) in
            other.variables.into_iter().enumerate().take(self.state.variables.len())
        {
            let ours = self.state.variables[index].value.clone();
            self.state.variables[index].value = self.merge(&other.guard, theirs.value, ours, at)?;
        }
        for (index, theirs) in other.records.into_iter().enumerate() {
            let Some(ours) = self.state.records.get(index).cloned() else {
                self.state.records.push(theirs);
                continue;
            };
            let pairs = theirs.zip(ours).filter(|(theirs, ours)| theirs.len() == ours.len());
            let merged = pairs.map(|(theirs, ours)| {
                theirs
                    .into_iter()
                    .zip(ours)
                    .map(|(a, b)| self.merge_columns(&other.guard, a, b, at))
                    .collect()
            });
            self.state.records[index] = merged.transpose()?;
        }
        Ok(())
    }

    /// The value that is `first` where `guard` holds, and `second` elsewhere.
    fn merge(&mut self, guard: &Expr, first: Value, second: Value, at: At) -> Translated<Value> {
        let (a, b) = match (first, second) {
            (Value::Column(a), Value::Column(b)) => {
                return self.merge_columns(guard, a, b, at).map(Value::Column);
            }
            (Value::Scalar(a), Value::Scalar(b)) if a.kind == b.kind => (a, b),
            (Value::Scalar(a), Value::Null) => (a.clone(), a.kind.null()),
            (Value::Null, Value::Scalar(b)) => (b.kind.null(), b),
            // `x > 0 ? x / 2 : 0` mixes the two, and a whole number is the same in either.
            (Value::Scalar(a), Value::Scalar(b))
                if [a.kind, b.kind].contains(&Kind::Long)
                    && [a.kind, b.kind].contains(&Kind::BigDecimal) =>
            {
                (self.widened(a, Kind::BigDecimal, at)?, self.widened(b, Kind::BigDecimal, at)?)
            }
            (first, second) if first.is_same_object(&second) => return Ok(first),
            _ => return Ok(Value::Unusable("a value whose class depends on the row")),
        };
        Ok(if a == b { a } else { a.kind.of(self.slot(choice(guard, a.expr, b.expr, at)?, at)?) }
            .into())
    }

    fn merge_columns(
        &mut self,
        guard: &Expr,
        first: Column,
        second: Column,
        at: At,
    ) -> Translated<Column> {
        if first == second {
            return Ok(first);
        }
        let (a, b) = (self.content(&first, at)?, self.content(&second, at)?);
        if let Some((a, b)) = a.zip(b).filter(|(a, b)| a.kind == b.kind) {
            return Ok(Column::Made(a.kind.of(self.slot(choice(guard, a.expr, b.expr, at)?, at)?)));
        }
        let (a, b) = (self.column_text(&first, at)?, self.column_text(&second, at)?);
        Ok(Column::Mixed(self.slot(choice(guard, a, b, at)?, at)?))
    }
}

pub(super) fn choice(condition: &Expr, then: Expr, otherwise: Expr, at: At) -> Translated<Expr> {
    when(condition.clone(), then).otherwise(otherwise).map_err(|error| explain(&error)).at(at)
}
