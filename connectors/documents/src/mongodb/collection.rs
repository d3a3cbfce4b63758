//! Where a collection is, how to reach it, and what the driver's errors mean.

use std::sync::OnceLock;
use std::time::Duration;

use bson::{Bson, Document};
use datax_arrow_engine::{Availability, Error, JobContext, Result, Secret, TextOr};
use mongodb::error::ErrorKind;
use mongodb::options::{ClientOptions, ConnectionString, HostInfo};
use mongodb::{Client, Database};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value as Json;

/// The keys that say where the collection is. Addax has them under `connection`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Place {
    /// The servers as `host:port`, or one `mongodb://` URI, which can ask for TLS and more.
    #[schemars(extend("x-sample" = [""]))]
    address: Vec<String>,
    /// The database.
    #[serde(alias = "database")]
    #[schemars(extend("x-sample" = ""))]
    db_name: Option<String>,
    /// The collection.
    #[serde(alias = "collection")]
    #[schemars(extend("x-sample" = ""))]
    collection_name: Option<String>,
    /// The database that knows the user. By default the collection's.
    auth_db: Option<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Login {
    /// The user, if the server wants one.
    #[serde(alias = "username")]
    user_name: Option<String>,
    /// The password.
    #[serde(alias = "password")]
    user_password: Option<Secret>,
    /// Addax's place for `address`, `database`, `collection` and `authDb`.
    connection: Vec<Place>,
}

/// A field of the documents. A name alone will do.
#[derive(Clone, Default, Deserialize, JsonSchema)]
pub(super) struct Column {
    /// The field's name. A reader follows the dots in it.
    pub name: String,
    /// `string`, `int`, `long`, `double`, `decimal`, `bool`, `date`, `bytes`, `objectid`, `json` or `array`.
    #[serde(default, rename = "type")]
    pub kind: String,
    /// What stands between the items of an `array` in text.
    pub splitter: Option<String>,
    /// The type of those items, if they are not text.
    #[serde(default)]
    pub itemtype: String,
}

impl Column {
    pub fn all(written: Vec<TextOr<Self>>) -> Result<Vec<Self>> {
        let column = |written: TextOr<Self>| match written {
            TextOr::Text(name) => Self { name, ..Self::default() },
            TextOr::Object(column) => Self { kind: column.kind.trim().to_lowercase(), ..column },
        };
        let all: Vec<Self> = written.into_iter().map(column).collect();
        match all.is_empty() {
            true => Err(Error::new("the list is empty").key("column").help("name the fields")),
            false => Ok(all),
        }
    }
}

#[derive(Clone)]
pub(super) struct Collection {
    pub name: String,
    database: String,
    servers: ConnectionString,
    client: OnceLock<Client>,
    availability: Availability,
}

