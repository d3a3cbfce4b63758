//! DataX's two ciphers for the values in a job, with the keys of `.secret.properties`.

use std::fs::File;
use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use datax_arrow_engine::{Error, Result};
use ecb::cipher::block_padding::Pkcs7;
use ecb::cipher::{BlockModeDecrypt, KeyInit};
use rsa::pkcs8::DecodePrivateKey;
use rsa::{Pkcs1v15Encrypt, PrivateKey};

/// The plain text of `encrypted`, under the key that `file` has for `version`.
pub fn decrypt(file: &Path, version: &str, encrypted: &str) -> Result<String> {
    let name = file.display();
    let unreadable = |cause: &dyn std::fmt::Display| {
        Error::new(format!("cannot read the keys in {name}: {cause}"))
            .help("copy that file from DataX's home")
    };
    let file = File::open(file).map_err(|error| unreadable(&error))?;
    let properties =
        java_properties::read(file).map_err(|_| unreadable(&"it is no properties file"))?;
    let key_for = |version_key: &str, key: &str| {
        let of_age = |age: &&str| {
            let property = |key| properties.get(&format!("{age}.{key}"));
            property(version_key).filter(|own| *own == version).and(property(key))
        };
        ["current", "last"].iter().find_map(of_age)
    };
    let encrypted = from_base64(encrypted).ok_or_else(|| {
        Error::new("it is not Base64").help("leave out the `*` for a plain value")
    })?;
    let plain = match (
        key_for("keyVersion", "privateKey"),
        key_for("service.username", "service.password"),
    ) {
        (Some(key), _) => {
            let key = from_base64(key).and_then(|der| PrivateKey::from_pkcs8_der(&der).ok());
            let key =
                key.ok_or_else(|| unreadable(&"`privateKey` is not an RSA key in PKCS #8"))?;
            key.decrypt(Pkcs1v15Encrypt, &encrypted).ok()
        }
        (_, Some(password)) => triple_des(password, encrypted),
        _ => {
            return Err(Error::new(format!("{name} has no key of the version `{version}`")).help(
                "set `job.setting.keyVersion` to a `keyVersion` or `service.username` there",
            ));
        }
    };
    plain.and_then(|bytes| String::from_utf8(bytes).ok()).ok_or_else(|| {
        Error::new(format!("it was not encrypted with the key `{version}`"))
            .help("check `job.setting.keyVersion`")
    })
}

fn triple_des(password: &str, mut data: Vec<u8>) -> Option<Vec<u8>> {
    let mut key = [b'0'; 24];
    key.iter_mut().zip(password.bytes()).for_each(|(place, byte)| *place = byte);
    let cipher = ecb::Decryptor::<des::TdesEde3>::new(&key.into());
    cipher.decrypt_padded::<Pkcs7>(&mut data).ok().map(<[u8]>::to_vec)
}

/// Java's encoder breaks its lines.
fn from_base64(text: &str) -> Option<Vec<u8>> {
    BASE64_STANDARD_NO_PAD.decode(text.replace(|c: char| c.is_whitespace() || c == '=', "")).ok()
}
