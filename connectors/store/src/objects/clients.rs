//! Sets up the client of each cloud, from the job and then from the environment.
//!
//! Left without keys, these clients would ask the cloud's metadata service. That happens only if
//! the job says `"credentials": "instance"`.

use std::sync::Arc;
use std::time::Duration;

use datax_arrow_engine::{Error, Result, Secret};
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as S3Key, AwsCredential};
use object_store::azure::{AzureConfigKey as AzureKey, MicrosoftAzureBuilder};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey as GoogleKey};
use object_store::list::PaginatedListStore;
use object_store::multipart::MultipartStore;
use object_store::{
    BackoffConfig, ClientOptions, ObjectStore, RetryConfig, StaticCredentialProvider,
};
use url::{Host, Url};

use super::aws_profile::Profile;
use super::security::Settings;
use super::transport::Transport;
use crate::storage::{Credentials, Storage, given, given_secret};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Cloud {
    S3,
    /// S3 as Hadoop addresses it, with the bucket in the host name unless told otherwise.
    S3a,
    Oss,
    Google,
    Azure,
}

pub(super) trait Bucket: ObjectStore + MultipartStore + PaginatedListStore {}

impl<T: ObjectStore + MultipartStore + PaginatedListStore> Bucket for T {}

pub(super) type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

pub(super) fn build(cloud: Cloud, name: &str, storage: &Storage) -> Result<Box<dyn Bucket>> {
    datax_arrow_http::choose_cryptography();
    Ok(match cloud {
        Cloud::Google => {
            let builder =
                google(GoogleCloudStorageBuilder::from_env(), name, storage, &environment);
            Box::new(builder?.build().map_err(invalid)?)
        }
        Cloud::Azure => {
            let builder = azure(MicrosoftAzureBuilder::from_env(), name, storage, &environment);
            Box::new(builder?.build().map_err(invalid)?)
        }
        Cloud::Oss => {
            let builder = s3(AmazonS3Builder::new(), cloud, name, storage, &environment);
            Box::new(builder?.build().map_err(invalid)?)
        }
        Cloud::S3 | Cloud::S3a => Box::new(amazon(cloud, name, storage)?),
    })
}

pub(super) fn amazon(cloud: Cloud, name: &str, storage: &Storage) -> Result<AmazonS3> {
    s3(AmazonS3Builder::from_env(), cloud, name, storage, &environment)?.build().map_err(invalid)
}

