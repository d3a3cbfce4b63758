//! The reader's side of a job with `changes`: its tables as the log has them, and the snapshot that joins it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use arrow::datatypes::SchemaRef;
use datax_arrow_engine::changes::{CaptureMode, LogPosition};
use datax_arrow_engine::{
    Capture, ChangeLog, ChangeSource, Error, JobContext, LogStart, LoggedColumns, Result, Table,
    Verdict, Wants,
};
use serde::Deserialize;
use serde_json::Value as Json;

use super::log::Log;
use super::params::Params;
use super::selection::Selection;
use super::source::View;
use super::{Session, SqlReader};
use crate::changes::{Cascades, LogDialect, LogRequest, LogScan, LogSource, LoggedTable};
use crate::connection::Connection;
use crate::database::lock;
use crate::products::Product;
use crate::schema::{Relation, sql_name};

/// What the readers of a job with `changes` share.
pub(super) struct Captured {
    pub log: &'static dyn LogDialect,
    /// The table, unless the job has `tables`.
    only: Option<Table>,
    /// As they were when they were first asked for.
    tables: Mutex<Option<Arc<[LoggedTable]>>>,
    /// How the reader of each of many tables, or of the only one, gives its rows.
    deliveries: Mutex<HashMap<Option<Table>, (String, SchemaRef, Wants)>>,
    pub view: OnceLock<View>,
}

impl Captured {
    /// `None` if the job has no `changes`.
    pub fn new(
        product: &Product,
        params: &Params,
        selections: &[Selection],
    ) -> Result<Option<Self>> {
        if params.changes.mode().is_none() {
            return Ok(None);
        }
        let dialect = product.dialect;
        let log = dialect.log.filter(|_| product.has_catalog()).ok_or_else(|| {
            Error::new(format!("the log of {} cannot be read", product.title))
                .key("changes")
                .help("use `incremental`; only PostgreSQL, MySQL and MariaDB have `changes`")
        })?;
        let is_column = |entry: &String| {
            let is_constant = entry.trim().starts_with(|c: char| c.is_ascii_digit())
                || entry.contains("_source_");
            entry.trim() == "*" || ((dialect.parse_name)(entry).is_some() && !is_constant)
        };
        let unfit = [
            ("where", params.filter.is_some(), "filter with the transformer `sql`"),
            (
                "column",
                !params.column.iter().all(is_column),
                "list only names, and compute with the transformer `sql`",
            ),
            ("incremental", params.incremental.is_some(), "leave it out"),
            (
                "visibleRowsOnly",
                params.visible_rows_only,
                "leave it out, since the log has all rows",
            ),
            ("mandatoryEncoding", params.encoding()?.is_some(), "leave it out"),
            ("internalTables", params.internal_tables, "leave it out"),
        ];
        if let Some((key, _, remedy)) = unfit.into_iter().find(|(_, is_set, _)| *is_set) {
            return Err(Error::new("the server does not apply it to its log of `changes`")
                .key(key)
                .help(remedy));
        }
        let name = |selection: &Selection| (dialect.parse_name)(selection.table.as_deref()?);
        let only = match selections {
            [] => None,
            [only] if let Some(name) = name(only) => Some(name),
            _ => {
                return Err(Error::new(
                    "`changes` are those of one table, or of the `tables` of one database",
                )
                .key("connection")
                .help("name one in `table`, or give `tables` beside `connection`"));
            }
        };
        Ok(Some(Self {
            log,
            only,
            tables: Mutex::default(),
            deliveries: Mutex::default(),
            view: OnceLock::new(),
        }))
    }
}

impl Session {
    pub(super) fn captured(&self) -> Result<&Captured> {
        self.captured.as_ref().ok_or_else(|| Error::new("the job has no `changes`"))
    }

    /// The job's tables as they are now.
    pub(super) fn describe(&self, connection: &mut dyn Connection) -> Result<Vec<LoggedTable>> {
        let (captured, catalog) = (self.captured()?, self.dialect.catalog()?);
        let names = match (&captured.only, self.group.get()) {
            (Some(only), _) => match catalog.find(connection, only)? {
                Some(found) if found.kind != Relation::PARENT => vec![found.table],
                Some(_) => {
                    return Err(Error::new(format!("other tables inherit from {only}"))
                        .help("follow them all, with `tables` (`--tables`)"));
                }
                None => {
                    return Err(
                        Error::new(format!("there is no table {only}")).help("check its name")
                    );
                }
            },
            (None, group) => group.map(|group| group.listed.clone()).unwrap_or_default(),
        };
        let mut tables = captured.log.describe(connection, &names)?;
        for (at, table) in tables.iter_mut().enumerate() {
            table.columns.retain(|column| self.reads(&column.name));
            table.next = (names.len() > 1).then(|| names[(at + 1) % names.len()].clone());
            for name in table.key.iter().filter(|name| !self.reads(name)) {
                table.faults.push(format!("its key {name} is not read: add it to `column`"));
            }
            for key in table.cascading_keys.iter().filter(|key| !names.contains(&key.parent)) {
                table.faults.push(format!(
                    "its foreign key to {} has{}, which the log omits: copy that table in the same job",
                    key.parent, key.actions
                ));
            }
        }
        Ok(tables)
    }

