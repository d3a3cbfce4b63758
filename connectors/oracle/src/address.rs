//! Oracle's URLs: `jdbc:oracle:thin:[user/password]@` and then `host:port:SID`, `[//]host[:port]/service`,
//! a whole `(DESCRIPTION=...)`, or an alias from `tnsnames.ora`.

use std::sync::LazyLock;
use std::time::Duration;

use datax_arrow_engine::{Error, JobContext, Result, Secret, Table, unless_it_panics};
use datax_arrow_sql::connection::{Connection, Server};
use datax_arrow_sql::schema::quoted;
use datax_arrow_sql::url::{Host, Url, without};
use oracledb::{AUTH_MODE_DEFAULT, AUTH_MODE_SYSDBA, AUTH_MODE_SYSOPER, Config};
use regex::{Captures, Regex};

use super::failure::failed;
use super::parse_name;
use super::session::Session;

/// The property that holds what the driver is given.
const CONNECT_STRING: &str = "connect string";

/// The options that a `jdbc:` URL may have after a `?`.
const OPTIONS: [&str; 4] = ["TNS_ADMIN", "wallet_location", "wallet_password", "internal_logon"];

static WITH_SID: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(?://)?(\[[0-9A-Fa-f:]+\]|[\w.-]+):([0-9]+):([\w$#.]+)$")
        .expect("the pattern is valid")
});

static WITH_SERVICE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(?:(?<protocol>(?i:tcps?)):)?(?://)?(?<hosts>(?:\[[0-9A-Fa-f:]+\]|[\w.,-]+)(?::(?<port>[0-9]+))?)(?:/(?<service>[\w$#.-]*)(?::(?<server>\w+))?(?:/(?<instance>\w+))?)?$")
        .expect("the pattern is valid")
});

static IN_DESCRIPTION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)\(\s*(HOST|SERVICE_NAME|SID)\s*=\s*([^)\s]+)").expect("the pattern is valid")
});

pub(super) fn parse(text: &str) -> Result<Url> {
    let text = without(text.trim(), "jdbc:").unwrap_or(text.trim());
    let Some(rest) = ["oracle:thin:", "oracle:oci:"].iter().find_map(|start| without(text, start))
    else {
        let mut url = Url::parse(text)?;
        let name = url.name();
        let descriptor = WITH_SERVICE.captures(&name).and_then(|found| descriptor(&found));
        url.set(CONNECT_STRING, descriptor.unwrap_or(name));
        return Ok(url);
    };
    let mut url = Url { scheme: "oracle".to_owned(), ..Url::default() };
    let (login, place) = rest.rsplit_once('@').ok_or_else(malformed)?;
    let (place, options) = place.split_once('?').unwrap_or((place, ""));
    for option in options.split('&').filter(|option| !option.is_empty()) {
        let (name, value) = option.split_once('=').unwrap_or((option, ""));
        if !OPTIONS.iter().any(|known| known.eq_ignore_ascii_case(name)) {
            return Err(Error::new(format!("the option `{name}` in the URL would not be applied"))
                .help("remove it, or write the address as a `(DESCRIPTION=...)`"));
        }
        url.set(name, value.trim_matches('"').to_owned());
    }
    if let Some((user, password)) = login.split_once('/') {
        url.user = Some(user.to_owned());
        url.password = Some(Secret::new(password.trim_matches('"')));
    }
    let mut place = place.trim().to_owned();
    if let Some((_, [host, port, sid])) = WITH_SID.captures(&place).map(|found| found.extract()) {
        let host = host.trim_matches(['[', ']']);
        place = format!(
            "(DESCRIPTION=(ADDRESS=(PROTOCOL=tcp)(HOST={host})(PORT={port}))(CONNECT_DATA=(SID={sid})))"
        );
    }
    if place.starts_with('(') {
        for (_, [key, value]) in IN_DESCRIPTION.captures_iter(&place).map(|found| found.extract()) {
            match key.eq_ignore_ascii_case("host") {
                true => url.hosts.push(Host { name: value.to_owned(), port: None }),
                false => url.database = value.to_owned(),
            }
        }
    } else {
        let found = WITH_SERVICE.captures(&place).ok_or_else(malformed)?;
        url.hosts.push(Host::parse(&found["hosts"])?);
        url.database = found.name("service").map_or("", |service| service.as_str()).to_owned();
        if let Some(descriptor) = descriptor(&found) {
            place = descriptor;
        }
    }
    url.set(CONNECT_STRING, place.trim_start_matches("//").to_owned());
    Ok(url)
}

