//! An end of `copy` that is a file or a folder, whose name gives its format.

use std::io::Read;

use datax_arrow_engine::{Error, Result, Table};
use serde_json::{Value, json};

use super::args::{Mode, SourceArgs};
use super::format::{Format, is_folder};
use super::job::plugin;
use super::streams;

/// Whether `path` names data, where it could also name a job.
pub fn is_data(path: &str) -> bool {
    let name = streams::name(path).unwrap_or_default();
    match Format::of(&name) {
        Some(Format::Json { is_lines: false, compress: None }) => {
            let mut top = Vec::new();
            let file =
                (!streams::is_stream(path)).then(|| std::fs::File::open(path).ok()).flatten();
            let is_read =
                file.is_some_and(|file| file.take(64 << 10).read_to_end(&mut top).is_ok());
            let top = String::from_utf8_lossy(&top);
            let is_job =
                !top.trim_start().starts_with('[') && top.contains("job") && top.contains("reader");
            (is_read && !is_job) || (!is_read && path.contains('*'))
        }
        format => format.is_some() || (is_folder(path) && !streams::is_web_address(path)),
    }
}

/// What follows the first dot of a name, if that tells a format.
pub fn ending(path: &str) -> Option<&str> {
    Format::of(path).and(path.rsplit('/').next()?.split_once('.')).map(|(_, ending)| ending)
}

/// `path` with a place for the name of each table, which by default is a folder of its own.
pub fn with_tables(path: &str) -> Result<String> {
    match path.contains(Table::PLACEHOLDER) {
        true => Ok(path.to_owned()),
        false if is_folder(path) => Ok(format!("{}/{}", path.trim_end_matches('/'), Table::PLACEHOLDER)),
        false => Err(Error::new(format!("{path} cannot stand for many tables"))
            .help("write a folder such as `lake/`, or `exports/@table.csv`; for one table, end its URL with `?table=NAME`")),
    }
}

/// What a table is called that is made from the file at `path`.
pub fn stem(path: &str) -> Result<&str> {
    let stem = path.rsplit('/').next().and_then(|name| name.split('.').next()).unwrap_or_default();
    match stem.is_empty() || stem.contains(['*', '?']) {
        true => {
            Err(Error::new("the target's URL names no table").help("end it with `?table=NAME`"))
        }
        false => Ok(stem),
    }
}

pub fn reader(source: &str, reading: &SourceArgs) -> Result<(&'static str, Value)> {
    let format = match reading.from.as_deref() {
        None if is_folder(source) && !streams::is_web_address(source) => {
            Format::in_folder(source, &plugin(("", json!({})), &reading.read)["parameter"])?
        }
        named => Format::chosen(source, ("--from", named))?,
    };
    let says_header = reading.read.iter().any(|(key, _)| key == "header");
    Ok(match format {
        Format::Arrow => ("arrowreader", json!({"path": [source]})),
        Format::Avro => ("avroreader", json!({"path": [source]})),
        Format::Parquet => ("parquetreader", json!({"path": [source]})),
        Format::Orc => ("orcreader", json!({"path": [source]})),
        Format::Excel => {
            ("excelreader", json!({"path": [source], "header": true, "checkHeader": !says_header}))
        }
        Format::Json { is_lines, .. } => {
            ("jsonfilereader", json!({"path": [source], "singleLine": is_lines}))
        }
        Format::Text { delimiter, compress } => {
            ("txtfilereader", with_text_options(json!({"path": [source]}), delimiter, compress))
        }
    })
}

pub fn writer(
    target: &str,
    mode: Option<Mode>,
    named: Option<&str>,
) -> Result<(&'static str, Value)> {
    let is_folder = target.ends_with('/') || target.ends_with(Table::PLACEHOLDER);
    let write_mode = match mode {
        None => "nonConflict",
        Some(Mode::Append) => "append",
        Some(Mode::OverwriteAll) if is_folder => "overwrite",
        Some(Mode::Overwrite | Mode::OverwriteAll) => "truncate",
        Some(Mode::OverwritePartitions) => "overwritePartitions",
        Some(Mode::Upsert) => {
            let error = Error::new("files have no key to upsert by");
            return Err(error.help("use `--mode append` or `--mode overwrite`"));
        }
    };
    let format = Format::chosen(target, ("--to", named.or(is_folder.then_some("parquet"))))?;
    let mut parameter = if is_folder {
        json!({"path": target, "writeMode": write_mode})
    } else if target.contains('*') {
        return Err(Error::new(format!("{target} is a pattern, and no name for a file"))
            .help("name one file, or a folder with `/` at its end"));
    } else {
        let (folder, name) =
            target.rfind('/').map_or((".", target), |slash| target.split_at(slash + 1));
        json!({"path": folder, "fileName": name, "singleFile": true, "writeMode": write_mode})
    };
    Ok(match format {
        Format::Parquet if is_folder => {
            parameter["matchFiles"] = "format".into();
            ("parquetwriter", parameter)
        }
        Format::Text { .. } if is_folder => {
            return Err(Error::new("`copy` writes delimited text as one file")
                .help("name it, as in `out/orders.csv` or `out/@table.csv`"));
        }
        Format::Parquet => ("parquetwriter", parameter),
        Format::Arrow => ("arrowwriter", parameter),
        Format::Avro => ("avrowriter", parameter),
        Format::Orc => ("orcwriter", parameter),
        Format::Json { compress, .. } => {
            ("jsonfilewriter", with_text_options(parameter, None, compress))
        }
        Format::Excel => {
            return Err(Error::new("Excel files are only read").help("write .csv instead"));
        }
        Format::Text { delimiter, compress } => {
            parameter["fileFormat"] = "csv".into();
            parameter["header"] = true.into();
            parameter["nullFormat"] = "".into();
            parameter["onDelimiter"] = "escape".into();
            parameter["fractions"] = true.into();
            parameter["offsets"] = true.into();
            parameter["quoteText"] = true.into();
            parameter["byteEncoding"] = "hex".into();
            ("txtfilewriter", with_text_options(parameter, delimiter, compress))
        }
    })
}

/// What the name leaves open stays unset, so that the reader can tell when its default is wrong.
fn with_text_options(
    mut parameter: Value,
    delimiter: Option<&str>,
    compress: Option<&str>,
) -> Value {
    for (key, value) in [("fieldDelimiter", delimiter), ("compress", compress)] {
        if let Some(value) = value {
            parameter[key] = value.into();
        }
    }
    parameter
}
