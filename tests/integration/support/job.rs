//! Job files built from JSON values.

use std::fmt;

use serde_json::{Value, json};

/// A reader, writer or handler as a job file names it.
pub fn plugin(name: &str, parameter: Value) -> Value {
    json!({"name": name, "parameter": parameter})
}

/// The object `base`, with the members of `more` added or in place of its own.
pub fn merged(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

/// A job file with one reader and one writer.
#[derive(Clone, Debug)]
pub struct Job(Value);

impl Job {
    pub fn new(reader: Value, writer: Value) -> Self {
        Self(json!({"job": {"content": [{"reader": reader, "writer": writer}]}}))
    }

    /// Sets the value at a dotted path from the top of the file, such as `job.postHandler`.
    pub fn set(mut self, path: &str, value: impl Into<Value>) -> Self {
        *path.split('.').fold(&mut self.0, |parent, key| match key.parse::<usize>() {
            Ok(index) => &mut parent[index],
            Err(_) => &mut parent[key],
        }) = value.into();
        self
    }

    /// Sets the value at a dotted path under `job.setting`, such as `errorLimit.record`.
    pub fn setting(self, path: &str, value: impl Into<Value>) -> Self {
        self.set(&format!("job.setting.{path}"), value)
    }

    /// Lets any number of rows be dirty, unless it has a limit.
    pub fn allowing_dirty_rows(self) -> Self {
        match self.0["job"]["setting"]["errorLimit"].is_null() {
            true => self.setting("errorLimit.record", u32::MAX),
            false => self,
        }
    }

    pub fn channels(self, count: usize) -> Self {
        self.setting("speed.channel", count)
    }
}

impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:#}", self.0)
    }
}
