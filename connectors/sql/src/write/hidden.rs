//! Lets a writer's `*` take the columns that `SELECT *` leaves out, where the source has them.

use arrow::datatypes::Schema;
use datax_arrow_engine::Result;

use super::SqlWriter;
use super::params::MatchColumns;
use crate::connection::{Connection, TableColumn};
use crate::schema::{parse_name, quoted};

impl SqlWriter {
    /// A hidden column is written only from one of its name, since its position means nothing to
    /// those who do not see it.
    pub(super) fn add_hidden_columns(
        &mut self,
        offered: &Schema,
        connection: &mut dyn Connection,
    ) -> Result<()> {
        let table = &self.tables[0].name;
        if self.listed_columns().is_some() || parse_name(table, false).is_none() {
            return Ok(());
        }
        let given: Vec<String> =
            offered.fields().iter().map(|field| field.name().to_lowercase()).collect();
        let name_of = |column: &TableColumn| column.name.to_lowercase();
        let mut columns = connection.table_columns(table)?;
        columns.retain(|column| !column.is_hidden || given.contains(&name_of(column)));
        if !columns.iter().any(|column| column.is_hidden) {
            return Ok(());
        }
        if !self.pairs_by_name(offered) {
            if !columns.iter().map(name_of).eq(given) {
                return Ok(());
            }
            // That pairs them the same way, and leaves out those that the table generates.
            self.params.match_columns = MatchColumns::Name;
        }
        let written = columns.iter().filter(|column| !column.is_generated);
        let quote = self.product.dialect.quote;
        self.columns = Some(written.map(|column| quoted(&column.name, quote)).collect());
        Ok(())
    }
}
