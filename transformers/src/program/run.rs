//! Runs a program on batches.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, RecordBatch, RecordBatchOptions, UInt32Array,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{FilterBuilder, not, prep_null_mask_filter};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, UInt32Type};
use datax_arrow_engine::changes::Lineage;
use datax_arrow_engine::{Error, Rejection, Result, Tag, Transform, Transformed, Want};

use super::evaluate::Compiled;
use super::view::{Bridge, View, beyond_zone_tables};
use super::{Outcome, Program, Slot, Step, explain};

pub(super) struct Runnable {
    program: Program,
    /// With the fields that they have for the reader's natural types.
    outputs: Vec<(Field, Outcome)>,
    wanted: Vec<Want>,
    /// For each slot, the last step that needs it. A long script must not keep them all.
    last_uses: HashMap<usize, usize>,
    /// The rest fits the types that are delivered. One bridge for each [`Step::View`].
    schema: SchemaRef,
    views: Vec<Bridge>,
    /// For an output that is text only for our own sake, the way to its natural type.
    restorers: Vec<Option<Bridge>>,
}

impl Runnable {
    pub fn new(program: Program, outputs: Vec<(Field, Outcome)>) -> Result<Self> {
        let (input, wanted) = (program.input.clone(), vec![Want::Any; outputs.len()]);
        let reads = program.steps.iter().enumerate().flat_map(|(index, step)| {
            let uses = match step {
                Step::View(..) => &[][..],
                Step::Compute(expr) | Step::Drop(expr) | Step::Reject(expr, _) => &expr.uses,
            };
            uses.iter().map(move |slot| (*slot, index))
        });
        let results = outputs.iter().filter_map(|(_, outcome)| match outcome {
            Outcome::Slot(slot) | Outcome::Number(slot) => Some((slot.0, usize::MAX)),
            Outcome::Input(_) => None,
        });
        let (last_uses, schema) = (reads.chain(results).collect(), input.clone());
        let mut runnable = Self {
            program,
            outputs,
            wanted,
            last_uses,
            schema,
            views: Vec::new(),
            restorers: Vec::new(),
        };
        runnable.receive(&input)?;
        Ok(runnable)
    }

    fn has_view(&self, input: usize, view: View) -> bool {
        self.program.steps.iter().any(
            |step| matches!(step, Step::View(column, kind) if (*column, *kind) == (input, view)),
        )
    }

    fn check_zone(&self, rows: &mut Rows, slot: Slot, blamed: Option<usize>) -> Result<()> {
        if !self.program.uses_arrow_zones {
            return Ok(());
        }
        let beyond = beyond_zone_tables(&rows.slots[&slot.0], self.program.conventions.zone())?;
        rows.reject(beyond.into_iter(), blamed)
    }

    /// The wishes for the outputs that are this input.
    fn handed_on(&self, input: usize) -> impl Iterator<Item = &Want> {
        let outputs = self.outputs.iter().zip(&self.wanted);
        outputs.filter(move |((_, outcome), _)| matches!(outcome, Outcome::Input(index) if *index == input)).map(|(_, want)| want)
    }

    /// The writer's wish where only the writer sees the column. Otherwise a form that loses nothing.
    fn want(&self, input: usize) -> Want {
        let natural = self.program.input.field(input).data_type();
        let (as_text, as_value) = (
            self.has_view(input, View::Text),
            self.has_view(input, View::Value) || self.has_view(input, View::Unrounded),
        );
        let wishes: Vec<&Want> = self.handed_on(input).collect();
        if !as_text && !as_value && wishes.windows(2).all(|pair| pair[0] == pair[1]) {
            return wishes.first().map_or(Want::Text, |wish| (*wish).clone());
        }
        let needs_spelling = as_text || !wishes.iter().all(|wish| is_content(wish, natural));
        // DataX's `double` and `date` are the types whose natural form loses something of their text.
        let text_says_more = matches!(natural, DataType::Float64 | DataType::Date32);
        let only_as_text = !as_value && wishes.iter().all(|wish| **wish == Want::Text);
        if only_as_text || (needs_spelling && text_says_more) { Want::Text } else { Want::Any }
    }
}

