//! `--report`, `--rejects`, `--metrics` and `--log-file` never write over a file of the job.

use std::fs;

use serde_json::json;

use crate::support::{Job, Sandbox, plugin};

const FLAGS: [&str; 4] = ["--report", "--rejects", "--metrics", "--log-file"];

fn contents(sandbox: &Sandbox) -> Vec<(String, Vec<u8>)> {
    sandbox.all_files(".").into_iter().map(|file| (file.clone(), sandbox.read(file))).collect()
}

#[test]
fn a_source_or_the_target_is_refused_under_any_name() {
    let sandbox = Sandbox::new();
    sandbox.write("in/a.csv", "id\n1\n");
    sandbox.run(["copy", "in/a.csv", "lake/"]).success();
    sandbox.run(["copy", "in/a.csv", "sqlite://shop.db"]).success();
    std::os::unix::fs::symlink("in/a.csv", sandbox.path("soft")).unwrap();
    fs::hard_link(sandbox.path("in/a.csv"), sandbox.path("hard")).unwrap();
    let part = format!("lake/{}", sandbox.files("lake")[0]);
    let before = contents(&sandbox);
    for (source, target, named) in [
        ("in/a.csv", "out.csv", "in/a.csv"),
        ("in/a.csv", "out.csv", "lake/../in/a.csv"),
        ("in/a.csv", "out.csv", "soft"),
        ("in/a.csv", "out.csv", "hard"),
        ("in/a.csv", "out.csv", "./out.csv"),
        ("in/*.csv", "out.csv", "in/a.csv"),
        ("in/*.csv", "out.csv", "in/new.csv"),
        ("in/", "out.csv", "in/a.csv"),
        ("in/a.csv", "lake/", &part),
        ("sqlite://shop.db", "tables/", "shop.db"),
        ("in/a.csv", "sqlite://shop.db", "shop.db"),
    ] {
        for flag in FLAGS {
            let copy = ["copy", source, target, "--mode", "overwrite", flag, named];
            sandbox.run(copy).failure().says("which the job reads or writes");
            assert_eq!(contents(&sandbox), before, "{copy:?}");
        }
    }
    sandbox.run(["copy", "in/*.csv", "out/", "--report", "in/report.json"]).success();
}

#[test]
fn nor_is_the_job_file_or_the_source_of_an_invalid_job_written_over() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "id\n1\n");
    let job = Job::new(
        plugin("txtfilereader", json!({"path": "in.csv"})),
        plugin("txtfilewriter", json!({"path": "out"})),
    );
    sandbox.write_job(&job);
    sandbox.write("broken.json", job.to_string().replace("txtfilereader", "csvreader"));
    let before = contents(&sandbox);
    sandbox.run(["run", "job.json", "--report", "job.json"]).failure().says("`--report` names");
    sandbox.run(["run", "broken.json", "--report", "in.csv"]).failure().says("no reader");
    assert_eq!(contents(&sandbox), before);

    sandbox.run(["run", "job.json", "--report", "x", "--rejects", "x"]).failure();
}
