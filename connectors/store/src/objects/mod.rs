//! Object stores: S3 and its kin, GCS and Azure.
//!
//! A file is staged as a multipart upload under its final key, and published by completing that, so
//! no byte is copied and no conditional request is needed.

mod aws_profile;
mod clients;
mod failure;
mod listing;
mod security;
mod signer;
mod transport;

use std::ops::Range;
use std::time::Duration;

use bytes::Bytes;
use datax_arrow_engine::{Error, ErrorKind, OutageRetry, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::list::PaginatedListOptions;
use object_store::multipart::PartId;
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta, ObjectStoreExt, PutMode, PutPayload};
use tokio::sync::OnceCell;

use self::clients::Bucket;
pub(super) use self::clients::Cloud;
use self::failure::{existing, explain, is_denied};
pub use self::signer::AwsSigner;
use super::outgoing::CHUNK_BYTES;
use super::remote::{Chunks, Delivery, Download, Upload};
use super::{Entry, Staged, Storage, cannot_put_if_absent, hadoop, has_changed};

const MAX_PARTS: usize = 10_000;
const PARTS_AT_ONCE: usize = 2;
const PART_BYTES: u64 = 8 << 20;
const SMALLEST_PART: u64 = 5 << 20;
const LARGEST_PART: u64 = 4000 << 20;
/// In milliseconds.
const PAUSES_FOR_COMPLETION: [u64; 4] = [0, 100, 500, 2000];

pub(super) struct Objects {
    cloud: Cloud,
    name: String,
    storage: Storage,
    bucket: OnceCell<Box<dyn Bucket>>,
    /// Some stores insist that all parts but the last have one size.
    chunks_per_part: usize,
}

impl Objects {
    pub fn new(cloud: Cloud, name: &str, mut storage: Storage) -> Result<Self> {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-._@$".contains(c);
        if name.is_empty() || !name.chars().all(is_allowed) {
            return Err(Error::new("the URL does not start with the name of a bucket").help(
                "write it as `s3://bucket/folder`; the endpoint and keys go into `storage`",
            ));
        }
        let mut site = hadoop::site_properties()?;
        security::keep_applicable(&mut site, cloud, &storage);
        storage.hadoop_config = hadoop::merged(site, &storage.hadoop_config);
        let part = storage.part_size.map_or(PART_BYTES, |size| size.0);
        let part = part.clamp(SMALLEST_PART, LARGEST_PART) as usize;
        Ok(Self {
            cloud,
            name: name.to_owned(),
            storage,
            bucket: OnceCell::new(),
            chunks_per_part: part.div_ceil(CHUNK_BYTES),
        })
    }

    async fn bucket(&self) -> Result<&dyn Bucket> {
        let connect = async || clients::build(self.cloud, &self.name, &self.storage);
        Ok(self.bucket.get_or_try_init(connect).await?.as_ref())
    }

    async fn head(&self, path: &str) -> Result<Option<Entry>> {
        Ok(existing(self.bucket().await?.head(&key(path)?).await)?.map(entry))
    }

    /// Whether a listing shows an object at `path`. One that the login may not ask for shows none.
    async fn is_listed(&self, path: &str) -> Result<bool> {
        let (key, options) =
            (key(path)?, PaginatedListOptions { max_keys: Some(1), ..Default::default() });
        let page = self.bucket().await?.list_paginated(Some(key.as_ref()), options).await;
        match page.map_err(explain) {
            Err(error) if is_denied(&error) => Ok(false),
            page => Ok(page?.result.objects.iter().any(|object| object.location == key)),
        }
    }
}

impl Download for Objects {
    const REQUESTS: usize = 64;
    const HAS_CHEAP_RANGES: bool = true;

    async fn stat(&self, path: &str) -> Result<Option<Entry>> {
        let object = if path == "/" { Ok(None) } else { self.head(path).await };
        // An empty object may only mark a folder. And a listing, unlike HEAD, says why it failed.
        match &object {
            Ok(Some(found)) if found.size > 0 => return object,
            Err(error) if error.kind() != ErrorKind::Fatal => return object,
            _ => {}
        }
        let below = self.bucket().await?.list(Some(&key(path)?)).try_next().await;
        match below.map_err(explain)? {
            Some(_) => Ok(Some(Entry::folder(path))),
            // A login that is limited to `path/*` may not ask for `path` itself.
            None if object.is_err() && !self.is_listed(path).await? => Ok(None),
            None => Ok(object?.or_else(|| (path == "/").then(|| Entry::folder(path)))),
        }
    }

    async fn stat_permitted(&self, path: &str) -> Result<Option<Entry>> {
        match self.stat(path).await {
            Err(error) if is_denied(&error) => Ok(None),
            found => found,
        }
    }

    /// Each reply has named the object's version.
    async fn was_unchanged(&self, _: &Entry) -> Result<bool> {
        Ok(true)
    }

    async fn list(&self, folder: &str) -> Result<Vec<Entry>> {
        let folder = key(folder)?;
        let found = self.bucket().await?.list_with_delimiter(Some(&folder)).await;
        let found = found.map_err(explain)?;
        let folders = found.common_prefixes.iter().map(|key| Entry::folder(format!("/{key}")));
        let objects = found.objects.into_iter().filter(|object| object.location != folder);
        Ok(folders.chain(objects.map(entry)).collect())
    }

