//! DataX's encrypted values, whose keys start with `*`. The caller has the ciphers.

use super::node::{Node, Value};
use super::{Document, Job};
use crate::secret::{is_encrypted_key, remember};
use crate::{Error, Result};

impl Job {
    /// Replaces each encrypted value by what `decrypt` makes of `job.setting.keyVersion` and of its
    /// Base64. As in DataX, a job without that key has none.
    #[doc(hidden)]
    pub fn decrypted(self, decrypt: impl Fn(&str, &str) -> Result<String>) -> Result<Self> {
        let version: Option<String> =
            self.place("job.setting").parse_again::<Setting>()?.key_version;
        let Some(version) = version.filter(|version| !version.trim().is_empty()) else {
            return Ok(self);
        };
        let mut document = Document::clone(&self.0);
        document.root.edit("", &mut |path, node: &mut Node| {
            let Value::Object(members) = &mut node.value else { return Ok(()) };
            let encrypted = members.keys().filter(|key| is_encrypted_key(key));
            for key in Vec::from_iter(encrypted.cloned()) {
                let Node { line, value: Value::Text(cipher) } = &members[&key] else { continue };
                let blame = |error: Error| self.place(path).join(&key).blame(error);
                let (line, plain) = (*line, decrypt(&version, cipher).map_err(blame)?);
                remember(&plain);
                members.shift_remove(&key);
                members.insert(key[1..].to_owned(), Node { line, value: Value::Text(plain) });
            }
            Ok(())
        })?;
        Ok(Self(document.into()))
    }
}

#[derive(serde::Deserialize)]
#[serde(rename_all = "camelCase")]
struct Setting {
    key_version: Option<String>,
}
