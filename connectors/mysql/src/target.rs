//! A table that is being written: its columns, its transactions, and the state of the session.

mod columns;
mod literals;
mod send;
mod upsert;

use arrow::array::{ArrayRef, StringArray};
use datax_arrow_engine::{Error, Result};
use datax_arrow_sql::connection::{
    Atomicity, Form, Refusal, Rows, Screen, Step, Target, TargetColumn, TargetSpec, TextRows,
};
use datax_arrow_sql::schema::quoted;
use datax_arrow_sql::upsert::rejecting_null_keys;
use datax_arrow_sql::write_mode::WriteMode;
use send::Format;
use upsert::{Described, Upsert};

use super::catalog::{self};
use super::encode::Quoting;
use super::error::{CANNOT_PREPARE, REFUSED_BY_GROUP, garbled};
use super::screen::{Slot, screen};
use super::session::{Session, literal};

pub(super) struct Table<'a> {
    session: &'a mut Session,
    name: String,
    upsert: Upsert,
    columns: Vec<TargetColumn>,
    slots: Vec<Slot>,
    atomicity: Atomicity,
    has_key: bool,
    /// A view, or whatever else may hide a table that has no transactions.
    is_opaque: bool,
    /// Whether `LOAD DATA` would do the same as `INSERT`.
    has_bulk_form: bool,
    limits: Limits,
    /// Known from the first rows on.
    format: Option<Format>,
}

/// What the session allows.
struct Limits {
    packet_bytes: usize,
    listed_warnings: usize,
    quoting: Quoting,
    is_strict: bool,
    /// Set on a member of a replication group.
    transaction_bytes: Option<usize>,
}

impl<'a> Table<'a> {
    pub fn open(session: &'a mut Session, spec: &TargetSpec<'_>) -> Result<Self> {
        let is_native = !session.options.compatible_only;
        session.restore_names()?;
        let shown = catalog::columns(session, spec.table)?;
        let columns = columns::resolve(session, spec, &shown)?;
        let names: Vec<String> = columns.iter().map(|column| column.name_str().into()).collect();
        let slots: Vec<Slot> = columns
            .iter()
            .map(|column| Slot::new(column, is_native, spec.form_of(&column.name_str())))
            .collect();
        let storage = catalog::storage(session, spec.table)?;
        let atomicity = match &storage {
            Some(storage) if storage.has_transactions == Some(false) => Atomicity::None,
            Some(storage) if !storage.has_savepoints => Atomicity::Transactions,
            _ if is_native => Atomicity::Savepoints,
            _ => Atomicity::Transactions,
        };
        let written: Vec<String> = names.iter().map(|name| name.to_lowercase()).collect();
        let is_written = |name: &String| written.contains(&name.to_lowercase());
        let indexes = catalog::unique_indexes(session, spec.table)?;
        let takes_any_date = spec.forms.iter().any(|(_, form)| *form == Form::Native);
        let limits = Limits::impose(session, atomicity, takes_any_date)?;
        let described = Described {
            columns: &shown,
            indexes: &indexes,
            is_native,
            is_strict: limits.is_strict,
        };
        let upsert = Upsert::new(spec, &written, &described)?;
        // A key that the server fills in does not make a repeated row the same row.
        let has_key = match spec.mode {
            WriteMode::Insert | WriteMode::Ignore => indexes
                .iter()
                .any(|index| !index.allows_null && index.columns.iter().all(is_written)),
            _ => !upsert.key.is_empty(),
        };
        let is_opaque = storage.is_none_or(|storage| storage.is_view);
        // MySQL's `LOAD DATA` makes up a value for a required column, and does not even warn.
        let has_bulk_form = shown.iter().all(|it| !it.is_required || is_written(&it.column.name))
            && !matches!(upsert.mode, WriteMode::Update { .. })
            && !is_opaque
            && atomicity != Atomicity::None;
        let sql_type = |name: &str| {
            let own = shown.iter().find(|it| it.column.name.to_lowercase() == name.to_lowercase());
            own.map_or("", |it| it.sql_type.as_str())
        };
        let accepting = |(name, slot): (String, &Slot)| TargetColumn {
            narrowing: slot.narrowing(sql_type(&name)),
            name,
            accepts: slot.accepts(),
            keeps: slot.keeps,
        };
        let mut table = Self {
            limits,
            session,
            name: spec.table.to_owned(),
            upsert,
            columns: names.into_iter().zip(&slots).map(accepting).collect(),
            slots,
            atomicity,
            has_key,
            is_opaque,
            has_bulk_form,
            format: None,
        };
        if is_native {
            table.check_privileges()?;
        }
        if table.limits.transaction_bytes.is_some() {
            table.check_group_takes_it()?;
        }
        Ok(table)
    }

    fn check_privileges(&mut self) -> Result<()> {
        let (head, tail) = self.insert_statement();
        let width = self.columns.len() + self.upsert.borrowed.len();
        let sql = format!("{head} VALUES ({}){tail}", vec!["?"; width].join(", "));
        match self.session.client.examine(&sql)? {
            Err(server_error) if !CANNOT_PREPARE.contains(&server_error.code) => {
                Err(server_error.into())
            }
            _ => Ok(()),
        }
    }

    /// A replication group refuses a table without a key even when no row is written.
    fn check_group_takes_it(&mut self) -> Result<()> {
        let (names, nulls) =
            (self.quoted_names().join(", "), vec!["NULL"; self.columns.len()].join(", "));
        let sql =
            format!("INSERT INTO {} ({names}) SELECT {nulls} FROM DUAL WHERE FALSE", self.name);
        match self.session.client.try_run(sql.as_bytes())? {
            Err(server_error) if server_error.code == REFUSED_BY_GROUP => Err(server_error.into()),
            _ => Ok(()),
        }
    }

