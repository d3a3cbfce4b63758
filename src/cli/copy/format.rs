//! The format of files, by their names.

use std::path::Path;

use datax_arrow_engine::{Error, Job, JobContext, Result, Table};
use datax_arrow_store::{Storage, Stores, join};
use serde_json::{Value, json};

const BACKUP_ENDINGS: [&str; 5] = ["~", ".bak", ".orig", ".old", ".tmp"];
const CODECS: [(&str, &str); 5] =
    [(".gz", "gzip"), (".bz2", "bzip2"), (".zip", "zip"), (".zst", "zstd"), (".xz", "xz")];
const KNOWN: &str = "csv, tsv, jsonl, json (each also with .gz, .bz2, .zip, .zst or .xz), parquet, orc, xlsx, arrow or avro";

pub enum Format {
    Parquet,
    Orc,
    Arrow,
    Avro,
    Excel,
    Json { is_lines: bool, compress: Option<&'static str> },
    Text { delimiter: Option<&'static str>, compress: Option<&'static str> },
}

impl Format {
    pub fn of(path: &str) -> Option<Self> {
        let lower = path.to_lowercase();
        let compressed =
            CODECS.iter().find_map(|(ending, codec)| Some((lower.strip_suffix(ending)?, *codec)));
        let (rest, compress) =
            compressed.map_or((lower.as_str(), None), |(rest, codec)| (rest, Some(codec)));
        match rest.rsplit_once('.').map(|(_, ending)| ending) {
            Some("parquet" | "parq" | "pq") if compress.is_none() => Some(Self::Parquet),
            Some("orc") if compress.is_none() => Some(Self::Orc),
            Some("arrow" | "arrows" | "feather" | "ipc") if compress.is_none() => Some(Self::Arrow),
            Some("avro") if compress.is_none() => Some(Self::Avro),
            Some("xlsx" | "xlsm" | "xls") if compress.is_none() => Some(Self::Excel),
            Some("jsonl" | "ndjson") => Some(Self::Json { is_lines: true, compress }),
            Some("json") => Some(Self::Json { is_lines: false, compress }),
            Some("tsv" | "tab") => Some(Self::Text { delimiter: Some("\t"), compress }),
            Some("csv" | "txt" | "psv") => Some(Self::Text { delimiter: None, compress }),
            _ => compress.map(|_| Self::Text { delimiter: None, compress }),
        }
    }

    /// The format that the user has `named` with the flag, or else that of the file at `path`.
    pub fn chosen(path: &str, (flag, named): (&str, Option<&str>)) -> Result<Self> {
        if let Some(name) = named {
            let unknown =
                || Error::new(format!("there is no format `{name}`")).help(format!("use {KNOWN}"));
            return Self::of(&format!(".{name}")).ok_or_else(unknown);
        }
        Self::of(path).ok_or_else(|| {
            let error = Error::new(format!("the name of {path} does not tell its format"));
            if [".db", ".sqlite", ".sqlite3"].iter().any(|ending| path.to_lowercase().ends_with(ending)) {
                return error.help(format!("if it is an SQLite database, write `sqlite://{path}`"));
            }
            error.help(format!(
                "give `{flag}` with {KNOWN}, or end a folder with `/`; `datax-arrow template` starts any other job"
            ))
        })
    }

    /// A folder holds Parquet files unless the names in it say otherwise. `reader` has its `storage`.
    pub fn in_folder(folder: &str, reader: &Value) -> Result<Self> {
        let mut entries = entries_of(folder, reader).unwrap_or_default();
        entries.sort();
        let is_visible = |name: &str| !name.starts_with(['.', '_']);
        let found = entries
            .iter()
            .filter(|(name, is_folder)| is_visible(name) && !is_folder)
            .find_map(|(name, _)| Self::of(name));
        let below = entries.iter().find(|(name, is_folder)| {
            *is_folder && (name.contains('=') || (found.is_none() && is_visible(name)))
        });
        if let Some((name, _)) = below.filter(|_| folder.matches('/').count() < 64) {
            return Self::in_folder(&join(folder, name), reader);
        }
        let format = found.unwrap_or(Self::Parquet);
        let reads_hidden_files = matches!(format, Self::Text { .. });
        let is_copy = |name: &str| {
            let is_hidden_data = name.starts_with('.') && Self::of(name).is_some();
            let is_backup =
                BACKUP_ENDINGS.iter().any(|ending| name.to_lowercase().ends_with(ending));
            if name.starts_with('.') { reads_hidden_files && is_hidden_data } else { is_backup }
        };
        match entries.iter().find(|(name, _)| is_copy(name)) {
            Some((name, _)) => {
                Err(Error::new(format!("{name} in {folder} may be data, or a copy of other data"))
                    .help("move it away, or choose the files with a pattern such as `orders*.csv`"))
            }
            None => Ok(format),
        }
    }
}

pub fn is_folder(path: &str) -> bool {
    path.ends_with('/') || path.ends_with(Table::PLACEHOLDER) || Path::new(path).is_dir()
}

/// The names in a folder, each with whether it is one too. A failure comes again in the job.
fn entries_of(folder: &str, reader: &Value) -> Result<Vec<(String, bool)>> {
    let storage = reader.get("storage").cloned().unwrap_or(json!({}));
    let storage: Storage = Job::from_json(&json!({"storage": storage}))?.part("storage")?;
    let address = Stores::new(&storage, &JobContext::default())
        .address(folder.trim_end_matches(Table::PLACEHOLDER))?;
    let entries = address.store.list(&[&address.path])?;
    Ok(entries.iter().map(|entry| (entry.name().to_owned(), entry.is_folder)).collect())
}
