//! Job files: from text to typed settings, with every value traceable to its line.

mod de;
mod node;
mod place;
pub(crate) mod settings;
mod size;
mod syntax;
mod text_or;
mod variables;
mod yaml;

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use node::Node;
pub(crate) use place::Place;
pub use size::ByteSize;
pub use text_or::TextOr;
pub use variables::Variables;

use crate::warnings::Warnings;
use crate::{Error, Result, secret};

const MAX_JOB_BYTES: usize = 16 << 20;
const DEFAULTS: &str = include_str!("../../../conf/core.json");

/// A job file, with its variables replaced and the defaults filled in.
#[derive(Clone)]
pub struct Job(Arc<Document>);

struct Document {
    /// None for a job that a program has built, which has no lines to point at.
    name: Option<String>,
    root: Node,
    /// Without the defaults, which may change from one release to the next.
    own: Node,
    warnings: Arc<Warnings>,
}

impl Job {
    /// Reads a job file: YAML if its name ends in `.yaml` or `.yml`, and else JSON.
    pub fn from_file(path: &Path, variables: &Variables) -> Result<Self> {
        let name = path.display().to_string();
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_JOB_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(|error| {
                Error::new(format!("cannot read the job file {name}: {error}"))
                    .help("give the path of a job file; `datax-arrow template` writes one")
            })?;
        if bytes.len() > MAX_JOB_BYTES {
            return Err(too_large().at(name));
        }
        let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
        if malformed {
            let line = text.split('\u{fffd}').next().unwrap_or_default().split('\n').count();
            let error = Error::new("the job file is not UTF-8").help("save it as UTF-8");
            return Err(error.at(format!("{name}:{line}")));
        }
        Self::parse(&name, &text, variables)
    }

    /// Parses the text of a job. Errors call it `name`, whose ending also picks YAML or JSON.
    pub fn parse(name: &str, text: &str, variables: &Variables) -> Result<Self> {
        let text = variables.substitute(text).map_err(|error| error.at(name))?;
        let is_yaml = [".yaml", ".yml"].iter().any(|end| name.to_lowercase().ends_with(end));
        let root = if is_yaml { yaml::parse(name, &text)? } else { syntax::parse(name, &text)? };
        let job = Self::new(Some(name), root)?;
        job.warn_of_unset(name, variables);
        Ok(job)
    }

    /// A job that a program has built, in which `$` means nothing.
    pub fn from_json(json: &serde_json::Value) -> Result<Self> {
        Self::new(None, syntax::parse("job", &json.to_string())?)
    }

    fn new(name: Option<&str>, mut root: Node) -> Result<Self> {
        root.walk(false, &mut |_, text, is_secret| {
            if is_secret {
                secret::remember(text);
            }
        });
        let own = root.clone();
        root.fill_from(&syntax::parse("core.json", DEFAULTS)?);
        Ok(Self(Arc::new(Document {
            name: name.map(str::to_owned),
            root,
            own,
            warnings: Arc::default(),
        })))
    }

    fn warn_of_unset(&self, name: &str, variables: &Variables) {
        self.0.root.walk(false, &mut |node, text, is_secret| {
            // What follows a `$` in a password is part of it, unless it is all there is.
            let shown = match is_secret {
                true if text.starts_with("${") && text.ends_with('}') => text.into(),
                true => "".into(),
                false => secret::mask_urls(text),
            };
            for unset in variables.unset_in(&shown) {
                let warning = format!(
                    "{name}:{}: the variable `{unset}` has no value and stays as written; \
                     set it with `-D {unset}=...`",
                    node.line
                );
                self.0.warnings.add(warning, 1);
            }
        });
    }

    /// The job as strict JSON, with its defaults, and with its secrets masked.
    pub fn to_masked_json(&self) -> serde_json::Value {
        self.0.root.to_masked_json()
    }

    pub(crate) fn to_own_masked_json(&self) -> serde_json::Value {
        self.0.own.to_masked_json()
    }

    pub(crate) fn place(&self, path: impl Into<String>) -> Place {
        Place { document: self.0.clone(), path: path.into() }
    }

    pub(crate) fn warnings(&self) -> &Arc<Warnings> {
        &self.0.warnings
    }
}

fn too_large() -> Error {
    Error::new(format!("the job is larger than {}", ByteSize(MAX_JOB_BYTES as u64)))
        .help("check that this is a job file, and not its data")
}
