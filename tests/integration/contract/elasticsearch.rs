//! OpenSearch, and a scripted server for what a real one does only under load.

use serde_json::{Value, json};

use super::{Row, Subject, dirty_columns, fresh_name, keeps_the_contract, row_of, text_source};
use crate::support::{HttpServer, Job, Response, Sandbox, merged, plugin, provided, request};

struct Index(String);

impl Index {
    fn ask(&self, method: &str, path: &str, body: &str) -> Value {
        serde_json::from_str(&request(
            method,
            &format!("http://127.0.0.1:{}/{path}", self.port()),
            body,
        ))
        .unwrap()
    }

    /// The documents that a query string finds, with their ids.
    fn find(&self, query: &str) -> Vec<(String, Value)> {
        self.ask("POST", &format!("{}/_refresh", self.0), "");
        let found = self.ask("POST", &format!("{}/_search?size=20000&q={query}", self.0), "{}");
        let hits = found["hits"]["hits"].as_array().unwrap().iter();
        hits.map(|hit| (hit["_id"].as_str().unwrap().to_owned(), hit["_source"].clone())).collect()
    }

    fn plugin(&self, role: &str, port: u16, more: Value) -> Value {
        plugin(
            &format!("elasticsearch{role}"),
            merged(json!({"endpoint": format!("http://127.0.0.1:{port}"), "index": self.0}), more),
        )
    }

    fn writing(&self, more: Value) -> Value {
        let settings = json!({"settings": {"index": {"max_result_window": 20_000, "number_of_shards": 2, "number_of_replicas": 0}}});
        self.plugin("writer", self.port(), merged(settings, more))
    }
}

impl Subject for Index {
    fn port(&self) -> u16 {
        provided("TEST_OPENSEARCH_PORT").parse().unwrap()
    }

    fn writer(&self, port: u16) -> Value {
        let column = json!([{"name": "id", "type": "long"}, {"name": "note", "type": "keyword"}]);
        self.writing(json!({"endpoint": format!("127.0.0.1:{port}"), "column": column}))
    }

    /// Its pages are small enough for the first to come through a faulty link.
    fn reader(&self, port: u16) -> Value {
        self.plugin(
            "reader",
            port,
            json!({"column": ["id", "note"], "search": [{"size": 300}], "scroll": "1m"}),
        )
    }

    fn rows(&self) -> Vec<Row> {
        self.find("*").iter().map(|(_, document)| row_of(document)).collect()
    }
}

mod needs_opensearch {
    use super::*;

    keeps_the_contract!("needs OpenSearch; run tests/run", Index(fresh_name()));

