//! S3 and OSS: addressing, multipart uploads, refusals, and the plugins that are named after them.

use serde_json::{Value, json};

use super::gateway::{Gateway, Request};
use super::{csv, save_noise};
use crate::support::{BINARY, HttpServer, Job, Program, Response, Sandbox, Store, merged, plugin};

const HOST: &str = "store.test";

fn one_row() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "1,old,a\n");
    sandbox
}

fn load(store: &Store, source: &str) -> Job {
    let writer = store.plugin("parquetwriter", json!({"writeMode": "truncate"}));
    Job::new(csv(source), writer).set("core.container.task.failOver.maxRetryTimes", 1)
}

mod needs_minio {
    use super::*;

    #[test]
    #[ignore = "needs MinIO; run tests/run"]
    fn the_bucket_goes_into_the_host_or_the_path_as_the_store_demands() {
        let (sandbox, store) = (one_row(), Store::minio());
        for demands_host in [true, false] {
            let gateway = Gateway::start(&store, move |request, _| {
                (request.host.starts_with("lake.") != demands_host)
                    .then_some((403, "SecondLevelDomainForbidden"))
            });
            let run = |scheme: &str, storage| {
                let mut store =
                    store.with(merged(json!({"endpoint": format!("http://{HOST}")}), storage));
                store.url = store.url.replace("s3:", scheme);
                sandbox.job_command(&load(&store, "in.csv")).env("HTTP_PROXY", &gateway.url).run()
            };
            run("s3:", json!({"pathStyle": !demands_host})).success();
            run("s3:", json!({"pathStyle": demands_host})).failure().says("pathStyle");
            run("oss:", json!({})).exits(i32::from(!demands_host));
            run("s3:", json!({})).exits(i32::from(demands_host));
        }
    }

    #[test]
    #[ignore = "needs MinIO; run tests/run"]
    fn parts_are_equal_and_passing_faults_are_tried_again() {
        let (sandbox, store) = (Sandbox::new(), Store::minio());
        let rows = save_noise(&sandbox, "in.csv", 500_000);
        let gateway = Gateway::start(&store, |request, earlier| {
            let is_first = |kind: fn(&Request) -> bool| kind(request) && !earlier.iter().any(kind);
            (is_first(Request::is_part).then_some((503, "SlowDown")))
                .or(is_first(Request::completes_upload).then_some((200, "InternalError")))
        });
        let through = store.with(json!({"endpoint": gateway.url, "partSize": "5MiB"}));
        sandbox.run_job(&load(&through, "in.csv").channels(1)).success();

        let mut sizes: Vec<u64> =
            gateway.requests(Request::is_part).iter().map(|part| part.length).collect();
        sizes.sort_unstable();
        assert!(sizes.len() >= 4 && sizes[1..].iter().all(|size| *size == 5 << 20), "{sizes:?}");
        assert_eq!(gateway.requests(Request::completes_upload).len(), 2);
        assert_eq!(
            gateway
                .requests(|request| request.method == "PUT" && !request.target.contains("lock"))
                .len(),
            sizes.len(),
            "no copy"
        );
        assert!(sandbox.rows_of(store.plugin("parquetreader", json!({}))) == rows);
    }

    #[test]
    #[ignore = "needs MinIO; run tests/run"]
    fn a_failed_job_aborts_its_uploads_and_keeps_the_old_data() {
        let (sandbox, store) = (one_row(), Store::minio());
        sandbox.run_job(&load(&store, "in.csv")).success();
        (1..4).for_each(|number| sandbox.write(format!("new/{number}.csv"), "2,new,a\n"));
        type Kind = fn(&Request) -> bool;
        for (kind, refusal, message) in [
            (Request::is_part as Kind, (507, "XMinioStorageFull"), "make room"),
            (Request::completes_upload, (200, "InvalidPart"), "cannot publish s3://lake/"),
        ] {
            let gateway = Gateway::start(&store, move |request, earlier| {
                (kind(request) && earlier.iter().filter(|other| kind(other)).count() >= 2)
                    .then_some(refusal)
            });
            let job = load(&store.with(json!({"endpoint": gateway.url})), "new").channels(1);
            sandbox.run_job(&job).failure().says(message).says(&store.url);
            assert_eq!(gateway.requests(Request::starts_upload).len(), 3);
            assert_eq!(gateway.requests(Request::aborts_upload).len(), 3);
            assert_eq!(sandbox.rows_of(store.plugin("parquetreader", json!({}))), ["1|old|a"]);
        }
    }

