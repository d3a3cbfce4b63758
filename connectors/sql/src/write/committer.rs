//! The commit of a job that has staging tables: moves their rows into tables that exist, all in one
//! transaction, then gives each new table its indexes and its name, and last makes the objects that
//! need them all.
//!
//! It can be run again after a crash. An index or a foreign key that cannot be built holds up nothing
//! else: it is reported, and fails the job at the end.

use std::collections::{BTreeSet, HashSet};
use std::sync::Mutex;
use std::thread;

use datax_arrow_engine::{Error, ErrorKind, JobContext, Result, Table, fail_point};

use super::markers::CommitMarkers;
use super::stage::{as_one_step, markers_beside, under_savepoint};
use super::table_commit::{Creation, NewObject, NextId, PositionCommit, TableCommit};
use super::task_tables::Gatherer;
use crate::connection::{Connection, Step, for_all, try_for_all};
use crate::database::{Database, lock};
use crate::dialect::Dialect;
use crate::schema::{
    Catalog, Choice, Ddl, ForeignKey, Merge, ObjectRole, Trigger, foreign_keys, sql_name,
};

const MERGED: &str = "merge";

pub(super) struct Committer<'a> {
    database: &'a Database,
    dialect: &'static Dialect,
    catalog: &'static dyn Catalog,
    ddl: &'static dyn Ddl,
    job: &'a JobContext,
    table_commits: &'a [TableCommit],
    merges: Vec<Merge>,
    creations: Vec<&'a Creation>,
    failures: Mutex<Vec<String>>,
}

impl<'a> Committer<'a> {
    pub fn new(
        table_commits: &'a [TableCommit],
        database: &'a Database,
        dialect: &'static Dialect,
        job: &'a JobContext,
    ) -> Result<Self> {
        let (mut merges, mut creations) = (Vec::new(), Vec::new());
        for table_commit in table_commits {
            match table_commit {
                TableCommit::Merge(merge) => merges.push(merge.clone()),
                TableCommit::Create(creation) => creations.push(creation),
                _ => {}
            }
        }
        let (catalog, ddl, failures) = (dialect.catalog()?, dialect.ddl()?, Mutex::default());
        Ok(Self {
            database,
            dialect,
            catalog,
            ddl,
            job,
            table_commits,
            merges,
            creations,
            failures,
        })
    }

    /// Gives the number of old rows that are gone, and what could not be built, in words.
    pub fn commit(self) -> Result<(u64, Vec<String>)> {
        let mut deleted = 0;
        if !self.merges.is_empty() {
            let merged = self.merge();
            self.restore_triggers()?;
            deleted = merged?;
            fail_point("merged");
        } else if self.positions(None).next().is_some() {
            let mut connection = self.connect()?;
            connection.transact(Step::Begin)?;
            self.store_positions(None, connection.as_mut())?;
            connection.transact(Step::Commit)?;
        }
        self.publish_all()?;
        Ok((deleted, self.link_tables()?))
    }

    /// Tries again what `commit` could not build, and gives what is still missing.
    pub fn complete(self) -> Result<Vec<String>> {
        let mut connection = self.connect_unchecked()?;
        for creation in self.creations.iter().filter(|it| !it.indexes.is_empty()) {
            let built = self.catalog.definition(connection.as_mut(), &creation.table)?.indexes;
            for (name, sql) in &creation.indexes {
                if !built.iter().any(|index| index.name == *name) {
                    let sql = sql.replace(&self.name(&creation.stage), &self.name(&creation.table));
                    self.note(connection.execute(&sql), &format!("the index {name}"), &sql)?;
                }
            }
        }
        let objects: Vec<NewObject> =
            self.creations.iter().flat_map(|creation| creation.objects.clone()).collect();
        self.create_objects(&objects)?;
        self.link_tables()
    }

    /// Adds what needs all tables to be there, and gives all that could not be built.
    fn link_tables(&self) -> Result<Vec<String>> {
        let mut connection = self.connect_unchecked()?;
        self.add_foreign_keys(connection.as_mut())?;
        let mut old_tables = Vec::new();
        for table_commit in self.table_commits {
            if let TableCommit::Direct(table) | TableCommit::Merge(Merge { table, .. }) =
                table_commit
            {
                old_tables.push(table);
            }
        }
        try_for_all(connection.as_mut(), &old_tables, |connection, table| {
            self.ddl.advance_sequences(connection, table)
        })?;
        let mut counters = Vec::new();
        for table_commit in self.table_commits {
            match table_commit {
                TableCommit::Objects(objects) => self.create_objects(objects)?,
                TableCommit::Counter(counter) => counters.push(counter),
                _ => {}
            }
        }
        let raised = for_all(connection.as_mut(), &counters, |connection, counter| {
            let next = counter.next.parse().map_err(Error::new)?;
            self.ddl.raise_counter(connection, &counter.table, &counter.column, next)
        })?;
        for (NextId { table, next, .. }, raised) in counters.into_iter().zip(raised) {
            self.note(raised, &format!("the next id of {table}"), &format!("set it to {next}"))?;
        }
        Ok(std::mem::take(&mut *lock(&self.failures)))
    }

