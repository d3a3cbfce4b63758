//! The link to a database is cut, goes silent, or loses the reply to a commit.

use serde_json::json;

use super::{Case, Target, source_rows};
use crate::support::{Fault, Job, MySql, Postgres, faulty_link, plugin};

fn url_through(case: &Case, fault: Fault) -> String {
    let (url, port, plain) = match &case.target {
        Target::Postgres(database) => {
            (database.url(), database.port.parse().unwrap(), "sslmode=disable")
        }
        Target::MySql(database) => (database.url(), database.port, "useSSL=false"),
        _ => unreachable!(),
    };
    format!(
        "{}?{plain}",
        url.replace(&format!(":{port}/"), &format!(":{}/", faulty_link(port, fault)))
    )
}

fn writing_through(case: &Case, fault: Fault) -> Job {
    let job = case
        .job()
        .set("job.content.0.writer.parameter.connection.0.jdbcUrl", url_through(case, fault));
    job.set("job.content.0.writer.parameter.timeout", 8)
}

fn faults_cost_no_row(case: &Case) {
    let assert_retried = |fault: Fault| {
        let report = case.sandbox.report();
        assert!(
            report["tasks"]["retried"] != 0 && report["records"]["dirty"] == 0,
            "{fault:?}: {report}"
        );
    };
    for (index, fault) in [Fault::Cut, Fault::Stall].into_iter().enumerate() {
        case.sandbox.run_job(&writing_through(case, fault)).success();
        case.assert_exact(index + 1, "writing");
        assert_retried(fault);
    }
    for fault in [Fault::Cut, Fault::Stall] {
        let reader = match &case.target {
            Target::Postgres(database) => database.reader("t", json!({"timeout": 4})),
            Target::MySql(database) => database.reader("t", json!({"timeout": 4})),
            _ => unreachable!(),
        };
        let writer = plugin(
            "txtfilewriter",
            json!({"path": "out", "writeMode": "truncate", "fieldDelimiter": "|"}),
        );
        let job = Job::new(reader, writer)
            .set("job.content.0.reader.parameter.connection.0.jdbcUrl.0", url_through(case, fault));
        case.sandbox.run_job(&job).success();
        let mut expected: Vec<String> = source_rows().collect();
        expected.sort();
        assert!(case.sandbox.lines("out") == expected);
        assert_retried(fault);
    }

    // Without a transaction around `preSql`, the first commit is a task's.
    let swallowing = || {
        writing_through(case, Fault::SwallowCommit)
            .set("job.content.0.writer.parameter.preSql.0", "TRUNCATE t")
    };
    case.sandbox.job_command(&swallowing()).args(["--resume", "--verify"]).run().success();
    case.assert_exact(3, "a marked commit");
    assert_retried(Fault::SwallowCommit);
    case.sandbox.run_job(&swallowing()).failure().says("it is not known whether task");
    assert_eq!(case.sql("SELECT count(*) - count(DISTINCT id) FROM t"), ["0"]);
}

#[test]
#[ignore = "needs PostgreSQL; run tests/run"]
fn faults_cost_no_row_needs_postgres() {
    faults_cost_no_row(&Case::new(Target::Postgres(Postgres::new())));
}

#[test]
#[ignore = "needs MySQL; run tests/run"]
fn faults_cost_no_row_needs_mysql() {
    faults_cost_no_row(&Case::new(Target::MySql(MySql::mysql())));
}
