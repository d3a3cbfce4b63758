//! The login that `psql` would use: the URL, then a service, then the `PG*` variables, and `.pgpass`.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use datax_arrow_engine::{Error, Result, Secret};
use datax_arrow_sql::url::{Host, Url};
use ini::Ini;

pub(super) const DEFAULT_PORT: u16 = 5432;

/// Where Debian's and other builds keep their sockets.
const SOCKET_FOLDERS: [&str; 2] = ["/var/run/postgresql", "/tmp"];

/// The parameters that a variable can stand for.
const VARIABLES: [(&str, &str); 24] = [
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("passfile", "PGPASSFILE"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("sslmode", "PGSSLMODE"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcrl", "PGSSLCRL"),
    ("sslcrldir", "PGSSLCRLDIR"),
    ("sslcertmode", "PGSSLCERTMODE"),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION"),
    ("requiressl", "PGREQUIRESSL"),
    ("requirepeer", "PGREQUIREPEER"),
    ("require_auth", "PGREQUIREAUTH"),
    ("gssencmode", "PGGSSENCMODE"),
    ("password", "PGPASSWORD"),
];

/// Those that are honoured, in lower case, under libpq's names and pgjdbc's.
const HONOURED: [&str; 19] = [
    "application_name",
    "applicationname",
    "channel_binding",
    "channelbinding",
    "connect_timeout",
    "connecttimeout",
    "currentschema",
    "hostaddr",
    "options",
    "requiressl",
    "sockettimeout",
    "ssl",
    "sslcert",
    "sslfactory",
    "sslkey",
    "sslmode",
    "sslrootcert",
    "target_session_attrs",
    "targetservertype",
];

/// What the name of a parameter has that could choose a server or protect the way to it.
const WEIGHTY_WORDS: [&str; 11] = [
    "ssl",
    "tls",
    "gss",
    "auth",
    "peer",
    "host",
    "socket",
    "proxy",
    "cert",
    "schema",
    "search_path",
];

type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

pub(super) fn complete(url: &mut Url) -> Result<()> {
    complete_from(url, &|name| std::env::var(name).ok().filter(|value| !value.is_empty()))
}

fn complete_from(url: &mut Url, environment: Environment<'_>) -> Result<()> {
    let home = |name: &str| environment("HOME").map(|home| Path::new(&home).join(name));
    // A job's JDBC URL means the same server on every machine.
    let variable =
        |name: &str| environment(name).filter(|_| !url.is_jdbc || name.starts_with("PGPASS"));
    let variables: Vec<_> = VARIABLES
        .iter()
        .filter_map(|(key, name)| Some((key.to_string(), variable(name)?)))
        .collect();
    let service = variable("PGSERVICE");
    let service = match url.take(&["service"]).or(service) {
        Some(name) => service_parameters(
            &name,
            environment("PGSERVICEFILE").map(PathBuf::from).or(home(".pg_service.conf")),
        )?,
        None => Vec::new(),
    };
    for (key, value) in service.into_iter().chain(variables) {
        if !says(url, &key) {
            url.set(&key, value);
        }
    }
    let (names, ports) = (url.take(&["host", "PGHOST"]), url.take(&["port", "PGPORT"]));
    url.move_to(names.as_deref(), ports.as_deref())?;
    url.database = url.take(&["dbname", "PGDBNAME"]).unwrap_or(url.database.clone());
    let passwords = url.take(&["passfile"]).map(PathBuf::from).or(home(".pgpass"));
    if !url.is_jdbc {
        for (key, name) in [
            ("sslrootcert", "root.crt"),
            ("sslcert", "postgresql.crt"),
            ("sslkey", "postgresql.key"),
        ] {
            let file = home(&format!(".postgresql/{name}"))
                .filter(|file| file.is_file() && !says(url, key));
            url.properties.extend(file.map(|file| (key.to_owned(), file.display().to_string())));
        }
        url.user = url.user.take().or_else(|| environment("USER"));
        find_socket(url);
    }
    if url.password.is_none() {
        url.password = passwords.and_then(|file| password_in(&file, url));
    }
    url.refuse(is_refused)
}

/// Whether the URL has a value for one of libpq's parameters.
fn says(url: &Url, key: &str) -> bool {
    let in_its_place = match key {
        "host" => url.has_host,
        "port" => url.hosts.iter().any(|host| host.port.is_some()),
        "dbname" => !url.database.is_empty(),
        "user" => url.user.is_some(),
        "password" => url.password.is_some(),
        "sslmode" => url.property("ssl").is_some(),
        _ => false,
    };
    in_its_place || url.property(key).is_some()
}

fn is_refused(key: &str, value: &str) -> bool {
    match key {
        "gssencmode" => value.eq_ignore_ascii_case("require"),
        "sslcertmode" => value != "allow",
        "ssl_min_protocol_version" => value == "TLSv1.3",
        "sslfactory" => !["NonValidatingFactory", "LibPQFactory", "DefaultJavaSSLFactory"]
            .iter()
            .any(|it| value.ends_with(it)),
        "sslsni"
        | "sslcompression"
        | "sslnegotiation"
        | "ssl_max_protocol_version"
        | "gsslib"
        | "gssdelegation" => false,
        "loadbalancehosts" | "load_balance_hosts" | "hostrecheckseconds" | "sslresponsetimeout" => {
            false
        }
        _ => !HONOURED.contains(&key) && WEIGHTY_WORDS.iter().any(|word| key.contains(word)),
    }
}

fn service_parameters(name: &str, file: Option<PathBuf>) -> Result<Vec<(String, String)>> {
    let options =
        ini::ParseOption { enabled_quote: false, enabled_escape: false, ..Default::default() };
    let services =
        file.and_then(|file| Ini::load_from_file_opt(file, options).ok()).unwrap_or_default();
    let service = services.section(Some(name)).ok_or_else(|| {
        Error::new(format!("there is no service `{name}`"))
            .help("define it in ~/.pg_service.conf, or in the file that PGSERVICEFILE names")
    })?;
    Ok(service.iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect())
}

/// With neither a host nor a password, the login is the system's own, through the socket.
fn find_socket(url: &mut Url) {
    let port = url.hosts[0].port;
    let hosts = SOCKET_FOLDERS.map(|folder| Host { name: folder.to_owned(), port });
    let is_open = !url.has_host && url.password.is_none() && url.property("hostaddr").is_none();
    if let Some(host) =
        hosts.into_iter().find(|host| is_open && Path::new(&socket_path(host)).exists())
    {
        url.hosts = vec![host];
    }
}

pub(super) fn socket_path(host: &Host) -> String {
    format!("{}/.s.PGSQL.{}", host.name, host.port.unwrap_or(DEFAULT_PORT))
}

/// As libpq does, it passes over a file that others may read.
fn password_in(file: &Path, url: &Url) -> Option<Secret> {
    if file.metadata().ok()?.permissions().mode() & 0o077 != 0 {
        tracing::warn!(
            "{} is not read, since others may read it too; `chmod 600` mends that",
            file.display()
        );
        return None;
    }
    let (text, user) =
        (std::fs::read_to_string(file).ok()?, url.user.as_deref().unwrap_or_default());
    let database = if url.database.is_empty() { user } else { &url.database };
    url.hosts.iter().find_map(|host| {
        let name =
            if SOCKET_FOLDERS.contains(&host.name.as_str()) { "localhost" } else { &host.name };
        let wanted = [name, &host.port.unwrap_or(DEFAULT_PORT).to_string(), database, user]
            .map(str::to_owned);
        let is_match = |fields: &Vec<String>| {
            fields.len() > 4 && fields.iter().zip(&wanted).all(|(own, it)| own == "*" || own == it)
        };
        let lines = text.lines().filter(|line| !line.starts_with('#'));
        lines.map(fields).find(is_match).map(|fields| Secret::new(&fields[4]))
    })
}

/// The parts of a line of `.pgpass`, in which a backslash escapes.
fn fields(line: &str) -> Vec<String> {
    let (mut fields, mut field, mut characters) = (Vec::new(), String::new(), line.chars());
    while let Some(character) = characters.next() {
        match character {
            '\\' => field.extend(characters.next()),
            ':' => fields.push(std::mem::take(&mut field)),
            _ => field.push(character),
        }
    }
    fields.push(field);
    fields
}

#[cfg(test)]
mod tests {
    use super::*;

    fn completed(text: &str) -> Result<String> {
        let variables = [("PGHOST", "env"), ("PGPORT", "7"), ("PGDATABASE", "other")];
        let mut url = Url::parse(text)?;
        complete_from(&mut url, &|name| {
            variables.iter().find(|it| it.0 == name).map(|it| it.1.to_owned())
        })?;
        Ok(url.name())
    }

    #[test]
    fn the_url_comes_before_the_environment() {
        for (text, expected) in [
            ("postgres://", "env:7/other"),
            ("postgres://db/shop", "db:7/shop"),
            ("postgres://db:1/shop?port=2&dbname=x", "db:2/x"),
            ("postgres:///shop?host=a,b&port=1,2", "a:1,b:2/shop"),
            ("postgres://%2Frun%2Fpg/shop", "/run/pg:7/shop"),
            ("jdbc:postgresql://db/shop?tcpKeepAlive=true", "db/shop"),
        ] {
            assert_eq!(completed(text).unwrap(), expected);
        }
    }

    #[test]
    fn what_cannot_be_honoured_is_refused() {
        for part in [
            "gssencmode=require",
            "sslcrl=x.pem",
            "sslmod=require",
            "socketFactory=x",
            "service=none",
        ] {
            assert!(completed(&format!("postgres://db/shop?{part}")).is_err(), "{part}");
        }
    }
}
