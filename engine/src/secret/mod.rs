//! Keeps passwords out of logs, errors and reports.
//!
//! Drivers and servers quote what they were given, so masking by key name is not enough. Every
//! secret is remembered by value, for the life of the process, and removed from all outgoing text.

mod addresses;

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::sync::{LazyLock, PoisonError, RwLock};

use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

pub(crate) const MASK: &str = "***";

/// Longest first, so that no secret leaves the tail of a longer one behind.
static KNOWN: RwLock<Vec<String>> = RwLock::new(Vec::new());

/// `scheme://user:password@host`, Oracle's `user/password@`, and `password=...` in a URL or a
/// connection string.
static IN_URL: LazyLock<Regex> = LazyLock::new(|| {
    let user_info = r"(?:://[^/:@\s]*:|(?i-u::thin:|:oci:)[^/@\s]*/)(\S+)@";
    let property =
        r"(?i-u:(?:[?&;]|odbc:)[a-z_]*(?:password|pwd|secret|token))=(\{(?:[^}]|\}\})*\}|[^&;\s]+)";
    Regex::new(&format!("{user_info}|{property}")).expect("the pattern is valid")
});

/// A password or key. It prints as `***`, and its text is masked wherever else it turns up.
#[derive(Clone, Default, Eq, JsonSchema, PartialEq)]
#[schemars(transparent)]
pub struct Secret(String);

impl Secret {
    /// Remembers `text` as a secret.
    pub fn new(text: impl Into<String>) -> Self {
        let text = text.into();
        remember(&text);
        Self(text)
    }

    /// The text, for the server that asks for it.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(MASK)
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(Self::new)
    }
}

/// Whether a job's key holds a secret, going by its name.
pub(crate) fn is_secret_key(key: &str) -> bool {
    let letters = key.to_ascii_lowercase().replace(['.', '_', '-'], "");
    let endings = [
        "password",
        "passwd",
        "pwd",
        "passphrase",
        "keypass",
        "accesskey",
        "secretkey",
        "encryptionkey",
        "providedkey",
        "secret",
        "token",
        "apikey",
        "authorization",
        "cookie",
    ];
    // Hadoop puts the account after `fs.azure.account.key`.
    is_encrypted_key(key)
        || letters.contains("accountkey")
        || endings.iter().any(|ending| letters.ends_with(ending))
}

/// DataX marks an encrypted value by one `*` before its key.
pub(crate) fn is_encrypted_key(key: &str) -> bool {
    key.strip_prefix('*').is_some_and(|name| !name.is_empty() && !name.starts_with('*'))
}

pub(crate) fn remember(secret: &str) {
    let mut known = KNOWN.write().unwrap_or_else(PoisonError::into_inner);
    // Messages quote values with `{:?}`, which escapes them.
    let quoted = format!("{secret:?}");
    for form in [secret, &quoted[1..quoted.len() - 1]] {
        if !form.trim().is_empty() && !known.iter().any(|each| each == form) {
            let place = known.partition_point(|each| each.len() >= form.len());
            known.insert(place, form.to_owned());
        }
    }
}

/// Remembers the passwords of an address, for the messages that will quote it.
pub(crate) fn remember_passwords_in(value: &str) {
    for place in addresses::passwords(value) {
        remember(&value[place]);
    }
}

/// Remembers the secrets on a command line: those in addresses, and those after a key or a flag
/// that is named like one.
pub fn remember_secrets_in_arguments(arguments: &[String]) {
    for (index, argument) in arguments.iter().enumerate() {
        // Such as `--write=password=...` and `-Durl=postgres://...`.
        let mut value = argument.as_str();
        remember_passwords_in(value);
        while let Some((key, rest)) = value.split_once('=')
            && !key.contains([' ', '/', ':'])
        {
            if is_secret_key(key) {
                remember(rest);
            }
            remember_passwords_in(rest);
            value = rest;
        }
        // Such as `--read 'password ...'`, where the `=` is forgotten.
        if let Some((key, rest)) = argument.split_once([' ', ':'])
            && is_secret_key(key)
            && !key.contains(['/', '='])
            && !rest.trim_start().starts_with(['=', '<', '>', '!'])
        {
            remember(rest.trim());
        }
        let following = &arguments[index + 1..];
        if argument.starts_with('-') && !argument.contains('=') && is_secret_key(argument) {
            remember(following.first().map_or("", String::as_str));
        }
        // A shell cuts an address that is not quoted at each space of its password.
        if !value.contains('@') && !addresses::passwords(value).is_empty() {
            let rest = following.iter().take_while(|word| !word.contains("://"));
            if let Some(last) = rest.clone().position(|word| word.contains('@')) {
                for word in rest.take(last + 1).filter(|word| !word.starts_with("--")) {
                    remember(word.rsplit_once('@').map_or(word, |(password, _)| password));
                }
            }
        }
    }
}

