//! Job files: from text to typed settings, with every value traceable to its line.

mod de;
mod encrypted;
mod node;
mod place;
mod references;
pub(crate) mod settings;
mod size;
mod stored;
mod syntax;
mod text_or;
mod unknown_keys;
mod variables;
mod yaml;

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use node::{Node, Value};
pub(crate) use place::Place;
pub use size::ByteSize;
pub(crate) use stored::StoredJob;
pub use text_or::TextOr;
use variables::Unset;
pub use variables::Variables;

use crate::convert::ColumnSettings;
use crate::warnings::Warnings;
use crate::{Error, Result, secret};

const MAX_JOB_BYTES: usize = 16 << 20;

static DEFAULTS: LazyLock<Node> = LazyLock::new(|| {
    syntax::parse("core.json", include_str!("../../../conf/core.json")).expect("the file is valid")
});

/// A job file, with its variables replaced and the defaults filled in.
#[derive(Clone)]
pub struct Job(Arc<Document>);

#[derive(Clone)]
struct Document {
    /// None for a job that a program has built, which has no lines to point at.
    name: Option<String>,
    root: Node,
    /// Without the defaults, which may change from one release to the next.
    own: Node,
    /// What journals know it by, if not by `own`.
    known_as: Option<Node>,
    /// With its references and its encrypted values as they were, and the user's own defaults.
    written: Node,
    has_references: bool,
    strictness: Strictness,
    secret_variables: Vec<String>,
    unset_variables: Vec<Unset>,
    /// The text that it was parsed from, and the values that were put in.
    template: Option<Arc<(String, Variables)>>,
    warnings: Arc<Warnings>,
}

/// What is an error in a job, and not only a warning. Each level adds to the one before.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Strictness {
    /// Nothing: the job is a plan's, and has been accepted already.
    Stored,
    /// A near miss of a key that changes the result.
    Inspected,
    /// Such a key in the wrong object, and a variable without a value.
    Run,
    /// Any unknown key of a plugin.
    Strict,
}

impl Job {
    /// Reads a job file: YAML if its name ends in `.yaml` or `.yml`, and else JSON.
    pub fn from_file(path: &Path, variables: &Variables) -> Result<Self> {
        let name = path.display().to_string();
        let file = File::open(path).map_err(|error| unreadable(&name, &error))?;
        Self::from_reader(&name, file, variables)
    }

    /// The same from anywhere else, such as standard input. Errors call it `name`.
    pub fn from_reader(name: &str, reader: impl Read, variables: &Variables) -> Result<Self> {
        Self::parse(name, &read_text(name, reader)?, variables)
    }

    /// Parses the text of a job. Errors call it `name`, whose ending also picks YAML or JSON.
    pub fn parse(name: &str, text: &str, variables: &Variables) -> Result<Self> {
        let template = Some(Arc::new((text.to_owned(), variables.clone())));
        let (text, left) = variables.substitute(text).map_err(|error| error.at(name))?;
        let is_yaml = [".yaml", ".yml"].iter().any(|end| name.to_lowercase().ends_with(end));
        let root = if is_yaml { yaml::parse(name, &text)? } else { syntax::parse(name, &text)? };
        let unset_variables = variables.unset_in(&root, &left);
        let job = Self::new(Some(name), root, true, variables.secrets())?;
        Ok(Self(Document { unset_variables, template, ..Arc::unwrap_or_clone(job.0) }.into()))
    }

    /// A job that a program has built, in which `$` means nothing.
    pub fn from_json(json: &serde_json::Value) -> Result<Self> {
        Self::new(None, syntax::parse("job", &json.to_string())?, false, Vec::new())
    }

    /// Makes every unknown key of a plugin an error, for a job that was not written for DataX.
    #[must_use]
    #[doc(hidden)]
    pub fn with_strict_parameters(self) -> Self {
        self.with_strictness(Strictness::Strict)
    }

    /// For a job that will not be run. A variable without a value, or a key in the wrong object, is
    /// then only a warning.
    #[must_use]
    #[doc(hidden)]
    pub fn only_inspected(self) -> Self {
        self.with_strictness(Strictness::Inspected)
    }

    /// Has journals know it by the text of `other`.
    #[must_use]
    #[doc(hidden)]
    pub fn known_as(self, other: &Self) -> Self {
        let known_as = Some(other.0.own.clone());
        Self(Document { known_as, ..Arc::unwrap_or_clone(self.0) }.into())
    }

    fn with_strictness(self, strictness: Strictness) -> Self {
        Self(Document { strictness, ..Arc::unwrap_or_clone(self.0) }.into())
    }

    /// Takes what the job does not set from the `common` and `core` of a `core.json`.
    pub fn with_defaults(self, path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let file = File::open(path).map_err(|error| unreadable(&name, &error))?;
        let mut defaults = syntax::parse(&name, &read_text(&name, file)?)?;
        match &mut defaults.value {
            Value::Object(members) => members.retain(|key, _| key == "common" || key == "core"),
            _ => {
                return Err(Error::new("it holds no JSON object")
                    .at(name)
                    .help("mend or remove it"));
            }
        }
        // Checked by itself, so that a fault is blamed on its own file.
        settings::check_defaults(&Self::new(Some(&name), defaults.clone(), false, Vec::new())?)?;
        remove_stock_formats(&mut defaults);
        let mut document = Document::clone(&self.0);
        document.written.fill_from(&defaults);
        document.root.clone_from(&document.own);
        [&defaults, &DEFAULTS].into_iter().for_each(|more| document.root.fill_from(more));
        Ok(Self(document.into()))
    }

