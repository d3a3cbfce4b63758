//! The contract between the engine and readers, writers, transformers and handlers.
//!
//! Plugins are plain blocking code: each side of a task has a thread to itself. One with an
//! asynchronous driver waits for it through [`JobContext::block_on`].

mod context;
pub(crate) mod erased;
mod handler;
mod reader;
mod registry;
mod transformer;
mod writer;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

pub use context::JobContext;
pub use handler::{Handler, Stage};
pub use reader::{Reader, Split, SplitAdvice};
pub use registry::{PluginInfo, Registry, Role};
pub use transformer::{Transform, Transformed, Transformer};
pub use writer::{Guarantee, Published, PublishedFile, Writer};

use crate::Result;

/// What all plugins share: they are made from typed, documented parameters.
pub trait Plugin: Send + Sync + Sized + 'static {
    /// The job's `parameter` object. Its doc comments become the template and the reference.
    ///
    /// Parsing is as lax as DataX's: `"5"` is a number, `5` is text, one value is a list of one,
    /// `null` is unset, and enum variants match in any letter case. An unknown key is a warning.
    ///
    /// To share keys between plugins use a tuple of structs, each of which takes its own keys from
    /// the same object. `#[serde(flatten)]` and `untagged` would lose the laxness and the places.
    type Params: DeserializeOwned + JsonSchema;

    /// Whether the other end is a database, which gets fewer channels unless the job asks for more.
    const IS_DATABASE: bool = false;

    /// Checks the parameters against each other. Touches no file and no server.
    fn new(params: Self::Params, job: &JobContext) -> Result<Self>;
}