    #[test]
    #[ignore = "needs MinIO; run tests/run"]
    fn an_upload_that_is_still_being_completed_for_a_killed_run_is_waited_for() {
        let (sandbox, store) = (one_row(), Store::minio());
        let resume = |store: &Store| {
            sandbox.job_command(&load(store, "in.csv")).args(["--resume", "--job-key", "k"])
        };
        resume(&store)
            .env("DATAX_ARROW_FAIL_AT", "published")
            .run()
            .exits(crate::support::Run::AT_FAIL_POINT);
        let is_of_file = |request: &&Request| request.target.contains(".parquet");
        let gateway = Gateway::start(&store, move |request, earlier| match &*request.method {
            "POST" => Some((400, "InvalidPart")),
            "HEAD" if is_of_file(&request) && earlier.iter().filter(is_of_file).count() < 3 => {
                Some((404, "NoSuchKey"))
            }
            _ => None,
        });
        resume(&store.with(json!({"endpoint": gateway.url}))).run().success();
        assert_eq!(sandbox.rows_of(store.plugin("parquetreader", json!({}))).len(), 1);
    }

    #[test]
    #[ignore = "needs MinIO; run tests/run"]
    fn a_missing_bucket_or_a_refused_key_is_one_clear_error() {
        let (sandbox, store) = (one_row(), Store::minio());
        let nowhere = Store { url: "s3://no-such-bucket/t".into(), ..store.clone() };
        let stranger = store.with(json!({"accessKey": "not-the-secret-key"}));
        let keyless =
            Store { storage: json!({"endpoint": store.setting("endpoint")}), ..store.clone() };
        for (store, message) in [
            (nowhere, "NoSuchBucket"),
            (stranger, "SignatureDoesNotMatch"),
            (keyless, "AWS_ACCESS_KEY_ID"),
        ] {
            let read =
                Job::new(store.plugin("orcreader", json!({})), plugin("streamwriter", json!({})));
            for job in [load(&store, "in.csv"), read] {
                sandbox
                    .run_job(&job)
                    .failure()
                    .says(message)
                    .says(&store.url)
                    .never_says("not-the-secret-key");
            }
        }
    }

    #[test]
    #[ignore = "needs MinIO; run tests/run"]
    fn copy_takes_urls_and_the_usual_variables() {
        let (sandbox, store) = (Sandbox::new(), Store::minio());
        sandbox.write("in.csv", "id,city\n1,杭州\n");
        let copy = |from: &str, to: &str, mode: &[&str]| {
            let command = store.with_keys(sandbox.command(["copy", from, to])).args(mode);
            command.env("AWS_ENDPOINT_URL", store.setting("endpoint")).run()
        };
        let [orc, json] = ["a.orc", "a.jsonl.gz"].map(|name| format!("{}/{name}", store.url));
        copy("in.csv", &orc, &[]).success();
        copy("in.csv", &orc, &[]).failure().says("already there");
        copy("in.csv", &orc, &["--mode", "overwrite"]).success();
        copy(&orc, &json, &[]).success();
        copy(&json, "out.csv", &[]).success();
        assert_eq!(sandbox.text("out.csv"), "id,city\n1,杭州\n");
    }
}

#[test]
#[ignore = "needs MinIO; run tests/run"]
fn thousands_of_unsorted_partitions_get_one_object_each_needs_minio() {
    let (sandbox, store) = (Sandbox::new(), Store::minio());
    let mut lines: Vec<_> = (0..15_000).map(|id| format!("{id}|n|k{}", id * 7919 % 5000)).collect();
    sandbox.write("in.csv", lines.join("\n").replace('|', ","));
    lines.sort();
    sandbox.write_job(&Job::new(
        csv("in.csv"),
        store.plugin("parquetwriter", json!({"partitionBy": ["k"]})),
    ));
    let limited = r#"ulimit -n 64; exec "$0" run job.json --report report.json"#;
    Program::new("sh", sandbox.root()).args(["-c", limited, BINARY]).run().success();
    assert_eq!(sandbox.report()["files"].as_array().unwrap().len(), 5000);
    // A listing has at most 1,000 entries, and the last keys come on the fifth page.
    let path = format!("{}/k=k99*", store.url);
    lines.retain(|line| line.contains("|k99"));
    assert_eq!(sandbox.rows_of(store.plugin("parquetreader", json!({"path": path}))), lines);
}

