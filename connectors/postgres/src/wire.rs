//! One connection, driven by the thread that waits for it.
//!
//! It has a runtime of its own, without threads, so that no row crosses from one thread to another.
//! Nothing is sent or received between two waits.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::io::Read;
use std::net::{Shutdown, SocketAddr};
use std::pin::{Pin, pin};
use std::task::Poll;
use std::time::Duration;

use datax_arrow_engine::{Error, JobContext, Result, Timing};
use datax_arrow_sql::connection::TextRows;
use datax_arrow_sql::unix_socket;
use futures_util::future::try_join;
use socket2::{SockRef, TcpKeepalive};
use tokio::net::TcpStream;
use tokio::runtime::{Builder, Runtime};
use tokio::time;
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::{Client, Config, SimpleQueryMessage, Statement};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::batching::Batch;
use super::failure::{Failure, Reply};
use super::tap::{Tap, TappedTls, Valve};

/// How often a long wait looks whether the job has been stopped.
const CANCEL_POLL_INTERVAL: Duration = Duration::from_millis(100);
/// The longest wait for the server to take a cancellation, or to end the session.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);
const KEEPALIVE: TcpKeepalive =
    TcpKeepalive::new().with_time(Duration::from_secs(30)).with_interval(Duration::from_secs(10));

type Socket = Tap<TcpStream>;
type Traffic = Pin<Box<dyn Future<Output = Result<(), tokio_postgres::Error>> + Send>>;

#[derive(Clone)]
pub(super) enum Address {
    Tcp(SocketAddr),
    Socket(String),
}

/// Where to connect to, and how.
pub(super) struct Endpoint<'a> {
    pub host: &'a str,
    pub address: &'a Address,
    pub config: &'a Config,
    pub tls: &'a MakeRustlsConnect,
    pub timeout: Duration,
}

pub(super) struct Wire {
    /// Comes first, since the driver says goodbye only once the client has been dropped.
    pub client: Client,
    /// The server's major version.
    pub version: u32,
    pub valve: Valve,
    pub batch: RefCell<Option<Batch>>,
    /// The statements that will travel ahead of the next request.
    deferred: RefCell<String>,
    line: Line,
}

struct Line {
    /// The driver's side of the connection, until that ends.
    traffic: RefCell<Option<Traffic>>,
    /// Why it ended.
    end: RefCell<Option<tokio_postgres::Error>>,
    /// Whether a statement that nobody waits for may still be running.
    is_abandoned: Cell<bool>,
    /// How long the server may be silent.
    timeout: Option<Duration>,
    /// Whether a part of a long answer has come since the timeout last ran out.
    has_heard: Cell<bool>,
    cancel: Traffic,
    socket: std::net::TcpStream,
    runtime: Runtime,
    job: JobContext,
}

impl Wire {
    pub fn open(to: &Endpoint<'_>, job: &JobContext) -> Reply<Self> {
        let runtime = Builder::new_current_thread().enable_all().build().map_err(Error::new)?;
        let tls = || {
            let made = MakeTlsConnect::<Socket>::make_tls_connect(&mut to.tls.clone(), to.host);
            made.map_err(Error::new)
        };
        let valve = Valve::default();
        let log_in = async {
            let (stream, socket) = dial(to.address).await.map_err(|error| {
                Error::transient(error)
                    .help("check the host and the port, and that the server runs")
            })?;
            let stream = Tap::new(stream, valve.clone());
            Reply::Ok((socket, to.config.connect_raw(stream, TappedTls(tls()?)).await?))
        };
        let in_time = runtime
            .block_on(unless_stopped(job, async { time::timeout(to.timeout, log_in).await }))?;
        let (socket, (client, connection)) = in_time.map_err(|_| {
            Error::transient(format!("no answer within {} s", to.timeout.as_secs()))
                .help("check the host and the port, or raise `connectTimeout` in the URL")
        })??;

        valve.flow().is_logged_in = true;

        let version = connection.parameter("server_version").unwrap_or("");
        let version = version.split(|c: char| !c.is_ascii_digit()).next().unwrap_or("");
        let (token, address, tls) = (client.cancel_token(), to.address.clone(), tls()?);
        let cancel = Box::pin(async move {
            match dial(&address).await {
                Ok((stream, _)) => {
                    token.cancel_query_raw(Tap::new(stream, Valve::default()), tls).await
                }
                Err(_) => Ok(()),
            }
        });
        let version = version.parse().unwrap_or_default();
        let line = Line {
            traffic: RefCell::new(Some(Box::pin(connection))),
            end: RefCell::default(),
            is_abandoned: Cell::default(),
            timeout: Some(to.timeout),
            has_heard: Cell::default(),
            cancel,
            socket,
            runtime,
            job: job.clone(),
        };
        Ok(Self {
            client,
            version,
            valve,
            batch: RefCell::default(),
            deferred: RefCell::default(),
            line,
        })
    }

    pub fn job(&self) -> &JobContext {
        &self.line.job
    }

