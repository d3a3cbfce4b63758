//! What runs before and after a job.

use super::JobContext;
use crate::{Report, Result};

/// A step before a job starts or after it ends. Its error fails the job.
pub trait Handler: Send + Sync + 'static {
    /// `job` is the job file with its secrets masked. `report` holds the counters and the tasks'
    /// messages so far.
    fn handle(
        &self,
        stage: Stage,
        job: &serde_json::Value,
        report: &Report,
        context: &JobContext,
    ) -> Result<()>;
}

/// When a [`Handler`] is called.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Stage {
    /// As a `preHandler`, before the reader and the writer are checked.
    Before,
    /// As a `postHandler`: after the commit, or with `onFailure` after a failure too.
    After,
}

impl Stage {
    /// What the built-in handlers hand on: the report as JSON, with the keys `stage` and `job` too.
    #[doc(hidden)]
    pub fn document(self, job: &serde_json::Value, report: &Report) -> serde_json::Value {
        let mut document = serde_json::json!(report);
        document["stage"] = if self == Self::Before { "before" } else { "after" }.into();
        document["job"] = job.clone();
        document
    }
}
