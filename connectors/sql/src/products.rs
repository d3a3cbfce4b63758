//! A name by which job files know a database, mapped onto a dialect.

use datax_arrow_engine::Result;

use crate::connection::ServerOptions;
use crate::dialect::Dialect;
use crate::write_mode::WriteMode;

pub struct Product {
    /// The plugins' names, less `reader` and `writer`.
    pub name: &'static str,
    pub title: &'static str,
    pub dialect: &'static Dialect,
    /// It speaks the dialect's protocol, and is another server.
    pub compatible_only: bool,
    pub default_mode: &'static str,
    /// Fails for a mode that it lacks.
    pub check_mode: fn(&WriteMode) -> Result<()>,
    /// What it has been run against.
    pub tested: &'static str,
}

impl Product {
    pub const fn native(
        name: &'static str,
        title: &'static str,
        dialect: &'static Dialect,
    ) -> Self {
        Self {
            name,
            title,
            dialect,
            compatible_only: false,
            default_mode: "insert",
            check_mode: |_| Ok(()),
            tested: "run against a real server",
        }
    }

    pub const fn compatible(
        name: &'static str,
        title: &'static str,
        dialect: &'static Dialect,
    ) -> Self {
        Self {
            compatible_only: true,
            tested: "by its protocol; not run against that server",
            ..Self::native(name, title, dialect)
        }
    }

    pub const fn with_mode(self, default_mode: &'static str) -> Self {
        Self { default_mode, ..self }
    }

    pub(crate) fn has_catalog(&self) -> bool {
        !self.compatible_only && self.dialect.schemas.is_some()
    }

    pub(crate) fn tracks_runs(&self) -> bool {
        self.has_catalog() && self.dialect.tracks_runs
    }

    pub fn options(&self) -> ServerOptions {
        ServerOptions { compatible_only: self.compatible_only, ..ServerOptions::default() }
    }

    pub(crate) fn summary(&self, verb: &str) -> String {
        format!("{verb} {}, {}", self.title, self.tested)
    }
}
