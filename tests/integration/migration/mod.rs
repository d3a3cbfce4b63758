//! Whole databases, created tables, overwriting and incremental loads, between every two servers.

mod across_families;
mod changes;
mod creating;
mod drift;
mod exact;
mod hidden;
mod incremental;
mod interrupted;
mod moments;
mod overwrite;
mod prepared;
mod reruns;
mod retries;
mod round_trips;
mod schemas;
mod simulation;
mod tables;
mod upserts;
mod within_family;

use std::path::Path;

use rusqlite::Connection;
use rusqlite::types::ValueRef;

use crate::support::{MySql, Postgres, Program, Run, Sandbox};

/// A fresh database, which a client other than ours reads and writes.
enum Db {
    Postgres(Postgres),
    MySql(MySql),
    Sqlite(Sandbox),
}

impl Db {
    fn postgres() -> Self {
        Self::Postgres(Postgres::new())
    }

    fn mariadb() -> Self {
        Self::MySql(MySql::mariadb())
    }

    fn mysql() -> Self {
        Self::MySql(MySql::mysql())
    }

    /// Its file is not there yet.
    fn sqlite() -> Self {
        Self::Sqlite(Sandbox::new())
    }

    /// As `copy` takes it.
    fn url(&self) -> String {
        match self {
            Self::Postgres(database) => format!("{}/{}", database.server_url(), database.name),
            Self::MySql(database) => format!("{}/{}", database.server_url(), database.name),
            Self::Sqlite(folder) => {
                format!("sqlite://{}?foreign_keys=true", folder.path("a.db").display())
            }
        }
    }

    fn table(&self, name: &str) -> String {
        let url = self.url();
        format!("{url}{}table={name}", if url.contains('?') { '&' } else { '?' })
    }

