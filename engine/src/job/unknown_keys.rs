//! Keys that no plugin reads. DataX jobs carry many, but one that was meant to be read must not be
//! passed over: a misspelt `where` would copy every row.

use std::cell::RefCell;

use super::node::{Members, Node, Value};
use crate::{Error, nearest};

/// A line of the job file, and the JSON path of the value there.
pub(super) type Spot = (usize, String);

/// A key whose name holds one of these changes how fast a job runs, and not what it writes.
const TUNING_WORDS: [&str; 9] = [
    "speed",
    "size",
    "timeout",
    "interval",
    "retry",
    "splitpk",
    "splitfactor",
    "splitmode",
    "autosplit",
];

/// Wherever one of these is not read, it was meant for the place that is named.
const KEYS_WITH_ONE_PLACE: [(&str, &str); 4] = [
    ("common", "beside `job`"),
    ("timeZone", "in `common.column`"),
    ("transformer", "beside `reader` and `writer`"),
    ("trimWhitespace", "in `csvReaderConfig`"),
];

/// What other tools call a key.
const SYNONYMS: [(&str, &str); 5] = [
    ("delimiter", "fieldDelimiter"),
    ("hasHeader", "skipHeader"),
    ("header", "skipHeader"),
    ("sep", "fieldDelimiter"),
    ("separator", "fieldDelimiter"),
];

/// The objects that one parse has read.
#[derive(Default)]
pub(super) struct Objects(RefCell<Vec<Object>>);

struct Object {
    path: String,
    known: Vec<&'static str>,
    /// The known keys that it does not set.
    unset: Vec<&'static str>,
    unknown: Vec<Member>,
}

struct Member {
    key: String,
    line: usize,
    /// Templates leave keys that are empty or false, and ask for nothing.
    is_blank: bool,
}

pub(super) struct UnknownKey {
    pub spot: Spot,
    /// What was probably meant, as a question.
    pub guess: Option<String>,
    pub kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Harmless,
    /// A near miss of a key that changes the result.
    Misspelt,
    /// Such a key, inside an object that does not take it.
    Misplaced,
}

impl Objects {
    pub fn add(&self, path: &str, members: &Members, known: &[&'static str]) {
        let is_unset = |key: &&str| members.get(*key).is_none_or(|node| node.value == Value::Null);
        let unknown = members.iter().filter(|(key, _)| !known.contains(&key.as_str()));
        self.0.borrow_mut().push(Object {
            path: path.to_owned(),
            known: known.to_vec(),
            unset: known.iter().copied().filter(is_unset).collect(),
            unknown: unknown.map(|(key, node)| Member::new(key, node)).collect(),
        });
    }

    /// The keys among `beside` that belong in the object at `path`, which they stand next to.
    pub fn keys_outside(&self, path: &str, beside: &Members) -> Vec<UnknownKey> {
        let (objects, mut found) = (self.0.borrow(), Vec::new());
        let Some(object) = objects.iter().find(|object| object.path == path) else { return found };
        let Some((parent, own)) = path.rsplit_once('.') else { return found };
        for (key, node) in beside {
            let is_meant = object.unset.contains(&key.as_str()) && !Member::new(key, node).is_blank;
            if is_meant && !is_tuning(key) && key != "name" {
                found.push(UnknownKey {
                    spot: (node.line, format!("{parent}.{key}")),
                    guess: Some(format!("did you mean to put it in `{own}`?")),
                    kind: Kind::Misplaced,
                });
            }
        }
        found
    }

    pub fn unknown_keys(self) -> Vec<UnknownKey> {
        let objects = self.0.into_inner();
        let mut found = Vec::new();
        for object in &objects {
            for member in &object.unknown {
                let Member { key, line, .. } = member;
                let dot = if object.path.is_empty() { "" } else { "." };
                let spot = (*line, format!("{}{dot}{key}", object.path));
                let (guess, kind) = match objects.iter().find(|it| it.lacks(key, object)) {
                    Some(parent) => {
                        let parent = parent.path.rsplit('.').next().unwrap_or_default();
                        let kind = if is_tuning(key) { Kind::Harmless } else { Kind::Misplaced };
                        (Some(format!("did you mean to put it in `{parent}`?")), kind)
                    }
                    None => object.meant_otherwise(member).unwrap_or_else(|| object.guess(key)),
                };
                found.push(UnknownKey { spot, guess, kind });
            }
        }
        found
    }
}

impl Member {
    fn new(key: &str, node: &Node) -> Self {
        let is_blank = match &node.value {
            Value::Null | Value::Bool(false) => true,
            Value::Text(text) => text.is_empty() || text == "false",
            Value::List(items) => items.is_empty(),
            Value::Object(members) => members.is_empty(),
            _ => false,
        };
        Self { key: key.to_owned(), line: node.line, is_blank }
    }
}

impl Object {
    fn meant_otherwise(&self, member: &Member) -> Option<(Option<String>, Kind)> {
        let key = member.key.as_str();
        let place = KEYS_WITH_ONE_PLACE.iter().find(|(known, _)| *known == key);
        let synonym = SYNONYMS.iter().find(|(word, own)| *word == key && self.unset.contains(own));
        let guess = match (place, synonym) {
            _ if member.is_blank => return None,
            (Some((_, place)), _) => format!("did you mean to put it {place}?"),
            (None, Some((_, own))) => format!("did you mean `{own}`?"),
            (None, None) => return None,
        };
        Some((Some(guess), Kind::Misplaced))
    }

