//! The HTTP client of the object stores, which gives up on a request only when no bytes move.
//!
//! reqwest's own timeout runs until the reply begins, and so would end every upload over a slow link.

use std::pin::pin;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use object_store::ClientOptions;
use object_store::client::ClientConfigKey;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpRequestBody,
    HttpResponse, HttpResponseBody, HttpService,
};
use url::Url;

use super::listing;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// An upload is handed over in pieces of this size, each of which shows that it moves.
const PIECE_BYTES: usize = 64 << 10;
const MOST_DOUBLINGS: u32 = 4;

const USER_AGENT: &str = concat!("datax-arrow/", env!("CARGO_PKG_VERSION"));

#[derive(Clone, Copy, Debug)]
pub(super) struct Transport {
    /// How long the server may be silent.
    pub timeout: Duration,
}

impl HttpConnector for Transport {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let is_on = |key| options.get_config_value(&key).is_some_and(|value| value == "true");
        let mut builder = reqwest::Client::builder()
            .user_agent(USER_AGENT)
            .http1_only()
            .https_only(!is_on(ClientConfigKey::AllowHttp))
            .connect_timeout(self.timeout.min(CONNECT_TIMEOUT));
        if is_on(ClientConfigKey::NoSystemCertificates) {
            builder = builder.tls_certs_only([]);
        }
        let client = builder.build().map_err(|error| object_store::Error::Generic {
            store: "HTTP",
            source: error.into(),
        })?;
        Ok(HttpClient::new(Service { client, timeout: self.timeout, stalls: AtomicU32::new(0) }))
    }
}

#[derive(Debug)]
struct Service {
    client: reqwest::Client,
    timeout: Duration,
    /// How many uploads have timed out.
    stalls: AtomicU32,
}

#[async_trait]
impl HttpService for Service {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let is_listing = listing::is_listing(request.uri().query().unwrap_or_default());
        let (head, body) = http::Response::from(self.send(request).await?).into_parts();
        let body = HttpResponseBody::new(StreamBody::new(with_timeout(body, self.timeout)));
        if !is_listing || !head.status.is_success() {
            return Ok(HttpResponse::from_parts(head, body));
        }
        Ok(HttpResponse::from_parts(head, listing::checked(body.bytes().await?)?.into()))
    }
}

impl Service {
    async fn send(&self, request: HttpRequest) -> Result<reqwest::Response, HttpError> {
        let ((head, body), start) = (request.into_parts(), Instant::now());
        let url = Url::parse(&head.uri.to_string());
        let url = url.map_err(|error| HttpError::new(HttpErrorKind::Unknown, error))?;
        let mut request = reqwest::Request::new(head.method, url);
        *request.headers_mut() = head.headers;
        let (last_moved, is_upload) =
            (Arc::new(Mutex::new(start)), body.content_length() > PIECE_BYTES);
        *request.body_mut() = Some(if is_upload {
            request
                .headers_mut()
                .insert(http::header::CONTENT_LENGTH, body.content_length().into());
            reqwest::Body::wrap_stream(pieces(body, last_moved.clone()))
        } else {
            body.collect().await?.to_bytes().into()
        });

        // What the system has taken may still be on its way for a long time, which nothing shows.
        // So an upload also gets as long again as it has taken, and more after one has timed out.
        let doublings = if is_upload { self.stalls.load(Ordering::Relaxed) } else { 0 };
        let timeout = self.timeout * (1 << doublings);
        let deadline = || {
            let moved = *last_moved.lock().unwrap_or_else(PoisonError::into_inner);
            moved + timeout + (moved - start)
        };
        let mut reply = pin!(self.client.execute(request));
        while Instant::now() < deadline() {
            if let Ok(reply) = tokio::time::timeout_at(deadline().into(), &mut reply).await {
                return reply.map_err(failed);
            }
        }
        if is_upload {
            self.stalls.fetch_max((doublings + 1).min(MOST_DOUBLINGS), Ordering::Relaxed);
        }
        Err(silence(timeout))
    }
}

fn pieces(
    body: HttpRequestBody,
    last_moved: Arc<Mutex<Instant>>,
) -> impl Stream<Item = Result<Bytes, HttpError>> {
    let cut = |chunk: Result<Bytes, HttpError>| {
        stream::iter(match chunk {
            Ok(chunk) => chunk.chunks(PIECE_BYTES).map(|it| Ok(chunk.slice_ref(it))).collect(),
            Err(error) => vec![Err(error)],
        })
    };
    let note =
        move |_: &_| *last_moved.lock().unwrap_or_else(PoisonError::into_inner) = Instant::now();
    body.into_data_stream().flat_map(cut).inspect(note)
}

/// The clock runs only while somebody waits, so a download lasts as long as its reader needs.
fn with_timeout(
    body: reqwest::Body,
    timeout: Duration,
) -> impl Stream<Item = Result<Frame<Bytes>, HttpError>> {
    stream::try_unfold(body, move |mut body| async move {
        let frame =
            tokio::time::timeout(timeout, body.frame()).await.map_err(|_| silence(timeout))?;
        Ok(frame.transpose().map_err(failed)?.map(|frame| (frame, body)))
    })
}

fn silence(timeout: Duration) -> HttpError {
    let cause = std::io::Error::other(format!("the server did not answer within {timeout:?}"));
    HttpError::new(HttpErrorKind::Timeout, cause)
}

fn failed(error: reqwest::Error) -> HttpError {
    let kind = match () {
        () if error.is_connect() => HttpErrorKind::Connect,
        () if error.is_builder() || error.is_redirect() => HttpErrorKind::Unknown,
        () => HttpErrorKind::Interrupted,
    };
    HttpError::new(kind, error.without_url())
}
