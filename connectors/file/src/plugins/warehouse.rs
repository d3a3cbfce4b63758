//! The formats of the plugins that are named after a store, and that a parameter chooses among.

use datax_arrow_engine::{DeclaredType, Error, JobContext, Result, suggest};
use datax_arrow_formats::compression::Compression;
use datax_arrow_formats::orc::{OrcCodec, OrcRead, OrcReadOptions, OrcWrite, OrcWriteOptions};
use datax_arrow_formats::output::{OutputColumn, OutputColumns};
use datax_arrow_formats::parquet::{
    Calendar, Codec, Compatibility, ParquetRead, ParquetReadOptions, ParquetWrite,
    ParquetWriteOptions, columns_of_schema,
};
use datax_arrow_formats::select::Selection;
use datax_arrow_formats::text_reader::{TextOptions, TextReader};
use datax_arrow_formats::timestamps::Timestamps;
use datax_arrow_formats::{ReadFormat, WriteFormat};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub enum FileType {
    Text,
    Orc,
    Parquet,
}

impl FileType {
    /// Reads the value of the parameter `key`. None is text.
    pub fn parse(name: Option<&str>, key: &str) -> Result<Self> {
        let name = name.unwrap_or_default().trim().to_ascii_lowercase();
        let error = Error::new(format!("the format `{name}` is not supported")).key(key);
        match name.as_str() {
            "" | "text" | "csv" | "sql" => Ok(Self::Text),
            "orc" => Ok(Self::Orc),
            "parquet" | "par" => Ok(Self::Parquet),
            "rc" | "seq" => Err(error.help("have Hive copy the table to ORC or text")),
            "binary" => Err(error.help("it copies files, not rows: use the store's own tool")),
            _ => Err(error.help(suggest(&name, ["text", "csv", "orc", "parquet"]))),
        }
    }

