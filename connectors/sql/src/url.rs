//! Database URLs: JDBC's as DataX jobs have them, and the native ones.
//!
//! No URL library takes these: they list several hosts, and their passwords are often not escaped.

use std::sync::LazyLock;

use datax_arrow_engine::{Error, Result, Secret};
use percent_encoding::percent_decode_str;
use regex::Regex;

const OCEANBASE_MARK: &str = "||_dsc_ob10_dsc_||";

/// The properties that choose a server, a database or a schema.
const PLACE_PROPERTIES: [&str; 13] = [
    "currentSchema",
    "database",
    "databaseName",
    "dbname",
    "dbq",
    "dsn",
    "host",
    "instanceName",
    "options",
    "port",
    "schema",
    "search_path",
    "server",
];

/// Those of SQL Server, Oracle, MySQL and PostgreSQL, which a URL may as well leave out.
const USUAL_PORTS: [u16; 4] = [1433, 1521, 3306, 5432];

/// Hosts with numeric ports, then the path or the query: a URL that starts so has no user.
static WITHOUT_USER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^((\[[0-9A-Fa-f:.]+\]|[^\[\]:/?@,]*)(:[0-9]+)?,?)*(/[^?@]*)?(\?|$)")
        .expect("the pattern is valid")
});

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Url {
    /// In lower case, without `jdbc:`.
    pub scheme: String,
    /// A second word after it, as in `clickhouse:https://`.
    pub variant: String,
    /// Whether it is a JDBC URL, which the settings of the server's own client do not apply to.
    pub is_jdbc: bool,
    /// Whether it names a host. If not, `hosts` has the local one.
    pub has_host: bool,
    /// To be tried in order.
    pub hosts: Vec<Host>,
    /// For SQLite, the file.
    pub database: String,
    pub user: Option<String>,
    pub password: Option<Secret>,
    /// OceanBase's `cluster:tenant`, which goes before the user's name.
    pub tenant: Option<String>,
    pub properties: Vec<(String, String)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Host {
    pub name: String,
    pub port: Option<u16>,
}

impl Url {
    pub fn parse(text: &str) -> Result<Self> {
        let text = text.trim();
        let marked =
            text.strip_prefix(OCEANBASE_MARK).and_then(|rest| rest.split_once(OCEANBASE_MARK));
        let (tenant, text) =
            marked.map_or((None, text), |(tenant, url)| (Some(tenant.to_owned()), url));
        let (is_jdbc, text) = without(text, "jdbc:").map_or((false, text), |rest| (true, rest));
        let (scheme, rest) = text.split_once(':').ok_or_else(|| malformed("it has no scheme"))?;
        let mut url =
            Self { scheme: scheme.to_ascii_lowercase(), is_jdbc, tenant, ..Self::default() };

        // `jdbc:mysql:loadbalance://` has a second word, and `jdbc:postgresql:shop` no host.
        let is_word = |text: &str| text.chars().all(|c| c.is_ascii_alphabetic() || c == ':');
        let (variant, remote) = rest.split_once("//").filter(|(mode, _)| is_word(mode)).unzip();
        url.variant = variant.unwrap_or_default().trim_end_matches(':').to_ascii_lowercase();
        let is_file = url.scheme == "sqlite";
        let rest = match remote {
            Some(rest) if !is_file => url.take_user(rest),
            _ => remote.unwrap_or(rest),
        };
        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (hosts, database) = match remote {
            Some(_) if !is_file => place.split_once('/').unwrap_or((place, "")),
            _ => ("", place),
        };
        url.has_host = !hosts.is_empty() && !hosts.starts_with(':');
        url.hosts = hosts.split(',').map(Host::parse).collect::<Result<_>>()?;
        url.database = if is_file { database.to_owned() } else { decoded(database) };
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (key, value) = pair.split_once('=').unwrap_or((pair, "true"));
            url.set(key.trim().trim_start_matches("amp;"), decoded(value));
        }
        Ok(url)
    }

    /// Adds a property, or a part of the login.
    pub fn set(&mut self, key: &str, value: String) {
        match key.to_ascii_lowercase().as_str() {
            "user" | "username" | "uid" => self.user = Some(value),
            "password" | "pwd" => self.password = Some(Secret::new(value)),
            _ => self.properties.push((key.to_owned(), value)),
        }
    }

    /// Adds those of `a=1;b={2;}}}`, in which braces quote a value and `}}` is a brace.
    pub fn set_all(&mut self, mut text: &str) -> Result<()> {
        static PAIR: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"^([^=;]+)=\s*(?:\{((?:[^}]|\}\})*)\}\s*|([^;]*))(?:;|$)")
                .expect("the pattern is valid")
        });
        loop {
            text = text.trim_start_matches([';', ' ']);
            if text.is_empty() {
                return Ok(());
            }
            let pair = PAIR.captures(text).ok_or_else(|| malformed("a property has no `=`"))?;
            let quoted = pair.get(2).map(|value| value.as_str().replace("}}", "}"));
            self.set(pair[1].trim(), quoted.unwrap_or_else(|| pair[3].trim().to_owned()));
            text = &text[pair[0].len()..];
        }
    }

    /// The user ends at the first `@` after which the rest makes sense.
    fn take_user<'a>(&mut self, text: &'a str) -> &'a str {
        if WITHOUT_USER.is_match(text) {
            return text;
        }
        let mut splits = text.match_indices('@').map(|(at, _)| (&text[..at], &text[at + 1..]));
        let Some((login, rest)) = splits.find(|(_, rest)| WITHOUT_USER.is_match(rest)) else {
            return text;
        };
        let (user, password) =
            login.split_once(':').map_or((login, None), |(user, password)| (user, Some(password)));
        self.user = Some(decoded(user));
        self.password = password.map(|written| Secret::new(decoded(Secret::new(written).expose())));
        rest
    }

    /// The last value of a property, whose name matches in any letter case.
    pub fn property(&self, name: &str) -> Option<&str> {
        let found = self.properties.iter().rev().find(|(key, _)| key.eq_ignore_ascii_case(name));
        found.map(|(_, value)| value.as_str())
    }

    /// Takes a property out, under any of its `names`.
    pub fn take(&mut self, names: &[&str]) -> Option<String> {
        let is_it = |(key, _): &mut (String, String)| {
            names.iter().any(|name| name.eq_ignore_ascii_case(key))
        };
        self.properties
            .extract_if(.., is_it)
            .last()
            .map(|(_, value)| value)
            .filter(|it| !it.is_empty())
    }

    /// Replaces the hosts' `names` and `ports`, each of which is one for all or a list with commas.
    pub fn move_to(&mut self, names: Option<&str>, ports: Option<&str>) -> Result<()> {
        if let Some(names) = names {
            let port = self.hosts[0].port;
            self.hosts =
                names.split(',').map(|name| Host { name: name.trim().to_owned(), port }).collect();
            self.has_host = true;
        }
        let ports: Vec<&str> = ports.iter().flat_map(|ports| ports.split(',')).collect();
        if ports.len() > 1 && ports.len() != self.hosts.len() {
            return Err(malformed("it has not one port for each host"));
        }
        for (host, port) in self.hosts.iter_mut().zip(ports.iter().cycle()) {
            host.port = Host::parse(&format!(":{}", port.trim()))?.port;
        }
        Ok(())
    }

    /// Fails for the first property that `is_refused`, by its name in lower case and its value.
    pub fn refuse(&self, is_refused: impl Fn(&str, &str) -> bool) -> Result<()> {
        match self.properties.iter().find(|(key, value)| is_refused(&key.to_ascii_lowercase(), value)) {
            Some((key, _)) => Err(Error::new(format!(
                "the connection's `{key}` is not supported, and going on without it could reach another server, or reach it less safely"
            ))
            .help("check its spelling, or take it out of the URL and the environment")),
            None => Ok(()),
        }
    }

    /// A property that is true or false.
    pub fn flag(&self, name: &str) -> Result<Option<bool>> {
        let parse = |value: &str| match value.to_ascii_lowercase().as_str() {
            "true" | "yes" | "1" => Ok(true),
            "false" | "no" | "0" => Ok(false),
            _ => Err(malformed(&format!("`{name}` is neither true nor false"))),
        };
        self.property(name).map(parse).transpose()
    }

    /// The hosts, without the database.
    pub fn address(&self) -> String {
        let show = |host: &Host| {
            host.port.map_or(host.name.clone(), |port| format!("{}:{port}", host.name))
        };
        self.hosts.iter().map(show).collect::<Vec<_>>().join(",")
    }

    /// The same for every spelling of one database and its default schema. It holds no login.
    pub fn identity(&self) -> String {
        if self.scheme == "sqlite" {
            let file = self.database.strip_prefix("file:").unwrap_or(&self.database);
            return std::path::absolute(file).unwrap_or_default().display().to_string();
        }
        let mut hosts: Vec<String> = self.hosts.iter().map(Host::identity).collect();
        hosts.sort();
        let mut identity = format!("{}/{}", hosts.join(","), self.database);
        for name in PLACE_PROPERTIES {
            if let Some(value) = self.property(name) {
                identity += &format!(" {name}={value}");
            }
        }
        identity
    }

    /// Names the database in messages. It holds no secret.
    pub fn name(&self) -> String {
        match self.scheme.as_str() {
            "sqlite" => self.database.clone(),
            _ => format!("{}/{}", self.address(), self.database),
        }
    }
}

