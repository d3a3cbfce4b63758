//! `${name}` and `$name` in a job file.
//!
//! As in DataX they are replaced in the raw text, so `"channel": ${n}` works. Unlike there, a value
//! is not searched for variables again: it may be a password with a `$` in it.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::LazyLock;

use regex::Regex;

use super::node::Node;
use super::references::has_reference;
use super::{MAX_JOB_BYTES, too_large};
use crate::Result;
use crate::secret::{is_secret_key, mask_value, remember};

/// Schedulers have names such as `${biz.date}` and `${yyyy-MM-dd HH:mm}`.
static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"\$\{((?:[^{}$"'\\\n]|\\u[0-9a-fA-F]{4})+)\}|\$([A-Za-z0-9_]+)"#)
        .expect("the pattern is valid")
});

/// The values of a job's variables.
#[derive(Clone, Default)]
pub struct Variables {
    values: HashMap<String, String>,
    /// Those that were given, but without a value.
    blank: HashSet<String>,
}

/// A variable that stayed in a job as it was written.
#[derive(Clone)]
pub(super) struct Unset {
    pub name: String,
    pub line: usize,
    /// A bare `$name` that was never given may be part of a statement or of a password.
    pub may_be_text: bool,
}

impl Variables {
    /// Sets a variable. A blank value unsets it, as in DataX.
    pub fn set(&mut self, name: &str, value: &str) {
        if is_secret_key(name) {
            remember(value);
        }
        if value.trim().is_empty() {
            self.values.remove(name);
            self.blank.insert(name.to_owned());
        } else {
            self.values.insert(name.to_owned(), value.to_owned());
        }
    }

    /// The names and values of those that `text` uses, in the order of the names.
    pub(super) fn named_in(&self, text: &str) -> Vec<(&str, &str)> {
        let names = VARIABLE.captures_iter(text).map(|found| unescaped(found.extract::<1>().1[0]));
        let used = names.collect::<BTreeSet<_>>().into_iter();
        let values = used.filter_map(|name| self.values.get_key_value(&name));
        values.map(|(name, value)| (name.as_str(), value.as_str())).collect()
    }

    pub(super) fn without(&self, names: &[&str]) -> Self {
        let mut rest = self.clone();
        rest.values.retain(|name, _| !names.contains(&name.as_str()));
        rest
    }

    /// The values of those whose names say that they are secrets.
    pub(super) fn secrets(&self) -> Vec<String> {
        self.values
            .iter()
            .filter(|(name, _)| is_secret_key(name))
            .map(|(_, value)| value.clone())
            .collect()
    }

    /// Also gives the variables that stayed in the text, as they are spelt there.
    pub(super) fn substitute(&self, text: &str) -> Result<(String, HashSet<String>)> {
        let mut result = String::with_capacity(text.len());
        let (mut copied, mut left) = (0, HashSet::new());
        for found in VARIABLE.captures_iter(text) {
            let (spelt, [name]) = found.extract();
            // Python writes JSON with `\uXXXX` for each letter outside ASCII.
            let (spelt, name) = (&unescaped(spelt), &unescaped(name));
            match self.values.get(name) {
                Some(value) => {
                    result.extend([&text[copied..found.get_match().start()], value]);
                    copied = found.get_match().end();
                    if self.is_placeholder(name, value) {
                        left.insert(value.clone());
                    }
                }
                // `$1` is a regular expression's group.
                None if name.starts_with(|c: char| c.is_ascii_digit()) => {}
                None if has_reference(spelt) => {}
                None => drop(left.insert(spelt.to_owned())),
            }
            if result.len() > MAX_JOB_BYTES {
                return Err(too_large());
            }
        }
        Ok((result + &text[copied..], left))
    }

    /// A scheduler that has no value for a variable of its own passes `-Dday=${day}`.
    fn is_placeholder(&self, name: &str, value: &str) -> bool {
        let inner = value.strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
        inner.is_some_and(|inner| inner == name || !self.values.contains_key(inner))
            && !has_reference(value)
    }

    /// Where the variables that were `left` stand in the values of `job`. Comments do not count.
    pub(super) fn unset_in(&self, job: &Node, left: &HashSet<String>) -> Vec<Unset> {
        let mut unset = Vec::new();
        job.walk("", &mut |node, key, text| {
            // What follows a `$` in a password is part of it, unless it is all there is.
            let searched = match is_secret_key(key) {
                true if text.starts_with("${") && text.ends_with('}') => text.to_owned(),
                true => return,
                false if text.contains('$') => mask_value(text),
                false => return,
            };
            let script = (key == "code").then(|| Script::new(&searched));
            for found in VARIABLE.captures_iter(&searched) {
                let (spelt, [name]) = found.extract();
                if left.contains(spelt) && !script.as_ref().is_some_and(|it| it.defines(name)) {
                    let may_be_text = !spelt.ends_with('}') && !self.blank.contains(name);
                    unset.push(Unset { name: name.to_owned(), line: node.line, may_be_text });
                }
            }
        });
        unset
    }
}

/// The words of a Groovy script, in whose strings `${...}` holds an expression of its own.
struct Script(HashSet<String>);

impl Script {
    fn new(code: &str) -> Self {
        let code = VARIABLE.replace_all(code, " ");
        let outside_strings = code.split(['"', '\'']).step_by(2).flat_map(words);
        Self(outside_strings.chain(["record", "it"]).map(str::to_owned).collect())
    }

    fn defines(&self, expression: &str) -> bool {
        expression.contains('(') || words(expression).any(|word| self.0.contains(word))
    }
}

fn unescaped(text: &str) -> String {
    serde_json::from_str(&format!("\"{text}\"")).unwrap_or_else(|_| text.to_owned())
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_matched_whole_and_a_value_is_data() {
        let mut variables = Variables::default();
        variables.set("a", "$ab");
        variables.set("ab", "2");
        let (text, left) = variables.substitute("$a $ab ${a}b $abc 5$ ${d.e} $1").unwrap();
        assert_eq!(text, "$ab 2 $abb $abc 5$ ${d.e} $1");
        assert_eq!(left, HashSet::from(["$abc".to_owned(), "${d.e}".to_owned()]));
        variables.set("日", "3");
        let (text, left) = variables.substitute(r"${\u65e5} ${\u671f}").unwrap();
        assert_eq!((&*text, left), (r"3 ${\u671f}", HashSet::from(["${期}".to_owned()])));
    }
}
