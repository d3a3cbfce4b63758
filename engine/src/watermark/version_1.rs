//! Finds the watermarks of version 1, which are named after the values of certain keys of a job.
//!
//! The text that is made here is hashed into the names of those files, so it must never change.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value as Json;

use super::key::DATE;

/// The parameters that say where rows are. The others may change without a new start.
const PLACES: [&str; 13] = [
    "jdbcUrl",
    "url",
    "defaultFS",
    "endpoint",
    "host",
    "port",
    "bucket",
    "database",
    "schema",
    "table",
    "path",
    "object",
    "fileName",
];

static LOGIN_OR_QUERY: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(//)[^/]*@|\?[^/*]*=.*").expect("the pattern is valid"));

/// Where the plugin with these parameters reads or writes.
fn place(parameter: &Json) -> String {
    let bare = |value: &str| LOGIN_OR_QUERY.replace_all(value, "$1").into_owned();
    values(parameter, &PLACES).iter().map(|value| bare(value)).collect::<Vec<_>>().join(" ")
}

fn values(parameter: &Json, keys: &[&str]) -> Vec<String> {
    let holders = || std::iter::once(parameter).chain(items(&parameter["connection"]));
    let values = keys.iter().flat_map(|key| holders().flat_map(move |holder| items(&holder[key])));
    values.map(text).collect()
}

/// Describes an entry of `job.content`. A date in the source's place makes it another source.
pub(super) fn describe(content: &Json) -> String {
    let (reader, writer) = (&content["reader"]["parameter"], &content["writer"]["parameter"]);
    let clause = |word: &str, value: &Json| match text(value).trim() {
        "" => String::new(),
        value => format!(" {word} {value}"),
    };
    let changing = format!(
        "{}{} -> {}",
        clause("where", &reader["where"]),
        clause("by", &reader["incremental"]["column"]),
        place(writer)
    );
    place(reader) + &DATE.replace_all(&changing, "DATE")
}

fn items(value: &Json) -> &[Json] {
    match value {
        Json::Null => &[],
        Json::Array(items) => items,
        one => std::slice::from_ref(one),
    }
}

fn text(value: &Json) -> String {
    match value {
        Json::Null => String::new(),
        Json::String(text) => text.clone(),
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn dates_logins_and_settings_are_no_part_of_it() {
        let connection =
            json!([{"jdbcUrl": ["mysql://me:***@db/shop?useSSL=false"], "table": ["t_20310102"]}]);
        for path in ["dt=2031-01-02", "dt=20311231235959", "dt=2031/month=01/day=02/hour=03"] {
            let content = json!({
                "reader": {"parameter": {"connection": connection, "fetchSize": 1,
                    "where": "at < '2031-01-02 03:04:05'", "incremental": {"column": "at"}}},
                "writer": {"parameter": {"path": format!("lake/shard_17/{path}/"), "compress": "zstd"}},
            });
            assert_eq!(
                describe(&content),
                "mysql://db/shop t_20310102 where at < 'DATE' by at -> lake/shard_17/dt=DATE/"
            );
        }
    }
}
