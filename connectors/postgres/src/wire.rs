//! The requests of one connection. Those that need not wait for each other travel together.

use std::cell::{RefCell, RefMut};
use std::time::Duration;

use datax_arrow_engine::{JobContext, Result, Timing};
use datax_arrow_sql::connection::TextRows;

use super::batching::Batch;
use super::client::{Answer, Client, Event};
use super::failure::{Failure, Reply};
use super::protocol::{Format, Requests, garbled};
use super::settings::LocalSettings;
use super::types::{Column, KnownTypes};

pub(super) struct Wire {
    client: RefCell<Client>,
    /// The server's major version.
    pub version: u32,
    /// What each transaction starts with, if a pooler stands before the server.
    pub local_settings: Option<LocalSettings>,
    pub batch: RefCell<Option<Batch>>,
    pub types: KnownTypes,
    /// The statements that will travel ahead of the next request.
    deferred: RefCell<String>,
    job: JobContext,
}

#[derive(Clone, Copy)]
pub(super) enum Request<'a> {
    /// Statements whose rows are ignored.
    Execute(&'a str),
    Query(&'a str),
    /// The columns of a query.
    Describe(&'a str),
}

impl Wire {
    pub fn new(client: Client, job: &JobContext) -> Self {
        Self {
            version: client.welcome.version,
            client: RefCell::new(client),
            local_settings: None,
            batch: RefCell::default(),
            types: KnownTypes::default(),
            deferred: RefCell::default(),
            job: job.clone(),
        }
    }

    pub fn into_client(self) -> Client {
        self.client.into_inner()
    }

    pub fn job(&self) -> &JobContext {
        &self.job
    }

    pub fn set_timeout(&mut self, timeout: Option<Duration>) {
        self.client.get_mut().socket.set_timeout(timeout);
    }

    /// Whether the process that answers is another than the one that the login named.
    pub fn is_pooled(&self) -> Result<bool> {
        let named = self.client.borrow().welcome.process_id.to_string();
        match self.rows("SELECT pg_backend_pid()") {
            Err(failure) if failure.is_about_the_statement() => Ok(false),
            rows => Ok(rows? != [[named]]),
        }
    }

    /// Has `sql` sent with the next request, which fails if it does. It has to begin a transaction
    /// or be part of one, so that the server then refuses that request too.
    pub fn defer(&self, sql: &str) {
        self.deferred.borrow_mut().extend([sql, "\n;"]);
    }

    pub fn execute(&self, sql: &str) -> Reply<()> {
        let _timing = Timing::of(sql);
        self.ask(Request::Execute(sql)).map(drop)
    }

    /// Waits for the answer even if the job is stopped.
    pub fn execute_to_the_end(&self, sql: &str) -> Reply<()> {
        let _timing = Timing::of(sql);
        self.client.borrow_mut().socket.obey(self.job.uncancellable());
        let answers = self.exchange(&[Request::Execute(sql)]);
        self.client.borrow_mut().socket.obey(self.job.clone());
        answers?.into_iter().try_for_each(|answer| answer.map(drop))
    }

    pub fn query(&self, sql: &str) -> Reply<TextRows> {
        if let Some(batch) = &mut *self.batch.borrow_mut() {
            return batch.rows.get(sql)?;
        }
        let _timing = Timing::of(sql);
        Ok(self.ask(Request::Query(sql))?.rows)
    }

    /// The rows of a query that has `N` columns, with empty text for null.
    pub fn rows<const N: usize>(&self, sql: &str) -> Reply<Vec<[String; N]>> {
        Ok(arrays(self.query(sql)?))
    }

    pub fn describe(&self, sql: &str) -> Reply<Vec<Column>> {
        let known = self.batch.borrow_mut().as_mut().map(|batch| batch.columns.get(sql));
        let described = match known {
            Some(known) => known??,
            None => self.ask(Request::Describe(sql))?.columns,
        };
        self.types.resolve(self, described)
    }

    pub fn is_read_only(&self) -> Reply<bool> {
        Ok(self.rows("SHOW transaction_read_only")? == [["on"]])
    }

    fn ask(&self, request: Request<'_>) -> Reply<Answer> {
        self.ask_all(&[request])?.pop().ok_or_else(garbled)?
    }

    /// The server's answer or objection to each, in one round trip. None may begin a transaction,
    /// unless it is the last.
    pub fn ask_all(&self, requests: &[Request<'_>]) -> Reply<Vec<Reply<Answer>>> {
        self.job.check_cancelled()?;
        self.exchange(requests)
    }

    fn exchange(&self, requests: &[Request<'_>]) -> Reply<Vec<Reply<Answer>>> {
        let mut pipeline = self.pipeline()?;
        let mut places = Vec::with_capacity(requests.len());
        for request in requests {
            places.push(match *request {
                Request::Execute(sql) | Request::Query(sql) => pipeline.query(sql)?,
                Request::Describe(sql) => pipeline.enclose(|messages| messages.describe(sql))?,
            });
        }
        let mut exchange = pipeline.send(self)?;
        let mut answers = Vec::with_capacity(requests.len());
        for (request, place) in requests.iter().zip(places) {
            exchange.skip_to(place)?;
            match exchange.client.answer(matches!(request, Request::Query(_))) {
                Err(failure) if !failure.is_about_the_statement() => return Err(failure),
                answer => answers.push(answer),
            }
        }
        exchange.finish()?;
        Ok(answers)
    }

    /// Starts a query whose columns come in `formats`. The caller reads its events to the end.
    pub fn select(&self, sql: &str, formats: &[Format]) -> Reply<Exchange<'_>> {
        self.job.check_cancelled()?;
        let mut pipeline = self.pipeline()?;
        let place = pipeline.enclose(|messages| messages.select(sql, formats))?;
        let mut exchange = pipeline.send(self)?;
        exchange.skip_to(place)?;
        Ok(exchange)
    }

    /// Starts a `COPY` from the client.
    pub fn copy_in(&self, sql: &str) -> Reply<CopyIn<'_>> {
        self.job.check_cancelled()?;
        let mut pipeline = self.pipeline()?;
        let place = pipeline.query(sql)?;
        let mut exchange = pipeline.send(self)?;
        exchange.skip_to(place)?;
        match exchange.client.next_event()? {
            Event::CopyIn => Ok(CopyIn { client: exchange.client, message: Requests::default() }),
            _ => Err(garbled().into()),
        }
    }

    fn pipeline(&self) -> Result<Pipeline<'_>> {
        let is_idle = !self.client.borrow().is_in_transaction;
        let settings = self.local_settings.as_ref().filter(|_| is_idle).map(LocalSettings::sql);
        let mut pipeline = Pipeline { messages: Requests::default(), settings, timing: None };
        let deferred = self.deferred.take();
        if !deferred.is_empty() {
            pipeline.query(&deferred)?;
            (pipeline.settings, pipeline.timing) = (None, Some(Timing::of(deferred)));
        }
        Ok(pipeline)
    }
}

/// Requests that have not been sent.
struct Pipeline<'a> {
    messages: Requests,
    /// What each needs before it, if each is a transaction of its own behind a pooler.
    settings: Option<&'a str>,
    timing: Option<Timing>,
}