    /// Whether it has staging tables, and a reader can see nothing of them yet.
    pub fn can_be_withdrawn(&self) -> Result<bool> {
        if self.merges.is_empty() && self.creations.is_empty() {
            return Ok(false);
        }
        self.restore_triggers()?;
        let mut connection = self.connect()?;
        let (connection, catalog) = (connection.as_mut(), self.catalog);
        if let Some(markers) = self.markers()
            && markers.exist(connection)?
            && markers.count(MERGED, connection)? > 0
        {
            return Ok(false);
        }
        for Creation { table, stage, .. } in &self.creations {
            if catalog.find(connection, stage)?.is_none()
                && catalog.find(connection, table)?.is_some()
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Drops what is left of the staging tables, once the journal has the commit as done.
    pub fn clear(&self) -> Result<()> {
        let stages = self
            .merges
            .iter()
            .map(|merge| &merge.stage)
            .chain(self.creations.iter().map(|creation| &creation.stage));
        let markers: BTreeSet<String> =
            stages.map(|stage| markers_beside(stage, self.dialect, self.job).table).collect();
        if markers.is_empty() {
            return Ok(());
        }
        let mut connection = self.connect()?;
        if let Some(task_tables) = Gatherer::of(self.dialect) {
            return self
                .creations
                .iter()
                .try_for_each(|it| task_tables.drop_all(&it.stage, connection.as_mut()));
        }
        let mut tables = self.merges.iter().map(|merge| self.name(&merge.stage)).chain(markers);
        tables.try_for_each(|table| connection.execute(&self.ddl.drop_if_exists(&table)))
    }

    /// Those that go with a `new_table`, or else those of the tables that were there before.
    fn positions(&self, new_table: Option<&Table>) -> impl Iterator<Item = &PositionCommit> {
        self.table_commits.iter().filter_map(move |table_commit| match table_commit {
            TableCommit::Position(it) if it.new_table.as_ref() == new_table => Some(it),
            _ => None,
        })
    }

    fn store_positions(
        &self,
        new_table: Option<&Table>,
        connection: &mut dyn Connection,
    ) -> Result<()> {
        for position in self.positions(new_table) {
            position.run(|sql| connection.query(sql))?;
        }
        Ok(())
    }

    fn name(&self, table: &Table) -> String {
        sql_name(table, self.dialect.quote)
    }

    fn markers(&self) -> Option<CommitMarkers<'a>> {
        self.merges.first().map(|merge| markers_beside(&merge.stage, self.dialect, self.job))
    }

    fn connect(&self) -> Result<Box<dyn Connection>> {
        let mut connection = self.database.connect(self.job)?;
        self.database.lift_default_timeout(connection.as_mut());
        Ok(connection)
    }

    fn connect_unchecked(&self) -> Result<Box<dyn Connection>> {
        let mut connection = self.database.connect_unchecked(self.dialect, self.job)?;
        self.database.lift_default_timeout(connection.as_mut());
        Ok(connection)
    }

    fn server_checks_keys(&self) -> bool {
        self.ddl.rules().unchecked_session.is_empty()
    }

    /// Gives the number of old rows, which its commit marker keeps for a commit that is replayed.
    fn merge(&self) -> Result<u64> {
        let Some(markers) = self.markers() else { return Ok(0) };
        // A table that is loaded again is ahead of the others until they have caught up.
        let is_ahead = self.job.captured().is_some();
        let keys = match self.server_checks_keys() || is_ahead {
            true => Vec::new(),
            false => self
                .catalog
                .enforced_keys(self.connect()?.as_mut(), self.merges[0].table.schema.as_deref())?,
        };
        let mut connection = self.connect_unchecked()?;
        let is_atomic = self.ddl.rules().has_transactions;
        for Trigger { suspend, restore } in self.triggers().filter(|_| !is_atomic) {
            tracing::info!(
                "a trigger is dropped while the rows go in, and then made again: {restore}"
            );
            connection.execute(suspend)?;
        }
        connection.transact(Step::Begin)?;
        if let Some(earlier) = markers.claim(MERGED, |sql| connection.query(sql))? {
            connection.transact(Step::Commit)?;
            return Ok(earlier.parse().unwrap_or(0));
        }
        self.store_positions(None, connection.as_mut())?;
        let deleted = self.count_old_rows(connection.as_mut())?;
        for trigger in self.triggers().filter(|_| is_atomic) {
            connection.execute(&trigger.suspend)?;
        }
        let merged = self.ddl.merge(connection.as_mut(), &self.merges);
        merged
            .and_then(|()| {
                keys.iter().try_for_each(|key| self.check_merged(key, connection.as_mut()))
            })
            .map_err(|error| error.at("the old rows stay"))?;
        for trigger in self.triggers().filter(|_| is_atomic) {
            connection.execute(&trigger.restore)?;
        }
        connection.execute(&markers.settle(MERGED, &deleted.to_string()))?;
        fail_point("before-merged");
        connection.transact(Step::Commit)?;
        Ok(deleted)
    }

    fn triggers(&self) -> impl Iterator<Item = &Trigger> {
        self.merges.iter().flat_map(|merge| &merge.triggers)
    }

    /// Where no transaction could suspend them, whatever has become of the merge.
    fn restore_triggers(&self) -> Result<()> {
        if self.ddl.rules().has_transactions || self.triggers().next().is_none() {
            return Ok(());
        }
        let mut connection = self.database.connect(&self.job.uncancellable())?;
        for Trigger { restore, .. } in self.triggers() {
            connection.execute(restore).map_err(|error| {
                error.help(format!("a trigger may be missing; to add it: {restore}"))
            })?;
        }
        Ok(())
    }

    fn count_old_rows(&self, connection: &mut dyn Connection) -> Result<u64> {
        /// SQLite takes at most 500 queries in a union.
        const TABLES_AT_ONCE: usize = 500;
        let tables = self.merges.iter().filter_map(|merge| merge.old_rows.as_deref());
        let queries: Vec<String> =
            tables.map(|rows| format!("SELECT count(*) FROM {rows}")).collect();
        let mut total = 0;
        for some in queries.chunks(TABLES_AT_ONCE) {
            for count in
                connection.query(&some.join(" UNION ALL "))?.into_iter().flatten().flatten()
            {
                total += count.parse::<u64>().map_err(Error::new)?;
            }
        }
        Ok(total)
    }

    /// Where no parent has gone, only the new rows can lack one.
    fn check_merged(&self, key: &ForeignKey, connection: &mut dyn Connection) -> Result<()> {
        let of = |table: &Table| self.merges.iter().find(|merge| merge.table == *table);
        let has_lost_rows = of(&key.parent).is_some_and(|parent| parent.old_rows.is_some());
        match of(&key.child).filter(|_| !has_lost_rows) {
            Some(child) if key.columns.iter().all(|name| child.columns.contains(name)) => {
                self.check_key(key, &child.stage, connection)
            }
            None if !has_lost_rows => Ok(()),
            _ => self.check_key(key, &key.child, connection),
        }
    }

    fn check_key(
        &self,
        key: &ForeignKey,
        rows: &Table,
        connection: &mut dyn Connection,
    ) -> Result<()> {
        let Some(row) =
            connection.query(&foreign_keys::orphan(key, rows, self.dialect.quote))?.pop()
        else {
            return Ok(());
        };
        let values: Vec<String> = row.into_iter().flatten().collect();
        let ForeignKey { name, child, columns, parent, .. } = key;
        Err(Error::new(format!(
            "{child} has ({}) = ({}), which {parent} lacks, against the foreign key {name}",
            columns.join(", "),
            values.join(", ")
        ))
        .help("copy both tables in one job, with all their rows"))
    }

    /// Tables with indexes to build come first, and several at a time.
    fn publish_all(&self) -> Result<()> {
        let mut waiting = self.creations.clone();
        waiting.sort_by_key(|creation| creation.indexes.len() + creation.objects.len());
        let most = if self.ddl.rules().has_one_writer { 1 } else { self.job.channels() };
        let (workers, waiting) = (most.min(waiting.len()), Mutex::new(waiting));
        let work = || {
            let mut connection = self.connect_unchecked()?;
            std::iter::from_fn(|| lock(&waiting).pop()).try_for_each(|creation| {
                self.publish(creation, connection.as_mut())
                    .map_err(|error| error.at(&creation.table))
            })
        };
        thread::scope(|scope| {
            let workers = (0..workers)
                .map(|_| thread::Builder::new().name("publish".into()).spawn_scoped(scope, work));
            let workers = workers.collect::<std::io::Result<Vec<_>>>()?;
            workers.into_iter().try_for_each(|worker| {
                worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            })
        })
    }

    fn publish(&self, creation: &Creation, connection: &mut dyn Connection) -> Result<()> {
        let (Self { catalog, ddl, .. }, Creation { table, stage, .. }) = (self, creation);
        if catalog.find(connection, stage)?.is_none() {
            let gone = || {
                Error::new(format!("{stage}, into which it was loaded, is gone"))
                    .help("run the job without `--resume`")
            };
            return catalog.find(connection, table)?.map(drop).ok_or_else(gone);
        }
        // Without transactions, a crash leaves the first few.
        let may_have_some = !ddl.rules().has_transactions && !creation.indexes.is_empty();
        let built =
            if may_have_some { catalog.definition(connection, stage)?.indexes } else { Vec::new() };
        as_one_step(self.dialect, connection, |connection| {
            for (name, sql) in creation
                .indexes
                .iter()
                .filter(|(name, _)| !built.iter().any(|index| index.name == *name))
            {
                let outcome = under_savepoint(sql, *ddl, connection);
                self.note(
                    outcome,
                    &format!("the index {name}"),
                    &sql.replace(&self.name(stage), &self.name(table)),
                )?;
            }
            // Should a crash come in between, the table is missing, and its position does not count.
            self.store_positions(Some(table), connection)?;
            connection.execute(&ddl.rename(stage, table)).map_err(|error| {
                error.help(format!("if others have made it in the meantime, drop either that or {stage}, which has this job's rows"))
            })?;
            connection.execute_all(&creation.finish)?;
            for NewObject { label, sql, .. } in &creation.objects {
                self.note(under_savepoint(sql, *ddl, connection), label, sql)?;
            }
            ddl.advance_sequences(connection, table)
        })?;
        fail_point("published-table");
        Ok(())
    }

    /// One may need another that comes later, so those that fail are tried again while any succeeds.
    fn create_objects(&self, objects: &[NewObject]) -> Result<()> {
        if objects.is_empty() {
            return Ok(());
        }
        let mut connection = self.connect()?;
        let tables = self.creations.iter().map(|creation| creation.table.clone()).collect();
        let choice = Choice { tables: &tables, is_whole: true, with_owners: false };
        let present = self.catalog.objects(connection.as_mut(), &choice)?.into_iter();
        let present: HashSet<String> = present
            .filter(|it| it.role != ObjectRole::State && it.role != ObjectRole::Data)
            .map(|it| it.label)
            .collect();
        let mut waiting: Vec<&NewObject> =
            objects.iter().filter(|it| !present.contains(&it.label)).collect();
        loop {
            let mut failed = Vec::new();
            for object in &waiting {
                match self.create_object(&object.sql, connection.as_mut()) {
                    Err(error) if error.kind() == ErrorKind::Fatal => failed.push((*object, error)),
                    outcome => outcome?,
                }
                fail_point("created-object");
            }
            if failed.len() < waiting.len() {
                waiting = failed.into_iter().map(|(object, _)| object).collect();
                continue;
            }
            for (NewObject { label, sql, is_required }, error) in failed {
                match is_required {
                    true => self.note(Err(error), label, sql)?,
                    false => self.job.warn(format!(
                        "not carried: {label}: {}; to add it: {sql}",
                        error.message()
                    )),
                }
            }
            return Ok(());
        }
    }

    fn create_object(&self, sql: &str, connection: &mut dyn Connection) -> Result<()> {
        let rules = self.ddl.rules();
        let outcome = as_one_step(self.dialect, connection, |connection| {
            if !rules.object_settings.is_empty() {
                connection.execute(rules.object_settings)?;
            }
            connection.execute(sql)
        });
        if outcome.is_err() && rules.has_transactions {
            connection.transact(Step::Rollback)?;
        }
        outcome
    }

    fn add_foreign_keys(&self, connection: &mut dyn Connection) -> Result<()> {
        let mut children = self.creations.clone();
        children
            .retain(|it| it.foreign_keys.iter().any(|key| self.ddl.add_foreign_key(key).is_some()));
        let added = try_for_all(connection, &children, |connection, child| {
            Ok(self.catalog.definition(connection, &child.table)?.foreign_keys)
        })?;
        for (child, added) in children.iter().zip(added) {
            for key in &child.foreign_keys {
                let is_missing = !added.iter().any(|other| other.name == key.name);
                let Some(sql) = self.ddl.add_foreign_key(key).filter(|_| is_missing) else {
                    continue;
                };
                let checked = match self.server_checks_keys() {
                    true => Ok(()),
                    false => self.check_key(key, &key.child, connection),
                };
                let outcome = checked.and_then(|()| connection.execute(&sql));
                self.note(outcome, &format!("the foreign key {}", key.name), &sql)?;
            }
        }
        Ok(())
    }

    fn note(&self, outcome: Result<()>, what: &str, sql: &str) -> Result<()> {
        match outcome {
            Err(error) if error.kind() == ErrorKind::Fatal => {
                let failure = format!("{what} is missing: {}; to add it: {sql}", error.message());
                self.job.warn(&failure);
                lock(&self.failures).push(failure);
                Ok(())
            }
            outcome => outcome,
        }
    }
}
