//! From the text of a `path` to a store and a path in it.

use std::collections::HashMap;
use std::sync::Arc;

use datax_arrow_engine::{Error, JobContext, Result, suggest};

use super::ftp::Ftp;
use super::hdfs::Hdfs;
use super::local::LocalStore;
use super::objects::{Cloud, Objects};
use super::remote::RemoteStore;
use super::server::Server;
use super::sftp::Sftp;
use super::{Storage, Store};

const SCHEMES: [&str; 9] = ["s3", "s3a", "oss", "gs", "az", "hdfs", "sftp", "ftp", "file"];

/// A path in a store.
#[derive(Clone)]
pub struct Address {
    pub store: Arc<dyn Store>,
    pub path: String,
}

impl Address {
    /// The same text for every spelling of it, with no login and no `/` at the end.
    pub fn identity(&self) -> String {
        self.store.identity(&self.path).trim_end_matches('/').to_owned()
    }

    /// As [`Store::for_job`].
    pub fn for_job(&self, job: &JobContext) -> Self {
        Self { store: self.store.for_job(job), path: self.path.clone() }
    }
}

/// The stores of one plugin. Paths on one server share its connections, and none is opened here.
pub struct Stores<'a> {
    storage: &'a Storage,
    job: &'a JobContext,
    known: HashMap<String, Arc<dyn Store>>,
}

impl<'a> Stores<'a> {
    pub fn new(storage: &'a Storage, job: &'a JobContext) -> Self {
        Self { storage, job, known: HashMap::new() }
    }

    /// Reads a local path or a URL. As for Hadoop, `%` and `?` in a URL's path are themselves.
    pub fn address(&mut self, text: &str) -> Result<Address> {
        let is_scheme = |word: &str| word.chars().all(|c| c.is_ascii_alphanumeric());
        let (scheme, rest) = match text.split_once("://") {
            Some((scheme, rest)) if is_scheme(scheme) => (scheme.to_ascii_lowercase(), rest),
            _ => ("file".to_owned(), text),
        };
        if self.storage.encrypt && ["file", "hdfs", "viewfs", "ftp", "sftp"].contains(&&*scheme) {
            return Err(Error::new("only an object store can be asked to encrypt its files")
                .help("remove `encrypt` from `storage`"));
        }
        if scheme == "file" {
            if rest.trim().is_empty() {
                return Err(
                    Error::new("the path is empty").help("write `.` for the current folder")
                );
            }
            // It would become the name of a folder.
            if !rest.starts_with(['/', '.'])
                && rest.contains('@')
                && datax_arrow_engine::has_password(rest)
            {
                return Err(Error::new(format!("{rest} has a login, but is no URL"))
                    .help("start it like `sftp://`; if it is a local path, start it with `./`"));
            }
            self.job.uses_path(rest);
            return Ok(Address { store: Arc::new(LocalStore), path: rest.to_owned() });
        }
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        let server = format!("{scheme}://{authority}");
        let store = match self.known.get(&server) {
            Some(store) => store.clone(),
            None => self.store(&scheme, authority)?,
        };
        self.known.insert(server, store.clone());
        let steps: Vec<&str> = path.split('/').filter(|step| !step.is_empty()).collect();
        Ok(Address { store, path: format!("/{}", steps.join("/")) })
    }

    fn store(&self, scheme: &str, authority: &str) -> Result<Arc<dyn Store>> {
        let Self { storage, job, .. } = *self;
        let url = format!("{scheme}://{authority}");
        let objects = |cloud| {
            let objects = Objects::new(cloud, authority, storage.clone())?;
            Ok(RemoteStore::shared(objects, &url, job))
        };
        match scheme {
            "s3" => objects(Cloud::S3),
            "s3a" | "s3n" => objects(Cloud::S3a),
            "oss" => objects(Cloud::Oss),
            "gs" | "gcs" => objects(Cloud::Google),
            "az" | "azure" | "abfs" | "abfss" | "wasbs" => objects(Cloud::Azure),
            "hdfs" | "viewfs" => {
                Ok(RemoteStore::shared(Hdfs::new(&url, storage.clone())?, &url, job))
            }
            "ftp" | "sftp" => {
                let (server, storage) = Server::parse(authority, storage)?;
                let url =
                    format!("{scheme}://{}", authority.rsplit('@').next().unwrap_or_default());
                Ok(match scheme {
                    "ftp" => RemoteStore::shared(Ftp::new(server, storage), &url, job),
                    _ => RemoteStore::shared(Sftp::new(server, storage)?, &url, job),
                })
            }
            _ => Err(Error::new(format!("there is no store for `{scheme}://`"))
                .help(suggest(scheme, SCHEMES))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(text: &str) -> Result<String> {
        let Address { store, path } =
            Stores::new(&Storage::default(), &JobContext::default()).address(text)?;
        Ok(store.display(&path))
    }

    #[test]
    fn a_url_is_shown_without_its_login() {
        for (text, expected) in [
            ("S3://lake//a/b%20c/?.csv/", "s3://lake/a/b%20c/?.csv"),
            ("oss://lake", "oss://lake/"),
            ("sftp://me:p%2Fw@[::1]:2222/in", "sftp://[::1]:2222/in"),
            ("ftp://files.example/in", "ftp://files.example/in"),
            ("file:///data/in", "/data/in"),
            ("in/a://b", "in/a://b"),
        ] {
            assert_eq!(shown(text).unwrap(), expected);
        }
        for text in ["s4://lake/a", "s3:///a", "sftp://me:p/w@host/in", "ftp:///in", " "] {
            assert!(shown(text).is_err(), "{text}");
        }
    }
}
