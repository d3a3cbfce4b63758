//! The handshake: TLS, and the proof of the password.

use datax_arrow_engine::{Error, JobContext, Result};
use datax_arrow_sql::socket::{Address, Socket};
use datax_arrow_sql::tls::TlsMode;
use datax_arrow_sql::url::Host;
use mysql_common::auth::plugins::{AuthProc, ChallengeResponsePlugin, Context};
use mysql_common::constants::CapabilityFlags as Capability;
use mysql_common::packets::{
    AuthPlugin, AuthSwitchRequest, HandshakePacket, HandshakeResponse, SslRequest,
};
use mysql_common::proto::MySerialize;

use super::client::{Client, parse};
use super::error::{ServerError, garbled};
use super::settings::Settings;
use super::wire::Wire;

const DEFAULT_PORT: u16 = 3306;
const LARGEST_PACKET: u32 = 1 << 30;
const UTF8MB4: u8 = 45;

const CAPABILITIES: Capability = Capability::CLIENT_PROTOCOL_41
    .union(Capability::CLIENT_LONG_PASSWORD)
    .union(Capability::CLIENT_LONG_FLAG)
    .union(Capability::CLIENT_TRANSACTIONS)
    .union(Capability::CLIENT_SECURE_CONNECTION)
    .union(Capability::CLIENT_MULTI_STATEMENTS)
    .union(Capability::CLIENT_MULTI_RESULTS)
    .union(Capability::CLIENT_PLUGIN_AUTH)
    .union(Capability::CLIENT_PLUGIN_AUTH_LENENC_CLIENT_DATA);

/// Logs in to the first host that lets us.
pub(super) fn connect(settings: &Settings, job: &JobContext) -> Result<Client> {
    let mut outcome = Err(Error::new("the URL names no host"));
    for host in &settings.url.hosts {
        let mode = if host.is_socket() { TlsMode::Disable } else { settings.tls_mode };
        outcome = log_in(settings, host, mode, job);
        if outcome.is_ok() {
            break;
        }
    }
    outcome
}

fn log_in(settings: &Settings, host: &Host, mode: TlsMode, job: &JobContext) -> Result<Client> {
    let address = match host.is_socket() {
        true => Address::Unix(host.name.clone()),
        false => Address::Tcp(host.name.clone(), host.port.unwrap_or(DEFAULT_PORT)),
    };
    let mut wire = Wire::new(Socket::open(&address, settings.connect_timeout, job)?);
    let greeting = wire.receive()?;
    if let Some(server_error) = ServerError::parse(greeting) {
        return Err(server_error.into());
    }
    let greeting = parse::<HandshakePacket<'_>>(greeting)?.into_owned();
    let offered = greeting.capabilities();
    let mut capabilities = CAPABILITIES & offered;
    capabilities.set(Capability::CLIENT_LOCAL_FILES, settings.may_load_data);
    capabilities.set(Capability::CLIENT_CONNECT_WITH_DB, !settings.url.database.is_empty());

    if mode > TlsMode::Disable && offered.contains(Capability::CLIENT_SSL) {
        capabilities |= Capability::CLIENT_SSL;
        wire.send(&serialized(&SslRequest::new(capabilities, LARGEST_PACKET, UTF8MB4)))?;
        if let Err(error) = wire.socket.start_tls(&settings.tls, &host.name) {
            job.check_cancelled()?;
            if mode > TlsMode::Prefer {
                return Err(error.at("TLS").help("check `sslMode` and `sslCa` in the URL"));
            }
            // Many builds of MySQL 5.7 offer nothing newer than TLS 1.1.
            drop(wire);
            return log_in(settings, host, TlsMode::Disable, job);
        }
    } else if mode > TlsMode::Prefer {
        return Err(Error::new("the server does not offer TLS, which the URL requires")
            .help("turn it on there, or write `sslMode=PREFERRED`"));
    }
    authenticate(&mut wire, &greeting, capabilities, settings)?;
    Ok(Client::new(wire))
}

