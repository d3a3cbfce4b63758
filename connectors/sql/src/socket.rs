//! A connection to a database server, over TCP, TLS or a Unix socket. What arrives is read in
//! place, from one large buffer.
//!
//! Every wait ends when the job is stopped. Any failure here means that the connection is lost.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::ops::Range;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use datax_arrow_engine::{Error, JobContext, Result};
use libc::{POLLIN, POLLOUT};
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection};
use socket2::{SockRef, TcpKeepalive};

const READ_BYTES: usize = 256 << 10;
/// A buffer that a large row grew beyond this is given back.
const KEPT_BYTES: usize = 4 << 20;
/// Reads of this size show a server that is slower than we are, and not a full TCP window.
const TRICKLE_BYTES: Range<usize> = 8 << 10..48 << 10;
/// In a long result, waking for each of the server's buffers costs both sides more than the data.
const TRICKLE_PAUSE: Duration = Duration::from_millis(2);
/// How often a wait looks whether the job was stopped.
const CANCEL_POLL_MILLIS: i32 = 100;
/// A query may rightly be silent for hours, so only probes can tell that the link has died.
const KEEPALIVE: TcpKeepalive =
    TcpKeepalive::new().with_time(Duration::from_secs(30)).with_interval(Duration::from_secs(10));

/// Where a server listens.
#[derive(Clone)]
pub enum Address {
    Tcp(String, u16),
    Unix(String),
}

pub struct Socket {
    /// To the system a Unix socket is a stream socket too, so it serves as this type.
    stream: TcpStream,
    tls: Option<Box<Tls>>,
    job: JobContext,
    timeout: Option<Duration>,
    buffer: Vec<u8>,
    /// What has arrived, and has not been taken.
    unread: Range<usize>,
    /// Whether the last read got about one of the server's buffers, and no more.
    is_ahead_of_server: bool,
}

struct Tls {
    session: ClientConnection,
    /// By itself, rustls would ask the system for a few kilobytes at a time.
    ciphertext: Vec<u8>,
}

impl Socket {
    /// The server may be silent for `timeout`, until [`Self::set_timeout`] says otherwise.
    pub fn open(address: &Address, timeout: Duration, job: &JobContext) -> Result<Self> {
        let stream = match address {
            Address::Unix(path) => UnixStream::connect(path).map(|it| OwnedFd::from(it).into()),
            Address::Tcp(host, port) => {
                let connect = async { tokio::time::timeout(timeout, dial(host, *port)).await };
                job.block_on(connect)?.map_err(|_| silence(timeout))?
            }
        };
        let stream = stream.and_then(|it: TcpStream| it.set_nonblocking(true).map(|()| it));
        let stream = stream.map_err(|error| {
            Error::transient(error).help("check the host and the port, and that the server runs")
        })?;
        Ok(Self {
            stream,
            tls: None,
            job: job.clone(),
            timeout: Some(timeout),
            buffer: Vec::new(),
            unread: 0..0,
            is_ahead_of_server: false,
        })
    }

    /// Where a second connection reaches the same server, whatever its name resolves to by then.
    pub fn peer(&self) -> Option<Address> {
        let peer = self.stream.peer_addr().ok()?;
        Some(Address::Tcp(peer.ip().to_string(), peer.port()))
    }

    /// A refusal by either side is a fatal error, and a lost connection a transient one.
    pub fn start_tls(&mut self, config: &Arc<ClientConfig>, host: &str) -> Result<()> {
        // Bytes from before the handshake must not pass for protected ones.
        self.unread = 0..0;
        let name = ServerName::try_from(host.to_owned()).map_err(Error::new)?;
        let mut session = ClientConnection::new(config.clone(), name).map_err(Error::new)?;
        while session.is_handshaking() {
            match session.complete_io(&mut self.stream) {
                Err(error) if is_busy(&error) && session.wants_write() => {
                    self.wait(POLLOUT)?;
                }
                Err(error) if is_busy(&error) => drop(self.wait(POLLIN)?),
                Err(error) if error.kind() == ErrorKind::InvalidData => Err(Error::new(error))?,
                outcome => drop(outcome.map_err(lost)?),
            }
        }
        self.tls = Some(Box::new(Tls { session, ciphertext: vec![0; READ_BYTES] }));
        Ok(())
    }

    pub fn is_encrypted(&self) -> bool {
        self.tls.is_some()
    }

    /// The server's certificate, in DER.
    pub fn certificate(&self) -> Option<&[u8]> {
        Some(self.tls.as_ref()?.session.peer_certificates()?.first()?)
    }

    /// How long the server may be silent.
    pub fn set_timeout(&mut self, timeout: Option<Duration>) {
        self.timeout = timeout;
    }

    /// The job whose end ends all waits.
    pub fn obey(&mut self, job: JobContext) {
        self.job = job;
    }

    /// What arrives meanwhile is kept, since a server may not read on until it has been heard.
    pub fn send(&mut self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() || self.tls.as_ref().is_some_and(|tls| tls.session.wants_write()) {
            let taken = match &mut self.tls {
                None => self.stream.write(bytes),
                Some(tls) if tls.session.wants_write() => {
                    tls.session.write_tls(&mut self.stream).map(|_| 0)
                }
                Some(tls) => tls.session.writer().write(bytes),
            };
            match taken {
                Ok(length) => bytes = &bytes[length..],
                Err(error) if is_busy(&error) => {
                    if self.wait(POLLIN | POLLOUT)? & POLLIN != 0 {
                        self.receive_now()?;
                    }
                }
                Err(error) => return Err(lost(error)),
            }
        }
        Ok(())
    }

