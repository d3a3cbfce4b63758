//! The handler `http`: sends the report to a URL.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

use datax_arrow_engine::{Backoff, Error, Handler, JobContext, Registry, Report, Result, Stage};
use datax_arrow_http::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use datax_arrow_http::{Client, Method, Reply, Url};
use schemars::JsonSchema;
use serde::Deserialize;

pub(crate) fn register(registry: &mut Registry) {
    registry.handler("http", "Posts the report to a URL, as JSON", Http::new);
}

#[derive(Deserialize, JsonSchema)]
struct Params {
    /// Where to post.
    url: String,
    /// More headers, such as `Authorization`.
    #[serde(default)]
    headers: BTreeMap<String, String>,
    /// The seconds for which the server may be silent.
    #[serde(default = "number::<30>")]
    timeout: NonZeroU32,
    /// How often it is tried in all, while the server is busy or cannot be reached.
    #[serde(default = "number::<3>")]
    attempts: NonZeroU32,
}

fn number<const N: u32>() -> NonZeroU32 {
    const { NonZeroU32::new(N).expect("a default is not 0") }
}

struct Http {
    client: Client,
    url: Url,
    headers: HeaderMap,
    attempts: u32,
}

impl Http {
    fn new(params: Params, _: &JobContext) -> Result<Self> {
        let mut headers =
            HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        for (name, value) in &params.headers {
            let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
            let (name, value) = header.ok_or_else(|| {
                Error::new("this cannot be sent as a header")
                    .key(format!("headers.{name}"))
                    .help("take out any line break, and any space in its name")
            })?;
            headers.insert(name, value);
        }
        Ok(Self {
            client: Client::new(Duration::from_secs(params.timeout.get().into())),
            url: datax_arrow_http::parse_url(&params.url).map_err(|error| error.key("url"))?,
            headers,
            attempts: params.attempts.get(),
        })
    }

    fn post(&self, body: &str, job: &JobContext) -> Result<Reply> {
        let request = self.client.request(Method::POST, self.url.clone())?;
        datax_arrow_http::send(request.headers(self.headers.clone()).body(body.to_owned()), job)?
            .successful()
    }
}

impl Handler for Http {
    fn handle(
        &self,
        stage: Stage,
        job: &serde_json::Value,
        report: &Report,
        context: &JobContext,
    ) -> Result<()> {
        let body = stage.document(job, report).to_string();
        let warn = |error: &Error| {
            context.warn(format!("the report is posted again: {}", error.message()))
        };
        Backoff::new(self.attempts, Duration::from_millis(500), Duration::from_secs(32)).retry(
            context,
            || self.post(&body, context).map(drop),
            warn,
        )
    }
}
