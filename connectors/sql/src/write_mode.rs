//! A writer's `writeMode`.

use datax_arrow_engine::{Error, Result};

use crate::tables::split_list;

/// What happens to a row whose key is already there.
#[derive(Clone, Debug, PartialEq)]
pub enum WriteMode {
    /// It is dirty.
    Insert,
    /// It is passed over.
    Ignore,
    /// It replaces the old row, so that columns not listed go back to their defaults.
    Replace,
    /// It changes the listed columns of the old row. With no `keys`, the table's own key counts.
    Update { keys: Vec<String> },
}

/// What happens to the rows that a table has before the job.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum OldRows {
    Stay,
    /// There must be none.
    Refused,
    Replaced,
}

pub(crate) fn parse(text: &str) -> Result<(WriteMode, OldRows)> {
    Ok(match text.trim().to_lowercase().as_str() {
        "overwrite" => (WriteMode::Insert, OldRows::Replaced),
        "nonconflict" => (WriteMode::Insert, OldRows::Refused),
        _ => (WriteMode::parse(text)?, OldRows::Stay),
    })
}

impl WriteMode {
    /// For a database that only appends.
    pub fn check_is_insert(&self) -> Result<()> {
        match self {
            Self::Insert => Ok(()),
            _ => Err(Error::new("this plugin only inserts")
                .help("use `insert`; to merge rows, load another table and add a `postSql`")),
        }
    }

    /// For a database that has `MERGE`.
    pub fn check_is_mergeable(&self) -> Result<()> {
        match self {
            Self::Replace => Err(Error::new("this database has no `replace`")
                .help("use `update`, or `update (key1, key2)`")),
            _ => Ok(()),
        }
    }

    fn parse(text: &str) -> Result<Self> {
        let (verb, keys) = text
            .trim()
            .strip_suffix(')')
            .and_then(|rest| rest.split_once('('))
            .unwrap_or((text, ""));
        let keys: Vec<String> = split_list(keys).map(str::to_owned).collect();
        let verb = verb.to_lowercase();
        match verb.split_whitespace().filter(|word| *word != "into").collect::<Vec<_>>()[..] {
            ["update" | "upsert"] => Ok(Self::Update { keys }),
            ["insert"] if keys.is_empty() => Ok(Self::Insert),
            ["insert", "ignore"] | ["ignore"] if keys.is_empty() => Ok(Self::Ignore),
            ["replace"] if keys.is_empty() => Ok(Self::Replace),
            _ => Err(Error::new(format!("`{text}` is not a write mode")).help(
                "use `insert`, `insert ignore`, `replace`, `update`, `update (key1, key2)`, `overwrite` or `nonConflict`",
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn write_modes_in_any_case_and_spacing() {
        let keys = vec!["Id".to_owned(), "\"a,b\"".to_owned()];
        assert_eq!(WriteMode::parse("UPDATE(Id, \"a,b\") ").unwrap(), WriteMode::Update { keys });
        assert_eq!(WriteMode::parse("Insert  Ignore").unwrap(), WriteMode::Ignore);
        assert!(WriteMode::parse("insert; drop table t").is_err());
    }
}
