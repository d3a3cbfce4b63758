//! Asks the catalogue about many tables in as few round trips as one table takes.
//!
//! The code that reads one table stays as it is. It runs for each table until it needs an answer
//! that has not come. All those questions then go to the server together, and the code runs again.

use std::collections::HashMap;

use datax_arrow_engine::{Error, Result};

use super::Connection;

/// It bounds the answers that are held, and the length of a request.
const TABLES_AT_ONCE: usize = 200;

/// A connection that can send many queries in one round trip.
pub trait Batching {
    /// From now on, a query whose answer has not come is put off, and fails.
    fn start(&mut self) -> Result<()>;

    /// How often a query has been put off.
    fn times_put_off(&self) -> usize;

    /// Gets the answer to at least one query that was put off, and usually to all.
    fn ask(&mut self) -> Result<()>;

    /// Forgets the answers.
    fn end(&mut self);
}

/// What a [`Batching`] connection keeps, by the text of each query.
pub struct Answers<A> {
    known: HashMap<String, A>,
    /// In the order in which they were asked.
    open: Vec<String>,
    times_put_off: usize,
}

impl<A> Default for Answers<A> {
    fn default() -> Self {
        Self { known: HashMap::new(), open: Vec::new(), times_put_off: 0 }
    }
}

impl<A: Clone> Answers<A> {
    pub fn get(&mut self, sql: &str) -> Result<A> {
        if let Some(answer) = self.known.get(sql) {
            return Ok(answer.clone());
        }
        if !self.open.iter().any(|open| open == sql) {
            self.open.push(sql.to_owned());
        }
        self.times_put_off += 1;
        Err(Error::transient("the answer has not come yet"))
    }

    pub fn times_put_off(&self) -> usize {
        self.times_put_off
    }

    pub fn take_questions(&mut self) -> Vec<String> {
        std::mem::take(&mut self.open)
    }

    pub fn insert(&mut self, sql: String, answer: A) {
        self.known.insert(sql, answer);
    }
}

/// What `read` gives for each of `tables`. It may run several times for one, so whatever it changes
/// must bear repeating. The outer error is that of a lost connection.
pub fn for_all<I, T>(
    connection: &mut dyn Connection,
    tables: &[I],
    mut read: impl FnMut(&mut dyn Connection, &I) -> Result<T>,
) -> Result<Vec<Result<T>>> {
    let mut results = Vec::with_capacity(tables.len());
    for some in tables.chunks(TABLES_AT_ONCE) {
        connection.batching().map_or(Ok(()), Batching::start)?;
        let outcome = in_rounds(connection, some, &mut read);
        if let Some(batching) = connection.batching() {
            batching.end();
        }
        results.extend(outcome?);
    }
    Ok(results)
}

/// The same, but the first table that fails ends it.
pub fn try_for_all<I, T>(
    connection: &mut dyn Connection,
    tables: &[I],
    mut read: impl FnMut(&mut dyn Connection, &I) -> Result<T>,
) -> Result<Vec<T>> {
    match connection.batching() {
        Some(_) => for_all(connection, tables, read)?.into_iter().collect(),
        None => tables.iter().map(|table| read(connection, table)).collect(),
    }
}

fn in_rounds<I, T>(
    connection: &mut dyn Connection,
    tables: &[I],
    read: &mut impl FnMut(&mut dyn Connection, &I) -> Result<T>,
) -> Result<Vec<Result<T>>> {
    let put_off =
        |connection: &mut dyn Connection| connection.batching().map_or(0, |it| it.times_put_off());
    let mut results: Vec<Option<Result<T>>> = tables.iter().map(|_| None).collect();
    loop {
        for (table, result) in tables.iter().zip(&mut results).filter(|(_, it)| it.is_none()) {
            let before = put_off(connection);
            let outcome = read(connection, table);
            *result = (put_off(connection) == before).then_some(outcome);
        }
        match connection.batching() {
            Some(batching) if results.iter().any(Option::is_none) => batching.ask()?,
            _ => return Ok(results.into_iter().flatten().collect()),
        }
    }
}
