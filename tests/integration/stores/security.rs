//! The settings that protect files, and the permissions of a file that is replaced.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::csv;
use super::gateway::{Gateway, Request};
use crate::support::{
    HttpServer, Job, Program, Response, Run, Sandbox, Store, merged, plugin, provided,
};

/// Runs `writer` on one row, on a machine whose `core-site.xml` includes the properties `site`.
fn write(sandbox: &Sandbox, writer: Value, site: &[(&str, &str)]) -> Run {
    sandbox.write("in.csv", "1,a,b\n");
    let property = |(name, value): &(&str, &str)| {
        format!("<property><name>{name}</name><value>{value}</value></property>")
    };
    let properties: String = site.iter().map(property).collect();
    sandbox.write("conf/more.xml", format!("<configuration>{properties}</configuration>"));
    let include = r#"<xi:include xmlns:xi="http://www.w3.org/2001/XInclude" href="more.xml"/>"#;
    sandbox.write("conf/core-site.xml", format!("<configuration>{include}</configuration>"));
    sandbox.job_command(&Job::new(csv("in.csv"), writer)).env("HADOOP_CONF_DIR", "conf").run()
}

fn writer_to(bucket: &HttpServer, url: &str, more: Value) -> Value {
    let keys = json!({"endpoint": bucket.url, "accessId": "id", "accessKey": "a2V5a2V5"});
    plugin("parquetwriter", json!({"path": url, "storage": merged(keys, more)}))
}

#[test]
#[ignore = "needs MinIO; run tests/run"]
fn an_upload_asks_for_the_encryption_that_hadoop_would_needs_minio() {
    let old = "fs.s3a.server-side-encryption-algorithm";
    let kms =
        [(old, "SSE-KMS"), ("fs.s3a.server-side-encryption.key", "${key}"), ("key", "alias/site")];
    let of_bucket = json!({
        "fs.s3a.encryption.algorithm": "AES256",
        "fs.s3a.bucket.lake.server-side-encryption-algorithm": "DSSE-KMS",
        "fs.s3a.bucket.lake.encryption.key": "alias/lake",
        "fs.s3a.bucket.other.encryption.algorithm": "CSE-KMS",
        "fs.s3a.bucket.other.acl.default": "PublicRead",
    });
    for (config, site, expected) in [
        (json!({old: "AES256"}), &[][..], [Some("AES256"), None]),
        (json!({old: "SSE-KMS"}), &[], [Some("aws:kms"), None]),
        (json!({}), &kms, [Some("aws:kms"), Some("alias/site")]),
        (of_bucket, &kms, [Some("aws:kms:dsse"), Some("alias/lake")]),
    ] {
        // This MinIO has no key service, so the upload gets no further than its start.
        let (sandbox, store) = (Sandbox::new(), Store::minio());
        let gateway = Gateway::start(&store, |request, _| {
            request.starts_upload().then_some((403, "AccessDenied"))
        });
        let store = store.with(json!({"endpoint": gateway.url, "hadoopConfig": config}));
        write(&sandbox, store.plugin("parquetwriter", json!({})), site).failure();
        let start = gateway.requests(Request::starts_upload).remove(0);
        let headers =
            ["x-amz-server-side-encryption", "x-amz-server-side-encryption-aws-kms-key-id"];
        assert_eq!(headers.map(|name| start.header(name)), expected);
    }
}

#[test]
fn a_security_setting_that_cannot_be_honoured_is_refused_before_any_request() {
    let (sandbox, bucket) = (Sandbox::new(), HttpServer::start(|_, _| Response::new(403, "")));
    for (url, key, value, cause) in [
        ("s3a://lake/t", "fs.s3a.encryption.algorithm", "CSE-KMS", "CSE-KMS"),
        ("s3a://lake/t", "fs.s3a.encryption.algorithm", "SSE-C", "https"),
        ("s3a://lake/t", "fs.s3a.encryption.key", "S3CRet", "no algorithm"),
        ("s3a://lake/t", "fs.s3a.encryption.context", "a=b", "encryption.context"),
        ("s3a://lake/t", "fs.s3a.bucket.lake.acl.default", "BucketOwnerFullControl", "acl"),
        ("s3a://lake/t", "fs.s3a.assumed.role.arn", "arn:aws:iam::1:role/r", "assumed.role"),
        ("s3a://lake/t", "fs.s3a.aws.credentials.provider", "com.example.Vault", "provider"),
        ("s3a://lake/t", "fs.s3a.connection.ssl.enabled", "true", "TLS"),
        ("oss://lake/t", "fs.oss.server-side-encryption-algorithm", "KMS", "KMS"),
        (
            "az://lake/t",
            "fs.azure.encryption.encoded.client-provided-key",
            "S3CRet",
            "provided-key",
        ),
        ("gs://lake/t", "fs.gs.encryption.key", "S3CRet", "fs.gs.encryption.key"),
        ("hdfs://127.0.0.1:1/t", "hadoop.rpc.protection", "privacy", "needs Kerberos"),
        ("hdfs://127.0.0.1:1/t", "fs.permissions.umask-mode", "secret", "no umask"),
    ] {
        let url = url.replace("127.0.0.1:1", bucket.url.trim_start_matches("http://"));
        let run =
            write(&sandbox, writer_to(&bucket, &url, json!({"hadoopConfig": {key: value}})), &[]);
        assert!(!run.stderr.contains("S3CRet"), "{}", run.stderr);
        run.failure().says(cause);
    }
    write(&sandbox, writer_to(&bucket, "s3://lake/t", json!({"kmsKeyId": "k"})), &[])
        .failure()
        .says("kmsKeyId");
    write(&sandbox, writer_to(&bucket, "out", json!({"encrypt": true})), &[])
        .failure()
        .says("`encrypt`");
    assert_eq!(bucket.requests().len(), 0);
}

