//! Runs every command of each guide, in order.

use std::fs;

use serde_json::json;

use crate::support::{Job, MySql, Postgres, Program, REPOSITORY, Sandbox, Store, plugin};

fn blocks(page: &str, kind: &str) -> Vec<String> {
    let page = fs::read_to_string(format!("{REPOSITORY}/docs/{page}")).unwrap();
    let starts = page.split(&format!("```{kind}\n")).map(str::to_owned).skip(1).collect::<Vec<_>>();
    starts.iter().map(|rest| rest.split("```").next().unwrap().to_owned()).collect()
}

/// The shell that runs them, in a folder with `orders.csv` and a job that reads it.
fn follow(page: &str, sandbox: &Sandbox) -> Program {
    sandbox.write("orders.csv", fs::read(format!("{REPOSITORY}/datasets/orders.csv")).unwrap());
    let reader = json!({"path": "orders.csv", "skipHeader": true});
    let writer = json!({"path": "out", "writeMode": "truncate"});
    sandbox.write_job(&Job::new(plugin("txtfilereader", reader), plugin("parquetwriter", writer)));
    let commands = blocks(page, "sh").concat();
    assert!(commands.contains("datax-arrow"), "{page}");
    Program::new("sh", sandbox.root()).args(["-exc", &commands]).with_binary_on_path()
}

fn shop_in_postgres() -> Postgres {
    let database = Postgres::new();
    database.sql(
        "CREATE TABLE customers (id int PRIMARY KEY, name text); INSERT INTO customers VALUES (1, 'a');
         CREATE TABLE orders (id int PRIMARY KEY, customer int, day date, total numeric(12, 2), updated_at timestamp);
         INSERT INTO orders VALUES (1, 1, '2031-01-02', 150, now()), (2, 1, '2030-12-31', 5, now())",
    );
    database
}

fn shop_in(database: &MySql) -> String {
    database.sql(
        "CREATE TABLE customers (id int AUTO_INCREMENT PRIMARY KEY, name varchar(20), updated_at timestamp DEFAULT now());
         CREATE TABLE orders (id int PRIMARY KEY, customer int, note text, FOREIGN KEY (customer) REFERENCES customers (id));
         CREATE TABLE tmp_1 (n int); INSERT INTO customers (name) VALUES ('a'); INSERT INTO orders (id, customer) VALUES (1, 1)",
    );
    format!("{}/{}", database.server_url(), database.name)
}

fn with_lake(shell: Program, store: &Store) -> Program {
    store
        .with_keys(shell)
        .env("AWS_ENDPOINT_URL", store.setting("endpoint"))
        .env("LAKE", &store.url)
}

/// The slots that a guide leaves would hold the server's WAL for the rest of the tests.
fn drop_slots(database: &Postgres) -> usize {
    let slots = "FROM pg_replication_slots WHERE database = current_database()";
    database.sql(&format!("SELECT pg_drop_replication_slot(slot_name) {slots}")).len()
}

const TABLES: &str = "SELECT tablename FROM pg_tables WHERE schemaname = 'public' AND tablename !~ '^datax' ORDER BY 1";

#[test]
#[ignore = "needs Python; run tests/run"]
fn replacing_datax_needs_python() {
    let sandbox = Sandbox::new();
    follow("replacing-datax.md", &sandbox).env("DATAX_HOME", sandbox.path("home")).run().success();
    assert_eq!(sandbox.duckdb("SELECT count(*) FROM 'out/*.parquet'"), ["300"]);
}

#[test]
#[ignore = "needs Python; run tests/run"]
fn running_on_a_cluster_needs_python() {
    let sandbox = Sandbox::new();
    follow("cluster.md", &sandbox).env("PLAN", "plan").run().success();
    assert_eq!(sandbox.duckdb("SELECT count(*) FROM 'out/*.parquet'"), ["300"]);
}

#[test]
#[ignore = "needs servers; run tests/run"]
fn loading_a_lake_needs_python_needs_postgres_needs_minio() {
    let (sandbox, database, store) = (Sandbox::new(), shop_in_postgres(), Store::minio());
    with_lake(follow("loading-a-lake.md", &sandbox), &store)
        .env("DB", database.copy_url())
        .run()
        .success();
    store.download(&sandbox, "lake");
    assert_eq!(
        sandbox.duckdb("SELECT id, day FROM 'lake/orders/*/*.parquet' ORDER BY id"),
        ["1|2031-01-02", "2|2030-12-31"]
    );
}

