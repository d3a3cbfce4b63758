//! Gets a job from a file, a URL or standard input.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use datax_arrow_engine::{Job, JobContext, Result, Variables, mask_secrets};
use datax_arrow_http::{Client, Method};

use super::home;

static JOB_FILE: OnceLock<PathBuf> = OnceLock::new();

const PATIENCE: Duration = Duration::from_secs(30);

/// With the defaults and the keys of `DATAX_HOME`.
pub fn job(source: &Path, variables: &Variables) -> Result<Job> {
    home::apply(as_written(source, variables)?)
}

pub fn as_written(source: &Path, variables: &Variables) -> Result<Job> {
    let is_url = |text: &str| {
        text.split_once("://")
            .is_some_and(|(scheme, _)| ["http", "https"].contains(&&*scheme.to_lowercase()))
    };
    match source.to_str() {
        Some("-") => Job::from_reader("standard input", std::io::stdin(), variables),
        Some(text) if is_url(text) => {
            let url = datax_arrow_http::parse_url(text)?;
            // Its login and its query may be secrets.
            let name = format!("{}{}", url.origin().ascii_serialization(), url.path());
            let request = Client::new(PATIENCE).following_redirects().request(Method::GET, url)?;
            let reply = datax_arrow_http::send(request, &JobContext::default())
                .and_then(|reply| reply.successful());
            Job::from_reader(
                &name,
                reply.map_err(|error| error.at(format!("cannot fetch the job {name}")))?,
                variables,
            )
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
