//! The start of a session: TLS, and the proof of the password.

use std::sync::Arc;
use std::time::Duration;

use datax_arrow_engine::{Error, ErrorKind, JobContext, Result, Secret};
use datax_arrow_sql::socket::{Address, Socket};
use datax_arrow_sql::tls::TlsMode;
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{
    ChannelBinding, SCRAM_SHA_256, SCRAM_SHA_256_PLUS, ScramSha256,
};
use rustls::ClientConfig;
use sha2::{Digest, Sha256, Sha384, Sha512};
use x509_cert::Certificate;
use x509_cert::der::Decode;

use super::failure::{Failure, Reply, ServerError};
use super::protocol::{Body, Requests, garbled, keep_next, reply, text};

/// What stands at the start of a connection's first message.
const PROTOCOL_3: u32 = 3 << 16;
const CANCEL_REQUEST: u32 = 1234 << 16 | 5678;
const TLS_REQUEST: u32 = 1234 << 16 | 5679;

/// The steps of authentication, by the numbers that the server sends.
const ACCEPTED: u32 = 0;
const CLEAR_PASSWORD: u32 = 3;
const MD5_PASSWORD: u32 = 5;
const SASL: u32 = 10;
const SASL_CONTINUE: u32 = 11;
const SASL_FINAL: u32 = 12;

/// Who logs in.
#[derive(Clone)]
pub(super) struct Account {
    pub user: String,
    pub password: Secret,
    /// Whether the proof must, or must not, be tied to the server's certificate.
    pub channel_binding: Option<bool>,
    /// Such as the database, for the first message.
    pub parameters: Vec<(&'static str, String)>,
}

/// Where to connect to, and how.
#[derive(Clone)]
pub(super) struct Endpoint {
    /// The name that its certificate should have.
    pub host: String,
    pub address: Address,
    pub tls_mode: TlsMode,
    pub tls: Arc<ClientConfig>,
    pub timeout: Duration,
}

/// What a server says of a new session.
#[derive(Default)]
pub(super) struct Welcome {
    /// The server's major version.
    pub version: u32,
    /// A pooler makes one up.
    pub process_id: u32,
    secret_key: Vec<u8>,
}

impl Endpoint {
    pub fn log_in(&self, account: &Account, job: &JobContext) -> Reply<(Socket, Welcome)> {
        let mut socket = self.open(job)?;
        let mut body = PROTOCOL_3.to_be_bytes().to_vec();
        let fixed = [("user", account.user.as_str()), ("client_encoding", "UTF8")];
        let others = account.parameters.iter().map(|(name, value)| (*name, value.as_str()));
        for (name, value) in fixed.into_iter().chain(others) {
            body.extend([name.as_bytes(), b"\0", text(value)?, b"\0"].concat());
        }
        send_unlettered(&mut socket, &[&body, b"\0"])?;
        authenticate(&mut socket, account)?;
        let mut welcome = Welcome::default();
        loop {
            match receive(&mut socket)? {
                (reply::READY, _) => return Ok((socket, welcome)),
                (reply::BACKEND_KEY, mut body) => {
                    (welcome.process_id, welcome.secret_key) = (body.number()?, body.0.to_vec());
                }
                (reply::PARAMETER, mut body) => {
                    if let ("server_version", version) = (body.text()?.as_str(), body.text()?) {
                        let major = version.split(|c: char| !c.is_ascii_digit()).next();
                        welcome.version = major.and_then(|it| it.parse().ok()).unwrap_or(0);
                    }
                }
                _ => {}
            }
        }
    }

    /// Asks the server to end the statement that a session is running.
    pub fn cancel(&self, session: &Welcome, job: &JobContext) -> Result<()> {
        let mut socket = self.open(job)?;
        let [code, process] = [CANCEL_REQUEST, session.process_id].map(u32::to_be_bytes);
        send_unlettered(&mut socket, &[&code, &process, &session.secret_key])?;
        // It answers by hanging up. A pooler drops the request of a client that does so first.
        socket.take(1).map(drop)
    }