    fn reads(&self, column: &str) -> bool {
        self.params.column.iter().any(|entry| {
            let name = (self.dialect.parse_name)(entry);
            entry.trim() == "*" || name.is_some_and(|it| it.name.eq_ignore_ascii_case(column))
        })
    }
}

impl SqlReader {
    pub(super) fn note_delivery(&self) {
        if let (Some(captured), [selection]) = (&self.session.captured, &self.selections[..]) {
            let delivery = (selection.select.clone(), self.schema(), self.wants.clone());
            lock(&captured.deliveries).insert(selection.listed.clone(), delivery);
        }
    }

    fn new_capture(&self) -> SqlCapture {
        SqlCapture { session: self.session.clone(), connection: Mutex::default() }
    }
}

impl ChangeSource for SqlReader {
    fn capture_mode(&self) -> Option<CaptureMode> {
        self.session.params.changes.mode()
    }

    fn logged_columns(&self, job: &JobContext) -> Result<LoggedColumns> {
        let (tables, selection) = (self.new_capture().tables(job)?, &self.selections[0]);
        let is_own =
            |table: &&LoggedTable| selection.listed.as_ref().is_none_or(|own| *own == table.name);
        let table =
            tables.iter().find(is_own).ok_or_else(|| Error::new("the table is not the job's"))?;
        let position = |name: &String| {
            selection
                .columns
                .iter()
                .position(|column| column.field.name().eq_ignore_ascii_case(name))
        };
        let unlogged = table.columns.iter().filter(|column| column.is_unlogged);
        Ok(LoggedColumns {
            key: table.key.iter().filter_map(position).collect(),
            unique: table.unique.iter().filter_map(position).collect(),
            unlogged: unlogged.filter_map(|column| position(&column.name)).collect(),
        })
    }

    fn capture(&self) -> Box<dyn Capture> {
        Box::new(self.new_capture())
    }
}

struct SqlCapture {
    session: Arc<Session>,
    connection: Mutex<Option<Box<dyn Connection>>>,
}

impl SqlCapture {
    fn with_connection<T>(
        &self,
        job: &JobContext,
        work: impl FnOnce(&dyn LogDialect, &mut dyn Connection) -> Result<T>,
    ) -> Result<T> {
        let idle = lock(&self.connection).take();
        let mut connection =
            idle.map_or_else(|| self.session.databases[0].choose(&self.session.params, job), Ok)?;
        let outcome = work(self.session.captured()?.log, connection.as_mut())?;
        *lock(&self.connection) = Some(connection);
        Ok(outcome)
    }

    fn with_source<T>(
        &self,
        name: &str,
        job: &JobContext,
        work: impl FnOnce(&dyn LogDialect, &mut LogSource<'_>) -> Result<T>,
    ) -> Result<T> {
        let tables = &self.tables(job)?;
        self.with_connection(job, |log, connection| {
            let database = self.session.databases[0].database();
            work(log, &mut LogSource { name, tables, connection, database, job })
        })
    }

    fn tables(&self, job: &JobContext) -> Result<Arc<[LoggedTable]>> {
        let mut known = lock(&self.session.captured()?.tables);
        if let Some(tables) = &*known {
            return Ok(tables.clone());
        }
        let tables =
            self.with_connection(job, |_, connection| self.session.describe(connection))?;
        Ok(known.insert(tables.into()).clone())
    }

    /// Whether the job asks for `table`, which the source no longer has.
    fn misses(&self, table: &Table, job: &JobContext) -> Result<bool> {
        if self.tables(job)?.iter().any(|other| other.name == *table) {
            return Ok(false);
        }
        let catalog = self.session.dialect.catalog()?;
        let home = self.with_connection(job, |_, connection| catalog.home(connection))?;
        Ok(self.session.patterns.matcher(Some(&home))?(table))
    }
}

fn stored_table(definition: &Json) -> Result<LoggedTable> {
    LoggedTable::deserialize(definition).map_err(|error| {
        Error::new(format!("the target's position is corrupt: {error}"))
            .help("drop the table's copy")
    })
}

impl Capture for SqlCapture {
    fn log_end(&self, job: &JobContext) -> Result<u64> {
        self.with_connection(job, |log, connection| log.end(connection))
    }

