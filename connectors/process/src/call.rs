//! One step of a plugin: its program from start to exit. No wait on it lasts longer than its timeout.

use std::fmt::Display;
use std::io;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use arrow::buffer::Buffer;
use datax_arrow_engine::{Error, JobContext, Result};
use serde::de::DeserializeOwned;
use serde_json::{Value as Json, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};

use crate::manifest::{Manifest, PROTOCOL};
use crate::transcript::Transcript;

/// `EX_TEMPFAIL` of `sysexits.h`.
const TRY_AGAIN: i32 = 75;
const LONGEST_REPLY: u64 = 64 << 20;
const PIPE_BYTES: usize = 64 << 10;
/// A program that has closed its pipes is about to exit, and its status says the most.
const TIME_TO_EXIT: Duration = Duration::from_secs(2);

/// A plugin's program, with what one job asks of it.
pub(crate) struct Program {
    pub manifest: Arc<Manifest>,
    parameter: Json,
    patience: Duration,
}

impl Program {
    pub fn new(manifest: Arc<Manifest>, parameter: Json) -> Result<Self> {
        let required = manifest.parameters.iter().flat_map(|schema| schema["required"].as_array());
        if let Some(key) =
            required.flatten().filter_map(Json::as_str).find(|key| parameter[key].is_null())
        {
            return Err(Error::new(format!("`{key}` is missing"))
                .key(key)
                .help(format!("add \"{key}\" here")));
        }
        let seconds = match &parameter["pluginTimeout"] {
            Json::Null => Some(manifest.timeout),
            Json::String(text) => text.trim().parse().ok(),
            other => other.to_string().parse().ok(),
        };
        let seconds = seconds.ok_or_else(|| {
            Error::new("this is no number of seconds")
                .key("pluginTimeout")
                .help("write 0 for no limit")
        })?;
        let patience = Duration::from_secs(if seconds == 0 { u32::MAX } else { seconds }.into());
        Ok(Self { manifest, parameter, patience })
    }

    /// Takes a step that has one reply, if the plugin lists it.
    pub fn ask<T: DeserializeOwned + Default>(
        &self,
        step: &str,
        more: Json,
        job: &JobContext,
    ) -> Result<T> {
        if self.manifest.takes(step) { self.insist(step, more, job) } else { Ok(T::default()) }
    }

    /// The same whether or not it does. No reply is as good as an empty one.
    pub fn insist<T: DeserializeOwned + Default>(
        &self,
        step: &str,
        more: Json,
        job: &JobContext,
    ) -> Result<T> {
        let mut call = self.start(step, more, job)?;
        call.close_input();
        let reply = call.reply()?;
        call.finish().map(|()| reply.unwrap_or_default())
    }

    /// Starts the program, and sends it the request with `more` members.
    pub fn start<'a>(&'a self, step: &'a str, more: Json, job: &JobContext) -> Result<Call<'a>> {
        let mut request = json!({
            "protocol": PROTOCOL,
            "step": step,
            "run": job.run_key(),
            "timeZone": job.conventions().zone().to_string(),
            "parameter": self.parameter,
        });
        more.as_object()
            .into_iter()
            .flatten()
            .for_each(|(key, value)| request[key] = value.clone());
        let mut call = job.block_on(async { self.spawn(step, job) })?.map_err(|error| {
            Error::new(format!("cannot run `{}`: {error}", self.manifest.command[0].display()))
                .help("install it, or mend `command` in the plugin's plugin.json, or `DATAX_ARROW_PYTHON`")
        })?;
        // A program that has no use for the request is free not to read it.
        call.write(format!("{request}\n").as_bytes()).map(|_| call)
    }

    fn spawn<'a>(&'a self, step: &'a str, job: &JobContext) -> io::Result<Call<'a>> {
        let Manifest { name, command, environment, .. } = &*self.manifest;
        // In a group of its own, Ctrl-C does not reach it, and its children can be ended with it.
        let mut child = Command::new(&command[0])
            .args(&command[1..])
            .envs(environment.iter().cloned())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(0)
            .spawn()?;
        let (output, log) =
            child.stdout.take().zip(child.stderr.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        Ok(Call {
            step,
            patience: self.patience,
            job: job.clone(),
            input: child.stdin.take(),
            output: BufReader::with_capacity(PIPE_BYTES, output),
            transcript: Transcript::of(name, log),
            child,
        })
    }
}

/// Dropping it kills the program.
pub(crate) struct Call<'a> {
    step: &'a str,
    patience: Duration,
    job: JobContext,
    child: Child,
    input: Option<ChildStdin>,
    output: BufReader<ChildStdout>,
    transcript: Transcript,
}

