//! Runs a program and judges how it ended. No program outlives its test or hangs it for good.

use std::ffi::OsStr;
use std::fs;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use tempfile::NamedTempFile;

/// Only a guard against hangs, so far above what a test needs on a busy machine.
const PATIENCE: Duration = Duration::from_secs(600);

/// Not UTC, so that a value shifted by mistake shows.
const TIME_ZONE: &str = "Asia/Shanghai";

/// Where in its folder a program keeps journals.
pub const STATE: &str = ".state";

/// Polls until `condition` holds, and fails the test if it never does.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        sleep(Duration::from_millis(2));
    }
}

/// A loopback port that nothing listens on.
pub fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// These could send a test to a server that is not its own.
fn is_cloud_setting(name: &str) -> bool {
    ["AWS_", "OSS_", "AZURE_", "GOOGLE_", "HADOOP_"].iter().any(|start| name.starts_with(start))
        || name.to_ascii_uppercase().ends_with("_PROXY")
}

/// A command that has not started yet.
pub struct Program(Command);

impl Program {
    /// The program runs in `folder` and in a fixed zone, without the caller's `DATAX_*` variables.
    pub fn new(program: impl AsRef<OsStr>, folder: &Path) -> Self {
        let mut command = Command::new(program);
        command.current_dir(folder).env("TZ", TIME_ZONE).stdin(Stdio::null());
        for (name, _) in std::env::vars_os() {
            if ["DATAX_", "PG", "MYSQL_"]
                .iter()
                .any(|start| name.to_string_lossy().starts_with(start))
                || is_cloud_setting(&name.to_string_lossy())
            {
                command.env_remove(name);
            }
        }
        command.env("AWS_EC2_METADATA_DISABLED", "true").env("XDG_STATE_HOME", folder.join(STATE));
        // Most tests take a server away for good.
        command.env("DATAX_ARROW_OUTAGE_TIMEOUT", "1");
        // The keys of whoever runs the tests must not be found.
        command.env("AWS_CONFIG_FILE", "/dev/null").env("AWS_SHARED_CREDENTIALS_FILE", "/dev/null");
        Self(command)
    }

    pub fn args(mut self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.0.args(args);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.0.env(name, value);
        self
    }

    /// For a program that starts `datax-arrow` by its name.
    pub fn with_binary_on_path(self) -> Self {
        let folder = Path::new(super::BINARY).parent().unwrap().display();
        self.env("PATH", format!("{folder}:{}", std::env::var("PATH").unwrap()))
    }

    pub fn into_command(self) -> Command {
        self.0
    }

    pub fn stdin(mut self, file: impl AsRef<Path>) -> Self {
        self.0.stdin(fs::File::open(file).unwrap());
        self
    }

    #[track_caller]
    pub fn run(self) -> Run {
        self.spawn().wait()
    }

    /// Starts a worker that stops just before its first task, since its reject file is a pipe.
    /// Opening `pipe` wakes it.
    #[track_caller]
    pub fn spawn_asleep(self, pipe: &Path) -> Running {
        assert!(Command::new("mkfifo").arg(pipe).status().unwrap().success());
        let mut worker = self.args(["--rejects".as_ref(), pipe.as_os_str()]).spawn();
        worker.wait_until("it has its tasks", |worker| worker.stderr().contains("in 1 group"));
        worker
    }

    #[track_caller]
    pub fn spawn(mut self) -> Running {
        // Files never fill up and block the child, as pipes do.
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        self.0.stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        match self.0.spawn() {
            Ok(child) => Running { child, stdout, stderr },
            Err(error) => panic!("cannot start {:?}: {error}", self.0.get_program()),
        }
    }
}

/// A started program. Dropping it kills the program.
pub struct Running {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Running {
    /// Waits until `condition` holds, and fails the test if the program ends first.
    #[track_caller]
    pub fn wait_until(&mut self, what: &str, mut condition: impl FnMut(&Self) -> bool) {
        wait_until(what, || {
            let ended = self.child.try_wait().unwrap().is_some();
            let holds = condition(self);
            assert!(holds || !ended, "the program ended before {what}:\n{}", self.stderr());
            holds
        });
    }

    /// Lets it run for `time`, and then kills it unless it has ended.
    pub fn kill_after(mut self, time: Duration) -> Run {
        let start = Instant::now();
        wait_until("it is time", || {
            start.elapsed() > time || self.child.try_wait().unwrap().is_some()
        });
        self.child.kill().unwrap();
        self.wait()
    }

    /// What the program has logged so far.
    pub fn stderr(&self) -> String {
        text(&self.stderr)
    }

    pub fn stdout(&self) -> String {
        text(&self.stdout)
    }

    /// Sends a signal by its name: `INT`, `TERM` or `KILL`.
    #[track_caller]
    pub fn signal(&self, name: &str) {
        let kill = format!("kill -s {name} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    /// Waits for the end, and fails the test if the program panicked.
    #[track_caller]
    pub fn wait(mut self) -> Run {
        wait_until("the program ends", || self.child.try_wait().unwrap().is_some());
        let code = self.child.wait().unwrap().code().unwrap_or(Run::KILLED);
        let run = Run { code, stdout: text(&self.stdout), stderr: self.stderr() };
        run.check(code != 101 && !run.stderr.contains("panicked at"), "no panic");
        run
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // These fail only if the program has gone already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn text(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned()
}

/// How a program ended. The assertions chain, and print the whole log when they fail.
#[derive(Debug)]
pub struct Run {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    /// The `code` of a program that a signal killed.
    pub const KILLED: i32 = -1;

    /// The `code` of one that has ended at a fail point.
    pub const AT_FAIL_POINT: i32 = 137;

    #[track_caller]
    pub fn success(self) -> Self {
        self.exits(0)
    }

    /// Asserts a failed or invalid job, as opposed to wrong usage or a signal.
    #[track_caller]
    pub fn failure(self) -> Self {
        self.exits(1)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        self.check(self.code == code, &format!("exit status {code}"));
        self
    }

    /// Asserts that stderr holds `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        self.check(self.stderr.contains(text), &format!("{text:?} on stderr"));
        self
    }

    /// Asserts that neither stdout nor stderr holds `text`.
    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        let said = self.stdout.contains(text) || self.stderr.contains(text);
        self.check(!said, &format!("no {text:?} in the output"));
        self
    }

    #[track_caller]
    fn check(&self, holds: bool, expected: &str) {
        let Self { code, stdout, stderr } = self;
        assert!(
            holds,
            "expected {expected}\n--- exit status {code}\n--- stdout\n{stdout}--- stderr\n{stderr}"
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell(script: &str) -> Program {
        Program::new("sh", Path::new("/")).args(["-c", script])
    }

    #[test]
    #[should_panic(expected = "expected no panic")]
    fn a_panic_in_any_thread_fails_the_test() {
        shell("echo \"thread 'worker' panicked at src/x.rs\" >&2").run();
    }

    #[test]
    fn a_signal_reaches_a_running_program() {
        let mut running = shell("echo ready >&2; exec sleep 600").spawn();
        running.wait_until("it is ready", |running| running.stderr() == "ready\n");
        running.signal("TERM");
        running.wait().exits(Run::KILLED).says("ready");
    }
}
