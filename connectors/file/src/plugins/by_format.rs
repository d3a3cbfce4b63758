//! The plugins that are named after a format. Their `path` may be on any store.

use datax_arrow_engine::{JobContext, Registry, Result};
use datax_arrow_formats::batch_files::{BatchRead, BatchWrite, Container};
use datax_arrow_formats::excel::ExcelRead;
use datax_arrow_formats::json::{JsonRead, JsonWrite, JsonWriteOptions};
use datax_arrow_formats::orc::{OrcRead, OrcWrite};
use datax_arrow_formats::parquet::{ParquetRead, ParquetWrite};
use datax_arrow_formats::text_reader::TextReader;
use datax_arrow_formats::text_writer::TextWriter;
use datax_arrow_formats::{ReadFormat, WriteFormat};
use datax_arrow_store::Storage;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::reader::{Choice, FileReader, Sources};
use crate::writer::{FileWriter, Layout, MatchFiles, Names, Target};

pub(super) fn register(registry: &mut Registry) {
    registry.reader("txtfilereader", "Reads CSV and other delimited text", |(paths, text), job| {
        reader(paths, TextReader::new(text, job)?, job)
    });
    registry.reader("parquetreader", "Reads Parquet files", |(paths, selection, options), job| {
        reader(paths, ParquetRead::new(selection, options), job)
    });
    registry.reader("orcreader", "Reads ORC files", |(paths, selection, options), job| {
        reader(paths, OrcRead::new(selection, options), job)
    });
    registry.reader(
        "jsonfilereader",
        "Reads JSON Lines and JSON documents",
        |(paths, json), job| reader(paths, JsonRead::new(json), job),
    );
    registry.reader("excelreader", "Reads a sheet of Excel workbooks", |(paths, excel), job| {
        reader(paths, ExcelRead::new(excel), job)
    });

    registry.reader(
        "arrowreader",
        "Reads Arrow IPC files and streams",
        |(paths, selection), job| reader(paths, BatchRead::new(Container::Arrow, selection), job),
    );
    registry.reader("avroreader", "Reads Avro files", |(paths, selection), job| {
        reader(paths, BatchRead::new(Container::Avro, selection), job)
    });

    registry.writer("arrowwriter", "Writes Arrow IPC files", |(place, columns), job| {
        writer(place, BatchWrite::new(Container::Arrow, columns), ".arrow", job)
    });
    registry.writer("avrowriter", "Writes Avro files", |(place, columns), job| {
        writer(place, BatchWrite::new(Container::Avro, columns), ".avro", job)
    });
    registry.writer(
        "txtfilewriter",
        "Writes delimited text, CSV or INSERT statements",
        |(place, text, IgnoredSuffix { .. }), job| writer(place, TextWriter::new(text)?, "", job),
    );
    registry.writer(
        "parquetwriter",
        "Writes Parquet files",
        |(place, options, columns, OldFiles { match_files }), job| {
            let mut target = target(place, ".parquet")?;
            target.names.matching = match_files;
            if match_files == MatchFiles::Format && target.names.is_default {
                target.names.old_start.clear();
            }
            FileWriter::new(target, Box::new(ParquetWrite::new(options, columns)), job)
        },
    );
    registry.writer("orcwriter", "Writes ORC files", |(place, options, columns), job| {
        writer(place, OrcWrite::new(options, columns), ".orc", job)
    });
    registry.writer(
        "jsonfilewriter",
        "Writes JSON Lines",
        |(place, options, columns): (_, JsonWriteOptions, _), job| {
            let ending = format!(".jsonl{}", options.compress.extension());
            writer(place, JsonWrite::new(options, columns), &ending, job)
        },
    );
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Paths {
    /// Files, folders, or patterns with `*` and `?`, as local paths or URLs. Folders are read with
    /// all that is below them.
    path: Vec<String>,
    /// How to reach the store that a URL names.
    #[serde(default)]
    storage: Storage,
    /// Whether the job succeeds, with no rows, if there is no file.
    #[serde(default)]
    success_on_no_file: bool,
}

fn reader(
    (paths, choice): (Paths, Choice),
    format: impl ReadFormat + 'static,
    job: &JobContext,
) -> Result<FileReader> {
    let Paths { path, storage, success_on_no_file } = paths;
    FileReader::new(
        Sources::new("path", path, storage, success_on_no_file, choice),
        Box::new(format),
        job,
    )
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Folder {
    /// The folder that gets the files, as a local path or a URL. It is created if it is missing.
    path: String,
    /// What the names of the files start with. By default, `part`.
    file_name: Option<String>,
    /// How to reach the store that a URL names.
    #[serde(default)]
    storage: Storage,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct OldFiles {
    /// Which of the files that are there count as the target's.
    #[serde(default)]
    match_files: MatchFiles,
}

fn target((folder, layout): (Folder, Layout), ending: &str) -> Result<Target> {
    let Folder { path, file_name, storage } = folder;
    let names = Names::new(file_name.as_deref().unwrap_or("part"), ending)?;
    let names = Names { is_default: file_name.is_none(), ..names };
    Ok(Target { folder: path, key: "path", storage, names, layout })
}

fn writer(
    place: (Folder, Layout),
    format: impl WriteFormat + 'static,
    ending: &str,
    job: &JobContext,
) -> Result<FileWriter> {
    FileWriter::new(target(place, ending)?, Box::new(format), job)
}

#[derive(Deserialize, JsonSchema)]
struct IgnoredSuffix {
    /// Has no effect, as in DataX.
    #[serde(rename = "suffix")]
    _suffix: Option<String>,
}