/// Given the short form, the driver would end a service's name at its first `-`, `$` or `#`.
/// `None` for an alias.
fn descriptor(found: &Captures<'_>) -> Option<String> {
    let part = |name| found.name(name).map(|part| part.as_str());
    let (service, port) = (part("service").filter(|name| !name.is_empty())?, part("port"));
    let hosts = port.and(found["hosts"].rsplit_once(':')).map_or(&found["hosts"], |parts| parts.0);
    let (protocol, port) =
        (part("protocol").unwrap_or("tcp").to_lowercase(), port.unwrap_or("1521"));
    let mut text = "(DESCRIPTION=".to_owned();
    for host in hosts.split(',') {
        let host = host.trim_matches(['[', ']']);
        text += &format!("(ADDRESS=(PROTOCOL={protocol})(HOST={host})(PORT={port}))");
    }
    text += &format!("(CONNECT_DATA=(SERVICE_NAME={service})");
    for (key, name) in [("SERVER", "server"), ("INSTANCE_NAME", "instance")] {
        if let Some(value) = part(name) {
            text += &format!("({key}={value})");
        }
    }
    Some(text + "))")
}

fn malformed() -> Error {
    Error::new("the URL cannot be read")
        .help("write `jdbc:oracle:thin:@host:1521/service` or `jdbc:oracle:thin:@host:1521:SID`")
}

pub(super) struct Service {
    connect_string: String,
    user: String,
    password: Secret,
    auth_mode: u8,
    /// The folders of `tnsnames.ora`, and of `ewallet.pem`.
    admin_folder: Option<String>,
    wallet: Option<String>,
    wallet_password: Secret,
    /// As SQL, in place of the user's own.
    schema: Option<String>,
}

impl Service {
    pub fn new(url: &Url) -> Result<Self> {
        let schema = |written| match parse_name(written) {
            Some(Table { schema: None, name }) => Ok(quoted(&name, '"')),
            _ => {
                Err(Error::new("`currentSchema` in the URL is not a name").help("name one schema"))
            }
        };
        let user = url.user.as_deref().unwrap_or_default().trim();
        let (user, role) = match user.split_whitespace().collect::<Vec<_>>()[..] {
            [user, word, role] if word.eq_ignore_ascii_case("as") => (user, Some(role)),
            _ => (user, url.property("internal_logon")),
        };
        let auth_mode = match role.map(str::to_ascii_lowercase).as_deref() {
            None => AUTH_MODE_DEFAULT,
            Some("sysdba") => AUTH_MODE_SYSDBA,
            Some("sysoper") => AUTH_MODE_SYSOPER,
            Some(other) => {
                return Err(Error::new(format!("a login as `{other}` is not supported"))
                    .help("log in as an ordinary user, or as `sysdba` or `sysoper`"));
            }
        };
        let admin_folder = url.property("TNS_ADMIN").map(str::to_owned);
        let has_wallet =
            |folder: &String| std::path::Path::new(folder).join("ewallet.pem").exists();
        let wallet = url.property("wallet_location").map(str::to_owned);
        Ok(Self {
            auth_mode,
            wallet: wallet.or_else(|| admin_folder.clone().filter(has_wallet)),
            wallet_password: Secret::new(url.property("wallet_password").unwrap_or_default()),
            admin_folder,
            schema: url.property("currentSchema").map(schema).transpose()?,
            connect_string: url.property(CONNECT_STRING).unwrap_or_default().to_owned(),
            user: user.to_owned(),
            password: url.password.clone().unwrap_or_default(),
        })
    }

    /// An alias is looked up in `$TNS_ADMIN/tnsnames.ora`.
    fn config(&self) -> Result<Config> {
        let mut config = Config::default()
            .set_auth_mode(self.auth_mode)
            .set_credentials(&self.user, self.password.expose())
            .set_transport_connect_timeout(Some(Duration::from_secs(10)));
        if let Some(folder) = &self.admin_folder {
            config = config.set_config_dir(folder);
        }
        if let Some(folder) = &self.wallet {
            config = config
                .set_wallet_location(folder)
                .set_wallet_password(self.wallet_password.expose());
        }
        config.set_connect_string(&self.connect_string).map_err(failed)
    }
}

