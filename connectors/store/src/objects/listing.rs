//! Notices a listing that stops early.
//!
//! `object_store` ends a listing at the first page without a continuation token. A store that only
//! speaks version 1 of ListObjects never sends one, and says with `IsTruncated` that there is more.

use std::sync::LazyLock;

use async_trait::async_trait;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    ReqwestConnector,
};
use regex::bytes::Regex;

static TRUNCATED: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"<IsTruncated>\s*true").expect("the pattern is valid"));
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"<NextContinuationToken>\s*[^<\s]").expect("the pattern is valid")
});

#[derive(Debug)]
pub(super) struct CutShort;

impl std::fmt::Display for CutShort {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("the store listed a part of the keys, and gave no token for the rest")
    }
}

impl std::error::Error for CutShort {}

/// Makes clients that fail with [`CutShort`] on such a page.
#[derive(Debug)]
pub(super) struct WholeListings;

impl HttpConnector for WholeListings {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(Checked(ReqwestConnector::default().connect(options)?)))
    }
}

#[derive(Debug)]
struct Checked(HttpClient);

#[async_trait]
impl HttpService for Checked {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let query = request.uri().query().unwrap_or_default();
        let is_listing = query.split('&').any(|pair| pair == "list-type=2");
        let response = self.0.execute(request).await?;
        if !is_listing {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        let page = body.bytes().await?;
        if TRUNCATED.is_match(&page) && !TOKEN.is_match(&page) {
            return Err(HttpError::new(HttpErrorKind::Decode, CutShort));
        }
        Ok(HttpResponse::from_parts(head, page.into()))
    }
}
