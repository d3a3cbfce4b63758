//! What a task counts. A journal keeps these, so a new field needs a default that means "not counted".

use std::collections::BTreeMap;
use std::iter::Sum;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Bottleneck, Records};

/// The step of a task that found a row dirty.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Side {
    Reader,
    Transformer,
    Writer,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Tally {
    /// Rows and bytes that entered the channel.
    pub sent: u64,
    pub sent_bytes: u64,
    /// Rows and bytes that left it.
    pub received: u64,
    pub received_bytes: u64,
    /// Dirty rows and the size of their text, by [`Side`].
    pub dirty: [u64; 3],
    pub dirty_bytes: [u64; 3],
    pub filtered: u64,
    pub transformed: u64,
    pub transform_time: Duration,
    pub reader_blocked: Duration,
    pub writer_starved: Duration,
    pub throttled: Duration,
    /// How much of its split's size the reader has been through.
    pub advanced: u64,
    /// Rows that the writer has put in the target for good.
    pub committed: u64,
    pub finished: u64,
    pub retried: u64,
    pub reused: u64,
}

impl Tally {
    pub fn records(&self) -> Records {
        let written = self.received.saturating_sub(self.dirty[Side::Writer as usize]);
        let dirty = self.dirty.iter().sum();
        let read = written + dirty + self.filtered;
        Records { read, written, dirty, filtered: self.filtered, committed: 0 }
    }

    pub fn bottleneck(&self) -> Option<Bottleneck> {
        (self.sent > 0).then(|| match self.reader_blocked > self.writer_starved {
            true => Bottleneck::Writer,
            false if self.throttled > self.writer_starved / 2 => Bottleneck::Throttle,
            false => Bottleneck::Reader,
        })
    }

    pub fn under_datax_names(&self, elapsed: Duration) -> BTreeMap<String, u64> {
        let [reader, transformer, writer] = self.dirty;
        let [reader_bytes, transformer_bytes, writer_bytes] = self.dirty_bytes;
        let (unread, unread_bytes) = (reader + transformer, reader_bytes + transformer_bytes);
        let nanos = |time: Duration| time.as_nanos() as u64;
        let per_second = |count: u64| (count as f64 / elapsed.as_secs_f64().max(1.0)) as u64;
        let counters = [
            ("readSucceedRecords", self.sent),
            ("readSucceedBytes", self.sent_bytes),
            ("readFailedRecords", unread),
            ("readFailedBytes", unread_bytes),
            ("writeReceivedRecords", self.received),
            ("writeReceivedBytes", self.received_bytes),
            ("writeFailedRecords", writer),
            ("writeFailedBytes", writer_bytes),
            ("writeSucceedRecords", self.received.saturating_sub(writer)),
            ("writeSucceedBytes", self.received_bytes.saturating_sub(writer_bytes)),
            ("totalReadRecords", self.sent + unread),
            ("totalReadBytes", self.sent_bytes + unread_bytes),
            ("totalErrorRecords", unread + writer),
            ("totalErrorBytes", unread_bytes + writer_bytes),
            ("totalTransformerSuccessRecords", self.transformed + self.filtered),
            ("totalTransformerFailedRecords", transformer),
            ("totalTransformerFilterRecords", self.filtered),
            ("totalTransformerUsedTime", nanos(self.transform_time)),
            ("waitWriterTime", nanos(self.reader_blocked)),
            ("waitReaderTime", nanos(self.writer_starved)),
            ("recordSpeed", per_second(self.sent)),
            ("byteSpeed", per_second(self.sent_bytes)),
            ("stage", self.finished),
        ];
        counters.map(|(name, count)| (name.to_owned(), count)).into()
    }
}

impl Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(tallies: I) -> Self {
        let by_side = |a: [u64; 3], b: [u64; 3]| std::array::from_fn(|side| a[side] + b[side]);
        tallies.fold(Self::default(), |a, b| Self {
            sent: a.sent + b.sent,
            sent_bytes: a.sent_bytes + b.sent_bytes,
            received: a.received + b.received,
            received_bytes: a.received_bytes + b.received_bytes,
            dirty: by_side(a.dirty, b.dirty),
            dirty_bytes: by_side(a.dirty_bytes, b.dirty_bytes),
            filtered: a.filtered + b.filtered,
            transformed: a.transformed + b.transformed,
            transform_time: a.transform_time + b.transform_time,
            reader_blocked: a.reader_blocked + b.reader_blocked,
            writer_starved: a.writer_starved + b.writer_starved,
            throttled: a.throttled + b.throttled,
            advanced: a.advanced + b.advanced,
            committed: a.committed + b.committed,
            finished: a.finished + b.finished,
            retried: a.retried + b.retried,
            reused: a.reused + b.reused,
        })
    }
}
