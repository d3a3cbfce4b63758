//! Sends one load until it has landed, once.

use std::io::{BufRead, Read};
use std::time::Duration;

use datax_arrow_engine::{
    Backoff, DirtyRow, Error, ErrorKind, Input, JobContext, Result, Secret, Source,
};
use datax_arrow_http::header::{self, HeaderMap, HeaderName, HeaderValue};
use datax_arrow_http::{self as http, Method, Reply, Url};
use datax_arrow_sql::database::Login;
use serde::Deserialize;
use serde_json::Value as Json;

use super::Flavour;
use super::body::Load;
use super::params::Params;

/// The server's own limit for a load is ten minutes, unless `timeout` in `loadProps` raises it.
const LOAD_TIMEOUT: Duration = Duration::from_secs(3600);
const RATIO: &str = "max_filter_ratio";

pub(super) struct Server {
    http: http::Client,
    hosts: Vec<Url>,
    /// The database and the table.
    path: [String; 2],
    login: (String, Secret),
    headers: HeaderMap,
    label_prefix: String,
    retries: u32,
}

impl Server {
    /// Whether strict mode meets a partial update of Doris, in a job that says nothing of new keys.
    pub fn may_refuse_new_keys(&self) -> bool {
        let is = |name: &str, value: &str| {
            self.headers
                .get(name)
                .is_some_and(|it| it.as_bytes().eq_ignore_ascii_case(value.as_bytes()))
        };
        is("strict_mode", "true")
            && is("partial_columns", "true")
            && !self.headers.contains_key("partial_update_new_key_behavior")
    }

    /// Its hosts, the database and the table.
    pub fn identity(&self) -> String {
        let mut hosts: Vec<String> = self.hosts.iter().map(http::server_of).collect();
        hosts.sort();
        format!("{}/{}", hosts.join(","), self.path.join("."))
    }

