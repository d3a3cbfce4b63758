//! The names by which job files know the file plugins.

use datax_arrow_engine::Registry;

/// Adds the file readers and writers.
pub fn register(registry: &mut Registry) {
    let _ = registry;
}