fn authenticate(
    wire: &mut Wire,
    greeting: &HandshakePacket<'_>,
    capabilities: Capability,
    settings: &Settings,
) -> Result<()> {
    let url = &settings.url;
    let mut facts = Facts {
        password: url.password.as_ref().map_or("", |password| password.expose()),
        is_encrypted: wire.socket.is_encrypted(),
        nonce: greeting.nonce(),
    };
    // The server switches to the user's own method if it is another.
    let plugin = greeting.auth_plugin().filter(|plugin| *plugin == AuthPlugin::CachingSha2Password);
    let plugin = plugin.unwrap_or(AuthPlugin::MysqlNativePassword);
    let mut method = facts.method(&plugin)?;
    let response = HandshakeResponse::new(
        facts.answer(&mut method, &facts.nonce)?,
        // Only chooses utf8mb4, and proxies claim all sorts of versions.
        (5, 7, 0),
        url.user.as_deref().map(str::as_bytes),
        Some(url.database.as_bytes()).filter(|name| !name.is_empty()),
        capabilities.contains(Capability::CLIENT_PLUGIN_AUTH).then_some(plugin),
        capabilities,
        None,
        LARGEST_PACKET,
    );
    wire.send(&serialized(&response))?;
    loop {
        let answer = match wire.receive()? {
            [0x00, ..] => return Ok(()),
            [0x01, challenge @ ..] => facts.answer(&mut method, challenge)?,
            packet @ [0xFE, ..] => {
                let switch = parse::<AuthSwitchRequest<'_>>(packet)?;
                facts.nonce = switch.plugin_data().to_vec();
                method = facts.method(&switch.auth_plugin())?;
                facts.answer(&mut method, &facts.nonce)?
            }
            other => return Err(ServerError::parse(other).map_or_else(garbled, Error::from)),
        };
        match answer.as_deref() {
            Some([1 | 2]) if !facts.is_encrypted && !settings.may_fetch_public_key => {
                return Err(Error::new("without TLS this login needs the server's public key")
                    .help("allow TLS, or write `allowPublicKeyRetrieval=true` in the URL"));
            }
            Some(answer) => wire.send(answer)?,
            None => {}
        }
    }
}

/// What the methods of logging in go by.
struct Facts<'a> {
    password: &'a str,
    is_encrypted: bool,
    nonce: Vec<u8>,
}

impl Facts<'_> {
    fn method(&self, plugin: &AuthPlugin<'_>) -> Result<AuthProc> {
        use AuthPlugin::*;
        let name = String::from_utf8_lossy(plugin.as_bytes());
        let refused = Error::new(format!("the server asks for a login by {name}"));
        match plugin {
            MysqlClearPassword if !self.is_encrypted => {
                Err(refused.help("that shows the password, so it needs TLS"))
            }
            MysqlNativePassword | CachingSha2Password | Sha256Password | MysqlClearPassword => {
                plugin.init().map_err(Error::new)
            }
            _ => Err(refused.help("give the user caching_sha2_password or mysql_native_password")),
        }
    }

    fn answer(&self, method: &mut AuthProc, challenge: &[u8]) -> Result<Option<Vec<u8>>> {
        let response =
            method.run(self, challenge).map_err(|error| Error::new(error).at("login"))?;
        Ok(response.data().map(<[u8]>::to_vec))
    }
}

impl Context for &Facts<'_> {
    fn pass(&self) -> &[u8] {
        self.password.as_bytes()
    }

    fn is_ipc_transport(&self) -> bool {
        false
    }

    fn is_tls_transport(&self) -> bool {
        self.is_encrypted
    }

    fn scramble(&self) -> &[u8] {
        &self.nonce
    }

    fn server_key_pem(&self) -> Option<&[u8]> {
        None
    }
}

fn serialized(packet: &impl MySerialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    packet.serialize(&mut bytes);
    bytes
}
