//! The commands other than `run`.

use serde_json::{Value, json};

use crate::support::{Job, Sandbox, plugin};

const ORDERS: &str = "id,city,total\n1,杭州,1.50\n2,\"a,b\",20.00\n";

fn orders_to_parquet(sandbox: &Sandbox) {
    sandbox.write("in/orders.csv", ORDERS);
    sandbox.write_job(&Job::new(
        plugin("txtfilereader", json!({"path": "in"})),
        plugin("parquetwriter", json!({"path": "out", "writeMode": "truncate"})),
    ));
}

#[test]
fn check_looks_at_the_source_unless_it_is_offline() {
    let sandbox = Sandbox::new();
    orders_to_parquet(&sandbox);
    sandbox.run(["check", "job.json"]).success();
    assert!(!sandbox.path("out").exists());

    std::fs::rename(sandbox.path("in"), sandbox.path("inn")).unwrap();
    sandbox.run(["check", "job.json"]).failure().says("did you mean `inn`?");
    sandbox.run(["check", "job.json", "--offline"]).success();
}

#[test]
fn check_refuses_a_target_that_cannot_be_verified_only_if_asked() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", ORDERS);
    let reader = plugin("txtfilereader", json!({"path": "in.csv"}));
    sandbox.write_job(&Job::new(reader, plugin("streamwriter", json!({}))));
    sandbox.run(["check", "job.json"]).success();
    sandbox.run(["check", "job.json", "--verify"]).failure().says("verif");
}

#[test]
fn preview_shows_names_types_and_first_rows() {
    let sandbox = Sandbox::new();
    orders_to_parquet(&sandbox);
    let shown = sandbox.run(["preview", "job.json", "-n", "1"]).success().stdout;
    let cells: Vec<Vec<&str>> =
        shown.lines().map(|line| line.split_whitespace().collect()).collect();
    assert_eq!(cells[0], ["id", "city", "total"]);
    assert_eq!(cells[1][..2], ["bigint", "string"]);
    assert_eq!(cells[2..], [["1", "杭州", "1.50"]]);
    assert!(!sandbox.path("out").exists());
}

#[test]
fn plan_lists_tasks_and_what_would_be_deleted() {
    let sandbox = Sandbox::new();
    orders_to_parquet(&sandbox);
    sandbox.write("out/part__old.parquet", "");
    sandbox.write("out/other", "");
    assert_eq!(
        sandbox.run(["plan", "job.json"]).success().stdout,
        "1 task in 1 group, on 1 channel\n\ngroup 0: 1 channel\n  task 0  42 B  in/orders.csv\n\n\
         It deletes:\n  out/part__old.parquet\n"
    );
    assert_eq!(sandbox.files("out").len(), 2);
}

#[test]
fn copy_round_trips_through_a_file_and_a_folder() {
    let sandbox = Sandbox::new();
    sandbox.write("$orders.csv", ORDERS);
    sandbox.run(["copy", "$orders.csv", "one.parquet"]).success().never_says("warning");
    sandbox.run(["copy", "one.parquet", "lake/"]).success();
    sandbox.run(["copy", "lake", "back/orders.TSV.gz"]).success();
    sandbox.run(["copy", "back/", "back.csv"]).success();
    assert_eq!(sandbox.text("back.csv"), ORDERS);
}

#[test]
fn copy_tells_a_null_from_empty_text() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "id,name\n1,\n2,\"\"\n,\n3,x\n");
    let names = |more: &[&str]| {
        let copy = sandbox.command(["copy", "in.csv", "out.jsonl", "--mode", "overwrite"]);
        copy.args(more).run().success();
        let name = |line| serde_json::from_str::<Value>(line).unwrap()["name"].clone();
        Value::from_iter(sandbox.text("out.jsonl").lines().map(name))
    };
    assert_eq!(names(&[]), json!([null, "", null, "x"]));
    assert_eq!(names(&["--read", "emptyAsNull=false"]), json!(["", "", "", "x"]));
}

