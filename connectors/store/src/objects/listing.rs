//! Looks at each page of a listing before `object_store` does.
//!
//! That ends a listing at the first page without a continuation token. A store that only speaks
//! version 1 of ListObjects never sends one, and says with `IsTruncated` that there is more.
//!
//! It also fails a whole page for one key that is no path, such as `a//b`. So such a key is marked
//! in a way that makes it one, and fails only the job that wants that object.

use std::sync::LazyLock;

use bytes::Bytes;
use object_store::client::{HttpError, HttpErrorKind};
use regex::bytes::{Captures, Regex};

/// A code point that Unicode keeps for a program's own use.
pub(super) const MARK: &str = "\u{FDD0}";

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

static TRUNCATED: LazyLock<Regex> = LazyLock::new(|| pattern(r"<IsTruncated>\s*true"));
static TOKEN: LazyLock<Regex> = LazyLock::new(|| pattern(r"<NextContinuationToken>\s*[^<\s]"));
/// Azure calls both a `Name`.
static KEY: LazyLock<Regex> = LazyLock::new(|| pattern(r"(<(?:Key|Prefix|Name)>)([^<]+)"));
static CONTROL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i-u)[\x00-\x1f\x7f]|&#(?:x0*(?:1?[0-9a-f]|7f)|0*(?:[12]?[0-9]|3[01]|127));")
});

#[derive(Debug)]
pub(super) struct CutShort;

impl std::fmt::Display for CutShort {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("the store listed a part of the keys, and gave no token for the rest")
    }
}

impl std::error::Error for CutShort {}

pub(super) fn is_listing(query: &str) -> bool {
    query.split('&').any(|pair| pair == "list-type=2" || pair == "comp=list")
}

pub(super) fn checked(page: Bytes) -> Result<Bytes, HttpError> {
    if TRUNCATED.is_match(&page) && !TOKEN.is_match(&page) {
        return Err(HttpError::new(HttpErrorKind::Decode, CutShort));
    }
    let mark = |found: &Captures<'_>| [&found[1], &marked(&found[2])].concat();
    Ok(KEY.replace_all(&page, mark).into_owned().into())
}

fn marked(key: &[u8]) -> Vec<u8> {
    let key = CONTROL.replace_all(key, MARK.as_bytes());
    let mut marked = Vec::with_capacity(key.len());
    for step in key.split_inclusive(|byte| *byte == b'/') {
        let name = step.strip_suffix(b"/").unwrap_or(step);
        marked.extend_from_slice(name);
        if matches!(name, b"" | b"." | b"..") {
            marked.extend_from_slice(MARK.as_bytes());
        }
        marked.extend_from_slice(&step[name.len()..]);
    }
    marked
}

#[cfg(test)]
mod tests {
    use object_store::path::Path;

    use super::*;

    #[test]
    fn any_key_becomes_a_path_and_only_one_that_was_none_is_marked() {
        let mut random = fastrand::Rng::with_seed(9);
        for _ in 0..2000 {
            let pieces = ["a", "字", "/", "/", ".", "\n", " "];
            let key: String = (0..random.usize(1..7)).map(|_| pieces[random.usize(..7)]).collect();
            let marked = String::from_utf8(marked(key.as_bytes())).unwrap();
            assert!(Path::parse(&marked).is_ok(), "{key:?}");
            assert_eq!(
                marked == key,
                Path::parse(&key).is_ok() && !key.starts_with('/'),
                "{key:?}"
            );
        }
        assert_eq!(
            marked(b"a&#xA;&#9;&#39;&#x27;"),
            format!("a{MARK}{MARK}&#39;&#x27;").as_bytes()
        );
    }
}
