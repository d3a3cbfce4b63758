//! The writer of every SQL database.
//!
//! Each task commits its own rows, so there is nothing left to do at the job's commit.

mod adapt;
mod kept;
mod load;
mod marks;
mod params;
mod scripts;
mod verify;

use std::sync::{Mutex, PoisonError};

use adapt::{Adapter, Rules};
use arrow::datatypes::{Schema, SchemaRef};
use datax_arrow_engine::{
    Error, ErrorKind, Guarantee, Input, JobContext, Published, Result, TaskLayout, Verifier, Want,
    Wants, Writer,
};
use load::Load;
use marks::Marks;
pub(crate) use params::{ConnectionParams, Destination, Params};

use crate::database::{Database, Login, Pool};
use crate::dialect::{Atomicity, Connection, ServerOptions, TargetSpec};
use crate::products::Product;
use crate::tables;
use crate::write_mode::WriteMode;

/// Large enough that the pause between two statements does not show.
const UNIT_BYTES: usize = 16 << 20;

pub(crate) struct SqlWriter {
    product: &'static Product,
    login: Login,
    destination: Destination,
    params: Params,
    mode: WriteMode,
    rules: Rules,
    databases: Vec<Database>,
    tables: Vec<Table>,
    /// The weakest that any of the tables gives. Known after `init`, as are the next two.
    atomicity: Atomicity,
    has_keys: bool,
    offered: SchemaRef,
    pool: Pool,
    /// Two connections that create one table at once may both fail.
    creating_marks: Mutex<()>,
}

struct Table {
    name: String,
    database: usize,
}

impl SqlWriter {
    pub fn new(
        product: &'static Product,
        (login, destination, params): (Login, Destination, Params),
        job: &JobContext,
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
                Database::new(jdbc_url, &login, product.dialect, options, job)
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
            product,
            login,
            destination,
            params,
            mode,
            rules,
            databases,
            tables,
            atomicity,
            has_keys: true,
            offered: Schema::empty().into(),
            pool,
            creating_marks: Mutex::default(),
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
        let mut connection = self.connection(table, job)?;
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
        Adapter::new(offered, columns, target.screen(), self.rules, job.conventions())
            .map_err(blame)?;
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

    fn connection(&self, table: &Table, job: &JobContext) -> Result<Box<dyn Connection>> {
        self.pool.take(table.database, || self.databases[table.database].connect(job))
    }

    /// The marks for `table`, if the run is to keep them and the database lets it.
    fn marks<'a>(
        &self,
        table: &Table,
        connection: &mut dyn Connection,
        job: &'a JobContext,
    ) -> Result<Option<Marks<'a>>> {
        let Some(key) = job.commit_key().filter(|_| !self.product.compatible_only) else {
            return Ok(None);
        };
        let marks = Marks::beside(&table.name, key, self.product.dialect);
        let _alone = self.creating_marks.lock().unwrap_or_else(PoisonError::into_inner);
        match marks.create(connection) {
            Err(error) if error.kind() == ErrorKind::Fatal => {
                job.warn(format!(
                    "a commit that is cut short cannot be settled without {}: {}",
                    marks.table,
                    error.message()
                ));
                Ok(None)
            }
            created => created.map(|()| Some(marks)),
        }
    }

    fn load(&self, input: &mut Input<'_>) -> Result<()> {
        let (job, table) = (input.job(), &self.tables[input.task().slice() % self.tables.len()]);
        let (mut connection, guarantee) = (self.connection(table, job)?, self.guarantee());
        let marks = match guarantee {
            Guarantee::Transactional => self.marks(table, connection.as_mut(), job)?,
            _ => None,
        };
        // `preSql` may have made the table anew, so it is looked at again.
        let mut target =
            connection.target(&self.spec(table)).map_err(|error| error.at(&table.name))?;
        if ![0, target.columns().len()].contains(&input.schema().fields().len()) {
            return Err(Error::new("its columns changed after the job had started").at(&table.name));
        }
        let adapter = Adapter::new(
            input.schema(),
            target.columns(),
            target.screen(),
            self.rules,
            job.conventions(),
        )?;
        let asked = self.params.batch_byte_size.map_or(UNIT_BYTES, |size| size.0 as usize);
        let mut load = Load {
            marks: marks.filter(|_| target.atomicity() == Atomicity::Savepoints),
            target: target.as_mut(),
            unit_bytes: asked.min(UNIT_BYTES).min(job.memory_per_channel() / 2).max(1),
            is_idempotent: guarantee == Guarantee::Idempotent,
        };
        load.run(input, &adapter).map_err(|error| error.at(&table.name))?;
        drop(target);
        self.pool.give_back(table.database, connection);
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
        self.offered = offered.clone();
        let mut wants = Wants::new(columns);
        wants.infinities = self.product.dialect.has_infinities;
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
        self.load(input).inspect_err(|error| self.pool.close_after(error))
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

    fn forget(&self, job: &JobContext) -> Result<()> {
        let Some(key) = job.commit_key() else { return Ok(()) };
        let marks = |table: &Table| Marks::beside(&table.name, key, self.product.dialect);
        let mut seen = std::collections::HashSet::new();
        for table in
            self.tables.iter().filter(|table| seen.insert((table.database, marks(table).table)))
        {
            marks(table).forget(self.connection(table, job)?.as_mut())?;
        }
        Ok(())
    }

    fn verifier(&self) -> Option<&dyn Verifier> {
        Some(self)
    }
}
