//! The names by which job files know the file plugins.

mod parquetreader;
mod parquetwriter;
mod txtfilereader;
mod txtfilewriter;

use datax_arrow_engine::Registry;

use crate::reader::FileReader;
use crate::writer::FileWriter;

/// Adds the file readers and writers.
pub fn register(registry: &mut Registry) {
    registry.reader::<FileReader<parquetreader::ParquetReader>>("parquetreader", "Parquet files");
    registry.writer::<FileWriter<parquetwriter::ParquetWriter>>("parquetwriter", "Parquet files");
    registry.reader::<FileReader<txtfilereader::TxtFileReader>>(
        "txtfilereader",
        "CSV and other delimited text",
    );
    registry.writer::<FileWriter<txtfilewriter::TxtFileWriter>>(
        "txtfilewriter",
        "Delimited text, CSV or INSERT statements",
    );
}
