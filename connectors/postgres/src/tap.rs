//! Takes the rows of a scan out of the server's stream before the driver sees them.
//!
//! A plain `SELECT` costs the server a sixth less than `COPY` does, but the driver would allocate
//! for each of its rows. So the rows go straight into a [`Block`], and the driver gets all other
//! messages: to it, the query has no rows.

use std::io;
use std::ops::Range;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use datax_arrow_sql::database::lock;
use futures_util::future::{BoxFuture, FutureExt, TryFutureExt};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_postgres::tls::{ChannelBinding, TlsConnect, TlsStream};

use super::read::Block;

/// The driver and rustls would each ask the system for a few kilobytes at a time.
const READ_BYTES: usize = 256 << 10;
/// Reads of this size show a server that is slower than we are, and not a full TCP window.
const TRICKLE_BYTES: Range<usize> = 8 << 10..48 << 10;
const DATA_ROW: u8 = b'D';
/// A message's type and length.
const HEADER: usize = 5;

/// Says where the rows of a connection go. Clones share it.
#[derive(Clone, Default)]
pub(super) struct Valve(Arc<Mutex<Flow>>);

#[derive(Default)]
pub(super) struct Flow {
    /// Whether the login is over, after which all bytes are whole messages.
    pub is_logged_in: bool,
    /// Without one, rows go to the driver.
    pub block: Option<Block>,
    /// Whether nothing more is read until the block has been emptied.
    pub is_paused: bool,
    /// Whether any bytes of a row have come since this was last cleared.
    pub has_moved: bool,
    has_tls: bool,
}

impl Valve {
    pub fn flow(&self) -> MutexGuard<'_, Flow> {
        lock(&self.0)
    }
}

/// A buffered stream. Of the two that a connection with TLS has, the outer one sees the messages.
pub(super) struct Tap<S> {
    stream: S,
    valve: Valve,
    is_tls: bool,
    buffer: Box<[u8]>,
    unread: Range<usize>,
    /// What is left of the current message, and whether that is a row for the block.
    left: usize,
    is_in_row: bool,
    is_ahead_of_server: bool,
}

impl<S> Tap<S> {
    pub fn new(stream: S, valve: Valve) -> Self {
        Self {
            stream,
            valve,
            is_tls: false,
            buffer: vec![0; READ_BYTES].into(),
            unread: 0..0,
            left: 0,
            is_in_row: false,
            is_ahead_of_server: false,
        }
    }

    /// Deals out the bytes that have arrived, until `out` or the block is full.
    fn deal(&mut self, flow: &mut Flow, out: &mut ReadBuf<'_>) {
        let mut bytes = &self.buffer[self.unread.clone()];
        if !flow.is_logged_in || flow.has_tls != self.is_tls {
            let length = bytes.len().min(out.remaining());
            out.put_slice(&bytes[..length]);
            self.unread.start += length;
            return;
        }
        while !bytes.is_empty() && out.remaining() > 0 {
            if self.left == 0 {
                let Some((&[kind, length @ ..], body)) = bytes.split_first_chunk::<HEADER>() else {
                    break;
                };
                // The length counts its own four bytes.
                self.left = (u32::from_be_bytes(length) as usize).max(4) + 1;
                self.is_in_row = false;
                match flow.block.as_mut().filter(|_| kind == DATA_ROW) {
                    Some(block) if block.is_full() => {
                        (self.left, flow.is_paused) = (0, true);
                        break;
                    }
                    Some(block) => {
                        block.start_row();
                        (bytes, self.left, self.is_in_row) = (body, self.left - HEADER, true);
                    }
                    None => {}
                }
            }
            let room = if self.is_in_row { self.left } else { self.left.min(out.remaining()) };
            let (part, rest) = bytes.split_at(room.min(bytes.len()));
            match (self.is_in_row, &mut flow.block) {
                (true, Some(block)) => block.extend(part),
                // The scan was given up.
                (true, None) => {}
                (false, _) => out.put_slice(part),
            }
            flow.has_moved |= self.is_in_row;
            (bytes, self.left) = (rest, self.left - part.len());
        }
        self.unread.start = self.unread.end - bytes.len();
    }
}

