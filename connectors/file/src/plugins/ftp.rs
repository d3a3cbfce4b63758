//! `ftpreader` and `ftpwriter`: delimited text over FTP or SFTP.

use datax_arrow_engine::{Error, JobContext, Registry, Result, Secret};
use datax_arrow_formats::text_reader::{self, TextReader};
use datax_arrow_formats::text_writer::{self, TextWriter};
use datax_arrow_store::Storage;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::reader::{Choice, FileReader, Sources};
use crate::writer::{FileWriter, Layout, Names, Target};

pub(super) fn register(registry: &mut Registry) {
    registry.reader("ftpreader", "Reads delimited text over FTP or SFTP", reader);
    registry.writer("ftpwriter", "Writes delimited text over FTP or SFTP", writer);
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Server {
    /// What the server speaks.
    protocol: Protocol,
    /// Its name or address.
    host: String,
    /// By default, 21 for FTP and 22 for SFTP.
    port: Option<u16>,
    /// The user.
    username: String,
    /// The password.
    #[schemars(extend("x-sample" = ""))]
    password: Option<Secret>,
    /// The milliseconds after which a silent server counts as lost: 60000 by default.
    timeout: Option<u64>,
    /// FTP: who opens the data connections, `PASV` for the client or `PORT` for the server.
    connect_pattern: Option<String>,
    /// SFTP: whether to log in with `keyPath`, which is otherwise used if it is given.
    use_key: Option<bool>,
    /// SFTP: the file of the private key. With `useKey`, by default `~/.ssh/id_rsa`.
    key_path: Option<String>,
    /// SFTP: what unlocks the key.
    key_pass: Option<Secret>,
    /// SFTP: the server's fingerprint, `SHA256:...`, or `any` to trust whoever answers.
    host_key: Option<String>,
    /// SFTP: where the server's key is looked up without `hostKey`: `~/.ssh/known_hosts`.
    known_hosts: Option<String>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Protocol {
    Ftp,
    Sftp,
}

impl Server {
    fn url(&self, path: &str) -> Result<String> {
        if !path.starts_with('/') {
            let error = Error::new(format!("{path:?} does not start with `/`"));
            return Err(error.key("path").help("give the whole path"));
        }
        let (scheme, usual_port) = match self.protocol {
            Protocol::Ftp => ("ftp", 21),
            Protocol::Sftp => ("sftp", 22),
        };
        let (host, port) =
            (self.host.trim().trim_matches(['[', ']']), self.port.unwrap_or(usual_port));
        match host {
            _ if host.contains(['/', '@']) => Err(Error::new("it is not the name of a host")
                .key("host")
                .help("leave out the scheme and the user")),
            _ if host.contains(':') => Ok(format!("{scheme}://[{host}]:{port}{path}")),
            _ => Ok(format!("{scheme}://{host}:{port}{path}")),
        }
    }

    fn storage(self) -> Storage {
        let key_file = match self.use_key {
            Some(false) => None,
            Some(true) => self.key_path.or(Some("~/.ssh/id_rsa".into())),
            None => self.key_path,
        };
        Storage {
            username: Some(self.username),
            password: self.password,
            timeout: self.timeout,
            active: self
                .connect_pattern
                .is_some_and(|mode| mode.trim().eq_ignore_ascii_case("port")),
            key_file,
            passphrase: self.key_pass,
            host_key: self.host_key,
            known_hosts: self.known_hosts,
            ..Storage::default()
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Paths {
    /// Files, folders, or patterns with `*` and `?`. Folders are read with all that is below them.
    path: Vec<String>,
    /// Whether the job succeeds, with no rows, if there is no file.
    #[serde(default)]
    success_on_no_file: bool,
    /// Accepted for DataX's sake, and ignored.
    #[serde(rename = "maxTraversalLevel")]
    _depth: Option<u32>,
}

fn reader(
    (server, paths, text, choice): (Server, Paths, text_reader::TextOptions, Choice),
    job: &JobContext,
) -> Result<FileReader> {
    let urls = paths.path.iter().map(|path| server.url(path)).collect::<Result<_>>()?;
    let sources = Sources::new("path", urls, server.storage(), paths.success_on_no_file, choice);
    FileReader::new(sources, Box::new(TextReader::new(text, job)?), job)
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Files {
    /// The folder that gets the files. It is created if it is missing.
    path: String,
    /// What the names of the files start with.
    file_name: String,
    /// What they end with, such as `.csv`.
    #[serde(default)]
    suffix: String,
}

fn writer(
    (server, files, layout, text): (Server, Files, Layout, text_writer::TextOptions),
    job: &JobContext,
) -> Result<FileWriter> {
    let (folder, names) = (server.url(&files.path)?, Names::new(&files.file_name, &files.suffix)?);
    let target = Target { folder, key: "path", storage: server.storage(), names, layout };
    FileWriter::new(target, Box::new(TextWriter::new(text)?), job)
}
