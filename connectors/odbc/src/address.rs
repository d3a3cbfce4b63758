//! Connection strings: given whole after `odbc:`, or made from a JDBC URL.

use arrow_odbc::odbc_api::{ConnectionOptions, environment};
use datax_arrow_engine::{JobContext, Result};
use datax_arrow_sql::connection::{Connection, Server};
use datax_arrow_sql::url::{Host, Url, without};

use super::failed;
use super::session::Session;

pub(super) fn parse(text: &str) -> Result<Url> {
    let text = without(text.trim(), "jdbc:").unwrap_or(text.trim());
    if let Some(attributes) = without(text, "odbc:") {
        let mut url = Url { scheme: "odbc".to_owned(), ..Url::default() };
        url.set_all(&if attributes.contains('=') {
            attributes.to_owned()
        } else {
            format!("DSN={attributes}")
        })?;
        let name = ["DSN", "Server", "Hostname", "Driver"]
            .iter()
            .find_map(|key| url.property(key))
            .unwrap_or_default();
        url.hosts = vec![Host { name: name.to_owned(), port: None }];
        url.database = url.property("Database").unwrap_or_default().to_owned();
        return Ok(url);
    }
    let mut url = match without(text, "sybase:Tds:") {
        Some(rest) => Url::parse(&format!("sybase://{rest}"))?,
        None => Url::parse(text)?,
    };
    let (driver, [host_key, port_key]) = match url.scheme.as_str() {
        "db2" => ("IBM DB2 ODBC DRIVER", ["Hostname", "Port"]),
        "dm" => ("DM8 ODBC DRIVER", ["Server", "TCP_PORT"]),
        "sybase" => ("Adaptive Server Enterprise", ["Server", "Port"]),
        "edb" | "postgresql" => ("PostgreSQL Unicode", ["Server", "Port"]),
        other => (other, ["Server", "Port"]),
    };
    // JDBC's own properties mean nothing to ODBC.
    let (driver, Host { name, port }) =
        (url.property("odbcDriver").unwrap_or(driver), &url.hosts[0]);
    let attributes = [
        ("Driver", driver.to_owned()),
        (host_key, name.clone()),
        (port_key, port.map(|port| port.to_string()).unwrap_or_default()),
        ("Database", url.database.clone()),
        ("Protocol", if url.scheme == "db2" { "TCPIP" } else { "" }.to_owned()),
    ];
    url.properties = attributes
        .into_iter()
        .filter(|(_, value)| !value.is_empty())
        .map(|(key, value)| (key.to_owned(), value))
        .collect();
    Ok(url)
}

/// It holds the password.
pub(super) struct DataSource(String);

impl DataSource {
    pub fn new(url: &Url) -> Self {
        let login = [
            ("UID", url.user.as_deref()),
            ("PWD", url.password.as_ref().map(|secret| secret.expose())),
        ];
        let given = url.properties.iter().map(|(key, value)| (key.as_str(), Some(value.as_str())));
        // Without these, PostgreSQL's driver holds the whole result in memory, and gives flags as text.
        let is_postgres =
            url.property("Driver").is_some_and(|driver| driver.contains("PostgreSQL"));
        let defaults =
            [("UseDeclareFetch", Some("1")), ("Fetch", Some("2000")), ("BoolsAsChar", Some("0"))];
        let defaults =
            defaults.into_iter().filter(|(key, _)| is_postgres && url.property(key).is_none());
        let attribute = |(key, value): (&str, Option<&str>)| match value? {
            plain if plain.chars().all(|c| c.is_alphanumeric() || "._-".contains(c)) => {
                Some(format!("{key}={plain};"))
            }
            other => Some(format!("{key}={{{}}};", other.replace('}', "}}"))),
        };
        Self(given.chain(defaults).chain(login).filter_map(attribute).collect())
    }
}

impl Server for DataSource {
    fn connect(&self, job: &JobContext) -> Result<Box<dyn Connection>> {
        let options =
            ConnectionOptions { login_timeout_sec: Some(10), ..ConnectionOptions::default() };
        let connection =
            environment().and_then(|all| all.connect_with_connection_string(&self.0, options));
        Ok(Box::new(Session { connection: connection.map_err(failed)?, job: job.clone() }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_become_connection_strings_in_which_a_value_stays_one() {
        for (url, expected) in [
            ("jdbc:odbc:sales", "DSN=sales;"),
            (
                "odbc:Driver={My Driver};pwd={a;b}}};uid=me",
                "Driver={My Driver};UID=me;PWD={a;b}}};",
            ),
            ("jdbc:dm://db:5236?logLevel=all", "Driver={DM8 ODBC DRIVER};Server=db;TCP_PORT=5236;"),
            (
                "jdbc:db2://db:50000/x?odbcDriver=DB2",
                "Driver=DB2;Hostname=db;Port=50000;Database=x;Protocol=TCPIP;",
            ),
            (
                "jdbc:sybase:Tds:db:5000/x;UID=sa",
                "Driver={Adaptive Server Enterprise};Server=db;Port=5000;Database={x;UID=sa};",
            ),
        ] {
            assert_eq!(DataSource::new(&parse(url).unwrap()).0, expected);
        }
    }
}
