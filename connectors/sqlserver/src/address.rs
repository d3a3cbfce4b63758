//! SQL Server's URLs, `jdbc:sqlserver://host[\instance][:port][;key=value]...`, and logging in.

use std::time::Duration;

use datax_arrow_engine::{Error, JobContext, Result};
use datax_arrow_sql::connection::{Connection, Server};
use datax_arrow_sql::url::{Host, Url, without};
use tiberius::{AuthMethod, Client, Config, EncryptionLevel, SqlBrowser};
use tokio::net::TcpStream;
use tokio_util::compat::TokioAsyncWriteCompatExt;

use super::failure::failed;
use super::session::{Session, Tds};

const LOGGING_IN: Duration = Duration::from_secs(15);

pub(super) fn parse(text: &str) -> Result<Url> {
    let text = without(text.trim(), "jdbc:").unwrap_or(text.trim());
    let (start, properties) = text.split_once(';').unwrap_or((text, ""));
    let mut url = Url::parse(start)?;
    url.set_all(properties)?;
    let Host { mut name, mut port } = url.hosts.pop().unwrap_or(Host::parse("")?);
    name = url.property("serverName").map_or(name, str::to_owned);
    if let Some((host, instance)) = name.split_once('\\') {
        url.set("instanceName", instance.to_owned());
        name = host.to_owned();
    }
    if let Some(number) = url.property("portNumber").or(url.property("port")) {
        port = Host::parse(&format!("host:{number}"))?.port;
    }
    url.hosts = vec![Host { name, port }];
    if let Some(database) = url.property("databaseName").or(url.property("database")) {
        url.database = database.to_owned();
    }
    Ok(url)
}

pub(super) struct Instance(Config);

impl Instance {
    pub fn new(url: &Url) -> Result<Self> {
        if url.flag("integratedSecurity")? == Some(true)
            || url
                .property("authentication")
                .is_some_and(|it| !["SqlPassword", "NotSpecified"].contains(&it))
        {
            return Err(Error::new("only SQL Server's own logins are supported")
                .help("give a `username` and a `password`, or use the `rdbms` plugins with Microsoft's ODBC driver"));
        }
        let (mut config, Host { name, port }) = (Config::new(), &url.hosts[0]);
        config.host(name);
        // As in JDBC, a port spares asking the browser service for the instance's.
        match (port, url.property("instanceName")) {
            (Some(port), _) => config.port(*port),
            (None, Some(instance)) => config.instance_name(instance),
            (None, None) => {}
        }
        if !url.database.is_empty() {
            config.database(&url.database);
        }
        let (user, password) =
            (url.user.clone().unwrap_or_default(), url.password.clone().unwrap_or_default());
        config.authentication(AuthMethod::sql_server(user, password.expose()));
        config.application_name(url.property("applicationName").unwrap_or("datax-arrow"));
        config.readonly(
            url.property("applicationIntent").is_some_and(|it| it.eq_ignore_ascii_case("ReadOnly")),
        );
        config.command_timeout(None);
        config.packet_size(32_767);
        let level = encryption(url)?;
        config.encryption(level);
        if level == EncryptionLevel::Off || url.flag("trustServerCertificate")? == Some(true) {
            config.trust_cert();
        }
        url.property("hostNameInCertificate")
            .into_iter()
            .for_each(|name| config.hostname_in_certificate(name));
        Ok(Self(config))
    }
}

/// The default is that of DataX's driver, which encrypts only the login and checks no certificate.
fn encryption(url: &Url) -> Result<EncryptionLevel> {
    Ok(match url.property("encrypt").map(str::to_ascii_lowercase).as_deref() {
        Some("strict") => EncryptionLevel::Strict,
        Some("never") => EncryptionLevel::NotSupported,
        _ if url.flag("encrypt")? == Some(true) => EncryptionLevel::Required,
        _ => EncryptionLevel::Off,
    })
}

async fn log_in(config: Config) -> tiberius::Result<Tds> {
    let stream = TcpStream::connect_named(&config).await?;
    stream.set_nodelay(true)?;
    Client::connect(config, stream.compat_write()).await
}

impl Server for Instance {
    fn connect(&self, job: &JobContext) -> Result<Box<dyn Connection>> {
        datax_arrow_http::choose_cryptography();
        let login = async {
            match log_in(self.0.clone()).await {
                // Azure's gateway and a listener for replicas send the client on.
                Err(tiberius::error::Error::Routing { host, port }) => {
                    let mut config = self.0.clone();
                    config.host(host.split('\\').next().unwrap_or(&host));
                    config.port(port);
                    log_in(config).await
                }
                outcome => outcome,
            }
        };
        let client = job.block_on(async { tokio::time::timeout(LOGGING_IN, login).await })?;
        let client = client.map_err(|_| {
            Error::transient("the server did not answer in time").help("check the address")
        })?;
        Ok(Box::new(Session::new(client.map_err(failed)?, job)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_driver_gets_the_address_in_any_of_its_forms() {
        for (text, address, name) in [
            ("jdbc:sqlserver://db:3433;DatabaseName=shop", "db:3433", "db:3433/shop"),
            ("jdbc:sqlserver://db;database={a;b}}};", "db:1433", "db/a;b}"),
            (r"jdbc:sqlserver://db\sales;databaseName=shop", "db:1434", "db/shop"),
            ("mssql://me:pw@db:9/shop", "db:9", "db:9/shop"),
            ("jdbc:sqlserver://;serverName=db;portNumber=9", "db:9", "db:9/"),
        ] {
            let url = parse(text).unwrap();
            assert_eq!(
                (Instance::new(&url).unwrap().0.get_addr().as_str(), url.name().as_str()),
                (address, name)
            );
        }
    }

    #[test]
    fn the_login_and_the_encryption_are_read_too() {
        let url = parse("jdbc:sqlserver://db;user=me;password={p;w};encrypt=True").unwrap();
        assert_eq!(
            (url.user.as_deref(), url.password.as_ref().unwrap().expose()),
            (Some("me"), "p;w")
        );
        assert_eq!(encryption(&url).unwrap(), EncryptionLevel::Required);
        assert!(
            Instance::new(&parse("jdbc:sqlserver://db;integratedSecurity=true").unwrap()).is_err()
        );
        assert!(parse("jdbc:sqlserver://db:bad_port").is_err());
    }
}
