//! The plugins that a program knows, by name.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use schemars::Schema;
use schemars::generate::SchemaSettings;

use super::erased::{AnyHandler, AnyReader, AnyTransformer, AnyWriter, Placed};
use super::{Handler, JobContext, Params, Reader, Transformer, Writer};
use crate::job::Place;
use crate::{Error, RemoteStores, Result, nearest};

/// Maps the names in job files to plugins. A name that is added again replaces the earlier one.
#[derive(Default)]
pub struct Registry {
    pub(crate) readers: Shelf<dyn AnyReader>,
    pub(crate) writers: Shelf<dyn AnyWriter>,
    pub(crate) transformers: Shelf<dyn AnyTransformer>,
    pub(crate) handlers: Shelf<dyn AnyHandler>,
    pub(crate) remote: Option<RemoteStores>,
}

impl Registry {
    /// Adds a reader. `summary` is its line in `datax-arrow plugins`.
    pub fn reader<P: Params, T: Reader>(
        &mut self,
        name: &str,
        summary: &str,
        make: impl Make<P, T>,
    ) {
        self.readers.add(Role::Reader, name, summary, make, |placed| Box::new(placed));
    }

    /// Adds a writer.
    pub fn writer<P: Params, T: Writer>(
        &mut self,
        name: &str,
        summary: &str,
        make: impl Make<P, T>,
    ) {
        self.writers.add(Role::Writer, name, summary, make, |placed| Box::new(placed));
    }

    /// Adds a transformer.
    pub fn transformer<P: Params, T: Transformer>(
        &mut self,
        name: &str,
        summary: &str,
        make: impl Make<P, T>,
    ) {
        self.transformers.add(Role::Transformer, name, summary, make, |placed| Box::new(placed));
    }

    /// Adds a handler.
    pub fn handler<P: Params, T: Handler>(
        &mut self,
        name: &str,
        summary: &str,
        make: impl Make<P, T>,
    ) {
        self.handlers.add(Role::Handler, name, summary, make, |placed| Box::new(placed));
    }

    /// Gives the JSON Schema of `parameter` for a plugin that takes it as plain JSON.
    #[doc(hidden)]
    pub fn describe(&mut self, role: Role, name: &str, parameters: serde_json::Value) {
        let info = match role {
            Role::Reader => self.readers.info(name),
            Role::Writer => self.writers.info(name),
            Role::Transformer => self.transformers.info(name),
            Role::Handler => self.handlers.info(name),
        };
        if let Some(info) = info {
            info.described = Some(parameters);
        }
    }

    /// Gives the `error` for a job that names this reader or writer, unless one is added by that name.
    #[doc(hidden)]
    pub fn absent(&mut self, name: &str, error: Error) {
        self.readers.absent.insert(name.to_owned(), error.clone());
        self.writers.absent.insert(name.to_owned(), error);
    }

    /// Sets how journals, and the watermarks and plans, are opened whose folder is a URL.
    #[doc(hidden)]
    pub fn remote_state(&mut self, stores: RemoteStores) {
        self.remote = Some(stores);
    }

    /// Every plugin, by role and then by name.
    #[doc(hidden)]
    pub fn plugins(&self) -> impl Iterator<Item = &PluginInfo> {
        let (readers, writers) = (self.readers.infos(), self.writers.infos());
        readers.chain(writers).chain(self.transformers.infos()).chain(self.handlers.infos())
    }

    /// The plugin of that role and name, or an error that names the nearest one.
    #[doc(hidden)]
    pub fn find(&self, role: Role, name: &str) -> Result<&PluginInfo> {
        let of_role = || self.plugins().filter(|plugin| plugin.role == role);
        let found = of_role().find(|plugin| plugin.name == name);
        found.ok_or_else(|| unknown(role, name, of_role(), &self.readers.absent))
    }
}

/// Makes a plugin from its [`Params`]. It checks them against each other, and touches no file and no
/// server.
pub trait Make<P, T>: Fn(P, &JobContext) -> Result<T> + Send + Sync + 'static {}

impl<P, T, F: Fn(P, &JobContext) -> Result<T> + Send + Sync + 'static> Make<P, T> for F {}

/// What a plugin is for.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Role {
    /// A [`Reader`].
    Reader,
    /// A [`Writer`].
    Writer,
    /// A [`Transformer`].
    Transformer,
    /// A [`Handler`].
    Handler,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// Describes a registered plugin.
