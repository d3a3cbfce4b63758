//! A handler that is a program.

use datax_arrow_engine::{Handler, JobContext, Report, Result, Stage};
use serde::de::IgnoredAny;
use serde_json::{Value as Json, json};

use crate::call::Program;

pub(crate) struct ProgramHandler(pub Program);

impl Handler for ProgramHandler {
    fn handle(
        &self,
        stage: Stage,
        job: &Json,
        report: &Report,
        context: &JobContext,
    ) -> Result<()> {
        let request = json!({"report": stage.document(job, report)});
        self.0.insist::<IgnoredAny>("handle", request, context).map(drop)
    }
}
