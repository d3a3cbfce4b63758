//! `hdfsreader` and `hdfswriter`: Hive's formats on any file system that Hadoop can name.

use std::collections::BTreeMap;

use datax_arrow_engine::{Error, JobContext, Registry, Result};
use datax_arrow_formats::compression::Compression;
use datax_arrow_formats::hive_text::HiveText;
use datax_arrow_formats::text_reader;
use datax_arrow_formats::text_writer::{OnDelimiter, TextOptions};
use datax_arrow_store::Storage;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::warehouse::{FileType, ParquetKeys, Table, WIDEST_DECIMAL};
use crate::listing::{Skip, Wildcards};
use crate::reader::{Choice, FileReader, Sources};
use crate::writer::{FileWriter, Layout, Names, Target};

pub(super) fn register(registry: &mut Registry) {
    registry.reader("hdfsreader", "Reads text, ORC or Parquet from HDFS or `s3a://`", reader);
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Hadoop {
    /// The file system: `hdfs://host:port`, `hdfs://nameservice`, `s3a://bucket` or `file:///`.
    #[serde(rename = "defaultFS")]
    default_fs: String,
    /// `text`, `csv`, `orc` or `parquet`.
    #[schemars(extend("x-sample" = "orc"))]
    file_type: String,
    /// Hadoop's properties, such as those of a name service or `fs.s3a.access.key`.
    #[serde(default)]
    hadoop_config: BTreeMap<String, String>,
    /// Whether to log in with Kerberos: from the keytab, or else from the ticket cache.
    #[serde(default)]
    have_kerberos: bool,
    /// The keytab of `kerberosPrincipal`.
    kerberos_keytab_file_path: Option<String>,
    /// The principal to log in as.
    kerberos_principal: Option<String>,
    /// The milliseconds after which a silent server counts as lost.
    timeout: Option<u64>,
    /// Has no effect, as in DataX: set HADOOP_USER_NAME.
    #[serde(rename = "hdfsUsername")]
    _user: Option<String>,
    /// Has no effect, as in DataX: set KRB5_CONFIG.
    #[serde(rename = "kerberosConfFilePath")]
    _kerberos_conf: Option<String>,
}

impl Hadoop {
    fn url(&self, path: &str) -> Result<String> {
        let path = path.trim();
        let (scheme, rest) = self.default_fs.trim().split_once(':').unwrap_or_default();
        let authority =
            rest.strip_prefix("//").map(|rest| rest.split('/').next().unwrap_or_default());
        match authority {
            _ if path.contains("://") => Ok(path.to_owned()),
            _ if scheme.eq_ignore_ascii_case("file") => Ok(path.to_owned()),
            Some(_) if !path.starts_with('/') => {
                Err(Error::new(format!("{path:?} does not start with `/`"))
                    .key("path")
                    .help("give the whole path"))
            }
            Some(authority) => Ok(format!("{scheme}://{authority}{path}")),
            None => {
                Err(Error::new(format!("{:?} is not the URL of a file system", self.default_fs))
                    .key("defaultFS")
                    .help("write it as `hdfs://host:8020`"))
            }
        }
    }

    fn storage(&self) -> Storage {
        let mut storage = Storage {
            hadoop_config: self.hadoop_config.clone(),
            timeout: self.timeout,
            ..Storage::default()
        };
        if self.have_kerberos {
            storage
                .hadoop_config
                .insert("hadoop.security.authentication".into(), "kerberos".into());
            storage.kerberos_principal.clone_from(&self.kerberos_principal);
            storage.kerberos_keytab_file_path.clone_from(&self.kerberos_keytab_file_path);
        }
        storage
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Paths {
    /// Files, folders or Hadoop's patterns. Folders are read with all that is below them.
    path: Vec<String>,
    /// Whether the job succeeds, with no rows, if there is no file.
    #[serde(default)]
    success_on_no_file: bool,
    /// Accepted for DataX's sake, and ignored: a file without rows does no harm.
    #[serde(rename = "skipEmptyOrcFile")]
    _skip_empty: Option<bool>,
    /// Accepted for DataX's sake, and ignored.
    #[serde(rename = "orcFileEmptySize")]
    _empty_size: Option<u64>,
}

fn reader(
    (hadoop, paths, mut text, parquet, choice): (
        Hadoop,
        Paths,
        text_reader::TextOptions,
        ParquetKeys,
        Choice,
    ),
    job: &JobContext,
) -> Result<FileReader> {
    text.is_hive = hadoop.file_type.trim().eq_ignore_ascii_case("text");
    if text.is_hive {
        text.null_format.get_or_insert_with(|| r"\N".into());
    }
    let format =
        FileType::parse(Some(&hadoop.file_type), "fileType")?.reader(text, parquet, job)?;
    let urls = paths.path.iter().map(|path| hadoop.url(path)).collect::<Result<_>>()?;
    let sources = Sources::new("path", urls, hadoop.storage(), paths.success_on_no_file, choice);
    FileReader::new(
        Sources { wildcards: Wildcards::Hadoop, skip: Some(Skip::AsHive), ..sources },
        format,
        job,
    )
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Files {
    /// The folder that gets the files. It is created if it is missing.
    path: String,
    /// What the names of the files start with.
    file_name: String,
    /// The codec. By default, text and Parquet have none, and ORC has zlib.
    #[serde(default)]
    compress: Compression,
    /// For text: what goes between two fields. By default, Hive's `\u0001`.
    field_delimiter: Option<String>,
    /// For text: a null. By default, Hive's `\N`.
    null_format: Option<String>,
    /// For text: what becomes of a value that holds a delimiter or a line break. By default, its
    /// row is dirty.
    on_delimiter: Option<OnDelimiter>,
    /// Has no effect, as in DataX: text is UTF-8.
    #[serde(rename = "encoding")]
    _encoding: Option<String>,
    /// Accepted for Addax's sake, and ignored.
    #[serde(rename = "createPath")]
    _create_path: Option<bool>,
    /// Accepted for Addax's sake, and ignored: replaced files never go to the trash.
    #[serde(rename = "skipTrash")]
    _skip_trash: Option<bool>,
    /// Refused: use `job.preHandler`.
    #[serde(default)]
    pre_shell: Vec<String>,
    /// Refused: use `job.postHandler`.
    #[serde(default)]
    post_shell: Vec<String>,
}

pub type HdfsWriterParams = (Hadoop, Files, Layout, Table);

/// What a Hive table has to say of its files.
#[derive(Clone, Deserialize, PartialEq, Serialize)]
pub struct HiveFormat {
    pub file_type: FileType,
    /// These two are for text.
    pub delimiter: String,
    pub null: String,
}

impl HiveFormat {
    pub fn new(file_type: FileType) -> Self {
        Self { file_type, delimiter: "\u{1}".to_owned(), null: r"\N".to_owned() }
    }
}

pub fn hdfs_writer(
    (hadoop, files, mut layout, table): HdfsWriterParams,
    job: &JobContext,
) -> Result<(FileWriter, HiveFormat)> {
    for (key, commands) in [("preShell", &files.pre_shell), ("postShell", &files.post_shell)] {
        if commands.iter().any(|command| !command.trim().is_empty()) {
            let error = Error::new("a writer runs no commands").key(key);
            return Err(error
                .help("run it with the handler `exec`, in `job.preHandler` or `job.postHandler`"));
        }
    }
    if files.path.contains(['*', '?']) {
        return Err(Error::new("a folder to write to cannot be a pattern")
            .key("path")
            .help("name one folder"));
    }
    let compress = files.compress;
    let mut hive = HiveFormat::new(FileType::parse(Some(&hadoop.file_type), "fileType")?);
    let (format, ending) = match hive.file_type {
        FileType::Orc => (table.orc(compress, job)?, String::new()),
        FileType::Parquet => {
            let codec = format!(".{compress:?}").to_lowercase();
            let ending =
                format!("{}.parquet", if compress == Compression::None { "" } else { &codec });
            (table.parquet(compress, (10, 2), job)?, ending)
        }
        FileType::Text => {
            layout.generate_empty_file.get_or_insert(false);
            hive.delimiter = files.field_delimiter.unwrap_or(hive.delimiter);
            hive.null = files.null_format.unwrap_or(hive.null);
            let options = TextOptions {
                field_delimiter: Some(hive.delimiter.clone()),
                null_format: Some(hive.null.clone()),
                on_delimiter: files.on_delimiter,
                compress,
                ..TextOptions::default()
            };
            let text = HiveText::new(options, table.columns(WIDEST_DECIMAL, job)?)?;
            (Box::new(text) as _, compress.extension().to_owned())
        }
    };
    let names = Names::new(&files.file_name, &ending)?;
    let names = Names { old_start: names.start.clone(), ..names };
    let (folder, storage) = (hadoop.url(&files.path)?, hadoop.storage());
    Ok((
        FileWriter::new(Target { folder, key: "path", storage, names, layout }, format, job)?,
        hive,
    ))
}
