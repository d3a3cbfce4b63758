//! Standard output and standard error, shared between the log and the progress bar.

use std::io::{self, Write};
use std::sync::LazyLock;

use datax_arrow::{Error, Result, mask_secrets};
use indicatif::{ProgressBar, ProgressDrawTarget};
use log::{Level, LevelFilter, Log, Metadata, Record};

/// Hidden until a run shows it.
pub static BAR: LazyLock<ProgressBar> =
    LazyLock::new(|| ProgressBar::with_draw_target(None, ProgressDrawTarget::hidden()));

pub fn start_logging(quiet: bool) {
    log::set_max_level(if quiet { LevelFilter::Warn } else { LevelFilter::Info });
    // It fails only if there is a logger already, which will then do.
    let _ = log::set_logger(&Console);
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

struct Console;

impl Log for Console {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target().starts_with("datax_arrow")
    }

    fn log(&self, record: &Record<'_>) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let label = match record.level() {
            Level::Error => "error: ",
            Level::Warn => "warning: ",
            _ => "",
        };
        let line = format!("{label}{}\n", mask_secrets(&record.args().to_string()));
        // A job must not fail for want of a place to log to.
        let _ = BAR.suspend(|| io::stderr().write_all(line.as_bytes()));
    }

    fn flush(&self) {}
}
