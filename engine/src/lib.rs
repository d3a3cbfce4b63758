//! The job model, plugin traits and scheduler of datax-arrow.
//!
//! A [`Job`] and a [`Registry`] of plugins make a [`Run`], which ends in a [`Report`]. Each task of
//! the run sends [`Batch`]es from a [`Reader`], through the [`Transformer`]s and a channel, to a
//! [`Writer`]. The engine knows no connector.
//!
//! Programs outside this workspace use the `datax-arrow` crate, which gives out the part that is
//! promised to last. On those types, a `#[doc(hidden)]` item is for the built-in plugins and the
//! command line alone.

#![warn(missing_docs)]

mod batch;
pub mod changes;
mod checksum;
pub mod convert;
pub mod definition;
mod error;
mod fail_point;
mod job;
mod journal;
pub mod json_parts;
pub mod json_path;
mod local_files;
mod lock_file;
mod logical;
mod outage;
mod packed;
mod panics;
mod permissions;
mod plugin;
mod report;
mod retry;
mod run;
mod secret;
mod state;
mod tally;
mod timing;
mod types;
mod waiting;
mod warnings;
mod watermark;

pub use batch::{BATCH_BYTES, Batch, DirtyRow, Location, MAX_ROW_BYTES, Origin, Rejection, Source};
pub use error::{Error, ErrorKind, Result, nearest, suggest};
pub use fail_point::fail_point;
pub use job::{ByteSize, Job, TextOr, Variables};
pub use journal::{JournalStore, Journaling};
pub use local_files::{LocalFiles, resolve as resolve_path};
pub use lock_file::LockFile;
pub use logical::Logical;
#[doc(hidden)]
pub use outage::{Availability, OutageRetry};
pub use packed::Packed;
pub use panics::{is_panic_expected, unless_it_panics};
pub use permissions::copy_permissions;
pub use plugin::{
    Applied, Capture, ChangeLog, ChangeSource, ChangeTarget, ChunkLimit, Comparison, DefinedSource,
    FileSource, Guarantee, Guesses, Handler, Identified, Identity, Increment, IncrementalSource,
    Interruption, JobContext, LoadPlan, Locking, LogStart, LoggedColumns, Make, MakeAnother,
    Mirror, Outputs, OwnOutput, Params, Placement, PlannedLoad, PluginInfo, PositionStore,
    Published, PublishedFile, ReadBack, Reader, ReaderAbilities, Registry, RenewableSource, Rerun,
    Role, RunRecords, Scan, Since, Split, SplitAdvice, Stage, Table, TableCreator, TablePatterns,
    TableSource, TableTarget, TargetLock, TaskLayout, Transform, Transformed, Transformer,
    Undefined, Verdict, Verifier, Writer, WriterAbilities,
};
pub use report::{
    Bottleneck, ChangeReport, Deleted, Records, Report, Status, TableReport, Tasks, Verification,
    Warning,
};
pub use retry::Backoff;
pub use run::{
    Input, Observer, Options, Output, Plan, PlannedTask, Preview, Run, Stop, StoredPlan, Task,
    TaskGroup,
};
pub use secret::{Secret, has_password, mask_secrets, remember_secrets_in_arguments};
pub use state::{RemoteStores, StateStore};
pub use timing::Timing;
pub use types::{
    DeclaredType, Tag, WALL_CLOCK, Want, Wants, decimal_type, instant_type, positional_name,
};
pub use waiting::{in_parallel, look_ahead};
pub use watermark::{Advance, Position, PositionKey, Stored, Watermark, WatermarkFile, Watermarks};
