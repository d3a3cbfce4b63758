//! Doris and StarRocks, as a double of a frontend and a backend that follows their makers' API docs.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::{Row, Subject, keeps_the_contract, sorted, text_source};
use crate::support::{HttpServer, Job, MySql, Request, Response, Sandbox, merged, plugin};

/// `tester:tester-password`.
const LOGIN: &str = "Basic dGVzdGVyOnRlc3Rlci1wYXNzd29yZA==";

#[derive(Default)]
struct State {
    rows: Vec<Row>,
    labels: HashSet<String>,
    error_log: String,
    /// How many more replies are lost after their load has landed.
    lost_replies: usize,
}

struct Cluster {
    writer: &'static str,
    frontend: HttpServer,
    backend: HttpServer,
    state: Arc<Mutex<State>>,
}

impl Cluster {
    fn new(writer: &'static str) -> Self {
        let (state, is_doris) = (Arc::<Mutex<State>>::default(), writer == "doriswriter");
        let (stored, known) = (state.clone(), state.clone());
        let backend = HttpServer::start(move |request, _| match &mut *stored.lock().unwrap() {
            state if request.method == "GET" => Response::new(200, state.error_log.clone()),
            _ if request.header("authorization") != Some(LOGIN) => {
                Response::new(401, "no valid Basic authorization")
            }
            state => state.load(request, if is_doris { "line_delimiter" } else { "row_delimiter" }),
        });
        let place = backend.url.clone();
        let frontend = HttpServer::start(move |request, _| {
            match request.path.split_once("/get_load_state?label=") {
                Some((_, label)) => {
                    let state = if known.lock().unwrap().labels.contains(label) {
                        "VISIBLE"
                    } else {
                        "UNKNOWN"
                    };
                    Response::new(
                        200,
                        json!({if is_doris { "data" } else { "state" }: state}).to_string(),
                    )
                }
                None if request.header("expect") != Some("100-continue") => Response::new(
                    200,
                    r#"{"status": "FAILED", "msg": "There is no 100-continue header"}"#,
                ),
                None => {
                    Response::new(307, "").header("Location", &format!("{place}{}", request.path))
                }
            }
        });
        Self { writer, frontend, backend, state }
    }

    fn with(&self, more: Value) -> Value {
        let mut writer = self.writer(self.port());
        writer["parameter"] = merged(writer["parameter"].take(), more);
        writer
    }
}

impl State {
    fn load(&mut self, request: &Request, delimiter: &'static str) -> Response {
        assert_eq!(
            (request.path.as_str(), request.header("strict_mode")),
            ("/api/shop/t/_stream_load", Some("true"))
        );
        let (label, records) = (request.header("label").unwrap(), records(request, delimiter));
        if self.labels.contains(label) {
            return Response::new(
                200,
                r#"{"Status": "Label Already Exists", "ExistingJobStatus": "FINISHED"}"#,
            );
        }
        let row = |fields: &Vec<Option<String>>| match &fields[..] {
            [Some(id), note] => Some((id.parse().ok()?, note.clone())),
            _ => None,
        };
        let filtered: Vec<String> = records
            .iter()
            .filter(|it| row(it).is_none())
            .map(|it| format!("Reason: bad value. src line {it:?}"))
            .collect();
        let lands = filtered.len() as f64
            <= request.header("max_filter_ratio").unwrap_or("0").parse::<f64>().unwrap()
                * records.len() as f64;
        if lands {
            self.rows.extend(records.iter().filter_map(row));
            self.labels.insert(label.to_owned());
        }
        if lands && self.lost_replies > 0 {
            self.lost_replies -= 1;
            return Response::new(504, "");
        }
        if !filtered.is_empty() {
            self.error_log = filtered.join("\n");
        }
        let reply = json!({
            "Status": if lands { "Success" } else { "Fail" }, "Message": if lands { "OK" } else { "too many filtered rows" },
            "NumberTotalRows": records.len(), "NumberFilteredRows": filtered.len(),
            "ErrorURL": format!("http://{}/api/_load_error_log", request.header("host").unwrap()),
        });
        Response::new(200, reply.to_string())
    }
}

fn records(request: &Request, delimiter: &'static str) -> Vec<Vec<Option<String>>> {
    let body = str::from_utf8(&request.body).unwrap();
    if request.header("format") == Some("json") {
        assert_eq!(request.header("strip_outer_array"), Some("true"));
        let objects: Vec<Value> = serde_json::from_str(body).unwrap();
        return objects
            .iter()
            .map(|object| {
                ["id", "note"].map(|name| object[name].as_str().map(str::to_owned)).into()
            })
            .collect();
    }
    assert_eq!(request.header("columns"), Some("`id`,`note`"));
    let separator = |name, usual: &str| match request.header(name).unwrap_or(usual) {
        hex if hex.starts_with(r"\x") => {
            char::from(u8::from_str_radix(&hex[2..], 16).unwrap()).to_string()
        }
        plain => plain.to_owned(),
    };
    let (between, after) = (separator("column_separator", "\t"), separator(delimiter, "\n"));
    let fields = |line: &str| {
        line.split(&between).map(|field| (field != r"\N").then(|| field.to_owned())).collect()
    };
    body.split_terminator(&after).map(fields).collect()
}

impl Subject for Cluster {
    /// The backend's, so that a fault strikes the rows.
    fn port(&self) -> u16 {
        self.backend.url.rsplit(':').next().unwrap().parse().unwrap()
    }

    fn writer(&self, port: u16) -> Value {
        let url = if port == self.port() {
            self.frontend.url.clone()
        } else {
            format!("127.0.0.1:{port}")
        };
        let parameter = json!({
            "loadUrl": [url], "username": "tester", "password": self.password(), "column": ["`id`", "note"],
            "connection": [{"selectedDatabase": "shop", "table": ["t"]}],
        });
        plugin(self.writer, parameter)
    }

