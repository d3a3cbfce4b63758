//! The ends of `copy` that can be read or written only once: pipes, and web addresses.
//!
//! Their bytes pass through a temporary file. So a source can be looked at before it is read and
//! read again, and a job that fails has sent nothing to its target.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileTypeExt;
use std::path::PathBuf;
use std::time::Duration;

use datax_arrow_engine::{Error, JobContext, Result};
use datax_arrow_http::{Client, Method};
use tempfile::TempDir;

const PATIENCE: Duration = Duration::from_secs(60);

pub fn is_web_address(text: &str) -> bool {
    text.split_once("://")
        .is_some_and(|(scheme, _)| ["http", "https"].contains(&&*scheme.to_lowercase()))
}

pub fn is_pipe(path: &str) -> bool {
    let is_stream =
        |file: std::fs::Metadata| file.file_type().is_fifo() || file.file_type().is_char_device();
    ["-", "/dev/stdin", "/dev/stdout"].contains(&path)
        || std::fs::metadata(path).is_ok_and(is_stream)
}

pub fn is_stream(end: &str) -> bool {
    is_web_address(end) || is_pipe(end)
}

/// What messages call a stream, and its format is told by. A URL's login and query may be secrets.
pub fn name(end: &str) -> Result<String> {
    if !is_web_address(end) {
        return Ok(if end == "-" { "standard input" } else { end }.to_owned());
    }
    let url = datax_arrow_http::parse_url(end)?;
    Ok(format!("{}{}", url.origin().ascii_serialization(), url.path()))
}

/// The body at a web address.
pub fn download(address: &str, patience: Duration) -> Result<impl Read + use<>> {
    let url = datax_arrow_http::parse_url(address)?;
    let request = Client::new(patience).following_redirects().request(Method::GET, url)?;
    datax_arrow_http::send(request, &JobContext::default())?.successful()
}

/// All that a source has given, in a file without a name, which goes with the process.
pub struct Received(File);

impl Received {
    pub fn from(source: &str) -> Result<Self> {
        let receive = || -> Result<File> {
            let mut stream: Box<dyn Read> = match source {
                "-" => Box::new(io::stdin()),
                _ if is_web_address(source) => Box::new(download(source, PATIENCE)?),
                path => Box::new(File::open(path)?),
            };
            let mut file = tempfile::tempfile().map_err(no_room)?;
            io::copy(&mut stream, &mut file).map_err(|error| match error.kind() {
                io::ErrorKind::StorageFull => no_room(error),
                _ => error.into(),
            })?;
            Ok(file)
        };
        let name = name(source)?;
        receive().map(Self).map_err(|error| error.at(format!("cannot read {name}")))
    }

    pub fn path(&self) -> String {
        format!("/dev/fd/{}", self.0.as_raw_fd())
    }
}

/// The file that a job writes in place of a pipe.
pub struct Outgoing {
    folder: TempDir,
    pipe: String,
}

impl Outgoing {
    pub fn to(pipe: &str) -> Result<Self> {
        Ok(Self { folder: tempfile::tempdir().map_err(no_room)?, pipe: pipe.to_owned() })
    }

    pub fn path(&self) -> PathBuf {
        self.folder.path().join("output")
    }

    /// A reader that has had enough, as `head` has, is no failure.
    pub fn send(self) -> Result<()> {
        let send = || {
            let mut file = File::open(self.path())?;
            // The wait for a reader may end with a signal, which leaves no time to clear up.
            std::fs::remove_dir_all(self.folder.path())?;
            let mut pipe: Box<dyn Write> = match self.pipe.as_str() {
                "-" | "/dev/stdout" => Box::new(io::stdout()),
                path => Box::new(File::options().write(true).open(path)?),
            };
            io::copy(&mut file, &mut pipe).and_then(|_| pipe.flush())
        };
        match send() {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                Err(Error::new(error).at("cannot write to the target"))
            }
            _ => Ok(()),
        }
    }
}

fn no_room(error: io::Error) -> Error {
    Error::new(format!("cannot write a temporary file: {error}"))
        .help("set TMPDIR to a folder with room for the data")
}
