//! How many requests a job makes of an object store, and how many of them at once.

use serde_json::json;

use super::gateway::{Gateway, Request};
use super::{csv, save_noise};
use crate::support::{Job, Sandbox, Store, plugin};

fn through(store: &Store, gateway: &Gateway) -> Store {
    store.with(json!({"endpoint": gateway.url}))
}

/// Gives the rows of 100 partitions.
fn save_partitioned(sandbox: &Sandbox) -> Vec<String> {
    let mut rows: Vec<String> = (0..300).map(|id| format!("{id}|note|k{}", id % 100)).collect();
    sandbox.write("in.csv", rows.join("\n").replace('|', ","));
    rows.sort();
    rows
}

mod needs_minio {
    use super::*;

    #[test]
    #[ignore = "needs MinIO; run tests/run"]
    fn a_small_file_costs_one_request_and_many_are_fetched_at_once() {
        let sandbox = Sandbox::new();
        let rows = save_partitioned(&sandbox);
        for format in ["parquet", "orc", "jsonfile", "txtfile"] {
            let (store, mut options) = (Store::minio(), json!({"partitionBy": ["k"]}));
            if format == "txtfile" {
                options["header"] = true.into();
            }
            let writer = store.plugin(&format!("{format}writer"), options);
            sandbox.run_job(&Job::new(csv("in.csv"), writer)).success();

            let gateway = Gateway::wanting_at_once(&store, 16, Request::reads_object);
            let reader = through(&store, &gateway).plugin(&format!("{format}reader"), json!({}));
            assert_eq!(sandbox.rows_of(reader), rows);
            assert_eq!(gateway.requests(Request::reads_object).len(), 100, "{format}");
            assert_eq!(gateway.requests(|request| request.method == "HEAD").len(), 1, "{format}");
        }
    }

    #[test]
    #[ignore = "needs MinIO; run tests/run"]
    fn the_uploads_of_partitions_are_begun_and_filled_many_at_once() {
        let sandbox = Sandbox::new();
        let rows = save_partitioned(&sandbox);
        // The first partition is begun before the others are known.
        let later: [fn(&Request) -> bool; 2] = [
            |request| request.starts_upload() && !request.target.contains("k0/"),
            |request| request.is_part() && !request.target.contains("k0/"),
        ];
        for kind in later {
            let store = Store::minio();
            let gateway = Gateway::wanting_at_once(&store, 30, kind);
            let writer =
                through(&store, &gateway).plugin("parquetwriter", json!({"partitionBy": ["k"]}));
            sandbox.run_job(&Job::new(csv("in.csv"), writer).channels(2)).success();
            assert_eq!(gateway.requests(|request| request.target.contains(".parquet")).len(), 300);
            assert_eq!(sandbox.rows_of(store.plugin("parquetreader", json!({}))), rows);
        }
    }

    #[test]
    #[ignore = "needs MinIO; run tests/run"]
    fn a_failure_among_many_partitions_leaves_no_upload_behind() {
        let sandbox = Sandbox::new();
        save_partitioned(&sandbox);
        for kind in [Request::starts_upload, Request::is_part] {
            let store = Store::minio();
            let is_refused =
                move |request: &Request| kind(request) && request.target.contains("k45/");
            let gateway = Gateway::start(&store, move |request, _| {
                is_refused(request).then_some((403, "AccessDenied"))
            });
            let writer =
                through(&store, &gateway).plugin("parquetwriter", json!({"partitionBy": ["k"]}));
            sandbox
                .run_job(&Job::new(csv("in.csv"), writer).channels(2))
                .failure()
                .says("AccessDenied");
            let aborts = gateway.requests(Request::aborts_upload);
            let begun = gateway.requests(|request| request.starts_upload() && !is_refused(request));
            assert!(begun.len() > 45);
            for key in begun.iter().filter_map(|request| request.target.split('?').next()) {
                assert!(aborts.iter().any(|abort| abort.target.starts_with(key)), "{key}");
            }
        }
    }

    #[test]
    #[ignore = "needs MinIO; run tests/run"]
    fn a_large_text_file_comes_in_many_ranges_at_once() {
        let (sandbox, store) = (Sandbox::new(), Store::minio());
        let rows = save_noise(&sandbox, "up/in.csv", 600_000);
        store.upload(&sandbox, "up");
        let gateway = Gateway::wanting_at_once(&store, 4, |request| {
            let range =
                request.header("range").and_then(|it| it.strip_prefix("bytes=")?.split_once('-'));
            range.is_some_and(|(start, _)| start.parse::<u64>().unwrap() > 12 << 20)
        });
        let mut reader = csv(&store.url);
        reader["parameter"]["storage"] = through(&store, &gateway).storage;
        assert!(sandbox.rows_of(reader) == rows);
    }

    #[test]
    #[ignore = "needs MinIO; run tests/run"]
    fn an_object_that_is_replaced_in_mid_read_fails_the_job() {
        let (sandbox, store) = (Sandbox::new(), Store::minio());
        let other = Sandbox::new();
        sandbox.write("up/in.csv", "1,old,k\n".repeat(1_000_000));
        other.write("up/in.csv", "1,new,k\n".repeat(1_000_000));
        store.upload(&sandbox, "up");
        let same = store.clone();
        let gateway = Gateway::start(&store, move |request, earlier| {
            if request.reads_object() && earlier.iter().filter(|it| it.reads_object()).count() == 2
            {
                same.upload(&other, "up");
            }
            None
        });
        let mut reader = csv(&store.url);
        reader["parameter"]["storage"] = through(&store, &gateway).storage;
        let job = Job::new(reader, plugin("parquetwriter", json!({"path": "out"})));
        sandbox.run_job(&job).failure().says("in.csv: the file changed while it was read");
    }
}
