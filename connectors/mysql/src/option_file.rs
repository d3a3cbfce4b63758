//! The login that the `mysql` client would use: the URL, then `~/.my.cnf`, then its variables.

use std::path::Path;

use datax_arrow_engine::{Error, Result, Secret};
use datax_arrow_sql::url::Url;
use ini::Ini;

/// The groups that every client reads, of which a later one wins.
const GROUPS: [&str; 3] = ["client-server", "client", "client-mariadb"];

/// Connector/J's properties that choose another way to the server or other certificates.
const REFUSED_IN_JDBC: [&str; 5] = [
    "socketfactory",
    "socksproxyhost",
    "trustcertificatekeystoreurl",
    "clientcertificatekeystoreurl",
    "truststore",
];

/// Those that are honoured, in lower case and without `-` or `_`.
const HONOURED: [&str; 13] = [
    "ssl",
    "sslmode",
    "sslca",
    "sslcert",
    "sslkey",
    "sslverifyservercert",
    "usessl",
    "requiressl",
    "serversslcert",
    "verifyservercertificate",
    "sockettimeout",
    "tlsversions",
    "enabledtlsprotocols",
];

/// What the name of a property has that could choose a server or protect the way to it.
const WEIGHTY_WORDS: [&str; 7] = ["ssl", "tls", "host", "socket", "proxy", "cert", "store"];

pub(super) fn complete(url: &mut Url) -> Result<()> {
    let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
    // A job's JDBC URL means the same server on every machine.
    let mut defaults = Vec::new();
    if !url.is_jdbc {
        let file = variable("HOME")
            .and_then(|home| std::fs::read_to_string(Path::new(&home).join(".my.cnf")).ok());
        defaults = options_in(&file.unwrap_or_default())?;
        for (key, name) in
            [("host", "MYSQL_HOST"), ("port", "MYSQL_TCP_PORT"), ("socket", "MYSQL_UNIX_PORT")]
        {
            defaults.extend(variable(name).map(|value| (key.to_owned(), value)));
        }
    }
    complete_from(url, &defaults)
}

/// Of two `defaults` with one name, the first counts.
fn complete_from(url: &mut Url, defaults: &[(String, String)]) -> Result<()> {
    let default =
        |key: &str| defaults.iter().find(|(own, _)| own == key).map(|(_, value)| value.clone());
    let name = url.take(&["host"]).or(default("host").filter(|_| !url.has_host));
    let given_port = url.take(&["port"]);
    let has_port = given_port.is_some() || url.hosts.iter().any(|host| host.port.is_some());
    url.move_to(name.as_deref(), given_port.or(default("port").filter(|_| !has_port)).as_deref())?;
    let is_local = !has_port && url.hosts.iter().all(|host| host.name == "localhost");
    if let Some(socket) = url
        .take(&["socket", "unix_socket", "localSocket"])
        .or(default("socket").filter(|_| is_local))
    {
        url.move_to(Some(&std::path::absolute(socket)?.to_string_lossy()), None)?;
    }
    let database = url
        .take(&["database", "dbname"])
        .or(default("database").filter(|_| url.database.is_empty()));
    url.database = database.unwrap_or(url.database.clone());
    // The file's password is for the file's user.
    if url.user.is_none() || default("user").is_none() || url.user == default("user") {
        url.user = url.user.take().or(default("user"));
        url.password = url.password.take().or(default("password").map(Secret::new));
    }
    if !url.properties.iter().any(|(key, _)| key.to_ascii_lowercase().contains("ssl")) {
        url.properties
            .extend(defaults.iter().rev().filter(|(key, _)| key.starts_with("ssl")).cloned());
    }
    url.refuse(|key, _| match url.is_jdbc {
        true => REFUSED_IN_JDBC.contains(&key),
        false => {
            !HONOURED.contains(&key.replace(['-', '_'], "").as_str())
                && WEIGHTY_WORDS.iter().any(|word| key.contains(word))
        }
    })
}

/// The client's options, the last first.
fn options_in(text: &str) -> Result<Vec<(String, String)>> {
    // Unlike other INI files, these have directives, and options without a value.
    let lines = text
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with(['!', '#', ';']));
    let lines: Vec<String> = lines
        .map(|line| if line.contains(['=', '[']) { line.to_owned() } else { format!("{line}=") })
        .collect();
    let file = Ini::load_from_str_noescape(&lines.join("\n")).map_err(|_| {
        Error::new("~/.my.cnf cannot be read").help("check its groups and its quotes")
    })?;
    let mut options = Vec::new();
    for (key, value) in GROUPS.iter().flat_map(|group| file.section_all(Some(*group))).flatten() {
        let (key, value) = (
            key.to_lowercase().replace('_', "-"),
            value.split(" #").next().unwrap_or_default().trim(),
        );
        match value {
            "" if key.starts_with("ssl") => options.push((key, "true".to_owned())),
            "" => {}
            _ => options.push((key, value.to_owned())),
        }
    }
    options.reverse();
    Ok(options)
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: &str = "!includedir /x\n[client]\nuser=me\npassword = \"a#b=c\"\nskip-ssl\nport=7\nsocket=/run/my.sock\n[mysqld]\nport=8";

    fn completed(text: &str) -> Result<String> {
        let mut url = Url::parse(text)?;
        complete_from(&mut url, &options_in(FILE)?)?;
        let password = url.password.as_ref().map(Secret::expose);
        Ok(format!(
            "{}:{}@{}",
            url.user.as_deref().unwrap(),
            password.unwrap_or_default(),
            url.name()
        ))
    }

    #[test]
    fn the_url_comes_before_the_file() {
        for (text, expected) in [
            ("mysql://db/shop", "me:a#b=c@db:7/shop"),
            ("mysql://you@db:1/shop?port=2", "you:@db:2/shop"),
            ("mysql:///shop", "me:a#b=c@/run/my.sock:7/shop"),
            ("mysql://localhost:1/shop", "me:a#b=c@localhost:1/shop"),
        ] {
            assert_eq!(completed(text).unwrap(), expected);
        }
        assert!(completed("mysql://db/shop?ssl-crl=x").is_err());
        assert!(completed("jdbc:mysql://db/shop?socketFactory=x").is_err());
    }
}
