//! The names by which job files know the file plugins.

mod txtfilereader;
mod txtfilewriter;

use datax_arrow_engine::Registry;

use crate::reader::FileReader;
use crate::writer::FileWriter;

/// Adds the file readers and writers.
pub fn register(registry: &mut Registry) {
    registry.reader::<FileReader<txtfilereader::TxtFileReader>>(
        "txtfilereader",
        "CSV and other delimited text",
    );
    registry.writer::<FileWriter<txtfilewriter::TxtFileWriter>>(
        "txtfilewriter",
        "Delimited text, CSV or INSERT statements",
    );
}
