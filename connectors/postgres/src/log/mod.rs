//! Changes, read by logical decoding. A job has one publication and one slot, both of its name.

mod catalog;
mod messages;
mod reader;
mod rows;
mod stream;

use std::time::Duration;

use datax_arrow_engine::changes::LogPosition;
use datax_arrow_engine::{Error, Result, Table, Verdict};
use datax_arrow_sql::changes::{LogDialect, LogSource, LoggedTable, Snapshot};
use datax_arrow_sql::connection::{Connection, try_for_all};
use datax_arrow_sql::schema::{OWN_PREFIX, rows, sql_name};
use serde_json::Value as Json;

use self::catalog::Storage;
pub(super) use self::reader::WalReader;
use crate::protocol::garbled;
use crate::{identifier, literal};

/// It is the first whose partitioned tables can be published as one.
const OLDEST_VERSION: u32 = 13;
const PUBLISHES_ALL: &str = "pubinsert AND pubupdate AND pubdelete AND pubtruncate AND pubviaroot";
const OPTIONS: &str =
    "(publish = 'insert, update, delete, truncate', publish_via_partition_root = true)";

pub(super) struct Wal;

fn parse_lsn(text: &str) -> Result<u64> {
    let half = |digits| u32::from_str_radix(digits, 16).map(u64::from).map_err(|_| garbled());
    let (high, low) = text.split_once('/').ok_or_else(garbled)?;
    Ok(half(high)? << 32 | half(low)?)
}

fn lsn_text(offset: u64) -> String {
    format!("{:X}/{:X}", offset >> 32, offset as u32)
}

fn position(name: &str, offset: u64) -> LogPosition {
    LogPosition { name: name.to_owned(), offset, label: lsn_text(offset), detail: Json::Null }
}

fn row<const N: usize>(connection: &mut dyn Connection, sql: &str) -> Result<[String; N]> {
    rows(connection, sql)?.pop().ok_or_else(garbled)
}

fn only(tables: impl Iterator<Item = impl AsRef<str>>) -> String {
    Vec::from_iter(tables.map(|table| format!("ONLY {}", table.as_ref()))).join(", ")
}

/// The tables that the job's publication lacks, as SQL.
fn unpublished(source: &LogSource<'_>) -> Vec<(String, u32)> {
    let missing =
        source.tables.iter().filter(|table| catalog::subscription(table, source.name).is_none());
    missing.map(|table| (sql_name(&table.name, '"'), Storage::of(table).oid)).collect()
}