#[derive(Clone, Debug)]
pub struct PluginInfo {
    /// What it is for.
    pub role: Role,
    /// Its name in job files.
    pub name: String,
    /// What it does, in one line.
    pub summary: String,
    schema: fn() -> Schema,
    /// In place of `schema`, for a plugin whose parameters are no Rust type.
    described: Option<serde_json::Value>,
}

impl PluginInfo {
    /// The JSON Schema of its `parameter` object.
    pub fn parameters(&self) -> serde_json::Value {
        let mut merged = serde_json::json!({"type": "object", "properties": {}, "required": []});
        let schema = self.described.clone().unwrap_or_else(|| (self.schema)().to_value());
        merge_parts(&schema, &mut merged);
        merged
    }
}

/// The structs of a tuple all read the one object.
fn merge_parts(part: &serde_json::Value, merged: &mut serde_json::Value) {
    for inner in part["prefixItems"].as_array().into_iter().flatten() {
        merge_parts(inner, merged);
    }
    for (key, property) in part["properties"].as_object().into_iter().flatten() {
        merged["properties"][key] = property.clone();
    }
    if let (Some(more), Some(all)) =
        (part["required"].as_array(), merged["required"].as_array_mut())
    {
        all.extend_from_slice(more);
    }
}

type Factory<T> = Box<dyn Fn(&str, Place, &JobContext) -> Result<Box<T>> + Send + Sync>;

/// The plugins of one role.
pub(crate) struct Shelf<T: ?Sized> {
    present: BTreeMap<String, (PluginInfo, Factory<T>)>,
    absent: BTreeMap<String, Error>,
}

impl<T: ?Sized> Default for Shelf<T> {
    fn default() -> Self {
        Self { present: BTreeMap::new(), absent: BTreeMap::new() }
    }
}

impl<T: ?Sized + 'static> Shelf<T> {
    fn add<P: Params, Plugin: 'static>(
        &mut self,
        role: Role,
        name: &str,
        summary: &str,
        make: impl Make<P, Plugin>,
        erase: fn(Placed<Plugin>) -> Box<T>,
    ) {
        let schema = || {
            let settings =
                SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
            settings.into_generator().into_root_schema_for::<P>()
        };
        let info = PluginInfo {
            role,
            name: name.to_owned(),
            summary: summary.to_owned(),
            schema,
            described: None,
        };
        let make = Arc::new(make);
        let factory: Factory<T> = Box::new(move |name, parameter, job| {
            let plugin = make(parameter.parse()?, job).map_err(|error| parameter.blame(error))?;
            let (make, place) = (make.clone(), parameter.clone());
            let remake = Arc::new(move |job: &JobContext| make(place.parse_again()?, job));
            Ok(erase(Placed::new(plugin, name, parameter, remake)))
        });
        self.present.insert(name.to_owned(), (info, factory));
    }

    fn info(&mut self, name: &str) -> Option<&mut PluginInfo> {
        self.present.get_mut(name).map(|(info, _)| info)
    }

    fn infos(&self) -> impl Iterator<Item = &PluginInfo> {
        self.present.values().map(|(info, _)| info)
    }

    /// Makes the plugin that the job describes at `entry`.
    pub fn make(&self, role: Role, name: &str, entry: &Place, job: &JobContext) -> Result<Box<T>> {
        match self.present.get(name) {
            Some((_, factory)) => factory(name, entry.join("parameter"), job),
            None => Err(entry.blame(unknown(role, name, self.infos(), &self.absent).key("name"))),
        }
    }
}

fn unknown<'a>(
    role: Role,
    name: &str,
    known: impl Iterator<Item = &'a PluginInfo>,
    absent: &BTreeMap<String, Error>,
) -> Error {
    // Without this, the shared ending would make any two readers look alike.
    let ending = role.to_string();
    let stem = |name: &str| name.to_lowercase().trim_end_matches(&ending).to_owned();
    let names: Vec<&str> = known.map(|plugin| plugin.name.as_str()).collect();
    let lower = name.to_lowercase();
    if let Some(error) =
        absent.get(&lower).filter(|_| lower.ends_with(&ending) && !names.contains(&&*lower))
    {
        return error.clone();
    }
    let alike = |other: &&str| {
        !name.ends_with(&ending) || nearest(&stem(name), [stem(other).as_str()]).is_some()
    };
    Error::new(format!("no {role} `{name}`")).help(
        match nearest(name, names.into_iter().filter(alike)) {
            Some(meant) => format!("did you mean `{meant}`?"),
            None => "`datax-arrow plugins` lists the ones that there are".to_owned(),
        },
    )
}
