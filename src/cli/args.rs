//! The command line's grammar.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::FalseyValueParser;
use clap::{Args, Parser, Subcommand, ValueEnum};
use datax_arrow_engine::changes::CaptureMode;
use datax_arrow_engine::{ByteSize, Job, Journaling, Options, Result, Variables};

use super::copy::{CopyArgs, ReadArgs, SourceArgs};
use super::load;

/// Runs DataX job files unchanged, fast, and exact to the row.
#[derive(Parser)]
#[command(version, max_term_width = 100, after_help = EXIT_STATUS)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,

    /// Show only warnings and errors
    #[arg(short, long, global = true)]
    pub quiet: bool,

    /// Also show each statement and request, with its time
    #[arg(short, long, global = true, conflicts_with = "quiet")]
    pub verbose: bool,

    /// How the log is written
    #[arg(
        long,
        global = true,
        env = "DATAX_ARROW_LOG_FORMAT",
        default_value = "text",
        value_name = "FORMAT"
    )]
    pub log_format: LogFormat,

    /// Add the log to this file too
    #[arg(long, global = true, value_name = "FILE")]
    pub log_file: Option<PathBuf>,

    /// Stop as after SIGTERM once this process is no longer the parent
    #[arg(long, global = true, hide = true, value_name = "PID")]
    pub parent: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum LogFormat {
    /// For people
    Text,
    /// One JSON object a line
    Json,
}

const EXIT_STATUS: &str =
    "Exit status: 0 success, 1 a failed or invalid job, 2 wrong usage, 130 or 143 after a signal.";

#[derive(Subcommand)]
pub enum Command {
    /// Run a job
    Run {
        #[command(flatten)]
        job: JobArgs,
        #[command(flatten)]
        run: RunArgs,
    },
    /// Copy data without writing a job
    Copy {
        #[command(flatten)]
        copy: Box<CopyArgs>,
        #[command(flatten)]
        run: RunArgs,
    },
    /// Send a source to standard output as an Arrow stream, while it is read
    Read {
        #[command(flatten)]
        read: Box<ReadArgs>,
        #[command(flatten)]
        tasks: TaskArgs,
    },
    /// Compare a job's target with what its source gives, and change nothing
    Verify {
        #[command(flatten)]
        job: JobArgs,
        #[command(flatten)]
        tasks: TaskArgs,
    },
    /// Check a job, its source and its target, and change nothing
    Check {
        #[command(flatten)]
        job: JobArgs,
        /// Check only the job file: touch no other file and no server
        #[arg(long)]
        offline: bool,
        /// Check too that the target can be read back, for `run --verify`
        #[arg(long, conflicts_with = "offline")]
        verify: bool,
    },
    /// Show the columns, types and first rows of a source as `copy` takes it, or of a job
    #[command(mut_arg("job", |job| job.value_name("SOURCE|JOB").help("A source as `copy` takes it, or a job")))]
    Preview {
        #[command(flatten)]
        job: JobArgs,
        #[command(flatten)]
        reading: SourceArgs,
        /// The number of rows
        #[arg(short = 'n', long, default_value_t = 10, value_name = "N")]
        rows: usize,
    },
    /// Show a job's tasks and groups, and what it would create or delete; or prepare it for workers
    Plan {
        #[command(flatten)]
        job: JobArgs,
        #[command(flatten)]
        plan: PlanArgs,
    },
    /// Run one group of a plan. It is safe to repeat
    Work {
        #[command(flatten)]
        plan: StoredPlanArgs,
        /// The group, from 0
        #[arg(long, value_name = "N")]
        group: usize,
        #[command(flatten)]
        tasks: TaskArgs,
    },
    /// Publish the rows of a plan whose groups are all done
    Commit {
        #[command(flatten)]
        plan: StoredPlanArgs,
        #[command(flatten)]
        output: ReportArgs,
    },
    /// Give a plan up, and remove what its workers have staged
    Abort {
        #[command(flatten)]
        plan: StoredPlanArgs,
    },
    /// Show or reset the watermarks of incremental jobs
    #[command(subcommand)]
    State(StateCommand),
    /// List the plugins, or the parameters of one
    Plugins {
        /// A plugin's name
        name: Option<String>,
    },
    /// Print a job to start from
    Template {
        /// The reader's name
        #[arg(short, long, value_name = "NAME")]
        reader: String,
        /// The writer's name
        #[arg(short, long, value_name = "NAME")]
        writer: String,
    },
    /// Print the JSON Schema of job files, for editors
    Schema,
    /// Print the completions for a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Write a DATAX_HOME, whose bin/datax.py stands in for DataX's
    Home {
        /// A new folder, or an installed DataX
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
}

#[derive(Subcommand)]
pub enum StateCommand {
    /// Show how far each job has come
    Show(WatermarkArgs),
    /// Forget how far a job has come, so that its next run reads everything
    Reset {
        #[command(flatten)]
        chosen: WatermarkArgs,
        /// Reset every job in the folder
        #[arg(long, conflicts_with = "job")]
        all: bool,
    },
}

#[derive(Args)]
pub struct WatermarkArgs {
    /// A job file, or a key that `state show` has printed
    #[arg(value_name = "JOB|KEY")]
    pub job: Option<String>,
    #[command(flatten)]
    pub variables: VariableArgs,
    #[command(flatten)]
    pub state: StateArgs,
}

#[derive(Args)]
pub struct JobArgs {
    /// The job: a file, an HTTP URL, or - for standard input
    job: PathBuf,
    #[command(flatten)]
    variables: VariableArgs,
}

impl JobArgs {
    pub fn load(&self) -> Result<Job> {
        load::job(&self.job, &self.variables.parse())
    }

