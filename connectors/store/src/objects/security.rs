//! Hadoop's settings for the security of an object store. Each is honoured or refused.
//!
//! Hadoop has hundreds of settings, and most only tune its client. Those about security are known by
//! the words in their names, so one that is not listed here is refused, not dropped.

use datax_arrow_engine::{Error, Result, Secret};
use object_store::aws::AmazonS3Builder;

use super::Cloud;
use crate::hadoop::Properties;
use crate::storage::{Storage, given};

/// The words that mark a setting about how objects are protected, or about who writes them.
const PROTECTION: [&str; 6] =
    ["encrypt", ".cse.", ".kms", ".acl", "assumed.role.arn", "impersonat"];
const LOGIN: [&str; 5] = ["credential", "delegation", ".auth.", "oauth", ".sas."];

/// The names of S3A's settings, the newer first.
const ALGORITHM: [&str; 2] = ["encryption.algorithm", "server-side-encryption-algorithm"];
const KEY: [&str; 2] = ["encryption.key", "server-side-encryption.key"];

/// The classes that take keys from where we take them too: the job, the environment or the machine.
const PLAIN_PROVIDERS: [&str; 12] = [
    "SimpleAWSCredentialsProvider",
    "TemporaryAWSCredentialsProvider",
    "BasicAWSCredentialsProvider",
    "AnonymousAWSCredentialsProvider",
    "EnvironmentVariableCredentialsProvider",
    "DefaultAWSCredentialsProviderChain",
    "DefaultCredentialsProvider",
    "IAMInstanceCredentialsProvider",
    "InstanceProfileCredentialsProvider",
    "ContainerCredentialsProvider",
    "WebIdentityTokenCredentialsProvider",
    "AliyunCredentialsProvider",
];

/// The id, the secret and the token of a key, for S3A and for OSS.
const KEY_PARTS: [&str; 6] = [
    ".access.key",
    ".secret.key",
    ".session.token",
    ".accessKeyId",
    ".accessKeySecret",
    ".securityToken",
];

/// Drops what of the machine's `site` files is not meant for this store.
///
/// They describe the store that Hadoop's own URLs lead to. For another, only what protects objects
/// holds. And a job that has a key of its own takes no part of the machine's login.
pub(super) fn keep_applicable(site: &mut Properties, cloud: Cloud, job: &Storage) {
    let is_of_key = |name: &str| KEY_PARTS.iter().any(|part| name.ends_with(part));
    let has_any = |name: &str, words: &[&str]| words.iter().any(|word| name.contains(word));
    let is_hadoops = matches!(cloud, Cloud::S3a | Cloud::Oss) && given(&job.endpoint).is_none();
    let has_key = given(&job.access_id).is_some()
        || job
            .hadoop_config
            .keys()
            .any(|name| name.ends_with(KEY_PARTS[0]) || name.ends_with(KEY_PARTS[3]));
    site.retain(|name, _| {
        let is_login = is_of_key(name) || has_any(name, &LOGIN);
        // Others may be named by a `${...}`.
        has_any(name, &PROTECTION)
            || !name.starts_with("fs.")
            || (is_hadoops && !(has_key && is_login))
    });
}

/// The properties of one file system, as they hold for one bucket or account.
pub(super) struct Settings<'a> {
    properties: &'a Properties,
    /// Such as `fs.s3a.`.
    prefix: &'static str,
    /// The bucket, or the host of an Azure account.
    place: &'a str,
}

impl<'a> Settings<'a> {
    pub fn new(properties: &'a Properties, prefix: &'static str, place: &'a str) -> Self {
        Self { properties, prefix, place }
    }

