//! The `INSERT` or `MERGE` of one row, as Oracle and SQL Server both take it.

use datax_arrow_engine::{Error, Result};

use crate::write_mode::WriteMode;

pub struct RowStatement {
    /// Quoted.
    pub names: Vec<String>,
    /// The columns that rows are matched by. None for a plain insert.
    pub keys: Vec<usize>,
    /// Those that a row which is there takes from the new one.
    pub changed: Vec<usize>,
}

/// Why a value stands in a statement.
#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    Compared,
    Stored,
}

impl RowStatement {
    /// `keys_of` gives the quoted names for those that the mode lists, or for none the table's own key.
    pub fn new(
        names: Vec<String>,
        mode: &WriteMode,
        keys_of: impl FnOnce(&[String]) -> Result<Vec<String>>,
    ) -> Result<Self> {
        let keys = match mode {
            WriteMode::Insert => return Ok(Self { names, keys: Vec::new(), changed: Vec::new() }),
            WriteMode::Update { keys } => keys_of(keys)?,
            WriteMode::Ignore | WriteMode::Replace => keys_of(&[])?,
        };
        if keys.is_empty() {
            return Err(Error::new("it has no primary key to match rows by")
                .help("name the key, as in `update (id)`"));
        }
        let place = |key: &String| {
            names.iter().position(|name| name == key).ok_or_else(|| {
                Error::new(format!("the key {key} is not written")).help("add it to `column`")
            })
        };
        let keys: Vec<usize> = keys.iter().map(place).collect::<Result<_>>()?;
        let is_changed = |at: &usize| *mode != WriteMode::Ignore && !keys.contains(at);
        Ok(Self { changed: (0..names.len()).filter(is_changed).collect(), keys, names })
    }

    /// `target` is the table with the alias `t`, and `one_row` a source of one row. `value` is asked
    /// in the order in which the values stand.
    pub fn merge(
        &self,
        target: &str,
        one_row: &str,
        mut value: impl FnMut(usize, Use) -> String,
    ) -> String {
        let mut pairs = |columns: &[usize], purpose, separator| {
            let pair = |at: &usize| format!("t.{} = {}", self.names[*at], value(*at, purpose));
            columns.iter().map(pair).collect::<Vec<_>>().join(separator)
        };
        let condition = pairs(&self.keys, Use::Compared, " AND ");
        let update = match pairs(&self.changed, Use::Stored, ", ") {
            changes if changes.is_empty() => changes,
            changes => format!(" WHEN MATCHED THEN UPDATE SET {changes}"),
        };
        format!(
            "MERGE INTO {target} USING {one_row} ON ({condition}){update} WHEN NOT MATCHED THEN INSERT ({}) VALUES {}",
            self.names.join(", "),
            self.values(value)
        )
    }

    /// Writes the rows of `stage`, which has the same columns, to `table`. `target` is as for
    /// [`Self::merge`].
    pub fn insert_from(&self, table: &str, target: &str, stage: &str) -> String {
        if self.keys.is_empty() {
            let names = self.names.join(", ");
            return format!("INSERT INTO {table} ({names}) SELECT {names} FROM {stage}");
        }
        self.merge(target, &format!("{stage} s"), |at, _| format!("s.{}", self.names[at]))
    }

    /// The row in parentheses.
    pub fn values(&self, mut value: impl FnMut(usize, Use) -> String) -> String {
        let values: Vec<String> = (0..self.names.len()).map(|at| value(at, Use::Stored)).collect();
        format!("({})", values.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn statement(mode: &WriteMode, primary_key: &[&str]) -> Result<String> {
        let names = ["a", "b"].map(String::from).to_vec();
        let keys_of = |listed: &[String]| match listed {
            [] => Ok(primary_key.iter().map(|name| (*name).to_owned()).collect()),
            _ => Ok(listed.to_vec()),
        };
        Ok(RowStatement::new(names, mode, keys_of)?.merge("x t", "dual", |at, _| format!(":{at}")))
    }

    #[test]
    fn a_merge_changes_only_what_is_not_the_key() {
        let insert = "WHEN NOT MATCHED THEN INSERT (a, b) VALUES (:0, :1)";
        assert_eq!(
            statement(&WriteMode::Update { keys: vec!["b".into()] }, &["a"]).unwrap(),
            format!(
                "MERGE INTO x t USING dual ON (t.b = :1) WHEN MATCHED THEN UPDATE SET t.a = :0 {insert}"
            )
        );
        assert_eq!(
            statement(&WriteMode::Ignore, &["a"]).unwrap(),
            format!("MERGE INTO x t USING dual ON (t.a = :0) {insert}")
        );
        assert!(statement(&WriteMode::Ignore, &[]).is_err());
        assert!(statement(&WriteMode::Ignore, &["c"]).is_err());
    }
}
