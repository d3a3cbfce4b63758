//! How the files of partitions that are alike become a table's columns.

use arrow::datatypes::DataType;
use datax_arrow_engine::{DeclaredType, Error, JobContext, Result, Want, Wants};
use datax_arrow_file::{FileType, HiveFormat, StoredFile};
use datax_arrow_formats::column::{ColumnEntry, ColumnSource};
use datax_arrow_formats::orc::{OrcRead, OrcReadOptions};
use datax_arrow_formats::parquet::{ParquetRead, ParquetReadOptions};
use datax_arrow_formats::select::Selection;
use datax_arrow_formats::text_reader::{TextOptions, TextReader};
use datax_arrow_formats::{ReadFormat, SourceFile};
use serde_json::json;

use super::format::{format_of, setting};
use super::types;
use crate::metastore::{Descriptor, HiveColumn, HiveTable};

pub(super) struct Decoding {
    pub format: Box<dyn ReadFormat>,
    /// For each column that the job reads, its position among the format's. The others are null.
    pub positions: Vec<Option<usize>>,
}

impl Decoding {
    /// One for each kind of `partitions`, and the position of each partition's.
    pub fn of_each<'a>(
        table: &HiveTable,
        partitions: impl Iterator<Item = (&'a Descriptor, &'a [StoredFile])>,
        wanted: &[HiveColumn],
        job: &JobContext,
    ) -> Result<(Vec<Self>, Vec<usize>)> {
        let (mut kinds, mut positions) =
            (Vec::<(_, &Descriptor, Vec<&dyn SourceFile>)>::new(), Vec::new());
        for (descriptor, files) in partitions {
            let kind = (format_of(table, descriptor)?, descriptor.columns());
            let at = kinds.iter().position(|(known, ..)| *known == kind).unwrap_or_else(|| {
                kinds.push((kind, descriptor, Vec::new()));
                kinds.len() - 1
            });
            kinds[at].2.extend(files.iter().map(StoredFile::as_source));
            positions.push(at);
        }
        let decodings = kinds.iter().map(|((format, _), descriptor, files)| {
            Self::new((table, descriptor, format), files, wanted, job)
        });
        Ok((decodings.collect::<Result<_>>()?, positions))
    }

    fn new(
        (table, descriptor, hive): (&HiveTable, &Descriptor, &HiveFormat),
        files: &[&dyn SourceFile],
        wanted: &[HiveColumn],
        job: &JobContext,
    ) -> Result<Self> {
        let make = |entries| format(table, descriptor, hive, entries, job);
        let mut stored: Vec<String> = Vec::new();
        if hive.file_type != FileType::Text {
            stored.extend(
                make(vec![ColumnEntry::ALL])?
                    .schema(files, job)?
                    .fields()
                    .iter()
                    .map(|it| it.name().to_lowercase()),
            );
        }
        let (columns, width) = (table.descriptor().columns(), descriptor.columns().len());
        // Old ORC files name their columns `_col0`, `_col1` and so on.
        let is_positional = stored.iter().all(|name| name.starts_with("_col"));
        if !is_positional && columns.iter().all(|(name, _)| !stored.contains(name)) {
            return Err(Error::new(format!("{} has none of the table's columns", files[0].name()))
                .help("check the table's location"));
        }
        let (mut entries, mut positions) = (Vec::new(), Vec::new());
        for column @ (name, _) in wanted {
            let from = match columns.iter().position(|it| it == column) {
                Some(at)
                    if is_positional
                        && at < if stored.is_empty() { width } else { stored.len() } =>
                {
                    Some(ColumnSource::Index(at))
                }
                Some(_) if stored.contains(name) => Some(ColumnSource::Name(name.clone())),
                _ => None,
            };
            positions.push(from.is_some().then_some(entries.len()));
            let declared = (hive.file_type == FileType::Text && from.is_some())
                .then(|| declared(column))
                .transpose()?;
            entries.extend(from.map(|from| ColumnEntry { from, declared, ..ColumnEntry::ALL }));
        }
        // The rows have to be counted even if none of their columns is read.
        if entries.is_empty() {
            entries.push(ColumnEntry { from: ColumnSource::Index(0), ..ColumnEntry::ALL });
        }
        let mut format = make(entries)?;
        let offered = format.schema(files, job)?;
        let wants = Wants::all(&offered, Want::Any);
        format.negotiate(offered, &wants)?;
        Ok(Self { format, positions })
    }
}

fn declared(column: &HiveColumn) -> Result<DeclaredType> {
    match types::field(column)?.data_type() {
        DataType::Timestamp(..) => Ok(DeclaredType::Timestamp),
        other if other.is_nested() || *other == DataType::Binary => Err(Error::new(format!(
            "`{}` is a {}, which is not read from text",
            column.0, column.1
        ))
        .help("list the other columns in `column`")),
        other => Ok(DeclaredType::Exact(other.clone())),
    }
}

fn format(
    table: &HiveTable,
    descriptor: &Descriptor,
    hive: &HiveFormat,
    entries: Vec<ColumnEntry>,
    job: &JobContext,
) -> Result<Box<dyn ReadFormat>> {
    let count =
        |key| setting(table, descriptor, key).and_then(|text| text.parse().ok()).unwrap_or(0usize);
    Ok(match hive.file_type {
        FileType::Orc => Box::new(OrcRead::new(Selection::new(entries), OrcReadOptions::default())),
        FileType::Parquet => {
            Box::new(ParquetRead::new(Selection::new(entries), ParquetReadOptions::default()))
        }
        FileType::Text => {
            let options = json!({
                "fieldDelimiter": hive.delimiter.replace('\\', r"\x5c"),
                "nullFormat": hive.null,
                "encoding": setting(table, descriptor, "serialization.encoding"),
                "skipHeader": false,
                "skipRows": count("skip.header.line.count"),
                "skipFooter": count("skip.footer.line.count"),
                "csvReaderConfig": {"skipEmptyRecords": false},
            });
            let mut options: TextOptions = serde_json::from_value(options).map_err(Error::new)?;
            (options.column, options.is_hive) = (entries, true);
            Box::new(TextReader::new(options, job)?)
        }
    })
}