#[test]
fn an_ordinary_mistake_is_told_with_its_fix() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", ORDERS);
    sandbox.run(["job.json"]).exits(2).says("use `datax-arrow run job.json`");
    for (words, fix) in [
        ("run in.csv", "`datax-arrow copy` takes a file of data"),
        ("copy shop.db lake/", "write `sqlite://shop.db`"),
        ("copy in.csv in.csv/a.parquet", "a file has the name of that folder"),
        ("copy in.csv out.csv --where cute>1", "id, city, total"),
    ] {
        sandbox.run(words.split(' ')).failure().says(fix);
    }
}

#[test]
fn copy_points_to_a_job_for_a_database_that_it_lacks() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", ORDERS);
    for (url, hint) in [
        ("mongodb://me:hunter2@127.0.0.1/shop", "-w mongodbwriter"),
        ("jdbc:db2://127.0.0.1/shop:password=hunter2;", "-w rdbmswriter"),
        ("postgress://me:hunter2@127.0.0.1/shop", "postgress"),
    ] {
        sandbox.run(["copy", "in.csv", url]).failure().says(hint).never_says("hunter2");
    }
}

#[test]
fn copy_is_careful_by_default() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "a,b\n1,x\n");
    sandbox.write("empty.csv", "a,b\n");
    sandbox.write("short.csv", "a,b\n1,x\n2,y\n3\n4,z\n5,z\n");
    sandbox.write("out.csv", "old\n");
    sandbox.write("out.csv.bak", "backup\n");

    sandbox.run(["copy", "in.csv", "out.csv"]).failure().says("--mode overwrite");
    sandbox
        .run(["copy", "empty.csv", "out.csv", "--mode", "overwrite"])
        .failure()
        .says("--allow-empty");
    sandbox
        .run(["copy", "short.csv", "out.csv", "--mode", "overwrite"])
        .failure()
        .says("--max-errors");
    assert_eq!(sandbox.text("out.csv"), "old\n");

    sandbox
        .run(["copy", "short.csv", "out.csv", "--mode", "overwrite", "--max-errors", "1"])
        .success();
    assert_eq!(sandbox.text("out.csv"), "a,b\n1,x\n2,y\n4,z\n5,z\n");
    sandbox.run(["copy", "empty.csv", "out.csv", "--mode", "overwrite", "--allow-empty"]).success();
    assert_eq!(sandbox.text("out.csv"), "a,b\n");
    assert_eq!(sandbox.text("out.csv.bak"), "backup\n");
}

#[test]
fn a_printed_copy_job_runs() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "a;b\n1;x\n");
    let job = sandbox
        .run(["copy", "in.csv", "out.csv", "--read", "fieldDelimiter=;", "--print-job"])
        .success();
    assert!(!sandbox.path("out.csv").exists());
    sandbox.write("job.json", job.stdout);
    sandbox.run(["run", "job.json"]).success();
    assert_eq!(sandbox.text("out.csv"), "a,b\n1,x\n");
}

#[test]
fn a_template_runs_once_its_path_is_filled_in() {
    let sandbox = Sandbox::new();
    let template = sandbox.run(["template", "-r", "streamreader", "-w", "parquetwriter"]).success();
    let mut job: Value = serde_json::from_str(&template.stdout).unwrap();
    job["job"]["content"][0]["writer"]["parameter"]["path"] = "out".into();
    sandbox.write("job.json", job.to_string());
    sandbox.run(["run", "job.json", "--channels", "1"]).success().never_says("warning");
    assert_eq!(sandbox.files("out").len(), 1);
    sandbox
        .run(["template", "-r", "txtreader", "-w", "streamwriter"])
        .failure()
        .says("no reader `txtreader`");
}

#[test]
fn plugins_lists_and_describes() {
    let sandbox = Sandbox::new();
    let listed = sandbox.run(["plugins"]).success().stdout;
    assert!(listed.contains("txtfilereader") && listed.contains("exec"), "{listed}");
    let described = sandbox.run(["plugins", "parquetwriter"]).success().stdout;
    assert!(described.contains("writeMode (nonConflict | truncate | append"), "{described}");
    sandbox.run(["frobnicate"]).exits(2);
}
