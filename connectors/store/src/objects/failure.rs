//! What an object store's errors mean for the job, in few words.

use std::error::Error as _;
use std::sync::LazyLock;

use datax_arrow_engine::{Error, Result};
use object_store::client::{HttpError, HttpErrorKind};
use regex::Regex;

use super::listing::{CutShort, is_listing};

/// The codes of S3 and of Azure.
const DENIED: [&str; 2] = ["AccessDenied", "AuthorizationPermissionMismatch"];

/// The crate keeps the status and the body of a reply only in the text of its error.
static STATUS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"status code: ((\d{3})[^:]*)").expect("the pattern is valid"));
static BODY: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?s)<Code>(.*?)</Code>(?:\s*<Message>([^<\n]*))?").expect("the pattern is valid")
});

static REQUEST: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"Error performing (GET|HEAD|PUT|POST|DELETE) (\S*)").expect("the pattern is valid")
});

/// Whether the store knows the login, and its policy does not allow the request. The answer to a
/// `HEAD` has no body that would tell.
pub(super) fn is_denied(error: &Error) -> bool {
    DENIED.iter().any(|code| error.message().starts_with(code))
}

/// The action that a policy has to allow for the request that `text` is about.
fn action(text: &str) -> Option<&'static str> {
    let request = REQUEST.captures(text)?;
    Some(match &request[1] {
        "GET" if request[2].split_once('?').is_some_and(|(_, query)| is_listing(query)) => {
            "ListBucket"
        }
        "GET" | "HEAD" => "GetObject",
        "DELETE" if request[2].contains("uploadId") => "AbortMultipartUpload",
        "DELETE" => "DeleteObject",
        _ => "PutObject",
    })
}

/// `None` for an object or an upload that is not there. A bucket that is not there is an error.
pub(super) fn existing<T>(result: object_store::Result<T>) -> Result<Option<T>> {
    match result {
        Err(error @ object_store::Error::NotFound { .. })
            if !error.to_string().contains("NoSuchBucket") =>
        {
            Ok(None)
        }
        other => other.map(Some).map_err(explain),
    }
}

pub(super) fn explain(error: object_store::Error) -> Error {
    let causes = || std::iter::successors(error.source(), |cause| (*cause).source());
    if causes().any(|cause| cause.is::<CutShort>()) {
        return Error::new(CutShort).help("use an endpoint that supports ListObjectsV2");
    }
    if let Some(http) = causes().find_map(|cause| cause.downcast_ref::<HttpError>()) {
        let cause = causes().last().map(ToString::to_string).unwrap_or_default();
        return match http.kind() {
            _ if cause.contains("certificate") => Error::new(cause)
                .help("point SSL_CERT_FILE at the authority that signed the server's certificate"),
            HttpErrorKind::Connect => Error::transient(format!("cannot connect: {cause}"))
                .help("check `endpoint`, whether it is http or https, and `pathStyle`"),
            _ => Error::transient(format!("the connection was lost: {cause}")),
        };
    }
    explain_reply(&error.to_string())
}

fn explain_reply(text: &str) -> Error {
    let (status, body) = (STATUS.captures(text), BODY.captures(text));
    let code = body.as_ref().map_or("", |body| body.get(1).map_or("", |code| code.as_str()));
    let cause = match (&body, &status) {
        (Some(body), _) => match body.get(2) {
            Some(message) => format!("{code}: {}", message.as_str().trim_end_matches('.')),
            None => code.to_owned(),
        },
        (None, Some(status)) => format!("the server says {}", &status[1]),
        (None, None) => text.to_owned(),
    };
    match (code, status.as_ref().map_or("", |status| &status[2])) {
        ("NoSuchBucket" | "ContainerNotFound", _) => {
            Error::new(cause).help("check the bucket's name and `endpoint`, or create it")
        }
        ("NoSuchUpload", _) => {
            Error::new(cause).help("it was aborted or has expired; start afresh")
        }
        ("XMinioStorageFull" | "QuotaExceeded", _) | (_, "507") => {
            Error::new(cause).help("make room; the old files are untouched")
        }
        ("InternalError" | "SlowDown" | "RequestTimeout" | "XMinioServerNotInitialized", _)
        | (_, "408" | "429" | "500" | "502" | "503" | "504") => Error::busy(cause),
        _ if let Some(action) = action(text).filter(|_| DENIED.contains(&code)) => {
            Error::new(cause).help(format!("allow this key the action `{action}` for this path"))
        }
        (_, "401" | "403") => Error::new(cause)
            .help("check `accessId` and `accessKey`, what they may do, and `pathStyle`"),
        _ if code == "AuthorizationHeaderMalformed" || text.contains("redirect") => {
            Error::new(cause).help("set `region` to the bucket's")
        }
        _ => Error::new(cause),
    }
}

#[cfg(test)]
mod tests {
    use datax_arrow_engine::ErrorKind;

    use super::*;

    #[test]
    fn a_reply_is_cut_down_to_its_code_and_message() {
        let reply = |status: &str, body: &str| {
            explain_reply(&format!("Error performing GET - non-2xx status code: {status}: {body}"))
        };
        let refused = reply(
            "403 Forbidden",
            "<Error><Code>SignatureDoesNotMatch</Code>\n<Message>No.</Message><Key>k</Key></Error>",
        );
        assert_eq!(refused.message(), "SignatureDoesNotMatch: No");
        assert_eq!(refused.kind(), ErrorKind::Fatal);
        let busy = reply("503 Service Unavailable", "");
        assert_eq!(busy.message(), "the server says 503 Service Unavailable");
        assert_eq!(busy.kind(), ErrorKind::Transient);
    }
}
