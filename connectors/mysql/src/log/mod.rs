//! Changes, read from the binary log as a replica would. The server keeps nothing for the job.

mod bytes;
mod events;
mod json;
mod layout;
mod needs;
mod place;
mod reader;
mod rows;
mod snapshot;
mod statements;
mod table;
mod transaction;
mod values;

use datax_arrow_engine::changes::LogPosition;
use datax_arrow_engine::{Error, ErrorKind, Result, Table, Verdict};
use datax_arrow_sql::changes::{
    CascadingKey, LogDialect, LogRequest, LogSource, LoggedColumn, LoggedTable, Snapshot,
};
use datax_arrow_sql::connection::{Connection, try_for_all};
use datax_arrow_sql::schema::{Catalog, ColumnDefault, Index, rows, sql_name};

use self::place::Place;
pub(super) use self::reader::BinlogReader;
use crate::catalog::schema_literal;
use crate::definition::MySqlCatalog;
use crate::session::literal;

pub(super) struct Binlog;

/// The log's file and the place in it, and the databases that it is limited to and that it leaves out.
fn status(connection: &mut dyn Connection) -> Result<Option<[String; 4]>> {
    // MySQL 8.4 knows only the first, and MariaDB only the second.
    match rows(connection, "SHOW BINARY LOG STATUS") {
        Err(error)
            if error.kind() == ErrorKind::Fatal && error.message().contains("(error 1064)") =>
        {
            Ok(rows(connection, "SHOW MASTER STATUS")?.pop())
        }
        found => Ok(found?.pop()),
    }
}

fn end_of_log(connection: &mut dyn Connection) -> Result<Place> {
    let [file, at, ..] =
        status(connection)?.ok_or_else(|| Error::new("the server keeps no binary log"))?;
    Ok(Place { file, at: at.parse().map_err(Error::new)?, file_time: 0 })
}

/// The position at `place`, with the time of its file as the log itself has it.
fn position_at(source: &LogSource<'_>, place: &Place) -> Result<LogPosition> {
    let request = LogRequest {
        tables: Vec::new(),
        positions: vec![place.position(source.name, place)?],
        connection: source.database.connect(source.job)?,
    };
    source.database.connect_to_log(source.job)?.read_log(request)?.position()
}

fn describe(connection: &mut dyn Connection, name: &Table) -> Result<LoggedTable> {
    let sql = format!(
        "SELECT TABLE_TYPE, ENGINE FROM information_schema.TABLES WHERE TABLE_SCHEMA = {} AND TABLE_NAME = {}",
        schema_literal(name.schema.as_deref()),
        literal(&name.name)
    );
    let [kind, engine] = rows(connection, &sql)?.pop().unwrap_or_default();
    let (definition, mut table) =
        (MySqlCatalog.definition(connection, name)?, LoggedTable::new(name));
    let sql_name = sql_name(name, '`');
    if kind != "BASE TABLE" {
        table.faults.push(format!(
            "it is of the kind {kind:?}, whose log is not that of its rows: leave it out"
        ));
    } else if engine != "InnoDB" {
        table
            .faults
            .push(format!("{engine} has no snapshots: ALTER TABLE {sql_name} ENGINE = InnoDB"));
    }
    for column in &definition.columns {
        if column.declared.contains("/* mariadb-5.3 */") {
            table.faults.push(format!(
                "{} has an old format of times: ALTER TABLE {sql_name} FORCE",
                column.name
            ));
        }
        let has_default = column
            .default
            .as_ref()
            .is_some_and(|it| *it != ColumnDefault::Expression("NULL".to_owned()));
        let name = &column.name;
        table.rules.extend(column.is_required.then(|| format!("NOT NULL on {name}")));
        if let Some(ColumnDefault::Value(default) | ColumnDefault::Expression(default)) =
            column.default.as_ref().filter(|_| has_default)
        {
            table.rules.insert(format!("the default {default} of {name}"));
        }
        table.columns.push(LoggedColumn {
            name: column.name.clone(),
            declared: column.declared.clone(),
            collation: column.collation.clone(),
            may_be_filled: has_default || column.is_required || column.is_generated,
            is_unlogged: false,
        });
    }
    let is_required =
        |name: &String| definition.column(name).is_some_and(|column| column.is_required);
    let unique = || definition.indexes.iter().filter(|index| index.is_unique);
    let key: Option<&Index> =
        unique().find(|index| index.is_plain() && index.columns().all(is_required));
    table.key.extend(key.iter().flat_map(|index| index.columns()).cloned());
    table.unique.extend(
        unique()
            .filter(|it| key.is_none_or(|key| key.name != it.name))
            .flat_map(Index::columns)
            .cloned(),
    );
    let listed = |index: &Index| Vec::from_iter(index.columns().cloned()).join(", ");
    table.unique_indexes.extend(unique().map(|index| format!("({})", listed(index))));
    table.rules.extend(definition.checks.iter().map(|it| format!("CHECK ({})", it.condition)));
    for key in definition.foreign_keys {
        if key.actions.contains("CASCADE") || key.actions.contains("SET NULL") {
            let (columns, parent, parent_columns, actions) =
                (key.columns, key.parent, key.parent_columns, key.actions);
            table.cascading_keys.push(CascadingKey { columns, parent, parent_columns, actions });
        }
    }
    Ok(table)
}

