//! Packets, which are read in place from the socket's buffer.

use std::ops::Range;

use datax_arrow_engine::{Error, MAX_ROW_BYTES, Result};
use datax_arrow_sql::socket::Socket;

/// A packet of this length is continued in the next.
const LONGEST_PART: usize = (1 << 24) - 1;
const HEADER: usize = 4;
/// A buffer that a large packet grew beyond this is given back.
const KEPT_BYTES: usize = 4 << 20;

pub(super) struct Wire {
    pub socket: Socket,
    outgoing: Vec<u8>,
    sequence: u8,
}

impl Wire {
    pub fn new(socket: Socket) -> Self {
        Self { socket, outgoing: Vec::new(), sequence: 0 }
    }

    /// Starts an exchange.
    pub fn command(&mut self, code: u8, argument: &[u8]) -> Result<()> {
        self.sequence = 0;
        self.send_joined(&[code], argument)
    }

    pub fn send(&mut self, payload: &[u8]) -> Result<()> {
        self.send_joined(&[], payload)
    }

    fn send_joined(&mut self, mut prefix: &[u8], mut rest: &[u8]) -> Result<()> {
        let Self { socket, outgoing, sequence } = self;
        loop {
            let length = LONGEST_PART.min(prefix.len() + rest.len());
            let (part, later) = rest.split_at(length - prefix.len());
            outgoing.clear();
            outgoing.extend((length as u32 | u32::from(*sequence) << 24).to_le_bytes());
            outgoing.extend_from_slice(prefix);
            outgoing.extend_from_slice(part);
            *sequence = sequence.wrapping_add(1);
            socket.send(outgoing)?;
            if length < LONGEST_PART {
                outgoing.clear();
                outgoing.shrink_to(KEPT_BYTES);
                return Ok(());
            }
            (prefix, rest) = (&[], later);
        }
    }

    /// The next packet. Those before it are forgotten.
    pub fn receive(&mut self) -> Result<&[u8]> {
        self.socket.discard_taken();
        let packet = self.keep_next()?;
        Ok(&self.socket.kept()[packet])
    }

    /// Where the next packet is in [`Socket::kept`].
    #[inline]
    pub fn keep_next(&mut self) -> Result<Range<usize>> {
        let mut packet = self.next_part()?;
        let mut last_length = packet.len();
        while last_length == LONGEST_PART {
            if packet.len() > MAX_ROW_BYTES {
                let cause = format!("a row is larger than {} MiB", MAX_ROW_BYTES >> 20);
                return Err(Error::new(cause).help("leave it out with `where`"));
            }
            let part = self.next_part()?;
            last_length = part.len();
            self.socket.kept_mut().copy_within(part, packet.end);
            packet.end += last_length;
        }
        Ok(packet)
    }

    #[inline(always)]
    fn next_part(&mut self) -> Result<Range<usize>> {
        let header = self.socket.take(HEADER)?;
        let header = &self.socket.kept()[header];
        let header = u32::from_le_bytes([header[0], header[1], header[2], header[3]]);
        self.sequence = ((header >> 24) as u8).wrapping_add(1);
        self.socket.take(header as usize & LONGEST_PART)
    }
}

/// Takes a length-encoded value off the front of `span`, and gives where it is in `bytes`.
#[inline(always)]
pub(super) fn take_value(bytes: &[u8], span: &mut Range<usize>) -> Option<Range<usize>> {
    let (width, length) = match *bytes.get(span.start)? {
        short @ ..=250 => (1, usize::from(short)),
        _ => long_length(bytes.get(span.clone())?)?,
    };
    let value = span.start + width..span.start + width + length;
    span.start = value.end;
    (value.end <= span.end).then_some(value)
}

/// As [`take_value`], in a row of the text protocol, which marks its nulls in place.
#[inline(always)]
pub(super) fn take_nullable(bytes: &[u8], span: &mut Range<usize>) -> Option<Option<Range<usize>>> {
    const NULL: u8 = 0xFB;
    if *bytes.get(span.clone())?.first()? != NULL {
        return take_value(bytes, span).map(Some);
    }
    span.start += 1;
    Some(None)
}

/// The width and the value of a length above 250.
fn long_length(bytes: &[u8]) -> Option<(usize, usize)> {
    let (width, length) = match *bytes {
        [0xFC, a, b, ..] => (3, [a, b, 0, 0]),
        [0xFD, a, b, c, ..] => (4, [a, b, c, 0]),
        [0xFE, a, b, c, d, 0, 0, 0, 0, ..] => (9, [a, b, c, d]),
        _ => return None,
    };
    Some((width, u32::from_le_bytes(length) as usize))
}
