//! The writer of every SQL database.
//!
//! Each task commits its own rows, so there is nothing left to do at the job's commit.

mod adapt;
mod load;
mod params;

use adapt::{Adapter, Rules};
use arrow::datatypes::SchemaRef;
use datax_arrow_engine::{
    Error, Guarantee, Input, JobContext, Published, Result, TaskLayout, Want, Wants, Writer,
};
use load::Load;
pub(crate) use params::{ConnectionParams, Destination, Params};

use crate::database::{Database, Login, Pool, statement_text};
use crate::dialect::{Atomicity, ServerOptions, TargetSpec};
use crate::products::Product;
use crate::tables;
use crate::write_mode::WriteMode;

/// Large enough that the pause between two statements does not show.
const UNIT_BYTES: usize = 16 << 20;

pub(crate) struct SqlWriter {
    params: Params,
    mode: WriteMode,
    rules: Rules,
    has_infinities: bool,
    databases: Vec<Database>,
    tables: Vec<Table>,
    /// The weakest that any of the tables gives. Known after `init`, as is `has_keys`.
    atomicity: Atomicity,
    has_keys: bool,
    pool: Pool,
}

struct Table {
    name: String,
    database: usize,
}

impl SqlWriter {
    pub fn new(
        product: &Product,
        (login, destination, params): (Login, Destination, Params),
    ) -> Result<Self> {
        let mode = params.write_mode.as_deref().filter(|mode| !mode.trim().is_empty());
        let mode = WriteMode::parse(mode.unwrap_or(product.default_mode))
            .map_err(|error| error.key("writeMode"))?;
        let options = ServerOptions {
            writes: true,
            strip_nul: params.strip_nul == Some(true),
            ..product.options()
        };
        let (mut databases, mut tables) = (Vec::new(), Vec::new());
        for (database, ConnectionParams { jdbc_url, table }) in
            destination.connection.iter().enumerate()
        {
            let key =
                |name| move |error: Error| error.key(format!("connection[{database}].{name}"));
            databases.push(
                Database::new(jdbc_url, &login, product.dialect, options)
                    .map_err(key("jdbcUrl"))?,
            );
            let names = tables::expand(table).map_err(key("table"))?;
            tables.extend(names.into_iter().map(|name| Table { name, database }));
        }
        if tables.is_empty() {
            return Err(Error::new("there is no table to write")
                .key("connection")
                .help("name one in `table`"));
        }
        if params.column.is_empty()
            || (params.column.len() > 1 && params.column.iter().any(|name| name.trim() == "*"))
        {
            return Err(Error::new("this is no list of columns")
                .key("column")
                .help(r#"name each, or write ["*"] alone"#));
        }
        let rules = Rules {
            empty_as_null: params.empty_as_null.unwrap_or(true),
            rounds_to_integers: product.dialect.rounds_to_integers,
            fractions: params.fractions == Some(true),
        };
        let (atomicity, pool) = (Atomicity::Savepoints, Pool::default());
        Ok(Self {
            params,
            mode,
            rules,
            has_infinities: product.dialect.has_infinities,
            databases,
            tables,
            atomicity,
            has_keys: true,
            pool,
        })
    }

    fn spec<'a>(&'a self, table: &'a Table) -> TargetSpec<'a> {
        let columns = Some(&self.params.column[..]).filter(|columns| columns[0].trim() != "*");
        TargetSpec { table: &table.name, columns, mode: &self.mode }
    }

    /// What one table wants, after checking that it can take the columns on offer.
    fn check_table(
        &mut self,
        index: usize,
        offered: &SchemaRef,
        job: &JobContext,
    ) -> Result<Vec<Want>> {
        let table = &self.tables[index];
        let mut connection =
            self.pool.take(table.database, || self.databases[table.database].connect(job))?;
        let blame = |error: Error| {
            error.at(&table.name).key(format!("connection[{}].table", table.database))
        };
        let target = connection.target(&self.spec(table)).map_err(blame)?;
        let columns = target.columns();
        let names: Vec<&str> = columns.iter().map(|column| column.name.as_str()).collect();
        if let Some(twice) = names.iter().enumerate().find(|(at, name)| names[..*at].contains(name))
        {
            return Err(Error::new(format!("{} is listed twice", twice.1))
                .key("column")
                .help("list each column once"));
        }
        // A source without columns is an empty file, which fits any table.
        let given = offered.fields().len();
        if given != columns.len() && given > 0 {
            let cause = format!(
                "the source has {given} columns, but {} takes {}: {}",
                table.name,
                names.len(),
                names.join(", ")
            );
            return Err(Error::new(cause)
                .key("column")
                .help("columns are matched by position: list the same on both sides"));
        }
        Adapter::new(offered, target.as_ref(), self.rules, job.conventions()).map_err(blame)?;
        let wants = offered
            .fields()
            .iter()
            .zip(columns)
            .map(|(field, column)| adapt::want(field, &column.accepts))
            .collect();
        self.atomicity = self.atomicity.min(target.atomicity());
        self.has_keys &= target.has_key();
        drop(target);
        self.pool.give_back(table.database, connection);
        Ok(wants)
    }

    /// The statements of `list` for each table: its database, the statement's index and its text.
    fn statements<'a>(
        &'a self,
        list: &'a [String],
    ) -> impl Iterator<Item = (usize, usize, String)> {
        self.tables.iter().flat_map(move |table| {
            let numbered = list
                .iter()
                .enumerate()
                .filter_map(|(index, sql)| Some((index, statement_text(sql)?)));
            numbered.map(|(index, sql)| (table.database, index, sql.replace("@table", &table.name)))
        })
    }

    fn run_statements(&self, key: &str, list: &[String], job: &JobContext) -> Result<()> {
        let pool = Pool::default();
        for (database, index, sql) in self.statements(list) {
            let mut connection =
                pool.take(database, || self.databases[database].connect_plainly(job))?;
            connection.execute(&sql).map_err(|error| error.key(format!("{key}[{index}]")))?;
            pool.give_back(database, connection);
        }
        Ok(())
    }
}

impl Writer for SqlWriter {
    type Receipt = ();
    type Commit = ();

