//! `exec`: hands the report to a program. There is no shell, so arguments stay data.

use std::io;
use std::process::Stdio;

use datax_arrow_engine::{Error, Handler, JobContext, Report, Result, Stage};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Params {
    /// The program, then its arguments.
    #[serde(alias = "program")]
    command: Vec<String>,
    /// More arguments.
    #[serde(default)]
    args: Vec<String>,
}

pub(super) struct Exec {
    program: String,
    arguments: Vec<String>,
}

impl Exec {
    pub fn new(Params { command, args }: Params, _: &JobContext) -> Result<Self> {
        let mut words = command.into_iter().chain(args);
        let program = words.next().ok_or_else(|| {
            Error::new("the list is empty").key("command").help(r#"write ["program", "argument"]"#)
        })?;
        Ok(Self { program, arguments: words.collect() })
    }
}

impl Handler for Exec {
    fn handle(
        &self,
        stage: Stage,
        job: &serde_json::Value,
        report: &Report,
        context: &JobContext,
    ) -> Result<()> {
        let mut document = serde_json::to_value(report).map_err(Error::new)?;
        document["stage"] = if stage == Stage::Before { "before" } else { "after" }.into();
        document["job"] = job.clone();

        let status = context.block_on(self.run(format!("{document}\n")))?.map_err(|error| {
            Error::new(format!("cannot run `{}`: {error}", self.program))
                .key("command")
                .help(r#"there is no shell: list the program and each argument, as in ["sh", "-c", "..."]"#)
        })?;
        match status.success() {
            true => Ok(()),
            false => Err(Error::new(format!("`{}` failed with {status}", self.program))),
        }
    }
}

impl Exec {
    async fn run(&self, input: String) -> io::Result<std::process::ExitStatus> {
        // Standard output is for the job's data.
        let mut command = Command::new(&self.program);
        command.args(&self.arguments).stdin(Stdio::piped()).stdout(io::stderr()).kill_on_drop(true);
        let mut child = command.spawn()?;
        if let Some(mut stdin) = child.stdin.take() {
            match stdin.write_all(input.as_bytes()).await {
                // The program is free not to read it.
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
                written => written?,
            }
        }
        child.wait().await
    }
}