pub(super) fn environment(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn invalid(error: object_store::Error) -> Error {
    Error::new(error).help("check `storage`")
}

fn s3(
    mut builder: AmazonS3Builder,
    cloud: Cloud,
    bucket: &str,
    storage: &Storage,
    environment: Environment<'_>,
) -> Result<AmazonS3Builder> {
    let is_oss = cloud == Cloud::Oss;
    let settings =
        Settings::new(&storage.hadoop_config, if is_oss { "fs.oss." } else { "fs.s3a." }, bucket);
    settings.check()?;
    let hadoop = |s3a: &str, oss: &str| settings.get(&[if is_oss { oss } else { s3a }]);
    let variable = |aws: &str, oss: &str| environment(if is_oss { oss } else { aws });

    // An id, its secret and its token belong together, so all come from one place.
    let of_job = || {
        let id = given(&storage.access_id).or(hadoop("access.key", "accessKeyId"))?;
        let secret = given_secret(&storage.access_key).or(hadoop("secret.key", "accessKeySecret"));
        let token =
            given_secret(&storage.session_token).or(hadoop("session.token", "securityToken"));
        Some((id.to_owned(), secret.map(str::to_owned), token.map(str::to_owned)))
    };
    let of_environment = || {
        let secret = variable("AWS_SECRET_ACCESS_KEY", "OSS_ACCESS_KEY_SECRET");
        let token = variable("AWS_SESSION_TOKEN", "OSS_SESSION_TOKEN");
        Some((variable("AWS_ACCESS_KEY_ID", "OSS_ACCESS_KEY_ID")?, secret, token))
    };
    let providers = hadoop("aws.credentials.provider", "credentials.provider").unwrap_or_default();
    let is_anonymous = providers.split(',').all(|class| class.contains("Anonymous"));
    let credentials = if is_anonymous { Credentials::Anonymous } else { storage.credentials };
    let keys = of_job().or_else(of_environment);
    // Keys that are given go with the endpoint that is given, and not with a profile's.
    let uses_profile = !is_oss && keys.is_none() && credentials == Credentials::Keys;
    let profile = if uses_profile { Profile::find(environment)? } else { Profile::default() };
    let identity_of =
        |token: Option<String>, role: Option<String>| token.zip(role).filter(|_| uses_profile);
    let web_identity = identity_of(profile.get("web_identity_token_file"), profile.get("role_arn"))
        .or_else(|| {
            identity_of(environment("AWS_WEB_IDENTITY_TOKEN_FILE"), environment("AWS_ROLE_ARN"))
        });
    let keys = if uses_profile && web_identity.is_none() { profile.keys()? } else { keys };
    builder = match (credentials, keys) {
        (_, None) if let Some((token, role)) = &web_identity => builder
            .with_config(S3Key::WebIdentityTokenFile, token)
            .with_config(S3Key::RoleArn, role),
        (Credentials::Anonymous, _) => builder.with_skip_signature(true),
        (_, Some((key_id, Some(secret_key), token))) => {
            token.iter().chain([&secret_key]).for_each(|text| drop(Secret::new(text)));
            let credential = AwsCredential { key_id, secret_key, token };
            builder.with_credentials(Arc::new(StaticCredentialProvider::new(credential)))
        }
        (Credentials::Instance, None) if !is_oss => builder,
        _ if is_oss => Err(no_keys("OSS_ACCESS_KEY_ID and OSS_ACCESS_KEY_SECRET"))?,
        _ => Err(no_keys("AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"))?,
    };

    let endpoint = given(&storage.endpoint).or(hadoop("endpoint", "endpoint")).map(str::to_owned);
    let endpoint = endpoint
        .or_else(|| variable("AWS_ENDPOINT_URL_S3", "OSS_ENDPOINT"))
        .or_else(|| variable("AWS_ENDPOINT_URL", "OSS_ENDPOINT"))
        .or_else(|| variable("AWS_ENDPOINT", "OSS_ENDPOINT"))
        .or_else(|| profile.get("endpoint_url"));
    let is_off = |value: &str| value.eq_ignore_ascii_case("false");
    let uses_tls = hadoop("connection.ssl.enabled", "connection.secure.enabled");
    let is_plain = uses_tls.is_some_and(is_off);
    let mut endpoint = endpoint.map(|text| endpoint_url(&text, is_plain)).transpose()?;
    if is_oss && endpoint.is_none() {
        return Err(Error::new("OSS needs an endpoint")
            .help("set `endpoint` to that of the region, such as oss-cn-hangzhou.aliyuncs.com"));
    }
    let host = endpoint.as_ref().and_then(Url::domain).map(str::to_owned);
    let is_cloud = host.as_ref().is_some_and(|host| {
        let host = host.trim_end_matches(".cn");
        [".aliyuncs.com", ".amazonaws.com", ".myqcloud.com"].iter().any(|end| host.ends_with(end))
    });
    let is_path_style = (storage.path_style)
        .or(hadoop("path.style.access", "path.style.access").map(|value| !is_off(value)))
        .unwrap_or(cloud == Cloud::S3 && !is_cloud && (endpoint.is_some() || bucket.contains('.')));
    // An address cannot take a bucket in front.
    let is_address =
        matches!(endpoint.as_ref().and_then(Url::host), Some(Host::Ipv4(_) | Host::Ipv6(_)));
    let is_in_host = !is_path_style && !is_address;
    let prefix = format!("{bucket}.");
    if let (Some(url), Some(host), true) = (&mut endpoint, &host, is_in_host) {
        let host = host.strip_prefix(&prefix).filter(|_| is_cloud).unwrap_or(host);
        url.set_host(Some(&format!("{prefix}{host}"))).map_err(Error::new)?;
    }

    let region = given(&storage.region).or(hadoop("endpoint.region", "region")).map(str::to_owned);
    let of_profile =
        || profile.get("region").filter(|_| builder.get_config_value(&S3Key::Region).is_none());
    if let Some(region) =
        region.or_else(|| region_in(host.as_deref().filter(|_| is_cloud)?)).or_else(of_profile)
    {
        builder = builder.with_region(region);
    }
    if let Some(url) = &endpoint {
        builder = builder.with_config(S3Key::S3Endpoint, url.as_str().trim_end_matches('/'));
    }
    let is_http = endpoint.as_ref().is_some_and(|url| url.scheme() == "http");
    if is_http && uses_tls.is_some_and(|value| !is_off(value)) {
        return Err(Error::new(
            "`hadoopConfig` asks for TLS, but the endpoint starts with `http://`",
        )
        .help("write the endpoint with `https://`, or turn the setting off"));
    }
    builder = settings.encrypting(builder, storage.encrypt, is_http)?;
    let mut options = client_options(storage, endpoint.as_ref());
    if web_identity.is_some() {
        // The token is exchanged over TLS, whatever the store's endpoint is.
        options = options.with_no_system_certificates(false);
    }
    Ok(builder
        .with_bucket_name(bucket)
        .with_virtual_hosted_style_request(is_in_host)
        // Not every compatible store takes the checksum that a bulk delete carries.
        .with_config(S3Key::DisableBulkDelete, "true")
        .with_client_options(options)
        .with_http_connector(Transport { timeout: storage.timeout() })
        .with_retry(retry()))
}

/// The region that a cloud's own endpoint names.
fn region_in(host: &str) -> Option<String> {
    let is_region = |label: &&str| {
        label.starts_with("oss-") || (label.contains('-') && !label.starts_with("s3-"))
    };
    let labels = host.trim_end_matches(".cn").rsplit('.').skip(2).take(1);
    labels.filter(is_region).map(|label| label.trim_end_matches("-internal").to_owned()).next()
}

fn google(
    mut builder: GoogleCloudStorageBuilder,
    bucket: &str,
    storage: &Storage,
    environment: Environment<'_>,
) -> Result<GoogleCloudStorageBuilder> {
    let settings = Settings::new(&storage.hadoop_config, "fs.gs.", bucket);
    settings.check()?;
    if let Some(file) =
        given(&storage.key_file).or(settings.get(&["auth.service.account.json.keyfile"]))
    {
        builder = builder.with_service_account_path(file);
    }
    let keys = [
        GoogleKey::ServiceAccount,
        GoogleKey::ServiceAccountKey,
        GoogleKey::ApplicationCredentials,
    ];
    let has_login = environment("HOME").is_some_and(|home| {
        std::path::Path::new(&home)
            .join(".config/gcloud/application_default_credentials.json")
            .exists()
    });
    match storage.credentials {
        Credentials::Anonymous => builder = builder.with_skip_signature(true),
        Credentials::Instance => {}
        _ if has_login || keys.iter().any(|key| builder.get_config_value(key).is_some()) => {}
        Credentials::Keys => Err(no_keys("GOOGLE_APPLICATION_CREDENTIALS"))?,
    }
    let endpoint = given(&storage.endpoint).map(|text| endpoint_url(text, false)).transpose()?;
    if let Some(url) = &endpoint {
        builder = builder.with_base_url(url.as_str().trim_end_matches('/'));
    }
    let options = client_options(storage, endpoint.as_ref());
    Ok(builder
        .with_bucket_name(bucket)
        .with_client_options(options)
        .with_http_connector(Transport { timeout: storage.timeout() })
        .with_retry(retry()))
}

/// `name` is `container`, or `container@account.dfs.core.windows.net` as Hadoop writes it.
fn azure(
    mut builder: MicrosoftAzureBuilder,
    name: &str,
    storage: &Storage,
    environment: Environment<'_>,
) -> Result<MicrosoftAzureBuilder> {
    let (container, host) = name.split_once('@').map_or((name, None), |(c, host)| (c, Some(host)));
    Settings::new(&storage.hadoop_config, "fs.azure.", host.unwrap_or_default()).check()?;
    let hadoop_key =
        host.and_then(|host| storage.hadoop_config.get(&format!("fs.azure.account.key.{host}")));
    let endpoint = given(&storage.endpoint).map(str::to_owned);
    let endpoint = endpoint
        .or_else(|| Some(host?.replace(".dfs.", ".blob.")))
        .or_else(|| environment("AZURE_STORAGE_ENDPOINT"));
    let endpoint = endpoint.map(|text| endpoint_url(&text, false)).transpose()?;
    for (key, value) in [
        (
            AzureKey::AccountName,
            given(&storage.access_id).or(host.and_then(|h| h.split('.').next())),
        ),
        (AzureKey::AccessKey, given_secret(&storage.access_key).or(hadoop_key.map(String::as_str))),
        (AzureKey::SasKey, given_secret(&storage.session_token)),
        (AzureKey::Endpoint, endpoint.as_ref().map(Url::as_str)),
    ] {
        if let Some(value) = value {
            builder = builder.with_config(key, value);
        }
    }
    let secrets = [AzureKey::AccessKey, AzureKey::SasKey, AzureKey::Token, AzureKey::ClientSecret];
    let has = |key| builder.get_config_value(&key).map(Secret::new).is_some();
    let [key, signature, token, secret] = secrets.map(has);
    let is_application = [AzureKey::ClientId, AzureKey::AuthorityId]
        .iter()
        .all(|key| builder.get_config_value(key).is_some());
    match storage.credentials {
        Credentials::Anonymous => builder = builder.with_skip_signature(true),
        Credentials::Instance => {}
        _ if key || signature || token || (secret && is_application) => {}
        Credentials::Keys => {
            Err(no_keys("AZURE_STORAGE_ACCOUNT_NAME and AZURE_STORAGE_ACCOUNT_KEY"))?
        }
    }
    let options = client_options(storage, endpoint.as_ref());
    Ok(builder
        .with_container_name(container)
        .with_client_options(options)
        .with_http_connector(Transport { timeout: storage.timeout() })
        .with_retry(retry()))
}

fn no_keys(variables: &str) -> Error {
    Error::new("there are no credentials").help(format!(
        "give `accessId` and `accessKey` (for GCS, `keyFile`) in `storage`, or set {variables}; \
         `\"credentials\": \"instance\"` uses the role of the cloud's machine"
    ))
}

fn endpoint_url(text: &str, is_plain: bool) -> Result<Url> {
    let scheme = if is_plain { "http" } else { "https" };
    let full = if text.contains("://") { text.to_owned() } else { format!("{scheme}://{text}") };
    Url::parse(&full).ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
        Error::new(format!("the endpoint {text:?} is not a URL"))
            .help("write it as `https://host` or `http://host:9000`")
    })
}

