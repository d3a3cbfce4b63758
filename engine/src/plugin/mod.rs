//! The contract between the engine and readers, writers, transformers and handlers.
//!
//! Plugins are plain blocking code: each side of a task has a thread to itself. One with an
//! asynchronous driver waits for it through [`JobContext::block_on`].

mod abilities;
mod ability_sets;
mod changes;
mod context;
pub(crate) mod erased;
mod guesses;
mod handler;
mod outputs;
mod reader;
mod registry;
mod table;
mod transformer;
mod verifier;
mod writer;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

pub use abilities::{
    Comparison, DefinedSource, FileSource, Identified, Identity, Increment, IncrementalSource,
    LoadPlan, Locking, MakeAnother, PlannedLoad, PositionStore, RenewableSource, Rerun, RunRecords,
    Since, TableCreator, TableSource, TableTarget, TargetLock, TaskLayout, Undefined,
};
pub use ability_sets::{ReaderAbilities, WriterAbilities};
pub use changes::{
    Applied, Capture, ChangeLog, ChangeSource, ChangeTarget, ChunkLimit, Interruption, LogStart,
    LoggedColumns, Mirror, Verdict,
};
pub use context::{JobContext, Placement};
pub use guesses::{Guesses, Scan};
pub use handler::{Handler, Stage};
pub use outputs::{Outputs, OwnOutput};
pub use reader::{Reader, Split, SplitAdvice};
pub use registry::{Make, PluginInfo, Registry, Role};
pub use table::{Table, TablePatterns};
pub use transformer::{Transform, Transformed, Transformer};
pub use verifier::{ReadBack, Verifier};
pub use writer::{Guarantee, Published, PublishedFile, Writer};

/// A plugin's `parameter` object, as a type. Its doc comments become the template and the reference.
///
/// Parsing is as lax as DataX's: `"5"` is a number, `5` is text, one value is a list of one, `null`
/// is unset, and enum variants match in any letter case. An unknown key is a warning.
///
/// To share keys between plugins use a tuple of structs, each of which takes its own keys from the
/// same object. `#[serde(flatten)]` and `untagged` would lose the laxness and the places.
pub trait Params: DeserializeOwned + JsonSchema + 'static {}

impl<T: DeserializeOwned + JsonSchema + 'static> Params for T {}
