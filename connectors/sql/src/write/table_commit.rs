//! What a job's commit does for each table, as the plain data that a journal stores.

use datax_arrow_engine::Table;
use serde::{Deserialize, Serialize};

use super::positions::PositionCommit;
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
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Creation {
    pub table: Table,
    pub stage: Table,
    /// The name of each, and the statement that builds it on the staging table.
    pub indexes: Vec<(String, String)>,
    pub finish: Vec<String>,
    pub foreign_keys: Vec<ForeignKey>,
}

impl Creation {
    pub(super) fn new(table: &Blueprint, stage: Table, ddl: &dyn Ddl) -> Self {
        Self {
            table: table.name.clone(),
            indexes: table
                .indexes
                .iter()
                .map(|index| (index.name.clone(), ddl.build_index(index, &stage)))
                .collect(),
            finish: ddl.finish(table, &stage),
            foreign_keys: table.foreign_keys.clone(),
            stage,
        }
    }
}
