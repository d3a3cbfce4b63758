//! `exec`: hands the report to a program. There is no shell, so arguments stay data.

use std::io;
use std::process::{ExitStatus, Stdio};

use datax_arrow_engine::{Error, Handler, JobContext, Report, Result, Stage};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe;
use tokio::process::Command;

use crate::transcript::Transcript;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Params {
    /// The program, then its arguments.
    #[serde(alias = "program")]
    command: Vec<String>,
    /// More arguments.
    #[serde(default)]
    args: Vec<String>,
}

pub(crate) struct Exec {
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
        let document = stage.document(job, report);
        let (status, said) = context.block_on(self.run(format!("{document}\n")))?.map_err(|error| {
            Error::new(format!("cannot run `{}`: {error}", self.program))
                .key("command")
                .help(r#"there is no shell: list the program and each argument, as in ["sh", "-c", "..."]"#)
        })?;
        match status.success() {
            true => Ok(()),
            false => Err(Error::new(format!("`{}` failed with {status}{said}", self.program))),
        }
    }
}

impl Exec {
    async fn run(&self, input: String) -> io::Result<(ExitStatus, String)> {
        let (output, its_end) = io::pipe()?;
        let mut child = Command::new(&self.program)
            .args(&self.arguments)
            .stdin(Stdio::piped())
            .stdout(its_end.try_clone()?)
            .stderr(its_end)
            .kill_on_drop(true)
            .spawn()?;
        let mut transcript = Transcript::of("exec", pipe::Receiver::from_owned_fd(output.into())?);
        if let Some(mut stdin) = child.stdin.take() {
            match stdin.write_all(input.as_bytes()).await {
                // The program is free not to read it.
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
                written => written?,
            }
        }
        Ok((child.wait().await?, transcript.last_words().await))
    }
}
