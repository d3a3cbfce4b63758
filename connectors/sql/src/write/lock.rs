//! Keeps two runs from one table where each would spoil the other's work: those of one incremental
//! job, and those that count on having the table to themselves.

use std::time::{Duration, Instant};

use datax_arrow_engine::{Error, JobContext, Locking, Result, TargetLock};
use twox_hash::XxHash64;

use super::SqlWriter;
use super::scripts::deletes_from;
use crate::write_mode::OldRows;

const LONGEST_WAIT: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

impl SqlWriter {
    /// The same for runs that must not overlap. `None` if this one can run beside any.
    fn lock_name(&self, watermark: Option<&str>) -> Option<String> {
        let mut names: Vec<String> =
            self.session.targets().values().map(ToString::to_string).collect();
        if names.is_empty() {
            names.extend(self.tables.iter().map(|table| table.name.replace(['"', '`'], "")));
        }
        let database = &self.session.databases[0].url;
        let home = database.property("currentSchema").unwrap_or("public");
        for name in &mut names {
            *name = name.strip_prefix(&format!("{home}.")).unwrap_or(name).to_lowercase();
        }
        names.sort();
        // Jobs that each delete their own rows, by a `WHERE` or a partition, can run side by side.
        let deletes = |sql: &String| self.tables.iter().any(|table| deletes_from(sql, &table.name));
        let deletions = self.scripted(&self.params.pre_sql).map(|(.., sql)| sql.to_lowercase());
        let deletions: Vec<String> = deletions.filter(deletes).collect();
        let takes_all = |sql: &String| !sql.contains("where") && !sql.contains("partition");
        let rows = if self.old_rows != OldRows::Stay || deletions.iter().any(takes_all) {
            String::new()
        } else if !deletions.is_empty() {
            deletions.concat()
        } else {
            watermark?.to_owned()
        };
        let file = if database.scheme == "sqlite" { "" } else { &database.database };
        Some(format!("{file} {home} {} {rows}", names.join(",")))
    }
}

impl Locking for SqlWriter {
    fn lock(&self, watermark: Option<&str>, job: &JobContext) -> Result<Option<TargetLock>> {
        let name = self.lock_name(watermark).filter(|_| self.product.tracks_runs());
        let Some(name) = name.filter(|name| job.claim_lock(name)) else { return Ok(None) };
        let mut connection = self.session.databases[0].connect_plainly(job)?;
        let (name, start) = (XxHash64::oneshot(0, name.as_bytes()), Instant::now());
        while !connection.try_lock(name)? {
            if start.elapsed() > LONGEST_WAIT {
                return Err(Error::new(format!("another run is loading {}", self.tables[0].name))
                    .help("run this job again when that one has ended"));
            }
            job.sleep(POLL_INTERVAL)?;
        }
        Ok(Some(Box::new(connection)))
    }
}
