//! A temporary folder in which a test writes files and runs the binary.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Job, Program, Run, plugin};

/// The binary under test.
pub const BINARY: &str = env!("CARGO_BIN_EXE_datax-arrow");

/// The root of the repository.
pub const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");

/// An empty folder, removed on drop. All paths are relative to it, those in jobs too.
pub struct Sandbox {
    folder: TempDir,
    allows_dirty_rows: bool,
}

impl Sandbox {
    pub fn new() -> Self {
        // The default prefix starts with a dot, and readers pass over hidden paths.
        let folder = TempDir::with_prefix("datax-arrow-test-").unwrap();
        Self { folder, allows_dirty_rows: false }
    }

    /// One whose jobs get a generous `errorLimit`, for a test of which rows are dirty.
    pub fn allowing_dirty_rows() -> Self {
        Self { allows_dirty_rows: true, ..Self::new() }
    }

    pub fn root(&self) -> &Path {
        self.folder.path()
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.root().join(name)
    }

    /// Writes a file, and the folders above it.
    pub fn write(&self, name: impl AsRef<Path>, contents: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    #[track_caller]
    pub fn read(&self, name: impl AsRef<Path>) -> Vec<u8> {
        let path = self.path(name);
        match fs::read(&path) {
            Ok(bytes) => bytes,
            Err(error) => panic!("cannot read {}: {error}", path.display()),
        }
    }

    #[track_caller]
    pub fn text(&self, name: impl AsRef<Path>) -> String {
        String::from_utf8(self.read(name)).expect("the file should be UTF-8")
    }

    /// The binary with `args`, to be given variables or spawned.
    pub fn command(&self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Program {
        Program::new(BINARY, self.root()).args(args)
    }

    #[track_caller]
    pub fn run(&self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Run {
        self.command(args).run()
    }

    /// Saves `job` as `job.json`.
    pub fn write_job(&self, job: &Job) {
        let job = if self.allows_dirty_rows { &job.clone().allowing_dirty_rows() } else { job };
        self.write("job.json", job.to_string());
    }

    /// Saves `job`, and gives the command that runs it with [`Self::report`] and [`Self::rejects`].
    pub fn job_command(&self, job: &Job) -> Program {
        self.write_job(job);
        self.command(["run", "job.json", "--report", "report.json", "--rejects", "rejects.jsonl"])
    }

    #[track_caller]
    pub fn run_job(&self, job: &Job) -> Run {
        self.job_command(job).run()
    }

    /// What `reader` gives, as sorted lines like `1|2.50|NULL` in which times keep their fractions.
    #[track_caller]
    pub fn rows_of(&self, reader: Value) -> Vec<String> {
        let text = json!({
            "path": "rows", "writeMode": "truncate", "fieldDelimiter": "|", "nullFormat": "NULL",
            "fractions": true, "onDelimiter": "escape",
        });
        self.run_job(&Job::new(reader, plugin("txtfilewriter", text))).success();
        self.lines("rows")
    }

    /// `report.json`, parsed.
    #[track_caller]
    pub fn report(&self) -> Value {
        serde_json::from_slice(&self.read("report.json")).expect("the report should be JSON")
    }

    /// The lines of `rejects.jsonl`, parsed.
    #[track_caller]
    pub fn rejects(&self) -> Vec<Value> {
        let parse = |line| serde_json::from_str(line).expect("each reject should be JSON");
        self.text("rejects.jsonl").lines().map(parse).collect()
    }

    /// Every file at any depth under `folder`, sorted and relative to it. A missing folder has none.
    pub fn all_files(&self, folder: &str) -> Vec<String> {
        let top = self.path(folder);
        let mut pending = Vec::from_iter(top.exists().then(|| top.clone()));
        let mut files = Vec::new();
        while let Some(path) = pending.pop() {
            if path == top || path.is_dir() {
                // A running job may remove a folder between our finding and listing it.
                pending
                    .extend(fs::read_dir(path).into_iter().flatten().flatten().map(|e| e.path()));
            } else {
                files.push(path.strip_prefix(&top).unwrap().to_string_lossy().into_owned());
            }
        }
        files.sort();
        files
    }

    /// [`Self::all_files`] without the hidden ones.
    pub fn files(&self, folder: &str) -> Vec<String> {
        let mut files = self.all_files(folder);
        files.retain(|file| !file.split('/').any(|part| part.starts_with('.')));
        files
    }

    /// The sorted lines of [`Self::files`], split on LF alone so that a stray CR shows.
    #[track_caller]
    pub fn lines(&self, folder: &str) -> Vec<String> {
        let mut lines = Vec::new();
        for file in self.files(folder) {
            let text = self.text(Path::new(folder).join(file));
            lines.extend(text.split_terminator('\n').map(str::to_owned));
        }
        lines.sort();
        lines
    }
}
