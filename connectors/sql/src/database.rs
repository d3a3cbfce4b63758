//! One database of a job: where it is, how to log in, and the connections that tasks take turns on.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use datax_arrow_engine::{Availability, Error, ErrorKind, JobContext, Result, Secret, Timing};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::connection::{Connection, Server, ServerOptions};
use crate::dialect::Dialect;
use crate::url::Url;

/// The keys that readers and writers share.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Login {
    /// The user, unless the URL has one.
    #[schemars(extend("x-sample" = ""))]
    username: Option<String>,
    /// The password, unless the URL has one, or `PGPASSWORD` or `MYSQL_PWD`.
    #[schemars(extend("x-sample" = ""))]
    password: Option<Secret>,
    /// Statements that run first on each connection that moves rows.
    session: Vec<String>,
    /// Leaves the server's statement, idle and network timeouts in force for our connections.
    keep_server_timeouts: bool,
    /// The seconds for which the server may be silent, or 0 for no limit. By default an hour, and
    /// no limit for `preSql` and `postSql`.
    timeout: Option<u32>,
}

impl Login {
    pub fn credentials(&self) -> (String, Secret) {
        (self.username.clone().unwrap_or_default(), self.password.clone().unwrap_or_default())
    }
}

/// A query may sort for a long time before its first row.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(3600);