/// Runs a command of Hadoop's own shell, and gives the mode and the group of each file that it lists.
fn hadoop_shell(sandbox: &Sandbox, arguments: &[&str]) -> Vec<String> {
    let shell = ["-cp", &provided("TEST_HDFS_CLASS_PATH"), "org.apache.hadoop.fs.FsShell"];
    let run = Program::new("java", sandbox.root()).args(shell).args(arguments).run().success();
    let columns = run.stdout.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    columns.map(|columns| format!("{} {}", columns[0], columns[3])).collect()
}

#[test]
#[ignore = "needs HDFS; run tests/run"]
fn files_follow_the_umask_or_the_file_that_they_replace_needs_hdfs() {
    let (sandbox, store) = (Sandbox::new(), Store::hdfs());
    let writer = |store: &Store, folder: &str| {
        let path = format!("{}/{folder}", store.url);
        store.plugin(
            "parquetwriter",
            json!({"path": path, "singleFile": true, "writeMode": "truncate"}),
        )
    };
    let site = [("fs.permissions.umask-mode", "027")];
    let strict = store.with(json!({"hadoopConfig": {"fs.permissions.umask-mode": "077"}}));
    write(&sandbox, writer(&strict, "a"), &site).success();
    write(&sandbox, writer(&store, "b"), &site).success();
    write(&sandbox, writer(&store, "c"), &site).success();
    hadoop_shell(&sandbox, &["-chgrp", "payroll", &format!("{}/c/part", store.url)]);
    write(&sandbox, writer(&store, "c"), &[]).success();
    assert_eq!(
        hadoop_shell(&sandbox, &["-ls", "-R", &store.url]),
        [
            "drwx------ supergroup",
            "-rw------- supergroup",
            "drwxr-x--- supergroup",
            "-rw-r----- supergroup",
            "drwxr-x--- supergroup",
            "-rw-r----- payroll",
        ]
    );
}

#[test]
#[ignore = "needs an SSH server; run tests/run"]
fn a_replaced_file_keeps_its_mode_needs_sshd() {
    let (sandbox, store) = (Sandbox::new(), Store::on("sshd"));
    let writer =
        store.plugin("parquetwriter", json!({"singleFile": true, "writeMode": "truncate"}));
    write(&sandbox, writer.clone(), &[]).success();
    // The server shares this machine's disk.
    let file = format!("{}/part", store.server_and_path().1);
    for mode in [0o600, 0o666] {
        fs::set_permissions(&file, Permissions::from_mode(mode)).unwrap();
        write(&sandbox, writer.clone(), &[]).success();
        assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, mode);
    }

    let writer = store.plugin("parquetwriter", json!({"writeMode": "truncate"}));
    fs::set_permissions(&file, Permissions::from_mode(0o640)).unwrap();
    fs::rename(&file, format!("{file}__old.parquet")).unwrap();
    write(&sandbox, writer, &[]).success();
    let files = fs::read_dir(store.server_and_path().1).unwrap();
    let modes = files.map(|file| file.unwrap().metadata().unwrap().permissions().mode() & 0o777);
    assert_eq!(modes.collect::<Vec<_>>(), [0o640]);
}

#[test]
#[ignore = "needs MinIO; run tests/run"]
fn the_site_files_lead_to_hadoops_stores_and_lend_a_job_no_part_of_their_key_needs_minio() {
    let (sandbox, store) = (Sandbox::new(), Store::minio());
    for (scheme, [endpoint, id, secret, token]) in [
        (
            "s3a",
            ["fs.s3a.endpoint", "fs.s3a.access.key", "fs.s3a.secret.key", "fs.s3a.session.token"],
        ),
        (
            "oss",
            [
                "fs.oss.endpoint",
                "fs.oss.accessKeyId",
                "fs.oss.accessKeySecret",
                "fs.oss.securityToken",
            ],
        ),
    ] {
        let path = format!("{}/{scheme}", store.url.replace("s3:", &format!("{scheme}:")));
        let writer = |storage| {
            plugin(
                "parquetwriter",
                json!({"path": path, "writeMode": "append", "storage": storage}),
            )
        };
        let mut site = vec![("address", store.setting("endpoint")), (endpoint, "${address}")];
        site.extend([(id, store.setting("accessId")), (secret, store.setting("accessKey"))]);
        write(&sandbox, writer(json!({})), &site).success();

        site.push((token, "of-another-key"));
        let own = json!({"hadoopConfig": {id: store.setting("accessId"), secret: store.setting("accessKey")}});
        write(&sandbox, writer(own), &site).success();
        let stored =
            store.plugin("parquetreader", json!({"path": format!("{}/{scheme}", store.url)}));
        assert_eq!(sandbox.rows_of(stored).len(), 2);
    }
}
