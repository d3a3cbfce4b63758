//! A name by which job files know a database, mapped onto a dialect.

use crate::dialect::{Dialect, ServerOptions};

pub(crate) struct Product {
    /// The plugins' names, less `reader` and `writer`.
    pub name: &'static str,
    title: &'static str,
    pub dialect: &'static Dialect,
    /// It speaks the dialect's protocol, and is another server.
    pub compatible_only: bool,
    pub default_mode: &'static str,
}

impl Product {
    pub const fn native(
        name: &'static str,
        title: &'static str,
        dialect: &'static Dialect,
    ) -> Self {
        Self { name, title, dialect, compatible_only: false, default_mode: "insert" }
    }

    pub const fn compatible(
        name: &'static str,
        title: &'static str,
        dialect: &'static Dialect,
    ) -> Self {
        Self { compatible_only: true, ..Self::native(name, title, dialect) }
    }

    pub const fn with_mode(self, default_mode: &'static str) -> Self {
        Self { default_mode, ..self }
    }

    pub fn options(&self) -> ServerOptions {
        ServerOptions { compatible_only: self.compatible_only, ..ServerOptions::default() }
    }

    pub fn summary(&self, verb: &str) -> String {
        let caveat = if self.compatible_only {
            ", by its protocol; not run against that server"
        } else {
            ""
        };
        format!("{verb} {}{caveat}", self.title)
    }
}
