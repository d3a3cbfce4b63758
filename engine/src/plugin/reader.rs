//! What a source has to do.

use arrow::datatypes::SchemaRef;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{JobContext, ReaderAbilities};
use crate::{Output, Result, Wants};

/// A source of rows. The engine calls the methods in the order in which they stand here.
///
/// A process that only runs tasks calls `init`, `negotiate` and `read`, with splits that another
/// process made.
pub trait Reader: Send + Sync + 'static {
    /// The part of the source that one task reads: plain data, with no credentials.
    type Split: Serialize + DeserializeOwned;

    /// Whether it is a database, which gets fewer channels unless the job asks for more.
    fn is_database(&self) -> bool {
        false
    }

    /// What a built-in reader can do beyond this trait. Others leave it as it is.
    fn abilities() -> ReaderAbilities<Self>
    where
        Self: Sized,
    {
        ReaderAbilities::none()
    }

    /// Checks the source and gives its columns in their natural types. Changes nothing.
    fn init(&mut self, job: &JobContext) -> Result<SchemaRef>;

    /// Hears what the writer wants, and gives the schema that `read` will deliver. A reader that
    /// parses text can parse it straight into the wanted types; the engine converts for the others.
    fn negotiate(&mut self, offered: SchemaRef, _wants: &Wants) -> Result<SchemaRef> {
        Ok(offered)
    }

    /// Cuts the source into parts that hold each row exactly once.
    fn split(&self, advice: SplitAdvice, job: &JobContext) -> Result<Vec<Split<Self::Split>>>;

    /// Takes up, in place of `split`, all splits of an earlier run that did not end, and gives them
    /// back fit to be read now. `None` means that they no longer hold each row once. Fails if the
    /// source has changed.
    fn resume(
        &self,
        splits: Vec<Self::Split>,
        _job: &JobContext,
    ) -> Result<Option<Vec<Self::Split>>> {
        Ok(Some(splits))
    }

    /// Sends the rows of one split. Runs on its own thread, beside the other tasks.
    fn read(&self, split: Self::Split, output: &mut Output<'_>) -> Result<()>;

    /// Lets go of connections and snapshots once no task runs any more, whatever the outcome.
    fn close(&self) {}

    /// Runs once after the writer has committed.
    fn post(&self, _job: &JobContext) -> Result<()> {
        Ok(())
    }
}

/// How the engine would like a source to be cut.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct SplitAdvice {
    /// The number of tasks that can run at once.
    pub channels: usize,
    /// Whether a large source may be cut into more parts than DataX would make.
    pub auto_split: bool,
    /// Whether parts that outlast the process are worth more than quick ones.
    pub is_resumable: bool,
    /// Whether the target keeps one row for each key, so that a row may come again.
    pub may_repeat_rows: bool,
}

impl SplitAdvice {
    /// Below this, another task costs more than it gains, and leaves one more small file.
    const SMALLEST_PART: u64 = 16 << 20;
    const LARGEST_PART: u64 = 1 << 30;

    /// Advice for `channels` tasks at once.
    pub fn new(channels: usize, auto_split: bool) -> Self {
        Self { channels: channels.max(1), auto_split, is_resumable: false, may_repeat_rows: false }
    }

    /// The number of equal parts for a file or table of `bytes`, in a source of `total_bytes`.
    /// All parts together come to whole rounds of the channels, so that these finish together.
    pub fn parts(&self, bytes: u64, total_bytes: u64) -> usize {
        if !self.auto_split {
            return 1;
        }
        let channels = self.channels as u64;
        let rounds = total_bytes.div_ceil(Self::LARGEST_PART * channels).max(1);
        let part = total_bytes.div_ceil(rounds * channels).max(1);
        bytes.div_ceil(part).min(bytes / Self::SMALLEST_PART).max(1) as usize
    }
}

/// One task's part of a source, with what the planner and the progress bar need to know of it.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Split<T> {
    /// What [`Reader::read`] gets.
    pub part: T,
    /// Names the part for people, such as `orders.csv, bytes 0..1048576`.
    pub label: String,
    /// The estimated size in bytes, which [`Output::advance`] counts up to.
    pub size: Option<u64>,
    /// The server behind it. Splits of one server are spread over the task groups.
    pub resource: Option<String>,
}

impl<T> Split<T> {
    /// A split of unknown size.
    pub fn new(part: T, label: impl Into<String>) -> Self {
        Self { part, label: label.into(), size: None, resource: None }
    }

    /// Sets the estimated size.
    #[must_use]
    pub fn with_size(self, size: u64) -> Self {
        Self { size: Some(size), ..self }
    }

    /// Sets the server.
    #[must_use]
    pub fn with_resource(self, resource: impl Into<String>) -> Self {
        Self { resource: Some(resource.into()), ..self }
    }
}
