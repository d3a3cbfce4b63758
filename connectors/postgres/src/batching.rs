//! Sends many queries of the catalogue without waiting for each answer.

use datax_arrow_engine::{Result, Timing};
use datax_arrow_sql::connection::{Answers, Batching, TextRows};
use futures_util::future::{join, join_all};
use tokio_postgres::Statement;

use super::failure::{Failure, Reply};
use super::wire::{Wire, text_rows};

#[derive(Default)]
pub(super) struct Batch {
    pub rows: Answers<Reply<TextRows>>,
    pub statements: Answers<Reply<Statement>>,
}

impl Batching for Wire {
    fn start(&mut self) -> Result<()> {
        *self.batch.get_mut() = Some(Batch::default());
        Ok(())
    }

    fn times_put_off(&self) -> usize {
        let count = |batch: &Batch| batch.rows.times_put_off() + batch.statements.times_put_off();
        self.batch.borrow().as_ref().map_or(0, count)
    }

    fn ask(&mut self) -> Result<()> {
        let Some(mut batch) = self.batch.take() else { return Ok(()) };
        let (queries, to_prepare) =
            (batch.rows.take_questions(), batch.statements.take_questions());
        let _timing = Timing::of([&queries[..], &to_prepare].concat().join("; "));
        let rows = join_all(queries.iter().map(|sql| self.client.simple_query(sql)));
        let statements = join_all(to_prepare.iter().map(|sql| self.client.prepare(sql)));
        let (rows, statements) = self.wait(async { Ok(join(rows, statements).await) })?;
        for (sql, rows) in queries.into_iter().zip(rows) {
            batch.rows.insert(sql, rows.map(|it| text_rows(&it)).map_err(Failure::from));
        }
        for (sql, statement) in to_prepare.into_iter().zip(statements) {
            batch.statements.insert(sql, statement.map_err(Failure::from));
        }
        self.batch.replace(Some(batch));
        Ok(())
    }

    fn end(&mut self) {
        self.batch.take();
    }
}
