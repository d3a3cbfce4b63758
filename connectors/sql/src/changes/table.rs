//! A table as its changes are read. A target keeps this with its position, to tell what has
//! happened to the table since. So a field may be added only with a default.

use std::collections::BTreeSet;

use datax_arrow_engine::{Table, Verdict};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct LoggedTable {
    pub name: Table,
    /// Once the core has it, only those that the job reads.
    pub columns: Vec<LoggedColumn>,
    /// The columns by which the log names a row. It may have none.
    pub key: Vec<String>,
    /// Its foreign keys by which the server changes its rows without logging that.
    pub cascading_keys: Vec<CascadingKey>,
    /// Its defaults, its checks and each `NOT NULL`, in words.
    pub rules: BTreeSet<String>,
    pub unique_indexes: BTreeSet<String>,
    /// The dialect's own record, for [`super::LogDialect::compare`].
    pub storage: Json,
    /// Where the server logs a table only on request: those requests.
    pub subscriptions: Vec<String>,
    /// The job's next table, whose absence would show nowhere else.
    pub next: Option<Table>,
    /// The columns of its other unique indexes.
    #[serde(skip)]
    pub unique: Vec<String>,
    /// Why its changes cannot be read, each with the remedy.
    #[serde(skip)]
    pub faults: Vec<String>,
}

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct LoggedColumn {
    pub name: String,
    #[serde(rename = "type")]
    pub declared: String,
    /// Set for text that the log has in the column's own encoding.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub collation: String,
    /// Whether the rows that are older than the column may have a value in it.
    #[serde(skip)]
    pub may_be_filled: bool,
    /// Whether the server computes it, and leaves it out of the log.
    #[serde(skip)]
    pub is_unlogged: bool,
}

#[derive(Clone, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CascadingKey {
    pub columns: Vec<String>,
    pub parent: Table,
    pub parent_columns: Vec<String>,
    /// As [`crate::schema::ForeignKey::actions`].
    pub actions: String,
}

impl LoggedTable {
    pub fn new(name: &Table) -> Self {
        Self {
            name: name.clone(),
            columns: Vec::new(),
            key: Vec::new(),
            cascading_keys: Vec::new(),
            rules: BTreeSet::new(),
            unique_indexes: BTreeSet::new(),
            storage: Json::Null,
            subscriptions: Vec::new(),
            next: None,
            unique: Vec::new(),
            faults: Vec::new(),
        }
    }

    pub fn column(&self, name: &str) -> Option<&LoggedColumn> {
        self.columns.iter().find(|column| column.name == name)
    }

    /// Those that it did not have `then`.
    pub fn new_columns<'a>(&'a self, then: &'a Self) -> impl Iterator<Item = &'a LoggedColumn> {
        self.columns.iter().filter(|column| then.column(&column.name).is_none())
    }

    /// A new index is left out, since the cutover builds that.
    pub(crate) fn changed_rules(&self, then: &Self) -> Vec<String> {
        let lost = then.rules.difference(&self.rules).map(|rule| format!("has lost {rule}"));
        let gained = self.rules.difference(&then.rules).map(|rule| format!("has gained {rule}"));
        let indexes = then.unique_indexes.difference(&self.unique_indexes);
        lost.chain(gained)
            .chain(indexes.map(|it| format!("has lost the unique index {it}")))
            .collect()
    }

    /// What its key and its columns show of its history since `then`.
    pub(crate) fn compare(&self, then: &Self) -> Verdict {
        for old in &then.columns {
            let name = &old.name;
            match self.column(name) {
                None => return Verdict::Changed(format!("it no longer has the column {name}")),
                Some(new) if (&new.declared, &new.collation) != (&old.declared, &old.collation) => {
                    let [old, new] =
                        [old, new].map(|it| format!("{} {}", it.declared, it.collation));
                    let (old, new) = (old.trim_end(), new.trim_end());
                    return Verdict::Changed(format!("the column {name} was {old}, and is {new}"));
                }
                Some(_) => {}
            }
        }
        if self.key != then.key {
            let (old, new) = (then.key.join(", "), self.key.join(", "));
            return Verdict::Changed(format!("its key was ({old}), and is ({new})"));
        }
        if self.cascading_keys != then.cascading_keys {
            return Verdict::Reload("it has other cascading foreign keys".to_owned());
        }
        match self.new_columns(then).max_by_key(|column| column.may_be_filled) {
            None => Verdict::Same,
            Some(new) if new.may_be_filled => Verdict::Reload(format!(
                "the log lacks the old rows' values of the new column {}",
                new.name
            )),
            Some(_) => Verdict::NewColumns,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const AS_STORED: &str = r#"{"name": {"schema": null, "name": "orders"}, "key": ["id"],
        "columns": [{"name": "id", "type": "int"}, {"name": "note", "type": "text", "collation": "latin1_bin"}],
        "cascadingKeys": [{"columns": ["id"], "parent": {"schema": null, "name": "p"},
                           "parentColumns": ["id"], "actions": " ON DELETE CASCADE"}],
        "rules": ["NOT NULL on id"], "uniqueIndexes": ["by_note"],
        "storage": null, "subscriptions": [], "next": {"schema": null, "name": "p"}}"#;

    #[test]
    fn a_stored_definition_opens_whole_and_shows_what_has_changed() {
        let then: LoggedTable = serde_json::from_str(AS_STORED).unwrap();
        assert_eq!(serde_json::to_value(&then).unwrap(), AS_STORED.parse::<Json>().unwrap());
        let mut now = then.clone();
        assert!(matches!(now.compare(&then), Verdict::Same));
        now.columns.push(LoggedColumn { name: "new".to_owned(), ..LoggedColumn::default() });
        assert!(matches!(now.compare(&then), Verdict::NewColumns));
        now.columns[2].may_be_filled = true;
        assert!(matches!(now.compare(&then), Verdict::Reload(_)));
        now.columns[1].collation = "utf8mb4_bin".to_owned();
        assert!(matches!(now.compare(&then), Verdict::Changed(_)));
    }
}
