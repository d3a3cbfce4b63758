//! Requests to ClickHouse's HTTP interface, and what its errors mean.

use std::time::Duration;

use datax_arrow_engine::{Error, JobContext, Result, Secret};
use datax_arrow_http::{self as http, Method, Reply};
use datax_arrow_sql::url::{Host, Url};

#[derive(Clone)]
pub(super) struct Endpoint {
    /// Alternatives, of which a client has the one that answered.
    urls: Vec<http::Url>,
    user: String,
    password: Secret,
}

impl Endpoint {
    pub fn new(url: &Url) -> Result<Self> {
        let is_secure = url.flag("ssl")?.unwrap_or(url.variant == "https");
        let (scheme, usual_port) = if is_secure { ("https", 8443) } else { ("http", 8123) };
        let database = url.property("database").unwrap_or(&url.database);
        let address = |Host { name, port }: &Host| {
            let host = if name.contains(':') { format!("[{name}]") } else { name.clone() };
            let mut address =
                http::parse_url(&format!("{scheme}://{host}:{}/", port.unwrap_or(usual_port)))?;
            if !database.is_empty() {
                address.query_pairs_mut().append_pair("database", database);
            }
            Ok(address)
        };
        Ok(Self {
            urls: url.hosts.iter().map(address).collect::<Result<_>>()?,
            user: url.user.clone().unwrap_or_else(|| "default".to_owned()),
            password: url.password.clone().unwrap_or_default(),
        })
    }

    /// One for each of the alternatives, in their order.
    pub fn clients(&self, job: &JobContext) -> impl Iterator<Item = Client> {
        self.urls.iter().map(|url| Client {
            http: http::Client::new(Duration::from_secs(10)),
            url: url.clone(),
            login: self.clone(),
            job: job.clone(),
        })
    }
}

pub(super) struct Client {
    http: http::Client,
    /// With the settings of every request.
    url: http::Url,
    login: Endpoint,
    pub job: JobContext,
}

impl Client {
    pub fn set_timeout(&mut self, timeout: Option<Duration>) {
        self.http = http::Client::new(timeout.unwrap_or(Duration::from_secs(u32::MAX.into())));
    }

    /// Changes a setting for all later requests.
    pub fn set(&mut self, name: &str, value: &str) {
        self.url.query_pairs_mut().append_pair(name, value);
    }

    /// Sends a statement, or the rows for the one that is among the `settings`.
    pub fn post(&self, settings: &[(&str, &str)], body: Vec<u8>) -> Result<Reply> {
        let mut url = self.url.clone();
        url.query_pairs_mut().extend_pairs(settings);
        let Endpoint { user, password, .. } = &self.login;
        let request =
            self.http.request(Method::POST, url)?.basic_auth(user, Some(password.expose()));
        http::send(request.body(body), &self.job)?.successful().map_err(explain)
    }
}

/// The number in `Code: 60. DB::Exception: ...`.
pub(super) fn code_of(error: &Error) -> Option<u32> {
    let message = error.message();
    let (_, rest) = message.split_once("Code: ")?;
    rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

pub(super) fn explain(error: Error) -> Error {
    match code_of(&error) {
        // Too many queries or parts, the network between servers, and a replica without its keeper.
        Some(202 | 209 | 210 | 242 | 252 | 999) => Error::transient(error.message()),
        Some(16 | 47 | 60 | 81) => error.help("check its name in the job"),
        Some(192..=194 | 516) => error.help("check `username` and `password`"),
        _ if error.message().contains("is for clickhouse-client") => {
            error.help("give the HTTP port, usually 8123")
        }
        _ => error,
    }
}
