//! Sends many queries of the catalogue without waiting for each answer.

use datax_arrow_engine::{Result, Timing};
use datax_arrow_sql::connection::{Answers, Batching, TextRows};

use super::failure::Reply;
use super::protocol::Described;
use super::wire::{Request, Wire};

#[derive(Default)]
pub(super) struct Batch {
    pub rows: Answers<Reply<TextRows>>,
    pub columns: Answers<Reply<Vec<Described>>>,
}

impl Batching for Wire {
    fn start(&mut self) -> Result<()> {
        *self.batch.get_mut() = Some(Batch::default());
        Ok(())
    }

    fn times_put_off(&self) -> usize {
        let count = |batch: &Batch| batch.rows.times_put_off() + batch.columns.times_put_off();
        self.batch.borrow().as_ref().map_or(0, count)
    }

    fn ask(&mut self) -> Result<()> {
        let Some(mut batch) = self.batch.take() else { return Ok(()) };
        let (queries, to_describe) = (batch.rows.take_questions(), batch.columns.take_questions());
        let _timing = Timing::of([&queries[..], &to_describe].concat().join("; "));
        let mut requests: Vec<Request<'_>> =
            queries.iter().map(|sql| Request::Query(sql)).collect();
        requests.extend(to_describe.iter().map(|sql| Request::Describe(sql)));
        let mut answers = self.ask_all(&requests)?.into_iter();
        for (sql, answer) in queries.into_iter().zip(&mut answers) {
            batch.rows.insert(sql, answer.map(|it| it.rows));
        }
        for (sql, answer) in to_describe.into_iter().zip(answers) {
            batch.columns.insert(sql, answer.map(|it| it.columns));
        }
        self.batch.replace(Some(batch));
        Ok(())
    }

    fn end(&mut self) {
        self.batch.take();
    }
}
