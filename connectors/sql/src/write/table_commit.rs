//! What a job's commit does for each table, as the plain data that a journal stores.

use datax_arrow_engine::{Advance, Result, Table};
use serde::{Deserialize, Serialize};

use crate::connection::TextRows;
use crate::schema::{Blueprint, Ddl, ForeignKey, Merge};

/// What the commit does for one table.
#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum TableCommit {
    /// Its rows are there. Only its sequences are behind.
    Direct(Table),
    Merge(Merge),
    Create(Creation),
    Position(PositionCommit),
    Counter(NextId),
    /// What a migration makes once all tables are there.
    Objects(Vec<NewObject>),
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Creation {
    pub table: Table,
    pub stage: Table,
    /// The name of each, and the statement that builds it on the staging table.
    pub indexes: Vec<(String, String)>,
    pub finish: Vec<String>,
    /// What is built after `finish`, under the table's own name and in the same transaction.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub objects: Vec<NewObject>,
    pub foreign_keys: Vec<ForeignKey>,
}

impl Creation {
    pub(super) fn bare(table: &Table, stage: &Table) -> Self {
        Self {
            table: table.clone(),
            stage: stage.clone(),
            indexes: Vec::new(),
            finish: Vec::new(),
            objects: Vec::new(),
            foreign_keys: Vec::new(),
        }
    }

    pub(super) fn new(table: &Blueprint, stage: &Table, ddl: &dyn Ddl) -> Self {
        let indexes =
            table.indexes.iter().map(|index| (index.name.clone(), ddl.build_index(index, stage)));
        Self {
            indexes: indexes.collect(),
            finish: ddl.finish(table, stage),
            foreign_keys: table.foreign_keys.clone(),
            ..Self::bare(&table.name, stage)
        }
    }
}

/// The id that the source would hand out next.
#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct NextId {
    pub table: Table,
    pub column: String,
    /// As text, since JSON has no numbers of this size.
    pub next: String,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct NewObject {
    /// If the target has an object with this label, `sql` is not run.
    pub label: String,
    pub sql: String,
    /// Whether the job fails without it.
    pub is_required: bool,
}

/// The statements that store one position.
#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PositionCommit {
    /// The new table that it has to become visible with.
    pub new_table: Option<Table>,
    pub statements: [String; 2],
    /// The query for the last run, and what that must give afterwards.
    pub check: (String, String),
}

impl PositionCommit {
    /// It belongs in a transaction, and can be repeated.
    pub fn run(&self, mut query: impl FnMut(&str) -> Result<TextRows>) -> Result<()> {
        for sql in &self.statements {
            query(sql)?;
        }
        let (sql, run) = &self.check;
        if query(sql)? == [[Some(run.clone())]] { Ok(()) } else { Err(Advance::overtaken()) }
    }
}