impl Pipeline<'_> {
    /// Gives the number of answers that come before its own.
    fn query(&mut self, sql: &str) -> Result<usize> {
        let place = self.messages.count;
        match self.settings {
            Some(settings) => self.messages.query(&format!("{settings}{sql}"))?,
            None => self.messages.query(sql)?,
        }
        Ok(place)
    }

    /// The same for a request that can hold only one statement.
    fn enclose(&mut self, add: impl FnOnce(&mut Requests) -> Result<()>) -> Result<usize> {
        if self.settings.is_some() {
            self.query("BEGIN")?;
        }
        let place = self.messages.count;
        add(&mut self.messages)?;
        if self.settings.is_some() {
            self.messages.query("COMMIT")?;
        }
        Ok(place)
    }

    fn send(self, wire: &Wire) -> Reply<Exchange<'_>> {
        let mut client = wire.client.borrow_mut();
        client.send(&self.messages)?;
        Ok(Exchange { client, count: self.messages.count, _timing: self.timing })
    }
}

/// Requests whose answers are on their way.
pub(super) struct Exchange<'a> {
    pub client: RefMut<'a, Client>,
    count: usize,
    _timing: Option<Timing>,
}

impl Exchange<'_> {
    /// Reads the answers before `place`. If one is an error, it reads all others too.
    fn skip_to(&mut self, place: usize) -> Reply<()> {
        while self.count - self.client.unanswered() < place {
            if let Err(failure) = self.client.answer(false) {
                return Err(self.give_up(failure));
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> Reply<()> {
        self.skip_to(self.count)
    }

    /// Leaves the connection fit for the next request, if `failure` has not broken it.
    pub fn give_up(&mut self, failure: Failure) -> Failure {
        let mut goes_on = failure.is_about_the_statement();
        while goes_on && self.client.unanswered() > 0 {
            goes_on = self.client.answer(false).err().is_none_or(|it| it.is_about_the_statement());
        }
        failure
    }
}

/// A `COPY` that takes rows. If it is dropped, the connection can only be closed.
pub(super) struct CopyIn<'a> {
    client: RefMut<'a, Client>,
    message: Requests,
}

impl CopyIn<'_> {
    /// Fails as soon as the server has refused an earlier row.
    pub fn send(&mut self, rows: &[u8]) -> Reply<()> {
        self.message.bytes.clear();
        self.message.push(b'd', &[rows])?;
        self.client.send_more(&self.message)?;
        self.client.socket.receive_now()?;
        self.client.check_arrived()
    }

    pub fn finish(mut self) -> Reply<()> {
        self.message.bytes.clear();
        self.message.push(b'c', &[])?;
        self.client.send_more(&self.message)?;
        self.client.answer(false).map(drop)
    }

    /// Has the server take none of the rows.
    pub fn abort(mut self) -> Reply<()> {
        self.client.fail_copy("a value cannot be sent")?;
        match self.client.answer(false) {
            Err(failure) if !failure.is_about_the_statement() => Err(failure),
            _ => Ok(()),
        }
    }
}

pub(super) fn arrays<const N: usize>(rows: TextRows) -> Vec<[String; N]> {
    let texts = |row: Vec<Option<String>>| {
        let mut values = row.into_iter();
        std::array::from_fn(|_| values.next().flatten().unwrap_or_default())
    };
    rows.into_iter().map(texts).collect()
}
