//! Evaluates one expression, so that a row on which it fails costs only itself.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BooleanArray, RecordBatch, RecordBatchOptions, new_empty_array,
};
use arrow::compute::{concat, filter_record_batch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion_common::Result;
use datafusion_expr::Expr;
use datafusion_physical_expr::PhysicalExpr;

use super::planner::{Planner, explain};
use crate::function::Failures;

pub(super) struct Compiled {
    expr: Arc<dyn PhysicalExpr>,
    /// The slots that it reads, which are the columns of `schema`.
    pub uses: Vec<usize>,
    schema: SchemaRef,
    data_type: DataType,
    pub blamed: Option<usize>,
}

/// The values of the rows that did not fail, and those that did with their reasons, in order.
pub(super) type Evaluated = (ArrayRef, Vec<(usize, String)>);

impl Compiled {
    pub fn new(
        expr: Expr,
        slots: &[DataType],
        planner: &Planner,
        blamed: Option<usize>,
    ) -> Result<Self> {
        let numbers = expr
            .column_refs()
            .into_iter()
            .filter_map(|column| column.name.strip_prefix('#')?.parse().ok());
        let mut uses: Vec<usize> = numbers.collect();
        uses.sort_unstable();
        let fields =
            uses.iter().map(|slot| Field::new(format!("#{slot}"), slots[*slot].clone(), true));
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let expr = planner.plan(expr, &schema)?;
        Ok(Self { data_type: expr.data_type(&schema)?, expr, uses, schema, blamed })
    }

    pub fn data_type(&self) -> &DataType {
        &self.data_type
    }

    pub fn evaluate(&self, slots: &HashMap<usize, ArrayRef>, rows: usize) -> Result<Evaluated> {
        let columns = self.uses.iter().map(|slot| slots[slot].clone()).collect();
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let batch = RecordBatch::try_new_with_options(self.schema.clone(), columns, &options)?;
        let (mut pieces, mut failed) = (Vec::new(), Vec::new());
        self.search(&batch, &mut pieces, &mut failed)?;
        let values = match &pieces[..] {
            [] => new_empty_array(&self.data_type),
            [whole] => whole.clone(),
            _ => concat(&pieces.iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>())?,
        };
        Ok((values, failed))
    }

    /// Walks through the batch in stretches that halve after a failure and double after a success.
    /// So each row is evaluated a few times at most, however many fail.
    fn search(
        &self,
        batch: &RecordBatch,
        pieces: &mut Vec<ArrayRef>,
        failed: &mut Vec<(usize, String)>,
    ) -> Result<()> {
        let (mut start, mut length) = (0, batch.num_rows());
        while start < batch.num_rows() {
            length = length.min(batch.num_rows() - start);
            let stretch = batch.slice(start, length);
            match self.expr.evaluate(&stretch).and_then(|values| values.into_array(length)) {
                Ok(values) => {
                    pieces.push(values);
                    (start, length) = (start + length, length * 2);
                }
                Err(error) if length == 1 => {
                    failed.push((start, explain(&error).message()));
                    start += 1;
                }
                Err(error) => {
                    match Failures::in_error(&error).filter(|failures| failures.rows == length) {
                        Some(Failures { reasons, .. }) => {
                            failed.extend(
                                self.without(&stretch, reasons, pieces)?
                                    .map(|(row, why)| (start + row, why)),
                            );
                            start += length;
                        }
                        None => length /= 2,
                    }
                }
            }
        }
        Ok(())
    }

    /// Evaluates all rows but the known failures, and gives those together with any new ones.
    fn without(
        &self,
        batch: &RecordBatch,
        known: &[(usize, String)],
        pieces: &mut Vec<ArrayRef>,
    ) -> Result<impl Iterator<Item = (usize, String)>> {
        let mut keep = vec![true; batch.num_rows()];
        known.iter().for_each(|(row, _)| keep[*row] = false);
        let kept: Vec<usize> = (0..keep.len()).filter(|row| keep[*row]).collect();
        let mut more = Vec::new();
        self.search(&filter_record_batch(batch, &BooleanArray::from(keep))?, pieces, &mut more)?;
        let mut all: Vec<_> = more
            .into_iter()
            .map(|(row, why)| (kept[row], why))
            .chain(known.iter().cloned())
            .collect();
        all.sort_by_key(|(row, _)| *row);
        Ok(all.into_iter())
    }
}
