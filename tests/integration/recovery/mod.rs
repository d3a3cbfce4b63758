//! Jobs that are killed, stopped or cut off, and then end with every row once.

mod crashes;
mod in_memory;
mod journal;
mod network;
mod plans;

use rusqlite::Connection;
use serde_json::{Value, json};

use crate::support::{Job, MySql, Postgres, Program, Sandbox, Store, plugin};

const FILES: usize = 4;
const ROWS_PER_FILE: usize = 10_000;
const TABLES: &str =
    "CREATE TABLE t (id int, name varchar(20)); CREATE TABLE steps (name varchar(9))";

/// Where the rows go. Each is read with a client other than ours, and no table has a key.
enum Target {
    Folder,
    S3(Store),
    Postgres(Postgres),
    MySql(MySql),
    Sqlite,
}

/// A job from `FILES` files into a target that has an old row, which the job replaces.
struct Case {
    sandbox: Sandbox,
    target: Target,
}

fn source_rows() -> impl Iterator<Item = String> {
    (0..FILES * ROWS_PER_FILE).map(|id| format!("{id}|name {id}"))
}

impl Case {
    fn new(target: Target) -> Self {
        Self::in_sandbox(Sandbox::new(), target)
    }

    fn in_sandbox(sandbox: Sandbox, target: Target) -> Self {
        let case = Self { sandbox, target };
        let rows: Vec<String> = source_rows().collect();
        for (index, rows) in rows.chunks(ROWS_PER_FILE).enumerate() {
            case.sandbox.write(format!("in/{index}.csv"), rows.join("\n"));
        }
        case.sandbox.write("out/part__old", "-1|old\n");
        match &case.target {
            Target::Folder => {}
            Target::S3(store) => store.upload(&case.sandbox, "out"),
            _ => drop(case.sql(&format!("{TABLES}; INSERT INTO t VALUES (-1, 'old')"))),
        }
        case
    }

    fn sql(&self, sql: &str) -> Vec<String> {
        match &self.target {
            Target::Postgres(database) => database.sql(sql),
            Target::MySql(database) => database.sql(sql),
            _ => {
                let database = Connection::open(self.sandbox.path("shop.db")).unwrap();
                if !sql.starts_with("SELECT") {
                    return database.execute_batch(sql).map(|()| Vec::new()).unwrap();
                }
                let mut query = database.prepare(sql).unwrap();
                query.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
            }
        }
    }

    fn has_tables(&self) -> bool {
        !matches!(self.target, Target::Folder | Target::S3(_))
    }

    fn writer(&self) -> Value {
        let mut files =
            json!({"writeMode": "truncate", "fieldDelimiter": "|", "successFile": true});
        let mut table = json!({
            "preSql": ["DELETE FROM @table", "INSERT INTO steps VALUES ('pre')"],
            "postSql": ["INSERT INTO steps VALUES ('post')"],
        });
        match &self.target {
            Target::Folder => {
                files["path"] = "out".into();
                plugin("txtfilewriter", files)
            }
            Target::S3(store) => store.plugin("txtfilewriter", files),
            Target::Postgres(database) => database.writer("t", table),
            Target::MySql(database) => database.writer("t", table),
            Target::Sqlite => {
                table["connection"] = json!([{"jdbcUrl": "jdbc:sqlite:shop.db", "table": ["t"]}]);
                plugin("sqlitewriter", table)
            }
        }
    }

    fn job(&self) -> Job {
        let column = json!([{"index": 0, "type": "long"}, {"index": 1, "type": "string"}]);
        let reader =
            plugin("txtfilereader", json!({"path": "in", "fieldDelimiter": "|", "column": column}));
        Job::new(reader, self.writer()).channels(2)
    }

    fn afresh(&self) -> Program {
        self.sandbox.job_command(&self.job())
    }

    fn resume(&self) -> Program {
        self.afresh().args(["--resume"])
    }

    /// Asserts the target, the counts and that nothing is left over, after `runs` whole runs.
    #[track_caller]
    fn assert_exact(&self, runs: usize, context: &str) {
        let mut rows = match &self.target {
            Target::Folder => self.lines_without_debris("out", context),
            Target::S3(store) => {
                let _ = std::fs::remove_dir_all(self.sandbox.path("copy"));
                store.download(&self.sandbox, "copy");
                self.lines_without_debris("copy", context)
            }
            _ => self.sql("SELECT concat(id, '|', name) FROM t"),
        };
        let mut expected: Vec<String> = source_rows().collect();
        rows.sort();
        expected.sort();
        assert!(rows == expected, "{context}: {} rows in place of {}", rows.len(), expected.len());
        if self.has_tables() {
            let steps = self.sql("SELECT name FROM steps ORDER BY name");
            assert_eq!(steps, [vec!["post"; runs], vec!["pre"; runs]].concat(), "{context}");
        }
        let records = &self.sandbox.report()["records"];
        assert_eq!([&records["written"], &records["committed"]], [expected.len(); 2], "{context}");
        assert_eq!(self.sandbox.all_files(crate::support::STATE), [""; 0], "{context}");
    }

    #[track_caller]
    fn lines_without_debris(&self, folder: &str, context: &str) -> Vec<String> {
        let files = self.sandbox.all_files(folder);
        assert!(files.len() == FILES + 1 && files[0] == "_SUCCESS", "{context}: {files:?}");
        self.sandbox.lines(folder)
    }
}

/// Makes a test for each kind of target out of a function that takes a [`Case`].
macro_rules! on_every_target {
    ($name:ident) => {
        mod $name {
            use $crate::recovery::{Case, Target};
            use $crate::support::{MySql, Postgres, Store};

            #[test]
            fn folder() {
                super::$name(&Case::new(Target::Folder));
            }

            #[test]
            fn sqlite() {
                super::$name(&Case::new(Target::Sqlite));
            }

            #[test]
            #[ignore = "needs MinIO and pyarrow; run tests/run"]
            fn needs_minio_needs_python() {
                super::$name(&Case::new(Target::S3(Store::minio())));
            }

            #[test]
            #[ignore = "needs PostgreSQL; run tests/run"]
            fn needs_postgres() {
                super::$name(&Case::new(Target::Postgres(Postgres::new())));
            }

            #[test]
            #[ignore = "needs MariaDB; run tests/run"]
            fn needs_mariadb() {
                super::$name(&Case::new(Target::MySql(MySql::mariadb())));
            }
        }
    };
}
use on_every_target;
