//! `DATAX_HOME`: the folder of a user's defaults, keys and plugins.

mod install;
mod keys;

use std::path::PathBuf;

use datax_arrow_engine::{Error, Job, Registry, Result};
pub use install::install;

const DEFAULTS: &str = "conf/core.json";

fn folder() -> Option<PathBuf> {
    std::env::var_os("DATAX_HOME").filter(|folder| !folder.is_empty()).map(PathBuf::from)
}

/// The built-in plugins, and the user's.
pub fn registry() -> Registry {
    let mut registry = datax_arrow::registry();
    if let Some(home) = folder() {
        datax_arrow_process::register_folder(&mut registry, &home.join("plugin"));
    }
    registry
}

/// Gives `job` the user's defaults, and decrypts it.
pub fn apply(job: Job) -> Result<Job> {
    match folder().map(|home| home.join(DEFAULTS)).filter(|defaults| defaults.exists()) {
        Some(defaults) => decrypt(job.with_defaults(&defaults)?),
        None => decrypt(job),
    }
}

pub fn decrypt(job: Job) -> Result<Job> {
    job.decrypted(|version, text| {
        let home = folder().ok_or_else(|| {
            Error::new("it is encrypted, and `DATAX_HOME` is not set")
                .help("set that to the folder that has conf/.secret.properties")
        })?;
        keys::decrypt(&home.join("conf/.secret.properties"), version, text)
    })
}
