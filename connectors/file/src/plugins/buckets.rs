//! DataX's `oss` and Addax's `s3` plugins, which name a bucket and keys in it.

use std::collections::BTreeMap;

use datax_arrow_engine::{ByteSize, Error, JobContext, Registry, Result, Secret};
use datax_arrow_formats::text_writer::{Syntax, TextWriter};
use datax_arrow_formats::{WriteFormat, text_reader, text_writer};
use datax_arrow_store::{Credentials, Storage};
use schemars::JsonSchema;
use serde::Deserialize;

use super::warehouse::{FileType, ParquetKeys, Table, WIDEST_DECIMAL};
use crate::listing::Wildcards;
use crate::reader::{Choice, FileReader, Sources};
use crate::writer::{FileWriter, Layout, Names, Target};

pub(super) fn register(registry: &mut Registry) {
    registry.reader(
        "ossreader",
        "Reads text, ORC or Parquet from Aliyun OSS",
        |(keys, format), job| {
            let (sources, file_type) = sources("oss", keys)?;
            let (text, parquet): Reading = format;
            FileReader::new(sources, file_type.reader(text, parquet, job)?, job)
        },
    );
    registry.reader("s3reader", "Reads text, ORC or Parquet from S3", |(keys, format), job| {
        let (mut sources, file_type) = sources("s3", keys)?;
        sources.wildcards = Wildcards::Addax;
        let (text, parquet): Reading = format;
        FileReader::new(sources, file_type.reader(text, parquet, job)?, job)
    });
    registry.writer("osswriter", "Writes text, ORC or Parquet to Aliyun OSS", oss_writer);
    registry.writer("s3writer", "Writes text, ORC or Parquet to S3", s3_writer);
}

type Reading = (text_reader::TextOptions, ParquetKeys);

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Bucket {
    /// The URL of the service, without the bucket.
    #[schemars(extend("x-sample" = "https://"))]
    endpoint: Option<String>,
    /// The bucket's region.
    region: Option<String>,
    /// The id of the key. Without it, the usual environment variables give the key.
    #[schemars(extend("x-sample" = ""))]
    access_id: Option<String>,
    /// The secret key.
    #[schemars(extend("x-sample" = ""))]
    access_key: Option<Secret>,
    /// The token of a temporary key.
    session_token: Option<Secret>,
    /// Where credentials may come from.
    #[serde(default)]
    credentials: Credentials,
    /// The name of the bucket.
    bucket: String,
    /// Whether the bucket goes into the path, and not into the host name.
    #[serde(default)]
    path_style_access_enabled: bool,
    /// Whether an endpoint without a scheme is https: true by default.
    ssl_enabled: Option<bool>,
    /// Hadoop's properties, such as `fs.oss.accessKeyId`.
    #[serde(default)]
    hadoop_config: BTreeMap<String, String>,
    /// The milliseconds after which a silent server counts as lost.
    timeout: Option<u64>,
    /// Accepted for DataX's sake, and ignored.
    #[serde(rename = "cname")]
    _cname: Option<String>,
}

impl Bucket {
    fn url(&self, scheme: &str, key: &str) -> String {
        format!("{scheme}://{}/{key}", self.bucket.trim())
    }

