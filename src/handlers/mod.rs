//! The built-in handlers.

mod exec;

use datax_arrow_engine::Registry;

pub(crate) fn register(registry: &mut Registry) {
    registry.handler(
        "exec",
        "Runs a program with the report on its standard input",
        exec::Exec::new,
    );
}
