//! What a job writes to. It owns the connections and the commit, for one writer or for many.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Mutex, OnceLock};

use datax_arrow_engine::changes::Phase;
use datax_arrow_engine::{Error, JobContext, Published, Result, Table};

use super::committer::Committer;
use super::designer::Casts;
use super::migration::Migration;
use super::mirror_transaction::Mirrors;
use super::stage::run_of;
use super::table_commit::TableCommit;
use crate::database::{Database, Pool, lock};
use crate::dialect::Dialect;
use crate::schema::{Relation, Survey};

pub(super) struct Session {
    dialect: &'static Dialect,
    pub databases: Vec<Database>,
    pub pool: Pool,
    /// Two connections that create one table at once may both fail. It guards the names of the
    /// staging tables' marker tables that are known to be there.
    pub creating: Mutex<HashSet<String>>,
    /// The target of each of the source's tables, if it has many.
    targets: OnceLock<HashMap<Table, Table>>,
    /// These three wait for `init`, since clearing up after an earlier run may finish its commit.
    pub survey: Mutex<Option<Survey>>,
    pub linked: Mutex<Option<HashSet<Table>>>,
    /// What is there already under the name of each target.
    pub found: Mutex<Option<HashMap<Table, Option<Relation>>>>,
    pub casts: Casts,
    /// Set by the first `init`, if the job is one.
    pub migration: OnceLock<Option<Migration>>,
    /// What the commit will do, by the name of each table.
    pub table_commits: Mutex<BTreeMap<String, TableCommit>>,
    committed: Mutex<Option<Committed>>,
    pub mirrors: Mutex<Mirrors>,
}

/// A commit that this process has finished.
struct Committed {
    /// That may be an earlier one than its own.
    run: String,
    table_commits: Vec<TableCommit>,
    /// What could not be built, in words.
    failures: Vec<String>,
    has_dropped_stages: bool,
}

impl Session {
    pub fn new(dialect: &'static Dialect, databases: Vec<Database>, casts: Casts) -> Self {
        Self {
            dialect,
            databases,
            pool: Pool::default(),
            creating: Mutex::default(),
            targets: OnceLock::new(),
            survey: Mutex::default(),
            linked: Mutex::default(),
            found: Mutex::default(),
            casts,
            migration: OnceLock::new(),
            table_commits: Mutex::default(),
            committed: Mutex::default(),
            mirrors: Mutex::default(),
        }
    }

    pub fn set_targets(&self, targets: HashMap<Table, Table>) {
        self.targets.get_or_init(|| targets);
    }

    pub fn targets(&self) -> &HashMap<Table, Table> {
        self.targets.get_or_init(HashMap::new)
    }

    pub fn migration(&self) -> Option<&Migration> {
        self.migration.get()?.as_ref()
    }

    /// All that the commit will do, if anything.
    pub fn seal(&self, job: &JobContext) -> Option<Vec<TableCommit>> {
        let mut table_commits: Vec<TableCommit> =
            lock(&self.table_commits).values().cloned().collect();
        // Changes would trip over foreign keys, and fire triggers a second time.
        if job.captured().is_some_and(|captured| captured.phase != Phase::Cutover) {
            table_commits.retain(|table_commit| !matches!(table_commit, TableCommit::Objects(_)));
            for table_commit in &mut table_commits {
                if let TableCommit::Create(creation) = table_commit {
                    creation.foreign_keys.clear();
                }
            }
        }
        if table_commits.is_empty() { None } else { Some(table_commits) }
    }

    pub fn commit(&self, table_commits: Vec<TableCommit>, job: &JobContext) -> Result<Published> {
        self.pool.close();
        lock(&self.creating).clear();
        let (deleted, failures) = self.committer(&table_commits, job)?.commit()?;
        let mut published = Published::default();
        published.deleted.rows = deleted;
        published.is_incomplete = !failures.is_empty();
        self.remember(table_commits, failures, job);
        Ok(published)
    }

    pub fn complete(&self, table_commits: Vec<TableCommit>, job: &JobContext) -> Result<()> {
        let failures = self.committer(&table_commits, job)?.complete()?;
        self.remember(table_commits, failures, job);
        Ok(())
    }

    /// Builds what `init` has planned for a cutover, and what the tables still lack.
    pub fn cut_over(&self, job: &JobContext) -> Result<()> {
        let mut table_commits = self.seal(job).unwrap_or_default();
        for table_commit in table_commits.clone() {
            if let TableCommit::Create(creation) = table_commit {
                table_commits.push(TableCommit::Direct(creation.table));
            }
        }
        let failures = self.committer(&table_commits, job)?.complete()?;
        if failures.is_empty() {
            return Ok(());
        }
        Err(Error::new(format!(
            "the target holds the source's rows, but:\n  {}",
            failures.join("\n  ")
        ))
        .help("remove the cause, and run the cutover again"))
    }

    fn remember(&self, table_commits: Vec<TableCommit>, failures: Vec<String>, job: &JobContext) {
        let run = run_of(job).to_owned();
        *lock(&self.committed) =
            Some(Committed { run, table_commits, failures, has_dropped_stages: false });
    }

    pub fn can_withdraw(&self, table_commits: &[TableCommit], job: &JobContext) -> Result<bool> {
        self.committer(table_commits, job)?.can_be_withdrawn()
    }

    /// Drops the staging tables after the commit, and fails if that could not build everything.
    pub fn finish(&self, job: &JobContext) -> Result<()> {
        let mut committed = lock(&self.committed);
        let Some(committed) = committed.as_mut().filter(|it| it.run == run_of(job)) else {
            return Ok(());
        };
        if let Err(error) = self.committer(&committed.table_commits, job)?.clear() {
            let cause = error.message();
            job.warn(format!("could not drop the tables that the rows were loaded into: {cause}"));
        }
        if !committed.failures.is_empty() {
            let failures = committed.failures.join("\n  ");
            return Err(Error::new(format!("all rows are copied, but:\n  {failures}")).help(
                "remove the cause in the target, and run the job again with `--resume`, which adds what is missing",
            ));
        }
        committed.has_dropped_stages = true;
        Ok(())
    }

    pub fn has_dropped_stages(&self, job: &JobContext) -> bool {
        lock(&self.committed)
            .as_ref()
            .is_some_and(|committed| committed.run == run_of(job) && committed.has_dropped_stages)
    }

    fn committer<'a>(
        &'a self,
        table_commits: &'a [TableCommit],
        job: &'a JobContext,
    ) -> Result<Committer<'a>> {
        Committer::new(table_commits, &self.databases[0], self.dialect, job)
    }
}
