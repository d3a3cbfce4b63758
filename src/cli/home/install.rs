//! `home`: writes a `DATAX_HOME`, or takes over one of DataX's. What the user may have edited stays.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use datax_arrow_engine::{Error, Result};

use super::DEFAULTS;

const LAUNCHER: &str = include_str!("../../../launchers/datax.py");
/// Tells a launcher of any release of ours from DataX's.
const OUR_MARK: &str = "DATAX_ARROW_SUMMARY";
const SAMPLES: [(&str, &str); 2] = [
    (DEFAULTS, include_str!("../../../conf/core.json")),
    ("job/job.json", include_str!("../../../conf/examples/stream-to-stream.json")),
];

pub fn install(home: &Path) -> Result<String> {
    let notes = write(home).map_err(|error| {
        Error::new(format!("cannot write to {}: {error}", home.display()))
            .help("name a folder that this user may write to")
    })?;
    let [launcher, job] =
        ["bin/datax.py", "job/job.json"].map(|path| home.join(path).display().to_string());
    let trial = shlex::try_join(["python3", &launcher, &job]).unwrap_or_default();
    Ok(format!("{notes}{} is ready to be DATAX_HOME. Try it with:\n  {trial}\n", home.display()))
}

fn write(home: &Path) -> io::Result<String> {
    let mut notes = String::new();
    for folder in ["bin", "conf", "job", "log", "plugin/reader", "plugin/writer", "plugin/handler"]
    {
        fs::create_dir_all(home.join(folder))?;
    }
    for (path, content) in SAMPLES {
        match home.join(path).exists() {
            true => notes += &format!("{path} is kept as it was.\n"),
            false => fs::write(home.join(path), content)?,
        }
    }

    let (program, link) = (std::env::current_exe()?, home.join("bin/datax-arrow"));
    if link.canonicalize().ok() != Some(program.canonicalize()?) {
        replace(&link, |new| symlink(&program, new))?;
    }
    let launcher = home.join("bin/datax.py");
    if fs::read(&launcher).is_ok_and(|old| !String::from_utf8_lossy(&old).contains(OUR_MARK)) {
        fs::copy(&launcher, home.join("bin/datax.py.orig"))?;
        notes += "DataX's own launcher is now bin/datax.py.orig.\n";
    }
    replace(&launcher, |new| {
        fs::write(new, LAUNCHER)
            .and_then(|()| fs::set_permissions(new, Permissions::from_mode(0o755)))
    })?;
    Ok(notes)
}

/// A scheduler may start a job at any moment, so `path` is never missing or half written.
fn replace(path: &Path, make: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
    let new = path.with_added_extension(format!("{}.new", std::process::id()));
    make(&new).and_then(|()| fs::rename(&new, path))
}
