//! What every transformer compiles to: steps that compute columns, drop rows or reject them.
//!
//! Each step is one DataFusion expression over *slots*: views of the input columns, and the results
//! of earlier steps. An input that no step reads is handed on as it is, whatever its type.

mod evaluate;
mod planner;
mod run;
mod view;

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, SchemaRef};
use datafusion_common::Column;
use datafusion_expr::Expr;
use datax_arrow_engine::convert::Conventions;
use datax_arrow_engine::{JobContext, Result, Transform};
use evaluate::Compiled;
pub(crate) use planner::{Planner, explain};
pub(crate) use view::{View, value_type};

/// A program that is being put together.
pub(crate) struct Program {
    input: SchemaRef,
    conventions: Arc<Conventions>,
    /// Whether its expressions may leave it to Arrow to place an instant in the job's zone.
    pub uses_arrow_zones: bool,
    planner: Planner,
    /// The type of each slot. Slot `n` is the column `#n` in an expression.
    slots: Vec<DataType>,
    steps: Vec<Step>,
    /// The input column that a failing row is blamed on.
    blamed: Option<usize>,
}

enum Step {
    /// Fills the next slot with a view of an input column.
    View(usize, View),
    /// Fills the next slot.
    Compute(Compiled),
    /// Drops the rows for which it is true.
    Drop(Compiled),
    /// Rejects the rows for which it is true, for this reason.
    Reject(Compiled, String),
}

/// A column that a program puts out.
#[derive(Clone)]
pub(crate) enum Outcome {
    /// An input column, untouched.
    Input(usize),
    /// A slot that [`Program::compute`] gave.
    Slot(Slot),
    /// A slot of text that is DataX's `double`: a float, unless the writer wants its digits.
    Number(Slot),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Slot(usize);

impl Slot {
    pub fn expr(self) -> Expr {
        Expr::Column(Column::new_unqualified(format!("#{}", self.0)))
    }
}

impl Program {
    pub fn new(input: &SchemaRef, job: &JobContext) -> Result<Self> {
        Ok(Self {
            input: input.clone(),
            conventions: job.conventions().clone(),
            planner: Planner::new(job.conventions().zone())?,
            uses_arrow_zones: false,
            slots: Vec::new(),
            steps: Vec::new(),
            blamed: None,
        })
    }

    pub fn planner(&self) -> &Planner {
        &self.planner
    }

    /// Names the input column in the dirty rows of the steps that follow.
    pub fn blame(&mut self, input: Option<usize>) {
        self.blamed = input;
    }

    /// An input column as DataX's text, or as a value of its [`value_type`].
    pub fn view(&mut self, input: usize, view: View) -> Slot {
        let mut filling =
            self.steps.iter().filter(|step| matches!(step, Step::View(..) | Step::Compute(_)));
        let known = filling.position(
            |step| matches!(step, Step::View(column, kind) if (*column, *kind) == (input, view)),
        );
        known.map(Slot).unwrap_or_else(|| {
            let data_type = view.data_type(self.input.field(input), self.conventions.zone());
            self.push(Step::View(input, view), data_type)
        })
    }

    /// Works out a column, once however often it is used. A row on which it fails is dirty.
    pub fn compute(&mut self, expr: Expr) -> Result<Slot> {
        let compiled = self.compile(expr)?;
        let data_type = compiled.data_type().clone();
        Ok(self.push(Step::Compute(compiled), data_type))
    }

    pub fn data_type(&self, slot: Slot) -> &DataType {
        &self.slots[slot.0]
    }

    pub fn steps(&self) -> usize {
        self.steps.len()
    }

    /// Filters out the rows for which `condition` is true.
    pub fn drop_if(&mut self, condition: Expr) -> Result<()> {
        self.compile(condition).map(|condition| self.steps.push(Step::Drop(condition)))
    }

    /// Makes the rows for which `condition` is true dirty.
    pub fn reject_if(&mut self, condition: Expr, reason: impl Into<String>) -> Result<()> {
        self.compile(condition)
            .map(|condition| self.steps.push(Step::Reject(condition, reason.into())))
    }

    /// The input's columns, each untouched.
    pub fn inputs(&self) -> Vec<(Field, Outcome)> {
        let untouched =
            |(index, field): (usize, &Arc<Field>)| (Field::clone(field), Outcome::Input(index));
        self.input.fields().iter().enumerate().map(untouched).collect()
    }

    /// An output column that holds a slot.
    pub fn output(&self, name: &str, slot: Slot) -> (Field, Outcome) {
        (Field::new(name, self.data_type(slot).clone(), true), Outcome::Slot(slot))
    }

    pub fn finish(self, outputs: Vec<(Field, Outcome)>) -> Result<Box<dyn Transform>> {
        Ok(Box::new(run::Runnable::new(self, outputs)?))
    }

    fn compile(&self, expr: Expr) -> Result<Compiled> {
        Compiled::new(expr, &self.slots, &self.planner, self.blamed)
            .map_err(|error| explain(&error))
    }

    fn push(&mut self, step: Step, data_type: DataType) -> Slot {
        self.steps.push(step);
        self.slots.push(data_type);
        Slot(self.slots.len() - 1)
    }
}
