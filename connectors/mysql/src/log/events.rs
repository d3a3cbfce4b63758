//! The stream of events that the server sends to a replica.

use std::io::{BufReader, Cursor, Read};
use std::time::{Duration, Instant};

use datax_arrow_engine::{Error, MAX_ROW_BYTES, Result};
use mysql_common::constants::Command;

use super::bytes::{Bytes, damaged, little_endian};
use super::place::Place;
use crate::client::Client;
use crate::error::ServerError;

const HEADER: usize = 19;
const CHECKSUM: usize = 4;
const ROTATE: u8 = 4;
const FORMAT: u8 = 15;
const HEARTBEATS: [u8; 2] = [27, 41];
/// MySQL's whole transaction, compressed.
const PAYLOAD: u8 = 40;

const PAUSE: Duration = Duration::from_millis(10);
/// The server is asked for a heartbeat every second.
const LONGEST_SILENCE: Duration = Duration::from_secs(60);

pub(super) struct Event<'a> {
    pub kind: u8,
    /// In seconds since 1970.
    pub time: u32,
    pub flags: u16,
    pub body: &'a [u8],
}

impl<'a> Event<'a> {
    /// Also gives where the next one starts, which is 0 for one that is not in the file.
    fn parse(bytes: &'a [u8]) -> Option<(Self, u32)> {
        let mut bytes = Bytes(bytes);
        let (time, kind, _server_and_size) =
            (bytes.number(4)? as u32, bytes.number(1)? as u8, bytes.take(8)?);
        let (end, flags) = (bytes.number(4)? as u32, bytes.number(2)? as u16);
        Some((Self { kind, time, flags, body: bytes.0 }, end))
    }
}

pub(super) struct Events {
    client: Client,
    /// That after the last event.
    pub place: Place,
    /// Unknown until a file's first event has come.
    has_checksums: Option<bool>,
    payload: Option<zstd::Decoder<'static, BufReader<Cursor<Vec<u8>>>>>,
    /// The last event of that.
    inflated: Vec<u8>,
    last_heard: Instant,
}

impl Events {
    pub fn start(mut client: Client, place: Place) -> Result<Self> {
        client.run(
            "SET @master_binlog_checksum = @@global.binlog_checksum, @source_binlog_checksum = @@global.binlog_checksum, \
             @master_heartbeat_period = 1000000000, @source_heartbeat_period = 1000000000, @mariadb_slave_capability = 4",
        )?;
        // The server ends an earlier reader that has the same id.
        let (at, server_id) =
            (u32::try_from(place.at).map_err(Error::new)?, fastrand::u32(1 << 30..));
        let request =
            [&at.to_le_bytes()[..], &[0, 0], &server_id.to_le_bytes(), place.file.as_bytes()];
        client.command(Command::COM_BINLOG_DUMP, &request.concat())?;
        let mut events = Self {
            client,
            place,
            has_checksums: None,
            payload: None,
            inflated: Vec::new(),
            last_heard: Instant::now(),
        };
        while events.has_checksums.is_none() {
            events.receive()?;
        }
        Ok(events)
    }

    /// Whether the log could be read on from [`Self::place`]. A request has room for only 4 GiB.
    pub fn can_stop(&self) -> bool {
        self.has_checksums.is_some()
            && self.payload.is_none()
            && u32::try_from(self.place.at).is_ok()
    }

    /// `None` if there is none yet, or if it was only about the stream.
    pub fn next(&mut self) -> Result<Option<Event<'_>>> {
        if self.payload.is_some() {
            return self.inflate();
        }
        let socket = &mut self.client.wire.socket;
        if socket.unread().is_empty() {
            socket.discard_taken();
            if socket.receive_now()? == 0 {
                if self.last_heard.elapsed() > LONGEST_SILENCE {
                    return Err(Error::transient("the server has stopped sending its log"));
                }
                std::thread::sleep(PAUSE);
                return Ok(None);
            }
            self.last_heard = Instant::now();
        }
        self.receive()
    }

    fn receive(&mut self) -> Result<Option<Event<'_>>> {
        let mut bytes = match self.client.wire.receive()? {
            [0, event @ ..] => event,
            other => {
                let ended = || Error::transient("the server has ended the stream of changes");
                return Err(ServerError::parse(other).map_or_else(ended, Error::from));
            }
        };
        let (kind, length) = (*bytes.get(4).ok_or_else(damaged)?, bytes.len());
        let summed = bytes
            .split_last_chunk::<CHECKSUM>()
            .filter(|(rest, sum)| crc32fast::hash(rest).to_le_bytes() == **sum);
        match (summed, self.has_checksums) {
            // Whether the server's own events have one depends on more than the file.
            (Some((rest, _)), _) if kind == ROTATE => bytes = rest,
            _ if kind == ROTATE || kind == FORMAT || HEARTBEATS.contains(&kind) => {}
            (Some((rest, _)), Some(true)) => bytes = rest,
            (None, Some(true)) => {
                return Err(Error::new("an event of the binary log fails its checksum"));
            }
            _ => {}
        }
        let (event, end) = Event::parse(bytes).ok_or_else(damaged)?;
        if end != 0 && kind != ROTATE && !HEARTBEATS.contains(&kind) {
            self.place.at += u64::from(end.wrapping_sub(self.place.at as u32));
        }
        match kind {
            ROTATE => {
                let (at, file) = event.body.split_at_checked(8).ok_or_else(damaged)?;
                self.place = Place {
                    file: String::from_utf8_lossy(file).into_owned(),
                    at: little_endian(at),
                    file_time: 0,
                };
                self.has_checksums = None;
            }
            FORMAT => {
                self.has_checksums = Some(bytes[length - CHECKSUM - 1] == 1);
                self.place.file_time = event.time;
            }
            PAYLOAD => {
                self.payload = Some(zstd::Decoder::new(Cursor::new(
                    payload(event.body).ok_or_else(damaged)?.to_vec(),
                ))?)
            }
            _ if HEARTBEATS.contains(&kind) => {}
            _ => return Ok(Some(event)),
        }
        Ok(None)
    }

    fn inflate(&mut self) -> Result<Option<Event<'_>>> {
        let Some(payload) = &mut self.payload else { return Ok(None) };
        self.inflated.clear();
        if payload.take(HEADER as u64).read_to_end(&mut self.inflated)? == 0 {
            self.payload = None;
            return Ok(None);
        }
        let size =
            little_endian(self.inflated.get(9..13).ok_or_else(damaged)?).min(MAX_ROW_BYTES as u64);
        payload.take(size.saturating_sub(HEADER as u64)).read_to_end(&mut self.inflated)?;
        Ok(Some(Event::parse(&self.inflated).ok_or_else(damaged)?.0))
    }
}

/// What follows the fields that describe it.
fn payload(body: &[u8]) -> Option<&[u8]> {
    let mut body = Bytes(body);
    while body.packed()? != 0 {
        body.packed_bytes()?;
    }
    Some(body.0)
}
