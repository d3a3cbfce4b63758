//! Apache ORC, version 1, written from its specification.

mod integers;
mod proto;
mod read;
#[cfg(test)]
mod tests;
mod write;

pub use read::{OrcRead, OrcReadOptions};
pub use write::{OrcCodec, OrcWrite, OrcWriteOptions};

const MAGIC: &str = "ORC";

/// The attribute of a `timestamp` whose values are instants. It names the zone that shows them.
const INSTANT_ZONE: &str = "datax-arrow.instants.zone";

/// Timestamps count from the start of 2015, on the writer's clocks.
const EPOCH_SECONDS: i64 = 1_420_070_400;
const MICROS: i64 = 1_000_000;
