//! TLS for database connections, with as much verification as the URL asks for.

use std::path::Path;
use std::sync::Arc;

use datax_arrow_engine::{Error, Result};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{
    WebPkiSupportedAlgorithms, ring, verify_tls12_signature, verify_tls13_signature,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};

/// The modes of libpq's `sslmode` and MySQL's `sslMode`, from the weakest to the strictest.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum TlsMode {
    Disable,
    /// Encrypts if the server can.
    Prefer,
    Require,
    /// Also checks who signed the server's certificate.
    VerifyChain,
    /// Also checks that it names the host.
    VerifyHost,
}

impl TlsMode {
    pub fn parse(text: &str) -> Result<Self> {
        Ok(match text.to_ascii_lowercase().replace('_', "-").as_str() {
            "disable" | "disabled" => Self::Disable,
            "allow" | "prefer" | "preferred" => Self::Prefer,
            "require" | "required" | "trust" => Self::Require,
            "verify-ca" => Self::VerifyChain,
            "verify-full" | "verify-identity" => Self::VerifyHost,
            _ => {
                let error = Error::new(format!("there is no TLS mode `{text}`"));
                return Err(error.help("use disable, prefer, require, verify-ca or verify-full"));
            }
        })
    }
}

/// What a URL says about TLS. The files are PEM.
#[derive(Clone, Debug)]
pub struct Tls {
    pub mode: TlsMode,
    /// The authorities to trust, instead of the system's.
    pub root_certificate: Option<String>,
    /// The files of the client's certificate and of its key.
    pub identity: Option<(String, String)>,
}

impl Tls {
    pub fn client_config(&self) -> Result<ClientConfig> {
        #[expect(deprecated, reason = "the other provider takes minutes to compile")]
        let provider = Arc::new(ring::default_provider());
        let verifier = Verifier {
            roots: (self.mode >= TlsMode::VerifyChain).then(|| self.roots()).transpose()?,
            checks_host: self.mode == TlsMode::VerifyHost,
            algorithms: provider.signature_verification_algorithms,
        };
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(Error::new)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let Some((certificate, key)) = &self.identity else {
            return Ok(builder.with_no_client_auth());
        };
        let private = PrivateKeyDer::from_pem_file(key).map_err(|error| unreadable(key, error))?;
        builder
            .with_client_auth_cert(certificates(certificate)?, private)
            .map_err(|error| unreadable(key, error))
    }

    fn roots(&self) -> Result<RootCertStore> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(match self.root_certificate.as_deref() {
            None | Some("system") => rustls_native_certs::load_native_certs().certs,
            Some(file) => certificates(file)?,
        });
        match roots.is_empty() {
            true => Err(Error::new("there is no certificate authority to verify the server by")
                .help(
                    "name a PEM file in the URL: `sslrootcert` for PostgreSQL, `sslCa` for MySQL",
                )),
            false => Ok(roots),
        }
    }
}

fn certificates(file: &str) -> Result<Vec<CertificateDer<'static>>> {
    let all = CertificateDer::pem_file_iter(Path::new(file)).and_then(Iterator::collect);
    all.map_err(|error| unreadable(file, error))
}

fn unreadable(file: &str, cause: impl std::fmt::Display) -> Error {
    Error::new(format!("cannot use {file} for TLS: {cause}"))
        .help("give a PEM file; Java key stores are not read")
}

/// rustls's own verifier has no way to check less than everything.
#[derive(Debug)]
struct Verifier {
    roots: Option<RootCertStore>,
    checks_host: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

type Checked<T> = Result<T, rustls::Error>;

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Checked<ServerCertVerified> {
        if let Some(roots) = &self.roots {
            let parsed = ParsedCertificate::try_from(certificate)?;
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                roots,
                intermediates,
                now,
                self.algorithms.all,
            )?;
            if self.checks_host {
                verify_server_name(&parsed, host)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Checked<HandshakeSignatureValid> {
        match self.roots {
            Some(_) => verify_tls12_signature(message, certificate, signature, &self.algorithms),
            // Any key will do, and servers often make themselves a certificate too old to parse.
            None => Ok(HandshakeSignatureValid::assertion()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Checked<HandshakeSignatureValid> {
        match self.roots {
            Some(_) => verify_tls13_signature(message, certificate, signature, &self.algorithms),
            None => Ok(HandshakeSignatureValid::assertion()),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
