//! `copy`: builds an ordinary job from two ends.

mod args;
mod arrow_stream;
mod database;
mod files;
mod format;
mod job;
mod lake;
mod schema;
pub mod streams;
mod tables;

use std::num::NonZeroUsize;
use std::process::ExitCode;

use super::args::{RunArgs, TaskArgs};
use super::home::{self, registry};
use super::metrics::Labels;
use super::{console, inspect, run};
pub use args::{CopyArgs, ReadArgs, SourceArgs};
use datax_arrow_engine::{Error, Job, Options, Result, Run};
use job::job_json;
use serde_json::json;
use streams::{Outgoing, Received};
use tables::Tables;

/// A journal is found by its job's text, which for one command must be the same in every release.
/// So a key that `copy` comes to set by itself is listed here.
const KEYS_OUTSIDE_JOURNAL: [&str; 7] = [
    "checkHeader",
    "zeroDates",
    "internalTables",
    "matchFiles",
    "offsets",
    "quoteText",
    "byteEncoding",
];

/// The temporary files that stand for ends which are streams.
#[derive(Default)]
struct StandIns {
    source: Option<Received>,
    target: Option<Outgoing>,
}

impl StandIns {
    fn new(args: &CopyArgs) -> Result<Self> {
        let (is_received, is_outgoing) =
            (streams::is_stream(&args.source), streams::is_stream(&args.target));
        if streams::is_web_address(&args.target) {
            return Err(
                Error::new("a web address can only be read").help("write a file, and upload that")
            );
        }
        if (is_received || is_outgoing) && (args.incremental.is_some() || args.changes) {
            return Err(Error::new(
                "`--incremental` and `--changes` cannot know what a pipe or a web address held before",
            )
            .help("copy from and to files or tables"));
        }
        // A mistake in the command is told before the wait for its input.
        if is_received {
            files::reader(&streams::name(&args.source)?, &args.reading)?;
        }
        Ok(Self {
            source: is_received.then(|| Received::from(&args.source)).transpose()?,
            target: is_outgoing.then(|| Outgoing::to(&args.target)).transpose()?,
        })
    }
}

pub fn perform(args: &CopyArgs, run: &mut RunArgs) -> Result<ExitCode> {
    let mut stand_ins = StandIns::default();
    run.has_no_journal = streams::is_stream(&args.target);
    let mut load = || {
        stand_ins = StandIns::new(args)?;
        home::apply(job(args, &stand_ins)?)
    };
    let text = match (args.print_job, args.plan) {
        (true, _) => print_job(args)?,
        (_, true) => inspect::plan(Run::new(load()?, &registry(), run.options())?)?,
        _ => {
            let status = run::run("copy".to_owned(), load, run)?;
            stand_ins
                .target
                .filter(|_| status == ExitCode::SUCCESS)
                .map(Outgoing::send)
                .transpose()?;
            return Ok(status);
        }
    };
    console::print(&text).map(|()| ExitCode::SUCCESS)
}

/// Rows that have been sent cannot be taken back, so the types of text are settled before the first.
pub fn read(read: ReadArgs, tasks: &TaskArgs) -> Result<ExitCode> {
    let ReadArgs { source, reading, limit, max_errors } = read;
    let args = CopyArgs { source, reading, limit, max_errors, ..CopyArgs::default() };
    let (mut options, mut stand_ins) = (tasks.options(), StandIns::default());
    options.guesses_from_all_input = true;
    // The rows of files have an order, which only one channel keeps.
    if matches!(Tables::parse(&args.source), Ok(None)) {
        options.channels.get_or_insert(NonZeroUsize::MIN);
    }
    let load = || {
        stand_ins = StandIns::new(&args)?;
        let mut json = job_json(&args, &stand_ins)?;
        let content = &mut json["job"]["content"][0];
        if content["reader"]["parameter"].get("tables").is_some() {
            return Err(Error::new("a stream has only one table")
                .help("end the source's URL with `?table=NAME`, or give a query"));
        }
        content["writer"] = json!({"name": arrow_stream::NAME, "parameter": {}});
        home::apply(Job::from_json(&json)?.with_strict_parameters())
    };
    let labels = Labels::of_job("read".to_owned());
    run::supervise(&tasks.output, labels, options, load, |job, options, progress| {
        let mut registry = registry();
        arrow_stream::register(&mut registry);
        Ok(Run::new(job, &registry, options)?.execute(progress))
    })
}

/// Whether `text` names data as `copy` takes it, and no job file.
pub fn is_source(text: &str, reading: &SourceArgs) -> bool {
    reading.from.is_some() || !matches!(Tables::parse(text), Ok(None)) || files::is_data(text)
}

/// The columns and the first `rows` of a source.
pub fn preview(source: String, reading: SourceArgs, rows: usize) -> Result<String> {
    let args = CopyArgs { source, reading, ..CopyArgs::default() };
    let stand_ins = StandIns::new(&args)?;
    inspect::preview(
        Run::new(home::apply(job(&args, &stand_ins)?)?, &registry(), Options::default())?,
        rows,
    )
}

fn print_job(args: &CopyArgs) -> Result<String> {
    if streams::is_stream(&args.source) || streams::is_stream(&args.target) {
        return Err(Error::new("a job file cannot name a pipe or a web address")
            .help("name a file in its place"));
    }
    let job = job(args, &StandIns::default())?;
    let run = Run::new(job.clone(), &registry(), Options::default())?;
    let mut printed = job.to_masked_json()["job"].take();
    let reader = &mut printed["content"][0]["reader"];
    if reader["name"] == "txtfilereader" {
        // The job may be for files that have yet to arrive.
        for (key, value) in run.settled_parameters().unwrap_or_default() {
            if reader["parameter"].get(&key).is_none() {
                reader["parameter"][key] = value;
            }
        }
    }
    Ok(format!("{:#}\n", json!({"job": printed})))
}

fn job(args: &CopyArgs, stand_ins: &StandIns) -> Result<Job> {
    let mut json = job_json(args, stand_ins)?;
    let job = Job::from_json(&json)?.with_strict_parameters();
    let content = &mut json["job"]["content"][0];
    if stand_ins.source.is_some() {
        content["reader"]["parameter"]["path"] = streams::name(&args.source)?.into();
    }
    for (end, given) in [("reader", &args.reading.read), ("writer", &args.write)] {
        if let Some(parameter) = content[end]["parameter"].as_object_mut() {
            parameter.retain(|key, _| {
                !KEYS_OUTSIDE_JOURNAL.contains(&key.as_str()) || given.iter().any(|it| it.0 == *key)
            });
        }
    }
    Ok(job.known_as(&Job::from_json(&json)?))
}
