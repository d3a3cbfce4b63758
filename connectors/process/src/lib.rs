//! Other programs as plugins of datax-arrow. `docs/plugins.md` gives the protocol.
//!
//! A program is started anew for each step, so it keeps no state, and a crash costs only that step.

mod call;
mod exec;
mod handler;
mod manifest;
#[cfg(feature = "odps")]
mod odps;
mod reader;
mod rows;
mod transcript;
mod writer;

use std::path::Path;
use std::sync::Arc;

use datax_arrow_engine::{JobContext, Registry, Result, Role};
use serde_json::Value as Json;

use self::call::Program;
use self::manifest::Manifest;

/// Adds the handler `exec`, and the built-in plugins that are programs.
pub fn register(registry: &mut Registry) {
    #[cfg(feature = "odps")]
    odps::register(registry);
    registry.handler(
        "exec",
        "Runs a program with the report on its standard input",
        exec::Exec::new,
    );
}

/// Adds the plugins in the folders `reader`, `writer` and `handler` of `folder`.
///
/// DataX's own, which are Java, are passed over. A broken one fails only the jobs that name it.
pub fn register_folder(registry: &mut Registry, folder: &Path) {
    for role in [Role::Reader, Role::Writer, Role::Handler] {
        for (name, manifest) in Manifest::find_all(folder, role) {
            add(registry, role, &name, manifest);
        }
    }
}

fn add(registry: &mut Registry, role: Role, name: &str, manifest: Result<Manifest>) {
    let manifest = manifest.map(Arc::new);
    let (summary, parameters) = match &manifest {
        Ok(manifest) => (manifest.description.clone(), manifest.parameters.clone()),
        Err(error) => (format!("Cannot be used: {}", error.message()), None),
    };
    let program = move |parameter: Json| Program::new(manifest.clone()?, parameter);
    match role {
        Role::Reader => registry.reader(name, &summary, move |parameter, _: &JobContext| {
            program(parameter).map(reader::ProgramReader::new)
        }),
        Role::Writer => registry.writer(name, &summary, move |parameter, _: &JobContext| {
            program(parameter).map(writer::ProgramWriter)
        }),
        _ => registry.handler(name, &summary, move |parameter, _: &JobContext| {
            program(parameter).map(handler::ProgramHandler)
        }),
    }
    parameters.into_iter().for_each(|schema| registry.describe(role, name, schema));
}