    async fn download(&self, file: &Entry, range: Range<u64>, to: &Delivery) -> Result<()> {
        let options = GetOptions::new().with_range(Some(range));
        let object = self.bucket().await?.get_opts(&key(&file.path)?, options).await;
        let object = object.map_err(explain)?;
        // A file that a table's metadata names has no version, and never changes.
        let found = entry(object.meta.clone());
        if found.size != file.size || (found.version != file.version && !file.version.is_empty()) {
            return Err(has_changed());
        }
        let mut chunks = object.into_stream();
        while let Some(chunk) = chunks.try_next().await.map_err(explain)? {
            to.send(chunk).await?;
        }
        Ok(())
    }
}

impl Upload for Objects {
    fn largest_file(&self) -> u64 {
        (MAX_PARTS * self.chunks_per_part) as u64 * CHUNK_BYTES as u64
    }

    async fn begin(&self, _root: &str, path: &str) -> Result<String> {
        self.bucket().await?.create_multipart(&key(path)?).await.map_err(explain)
    }

    async fn upload(
        &self,
        file: &Staged,
        mut chunks: Chunks,
        memory: usize,
        retry: OutageRetry,
    ) -> Result<Vec<String>> {
        let (bucket, key, retry) = (self.bucket().await?, &key(&file.path)?, &retry);
        let put = |(index, part): (usize, Vec<Bytes>)| async move {
            if index == MAX_PARTS {
                return Err(Error::new(format!("the file needs more than {MAX_PARTS} parts"))
                    .help("raise `partSize`, or write several files"));
            }
            let part = PutPayload::from_iter(part);
            let store = || async {
                bucket.put_part(key, &file.handle, index, part.clone()).await.map_err(explain)
            };
            Ok(retry.another().run(store).await?.content_id)
        };
        let parts =
            stream::poll_fn(|context| chunks.poll_recv(context)).chunks(self.chunks_per_part);
        let at_once = (memory / (self.chunks_per_part * CHUNK_BYTES)).clamp(1, PARTS_AT_ONCE);
        parts.enumerate().map(put).buffered(at_once).try_collect().await
    }

    async fn check_rights(&self, path: &str, deletes: bool) -> Result<()> {
        self.discard(&Staged::new(path, self.begin("", path).await?)).await?;
        if deletes { self.delete(&Entry::file(path, 0, "")).await } else { Ok(()) }
    }

    async fn put(&self, path: &str, bytes: Bytes) -> Result<()> {
        self.bucket().await?.put(&key(path)?, bytes.into()).await.map(drop).map_err(explain)
    }

    async fn put_if_absent(&self, path: &str, bytes: Bytes) -> Result<bool> {
        if self.cloud == Cloud::Oss {
            return Err(cannot_put_if_absent());
        }
        match self.bucket().await?.put_opts(&key(path)?, bytes.into(), PutMode::Create.into()).await
        {
            Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
            outcome => outcome.map(|_| true).map_err(explain),
        }
    }

    async fn publish(&self, file: &Staged) -> Result<()> {
        let (bucket, key) = (self.bucket().await?, key(&file.path)?);
        let parts = file.parts.iter().map(|id| PartId { content_id: id.clone() }).collect();
        let Err(error) = bucket.complete_multipart(&key, &file.handle, parts).await else {
            return Ok(());
        };
        // An upload is gone once it is complete, whether or not anyone heard the reply. And the
        // store may still be completing it for a process that was killed.
        for pause in PAUSES_FOR_COMPLETION {
            tokio::time::sleep(Duration::from_millis(pause)).await;
            match self.head(&file.path).await {
                Ok(Some(found)) if file.is_published_as(&found) => return Ok(()),
                Ok(_) => {}
                Err(_) => break,
            }
        }
        Err(explain(error))
    }

    async fn discard(&self, file: &Staged) -> Result<()> {
        let aborted = self.bucket().await?.abort_multipart(&key(&file.path)?, &file.handle).await;
        existing(aborted).map(drop)
    }

    async fn delete(&self, entry: &Entry) -> Result<()> {
        let (bucket, key) = (self.bucket().await?, key(&entry.path)?);
        let remove = |key: Path| async move { existing(bucket.delete(&key).await).map(drop) };
        if !entry.is_folder {
            return remove(key).await;
        }
        let below = bucket.list(Some(&key)).map_ok(|object| object.location).map_err(explain);
        below.try_for_each_concurrent(Self::REQUESTS, remove).await
    }

    async fn prune(&self, _folder: &str) -> Result<()> {
        Ok(())
    }
}

fn key(path: &str) -> Result<Path> {
    Path::parse(path).ok().filter(|_| !path.contains(listing::MARK)).ok_or_else(|| {
        Error::new("a key with `//`, `/./`, `/../` or a control character cannot be reached")
            .help("rename that object, or give a `path` that does not include it")
    })
}

fn entry(object: ObjectMeta) -> Entry {
    // Listings and headers differ in whether they quote it.
    let tag = object.e_tag.as_deref().map(|tag| tag.trim_matches('"').to_owned());
    let version = tag.unwrap_or_else(|| object.last_modified.timestamp().to_string());
    Entry::file(format!("/{}", object.location), object.size, version)
}