    fn open(&self, job: &JobContext) -> Result<Socket> {
        let mut socket = Socket::open(&self.address, self.timeout, job)?;
        if self.tls_mode == TlsMode::Disable {
            return Ok(socket);
        }
        send_unlettered(&mut socket, &[&TLS_REQUEST.to_be_bytes()])?;
        let answer = socket.take(1)?.start;
        match socket.kept()[answer] {
            b'S' => {
                socket.start_tls(&self.tls, &self.host).map_err(|error| match error.kind() {
                    ErrorKind::Fatal => {
                        error.at("TLS").help("check `sslmode` and `sslrootcert` in the URL")
                    }
                    _ => error,
                })?
            }
            b'N' if self.tls_mode == TlsMode::Prefer => {}
            b'N' => Err(Error::new("the server does not support TLS, which the URL requires")
                .help("turn it on there, or write `sslmode=prefer`"))?,
            // Its text is not shown, since nothing proves yet who has sent it.
            reply::ERROR => Err(Error::busy("the server cannot start a session now"))?,
            _ => Err(garbled())?,
        }
        Ok(socket)
    }
}

fn authenticate(socket: &mut Socket, account: &Account) -> Reply<()> {
    let (step, offer) = next_step(socket)?;
    let password = account.password.expose();
    let answer = match step {
        SASL => return prove_by_scram(socket, account, &offer),
        _ if account.channel_binding == Some(true) => return Err(unbound().into()),
        ACCEPTED => return Ok(()),
        CLEAR_PASSWORD => password.to_owned(),
        MD5_PASSWORD => {
            md5_hash(account.user.as_bytes(), password.as_bytes(), Body(&offer).bytes()?)
        }
        _ => Err(Error::new("the server asks for a login by GSSAPI or SSPI")
            .help("let this user in by `scram-sha-256` or `cert` in pg_hba.conf"))?,
    };
    send_proof(socket, &[text(&answer)?, b"\0"])?;
    expect_step(socket, ACCEPTED).map(drop)
}

fn prove_by_scram(socket: &mut Socket, account: &Account, offer: &[u8]) -> Reply<()> {
    let offers = |name: &str| offer.split(|byte| *byte == 0).any(|it| it == name.as_bytes());
    let certificate = socket.certificate().filter(|_| account.channel_binding != Some(false));
    let (mechanism, binding) = match certificate.and_then(certificate_hash) {
        Some(hash) if offers(SCRAM_SHA_256_PLUS) => {
            (SCRAM_SHA_256_PLUS, ChannelBinding::tls_server_end_point(hash))
        }
        _ if account.channel_binding == Some(true) => return Err(unbound().into()),
        _ if !offers(SCRAM_SHA_256) => Err(Error::new("the server offers no login by SCRAM")
            .help("let this user in by `scram-sha-256` or `cert` in pg_hba.conf"))?,
        Some(_) => (SCRAM_SHA_256, ChannelBinding::unrequested()),
        None => (SCRAM_SHA_256, ChannelBinding::unsupported()),
    };
    let invalid = |error| Error::new(error).at("the server's proof of the password is invalid");
    let mut scram = ScramSha256::new(account.password.expose().as_bytes(), binding);
    let length = (scram.message().len() as u32).to_be_bytes();
    send_proof(socket, &[mechanism.as_bytes(), b"\0", &length, scram.message()])?;
    scram.update(&expect_step(socket, SASL_CONTINUE)?).map_err(invalid)?;
    send_proof(socket, &[scram.message()])?;
    scram.finish(&expect_step(socket, SASL_FINAL)?).map_err(invalid)?;
    expect_step(socket, ACCEPTED).map(drop)
}

/// As in RFC 5929: by the hash that signed the certificate, or by SHA-256 for a weaker one.
fn certificate_hash(der: &[u8]) -> Option<Vec<u8>> {
    let signature = Certificate::from_der(der).ok()?.signature_algorithm.oid.to_string();
    // Each hash with RSA, and with ECDSA.
    Some(match signature.as_str() {
        "1.2.840.113549.1.1.5" | "1.2.840.10045.4.1" => Sha256::digest(der).to_vec(),
        "1.2.840.113549.1.1.11" | "1.2.840.10045.4.3.2" => Sha256::digest(der).to_vec(),
        "1.2.840.113549.1.1.12" | "1.2.840.10045.4.3.3" => Sha384::digest(der).to_vec(),
        "1.2.840.113549.1.1.13" | "1.2.840.10045.4.3.4" => Sha512::digest(der).to_vec(),
        _ => return None,
    })
}

fn unbound() -> Error {
    Error::new("the server does not offer channel binding, which the URL requires")
        .help("that takes TLS, and a login by `scram-sha-256`")
}

fn next_step(socket: &mut Socket) -> Reply<(u32, Vec<u8>)> {
    loop {
        match receive(socket)? {
            (reply::AUTHENTICATION, mut body) => return Ok((body.number()?, body.0.to_vec())),
            (reply::NOTICE, _) => {}
            _ => return Err(garbled().into()),
        }
    }
}

fn expect_step(socket: &mut Socket, expected: u32) -> Reply<Vec<u8>> {
    let (step, data) = next_step(socket)?;
    if step == expected { Ok(data) } else { Err(garbled().into()) }
}

fn receive(socket: &mut Socket) -> Reply<(u8, Body<'_>)> {
    let (letter, body) = keep_next(socket)?;
    let body = Body(&socket.kept()[body]);
    match letter {
        reply::ERROR => Err(Failure::Server(ServerError::parse(body)?)),
        _ => Ok((letter, body)),
    }
}

fn send_proof(socket: &mut Socket, body: &[&[u8]]) -> Result<()> {
    let mut message = Requests::default();
    message.push(b'p', body)?;
    socket.send(&message.bytes)
}

fn send_unlettered(socket: &mut Socket, body: &[&[u8]]) -> Result<()> {
    let mut message = Requests::default();
    message.push_unlettered(body)?;
    socket.send(&message.bytes)
}
