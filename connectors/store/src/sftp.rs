//! SFTP. All requests share one SSH connection, which is opened again when it is lost.

use std::io::{self, SeekFrom};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::BytesMut;
use datax_arrow_engine::{Error, ErrorKind, Result};
use russh::client::{Config, Handle, Handler, KeyboardInteractiveAuthResponse as Dialogue};
use russh::keys::known_hosts::known_host_keys_path;
use russh::keys::{HashAlg, PrivateKeyWithHashAlg, PublicKey, PublicKeyOrCertificate};
use russh::{Preferred, cipher, kex, mac};
use russh_sftp::client::SftpSession;
use russh_sftp::client::error::Error as SftpError;
use russh_sftp::client::fs::Metadata;
use russh_sftp::protocol::StatusCode;
use tokio::io::{AsyncReadExt, AsyncSeekExt, AsyncWriteExt};
use tokio::sync::Mutex;

use super::remote::{Chunks, Delivery, Download, with_timeout};
use super::renaming::FileSystem;
use super::server::Server;
use super::storage::{given, given_secret};
use super::{Entry, Storage, join};

const READ_BYTES: usize = 256 << 10;
/// A server may show messages before and after it asks for the password.
const MOST_PROMPTS: usize = 8;

pub(super) struct Sftp {
    host: String,
    port: u16,
    user: String,
    storage: Storage,
    session: Mutex<Option<Arc<Session>>>,
}

struct Session {
    ssh: Handle<Trust>,
    files: SftpSession,
}

/// Which keys the server may show.
enum Trust {
    Any,
    Fingerprint(String),
    Known(Vec<PublicKey>),
}

/// Carries our refusal of a host key through the SSH client.
#[derive(Debug)]
struct SshFailure(Error);

impl From<russh::Error> for SshFailure {
    fn from(error: russh::Error) -> Self {
        Self(match error {
            russh::Error::NoCommonAlgo { .. } => Error::new(error)
                .help("for an old server, set `weakAlgorithms` to true in `storage`"),
            russh::Error::Keys(_) => Error::new(error),
            _ => Error::transient(error).help("check the host, and that SSH listens on the port"),
        })
    }
}

impl Handler for Trust {
    type Error = SshFailure;

    async fn check_server_key(
        &mut self,
        shown: &PublicKeyOrCertificate,
    ) -> Result<bool, SshFailure> {
        let key = match shown {
            PublicKeyOrCertificate::PublicKey { key, .. } => key.key_data(),
            PublicKeyOrCertificate::Certificate(certificate) => certificate.public_key(),
        };
        let fingerprint = key.fingerprint(HashAlg::Sha256).to_string();
        let verdict = match self {
            Self::Any => return Ok(true),
            Self::Fingerprint(expected) if *expected == fingerprint => return Ok(true),
            Self::Known(keys) if keys.iter().any(|known| known.key_data() == key) => {
                return Ok(true);
            }
            Self::Known(keys) if keys.is_empty() => "is not known",
            _ => "is not the expected one",
        };
        Err(SshFailure(Error::new(format!("the server's key {fingerprint} {verdict}")).help(
            "if the server's owner confirms that fingerprint, set `hostKey` to it or add the key \
             to ~/.ssh/known_hosts; `\"hostKey\": \"any\"` trusts whoever answers, as DataX does",
        )))
    }
}

impl Sftp {
    pub fn new(Server { host, port }: Server, storage: Storage) -> Result<Self> {
        let user = given(&storage.username).map(str::to_owned).ok_or_else(|| {
            Error::new("SFTP needs a user").help("write `sftp://user@host/`, or set `username`")
        })?;
        Ok(Self { host, port: port.unwrap_or(22), user, storage, session: Mutex::default() })
    }

    fn trust(&self) -> Result<Trust> {
        if let Some(key) = given(&self.storage.host_key) {
            let is_any = key.eq_ignore_ascii_case("any");
            return Ok(if is_any { Trust::Any } else { Trust::Fingerprint(key.to_owned()) });
        }
        let file = from_home(given(&self.storage.known_hosts).unwrap_or("~/.ssh/known_hosts"));
        let keys = known_host_keys_path(&self.host, self.port, &file).map_err(|error| {
            Error::new(error).at(file.display()).help("mend it, or set `hostKey`")
        })?;
        Ok(Trust::Known(keys.into_iter().map(|(_, key)| key).collect()))
    }

    async fn log_in(&self, ssh: &mut Handle<Trust>) -> Result<(), SshFailure> {
        if let Some(file) = given(&self.storage.key_file) {
            let key = russh::keys::load_secret_key(
                from_home(file),
                given_secret(&self.storage.passphrase),
            );
            let key = key.map_err(|error| {
                SshFailure(Error::new(error).at(file).help("check `keyFile` and `passphrase`"))
            })?;
            let is_rsa = key.algorithm().is_rsa();
            let hash = if is_rsa { ssh.best_supported_rsa_hash().await?.flatten() } else { None };
            let key = PrivateKeyWithHashAlg::new(Arc::new(key), hash);
            if ssh.authenticate_publickey(&self.user, key).await?.success() {
                return Ok(());
            }
        }
        if let Some(password) = given_secret(&self.storage.password)
            && (ssh.authenticate_password(&self.user, password).await?.success()
                || self.answer_prompt(ssh, password).await?)
        {
            return Ok(());
        }
        let error = Error::new(format!("the server refuses the login of `{}`", self.user));
        Err(SshFailure(error.help("check `username`, and `password` or `keyFile`")))
    }