    pub fn text(&self) -> String {
        self.job.to_string_lossy().into_owned()
    }

    /// What metrics call the job.
    pub fn name(&self) -> String {
        load::short_name(&self.job)
    }
}

#[derive(Args)]
pub struct PlanArgs {
    /// Prepare the target, and leave a plan for `work` and `commit` in this folder or URL
    #[arg(long, value_name = "PLAN")]
    pub out: Option<String>,

    /// Then keep the source's snapshot open, until the plan is committed or aborted
    #[arg(long, requires = "out")]
    pub hold: bool,

    /// The number of tasks that run at once, on all workers together [default: the job's]
    #[arg(long, value_name = "N")]
    channels: Option<NonZeroUsize>,

    /// The most bytes a second, for all workers together
    #[arg(long, requires = "out", value_name = "SIZE")]
    max_rate: Option<ByteSize>,

    /// Have the commit read the target back and compare it with what was loaded
    #[arg(long, requires = "out")]
    verify: bool,

    /// Write the outcome, and the number of groups, here as JSON
    #[arg(long, requires = "out", value_name = "FILE")]
    pub report: Option<PathBuf>,

    #[command(flatten)]
    state: StateArgs,
}

impl PlanArgs {
    pub fn options(&self) -> Options {
        let mut options = self.state.options();
        (options.channels, options.max_rate, options.verify) =
            (self.channels, self.max_rate, self.verify);
        options
    }
}

#[derive(Args)]
pub struct StoredPlanArgs {
    /// The folder or URL that `plan --out` has written
    #[arg(value_name = "PLAN")]
    pub folder: String,

    /// The job that was planned, for the secrets that are written out in it
    #[arg(long, value_name = "JOB")]
    pub job: Option<PathBuf>,

    #[command(flatten)]
    pub variables: VariableArgs,
}

#[derive(Args)]
pub struct VariableArgs {
    /// Variables as datax.py takes them: "-Dday=20310102 -Dcity='New York'"
    #[arg(short, long, allow_hyphen_values = true, value_name = "TEXT")]
    params: Vec<String>,

    /// One variable, for ${NAME} in the job
    #[arg(short = 'D', value_name = "NAME=VALUE")]
    define: Vec<String>,
}

impl VariableArgs {
    /// Parsed here because clap would quote a wrong value, and values hold passwords.
    pub fn parse(&self) -> Variables {
        let mut definitions = Vec::new();
        for text in &self.params {
            let words =
                shlex::split(text).unwrap_or_else(|| usage_error("a quote in `-p` is not closed"));
            for word in words {
                match word.strip_prefix("-D") {
                    Some(definition) => definitions.push(definition.to_owned()),
                    None => usage_error(
                        "every word of `-p` must start with `-D`; put a value with spaces in single quotes",
                    ),
                }
            }
        }
        let mut variables = Variables::default();
        for definition in definitions.iter().chain(&self.define) {
            let (name, value) = definition
                .split_once('=')
                .unwrap_or_else(|| usage_error("write a variable as NAME=VALUE"));
            variables.set(name, value);
        }
        variables
    }
}

fn usage_error(message: &str) -> ! {
    clap::Error::raw(clap::error::ErrorKind::InvalidValue, format!("{message}\n")).exit()
}

#[derive(Args)]
pub struct RunArgs {
    /// For a target that no later run can go on with.
    #[arg(skip)]
    pub has_no_journal: bool,

    #[command(flatten)]
    pub tasks: TaskArgs,

    /// Go on from an earlier run that did not end. Without one, just start
    #[arg(long, env = "DATAX_ARROW_RESUME", value_parser = FalseyValueParser::new())]
    resume: bool,
    /// Start afresh, even if an earlier run that failed has left rows in the target. With changes, load again what cannot go on
    #[arg(long)]
    restart: bool,

    /// What a scheduler calls all attempts of this run. After one has succeeded, the others only repeat its report
    #[arg(long, value_name = "ID")]
    run_id: Option<String>,

