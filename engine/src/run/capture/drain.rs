//! Reads the log on one thread and applies it on another, and decides when to commit.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::sync_channel;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use super::window::Window;
use crate::run::Observer;
use crate::run::task::spawn;
use crate::{
    Capture, ChangeLog, ChunkLimit, Error, Interruption, JobContext, LogStart, Report, Result,
};

/// A larger chunk collapses more, and visits each page of the target less often. The first ones are
/// small, so that the target soon has work.
const FIRST_CHUNK_BYTES: usize = 1 << 20;
const CHUNK_BYTES: usize = 12 << 20;
/// What a job that follows its source adds to the lag, to gather changes into sets.
const GATHERING_TIME: Duration = Duration::from_millis(200);

struct Drain<'a, 'window> {
    capture: &'a dyn Capture,
    window: &'a mut Window<'window>,
    report: &'a mut Report,
    observer: &'a dyn Observer,
    /// That of the log, which stops without the rest of the job.
    job: JobContext,
    last_shown: Instant,
}

/// Applies the log up to `end`, or further if a table is there already. Then it `follows`, or ends.
pub(super) fn drain(
    capture: &dyn Capture,
    window: &mut Window<'_>,
    (end, follows): (u64, bool),
    report: &mut Report,
    observer: &dyn Observer,
) -> Result<Option<Interruption>> {
    let context = &window.epoch.setup.context;
    let job = JobContext { cancel: context.cancel.child_token(), ..context.clone() };
    let positions = window.positions();
    let until = positions.iter().map(|position| position.offset).fold(end, u64::max);
    let start = LogStart { positions: &positions, can_cascade: window.can_cascade() };
    let mut log = capture.open(start, &job)?;
    let bytes = CHUNK_BYTES.min(job.memory_per_channel() / 8);
    let mut drain = Drain { capture, window, report, observer, job, last_shown: Instant::now() };

    let mut outcome = drain.apply_all(log.as_mut(), ChunkLimit { bytes, until, time: None });
    if follows && matches!(outcome, Ok(None)) {
        tracing::info!("caught up; following the source until the job is stopped");
        let limit = ChunkLimit { bytes, until: u64::MAX, time: Some(GATHERING_TIME) };
        outcome = drain.apply_all(log.as_mut(), limit);
    }
    if !matches!(outcome, Ok(None)) {
        drain.window.roll_back(outcome.as_ref().err());
        return outcome;
    }
    drop(log);
    drain.measure_retained(&positions[0].name)?;
    Ok(None)
}

impl Drain<'_, '_> {
    fn apply_all(
        &mut self,
        log: &mut dyn ChangeLog,
        limit: ChunkLimit,
    ) -> Result<Option<Interruption>> {
        let stored = &AtomicU64::new(self.window.stored_offset());
        let (sender, chunks) = sync_channel(0);
        let reading = &mut *log;
        let read = move || {
            let mut bytes = FIRST_CHUNK_BYTES.min(limit.bytes);
            loop {
                let acknowledged = reading.acknowledge(stored.load(Ordering::Acquire));
                let chunk = acknowledged.and_then(|()| reading.read(ChunkLimit { bytes, ..limit }));
                bytes = limit.bytes.min(2 * bytes);
                let has_more = matches!(&chunk, Ok(Ok(chunk))
                    if chunk.end.as_ref().is_none_or(|end| end.offset < limit.until));
                if sender.send(chunk).is_err() || !has_more {
                    return;
                }
            }
        };
        let interruption = thread::scope(|scope| {
            spawn(scope, "read-log".to_owned(), read)?;
            let stop_reading = self.job.cancel.clone().drop_guard();
            for chunk in chunks {
                let chunk = match chunk? {
                    Ok(chunk) => chunk,
                    Err(interruption) => return Ok(Some(interruption)),
                };
                if let Some(interruption) = self.window.apply(&chunk)? {
                    return Ok(Some(interruption));
                }
                if let Some(end) = &chunk.end {
                    self.window.commit_if_due(end, end.offset >= limit.until, self.report)?;
                    stored.store(self.window.stored_offset(), Ordering::Release);
                    self.show(&end.name, chunk.committed_at)?;
                }
            }
            stop_reading.disarm();
            Ok::<_, Error>(None)
        })?;
        if interruption.is_none() {
            log.acknowledge(self.window.stored_offset())?;
        }
        Ok(interruption)
    }

    fn show(&mut self, name: &str, committed_at: Option<SystemTime>) -> Result<()> {
        let setup = self.window.epoch.setup;
        let since = self.window.waiting_since.or(committed_at);
        let lag = since.and_then(|time| time.elapsed().ok()).unwrap_or_default();
        self.report.changes.get_or_insert_default().lag_seconds = lag.as_secs_f64();
        self.report.elapsed_seconds = setup.started.elapsed().as_secs_f64();
        if self.last_shown.elapsed() >= setup.settings.report_interval {
            self.last_shown = Instant::now();
            self.measure_retained(name)?;
            self.observer.progress(self.report);
        }
        self.observer.counted(self.report);
        Ok(())
    }

    fn measure_retained(&mut self, name: &str) -> Result<()> {
        let bytes = self.capture.retained_bytes(name, &self.window.epoch.setup.context)?;
        self.report.changes.get_or_insert_default().retained_bytes = bytes;
        Ok(())
    }
}
