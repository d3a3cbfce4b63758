//! `${name}` and `$name` in a job file.
//!
//! As in DataX they are replaced in the raw text, so `"channel": ${n}` works, and one that has no
//! value stays as written. Unlike there, a value is not searched for variables again: it may be a
//! password with a `$` in it.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;

use super::{MAX_JOB_BYTES, too_large};
use crate::Result;
use crate::secret::{is_secret_key, remember};

static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$\{([A-Za-z0-9_]+)\}|\$([A-Za-z0-9_]+)").expect("the pattern is valid")
});

/// The values of a job's variables.
#[derive(Clone, Default)]
pub struct Variables(HashMap<String, String>);

impl Variables {
    /// Sets a variable. A blank value unsets it, as in DataX.
    pub fn set(&mut self, name: &str, value: &str) {
        if is_secret_key(name) {
            remember(value);
        }
        match value.trim().is_empty() {
            true => self.0.remove(name),
            false => self.0.insert(name.to_owned(), value.to_owned()),
        };
    }

    /// The values of those whose names say that they are secrets.
    pub(super) fn secrets(&self) -> Vec<String> {
        self.0
            .iter()
            .filter(|(name, _)| is_secret_key(name))
            .map(|(_, value)| value.clone())
            .collect()
    }

    pub(super) fn substitute(&self, text: &str) -> Result<String> {
        let mut result = String::with_capacity(text.len());
        let mut copied = 0;
        for found in VARIABLE.captures_iter(text) {
            let (_, [name]) = found.extract();
            if let Some(value) = self.0.get(name) {
                result.extend([&text[copied..found.get_match().start()], value]);
                copied = found.get_match().end();
            }
            if result.len() > MAX_JOB_BYTES {
                return Err(too_large());
            }
        }
        Ok(result + &text[copied..])
    }

    /// What looks like a variable in `text` and has no value. `$1` is a regular expression's group.
    pub(super) fn unset_in<'a>(&self, text: &'a str) -> Vec<&'a str> {
        let names = VARIABLE.captures_iter(text).map(|found| found.extract::<1>().1[0]);
        names
            .filter(|name| !name.starts_with(|c: char| c.is_ascii_digit()))
            .filter(|name| !self.0.contains_key(*name))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_matched_whole_and_a_value_is_data() {
        let mut variables = Variables::default();
        variables.set("a", "$ab");
        variables.set("ab", "2");
        assert_eq!(variables.substitute("$a $ab ${a}b $abc 5$").unwrap(), "$ab 2 $abb $abc 5$");
        assert_eq!(variables.unset_in("$a $abc ${d} $1"), ["abc", "d"]);
    }
}
