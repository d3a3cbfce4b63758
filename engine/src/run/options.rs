//! What the caller of a run can set, and how it stops and watches one.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::Plan;
use crate::changes::CaptureMode;
use crate::{ByteSize, Journaling, Report};

/// What the caller can set from outside the job file.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// Replaces the job's channel count.
    pub channels: Option<NonZeroUsize>,
    /// Replaces `speed.byte`.
    pub max_rate: Option<ByteSize>,
    /// The memory for all channels together. By default, 60 % of the machine's or the container's.
    pub memory: Option<ByteSize>,
    /// For how long a server that has answered before is waited for. By default, three minutes.
    pub outage_timeout: Option<Duration>,
    /// A file that gets every dirty row, as JSON Lines.
    pub rejects: Option<PathBuf>,
    /// Without one, a run that is killed cannot be resumed, and leaves what it has staged.
    pub journal: Option<Journaling>,
    /// Whether to compare the target with the source after the commit.
    pub verify: bool,
    /// Whether to start afresh even beside rows that an earlier run has left in the target.
    pub restart: bool,
    /// What a scheduler calls all attempts of this run. Once one has succeeded, the others only
    /// repeat its report. It needs a `journal`.
    pub run_id: Option<String>,
    /// Whether an earlier attempt with that id may have had another state folder.
    pub may_lack_earlier_attempt: bool,
    /// Whether types are guessed from all the input at once, and not from a sample first.
    pub guesses_from_all_input: bool,
    /// Replaces the value of the reader's `changes`.
    #[doc(hidden)]
    pub capture_mode: Option<CaptureMode>,
    /// Stops the run from another thread.
    pub stop: Stop,
}

/// Stops a run. Its tasks end, but a commit under way is finished.
#[derive(Clone, Debug, Default)]
pub struct Stop {
    pub(super) cancel: CancellationToken,
    is_suspended: Arc<AtomicBool>,
}

impl Stop {
    /// Asks the run to stop as if it had failed, and returns at once.
    pub fn request(&self) {
        self.cancel.cancel();
    }

    /// The same, but a run that has a journal keeps what its finished tasks have staged.
    pub fn suspend(&self) {
        self.is_suspended.store(true, Ordering::SeqCst);
        self.request();
    }

    pub(super) fn is_suspended(&self) -> bool {
        self.is_suspended.load(Ordering::SeqCst)
    }
}

/// Watches a run, on the thread that started it.
pub trait Observer {
    /// The tasks are known, and about to start. The plan's fields may change in any release.
    fn planned(&self, _plan: &Plan) {}

    /// How often to call `counted`, if more often than at the job's `reportInterval`.
    fn interval(&self) -> Option<Duration> {
        None
    }

    /// The tasks are running, and the job's `reportInterval` has passed.
    fn progress(&self, _report: &Report) {}

    /// The counts so far. It is also called when a task has failed, and when all have ended.
    fn counted(&self, _report: &Report) {}

    /// The run has ended. The journal goes only afterwards, so that a success is never forgotten
    /// before it has been told.
    fn ended(&self, _report: &Report) {}
}

/// Watches nothing.
impl Observer for () {}
