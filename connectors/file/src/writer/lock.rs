//! Lets one commit at a time change a folder.

use std::fs::{self, File, TryLockError};
use std::time::{Duration, Instant};

use datax_arrow_engine::{Error, JobContext, Result};
use datax_arrow_store::{Address, OWN_PREFIX, join};

use crate::lease::Lease;

const LONGEST_WAIT: Duration = Duration::from_secs(600);

/// It is held until it is dropped.
pub(super) enum FolderLock {
    Local { _folder: File },
    Leased { lease: Option<Lease>, folder: Address },
}

impl FolderLock {
    pub fn take(folder: &Address, job: &JobContext) -> Result<Self> {
        let start = Instant::now();
        while start.elapsed() < LONGEST_WAIT {
            if let Some(lock) = Self::try_take(folder, job)? {
                return Ok(lock);
            }
            // Two that give way to each other must not come back together.
            let longest = if folder.store.is_local() { 20 } else { 4000 };
            job.sleep(Duration::from_millis(fastrand::u64(1..longest)))?;
        }
        let name = folder.store.display(&folder.path);
        Err(Error::transient(format!("another job has been committing to {name} for ten minutes"))
            .help("run this one again when that has ended"))
    }

    /// Fails if the lock has been lost, as it can be while a store is out of reach.
    pub fn check(&self) -> Result<()> {
        match self {
            Self::Leased { lease: Some(lease), .. } => lease.check(),
            _ => Ok(()),
        }
    }

    fn try_take(Address { store, path }: &Address, job: &JobContext) -> Result<Option<Self>> {
        if store.is_local() {
            let folder = fs::create_dir_all(path).and_then(|()| File::open(path));
            let folder =
                folder.map_err(|error| Error::new(error).at(format!("cannot open {path}")))?;
            match folder.try_lock() {
                Ok(()) => return Ok(Some(Self::Local { _folder: folder })),
                Err(TryLockError::WouldBlock) => return Ok(None),
                // Some network file systems cannot lock a folder.
                Err(TryLockError::Error(_)) => {}
            }
        }
        let folder =
            Address { store: store.clone(), path: join(path, &format!("{OWN_PREFIX}lock")) };
        Ok(Lease::take(&folder, job)?.map(|lease| Self::Leased { lease: Some(lease), folder }))
    }
}

impl Drop for FolderLock {
    fn drop(&mut self) {
        if let Self::Leased { lease, folder } = self {
            *lease = None;
            folder.store.prune(&folder.path);
        }
    }
}
