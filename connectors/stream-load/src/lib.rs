//! The writers of Doris and StarRocks, which take rows by HTTP. They were run only against a double.
//!
//! Rows go in loads, each under a label that the server accepts once. So a load whose reply is lost
//! can be sent again. A task cannot, since its earlier loads have landed.

mod body;
mod loader;
mod params;

use std::time::{Duration, Instant};

use arrow::datatypes::SchemaRef;
use body::{Body, Format};
use datax_arrow_engine::{
    Error, Guarantee, Identified, Identity, Input, JobContext, LoadPlan, PlannedLoad, Published,
    Registry, Rerun, Result, TaskLayout, Want, Wants, Writer, WriterAbilities,
};
use datax_arrow_sql::connection::{Connection, ServerOptions};
use datax_arrow_sql::database::{Database, Login, statement_text};
use datax_arrow_sql::dialect::Dialect;
use datax_arrow_sql::schema::quoted;
use datax_arrow_sql::write::deletes_from;
use loader::{Loader, Server};
use params::Params;

/// Where the two products differ.
struct Flavour {
    name: &'static str,
    title: &'static str,
    /// The header for what ends a row of CSV.
    row_delimiter: &'static str,
    label_prefix: &'static str,
}

static FLAVOURS: [Flavour; 2] = [
    Flavour {
        name: "doriswriter",
        title: "Doris",
        row_delimiter: "line_delimiter",
        label_prefix: "datax_doris_writer_",
    },
    Flavour {
        name: "starrockswriter",
        title: "StarRocks",
        row_delimiter: "row_delimiter",
        label_prefix: "",
    },
];

/// Adds the writers. They run SQL through `mysql`, the dialect of the servers' query port.
pub fn register(registry: &mut Registry, mysql: &'static Dialect) {
    for flavour in &FLAVOURS {
        let summary = format!("Writes {} by stream load, run only against a double", flavour.title);
        registry.writer(flavour.name, &summary, move |params, job| {
            StreamLoad::new(flavour, mysql, params, job)
        });
    }
}

struct StreamLoad {
    params: Params,
    server: Server,
    format: Format,
    table: String,
    /// The same server over MySQL's protocol, if the job needs that.
    database: Option<Database>,
    /// Known after `init`.
    columns: Vec<String>,
}

impl StreamLoad {
    fn new(
        flavour: &'static Flavour,
        mysql: &Dialect,
        (login, params): (Login, Params),
        job: &JobContext,
    ) -> Result<Self> {
        let (database_name, table, url) = params.destination()?;
        let columns: Vec<String> =
            params.column.iter().map(|name| name.trim().trim_matches('`').to_owned()).collect();
        let has_sql =
            params.pre_sql.iter().chain(&params.post_sql).any(|sql| statement_text(sql).is_some());
        let options = ServerOptions { compatible_only: true, ..ServerOptions::default() };
        let database = match url {
            _ if !has_sql && columns != ["*"] => None,
            Some(url) => Some(
                Database::new(url, &login, mysql, options, job)
                    .map_err(|error| error.key("connection[0].jdbcUrl"))?,
            ),
            None => {
                return Err(Error::new("`preSql`, `postSql` and the column `*` need a `jdbcUrl`")
                    .key("connection")
                    .help(
                        "add that of the frontend's query port, such as `jdbc:mysql://host:9030/`",
                    ));
            }
        };
        Ok(Self {
            server: Server::new(flavour, &params, &login, [database_name, table])?,
            format: Format::new(flavour, &params.properties())
                .map_err(|error| error.key("loadProps"))?,
            table: table.to_owned(),
            database,
            columns,
            params,
        })
    }

    fn connect(&self, job: &JobContext) -> Result<Option<Box<dyn Connection>>> {
        let Some(database) = &self.database else { return Ok(None) };
        let mut connection = database.connect_plainly(job)?;
        connection.execute(&format!("USE {}", quoted(self.params.destination()?.0, '`')))?;
        Ok(Some(connection))
    }

    fn statements<'a>(&'a self, list: &'a [String]) -> impl Iterator<Item = String> + 'a {
        list.iter()
            .filter_map(|sql| statement_text(sql))
            .map(|sql| sql.replace("@table", &self.table))
    }

