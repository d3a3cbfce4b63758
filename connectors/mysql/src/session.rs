//! One connection, and the state of its session that the rest relies on.

use datax_arrow_engine::{JobContext, Result};
use datax_arrow_sql::connection::{Connection, ServerOptions};
use datax_arrow_sql::schema::quoted;
use mysql_common::packets::Column;

use super::client::Client;
use super::encode::push_hex;
use super::error::{CANNOT_PREPARE, DUPLICATE_NAME};
use super::settings::Settings;

/// The greeting would not do, since a proxy has its own.
const VERSION: &str = "SELECT version()";

/// Each is tried by itself, since few servers know them all. The number is the largest that all
/// platforms take. MariaDB passes over comments for MySQL 5.7, and MySQL over those with an M; the
/// variable only starts their list.
const LIFT_TIMEOUTS: [&str; 2] = [
    "SET net_write_timeout = 2147483, net_read_timeout = 2147483, wait_timeout = 2147483",
    "SET @datax_arrow = 0 /*!50708 , max_execution_time = 0 */ \
     /*M!100300 , max_statement_time = 0, idle_transaction_timeout = 0, \
     idle_readonly_transaction_timeout = 0, idle_write_transaction_timeout = 0 */",
];

/// MySQL 8 would hide the keys that it adds, and give sizes from a cache that is up to a day old.
const SHOW_CATALOGUE_AS_IT_IS: [&str; 2] = [
    "SET @datax_arrow = 0 /*!80030 , show_gipk_in_create_table_and_information_schema = ON */",
    "SET @datax_arrow = 0 /*!80003 , information_schema_stats_expiry = 0 */",
];

/// It fails, or gives no row, on a server that is in no replication group.
pub(super) const GROUP_LIMIT: &str = "SELECT @@group_replication_transaction_size_limit AS n \
    FROM DUAL WHERE @@group_replication_group_name <> ''";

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
    pub is_in_snapshot: bool,
    /// Whether a statement of the job's may have changed the character set.
    pub may_have_other_names: bool,
    /// False where the server is known to have no Group Replication.
    may_be_in_group: bool,
}

/// The session's zone, held at the offset that it has now.
#[derive(Clone)]
pub(super) struct Pinned {
    /// The zone as it was, as a literal.
    pub original: String,
    /// The microseconds that it is ahead of UTC.
    pub offset: i64,
    /// Whether its clocks change in the course of this year.
    pub has_seasons: bool,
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
            is_in_snapshot: false,
            may_have_other_names: false,
            may_be_in_group: !settings.options.compatible_only,
        };
        session.set_up()?;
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

    fn set_up(&mut self) -> Result<()> {
        let ServerOptions { keep_server_timeouts, compatible_only, .. } = self.options;
        // A server may ignore the handshake's character set, or have `init_connect` change it.
        let needed = ["SET NAMES utf8mb4", "SET autocommit = 1"];
        // Left as it is, it would silently cut results short.
        let mut wished = vec!["SET sql_select_limit = 18446744073709551615"];
        if !compatible_only {
            wished.extend(SHOW_CATALOGUE_AS_IT_IS);
        }
        if !keep_server_timeouts {
            wished.extend(LIFT_TIMEOUTS);
            wished.extend(LIFT_OTHER_TIMEOUTS.iter().filter(|_| compatible_only));
        }
        let all = [&[VERSION][..], &needed, &wished].concat().join("; ");
        if !compatible_only && self.learn_version(&all)? {
            return Ok(());
        }
        self.learn_version(VERSION)?;
        for sql in needed {
            self.client.run(sql)?;
        }
        wished.into_iter().try_for_each(|sql| self.attempt(sql))
    }

    /// Runs statements that start with [`VERSION`], and tells whether the server took them all.
    fn learn_version(&mut self, sql: &str) -> Result<bool> {
        let Ok(listing) = self.client.try_list(sql)? else { return Ok(false) };
        let mut values = listing.rows.iter().flatten().flatten();
        self.client.is_oceanbase = values.any(|version| version.contains("OceanBase"));
        // There, `LOAD DATA` commits the transaction that it is a part of.
        self.may_load_data &= !self.client.is_oceanbase;
        Ok(true)
    }

    /// The most bytes of a transaction, or 0 for no limit, if the server has Group Replication.
    pub fn group_transaction_limit(&mut self) -> Result<Option<usize>> {
        if !self.may_be_in_group {
            return Ok(None);
        }
        let listing = self.client.try_list(GROUP_LIMIT)?.unwrap_or_default();
        let limit = listing.get(0, "n").and_then(|bytes| bytes.parse().ok());
        self.may_be_in_group = limit.is_some();
        Ok(limit)
    }

    /// Runs a statement that we can do without.
    pub fn attempt(&mut self, sql: &str) -> Result<()> {
        self.client.try_run(sql.as_bytes()).map(drop)
    }

    /// Makes sure that text travels as UTF-8, whatever `session` has set.
    pub fn restore_names(&mut self) -> Result<()> {
        if self.may_have_other_names {
            let names = self.client.row::<3>(
                "SELECT @@character_set_client, @@character_set_connection, @@character_set_results",
            )?;
            if names != ["utf8mb4"; 3] {
                self.client.run("SET NAMES utf8mb4")?;
            }
            self.may_have_other_names = false;
        }
        Ok(())
    }

    /// The columns of a query, without running it.
    pub fn columns_of(&mut self, query: &str) -> Result<Vec<Column>> {
        self.restore_names()?;
        if !self.options.compatible_only {
            match self.client.examine(query)? {
                Err(server_error) if CANNOT_PREPARE.contains(&server_error.code) => {}
                columns => return Ok(columns?),
            }
        }
        let listing = match self.client.try_list(&format!("SELECT * FROM ({query}\n) q LIMIT 0"))? {
            Err(server_error) if server_error.code == DUPLICATE_NAME => {
                self.client.list(&format!("({query}\n) LIMIT 0"))?
            }
            listing => listing?,
        };
        Ok(listing.columns)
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
