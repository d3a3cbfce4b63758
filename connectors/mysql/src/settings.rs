//! What a URL says, under the names of Connector/J and of the `mysql` client.
//!
//! Other properties tune a Java driver, and are passed over.

use std::sync::Arc;
use std::time::Duration;

use datax_arrow_engine::convert::Zone;
use datax_arrow_engine::{Error, Result};
use datax_arrow_sql::connection::ServerOptions;
use datax_arrow_sql::tls::{Tls, TlsMode};
use datax_arrow_sql::url::Url;
use rustls::ClientConfig;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Settings {
    pub url: Url,
    pub options: ServerOptions,
    pub tls_mode: TlsMode,
    pub tls: Arc<ClientConfig>,
    /// For each host, up to the end of the login.
    pub connect_timeout: Duration,
    pub may_fetch_public_key: bool,
    pub may_load_data: bool,
    /// The session's zone, as MySQL names it, if it is not to be the server's.
    pub zone: Option<String>,
}

impl Settings {
    pub fn new(url: Url, options: ServerOptions) -> Result<Self> {
        let tls = tls(&url)?;
        Ok(Self {
            options,
            tls_mode: tls.mode,
            tls: Arc::new(tls.client_config()?),
            connect_timeout: timeout(&url, "connectTimeout")?.unwrap_or(CONNECT_TIMEOUT),
            may_fetch_public_key: url.flag("allowPublicKeyRetrieval")? != Some(false),
            may_load_data: url.flag("allowLoadLocalInfile")? != Some(false)
                && options.writes
                && !options.compatible_only,
            zone: forced_zone(&url)?,
            url,
        })
    }
}

fn tls(url: &Url) -> Result<Tls> {
    let property = |name: &str| {
        let spellings = ["", "-", "_"].map(|gap| format!("ssl{gap}{name}"));
        spellings.iter().find_map(|spelling| url.property(spelling)).map(str::to_owned)
    };
    let root_certificate = property("ca").or(url.property("serverSslCert").map(str::to_owned));
    let verifies = url.flag("verifyServerCertificate")?.unwrap_or(root_certificate.is_some());
    let mode = match property("mode") {
        Some(mode) => TlsMode::parse(&mode)?,
        None if url.flag("useSSL")?.or(url.flag("ssl")?) == Some(false) => TlsMode::Disable,
        None if url.flag("ssl-verify-server-cert")? == Some(true) => TlsMode::VerifyHost,
        None if verifies => TlsMode::VerifyChain,
        None if url.flag("requireSSL")?.or(url.flag("ssl")?) == Some(true) => TlsMode::Require,
        None => TlsMode::Prefer,
    };
    Ok(Tls { mode, root_certificate, identity: property("cert").zip(property("key")) })
}

/// In milliseconds, where 0 is the same as unset.
fn timeout(url: &Url, name: &str) -> Result<Option<Duration>> {
    let millis = url.property(name).map_or(Ok(0), str::parse::<u32>).map_err(|_| {
        Error::new(format!("`{name}` in the URL is not a number")).help("give it in milliseconds")
    })?;
    Ok((millis > 0).then(|| Duration::from_millis(millis.into())))
}

/// By itself the property only tells a Java driver which zone to assume, and we ask the server.
fn forced_zone(url: &Url) -> Result<Option<String>> {
    let name = url.property("connectionTimeZone").or(url.property("serverTimezone"));
    let zone = match name.filter(|name| !name.eq_ignore_ascii_case("SERVER")) {
        Some(name) if url.flag("forceConnectionTimeZoneToSession")? == Some(true) => {
            name.parse::<Zone>()?.to_string()
        }
        _ => return Ok(None),
    };
    Ok(Some(if zone == "UTC" { "+00:00" } else { zone.trim_start_matches("GMT") }.to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn url(properties: &str) -> Url {
        Url::parse(&format!("jdbc:mysql://db/shop?{properties}")).unwrap()
    }

    #[test]
    fn old_and_new_properties_choose_the_tls_mode() {
        for (properties, mode) in [
            ("useUnicode=true", TlsMode::Prefer),
            ("useSSL=false&verifyServerCertificate=true", TlsMode::Disable),
            ("useSSL=true&requireSSL=true", TlsMode::Require),
            ("useSSL=true&verifyServerCertificate=true", TlsMode::VerifyChain),
            ("ssl-ca=ca.pem", TlsMode::VerifyChain),
            ("useSSL=false&sslMode=VERIFY_IDENTITY", TlsMode::VerifyHost),
        ] {
            assert_eq!(tls(&url(properties)).unwrap().mode, mode, "{properties}");
        }
    }

    #[test]
    fn the_zone_reaches_the_session_only_when_forced() {
        assert_eq!(forced_zone(&url("serverTimezone=GMT%2B8")).unwrap(), None);
        let forced = url("serverTimezone=GMT%2B8&forceConnectionTimeZoneToSession=true");
        assert_eq!(forced_zone(&forced).unwrap().unwrap(), "+08:00");
    }
}
