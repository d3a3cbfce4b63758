//! The names by which job files know the file plugins.

mod txtfilewriter;

use datax_arrow_engine::Registry;

use crate::writer::FileWriter;

/// Adds the file readers and writers.
pub fn register(registry: &mut Registry) {
    registry.writer::<FileWriter<txtfilewriter::TxtFileWriter>>(
        "txtfilewriter",
        "Delimited text, CSV or INSERT statements",
    );
}
