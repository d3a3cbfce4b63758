//! A client of the Hive Metastore. The numbers are the ids of fields in `hive_metastore.thrift`.

mod connection;
mod gssapi;
mod lock;
mod table;
mod tree;

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use datax_arrow_engine::{Availability, Error, JobContext, Result};
use datax_arrow_store::Storage;
use schemars::JsonSchema;
use serde::Deserialize;

use self::connection::{Connection, Kerberos, Reply};
pub(crate) use self::table::{Descriptor, HiveColumn, HivePartition, HiveTable};
use self::tree::{Record, Tree};

const DEFAULT_PORT: u16 = 9083;
/// The server makes and lists a folder for each partition that it adds.
const PARTITIONS_AT_ONCE: usize = 100;
const TABLES_AT_ONCE: usize = 200;

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct MetastoreParams {
    /// The Kerberos principal of a Hive Metastore that asks for a login, such as `hive/_HOST`.
    pub metastore_principal: Option<String>,
}

pub(crate) struct Metastore {
    /// They are tried in order.
    servers: Vec<(String, u16)>,
    kerberos: Option<Kerberos>,
    user: String,
    timeout: Duration,
    availability: Availability,
    connection: Mutex<Option<Connection>>,
}

impl Metastore {
    /// `uris` are `thrift://host:port`, with commas between them.
    pub fn new(uris: &str, params: MetastoreParams, storage: &Storage) -> Result<Self> {
        let server = |uri: &str| {
            let rest = uri.trim().trim_start_matches("thrift://").trim_end_matches('/');
            let (host, port) = match rest.rsplit_once(':').filter(|_| !rest.ends_with(']')) {
                Some((host, port)) => (host, port.parse().ok()?),
                None => (rest, DEFAULT_PORT),
            };
            (!host.is_empty() && !host.contains(['/', '@']))
                .then(|| (host.trim_matches(['[', ']']).to_owned(), port))
        };
        let servers: Vec<_> =
            uris.split(',').map(server).collect::<Option<_>>().ok_or_else(|| {
                Error::new("this is no address of a metastore")
                    .help("write it as `thrift://host:9083`")
            })?;
        let setting = |key: &str| {
            storage.hadoop_config.get(key).map(|it| it.trim()).filter(|it| !it.is_empty())
        };
        let is_secured = match setting("hive.metastore.sasl.enabled") {
            Some(value) => value.eq_ignore_ascii_case("true"),
            None => {
                storage.kerberos_principal.is_some()
                    || setting("hadoop.security.authentication") == Some("kerberos")
            }
        };
        let usual = setting("hive.metastore.kerberos.principal").unwrap_or("hive/_HOST");
        let kerberos =
            params.metastore_principal.or(is_secured.then(|| usual.to_owned())).map(|service| {
                Kerberos {
                    service,
                    principal: storage.kerberos_principal.clone(),
                    keytab: storage.kerberos_keytab_file_path.clone(),
                }
            });
        let user = storage.username.clone().or(std::env::var("HADOOP_USER_NAME").ok());
        Ok(Self {
            availability: Availability::new(format!("the metastore at {}", servers[0].0)),
            servers,
            kerberos,
            user: user.or(whoami::username().ok()).unwrap_or_default(),
            timeout: Duration::from_millis(storage.timeout.filter(|it| *it > 0).unwrap_or(600_000)),
            connection: Mutex::default(),
        })
    }

    pub fn identity(&self) -> String {
        self.servers
            .iter()
            .min()
            .map(|(host, port)| format!("thrift://{host}:{port}"))
            .unwrap_or_default()
    }

