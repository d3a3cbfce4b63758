//! The steps of a JSONPath that names one value, such as `$.a.b[0]['c d']`.

/// One step into a JSON value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step<'a> {
    /// To a member of an object.
    Key(&'a str),
    /// To an item of an array.
    Index(usize),
}

/// The first step of `path`, which is without its `$`, and the rest. `None` if it has a wildcard or
/// a filter there. It allocates nothing, since a transformer may get another path with each row.
pub fn next_step(path: &str) -> Option<(Step<'_>, &str)> {
    let path = path.strip_prefix('.').unwrap_or(path);
    if let Some(inner) = path.strip_prefix('[') {
        if let Some(quote @ ('"' | '\'')) = inner.chars().next() {
            let (key, rest) = inner[1..].split_once(quote)?;
            return Some((Step::Key(key), rest.strip_prefix(']')?));
        }
        let (index, rest) = inner.split_once(']')?;
        return Some((Step::Index(index.trim().parse().ok()?), rest));
    }
    if let Some(quoted) = path.strip_prefix('"') {
        let (key, rest) = quoted.split_once('"')?;
        return Some((Step::Key(key), rest));
    }
    let (key, rest) = path.split_at(path.find(['.', '[']).unwrap_or(path.len()));
    let is_key = !key.is_empty() && key != "*" && !key.ends_with("()");
    is_key.then_some((Step::Key(key), rest))
}
