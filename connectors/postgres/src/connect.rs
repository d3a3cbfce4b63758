//! From a URL, with pgjdbc's or libpq's properties, to a session whose text forms are fixed.

use std::sync::Arc;
use std::time::Duration;

use datax_arrow_engine::{Error, ErrorKind, JobContext, Result};
use datax_arrow_sql::connection::{Connection, Server, ServerOptions};
use datax_arrow_sql::socket::Address;
use datax_arrow_sql::tls::{Tls, TlsMode};
use datax_arrow_sql::url::{Host, Url};
use rustls::ClientConfig;

use super::client::Client;
use super::failure::{Failure, Reply};
use super::libpq::{DEFAULT_PORT, socket_path};
use super::login::{Account, Endpoint};
use super::session::Session;
use super::settings;
use super::wire::Wire;

const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// The hosts of one URL.
#[derive(Clone)]
pub(super) struct Cluster {
    hosts: Vec<Host>,
    /// Where the hosts are, if they are not to be looked up.
    address: Option<String>,
    account: Account,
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
        let name = either("ApplicationName", "application_name").unwrap_or("datax-arrow");
        let mut parameters = vec![("application_name", name.to_owned())];
        if !url.database.is_empty() {
            parameters.push(("database", url.database.clone()));
        }
        parameters.extend(url.property("options").map(|options| ("options", options.to_owned())));
        let account = Account {
            user: url.user.clone().or_else(|| whoami::username().ok()).unwrap_or_default(),
            // Without one, it is still the server that says what is wrong.
            password: url.password.clone().unwrap_or_default(),
            channel_binding: match either("channelBinding", "channel_binding") {
                Some("require") => Some(true),
                Some("disable") => Some(false),
                _ => None,
            },
            parameters,
        };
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
            account,
            tls,
            timeout,
            read_only,
            search_path,
            options,
        })
    }

    /// Each address of a name gets the whole timeout.
    fn addresses(&self, host: &Host, job: &JobContext) -> Result<Vec<Address>> {
        if host.is_socket() {
            return Ok(vec![Address::Unix(socket_path(host))]);
        }
        let name = self.address.as_deref().unwrap_or(&host.name);
        let lookup = tokio::net::lookup_host((name, host.port.unwrap_or(DEFAULT_PORT)));
        let found = job.block_on(async { tokio::time::timeout(self.timeout, lookup).await? })?;
        let found =
            found.map_err(|error| Error::transient(error).help("check the host in the URL"))?;
        Ok(found.map(|at| Address::Tcp(at.ip().to_string(), at.port())).collect())
    }

    fn open_host(&self, host: &Host, tls: &Arc<ClientConfig>, job: &JobContext) -> Result<Wire> {
        let mut outcome = Err(Error::transient("the host has no address"));
        for address in self.addresses(host, job)? {
            let to = Endpoint {
                host: host.name.clone(),
                address,
                tls_mode: if host.is_socket() { TlsMode::Disable } else { self.tls.mode },
                tls: tls.clone(),
                timeout: self.timeout,
            };
            outcome = self.log_in(to, job).map_err(Error::from);
            if !outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Transient) {
                break;
            }
        }
        Ok(Wire::new(outcome?, job))
    }

    /// As in libpq, `prefer` goes on without TLS if the handshake or pg_hba.conf does not allow it.
    fn log_in(&self, to: Endpoint, job: &JobContext) -> Reply<Client> {
        let may_be_tls = |failure: &Failure| match failure {
            Failure::Server(_) => failure.code() == Some("28000"),
            Failure::Other(error) => error.kind() == ErrorKind::Fatal,
        };
        match Client::open(&to, &self.account, job) {
            Err(failure) if to.tls_mode == TlsMode::Prefer && may_be_tls(&failure) => {
                Client::open(&Endpoint { tls_mode: TlsMode::Disable, ..to }, &self.account, job)
                    .map_err(|second| if may_be_tls(&second) { failure } else { second })
            }
            outcome => outcome,
        }
    }
}

impl Server for Cluster {
    fn connect_to_log(&self, job: &JobContext) -> Result<Box<dyn Connection>> {
        let mut cluster = self.clone();
        cluster.account.parameters.push(("replication", "database".to_owned()));
        cluster.connect(job)
    }

    fn connect(&self, job: &JobContext) -> Result<Box<dyn Connection>> {
        let tls = Arc::new(self.tls.client_config()?);
        let mut failure = Error::new("no host is of the type that the job needs")
            .help("check the hosts and `targetServerType` in the URL");
        for read_only in self.read_only {
            for host in &self.hosts {
                match self.open_host(host, &tls, job) {
                    Ok(mut wire)
                        if read_only.is_none() || *read_only == Some(wire.is_read_only()?) =>
                    {
                        settings::apply(&mut wire, self.search_path.as_deref(), self.options)?;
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
