//! A session as the core uses it: statements, scans and what the catalogue says.

use chrono::Utc;
use datax_arrow_engine::{Error, ErrorKind, JobContext, Result};
use datax_arrow_sql::changes::{LogReader, LogRequest};
use datax_arrow_sql::connection::{
    Batching, Connection, Keys, OpenTransactions, Scan, Server, Sink, SourceColumn, TableColumn,
    TableFacts, Target, TargetSpec, try_for_all,
};
use datax_arrow_sql::schema::parse_name;

use super::login;
use super::session::{Session, literal};
use super::settings::Settings;
use super::{catalog, log, scan, target, types};

/// The seconds that writers may be held up by a lock that we are waiting for.
const LOCK_TIMEOUT: u32 = 10;

impl Connection for Session {
    fn execute(&mut self, sql: &str) -> Result<()> {
        self.restore_names()?;
        self.job_sets_sql_mode |= sql.to_ascii_lowercase().contains("sql_mode");
        self.may_have_other_names = true;
        self.client.run(sql).map(drop)
    }

    fn batching(&mut self) -> Option<&mut dyn Batching> {
        (!self.options.compatible_only).then_some(self)
    }

    fn set_timeout(&mut self, timeout: Option<std::time::Duration>) {
        self.client.wire.socket.set_timeout(timeout);
    }

    fn query(&mut self, sql: &str) -> Result<Vec<Vec<Option<String>>>> {
        self.restore_names()?;
        Ok(self.client.list(sql)?.rows)
    }

    fn literal(&self, text: &str) -> String {
        literal(text)
    }

    /// MariaDB keeps `_utf8mb4 x'5c'` as a quoted backslash that it forgets to escape.
    fn stored_literal(&self, text: &str) -> String {
        let literal = literal(text);
        match literal.strip_prefix("_utf8mb4 ") {
            Some(hex) => format!("(CONVERT({hex} USING utf8mb4))"),
            None => literal,
        }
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

    fn table_columns(&mut self, table: &str) -> Result<Vec<TableColumn>> {
        self.restore_names()?;
        if !self.options.writes {
            catalog::check_sees_all_columns(self, table)?;
        }
        Ok(catalog::columns(self, table)?.into_iter().map(|shown| shown.column).collect())
    }

    fn fingerprint(&mut self, table: &str) -> Result<Option<String>> {
        let listing = self.client.try_list(&format!("CHECKSUM TABLE {table}"))?.unwrap_or_default();
        Ok(listing.get(0, "Checksum").map(str::to_owned))
    }

    /// It takes the privilege `PROCESS`, and a replica sees nothing of the primary's.
    fn open_transactions(&mut self) -> Result<OpenTransactions> {
        let sql = "SELECT @@read_only AS is_replica, \
            MAX(TIMESTAMPDIFF(SECOND, trx_started, CONVERT_TZ(NOW(), @@time_zone, 'SYSTEM'))) AS age \
            FROM information_schema.innodb_trx WHERE trx_mysql_thread_id <> CONNECTION_ID()";
        let listing = self.client.try_list(sql)?.unwrap_or_default();
        if !matches!(listing.get(0, "is_replica"), Some("0" | "OFF")) {
            return Ok(OpenTransactions::Unknown);
        }
        Ok(match listing.get(0, "age").map(str::parse::<u64>) {
            None => OpenTransactions::None,
            Some(Ok(seconds)) => {
                OpenTransactions::Since(std::time::Duration::from_secs(seconds + 1))
            }
            Some(Err(_)) => OpenTransactions::Unknown,
        })
    }

    /// Unlike `information_schema`, the table's definition is not cached.
    fn last_id(&mut self, table: &str, column: &str) -> Result<Option<i128>> {
        let listing =
            self.client.try_list(&format!("SHOW CREATE TABLE {table}"))?.unwrap_or_default();
        let definition = listing.get(0, "Create Table").unwrap_or_default().to_lowercase();
        let start = format!("`{}` ", column.trim_matches(['`', '"']).to_lowercase());
        let is_counted =
            |line: &str| line.trim_start().starts_with(&start) && line.contains(" auto_increment");
        let options = definition.rsplit_once("\n)").map_or("", |(_, options)| options);
        let next = options
            .split(' ')
            .find_map(|it| it.strip_prefix("auto_increment=")?.parse::<i128>().ok());
        Ok(next.filter(|_| definition.lines().any(is_counted)).map(|next| next - 1))
    }

    /// Galera has no such locks, and there a job runs without.
    fn try_lock(&mut self, name: u64) -> Result<bool> {
        let sql = format!("SELECT GET_LOCK('datax_arrow_{name:016x}', 0) AS is_taken");
        Ok(self.client.try_list(&sql)?.unwrap_or_default().get(0, "is_taken") != Some("0"))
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
        let facts = try_for_all(self, tables, |connection, table| connection.inspect(table))?;
        for (table, facts) in tables.iter().zip(facts) {
            if facts.lacks_snapshots {
                self.job.warn(format!(
                    "{table} is read whole at a moment of its own: its engine has no snapshots"
                ));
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
            "SET autocommit = 0, innodb_table_locks = 1, lock_wait_timeout = {LOCK_TIMEOUT}, \
             innodb_lock_wait_timeout = {LOCK_TIMEOUT}"
        ))?;
        self.client.run(&lock).map(|_| String::new()).map_err(|error| match error.kind() {
            ErrorKind::Conflict => {
                Error::new(format!("a long write kept the tables busy for {LOCK_TIMEOUT} s"))
                    .help("run the job at a quieter time")
            }
            _ => error.at("cannot lock the tables for a snapshot"),
        })
    }

    fn join_snapshot(&mut self, _: &str) -> Result<()> {
        self.is_in_snapshot = true;
        self.client.run("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ")?;
        self.client.run("START TRANSACTION WITH CONSISTENT SNAPSHOT").map(drop)
    }

    fn read_log(self: Box<Self>, request: LogRequest) -> Result<Box<dyn LogReader>> {
        Ok(Box::new(log::BinlogReader::open(*self, request)?))
    }

    fn target(&mut self, spec: &TargetSpec<'_>) -> Result<Box<dyn Target + '_>> {
        Ok(Box::new(target::Table::open(self, spec)?))
    }
}

impl Server for Settings {
    fn connect(&self, job: &JobContext) -> Result<Box<dyn Connection>> {
        Ok(Box::new(Session::start(login::connect(self, job)?, self, job)?))
    }
}