/// Whether a column's natural type is all that is wished of it.
fn is_content(wish: &Want, natural: &DataType) -> bool {
    *wish == Want::Any || *wish == Want::Type(natural.clone())
}

impl Transform for Runnable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn negotiate(&mut self, output: &[Want], input: &mut [Want]) {
        self.wanted = output.to_vec();
        input.iter_mut().enumerate().for_each(|(index, want)| *want = self.want(index));
    }

    fn receive(&mut self, delivered: &SchemaRef) -> Result<()> {
        let Program { input, conventions, steps, .. } = &self.program;
        let views = steps.iter().filter_map(|step| match step {
            Step::View(index, view) => {
                Some((*index, *view, view.data_type(input.field(*index), conventions.zone())))
            }
            _ => None,
        });
        self.views = views
            .map(|(index, view, to)| Bridge::new(delivered.field(index), to, view, conventions))
            .collect::<Result<_>>()?;

        let (mut fields, mut restorers) = (Vec::new(), Vec::new());
        for ((natural, outcome), wish) in self.outputs.iter().zip(&self.wanted) {
            let (given, was_asked_for) = match outcome {
                Outcome::Input(index) => {
                    (delivered.field(*index).clone(), self.want(*index) == *wish)
                }
                Outcome::Slot(_) => (natural.clone(), true),
                Outcome::Number(_) => {
                    (Tag::Number.mark(Field::new("", DataType::Utf8, true)), false)
                }
            };
            let keeps_digits = Tag::of(&given).is_some() && !is_content(wish, natural.data_type());
            if was_asked_for || keeps_digits || given.data_type() == natural.data_type() {
                fields.push(given.with_name(natural.name()));
                restorers.push(None);
            } else {
                fields.push(natural.clone().with_nullable(true));
                restorers.push(Some(Bridge::new(
                    &given,
                    natural.data_type().clone(),
                    View::Value,
                    conventions,
                )?));
            }
        }
        (self.schema, self.restorers) = (Arc::new(Schema::new(fields)), restorers);
        Ok(())
    }

    fn lineage(&self) -> Option<Lineage> {
        let (mut lineage, steps) = (Lineage::default(), &self.program.steps);
        for (_, outcome) in &self.outputs {
            lineage.sources.push(if let Outcome::Input(input) = outcome {
                Some(*input)
            } else {
                None
            });
        }
        for step in steps {
            match step {
                Step::View(input, _) => lineage.reads.push(*input),
                Step::Drop(_) => lineage.drops_rows = true,
                Step::Compute(_) | Step::Reject(..) => {}
            }
        }
        Some(lineage)
    }

    fn apply(&self, records: &RecordBatch) -> Result<Transformed> {
        let mut rows = Rows::new(records);
        let mut views = self.views.iter();
        for (index, step) in self.program.steps.iter().enumerate() {
            match step {
                Step::View(input, _) => {
                    let bridge = views.next().ok_or_else(|| Error::new("a view has no bridge"))?;
                    let slot = rows.cross(&rows.inputs[*input].clone(), bridge, Some(*input))?;
                    self.check_zone(&mut rows, slot, Some(*input))?;
                }
                Step::Compute(expr) => {
                    let values = rows.evaluate(expr)?;
                    let slot = rows.fill(values);
                    self.check_zone(&mut rows, slot, expr.blamed)?;
                }
                Step::Drop(condition) => {
                    let dropped = rows.test(condition)?;
                    rows.keep(&not(&dropped)?)?;
                }
                Step::Reject(condition, reason) => {
                    let failed = rows.test(condition)?;
                    rows.reject(
                        failed.values().set_indices().map(|row| (row, reason.clone())),
                        condition.blamed,
                    )?;
                }
            }
            rows.slots.retain(|slot, _| self.last_uses.get(slot).is_some_and(|last| *last > index));
        }
        let mut results = Vec::new();
        for ((_, outcome), restorer) in self.outputs.iter().zip(&self.restorers) {
            results.push(match restorer {
                Some(bridge) => Outcome::Slot(rows.cross(&rows.get(outcome), bridge, None)?),
                None => outcome.clone(),
            });
        }
        let columns = results.iter().map(|outcome| rows.get(outcome));
        let options = RecordBatchOptions::new().with_row_count(Some(rows.count));
        let output =
            RecordBatch::try_new_with_options(self.schema.clone(), columns.collect(), &options)?;
        Ok(Transformed {
            records: output,
            kept: rows.kept(records.num_rows()),
            rejections: rows.rejections,
        })
    }
}

