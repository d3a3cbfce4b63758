//! FTP. A connection does one thing at a time, so there is a pool of them.

use std::io;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bytes::BytesMut;
use datax_arrow_engine::{Error, ErrorKind, Result};
use suppaftp::list::ListParser;
use suppaftp::tokio::AsyncFtpStream as Connection;
use suppaftp::types::FileType;
use suppaftp::{FtpError, FtpResult, Mode};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::remote::{Chunks, Delivery, Download, with_timeout};
use super::renaming::FileSystem;
use super::server::Server;
use super::storage::{given, given_secret};
use super::{Entry, Storage, join, split_path};

/// An idle connection may have been dropped without a word, and a new one is cheap.
const IDLE_CHECK_TIMEOUT: Duration = Duration::from_secs(3);

const READ_BYTES: usize = 256 << 10;

pub(super) struct Ftp {
    server: Server,
    storage: Storage,
    idle: Mutex<Vec<Connection>>,
}

/// One line of a listing.
#[derive(Debug, PartialEq)]
enum Listed {
    File(u64),
    Folder,
    /// A link, or something else that the listing does not say enough about.
    Other,
}

impl Ftp {
    pub fn new(server: Server, storage: Storage) -> Self {
        Self { server, storage, idle: Mutex::default() }
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Connection>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// An idle connection that the server has not closed meanwhile, or a new one.
    async fn connection(&self) -> Result<Connection> {
        loop {
            let Some(mut connection) = self.idle().pop() else { break };
            if let Ok(Ok(())) = with_timeout(IDLE_CHECK_TIMEOUT, connection.noop()).await {
                return Ok(connection);
            }
        }
        let address = (self.server.host.as_str(), self.server.port.unwrap_or(21));
        let socket = self.transfer(TcpStream::connect(address)).await?;
        let is_v6 = socket.peer_addr().is_ok_and(|peer| peer.is_ipv6());
        socket.set_nodelay(true)?;
        let mut connection = self.call(Connection::connect_with_stream(socket)).await?;
        // Data goes to the host that the job names, whatever address the server suggests.
        connection.set_passive_nat_workaround(true);
        if self.storage.active {
            connection = connection.active_mode(self.storage.timeout());
        } else if is_v6 {
            connection.set_mode(Mode::ExtendedPassive);
        }
        let user = given(&self.storage.username).unwrap_or("anonymous");
        let password = given_secret(&self.storage.password).unwrap_or_default();
        self.call(connection.login(user, password)).await?;
        self.call(connection.transfer_type(FileType::Binary)).await?;
        Ok(connection)
    }

    async fn call<T>(&self, request: impl Future<Output = FtpResult<T>>) -> Result<T> {
        with_timeout(self.storage.timeout(), request).await?.map_err(explain)
    }

    async fn transfer<T>(&self, step: impl Future<Output = io::Result<T>>) -> Result<T> {
        self.call(async { step.await.map_err(FtpError::ConnectionError) }).await
    }

    /// `None` if the server says no for good, which is all that it says of a missing path.
    async fn try_call<T>(&self, request: impl Future<Output = FtpResult<T>>) -> Result<Option<T>> {
        match with_timeout(self.storage.timeout(), request).await? {
            Err(FtpError::UnexpectedResponse(reply)) if reply.status.code() >= 500 => Ok(None),
            other => other.map(Some).map_err(explain),
        }
    }

    /// Keeps a connection whose last command was answered.
    fn release<T>(&self, connection: Connection, outcome: Result<T>) -> Result<T> {
        if outcome.as_ref().err().is_none_or(|error| error.kind() == ErrorKind::Fatal) {
            self.idle().push(connection);
        }
        outcome
    }

    /// `None` if the folder cannot be entered.
    async fn names(&self, folder: &str) -> Result<Option<Vec<(String, Listed)>>> {
        let mut connection = self.connection().await?;
        if self.try_call(connection.cwd(folder)).await?.is_none() {
            return self.release(connection, Ok(None));
        }
        let names = match self.try_call(connection.mlsd(None)).await? {
            Some(lines) => Ok(lines.iter().filter_map(|line| machine_line(line)).collect()),
            None => {
                let lines = self.call(connection.list(Some("-a"))).await?;
                lines.iter().filter_map(|line| human_line(line).transpose()).collect()
            }
        };
        self.release(connection, names.map(Some))
    }

    async fn entries(&self, folder: &str, names: Vec<(String, Listed)>) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for (name, listed) in names {
            let path = join(folder, &name);
            entries.push(match listed {
                Listed::File(size) => Entry::file(path, size, ""),
                Listed::Folder => Entry::folder(path),
                Listed::Other => self.stat(&path).await?.unwrap_or(Entry::broken_link(path)),
            });
        }
        Ok(entries)
    }

