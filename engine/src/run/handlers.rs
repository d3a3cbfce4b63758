//! The `preHandler` and `postHandler` entries of a job.

use crate::job::settings::{HandlerEntry, HandlerType};
use crate::plugin::erased::AnyHandler;
use crate::{Job, JobContext, Registry, Report, Result, Role, Stage};

pub(super) struct Handlers {
    stage: Stage,
    /// Each with whether it runs after a failure too.
    handlers: Vec<(Box<dyn AnyHandler>, bool)>,
}

impl Handlers {
    pub fn new(
        stage: Stage,
        entries: &[HandlerEntry],
        (file, registry): (&Job, &Registry),
        job: &JobContext,
    ) -> Result<Self> {
        let key = if stage == Stage::Before { "preHandler" } else { "postHandler" };
        let mut handlers = Vec::new();
        for (index, entry) in entries.iter().enumerate() {
            if entry.plugin_type == HandlerType::Handler {
                let place = file.place(format!("job.{key}[{index}]"));
                let handler =
                    registry.handlers.make(Role::Handler, &entry.plugin_name, &place, job)?;
                handlers.push((handler, entry.on_failure));
            } else {
                job.warn(format!(
                    "job.{key}: `{}` is not a handler, and is not run as one",
                    entry.plugin_name
                ));
            }
        }
        Ok(Self { stage, handlers })
    }

    pub fn is_empty(&self) -> bool {
        self.handlers.is_empty()
    }

    /// Runs the handlers in order. If one fails, so does the job, and the rest see that.
    pub fn run(&self, mut report: Report, file: &Job, job: &JobContext) -> Report {
        for (handler, on_failure) in &self.handlers {
            if report.error.is_some() && !(*on_failure && self.stage == Stage::After) {
                continue;
            }
            match handler.handle(self.stage, &file.to_masked_json(), &report, job) {
                Err(error) if report.error.is_none() => report = report.ended(Err(error)),
                Err(error) => job.warn(error.message()),
                Ok(()) => {}
            }
        }
        report
    }
}
