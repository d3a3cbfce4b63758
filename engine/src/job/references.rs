//! `${env:NAME}` and `${file:PATH}`: secrets that a job only points at.
//!
//! Unlike variables they are replaced after parsing, inside a string, so no character needs escaping.

use std::fs::File;
use std::io::Read;
use std::sync::LazyLock;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use regex::{Captures, Regex};

use crate::secret::{passwords_in_value, remember};
use crate::{ByteSize, Error, Result};

const MAX_FILE_BYTES: u64 = 1 << 20;
/// Masking anything shorter, unless its key calls it a secret, would only garble the log.
const SHORTEST_MASKED: usize = 4;
const BLANK: &str = "\x01";

static REFERENCE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\{(env|file):([^}]+)\}").expect("the pattern is valid"));

/// The parts of a URL that are percent-encoded: its login, and its query.
static ENCODED_IN_URL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^[A-Za-z][\w:+-]*://(?:([^/?@]*)@)?[^?]*(\?.*)?").expect("the pattern is valid")
});

pub(super) fn has_reference(text: &str) -> bool {
    REFERENCE.is_match(text)
}

/// Whether a URL in `text` has a password that is written out.
pub(super) fn has_literal_password(text: &str) -> bool {
    let blanked = blanked(text);
    passwords_in_value(&blanked).into_iter().any(|place| !blanked[place].contains(BLANK))
}

/// `text` with the values in place of its references.
pub(super) fn resolve(text: &str) -> Result<String> {
    let blanked = blanked(text);
    let url = ENCODED_IN_URL.captures(&blanked);
    let is_encoded = |at: usize| {
        let mut parts = url.iter().flat_map(|url| url.iter().skip(1).flatten());
        parts.any(|part| part.range().contains(&at))
    };
    let (mut resolved, mut copied) = (String::new(), 0);
    for found in REFERENCE.captures_iter(text) {
        let (place, (_, [kind, name])) = (found.get_match().range(), found.extract());
        let value = if kind == "env" { from_environment(name) } else { from_file(name) }?;
        let inserted = match is_encoded(place.start) {
            true => utf8_percent_encode(&value, NON_ALPHANUMERIC).to_string(),
            false if is_attribute(&text[..place.start]) => {
                format!("{{{}}}", value.replace('}', "}}"))
            }
            false => value.clone(),
        };
        if value.len() >= SHORTEST_MASKED {
            remember(&value);
            remember(&inserted);
        }
        resolved.extend([&text[copied..place.start], &inserted]);
        copied = place.end;
        if resolved.len() > super::MAX_JOB_BYTES {
            return Err(super::too_large());
        }
    }
    Ok(resolved + &text[copied..])
}

/// Whether a value after `before` is one of `key=value;` pairs, in which braces quote it.
fn is_attribute(before: &str) -> bool {
    let lower = before.to_ascii_lowercase();
    let starts = |scheme| lower.trim_start_matches("jdbc:").starts_with(scheme);
    before.ends_with('=') && (starts("sqlserver:") || starts("odbc:"))
}

/// The same length, with nothing in a reference that could be taken for a part of a URL.
fn blanked(text: &str) -> String {
    REFERENCE.replace_all(text, |found: &Captures<'_>| BLANK.repeat(found[0].len())).into_owned()
}

fn from_environment(name: &str) -> Result<String> {
    std::env::var(name).map_err(|error| {
        let state = if error == std::env::VarError::NotPresent { "set" } else { "UTF-8" };
        Error::new(format!("the environment variable `{name}` is not {state}"))
            .help("export it for this process")
    })
}

/// Editors and `echo` end a file with a line break, which is no part of the secret.
fn from_file(path: &str) -> Result<String> {
    let mut text = String::new();
    let read =
        File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_string(&mut text));
    let cause = match read {
        Ok(length) if length as u64 <= MAX_FILE_BYTES => {
            let text = text.strip_prefix('\u{feff}').unwrap_or(&text);
            return Ok(text
                .strip_suffix("\r\n")
                .or(text.strip_suffix('\n'))
                .unwrap_or(text)
                .to_owned());
        }
        Ok(_) => format!("it is larger than {}", ByteSize(MAX_FILE_BYTES)),
        Err(error) => error.to_string(),
    };
    Err(Error::new(format!("cannot read the secret in {path}: {cause}"))
        .help("name a UTF-8 file that holds only the secret, and that this user may read"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_data_and_is_encoded_only_where_a_url_needs_that() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "a@/\"${env:X}\r\n").unwrap();
        let reference = format!("${{file:{}}}", file.path().display());
        let (plain, encoded) = ("a@/\"${env:X}", "a%40%2F%22%24%7Benv%3AX%7D");
        for (template, inserted) in [
            ("#", plain),
            ("Bearer # #", plain),
            ("s3://lake/#", plain),
            ("jdbc:mysql://#:#@db/shop", encoded),
            ("postgres://db/shop?user=#&password=#", encoded),
            ("jdbc:sqlserver://db;user=#;password=#", "{a@/\"${env:X}}}"),
        ] {
            let written = template.replace('#', &reference);
            assert_eq!(resolve(&written).unwrap(), template.replace('#', inserted));
            assert!(!has_literal_password(&written), "{written}");
        }
        assert!(has_literal_password("postgres://${env:USER}:hunter2@db/shop"));
    }
}
