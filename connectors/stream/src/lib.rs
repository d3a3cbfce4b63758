//! `streamreader` and `streamwriter`: rows from nowhere and rows to the terminal, for trying jobs.

mod generator;
mod reader;
mod writer;

use datax_arrow_engine::Registry;

/// Adds the two plugins.
pub fn register(registry: &mut Registry) {
    registry.reader("streamreader", "Generates constant or random rows", reader::StreamReader::new);
    registry.writer("streamwriter", "Prints rows, or only counts them", writer::StreamWriter::new);
}
