//! Catalogs on stores and on servers.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::commits::race;
use super::{ORDERS, copying, load, metadata, rows, script};
use crate::support::{HttpServer, Request, Response, Run, Sandbox, Store, provided};

/// Creates a table, and writes it in every mode.
fn every_mode(sandbox: &Sandbox, url: &str, storage: &Value) {
    let storage = format!("storage={storage}");
    let write = |csv: &str, flags: &str| {
        sandbox.write("in.csv", csv);
        copying(sandbox, "in.csv", url, flags).args(["--write", &storage]).run().success()
    };
    write("id,part\n9,a\n", "--write partitionBy=part --write primaryKey=id --verify");
    write("id,part\n1,a\n2,b\n", "--mode overwrite --verify");
    write("id,part,note\n3,b,x\n", "--mode append");
    write("id,part\n4,a\n", "--mode overwrite-partitions --verify");
    write("id,part,note\n2,c,y\n", "--mode upsert");
    assert_eq!(rows(sandbox, url, &["--read", &storage]), ["2,c,y", "3,b,x", "4,a,"]);
}

fn on_a_store(store: &Store) {
    let (sandbox, url) = (Sandbox::new(), format!("iceberg+{}", store.url));
    every_mode(&sandbox, &format!("{url}?table=shop.orders"), &store.storage);
    race(
        &sandbox,
        &format!("{url}?table=shop.raced"),
        &["--write", &format!("storage={}", store.storage)],
        2,
    );
}

#[test]
#[ignore = "needs MinIO; run tests/run"]
fn a_folder_on_s3_is_a_catalog_needs_minio() {
    on_a_store(&Store::minio());
}

#[test]
#[ignore = "needs HDFS; run tests/run"]
fn a_folder_on_hdfs_is_a_catalog_needs_hdfs() {
    on_a_store(&Store::hdfs());
}

#[test]
#[ignore = "needs SeaweedFS; run tests/run"]
fn a_rest_catalog_shows_pyiceberg_what_we_wrote_needs_seaweed_needs_iceberg() {
    let (sandbox, catalog) = (Sandbox::new(), provided("TEST_SEAWEED_CATALOG"));
    let storage: Value = serde_json::from_str(&provided("TEST_SEAWEED_STORAGE")).unwrap();
    let (space, s3, secret) =
        (format!("shop{}", fastrand::u32(..)), &storage["endpoint"], &storage["accessKey"]);
    let url = format!("iceberg+rest://{catalog}?prefix=ice&signingName=s3&namespace={space}");
    every_mode(&sandbox, &format!("{url}&table=orders"), &storage);
    let read = format!(
        r#"
        rest = load_catalog("rest", uri="http://{catalog}", prefix="ice", **{{"s3.endpoint": {s3}, "s3.region": "us-east-1",
                            "s3.access-key-id": "tester", "s3.secret-access-key": {secret}}})
        found = rest.load_table("{space}.orders")
        print(*texts(found.scan().to_arrow()), *texts(found.scan("part = 'b'").to_arrow()), found.scan().count())
        "#
    );
    assert_eq!(script(&sandbox, &read), ["2|c|y 3|b|x 4|a|NULL 3|b|x 3"]);
    copying(&sandbox, &url, "out/", "")
        .args(["--read", &format!("storage={storage}")])
        .run()
        .success();
    assert_eq!(sandbox.files("out/orders").len(), 1);
}

#[test]
#[ignore = "needs a metastore; run tests/run"]
fn a_metastore_is_a_catalog_that_pyiceberg_shares_needs_metastore_needs_iceberg() {
    let (sandbox, server, database) =
        (Sandbox::new(), provided("TEST_METASTORE"), format!("ice{}", fastrand::u32(..)));
    let url = |table: &str| format!("iceberg+hive://{server}/{database}?table={table}");
    every_mode(&sandbox, &url("orders"), &json!({}));
    race(&sandbox, &url("raced"), &[], 3);
    let append = format!(
        r#"
        found = load_catalog("hive", uri="thrift://{server}", **{{"hive.hive2-compatible": "true"}}).load_table("{database}.orders")
        print(*texts(found.scan().to_arrow()))
        found.append(pa.Table.from_pylist([{{"id": 5, "part": "p"}}], found.schema().as_arrow()))
        "#
    );
    assert_eq!(script(&sandbox, &append), ["2|c|y 3|b|x 4|a|NULL"]);
    // The killed process leaves its lock behind.
    sandbox.write("in.csv", "id,part\n6,q\n");
    let append = || copying(&sandbox, "in.csv", &url("orders"), "--mode append");
    append().env("DATAX_ARROW_FAIL_AT", "iceberg-locked").run().exits(Run::AT_FAIL_POINT);
    append().run().success();
    assert_eq!(rows(&sandbox, &url("orders"), &["--where", "id > 4"]), ["5,p,", "6,q,"]);
    copying(&sandbox, &format!("hive://{server}/{database}?table=orders"), "-", "")
        .run()
        .failure()
        .says("is an Iceberg table");
}

