//! The profile that AWS's own tools would use, from `~/.aws/credentials` and `~/.aws/config`.

use std::collections::HashMap;

use datax_arrow_engine::{Error, Result};
use ini::Ini;

use super::clients::Environment;

/// The settings of a profile, by their names in lower case.
#[derive(Default)]
pub(super) struct Profile {
    name: String,
    settings: HashMap<String, String>,
}

/// An id, a secret and a token.
type Keys = (String, Option<String>, Option<String>);

impl Profile {
    pub fn find(environment: Environment<'_>) -> Result<Self> {
        let chosen = environment("AWS_PROFILE").or_else(|| environment("AWS_DEFAULT_PROFILE"));
        let name = chosen.clone().unwrap_or("default".to_owned());
        let (mut settings, mut is_found) = (HashMap::new(), false);
        for (variable, usual) in
            [("AWS_CONFIG_FILE", "config"), ("AWS_SHARED_CREDENTIALS_FILE", "credentials")]
        {
            let path = environment(variable)
                .or_else(|| Some(format!("{}/.aws/{usual}", environment("HOME")?)));
            let file =
                path.and_then(|path| Ini::load_from_file_noescape(path).ok()).unwrap_or_default();
            for section in [name.clone(), format!("profile {name}")]
                .into_iter()
                .filter_map(|it| file.section(Some(it)))
            {
                settings.extend(
                    section.iter().map(|(key, value)| (key.to_lowercase(), value.to_owned())),
                );
                is_found = true;
            }
        }
        if chosen.is_some() && !is_found {
            return Err(Error::new(format!("there is no AWS profile `{name}`"))
                .help("check AWS_PROFILE, and ~/.aws/credentials and ~/.aws/config"));
        }
        Ok(Self { name, settings })
    }

    pub fn get(&self, key: &str) -> Option<String> {
        self.settings.get(key).filter(|value| !value.is_empty()).cloned()
    }

    /// Fails where they come from a step that we do not take.
    pub fn keys(&self) -> Result<Option<Keys>> {
        let ways = [
            "source_profile",
            "credential_source",
            "sso_session",
            "sso_start_url",
            "credential_process",
        ];
        if let Some(way) = ways.iter().find(|way| self.get(way).is_some()) {
            return Err(Error::new(format!(
                "the AWS profile `{}` logs in by `{way}`, which is not supported",
                self.name
            ))
            .help("run `eval $(aws configure export-credentials --format env)` first"));
        }
        let id = self.get("aws_access_key_id");
        Ok(id.map(|id| (id, self.get("aws_secret_access_key"), self.get("aws_session_token"))))
    }
}