    /// Where the next `length` bytes are in [`Self::kept`], until [`Self::discard_taken`].
    #[inline(always)]
    pub fn take(&mut self, length: usize) -> Result<Range<usize>> {
        while self.unread.len() < length {
            self.receive()?;
        }
        self.unread.start += length;
        Ok(self.unread.start - length..self.unread.start)
    }

    /// What has arrived, and has not been taken.
    pub fn unread(&self) -> &[u8] {
        &self.buffer[self.unread.clone()]
    }

    #[inline(always)]
    pub fn kept(&self) -> &[u8] {
        &self.buffer
    }

    pub fn kept_mut(&mut self) -> &mut [u8] {
        &mut self.buffer
    }

    /// Lets the buffer be used again.
    pub fn discard_taken(&mut self) {
        // Moving the rest is worth it only if there is little of it.
        if self.unread.len() > self.unread.start / 16 {
            return;
        }
        self.buffer.copy_within(self.unread.clone(), 0);
        self.unread = 0..self.unread.len();
        self.buffer.truncate(KEPT_BYTES.max(self.unread.end));
        self.buffer.shrink_to(KEPT_BYTES);
    }

    /// Adds what the system holds to [`Self::unread`], without waiting. Gives its length on the wire.
    pub fn receive_now(&mut self) -> Result<usize> {
        let room = match &mut self.tls {
            Some(tls) => &mut tls.ciphertext[..],
            None => room_after(&mut self.buffer, self.unread.end, READ_BYTES),
        };
        let length = match self.stream.read(room) {
            Ok(0) => return Err(Error::transient("the server closed the connection")),
            Ok(length) => length,
            Err(error) if is_busy(&error) => return Ok(0),
            Err(error) => return Err(lost(error)),
        };
        self.unread.end += match &mut self.tls {
            Some(tls) => tls.decrypt(length, &mut self.buffer, self.unread.end).map_err(lost)?,
            None => length,
        };
        Ok(length)
    }

    #[inline(never)]
    fn receive(&mut self) -> Result<()> {
        if self.is_ahead_of_server {
            std::thread::sleep(TRICKLE_PAUSE);
        }
        loop {
            match self.receive_now()? {
                0 => drop(self.wait(POLLIN)?),
                length => {
                    self.is_ahead_of_server = TRICKLE_BYTES.contains(&length);
                    return Ok(());
                }
            }
        }
    }

    /// Gives those of `events` that have happened.
    fn wait(&self, events: i16) -> Result<i16> {
        let start = Instant::now();
        loop {
            let mut watched = libc::pollfd { fd: self.stream.as_raw_fd(), events, revents: 0 };
            // SAFETY: it is given one `pollfd`, which outlives the call.
            if unsafe { libc::poll(&raw mut watched, 1, CANCEL_POLL_MILLIS) } > 0 {
                return Ok(watched.revents);
            }
            self.job.check_cancelled()?;
            if let Some(timeout) = self.timeout.filter(|timeout| start.elapsed() > *timeout) {
                return Err(silence(timeout));
            }
        }
    }
}

impl Tls {
    /// Puts what the first `length` bytes of the ciphertext hold into `buffer`, from `start` on.
    fn decrypt(&mut self, length: usize, buffer: &mut Vec<u8>, start: usize) -> io::Result<usize> {
        let (mut records, mut end) = (&self.ciphertext[..length], start);
        // It takes nothing after the server's notice of closing.
        while !records.is_empty() && self.session.read_tls(&mut records)? > 0 {
            let state = self.session.process_new_packets().map_err(io::Error::other)?;
            let room = room_after(buffer, end, state.plaintext_bytes_to_read());
            self.session.reader().read_exact(room)?;
            end += room.len();
        }
        Ok(end - start)
    }
}

fn room_after(buffer: &mut Vec<u8>, start: usize, length: usize) -> &mut [u8] {
    buffer.resize(buffer.len().max(start + length), 0);
    &mut buffer[start..start + length]
}

async fn dial(host: &str, port: u16) -> io::Result<TcpStream> {
    let stream = tokio::net::TcpStream::connect((host, port)).await?.into_std()?;
    stream.set_nodelay(true)?;
    SockRef::from(&stream).set_tcp_keepalive(&KEEPALIVE)?;
    Ok(stream)
}

fn is_busy(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}

fn lost(error: io::Error) -> Error {
    Error::transient(format!("the connection was lost: {error}"))
        .help("check the network, and the server's log")
}

fn silence(timeout: Duration) -> Error {
    Error::transient(format!("the server did not answer within {timeout:?}"))
        .help("check the host and the port, or raise `timeout`, or `connectTimeout` in the URL")
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn a_server_that_answers_while_it_is_being_sent_to_does_not_block_the_sending() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = Address::Tcp("127.0.0.1".into(), listener.local_addr().unwrap().port());
        let echo = std::thread::spawn(move || {
            let (stream, _) = listener.accept().unwrap();
            io::copy(&mut &stream, &mut &stream).unwrap()
        });
        let (mut random, mut sent) = (fastrand::Rng::with_seed(4), vec![0; 40 << 20]);
        random.fill(&mut sent);
        let job = JobContext::default();
        let mut socket = Socket::open(&address, Duration::from_secs(20), &job).unwrap();
        socket.send(&sent).unwrap();
        let mut rest = &sent[..];
        while !rest.is_empty() {
            let (expected, later) = rest.split_at(random.usize(..100_000).min(rest.len()));
            let piece = socket.take(expected.len()).unwrap();
            assert!(socket.kept()[piece] == *expected);
            socket.discard_taken();
            rest = later;
        }
        drop(socket);
        assert_eq!(echo.join().unwrap(), sent.len() as u64);
    }
}
