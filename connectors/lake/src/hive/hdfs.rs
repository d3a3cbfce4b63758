//! The table that the files of an `hdfswriter` job belong to.

use arrow::datatypes::{DataType, SchemaRef};
use datax_arrow_engine::{Error, JobContext, Result, Wants};
use datax_arrow_file::{FileType, FileWriter, HiveFormat, parse_folder};
use datax_arrow_formats::output::portable;
use datax_arrow_store::{Address, split_path};
use schemars::JsonSchema;
use serde::Deserialize;

use super::place::Place;
use super::shape::Shape;
use super::types;
use crate::metastore::HiveColumn;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct TableKey {
    /// The table that `path` belongs to, as `hive://host:9083/database?table=name`. The commit makes
    /// it if it is missing, and registers the partitions.
    pub hive_table: Option<String>,
}

/// As a metastore takes it, which would look for a bare path on its own file system.
pub(super) fn url_of(Address { store, path }: &Address) -> String {
    if store.is_local() { format!("file://{}", store.real_path(path)) } else { store.display(path) }
}

/// The table's folder, and the partition below it that `folder` is.
pub(super) fn table_folder(folder: &Address) -> (String, String) {
    let whole = url_of(folder);
    let mut root = whole.trim_end_matches('/');
    while parse_folder(split_path(root).1).is_some() {
        root = split_path(root).0;
    }
    (root.to_owned(), whole[root.len()..].trim_matches('/').to_owned())
}

/// The table as it is, or as `files` will make it. Fails if it would not read them as they are meant.
pub(super) fn shape(
    place: &Place,
    (files, format): (&FileWriter, &HiveFormat),
    (offered, wants): (&SchemaRef, &Wants),
    job: &JobContext,
) -> Result<(Shape, bool)> {
    let column = |(at, name): &(usize, &str)| {
        let data_type = wants.columns[*at].data_type().unwrap_or(offered.field(*at).data_type());
        let is_text = data_type.is_nested() && format.file_type == FileType::Text;
        (
            name.to_lowercase(),
            types::spell(&if is_text { DataType::Utf8 } else { portable(data_type) }),
        )
    };
    let ([stored, keys], (location, partition)) = (files.columns(), table_folder(files.folder()));
    let in_path = partition
        .split('/')
        .filter_map(parse_folder)
        .map(|(key, _)| (key.to_lowercase(), "string".to_owned()));
    let own = Shape {
        location,
        format: format.clone(),
        columns: stored.iter().map(column).collect(),
        partition_keys: in_path.chain(keys.iter().map(column)).collect(),
    };
    if format.file_type == FileType::Text
        && !(format.delimiter.len() == 1 && format.delimiter.is_ascii())
    {
        return Err(Error::new("Hive's delimiter is one ASCII character").key("fieldDelimiter"));
    }
    let Some(table) = place.load(job)?.as_ref().map(Shape::of).transpose()? else {
        return Ok((own, true));
    };
    let names = |columns: &[HiveColumn]| {
        Vec::from_iter(columns.iter().map(|(name, _)| name.as_str())).join(", ")
    };
    let real = |url| place.locations.address(url, job).map(|it| it.store.real_path(&it.path));
    let misfit = |(own, other): (&HiveColumn, &HiveColumn)| -> Option<String> {
        let is_same_type =
            types::field(other).is_ok_and(|field| types::spell(field.data_type()) == own.1);
        // Parquet goes by names, and text has no types of its own.
        let fits = (own.0 == other.0 || format.file_type != FileType::Parquet)
            && (is_same_type || (format.file_type == FileType::Text && own.1 == "string"));
        (!fits).then(|| {
            format!("has `{} {}` where the job has `{} {}`", other.0, other.1, own.0, own.1)
        })
    };
    let difference = match () {
        () if real(&table.location)? != real(&own.location)? => {
            format!("lies in {}", table.location)
        }
        () if table.format != own.format => "has another format, delimiter or null".to_owned(),
        () if names(&table.partition_keys) != names(&own.partition_keys) => {
            format!("is partitioned by ({})", names(&table.partition_keys))
        }
        () if table.columns.len() < own.columns.len() => {
            format!("has only the columns {}", names(&table.columns))
        }
        () if let Some(misfit) = own.columns.iter().zip(&table.columns).find_map(misfit) => misfit,
        () => return Ok((table, false)),
    };
    Err(Error::new(format!("{place} {difference}"))
        .key("hiveTable")
        .help("make `path`, `fileType` and `column` agree with the table"))
}