    pub fn new(flavour: &Flavour, params: &Params, login: &Login, path: [&str; 2]) -> Result<Self> {
        let host = |text: &String| {
            http::parse_url(&if text.contains("://") {
                text.clone()
            } else {
                format!("http://{}", text.trim())
            })
        };
        let hosts = params
            .load_url
            .iter()
            .map(host)
            .collect::<Result<Vec<_>>>()
            .map_err(|error| error.key("loadUrl"))?;
        if hosts.is_empty() {
            return Err(Error::new("the list is empty")
                .key("loadUrl")
                .help(r#"write ["host:8030"]"#));
        }
        // Without it, the server stores null for a value that it cannot convert.
        let mut headers = HeaderMap::from_iter([(
            HeaderName::from_static("strict_mode"),
            HeaderValue::from_static("true"),
        )]);
        for (name, value) in params.properties() {
            let blame = |error: Error| error.key(format!("loadProps.{name}"));
            let is_off = ["false", "off_mode"].contains(&value.to_lowercase().as_str());
            if name == "label"
                || (["two_phase_commit", "group_commit", "enable_merge_commit"].contains(&&*name)
                    && !is_off)
            {
                return Err(blame(
                    Error::new("with it, loads would not land exactly once").help("take it out"),
                ));
            }
            if !["column_separator", flavour.row_delimiter].contains(&&*name) {
                headers.insert(
                    HeaderName::try_from(&name).map_err(|error| blame(Error::new(error)))?,
                    header_value(&value).map_err(blame)?,
                );
            }
        }
        Ok(Self {
            http: http::Client::new(LOAD_TIMEOUT),
            hosts,
            path: path.map(str::to_owned),
            login: login.credentials(),
            headers,
            label_prefix: params
                .label_prefix
                .clone()
                .unwrap_or_else(|| flavour.label_prefix.to_owned()),
            retries: params.max_retries.unwrap_or(3),
        })
    }

    fn request(&self, method: Method, url: Url) -> Result<http::RequestBuilder> {
        Ok(self.http.request(method, url)?.basic_auth(&self.login.0, Some(self.login.1.expose())))
    }

    /// A frontend sends the request on to a backend, which needs the login too.
    fn send(
        &self,
        mut url: Url,
        make: impl Fn(Url) -> Result<http::RequestBuilder>,
        job: &JobContext,
    ) -> Result<(Json, bool)> {
        for hops in 0..4 {
            let reply = http::send(make(url.clone())?, job)?;
            let next = reply
                .header("location")
                .filter(|_| reply.status().is_redirection())
                .and_then(|place| url.join(place).ok());
            match next.filter(|next| next.scheme() == "https" || url.scheme() == "http") {
                Some(next) => url = next,
                None => return Ok((json_of(reply)?, hops == 0)),
            }
            let _ = (url.set_username(""), url.set_password(None));
        }
        Err(Error::new("the server redirects in a circle").key("loadUrl"))
    }
}

fn header_value(text: &str) -> Result<HeaderValue> {
    HeaderValue::from_bytes(text.as_bytes()).map_err(|_| {
        Error::new(format!("{text:?} cannot stand in a header"))
            .help("take the control characters out")
    })
}

fn json_of(reply: Reply) -> Result<Json> {
    let body = match reply.status().is_server_error() {
        true => return Err(Error::transient(reply.into_error().message())),
        false => reply.successful()?.bytes()?,
    };
    serde_json::from_slice(&body).map_err(|_| {
        Error::new(format!("the reply is not JSON: {:.200}", String::from_utf8_lossy(&body)))
            .help("give the HTTP port in `loadUrl`, usually 8030")
    })
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Outcome {
    #[serde(alias = "status")]
    status: String,
    #[serde(alias = "msg")]
    message: String,
    number_total_rows: Option<usize>,
    number_filtered_rows: usize,
    number_unselected_rows: usize,
    #[serde(rename = "ErrorURL")]
    error_url: Option<String>,
}

/// The loads of one task.
pub(super) struct Loader<'a> {
    server: &'a Server,
    job: &'a JobContext,
    host: usize,
    /// Whether that host takes the rows itself.
    is_backend: bool,
}

impl<'a> Loader<'a> {
    pub fn new(server: &'a Server, input: &Input<'a>) -> Self {
        Self { server, job: input.job(), host: input.task().id(), is_backend: false }
    }

    /// Unless the job sets a ratio, the server may at first filter no row. If it would, those count
    /// as dirty, so that the job's error limit decides before anything lands.
    pub fn load(&mut self, load: Load, input: &Input<'_>) -> Result<()> {
        if load.rows == 0 {
            return Ok(());
        }
        let (mut outcome, mut dirty) = (self.until_answered(&load, "0")?, 0);
        if outcome.status == "Fail"
            && outcome.number_filtered_rows > 0
            && !self.server.headers.contains_key(RATIO)
        {
            dirty = self.count_filtered(
                &outcome,
                0..outcome.number_filtered_rows.min(load.rows),
                input,
            )?;
            if dirty == load.rows {
                return Ok(());
            }
            outcome = self.until_answered(&load, "1")?;
        }
        if !["Success", "Publish Timeout"].contains(&outcome.status.as_str()) {
            let details = self
                .error_log(&outcome)
                .into_iter()
                .next()
                .map_or(String::new(), |line| format!("; {line}"));
            return Err(Error::new(format!("the load failed: {}{details}", outcome.message))
                .help("check the table, `column` and `loadProps`"));
        }
        if let Some(total) = outcome.number_total_rows.filter(|total| *total != load.rows) {
            return Err(Error::new(format!(
                "{} rows were sent, but the server has loaded them as {total}",
                load.rows
            ))
            .help("check the table's new rows, and `loadProps`"));
        }
        dirty += self.count_filtered(
            &outcome,
            dirty..outcome.number_filtered_rows.min(load.rows),
            input,
        )?;
        if outcome.number_unselected_rows > 0 {
            input.task().warn(
                "the server left a row out for `where` in `loadProps`",
                outcome.number_unselected_rows as u64,
            );
        }
        input.mark_committed((load.rows - dirty) as u64);
        Ok(())
    }

    /// The server does not say which rows they are, but its log quotes the first few.
    fn count_filtered(
        &self,
        outcome: &Outcome,
        rows: std::ops::Range<usize>,
        input: &Input<'_>,
    ) -> Result<usize> {
        let log = if rows.is_empty() { Vec::new() } else { self.error_log(outcome) };
        let source = Source::rows(format!("what {} filtered from a load", self.server.path[1]));
        for row in rows.clone() {
            let reason =
                log.get(row).cloned().unwrap_or_else(|| "the server gave no reason".to_owned());
            input.reject_row(&DirtyRow {
                location: source.locate(row as u64 + 1),
                column: None,
                reason,
                values: Vec::new(),
            })?;
        }
        Ok(rows.len())
    }

    /// As much of it as can be had: the backend's address may be one that only the cluster reaches.
    fn error_log(&self, outcome: &Outcome) -> Vec<String> {
        let read = || {
            let request = self
                .server
                .http
                .request(Method::GET, http::parse_url(outcome.error_url.as_ref()?).ok()?)
                .ok()?;
            let reply = http::send(request.timeout(Duration::from_secs(5)), self.job)
                .ok()?
                .successful()
                .ok()?;
            Some(
                reply
                    .take(1 << 20)
                    .lines()
                    .map_while(Result::ok)
                    .filter(|line| !line.is_empty())
                    .collect(),
            )
        };
        read().unwrap_or_default()
    }

    fn until_answered(&mut self, load: &Load, ratio: &str) -> Result<Outcome> {
        let (label, mut attempt) =
            (format!("{}{}", self.server.label_prefix, uuid::Uuid::new_v4()), 0);
        // Each host gets its turn.
        let attempts = self.server.retries.saturating_add(1).max(self.server.hosts.len() as u32);
        let mut pauses =
            Backoff::new(attempts, Duration::from_millis(500), Duration::from_secs(10));
        loop {
            let outcome = self.put(load, &label, ratio, attempt).and_then(|outcome| match outcome
                .status
                .as_str()
            {
                "Label Already Exists" => self.settle(&label, ratio),
                _ => Ok(outcome),
            });
            // The label of a load that has failed is free again.
            let may_pass = match &outcome {
                Ok(outcome) => outcome.status == "Fail" && outcome.number_filtered_rows == 0,
                Err(error) => error.kind() == ErrorKind::Transient,
            };
            let Some(pause) = pauses.next().filter(|_| may_pass) else {
                return outcome.map_err(|error| error.at(format!("the load {label}")));
            };
            (attempt, self.host, self.is_backend) = (attempt + 1, self.host + 1, false);
            self.job.sleep(pause)?;
        }
    }

    fn url(&self, last: &[&str]) -> Url {
        let mut url = self.server.hosts[self.host % self.server.hosts.len()].clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(["api", &self.server.path[0]]).extend(last);
        }
        url
    }

    fn put(&mut self, load: &Load, label: &str, ratio: &str, attempt: u32) -> Result<Outcome> {
        let mut headers = HeaderMap::new();
        let own = [("label", label), ("expect", "100-continue"), (RATIO, ratio)];
        for (name, value) in
            own.into_iter().chain(load.headers.iter().map(|(name, value)| (*name, value.as_str())))
        {
            headers.insert(name, header_value(value)?);
        }
        headers.extend(self.server.headers.clone());
        // This one describes the body that we have made.
        load.headers.iter().filter(|(name, _)| *name == "strip_outer_array").for_each(
            |(name, _)| {
                headers.insert(*name, HeaderValue::from_static("true"));
            },
        );
        headers.insert(header::CONTENT_LENGTH, load.bytes.len().into());
        let first = self.url(&[&self.server.path[1], "_stream_load"]);
        let request = |url: Url| {
            // A frontend redirects at once, and may hang up on a client that sends it the rows.
            let pause = if url == first && !self.is_backend {
                Duration::from_millis(250) * (1 + 4 * attempt)
            } else {
                Duration::ZERO
            };
            Ok(self
                .server
                .request(Method::PUT, url)?
                .headers(headers.clone())
                .body(http::body_after(pause, load.bytes.clone())))
        };
        let (reply, is_backend) = self.server.send(first.clone(), request, self.job)?;
        self.is_backend = is_backend;
        let outcome =
            Outcome::deserialize(&reply).ok().filter(|outcome| !outcome.status.is_empty());
        outcome.ok_or_else(|| {
            Error::transient(format!("the reply has no status: {:.300}", reply.to_string()))
        })
    }

    /// Waits for what becomes of an earlier attempt, whose reply was lost.
    fn settle(&self, label: &str, ratio: &str) -> Result<Outcome> {
        let mut url = self.url(&["get_load_state"]);
        url.query_pairs_mut().append_pair("label", label);
        for _ in 0..LOAD_TIMEOUT.as_secs() {
            let (reply, _) = self.server.send(
                url.clone(),
                |url| self.server.request(Method::GET, url),
                self.job,
            )?;
            match reply["state"].as_str().or(reply["data"].as_str()) {
                Some("VISIBLE" | "COMMITTED") => {
                    let own = self.server.headers.get(RATIO).and_then(|it| it.to_str().ok());
                    if own.unwrap_or(ratio).parse() != Ok(0.0) {
                        return Err(Error::new(
                            "it has landed, but its reply was lost, and with it the count of the rows that were filtered",
                        )
                        .help("compare the table with the source"));
                    }
                    return Ok(Outcome { status: "Success".to_owned(), ..Outcome::default() });
                }
                Some("PREPARE" | "PREPARED" | "PRECOMMITTED") => {
                    self.job.sleep(Duration::from_secs(1))?
                }
                _ => {
                    return Err(Error::transient(format!(
                        "an earlier attempt has not landed: {reply}"
                    )));
                }
            }
        }
        Err(Error::new("it is not known whether it has landed")
            .help("look for its label on the server"))
    }
}