    /// The value under one of `names`. The bucket's own comes before that for all buckets.
    pub fn get(&self, names: &[&str]) -> Option<&'a str> {
        let Self { properties, prefix, place } = *self;
        let own = names.iter().map(|name| format!("{prefix}bucket.{place}.{name}"));
        let mut keys = own.chain(names.iter().map(|name| format!("{prefix}{name}")));
        keys.find_map(|key| Some(properties.get(&key)?.trim()).filter(|value| !value.is_empty()))
    }

    /// What `key` is called without its prefix and its bucket or account, if it concerns this one.
    fn name(&self, key: &'a str) -> Option<&'a str> {
        let name = key.strip_prefix(self.prefix)?;
        if let Some(rest) = name.strip_prefix("bucket.") {
            return rest.strip_prefix(self.place)?.strip_prefix('.');
        }
        if name.contains(".core.") {
            let before = name.strip_suffix(self.place).filter(|_| !self.place.is_empty());
            return before?.strip_suffix('.');
        }
        Some(name)
    }

    /// Fails if a setting about security is on, and its name and value are not ones that we honour.
    pub fn check(&self) -> Result<()> {
        for (key, value) in self.properties {
            let (Some(name), value) = (self.name(key), value.trim()) else { continue };
            let is_off = value.is_empty() || value.eq_ignore_ascii_case("false");
            let dotted = format!(".{name}.");
            let is_about_security =
                PROTECTION.iter().chain(&LOGIN).any(|word| dotted.contains(word));
            if is_about_security && !is_off && !self.is_honoured(name, value) {
                return Err(Error::new(format!("Hadoop's setting `{key}` is not supported")).help(
                    "it concerns security, so it is not ignored: have the bucket's policy or the \
                     job's own keys do the same, and set it to \"\" in `hadoopConfig`",
                ));
            }
        }
        Ok(())
    }

    fn is_honoured(&self, name: &str, value: &str) -> bool {
        let is_plain =
            |class: &str| PLAIN_PROVIDERS.iter().any(|plain| class.trim().ends_with(plain));
        match (self.prefix, name) {
            ("fs.s3a." | "fs.oss.", _) if ALGORITHM.contains(&name) || KEY.contains(&name) => true,
            (_, "aws.credentials.provider" | "credentials.provider") => {
                value.split(',').all(is_plain)
            }
            // New objects are private anyway.
            (_, "acl.default") => value.eq_ignore_ascii_case("private"),
            ("fs.azure.", "account.auth.type") => value.eq_ignore_ascii_case("SharedKey"),
            ("fs.gs.", "auth.type") => value == "SERVICE_ACCOUNT_JSON_KEYFILE",
            ("fs.gs.", "auth.service.account.enable" | "auth.service.account.json.keyfile") => true,
            _ => false,
        }
    }

    /// Has S3 encrypt new objects as the settings say. Without any, `encrypt` asks for SSE-S3.
    pub fn encrypting(
        &self,
        builder: AmazonS3Builder,
        encrypt: bool,
        is_plain_http: bool,
    ) -> Result<AmazonS3Builder> {
        let of_kind = |builder: AmazonS3Builder, kind: &str| -> Result<_> {
            Ok(builder.with_config("server_side_encryption".parse().map_err(Error::new)?, kind))
        };
        let refuse = |cause: &str| {
            Err(Error::new(cause).help(
                "use `AES256`; or for S3 `SSE-KMS`, `DSSE-KMS`, or `SSE-C` with a key and https",
            ))
        };
        let algorithm = self.get(&ALGORITHM).or(encrypt.then_some("AES256"));
        let algorithm = algorithm.map(str::to_ascii_uppercase);
        let key = self.get(&KEY).inspect(|key| drop(Secret::new(*key)));
        match (algorithm.as_deref(), key) {
            (None, None) => Ok(builder),
            (Some("AES256"), None) => of_kind(builder, "AES256"),
            (None | Some("AES256"), Some(_)) => {
                refuse("there is an encryption key, but no algorithm that takes one")
            }
            (Some(other), _) if self.prefix == "fs.oss." => {
                refuse(&format!("the encryption `{other}` is not supported on OSS"))
            }
            (Some("SSE-KMS"), Some(key)) => Ok(builder.with_sse_kms_encryption(key)),
            (Some("SSE-KMS"), None) => of_kind(builder, "aws:kms"),
            (Some("DSSE-KMS"), Some(key)) => Ok(builder.with_dsse_kms_encryption(key)),
            (Some("DSSE-KMS"), None) => of_kind(builder, "aws:kms:dsse"),
            (Some("SSE-C"), Some(key)) if !is_plain_http => Ok(builder.with_ssec_encryption(key)),
            (Some("SSE-C"), _) => refuse("`SSE-C` needs a key, and an endpoint with https"),
            (Some(other), _) => refuse(&format!("the encryption `{other}` is not supported")),
        }
    }
}
