//! The settings that fix a session's text forms, and how they hold behind a pooler.
//!
//! A pooler in transaction mode lends a server's session to a client for one transaction. What is
//! `SET` there would be missing from our next one, and stay for another client. So behind any
//! pooler each transaction starts with `SET LOCAL`.

use std::sync::LazyLock;

use datax_arrow_engine::{Error, Result};
use datax_arrow_sql::connection::ServerOptions;
use datax_arrow_sql::schema::parse_name;
use regex::Regex;

use super::failure::Failure;
use super::literal;
use super::wire::Wire;

/// Each with the major version that brought it.
const TIMEOUTS: [(&str, u32); 4] = [
    ("statement_timeout", 0),
    ("idle_in_transaction_session_timeout", 10),
    ("idle_session_timeout", 14),
    ("transaction_timeout", 17),
];

/// A statement that starts with `SET`: whether it is local, what it sets, and its end.
static SET: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?is)^\s*SET\s+(LOCAL\s|TRANSACTION\s|CONSTRAINTS\s)?((?:[^;'"]|'[^']*'|"[^"]*")+)(?:;|$)"#)
        .expect("the pattern is valid")
});
static FOR_SESSION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?is)^\s*SELECT\s+(pg_catalog\.)?set_config\s*\(.*,\s*false\s*\)|^\s*SET\s+SESSION\s+CHARACTERISTICS")
        .expect("the pattern is valid")
});

/// The statements that each transaction starts with.
#[derive(Default)]
pub(super) struct LocalSettings {
    sql: String,
    /// Whether the job has chosen any, which may decide what its statements mean.
    are_chosen: bool,
}

impl LocalSettings {
    pub fn sql(&self) -> &str {
        &self.sql
    }
}

pub(super) fn apply(
    wire: &mut Wire,
    search_path: Option<&str>,
    options: ServerOptions,
) -> Result<()> {
    let is_pooled = wire.is_pooled()?;
    let scope = if is_pooled { "SET LOCAL" } else { "SET" };
    let script = |settings: &[String]| -> String {
        settings.iter().map(|setting| format!("{scope} {setting}; ")).collect()
    };
    let mut required = vec!["DateStyle = ISO".to_owned(), "extra_float_digits = 3".to_owned()];
    required.extend(search_path.map(|path| format!("search_path = {}", schemas(path))));
    let zone = [time_zone(wire)];
    let wished = wished(wire.version, options);
    let mut all = [&required[..], &zone, &wished].concat();
    match wire.execute(&script(&all)) {
        // Sent one by one, they show which it is.
        Err(failure) if failure.is_about_the_statement() => {
            wire.execute(&script(&required))?;
            wire.execute(&script(&zone)).map_err(|failure| {
                Error::from(failure)
                    .help("set `common.column.timeZone` to a zone that the server knows")
            })?;
            all = [required, zone.into()].concat();
            for setting in wished {
                match wire.execute(&format!("{scope} {setting}")) {
                    Ok(()) => all.push(setting),
                    // Another server, or an old one, may lack any of them.
                    Err(Failure::Server(error))
                        if options.compatible_only || error.code == "42704" => {}
                    Err(failure) => return Err(failure.into()),
                }
            }
        }
        outcome => outcome?,
    }
    if is_pooled {
        wire.local_settings =
            Some(LocalSettings { sql: script(&all), are_chosen: search_path.is_some() });
    }
    Ok(())
}

fn wished(version: u32, options: ServerOptions) -> Vec<String> {
    let mut wished = vec!["IntervalStyle = postgres".to_owned(), "bytea_output = hex".to_owned()];
    // A scan that joined another in mid-table would give the rows in a different order each time.
    wished.push("synchronize_seqscans = off".to_owned());
    // As for pg_dump, a query then fails if a policy would hide rows from it.
    if !options.writes && !options.visible_rows_only {
        wished.push("row_security = off".to_owned());
    }
    if !options.keep_server_timeouts {
        let known = TIMEOUTS.iter().filter(|(_, since)| version >= *since);
        wished.extend(known.map(|(name, _)| format!("{name} = 0")));
    }
    wished
}

