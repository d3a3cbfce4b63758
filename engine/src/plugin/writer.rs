//! What a target has to do.

use arrow::datatypes::SchemaRef;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{JobContext, WriterAbilities};
use crate::{Input, Result, Wants};

/// A target for rows. The engine calls the methods in the order in which they stand here.
///
/// A process that only runs tasks calls `init` and `write`, and hands its receipts to another.
pub trait Writer: Send + Sync + 'static {
    /// What a finished task leaves for the commit: plain data, with no credentials.
    type Receipt: Serialize + DeserializeOwned;
    /// Everything that the commit will do: plain data, so that it can be stored and replayed.
    type Commit: Serialize + DeserializeOwned;

    /// Whether it is a database, which gets fewer channels unless the job asks for more.
    fn is_database(&self) -> bool {
        false
    }

    /// What a built-in writer can do beyond this trait. Others leave it as it is.
    fn abilities() -> WriterAbilities<Self>
    where
        Self: Sized,
    {
        WriterAbilities::none()
    }

    /// Checks the target against the columns on offer, and says which types it wants.
    /// Changes nothing.
    fn init(&mut self, offered: &SchemaRef, job: &JobContext) -> Result<Wants>;

    /// Fails if the target has data that the job may not write beside. Unlike `init`, it is not
    /// asked once this job's own data may be there.
    fn check_free(&self, _job: &JobContext) -> Result<()> {
        Ok(())
    }

    /// Fails if the login lacks a right that a later step will need. Only a dry run asks, so it
    /// may cost requests.
    #[doc(hidden)]
    fn check_rights(&self, _job: &JobContext) -> Result<()> {
        Ok(())
    }

    /// What holds for the target when a task fails. The engine repeats only what is safe.
    fn guarantee(&self) -> Guarantee;

    /// What it would delete or replace, in words for `plan`. An incremental job that would lose
    /// any is refused.
    fn removals(&self, _job: &JobContext) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Makes the target ready. This is the first step that may change it.
    fn prepare(&self, _job: &JobContext) -> Result<()> {
        Ok(())
    }

    /// Writes the rows of one task, to the end of `input`. Runs on its own thread, beside the
    /// other tasks. If it fails, it leaves nothing behind that its guarantee forbids.
    fn write(&self, input: &mut Input<'_>) -> Result<Self::Receipt>;

    /// Decides what the commit will do. All writers of a job are sealed before the first one
    /// commits, so that none takes another's new data for old.
    fn seal(&self, receipts: Vec<Self::Receipt>, job: &JobContext) -> Result<Self::Commit>;

    /// Makes the rows visible. Running it again after a crash finishes the rest.
    fn commit(&self, commit: Self::Commit, job: &JobContext) -> Result<Published>;

    /// Tries again what an incomplete commit of an earlier run could not build.
    fn complete(&self, _commit: Self::Commit, _job: &JobContext) -> Result<()> {
        Ok(())
    }

    /// Takes back what a commit that did not end has made visible, and tells whether it could. If
    /// not, it has changed nothing, and the commit has to be finished.
    fn withdraw(&self, _commit: Self::Commit, _job: &JobContext) -> Result<bool> {
        Ok(false)
    }

    /// Removes what the tasks of a failed job have staged, as far as it is still there. A process
    /// that clears up after another calls this, `withdraw` and `commit` without `init`.
    fn abort(&self, _receipts: Vec<Self::Receipt>, _job: &JobContext) -> Result<()> {
        Ok(())
    }

    /// Runs once after every writer has committed.
    fn post(&self, _job: &JobContext) -> Result<()> {
        Ok(())
    }
}

/// What a writer promises about a task that fails or runs twice.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Guarantee {
    /// Nothing is visible before the commit, and the old data stays until then.
    Staged,
    /// A task lands whole or not at all, after [`Input::will_commit`].
    Transactional,
    /// A repeat gives the same result.
    Idempotent,
    /// A repeat would double rows.
    AppendOnly,
}

impl Guarantee {
    /// Whether a task may run again, however far it had come.
    pub(crate) fn allows_repeats(self) -> bool {
        matches!(self, Self::Staged | Self::Idempotent)
    }
}

/// What a commit made visible, for the report.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Published {
    /// The new files.
    pub files: Vec<PublishedFile>,
    /// The partition folders that got files, such as `dt=2031-01-02`.
    pub partitions: Vec<String>,
    /// The old data that is gone.
    pub deleted: crate::Deleted,
    /// Set if the rows are visible, but something that goes with them could not be built. `post`
    /// then fails, and a run that resumes calls [`Writer::complete`].
    pub is_incomplete: bool,
}

/// A file that a job wrote.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct PublishedFile {
    /// Its path or URL.
    pub path: String,
    /// The number of rows in it.
    pub records: u64,
    /// Its size.
    pub bytes: u64,
}
