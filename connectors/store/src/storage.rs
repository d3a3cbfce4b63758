//! The `storage` parameter: how to reach the store that a URL names.

use std::collections::BTreeMap;
use std::time::Duration;

use datax_arrow_engine::{ByteSize, Secret};
use schemars::JsonSchema;
use serde::Deserialize;

/// Each store takes the keys that concern it.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Storage {
    /// Object stores: the URL of the service, without the bucket.
    pub endpoint: Option<String>,
    /// S3: the bucket's region.
    pub region: Option<String>,
    /// S3 and OSS: the id of the key. Azure: the account.
    pub access_id: Option<String>,
    /// S3, OSS and Azure: the secret key.
    pub access_key: Option<Secret>,
    /// S3 and OSS: the token of a temporary key. Azure: a shared access signature.
    pub session_token: Option<Secret>,
    /// Object stores: where credentials may come from.
    pub credentials: Credentials,
    /// S3: whether the bucket goes into the path or, if false, into the host name.
    pub path_style: Option<bool>,
    /// Object stores: the size of the parts of an upload, of which a file has at most 10,000.
    pub part_size: Option<ByteSize>,
    /// Object stores: whether the server encrypts new objects. GCS and Azure always do.
    pub encrypt: bool,
    /// HDFS, FTP and SFTP: the user.
    pub username: Option<String>,
    /// FTP and SFTP: the password.
    pub password: Option<Secret>,
    /// SFTP: the file of the private key. GCS: that of the service account.
    pub key_file: Option<String>,
    /// SFTP: what unlocks `keyFile`.
    pub passphrase: Option<Secret>,
    /// SFTP: the server's fingerprint, `SHA256:...`, or `any` to trust whoever answers.
    pub host_key: Option<String>,
    /// SFTP: where the server's key is looked up without `hostKey`: `~/.ssh/known_hosts`.
    pub known_hosts: Option<String>,
    /// SFTP: whether to accept SHA-1 and CBC from a server that has nothing better.
    pub weak_algorithms: bool,
    /// FTP: whether the server opens the data connections.
    pub active: bool,
    /// HDFS, `s3a://` and `oss://`: Hadoop's properties.
    pub hadoop_config: BTreeMap<String, String>,
    /// HDFS: the Kerberos principal. Without one, the ticket cache is used.
    pub kerberos_principal: Option<String>,
    /// HDFS: the keytab of `kerberosPrincipal`.
    pub kerberos_keytab_file_path: Option<String>,
    /// The milliseconds after which a silent server counts as lost.
    pub timeout: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "camelCase")]
pub enum Credentials {
    /// The job, or else the usual environment variables.
    #[default]
    Keys,
    /// Without keys, also the role of the cloud's machine or pod.
    Instance,
    /// None: the bucket is public.
    Anonymous,
}

impl Storage {
    pub(super) fn timeout(&self) -> Duration {
        Duration::from_millis(self.timeout.filter(|millis| *millis > 0).unwrap_or(60_000))
    }
}

/// Tools that write jobs leave keys blank rather than out.
pub(super) fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().map(str::trim).filter(|text| !text.is_empty())
}

pub(super) fn given_secret(secret: &Option<Secret>) -> Option<&str> {
    secret.as_ref().map(Secret::expose).filter(|text| !text.is_empty())
}