    /// Gives the password to a server that asks for it, and for nothing else, as one hidden answer.
    async fn answer_prompt(
        &self,
        ssh: &mut Handle<Trust>,
        password: &str,
    ) -> Result<bool, SshFailure> {
        let mut step = ssh.authenticate_keyboard_interactive_start(&self.user, None).await?;
        let mut unused = Some(password.to_owned());
        for _ in 0..MOST_PROMPTS {
            let Dialogue::InfoRequest { prompts, .. } = &step else { break };
            let answers = match &prompts[..] {
                [] => Vec::new(),
                [prompt] if !prompt.echo && unused.is_some() => Vec::from_iter(unused.take()),
                _ => return Ok(false),
            };
            step = ssh.authenticate_keyboard_interactive_respond(answers).await?;
        }
        Ok(matches!(step, Dialogue::Success))
    }

    async fn connect(&self) -> Result<Session, SshFailure> {
        let trust = self.trust().map_err(SshFailure)?;
        let mut config = Config::default();
        config.nodelay = true;
        config.preferred = algorithms(self.storage.weak_algorithms);
        if let Trust::Known(keys) = &trust {
            // A server has keys of several kinds, and should show the one that we know.
            config.preferred.key.to_mut().sort_by_key(|kind| {
                let is_rsa = kind.clone().is_rsa();
                !keys
                    .iter()
                    .any(|key| key.algorithm() == *kind || (is_rsa && key.algorithm().is_rsa()))
            });
        }
        let address = (self.host.as_str(), self.port);
        let mut ssh = russh::client::connect(Arc::new(config), address, trust).await?;
        self.log_in(&mut ssh).await?;
        let channel = ssh.channel_open_session().await?;
        channel.request_subsystem(true, "sftp").await?;
        let config = russh_sftp::client::Config {
            request_timeout_secs: self.storage.timeout().as_secs() + 1,
            ..Default::default()
        };
        let files = SftpSession::new_with_config(channel.into_stream(), config).await;
        Ok(Session { ssh, files: files.map_err(|error| SshFailure(explain(error)))? })
    }

    async fn session(&self) -> Result<Arc<Session>> {
        let mut current = self.session.lock().await;
        if let Some(session) = current.as_ref().filter(|session| !session.ssh.is_closed()) {
            return Ok(session.clone());
        }
        let session = with_timeout(self.storage.timeout(), self.connect()).await?;
        Ok(current.insert(Arc::new(session.map_err(|failure| failure.0)?)).clone())
    }

    /// After a transient error, the next request gets a new connection.
    async fn call<T>(&self, request: impl Future<Output = Result<T, SftpError>>) -> Result<T> {
        let outcome = with_timeout(self.storage.timeout(), request).await;
        let outcome = outcome.and_then(|reply| reply.map_err(explain));
        if outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Transient) {
            self.session.lock().await.take();
        }
        outcome
    }

    async fn metadata(&self, path: &str) -> Result<Option<Metadata>> {
        let session = self.session().await?;
        self.call(async { existing(session.files.metadata(path).await) }).await
    }

    /// An open file gives only the text of an error. If the server still answers, it was its own.
    async fn transfer<T>(
        &self,
        session: &Session,
        step: impl Future<Output = io::Result<T>>,
    ) -> Result<T> {
        match self.call(async { Ok(step.await) }).await? {
            Ok(value) => Ok(value),
            Err(error) => {
                self.call(session.files.canonicalize(".")).await?;
                Err(Error::new(format!("the server says: {error}"))
                    .help("check that its disk has room; the old files are untouched"))
            }
        }
    }
}

impl Download for Sftp {
    const REQUESTS: usize = 4;

    async fn stat(&self, path: &str) -> Result<Option<Entry>> {
        Ok(self.metadata(path).await?.map(|metadata| entry(path.to_owned(), &metadata)))
    }

    async fn list(&self, folder: &str) -> Result<Vec<Entry>> {
        let session = self.session().await?;
        let children = self.call(async { existing(session.files.read_dir(folder).await) }).await?;
        let mut entries = Vec::new();
        for child in children.into_iter().flatten() {
            let path = join(folder, &child.file_name());
            entries.extend(match child.file_type().is_symlink() {
                true => self.stat(&path).await?.or(Some(Entry::broken_link(path))),
                false => Some(entry(path, &child.metadata())),
            });
        }
        Ok(entries)
    }

