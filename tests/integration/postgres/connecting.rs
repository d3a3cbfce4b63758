//! Logins, TLS, timeouts, and what fails before any row moves.

use std::net::TcpListener;

use serde_json::{Value, json};

use super::{assert_same, copy, database, load, text_writer};
use crate::support::{Job, Postgres, provided};

const AWKWARD: &str = r#"p@:/#%$x""#;

fn querying(server: &Postgres, url: &str, query: &str, mut more: Value) -> Job {
    more["connection"] = json!([{"jdbcUrl": [url], "querySql": [query]}]);
    Job::new(server.reader("", more), text_writer())
}

#[test]
#[ignore = "needs PostgreSQL; run tests/run"]
fn an_awkward_password_logs_in_from_anywhere_and_is_never_shown_needs_postgres() {
    let (sandbox, server) = database("");
    let user = server.role(AWKWARD, "");
    for password in [AWKWARD.to_owned(), format!("{AWKWARD}wrong")] {
        let native =
            format!("postgres://{}:{password}@127.0.0.1:{}/{}", user.user, user.port, user.name);
        for (url, in_job, in_environment) in
            [(user.url(), &*password, ""), (native, "", ""), (user.url(), "", &password)]
        {
            let job = querying(&user, &url, "SELECT 1", json!({"password": in_job}));
            let run = sandbox
                .job_command(&job)
                .env("PGPASSWORD", in_environment)
                .run()
                .never_says("p@:/");
            match password == AWKWARD {
                true => run.success(),
                false => run.failure().says("password authentication failed").says(&user.user),
            };
            assert!(!sandbox.text("report.json").contains("p@:/"));
        }
    }
}

