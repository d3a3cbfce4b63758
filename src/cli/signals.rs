//! Turns Ctrl-C and SIGTERM into an orderly stop. SIGQUIT counts as SIGTERM, as in DataX.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use datax_arrow_engine::{Error, Result, Stop};
use tokio::signal::unix::{SignalKind, signal};

use super::outcome::Outcome;

/// Leaves time to write the report within the five seconds that SIGTERM is promised.
const GRACE: Duration = Duration::from_millis(4500);
const PARENT_POLL_INTERVAL: Duration = Duration::from_millis(100);

/// The process whose end counts as SIGTERM. A job that outlived its caller could commit beside the
/// caller's next attempt.
pub static PARENT: OnceLock<Option<u32>> = OnceLock::new();

/// The first signal stops the run: after Ctrl-C it cleans up, and after SIGTERM it stays resumable.
/// A second ends the process at once.
pub struct Signals(Arc<OnceLock<u8>>);

impl Signals {
    pub fn watch(stop: Stop, outcome: Arc<Outcome>) -> Result<Self> {
        let received = Arc::new(OnceLock::new());
        listen(stop, outcome, received.clone())
            .map_err(|error| Error::new(error).at("cannot watch for signals"))?;
        Ok(Self(received))
    }

    /// The shell's status for the signal that came, if one did.
    pub fn exit_status(&self) -> Option<u8> {
        self.0.get().copied()
    }
}

async fn loss_of_parent() {
    let Some(Some(parent)) = PARENT.get() else { return std::future::pending().await };
    while std::os::unix::process::parent_id() == *parent {
        tokio::time::sleep(PARENT_POLL_INTERVAL).await;
    }
}

fn listen(stop: Stop, outcome: Arc<Outcome>, received: Arc<OnceLock<u8>>) -> std::io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let (mut interrupt, mut terminate, mut quit) = {
        let _entered = runtime.enter();
        (
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
            signal(SignalKind::quit())?,
        )
    };
    let watch = async move {
        loop {
            let status = tokio::select! {
                _ = interrupt.recv() => 130,
                _ = terminate.recv() => 143,
                _ = quit.recv() => 143,
                () = loss_of_parent(), if received.get().is_none() => 143,
                () = tokio::time::sleep(GRACE), if received.get() == Some(&143) => {
                    std::process::exit(if outcome.abandon() { 0 } else { 143 });
                }
            };
            if received.set(status).is_err() {
                std::process::exit(status.into());
            }
            if status == 143 {
                stop.suspend()
            } else {
                stop.request()
            }
            if !outcome.is_told() {
                tracing::warn!("stopping; a second signal ends the process without cleaning up");
            }
        }
    };
    std::thread::Builder::new()
        .name("signals".into())
        .spawn(move || runtime.block_on(watch))
        .map(drop)
}