/// Where a value of a job carries passwords.
pub(crate) fn passwords_in_value(value: &str) -> Vec<Range<usize>> {
    let mut places = addresses::passwords(value);
    for found in IN_URL.captures_iter(value) {
        places.extend(found.get(1).or(found.get(2)).map(|password| password.range()));
    }
    places
}

/// Whether `value` is written like an address with a password, however badly.
#[doc(hidden)]
pub fn has_password(value: &str) -> bool {
    !addresses::passwords(value).is_empty()
}

/// Hides the passwords in a value of a job.
pub(crate) fn mask_value(value: &str) -> String {
    let mut masked = value.to_owned();
    for place in addresses::passwords(value).into_iter().rev() {
        masked.replace_range(place, MASK);
    }
    mask_urls(&masked).into_owned()
}

/// Hides the passwords that URLs in `text` carry.
pub(crate) fn mask_urls(text: &str) -> Cow<'_, str> {
    if !text.contains(['@', '=']) {
        return Cow::Borrowed(text);
    }
    IN_URL.replace_all(text, |found: &regex::Captures<'_>| {
        let whole = found.get_match();
        let password = found.get(1).or(found.get(2)).unwrap_or(whole);
        let (before, after) = (whole.start()..password.start(), password.end()..whole.end());
        [&text[before], MASK, &text[after]].concat()
    })
}

/// Hides every secret that this process has met in a job, and any password in a URL.
pub fn mask_secrets(text: &str) -> String {
    let known = KNOWN.read().unwrap_or_else(PoisonError::into_inner);
    mask_urls(&mask_each(text, &known)).into_owned()
}

pub(crate) fn mask_each(text: &str, secrets: &[String]) -> String {
    secrets.iter().fold(text.to_owned(), |text, secret| mask_one(&text, secret))
}

/// Others are masked only as whole words, or the passwords `1` and `postgres` would garble the log.
fn is_distinctive(secret: &str) -> bool {
    secret.len() >= if secret.chars().all(char::is_alphabetic) { 16 } else { 8 }
}

fn mask_one(text: &str, secret: &str) -> String {
    let mut masked = String::with_capacity(text.len());
    let mut copied = 0;
    for (start, _) in text.match_indices(secret) {
        let end = start + secret.len();
        let in_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
        let whole_word = !text[..start].ends_with(in_word) && !text[end..].starts_with(in_word);
        if whole_word || is_distinctive(secret) {
            masked.extend([&text[copied..start], MASK]);
            copied = end;
        }
    }
    masked + &text[copied..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_masked_raw_and_quoted() {
        let secret = Secret::new(r#"p@:/#%$x""#);
        let text = format!("login with {0} or {0:?} or {secret:?}", secret.expose());
        assert_eq!(mask_secrets(&text), r#"login with *** or "***" or ***"#);
    }

    #[test]
    fn a_short_secret_leaves_other_words_alone() {
        Secret::new("zq7");
        assert_eq!(mask_secrets("zq7 is not in azq7 or zq70"), "*** is not in azq7 or zq70");
        Secret::new("kingbase");
        assert_eq!(mask_secrets("kingbaseesreader: kingbase"), "kingbaseesreader: ***");
    }

    #[test]
    fn passwords_in_urls_are_masked_unasked() {
        for (url, masked) in [
            ("postgres://me:a@b/c@db:5432/x", "postgres://me:***@db:5432/x"),
            (
                "jdbc:mysql://db/x?user=me&Password=abc&a=1",
                "jdbc:mysql://db/x?user=me&Password=***&a=1",
            ),
            ("jdbc:sqlserver://db;pwd=abc;a=1", "jdbc:sqlserver://db;pwd=***;a=1"),
            ("jdbc:odbc:PWD={a;b}}};a=1", "jdbc:odbc:PWD=***;a=1"),
            ("jdbc:oracle:thin:me/a@b@//db:1/x", "jdbc:oracle:thin:me/***@//db:1/x"),
            ("http://db:8123/x", "http://db:8123/x"),
        ] {
            assert_eq!(mask_secrets(url), masked);
        }
    }
}
