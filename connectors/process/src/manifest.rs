//! `plugin.json`: what a plugin's folder says of its program.

use std::fs;
use std::path::{Path, PathBuf};

use datax_arrow_engine::{Error, Guarantee, Result, Role, suggest};
use serde::Deserialize;
use serde_json::Value as Json;

pub(crate) const PROTOCOL: u64 = 1;
const FILE: &str = "plugin.json";

#[derive(Deserialize)]
pub(crate) struct Manifest {
    #[serde(skip)]
    pub name: String,
    #[serde(default)]
    pub description: String,
    /// The program, then its arguments.
    pub command: Vec<PathBuf>,
    #[serde(skip)]
    pub environment: Vec<(&'static str, String)>,
    /// The optional steps that it takes.
    #[serde(default)]
    pub steps: Vec<String>,
    #[serde(default = "weakest")]
    pub guarantee: Guarantee,
    /// The seconds for which it may be silent.
    #[serde(default = "ten_minutes")]
    pub timeout: u32,
    /// The JSON Schema of its `parameter`.
    pub parameters: Option<Json>,
}

fn weakest() -> Guarantee {
    Guarantee::AppendOnly
}

fn ten_minutes() -> u32 {
    600
}

impl Manifest {
    /// Those of one role, each with the name of its folder.
    pub fn find_all(plugins: &Path, role: Role) -> Vec<(String, Result<Self>)> {
        let folders = fs::read_dir(plugins.join(role.to_string())).into_iter().flatten().flatten();
        let read = |folder: fs::DirEntry| {
            let (name, path) = (folder.file_name().into_string().ok()?, folder.path().join(FILE));
            let manifest = Self::read(path.is_file().then_some(&path)?, &name, role).transpose()?;
            Some((name, manifest.map_err(|error| error.at(path.display()))))
        };
        folders.filter_map(read).collect()
    }

    pub fn takes(&self, step: &str) -> bool {
        self.steps.iter().any(|own| own == step)
    }

    /// `None` for a Java plugin.
    fn read(path: &Path, name: &str, role: Role) -> Result<Option<Self>> {
        let content = fs::read(path)?;
        let text = String::from_utf8_lossy(&content);
        // Some of DataX's own are not strict JSON.
        if text.contains("\"class\"") && !text.contains("\"command\"") {
            return Ok(None);
        }
        let malformed = |error| Error::new(error).help("docs/plugins.md lists its keys");
        let json: Json =
            serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(malformed)?;
        if json["protocol"] != PROTOCOL {
            let cause = format!(
                "its `protocol` is {}, and this release speaks {PROTOCOL}",
                json["protocol"]
            );
            return Err(Error::new(cause).help("use a plugin and a release that agree"));
        }
        let mut manifest =
            Self { name: name.to_owned(), ..Self::deserialize(json).map_err(malformed)? };
        manifest.check(role)?;
        // The program runs in the job's folder, where its own files are not.
        let folder = std::path::absolute(path.with_file_name(""))?;
        for word in manifest.command.iter_mut().filter(|word| folder.join(word).is_file()) {
            *word = folder.join(&word);
        }
        Ok(Some(manifest))
    }

    fn check(&self, role: Role) -> Result<()> {
        if self.command.is_empty() {
            return Err(Error::new("`command` is empty").help(r#"write ["program", "argument"]"#));
        }
        let known: &[&str] = match role {
            Role::Reader => &["schema", "split", "read", "post"],
            Role::Writer => &["init", "prepare", "write", "commit", "withdraw", "abort", "post"],
            _ => &["handle"],
        };
        if let Some(step) = self.steps.iter().find(|step| !known.contains(&step.as_str())) {
            let error = Error::new(format!("a {role} has no step `{step}`"));
            return Err(error.help(suggest(step, known.iter().copied())));
        }
        if self.guarantee == Guarantee::Staged && !(self.takes("commit") && self.takes("abort")) {
            return Err(Error::new("a staged writer needs the steps `commit` and `abort`")
                .help("list them in `steps`"));
        }
        Ok(())
    }
}
