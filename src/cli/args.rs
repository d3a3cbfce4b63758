//! The command line's grammar.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::builder::FalseyValueParser;
use clap::{Args, Parser, Subcommand, ValueEnum};
use datax_arrow::{ByteSize, Job, Journaling, Options, Result, Variables};

/// Runs DataX job files unchanged, fast, and exact to the row.
#[derive(Parser)]
#[command(version, max_term_width = 100, after_help = EXIT_STATUS)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,

    /// Show only warnings and errors
    #[arg(short, long, global = true)]
    pub quiet: bool,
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
        copy: CopyArgs,
        #[command(flatten)]
        run: RunArgs,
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
    },
    /// Show a job's columns and first rows, after the transformers
    Preview {
        #[command(flatten)]
        job: JobArgs,
        /// The number of rows
        #[arg(short = 'n', long, default_value_t = 10, value_name = "N")]
        rows: usize,
    },
    /// Show a job's tasks and groups, and what it would create or delete
    Plan {
        #[command(flatten)]
        job: JobArgs,
        #[command(flatten)]
        state: StateArgs,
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
    /// The job file
    job: PathBuf,
    #[command(flatten)]
    variables: VariableArgs,
}

impl JobArgs {
    pub fn load(&self) -> Result<Job> {
        Job::from_file(&self.job, &self.variables.parse())
    }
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
    #[command(flatten)]
    pub tasks: TaskArgs,

    /// Go on from an earlier run that did not end. Without one, just start
    #[arg(long, env = "DATAX_ARROW_RESUME", value_parser = FalseyValueParser::new())]
    resume: bool,

    #[command(flatten)]
    pub state: StateArgs,

    /// After the commit, read the target back and compare it with what was loaded
    #[arg(long)]
    verify: bool,
}

impl RunArgs {
    pub fn options(&self) -> Options {
        let mut options = self.tasks.options();
        let mut journal = self.state.journaling();
        journal.resume = self.resume;
        journal.is_asked_for |= self.resume;
        (options.journal, options.verify) = (Some(journal), self.verify);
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

#[derive(Args)]
pub struct TaskArgs {
    /// Write the outcome and the counters here as JSON, after a failure too
    #[arg(long, value_name = "FILE")]
    pub report: Option<PathBuf>,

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
}

impl TaskArgs {
    pub fn options(&self) -> Options {
        let mut options = Options::default();
        options.rejects.clone_from(&self.rejects);
        (options.channels, options.max_rate, options.memory) =
            (self.channels, self.max_rate, self.memory);
        options
    }
}

#[derive(Args)]
pub struct CopyArgs {
    /// A file, folder or pattern, on disk or as s3://BUCKET/PATH, or postgres://HOST/DB[?table=NAME]
    pub source: String,

    /// A file, with a closing / a folder of Parquet files, or a postgres://, mysql:// or sqlite:// URL
    pub target: String,

    /// Of a whole database, copy only the tables that match one of these
    #[arg(long, value_name = "GLOB,...", value_delimiter = ',')]
    pub tables: Vec<String>,

    /// Leave out the tables that match one of these
    #[arg(long, value_name = "GLOB,...", value_delimiter = ',')]
    pub exclude: Vec<String>,

    /// Copy only what is new since the last run: rows by this column, or else files
    #[arg(long, value_name = "COLUMN", num_args = 0..=1, default_missing_value = "")]
    pub incremental: Option<String>,

    /// Also copy this much before the watermark again, such as 5m, for rows that commit late
    #[arg(long, value_name = "TIME", requires = "incremental")]
    pub lookback: Option<String>,

    /// The columns to copy, as SQL: "id, upper(city) AS city"
    #[arg(long, value_name = "SQL")]
    pub select: Option<String>,

    /// The rows to copy, as an SQL condition. A database source applies it itself
    #[arg(long = "where", value_name = "SQL")]
    pub filter: Option<String>,

    /// What to do if the target has data [default: refuse; with --incremental, upsert or append]
    #[arg(long)]
    pub mode: Option<Mode>,

    /// Let this many rows be dirty
    #[arg(long, default_value_t = 0, value_name = "N")]
    pub max_errors: u64,

    /// Let an empty source overwrite the target
    #[arg(long)]
    pub allow_empty: bool,

    /// Set a parameter of the reader, such as 'fieldDelimiter=;'
    #[arg(long, value_name = "KEY=VALUE", value_parser = parameter)]
    pub read: Vec<(String, serde_json::Value)>,

    /// Set a parameter of the writer, such as compress=zstd
    #[arg(long, value_name = "KEY=VALUE", value_parser = parameter)]
    pub write: Vec<(String, serde_json::Value)>,

    /// Print the job instead of running it
    #[arg(long)]
    pub print_job: bool,

    /// Show the job's tasks and what it would create or delete, instead of running it
    #[arg(long, conflicts_with = "print_job")]
    pub plan: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Mode {
    /// Add to it
    Append,
    /// Replace it
    Overwrite,
    /// Replace the rows that have the same key
    Upsert,
}

/// A list or an object is JSON. Anything else is text, which a job may give for any value.
fn parameter(text: &str) -> Result<(String, serde_json::Value), String> {
    let (key, value) = text.split_once('=').ok_or("there is no `=`")?;
    let value = match value.starts_with(['[', '{']) {
        true => serde_json::from_str(value).map_err(|error| error.to_string())?,
        false => value.into(),
    };
    Ok((key.to_owned(), value))
}