    /// Of `text`, ORC and Parquet take only the columns.
    pub(super) fn reader(
        self,
        text: TextOptions,
        parquet: ParquetKeys,
        job: &JobContext,
    ) -> Result<Box<dyn ReadFormat>> {
        let ParquetKeys { timestamps, calendar, parquet_utc_timestamp: int96_is_local, .. } =
            parquet;
        let selection = |mut text: TextOptions| {
            // The name then says where a column is, whatever its index.
            if parquet.support_add_middle_column {
                text.column.iter_mut().for_each(|entry| entry.prefer_name());
            }
            Selection::new(text.column)
        };
        Ok(match self {
            Self::Text => Box::new(TextReader::new(text, job)?),
            Self::Orc => Box::new(OrcRead::new(selection(text), OrcReadOptions { timestamps })),
            Self::Parquet => {
                let options = ParquetReadOptions { timestamps, calendar, int96_is_local };
                Box::new(ParquetRead::new(selection(text), options))
            }
        })
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ParquetKeys {
    /// Whether an INT96 timestamp is a wall clock, and not an instant.
    parquet_utc_timestamp: bool,
    /// What the timestamps of ORC and Parquet's INT96 are read as.
    timestamps: Timestamps,
    /// For Parquet: the calendar of dates before October 1582, if not what each file says.
    calendar: Option<Calendar>,
    /// Whether a column that has both `name` and `index` is found by its name.
    support_add_middle_column: bool,
    /// Accepted for DataX's sake, and ignored: each file has its own.
    #[serde(rename = "parquetSchema")]
    _parquet_schema: Option<String>,
}

/// The columns of a Hive table.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Table {
    /// The name and Hive type of each column, by position. Without it, they are the source's.
    #[schemars(extend("x-sample" = [{"name": "id", "type": "bigint"}]))]
    column: Vec<HiveColumn>,
    /// For Parquet, the text of a schema to use in place of `column`.
    parquet_schema: Option<String>,
    /// Whether an INT96 timestamp holds the job's wall clock, and not an instant.
    parquet_utc_timestamp: bool,
    /// Accepted for DataX's sake, and ignored: a value is always converted by its type.
    #[serde(rename = "useRawDataTransf")]
    _use_raw_data: Option<bool>,
    /// Accepted for DataX's sake, and ignored.
    #[serde(rename = "dataxParquetMode")]
    _parquet_mode: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct HiveColumn {
    /// Its name.
    name: Option<String>,
    /// Its type. That of an array, a map or a struct is the source's.
    #[serde(rename = "type")]
    declared: Option<String>,
    /// The digits of a `decimal` that does not give them.
    precision: Option<u8>,
    /// Its decimal places.
    scale: Option<u8>,
}

/// What a bare `decimal` means to Addax.
pub(super) const WIDEST_DECIMAL: (u8, u8) = (38, 18);

impl Table {
    pub fn columns(&self, bare_decimal: (u8, u8), job: &JobContext) -> Result<OutputColumns> {
        let column = |(index, column): (usize, &HiveColumn)| {
            let HiveColumn { name, declared, precision, scale } = column;
            let lower = declared.as_deref().unwrap_or_default().trim().to_ascii_lowercase();
            let is_assumed = lower == "decimal" && scale.is_none();
            let declared = match lower.split('<').next().unwrap_or_default().trim() {
                "" | "array" | "map" | "struct" => None,
                "decimal" => {
                    let spelt = format!(
                        "decimal({},{})",
                        precision.unwrap_or(bare_decimal.0),
                        scale.unwrap_or(bare_decimal.1)
                    );
                    if precision.or(*scale).is_none() {
                        job.warn(format!(
                            "a bare `decimal` is taken for {spelt}; write the table's own digits"
                        ));
                    }
                    Some(spelt)
                }
                _ => Some(lower),
            };
            let declared = declared.map(|text| text.parse::<DeclaredType>()).transpose();
            let declared = declared.map_err(|error| error.key(format!("column[{index}].type")))?;
            Ok(OutputColumn { name: name.clone(), declared, is_assumed })
        };
        Ok(OutputColumns {
            column: self.column.iter().enumerate().map(column).collect::<Result<_>>()?,
            // The table that the files belong to was made for DataX's text.
            logical_types: Some(false),
        })
    }

    pub fn orc(&self, compress: Compression, job: &JobContext) -> Result<Box<dyn WriteFormat>> {
        let compress = match compress {
            // DataX's ORC files are in zlib, whatever the job says.
            Compression::None | Compression::Gzip | Compression::Deflate => OrcCodec::Zlib,
            Compression::Snappy => OrcCodec::Snappy,
            Compression::Zstd => OrcCodec::Zstd,
            Compression::Lz4 => OrcCodec::Lz4,
            Compression::Bzip2 | Compression::Xz | Compression::Zip => {
                return Err(no_such_codec("ORC"));
            }
        };
        Ok(Box::new(OrcWrite::new(
            OrcWriteOptions { compress },
            self.columns(WIDEST_DECIMAL, job)?,
        )))
    }

    /// With the physical types that Hive expects, unless `parquetSchema` has others.
    pub fn parquet(
        &self,
        compress: Compression,
        bare_decimal: (u8, u8),
        job: &JobContext,
    ) -> Result<Box<dyn WriteFormat>> {
        let compress = match compress {
            Compression::None => Codec::None,
            Compression::Gzip => Codec::Gzip,
            Compression::Snappy => Codec::Snappy,
            Compression::Zstd => Codec::Zstd,
            Compression::Lz4 => Codec::Lz4,
            Compression::Bzip2 | Compression::Xz | Compression::Zip | Compression::Deflate => {
                return Err(no_such_codec("Parquet"));
            }
        };
        let (columns, compatibility) =
            match self.parquet_schema.as_deref().filter(|text| !text.trim().is_empty()) {
                Some(text) => {
                    columns_of_schema(text).map_err(|error| error.key("parquetSchema"))?
                }
                None => (self.columns(bare_decimal, job)?, Compatibility::Hive),
            };
        let options = ParquetWriteOptions {
            compress,
            compatibility,
            int96_is_local: self.parquet_utc_timestamp,
        };
        Ok(Box::new(ParquetWrite::new(options, columns)))
    }
}

fn no_such_codec(format: &str) -> Error {
    Error::new(format!("{format} has no such codec"))
        .key("compress")
        .help("use `snappy`, `gzip`, `zstd` or `lz4`")
}