    fn new(
        name: Option<&str>,
        written: Node,
        has_references: bool,
        secret_variables: Vec<String>,
    ) -> Result<Self> {
        let (mut own, mut inserted) = (written.clone(), 0);
        own.edit("", &mut |path, Node { line, value }| match value {
            Value::Text(text) if has_references && references::has_reference(text) => {
                let place = name.map_or(path.to_owned(), |name| format!("{name}:{line}: {path}"));
                *text = references::resolve(text).map_err(|error| error.at(&place))?;
                inserted += text.len();
                if inserted > MAX_JOB_BYTES { Err(too_large().at(place)) } else { Ok(()) }
            }
            _ => Ok(()),
        })?;
        own.walk("", &mut |_, key, text| match secret::is_secret_key(key) {
            true => secret::remember(text),
            false => secret::remember_passwords_in(text),
        });
        let mut root = own.clone();
        root.fill_from(&DEFAULTS);
        Ok(Self(Arc::new(Document {
            name: name.map(str::to_owned),
            root,
            own,
            known_as: None,
            written,
            has_references,
            strictness: Strictness::Run,
            secret_variables,
            unset_variables: Vec::new(),
            template: None,
            warnings: Arc::default(),
        })))
    }

    /// Fails if a variable has no value.
    pub(crate) fn check_variables(&self) -> Result<()> {
        let file = self.0.name.as_deref().unwrap_or_default();
        for Unset { name, line, may_be_text } in &self.0.unset_variables {
            let cause = format!("{file}:{line}: the variable `{name}` has no value");
            if self.0.strictness >= Strictness::Run && !may_be_text {
                return Err(Error::new(cause).help(format!(
                    "set it with `-D {name}=...`; if it is no variable, write its `$` as `\\u0024`"
                )));
            }
            let warning = format!("{cause} and stays as written; set it with `-D {name}=...`");
            self.0.warnings.add(&warning, 1);
        }
        Ok(())
    }

    /// The name and the value of each variable that its text may use.
    pub(crate) fn variables(&self) -> Vec<(&str, &str)> {
        let Some((text, variables)) = self.0.template.as_deref() else { return Vec::new() };
        variables.named_in(text)
    }

    /// The same job, in which the variables with these `names` stay as they are written.
    pub(crate) fn without_variables(&self, names: &[&str]) -> Option<Self> {
        let (text, variables) = self.0.template.as_deref()?;
        let job = Self::parse(self.0.name.as_deref()?, text, &variables.without(names)).ok()?;
        Some(job.muted())
    }

    /// The same job, whose warnings nobody hears.
    pub(crate) fn muted(&self) -> Self {
        let warnings = Arc::new(Warnings::muted());
        Self(
            Document { warnings, strictness: Strictness::Stored, ..Document::clone(&self.0) }
                .into(),
        )
    }

    /// The job as strict JSON, with its defaults, and with its secrets masked.
    pub fn to_masked_json(&self) -> serde_json::Value {
        let mut job = self.0.written.clone();
        job.fill_from(&DEFAULTS);
        job.to_masked_json()
    }

    pub(crate) fn to_own_masked_json(&self) -> serde_json::Value {
        self.0.known_as.as_ref().unwrap_or(&self.0.own).to_masked_json()
    }

    /// What stands at `path`, read as leniently as a plugin's parameters are.
    #[doc(hidden)]
    pub fn part<T: serde::de::DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.place(path).parse_again()
    }

    pub(crate) fn place(&self, path: impl Into<String>) -> Place {
        Place { document: self.0.clone(), path: path.into() }
    }

    pub(crate) fn warnings(&self) -> &Arc<Warnings> {
        &self.0.warnings
    }
}

/// DataX ships its `core.json` with these formats, so there they are not the user's choice.
fn remove_stock_formats(defaults: &mut Node) {
    let column = defaults.at_mut(&["common".into(), "column".into()]);
    let Some(Node { value: Value::Object(settings), .. }) = column else { return };
    let stock = ColumnSettings::default();
    settings.retain(|key, value| match key.as_str() {
        "datetimeFormat" => value.scalar() != Some(&stock.datetime_format),
        "timeFormat" => value.scalar() != Some(&stock.time_format),
        _ => true,
    });
}

impl AsRef<Self> for Job {
    fn as_ref(&self) -> &Self {
        self
    }
}

fn read_text(name: &str, reader: impl Read) -> Result<String> {
    let mut bytes = Vec::new();
    let read = reader.take(MAX_JOB_BYTES as u64 + 1).read_to_end(&mut bytes);
    if read.map_err(|error| unreadable(name, &error))? > MAX_JOB_BYTES {
        return Err(too_large().at(name));
    }
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed {
        let line = text.split('\u{fffd}').next().unwrap_or_default().split('\n').count();
        let error = Error::new("the job file is not UTF-8").help("save it as UTF-8");
        return Err(error.at(format!("{name}:{line}")));
    }
    Ok(text.into_owned())
}

fn unreadable(name: &str, error: &std::io::Error) -> Error {
    Error::new(format!("cannot read the job file {name}: {error}"))
        .help("give the path of a job file; `datax-arrow template` writes one")
}

fn too_large() -> Error {
    Error::new(format!("the job is larger than {}", ByteSize(MAX_JOB_BYTES as u64)))
        .help("check that this is a job file, and not its data")
}