#[test]
#[ignore = "needs MinIO; run tests/run"]
fn the_s3_and_oss_plugins_name_and_replace_objects_as_theirs_do_needs_minio_needs_python() {
    let (sandbox, store) = (one_row(), Store::minio());
    let folder = store.server_and_path().1.trim_start_matches('/');
    let keys = merged(store.storage.clone(), json!({"bucket": "lake"}));
    let write = |name: &str, object: &str, more: Value| {
        let parameter = merged(
            keys.clone(),
            json!({"object": format!("{folder}/{object}"), "writeMode": "truncate"}),
        );
        for _ in 0..2 {
            sandbox
                .run_job(&Job::new(
                    csv("in.csv"),
                    plugin(name, merged(parameter.clone(), more.clone())),
                ))
                .success();
        }
    };
    write("s3writer", "a.csv", json!({"header": ["id", "note", "k"]}));
    let column = json!([{"name": "id", "type": "decimal", "precision": 5, "scale": 1}, {}, {"type": "string"}]);
    write(
        "s3writer",
        "a.snappy.orc",
        json!({"fileType": "orc", "compress": "SNAPPY", "column": column}),
    );
    write("osswriter", "b", json!({"suffix": "txt", "fieldDelimiter": "\t", "maxFileSize": 100}));
    write("osswriter", "c.csv", json!({"writeSingleObject": true, "fileFormat": "csv"}));
    write("osswriter", "d", json!({"fileFormat": "parquet"}));

    store.download(&sandbox, "copy");
    let lengths = |name: &String| {
        (name[..2].to_owned(), name.len(), name.rsplit('.').next().unwrap().to_owned())
    };
    let mut names: Vec<_> = sandbox.files("copy").iter().map(lengths).collect();
    names.sort();
    let expected = [
        ("a_", 38, "csv"),
        ("a_", 45, "orc"),
        ("b_", 39, "txt"),
        ("c.", 5, "csv"),
        ("d_", 47, "parquet"),
    ];
    assert_eq!(
        names,
        expected.map(|(start, length, ending)| (start.to_owned(), length, ending.to_owned()))
    );

    let read = |name: &str, objects: &[&str], more| {
        let objects: Vec<_> = objects.iter().map(|object| format!("{folder}/{object}")).collect();
        let parameter = merged(keys.clone(), json!({"object": objects, "column": ["*"]}));
        sandbox.rows_of(plugin(name, merged(parameter, more)))
    };
    assert_eq!(read("s3reader", &["a_*.csv"], json!({"skipHeader": true})), ["1|old|a"]);
    let objects = ["a_*.csv", "gone.csv"].map(|object| format!("{folder}/{object}"));
    let lacking = plugin("s3reader", merged(keys.clone(), json!({"object": objects})));
    let printing = plugin("streamwriter", json!({}));
    sandbox.run_job(&Job::new(lacking, printing)).failure().says("gone.csv does not exist");
    assert_eq!(read("s3reader", &["*.orc"], json!({"fileFormat": "orc"})), ["1.0|old|a"]);
    assert_eq!(read("ossreader", &["b*"], json!({"fieldDelimiter": "\t"})), ["1|old|a"]);
    assert_eq!(read("ossreader", &["none*"], json!({"successOnNoObject": true})), [""; 0]);
}

#[test]
fn a_listing_that_is_cut_short_without_a_token_fails_the_job() {
    let server = HttpServer::start(|request, _| {
        let page = "<ListBucketResult><IsTruncated>true</IsTruncated><Contents><Key>in/a.csv</Key>\
                    <Size>0</Size><LastModified>2031-01-02T03:04:05.000Z</LastModified></Contents>\
                    </ListBucketResult>";
        if request.method == "GET" { Response::new(200, page) } else { Response::new(404, "") }
    });
    let storage = json!({"endpoint": server.url, "accessId": "id", "accessKey": "unchecked"});
    let reader = json!({"path": "s3://lake/in", "storage": storage, "column": ["*"]});
    let job = Job::new(plugin("txtfilereader", reader), plugin("streamwriter", json!({})));
    Sandbox::new().run_job(&job).failure().says("a part of the keys").says("ListObjectsV2");
}

#[test]
fn a_key_that_is_no_path_fails_only_the_job_that_wants_it() {
    let bucket = HttpServer::start(|request, _| {
        let object = "<Key>in/a.csv</Key><Size>4</Size><ETag>1</ETag><LastModified>2031-01-02T00:00:00Z</LastModified>";
        let bad = object.replace("a.csv", "b&#xA;.log");
        match request.path.contains("list-type") {
            true if request.path.contains(".csv") => Response::new(200, "<ListBucketResult/>"),
            true => Response::new(
                200,
                format!(
                    "<ListBucketResult><Contents>{object}</Contents><Contents>{bad}</Contents>\
                 <CommonPrefixes><Prefix>in//</Prefix></CommonPrefixes></ListBucketResult>"
                ),
            ),
            false if request.path.ends_with("a.csv") => Response::new(206, "1,a\n")
                .header("ETag", "1")
                .header("Last-Modified", "Thu, 02 Jan 2031 00:00:00 GMT")
                .header("Content-Range", "bytes 0-3/4"),
            false => Response::new(404, ""),
        }
    });
    // The mock can leave one of many new connections unanswered.
    let storage =
        json!({"endpoint": bucket.url, "accessId": "id", "accessKey": "secret", "timeout": 2000});
    let reader = |path: &str| {
        plugin("txtfilereader", json!({"path": path, "storage": storage, "column": ["*"]}))
    };
    assert_eq!(Sandbox::new().rows_of(reader("s3://lake/in/a*.csv")), ["1|a"]);
    let all = Job::new(reader("s3://lake/in"), plugin("streamwriter", json!({})));
    Sandbox::new().run_job(&all).failure().says("cannot be reached");
}