fn client_options(storage: &Storage, endpoint: Option<&Url>) -> ClientOptions {
    let is_plain = endpoint.is_some_and(|url| url.scheme() == "http");
    ClientOptions::new()
        .with_allow_http(is_plain)
        .with_no_system_certificates(is_plain && storage.credentials != Credentials::Instance)
}

/// Enough for a hiccup, which is then not logged. A longer fault is an outage of the store.
fn retry() -> RetryConfig {
    let (init_backoff, max_backoff) = (Duration::from_millis(100), Duration::from_secs(2));
    let backoff = BackoffConfig { init_backoff, max_backoff, base: 3.0 };
    RetryConfig { backoff, max_retries: 5, retry_timeout: Duration::from_secs(5) }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn storage(keys: Value) -> Storage {
        serde_json::from_value(keys).unwrap()
    }

    fn endpoint_and_region(cloud: Cloud, mut keys: Value) -> (String, Option<String>) {
        (keys["accessId"], keys["accessKey"]) = ("id".into(), "a-secret-key".into());
        let builder = s3(AmazonS3Builder::new(), cloud, "lake", &storage(keys), &|_| None).unwrap();
        let value = |key| builder.get_config_value(&key);
        (value(S3Key::S3Endpoint).unwrap(), value(S3Key::Region))
    }

    #[test]
    fn a_web_identity_needs_no_keys() {
        let variables = [("AWS_WEB_IDENTITY_TOKEN_FILE", "/token"), ("AWS_ROLE_ARN", "arn:role")];
        let environment =
            |name: &str| variables.iter().find(|it| it.0 == name).map(|it| it.1.to_owned());
        let builder =
            s3(AmazonS3Builder::new(), Cloud::S3, "lake", &storage(json!({})), &environment)
                .unwrap();
        assert_eq!(builder.get_config_value(&S3Key::RoleArn).unwrap(), "arn:role");
    }

    #[test]
    fn the_bucket_goes_where_the_service_expects_it() {
        let oss = "oss-cn-hangzhou-internal.aliyuncs.com";
        let (endpoint, region) = endpoint_and_region(Cloud::Oss, json!({"endpoint": oss}));
        assert_eq!(endpoint, format!("https://lake.{oss}"));
        assert_eq!(region.unwrap(), "oss-cn-hangzhou");
        let aws = json!({"endpoint": "s3.cn-north-1.amazonaws.com.cn"});
        assert_eq!(endpoint_and_region(Cloud::S3, aws).1.unwrap(), "cn-north-1");

        let s3a = |more: &str| json!({"fs.s3a.endpoint": "minio:9000", "fs.s3a.connection.ssl.enabled": "false", more: "true"});
        for (cloud, keys, expected) in [
            (Cloud::S3, json!({"endpoint": "http://minio:9000/"}), "http://minio:9000"),
            (Cloud::S3, json!({"endpoint": "minio", "pathStyle": false}), "https://lake.minio"),
            (
                Cloud::S3,
                json!({"endpoint": "lake.internal", "pathStyle": false}),
                "https://lake.lake.internal",
            ),
            (Cloud::Oss, json!({"endpoint": "http://10.0.0.7"}), "http://10.0.0.7"),
            (Cloud::S3a, json!({"hadoopConfig": s3a("other")}), "http://lake.minio:9000"),
            (
                Cloud::S3a,
                json!({"hadoopConfig": s3a("fs.s3a.bucket.lake.path.style.access")}),
                "http://minio:9000",
            ),
        ] {
            assert_eq!(endpoint_and_region(cloud, keys).0, expected);
        }
    }

    #[test]
    fn no_cloud_is_asked_for_a_role_unless_the_job_says_so() {
        let are_ready = |storage: &Storage| {
            [
                s3(AmazonS3Builder::new(), Cloud::S3, "lake", storage, &|_| None).is_ok(),
                google(GoogleCloudStorageBuilder::new(), "lake", storage, &|_| None).is_ok(),
                azure(MicrosoftAzureBuilder::new(), "lake", storage, &|_| None).is_ok(),
            ]
        };
        assert_eq!(are_ready(&Storage::default()), [false; 3]);
        assert_eq!(are_ready(&storage(json!({"accessId": "id"}))), [false; 3]);
        assert_eq!(are_ready(&storage(json!({"credentials": "instance"}))), [true; 3]);
        let keys = json!({"accessId": "id", "accessKey": "a2V5a2V5", "keyFile": "account.json"});
        assert_eq!(are_ready(&storage(keys)), [true; 3]);
    }

    #[test]
    fn hadoops_azure_url_names_the_account() {
        let host = "shop.dfs.core.windows.net";
        let keys = json!({"hadoopConfig": {format!("fs.azure.account.key.{host}"): "a2V5a2V5"}});
        let name = format!("lake@{host}");
        let builder =
            azure(MicrosoftAzureBuilder::new(), &name, &storage(keys), &|_| None).unwrap();
        let values = [AzureKey::ContainerName, AzureKey::AccountName, AzureKey::Endpoint]
            .map(|key| builder.get_config_value(&key).unwrap());
        assert_eq!(values, ["lake", "shop", "https://shop.blob.core.windows.net/"]);
    }
}