impl Host {
    /// Whether its name is a path, for a Unix socket.
    pub fn is_socket(&self) -> bool {
        self.name.starts_with('/')
    }

    fn identity(&self) -> String {
        let is_local = ["127.0.0.1", "::1"].contains(&self.name.as_str());
        let name = if is_local { "localhost".to_owned() } else { self.name.to_lowercase() };
        match self.port {
            Some(port) if !USUAL_PORTS.contains(&port) => format!("{name}:{port}"),
            _ => name,
        }
    }

    pub fn parse(text: &str) -> Result<Self> {
        let (name, port) = match text.rsplit_once(':') {
            Some((name, port)) if !port.ends_with(']') => (
                name,
                Some(port.parse().map_err(|_| malformed("its port is not a number up to 65535"))?),
            ),
            _ => (text, None),
        };
        let name = name.trim().trim_matches(['[', ']']);
        Ok(Self {
            name: if name.is_empty() { "localhost".to_owned() } else { decoded(name) },
            port,
        })
    }
}

/// What follows `prefix`, in any letter case.
pub fn without<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    let (start, rest) = text.split_at_checked(prefix.len())?;
    start.eq_ignore_ascii_case(prefix).then_some(rest)
}

/// A `%` that starts no escape stays as it is.
fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8().map_or_else(|_| text.to_owned(), String::from)
}