    /// Tells a folder that is closed to us from one that is not there.
    async fn check_absent(&self, mut path: &str) -> Result<()> {
        while path != "/" {
            let (folder, name) = split_path(path);
            match self.names(folder).await? {
                Some(names) if names.contains(&(name.to_owned(), Listed::Folder)) => break,
                Some(_) => return Ok(()),
                None => path = folder,
            }
        }
        Err(Error::new(format!("the server does not let this user into {path}"))
            .help("give the user access, or choose another `path`"))
    }
}

impl Download for Ftp {
    const REQUESTS: usize = 2;

    async fn stat(&self, path: &str) -> Result<Option<Entry>> {
        let mut connection = self.connection().await?;
        let entry = if self.try_call(connection.cwd(path)).await?.is_some() {
            Some(Entry::folder(path))
        } else if let Some(size) = self.try_call(connection.size(path)).await? {
            let modified = self.try_call(connection.mdtm(path)).await?;
            Some(Entry::file(path, size as u64, modified.unwrap_or_default().to_string()))
        } else {
            None
        };
        self.release(connection, Ok(entry))
    }

    async fn list(&self, folder: &str) -> Result<Vec<Entry>> {
        let Some(names) = self.names(folder).await? else {
            return self.check_absent(folder).await.map(|()| Vec::new());
        };
        self.entries(folder, names).await
    }

    /// Spares the listings above that tell a closed folder from a missing one.
    async fn list_permitted(&self, folder: &str) -> Result<Vec<Entry>> {
        match self.names(folder).await {
            Err(error) if error.kind() == ErrorKind::Fatal => Ok(Vec::new()),
            names => self.entries(folder, names?.unwrap_or_default()).await,
        }
    }

    async fn download(
        &self,
        Entry { path, .. }: &Entry,
        range: Range<u64>,
        to: &Delivery,
    ) -> Result<()> {
        let mut connection = self.connection().await?;
        if range.start > 0 {
            self.call(connection.resume_transfer(range.start as usize)).await?;
        }
        let mut data = self.call(connection.retr_as_stream(path)).await?;
        let (mut missing, mut buffer) = ((range.end - range.start) as usize, BytesMut::new());
        loop {
            buffer.reserve(READ_BYTES / 4);
            let count =
                self.transfer((&mut data).take(READ_BYTES as u64).read_buf(&mut buffer)).await?;
            if count == 0 {
                let outcome = self.call(data.finish()).await;
                return self.release(connection, outcome);
            }
            to.send(buffer.split().freeze().slice(..count.min(missing))).await?;
            // Servers answer an aborted transfer in many ways, so the connection is given up.
            let Some(rest) = missing.checked_sub(count) else { return Ok(()) };
            missing = rest;
        }
    }
}

impl FileSystem for Ftp {
    async fn create(&self, path: &str, _: &str, mut chunks: Chunks) -> Result<()> {
        let mut connection = self.connection().await?;
        let mut data = self.call(connection.put_with_stream(path)).await?;
        let mut sent = Ok(());
        while sent.is_ok()
            && let Some(chunk) = chunks.recv().await
        {
            sent = self.transfer(data.write_all(&chunk)).await;
        }
        // If the server hung up on the data, its reply says why.
        self.call(data.finish()).await.and(sent)?;
        self.release(connection, Ok(()))
    }

    async fn make_folder(&self, path: &str) -> Result<()> {
        let mut connection = self.connection().await?;
        let outcome = self.call(connection.mkdir(path)).await;
        self.release(connection, outcome)
    }

    async fn rename(&self, from: &str, to: &str) -> Result<()> {
        let mut connection = self.connection().await?;
        let outcome = self.call(connection.rename(from, to)).await;
        self.release(connection, outcome)
    }