impl<S: AsyncRead + Unpin> Tap<S> {
    /// Gives the number of new bytes.
    fn fill(&mut self, is_scanning: bool, cx: &mut Context<'_>) -> Poll<io::Result<usize>> {
        // In a long result, waking for each of the server's buffers costs both sides more than the
        // data does.
        if std::mem::take(&mut self.is_ahead_of_server) {
            std::thread::sleep(Duration::from_millis(1));
        }
        self.buffer.copy_within(self.unread.clone(), 0);
        self.unread = 0..self.unread.len();
        let mut room = ReadBuf::new(&mut self.buffer[self.unread.end..]);
        ready!(Pin::new(&mut self.stream).poll_read(cx, &mut room))?;
        let length = room.filled().len();
        self.unread.end += length;
        self.is_ahead_of_server = is_scanning && !self.is_tls && TRICKLE_BYTES.contains(&length);
        Poll::Ready(Ok(length))
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Tap<S> {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        out: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let (tap, room) = (self.get_mut(), out.remaining());
        let valve = tap.valve.clone();
        loop {
            let mut flow = valve.flow();
            tap.deal(&mut flow, out);
            if out.remaining() < room || room == 0 {
                return Poll::Ready(Ok(()));
            }
            // Whoever empties the block polls the driver again.
            if flow.is_paused {
                return Poll::Pending;
            }
            let is_scanning = flow.block.is_some();
            drop(flow);
            if ready!(tap.fill(is_scanning, cx))? == 0 {
                return Poll::Ready(Ok(()));
            }
        }
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Tap<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

impl<S: TlsStream + Unpin> TlsStream for Tap<S> {
    fn channel_binding(&self) -> ChannelBinding {
        self.stream.channel_binding()
    }
}

/// Starts TLS, and puts a second [`Tap`] around it.
pub(super) struct TappedTls<T>(pub T);

impl<S, T: TlsConnect<Tap<S>, Future: Send + 'static>> TlsConnect<Tap<S>> for TappedTls<T> {
    type Stream = Tap<T::Stream>;
    type Error = T::Error;
    type Future = BoxFuture<'static, Result<Self::Stream, T::Error>>;

    fn connect(self, stream: Tap<S>) -> Self::Future {
        let valve = stream.valve.clone();
        valve.flow().has_tls = true;
        self.0.connect(stream).map_ok(|tls| Tap { is_tls: true, ..Tap::new(tls, valve) }).boxed()
    }
}

#[cfg(test)]
mod tests {
    use std::task::Waker;

    use super::*;

    /// Gives its bytes in pieces of random length.
    struct Choppy(Vec<u8>, fastrand::Rng);

    impl AsyncRead for Choppy {
        fn poll_read(
            mut self: Pin<&mut Self>,
            _: &mut Context<'_>,
            out: &mut ReadBuf<'_>,
        ) -> Poll<io::Result<()>> {
            let length = self.1.usize(1..60).pow(2).min(out.remaining()).min(self.0.len());
            out.put_slice(self.0.drain(..length).as_slice());
            Poll::Ready(Ok(()))
        }
    }

    #[test]
    fn rows_reach_the_block_and_all_else_the_driver_however_the_bytes_arrive() {
        let mut random = fastrand::Rng::with_seed(4);
        let (mut sent, mut values, mut others) = (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..1000 {
            let (value, is_row) = (vec![DATA_ROW; random.usize(..30).pow(2)], random.u8(..9) > 0);
            let body = [&[0, 1][..], &(value.len() as u32).to_be_bytes(), &value].concat();
            let kind = if is_row { DATA_ROW } else { b'N' };
            let message = [&[kind][..], &(body.len() as u32 + 4).to_be_bytes(), &body].concat();
            sent.extend(&message);
            if is_row { values.push(value) } else { others.extend(message) }
        }
        let valve = Valve::default();
        *valve.flow() =
            Flow { is_logged_in: true, block: Some(Block::default()), ..Flow::default() };
        let mut tap = Tap::new(Choppy(sent, random.fork()), valve.clone());
        let (mut got_values, mut got_others, mut is_at_end) = (Vec::new(), Vec::new(), false);
        while !is_at_end {
            let mut room = vec![0; random.usize(1..50)];
            let (mut out, mut cx) = (ReadBuf::new(&mut room), Context::from_waker(Waker::noop()));
            is_at_end = Pin::new(&mut tap).poll_read(&mut cx, &mut out).is_ready()
                && out.filled().is_empty();
            got_others.extend_from_slice(out.filled());
            let mut flow = valve.flow();
            if std::mem::take(&mut flow.is_paused) || is_at_end {
                let block = flow.block.as_mut().unwrap();
                block.open(1).unwrap();
                block.next_column(|_, value| value.map(|it| got_values.push(it.to_vec()))).unwrap();
                block.close().unwrap();
            }
        }
        assert!(got_values == values && got_others == others);
    }
}
