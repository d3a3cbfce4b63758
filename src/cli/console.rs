//! Standard output and standard error, shared between the log and the progress bar.

use std::fmt::Debug;
use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::{LazyLock, Mutex, MutexGuard, OnceLock, PoisonError};

use chrono::{SecondsFormat, Utc};
use datax_arrow_engine::{Error, Report, Result, is_panic_expected, mask_secrets};
use indicatif::{ProgressBar, ProgressDrawTarget};
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use super::args::LogFormat;

/// Hidden until a run shows it.
pub static BAR: LazyLock<ProgressBar> =
    LazyLock::new(|| ProgressBar::with_draw_target(None, ProgressDrawTarget::hidden()));

static FORMAT: OnceLock<LogFormat> = OnceLock::new();
static FILE: Mutex<LogFile> = Mutex::new(LogFile::None);

enum LogFile {
    None,
    /// Not opened until it is known to be no file of the job. Its lines wait.
    Named(PathBuf, String),
    Open(File),
}

pub fn start_logging(level: Level, format: LogFormat, file: Option<PathBuf>) {
    FORMAT.get_or_init(|| format);
    let ours = Targets::new().with_target("datax_arrow", level);
    // It fails only if there is a subscriber already, which will then do.
    let _ = tracing::subscriber::set_global_default(
        tracing_subscriber::registry().with(ours).with(Console),
    );
    let usual_hook = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| match is_json() {
        _ if is_panic_expected() => {}
        true => tracing::error!("{panic}"),
        false => usual_hook(panic),
    }));
    if let Some(path) = file {
        *log_file() = LogFile::Named(std::path::absolute(&path).unwrap_or(path), String::new());
    }
}

fn log_file() -> MutexGuard<'static, LogFile> {
    FILE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The file of `--log-file`, until it is opened.
pub fn log_path() -> Option<PathBuf> {
    match &*log_file() {
        LogFile::Named(path, _) => Some(path.clone()),
        _ => None,
    }
}

pub fn drop_log_file() {
    *log_file() = LogFile::None;
}

/// Opens the file of `--log-file`, if that is still to do.
pub fn open_log_file() -> Result<()> {
    let mut log_file = log_file();
    let LogFile::Named(path, waiting) = &*log_file else { return Ok(()) };
    let mut file = File::options().append(true).create(true).open(path).map_err(|error| {
        Error::new(format!("cannot write the log {}: {error}", path.display()))
            .help("give `--log-file` a file in a folder that exists")
    })?;
    let _ = file.write_all(waiting.as_bytes());
    *log_file = LogFile::Open(file);
    Ok(())
}

pub fn is_json() -> bool {
    FORMAT.get() == Some(&LogFormat::Json)
}

/// Writes to standard output. A reader that has seen enough, such as `head`, is no error.
pub fn print(text: &str) -> Result<()> {
    match BAR.suspend(|| io::stdout().write_all(text.as_bytes())) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::new(error).at("cannot write to standard output"))
        }
        _ => Ok(()),
    }
}

/// Adds to the file of `--log-file`. A job must not fail for want of a place to log to.
pub fn keep(text: &str) {
    match &mut *log_file() {
        LogFile::None => {}
        LogFile::Named(_, waiting) => waiting.push_str(text),
        LogFile::Open(file) => drop(file.write_all(text.as_bytes())),
    }
}

/// Logs `message`, and in a JSON log the report with it.
pub fn log_report(message: &str, report: &Report) {
    if tracing::enabled!(Level::INFO) {
        write(Level::INFO, message, Some(report));
    }
}

fn write(level: Level, message: &str, report: Option<&Report>) {
    let (message, name) =
        (mask_secrets(message), if level == Level::WARN { "warning" } else { level.as_str() });
    let name = name.to_lowercase();
    let line = if is_json() {
        let time = Utc::now().to_rfc3339_opts(SecondsFormat::Millis, true);
        let mut event =
            serde_json::json!({"time": time, "level": name, "message": message.trim_start()});
        if let Some(report) = report {
            event["report"] = serde_json::json!(report);
        }
        format!("{event}\n")
    } else if level != Level::INFO {
        format!("{name}: {message}\n")
    } else {
        format!("{message}\n")
    };
    let _ = BAR.suspend(|| io::stderr().write_all(line.as_bytes()));
    keep(&line);
}

struct Console;

impl<S: Subscriber> Layer<S> for Console {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut message = String::new();
        event.record(&mut |_: &Field, value: &dyn Debug| message += &format!("{value:?}"));
        write(*event.metadata().level(), &message, None);
    }
}