#[test]
#[ignore = "needs servers; run tests/run"]
fn syncing_needs_python_needs_postgres_needs_minio() {
    let (sandbox, database, store) = (Sandbox::new(), shop_in_postgres(), Store::minio());
    let run =
        with_lake(follow("syncing.md", &sandbox), &store).env("DB", database.copy_url()).run();
    let slots = drop_slots(&database);
    run.success();
    assert_eq!(slots, 2);
    store.download(&sandbox, "lake");
    assert_eq!(
        sandbox.duckdb("SELECT _op, id FROM 'lake/history/orders/*.parquet' ORDER BY id"),
        ["load|1", "load|2"]
    );
}

#[test]
#[ignore = "needs servers; run tests/run"]
fn migrating_needs_mariadb_needs_postgres() {
    let (sandbox, old, new) = (Sandbox::new(), MySql::mariadb(), Postgres::new());
    sandbox.write("shop.json", &blocks("migrating.md", "json")[0]);
    let run = follow("migrating.md", &sandbox)
        .env("OLD", shop_in(&old))
        .env("NEW", new.copy_url())
        .run()
        .success();
    assert!(run.stdout.contains(r#"CREATE TABLE "orders""#), "{}", run.stdout);
    assert_eq!(new.sql(TABLES), ["customers", "ods_customers", "ods_orders", "orders"]);
    assert_eq!(new.sql("SELECT name FROM orders JOIN customers c ON c.id = customer"), ["a"]);
    assert_eq!(sandbox.files("lake").len(), 3);
}

#[test]
#[ignore = "needs servers; run tests/run"]
fn migrating_a_live_database_with_only_the_listed_grants_needs_mysql_needs_postgres() {
    let (sandbox, old, new) = (Sandbox::new(), MySql::mysql(), Postgres::new());
    shop_in(&old);
    old.add_user("secret-word", "USAGE");
    let grants = blocks("migrating-live.md", "sql").concat();
    old.sql(
        &grants
            .replace("shop.*", &format!("{}.*", old.name))
            .replace("TO me", &format!("TO {}", old.name)),
    );
    let url = format!("mysql://{0}:secret-word@127.0.0.1:{1}/{0}", old.name, old.port);
    follow("migrating-live.md", &sandbox)
        .env("OLD", url)
        .env("NEW", new.copy_url())
        .run()
        .success();
    assert_eq!(new.sql("INSERT INTO customers (name) VALUES ('b') RETURNING id"), ["2"]);
    assert_eq!(new.sql("SELECT count(*) FROM pg_constraint WHERE contype = 'f'"), ["1"]);
}

#[test]
#[ignore = "needs servers; run tests/run"]
fn the_chinese_quick_start_needs_mariadb_needs_postgres_needs_minio() {
    let (sandbox, store) = (Sandbox::new(), Store::minio());
    let (database, old, new) = (shop_in_postgres(), MySql::mariadb(), Postgres::new());
    let shell = with_lake(follow("quick-start.zh.md", &sandbox), &store)
        .env("DATAX_HOME", sandbox.path("home"));
    let run = shell
        .env("DB", database.copy_url())
        .env("OLD", shop_in(&old))
        .env("NEW", new.copy_url())
        .run();
    let slots = drop_slots(&database);
    run.success();
    assert_eq!((slots, new.sql(TABLES).len()), (0, 3));
}

#[test]
#[ignore = "needs PostgreSQL; run tests/run"]
fn the_job_file_of_change_capture_needs_postgres() {
    let (sandbox, old, new) = (Sandbox::new(), shop_in_postgres(), Postgres::new());
    let job = blocks("changes.md", "json")[0].replace("postgres://me@old/shop", &old.copy_url());
    sandbox.write("job.json", job.replace("postgres://me@new/shop", &new.copy_url()));
    sandbox.run(["run", "job.json"]).success();
    old.sql("DELETE FROM orders WHERE id = 1");
    sandbox.run(["run", "job.json", "--cutover"]).success();
    assert_eq!((new.sql("SELECT id FROM orders"), drop_slots(&old)), (vec!["2".to_owned()], 0));
}
