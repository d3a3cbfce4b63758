//! What only some readers and writers can do. Each ability is a trait that a plugin has or lacks.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;

use super::{JobContext, Split, SplitAdvice, Table};
use crate::definition::{Definition, Inventory};
use crate::{Output, PositionKey, Result, Stored, Wants, Watermark};

/// A plugin that can say where it reads or writes.
pub trait Identified {
    /// It needs no `init`, and asks no server.
    fn identity(&self) -> Identity;
}

/// Where a plugin reads or writes, in the same words however the job spells it. It holds no secret.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Identity {
    /// Such as a server and its table, or an absolute path.
    pub place: String,
    /// What chooses among the rows there. Empty for all of them.
    pub filter: String,
}

impl Identity {
    /// All rows of `place`.
    pub fn of(place: impl Into<String>) -> Self {
        Self { place: place.into(), filter: String::new() }
    }
}

/// Makes another plugin from the same parameters.
pub type MakeAnother<'a, P> = &'a dyn Fn() -> Result<P>;

/// A reader that can be given many tables.
pub trait TableSource<R> {
    /// A reader for each table, or `None` if the job names only one. Changes nothing.
    fn readers(
        &self,
        make: MakeAnother<'_, R>,
        job: &JobContext,
    ) -> Result<Option<Vec<(Table, R)>>>;
}

/// A reader whose source has a catalogue.
pub trait DefinedSource {
    /// What the catalogue says of the source, if that is one table. It comes after `init`.
    fn definition(&self, job: &JobContext) -> Result<Option<Definition>>;

    /// What it says of the whole database, if the source is one of many tables.
    fn inventory(&self, job: &JobContext) -> Result<Option<Arc<Inventory>>>;
}

/// A source without a catalogue.
pub struct Undefined;

impl DefinedSource for Undefined {
    fn definition(&self, _: &JobContext) -> Result<Option<Definition>> {
        Ok(None)
    }

    fn inventory(&self, _: &JobContext) -> Result<Option<Arc<Inventory>>> {
        Ok(None)
    }
}

/// A reader that can give only what is new.
pub trait IncrementalSource<S> {
    /// Whether the job asks for that.
    fn is_incremental(&self) -> bool;

    /// In place of `split`: cuts what is new.
    fn split_since(
        &self,
        since: Since<'_>,
        advice: SplitAdvice,
        job: &JobContext,
    ) -> Result<Increment<S>>;

    /// Whether it would give rows that `other` has as loaded. That is the watermark of a job with
    /// the same source, and perhaps another filter.
    fn overlaps(&self, other: &Watermark, job: &JobContext) -> Result<bool>;
}

/// Where an incremental reader goes on from.
#[derive(Clone, Copy)]
pub struct Since<'a> {
    /// Without one, every row is new.
    pub watermark: Option<&'a Watermark>,
    /// Whether a source that has gone backwards is read whole. If not, that is an error.
    pub may_start_again: bool,
}

/// What is new in a source.
pub struct Increment<S> {
    /// They hold each new row once.
    pub splits: Vec<Split<S>>,
    /// The watermark that holds once those rows are committed. Without one, it stays where it is.
    pub watermark: Option<Watermark>,
}

