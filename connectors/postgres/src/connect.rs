//! From a URL, with pgjdbc's or libpq's properties, to a session whose text forms are fixed.

use std::time::Duration;

use datax_arrow_engine::{Error, ErrorKind, JobContext, Result};
use datax_arrow_sql::connection::{Connection, Server, ServerOptions};
use datax_arrow_sql::tls::{Tls, TlsMode};
use datax_arrow_sql::url::{Host, Url};
use tokio_postgres::Config;
use tokio_postgres::config::{ChannelBinding, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::failure::{Failure, Reply};
use super::libpq::{DEFAULT_PORT, socket_path};
use super::literal;
use super::session::Session;
use super::wire::{Address, Endpoint, Wire};

const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Each with the major version that brought it.
const TIMEOUTS: [(&str, u32); 4] = [
    ("statement_timeout", 0),
    ("idle_in_transaction_session_timeout", 10),
    ("idle_session_timeout", 14),
    ("transaction_timeout", 17),
];

/// The hosts of one URL.
pub(super) struct Cluster {
    hosts: Vec<Host>,
    /// Where the hosts are, if they are not to be looked up.
    address: Option<String>,
    config: Config,
    tls: Tls,
    timeout: Duration,
    /// The kinds of server to look for in turn: one that is read-only, one that is not, or any.
    read_only: &'static [Option<bool>],
    search_path: Option<String>,
    options: ServerOptions,
}

impl Cluster {
    pub fn new(url: &Url, options: ServerOptions) -> Result<Self> {
        let either = |jdbc, libpq| url.property(jdbc).or(url.property(libpq));
        let tls = tls(url)?;
        let mut config = Config::new();
        config.application_name(
            either("ApplicationName", "application_name").unwrap_or("datax-arrow"),
        );
        config.ssl_mode(match tls.mode {
            _ if url.hosts.iter().all(Host::is_socket) => SslMode::Disable,
            TlsMode::Disable => SslMode::Disable,
            TlsMode::Prefer => SslMode::Prefer,
            _ => SslMode::Require,
        });
        config.channel_binding(match either("channelBinding", "channel_binding") {
            Some("require") => ChannelBinding::Require,
            Some("disable") => ChannelBinding::Disable,
            _ => ChannelBinding::Prefer,
        });
        if let Some(user) = &url.user {
            config.user(user);
        }
        // Without one, it is still the server that says what is wrong.
        config.password(url.password.as_ref().map_or("", |password| password.expose()));
        if !url.database.is_empty() {
            config.dbname(&url.database);
        }
        if let Some(options) = url.property("options") {
            config.options(options);
        }
        let timeout = match either("connectTimeout", "connect_timeout").map(str::parse::<u32>) {
            None | Some(Ok(0)) => DEFAULT_CONNECT_TIMEOUT,
            Some(Ok(seconds)) => Duration::from_secs(seconds.into()),
            Some(Err(_)) => {
                return Err(
                    Error::new("`connectTimeout` is not a whole number").help("give it in seconds")
                );
            }
        };
        let kind = either("targetServerType", "target_session_attrs").map(str::to_ascii_lowercase);
        let read_only: &[_] = match kind.as_deref() {
            None if options.writes && url.hosts.len() > 1 => &[Some(false)],
            None | Some("any") => &[None],
            Some("primary" | "master" | "read-write") => &[Some(false)],
            Some("secondary" | "slave" | "standby" | "read-only") => &[Some(true)],
            Some("prefersecondary" | "preferslave" | "prefer-standby") => &[Some(true), None],
            Some("preferprimary") => &[Some(false), None],
            Some(other) => {
                return Err(Error::new(format!("there is no server type `{other}`"))
                    .help("use any, primary, secondary, preferPrimary or preferSecondary"));
            }
        };
        let search_path = url.property("currentSchema").map(str::to_owned);
        let address = url.property("hostaddr").map(str::to_owned);
        Ok(Self {
            hosts: url.hosts.clone(),
            address,
            config,
            tls,
            timeout,
            read_only,
            search_path,
            options,
        })
    }

    fn addresses(&self, host: &Host, job: &JobContext) -> Result<Vec<Address>> {
        if host.is_socket() {
            return Ok(vec![Address::Socket(socket_path(host))]);
        }
        let name = self.address.as_deref().unwrap_or(&host.name);
        let lookup = tokio::net::lookup_host((name, host.port.unwrap_or(DEFAULT_PORT)));
        let found = job.block_on(async { tokio::time::timeout(self.timeout, lookup).await? })?;
        Ok(found
            .map_err(|error| Error::transient(error).help("check the host in the URL"))?
            .map(Address::Tcp)
            .collect())
    }

    fn open_host(&self, host: &Host, tls: &MakeRustlsConnect, job: &JobContext) -> Result<Wire> {
        let mut outcome = Err(Error::transient("the host has no address"));
        for address in self.addresses(host, job)? {
            let to = Endpoint {
                host: if host.is_socket() { "localhost" } else { &host.name },
                address: &address,
                config: &self.config,
                tls,
                timeout: self.timeout,
            };
            outcome = self.log_in(&to, job).map_err(Error::from);
            if !outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Transient) {
                break;
            }
        }
        outcome
    }

    /// As in libpq, `prefer` goes on without TLS if the handshake or pg_hba.conf does not allow it.
    fn log_in(&self, to: &Endpoint<'_>, job: &JobContext) -> Reply<Wire> {
        let may_be_tls = |failure: &Failure| match failure {
            Failure::Server(_) => failure.code() == Some("28000"),
            Failure::Other(error) => error.kind() == ErrorKind::Fatal,
        };
        match Wire::open(to, job) {
            Err(failure) if self.tls.mode == TlsMode::Prefer && may_be_tls(&failure) => {
                let mut config = self.config.clone();
                let to = Endpoint { config: config.ssl_mode(SslMode::Disable), ..*to };
                Wire::open(&to, job)
                    .map_err(|second| if may_be_tls(&second) { failure } else { second })
            }
            outcome => outcome,
        }
    }

    fn set_up(&self, wire: &Wire) -> Result<()> {
        let mut fixed = "SET DateStyle = ISO; SET extra_float_digits = 3".to_owned();
        if let Some(path) = &self.search_path {
            fixed += &format!("; SELECT set_config('search_path', {}, false)", literal(path));
        }

        // The server would take `GMT+8` for POSIX's, which is eight hours behind.
        let zone = wire.job().conventions().zone().to_string();
        let zone = match zone.strip_prefix("GMT").filter(|offset| offset.contains(':')) {
            Some(offset) => format!("INTERVAL {} HOUR TO MINUTE", literal(offset)),
            None => literal(&zone),
        };
        let zone = format!("SET TIME ZONE {zone}");

        // A scan that joined another in mid-table would give the rows in a different order each time.
        let mut wished = vec![
            "SET IntervalStyle = postgres".to_owned(),
            "SET bytea_output = hex".to_owned(),
            "SET synchronize_seqscans = off".to_owned(),
        ];
        // As for pg_dump, a query then fails if a policy would hide rows from it.
        if !self.options.writes && !self.options.visible_rows_only {
            wished.push(
                "SELECT set_config(name, 'off', false) FROM pg_settings WHERE name = 'row_security'"
                    .to_owned(),
            );
        }
        if !self.options.keep_server_timeouts {
            let known = TIMEOUTS.iter().filter(|(_, since)| wire.version >= *since);
            wished.extend(known.map(|(name, _)| format!("SET {name} = 0")));
        }
        let all = format!("{fixed}; {zone}; {}", wished.join("; "));
        match wire.execute(&all) {
            // Sent one by one, they show which it is.
            Err(Failure::Server(_)) => {}
            outcome => return Ok(outcome?),
        }
        wire.execute(&fixed)?;
        wire.execute(&zone).map_err(|failure| {
            Error::from(failure)
                .help("set `common.column.timeZone` to a zone that the server knows")
        })?;
        if !self.options.compatible_only {
            return Ok(wire.execute(&wished.join("; "))?);
        }
        // Another server may lack any of them.
        wished.iter().try_for_each(|sql| match wire.execute(sql) {
            Err(Failure::Other(error)) => Err(error),
            _ => Ok(()),
        })
    }
}