type Connect = fn(&(dyn Server + 'static), &JobContext) -> Result<Box<dyn Connection>>;

pub struct Database {
    pub url: Url,
    server: Box<dyn Server>,
    availability: Availability,
    session: Vec<String>,
    /// If the job sets one. Zero is no limit.
    timeout: Option<Duration>,
}

impl Database {
    pub fn new(
        text: &str,
        login: &Login,
        dialect: &Dialect,
        options: ServerOptions,
        job: &JobContext,
    ) -> Result<Self> {
        let mut url = (dialect.parse_url)(text)?;
        if !dialect.schemes.is_empty() && !dialect.schemes.contains(&url.scheme.as_str()) {
            let error = Error::new(format!("this plugin does not take `{}:` URLs", url.scheme));
            return Err(error.help(format!(
                "give a `jdbc:{}:` URL, or use that database's plugin",
                dialect.schemes[0]
            )));
        }
        let from_environment =
            || Some(Secret::new(std::env::var(dialect.password_variable?).ok()?));
        let user =
            login.username.clone().filter(|name| !name.trim().is_empty()).or(url.user.take());
        url.user = user.map(|user| {
            url.tenant.as_ref().map_or(user.clone(), |tenant| format!("{tenant}:{user}"))
        });
        let password = login.password.clone().filter(|password| !password.expose().is_empty());
        url.password = password.or(url.password.take());
        (dialect.complete_url)(&mut url)?;
        url.password = url.password.take().or_else(from_environment);

        let options = ServerOptions { keep_server_timeouts: login.keep_server_timeouts, ..options };
        let server = (dialect.server)(url.clone(), options)?;
        if url.scheme == "sqlite" {
            let file = url.database.strip_prefix("file:").unwrap_or(&url.database);
            job.uses_path(file);
            job.add_source(&datax_arrow_engine::resolve_path(file.as_ref()).to_string_lossy());
        }
        let in_url =
            url.property("socketTimeout").map(str::parse::<u32>).transpose().map_err(|_| {
                let help = format!("give it in units of {:?}", dialect.timeout_unit);
                Error::new("`socketTimeout` in the URL is not a whole number").help(help)
            })?;
        let asked = login.timeout.map(|seconds| Duration::from_secs(seconds.into()));
        let timeout = asked.or(in_url.map(|units| dialect.timeout_unit * units));
        let availability = Availability::new(url.name());
        Ok(Self { url, server, availability, session: login.session.clone(), timeout })
    }

    /// What a bare table name is looked up in.
    pub fn identity(&self) -> String {
        let mut identity = self.url.identity();
        for statement in self.session.iter().map(|sql| sql.trim().to_lowercase()) {
            if statement.starts_with("use ")
                || statement.contains("search_path")
                || statement.contains("schema")
            {
                identity += &format!(" [{statement}]");
            }
        }
        // In Oracle, a bare name is in the user's own schema.
        match &self.url.user {
            Some(user) if self.url.scheme == "oracle" => format!("{identity} as {user}"),
            _ => identity,
        }
    }

    /// A connection for `preSql` and `postSql`, which as in DataX does not run `session`.
    pub fn connect_plainly(&self, job: &JobContext) -> Result<Box<dyn Connection>> {
        self.open(self.timeout, job, Server::connect)
    }

    /// A connection on which foreign keys are ours to check, where the server allows that.
    pub(crate) fn connect_unchecked(
        &self,
        dialect: &Dialect,
        job: &JobContext,
    ) -> Result<Box<dyn Connection>> {
        let mut connection = self.connect(job)?;
        dialect
            .ddl()?
            .rules()
            .unchecked_session
            .iter()
            .try_for_each(|sql| connection.execute(sql))?;
        Ok(connection)
    }

    /// For statements that may rightly be silent for hours.
    pub(crate) fn lift_default_timeout(&self, connection: &mut dyn Connection) {
        connection.set_timeout(self.timeout.filter(|timeout| !timeout.is_zero()));
    }

    /// As [`Server::create`].
    pub(crate) fn create(&self) -> Result<bool> {
        self.server.create()
    }

    fn open(
        &self,
        timeout: Option<Duration>,
        job: &JobContext,
        connect: Connect,
    ) -> Result<Box<dyn Connection>> {
        let _timing = Timing::of(format_args!("connect to {}", self.url.name()));
        let connection = self.availability.retry(job).run_blocking(|| connect(&*self.server, job));
        let mut connection = connection
            .map_err(|error| error.at(format!("cannot connect to {}", self.url.name())))?;
        connection.set_timeout(timeout.filter(|timeout| !timeout.is_zero()));
        Ok(connection)
    }

    pub fn connect(&self, job: &JobContext) -> Result<Box<dyn Connection>> {
        self.start_session(job, Server::connect)
    }

    /// As [`Server::connect_to_log`].
    pub fn connect_to_log(&self, job: &JobContext) -> Result<Box<dyn Connection>> {
        self.start_session(job, Server::connect_to_log)
    }

    fn start_session(&self, job: &JobContext, connect: Connect) -> Result<Box<dyn Connection>> {
        let mut connection = self.open(self.timeout.or(Some(DEFAULT_TIMEOUT)), job, connect)?;
        for (index, statement) in self.session.iter().enumerate() {
            if let Some(statement) = statement_text(statement) {
                connection
                    .execute(statement)
                    .map_err(|error| error.key(format!("session[{index}]")))?;
            }
        }
        Ok(connection)
    }
}

pub(crate) fn all_columns() -> Vec<String> {
    vec!["*".to_owned()]
}

/// SQL from a job without its closing semicolon, unless it is blank.
pub fn statement_text(sql: &str) -> Option<&str> {
    let is_padding = |c: char| c.is_whitespace() || c == ';' || c == '；';
    Some(sql.trim_start().trim_end_matches(is_padding)).filter(|sql| !sql.is_empty())
}

/// Idle connections, each with the number of its database.
///
/// One is opened only in place of an idle one to another database, or when none is idle. So there
/// are never more than the tasks that run at once.
#[derive(Default)]
pub(crate) struct Pool(Mutex<Vec<(usize, Box<dyn Connection>)>>);

impl Pool {
    /// While `database` lets nobody in, a connection that another task gives back does as well.
    pub fn take(
        &self,
        number: usize,
        database: &Database,
        job: &JobContext,
        set_up: impl Fn(&mut dyn Connection) -> Result<()>,
    ) -> Result<Box<dyn Connection>> {
        let idle_or_new = || match self.take_idle(number) {
            Some(idle) => Ok((idle, false)),
            None => Ok((database.connect(&job.without_outage_timeout())?, true)),
        };
        let (mut connection, is_new) =
            database.availability.retry(job).run_blocking(idle_or_new)?;
        if is_new {
            set_up(connection.as_mut())?;
        }
        Ok(connection)
    }

    /// Closes one to another database, if there is none to this one.
    fn take_idle(&self, number: usize) -> Option<Box<dyn Connection>> {
        let mut idle = lock(&self.0);
        let found = idle.iter().position(|(owner, _)| *owner == number);
        let taken = found.map(|index| idle.swap_remove(index)).or_else(|| idle.pop());
        drop(idle);
        taken.filter(|(owner, _)| *owner == number).map(|(_, connection)| connection)
    }

    /// Only for a connection whose last use went well.
    pub fn give_back(&self, database: usize, connection: Box<dyn Connection>) {
        lock(&self.0).push((database, connection));
    }

    /// What has cut one connection may have cut the idle ones too.
    pub fn close_after(&self, error: &Error) {
        if error.kind() == ErrorKind::Transient {
            self.close();
        }
    }

    pub fn close(&self) {
        lock(&self.0).clear();
    }
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
