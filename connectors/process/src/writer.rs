//! A writer that is a program. It answers each batch, so a dirty row can be named and a hang shows.

use arrow::datatypes::{DataType, Field, SchemaRef};
use arrow::ipc::writer::StreamWriter;
use datax_arrow_engine::convert::type_name;
use datax_arrow_engine::{
    DeclaredType, Error, Guarantee, Input, JobContext, Published, PublishedFile, Rejection, Result,
    WALL_CLOCK, Want, Wants, Writer, instant_type,
};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use crate::call::{Call, Program};

/// An Arrow stream that is cut between two batches looks whole to most libraries.
const FINISH: &[u8] = b"{\"step\":\"finish\"}\n";

pub(crate) struct ProgramWriter(pub Program);

/// One attempt at a task.
#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Attempt {
    attempt: String,
    /// Null until it has finished.
    receipt: Json,
}

#[derive(Default, Deserialize)]
struct Initialised {
    types: Option<Vec<Option<String>>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Taken {
    #[serde(default)]
    dirty: Vec<Dirty>,
}

#[derive(Deserialize)]
struct Dirty {
    row: usize,
    column: Option<usize>,
    reason: String,
}

#[derive(Deserialize)]
struct Finished {
    receipt: Json,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Committed {
    files: Vec<PublishedFile>,
    partitions: Vec<String>,
}

#[derive(Default, Deserialize)]
struct Withdrawal {
    withdrawn: bool,
}

impl ProgramWriter {
    fn stream(&self, attempt: &str, input: &mut Input<'_>) -> Result<Json> {
        let request =
            json!({"task": input.task().id(), "slice": input.task().slice(), "attempt": attempt});
        let mut call = self.0.start("write", request, input.job())?;
        let (mut encoder, mut rows) = (StreamWriter::try_new(Vec::new(), input.schema())?, 0);
        let send =
            |call: &mut Call<'_>, bytes: &mut Vec<u8>| call.send(bytes).map(|()| bytes.clear());
        while let Some(batch) = input.next_batch()? {
            encoder.write(&batch.records)?;
            send(&mut call, encoder.get_mut())?;
            let Taken { dirty } =
                call.reply()?.ok_or_else(|| call.broke_off("did not answer a batch"))?;
            let (length, width) = (batch.num_rows(), batch.records.num_columns());
            if dirty.iter().any(|it| it.row >= length || it.column >= Some(width)) {
                return Err(
                    call.nonsense("it named a dirty row or column that the batch does not have")
                );
            }
            let rejections = dirty.into_iter().map(|Dirty { row, column, reason }| Rejection {
                row,
                column,
                reason,
            });
            rows += input.reject(&batch, rejections.collect())?.num_rows() as u64;
        }
        encoder.finish()?;
        send(&mut call, encoder.get_mut())?;

        let lands_now = self.guarantee() != Guarantee::Staged;
        if lands_now {
            input.will_commit()?;
            call.see_through();
        }
        call.send(FINISH)?;
        call.close_input();
        let Finished { receipt } =
            call.reply()?.ok_or_else(|| call.broke_off("gave no receipt"))?;
        if lands_now {
            input.mark_committed(rows);
        }
        call.finish().map(|()| receipt)
    }

    fn tell(&self, step: &str, more: Json, job: &JobContext) -> Result<()> {
        self.0.ask::<IgnoredAny>(step, more, job).map(drop)
    }
}

impl Writer for ProgramWriter {
    type Receipt = Attempt;
    type Commit = Vec<Attempt>;

    fn init(&mut self, offered: &SchemaRef, job: &JobContext) -> Result<Wants> {
        let fields = offered.fields();
        let columns = fields
            .iter()
            .map(|field| json!({"name": field.name(), "type": type_name(field.data_type())}));
        let Initialised { types } =
            self.0.ask("init", json!({"columns": Vec::from_iter(columns)}), job)?;
        let types = types.unwrap_or_else(|| vec![None; fields.len()]);
        if types.len() != fields.len() {
            let cause = format!(
                "the source has {} columns, but the program takes {}",
                fields.len(),
                types.len()
            );
            return Err(Error::new(cause)
                .help("columns are matched by position: list the same on both sides"));
        }
        let wants = fields.iter().zip(types).map(|(field, asked)| want(field, asked.as_deref()));
        Ok(Wants::new(
            wants.collect::<Result<_>>().map_err(|error| error.at("the reply to `init`"))?,
        ))
    }

    fn guarantee(&self) -> Guarantee {
        self.0.manifest.guarantee
    }

    fn prepare(&self, job: &JobContext) -> Result<()> {
        self.tell("prepare", Json::Null, job)
    }

    fn write(&self, input: &mut Input<'_>) -> Result<Attempt> {
        let begun =
            Attempt { attempt: uuid::Uuid::new_v4().simple().to_string(), receipt: Json::Null };
        if self.0.manifest.takes("abort") {
            input.will_stage(&begun)?;
        }
        match self.stream(&begun.attempt, input) {
            Ok(receipt) => Ok(Attempt { receipt, ..begun }),
            Err(error) => {
                let job = input.job().uncancellable();
                self.abort(vec![begun], &job).unwrap_or_else(|error| job.warn(error.message()));
                Err(error)
            }
        }
    }

    fn seal(&self, attempts: Vec<Attempt>, _: &JobContext) -> Result<Vec<Attempt>> {
        Ok(attempts)
    }

    fn commit(&self, attempts: Vec<Attempt>, job: &JobContext) -> Result<Published> {
        let Committed { files, partitions } =
            self.0.ask("commit", json!({"attempts": attempts}), job)?;
        let mut published = Published::default();
        (published.files, published.partitions) = (files, partitions);
        Ok(published)
    }

    fn withdraw(&self, attempts: Vec<Attempt>, job: &JobContext) -> Result<bool> {
        let Withdrawal { withdrawn } =
            self.0.ask("withdraw", json!({"attempts": attempts}), job)?;
        Ok(withdrawn)
    }

    fn abort(&self, attempts: Vec<Attempt>, job: &JobContext) -> Result<()> {
        if attempts.is_empty() {
            Ok(())
        } else {
            self.tell("abort", json!({"attempts": attempts}), job)
        }
    }

    fn post(&self, job: &JobContext) -> Result<()> {
        self.tell("post", Json::Null, job)
    }
}

fn want(offered: &Field, asked: Option<&str>) -> Result<Want> {
    if asked == Some(&type_name(&instant_type())) {
        return Ok(Want::Type(instant_type()));
    }
    let wanted = match asked.map(str::parse).transpose()? {
        None => offered.data_type().clone(),
        Some(DeclaredType::Long) => DataType::Int64,
        Some(DeclaredType::Double) => DataType::Float64,
        Some(DeclaredType::Date) => DataType::Date32,
        Some(DeclaredType::Timestamp) => WALL_CLOCK,
        Some(DeclaredType::Exact(exact)) => exact,
    };
    Ok(match wanted {
        // Few libraries know the narrow decimals yet.
        DataType::Decimal32(digits, scale) | DataType::Decimal64(digits, scale) => {
            Want::Type(DataType::Decimal128(digits, scale))
        }
        wanted => Want::Type(wanted),
    })
}