fn time_zone(wire: &Wire) -> String {
    // The server would take `GMT+8` for POSIX's, which is eight hours behind.
    let zone = wire.job().conventions().zone().to_string();
    match zone.strip_prefix("GMT").filter(|offset| offset.contains(':')) {
        Some(offset) => format!("TIME ZONE INTERVAL {} HOUR TO MINUTE", literal(offset)),
        None => format!("TIME ZONE {}", literal(&zone)),
    }
}

/// The names of a search path, as a list of literals.
fn schemas(path: &str) -> String {
    let mut is_quoted = false;
    let names = path.split(|c| {
        is_quoted ^= c == '"';
        c == ',' && !is_quoted
    });
    let name = |written: &str| match parse_name(written.trim(), true) {
        Some(parsed) if parsed.schema.is_none() => literal(&parsed.name),
        _ => literal(&written.trim().to_ascii_lowercase()),
    };
    names.map(name).collect::<Vec<_>>().join(", ")
}

/// Runs statements that may be the job's own. Behind a pooler, the `SET`s that they start with are
/// kept for all later transactions.
pub(super) fn execute(wire: &mut Wire, mut sql: &str) -> Result<()> {
    if wire.local_settings.is_none() {
        return Ok(wire.execute(sql)?);
    }
    let mut chosen = String::new();
    while let Some(set) = SET.captures(sql).filter(|set| set.get(1).is_none())
        && !FOR_SESSION.is_match(sql)
    {
        chosen += &format!("SET LOCAL {}\n; ", without_scope(&set[2]));
        sql = &sql[set[0].len()..];
    }
    if FOR_SESSION.is_match(sql) {
        return Err(Error::new("behind a pooler, this setting would go to other clients")
            .help("write it as `SET name = value`, or connect to the server itself"));
    }
    let outcome = wire.execute(&format!("{chosen}{sql}"));
    let Some(mut settings) = wire.local_settings.take() else { return Ok(outcome?) };
    settings.are_chosen |= !chosen.is_empty();
    let outcome = match outcome {
        // Such as `VACUUM`, or a procedure that commits. It has to be alone in its request.
        Err(failure) if matches!(failure.code(), Some("25001" | "2D000")) => {
            match settings.are_chosen {
                false => wire.execute(sql).map_err(Error::from),
                true => Err(Error::from(failure).help(
                    "behind a pooler, it cannot have `currentSchema` or a `SET`: leave those out, \
                     or connect to the server itself",
                )),
            }
        }
        outcome => outcome.map(|()| settings.sql += &chosen).map_err(Error::from),
    };
    wire.local_settings = Some(settings);
    outcome
}

/// `SESSION` is the default scope, but also a word of `SESSION AUTHORIZATION`.
fn without_scope(setting: &str) -> &str {
    let is =
        |word: Option<&str>, known: &str| word.is_some_and(|it| it.eq_ignore_ascii_case(known));
    let (setting, mut words) = (setting.trim(), setting.split_whitespace());
    if is(words.next(), "SESSION") && !is(words.next(), "AUTHORIZATION") {
        return setting["SESSION".len()..].trim_start();
    }
    setting
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_search_path_stays_data() {
        assert_eq!(schemas(r#"Shop, "A,b", $user,it's"#), "'shop', 'A,b', '$user', 'it''s'");
    }

    #[test]
    fn only_the_scope_is_taken_off_a_setting() {
        assert_eq!(without_scope(" session work_mem = 1"), "work_mem = 1");
        assert_eq!(without_scope("SESSION AUTHORIZATION me"), "SESSION AUTHORIZATION me");
        assert_eq!(
            without_scope("session_replication_role = replica"),
            "session_replication_role = replica"
        );
    }
}
