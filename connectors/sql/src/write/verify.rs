//! Reads a table back. Its rows take the way that the source's took, and so get the same form.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema, SchemaRef};
use datax_arrow_engine::convert::Conventions;
use datax_arrow_engine::{
    Error, Input, JobContext, ReadBack, Result, TablePatterns, Transform, Transformed, Transformer,
    Verifier, Want,
};

use super::SqlWriter;
use super::adapt::{self, Adapter, Fit, Rules};
use super::kept::kept;
use super::route::Route;
use crate::connection::{Screen, TargetColumn};
use crate::read::{self, SqlReader};
use crate::schema::quoted;
use crate::write_mode::OldRows;

impl Verifier for SqlWriter {
    fn check_readable(&self, job: &JobContext) -> Result<()> {
        if matches!(self.route, Route::Create(_)) {
            return Ok(());
        }
        self.first_with_rows(job)
            .map(drop)
            .map_err(|error| error.at("cannot verify without SELECT"))
    }

    fn check_alone(&self, job: &JobContext) -> Result<()> {
        if self.old_rows == OldRows::Replaced || matches!(self.route, Route::Create(_)) {
            return Ok(());
        }
        self.first_with_rows(job)?.map_or(Ok(()), |table| {
            Err(Error::new(format!("cannot verify: {table} has rows already"))
                .help("overwrite it, or run the job without verifying"))
        })
    }

    fn is_empty(&self, job: &JobContext) -> Result<bool> {
        if let ([table], true) = (&self.tables[..], self.params.create_table) {
            let (catalog, name) = (self.product.dialect.catalog()?, self.own_name()?);
            if self.with_connection(table, job, |it| catalog.find(it, &name))?.is_none() {
                return Ok(true);
            }
        }
        Ok(self.first_with_rows(job)?.is_none())
    }

    fn rehearse(&self, input: &mut Input<'_>) -> Result<Vec<String>> {
        let (columns, screen) = self.first_target(input.job())?;
        let adapter =
            self.adapter(input.schema(), self.picks.clone(), &columns, screen, input.job())?;
        while let Some(source) = input.next_batch()? {
            input.expect(&kept(&adapter.sort_out(source, input)?.1, &columns)?)?;
        }
        Ok(Vec::new())
    }

    fn read_back(&self, _: &[String], job: &JobContext) -> Result<ReadBack> {
        let (mut columns, screen) = self.first_target(job)?;
        for (column, offered) in columns.iter_mut().zip(self.offered.fields()) {
            column.accepts = column.accepts.settled(offered);
        }
        let names = columns.iter().map(|column| quoted(&column.name, self.product.dialect.quote));
        let mut tables = Vec::new();
        for table in &self.tables {
            let mut rows = table.rows.clone();
            // Others may inherit from it by now.
            if let (Route::Create(new), Some(_)) = (&self.route, &self.member) {
                let dialect = self.product.dialect;
                let found =
                    self.with_connection(table, job, |it| dialect.catalog()?.find(it, &new.name))?;
                rows = found.map_or(rows, |found| found.own_rows(dialect.quote));
            }
            tables.push((self.destination.connection[table.database].jdbc_url.clone(), vec![rows]));
        }
        let params = read::Params::of_tables(tables.into_iter(), names.collect());
        let reader = SqlReader::new(
            self.product,
            (self.login.clone(), params, TablePatterns::default()),
            job,
        )?;
        // What the table holds fits it already.
        let rules =
            self.rules(&columns).into_iter().map(|rules| Rules { fit: Fit::AsDeclared, ..rules });
        Ok(ReadBack::new(reader).through(Readapt { rules: rules.collect(), columns, screen }))
    }
}

impl SqlWriter {
    fn first_target(&self, job: &JobContext) -> Result<(Vec<TargetColumn>, Screen)> {
        let table = &self.tables[0];
        self.with_connection(table, job, |connection| {
            let target = connection
                .target(&self.spec(&table.name))
                .map_err(|error| error.at(&table.name))?;
            Ok((target.columns().to_vec(), target.screen()))
        })
    }
}

#[derive(Clone)]
struct Readapt {
    columns: Vec<TargetColumn>,
    screen: Screen,
    rules: Vec<Rules>,
}

struct Readapter {
    settings: Readapt,
    conventions: Arc<Conventions>,
    adapter: Adapter,
    from: SchemaRef,
    to: SchemaRef,
}

impl Readapter {
    fn new(settings: Readapt, from: &SchemaRef, conventions: Arc<Conventions>) -> Result<Self> {
        let Readapt { columns, screen, rules } = &settings;
        let adapter = Adapter::new(from, columns, screen.clone(), rules, &conventions)?;
        let arrays = kept(&adapter.adapt(&RecordBatch::new_empty(from.clone()))?.0, columns)?;
        let fields = columns
            .iter()
            .zip(arrays)
            .map(|(column, array)| Field::new(&column.name, array.data_type().clone(), true));
        let to = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        Ok(Self { settings, conventions, adapter, from: from.clone(), to })
    }
}

impl Transformer for Readapt {
    fn compile(&self, input: &SchemaRef, job: &JobContext) -> Result<Box<dyn Transform>> {
        Ok(Box::new(Readapter::new(self.clone(), input, job.conventions().clone())?))
    }
}

impl Transform for Readapter {
    fn schema(&self) -> SchemaRef {
        self.to.clone()
    }

    fn negotiate(&mut self, _: &[Want], input: &mut [Want]) {
        for ((want, field), column) in
            input.iter_mut().zip(self.from.fields()).zip(&self.settings.columns)
        {
            *want = adapt::want(field, &column.accepts, Fit::AsDeclared);
        }
    }

    fn receive(&mut self, delivered: &SchemaRef) -> Result<()> {
        *self = Self::new(self.settings.clone(), delivered, self.conventions.clone())?;
        Ok(())
    }

    /// A value that could not have been written stays, and so shows as a difference.
    fn apply(&self, records: &RecordBatch) -> Result<Transformed> {
        let arrays = kept(&self.adapter.adapt(records)?.0, &self.settings.columns)?;
        Ok(Transformed {
            records: RecordBatch::try_new(self.to.clone(), arrays)?,
            kept: None,
            rejections: Vec::new(),
        })
    }
}