/// A reader of files, of which some may be mended, added or replaced between two runs.
pub trait FileSource<S> {
    /// In place of `read`: sends the rows of all splits of a task, so that it can fetch the next
    /// files while it reads one.
    fn read_all(&self, splits: Vec<S>, output: &mut Output<'_>) -> Result<()>;

    /// Compares the parts that a run has `loaded` with the files of today. It needs no `init`.
    fn compare(&self, loaded: Vec<S>, job: &JobContext) -> Result<Comparison<S>>;

    /// In place of `split`: cuts all but the `loaded` parts. `pending` are the others of that run.
    /// Fails if a loaded part has changed.
    fn split_rest(
        &self,
        loaded: Vec<S>,
        pending: Vec<S>,
        advice: SplitAdvice,
        job: &JobContext,
    ) -> Result<Vec<Split<S>>>;

    /// After a failure: notes in the `loaded` parts what finds them again once the `pending` parts
    /// of the same files are mended.
    fn fingerprint(&self, loaded: Vec<S>, pending: Vec<S>, job: &JobContext) -> Result<Vec<S>>;
}

/// What has become of the files that a run has loaded.
pub struct Comparison<S> {
    /// The parts of the files that are as they were.
    pub unchanged: Vec<S>,
    /// Whether there is any other file.
    pub has_new_files: bool,
}

/// A reader whose splits add up only under one snapshot.
pub trait RenewableSource<S> {
    /// Puts all splits of an earlier run under a new snapshot, in which they may hold other rows.
    fn renew(&self, splits: Vec<S>, job: &JobContext) -> Result<Vec<S>>;
}

/// A writer that can take many tables.
pub trait TableTarget<W> {
    /// A writer for each of `tables`. Changes nothing.
    ///
    /// The first of them is sealed last and commits first, so that it can commit for all.
    fn writers(
        &self,
        tables: &[Table],
        make: MakeAnother<'_, W>,
        job: &JobContext,
    ) -> Result<Vec<W>>;
}

/// A writer that can make its table like the source's.
pub trait TableCreator {
    /// In place of `init`.
    fn init_like(
        &mut self,
        offered: &SchemaRef,
        source: &dyn DefinedSource,
        job: &JobContext,
    ) -> Result<Wants>;

    /// Once all the tables of a job have had `init_like`, the first checks what else the source
    /// holds, and gives the statements that make it.
    fn plan_schema(&self, job: &JobContext) -> Result<Vec<String>>;
}

/// A writer that has more to say of its load than its guarantee.
pub trait PlannedLoad {
    /// It is asked once, after `init`.
    fn load_plan(&self) -> LoadPlan;
}

/// How a writer will load its rows.
#[derive(Clone, Debug, Default)]
pub struct LoadPlan {
    /// How the source has to be cut into tasks.
    pub layout: TaskLayout,
    /// Whether a row that an earlier run has written may come again, and is then there once. That
    /// always holds for [`crate::Guarantee::Idempotent`].
    pub merges_rows: bool,
    /// What the rows of an earlier run become.
    pub rerun: Rerun,
    /// The statements by which it creates or alters tables.
    pub statements: Vec<String>,
    /// What the user's own statements may remove before the load, in words.
    pub removed_before: Vec<String>,
    /// What they may remove after it.
    pub removed_after: Vec<String>,
}

/// What a run does about rows that an earlier one has left in the target.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub enum Rerun {
    /// It adds its own to them.
    #[default]
    Adds,
    /// It deletes them, or writes where nothing stays.
    Replaces,
    /// It fails.
    Refuses,
}

/// What a writer asks of the way in which the source is cut into tasks.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub enum TaskLayout {
    /// Nothing.
    #[default]
    Free,
    /// Of two rows with one key, the order decides which stays. Order holds only within a task, so
    /// with one channel the source is not cut more than DataX would.
    Keyed,
    /// One task, which reads the splits one after another.
    Single,
    /// This many tasks, one for each of its own parts. See [`crate::Task::slice`].
    Exactly(usize),
}

/// A writer that keeps staging tables or commit markers in its target.
pub trait RunRecords {
    /// Removes all that it has stored under [`JobContext::run_key`]. It may come without `init`.
    fn cleanup(&self, job: &JobContext) -> Result<()>;
}

/// A writer that can keep an incremental job's position in its target.
///
/// It stores [`JobContext::advance`] in the same commit as the rows.
pub trait PositionStore {
    /// `None` if this target cannot keep one after all. Changes nothing.
    fn stored(&self, key: &PositionKey, job: &JobContext) -> Result<Option<Stored>>;

    /// Whether the target has any rows. `None` if the job's own statements may have moved them on.
    fn holds_rows(&self, job: &JobContext) -> Result<Option<bool>>;
}

/// It holds its lock until it is dropped.
pub type TargetLock = Box<dyn Send>;

/// A writer that can keep other runs out of its target, wherever their state folders are.
pub trait Locking {
    /// Waits for the runs that would get in the way of this one. It comes before `init`, once for
    /// each entry of `job.content`. `watermark` is the key of an incremental job.
    fn lock(&self, watermark: Option<&str>, job: &JobContext) -> Result<Option<TargetLock>>;
}