    fn is_database(&self) -> bool {
        true
    }

    fn init(&mut self, offered: &SchemaRef, job: &JobContext) -> Result<Wants> {
        let mut columns = self.check_table(0, offered, job)?;
        for index in 1..self.tables.len() {
            // Text narrows nothing, so it serves tables that want different types.
            for (agreed, want) in columns.iter_mut().zip(self.check_table(index, offered, job)?) {
                if *agreed != want {
                    *agreed = Want::Text;
                }
            }
        }
        self.pool.close();
        let mut wants = Wants::new(columns);
        wants.infinities = self.has_infinities;
        Ok(wants)
    }

    fn guarantee(&self) -> Guarantee {
        match self.atomicity {
            _ if self.has_keys && self.mode != WriteMode::Insert => Guarantee::Idempotent,
            Atomicity::Savepoints => Guarantee::Transactional,
            _ => Guarantee::AppendOnly,
        }
    }

    fn layout(&self) -> TaskLayout {
        match self.tables.len() {
            1 if self.has_keys || self.mode != WriteMode::Insert => TaskLayout::Keyed,
            1 => TaskLayout::Free,
            tables => TaskLayout::Exactly(tables),
        }
    }

    fn removals(&self, _: &JobContext) -> Result<Vec<String>> {
        let lists = [("preSql", &self.params.pre_sql), ("postSql", &self.params.post_sql)];
        let describe = |(key, list): (&'static str, _)| {
            self.statements(list)
                .map(move |(.., sql)| format!("whatever this {key} removes: {sql}"))
        };
        Ok(lists.into_iter().flat_map(|(key, list)| describe((key, list.as_slice()))).collect())
    }

    fn prepare(&self, job: &JobContext) -> Result<()> {
        self.run_statements("preSql", &self.params.pre_sql, job)
    }

    fn write(&self, input: &mut Input<'_>) -> Result<()> {
        let (job, table) = (input.job(), &self.tables[input.task().slice() % self.tables.len()]);
        let mut connection =
            self.pool.take(table.database, || self.databases[table.database].connect(job))?;
        // `preSql` may have made the table anew, so it is looked at again.
        let mut target =
            connection.target(&self.spec(table)).map_err(|error| error.at(&table.name))?;
        if ![0, target.columns().len()].contains(&input.schema().fields().len()) {
            return Err(Error::new("its columns changed after the job had started").at(&table.name));
        }
        let adapter = Adapter::new(input.schema(), target.as_ref(), self.rules, job.conventions())?;
        let asked = self.params.batch_byte_size.map_or(UNIT_BYTES, |size| size.0 as usize);
        let mut load = Load {
            target: target.as_mut(),
            unit_bytes: asked.min(UNIT_BYTES).min(job.memory_per_channel() / 2).max(1),
            is_idempotent: self.guarantee() == Guarantee::Idempotent,
        };
        load.run(input, &adapter).map_err(|error| error.at(&table.name))?;
        drop(target);
        self.pool.give_back(table.database, connection);
        Ok(())
    }

    fn seal(&self, _: Vec<()>, _: &JobContext) -> Result<()> {
        self.pool.close();
        Ok(())
    }

    fn commit(&self, (): (), _: &JobContext) -> Result<Published> {
        Ok(Published::default())
    }

    fn post(&self, job: &JobContext) -> Result<()> {
        self.run_statements("postSql", &self.params.post_sql, job)
    }
}
