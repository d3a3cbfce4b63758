//! A reader that is a program.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{DataType, Schema, SchemaRef};
use datax_arrow_engine::{
    BATCH_BYTES, Batch, Error, JobContext, Origin, Output, Reader, Rejection, Result, Source,
    Split, SplitAdvice,
};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use crate::call::{Call, Program};
use crate::rows::{self, Decoder};

/// A last column of this name says, for each row that is dirty, why.
const REASONS: &str = "_dirty";

pub(crate) struct ProgramReader {
    program: Program,
    /// With [`REASONS`], if the program sends those.
    schema: SchemaRef,
}

#[derive(Default, Deserialize, Serialize)]
pub(crate) struct Part {
    part: Json,
    #[serde(default)]
    label: String,
    size: Option<u64>,
}

#[derive(Deserialize)]
struct Parts {
    splits: Vec<Part>,
}

impl ProgramReader {
    pub fn new(program: Program) -> Self {
        Self { program, schema: Arc::new(Schema::empty()) }
    }

    fn has_reasons(&self) -> bool {
        self.schema
            .fields()
            .last()
            .is_some_and(|last| last.name() == REASONS && *last.data_type() == DataType::Utf8)
    }

    fn check_columns(&self, sent: &Schema) -> Result<(), String> {
        let sent = Schema::new(rows::offered(sent));
        match sent == *self.schema {
            true => Ok(()),
            false => Err(format!("it sent the columns {sent}, but had announced {}", self.schema)),
        }
    }

    fn send(&self, sent: Batch, output: &mut Output<'_>) -> Result<()> {
        let fields = self.schema.fields().iter().zip(sent.records.columns());
        let columns = fields.map(|(field, column)| {
            let converted = rows::converted(column, field.data_type());
            converted
                .map_err(|error| Error::new(error).at(format!("the column `{}`", field.name())))
        });
        let mut columns = columns.collect::<Result<Vec<_>>>()?;
        let reasons = columns.pop_if(|_| self.has_reasons());
        let reasons = reasons.iter().flat_map(|reasons| reasons.as_string::<i32>()).enumerate();
        let rejections = reasons.filter_map(|(row, reason)| {
            Some(Rejection { row, column: None, reason: reason?.to_owned() })
        });
        let batch =
            Batch { records: RecordBatch::try_new(output.schema().clone(), columns)?, ..sent };
        output.advance(batch.num_bytes() as u64);
        output.send_except(batch, rejections.collect())
    }
}

impl Reader for ProgramReader {
    type Split = Part;

    fn init(&mut self, job: &JobContext) -> Result<SchemaRef> {
        let mut call = self.program.start("schema", Json::Null, job)?;
        let sent =
            receive_stream(
                &mut call,
                |call, _| Err(call.nonsense("it sent rows with its schema")),
            )?;
        call.finish()?;
        self.schema = Arc::new(Schema::new(rows::offered(&sent)));
        match self.schema.fields().len() - usize::from(self.has_reasons()) {
            0 => Err(Error::new("the program has announced no columns")),
            count => Ok(Arc::new(Schema::new(&self.schema.fields()[..count]))),
        }
    }

    fn split(&self, advice: SplitAdvice, job: &JobContext) -> Result<Vec<Split<Part>>> {
        let request = json!({"channels": advice.channels, "autoSplit": advice.auto_split});
        let parts = match self.program.ask("split", request, job)? {
            Some(Parts { splits }) => splits,
            None if !self.program.manifest.takes("split") => vec![Part::default()],
            None => return Err(Error::new("in the step `split`, the program gave no reply")),
        };
        let split = |(index, mut part): (usize, Part)| {
            if part.label.is_empty() {
                part.label = format!("{}, part {}", self.program.manifest.name, index + 1);
            }
            let (label, size) = (part.label.clone(), part.size);
            size.into_iter().fold(Split::new(part, label), Split::with_size)
        };
        Ok(parts.into_iter().enumerate().map(split).collect())
    }

    fn read(&self, Part { part, label, .. }: Part, output: &mut Output<'_>) -> Result<()> {
        let mut call = self.program.start("read", json!({"part": part}), output.job())?;
        let (source, mut next_row) = (Source::rows(label), 1);
        let sent = receive_stream(&mut call, |call, records| {
            self.check_columns(records.schema_ref()).map_err(|what| call.nonsense(what))?;
            let batch = Batch { records, origin: Origin::consecutive(&source, next_row) };
            let rows = batch.num_rows();
            next_row += rows as u64;
            let step = (rows * BATCH_BYTES / batch.num_bytes().max(BATCH_BYTES)).max(1);
            (0..rows)
                .step_by(step)
                .try_for_each(|at| self.send(batch.slice(at, step.min(rows - at)), output))
        })?;
        self.check_columns(&sent).map_err(|what| call.nonsense(what))?;
        call.finish()
    }

    fn post(&self, job: &JobContext) -> Result<()> {
        self.program.ask::<IgnoredAny>("post", Json::Null, job).map(drop)
    }
}

/// Hands each batch to `take`, and gives the stream's schema.
fn receive_stream(
    call: &mut Call<'_>,
    mut take: impl FnMut(&mut Call<'_>, RecordBatch) -> Result<()>,
) -> Result<SchemaRef> {
    let mut decoder = Decoder::default();
    call.close_input();
    loop {
        let bytes = call.receive()?;
        if bytes.is_empty() {
            return decoder.finish().ok_or_else(|| call.broke_off("did not end its Arrow stream"));
        }
        for records in decoder.push(bytes).map_err(|what| call.nonsense(what))? {
            take(call, records)?;
        }
    }
}