/// The server may not have noticed that a run has gone.
fn end_other_reader(connection: &mut dyn Connection, name: &str) -> Result<()> {
    let sql = format!(
        "SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE slot_name = {} AND active",
        literal(name)
    );
    for _ in 0..100 {
        if connection.query(&sql)?.is_empty() {
            return Ok(());
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    Err(Error::transient(format!("another session is reading the slot {name}")))
}

fn drop_slot(connection: &mut dyn Connection, name: &str) -> Result<()> {
    end_other_reader(connection, name)?;
    let name = literal(name);
    connection.execute(&format!("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = {name}"))
}

/// The publication has to be older than the slot, which goes by the catalogue as it was at each change.
fn publish(source: &mut LogSource<'_>) -> Result<()> {
    let (publication, missing) = (identifier(source.name), unpublished(source));
    let sql = format!(
        "SELECT {PUBLISHES_ALL}, prrelid FROM pg_publication p LEFT JOIN pg_publication_rel ON prpubid = p.oid WHERE pubname = {}",
        literal(source.name)
    );
    let members = rows::<2>(source.connection, &sql)?;
    let is_new = |oid: u32| members.iter().all(|[_, member]| member.parse() != Ok(oid));
    let new = only(missing.iter().filter(|(_, oid)| is_new(*oid)).map(|(name, _)| name));
    let Some([publishes_all, _]) = members.first() else {
        return source
            .connection
            .execute(&format!("CREATE PUBLICATION {publication} FOR TABLE {new} WITH {OPTIONS}"));
    };
    if publishes_all != "t" {
        source.connection.execute(&format!("ALTER PUBLICATION {publication} SET {OPTIONS}"))?;
    }
    if new.is_empty() {
        return Ok(());
    }
    source.connection.execute(&format!("ALTER PUBLICATION {publication} ADD TABLE {new}"))
}

impl LogDialect for Wal {
    fn logs_definitions(&self) -> bool {
        false
    }

    /// Only a commit makes sure that the log is flushed, and so sent, up to where it is now.
    fn end(&self, connection: &mut dyn Connection) -> Result<u64> {
        let sql = "SELECT pg_current_wal_insert_lsn(),
            CASE WHEN pg_current_wal_flush_lsn() < pg_current_wal_insert_lsn() THEN txid_current() END";
        let [end, _] = row(connection, sql)?;
        parse_lsn(&end)
    }

    fn describe(
        &self,
        connection: &mut dyn Connection,
        tables: &[Table],
    ) -> Result<Vec<LoggedTable>> {
        let [version] = row(connection, "SHOW server_version_num")?;
        let version = version.parse::<u32>().map_err(|_| garbled())? / 10_000;
        if version < OLDEST_VERSION {
            return Err(Error::new(format!(
                "changes are read from PostgreSQL {OLDEST_VERSION} on, and this is {version}"
            ))
            .help("use `incremental`, or upgrade the server"));
        }
        try_for_all(connection, tables, |connection, table| {
            catalog::describe(connection, table, version)
        })
    }

    fn unmet_needs(&self, source: &mut LogSource<'_>) -> Result<Vec<String>> {
        let (name, missing) = (literal(source.name), unpublished(source));
        let sql = format!(
            "SELECT current_setting('wal_level'), pg_is_in_recovery(), quote_ident(current_user),
                 (SELECT bool_or(rolsuper OR rolreplication) FROM pg_roles WHERE rolname = current_user)
                     OR EXISTS (SELECT FROM pg_roles WHERE rolname = 'rds_replication' AND pg_has_role(oid, 'MEMBER')),
                 current_setting('max_replication_slots')::int - (SELECT count(*) FROM pg_replication_slots WHERE slot_name <> {name}),
                 current_setting('max_replication_slots')::int + 4, current_setting('max_wal_senders'),
                 EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = {name}), current_setting('max_slot_wal_keep_size'),
                 EXISTS (SELECT FROM pg_publication WHERE pubname = {name}) OR has_database_privilege(current_database(), 'CREATE'),
                 quote_ident(current_database()), current_setting('synchronous_standby_names') LIKE '%*%'"
        );
        let [
            level,
            is_standby,
            user,
            may_replicate,
            room,
            more,
            senders,
            has_slot,
            kept,
            may_create,
            database,
            takes_any,
        ] = row(source.connection, &sql)?;
        let oids = Vec::from_iter(missing.iter().map(|(_, oid)| oid.to_string())).join(",");
        let sql = format!(
            "SELECT oid::regclass FROM pg_class WHERE oid = ANY ('{{{oids}}}') AND NOT pg_has_role(relowner, 'USAGE')"
        );
        let foreign = rows::<1>(source.connection, &sql)?.concat();
        let restart = "and restart the server";
        let by_another = format!(
            "have a superuser run CREATE PUBLICATION {} FOR TABLE {} WITH {OPTIONS}",
            source.name,
            only(source.tables.iter().map(|table| sql_name(&table.name, '"')))
        );
        let needs = [
            (level != "logical", format!("`wal_level` is {level}: ALTER SYSTEM SET wal_level = logical, {restart}")),
            (is_standby == "t", "the server is a standby: read the primary".to_owned()),
            (may_replicate != "t", format!("{user} may not read the log: ALTER ROLE {user} REPLICATION")),
            (room == "0", format!("no replication slot is free: ALTER SYSTEM SET max_replication_slots = {more}, {restart}")),
            (senders == "0", format!("`max_wal_senders` is 0: ALTER SYSTEM SET max_wal_senders = 10, {restart}")),
            (takes_any == "t", "commits would wait for this job: name the standbys in `synchronous_standby_names`, in place of `*`".to_owned()),
            (
                may_create != "t" && foreign.is_empty(),
                format!("{user} may not create a publication: GRANT CREATE ON DATABASE {database} TO {user}"),
            ),
            (!foreign.is_empty(), format!("only its owner may publish {}: log in as the owner, or {by_another}", foreign.join(", "))),
        ];
        let needs: Vec<String> =
            needs.into_iter().filter_map(|(is_unmet, need)| is_unmet.then_some(need)).collect();
        if has_slot != "t" && kept == "-1" && needs.is_empty() {
            source.job.warn(
                "the source will keep its WAL between runs, without a limit: set `max_slot_wal_keep_size` \
                 there, and end the job with `--cutover` or `--release`",
            );
        }
        Ok(needs)
    }

    fn compare(
        &self,
        source: &mut LogSource<'_>,
        then: &LoggedTable,
        now: &LoggedTable,
    ) -> Result<Option<Verdict>> {
        catalog::compare(source, then, now)
    }

    fn loss_of(
        &self,
        source: &mut LogSource<'_>,
        position: &LogPosition,
    ) -> Result<Option<String>> {
        let (name, lsn) = (&position.name, literal(&lsn_text(position.offset)));
        let sql = format!(
            "SELECT CASE WHEN wal_status = 'lost' THEN 'has fallen further behind than `max_slot_wal_keep_size`'
                 WHEN coalesce(confirmed_flush_lsn > {lsn}, true) THEN 'has moved on, so the target may have been restored'
                 WHEN pg_current_wal_insert_lsn() < {lsn} THEN 'is in a server that has gone back in time' END
             FROM pg_replication_slots WHERE slot_name = {} AND database = current_database()",
            literal(name)
        );
        let [fate] = rows(source.connection, &sql)?.pop().unwrap_or_else(|| ["is gone".to_owned()]);
        Ok((!fate.is_empty()).then(|| format!("the slot {name} {fate}")))
    }

    fn leave_others(&self, source: &mut LogSource<'_>) -> Result<()> {
        let fit = source.tables.iter().filter(|table| table.faults.is_empty());
        let sql = format!(
            "SELECT prrelid::regclass FROM pg_publication_rel JOIN pg_publication p ON prpubid = p.oid
             WHERE pubname = {} AND prrelid <> ALL ('{{{}}}')",
            literal(source.name),
            Vec::from_iter(fit.map(|table| Storage::of(table).oid.to_string())).join(",")
        );
        let others = only(rows::<1>(source.connection, &sql)?.concat().iter());
        if others.is_empty() {
            return Ok(());
        }
        source
            .connection
            .execute(&format!("ALTER PUBLICATION {} DROP TABLE {others}", identifier(source.name)))
    }

    /// Only a new slot gives a snapshot that joins the log. So a later load makes one that ends with its connection.
    fn snapshot(&self, source: &mut LogSource<'_>, starts_afresh: bool) -> Result<Snapshot> {
        publish(source)?;
        let mut log = source.database.connect_to_log(source.job)?;
        let slot = if starts_afresh {
            drop_slot(source.connection, source.name)?;
            identifier(source.name)
        } else {
            let [process] = row(log.as_mut(), "SELECT pg_backend_pid()")?;
            format!("{} TEMPORARY", identifier(&format!("{}_{process}", source.name)))
        };
        let mut holder = source.database.connect(source.job)?;
        tracing::info!("waiting for the source's open transactions, to take a snapshot");
        let [_, start, token] = row(
            log.as_mut(),
            &format!("CREATE_REPLICATION_SLOT {slot} LOGICAL pgoutput EXPORT_SNAPSHOT"),
        )?;
        // That token ends with the next command of the slot's connection. Planning a query locks its tables.
        holder.join_snapshot(&token)?;
        let plan =
            |table: &LoggedTable| format!("EXPLAIN SELECT 1 FROM {}", sql_name(&table.name, '"'));
        holder.execute_all(&Vec::from_iter(source.tables.iter().map(plan)))?;
        let [token] = row(holder.as_mut(), "SELECT pg_export_snapshot()")?;
        Ok(Snapshot {
            position: position(source.name, parse_lsn(&start)?),
            token: Some(token),
            connections: vec![holder],
        })
    }

    fn retained_bytes(&self, connection: &mut dyn Connection, name: &str) -> Result<Option<u64>> {
        let name = literal(name);
        let sql = format!(
            "SELECT pg_current_wal_lsn() - restart_lsn FROM pg_replication_slots WHERE slot_name = {name}"
        );
        Ok(rows(connection, &sql)?.pop().and_then(|[bytes]| bytes.parse().ok()))
    }

    /// A publication that another user has made for the job stays theirs.
    fn release(&self, connection: &mut dyn Connection, name: &str) -> Result<()> {
        drop_slot(connection, name)?;
        let sql = format!(
            "SELECT slot_name FROM pg_replication_slots
             WHERE database = current_database() AND starts_with(slot_name::text, '{OWN_PREFIX}')"
        );
        for [other] in rows(connection, &sql)? {
            tracing::warn!(
                "the slot {other} stays, since it belongs to a job with another source or target"
            );
        }
        let sql = format!(
            "SELECT 1 FROM pg_publication WHERE pubname = {} AND pg_has_role(pubowner, 'USAGE')",
            literal(name)
        );
        if connection.query(&sql)?.is_empty() {
            return Ok(());
        }
        connection.execute(&format!("DROP PUBLICATION {}", identifier(name)))
    }
}
