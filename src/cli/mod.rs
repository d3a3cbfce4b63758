//! The command line. Logs and progress go to standard error, and data to standard output.

mod args;
mod catalog;
mod cluster;
mod console;
mod copy;
mod datax_summary;
mod home;
mod inspect;
mod load;
mod metrics;
mod outcome;
mod progress;
mod run;
mod schema;
mod side_files;
mod signals;
mod state;
mod summary;
mod table;
mod usage;

use std::process::ExitCode;

use args::{Cli, Command, JobArgs, StateCommand};
use clap::CommandFactory;
use datax_arrow_engine::{Options, Result, Run};
use home::registry;
use tracing::Level;

pub fn main() -> ExitCode {
    let cli = usage::parse();
    let level = match (cli.quiet, cli.verbose) {
        (true, _) => Level::WARN,
        (_, true) => Level::DEBUG,
        _ => Level::INFO,
    };
    console::start_logging(level, cli.log_format, cli.log_file);
    signals::PARENT.get_or_init(|| cli.parent);
    let outcome = perform(cli.command);
    console::open_log_file().and(outcome).unwrap_or_else(|error| {
        tracing::error!("{error}");
        ExitCode::FAILURE
    })
}

fn perform(command: Command) -> Result<ExitCode> {
    let text = match command {
        Command::Run { job, run } => return run::run(job.name(), || job.load(), &run),
        Command::Verify { job, tasks } => return run::verify(&job, &tasks),
        Command::Copy { copy, mut run } => return copy::perform(&copy, &mut run),
        Command::Read { read, tasks } => return copy::read(*read, &tasks),
        Command::Check { job, offline, verify } => {
            let mut options = Options::default();
            options.verify = verify;
            let job = if offline { job.load()?.only_inspected() } else { job.load()? };
            inspect::check(Run::new(job, &registry(), options)?, offline)
        }
        Command::Preview { job, reading, rows } => match job.text() {
            source if copy::is_source(&source, &reading) => copy::preview(source, reading, rows),
            _ => reading
                .refuse_for_job()
                .and_then(|()| inspect::preview(prepare(&job, Options::default())?, rows)),
        },
        Command::Plan { job, plan } => match &plan.out {
            Some(folder) => return cluster::plan(&job, folder, &plan),
            None => inspect::plan(prepare(&job, plan.options())?),
        },
        Command::Work { plan, group, tasks } => return cluster::work(&plan, group, &tasks),
        Command::Commit { plan, output } => return cluster::commit(&plan, &output),
        Command::Abort { plan } => cluster::abort(&plan),
        Command::State(StateCommand::Show(chosen)) => state::show(&chosen),
        Command::State(StateCommand::Reset { chosen, all }) => state::reset(&chosen, all),
        Command::Plugins { name } => catalog::plugins(&registry(), name.as_deref()),
        Command::Template { reader, writer } => catalog::template(&registry(), &reader, &writer),
        Command::Schema => schema::of_jobs(&registry()),
        Command::Completions { shell } => Ok(completions(shell)),
        Command::Home { folder } => home::install(&folder),
    };
    console::print(&text?).map(|()| ExitCode::SUCCESS)
}

fn prepare(job: &JobArgs, options: Options) -> Result<Run> {
    Run::new(job.load()?, &registry(), options)
}

fn completions(shell: clap_complete::Shell) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "datax-arrow", &mut script);
    // For Bash, the generator spells a name with a hyphen in two ways, and then matches nothing.
    String::from_utf8_lossy(&script).replace("datax__subcmd__arrow", "datax__arrow")
}