impl Call<'_> {
    pub fn send(&mut self, bytes: &[u8]) -> Result<()> {
        if self.write(bytes)? {
            Ok(())
        } else {
            Err(self.broke_off("stopped reading before the last row"))
        }
    }

    pub fn close_input(&mut self) {
        self.input = None;
    }

    /// From here on, a job that is stopped waits for the program.
    pub fn see_through(&mut self) {
        self.job = self.job.uncancellable();
    }

    /// The next bytes that it has sent. There are none at the end.
    pub fn receive(&mut self) -> Result<Buffer> {
        let read = wait(&self.job, self.patience, self.output.fill_buf())?
            .map(|read| read.map(Buffer::from));
        let bytes = self.in_time(read)??;
        self.output.consume(bytes.len());
        Ok(bytes)
    }

    /// The next line, unless the output has ended.
    pub fn reply<T: DeserializeOwned>(&mut self) -> Result<Option<T>> {
        let (mut line, mut output) = (Vec::new(), (&mut self.output).take(LONGEST_REPLY));
        let read = wait(&self.job, self.patience, output.read_until(b'\n', &mut line))?;
        if self.in_time(read)?? == 0 {
            return Ok(None);
        }
        serde_json::from_slice(&line).map(Some).map_err(|error| {
            self.nonsense(format!("{} is not the JSON that was due: {error}", quoted(&line)))
        })
    }

    /// Waits for it to exit, with success and nothing more to say.
    pub fn finish(mut self) -> Result<()> {
        self.close_input();
        loop {
            match self.receive()? {
                rest if rest.is_empty() => break,
                rest if rest.trim_ascii().is_empty() => {}
                rest => return Err(self.nonsense(format!("{} follows its reply", quoted(&rest)))),
            }
        }
        let exited = wait(&self.job, self.patience, self.child.wait())?;
        let status = self.in_time(exited)??;
        match status.success() {
            true => self.job.block_on(self.transcript.last_words()).map(drop),
            false => Err(self.exited_with(status)),
        }
    }

    /// The error for output that breaks the protocol.
    pub fn nonsense(&mut self, what: impl Display) -> Error {
        self.failure(format!("broke the protocol: {what}"), Error::new).help(
            "its standard output is only for replies; anything else belongs on standard error",
        )
    }

    /// The error for a program that has ended its part too soon.
    pub fn broke_off(&mut self, what: &str) -> Error {
        match wait(&self.job, TIME_TO_EXIT, self.child.wait()) {
            Ok(Some(Ok(status))) if !status.success() => self.exited_with(status),
            Err(stopped) => stopped,
            _ => self.failure(what, Error::new),
        }
    }

    /// Tells whether the program took it all.
    fn write(&mut self, bytes: &[u8]) -> Result<bool> {
        let Some(input) = &mut self.input else { return Ok(false) };
        let written = wait(&self.job, self.patience, input.write_all(bytes))?;
        match self.in_time(written)? {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
            written => Ok(written.map(|()| true)?),
        }
    }

    fn in_time<T>(&mut self, outcome: Option<T>) -> Result<T> {
        outcome.ok_or_else(|| {
            self.failure(format!("was silent for {} s", self.patience.as_secs()), Error::new)
                .help("if it is only slow, raise `pluginTimeout` in the job")
        })
    }

    fn exited_with(&mut self, status: ExitStatus) -> Error {
        let kind = if status.code() == Some(TRY_AGAIN) { Error::transient } else { Error::new };
        self.failure(format!("failed with {status}"), kind)
    }

    fn failure(&mut self, what: impl Display, kind: fn(String) -> Error) -> Error {
        self.kill();
        let said = self.job.uncancellable().block_on(self.transcript.last_words());
        kind(format!("in the step `{}`, the program {what}{}", self.step, said.unwrap_or_default()))
    }

    fn kill(&mut self) {
        if let Some(group) = self.child.id().and_then(|id| libc::pid_t::try_from(id).ok()) {
            // SAFETY: it takes no pointer, and a child that has an id has not been waited for, so
            // the number is still that of its group.
            unsafe { libc::killpg(group, libc::SIGKILL) };
        }
    }
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        self.kill();
    }
}

/// `None` if `patience` has run out.
fn wait<T>(
    job: &JobContext,
    patience: Duration,
    work: impl Future<Output = T>,
) -> Result<Option<T>> {
    job.block_on(async { tokio::time::timeout(patience, work).await.ok() })
}

/// The start of `bytes`, for a message.
pub(crate) fn quoted(bytes: &[u8]) -> String {
    format!("{:?}", String::from_utf8_lossy(&bytes[..bytes.len().min(80)]).trim_end())
}
