//! The classes and settings by which a metastore names the format of files.

use datax_arrow_engine::{Error, Result};
use datax_arrow_file::{FileType, HiveFormat};

use crate::metastore::{Descriptor, HiveColumn, HiveTable};

/// The input format, the output format and the SerDe.
fn classes(file_type: FileType) -> [&'static str; 3] {
    match file_type {
        FileType::Text => [
            "org.apache.hadoop.mapred.TextInputFormat",
            "org.apache.hadoop.hive.ql.io.HiveIgnoreKeyTextOutputFormat",
            "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe",
        ],
        FileType::Orc => [
            "org.apache.hadoop.hive.ql.io.orc.OrcInputFormat",
            "org.apache.hadoop.hive.ql.io.orc.OrcOutputFormat",
            "org.apache.hadoop.hive.ql.io.orc.OrcSerde",
        ],
        FileType::Parquet => [
            "org.apache.hadoop.hive.ql.io.parquet.MapredParquetInputFormat",
            "org.apache.hadoop.hive.ql.io.parquet.MapredParquetOutputFormat",
            "org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe",
        ],
    }
}

pub(super) fn descriptor(
    format: &HiveFormat,
    columns: Vec<HiveColumn>,
    location: &str,
) -> Descriptor {
    let mut descriptor = Descriptor::new(columns, location, classes(format.file_type));
    if format.file_type == FileType::Text {
        // A delimiter that looks like a number would be taken for the code of a character.
        let code =
            format.delimiter.bytes().next().filter(u8::is_ascii_digit).map(|code| code.to_string());
        let delimiter = code.as_deref().unwrap_or(&format.delimiter);
        descriptor.set_serde_parameters(&[
            ("field.delim", delimiter),
            ("serialization.null.format", &format.null),
        ]);
    }
    descriptor
}

/// A setting of the files of `table`, or of one of its partitions.
pub(super) fn setting<'a>(
    table: &'a HiveTable,
    descriptor: &'a Descriptor,
    key: &str,
) -> Option<&'a str> {
    table.parameter(key).or(descriptor.serde_parameter(key))
}

pub(super) fn format_of(table: &HiveTable, descriptor: &Descriptor) -> Result<HiveFormat> {
    let is_it = |it: &FileType| {
        classes(*it)[0] == descriptor.input_format() && classes(*it)[2] == descriptor.serde()
    };
    let file_type = [FileType::Text, FileType::Orc, FileType::Parquet].into_iter().find(is_it).ok_or_else(|| {
        Error::new(format!("its files are those of {} and {}", descriptor.input_format(), descriptor.serde()))
            .help("only Hive's own text, ORC and Parquet are known; have an engine copy the table to one of those")
    })?;
    let (mut format, setting) = (HiveFormat::new(file_type), |key| setting(table, descriptor, key));
    if file_type != FileType::Text {
        return Ok(format);
    }
    let unknown = ["escape.delim", "serialization.last.column.takes.rest", "timestamp.formats"];
    if let Some(key) = unknown.into_iter().find(|key| setting(key).is_some()) {
        return Err(Error::new(format!(
            "its text has the setting `{key}`, which is not supported"
        ))
        .help("have an engine copy the table to ORC or Parquet"));
    }
    // Hive takes a number for the code of a character, and else only the first one.
    if let Some(text) =
        setting("field.delim").or(setting("serialization.format")).filter(|it| !it.is_empty())
    {
        let code = text.parse::<i8>().map_or(text.as_bytes()[0], |code| code as u8);
        if !code.is_ascii() {
            return Err(Error::new("its delimiter is no ASCII character")
                .help("have an engine copy the table to ORC or Parquet"));
        }
        format.delimiter = char::from(code).to_string();
    }
    format.null = setting("serialization.null.format").map_or(format.null, str::to_owned);
    Ok(format)
}