/// Never quotes the URL: in one that cannot be read, the password cannot be found either.
fn malformed(why: &str) -> Error {
    Error::new(format!("the URL cannot be read: {why}"))
        .help("write it as DataX does, such as `jdbc:mysql://host:3306/shop`, or as in `postgres://host:5432/shop`")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn login(text: &str) -> (Option<String>, Option<String>, String) {
        let url = Url::parse(text).unwrap();
        (
            url.user.clone(),
            url.password.as_ref().map(|secret| secret.expose().to_owned()),
            url.name(),
        )
    }

    #[test]
    fn jdbc_urls_as_jobs_have_them() {
        for (text, scheme, name) in [
            ("jdbc:mysql://db:3306/shop?useUnicode=true", "mysql", "db:3306/shop"),
            ("JDBC:MySQL:loadbalance://a:1,b/shop", "mysql", "a:1,b/shop"),
            ("jdbc:postgresql://[::1]:5432/%E5%BA%93", "postgresql", "::1:5432/库"),
            ("jdbc:postgresql:shop", "postgresql", "localhost/shop"),
            ("jdbc:mysql://db?useSSL=false", "mysql", "db/"),
            ("jdbc:sqlite:data/a@b%20.db", "sqlite", "data/a@b%20.db"),
            ("sqlite:///var/shop.db?table=t", "sqlite", "/var/shop.db"),
            (
                "||_dsc_ob10_dsc_||c:t||_dsc_ob10_dsc_||jdbc:oceanbase://db:2883/x",
                "oceanbase",
                "db:2883/x",
            ),
        ] {
            let url = Url::parse(text).unwrap();
            assert_eq!((url.scheme.as_str(), url.name().as_str()), (scheme, name));
        }
        let url =
            Url::parse("jdbc:mysql://db/x?useSSL=true&serverTimezone=GMT%2B8&usessl=no").unwrap();
        assert_eq!(
            (url.property("serverTimezone"), url.flag("useSSL").unwrap()),
            (Some("GMT+8"), Some(false))
        );
    }

    #[test]
    fn a_password_may_be_escaped_or_not() {
        let expected =
            (Some("me".to_owned()), Some(r#"p@:/#%$x""#.to_owned()), "db:1/shop".to_owned());
        assert_eq!(login(r#"postgres://me:p@:/#%$x"@db:1/shop?a=b@c"#), expected);
        assert_eq!(login("postgres://me:p%40%3A%2F%23%25%24x%22@db:1/shop"), expected);
        assert_eq!(login(r#"jdbc:postgresql://db:1/shop?user=me&password=p@:/#%$x""#), expected);
    }

    #[test]
    fn any_escaped_password_comes_back_and_no_text_panics() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..2000 {
            let text: String = (0..random.usize(1..12))
                .filter_map(|_| random.choice("@:/?#%&=,[]1a密".chars().collect::<Vec<_>>()))
                .collect();
            let escaped =
                percent_encoding::utf8_percent_encode(&text, percent_encoding::NON_ALPHANUMERIC);
            let url = Url::parse(&format!("mysql://me:longer{escaped}@db/shop")).unwrap();
            assert_eq!(url.password.unwrap().expose(), format!("longer{text}"));
            let _ = Url::parse(&format!("mysql://{}", text.replace(':', "")));
        }
    }
}