    fn reader(&self, _: u16) -> Value {
        unreachable!("the readers are MySQL's")
    }

    fn rows(&self) -> Vec<Row> {
        sorted(self.state.lock().unwrap().rows.clone())
    }

    fn password(&self) -> String {
        "tester-password".to_owned()
    }
}

mod doris {
    use super::{Cluster, keeps_the_contract};

    keeps_the_contract!(writer [] Cluster::new("doriswriter"));
}

mod starrocks {
    use super::{Cluster, keeps_the_contract};

    keeps_the_contract!(writer [] Cluster::new("starrockswriter"));
}

#[test]
fn a_load_whose_reply_is_lost_lands_once() {
    for writer in ["doriswriter", "starrockswriter"] {
        let (sandbox, cluster) = (Sandbox::new(), Cluster::new(writer));
        cluster.state.lock().unwrap().lost_replies = 2;
        let hosts =
            [format!("127.0.0.1:{}", crate::support::free_port()), cluster.frontend.url.clone()];
        let more = json!({"maxBatchRows": 2, "loadUrl": hosts, "labelPrefix": "ours_"});
        sandbox
            .run_job(&Job::new(
                text_source(&sandbox, "1|NULL\n2|NULL\n3|NULL\n"),
                cluster.with(more),
            ))
            .success();
        assert_eq!(cluster.rows(), [(1, None), (2, None), (3, None)]);
        assert!(
            cluster.state.lock().unwrap().labels.iter().all(|label| label.starts_with("ours_"))
        );
    }
}

#[test]
fn a_lost_reply_fails_a_load_that_may_have_filtered_rows() {
    let (sandbox, cluster) = (Sandbox::new(), Cluster::new("doriswriter"));
    cluster.state.lock().unwrap().lost_replies = 1;
    let writer = cluster.with(json!({"loadProps": {"max_filter_ratio": 0.5}}));
    let job = Job::new(text_source(&sandbox, "1|NULL\n"), writer);
    sandbox.run_job(&job).failure().says("rows that were filtered");
    assert_eq!(cluster.rows(), [(1, None)]);
}

#[test]
fn a_value_that_csv_would_change_is_dirty_and_json_keeps_it() {
    let (sandbox, rows) = (Sandbox::allowing_dirty_rows(), "1|a,b\n2|\\N\n3|c\n");
    for (properties, ids) in [
        (json!({"column_separator": ",", "row_delimiter": r"\x02"}), &[3][..]),
        (json!({"format": "json"}), &[1, 2, 3]),
    ] {
        let cluster = Cluster::new("starrockswriter");
        sandbox
            .run_job(&Job::new(
                text_source(&sandbox, rows),
                cluster.with(json!({"loadProps": properties})),
            ))
            .success();
        let all = [(1, "a,b"), (2, r"\N"), (3, "c")].map(|(id, note)| (id, Some(note.to_owned())));
        assert_eq!(
            cluster.rows(),
            all.into_iter().filter(|(id, _)| ids.contains(id)).collect::<Vec<_>>()
        );
        assert_eq!(sandbox.rejects().len(), 3 - ids.len());
    }
}

#[test]
fn the_error_limit_decides_before_a_load_lands_unless_the_job_sets_a_ratio() {
    let (sandbox, cluster) = (Sandbox::allowing_dirty_rows(), Cluster::new("doriswriter"));
    let job = |more| Job::new(text_source(&sandbox, "1|a\nx|b\n"), cluster.with(more));
    sandbox.run_job(&job(json!({})).setting("errorLimit.record", 0)).failure().says("bad value");
    let with_ratio = |ratio: f64| {
        let job = job(json!({"loadProps": {"max_filter_ratio": ratio}}));
        sandbox.job_command(&job).args(["--restart"]).run()
    };
    with_ratio(0.1).failure().says("too many filtered rows");
    assert_eq!(cluster.rows(), []);
    with_ratio(0.5).success();
    assert_eq!((cluster.rows().len(), sandbox.rejects().len()), (1, 1));
}

#[test]
#[ignore = "needs MariaDB; run tests/run"]
fn statements_and_the_list_of_columns_go_by_the_query_port_needs_mariadb() {
    let (sandbox, cluster, mysql) = (Sandbox::new(), Cluster::new("doriswriter"), MySql::mariadb());
    mysql.sql("CREATE OR REPLACE DATABASE shop; CREATE TABLE shop.t (id int, note text)");
    let more = json!({
        "column": ["*"], "jdbcUrl": mysql.server_url(),
        "preSql": ["INSERT INTO @table VALUES (1, 'pre')"], "postSql": ["INSERT INTO @table VALUES (2, 'post')"],
    });
    sandbox.run_job(&Job::new(text_source(&sandbox, "7|NULL\n"), cluster.with(more))).success();
    assert_eq!(
        (cluster.rows(), mysql.sql("SELECT note FROM shop.t ORDER BY id")),
        (vec![(7, None)], vec!["pre".into(), "post".into()])
    );
}

#[test]
fn check_says_what_strict_mode_does_to_a_partial_update() {
    let (sandbox, cluster) = (Sandbox::new(), Cluster::new("doriswriter"));
    let check = |properties: Value| {
        let writer = cluster.with(json!({"loadProps": properties}));
        sandbox.write_job(&Job::new(text_source(&sandbox, "1|a\n"), writer));
        sandbox.run(["check", "job.json"]).success()
    };
    check(json!({"partial_columns": true})).says("a row with a new key is dirty");
    check(json!({"partial_columns": true, "strict_mode": false})).never_says("new key");
}
