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
mod state;
mod summary;
mod table;

use std::process::ExitCode;

use args::{Cli, Command, JobArgs, StateCommand};
use clap::Parser;
use datax_arrow::{Job, Options, Result, Run, registry};

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    console::start_logging(cli.quiet);
    let outcome = match cli.command {
        Command::Run { job, run } => return run::run(|| job.load(), &run),
        Command::Verify { job, tasks } => return run::verify(|| job.load(), &tasks),
        Command::Copy { copy, .. } if copy.print_job => copy::print_job(&copy),
        Command::Copy { copy, run } if copy.plan => copy::job(&copy).and_then(|job| {
            inspect::plan(Run::new(Job::from_json(&job)?, &registry(), run.options())?)
        }),
        Command::Copy { copy, run } => {
            return run::run(|| Job::from_json(&copy::job(&copy)?), &run);
        }
        Command::Check { job, offline } => {
            prepare(&job).and_then(|run| inspect::check(run, offline))
        }
        Command::Preview { job, rows } => prepare(&job).and_then(|run| inspect::preview(run, rows)),
        Command::Plan { job, state } => {
            job.load().and_then(|job| inspect::plan(Run::new(job, &registry(), state.options())?))
        }
        Command::State(StateCommand::Show(chosen)) => state::show(&chosen),
        Command::State(StateCommand::Reset { chosen, all }) => state::reset(&chosen, all),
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
