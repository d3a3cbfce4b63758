//! Packets over TCP or TLS. They are read in place, from one large buffer.
//!
//! Every wait ends when the job is stopped. Any failure here means that the connection is lost.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use datax_arrow_engine::{Error, JobContext, MAX_ROW_BYTES, Result};
use datax_arrow_sql::unix_socket;
use datax_arrow_sql::url::Host;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection};
use socket2::{SockRef, TcpKeepalive};

/// A packet of this length is continued in the next.
const LONGEST_PART: usize = (1 << 24) - 1;
const HEADER: usize = 4;
const READ_BYTES: usize = 256 << 10;
/// A buffer that a large row grew beyond this is given back.
const KEPT_BYTES: usize = 4 << 20;
/// Reads of this size show a server that is slower than we are, and not a full TCP window.
const TRICKLE_BYTES: Range<usize> = 8 << 10..48 << 10;
/// How often a wait looks whether the job was stopped.
const CANCEL_POLL_INTERVAL: Duration = Duration::from_millis(200);

struct Socket {
    stream: TcpStream,
    job: JobContext,
    timeout: Option<Duration>,
}

impl Socket {
    fn wait<T>(&mut self, mut attempt: impl FnMut(&TcpStream) -> io::Result<T>) -> io::Result<T> {
        // Elsewhere `TimedOut` means that the link is dead.
        let tick = if cfg!(windows) { ErrorKind::TimedOut } else { ErrorKind::WouldBlock };
        let start = Instant::now();
        loop {
            match attempt(&self.stream) {
                Err(error) if [tick, ErrorKind::Interrupted].contains(&error.kind()) => {}
                outcome => return outcome,
            }
            self.job.check_cancelled()?;
            if let Some(timeout) = self.timeout.filter(|timeout| start.elapsed() > *timeout) {
                return Err(silence(timeout).into());
            }
        }
    }
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.wait(|mut stream| stream.read(buffer))
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.wait(|mut stream| stream.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

trait Duplex: Read + Write {}
impl<T: Read + Write> Duplex for T {}

pub(super) struct Wire {
    socket: Socket,
    tls: Option<ClientConnection>,
    buffer: Vec<u8>,
    /// What has arrived, and is in no packet that was handed out.
    unread: Range<usize>,
    outgoing: Vec<u8>,
    sequence: u8,
    /// Whether the last read got about one of the server's buffers, and no more.
    is_ahead_of_server: bool,
}

impl Wire {
    pub fn open(host: &Host, port: u16, timeout: Duration, job: &JobContext) -> Result<Self> {
        let stream = if host.is_socket() {
            unix_socket::connect(&host.name)
        } else {
            let connect = async {
                tokio::time::timeout(
                    timeout,
                    tokio::net::TcpStream::connect((host.name.as_str(), port)),
                )
                .await
            };
            job.block_on(connect)?.map_err(|_| silence(timeout))?.and_then(blocking)
        };
        let stream = stream.and_then(with_short_waits).map_err(|error| {
            Error::transient(error).help("check the host and the port, and that the server runs")
        })?;
        let socket = Socket { stream, job: job.clone(), timeout: Some(timeout) };
        let (buffer, outgoing) = (Vec::new(), Vec::new());
        Ok(Self {
            socket,
            tls: None,
            buffer,
            unread: 0..0,
            outgoing,
            sequence: 0,
            is_ahead_of_server: false,
        })
    }

    pub fn start_tls(&mut self, config: &Arc<ClientConfig>, host: &str) -> Result<()> {
        // Bytes from before the handshake must not pass for protected ones.
        self.unread = 0..0;
        let name = ServerName::try_from(host.to_owned()).map_err(Error::new)?;
        let mut tls = ClientConnection::new(config.clone(), name).map_err(Error::new)?;
        while tls.is_handshaking() {
            tls.complete_io(&mut self.socket)?;
        }
        self.tls = Some(tls);
        Ok(())
    }

    pub fn is_encrypted(&self) -> bool {
        self.tls.is_some()
    }

    /// How long the server may be silent.
    pub fn set_timeout(&mut self, timeout: Option<Duration>) {
        self.socket.timeout = timeout;
    }

    /// The job whose end ends all waits.
    pub fn obey(&mut self, job: JobContext) {
        self.socket.job = job;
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
        let mut outgoing = std::mem::take(&mut self.outgoing);
        loop {
            let length = LONGEST_PART.min(prefix.len() + rest.len());
            let (part, later) = rest.split_at(length - prefix.len());
            outgoing.clear();
            outgoing.extend((length as u32 | u32::from(self.sequence) << 24).to_le_bytes());
            outgoing.extend_from_slice(prefix);
            outgoing.extend_from_slice(part);
            self.sequence = self.sequence.wrapping_add(1);
            self.transfer(|stream| stream.write_all(&outgoing).and_then(|()| stream.flush()))?;
            if length < LONGEST_PART {
                outgoing.clear();
                outgoing.shrink_to(KEPT_BYTES);
                self.outgoing = outgoing;
                return Ok(());
            }
            (prefix, rest) = (&[], later);
        }
    }

    /// The next packet. Those before it are forgotten.
    pub fn receive(&mut self) -> Result<&[u8]> {
        if self.unread.is_empty() || self.unread.start > READ_BYTES {
            self.discard_read();
        }
        let packet = self.keep_next()?;
        Ok(&self.buffer[packet])
    }

    /// Where the next packet is in [`Self::kept`]. It stays there until [`Self::discard_read`].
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
            self.buffer.copy_within(part, packet.end);
            packet.end += last_length;
        }
        Ok(packet)
    }

