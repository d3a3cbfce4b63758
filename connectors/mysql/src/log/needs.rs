//! The settings and the privileges without which the binary log cannot be read exactly.

use std::collections::HashMap;

use datax_arrow_engine::Result;
use datax_arrow_sql::changes::LogSource;
use datax_arrow_sql::schema::{OWN_PREFIX, quoted, rows};

use super::{end_of_log, position_at, snapshot, status};

const SETTINGS: [(&str, &str); 4] = [
    ("binlog_format", "ROW"),
    ("binlog_row_image", "FULL"),
    ("binlog_row_metadata", "FULL"),
    // Only MySQL has it.
    ("binlog_row_value_options", ""),
];

/// `None` if the server denies it to this user.
fn unless_denied<T>(outcome: Result<T>) -> Result<Option<T>> {
    let is_denial = |message: String| {
        [1044, 1045, 1142, 1227].iter().any(|code| message.contains(&format!("(error {code})")))
    };
    match outcome {
        Err(error) if is_denial(error.message()) => Ok(None),
        outcome => outcome.map(Some),
    }
}

pub(super) fn unmet(source: &mut LogSource<'_>) -> Result<Vec<String>> {
    let sql = "SHOW GLOBAL VARIABLES WHERE Variable_name LIKE 'binlog%' OR Variable_name IN ('log_bin', 'log_slave_updates')";
    let settings: HashMap<String, String> =
        rows(source.connection, sql)?.into_iter().map(|[name, value]| (name, value)).collect();
    let is = |name: &str, value: &str| settings.get(name).is_some_and(|own| own == value);
    let mut needs = Vec::new();
    if !is("log_bin", "ON") {
        needs.push(
            "the server keeps no binary log: start it with `log_bin` and a `server_id`".to_owned(),
        );
    }
    if !settings.contains_key("binlog_row_metadata") {
        needs.push(
            "the server's log does not name columns: upgrade to MySQL 8 or MariaDB 10.5".to_owned(),
        );
    }
    for (name, wanted) in SETTINGS {
        if let Some(value) = settings.get(name).filter(|value| *value != wanted) {
            needs.push(format!(
                "`{name}` is {value}: SET GLOBAL {name} = '{wanted}', put that into the server's option file too, \
                 and have the application connect again"
            ));
        }
    }
    let [user, database] =
        rows(source.connection, "SELECT CURRENT_USER(), DATABASE()")?.pop().unwrap_or_default();
    let (name, host) = user.rsplit_once('@').unwrap_or((&user, "%"));
    let user = format!("{}@{}", quoted(name, '\''), quoted(host, '\''));
    let mut grant = |privilege: &str| {
        needs.push(format!("{user} lacks a privilege: GRANT {privilege} ON *.* TO {user}"))
    };
    let database =
        source.tables.first().and_then(|table| table.name.schema.clone()).unwrap_or(database);
    if snapshot::needs_lock(source.connection)? {
        // Neither statement changes anything, but each needs its privilege.
        let probes = [
            (
                "RELOAD",
                format!("FLUSH LOCAL TABLES {}.{OWN_PREFIX}missing", quoted(&database, '`')),
            ),
            ("PROCESS", "SHOW ENGINE INNODB MUTEX".to_owned()),
        ];
        for (privilege, probe) in probes {
            if unless_denied(source.connection.query(&probe))?.is_none() {
                grant(privilege);
            }
        }
    }
    let Some(status) = unless_denied(status(source.connection))? else {
        grant("REPLICATION CLIENT, REPLICATION SLAVE");
        return Ok(needs);
    };
    let Some([_, _, only, ignored]) = status else { return Ok(needs) };
    let start = end_of_log(source.connection)?.start_of_file();
    if unless_denied(position_at(source, &start))?.is_none() {
        grant("REPLICATION SLAVE");
    }
    let names = |list: &str| list.split(',').any(|name| name == database);
    if names(&ignored) || !(only.is_empty() || names(&only)) {
        needs.push(format!("the log leaves out {database}: change `binlog_do_db` or `binlog_ignore_db`, and restart the server"));
    }
    let is_replica = |sql: &&str| source.connection.query(sql).is_ok_and(|rows| !rows.is_empty());
    if is("log_slave_updates", "OFF")
        && ["SHOW REPLICA STATUS", "SHOW SLAVE STATUS"].iter().any(is_replica)
    {
        needs.push("the server is a replica that does not log what it gets: start it with `log_slave_updates`".to_owned());
    }
    Ok(needs)
}
