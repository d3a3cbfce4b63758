//! `streamreader`.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{Schema, SchemaRef};
use datax_arrow_engine::convert::Conventions;
use datax_arrow_engine::{
    BATCH_BYTES, Batch, Error, JobContext, Origin, Output, Reader, Result, Source, Split,
    SplitAdvice, Want, Wants, positional_name,
};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::generator::{Column, Generator};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Params {
    /// The columns of a row.
    column: Vec<Column>,
    /// The number of rows that each channel gets.
    #[schemars(example = 10)]
    slice_record_count: u64,
}

pub(crate) struct StreamReader {
    params: Params,
    conventions: Arc<Conventions>,
    schema: SchemaRef,
    generators: Vec<Generator>,
}

impl StreamReader {
    fn bind(&mut self, wants: &[Want]) -> Result<SchemaRef> {
        let columns =
            self.params.column.iter().zip(wants).enumerate().map(|(index, (column, want))| {
                let name = column.name.clone().unwrap_or_else(|| positional_name(index));
                let bound = column.generator(&name, want, &self.conventions);
                bound.map_err(|error| error.key(format!("column[{index}]")))
            });
        let (fields, generators): (Vec<_>, Vec<_>) = columns.collect::<Result<_>>()?;
        (self.schema, self.generators) = (Arc::new(Schema::new(fields)), generators);
        Ok(self.schema.clone())
    }

    fn row_bytes(&self) -> usize {
        self.generators.iter().map(Generator::width).sum()
    }

    pub fn new(params: Params, job: &JobContext) -> Result<Self> {
        if params.column.is_empty() {
            return Err(Error::new("the list is empty")
                .key("column")
                .help(r#"add {"value": "x"}"#));
        }
        // As text, a `long` of any size is valid.
        let wants = vec![Want::Text; params.column.len()];
        let (conventions, schema) = (job.conventions().clone(), Arc::new(Schema::empty()));
        let mut reader = Self { params, conventions, schema, generators: Vec::new() };
        reader.bind(&wants)?;
        Ok(reader)
    }
}

impl Reader for StreamReader {
    /// The number of the slice.
    type Split = u64;

    fn init(&mut self, _: &JobContext) -> Result<SchemaRef> {
        let as_text = self.schema.clone();
        Ok(self.bind(&vec![Want::Any; as_text.fields().len()]).unwrap_or(as_text))
    }

    fn negotiate(&mut self, _: SchemaRef, wants: &Wants) -> Result<SchemaRef> {
        self.bind(&wants.columns)
    }

    fn split(&self, advice: SplitAdvice, _: &JobContext) -> Result<Vec<Split<u64>>> {
        let rows = self.params.slice_record_count;
        let split = |slice| {
            Split::new(slice, format!("{rows} generated rows"))
                .with_size(rows.saturating_mul(self.row_bytes() as u64))
        };
        Ok((0..advice.channels as u64).map(split).collect())
    }

    fn read(&self, slice: u64, output: &mut Output<'_>) -> Result<()> {
        let total = self.params.slice_record_count;
        let most = (BATCH_BYTES / self.row_bytes()).max(1).min(total as usize);
        let (source, mut random) = (Source::rows(format!("slice {slice}")), fastrand::Rng::new());
        // Arrays are immutable, so every batch can share one for each constant.
        let shared = self.generators.iter().map(|generator| match generator {
            Generator::Constant(_) => generator.generate(0, most, &mut random).map(Some),
            _ => Ok(None),
        });
        let shared: Vec<Option<ArrayRef>> = shared.collect::<Result<_>>()?;

        for done in (0..total).step_by(most.max(1)) {
            let rows = most.min((total - done) as usize);
            let before = slice.saturating_mul(total).saturating_add(done);
            let columns =
                self.generators.iter().zip(&shared).map(|(generator, shared)| match shared {
                    Some(constants) => Ok(constants.slice(0, rows)),
                    None => generator.generate(before, rows, &mut random),
                });
            let records =
                RecordBatch::try_new(self.schema.clone(), columns.collect::<Result<_>>()?)?;
            output.send(Batch { records, origin: Origin::consecutive(&source, done + 1) })?;
            output.advance((rows * self.row_bytes()) as u64);
        }
        Ok(())
    }
}