/// A REST catalog of the one table in `sandbox`. It adds each snapshot, and `answer` may then overrule it.
fn double(
    sandbox: &Sandbox,
    mut answer: impl FnMut(&Request) -> Option<Response> + Send + 'static,
) -> (HttpServer, Arc<Mutex<Value>>) {
    load(sandbox, "id\n1\n", ORDERS, "").success();
    let table = Arc::new(Mutex::new(metadata(sandbox)));
    let shared = table.clone();
    let server = HttpServer::start(move |request, _| {
        let (mut table, body) =
            (table.lock().unwrap(), serde_json::from_slice::<Value>(&request.body));
        if let Ok(body) = body {
            assert_eq!(body["requirements"][1]["snapshot-id"], table["current-snapshot-id"]);
            let snapshot = &body["updates"][0]["snapshot"];
            table["snapshots"].as_array_mut().unwrap().push(snapshot.clone());
            table["current-snapshot-id"] = snapshot["snapshot-id"].clone();
            table["last-sequence-number"] = snapshot["sequence-number"].clone();
        }
        let reply = match request.path.as_str() {
            "/v1/config?warehouse=w" => json!({"overrides": {"prefix": "a%2Fb"}}),
            "/v1/a%2Fb/namespaces/shop/tables/orders" => {
                json!({"metadata-location": "m", "metadata": *table})
            }
            _ => Value::Null,
        };
        answer(request)
            .unwrap_or(Response::new(if reply.is_null() { 400 } else { 200 }, reply.to_string()))
    });
    (server, shared)
}

fn url_of(server: &HttpServer, more: &str) -> String {
    format!("iceberg+{}?warehouse=w&table=shop.orders&{more}", server.url)
}

#[test]
fn a_commit_whose_reply_is_lost_is_not_sent_again() {
    let sandbox = Sandbox::new();
    let (server, table) =
        double(&sandbox, |request| (request.method == "POST").then(|| Response::new(504, "")));
    load(&sandbox, "id\n2\n", &url_of(&server, "token=secret1"), "--mode append")
        .success()
        .never_says("secret1");
    assert_eq!(rows(&sandbox, &url_of(&server, "token=secret1"), &[]), ["1", "2"]);
    assert_eq!(table.lock().unwrap()["last-sequence-number"], 2);
    assert!(
        server.requests().iter().all(|it| it.header("authorization") == Some("Bearer secret1"))
    );
}

#[test]
fn an_expired_token_is_renewed_and_a_signature_names_its_service() {
    let (sandbox, mut tokens) = (Sandbox::new(), 0);
    let (server, _) = double(&sandbox, move |request| match request.header("authorization") {
        None => {
            assert_eq!(request.body, b"grant_type=client_credentials&client_id=me&client_secret=a%26secret&scope=catalog");
            tokens += 1;
            Some(Response::new(200, json!({"access_token": format!("token-{tokens}")}).to_string()))
        }
        Some("Bearer token-1" | "Bearer wrong") => Some(Response::new(401, "")),
        Some(_) => None,
    });
    assert_eq!(rows(&sandbox, &url_of(&server, "clientId=me&clientSecret=a%26secret"), &[]), ["1"]);
    copying(&sandbox, &url_of(&server, "token=wrong"), "-", "")
        .run()
        .failure()
        .says("check `token`");
    let keys = r#"storage={"accessId": "id", "accessKey": "secret", "region": "eu-west-1"}"#;
    assert_eq!(rows(&sandbox, &url_of(&server, "signingName=glue"), &["--read", keys]), ["1"]);
    let signed = server.requests().pop().unwrap();
    assert!(signed.header("authorization").unwrap().contains("/eu-west-1/glue/aws4_request"));
}
