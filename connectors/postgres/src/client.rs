//! Sends requests, and sorts the server's messages into answers.

use std::ops::Range;
use std::time::Duration;

use datax_arrow_engine::{Error, JobContext, Result};
use datax_arrow_sql::connection::TextRows;
use datax_arrow_sql::socket::Socket;

use super::failure::{Failure, Reply, ServerError};
use super::login::{Account, Endpoint, Welcome};
use super::protocol::{Body, Described, HEADER, Requests, keep_next, reply, split_header};

/// The longest wait for the server to take a cancellation, or to end the session.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct Client {
    pub socket: Socket,
    pub welcome: Welcome,
    endpoint: Endpoint,
    job: JobContext,
    /// The requests whose answers have not ended.
    unanswered: usize,
    /// As of the last answer.
    pub is_in_transaction: bool,
}

/// The answer to one request.
#[derive(Clone, Default)]
pub(super) struct Answer {
    pub columns: Vec<Described>,
    pub rows: TextRows,
}

/// What stands out among the messages of an answer.
pub(super) enum Event {
    Columns(Vec<Described>),
    /// Where a row is in [`Socket::kept`].
    Row(Range<usize>),
    /// The server waits for the rows of a `COPY`.
    CopyIn,
    End,
}

impl Client {
    pub fn open(endpoint: &Endpoint, account: &Account, job: &JobContext) -> Reply<Self> {
        let (socket, welcome) = endpoint.log_in(account, job)?;
        let address = socket.peer().unwrap_or_else(|| endpoint.address.clone());
        let endpoint = Endpoint { address, timeout: CLOSE_TIMEOUT, ..endpoint.clone() };
        Ok(Self {
            socket,
            welcome,
            endpoint,
            job: job.clone(),
            unanswered: 0,
            is_in_transaction: false,
        })
    }

    /// Fails if an earlier answer was not read to its end, which would be taken for the next one.
    pub fn send(&mut self, requests: &Requests) -> Reply<()> {
        if self.unanswered > 0 {
            return Err(Error::transient("the connection was given up in mid-statement").into());
        }
        self.unanswered = requests.count;
        self.send_more(requests)
    }

    /// Sends what belongs to a request that is under way.
    pub fn send_more(&mut self, messages: &Requests) -> Reply<()> {
        let Err(lost) = self.socket.send(&messages.bytes) else { return Ok(()) };
        // A server that ends a session says why.
        let _ = self.socket.receive_now();
        self.check_arrived().and(Err(lost.into()))
    }

    /// Fails if an error is among the messages that have arrived. It passes over the others.
    pub fn check_arrived(&mut self) -> Reply<()> {
        while let Some((letter, length)) = split_header(self.socket.unread())
            && self.socket.unread().len() >= HEADER + length
        {
            let (_, body) = keep_next(&mut self.socket)?;
            if letter == reply::ERROR {
                return Err(self.refusal(body));
            }
        }
        self.socket.discard_taken();
        Ok(())
    }

    /// An error of the server ends the answer.
    #[inline(always)]
    pub fn next_event(&mut self) -> Reply<Event> {
        loop {
            let (letter, body) = keep_next(&mut self.socket)?;
            if letter == reply::DATA_ROW {
                return Ok(Event::Row(body));
            }
            if let Some(event) = self.rare_event(letter, body)? {
                return Ok(event);
            }
        }
    }

    #[inline(never)]
    fn rare_event(&mut self, letter: u8, body: Range<usize>) -> Reply<Option<Event>> {
        let bytes = &self.socket.kept()[body.clone()];
        Ok(match letter {
            reply::ROW_DESCRIPTION => Some(Event::Columns(Body(bytes).row_description()?)),
            reply::COPY_IN => Some(Event::CopyIn),
            reply::ERROR => return Err(self.refusal(body)),
            reply::READY => {
                self.is_in_transaction = bytes != b"I";
                self.unanswered = self.unanswered.saturating_sub(1);
                Some(Event::End)
            }
            _ => None,
        })
    }

    /// The error in `body`, after its answer has been read to the end.
    pub fn refusal(&mut self, body: Range<usize>) -> Failure {
        let error = match ServerError::parse(Body(&self.socket.kept()[body])) {
            Ok(error) => error,
            Err(garbled) => return garbled.into(),
        };
        while !error.ends_session
            && let Ok((kind, body)) = keep_next(&mut self.socket)
        {
            if kind == reply::READY {
                let _ = self.rare_event(kind, body);
                break;
            }
        }
        Failure::Server(error)
    }

    /// The next answer. Its rows are dropped unless it `keeps_rows`.
    pub fn answer(&mut self, keeps_rows: bool) -> Reply<Answer> {
        let mut answer = Answer::default();
        loop {
            self.socket.discard_taken();
            match self.next_event()? {
                Event::Columns(columns) => answer.columns = columns,
                Event::Row(row) if keeps_rows => {
                    answer.rows.push(Body(&self.socket.kept()[row]).text_row()?);
                }
                Event::Row(_) => {}
                Event::CopyIn => self.fail_copy("a job's own statement gets no rows")?,
                Event::End => return Ok(answer),
            }
        }
    }

    /// Has the server undo a `COPY`, and answer it with an error.
    pub fn fail_copy(&mut self, reason: &str) -> Result<()> {
        let mut message = Requests::default();
        message.push(b'f', &[reason.as_bytes(), b"\0"])?;
        self.socket.send(&message.bytes)
    }

    /// How many answers are yet to end.
    pub fn unanswered(&self) -> usize {
        self.unanswered
    }
}

/// Ends the session, and waits until the server has, so that it no longer holds locks or counts
/// against a connection limit. A failure here leaves the server to notice by itself.
impl Drop for Client {
    fn drop(&mut self) {
        let job = self.job.uncancellable();
        if self.unanswered > 0 {
            let _ = self.endpoint.cancel(&self.welcome, &job);
        }
        self.socket.obey(job);
        self.socket.set_timeout(Some(CLOSE_TIMEOUT));
        let start = std::time::Instant::now();
        if self.socket.send(b"X\0\0\0\x04").is_ok() {
            while start.elapsed() < CLOSE_TIMEOUT && keep_next(&mut self.socket).is_ok() {
                self.socket.discard_taken();
            }
        }
    }
}