    /// Runs standard SQL, and gives its rows as text, such as `1|a|NULL`.
    #[track_caller]
    fn sql(&self, sql: &str) -> Vec<String> {
        match self {
            Self::Postgres(database) => database.sql(sql),
            Self::MySql(database) => database.sql(&format!(
                "SET sql_mode = 'ANSI,STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO'; {sql}"
            )),
            Self::Sqlite(folder) => {
                let database = Connection::open(folder.path("a.db")).unwrap();
                if !sql.starts_with("SELECT") {
                    return database.execute_batch(sql).map(|()| Vec::new()).unwrap();
                }
                let mut query = database.prepare(sql).unwrap();
                let width = query.column_count();
                let text = |value: ValueRef<'_>| match value {
                    ValueRef::Null => "NULL".to_owned(),
                    ValueRef::Integer(number) => number.to_string(),
                    ValueRef::Real(number) => number.to_string(),
                    ValueRef::Text(bytes) | ValueRef::Blob(bytes) => {
                        String::from_utf8_lossy(bytes).into()
                    }
                };
                let row = |row: &rusqlite::Row<'_>| {
                    Ok((0..width)
                        .map(|at| text(row.get_ref_unwrap(at)))
                        .collect::<Vec<_>>()
                        .join("|"))
                };
                query.query_map([], row).unwrap().map(Result::unwrap).collect()
            }
        }
    }

    /// Runs SQL of its own dialect.
    #[track_caller]
    fn own_sql(&self, sql: &str) -> Vec<String> {
        match self {
            Self::MySql(database) => database.sql(sql),
            _ => self.sql(sql),
        }
    }

    fn accepts(&self, sql: &str) -> bool {
        let mut client = match self {
            Self::Postgres(database) => database.psql().args(["-c", sql]).into_command(),
            Self::MySql(database) => {
                let mut client = database.client();
                let name = &database.name;
                client.args([
                    "-e",
                    &format!("USE {name}; SET sql_mode = 'ANSI,STRICT_ALL_TABLES'; {sql}"),
                ]);
                client
            }
            Self::Sqlite(folder) => {
                let database = Connection::open(folder.path("a.db")).unwrap();
                return database.execute_batch(&format!("PRAGMA foreign_keys = ON; {sql}")).is_ok();
            }
        };
        client.output().unwrap().status.success()
    }

    fn user(&self) -> String {
        self.sql("SELECT current_user").concat()
    }

    /// The lines of its schema as its own tools print it, without owners.
    fn dump(&self) -> Vec<String> {
        let lines: Vec<String> = match self {
            Self::Postgres(_) => {
                let dump = Program::new(Postgres::programs().join("pg_dump"), Path::new("/"));
                let flags = ["--schema-only", "--no-owner", "--no-privileges", "--exclude-table=datax_arrow_commits"];
                dump.args(flags).args([self.url()]).run().success().stdout.lines().map(str::to_owned).collect()
            }
            Self::MySql(database) => {
                let statements = database.sql(
                    "SELECT CONCAT('SHOW CREATE TABLE `', TABLE_NAME, '`;') FROM information_schema.TABLES WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME <> 'datax_arrow_commits'
                     UNION ALL SELECT CONCAT('SHOW CREATE ', ROUTINE_TYPE, ' ', ROUTINE_NAME, ';') FROM information_schema.ROUTINES WHERE ROUTINE_SCHEMA = DATABASE()
                     UNION ALL SELECT CONCAT('SHOW CREATE EVENT ', EVENT_NAME, ';') FROM information_schema.EVENTS WHERE EVENT_SCHEMA = DATABASE()",
                );
                let triggers = "SELECT TRIGGER_NAME, ACTION_ORDER, ACTION_STATEMENT, SQL_MODE, COLLATION_CONNECTION FROM information_schema.TRIGGERS WHERE TRIGGER_SCHEMA = DATABASE()";
                let lines = database.sql(&(statements.concat() + triggers)).into_iter();
                lines.flat_map(|line| line.replace(&database.user, "").split("\\n").map(str::to_owned).collect::<Vec<_>>()).collect()
            }
            Self::Sqlite(_) => self.sql("SELECT sql FROM sqlite_schema WHERE tbl_name <> 'datax_arrow_commits' AND sql IS NOT NULL"),
        };
        lines.into_iter().filter(|line| !line.starts_with(['-', '\\'])).collect()
    }

    /// The answer to the one of three queries that is in its own SQL, sorted.
    #[track_caller]
    fn ask(&self, [postgres, mysql, sqlite]: [&str; 3]) -> Vec<String> {
        let mut rows = self.sql(match self {
            Self::Postgres(_) => postgres,
            Self::MySql(_) => mysql,
            Self::Sqlite(_) => sqlite,
        });
        rows.sort();
        rows
    }

    /// Without those that keep commit markers and positions.
    fn tables(&self) -> Vec<String> {
        let mut tables = self.ask([
            "SELECT tablename FROM pg_tables WHERE schemaname = 'public'",
            "SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE() AND table_type = 'BASE TABLE'",
            "SELECT name FROM sqlite_schema WHERE type = 'table'",
        ]);
        tables.retain(|name| {
            !["datax_arrow_commits", "datax_arrow_positions", "sqlite_sequence"]
                .contains(&name.as_str())
        });
        tables
    }

    /// Each as `child|parent`.
    fn foreign_keys(&self) -> Vec<String> {
        self.ask([
            "SELECT c.relname, p.relname FROM pg_constraint JOIN pg_class c ON c.oid = conrelid JOIN pg_class p ON p.oid = confrelid",
            "SELECT table_name, referenced_table_name FROM information_schema.referential_constraints WHERE constraint_schema = DATABASE()",
            r#"SELECT t.name, k."table" FROM sqlite_schema t, pragma_foreign_key_list(t.name) k WHERE t.type = 'table'"#,
        ])
    }

    /// Each as `first column|1` if it is unique, and else `first column|0`.
    fn indexes(&self, table: &str) -> Vec<String> {
        self.ask([
            &format!(
                "SELECT attname, indisunique::int FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[0]
                 WHERE indrelid = '\"{table}\"'::regclass AND NOT indisprimary"
            ),
            &format!(
                "SELECT column_name, 1 - non_unique FROM information_schema.statistics
                 WHERE table_schema = DATABASE() AND table_name = '{table}' AND seq_in_index = 1 AND index_name <> 'PRIMARY'"
            ),
            &format!(
                r#"SELECT c.name, i."unique" FROM pragma_index_list('{table}') i, pragma_index_info(i.name) c WHERE c.seqno = 0 AND i.origin <> 'pk'"#
            ),
        ])
    }

    /// The declaration of a primary key whose ids the server counts.
    fn counted_key(&self) -> &'static str {
        match self {
            Self::Postgres(_) => "serial PRIMARY KEY",
            Self::MySql(_) => "int AUTO_INCREMENT PRIMARY KEY",
            Self::Sqlite(_) => "INTEGER PRIMARY KEY",
        }
    }

    /// Two tables whose rows refer to each other.
    fn create_circle(&self) {
        let boss = "FOREIGN KEY (boss) REFERENCES staff (id) ON DELETE CASCADE";
        let (inline, later) = match self {
            Self::Sqlite(_) => (format!(", {boss}"), String::new()),
            _ => (String::new(), format!("ALTER TABLE dept ADD {boss};")),
        };
        self.sql(&format!(
            "CREATE TABLE dept (id int PRIMARY KEY, boss int{inline});
             CREATE TABLE staff (id int PRIMARY KEY, dept int, FOREIGN KEY (dept) REFERENCES dept (id)); {later}"
        ));
    }

    fn add_circle(&self, id: u32) {
        self.sql(&format!("INSERT INTO dept VALUES ({id}, NULL); INSERT INTO staff VALUES ({id}, {id}); UPDATE dept SET boss = id"));
    }
}

