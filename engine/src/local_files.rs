//! The local files of a job's sources and targets, which a report or a log must not be written over.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use regex::Regex;

use crate::job::settings::Settings;
use crate::{Error, Job, JobContext, Registry, Result, Role};

/// What the plugins of a job have named while they were made.
#[derive(Debug, Default)]
pub struct LocalFiles {
    /// Each path, and if it is a folder, a pattern for the rest of the paths below it that count.
    places: Mutex<Vec<(PathBuf, Option<Regex>)>>,
    is_partial: bool,
}

impl LocalFiles {
    /// Those of `job`. Touches no file.
    pub fn of(job: &Job, registry: &Registry) -> Self {
        let job = job.muted();
        let context = JobContext { warnings: job.warnings().clone(), ..JobContext::default() };
        let mut is_partial = true;
        if let Ok(settings) = Settings::read(&job) {
            is_partial = false;
            for (index, content) in settings.job.content.iter().enumerate() {
                let place = |role| job.place(format!("job.content[{index}].{role}"));
                let (reader, writer) = (&content.reader.name, &content.writer.name);
                let reader =
                    registry.readers.make(Role::Reader, reader, &place("reader"), &context);
                let writer =
                    registry.writers.make(Role::Writer, writer, &place("writer"), &context);
                is_partial |= reader.is_err() || writer.is_err();
            }
        }
        Self { places: Mutex::new(context.local_files.places().clone()), is_partial }
    }

    /// For a job that could not be read.
    pub fn unknown() -> Self {
        Self { is_partial: true, ..Self::default() }
    }

    /// Whether the job is invalid, and so may have meant more files than these.
    pub fn is_partial(&self) -> bool {
        self.is_partial
    }

    /// Adds a file, or the files below a folder whose relative paths match `below`.
    pub fn add(&self, path: &Path, below: Option<Regex>) {
        self.places().push((path.to_owned(), below));
    }

    /// Fails if `file`, which the `flag` names, is one of them.
    pub fn check_is_other(&self, flag: &str, file: &Path) -> Result<()> {
        let resolved = resolve(file);
        for (path, below) in self.places().iter() {
            let rest = resolved.strip_prefix(resolve(path)).ok().and_then(Path::to_str);
            let is_below =
                below.as_ref().zip(rest).is_some_and(|(below, rest)| below.is_match(rest));
            if is_below || rest == Some("") || is_same_file(file, path) {
                let cause =
                    format!("`{flag}` names {}, which the job reads or writes", file.display());
                return Err(Error::new(cause).help("give it a file of its own, in another folder"));
            }
        }
        Ok(())
    }

    fn places(&self) -> std::sync::MutexGuard<'_, Vec<(PathBuf, Option<Regex>)>> {
        self.places.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// `path` from the root and without links, whether or not its last parts exist.
pub fn resolve(path: &Path) -> PathBuf {
    let path = if path.as_os_str().is_empty() { Path::new(".") } else { path };
    match (fs::canonicalize(path), path.parent(), path.file_name()) {
        (Ok(resolved), ..) => resolved,
        (_, Some(parent), Some(name)) => resolve(parent).join(name),
        _ => path.to_owned(),
    }
}

/// A hard link is the same file under a path that shows nothing of it.
fn is_same_file(a: &Path, b: &Path) -> bool {
    let id = |path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
    id(a).is_some() && id(a) == id(b)
}
