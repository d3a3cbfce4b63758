//! Sends many queries of the catalogue as one request of several statements.

use std::collections::HashMap;

use datax_arrow_engine::Result;
use datax_arrow_sql::connection::{Answers, Batching};
use mysql_common::packets::Column;

use super::client::Listing;
use super::error::ServerError;
use super::session::Session;

#[derive(Default)]
pub(super) struct Batch {
    pub listings: Answers<Result<Listing, ServerError>>,
    /// A statement is prepared by a request of its own, but only once.
    pub columns: HashMap<String, Result<Vec<Column>, ServerError>>,
}

impl Batching for Session {
    fn start(&mut self) -> Result<()> {
        self.restore_names()?;
        self.client.batch = Some(Batch::default());
        Ok(())
    }

    fn times_put_off(&self) -> usize {
        self.client.batch.as_ref().map_or(0, |batch| batch.listings.times_put_off())
    }

    fn ask(&mut self) -> Result<()> {
        let Some(mut batch) = self.client.batch.take() else { return Ok(()) };
        let questions = batch.listings.take_questions();
        let mut rest = &questions[..];
        // The server stops at a statement that fails.
        while !rest.is_empty() {
            let answers = self.client.list_each(rest)?;
            let (answered, later) = rest.split_at(answers.len().min(rest.len()));
            for (sql, answer) in answered.iter().zip(answers) {
                batch.listings.insert(sql.clone(), answer);
            }
            rest = later;
        }
        self.client.batch = Some(batch);
        Ok(())
    }

    fn end(&mut self) {
        self.client.batch = None;
    }
}