    fn run(&self, key: &str, list: &[String], job: &JobContext) -> Result<()> {
        let mut statements = self.statements(list).peekable();
        let Some(mut connection) =
            statements.peek().map(|_| self.connect(job)).transpose()?.flatten()
        else {
            return Ok(());
        };
        statements.try_for_each(|sql| connection.execute(&sql)).map_err(|error| error.key(key))
    }
}

impl Writer for StreamLoad {
    type Receipt = ();
    type Commit = ();

    fn is_database(&self) -> bool {
        true
    }

    fn abilities() -> WriterAbilities<Self> {
        WriterAbilities::none().with_identity().with_load_plan()
    }

    fn init(&mut self, offered: &SchemaRef, job: &JobContext) -> Result<Wants> {
        if let Some(mut connection) = self.connect(job)?.filter(|_| self.columns == ["*"]) {
            let sql = format!(
                "SELECT COLUMN_NAME FROM information_schema.COLUMNS WHERE TABLE_SCHEMA = {} AND TABLE_NAME = {} ORDER BY ORDINAL_POSITION",
                connection.literal(self.params.destination()?.0),
                connection.literal(&self.table)
            );
            self.columns = connection.query(&sql)?.into_iter().flatten().flatten().collect();
        }
        let (given, taken) = (offered.fields().len(), self.columns.len());
        if given != taken && given > 0 {
            return Err(Error::new(format!(
                "the source has {given} columns, but {} takes {taken}",
                self.table
            ))
            .key("column")
            .help("check the table's name, and list the same columns on both sides"));
        }
        if self.server.may_refuse_new_keys() {
            job.warn(
                "with `partial_columns`, Doris before 3.1 takes `strict_mode` to mean that a row \
                 with a new key is dirty; to load those, set it to false in `loadProps`",
            );
        }
        Ok(Wants::all(offered, Want::Text))
    }

    fn guarantee(&self) -> Guarantee {
        Guarantee::AppendOnly
    }

    fn prepare(&self, job: &JobContext) -> Result<()> {
        self.run("preSql", &self.params.pre_sql, job)
    }

    fn write(&self, input: &mut Input<'_>) -> Result<()> {
        let (most_rows, most_bytes) = self.params.limits(input.job());
        let longest = Duration::from_millis(self.params.flush_interval.unwrap_or(30_000));
        let mut body = Body::new(self.format.clone(), &self.columns, input)?;
        let (mut loader, mut since) = (Loader::new(&self.server, input), Instant::now());
        while let Some(batch) = input.next_batch()? {
            let (texts, rejections) = body.render(&batch)?;
            // Rows that need other separators start a new load.
            if let Some(format) = body.format_for(&texts) {
                loader.load(body.take(), input)?;
                body.format = format;
            }
            let texts = body.sort_out(&batch, texts, rejections, input)?;
            for row in 0..texts.first().map_or(0, arrow::array::Array::len) {
                body.push(&texts, row);
                if body.rows >= most_rows || body.len() >= most_bytes {
                    loader.load(body.take(), input)?;
                    since = Instant::now();
                }
            }
            if since.elapsed() >= longest {
                loader.load(body.take(), input)?;
                since = Instant::now();
            }
        }
        loader.load(body.take(), input)
    }

    fn seal(&self, _: Vec<()>, _: &JobContext) -> Result<()> {
        Ok(())
    }

    fn commit(&self, (): (), _: &JobContext) -> Result<Published> {
        Ok(Published::default())
    }

    fn post(&self, job: &JobContext) -> Result<()> {
        self.run("postSql", &self.params.post_sql, job)
    }
}

impl PlannedLoad for StreamLoad {
    fn load_plan(&self) -> LoadPlan {
        let removals = |list| {
            Vec::from_iter(self.statements(list).map(|sql| format!("whatever this removes: {sql}")))
        };
        LoadPlan {
            // In a table with a unique key, the later row stays.
            layout: TaskLayout::Keyed,
            rerun: if self
                .statements(&self.params.pre_sql)
                .any(|sql| deletes_from(&sql, &self.table))
            {
                Rerun::Replaces
            } else {
                Rerun::Adds
            },
            removed_before: removals(&self.params.pre_sql),
            removed_after: removals(&self.params.post_sql),
            ..LoadPlan::default()
        }
    }
}

impl Identified for StreamLoad {
    fn identity(&self) -> Identity {
        Identity::of(self.server.identity())
    }
}
