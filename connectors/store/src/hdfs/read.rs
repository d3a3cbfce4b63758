//! Reads a range of a file, past DataNodes that are silent.
//!
//! The client waits a whole socket timeout for each of those, and anew for each file. So where bytes
//! are late, a second reader asks for them, and the NameNode names the replicas in another order.

use std::ops::Range;
use std::time::Duration;

use bytes::Bytes;
use datax_arrow_engine::Result;
use futures_util::StreamExt;
use futures_util::stream::{BoxStream, FuturesUnordered};
use hdfs_native::HdfsError;

use super::Hdfs;
use super::failure::explain;
use crate::remote::{Delivery, with_timeout};

/// Each further reader is started after twice as long, so that a slow link is not made slower.
const FIRST_DELAY: Duration = Duration::from_secs(1);
const MOST_READERS: u32 = 6;

type Packets = BoxStream<'static, Result<Bytes, HdfsError>>;

impl Hdfs {
    pub(super) async fn read(
        &self,
        path: &str,
        mut range: Range<u64>,
        to: &Delivery,
    ) -> Result<()> {
        let mut packets = None;
        loop {
            let next = self.next_packet(path, &range, packets);
            let (packet, rest) = with_timeout(self.transfer_timeout(), next).await??;
            let Some(packet) = packet else { return Ok(()) };
            (range.start, packets) = (range.start + packet.len() as u64, Some(rest));
            to.send(packet).await?;
        }
    }

    /// The start of `range`, from `packets` or from a new reader, and what gives the rest of it.
    async fn next_packet(
        &self,
        path: &str,
        range: &Range<u64>,
        packets: Option<Packets>,
    ) -> Result<(Option<Bytes>, Packets)> {
        let first_of = async |packets: Option<Packets>| {
            let mut packets = match packets {
                Some(packets) => packets,
                None => self.open(path, range).await?,
            };
            Ok((packets.next().await.transpose().map_err(explain)?, packets))
        };
        let mut readers = FuturesUnordered::from_iter([first_of(packets)]);
        for started in 1..MOST_READERS {
            let delay = FIRST_DELAY * (1 << (started - 1));
            match tokio::time::timeout(delay, readers.select_next_some()).await {
                Ok(outcome) => return outcome,
                Err(_) => readers.push(first_of(None)),
            }
        }
        readers.select_next_some().await
    }

    async fn open(&self, path: &str, range: &Range<u64>) -> Result<Packets> {
        let file = self.call(self.client().await?.read(path)).await?;
        let [start, end] = [range.start, range.end].map(|at| file.file_length().min(at as usize));
        Ok(file.read_range_stream(start, end - start).boxed())
    }
}