    fn connect(&self) -> Result<Connection> {
        let mut outcome = Err(Error::new("no metastore is named"));
        for (host, port) in &self.servers {
            let connection =
                Connection::open((host, *port), self.kerberos.as_ref(), &self.user, self.timeout);
            outcome =
                connection.map_err(|error| error.at(format!("the metastore at {host}:{port}")));
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }

    /// A call that must not be repeated blindly.
    fn call_once(&self, method: &str, arguments: &Record) -> Result<Reply> {
        let mut kept = self.connection.lock().unwrap_or_else(PoisonError::into_inner);
        let mut connection = kept.take().map_or_else(|| self.connect(), Ok)?;
        let reply =
            connection.call(method, arguments).map_err(|error| error.at("the metastore"))?;
        *kept = Some(connection);
        Ok(reply)
    }

    fn call(&self, method: &str, arguments: impl Into<Record>, job: &JobContext) -> Result<Reply> {
        let arguments = arguments.into();
        job.check_cancelled()?;
        self.availability.retry(job).run_blocking(|| self.call_once(method, &arguments))
    }

    pub fn databases(&self, job: &JobContext) -> Result<Vec<String>> {
        Ok(self.call("get_all_databases", [], job)?.value()?.texts())
    }

    fn database_location(&self, name: &str, job: &JobContext) -> Result<Option<String>> {
        let found = self.call("get_database", [name.into()], job)?.unless(1)?;
        Ok(found.map(|database| database.field(3).text().trim_end_matches('/').to_owned()))
    }

    /// The folder that Hive would give a new table. A new database lies in `warehouse`.
    pub fn location_of_new(
        &self,
        database: &str,
        table: &str,
        warehouse: Option<&str>,
        job: &JobContext,
    ) -> Result<String> {
        let is_allowed = |name: &str| {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        if let Some(name) = [database, table].into_iter().find(|name| !is_allowed(name)) {
            return Err(Error::new(format!("Hive does not take the name {name:?}"))
                .help("use only ASCII letters, digits and `_`"));
        }
        let (database, table) = (database.to_lowercase(), table.to_lowercase());
        Ok(match (self.database_location(&database, job)?, warehouse) {
            (Some(folder), _) => format!("{folder}/{table}"),
            (None, Some(warehouse)) => {
                format!("{}/{database}.db/{table}", warehouse.trim_end_matches('/'))
            }
            (None, None) => {
                let warehouse = self.database_location("default", job)?;
                let warehouse = warehouse.ok_or_else(|| {
                    Error::new(format!("there is no database {database}")).help("create it")
                })?;
                format!("{warehouse}/{database}.db/{table}")
            }
        })
    }

    /// Does nothing if it is there.
    pub fn create_database(&self, name: &str, location: &str, job: &JobContext) -> Result<()> {
        if self.database_location(name, job)?.is_some() {
            return Ok(());
        }
        let database =
            Record::of([(1, name.into()), (3, location.into()), (4, Tree::texts_by_name([]))]);
        match self.call("create_database", [database.into()], job)?.value() {
            // Two that make it at once fail in many ways.
            Err(_) if self.database_location(name, job)?.is_some() => Ok(()),
            outcome => outcome.map(drop),
        }
    }

    pub fn table(&self, database: &str, name: &str, job: &JobContext) -> Result<Option<HiveTable>> {
        let names = [Tree::from(database), name.into()];
        // The one call came with Hive 2.3, and the other went with 4.0.1.
        let found = match self.call("get_table_req", [Record::from(names.clone()).into()], job)? {
            Reply::UnknownMethod => self.call("get_table", names, job)?.unless(2)?,
            reply => reply.unless(2)?.map(|result| result.field(1).clone()),
        };
        Ok(found.map(HiveTable::from))
    }

    pub fn tables(&self, database: &str, job: &JobContext) -> Result<Vec<HiveTable>> {
        let (names, mut tables) =
            (self.call("get_all_tables", [database.into()], job)?.value()?.texts(), Vec::new());
        for some in names.chunks(TABLES_AT_ONCE) {
            let arguments = [Tree::from(database), Tree::of_texts(some)];
            let found = match self.call(
                "get_table_objects_by_name_req",
                [Record::from(arguments.clone()).into()],
                job,
            )? {
                Reply::UnknownMethod => {
                    self.call("get_table_objects_by_name", arguments, job)?.value()?
                }
                reply => reply.value()?.field(1).clone(),
            };
            tables.extend(found.items().iter().cloned().map(HiveTable::from));
        }
        Ok(tables)
    }

    /// Tells whether it has made it. If not, one of that name is there, which may be this one.
    pub fn create_table(&self, table: &HiveTable, job: &JobContext) -> Result<bool> {
        match self.call("create_table", [table.owned_by(&self.user)], job)?.value() {
            Err(_) if self.table(table.database(), table.name(), job)?.is_some() => Ok(false),
            outcome => outcome.map(|_| true),
        }
    }

    /// Tells whether it has. A server that knows of `expected` refuses if that parameter has another value.
    pub fn alter_table(
        &self,
        table: &HiveTable,
        expected: Option<(&str, &str)>,
        job: &JobContext,
    ) -> Result<bool> {
        job.check_cancelled()?;
        // Or the server would list all the table's files.
        let mut context = vec![("DO_NOT_UPDATE_STATS", "true")];
        context.extend(expected.iter().flat_map(|(key, value)| {
            [("expected_parameter_key", *key), ("expected_parameter_value", *value)]
        }));
        let context = Record::from([Tree::texts_by_name(context)]);
        let arguments =
            [table.database().into(), table.name().into(), table.tree(), context.into()];
        match self.call_once("alter_table_with_environment_context", &arguments.into())?.value() {
            Err(error) if error.message().contains("The table has been modified") => Ok(false),
            outcome => outcome.map(|_| true),
        }
    }

    /// Such as `day=2031-01-02/city=a%2Fb`.
    pub fn partition_names(&self, table: &HiveTable, job: &JobContext) -> Result<Vec<String>> {
        let arguments = [table.database().into(), table.name().into(), Tree::Short(-1)];
        Ok(self.call("get_partition_names", arguments, job)?.value()?.texts())
    }

    /// Those of `names` that the table has.
    pub fn partitions(
        &self,
        table: &HiveTable,
        names: &[String],
        job: &JobContext,
    ) -> Result<Vec<HivePartition>> {
        let mut partitions = Vec::new();
        for some in names.chunks(10 * PARTITIONS_AT_ONCE) {
            let arguments = [table.database().into(), table.name().into(), Tree::of_texts(some)];
            let found = self.call("get_partitions_by_names", arguments, job)?.value()?;
            partitions.extend(found.items().iter().cloned().map(HivePartition::from));
        }
        Ok(partitions)
    }

    /// Passes over those that are there.
    pub fn add_partitions(
        &self,
        table: &HiveTable,
        new: &[HivePartition],
        job: &JobContext,
    ) -> Result<()> {
        for some in new.chunks(PARTITIONS_AT_ONCE) {
            let list = Tree::of_records(some.iter().map(HivePartition::tree));
            let request = [
                table.database().into(),
                table.name().into(),
                list,
                Tree::Bool(true),
                Tree::Bool(false),
            ];
            let add = || {
                self.call("add_partitions_req", [Record::from(request.clone()).into()], job)?
                    .value()
            };
            // Another job may add one of them between the server's look and its insert.
            add().or_else(|_| add())?;
        }
        Ok(())
    }

    pub fn alter_partitions(
        &self,
        table: &HiveTable,
        changed: &[HivePartition],
        job: &JobContext,
    ) -> Result<()> {
        for some in changed.chunks(PARTITIONS_AT_ONCE) {
            let list = Tree::of_records(some.iter().map(HivePartition::tree));
            self.call(
                "alter_partitions",
                [table.database().into(), table.name().into(), list],
                job,
            )?
            .value()?;
        }
        Ok(())
    }

    /// Their files stay.
    pub fn drop_partitions(
        &self,
        table: &HiveTable,
        names: &[String],
        job: &JobContext,
    ) -> Result<()> {
        for some in names.chunks(PARTITIONS_AT_ONCE) {
            let names = Record::from([Tree::of_texts(some)]).into();
            let request = [
                table.database().into(),
                table.name().into(),
                names,
                Tree::Bool(false),
                Tree::Bool(true),
            ];
            self.call("drop_partitions_req", [Record::from(request).into()], job)?.value()?;
        }
        Ok(())
    }
}
