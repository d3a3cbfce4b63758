//! The one transaction in which all tables of a job get a window of changes, and their positions.

use std::collections::{BTreeMap, HashMap};

use datax_arrow_engine::{Error, ErrorKind, JobContext, Result, Table};

use super::table_commit::PositionCommit;
use crate::connection::{Connection, Step, try_for_all};
use crate::database::Database;
use crate::dialect::Dialect;
use crate::schema::rows;

/// No server's limit on a request is below this.
const SCRIPT_BYTES: usize = 512 << 10;

/// What the writers of a job with `changes` share.
#[derive(Default)]
pub(super) struct Mirrors {
    /// By their numbers, those that are there.
    pub tables: BTreeMap<usize, MirroredTable>,
    /// By the table that keeps them and their key, the last run and the position as they were at the start.
    pub positions: HashMap<String, HashMap<String, (String, String)>>,
    pub sealed: Vec<PositionCommit>,
    /// Without one, nothing is uncommitted.
    connection: Option<Box<dyn Connection>>,
    is_in_transaction: bool,
    guard: Option<Guard>,
    is_guarded: bool,
}

#[derive(Clone)]
pub(super) struct MirroredTable {
    pub name: Table,
    /// What `FROM` takes for its rows.
    pub rows: String,
    /// The quoted name for each of the source's columns that is written.
    pub columns: Vec<Option<String>>,
    /// The same for those of its key.
    pub key: Vec<String>,
}

/// The statements around a window that keep the target's triggers and foreign keys out of it.
#[derive(Default)]
pub(super) struct Guard {
    before: Vec<String>,
    after: Vec<String>,
}

impl Guard {
    /// A changed row is deleted and inserted, and the source has logged what its own triggers did.
    pub fn new(
        tables: &[Table],
        fires_triggers: bool,
        dialect: &Dialect,
        connection: &mut dyn Connection,
    ) -> Result<Self> {
        let (catalog, ddl) = (dialect.catalog()?, dialect.ddl()?);
        let (mut guard, mut obstacles) = (Self::default(), Vec::new());
        let found = try_for_all(connection, tables, |connection, table| {
            catalog.triggers(connection, table)
        })?;
        for (table, triggers) in tables.iter().zip(found).filter(|_| !fires_triggers) {
            obstacles.extend(triggers.first().map(|_| format!("{table} has triggers")));
            guard.before.extend(triggers.iter().map(|trigger| trigger.suspend.clone()));
            guard.after.extend(triggers.into_iter().map(|trigger| trigger.restore));
        }
        if ddl.rules().unchecked_session.is_empty() {
            let keys = catalog.enforced_keys(connection, None)?.into_iter();
            let own =
                keys.filter(|key| tables.contains(&key.child) || tables.contains(&key.parent));
            obstacles
                .extend(own.map(|key| format!("{} has the foreign key {}", key.child, key.name)));
        }
        let Some(obstacle) = obstacles.first() else { return Ok(guard) };
        let refusal = Error::new(format!("{obstacle}, which changes must not set off"));
        let Some((statement, grant)) = ddl.as_replica() else {
            return match ddl.rules().has_transactions {
                true => Ok(guard),
                false => Err(refusal.help("drop them until the cutover")),
            };
        };
        connection.transact(Step::Begin)?;
        let tried = connection.execute(statement);
        connection.transact(Step::Rollback)?;
        match tried {
            Err(error) if error.kind() == ErrorKind::Fatal => {
                Err(refusal.help(format!("drop such objects until the cutover, or run: {grant}")))
            }
            tried => tried.map(|()| Self { before: vec![statement.to_owned()], after: Vec::new() }),
        }
    }
}

impl Mirrors {
    /// The connection, inside the transaction.
    pub fn begin(
        &mut self,
        database: &Database,
        dialect: &Dialect,
        job: &JobContext,
    ) -> Result<&mut dyn Connection> {
        let connection = match &mut self.connection {
            Some(connection) => connection,
            none => none.insert(database.connect_unchecked(dialect, job)?),
        };
        if !std::mem::replace(&mut self.is_in_transaction, true) {
            connection.transact(Step::Begin)?;
        }
        Ok(connection.as_mut())
    }

    /// The same for changing rows.
    pub fn begin_guarded(
        &mut self,
        (database, dialect): (&Database, &Dialect),
        fires_triggers: bool,
        job: &JobContext,
    ) -> Result<&mut dyn Connection> {
        if self.guard.is_none() {
            let tables: Vec<Table> = self.tables.values().map(|table| table.name.clone()).collect();
            self.guard = Some(Guard::new(
                &tables,
                fires_triggers,
                dialect,
                database.connect(job)?.as_mut(),
            )?);
        }
        let is_new = !std::mem::replace(&mut self.is_guarded, true);
        let before = self.guard.as_ref().filter(|_| is_new).map(|guard| guard.before.clone());
        let connection = self.begin(database, dialect, job)?;
        connection.execute_all(&before.unwrap_or_default())?;
        Ok(connection)
    }

    /// It does nothing for all but the first of many tables.
    pub fn commit(&mut self) -> Result<()> {
        let Some(connection) = self.connection.as_deref_mut().filter(|_| self.is_in_transaction)
        else {
            return Ok(());
        };
        if let Some(guard) = self.guard.as_ref().filter(|_| self.is_guarded) {
            connection.execute_all(&guard.after)?;
        }
        let sealed = std::mem::take(&mut self.sealed);
        for script in scripts(sealed.iter().map(|position| &position.statements[1])) {
            connection.execute(&script)?;
        }
        // SQLite takes at most 500 queries in a union.
        for some in sealed.chunks(500) {
            let queries =
                some.iter().map(|it| format!("{} AND run = '{}'", it.check.0, it.check.1));
            if rows::<1>(connection, &Vec::from_iter(queries).join(" UNION ALL "))?.len()
                < some.len()
            {
                return Err(Error::conflict(
                    "another run of this job has moved the target's position",
                ));
            }
        }
        connection.transact(Step::Commit)?;
        (self.is_in_transaction, self.is_guarded) = (false, false);
        Ok(())
    }

    pub fn roll_back(&mut self) {
        (self.connection, self.is_in_transaction, self.is_guarded) = (None, false, false);
        self.sealed.clear();
    }
}

/// The `statements` as few requests.
pub(super) fn scripts(statements: impl IntoIterator<Item: AsRef<str>>) -> Vec<String> {
    let mut scripts: Vec<String> = Vec::new();
    for statement in statements {
        let statement = statement.as_ref();
        match scripts.last_mut().filter(|script| script.len() + statement.len() < SCRIPT_BYTES) {
            Some(script) => script.extend([";\n", statement]),
            None => scripts.push(statement.to_owned()),
        }
    }
    scripts
}
