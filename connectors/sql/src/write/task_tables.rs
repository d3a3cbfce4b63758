//! Makes each task land once in a staging table, on a server that has no transactions.
//!
//! Each attempt loads a table of its own, and gives that the task's name when it has all its rows.
//! So neither a failed attempt nor a late request of one can add a row. Sealing gathers the tasks'
//! tables in the staging table, and can be repeated.

use std::hash::{BuildHasher, RandomState};

use datax_arrow_engine::{Result, Table};

use crate::connection::Connection;
use crate::dialect::Dialect;
use crate::schema::{Ddl, TaskTables, sql_name};

#[derive(Clone, Copy)]
pub(super) struct Gatherer {
    ddl: &'static dyn Ddl,
    tables: &'static dyn TaskTables,
    quote: char,
}

/// One try at a task.
pub(super) struct Attempt {
    gatherer: Gatherer,
    table: Table,
    finished: Table,
}

impl Gatherer {
    /// `None` for a dialect whose tasks mark their commits.
    pub fn of(dialect: &Dialect) -> Option<Self> {
        Some(Self {
            ddl: dialect.ddl().ok()?,
            tables: dialect.task_tables()?,
            quote: dialect.quote,
        })
    }

    pub fn begin(
        self,
        stage: &Table,
        slice: usize,
        connection: &mut dyn Connection,
    ) -> Result<Attempt> {
        let random = RandomState::new().hash_one(slice);
        let table = beside(stage, &format!("try_{random:x}"));
        connection.execute(&self.tables.create(&table, stage))?;
        Ok(Attempt { gatherer: self, table, finished: beside(stage, &format!("task_{slice}")) })
    }

    /// Gives the number of tasks whose rows `stage` now has.
    pub fn gather(self, stage: &Table, connection: &mut dyn Connection) -> Result<usize> {
        let finished = self.tables.list(connection, &beside(stage, "task_"))?;
        for sql in self.tables.gather(&finished, stage) {
            connection.execute(&sql)?;
        }
        Ok(finished.len())
    }

    pub fn drop_all(self, stage: &Table, connection: &mut dyn Connection) -> Result<()> {
        for table in self.tables.list(connection, &beside(stage, ""))? {
            self.drop_table(&table, connection)?;
        }
        Ok(())
    }

    fn drop_table(self, table: &Table, connection: &mut dyn Connection) -> Result<()> {
        connection.execute(&self.ddl.drop_if_exists(&sql_name(table, self.quote)))
    }
}

impl Attempt {
    /// The table to load.
    pub fn name(&self) -> String {
        sql_name(&self.table, self.gatherer.quote)
    }

    /// It takes the place of an earlier attempt whose receipt was lost.
    pub fn finish(self, connection: &mut dyn Connection) -> Result<()> {
        self.gatherer.drop_table(&self.finished, connection)?;
        connection.execute(&self.gatherer.ddl.rename(&self.table, &self.finished))
    }
}

fn beside(stage: &Table, suffix: &str) -> Table {
    Table { schema: stage.schema.clone(), name: format!("{}_of_{suffix}", stage.name) }
}