    /// Waits for a request of [`Self::client`], or until the job is stopped.
    pub fn wait<T>(
        &self,
        request: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> Reply<T> {
        self.job().check_cancelled()?;
        let outcome = self.line.runtime.block_on(unless_stopped(self.job(), self.serve(request)));
        outcome.inspect_err(|_| self.abandon())?
    }

    /// Has `sql` sent with the next request, which fails if it does. It has to begin a transaction
    /// or be part of one, so that the server then refuses that request too.
    pub fn defer(&self, sql: &str) {
        self.deferred.borrow_mut().extend([sql, "\n;"]);
    }

    async fn serve<T>(
        &self,
        request: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> Reply<T> {
        let deferred = self.deferred.take();
        if deferred.is_empty() {
            return self.line.serve(request).await;
        }
        let _timing = Timing::of(&deferred);
        Ok(self.line.serve(try_join(self.client.batch_execute(&deferred), request)).await?.1)
    }

    pub fn set_timeout(&mut self, timeout: Option<Duration>) {
        self.line.timeout = timeout;
    }

    /// Says, inside a wait for many rows, that one has come.
    pub fn hear(&self) {
        self.line.has_heard.set(true);
    }

    /// Has the running statement cancelled when the connection is dropped.
    pub fn abandon(&self) {
        self.line.is_abandoned.set(true);
    }

    pub fn execute(&self, sql: &str) -> Reply<()> {
        let _timing = Timing::of(sql);
        self.wait(self.client.batch_execute(sql))
    }

    /// Waits for the answer even if the job is stopped.
    pub fn execute_to_the_end(&self, sql: &str) -> Reply<()> {
        let _timing = Timing::of(sql);
        self.line.runtime.block_on(self.serve(self.client.batch_execute(sql)))
    }

    pub fn query(&self, sql: &str) -> Reply<TextRows> {
        if let Some(batch) = &mut *self.batch.borrow_mut() {
            return batch.rows.get(sql)?;
        }
        let _timing = Timing::of(sql);
        Ok(text_rows(&self.wait(self.client.simple_query(sql))?))
    }

    pub fn prepare(&self, sql: &str) -> Reply<Statement> {
        if let Some(batch) = &mut *self.batch.borrow_mut() {
            return batch.statements.get(sql)?;
        }
        self.wait(self.client.prepare(sql))
    }

    pub fn is_read_only(&self) -> Reply<bool> {
        Ok(self.rows("SHOW transaction_read_only")? == [["on"]])
    }

    /// The rows of a query that has `N` columns, with empty text for null.
    pub fn rows<const N: usize>(&self, sql: &str) -> Reply<Vec<[String; N]>> {
        Ok(arrays(self.query(sql)?))
    }
}

pub(super) fn text_rows(messages: &[SimpleQueryMessage]) -> TextRows {
    let rows = messages.iter().filter_map(|message| match message {
        SimpleQueryMessage::Row(row) => {
            Some((0..row.len()).map(|at| Some(row.try_get(at).ok()??.to_owned())).collect())
        }
        _ => None,
    });
    rows.collect()
}

pub(super) fn arrays<const N: usize>(rows: TextRows) -> Vec<[String; N]> {
    let texts = |row: Vec<Option<String>>| {
        let mut values = row.into_iter();
        std::array::from_fn(|_| values.next().flatten().unwrap_or_default())
    };
    rows.into_iter().map(texts).collect()
}

impl Line {
    /// Moves the connection's traffic until `request` has its answer.
    async fn serve<T>(
        &self,
        request: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> Reply<T> {
        let mut request = pin!(request);
        let mut answer = poll_fn(|cx| {
            let mut traffic = self.traffic.borrow_mut();
            if let Some(Poll::Ready(end)) = traffic.as_mut().map(|each| each.as_mut().poll(cx)) {
                // Dropping it fails the requests that are under way.
                *traffic = None;
                self.end.replace(end.err());
            }
            request.as_mut().poll(cx)
        });
        let answer = loop {
            let Some(timeout) = self.timeout else { break answer.await };
            match time::timeout(timeout, &mut answer).await {
                Ok(answer) => break answer,
                Err(_) if self.has_heard.take() => {}
                Err(_) => {
                    self.is_abandoned.set(true);
                    let error = Error::transient(format!("the server was silent for {timeout:?}"));
                    return Err(error
                        .help("check the server and the network, or raise `timeout`")
                        .into());
                }
            }
        };
        answer.map_err(|error| {
            Failure::from(self.end.take().filter(|_| error.is_closed()).unwrap_or(error))
        })
    }
}

/// Ends the session, and waits until the server has, so that it no longer holds locks or counts
/// against a connection limit. A failure here leaves the server to notice by itself.
impl Drop for Line {
    fn drop(&mut self) {
        let Some(traffic) = self.traffic.take() else { return };
        let close = async {
            if self.is_abandoned.get() {
                let _ = self.cancel.as_mut().await;
            }
            traffic.await
        };
        if let Ok(Ok(())) =
            self.runtime.block_on(async { time::timeout(CLOSE_TIMEOUT, close).await })
        {
            let _ = self.socket.shutdown(Shutdown::Write);
            let _ = (self.socket.set_nonblocking(false))
                .and_then(|()| self.socket.set_read_timeout(Some(CLOSE_TIMEOUT)))
                .and_then(|()| self.socket.read_to_end(&mut Vec::new()));
        }
    }
}

/// The socket, and a second handle that outlives the driver's.
async fn dial(address: &Address) -> std::io::Result<(TcpStream, std::net::TcpStream)> {
    let stream = match address {
        Address::Tcp(address) => {
            let stream = TcpStream::connect(address).await?;
            stream.set_nodelay(true)?;
            SockRef::from(&stream).set_tcp_keepalive(&KEEPALIVE)?;
            stream
        }
        Address::Socket(path) => {
            let stream = unix_socket::connect(path)?;
            stream.set_nonblocking(true)?;
            TcpStream::from_std(stream)?
        }
    };
    let handle = SockRef::from(&stream).try_clone()?.into();
    Ok((stream, handle))
}

async fn unless_stopped<T>(job: &JobContext, work: impl Future<Output = T>) -> Result<T> {
    let mut work = pin!(work);
    loop {
        if let Ok(outcome) = time::timeout(CANCEL_POLL_INTERVAL, work.as_mut()).await {
            return Ok(outcome);
        }
        job.check_cancelled()?;
    }
}
