//! A table that the job creates, as its staging table is made.

use datax_arrow_engine::Table;

use crate::schema::{Blueprint, Ddl, NewColumn, OWN_PREFIX};

pub(super) struct NewTable {
    pub name: Table,
    /// The statements that make its staging table. None if a migration makes that from the source's own.
    pub create: Option<Vec<String>>,
    pub build_key: Option<String>,
    /// Whether the source vouches for its keys. If not, the staging table needs its own from the start.
    pub has_unique_rows: bool,
    /// Whether the staging table has its foreign keys.
    pub has_inline_keys: bool,
    pub witnesses: Vec<Witness>,
    /// All its statements, as they would be if it were loaded under its own name.
    pub planned: Vec<String>,
}

/// A column of the staging table that takes the source's values of a generated one, to show that
/// the target computes the same.
pub(super) struct Witness {
    pub name: String,
    pub generated: String,
    /// The position of that among the source's columns.
    pub source: usize,
}

impl NewTable {
    pub fn designed(
        mut table: Blueprint,
        stage: &Table,
        has_unique_rows: bool,
        ddl: &dyn Ddl,
    ) -> Self {
        let mut planned = ddl.create(&table, &table.name);
        planned.extend(ddl.build_key(&table, &table.name));
        planned.extend(table.indexes.iter().map(|index| ddl.build_index(index, &table.name)));
        planned.extend(ddl.finish(&table, &table.name));
        planned.extend(table.foreign_keys.iter().filter_map(|key| ddl.add_foreign_key(key)));

        let mut witnesses = Vec::new();
        for (source, column) in table.columns.clone().into_iter().enumerate() {
            if column.expression.is_some() {
                let name = format!("{OWN_PREFIX}witness_{source}");
                table.columns.push(NewColumn {
                    name: name.clone(),
                    sql_type: column.sql_type,
                    ..NewColumn::default()
                });
                witnesses.push(Witness { name, generated: column.name, source });
            }
        }
        Self {
            create: Some(ddl.create(&table, stage)),
            build_key: ddl.build_key(&table, stage),
            has_unique_rows,
            has_inline_keys: table
                .foreign_keys
                .iter()
                .any(|key| ddl.add_foreign_key(key).is_none()),
            witnesses,
            planned,
            name: table.name,
        }
    }
}
