//! One connection, and the state of its session that the rest relies on.

use chrono::Utc;
use datax_arrow_engine::{Error, ErrorKind, JobContext, Result};
use mysql_common::packets::Column;

use super::client::Client;
use super::encode::push_hex;
use super::error::{CANNOT_PREPARE, DUPLICATE_NAME};
use super::settings::Settings;
use super::zone::Pinned;
use super::{catalog, scan, target, types};
use crate::dialect::{
    Connection, Keys, Scan, ServerOptions, Sink, SourceColumn, TableFacts, Target, TargetSpec,
    quoted,
};
use crate::schema::parse_name;

/// The seconds that writers may be held up by a lock that we are waiting for.
const LOCK_PATIENCE: u32 = 10;

/// Each is tried by itself, since few servers know them all. The number is the largest that all
/// platforms take. MariaDB passes over comments for MySQL 5.7, and MySQL over those with an M; the
/// variable only starts their list.
const LIFT_TIMEOUTS: [&str; 2] = [
    "SET net_write_timeout = 2147483, net_read_timeout = 2147483, wait_timeout = 2147483",
    "SET @datax_arrow = 0 /*!50708 , max_execution_time = 0 */ \
     /*M!100300 , max_statement_time = 0, idle_transaction_timeout = 0, \
     idle_readonly_transaction_timeout = 0, idle_write_transaction_timeout = 0 */",
];

/// Three days, for Doris and StarRocks, and for OceanBase.
const LIFT_OTHER_TIMEOUTS: [&str; 2] = [
    "SET query_timeout = 259200",
    "SET ob_query_timeout = 259200000000, ob_trx_timeout = 259200000000",
];

pub(super) struct Session {
    pub client: Client,
    pub options: ServerOptions,
    pub job: JobContext,
    /// False once the server has refused it.
    pub may_load_data: bool,
    pub job_sets_sql_mode: bool,
    pub pinned: Option<Pinned>,
    /// Whether a statement of the job's may have changed the character set.
    may_have_other_names: bool,
}

impl Session {
    pub fn start(client: Client, settings: &Settings, job: &JobContext) -> Result<Self> {
        let mut session = Self {
            client,
            options: settings.options,
            job: job.clone(),
            may_load_data: settings.may_load_data,
            job_sets_sql_mode: false,
            pinned: None,
            may_have_other_names: false,
        };
        // A server may ignore the handshake's character set, or have `init_connect` change it.
        session.client.run("SET NAMES utf8mb4")?;
        session.client.run("SET autocommit = 1")?;
        let ServerOptions { keep_server_timeouts, compatible_only, .. } = settings.options;
        // Left as it is, it would silently cut results short.
        session.attempt("SET sql_select_limit = 18446744073709551615")?;
        if !keep_server_timeouts {
            let others = LIFT_OTHER_TIMEOUTS.iter().filter(|_| compatible_only);
            LIFT_TIMEOUTS.iter().chain(others).try_for_each(|sql| session.attempt(sql))?;
        }
        if let Some(zone) = &settings.zone {
            let sql = format!("SET time_zone = {}", literal(zone));
            session.client.run(&sql).map_err(|error| error.at("connectionTimeZone"))?;
        }
        if let Some(variables) = settings.url.property("sessionVariables") {
            let sql = format!("SET {}", variables.replace(';', "; SET "));
            session.execute(&sql).map_err(|error| error.at("sessionVariables"))?;
        }
        Ok(session)
    }

    /// Runs a statement that we can do without.
    pub fn attempt(&mut self, sql: &str) -> Result<()> {
        self.client.try_run(sql.as_bytes()).map(drop)
    }

    /// Makes sure that text travels as UTF-8, whatever `session` has set.
    pub fn restore_names(&mut self) -> Result<()> {
        if std::mem::take(&mut self.may_have_other_names) {
            let names = self.client.row::<3>(
                "SELECT @@character_set_client, @@character_set_connection, @@character_set_results",
            )?;
            if names != ["utf8mb4"; 3] {
                self.client.run("SET NAMES utf8mb4")?;
            }
        }
        Ok(())
    }

    /// The columns of a query, without running it.
    pub fn columns_of(&mut self, query: &str) -> Result<Vec<Column>> {
        self.restore_names()?;
        if !self.options.compatible_only {
            match self.client.examine(query)? {
                Err(objection) if CANNOT_PREPARE.contains(&objection.code) => {}
                columns => return Ok(columns?),
            }
        }
        let listing = match self.client.try_list(&format!("SELECT * FROM ({query}\n) q LIMIT 0"))? {
            Err(objection) if objection.code == DUPLICATE_NAME => {
                self.client.list(&format!("({query}\n) LIMIT 0"))?
            }
            listing => listing?,
        };
        Ok(listing.columns)
    }
}

impl Connection for Session {
    fn execute(&mut self, sql: &str) -> Result<()> {
        self.restore_names()?;
        self.job_sets_sql_mode |= sql.to_ascii_lowercase().contains("sql_mode");
        self.may_have_other_names = true;
        self.client.run(sql).map(drop)
    }