/// The rows of a batch that are still in it.
struct Rows {
    inputs: Vec<ArrayRef>,
    slots: HashMap<usize, ArrayRef>,
    filled: usize,
    count: usize,
    /// Their indexes in the batch, once any is gone.
    indexes: Option<ArrayRef>,
    rejections: Vec<Rejection>,
}

impl Rows {
    fn new(records: &RecordBatch) -> Self {
        let (inputs, count) = (records.columns().to_vec(), records.num_rows());
        Self {
            inputs,
            slots: HashMap::new(),
            filled: 0,
            count,
            indexes: None,
            rejections: Vec::new(),
        }
    }

    fn get(&self, outcome: &Outcome) -> ArrayRef {
        match outcome {
            Outcome::Input(input) => self.inputs[*input].clone(),
            Outcome::Slot(slot) | Outcome::Number(slot) => self.slots[&slot.0].clone(),
        }
    }

    fn fill(&mut self, values: ArrayRef) -> Slot {
        self.slots.insert(self.filled, values);
        self.filled += 1;
        Slot(self.filled - 1)
    }

    /// Fills the next slot with a converted column.
    fn cross(&mut self, array: &ArrayRef, bridge: &Bridge, blamed: Option<usize>) -> Result<Slot> {
        let (values, rejections) = bridge.cross(array)?;
        let slot = self.fill(values);
        self.reject(
            rejections.into_iter().map(|rejection| (rejection.row, rejection.reason)),
            blamed,
        )?;
        Ok(slot)
    }

    /// Rejects the rows on which it fails, and gives the values of the others.
    fn evaluate(&mut self, expr: &Compiled) -> Result<ArrayRef> {
        let (values, failed) =
            expr.evaluate(&self.slots, self.count).map_err(|error| explain(&error))?;
        self.reject(failed.into_iter(), expr.blamed)?;
        Ok(values)
    }

    /// As `evaluate`, for a condition. Null is not true.
    fn test(&mut self, condition: &Compiled) -> Result<BooleanArray> {
        let values = self.evaluate(condition)?;
        let values = values
            .as_boolean_opt()
            .ok_or_else(|| Error::new("the condition is not true or false"))?;
        Ok(if values.nulls().is_some() { prep_null_mask_filter(values) } else { values.clone() })
    }

    fn reject(
        &mut self,
        failed: impl Iterator<Item = (usize, String)>,
        column: Option<usize>,
    ) -> Result<()> {
        let mut keep = Vec::new();
        for (row, reason) in failed {
            keep.resize(self.count, true);
            keep[row] = false;
            let row = self
                .indexes
                .as_ref()
                .map_or(row, |indexes| indexes.as_primitive::<UInt32Type>().value(row) as usize);
            self.rejections.push(Rejection { row, column, reason });
        }
        if keep.is_empty() { Ok(()) } else { self.keep(&keep.into()) }
    }

    fn keep(&mut self, keep: &BooleanArray) -> Result<()> {
        let filter = FilterBuilder::new(keep).optimize().build();
        if filter.count() < self.count {
            let indexes = self.indexes.get_or_insert_with(|| {
                Arc::new(UInt32Array::from_iter_values(0..self.count as u32))
            });
            for array in self.inputs.iter_mut().chain(self.slots.values_mut()).chain([indexes]) {
                *array = filter.filter(array)?;
            }
            self.count = filter.count();
        }
        Ok(())
    }

    fn kept(&self, of: usize) -> Option<BooleanArray> {
        let indexes = self.indexes.as_ref()?.as_primitive::<UInt32Type>();
        let mut kept = vec![false; of];
        indexes.values().iter().for_each(|row| kept[*row as usize] = true);
        Some(BooleanBuffer::collect_bool(of, |row| kept[row]).into())
    }
}