impl Collection {
    pub fn new(top: Place, login: Login) -> Result<Self> {
        let Login { user_name, user_password, mut connection } = login;
        let inner = connection.pop().unwrap_or_default();
        let given = |a: Option<String>, b: Option<String>| {
            a.into_iter().chain(b).find(|text| !text.trim().is_empty())
        };
        let missing = |key: &str| {
            Error::new(format!("`{key}` is missing")).key(key).help(format!("add \"{key}\" here"))
        };
        if !connection.is_empty() {
            return Err(Error::new("it has more than one entry")
                .key("connection")
                .help("give each an entry of `job.content`"));
        }
        let database = given(top.db_name, inner.db_name).ok_or_else(|| missing("dbName"))?;
        let uri = match &[top.address, inner.address].concat()[..] {
            [] => return Err(missing("address")),
            [uri] if uri.contains("://") => uri.clone(),
            hosts => format!(
                "mongodb://{}",
                hosts.iter().map(|host| host.trim()).collect::<Vec<_>>().join(",")
            ),
        };
        let mut servers = ConnectionString::parse(uri).map_err(|error| {
            Error::new(format!("it cannot be read: {}", error.kind))
                .key("address")
                .help(r#"write ["host:27017"]"#)
        })?;
        if let Some(user) = user_name.filter(|name| !name.is_empty()) {
            let credential = servers.credential.get_or_insert_default();
            credential.username = Some(user);
            credential.password = user_password.map(|password| password.expose().to_owned());
            credential.source = given(top.auth_db, inner.auth_db)
                .or(credential.source.take())
                .or(Some(database.clone()));
        }
        servers.server_selection_timeout.get_or_insert(Duration::from_secs(10));
        let name = given(top.collection_name, inner.collection_name)
            .ok_or_else(|| missing("collectionName"))?;
        let availability = Availability::new(format!("{database}.{name}"));
        Ok(Self { name, database, servers, client: OnceLock::new(), availability })
    }

    /// Its servers, its database and its name.
    pub fn identity(&self) -> String {
        let mut hosts = match &self.servers.host_info {
            HostInfo::HostIdentifiers(hosts) => hosts.iter().map(ToString::to_string).collect(),
            HostInfo::DnsRecord(name) => vec![name.clone()],
            _ => Vec::new(),
        };
        hosts.sort();
        format!("mongodb://{}/{}", hosts.join(","), self.label())
    }

    /// Names it in messages.
    pub fn label(&self) -> String {
        format!("{}.{}", self.database, self.name)
    }

    pub fn database(&self, job: &JobContext) -> Result<Database> {
        if let Some(client) = self.client.get() {
            return Ok(client.database(&self.database));
        }
        datax_arrow_http::choose_cryptography();
        let client = wait(job, async {
            Client::with_options(ClientOptions::parse(self.servers.clone()).await?)
        })?;
        Ok(self.client.get_or_init(|| client).database(&self.database))
    }

    pub fn handle(&self, job: &JobContext) -> Result<mongodb::Collection<Document>> {
        Ok(self.database(job)?.collection(&self.name))
    }

    /// As [`wait`], through an election or a restart. Nothing is sent while no server is found.
    pub fn when_reachable<T, F: IntoFuture<Output = mongodb::error::Result<T>>>(
        &self,
        job: &JobContext,
        request: impl Fn() -> F,
    ) -> Result<T> {
        let send = || match job.block_on(async { request().await })? {
            Err(error) if matches!(*error.kind, ErrorKind::ServerSelection { .. }) => {
                Err(explain(error))
            }
            outcome => Ok(outcome.map_err(explain)),
        };
        self.availability.retry(job).run_blocking(send)?
    }
}

pub(super) fn wait<T>(
    job: &JobContext,
    work: impl IntoFuture<Output = mongodb::error::Result<T>>,
) -> Result<T> {
    job.block_on(async { work.await })?.map_err(explain)
}

fn explain(error: mongodb::error::Error) -> Error {
    match &*error.kind {
        ErrorKind::Authentication { .. } => {
            Error::new(&error.kind).help("check `userName`, `userPassword` and `authDb`")
        }
        ErrorKind::Command(failure) => of_code(failure.code, &failure.message),
        ErrorKind::ServerSelection { .. }
        | ErrorKind::Io(_)
        | ErrorKind::ConnectionPoolCleared { .. } => {
            Error::transient(format!("{:.400}", error.kind.to_string()))
                .help("check `address`, and that the server runs")
        }
        other => Error::new(other),
    }
}

pub(super) fn of_code(code: i32, message: &str) -> Error {
    let cause = format!("{message} (error {code})");
    match code {
        // The network, a cursor that has expired, and a server that shuts down or steps down.
        6 | 7 | 43 | 89 | 91 | 189 | 262 | 9001 | 10107 | 11600 | 11602 | 13435 | 13436 => {
            Error::transient(cause)
        }
        13 => Error::new(cause).help("give a `userName` with the rights for this"),
        _ => Error::new(cause),
    }
}

/// Extended JSON, given as it is or as text.
pub(super) fn document_of(written: Json) -> Result<Document> {
    let help = r#"write strict JSON, such as {"_id": {"$gt": {"$oid": "..."}}}"#;
    let json = match written {
        Json::Null => return Ok(Document::new()),
        Json::String(text) if text.trim().is_empty() => return Ok(Document::new()),
        Json::String(text) => {
            serde_json::from_str(&text).map_err(|error| Error::new(error).help(help))?
        }
        other => other,
    };
    match Bson::try_from(json).map_err(|error| Error::new(error).help(help))? {
        Bson::Document(document) => Ok(document),
        _ => Err(Error::new("it is not an object").help(help)),
    }
}
