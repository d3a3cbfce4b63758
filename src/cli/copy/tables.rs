//! An end of `copy` that has tables, and not files.

use datax_arrow_engine::Result;
use serde_json::Value;

use super::args::{CopyArgs, Mode};
use super::database::Database;
use super::lake::Lake;

pub enum Tables {
    Database(Database),
    Lake(Lake),
}

impl Tables {
    /// `None` if `text` names files.
    pub fn parse(text: &str) -> Result<Option<Self>> {
        Ok(match Lake::parse(text)? {
            Some(lake) => Some(Self::Lake(lake)),
            None => Database::parse(text)?.map(Self::Database),
        })
    }

    pub fn database(&self) -> Option<&Database> {
        if let Self::Database(database) = self { Some(database) } else { None }
    }

    /// The one that the URL names.
    pub fn table(&self) -> Option<&str> {
        match self {
            Self::Database(database) => database.table(),
            Self::Lake(lake) => lake.table(),
        }
    }

    /// Whether its reader applies `condition` itself.
    pub fn takes(&self, condition: &str) -> bool {
        match self {
            Self::Database(_) => true,
            Self::Lake(lake) => lake.takes(condition),
        }
    }

    pub fn reader(&self, args: &CopyArgs) -> Result<(&'static str, Value)> {
        match self {
            Self::Database(database) => database.reader(args),
            Self::Lake(lake) => lake.reader(args.incremental.as_deref()),
        }
    }

    /// Without a table of its own, it takes the name of the `source`.
    pub fn writer(&self, source: &str, mode: Option<Mode>) -> Result<(&'static str, Value)> {
        match self {
            Self::Database(database) => database.writer(source, mode),
            Self::Lake(lake) => lake.writer(source, mode),
        }
    }
}