impl Server for Cluster {
    fn connect(&self, job: &JobContext) -> Result<Box<dyn Connection>> {
        let tls = MakeRustlsConnect::new(self.tls.client_config()?);
        let mut failure = Error::new("no host is of the type that the job needs")
            .help("check the hosts and `targetServerType` in the URL");
        for read_only in self.read_only {
            for host in &self.hosts {
                match self.open_host(host, &tls, job) {
                    Ok(wire) if read_only.is_none() || *read_only == Some(wire.is_read_only()?) => {
                        self.set_up(&wire)?;
                        return Ok(Box::new(Session::new(wire, self.options)));
                    }
                    Ok(_) => {}
                    Err(error) if error.kind() == ErrorKind::Transient => failure = error,
                    Err(error) => return Err(error),
                }
            }
        }
        Err(failure)
    }
}

fn tls(url: &Url) -> Result<Tls> {
    let file = |name| url.property(name).filter(|path| !path.is_empty()).map(str::to_owned);
    let trusts_system = url.property("sslrootcert") == Some("system");
    let root_certificate = file("sslrootcert").filter(|_| !trusts_system);
    let trusts_all =
        url.property("sslfactory").is_some_and(|name| name.ends_with("NonValidatingFactory"));
    let mode = match url.property("sslmode").map(TlsMode::parse).transpose()? {
        None | Some(TlsMode::Prefer | TlsMode::Require) if trusts_system => TlsMode::VerifyHost,
        None if url.flag("requiressl")? == Some(true) => TlsMode::Require,
        Some(TlsMode::Require) if root_certificate.is_some() => TlsMode::VerifyChain,
        Some(mode) => mode,
        None if url.flag("ssl")? != Some(true) => TlsMode::Prefer,
        None if trusts_all => TlsMode::Require,
        None => TlsMode::VerifyHost,
    };
    let identity = match (file("sslcert"), file("sslkey")) {
        (Some(_), None) | (None, Some(_)) => {
            return Err(Error::new("a client certificate needs its key")
                .help("give both `sslcert` and `sslkey`"));
        }
        (certificate, key) => certificate.zip(key),
    };
    Ok(Tls { mode, root_certificate, identity })
}
