//! Gets a job from a file, a URL or standard input.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use datax_arrow_engine::{Job, Result, Variables, mask_secrets};

use super::copy::streams;
use super::home;

static JOB_FILE: OnceLock<PathBuf> = OnceLock::new();

const PATIENCE: Duration = Duration::from_secs(30);

/// With the defaults and the keys of `DATAX_HOME`.
pub fn job(source: &Path, variables: &Variables) -> Result<Job> {
    home::apply(as_written(source, variables)?)
}

pub fn as_written(source: &Path, variables: &Variables) -> Result<Job> {
    match source.to_str() {
        Some("-") => Job::from_reader("standard input", std::io::stdin(), variables),
        Some(text) if streams::is_web_address(text) => {
            let name = streams::name(text)?;
            let body = streams::download(text, PATIENCE)
                .map_err(|error| error.at(format!("cannot fetch the job {name}")))?;
            Job::from_reader(&name, body, variables)
        }
        _ => {
            JOB_FILE.get_or_init(|| std::path::absolute(source).unwrap_or_default());
            Job::from_file(source, variables)
        }
    }
}

/// The file that the job was read from.
pub fn job_file() -> Option<&'static Path> {
    JOB_FILE.get().map(PathBuf::as_path)
}

/// The last part of a path or URL, without its ending.
pub fn short_name(source: &Path) -> String {
    let text = mask_secrets(&source.to_string_lossy());
    let path = Path::new(text.split('?').next().unwrap_or_default());
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}