    async fn remove_file(&self, path: &str) -> Result<()> {
        let mut connection = self.connection().await?;
        let outcome = self.call(connection.rm(path)).await;
        self.release(connection, outcome)
    }

    async fn remove_empty_folder(&self, path: &str) -> Result<()> {
        let mut connection = self.connection().await?;
        let outcome = self.call(connection.rmdir(path)).await;
        self.release(connection, outcome)
    }
}

/// A line of MLSD: `type=file;size=12; name`.
fn machine_line(line: &str) -> Option<(String, Listed)> {
    let (facts, name) = line.split_once(' ')?;
    let facts = facts.to_ascii_lowercase();
    let fact = |key: &str| facts.split(';').find_map(|fact| fact.strip_prefix(key));
    let listed = match (fact("type="), fact("size=").and_then(|size| size.parse().ok())) {
        (Some("cdir" | "pdir"), _) => return None,
        (Some("dir"), _) => Listed::Folder,
        (Some("file"), Some(size)) => Listed::File(size),
        _ => Listed::Other,
    };
    is_child(name).then(|| (name.to_owned(), listed))
}

/// A line of LIST, as Unix or Windows prints it.
fn human_line(line: &str) -> Result<Option<(String, Listed)>> {
    if line.starts_with("total ") || line.trim().is_empty() {
        return Ok(None);
    }
    let file = ListParser::parse_posix(line).or_else(|_| ListParser::parse_dos(line));
    let file = file.map_err(|_| {
        Error::new(format!("the server lists {line:?}, which is not understood"))
            .help("name the files one by one in `path`")
    })?;
    let listed = match (file.is_file(), file.is_directory()) {
        (true, _) => Listed::File(file.size() as u64),
        (_, true) => Listed::Folder,
        _ => Listed::Other,
    };
    Ok(is_child(file.name()).then(|| (file.name().to_owned(), listed)))
}

fn is_child(name: &str) -> bool {
    !matches!(name, "" | "." | "..") && !name.contains('/')
}

fn explain(error: FtpError) -> Error {
    match error {
        FtpError::ConnectionError(cause) if cause.kind() == io::ErrorKind::InvalidInput => {
            Error::new(cause)
        }
        FtpError::ConnectionError(cause) => Error::transient(cause)
            .help("check the host and the port, and that the server's data ports are open"),
        FtpError::UnexpectedResponse(reply) => {
            let cause = String::from_utf8_lossy(&reply.body).trim().to_owned();
            match reply.status.code() {
                530 => Error::new(cause).help("check `username` and `password`"),
                // Any fault of the server's own, which for vsftpd may be a full disk.
                451 => Error::transient(cause).help("check the server's log, and that it has room"),
                452 | 552 => Error::new(cause).help("make room; the old files are untouched"),
                500.. => Error::new(cause).help("check the path, and what this user may do there"),
                _ => Error::transient(cause),
            }
        }
        FtpError::BadResponse => Error::transient("the server hung up, or does not speak FTP")
            .help("check the port; for SSH the protocol is `sftp`"),
        other => Error::new(other),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn listings_of_all_three_kinds_are_read() {
        let file = Some(("a b.csv".to_owned(), Listed::File(12)));
        assert_eq!(machine_line("Type=file;Size=12;modify=20310102030405; a b.csv"), file);
        assert_eq!(machine_line("type=cdir; /in"), None);
        for line in [
            "-rw-r--r--    1 104      108            12 Jan 02  2031 a b.csv",
            "01-02-31  03:04AM                   12 a b.csv",
        ] {
            assert_eq!(human_line(line).unwrap(), file);
        }
        assert_eq!(
            human_line("drwxr-xr-x    2 0        0     4096 Jan 02  2031 ..").unwrap(),
            None
        );
        assert!(human_line("ORDERS.CSV;1  12/16").is_err());
    }

    #[test]
    fn a_local_error_of_the_server_may_pass_and_a_refusal_does_not() {
        let kind = |code: u32| {
            explain(FtpError::UnexpectedResponse(suppaftp::types::Response::new(
                code.into(),
                Vec::new(),
            )))
            .kind()
        };
        assert_eq!(
            [451, 550].map(kind),
            [datax_arrow_engine::ErrorKind::Transient, datax_arrow_engine::ErrorKind::Fatal]
        );
    }
}