    /// This is not the first attempt, so an append stops unless the state folder knows the earlier ones
    #[arg(long, requires = "run_id")]
    retry: bool,

    #[command(flatten)]
    pub state: StateArgs,

    /// After the commit, read the target back and compare it with what was loaded
    #[arg(long)]
    verify: bool,

    /// With changes: go on applying them until the job is stopped, and show the lag
    #[arg(long, group = "capture")]
    follow: bool,

    /// With changes: catch up, verify, set counters, add foreign keys and triggers, and release the source
    #[arg(long, group = "capture")]
    cutover: bool,

    /// With changes: only remove the job's slot, publication and positions
    #[arg(long, group = "capture")]
    release: bool,
}

impl RunArgs {
    pub fn options(&self) -> Options {
        let mut options = self.tasks.options();
        let mut journal = self.state.journaling();
        journal.resume = self.resume && !self.restart;
        journal.is_asked_for |= self.resume;
        (options.journal, options.verify) =
            (Some(journal).filter(|_| !self.has_no_journal), self.verify);
        options.restart = self.restart;
        options.run_id.clone_from(&self.run_id);
        options.may_lack_earlier_attempt = self.retry && !self.state.is_shared();
        let modes = [
            (self.follow, CaptureMode::Follow),
            (self.cutover, CaptureMode::Cutover),
            (self.release, CaptureMode::Release),
        ];
        options.capture_mode =
            modes.into_iter().find_map(|(is_given, mode)| is_given.then_some(mode));
        options
    }
}

#[derive(Args)]
pub struct StateArgs {
    /// Keep journals and watermarks here: a folder, or a URL [default: ~/.local/state/datax-arrow]
    #[arg(long, env = "DATAX_ARROW_STATE_DIR", hide_env_values = true, value_name = "FOLDER")]
    state_dir: Option<String>,

    /// What journal and watermark know the job by [default: its text, less secrets]
    #[arg(long, value_name = "KEY")]
    job_key: Option<String>,
}

impl StateArgs {
    /// A folder that the user has named may still be on one machine's disk.
    fn is_shared(&self) -> bool {
        self.state_dir.as_ref().is_some_and(|it| it.contains("://") && !it.starts_with("file://"))
    }

    pub fn journaling(&self) -> Journaling {
        let mut journal = Journaling::new(self.state_dir.clone().unwrap_or_else(usual_state_dir));
        journal.key.clone_from(&self.job_key);
        journal.is_asked_for = self.state_dir.is_some();
        journal
    }

    /// For a command that only looks at the state.
    pub fn options(&self) -> Options {
        let mut options = Options::default();
        options.journal = Some(self.journaling());
        options
    }
}

fn usual_state_dir() -> String {
    let chosen =
        std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let state = chosen.or_else(|| Some(std::env::home_dir()?.join(".local/state")));
    state.unwrap_or_else(std::env::temp_dir).join("datax-arrow").display().to_string()
}

#[derive(Args, Default)]
pub struct ReportArgs {
    /// Write the outcome and the counters here as JSON, after a failure too
    #[arg(long, value_name = "FILE")]
    pub report: Option<PathBuf>,

    /// Serve Prometheus metrics at HOST:PORT, or keep them in a text file
    #[arg(long, env = "DATAX_ARROW_METRICS", value_name = "ADDRESS|FILE")]
    pub metrics: Option<String>,
}

#[derive(Args)]
pub struct TaskArgs {
    #[command(flatten)]
    pub output: ReportArgs,

    /// Write every dirty row here, as JSON Lines
    #[arg(long, value_name = "FILE")]
    rejects: Option<PathBuf>,

    /// The number of tasks that run at once [default: the job's, or one a core]
    #[arg(long, value_name = "N")]
    channels: Option<NonZeroUsize>,

    /// The most bytes a second, such as 20MiB
    #[arg(long, value_name = "SIZE")]
    max_rate: Option<ByteSize>,

    /// The memory for all channels, such as 2GiB [default: 60 % of the machine's]
    #[arg(long, value_name = "SIZE")]
    memory: Option<ByteSize>,

    /// For how long to wait for a server that restarts, fails over or throttles [default: 180]
    #[arg(long, value_name = "SECONDS", env = "DATAX_ARROW_OUTAGE_TIMEOUT")]
    outage_timeout: Option<u32>,
}

impl TaskArgs {
    pub fn options(&self) -> Options {
        let mut options = Options::default();
        // A worker moves to the plan's folder before it writes them.
        options.rejects =
            self.rejects.as_ref().map(|path| std::path::absolute(path).unwrap_or(path.clone()));
        (options.channels, options.max_rate, options.memory) =
            (self.channels, self.max_rate, self.memory);
        options.outage_timeout = self.outage_timeout.map(|it| Duration::from_secs(it.into()));
        options
    }
}
