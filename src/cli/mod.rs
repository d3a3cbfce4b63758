//! The command line. Logs and progress go to standard error, and data to standard output.

mod args;
mod catalog;
mod console;
mod copy;
mod datax_summary;
mod inspect;
mod outcome;
mod progress;
mod run;
mod signals;
mod summary;
mod table;

use std::process::ExitCode;

use args::{Cli, Command, JobArgs};
use clap::Parser;
use datax_arrow::{Job, Options, Result, Run, registry};

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    console::start_logging(cli.quiet);
    let outcome = match cli.command {
        Command::Run { job, run } => return run::run(|| job.load(), &run),
        Command::Verify { job, tasks } => return run::verify(|| job.load(), &tasks),
        Command::Copy { copy, .. } if copy.print_job => copy::print_job(&copy),
        Command::Copy { copy, run } => {
            return run::run(|| Job::from_json(&copy::job(&copy)?), &run);
        }
        Command::Check { job, offline } => {
            prepare(&job).and_then(|run| inspect::check(run, offline))
        }
        Command::Preview { job, rows } => prepare(&job).and_then(|run| inspect::preview(run, rows)),
        Command::Plan { job } => prepare(&job).and_then(inspect::plan),
        Command::Plugins { name } => catalog::plugins(&registry(), name.as_deref()),
        Command::Template { reader, writer } => catalog::template(&registry(), &reader, &writer),
    };
    match outcome.and_then(|text| console::print(&text)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            log::error!("{error}");
            ExitCode::FAILURE
        }
    }
}

fn prepare(job: &JobArgs) -> Result<Run> {
    Run::new(job.load()?, &registry(), Options::default())
}