    fn set_patience(&mut self, patience: Option<std::time::Duration>) {
        self.client.wire.set_patience(patience);
    }

    fn query(&mut self, sql: &str) -> Result<Vec<Vec<Option<String>>>> {
        self.restore_names()?;
        Ok(self.client.list(sql)?.rows)
    }

    fn literal(&self, text: &str) -> String {
        literal(text)
    }

    /// `IS NULL` also finds the zero dates of a `NOT NULL` column, which are in a range already.
    fn is_null(&self, column: &str) -> String {
        format!("{column} <=> NULL")
    }

    fn check_replica(&mut self) -> Result<()> {
        let status = match self.client.try_list("SHOW REPLICA STATUS")? {
            Ok(status) => status,
            Err(_) => self.client.list("SHOW SLAVE STATUS")?,
        };
        let now = self.job.conventions().zone().to_wall_clock(Utc::now().timestamp_micros());
        let since_midnight = now.unwrap_or_default() / 1_000_000 % 86_400;
        for row in 0..status.rows.len() {
            let get = |names: [&str; 2]| names.iter().find_map(|name| status.get(row, name));
            let threads = [
                get(["Replica_IO_Running", "Slave_IO_Running"]),
                get(["Replica_SQL_Running", "Slave_SQL_Running"]),
            ];
            let lag = get(["Seconds_Behind_Source", "Seconds_Behind_Master"]);
            let cause = match lag.and_then(|lag| lag.parse::<i64>().ok()) {
                _ if threads != [Some("Yes"); 2] => "the replica has stopped".to_owned(),
                Some(lag) if lag <= since_midnight => continue,
                _ => format!("the replica is {} s behind, before midnight", lag.unwrap_or("?")),
            };
            return Err(Error::new(cause).help("wait for it, or list another server in `jdbcUrl`"));
        }
        Ok(())
    }

    fn describe(&mut self, query: &str) -> Result<Vec<SourceColumn>> {
        Ok(self.columns_of(query)?.iter().map(types::source_column).collect())
    }

    fn scan(&mut self, scan: &Scan<'_>, sink: &mut Sink<'_>) -> Result<()> {
        scan::run(self, scan, sink)
    }

    fn inspect(&mut self, table: &str) -> Result<TableFacts> {
        catalog::inspect(self, table)
    }

    fn sample_keys(&mut self, keys: &Keys<'_>, share: f64) -> Result<Vec<String>> {
        catalog::sample_keys(self, keys, share)
    }

    fn estimate_rows(&mut self, table: &str, condition: &str) -> Result<Option<u64>> {
        catalog::estimate_rows(self, table, condition)
    }

    fn share_snapshot(&mut self, tables: &[&str]) -> Result<String> {
        if self.options.compatible_only {
            return Err(Error::new("this server cannot share a snapshot").help("use one channel"));
        }
        let mut locks = Vec::new();
        for table in tables {
            if catalog::storage(self, table)?.is_some_and(|it| it.has_transactions == Some(false)) {
                self.job.warn(format!("{table} has no snapshots: its engine lacks transactions"));
            }
            locks.push(parse_name(table, false).map(|_| format!("{table} READ")));
        }
        locks.sort();
        locks.dedup();
        let lock = match locks.into_iter().collect::<Option<Vec<_>>>() {
            Some(locks) if !locks.is_empty() => format!("LOCK TABLES {}", locks.join(", ")),
            _ => "FLUSH TABLES WITH READ LOCK".to_owned(),
        };
        // With autocommit, InnoDB would not wait for the transactions that have already written.
        self.client.run(&format!(
            "SET autocommit = 0, innodb_table_locks = 1, lock_wait_timeout = {LOCK_PATIENCE}, \
             innodb_lock_wait_timeout = {LOCK_PATIENCE}"
        ))?;
        self.client.run(&lock).map(|_| String::new()).map_err(|error| match error.kind() {
            ErrorKind::Conflict => {
                Error::new(format!("a long write kept the tables busy for {LOCK_PATIENCE} s"))
                    .help("run the job at a quieter time")
            }
            _ => error.at("cannot lock the tables for a snapshot"),
        })
    }

    fn join_snapshot(&mut self, _: &str) -> Result<()> {
        self.client.run("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ")?;
        self.client.run("START TRANSACTION WITH CONSISTENT SNAPSHOT").map(drop)
    }

    fn target(&mut self, spec: &TargetSpec<'_>) -> Result<Box<dyn Target + '_>> {
        Ok(Box::new(target::Table::open(self, spec)?))
    }
}

/// Means the same under every `sql_mode`.
pub(super) fn literal(text: &str) -> String {
    if !text.contains(['\\', '\0']) {
        return quoted(text, '\'');
    }
    let mut hex = Vec::new();
    push_hex(&mut hex, text.as_bytes());
    format!("_utf8mb4 x'{}'", String::from_utf8_lossy(&hex))
}
