//! The keys of `hivetablewriter`, and the table and the files that follow from them.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use datax_arrow_engine::{Error, JobContext, Result, Tag, Want, Wants, Writer, suggest};
use datax_arrow_file::{FileType, FileWriter, HiveFormat, WriteMode};
use datax_arrow_formats::output::natural_type;
use schemars::JsonSchema;
use serde::Deserialize;

use super::place::Place;
use super::shape::Shape;
use super::table_format::TableFormat;
use super::{hdfs, types};
use crate::locations::without_file_scheme;
use crate::metastore::HiveColumn;

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct TableParams {
    /// What becomes of the rows that are there. `truncate` is `overwrite`, but refuses to drop a partition.
    pub write_mode: WriteMode,
    /// The format of a new table: `parquet` by default, `orc` or `text`.
    file_type: Option<String>,
    /// The columns that a new table is partitioned by.
    partition_by: Vec<String>,
    /// The folder of a new table, if not the one that Hive would choose.
    pub location: Option<String>,
    /// Whether values may be rounded or cut to fit their columns.
    round: bool,
}

impl TableParams {
    /// The writer of the files, the table with whether it is new, and the types that those want.
    pub fn init(
        &self,
        place: &Place,
        offered: &SchemaRef,
        job: &JobContext,
    ) -> Result<(FileWriter, (Shape, bool), Wants)> {
        let (shape, is_new) = self.shape(place, Some(offered), job)?;
        let (format, all) =
            (TableFormat::new(&shape)?, [&shape.columns[..], &shape.partition_keys].concat());
        let (mut fields, mut wants) = (Vec::<Field>::new(), Vec::new());
        for own in offered.fields() {
            let at = position(&all, own.name())?;
            let field = format
                .schema
                .fields()
                .get(at)
                .map_or_else(|| types::field(&all[at]), |it| Ok(Field::clone(it)))?;
            if fields.contains(&field) {
                return Err(Error::new(format!("two columns are named `{}`", field.name()))
                    .help("give each a name of its own"));
            }
            wants.push(self.want(own, &field)?);
            fields.push(field);
        }
        let mut files = self.files(place, &shape, format, job)?;
        files.init(&Arc::new(Schema::new(Fields::from(fields))), job)?;
        Ok((files, (shape, is_new), Wants::new(wants)))
    }

    /// A writer that can only commit and clear up.
    pub fn without_columns(&self, place: &Place, job: &JobContext) -> Result<FileWriter> {
        let (shape, _) = self.shape(place, None, job)?;
        self.files(place, &shape, TableFormat::new(&shape)?, job)
    }

    fn partition_names(&self) -> Vec<String> {
        self.partition_by
            .iter()
            .flat_map(|names| names.split(','))
            .map(|name| name.trim().to_lowercase())
            .collect()
    }

    /// The table as it is, or else as the `offered` columns will make it, and whether it is new.
    fn shape(
        &self,
        place: &Place,
        offered: Option<&SchemaRef>,
        job: &JobContext,
    ) -> Result<(Shape, bool)> {
        let keys = self.partition_names();
        if let Some(table) = place.load(job)? {
            let shape = Shape::of(&table)?;
            let own: Vec<&str> =
                shape.partition_keys.iter().map(|(name, _)| name.as_str()).collect();
            if !keys.is_empty() && keys != own {
                return Err(Error::new(format!("{place} is partitioned by ({})", own.join(", ")))
                    .key("partitionBy")
                    .help("leave it out"));
            }
            return Ok((shape, false));
        }
        let format = HiveFormat::new(FileType::parse(
            self.file_type.as_deref().or(Some("parquet")),
            "fileType",
        )?);
        let column = |field: &Arc<Field>| {
            let data_type = Some(natural_type(field))
                .filter(|it| !it.is_nested() || format.file_type != FileType::Text);
            (field.name().to_lowercase(), types::spell(&data_type.unwrap_or(DataType::Utf8)))
        };
        let mut columns: Vec<HiveColumn> =
            offered.iter().flat_map(|it| it.fields()).map(column).collect();
        let mut partition_keys = Vec::new();
        for key in keys {
            let at = offered
                .map(|_| position(&columns, &key).map_err(|error| error.key("partitionBy")))
                .transpose()?;
            partition_keys.push(at.map_or((key, "string".to_owned()), |at| columns.remove(at)));
        }
        let location = match &self.location {
            Some(location) => hdfs::url_of(&place.locations.address(location, job)?),
            None => place.metastore.location_of_new(&place.database, &place.name, None, job)?,
        };
        Ok((Shape { location, format, columns, partition_keys }, true))
    }

    fn files(
        &self,
        place: &Place,
        shape: &Shape,
        format: TableFormat,
        job: &JobContext,
    ) -> Result<FileWriter> {
        let mode = match self.write_mode {
            // The folder alone does not show whether the table has rows.
            WriteMode::NonConflict => WriteMode::Append,
            WriteMode::Truncate => WriteMode::Overwrite,
            WriteMode::OverwritePartitions if shape.partition_keys.is_empty() => {
                return Err(Error::new(format!("{place} has no partitions to overwrite"))
                    .key("writeMode")
                    .help("use `overwrite`"));
            }
            other => other,
        };
        let ending = match shape.format.file_type {
            FileType::Parquet => ".parquet",
            FileType::Orc => ".orc",
            FileType::Text => "",
        };
        let keys = shape.partition_keys.iter().map(|(name, _)| name.clone()).collect();
        let folder = (without_file_scheme(&shape.location), &place.locations.storage);
        FileWriter::of_table(folder, (mode, keys), (Box::new(format), ending), job)
    }

    fn want(&self, offered: &Field, column: &Field) -> Result<Want> {
        let (own, to) = (natural_type(offered), column.data_type().clone());
        // DataX's `double` is text that stands for one.
        let is_double = Tag::of(offered) == Some(Tag::Number) && to == DataType::Float64;
        if !own.is_nested() || !to.is_nested() {
            return Ok(if self.round || is_double { Want::Type(to) } else { Want::Exactly(to) });
        }
        match types::lost_member(&own, &to) {
            Some(name) => {
                Err(Error::new(format!("`{}` has no member `{name}` in the table", column.name()))
                    .help("add it there"))
            }
            None => Ok(Want::Type(own)),
        }
    }
}

fn position(columns: &[HiveColumn], name: &str) -> Result<usize> {
    columns.iter().position(|(known, _)| *known == name.to_lowercase()).ok_or_else(|| {
        Error::new(format!("the table has no column `{name}`"))
            .help(suggest(name, columns.iter().map(|it| it.0.as_str())))
    })
}