    fn quoted_names(&self) -> Vec<String> {
        self.columns.iter().map(|column| quoted(&column.name, '`')).collect()
    }

    /// What goes before the rows, and what goes after them.
    fn insert_statement(&self) -> (String, String) {
        let names = self.quoted_names();
        let verb = match self.upsert.mode {
            WriteMode::Replace => "REPLACE",
            // `IGNORE` also stores what it has had to change, which must then be undone.
            WriteMode::Ignore if self.atomicity != Atomicity::None => "INSERT IGNORE",
            _ => "INSERT",
        };
        let all = [&names[..], &self.upsert.borrowed].concat();
        (format!("{verb} INTO {} ({})", self.name, all.join(", ")), self.upsert.tail(&names))
    }
}

impl Limits {
    /// Makes the server refuse what it cannot store, and keep an id of 0.
    fn impose(session: &mut Session, atomicity: Atomicity, takes_any_date: bool) -> Result<Self> {
        let [mode] = session.client.row("SELECT @@sql_mode")?;
        let mut modes: Vec<&str> = mode.split(',').filter(|mode| !mode.is_empty()).collect();
        if !session.job_sets_sql_mode {
            modes.retain(|mode| *mode != "EMPTY_STRING_IS_NULL");
            modes.push("NO_AUTO_VALUE_ON_ZERO");
        }
        if takes_any_date {
            modes.retain(|mode| !["NO_ZERO_DATE", "NO_ZERO_IN_DATE", "TRADITIONAL"].contains(mode));
            modes.push("ALLOW_INVALID_DATES");
        }
        // Without transactions, a warning would come too late.
        if !session.job_sets_sql_mode || atomicity == Atomicity::None {
            modes.push("STRICT_ALL_TABLES");
        }
        let strict = format!("SET sql_mode = {}", literal(&modes.join(",")));
        match session.options.compatible_only {
            true => session.attempt(&strict)?,
            false => drop(session.client.run(&strict)?),
        }
        // Notes would crowd the warnings out of their list.
        session.attempt("SET sql_notes = 0")?;
        session.attempt("SET max_error_count = 16384")?;
        let listed = session.client.try_list("SELECT @@max_error_count AS n")?.unwrap_or_default();
        let [packet_bytes] = session.client.row("SELECT @@max_allowed_packet")?;
        Ok(Self {
            packet_bytes: packet_bytes.parse().map_err(|_| garbled())?,
            listed_warnings: listed.get(0, "n").and_then(|count| count.parse().ok()).unwrap_or(64),
            quoting: Quoting {
                backslash_escapes: !modes.contains(&"NO_BACKSLASH_ESCAPES"),
                raw_bytes: !session.options.compatible_only,
            },
            transaction_bytes: session.group_transaction_limit()?,
            is_strict: modes.iter().any(|mode| mode.starts_with("STRICT")),
        })
    }
}

impl Target for Table<'_> {
    fn columns(&self) -> &[TargetColumn] {
        &self.columns
    }

    fn atomicity(&self) -> Atomicity {
        self.atomicity
    }

    fn has_key(&self) -> bool {
        self.has_key
    }

    fn transaction_limit(&self) -> Option<usize> {
        self.limits.transaction_bytes.filter(|bytes| *bytes > 0)
    }

    fn insert_from(&self, table: &str) -> Option<String> {
        let (head, tail) = self.insert_statement();
        // Under their own names, the columns would be ambiguous in the tail.
        let names = self.quoted_names();
        let columns = names.iter().enumerate();
        let columns: Vec<String> =
            columns.map(|(at, name)| format!("incoming.{name} AS datax_arrow_{at}")).collect();
        let rows = format!("{table} AS incoming");
        let source = if self.upsert.borrowed.is_empty() {
            format!(" FROM {rows}")
        } else {
            let key = self.upsert.key.iter().map(|at| format!("incoming.{}", names[*at]));
            let key = key.collect::<Vec<_>>().join(", ");
            format!("{}({key})", self.upsert.join(&rows, &self.name, &names))
        };
        Some(format!(
            "{head} SELECT * FROM (SELECT {}{source}) AS staged{tail}",
            columns.join(", ")
        ))
    }

    fn transact(&mut self, step: Step) -> Result<()> {
        if self.atomicity == Atomicity::None {
            return Ok(());
        }
        let Session { client, job, .. } = &mut *self.session;
        if step == Step::Commit {
            job.check_cancelled()?;
            client.wire.socket.obey(job.uncancellable());
        }
        let outcome: Result<Vec<_>> = step.statements().iter().map(|sql| client.run(sql)).collect();
        client.wire.socket.obey(job.clone());
        let has_warned = outcome?.iter().any(|done| done.warnings > 0);
        if has_warned && self.is_opaque && matches!(step, Step::Undo | Step::Rollback) {
            return Err(Error::new("a row was refused, and the rows before it cannot be undone")
                .help("write to the table itself, and not through a view"));
        }
        Ok(())
    }

    fn query(&mut self, sql: &str) -> Result<TextRows> {
        Ok(self.session.client.list(sql)?.rows)
    }

    fn screen(&self) -> Screen {
        let slots = self.slots.clone();
        let screen = std::sync::Arc::new(move |records| screen(&slots, &records));
        rejecting_null_keys(screen, &self.upsert.key)
    }

    fn literals(&mut self, column: usize, values: &ArrayRef) -> Result<StringArray> {
        literals::of(self.session, &self.slots[column].kind, values)
    }

    fn load(&mut self, rows: &mut Rows<'_>) -> Result<Option<Refusal>> {
        self.send(rows)
    }
}
