//! The replication protocol: a stream of the plugin's messages, and our word of how far we are.

use std::ops::Range;
use std::time::{Duration, Instant};

use datax_arrow_engine::{Error, Result};

use super::lsn_text;
use crate::client::Client;
use crate::protocol::{Body, HEADER, Requests, garbled, keep_next, reply, split_header};
use crate::wire::Wire;
use crate::{identifier, literal};

/// The server sends each message by itself, and waking a reader for it would cost it more than
/// decoding does.
const PAUSE: Duration = Duration::from_millis(10);
/// A read of this size shows that more is waiting.
const PLENTY: usize = 128 << 10;
const PING_INTERVAL: Duration = Duration::from_secs(10);

pub(super) enum Event {
    /// Where it is in [`Stream::bytes`].
    Message(Range<usize>),
    /// The server has sent every transaction that commits before this offset.
    Reached(u64),
    Nothing,
}

pub(super) struct Stream {
    client: Client,
    is_ahead_of_server: bool,
    received: u64,
    confirmed: u64,
    last_sent: Instant,
}

impl Stream {
    pub fn start(wire: Wire, name: &str, offset: u64) -> Result<Self> {
        // We do not answer while the target is busy. With no limit at all, each message costs more.
        wire.execute("SET wal_sender_timeout = '7d'")?;
        let (mut client, mut request) = (wire.into_client(), Requests::default());
        request.query(&format!(
            "START_REPLICATION SLOT {} LOGICAL {} (proto_version '1', publication_names {})",
            identifier(name),
            lsn_text(offset),
            literal(name)
        ))?;
        client.send_more(&request)?;
        loop {
            match keep_next(&mut client.socket)? {
                (reply::COPY_BOTH, _) => break,
                (reply::ERROR, body) => return Err(client.refusal(body).into()),
                _ => {}
            }
        }
        Ok(Self {
            client,
            is_ahead_of_server: false,
            received: offset,
            confirmed: 0,
            last_sent: Instant::now(),
        })
    }

    pub fn bytes(&self) -> &[u8] {
        self.client.socket.kept()
    }

    pub fn next(&mut self) -> Result<Event> {
        /// The letter, two offsets and a time.
        const DATA_HEADER: usize = 25;
        let unread = self.client.socket.unread();
        if split_header(unread).is_none_or(|(_, length)| unread.len() < HEADER + length) {
            return self.receive().map(|()| Event::Nothing);
        }
        let (letter, body) = keep_next(&mut self.client.socket)?;
        match (letter, &self.bytes()[body.clone()]) {
            (reply::COPY_DATA, [b'w', ..]) if body.len() > DATA_HEADER => {
                Ok(Event::Message(body.start + DATA_HEADER..body.end))
            }
            (reply::COPY_DATA, [b'k', rest @ ..]) => {
                let mut rest = Body(rest);
                let (offset, _time, [wants_reply]) =
                    (u64::from_be_bytes(rest.bytes()?), rest.bytes::<8>()?, rest.bytes()?);
                self.received = self.received.max(offset);
                if wants_reply != 0 {
                    self.send_status(0, false)?;
                }
                Ok(Event::Reached(offset))
            }
            (reply::ERROR, _) => Err(self.client.refusal(body).into()),
            (reply::NOTICE | reply::PARAMETER, _) => Ok(Event::Nothing),
            (reply::COPY_DATA, _) => Err(garbled()),
            _ => Err(Error::transient("the server has ended the stream of changes")),
        }
    }

    fn receive(&mut self) -> Result<()> {
        if self.last_sent.elapsed() >= PING_INTERVAL {
            self.send_status(0, true)?;
        }
        if self.is_ahead_of_server {
            std::thread::sleep(PAUSE);
        }
        self.client.socket.discard_taken();
        self.is_ahead_of_server = self.client.socket.receive_now()? < PLENTY;
        Ok(())
    }

    pub fn confirm(&mut self, offset: u64) -> Result<()> {
        if offset <= self.confirmed {
            return Ok(());
        }
        self.confirmed = offset;
        self.send_status(offset, false)
    }

    /// With 0 for what is `stored`, the slot stays where it is, and a server that is shutting down
    /// does not wait for the target.
    fn send_status(&mut self, stored: u64, wants_reply: bool) -> Result<()> {
        let [received, stored] = [self.received.max(stored), stored].map(u64::to_be_bytes);
        let mut message = Requests::default();
        message.push(
            reply::COPY_DATA,
            &[b"r", &received, &stored, &stored, &[0; 8], &[wants_reply.into()]],
        )?;
        self.last_sent = Instant::now();
        Ok(self.client.send_more(&message)?)
    }
}
