//! An exclusive lock on a table, as Iceberg's own library takes it for a commit.

use std::time::{Duration, Instant};

use datax_arrow_engine::{Error, JobContext, Result};

use super::Metastore;
use super::tree::{Record, Tree};

const EXCLUSIVE: i32 = 3;
const OF_TABLE: i32 = 2;
const ACQUIRED: i64 = 1;
const AGENT: &str = "datax-arrow ";
/// Hive's own `hive.txn.timeout`, which only a metastore that runs its housekeeping enforces.
const ABANDONED_MILLIS: i64 = 300_000;
const LONGEST_WAIT: Duration = Duration::from_secs(360);

/// It is held until it is dropped.
pub(crate) struct Lock<'a> {
    metastore: &'a Metastore,
    job: &'a JobContext,
    id: i64,
}

impl Metastore {
    pub fn lock<'a>(
        &'a self,
        database: &str,
        table: &str,
        job: &'a JobContext,
    ) -> Result<Lock<'a>> {
        let names = [database, table].map(|name| Tree::from(name.to_lowercase().as_str()));
        let (agent, host) =
            (format!("{AGENT}{}", job.run_key()), whoami::hostname().unwrap_or_default());
        let component = Record::from([
            Tree::Int(EXCLUSIVE),
            Tree::Int(OF_TABLE),
            names[0].clone(),
            names[1].clone(),
        ]);
        let request = Record::of([
            (1, Tree::of_records([component.into()])),
            (3, self.user.as_str().into()),
            (4, host.as_str().into()),
            (5, agent.as_str().into()),
        ]);
        let mut reply = self.call("lock", [request.into()], job)?.value()?;
        let (lock, start) =
            (Lock { metastore: self, job, id: reply.field(1).number() }, Instant::now());
        while reply.field(2).number() != ACQUIRED {
            if start.elapsed() > LONGEST_WAIT {
                return Err(Error::transient(format!(
                    "{database}.{table} has been locked for six minutes"
                ))
                .help("`SHOW LOCKS` in Hive names the holder"));
            }
            let all =
                self.call("show_locks", [Record::from(names.clone()).into()], job)?.value()?;
            lock.release_abandoned(all.field(1).items(), &agent);
            job.sleep(
                Duration::from_millis(fastrand::u64(20..100))
                    + (start.elapsed() / 8).min(Duration::from_secs(3)),
            )?;
            reply = self.call("check_lock", [lock.request()], job)?.value()?;
        }
        Ok(lock)
    }
}

impl Lock<'_> {
    fn request(&self) -> Tree {
        Record::from([Tree::Long(self.id)]).into()
    }

    /// Releases the locks of this run's dead processes, and those of other runs that have gone silent.
    fn release_abandoned(&self, locks: &[Tree], agent: &str) {
        let (id_of, last_heartbeat) =
            (|lock: &Tree| lock.field(1).number(), |lock: &Tree| lock.field(8).number());
        // Our own tells the server's time.
        let now = locks.iter().find(|lock| id_of(lock) == self.id).map_or(0, last_heartbeat);
        for lock in locks
            .iter()
            .filter(|lock| id_of(lock) != self.id && lock.field(13).text().starts_with(AGENT))
        {
            if lock.field(13).text() == agent || now - last_heartbeat(lock) > ABANDONED_MILLIS {
                drop(Self { id: id_of(lock), ..*self });
            }
        }
    }

    /// Fails if the lock has been lost.
    pub fn check(&self) -> Result<()> {
        let outcome = self.metastore.call("heartbeat", [self.request()], self.job)?.value();
        outcome.map(drop).map_err(|error| Error::transient(error.message()))
    }
}

impl Drop for Lock<'_> {
    fn drop(&mut self) {
        if let Err(error) = self.metastore.call("unlock", [self.request()], self.job) {
            self.job.warn(format!("the lock {} stays: {}", self.id, error.message()));
        }
    }
}
