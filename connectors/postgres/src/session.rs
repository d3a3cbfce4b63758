//! What the core asks of one connection, and the snapshot that several share.

use datax_arrow_engine::{Error, Result};
use datax_arrow_sql::changes::{LogReader, LogRequest};
use datax_arrow_sql::connection::{
    Batching, Connection, Keys, OpenTransactions, Scan, ServerOptions, Sink, SourceColumn, Step,
    TableFacts, Target, TargetSpec,
};

use super::failure::STANDBY_REMEDY;
use super::wire::Wire;
use super::{catalog, literal, log, read, settings, write};

/// The holder of a snapshot has locked all that its tasks read. So a task that waits for a lock
/// stands behind a statement that waits for the holder, and the server cannot see that circle.
const LOCK_TIMEOUT: &str = "30s";

pub(super) struct Session {
    wire: Wire,
    options: ServerOptions,
    pinned: Vec<String>,
    has_joined: bool,
}

impl Session {
    pub fn new(wire: Wire, options: ServerOptions) -> Self {
        Self { wire, options, pinned: Vec::new(), has_joined: false }
    }
}

/// Whether nothing depends on a step until the statement after it.
pub(super) fn can_wait(step: Step) -> bool {
    matches!(step, Step::Begin | Step::Save | Step::Release)
}

impl Connection for Session {
    fn set_timeout(&mut self, timeout: Option<std::time::Duration>) {
        self.wire.set_timeout(timeout);
    }

    fn execute(&mut self, sql: &str) -> Result<()> {
        settings::execute(&mut self.wire, sql)
    }

    fn execute_all(&mut self, statements: &[String]) -> Result<()> {
        if statements.is_empty() { Ok(()) } else { self.execute(&statements.join("\n;")) }
    }

    fn transact(&mut self, step: Step) -> Result<()> {
        let sql = step.statements().join("; ");
        if self.options.compatible_only || !can_wait(step) {
            return self.execute(&sql);
        }
        self.wire.defer(&sql);
        Ok(())
    }

    fn batching(&mut self) -> Option<&mut dyn Batching> {
        (!self.options.compatible_only).then_some(&mut self.wire)
    }

    fn query(&mut self, sql: &str) -> Result<Vec<Vec<Option<String>>>> {
        Ok(self.wire.query(sql)?)
    }

    fn literal(&self, text: &str) -> String {
        literal(text)
    }

    fn describe(&mut self, query: &str) -> Result<Vec<SourceColumn>> {
        Ok(read::describe(&self.wire, query, self.options.compatible_only)?)
    }

    fn scan(&mut self, scan: &Scan<'_>, sink: &mut Sink<'_>) -> Result<()> {
        read::scan(&self.wire, scan, sink).map_err(|failure| match failure.code() {
            Some("55P03") if self.has_joined => Error::new(
                "a statement such as ALTER TABLE is waiting for this job, and blocks its reads",
            )
            .help("run the job again when that statement has finished"),
            _ => failure.into(),
        })
    }

    fn inspect(&mut self, table: &str) -> Result<TableFacts> {
        match self.options.compatible_only {
            true => Ok(TableFacts::default()),
            false => Ok(catalog::facts(&self.wire, table)?),
        }
    }

    fn sample_keys(&mut self, keys: &Keys<'_>, share: f64) -> Result<Vec<String>> {
        let by_pages =
            !self.options.compatible_only && catalog::can_sample(&self.wire, keys.table)?;
        Ok(catalog::sample_keys(&self.wire, keys, share, by_pages)?)
    }

    fn fingerprint(&mut self, table: &str) -> Result<Option<String>> {
        Ok(catalog::fingerprint(&self.wire, table)?)
    }

    fn open_transactions(&mut self) -> Result<OpenTransactions> {
        if self.options.compatible_only || self.wire.version < 10 {
            return Ok(OpenTransactions::Unknown);
        }
        Ok(catalog::open_transactions(&self.wire)?)
    }

    fn last_id(&mut self, table: &str, column: &str) -> Result<Option<i128>> {
        if self.options.compatible_only || self.wire.version < 10 {
            return Ok(None);
        }
        Ok(catalog::last_id(&self.wire, table, column)?)
    }

    fn storage_id(&mut self, table: &str) -> Result<Option<String>> {
        if self.options.compatible_only {
            return Ok(None);
        }
        Ok(catalog::storage_id(&self.wire, table)?)
    }

    /// A transaction holds it, since a pooler would hand a session's lock on to other clients.
    fn try_lock(&mut self, name: u64) -> Result<bool> {
        self.wire.defer("BEGIN ISOLATION LEVEL READ COMMITTED");
        let sql = format!("SELECT pg_try_advisory_xact_lock({})", name >> 1);
        let is_taken = self.wire.rows(&sql)? == [["t"]];
        if !is_taken {
            self.wire.execute("ROLLBACK")?;
        }
        Ok(is_taken)
    }

    fn pin(&mut self, query: &str) {
        self.pinned.push(format!("EXPLAIN {query}"));
    }

    /// A table that is emptied or rewritten looks empty to an older snapshot. Planning a query
    /// locks its tables against that, and under READ COMMITTED the snapshot is taken afterwards.
    fn share_snapshot(&mut self, _: &[&str]) -> Result<String> {
        self.wire.defer("BEGIN ISOLATION LEVEL READ COMMITTED");
        self.pinned.iter().for_each(|sql| self.wire.defer(sql));
        let sql = "SELECT pg_export_snapshot(), pg_is_in_recovery()
            AND current_setting('hot_standby_feedback') = 'off'
            AND current_setting('max_standby_streaming_delay') <> '-1'";
        let row = self.wire.rows(sql)?.pop();
        let [token, may_be_ended] =
            row.ok_or_else(|| Error::new("the server exported no snapshot"))?;
        if may_be_ended == "t" {
            self.wire.job().warn(format!(
                "the standby fails a read that holds up its recovery for too long: {STANDBY_REMEDY}"
            ));
        }
        Ok(token)
    }

    fn join_snapshot(&mut self, token: &str) -> Result<()> {
        self.has_joined = true;
        let sql = format!(
            "BEGIN ISOLATION LEVEL REPEATABLE READ; SET TRANSACTION SNAPSHOT {};
             SELECT set_config('lock_timeout', '{LOCK_TIMEOUT}', true)
             WHERE current_setting('lock_timeout') = '0'",
            literal(token)
        );
        let refusal = match self.wire.execute(&sql) {
            Err(failure) if failure.is_about_the_statement() => Error::from(failure),
            outcome => return Ok(outcome?),
        };
        if self.wire.rows("ROLLBACK; SELECT pg_is_in_recovery()")? == [["t"]] {
            return Err(Error::new(
                "the standby has ended the job's snapshot, as it does in a conflict with recovery",
            )
            .help(STANDBY_REMEDY));
        }
        Err(refusal
            .at("the job's snapshot is gone")
            .help("run the job again; behind a load balancer, set `consistentSnapshot` to false"))
    }

    fn read_log(self: Box<Self>, request: LogRequest) -> Result<Box<dyn LogReader>> {
        Ok(Box::new(log::WalReader::open(self.wire, request)?))
    }

    fn target(&mut self, spec: &TargetSpec<'_>) -> Result<Box<dyn Target + '_>> {
        Ok(Box::new(write::Table::open(&self.wire, spec, self.options)?))
    }
}