impl LogDialect for Binlog {
    fn logs_definitions(&self) -> bool {
        true
    }

    fn end(&self, connection: &mut dyn Connection) -> Result<u64> {
        end_of_log(connection)?.offset()
    }

    fn describe(
        &self,
        connection: &mut dyn Connection,
        tables: &[Table],
    ) -> Result<Vec<LoggedTable>> {
        try_for_all(connection, tables, describe)
    }

    fn unmet_needs(&self, source: &mut LogSource<'_>) -> Result<Vec<String>> {
        needs::unmet(source)
    }

    /// The statements in the log tell the rest.
    fn compare(
        &self,
        _: &mut LogSource<'_>,
        _: &LoggedTable,
        _: &LoggedTable,
    ) -> Result<Option<Verdict>> {
        Ok(None)
    }

    fn loss_of(
        &self,
        source: &mut LogSource<'_>,
        position: &LogPosition,
    ) -> Result<Option<String>> {
        let start = Place::to_go_on_from(position)?;
        let files = rows::<2>(source.connection, "SHOW BINARY LOGS")?;
        let Some([_, size]) = files.iter().find(|[file, _]| *file == start.file) else {
            return Ok(Some(format!("{} has been purged", start.file)));
        };
        let is_there = size.parse().is_ok_and(|size: u64| size >= start.at)
            && Place::to_go_on_from(&position_at(source, &start.start_of_file())?)?.file_time
                == start.file_time;
        Ok((!is_there).then(|| {
            format!("{} is another file than it was, so the server may be another too", start.file)
        }))
    }

    fn leave_others(&self, _: &mut LogSource<'_>) -> Result<()> {
        Ok(())
    }

    fn snapshot(&self, source: &mut LogSource<'_>, _: bool) -> Result<Snapshot> {
        let (place, connections) = snapshot::take(source)?;
        let mut start = Place::to_go_on_from(&position_at(source, &place)?)?;
        let place = start.clone();
        // The rows of an XA transaction that commits after the snapshot may be in the log before it.
        let prepared = rows::<2>(source.connection, "SHOW GLOBAL STATUS LIKE 'Com_xa_prepare'")?;
        if prepared.iter().any(|[_, count]| count != "0") {
            start = start.start_of_file();
        }
        Ok(Snapshot { position: place.position(source.name, &start)?, token: None, connections })
    }

    fn retained_bytes(&self, _: &mut dyn Connection, _: &str) -> Result<Option<u64>> {
        Ok(None)
    }

    fn release(&self, _: &mut dyn Connection, _: &str) -> Result<()> {
        Ok(())
    }
}