    fn check(&self, name: &str, job: &JobContext) -> Result<()> {
        let mut needs = self.with_source(name, job, |log, source| log.unmet_needs(source))?;
        for LoggedTable { name, faults, .. } in self.tables(job)?.iter() {
            needs.extend(faults.iter().map(|fault| format!("the table {name}: {fault}")));
        }
        if needs.is_empty() {
            return Ok(());
        }
        Err(Error::new(format!("the source's changes cannot be read:\n  {}", needs.join("\n  ")))
            .help(
                "mend each as it says; `excludeTables` (`--exclude` for `copy`) leaves a table out",
            ))
    }

    fn definitions(&self, job: &JobContext) -> Result<Vec<Json>> {
        self.tables(job)?
            .iter()
            .map(|table| serde_json::to_value(table).map_err(Error::new))
            .collect()
    }

    fn compare(
        &self,
        name: &str,
        table: usize,
        earlier: &Json,
        job: &JobContext,
    ) -> Result<Verdict> {
        let then = stored_table(earlier)?;
        let now = &self.tables(job)?[table];
        let verdict = now.compare(&then);
        if matches!(verdict, Verdict::Changed(_)) {
            return Ok(verdict);
        }
        if let Some(own) =
            self.with_source(name, job, |log, source| log.compare(source, &then, now))?
        {
            return Ok(own);
        }
        Ok(match then.next {
            Some(next) if !matches!(verdict, Verdict::Reload(_)) && self.misses(&next, job)? => {
                Verdict::Dropped(next.to_string())
            }
            _ => verdict,
        })
    }

    fn changed_rules(&self, table: usize, earlier: &Json, job: &JobContext) -> Result<Vec<String>> {
        Ok(self.tables(job)?[table].changed_rules(&stored_table(earlier)?))
    }

    fn loss_of(&self, position: &LogPosition, job: &JobContext) -> Result<Option<String>> {
        self.with_source(&position.name, job, |log, source| log.loss_of(source, position))
    }

    fn has_rows(&self, table: usize, job: &JobContext) -> Result<bool> {
        let name = sql_name(&self.tables(job)?[table].name, self.session.dialect.quote);
        self.with_connection(job, |_, connection| connection.has_rows(&name))
    }

    fn dependants(&self, table: usize, job: &JobContext) -> Result<Vec<usize>> {
        Ok(Cascades::new(&self.tables(job)?).dependants(table))
    }

    fn leave_others(&self, name: &str, job: &JobContext) -> Result<()> {
        self.with_source(name, job, |log, source| log.leave_others(source))
    }

    fn snapshot(&self, name: &str, starts_afresh: bool, job: &JobContext) -> Result<LogPosition> {
        let (session, captured) = (&self.session, self.session.captured()?);
        // The idle connections have not joined it, and would only take up room.
        session.pool.close();
        let snapshot =
            self.with_source(name, job, |log, source| log.snapshot(source, starts_afresh))?;
        let now = self.with_connection(job, |_, connection| session.describe(connection))?;
        let mut tables = self.tables(job)?.to_vec();
        for (table, now) in tables.iter_mut().zip(now) {
            table.subscriptions = now.subscriptions;
        }
        *lock(&captured.tables) = Some(tables.into());
        *session.databases[0].held() = snapshot.connections;
        captured.view.get_or_init(|| snapshot.token.map_or(View::Frozen, View::Exported));
        Ok(snapshot.position)
    }

    fn open(&self, start: LogStart<'_>, job: &JobContext) -> Result<Box<dyn ChangeLog>> {
        let (session, captured, tables) =
            (&self.session, self.session.captured()?, self.tables(job)?);
        session.pool.close();
        let mut scans = Vec::new();
        for table in tables.iter() {
            let listed = captured.only.is_none().then(|| table.name.clone());
            let delivery = lock(&captured.deliveries).get(&listed).cloned();
            let (query, schema, wants) =
                delivery.ok_or_else(|| Error::new("a reader is not ready"))?;
            if schema.fields().iter().any(|field| table.column(field.name()).is_none()) {
                return Err(Error::transient(format!(
                    "the columns of {} have just changed",
                    table.name
                )));
            }
            scans.push(LogScan { table: table.clone(), query, schema, wants });
        }
        let database = session.databases[0].database();
        let request = LogRequest {
            tables: scans.clone(),
            positions: start.positions.to_vec(),
            connection: database.connect(job)?,
        };
        let reader = database.connect_to_log(job)?.read_log(request)?;
        Ok(Box::new(Log::new(session.clone(), reader, &scans, start, job)))
    }

    fn retained_bytes(&self, name: &str, job: &JobContext) -> Result<Option<u64>> {
        self.with_connection(job, |log, connection| log.retained_bytes(connection, name))
    }

    /// A connection of its own still works after the job has been stopped.
    fn release(&self, name: &str, job: &JobContext) -> Result<()> {
        *lock(&self.connection) = None;
        self.with_connection(job, |log, connection| log.release(connection, name))
    }
}