    async fn download(
        &self,
        Entry { path, .. }: &Entry,
        range: Range<u64>,
        to: &Delivery,
    ) -> Result<()> {
        let session = self.session().await?;
        let mut file = self.call(session.files.open(path)).await?;
        self.transfer(&session, file.seek(SeekFrom::Start(range.start))).await?;
        let mut rest = file.take(range.end - range.start);
        while rest.limit() > 0 {
            let mut chunk = BytesMut::with_capacity(READ_BYTES.min(rest.limit() as usize));
            if self.transfer(&session, rest.read_buf(&mut chunk)).await? == 0 {
                break;
            }
            to.send(chunk.freeze()).await?;
        }
        // Servers allow only so many open files, and the client counts those that it saw closed.
        self.transfer(&session, rest.into_inner().close()).await
    }
}

impl FileSystem for Sftp {
    async fn create(&self, path: &str, replaced: &str, mut chunks: Chunks) -> Result<()> {
        let session = self.session().await?;
        let mut file = self.call(session.files.create(path)).await?;
        if replaced != path {
            let kept = self.copy_permissions(replaced, path).await;
            kept.map_err(|error| error.at("cannot keep the old file's permissions"))?;
        }
        while let Some(chunk) = chunks.recv().await {
            self.transfer(&session, file.write_all(&chunk)).await?;
        }
        self.transfer(&session, file.flush()).await?;
        self.transfer(&session, file.close()).await
    }

    async fn mode(&self, path: &str) -> Result<Option<u32>> {
        Ok(self.metadata(path).await?.as_ref().and_then(mode))
    }

    /// Changes only what differs. A server without permissions shows the same for every file.
    async fn copy_permissions(&self, from: &str, to: &str) -> Result<()> {
        let old = self.metadata(from).await?.filter(|old| !old.file_type().is_dir());
        let Some(old) = old else { return Ok(()) };
        // Some servers show a file only once it is closed.
        let Some(new) = self.metadata(to).await? else { return Ok(()) };
        let session = self.session().await?;
        let set = |change| self.call(session.files.set_metadata(to, change));
        let owned_by = |uid| Metadata { uid, gid: old.gid, ..Metadata::empty() };
        let has_owner = new.uid != old.uid && set(owned_by(old.uid)).await.is_ok();
        if !has_owner && new.gid != old.gid {
            set(owned_by(new.uid)).await?;
        }
        if mode(&new) != mode(&old) {
            set(Metadata { permissions: mode(&old), ..Metadata::empty() }).await?;
        }
        Ok(())
    }

    async fn make_folder(&self, path: &str) -> Result<()> {
        self.call(self.session().await?.files.create_dir(path)).await
    }

    async fn rename(&self, from: &str, to: &str) -> Result<()> {
        self.call(self.session().await?.files.rename(from, to)).await
    }

    async fn remove_file(&self, path: &str) -> Result<()> {
        self.call(self.session().await?.files.remove_file(path)).await
    }

    async fn remove_empty_folder(&self, path: &str) -> Result<()> {
        self.call(self.session().await?.files.remove_dir(path)).await
    }
}

/// The client's own choice, and after it what only older or certified servers need.
fn algorithms(with_weak: bool) -> Preferred {
    let mut all = Preferred::default();
    let (exchanges, ciphers) = (all.kex.to_mut(), all.cipher.to_mut());
    exchanges.extend([kex::ECDH_SHA2_NISTP256, kex::ECDH_SHA2_NISTP384, kex::ECDH_SHA2_NISTP521]);
    exchanges.push(kex::DH_G16_SHA512);
    ciphers.push(cipher::AES_128_GCM);
    if with_weak {
        exchanges.extend([kex::DH_GEX_SHA1, kex::DH_G14_SHA1, kex::DH_G1_SHA1]);
        ciphers.extend([cipher::AES_256_CBC, cipher::AES_192_CBC, cipher::AES_128_CBC]);
        all.mac.to_mut().extend([mac::HMAC_SHA1_ETM, mac::HMAC_SHA1]);
    }
    all
}

fn from_home(path: &str) -> PathBuf {
    let home = || std::env::home_dir().unwrap_or_default();
    path.strip_prefix("~/").map_or_else(|| path.into(), |rest| home().join(rest))
}

fn entry(path: String, metadata: &Metadata) -> Entry {
    match metadata.file_type().is_dir() {
        true => Entry::folder(path),
        false => Entry::file(path, metadata.len(), metadata.mtime.unwrap_or_default().to_string()),
    }
}

fn mode(file: &Metadata) -> Option<u32> {
    file.permissions.map(|bits| bits & 0o777)
}

fn existing<T>(result: Result<T, SftpError>) -> Result<Option<T>, SftpError> {
    match result {
        Err(SftpError::Status(status)) if status.status_code == StatusCode::NoSuchFile => Ok(None),
        other => other.map(Some),
    }
}

fn explain(error: SftpError) -> Error {
    match error {
        SftpError::Status(status) => {
            Error::new(format!("the server says: {}", status.error_message))
                .help("check the path, and what this user may do there")
        }
        SftpError::Limited(_) => Error::new(error),
        _ => Error::transient(format!("the connection was lost: {error}")),
    }
}
