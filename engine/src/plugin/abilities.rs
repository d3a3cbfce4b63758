//! What only some readers and writers can do. Each ability is a trait that a plugin has or lacks.

use arrow::datatypes::SchemaRef;

use super::{JobContext, Reader, Split, SplitAdvice, Table, Verifier};
use crate::definition::Definition;
use crate::{Result, Wants, Watermark};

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
}

/// A reader that can give only what is new.
pub trait IncrementalSource<S> {
    /// Whether the job asks for that.
    fn is_incremental(&self) -> bool;

    /// In place of `split`: cuts what lies beyond the `earlier` watermark.
    fn split_since(
        &self,
        earlier: Option<&Watermark>,
        advice: SplitAdvice,
        job: &JobContext,
    ) -> Result<Increment<S>>;
}

/// What is new in a source.
pub struct Increment<S> {
    /// They hold each new row once.
    pub splits: Vec<Split<S>>,
    /// The watermark that holds once those rows are committed. Without one, it stays where it is.
    pub watermark: Option<Watermark>,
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

/// Asks the reader for [`DefinedSource::definition`], which costs round trips.
pub type AskDefinition<'a> = &'a dyn Fn() -> Result<Option<Definition>>;

/// A writer that can make its table like the source's.
pub trait TableCreator {
    /// In place of `init`.
    fn init_like(
        &mut self,
        offered: &SchemaRef,
        source: AskDefinition<'_>,
        job: &JobContext,
    ) -> Result<Wants>;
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
    /// The statements by which it creates or alters tables.
    pub statements: Vec<String>,
    /// What the user's own statements may remove before the load, in words.
    pub removed_before: Vec<String>,
    /// What they may remove after it.
    pub removed_after: Vec<String>,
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

/// The abilities of a built-in reader. They may change in any release.
pub struct ReaderAbilities<R: Reader> {
    pub(super) identity: Option<fn(&R) -> &dyn Identified>,
    pub(super) tables: Option<fn(&R) -> &dyn TableSource<R>>,
    pub(super) definition: Option<fn(&R) -> &dyn DefinedSource>,
    pub(super) incremental: Option<AsIncremental<R, R::Split>>,
}

type AsIncremental<R, S> = fn(&R) -> &dyn IncrementalSource<S>;

impl<R: Reader> ReaderAbilities<R> {
    /// No abilities.
    pub fn none() -> Self {
        Self { identity: None, tables: None, definition: None, incremental: None }
    }

    /// Adds [`Identified`].
    #[must_use]
    pub fn with_identity(self) -> Self
    where
        R: Identified,
    {
        Self { identity: Some(|reader| reader), ..self }
    }

    /// Adds [`TableSource`].
    #[must_use]
    pub fn with_tables(self) -> Self
    where
        R: TableSource<R>,
    {
        Self { tables: Some(|reader| reader), ..self }
    }

    /// Adds [`DefinedSource`].
    #[must_use]
    pub fn with_definition(self) -> Self
    where
        R: DefinedSource,
    {
        Self { definition: Some(|reader| reader), ..self }
    }

    /// Adds [`IncrementalSource`].
    #[must_use]
    pub fn with_increments(self) -> Self
    where
        R: IncrementalSource<R::Split>,
    {
        Self { incremental: Some(|reader| reader), ..self }
    }
}

/// The abilities of a built-in writer. They may change in any release.
pub struct WriterAbilities<W> {
    pub(super) identity: Option<fn(&W) -> &dyn Identified>,
    pub(super) tables: Option<fn(&W) -> &dyn TableTarget<W>>,
    pub(super) creator: Option<fn(&mut W) -> &mut dyn TableCreator>,
    pub(super) load_plan: Option<fn(&W) -> &dyn PlannedLoad>,
    pub(super) run_records: Option<fn(&W) -> &dyn RunRecords>,
    pub(super) verifier: Option<fn(&W) -> &dyn Verifier>,
}

impl<W: 'static> WriterAbilities<W> {
    /// No abilities.
    pub fn none() -> Self {
        Self {
            identity: None,
            tables: None,
            creator: None,
            load_plan: None,
            run_records: None,
            verifier: None,
        }
    }

    /// Adds [`Identified`].
    #[must_use]
    pub fn with_identity(self) -> Self
    where
        W: Identified,
    {
        Self { identity: Some(|writer| writer), ..self }
    }

    /// Adds [`TableTarget`].
    #[must_use]
    pub fn with_tables(self) -> Self
    where
        W: TableTarget<W>,
    {
        Self { tables: Some(|writer| writer), ..self }
    }

    /// Adds [`TableCreator`].
    #[must_use]
    pub fn with_creation(self) -> Self
    where
        W: TableCreator,
    {
        Self { creator: Some(|writer| writer), ..self }
    }

    /// Adds [`PlannedLoad`].
    #[must_use]
    pub fn with_load_plan(self) -> Self
    where
        W: PlannedLoad,
    {
        Self { load_plan: Some(|writer| writer), ..self }
    }

    /// Adds [`RunRecords`].
    #[must_use]
    pub fn with_run_records(self) -> Self
    where
        W: RunRecords,
    {
        Self { run_records: Some(|writer| writer), ..self }
    }

    /// Adds [`Verifier`].
    #[must_use]
    pub fn with_verification(self) -> Self
    where
        W: Verifier,
    {
        Self { verifier: Some(|writer| writer), ..self }
    }
}
