//! PgBouncer in transaction mode, where each transaction may get another session of the server.

use std::net::TcpStream;

use serde_json::json;

use super::database;
use crate::support::{Job, Postgres, Program, Running, Sandbox, free_port, provided};

struct Pooler {
    /// The database, by way of the pooler.
    database: Postgres,
    _running: Running,
    _folder: Sandbox,
}

impl Pooler {
    fn start(server: &Postgres, port: u16, settings: &str) -> Self {
        let (folder, Postgres { name, user, password, .. }) = (Sandbox::new(), server);
        let is_root = Program::new("id", folder.root()).args(["-u"]).run().stdout == "0\n";
        folder.write("users", format!("\"{user}\" \"{password}\""));
        folder.write(
            "config",
            format!(
                "[databases]\n{name} = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
                 listen_port = {port}\nunix_socket_dir =\nauth_type = scram-sha-256\nauth_file = users\n\
                 pool_mode = transaction\nserver_round_robin = 1\n{}\n{settings}",
                server.port,
                if is_root { "user = nobody" } else { "" }
            ),
        );
        let mut running =
            Program::new(provided("TEST_PGBOUNCER"), folder.root()).args(["config"]).spawn();
        running.wait_until("it listens", |_| TcpStream::connect(("127.0.0.1", port)).is_ok());
        Self { database: server.at(port), _running: running, _folder: folder }
    }

    /// What its sessions hold that a new one does not. Each is looked at several times.
    fn leftovers(&self) -> Vec<String> {
        let sql = "SELECT name FROM pg_settings WHERE source = 'session' AND name NOT IN \
                       ('application_name', 'client_encoding', 'TimeZone', 'DateStyle')
                   UNION SELECT statement FROM pg_prepared_statements
                   UNION SELECT relname FROM pg_class WHERE relnamespace = pg_my_temp_schema()
                   UNION SELECT 'a lock' FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid();";
        self.database.sql(&sql.repeat(40))
    }
}

const SHOP: &str = "
    CREATE SCHEMA shop; CREATE TYPE mood AS ENUM ('sad', 'glad');
    CREATE TABLE shop.orders (id int PRIMARY KEY, moods mood[], span interval, at timestamptz);
    INSERT INTO shop.orders SELECT n, '{sad}', n * interval '1 day', to_timestamp(n) FROM generate_series(1, 30000) n;
    CREATE TABLE shop.copied (LIKE shop.orders INCLUDING ALL, CHECK (id <> 777));
    CREATE TABLE public.orders (LIKE shop.orders); CREATE TABLE public.copied (LIKE shop.orders)";

#[test]
#[ignore = "needs PostgreSQL and PgBouncer; run tests/run"]
fn settings_hold_for_the_job_and_reach_no_other_client_needs_postgres_needs_pgbouncer() {
    let (sandbox, server) = (Sandbox::allowing_dirty_rows(), database(SHOP).1);
    let pooler = Pooler::start(&server, free_port(), "");
    let pooled = &pooler.database;
    let url = format!("{}?currentSchema=shop", pooled.url());
    let reader =
        pooled.reader("orders", json!({"splitPk": "id", "session": ["SET search_path = shop"]}));
    for mode in ["insert", "update", "overwrite"] {
        let connection = json!([{"jdbcUrl": url, "table": ["copied"]}]);
        let writer = pooled.writer("", json!({"connection": connection, "writeMode": mode}));
        sandbox.run_job(&Job::new(reader.clone(), writer).channels(3)).success();
        assert_eq!(
            server.sql("SELECT id FROM (TABLE shop.orders EXCEPT TABLE shop.copied) missing"),
            ["777"]
        );
    }
    assert_eq!(server.sql("SELECT count(*) FROM public.copied"), ["0"]);

    let copy = |table: &str| format!("{}?table={table}", pooled.copy_url());
    sandbox.run(["copy", &copy("shop.orders"), &copy("fresh"), "--verify"]).success();
    let (whole, other) = (pooled.copy_url(), Postgres::new());
    sandbox.run(["copy", &whole, &other.copy_url(), "--verify"]).success();
    other.sql("CREATE TABLE back AS SELECT 1 AS id");
    sandbox.run(["copy", &other.copy_url(), &whole, "--tables", "back"]).success();
    let tidy = json!({"preSql": ["SET lock_timeout = 5"], "postSql": ["VACUUM copied"]});
    sandbox.run_job(&Job::new(reader.clone(), pooled.writer("copied", tidy))).success();
    assert_eq!(pooler.leftovers(), [""; 0]);

    let for_good = json!({"session": ["SELECT set_config('search_path', 'shop', false)"]});
    let job = Job::new(pooled.reader("orders", for_good), pooled.writer("copied", json!({})));
    sandbox.run_job(&job).failure().says("would go to other clients");
}

#[test]
#[ignore = "needs PostgreSQL and PgBouncer; run tests/run"]
fn a_full_pooler_is_waited_for_needs_postgres_needs_pgbouncer() {
    let (sandbox, server) = database(SHOP);
    let pooler = Pooler::start(&server, free_port(), "max_client_conn = 4");
    let sleep = || pooler.database.psql().args(["-c", "SELECT pg_sleep(600)"]).spawn();
    let mut others = [(); 4].map(|()| sleep());
    let asleep = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'";
    others[0].wait_until("the pooler is full", |_| server.sql(asleep) == ["4"]);

    let source = format!("{}?table=shop.orders", pooler.database.copy_url());
    let mut job = sandbox.command(["copy", &source, "out.csv", "--outage-timeout", "300"]).spawn();
    job.wait_until("it waits", |job| job.stderr().contains("no more connections allowed"));
    drop(others);
    job.wait().success().says("trying again");
    assert_eq!(sandbox.text("out.csv").lines().count(), 30_001);
}
