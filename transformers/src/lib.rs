//! Transformers for datax-arrow, as DataFusion expressions that run on whole batches.
//!
//! DataX's `dx_*` set, `sql` and the Groovy that can be translated all compile to one kind of
//! program, once, before any row moves.

mod decimal;
mod dx;
mod function;
mod groovy;
mod java_regex;
mod json;
mod program;
mod sql;
mod types;

use std::sync::Arc;

pub use datafusion_expr;
use datafusion_expr::ScalarUDF;
use datax_arrow_engine::{Error, Registry, Result};

/// Adds the transformers. Queries can call `functions` too, which replace any of the same name.
pub fn register(registry: &mut Registry, functions: Vec<ScalarUDF>) {
    let functions: Arc<[ScalarUDF]> = functions.into();
    registry.transformer(
        "sql",
        "Adds, drops, changes and filters columns with one SELECT",
        move |params, _| sql::Sql::new(params, functions.clone()),
    );
    registry.transformer(
        "dx_groovy",
        "Runs the common kinds of Groovy script, without a JVM",
        groovy::Groovy::new,
    );
    registry.transformer(
        "types",
        "Gives columns other types, and changes no value",
        types::Types::new,
    );
    dx::register(registry);
}

/// Parsers and planners recurse once for each operator of a chain. The caps on a text's size keep
/// that within this stack, of which only the part that is used takes memory.
fn with_deep_stack<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(256 << 20).spawn_scoped(scope, work);
        thread.map_err(Error::new)?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
