//! One database that a job reads: choosing its URL, and giving tasks connections that share a snapshot.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use datax_arrow_engine::{Error, JobContext, Placement, Result};
use serde::{Deserialize, Serialize};

use super::params::Params;
use crate::connection::Connection;
use crate::database::{Database, lock, statement_text};

const CANCEL_POLL_INTERVAL: Duration = Duration::from_millis(200);

pub(super) struct SourceDatabase {
    /// Alternatives, of which the `chosen` one is in use.
    candidates: Vec<Database>,
    chosen: AtomicUsize,
    has_exported_snapshots: bool,
    /// The connection that keeps an exported snapshot alive, or those that joined a frozen one.
    held: Mutex<Vec<Box<dyn Connection>>>,
    /// How many of the latter the tasks have. It changes only under the lock of `held`.
    lent: AtomicUsize,
    returned: Condvar,
}

/// Which snapshot a task reads, as its split records it.
#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum View {
    Own,
    Exported(String),
    /// Only the connections that joined it can read it.
    Frozen,
}

impl SourceDatabase {
    pub fn new(candidates: Vec<Database>, has_exported_snapshots: bool) -> Self {
        Self {
            candidates,
            chosen: AtomicUsize::new(0),
            has_exported_snapshots,
            held: Mutex::default(),
            lent: AtomicUsize::new(0),
            returned: Condvar::new(),
        }
    }

    pub fn database(&self) -> &Database {
        &self.candidates[self.chosen.load(Ordering::Relaxed)]
    }

    /// That of the first URL, whichever is in use.
    pub fn identity(&self) -> String {
        self.candidates[0].identity()
    }

    /// Settles on the first URL that answers and passes the job's health checks.
    pub fn choose(&self, params: &Params, job: &JobContext) -> Result<Box<dyn Connection>> {
        loop {
            let has_next = self.chosen.load(Ordering::Relaxed) + 1 < self.candidates.len();
            let job = &if has_next { job.without_outage_timeout() } else { job.clone() };
            match connect_if_healthy(self.database(), params, job) {
                Err(error) if has_next => {
                    job.check_cancelled()?;
                    job.warn(format!("trying the next URL: {}", error.message()));
                    self.chosen.fetch_add(1, Ordering::Relaxed);
                }
                outcome => return outcome,
            }
        }
    }

    /// Takes a snapshot on `first`, for up to `tasks` tasks at once.
    pub fn share(
        &self,
        mut first: Box<dyn Connection>,
        tables: &[&str],
        tasks: usize,
        job: &JobContext,
    ) -> Result<View> {
        match (job.placement(), self.has_exported_snapshots) {
            (Placement::Here, _) | (Placement::Held, true) => {}
            (_, true) => {
                return Err(Error::new(
                    "workers share a snapshot only while `plan --hold` keeps it open",
                )
                .help("add `--hold`, or set this to false"));
            }
            (_, false) => {
                return Err(Error::new("this database cannot share a snapshot between processes")
                    .help("set this to false, or use `run`"));
            }
        }
        if self.has_exported_snapshots {
            let token = first.share_snapshot(tables)?;
            self.held().push(first);
            return Ok(View::Exported(token));
        }
        // One connection agrees with itself, and needs no lock.
        if tasks == 1 {
            first.join_snapshot("")?;
            *self.held() = vec![first];
            return Ok(View::Frozen);
        }
        // Logging in takes a while, so it comes before the lock, which ends when `first` is dropped.
        let joiners = (0..tasks).map(|_| self.database().connect(job));
        let mut joiners = joiners.collect::<Result<Vec<_>>>()?;
        let token = first.share_snapshot(tables)?;
        joiners.iter_mut().try_for_each(|connection| connection.join_snapshot(&token))?;
        *self.held() = joiners;
        Ok(View::Frozen)
    }

    /// Takes a connection that has joined the frozen snapshot, and waits if tasks have them all.
    pub fn take_frozen(&self, job: &JobContext) -> Result<Box<dyn Connection>> {
        let mut held = self.held();
        loop {
            if let Some(connection) = held.pop() {
                self.lent.fetch_add(1, Ordering::Relaxed);
                return Ok(connection);
            }
            if self.lent.load(Ordering::Relaxed) == 0 {
                return Err(Error::new("the snapshot was lost with the connections that held it")
                    .help("run the job again"));
            }
            job.check_cancelled()?;
            let waited = self.returned.wait_timeout(held, CANCEL_POLL_INTERVAL);
            held = waited.unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    /// Ends the loan of [`Self::take_frozen`], with the connection unless that is lost.
    pub fn return_frozen(&self, connection: Option<Box<dyn Connection>>) {
        let mut held = self.held();
        held.extend(connection);
        self.lent.fetch_sub(1, Ordering::Relaxed);
        self.returned.notify_all();
    }

    pub fn held(&self) -> MutexGuard<'_, Vec<Box<dyn Connection>>> {
        lock(&self.held)
    }
}

/// As in DataX, a URL that cannot be read is passed over like one that does not answer.
pub(super) fn readable(
    urls: &[String],
    open: impl Fn(&String) -> Result<Database>,
    job: &JobContext,
) -> Result<Vec<Database>> {
    let (mut databases, mut errors) = (Vec::new(), Vec::new());
    urls.iter().map(open).for_each(|opened| match opened {
        Ok(database) => databases.push(database),
        Err(error) => errors.push(error),
    });
    if databases.is_empty() {
        let empty = || Error::new("the list is empty").help("give the database's URL");
        return Err(errors.into_iter().next().unwrap_or_else(empty));
    }
    errors.iter().for_each(|error| job.warn(format!("a URL is passed over: {}", error.message())));
    Ok(databases)
}

fn connect_if_healthy(
    database: &Database,
    params: &Params,
    job: &JobContext,
) -> Result<Box<dyn Connection>> {
    let mut connection = database.connect(job)?;
    let name = database.url.name();
    if params.check_slave == Some(true) {
        connection.check_replica().map_err(|error| error.at(&name).key("checkSlave"))?;
    }
    for sql in params.pre_sql.iter().filter_map(|sql| statement_text(sql)) {
        let rows = connection.query(sql).map_err(|error| error.at(&name).key("preSql"))?;
        if !matches!(&rows[..], [row] if row.first().is_some_and(|value| value.as_deref() == Some("0")))
        {
            let error = Error::new(format!("`{sql}` did not give one row that holds 0")).at(name);
            return Err(error
                .key("preSql")
                .help("a reader's `preSql` is a health check; put set-up in `session`"));
        }
    }
    Ok(connection)
}
