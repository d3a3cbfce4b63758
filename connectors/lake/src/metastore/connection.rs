//! One connection: Thrift's binary protocol on a plain socket, or in the frames of a SASL login.

use std::io::{self, BufReader, Cursor, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use datax_arrow_engine::{Error, Result};
use thrift::protocol::{
    TBinaryInputProtocol, TBinaryOutputProtocol, TInputProtocol, TMessageIdentifier, TMessageType,
    TOutputProtocol,
};

use super::gssapi::Context;
use super::tree::{Record, Tree};

/// A server that is there answers a login within this time.
const LOGGING_IN: Duration = Duration::from_secs(20);
const LARGEST_FRAME: usize = 256 << 20;
const UNKNOWN_METHOD: i64 = 1;

/// The first byte of a message of a SASL login.
const START: u8 = 1;
const OK: u8 = 2;
const COMPLETE: u8 = 5;

/// SASL's security layers, from the strongest: sealed, signed, and none.
const LAYERS: [u8; 3] = [4, 2, 1];

pub(super) struct Kerberos {
    /// The server's principal, in which `_HOST` stands for its host.
    pub service: String,
    pub principal: Option<String>,
    pub keytab: Option<String>,
}

pub(super) enum Reply {
    Value(Tree),
    /// An exception that the method declares, with the id of its field.
    Thrown(i16, String),
    UnknownMethod,
}

impl Reply {
    pub fn value(self) -> Result<Tree> {
        match self {
            Self::Value(tree) => Ok(tree),
            Self::Thrown(_, message) => Err(Error::new(format!("the metastore says: {message}"))),
            Self::UnknownMethod => {
                Err(Error::new("the metastore lacks a call")
                    .help("it must be of Hive 1.2 or later"))
            }
        }
    }

    /// `None` for the exception with this id.
    pub fn unless(self, id: i16) -> Result<Option<Tree>> {
        if matches!(self, Self::Thrown(own, _) if own == id) {
            Ok(None)
        } else {
            self.value().map(Some)
        }
    }
}

pub(super) struct Connection {
    stream: BufReader<TcpStream>,
    /// After a login: its context, and its layer.
    security: Option<(Context, u8)>,
    /// What is left of the last frame.
    frame: Cursor<Vec<u8>>,
}

impl Connection {
    pub fn open(
        (host, port): (&str, u16),
        kerberos: Option<&Kerberos>,
        user: &str,
        timeout: Duration,
    ) -> Result<Self> {
        let patience = timeout.min(LOGGING_IN);
        let mut stream = Err(io::Error::other("the host has no address"));
        for address in (host, port).to_socket_addrs().map_err(lost)? {
            stream = stream.or_else(|_| TcpStream::connect_timeout(&address, patience));
        }
        let stream = stream.map_err(lost)?;
        stream.set_nodelay(true).and(stream.set_read_timeout(Some(patience))).map_err(lost)?;
        let mut connection =
            Self { stream: BufReader::new(stream), security: None, frame: Cursor::default() };
        match kerberos {
            Some(kerberos) => connection.log_in(kerberos, host)?,
            // The server makes folders as this user.
            None => drop(connection.call("set_ugi", &[user.into(), Tree::of_texts(&[])].into()).map_err(|error| {
                error.help("check the port; if the metastore asks for Kerberos, set `metastorePrincipal`")
            })?),
        }
        let stream = connection.stream.get_ref();
        stream
            .set_read_timeout(Some(timeout))
            .and(stream.set_write_timeout(Some(timeout)))
            .map_err(lost)?;
        Ok(connection)
    }

    /// As RFC 4752 has it.
    fn log_in(
        &mut self,
        Kerberos { service, principal, keytab }: &Kerberos,
        host: &str,
    ) -> Result<()> {
        let service = service.replace("_HOST", &host.to_lowercase());
        let mut context = Context::new(&service, principal.as_deref(), keytab.as_deref())?;
        let (mut token, mut is_established) = context.step(&[])?;
        self.send_sasl(START, b"GSSAPI")?;
        while !is_established {
            self.send_sasl(OK, &token)?;
            (token, is_established) = context.step(&self.receive_sasl()?)?;
        }
        self.send_sasl(OK, &token)?;
        let offered = context.unwrap(&self.receive_sasl()?)?.first().copied().unwrap_or_default();
        let layer = LAYERS.into_iter().find(|layer| offered & layer != 0);
        let layer = layer.ok_or_else(|| Error::new("the server offers no known protection"))?;
        self.send_sasl(COMPLETE, &context.wrap(&[layer, 0xFF, 0xFF, 0xFF], false)?)?;
        self.receive_sasl()?;
        self.security = Some((context, layer));
        Ok(())
    }

    fn send_sasl(&mut self, status: u8, body: &[u8]) -> Result<()> {
        self.stream.get_mut().write_all(&[&[status], &framed(body)[..]].concat()).map_err(lost)
    }

    fn receive_sasl(&mut self) -> Result<Vec<u8>> {
        let mut status = [0];
        let body = self.stream.read_exact(&mut status).and_then(|()| self.receive_frame());
        let body = body.map_err(|error| {
            lost(error).help("check that the metastore asks for Kerberos at all")
        })?;
        if [OK, COMPLETE].contains(&status[0]) {
            return Ok(body);
        }
        Err(Error::new(format!("the login is refused: {}", String::from_utf8_lossy(&body)))
            .help("check `metastorePrincipal`"))
    }

    fn receive_frame(&mut self) -> io::Result<Vec<u8>> {
        let mut length = [0; 4];
        self.stream.read_exact(&mut length)?;
        let length = u32::from_be_bytes(length) as usize;
        if length > LARGEST_FRAME {
            return Err(io::Error::other("the reply is larger than 256 MiB"));
        }
        let mut body = vec![0; length];
        self.stream.read_exact(&mut body).map(|()| body)
    }

    /// After an error, the connection is of no more use.
    pub fn call(&mut self, method: &str, arguments: &Record) -> Result<Reply> {
        let _timing = datax_arrow_engine::Timing::of(method);
        let mut request = Vec::new();
        let mut output = TBinaryOutputProtocol::new(&mut request, true);
        let written =
            output.write_message_begin(&TMessageIdentifier::new(method, TMessageType::Call, 0));
        written.and_then(|()| arguments.write(&mut output)).map_err(Error::new)?;
        let request = match &mut self.security {
            None => request,
            Some((_, 1)) => framed(&request),
            Some((context, layer)) => framed(&context.wrap(&request, *layer == LAYERS[0])?),
        };
        self.stream.get_mut().write_all(&request).map_err(lost)?;

        let mut input = TBinaryInputProtocol::new(&mut *self, true);
        let reply = input
            .read_message_begin()
            .and_then(|head| Ok((head.message_type, Record::read(&mut input, 0)?)));
        Ok(match reply.map_err(|error| lost(io::Error::other(cause_of(error))))? {
            (TMessageType::Exception, exception) => match Tree::from(exception) {
                exception if exception.field(2).number() == UNKNOWN_METHOD => Reply::UnknownMethod,
                exception => Reply::Thrown(-1, exception.field(1).text().to_owned()),
            },
            (_, Record(mut fields)) => match fields.pop_first() {
                None => Reply::Value(Tree::Absent),
                Some((0, value)) => Reply::Value(value),
                Some((id, exception)) => Reply::Thrown(id, exception.field(1).text().to_owned()),
            },
        })
    }
}

impl Read for Connection {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.security.is_none() {
            return self.stream.read(buffer);
        }
        if self.frame.position() as usize == self.frame.get_ref().len() {
            let frame = self.receive_frame()?;
            self.frame = Cursor::new(match &mut self.security {
                Some((context, 2..)) => context.unwrap(&frame)?,
                _ => frame,
            });
        }
        self.frame.read(buffer)
    }
}

fn framed(body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32).to_be_bytes(), body].concat()
}

/// The crate's own text names only the kind.
fn cause_of(error: thrift::Error) -> String {
    match error {
        thrift::Error::Transport(error) => error.message,
        thrift::Error::Protocol(error) => error.message,
        other => other.to_string(),
    }
}

fn lost(cause: io::Error) -> Error {
    Error::transient(format!("the connection failed: {cause}"))
        .help("check the host and the port, and that the metastore runs")
}
