//! Where an FTP or SFTP server listens.

use datax_arrow_engine::{Error, Result, Secret};
use percent_encoding::percent_decode_str;
use url::Url;

use super::Storage;

pub(super) struct Server {
    pub host: String,
    pub port: Option<u16>,
}

impl Server {
    /// Also gives `storage` with the login that `authority` carries.
    pub fn parse(authority: &str, storage: &Storage) -> Result<(Self, Storage)> {
        let invalid = || {
            Error::new("the URL has no valid host and port")
                .help("write it as `sftp://user@host:22/folder`, and `/` in a password as `%2F`")
        };
        let url = Url::parse(&format!("server://{authority}")).map_err(|_| invalid())?;
        let host = url.host_str().filter(|_| url.path().is_empty() && url.query().is_none());
        let host = host.ok_or_else(invalid)?.trim_matches(['[', ']']).to_owned();
        let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let mut storage = storage.clone();
        if !url.username().is_empty() {
            storage.username = Some(decoded(url.username()));
        }
        if let Some(password) = url.password() {
            storage.password = Some(Secret::new(decoded(password)));
        }
        Ok((Self { host, port: url.port() }, storage))
    }
}