/// `copy` with `more` arguments, which are split at spaces.
fn copy_command(sandbox: &Sandbox, source: &str, target: &str, more: &str) -> Program {
    sandbox
        .command(["copy", source, target, "--report", "report.json"])
        .args(more.split_whitespace())
}

#[track_caller]
fn copy(sandbox: &Sandbox, source: &str, target: &str, more: &str) -> Run {
    copy_command(sandbox, source, target, more).run()
}

/// Makes a test of a function for each list of databases, which it gets as its arguments.
macro_rules! with_databases {
    ($function:ident: $($test:ident($($database:ident),+)),+ $(,)?) => {
        mod $function {
            $(
                #[test]
                #[ignore = "needs servers; run tests/run"]
                fn $test() {
                    super::$function($(&$crate::migration::Db::$database()),+);
                }
            )+
        }
    };
}
use with_databases;

macro_rules! on_each_server {
    ($function:ident) => {
        $crate::migration::with_databases!($function:
            needs_postgres(postgres), needs_mariadb(mariadb), needs_mysql(mysql), sqlite(sqlite));
    };
}
use on_each_server;

macro_rules! in_every_direction {
    ($function:ident) => {
        $crate::migration::with_databases!($function:
            needs_postgres_to_postgres(postgres, postgres),
            needs_postgres_to_needs_mariadb(postgres, mariadb),
            needs_postgres_to_needs_mysql(postgres, mysql),
            needs_postgres_to_sqlite(postgres, sqlite),
            needs_mariadb_to_needs_postgres(mariadb, postgres),
            needs_mariadb_to_mariadb(mariadb, mariadb),
            needs_mariadb_to_needs_mysql(mariadb, mysql),
            needs_mariadb_to_sqlite(mariadb, sqlite),
            needs_mysql_to_needs_postgres(mysql, postgres),
            needs_mysql_to_needs_mariadb(mysql, mariadb),
            needs_mysql_to_mysql(mysql, mysql),
            needs_mysql_to_sqlite(mysql, sqlite),
            sqlite_to_needs_postgres(sqlite, postgres),
            sqlite_to_needs_mariadb(sqlite, mariadb),
            sqlite_to_needs_mysql(sqlite, mysql),
            sqlite_to_sqlite(sqlite, sqlite),
        );
    };
}
use in_every_direction;