#[test]
#[ignore = "needs PostgreSQL; run tests/run"]
fn check_names_what_is_missing_and_nothing_is_changed_needs_postgres() {
    let (sandbox, server) = database(
        "CREATE TABLE mine (id int, name text); INSERT INTO mine VALUES (1, 'kept');
         CREATE TABLE theirs (LIKE mine); GRANT ALL ON mine TO PUBLIC",
    );
    let user = server.role("a password", "");
    let writing = |table, mut more: Value| {
        more["preSql"] = json!(["DELETE FROM mine"]);
        load(&sandbox, "1|a\n", user.writer(table, more))
    };
    let misspelt = || json!({"column": ["id", "nmae"]});
    for (job, cause) in [
        (copy(&user, "nope", "mine"), r#"relation "nope" does not exist"#),
        (copy(&user, "theirs", "mine"), "permission denied for table theirs"),
        (
            Job::new(user.reader("mine", misspelt()), text_writer()),
            r#"column "nmae" does not exist"#,
        ),
        (writing("nope", json!({})), r#"relation "nope" does not exist"#),
        (writing("mine", misspelt()), "did you mean `name`?"),
        (writing("theirs", json!({})), "permission denied for table theirs"),
        (writing("mine", json!({"writeMode": "update"})), "no primary or unique key"),
        (
            writing("mine", json!({"writeMode": "update (id)"})),
            "no unique index is on exactly (id)",
        ),
    ] {
        sandbox.run_job(&job).failure().says(cause);
        sandbox.run(["check", "job.json"]).failure().says(cause);
    }
    assert_eq!(server.sql("TABLE mine"), ["1|kept"]);
}

#[test]
#[ignore = "needs PostgreSQL; run tests/run"]
fn tls_is_as_strict_as_the_url_asks_needs_postgres() {
    let (sandbox, server) = database("CREATE ROLE by_certificate LOGIN");
    let folder = provided("TEST_POSTGRES_CERTIFICATES");
    let (ours, other) =
        (format!("sslrootcert={folder}/ca.crt"), format!("sslrootcert={folder}/other_ca.crt"));
    let query = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()";
    for (host, properties, encrypted) in [
        ("127.0.0.1", String::new(), Some("true")),
        ("127.0.0.1", "sslmode=disable".to_owned(), Some("false")),
        ("127.0.0.1", "sslmode=require".to_owned(), Some("true")),
        ("127.0.0.1", format!("sslmode=require&{other}"), None),
        ("127.0.0.1", format!("ssl=true&{ours}"), Some("true")),
        ("127.0.0.1", format!("ssl=true&{other}"), None),
        ("localhost", format!("sslmode=verify-ca&{ours}"), Some("true")),
        ("localhost", format!("sslmode=verify-full&{ours}"), None),
    ] {
        let url = format!("{}?{properties}", server.url().replace("127.0.0.1", host));
        let run = sandbox.run_job(&querying(&server, &url, query, json!({})));
        match encrypted {
            Some(expected) => {
                run.success();
                assert_eq!(sandbox.lines("out"), [expected], "{url}");
            }
            None => drop(run.failure().says("certificate").says("sslrootcert")),
        }
    }
    let url = format!(
        "{}?sslcert={folder}/by_certificate.crt&sslkey={folder}/by_certificate.key",
        server.url()
    );
    let login = json!({"username": "by_certificate", "password": ""});
    sandbox.run_job(&querying(&server, &url, "SELECT current_user", login)).success();
    assert_eq!(sandbox.lines("out"), ["by_certificate"]);
}

#[test]
#[ignore = "needs PostgreSQL; run tests/run"]
fn a_silent_host_is_given_up_for_the_next_and_properties_apply_needs_postgres() {
    let (sandbox, server) = database("CREATE SCHEMA shop");
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let silent = listener.local_addr().unwrap();
    let query =
        "SELECT current_schema, current_setting('application_name'), current_setting('work_mem')";
    let url = server.url().replace("//", &format!("//{silent},"))
        + "?connectTimeout=3&currentSchema=shop&ApplicationName=nightly&options=-c%20work_mem=7MB";
    sandbox.run_job(&querying(&server, &url, query, json!({}))).success();
    assert_eq!(sandbox.lines("out"), ["shop|nightly|7MB"]);

    let url = format!("jdbc:postgresql://{silent}/shop?connectTimeout=1");
    sandbox
        .run_job(&querying(&server, &url, query, json!({})))
        .failure()
        .says("did not answer within 1s");
}

#[test]
#[ignore = "needs PostgreSQL; run tests/run"]
fn server_timeouts_are_lifted_unless_they_are_to_be_kept_needs_postgres() {
    let (sandbox, server) = database(
        "CREATE FUNCTION slowly(id int) RETURNS int STABLE LANGUAGE sql AS 'SELECT id FROM pg_sleep(1.2)';
         CREATE TABLE src AS SELECT generate_series(1, 3) AS id; CREATE TABLE dst (id int CHECK (slowly(id) > 0))",
    );
    let user = server.role("a password", "SUPERUSER");
    for timeout in ["statement_timeout", "idle_in_transaction_session_timeout"] {
        server.sql(&format!("ALTER ROLE {} SET {timeout} = '1s'", user.user));
    }
    let job = |reader_keeps: bool, writer_keeps: bool| {
        let source =
            json!({"column": ["slowly(id)"], "splitPk": "id", "keepServerTimeouts": reader_keeps});
        let writer = user.writer("dst", json!({"keepServerTimeouts": writer_keeps}));
        Job::new(user.reader("src", source), writer).channels(2)
    };
    sandbox.run_job(&job(false, false)).success();
    assert_same(&server, "src", "dst");
    sandbox.run_job(&job(true, false)).failure().says("timeout");
    sandbox.run_job(&job(false, true)).failure().says("timeout");
}

#[test]
#[ignore = "needs PostgreSQL; run tests/run"]
fn a_stopped_job_cancels_its_statement_needs_postgres() {
    let (sandbox, server) = database("");
    let sleepers = || {
        server.sql("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'")
    };
    let job = querying(&server, &server.url(), "SELECT 1 FROM pg_sleep(9999)", json!({}));
    let mut running = sandbox.job_command(&job).spawn();
    running.wait_until("the query runs", |_| sleepers() == ["1"]);
    running.signal("TERM");
    running.wait().exits(143);
    assert_eq!(sleepers(), ["0"]);
}

#[test]
#[ignore = "needs PostgreSQL; run tests/run"]
fn a_connection_lost_in_a_load_is_retried_and_makes_no_row_dirty_needs_postgres() {
    let (sandbox, server) = database(
        "CREATE SEQUENCE seen; CREATE TABLE src AS SELECT generate_series(1, 9000) AS id;
         CREATE TABLE dst (id int CHECK (nextval('seen') <> 5000 OR pg_terminate_backend(pg_backend_pid())))",
    );
    sandbox.run_job(&copy(&server, "src", "dst").setting("errorLimit.record", 0)).success();
    assert_same(&server, "src", "dst");
    assert_eq!(sandbox.report()["tasks"]["retried"], 1);
}