    /// Whether `key`, which stands in an object below this one, is missing here.
    fn lacks(&self, key: &str, below: &Self) -> bool {
        let rest = below.path.strip_prefix(&self.path);
        rest.is_some_and(|rest| rest.starts_with('.')) && self.unset.contains(&key)
    }

    fn guess(&self, key: &str) -> (Option<String>, Kind) {
        let Some(meant) = nearest(&letters(key), self.known.iter().copied()) else {
            return (None, Kind::Harmless);
        };
        let distance = strsim::osa_distance(&letters(key), &letters(meant));
        // Defaults fill `common`, so a key that is set there need not be the user's.
        let is_missing = self.unset.contains(&meant) || self.path.starts_with("common");
        let is_mistake = (distance == 0 || (distance <= 2 && is_missing))
            && !is_comment(key)
            && !is_tuning(meant)
            && !self.path.ends_with("speed");
        let kind = if is_mistake { Kind::Misspelt } else { Kind::Harmless };
        (Some(format!("did you mean `{meant}`?")), kind)
    }
}

impl UnknownKey {
    pub fn warning(&self) -> String {
        match &self.guess {
            Some(guess) if self.kind == Kind::Misplaced => {
                format!("unknown key, which a run refuses; {guess}")
            }
            Some(guess) => format!("unknown key, ignored; {guess}"),
            None => "unknown key, ignored".to_owned(),
        }
    }

    pub fn error(&self) -> Error {
        let remedy = "remove it; `datax-arrow plugins NAME` lists the keys of a plugin";
        Error::new("unknown key").help(self.guess.as_deref().unwrap_or(remedy))
    }
}

/// Adds a member to an object. Of two values the last one counts, as in DataX, but a whole object or
/// list must not be lost so: it may be a second reader, or more tables.
pub(super) fn insert_once(members: &mut Members, key: String, node: Node) -> Result<(), Error> {
    if let Some(earlier) = members.get(&key)
        && matches!(earlier.value, Value::Object(_) | Value::List(_))
        && !is_comment(&key)
        && earlier.to_masked_json() != node.to_masked_json()
    {
        let cause = format!("`{key}` has another value on line {} already", earlier.line);
        return Err(Error::new(cause).help("join the two, or remove one"));
    }
    members.insert(key, node);
    Ok(())
}

/// JSON has no comments, so people write keys such as `//`, `_where` and `comment`.
fn is_comment(key: &str) -> bool {
    key.starts_with(['_', '#', '/']) || ["comment", "desc", "description", "note"].contains(&key)
}

fn is_tuning(key: &str) -> bool {
    TUNING_WORDS.iter().any(|word| letters(key).contains(word))
}

/// The same for `write_mode` and `writeMode`.
fn letters(key: &str) -> String {
    key.to_lowercase().replace(['_', '-', ' '], "")
}
