//! An end of `copy` that is a file or a folder, whose name gives its format.

use std::path::Path;

use datax_arrow_engine::{Error, Result, Table};
use serde_json::{Value, json};

use super::args::Mode;

const BACKUP_ENDINGS: [&str; 5] = ["~", ".bak", ".orig", ".old", ".tmp"];

enum Format {
    Parquet,
    Orc,
    Excel,
    Json { is_lines: bool, compress: Option<&'static str> },
    Text { delimiter: Option<&'static str>, compress: Option<&'static str> },
}

impl Format {
    fn of(path: &str) -> Option<Self> {
        let lower = path.to_lowercase();
        let codecs = [(".gz", "gzip"), (".bz2", "bzip2"), (".zip", "zip"), (".zst", "zstd")];
        let compressed =
            codecs.iter().find_map(|(ending, codec)| Some((lower.strip_suffix(ending)?, *codec)));
        let (rest, compress) =
            compressed.map_or((lower.as_str(), None), |(rest, codec)| (rest, Some(codec)));
        match rest.rsplit_once('.').map(|(_, ending)| ending) {
            Some("parquet" | "parq" | "pq") if compress.is_none() => Some(Self::Parquet),
            Some("orc") if compress.is_none() => Some(Self::Orc),
            Some("xlsx" | "xlsm" | "xls") if compress.is_none() => Some(Self::Excel),
            Some("jsonl" | "ndjson") => Some(Self::Json { is_lines: true, compress }),
            Some("json") => Some(Self::Json { is_lines: false, compress }),
            Some("tsv" | "tab") => Some(Self::Text { delimiter: Some("\t"), compress }),
            Some("csv" | "txt") => Some(Self::Text { delimiter: None, compress }),
            _ => compress.map(|_| Self::Text { delimiter: None, compress }),
        }
    }
}

fn unknown_format(path: &str) -> Error {
    let error = Error::new(format!("the ending of {path} does not tell its format"));
    if [".db", ".sqlite", ".sqlite3"].iter().any(|ending| path.to_lowercase().ends_with(ending)) {
        return error.help(format!("if it is an SQLite database, write `sqlite://{path}`"));
    }
    error.help(
        "use .csv, .tsv, .jsonl (each also as .gz, .bz2, .zip or .zst), .parquet, .orc or .xlsx, \
         or end a folder of Parquet files with `/`; `datax-arrow template` starts any other job",
    )
}

pub fn is_folder(path: &str) -> bool {
    path.ends_with('/') || path.ends_with(Table::PLACEHOLDER) || Path::new(path).is_dir()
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

pub fn reader(source: &str) -> Result<(&'static str, Value)> {
    let format = if is_folder(source) { Some(format_in(source)?) } else { Format::of(source) };
    Ok(match format.ok_or_else(|| unknown_format(source))? {
        Format::Parquet => ("parquetreader", json!({"path": [source]})),
        Format::Orc => ("orcreader", json!({"path": [source]})),
        Format::Excel => ("excelreader", json!({"path": [source], "header": true})),
        Format::Json { is_lines, .. } => {
            ("jsonfilereader", json!({"path": [source], "singleLine": is_lines}))
        }
        Format::Text { delimiter, compress } => {
            ("txtfilereader", with_text_options(json!({"path": [source]}), delimiter, compress))
        }
    })
}

/// A folder holds Parquet files unless the names in it say otherwise.
fn format_in(folder: &str) -> Result<Format> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<_> =
        entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort();
    let mut visible = names.iter().filter(|name| !name.starts_with(['.', '_']));
    let is_partition = |name: &&String| name.contains('=') && Path::new(folder).join(name).is_dir();
    if let Some(partition) = names.iter().find(is_partition) {
        return format_in(&Path::new(folder).join(partition).to_string_lossy());
    }
    let format = visible.find_map(|name| Format::of(name)).unwrap_or(Format::Parquet);
    let reads_hidden_files = matches!(format, Format::Text { .. });
    let is_copy = |name: &&String| {
        let is_hidden_data = name.starts_with('.') && Format::of(name).is_some();
        let is_backup = BACKUP_ENDINGS.iter().any(|ending| name.to_lowercase().ends_with(ending));
        if name.starts_with('.') { reads_hidden_files && is_hidden_data } else { is_backup }
    };
    match names.iter().find(is_copy) {
        Some(name) => {
            Err(Error::new(format!("{name} in {folder} may be data, or a copy of other data"))
                .help("move it away, or choose the files with a pattern such as `orders*.csv`"))
        }
        None => Ok(format),
    }
}

pub fn writer(target: &str, mode: Option<Mode>) -> Result<(&'static str, Value)> {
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
    if is_folder {
        let parameter = json!({"path": target, "writeMode": write_mode, "matchFiles": "format"});
        return Ok(("parquetwriter", parameter));
    }
    if target.contains('*') {
        return Err(Error::new(format!("{target} is a pattern, and no name for a file"))
            .help("name one file, or a folder with `/` at its end"));
    }
    let (folder, name) =
        target.rfind('/').map_or((".", target), |slash| target.split_at(slash + 1));
    let mut parameter =
        json!({"path": folder, "fileName": name, "singleFile": true, "writeMode": write_mode});
    Ok(match Format::of(target).ok_or_else(|| unknown_format(target))? {
        Format::Parquet => ("parquetwriter", parameter),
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
