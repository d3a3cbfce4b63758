//! The names by which job files know the file plugins. Each maps its keys onto a place and a format.

use datax_arrow_engine::Registry;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::format::parquet::{ParquetRead, ParquetWrite};
use crate::format::text_reader::TextReader;
use crate::format::text_writer::TextWriter;
use crate::reader::FileReader;
use crate::writer::FileWriter;

/// Adds the file readers and writers.
pub fn register(registry: &mut Registry) {
    registry.reader(
        "txtfilereader",
        "Reads CSV and other delimited text",
        |(sources, text), job| FileReader::new(sources, TextReader::new(text, job)?),
    );
    registry.writer(
        "txtfilewriter",
        "Writes delimited text, CSV or INSERT statements",
        |(target, text, IgnoredSuffix { .. }), _| FileWriter::new(target, TextWriter::new(text)?),
    );
    registry.reader("parquetreader", "Reads Parquet files", |(sources, parquet), _| {
        FileReader::new(sources, ParquetRead::new(parquet))
    });
    registry.writer("parquetwriter", "Writes Parquet files", |(target, parquet), _| {
        FileWriter::new(target, ParquetWrite::new(parquet))
    });
}

#[derive(Deserialize, JsonSchema)]
struct IgnoredSuffix {
    /// Has no effect, as in DataX.
    #[serde(rename = "suffix")]
    _suffix: Option<String>,
}
