//! The grammar of `copy`.

use clap::{Args, ValueEnum};

#[derive(Args, Default)]
pub struct CopyArgs {
    /// A file, folder or pattern, on disk or as s3://BUCKET/PATH; https://HOST/FILE; - for standard input; postgres://HOST/DB[?table=NAME]; iceberg+file://FOLDER[?table=NAMESPACE.NAME]; or hive://HOST/DB[?table=NAME]
    pub source: String,

    /// A file, - for standard output, with a closing / a folder of Parquet files, or the URL of tables: postgres, mysql, sqlite, oracle, sqlserver, clickhouse, iceberg+... or hive
    pub target: String,

    #[command(flatten)]
    pub reading: SourceArgs,

    /// The target's format, if its name does not tell, such as csv or jsonl.gz [default: csv for -, parquet for a folder]
    #[arg(long, value_name = "FORMAT")]
    pub to: Option<String>,

    /// Copy only the first N rows, of each table
    #[arg(long, value_name = "N", conflicts_with = "incremental")]
    pub limit: Option<u64>,

    /// Copy only what is new since the last run: rows by this column, or else files
    #[arg(long, value_name = "COLUMN", num_args = 0..=1, default_missing_value = "", conflicts_with = "query")]
    pub incremental: Option<String>,

    /// Load the tables once, and from then on apply the source's log of changes
    #[arg(long, conflicts_with_all = ["incremental", "limit", "query", "schema_only"])]
    pub changes: bool,

    /// Also copy this much before the watermark again, such as 5m, for rows that commit late
    #[arg(long, value_name = "TIME", requires = "incremental")]
    pub lookback: Option<String>,

    /// What to do if the target has data [default: refuse; with --incremental, upsert or append]
    #[arg(long)]
    pub mode: Option<Mode>,

    /// Let this many rows be dirty
    #[arg(long, default_value_t = 0, value_name = "N")]
    pub max_errors: u64,

    /// Let values be rounded or cut to fit the columns of the target table
    #[arg(long)]
    pub round: bool,

    /// Let an empty source overwrite the target
    #[arg(long)]
    pub allow_empty: bool,

    /// Set a parameter of the writer, such as compress=zstd
    #[arg(long, value_name = "KEY=VALUE", value_parser = parameter)]
    pub write: Vec<(String, serde_json::Value)>,

    /// Print the job instead of running it
    #[arg(long)]
    pub print_job: bool,

    /// Show the job's tasks and what it would create or delete, instead of running it
    #[arg(long, conflicts_with = "print_job")]
    pub plan: bool,

    #[command(flatten)]
    pub schema: SchemaArgs,
}

#[derive(Args)]
pub struct ReadArgs {
    /// One table, or files, as `copy` takes them
    pub source: String,

    #[command(flatten)]
    pub reading: SourceArgs,

    /// Read only the first N rows
    #[arg(long, value_name = "N")]
    pub limit: Option<u64>,

    /// Let this many rows be dirty
    #[arg(long, default_value_t = 0, value_name = "N")]
    pub max_errors: u64,
}

/// Which rows and columns of a source are read, and how.
#[derive(Args, Default, PartialEq)]
pub struct SourceArgs {
    /// The source's format, if its name does not tell: csv, tsv, jsonl, json, parquet, orc, xlsx, arrow or avro
    #[arg(long, value_name = "FORMAT")]
    pub from: Option<String>,

    /// Read what this query gives, from a database
    #[arg(long, value_name = "SQL", conflicts_with_all = ["tables", "exclude"])]
    pub query: Option<String>,

    /// Read a column as this type, such as zip=string or 'price=decimal(12,2)'
    #[arg(long = "type", value_name = "COLUMN=TYPE", value_parser = cast)]
    pub types: Vec<(String, String)>,

    /// Of a whole database, copy only the tables that match one of these
    #[arg(long, value_name = "GLOB,...", value_delimiter = ',')]
    pub tables: Vec<String>,

    /// Leave out the tables that match one of these
    #[arg(long, value_name = "GLOB,...", value_delimiter = ',')]
    pub exclude: Vec<String>,

    /// The columns to copy, as SQL: "id, upper(city) AS city"
    #[arg(long, value_name = "SQL")]
    pub select: Option<String>,

    /// The rows to copy, as an SQL condition. A database source applies it itself
    #[arg(long = "where", value_name = "SQL")]
    pub filter: Option<String>,

    /// Set a parameter of the reader, such as 'fieldDelimiter=;' or storage.region=eu-west-1
    #[arg(long, value_name = "KEY=VALUE", value_parser = parameter)]
    pub read: Vec<(String, serde_json::Value)>,
}

/// What becomes of the source's definitions in a target database.
#[derive(Args, Default)]
pub struct SchemaArgs {
    /// How the names of tables and columns are spelt in the target [default: keep]
    #[arg(long, value_parser = ["keep", "lower", "snake"])]
    pub names: Option<String>,

    /// Give new columns another type, by their type in the source or as TABLE.COLUMN: 'tinyint(1)=boolean'
    #[arg(long, value_name = "FROM=TYPE", value_parser = cast)]
    pub cast: Vec<(String, String)>,

    /// Create the tables and all else, and copy no rows
    #[arg(long, conflicts_with_all = ["data_only", "filter", "incremental", "mode"])]
    pub schema_only: bool,

    /// Create nothing: fill the tables that are there, and move their counters
    #[arg(long)]
    pub data_only: bool,

    /// PostgreSQL: put the tables into this schema, which is made if it is missing
    #[arg(long, value_name = "NAME")]
    pub target_schema: Option<String>,

    /// Within a family of databases, carry owners and grants too
    #[arg(long)]
    pub owners: bool,

    /// Go on without what cannot be carried, and write that to this file [default: remaining-schema.sql]
    #[arg(long, value_name = "FILE", num_args = 0..=1, require_equals = true, default_missing_value = "")]
    pub allow_partial_schema: Option<String>,
}

fn cast(text: &str) -> Result<(String, String), String> {
    let (from, sql_type) = text
        .rsplit_once('=')
        .filter(|(a, b)| !a.is_empty() && !b.is_empty())
        .ok_or("write it as NAME=TYPE")?;
    Ok((from.trim().to_owned(), sql_type.trim().to_owned()))
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Mode {
    /// Add to it
    Append,
    /// Replace it. Refused if a partition of a folder would lose its rows and get none
    Overwrite,
    /// Replace the partitions that get rows, and keep the others
    OverwritePartitions,
    /// Replace it, and delete the partitions that get no rows
    OverwriteAll,
    /// Replace the rows that have the same key
    Upsert,
}

impl Mode {
    pub fn replaces_all(self) -> bool {
        matches!(self, Self::Overwrite | Self::OverwriteAll)
    }
}

/// A list or an object is JSON. Anything else is text, which a job may give for any value.
fn parameter(text: &str) -> Result<(String, serde_json::Value), String> {
    let (key, value) = text.split_once('=').ok_or("there is no `=`")?;
    let value = match value.starts_with(['[', '{']) {
        true => serde_json::from_str(value).map_err(|error| error.to_string())?,
        false => value.into(),
    };
    Ok((key.to_owned(), value))
}

impl SourceArgs {
    /// A job file says by itself how its source is read.
    pub fn refuse_for_job(&self) -> datax_arrow_engine::Result<()> {
        match *self == Self::default() {
            true => Ok(()),
            false => Err(datax_arrow_engine::Error::new(
                "these flags are for a source, and this is taken for a job file",
            )
            .help("leave them out, or give the source's format with `--from`")),
        }
    }
}
