//! Where an index is, and requests to its cluster.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use datax_arrow_engine::{Error, ErrorKind, JobContext, Result, Secret};
use datax_arrow_http::{self as http, Method, Reply, Url};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value as Json;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Place {
    /// Such as `http://host:9200`. Several, with commas between them, are tried in turn.
    endpoint: String,
    /// The index.
    index: String,
    /// The type of its documents, which only Elasticsearch before 7 has.
    #[serde(alias = "type")]
    index_type: Option<String>,
    /// The user, if the server wants one.
    #[serde(alias = "accessId")]
    username: Option<String>,
    /// The password.
    #[serde(alias = "accessKey", alias = "accesskey")]
    password: Option<Secret>,
    /// Headers for each request, such as `Authorization`.
    #[serde(default)]
    headers: BTreeMap<String, Secret>,
    /// The major version, where the server may not be asked for it.
    es_version: Option<u32>,
    /// Accepted for DataX's sake: only `endpoint` is used.
    #[serde(rename = "discovery")]
    _discovery: Option<bool>,
    /// Accepted for DataX's sake: nothing is compressed.
    #[serde(rename = "compress", alias = "compression")]
    _compress: Option<bool>,
    /// Accepted for DataX's sake: each task has its own connection.
    #[serde(rename = "multiThread")]
    _multi_thread: Option<bool>,
}

pub(super) struct Cluster {
    http: http::Client,
    nodes: Vec<Url>,
    /// Moves on when a node fails.
    turn: AtomicUsize,
    pub place: Place,
    /// After [`Self::greet`], the type if the server has those.
    pub document_type: Option<String>,
}

impl Cluster {
    pub fn new(place: Place, patience: Duration) -> Result<Self> {
        let node = |text: &str| {
            http::parse_url(&if text.contains("://") {
                text.to_owned()
            } else {
                format!("http://{}", text.trim())
            })
        };
        let nodes = place
            .endpoint
            .split(',')
            .map(node)
            .collect::<Result<_>>()
            .map_err(|error| error.key("endpoint"))?;
        if ["", ".", ".."].contains(&place.index.trim()) {
            return Err(Error::new("it names no index").key("index").help("give the index's name"));
        }
        Ok(Self {
            http: http::Client::new(patience),
            nodes,
            turn: AtomicUsize::new(0),
            place,
            document_type: None,
        })
    }

    /// Its nodes and the index.
    pub fn identity(&self) -> String {
        let mut nodes: Vec<String> = self.nodes.iter().map(http::server_of).collect();
        nodes.sort();
        format!("{}/{}", nodes.join(","), self.index())
    }

    pub fn index(&self) -> &str {
        self.place.index.trim()
    }

    /// Finds a node that answers, and asks for its version. A writer's type is by default the index's name.
    pub fn greet(&mut self, writes: bool, job: &JobContext) -> Result<()> {
        let major = match self.place.es_version {
            Some(major) => major,
            None => {
                let mut about = self.json(Method::GET, &[], None, job);
                for _ in 1..self.nodes.len() {
                    about = about.or_else(|_| self.json(Method::GET, &[], None, job));
                }
                let version = &about?["version"];
                let major = version["number"]
                    .as_str()
                    .and_then(|number| number.split('.').next()?.parse().ok());
                let major = major.ok_or_else(|| {
                    Error::new("the server names no version")
                        .key("endpoint")
                        .help("give the REST port, or `esVersion`")
                })?;
                // OpenSearch 1 came after Elasticsearch 7.
                if version["distribution"] == "opensearch" { 7 } else { major }
            }
        };
        let named = self.place.index_type.clone().filter(|name| !name.is_empty());
        self.document_type =
            named.or(writes.then(|| self.index().to_owned())).filter(|_| major < 7);
        Ok(())
    }

    /// The index, its type if it has one, and then `last`.
    pub fn path<'a>(&'a self, last: &'a str) -> Vec<&'a str> {
        [self.index()].into_iter().chain(self.document_type.as_deref()).chain([last]).collect()
    }

    /// The reply, whatever its status.
    pub fn send(
        &self,
        method: Method,
        path: &[&str],
        query: &[(&str, &str)],
        body: Option<Vec<u8>>,
        job: &JobContext,
    ) -> Result<Reply> {
        let mut url = self.nodes[self.turn.load(Ordering::Relaxed) % self.nodes.len()].clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        let mut request = self.http.request(method, url)?;
        if let Some(user) = self.place.username.as_ref().filter(|name| !name.is_empty()) {
            request = request.basic_auth(user, self.place.password.as_ref().map(Secret::expose));
        }
        request = self
            .place
            .headers
            .iter()
            .fold(request, |request, (name, value)| request.header(name, value.expose()));
        if let Some(body) = body {
            let kind = if path.last() == Some(&"_bulk") {
                "application/x-ndjson"
            } else {
                "application/json"
            };
            request = request.header(http::header::CONTENT_TYPE, kind).body(body);
        }
        http::send(request, job).inspect_err(|error| {
            self.turn.fetch_add((error.kind() == ErrorKind::Transient).into(), Ordering::Relaxed);
        })
    }

    pub fn json(
        &self,
        method: Method,
        path: &[&str],
        body: Option<&Json>,
        job: &JobContext,
    ) -> Result<Json> {
        parse(
            &self
                .send(method, path, &[], body.map(|body| body.to_string().into()), job)?
                .successful()?
                .bytes()?,
        )
    }

    /// The same for a `GET`, with `None` for what is not there.
    pub fn look_up(&self, path: &[&str], job: &JobContext) -> Result<Option<Json>> {
        match self.send(Method::GET, path, &[], None, job)? {
            reply if reply.status() == http::StatusCode::NOT_FOUND => Ok(None),
            reply => parse(&reply.successful()?.bytes()?).map(Some),
        }
    }
}

pub(super) fn parse<'a, T: Deserialize<'a>>(reply: &'a [u8]) -> Result<T> {
    serde_json::from_slice(reply).map_err(|error| {
        Error::new(format!("the reply is not Elasticsearch's: {error}")).help("check `endpoint`")
    })
}

/// A parameter that may be JSON, or JSON in a string.
pub(super) fn unquoted(written: Json) -> Result<Json> {
    match written {
        Json::String(text) if text.trim().is_empty() => Ok(Json::Null),
        Json::String(text) => {
            serde_json::from_str(&text).map_err(|error| Error::new(error).help("write JSON"))
        }
        other => Ok(other),
    }
}