impl Server for Service {
    fn connect(&self, job: &JobContext) -> Result<Box<dyn Connection>> {
        datax_arrow_http::choose_cryptography();
        if self.user.is_empty() {
            return Err(Error::new("the login has no user")
                .help("set `username`; a login by the system or from a wallet needs ODBC"));
        }
        let config = self.config()?;
        let connection = unless_it_panics(|| oracledb::connect(config)).ok_or_else(|| {
            Error::new("the server asks for native network encryption or an old kind of password")
                .help("connect by TLS with `tcps://`, give the user a 12C password, or use ODBC")
        })?;
        let connection = connection.map_err(failed)?;
        let mut session = Session::new(connection, job);
        if let Some(schema) = &self.schema {
            session.execute(&format!("ALTER SESSION SET CURRENT_SCHEMA = {schema}"))?;
        }
        Ok(Box::new(session))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_driver_takes_each_form_of_address() {
        let description = "(DESCRIPTION=(ADDRESS=(PROTOCOL=TCP)(HOST=db)(PORT=1600))(CONNECT_DATA=(SERVICE_NAME=shop)))";
        for (text, name, parts) in [
            ("jdbc:oracle:thin:@db:1600:ORCL", "db/ORCL", ["(PORT=1600)", "(SID=ORCL)"]),
            ("jdbc:oracle:thin:@db/shop", "db/shop", ["(PORT=1521)", "(SERVICE_NAME=shop)"]),
            (
                "JDBC:Oracle:thin:@//db:1600/a.b",
                "db:1600/a.b",
                ["(PORT=1600)", "(SERVICE_NAME=a.b)"],
            ),
            (
                &format!("jdbc:oracle:thin:@{description}"),
                "db/shop",
                ["(PORT=1600)", "(SERVICE_NAME=shop)"],
            ),
            ("jdbc:oracle:thin:@db/a-b$c#", "db/a-b$c#", ["(PORT=1521)", "(SERVICE_NAME=a-b$c#)"]),
            ("jdbc:oracle:thin:@tcps://db/a:pooled/i", "db/a", ["=tcps)", "(INSTANCE_NAME=i)"]),
            (
                "oracle://db/sales-test",
                "db/sales-test",
                ["(PORT=1521)", "(SERVICE_NAME=sales-test)"],
            ),
            ("oracle://db:1600/shop", "db:1600/shop", ["(PORT=1600)", "(SERVICE_NAME=shop)"]),
        ] {
            let url = parse(text).unwrap();
            let descriptor = Service::new(&url).unwrap().config().unwrap().get_connect_descriptor();
            assert_eq!(url.name(), name);
            assert!(
                parts.iter().chain(&["(HOST=db)"]).all(|part| descriptor.contains(part)),
                "{descriptor}"
            );
        }
    }

    #[test]
    fn a_login_may_stand_in_the_url_and_a_placeholder_may_not() {
        let url = parse("jdbc:oracle:thin:scott/ti@ger@db:1521:ORCL").unwrap();
        assert_eq!(
            (url.user.as_deref(), url.password.unwrap().expose()),
            (Some("scott"), "ti@ger")
        );
        assert!(parse("jdbc:oracle:thin:@[HOST_NAME]:PORT:[DATABASE_NAME]").is_err());
    }

    #[test]
    fn a_role_and_a_wallet_reach_the_driver() {
        let url =
            parse("jdbc:oracle:thin:sys AS SYSDBA/pw@tcps://db/shop?wallet_location=/w").unwrap();
        let config = Service::new(&url).unwrap().config().unwrap();
        assert_eq!((config.user(), config.auth_mode()), (Some("sys"), AUTH_MODE_SYSDBA));
        assert_eq!(config.wallet_location(), Some("/w"));
    }

    /// The listener accepts the connection, with the flag that says that encryption is required.
    #[test]
    fn a_login_that_the_driver_lacks_is_an_error_and_no_panic() {
        use std::io::{Read, Write};
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let place = format!("{}/shop", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            let (mut stream, _) = listener.accept().unwrap();
            assert!(stream.read(&mut [0; 2000]).unwrap() > 0);
            let mut accept = [0; 64];
            (accept[1], accept[4], accept[8], accept[9], accept[22]) = (64, 2, 1, 0x3E, 0x10);
            stream.write_all(&accept).unwrap();
            let _ = stream.read_to_end(&mut Vec::new());
        });
        let failure = |login: &str| {
            let url = parse(&format!("jdbc:oracle:thin:{login}@{place}")).unwrap();
            Service::new(&url).unwrap().connect(&JobContext::default()).err().unwrap().message()
        };
        assert_eq!(failure(""), "the login has no user");
        assert!(failure("scott/tiger").contains("native network encryption"));
    }

    #[test]
    fn options_that_the_driver_would_drop_are_refused() {
        let error = parse("jdbc:oracle:thin:@db/shop?ssl_server_dn_match=yes").err().unwrap();
        assert!(error.message().contains("would not be applied"));
    }
}