    #[test]
    #[ignore = "needs OpenSearch; run tests/run"]
    fn an_index_is_verified() {
        let index = Index(fresh_name());
        crate::contract::is_verified_until_it_changes(&index, || {
            let path = format!("{}/_doc/{}?refresh=true", index.0, index.find("id:3")[0].0);
            index.ask("PUT", &path, r#"{"id":3,"note":"other"}"#);
        });
    }

    #[test]
    #[ignore = "needs OpenSearch; run tests/run"]
    fn columns_make_the_mapping_and_the_documents() {
        let (sandbox, index) = (Sandbox::allowing_dirty_rows(), Index(fresh_name()));
        let column = json!([
            {"name": "pk", "type": "keyword"}, {"name": "price", "type": "double"}, {"name": "ip", "type": "ip"},
            {"name": "at", "type": "date", "format": "dd/MM/yyyy HH:mm", "timezone": "UTC"},
            {"name": "list", "type": "integer", "array": true, "dstArray": true}, {"name": "doc", "type": "object"},
        ]);
        let good =
            ["a", "0.10", "10.0.0.1", "02/01/2031 03:04", "1,2", r#"{"n": 12345678901234567}"#];
        let bad = ["NULL", "NaN", "far", "soon", "1,x", r#"{"n": 1}, "x": {"#];
        let spoilt = |at: usize| {
            (0..6)
                .map(|own| if own == at { bad[own] } else { good[own] })
                .collect::<Vec<_>>()
                .join("|")
                + "\n"
        };
        let source = text_source(&sandbox, &(0..7).map(spoilt).collect::<String>());
        sandbox
            .job_command(&Job::new(
                source,
                index.writing(json!({"column": column, "splitter": ","})),
            ))
            .args(["--verify"])
            .run()
            .success()
            .says("far");
        assert_eq!(dirty_columns(&sandbox), ["pk", "price", "", "at", "list", "doc"]);
        let document = json!({"price": 0.1, "ip": "10.0.0.1", "at": "2031-01-02T11:04:00.000+08:00", "list": [1, 2], "doc": {"n": 12_345_678_901_234_567_i64}});
        assert_eq!(index.find("ip:10.0.0.1"), [("a".to_owned(), document)]);
        assert_eq!(
            index.ask("GET", &index.0, "")[&index.0]["mappings"]["properties"]["ip"],
            json!({"type": "ip"})
        );
        let reader = index.plugin(
            "reader",
            index.port(),
            json!({"column": ["_id", "doc.n", "list", "absent"]}),
        );
        assert_eq!(sandbox.rows_of(reader), ["a|12345678901234567|[1,2]|NULL"]);
    }

    #[test]
    #[ignore = "needs OpenSearch and Python; run tests/run"]
    fn a_time_keeps_its_nanoseconds_needs_python() {
        let (sandbox, index) = (Sandbox::new(), Index(fresh_name()));
        sandbox.duckdb(
            "COPY (SELECT TIMESTAMP_NS '2031-01-02 03:04:05.123456789' AS t) TO 'in.parquet'",
        );
        let writer = index.writing(json!({"column": [{"name": "at", "type": "date"}]}));
        sandbox
            .run_job(&Job::new(plugin("parquetreader", json!({"path": "in.parquet"})), writer))
            .success();
        assert_eq!(index.find("*")[0].1, json!({"at": "2031-01-02T03:04:05.123456789+08:00"}));
    }

    #[test]
    #[ignore = "needs OpenSearch; run tests/run"]
    fn actions_truncation_and_aliases_do_as_datax_says() {
        let (sandbox, index, other, alias) = (
            Sandbox::allowing_dirty_rows(),
            Index(fresh_name()),
            Index(fresh_name()),
            fresh_name(),
        );
        let run = |index: &Index, field: &str, rows: &str, more| {
            let column = json!({"column": [{"name": "id", "type": "id"}, {"name": field, "type": "keyword"}]});
            sandbox
                .run_job(&Job::new(
                    text_source(&sandbox, rows),
                    index.writing(merged(column, more)),
                ))
                .success();
            let mut found: Vec<String> =
                index.find("*").iter().map(|(id, document)| format!("{id}{document}")).collect();
            found.sort();
            found.concat()
        };
        run(&other, "a", "1|x\n", json!({"alias": alias}));
        run(&index, "a", "1|x\n2|x\n", json!({}));
        let update = json!({"actionType": "update", "deleteBy": r#"[{"b": ["gone"]}]"#});
        assert_eq!(run(&index, "b", "1|y\n2|gone\n7|gone\n", update), r#"1{"a":"x","b":"y"}"#);
        assert_eq!(
            run(&index, "a", "1|z\n3|z\n", json!({"actionType": "create"})),
            r#"1{"a":"x","b":"y"}3{"a":"z"}"#
        );
        assert_eq!(sandbox.rejects().len(), 1);
        let anew = json!({"cleanup": true, "settings": {"max_result_window": 20_000}, "alias": alias, "aliasMode": "exclusive"});
        assert_eq!(run(&index, "a", "4|x\n", anew), r#"4{"a":"x"}"#);
        let holders = index.ask("GET", &format!("{alias}/_settings"), "");
        assert_eq!(
            (
                holders.as_object().unwrap().len(),
                &holders[&index.0]["settings"]["index"]["number_of_shards"]
            ),
            (1, &json!("2"))
        );
    }
}

#[test]
fn only_busy_rows_are_sent_again_and_those_after_them_with_the_same_id() {
    let mut replies = [None, Some([201, 429, 400, 201].as_slice()), Some(&[201, 200])].into_iter();
    let server = HttpServer::start(move |request, _| {
        match request.path.contains("_bulk").then(|| replies.next().unwrap()) {
            None => Response::new(200, r#"{"version": {"number": "6.8.0"}}"#),
            Some(None) => Response::new(429, "busy"),
            Some(Some(statuses)) => {
                let item = |status: &u16| json!({"index": {"status": status, "error": (*status > 299).then(|| json!({"reason": "no"}))}});
                Response::new(
                    200,
                    json!({"items": statuses.iter().map(item).collect::<Vec<_>>()}).to_string(),
                )
            }
        }
    });
    let (sandbox, column) = (
        Sandbox::allowing_dirty_rows(),
        json!([{"name": "id", "type": "id"}, {"name": "n", "type": "long"}]),
    );
    let writer = plugin(
        "elasticsearchwriter",
        json!({"endpoint": server.url, "index": "i", "type": "old", "column": column}),
    );
    sandbox.run_job(&Job::new(text_source(&sandbox, "a|1\nb|2\nc|3\nb|4\n"), writer)).success();
    assert_eq!(sandbox.rejects().iter().map(|reject| &reject["line"]).collect::<Vec<_>>(), [3]);
    let last = server
        .requests()
        .into_iter()
        .rfind(|request| request.path.starts_with("/i/old/_bulk"))
        .unwrap();
    assert_eq!(
        String::from_utf8(last.body).unwrap(),
        "{\"index\":{\"_id\":\"b\"}}\n{\"n\":2}\n{\"index\":{\"_id\":\"b\"}}\n{\"n\":4}\n"
    );
}

#[test]
fn an_error_about_the_index_fails_the_job_even_if_rows_may_be_dirty() {
    let server = HttpServer::start(|request, _| {
        let reason = "only write ops with an op_type of create are allowed in data streams";
        let error = json!({"type": "illegal_argument_exception", "reason": reason});
        let reply = match request.path.contains("_bulk") {
            true => json!({"items": [{"index": {"status": 400, "error": error}}]}),
            false => json!({"version": {"number": "8.15.0"}}),
        };
        Response::new(200, reply.to_string())
    });
    let column = json!([{"name": "n", "type": "long"}]);
    let writer = json!({"endpoint": server.url, "index": "logs", "column": column});
    let sandbox = Sandbox::allowing_dirty_rows();
    let job = Job::new(text_source(&sandbox, "1\n"), plugin("elasticsearchwriter", writer));
    sandbox.run_job(&job).failure().says("set `actionType` to `create`");
}