    fn storage(self) -> Storage {
        let is_plain =
            |endpoint: &str| self.ssl_enabled == Some(false) && !endpoint.contains("://");
        Storage {
            endpoint: self.endpoint.as_deref().map(|text| match is_plain(text) {
                true => format!("http://{text}"),
                false => text.to_owned(),
            }),
            region: self.region,
            access_id: self.access_id,
            access_key: self.access_key,
            session_token: self.session_token,
            credentials: self.credentials,
            path_style: Some(self.path_style_access_enabled),
            hadoop_config: self.hadoop_config,
            timeout: self.timeout,
            ..Storage::default()
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Objects {
    /// Keys, folders, or patterns with `*` and `?`.
    #[serde(default)]
    #[schemars(extend("x-sample" = ["folder/*.csv"]))]
    object: Vec<String>,
    /// For ORC and Parquet, DataX's name for `object`.
    #[serde(default)]
    path: Vec<String>,
    /// `csv`, `text`, `orc` or `parquet`.
    file_format: Option<String>,
    /// Another name for `fileFormat`.
    file_type: Option<String>,
    /// Whether the job succeeds, with no rows, if there is no object.
    #[serde(default)]
    success_on_no_object: bool,
    /// Accepted for DataX's sake, and ignored: see `job.setting.autoSplit`.
    #[serde(rename = "enableInnerSplit")]
    _inner_split: Option<bool>,
    /// Accepted for DataX's sake, and ignored.
    #[serde(rename = "balanceThreshold")]
    _balance: Option<f64>,
}

fn sources(
    scheme: &str,
    (bucket, objects, choice): (Bucket, Objects, Choice),
) -> Result<(Sources, FileType)> {
    let file_type =
        FileType::parse(objects.file_format.or(objects.file_type).as_deref(), "fileFormat")?;
    let (key, keys) = match file_type != FileType::Text && !objects.path.is_empty() {
        true => ("path", objects.path),
        false => ("object", objects.object),
    };
    let urls = keys.iter().map(|key| bucket.url(scheme, key)).collect();
    Ok((Sources::new(key, urls, bucket.storage(), objects.success_on_no_object, choice), file_type))
}

/// The folder of a key, and the rest.
fn split_key(object: &str) -> Result<(&str, &str)> {
    match object.trim().trim_matches('/').is_empty() {
        true => Err(Error::new("it is empty").key("object").help("say what the keys start with")),
        false => Ok(object.trim().rsplit_once('/').unwrap_or(("", object.trim()))),
    }
}

fn write_format(
    file_type: FileType,
    text: text_writer::TextOptions,
    table: &Table,
    bare_decimal: (u8, u8),
    job: &JobContext,
) -> Result<Box<dyn WriteFormat>> {
    match file_type {
        FileType::Orc => table.orc(text.compress, job),
        FileType::Parquet => table.parquet(text.compress, bare_decimal, job),
        FileType::Text => Ok(Box::new(TextWriter::new(text)?)),
    }
}

fn file_type_of(syntax: Syntax) -> FileType {
    match syntax {
        Syntax::Orc => FileType::Orc,
        Syntax::Parquet => FileType::Parquet,
        Syntax::Text | Syntax::Csv | Syntax::Sql => FileType::Text,
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct OssObjects {
    /// What the keys of the new objects start with.
    #[serde(default)]
    #[schemars(extend("x-sample" = "folder/part"))]
    object: String,
    /// For ORC and Parquet: the folder, if not that of `object`.
    path: Option<String>,
    /// For ORC and Parquet: what the names start with, if not the rest of `object`.
    file_name: Option<String>,
    /// What the keys end with.
    #[serde(default)]
    suffix: String,
    /// Writes one object, whose key is `object`.
    #[serde(default)]
    write_single_object: bool,
    /// The size of the parts of an upload, in MiB.
    #[serde(rename = "blockSizeInMB")]
    block_size: Option<u32>,
    /// Whether the server encrypts the objects.
    #[serde(default)]
    encrypt: bool,
    /// Refused if `copy`, which copies files and not rows.
    sync_mode: Option<String>,
}

type Writing<Own> = (Bucket, Own, Layout, text_writer::TextOptions, Table);

fn oss_writer(
    (bucket, own, mut layout, text, table): Writing<OssObjects>,
    job: &JobContext,
) -> Result<FileWriter> {
    if own.sync_mode.is_some_and(|mode| mode.trim().eq_ignore_ascii_case("copy")) {
        return Err(Error::new("it copies files, not rows")
            .key("syncMode")
            .help("use the store's own tool"));
    }
    let file_type = file_type_of(text.file_format);
    let (folder, start) = match (&own.path, &own.file_name) {
        (Some(path), Some(name)) if file_type != FileType::Text => (path.as_str(), name.as_str()),
        _ => split_key(&own.object)?,
    };
    let names = match file_type {
        FileType::Text => {
            let suffix = own.suffix.trim().trim_start_matches('.');
            let ending = if suffix.is_empty() { String::new() } else { format!(".{suffix}") };
            Names { is_compact: true, ..Names::starting(start, &ending)? }
        }
        _ => {
            let names =
                Names::new(start, if file_type == FileType::Parquet { ".parquet" } else { "" })?;
            Names { old_start: names.start.clone(), ..names }
        }
    };
    layout.single_file |= own.write_single_object;
    layout.max_file_size =
        layout.max_file_size.filter(|_| !layout.single_file).map(mebibytes_if_bare);
    let folder = bucket.url("oss", folder);
    let part_size = own.block_size.map(|size| ByteSize(u64::from(size) << 20));
    let storage = Storage { encrypt: own.encrypt, part_size, ..bucket.storage() };
    let format = write_format(file_type, text, &table, (10, 2), job)?;
    FileWriter::new(Target { folder, key: "object", storage, names, layout }, format, job)
}

/// These plugins count `maxFileSize` in MiB, and no one wants objects that small in bytes.
fn mebibytes_if_bare(ByteSize(size): ByteSize) -> ByteSize {
    ByteSize(if size < 1 << 20 { size << 20 } else { size })
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct S3Objects {
    /// The key of the new objects. Each gets a unique part before the first dot of its name.
    #[schemars(extend("x-sample" = "folder/part.csv"))]
    object: String,
    /// `text`, `orc` or `parquet`.
    file_type: Option<String>,
}

fn s3_writer(
    (bucket, own, mut layout, mut text, table): Writing<S3Objects>,
    job: &JobContext,
) -> Result<FileWriter> {
    let file_type = match own.file_type {
        Some(name) => FileType::parse(Some(&name), "fileType")?,
        None => file_type_of(text.file_format),
    };
    let (folder, name) = split_key(&own.object)?;
    let (stem, ending) = name.split_at(name.find('.').unwrap_or(name.len()));
    let stem = if stem.is_empty() { "part" } else { stem };
    let names = Names {
        single: name.to_owned(),
        start: format!("{stem}_"),
        is_compact: true,
        old_ending: ending.to_owned(),
        ..Names::starting(stem, ending)?
    };
    text.null_format.get_or_insert_with(|| r"\N".into());
    layout.generate_empty_file.get_or_insert(file_type != FileType::Text);
    layout.max_file_size = layout.max_file_size.map(mebibytes_if_bare);
    let folder = bucket.url("s3", folder);
    let format = write_format(file_type, text, &table, WIDEST_DECIMAL, job)?;
    FileWriter::new(
        Target { folder, key: "object", storage: bucket.storage(), names, layout },
        format,
        job,
    )
}
