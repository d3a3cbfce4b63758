//! HTTP for blocking plugins: waits end when the job is stopped, and errors come classified.

use std::error::Error as _;
use std::io::{self, BufRead, Read};
use std::sync::OnceLock;
use std::time::Duration;

use bytes::{Buf, Bytes};
use datax_arrow_engine::{Error, JobContext, Result, Timing};
use reqwest::redirect::Policy;
pub use reqwest::{Method, RequestBuilder, StatusCode, Url, header};

const CONNECTING: Duration = Duration::from_secs(10);
const LARGEST_REPLY: u64 = 256 << 20;
const LONGEST_QUOTE: usize = 1000;

/// Chooses the cryptography for TLS, unless the program has done so already.
pub fn choose_cryptography() {
    #[expect(deprecated, reason = "it is the one that object_store is built with")]
    let _ = tokio_rustls::rustls::crypto::ring::default_provider().install_default();
}

/// Checks that `text` is the URL of an HTTP server.
pub fn parse_url(text: &str) -> Result<Url> {
    let url = Url::parse(text.trim()).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    url.ok_or_else(|| {
        Error::new("this is no HTTP URL").help("write it as `https://host:port/path`")
    })
}

/// A pool of connections. Making one touches nothing.
pub struct Client {
    patience: Duration,
    redirects: usize,
    inner: OnceLock<Result<reqwest::Client>>,
}

impl Client {
    /// `patience` is the time for which a server may be silent. Redirects are not followed.
    pub fn new(patience: Duration) -> Self {
        Self { patience, redirects: 0, inner: OnceLock::new() }
    }

    /// The same, but it follows redirects.
    #[must_use]
    pub fn following_redirects(self) -> Self {
        Self { redirects: 10, ..self }
    }

    /// Starts a request, for [`send`].
    pub fn request(&self, method: Method, url: Url) -> Result<RequestBuilder> {
        let build = || {
            choose_cryptography();
            reqwest::Client::builder()
                .user_agent(concat!("datax-arrow/", env!("CARGO_PKG_VERSION")))
                .redirect(if self.redirects == 0 {
                    Policy::none()
                } else {
                    Policy::limited(self.redirects)
                })
                .connect_timeout(CONNECTING.min(self.patience))
                .read_timeout(self.patience)
                .build()
                .map_err(|error| {
                    Error::new(causes(&error)).help("install the system's CA certificates")
                })
        };
        Ok(self.inner.get_or_init(build).as_ref().map_err(Error::clone)?.request(method, url))
    }
}

/// Waits for the status and the headers of the reply, whatever those are.
pub fn send(request: RequestBuilder, job: &JobContext) -> Result<Reply> {
    let (client, request) = request.build_split();
    let request = request.map_err(explain)?;
    // The query may hold a token.
    let (method, url) = (request.method(), request.url());
    let _timing = Timing::of(format_args!("{method} {}{}", server_of(url), url.path()));
    // Its timers can be made only inside the runtime.
    let inner = job.block_on(async { client.execute(request).await })?.map_err(explain)?;
    Ok(Reply { inner, chunk: Bytes::new(), job: job.clone() })
}

/// A body that waits for `pause`, in which a server can turn the request down unread. It stands in
/// for waiting on `100 Continue`, which the client does not show.
pub fn body_after(pause: Duration, bytes: Bytes) -> reqwest::Body {
    reqwest::Body::wrap_stream(futures_util::stream::once(async move {
        tokio::time::sleep(pause).await;
        Ok::<_, io::Error>(bytes)
    }))
}

/// A reply whose body is still to be read.
pub struct Reply {
    inner: reqwest::Response,
    chunk: Bytes,
    job: JobContext,
}

impl Reply {
    /// Its status.
    pub fn status(&self) -> StatusCode {
        self.inner.status()
    }

    /// The value of a header.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.inner.headers().get(name)?.to_str().ok()
    }

    /// Itself after a 2xx status. After any other, an error that quotes the body.
    pub fn successful(self) -> Result<Self> {
        if self.status().is_success() { Ok(self) } else { Err(self.into_error()) }
    }

    /// The status and the start of the body, as an error that is transient if the status says so.
    pub fn into_error(self) -> Error {
        let (status, server) = (self.status(), server_of(self.inner.url()));
        let mut body = Vec::new();
        // The status alone is still worth telling.
        let _ = self.take(LONGEST_QUOTE as u64).read_to_end(&mut body);
        let quote = String::from_utf8_lossy(&body);
        let cause = format!("{server} answered {status}: {}", quote.trim());
        let cause = cause.trim_end_matches([':', ' ']);
        match status.as_u16() {
            408 | 429 | 502..=504 => Error::transient(cause).help("try again when it is less busy"),
            401 | 403 => Error::new(cause).help("check the user, the password and their rights"),
            300..=399 => Error::new(cause).help("give the URL that it redirects to"),
            _ => Error::new(cause),
        }
    }

    /// The whole body.
    pub fn bytes(self) -> Result<Vec<u8>> {
        let mut body = Vec::new();
        match self.take(LARGEST_REPLY + 1).read_to_end(&mut body)? as u64 {
            ..=LARGEST_REPLY => Ok(body),
            _ => Err(Error::new("the server's reply is larger than 256 MiB")),
        }
    }
}

impl BufRead for Reply {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.chunk.is_empty() {
            match self.job.block_on(self.inner.chunk())?.map_err(explain)? {
                Some(chunk) => self.chunk = chunk,
                None => break,
            }
        }
        Ok(&self.chunk)
    }

    fn consume(&mut self, count: usize) {
        self.chunk.advance(count);
    }
}

impl Read for Reply {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}

/// The rest of a URL may be a secret, as a webhook's is.
/// The scheme, the host and the port, without a login.
pub fn server_of(url: &Url) -> String {
    url.origin().ascii_serialization()
}

fn explain(error: reqwest::Error) -> Error {
    let server = error.url().map_or("the server".to_owned(), server_of);
    let (is_timeout, is_ours) = (error.is_timeout(), error.is_builder() || error.is_redirect());
    let cause = causes(&error.without_url());
    match () {
        () if is_ours => Error::new(format!("cannot send the request: {cause}")),
        () if is_timeout => Error::transient(format!("{server} did not answer in time"))
            .help("check that it runs, or raise the timeout"),
        () if cause.contains("certificate") => {
            Error::new(format!("cannot trust {server}: {cause}"))
                .help("name its authority's certificate in `SSL_CERT_FILE`")
        }
        () => Error::transient(format!("the connection to {server} failed: {cause}"))
            .help("check the address, and that the server runs"),
    }
}

/// The innermost cause says the most.
fn causes(error: &reqwest::Error) -> String {
    let causes = std::iter::successors(error.source(), |&cause| cause.source());
    causes.last().map_or_else(|| error.to_string(), ToString::to_string)
}
