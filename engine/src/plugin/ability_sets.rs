//! The lists in which plugins name their [abilities](super::abilities).

use super::abilities::{
    DefinedSource, FileSource, Identified, IncrementalSource, Locking, PlannedLoad, PositionStore,
    RenewableSource, RunRecords, TableCreator, TableSource, TableTarget,
};
use super::{ChangeSource, ChangeTarget, Reader, Verifier};

/// The abilities of a built-in reader. They may change in any release.
pub struct ReaderAbilities<R: Reader> {
    pub(super) identity: Option<fn(&R) -> &dyn Identified>,
    pub(super) tables: Option<fn(&R) -> &dyn TableSource<R>>,
    pub(super) definition: Option<fn(&R) -> &dyn DefinedSource>,
    pub(super) incremental: Option<AsIncremental<R, R::Split>>,
    pub(super) files: Option<AsFiles<R, R::Split>>,
    pub(super) renewal: Option<AsRenewable<R, R::Split>>,
    pub(super) changes: Option<fn(&R) -> &dyn ChangeSource>,
}

type AsIncremental<R, S> = fn(&R) -> &dyn IncrementalSource<S>;
type AsFiles<R, S> = fn(&R) -> &dyn FileSource<S>;
type AsRenewable<R, S> = fn(&R) -> &dyn RenewableSource<S>;

impl<R: Reader> ReaderAbilities<R> {
    /// No abilities.
    pub fn none() -> Self {
        Self {
            identity: None,
            tables: None,
            definition: None,
            incremental: None,
            files: None,
            renewal: None,
            changes: None,
        }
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

    /// Adds [`ChangeSource`].
    #[must_use]
    pub fn with_changes(self) -> Self
    where
        R: ChangeSource,
    {
        Self { changes: Some(|reader| reader), ..self }
    }

    /// Adds [`FileSource`].
    #[must_use]
    pub fn with_files(self) -> Self
    where
        R: FileSource<R::Split>,
    {
        Self { files: Some(|reader| reader), ..self }
    }

    /// Adds [`RenewableSource`].
    #[must_use]
    pub fn with_renewal(self) -> Self
    where
        R: RenewableSource<R::Split>,
    {
        Self { renewal: Some(|reader| reader), ..self }
    }
}

/// The abilities of a built-in writer. They may change in any release.
pub struct WriterAbilities<W> {
    pub(super) identity: Option<fn(&W) -> &dyn Identified>,
    pub(super) tables: Option<fn(&W) -> &dyn TableTarget<W>>,
    pub(super) creator: Option<fn(&mut W) -> &mut dyn TableCreator>,
    pub(super) load_plan: Option<fn(&W) -> &dyn PlannedLoad>,
    pub(super) run_records: Option<fn(&W) -> &dyn RunRecords>,
    pub(super) positions: Option<fn(&W) -> &dyn PositionStore>,
    pub(super) changes: Option<fn(&W) -> &dyn ChangeTarget>,
    pub(super) locking: Option<fn(&W) -> &dyn Locking>,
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
            positions: None,
            changes: None,
            locking: None,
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

    /// Adds [`PositionStore`].
    #[must_use]
    pub fn with_positions(self) -> Self
    where
        W: PositionStore,
    {
        Self { positions: Some(|writer| writer), ..self }
    }

    /// Adds [`ChangeTarget`].
    #[must_use]
    pub fn with_changes(self) -> Self
    where
        W: ChangeTarget,
    {
        Self { changes: Some(|writer| writer), ..self }
    }

    /// Adds [`Locking`].
    #[must_use]
    pub fn with_locking(self) -> Self
    where
        W: Locking,
    {
        Self { locking: Some(|writer| writer), ..self }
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