    pub fn kept(&self) -> &[u8] {
        &self.buffer
    }

    pub fn discard_read(&mut self) {
        self.buffer.copy_within(self.unread.clone(), 0);
        self.unread = 0..self.unread.len();
        self.buffer.truncate(KEPT_BYTES.max(self.unread.end));
        self.buffer.shrink_to(KEPT_BYTES);
    }

    #[inline(always)]
    fn next_part(&mut self) -> Result<Range<usize>> {
        let header = self.take(HEADER)?;
        let header = &self.buffer[header];
        let header = u32::from_le_bytes([header[0], header[1], header[2], header[3]]);
        self.sequence = ((header >> 24) as u8).wrapping_add(1);
        self.take(header as usize & LONGEST_PART)
    }

    #[inline(always)]
    fn take(&mut self, length: usize) -> Result<Range<usize>> {
        while self.unread.len() < length {
            self.fill()?;
        }
        self.unread.start += length;
        Ok(self.unread.start - length..self.unread.start)
    }

    #[inline(never)]
    fn fill(&mut self) -> Result<()> {
        // In a long result, waking for each of them costs both sides more than the data does.
        if self.is_ahead_of_server {
            std::thread::sleep(Duration::from_millis(2));
        }
        let room = self.unread.end..self.unread.end + READ_BYTES;
        let mut buffer = std::mem::take(&mut self.buffer);
        buffer.resize(buffer.len().max(room.end), 0);
        let length = self.transfer(|stream| stream.read(&mut buffer[room]));
        self.buffer = buffer;
        match length? {
            0 => return Err(Error::transient("the server closed the connection")),
            length => {
                self.unread.end += length;
                self.is_ahead_of_server = self.tls.is_none() && TRICKLE_BYTES.contains(&length);
            }
        }
        Ok(())
    }

    fn transfer<T>(&mut self, work: impl FnOnce(&mut dyn Duplex) -> io::Result<T>) -> Result<T> {
        let outcome = match &mut self.tls {
            Some(tls) => work(&mut rustls::Stream::new(tls, &mut self.socket)),
            None => work(&mut self.socket),
        };
        outcome.map_err(|error| {
            let lost = |error| Error::transient(format!("the connection was lost: {error}"));
            error.downcast::<Error>().unwrap_or_else(lost)
        })
    }
}

fn blocking(stream: tokio::net::TcpStream) -> io::Result<TcpStream> {
    let stream = stream.into_std()?;
    stream.set_nonblocking(false)?;
    stream.set_nodelay(true)?;
    // A query may rightly be silent for hours, so only probes can tell that the link has died.
    let probes = TcpKeepalive::new().with_time(Duration::from_secs(30));
    SockRef::from(&stream).set_tcp_keepalive(&probes.with_interval(Duration::from_secs(10)))?;
    Ok(stream)
}

fn with_short_waits(stream: TcpStream) -> io::Result<TcpStream> {
    stream.set_read_timeout(Some(CANCEL_POLL_INTERVAL))?;
    stream.set_write_timeout(Some(CANCEL_POLL_INTERVAL))?;
    Ok(stream)
}

fn silence(timeout: Duration) -> Error {
    Error::transient(format!("the server did not answer within {timeout:?}"))
        .help("check the host and the port, or raise `timeout`, or `connectTimeout` in the URL")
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
