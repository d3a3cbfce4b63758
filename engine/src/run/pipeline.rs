//! One entry of `job.content`, or one of its many tables: its plugins, and the types that they agree on.

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};

use arrow::datatypes::SchemaRef;

use crate::changes::log_columns::LogColumns;
use crate::changes::{CaptureMode, CapturedTable, Lineage};
use crate::convert::{Converter, type_name};
use crate::job::Place;
use crate::job::settings::Content;
use crate::journal::{NextWatermark, hash};
use crate::plugin::erased::{AnyReader, AnyTransformer, AnyWriter, TableReaders};
use crate::watermark::{JobKey, Route};
use crate::{
    DefinedSource, Error, Identity, JobContext, LoadPlan, LoggedColumns, Mirror, Outputs, Registry,
    Rerun, Result, Role, Table, Transform, Undefined, Want, Wants, mask_secrets,
};

pub(super) const FOR_TABLE: &str = " for the table ";

pub(super) struct Pipeline {
    pub reader: Box<dyn AnyReader>,
    transformers: Arc<[Box<dyn AnyTransformer>]>,
    pub writer: Box<dyn AnyWriter>,
    /// Such as `txtfilereader -> parquetwriter`.
    pub name: String,
    /// The number of its entry of `job.content`.
    pub content: usize,
    pub table: Option<Table>,
    /// What its watermarks are known by, if its reader is incremental.
    pub key: Option<Arc<JobKey>>,
    pub outputs: Arc<Outputs>,
    /// Set if its reader has `changes`.
    pub captured: Option<Captured>,
    place: Place,
}

/// What a pipeline knows of its table, in a job with `changes`.
#[derive(Default)]
pub(super) struct Captured {
    pub table: Arc<CapturedTable>,
    /// These two are known after `init`.
    pub columns: LoggedColumns,
    pub lineage: Lineage,
    /// These two are known once a table that is loaded has its snapshot.
    pub position: OnceLock<NextWatermark>,
    pub offset: Arc<AtomicU64>,
}

impl Captured {
    /// Finds the reader's key among the columns that the writer gets.
    fn trace(&mut self, read: &SchemaRef, transforms: &[Box<dyn Transform>]) -> Result<()> {
        self.lineage = Lineage::untouched(read.fields().len());
        for transform in transforms {
            let next = transform.lineage().ok_or_else(|| {
                Error::new("a transformer of another program cannot work on changes")
                    .help("write it as a function for the transformer `sql`")
            })?;
            self.lineage = std::mem::take(&mut self.lineage).followed_by(&next);
        }
        let name = |at: &usize| read.field(*at).name();
        if let Some(at) = self.columns.unlogged.iter().find(|at| self.lineage.reads.contains(at)) {
            return Err(Error::new(format!("the log lacks the generated column `{}`", name(at)))
                .help("compute it from the other columns in the transformer"));
        }
        let output_of = |at: &usize| {
            self.lineage.output_of(*at).ok_or_else(|| {
                Error::new(format!("the key `{}` does not reach the target unchanged", name(at)))
                    .help("select it as it is, since deletes and updates find their rows by it")
            })
        };
        let table = Arc::make_mut(&mut self.table);
        table.key = self.columns.key.iter().map(output_of).collect::<Result<_>>()?;
        table.unlogged = self.lineage.outputs_of(&self.columns.unlogged);
        Ok(())
    }
}

/// What happens to a batch between the reader and the writer.
pub(super) struct Flow {
    /// The schema of the reader's batches.
    pub delivered: SchemaRef,
    pub transforms: Vec<Box<dyn Transform>>,
    pub converter: Converter,
    /// What the writer's `init` has settled.
    pub load: LoadPlan,
    /// The statements for what the source holds beside its tables.
    pub schema_statements: Vec<String>,
    /// The number of rows after which a task stops reading.
    pub most_rows: Option<u64>,
}

impl Pipeline {
    /// Makes the plugins, which checks their parameters and touches nothing.
    pub fn new(
        (number, content): (usize, &Content),
        place: Place,
        registry: &Registry,
        job: &JobContext,
    ) -> Result<Self> {
        let Content { reader, writer, transformer } = content;
        let job = &JobContext { outputs: Arc::default(), ..job.clone() };
        let transformers = transformer.iter().enumerate().map(|(index, entry)| {
            let place = place.join(format!("transformer[{index}]"));
            registry.transformers.make(Role::Transformer, &entry.name, &place, job)
        });
        let own = registry.readers.make(Role::Reader, &reader.name, &place.join("reader"), job)?;
        Ok(Self {
            captured: own.changes().and_then(|it| it.capture_mode()).map(|_| Captured::default()),
            reader: own,
            transformers: transformers.collect::<Result<_>>()?,
            writer: registry.writers.make(
                Role::Writer,
                &writer.name,
                &place.join("writer"),
                job,
            )?,
            name: format!("{} -> {}", reader.name, writer.name),
            content: number,
            table: None,
            key: None,
            outputs: job.outputs.clone(),
            place,
        })
    }

    /// Works out what its watermarks are known by. `folder` is where its relative paths start.
    pub fn name_watermarks(
        &mut self,
        target_template: Option<String>,
        job_key: Option<&str>,
        folder: String,
    ) {
        let target = self.target();
        let dropped: Vec<String> = self.transformers.iter().filter_map(|it| it.filter()).collect();
        self.key = Some(Arc::new(JobKey::new(Route {
            source: self.reader.identity().unwrap_or(Identity::of(&self.name)),
            dropped: dropped.join(" and "),
            target_template: target_template.unwrap_or(target.clone()),
            target,
            job_key: job_key.map(|key| (key, self.content)),
            text: (self.place.to_masked_json(), folder),
        })));
    }

    /// Where it writes. A writer that cannot say is known by all its parameters.
    pub fn target(&self) -> String {
        match self.writer.identity() {
            Some(identity) => identity.place,
            None => self.place.join("writer").to_masked_json().to_string(),
        }
    }

    /// The pipeline of its whole entry of `job.content`, with new plugins.
    pub fn remake(&self, job: &JobContext) -> Result<Self> {
        Ok(self.with_plugins(self.reader.remake(job)?, self.writer.remake(job)?, None))
    }

    fn with_plugins(
        &self,
        reader: Box<dyn AnyReader>,
        writer: Box<dyn AnyWriter>,
        table: Option<Table>,
    ) -> Self {
        Self {
            reader,
            transformers: self.transformers.clone(),
            writer,
            name: self.name.clone(),
            content: self.content,
            table,
            key: self.key.clone(),
            outputs: self.outputs.clone(),
            captured: self.captured.as_ref().map(|_| Captured::default()),
            place: self.place.clone(),
        }
    }

    /// Itself, or one for each table if its reader has many.
    pub fn for_each_table(
        self,
        is_wanted: &dyn Fn(&str) -> bool,
        job: &JobContext,
    ) -> Result<Vec<Self>> {
        let Some(mut readers) = self.reader.for_each_table(job)? else { return Ok(vec![self]) };
        readers.retain(|(table, _)| is_wanted(&format!("{}{FOR_TABLE}{table}", self.name)));
        self.with_readers(readers, job)
    }

    /// One for each of the tables' `readers`.
    pub fn with_readers(&self, readers: TableReaders, job: &JobContext) -> Result<Vec<Self>> {
        let tables: Vec<_> = readers.iter().map(|(table, _)| table.clone()).collect();
        let pairs = readers.into_iter().zip(self.writer.for_each_table(&tables, job)?);
        Ok(pairs
            .map(|((table, reader), writer)| self.with_plugins(reader, writer, Some(table)))
            .collect())
    }

    pub fn table_name(&self) -> Option<String> {
        self.table.as_ref().map(Table::to_string)
    }

    /// What a journal knows it by.
    pub fn full_name(&self) -> String {
        let of_table = |table| format!("{}{FOR_TABLE}{table}", self.name);
        self.table.as_ref().map_or_else(|| self.name.clone(), of_table)
    }

    /// Where it reads and writes, and its filter. `None` if its rows come from no place.
    pub fn route(&self) -> Option<(String, String)> {
        let source = self.reader.identity()?;
        Some((format!("{} -> {}", source.place, self.writer.identity()?.place), source.filter))
    }

    /// Whether a run that starts afresh would add its rows to those of an earlier one, or fail on them.
    pub fn only_appends(&self, flow: &Flow, job: &JobContext) -> Result<bool> {
        Ok(match flow.load.rerun {
            _ if flow.load.merges_rows => false,
            Rerun::Adds => self.writer.removals(job)?.is_empty(),
            Rerun::Replaces => false,
            Rerun::Refuses => true,
        })
    }

    pub fn capture_mode(&self) -> Option<CaptureMode> {
        self.reader.changes()?.capture_mode()
    }

    /// It differs once the job has other transformers.
    pub fn transformers_hash(&self) -> String {
        let transformers = self.has_transformers().then(|| self.place.join("transformer"));
        hash(transformers.map(|it| it.to_masked_json().to_string()).unwrap_or_default().as_bytes())
    }

    /// `None` if its writer takes changes as rows, or not at all.
    pub fn mirror(&self) -> Option<&dyn Mirror> {
        self.writer.changes()?.mirror()
    }

    pub fn has_transformers(&self) -> bool {
        !self.transformers.is_empty()
    }

    pub fn has_database(&self) -> bool {
        self.reader.is_database() || self.writer.is_database()
    }

    /// Checks both ends, and settles the types.
    pub fn init(&mut self, job: &JobContext) -> Result<Flow> {
        let Self { reader, transformers, writer, place, captured, .. } = self;
        let (read, mut transforms) = compile(reader.as_mut(), transformers, job)?;
        let mut job = job.clone();
        if let Some((captured, source)) = captured.as_mut().zip(reader.changes()) {
            captured.columns = source.logged_columns(&job)?;
            captured.trace(&read, &transforms)?;
            job.captured = Some(captured.table.clone());
            if writer.changes().is_some_and(|target| target.mirror().is_none()) {
                let columns =
                    LogColumns::new(&output(&read, &transforms), captured.offset.clone())?;
                transforms.push(Box::new(columns));
            }
        }
        // The catalogue does not describe what transformers give.
        let source: &dyn DefinedSource =
            if transformers.is_empty() { &**reader } else { &Undefined };
        let (wanted, job) = (writer.init(&output(&read, &transforms), source, &job)?, &job);
        let delivered = negotiate(reader.as_mut(), read, &mut transforms, &wanted)?;
        let wanted = wanted.columns;
        Flow::new(delivered, transforms, &wanted, writer.load_plan(), job)
            .map_err(|error| place.join("writer").blame(error))
    }

    /// An incremental reader would never again give what the writer deletes.
    pub fn check_earlier_rows_stay(&self, job: &JobContext) -> Result<()> {
        if !self.reader.is_incremental() {
            return Ok(());
        }
        let Some(removal) = self.writer.removals(job)?.into_iter().next() else { return Ok(()) };
        let error = Error::new(format!(
            "the reader is incremental and gives only new rows, but the writer would delete {}",
            mask_secrets(&removal)
        ));
        Err(self
            .place
            .join("writer")
            .blame(error.help("choose a `writeMode` that appends or upserts")))
    }

    /// Settles the types as if the writer took anything, and leaves it alone.
    pub fn init_without_writer(&mut self, job: &JobContext) -> Result<Flow> {
        Flow::natural(self.reader.as_mut(), &self.transformers, |wants| wants, job)
    }
}

impl Flow {
    fn new(
        delivered: SchemaRef,
        transforms: Transforms,
        wanted: &[Want],
        load: LoadPlan,
        job: &JobContext,
    ) -> Result<Self> {
        let transformed = output(&delivered, &transforms);
        Ok(Self {
            delivered,
            transforms,
            converter: Converter::new(&transformed, wanted, job.conventions())?,
            load,
            schema_statements: Vec::new(),
            most_rows: None,
        })
    }

    /// Leaves every column in its natural type.
    pub fn natural(
        reader: &mut dyn AnyReader,
        transformers: &[Box<dyn AnyTransformer>],
        adjust: impl FnOnce(Wants) -> Wants,
        job: &JobContext,
    ) -> Result<Self> {
        let (read, mut transforms) = compile(reader, transformers, job)?;
        let wanted = adjust(Wants::all(&output(&read, &transforms), Want::Any));
        let delivered = negotiate(reader, read, &mut transforms, &wanted)?;
        let wanted = wanted.columns;
        Self::new(delivered, transforms, &wanted, LoadPlan::default(), job)
    }

    /// What the rows of two runs must share for them to be one set.
    pub fn shape(&self, job: &JobContext) -> String {
        let fields = self.converter.schema().fields().iter();
        let columns: Vec<_> = fields
            .map(|field| format!("{} {}", field.name(), type_name(field.data_type())))
            .collect();
        format!("({}) in {}", columns.join(", "), job.conventions().zone())
    }
}

type Transforms = Vec<Box<dyn Transform>>;

/// The offer goes down through the transformers. Gives the reader's columns too.
fn compile(
    reader: &mut dyn AnyReader,
    transformers: &[Box<dyn AnyTransformer>],
    job: &JobContext,
) -> Result<(SchemaRef, Transforms)> {
    let (read, mut transforms) = (reader.init(job)?, Vec::new());
    // A source without columns has no rows to transform.
    for transformer in transformers.iter().filter(|_| !read.fields().is_empty()) {
        transforms.push(transformer.compile(&output(&read, &transforms), job)?);
    }
    Ok((read, transforms))
}

/// The columns that `transforms` make of those that are `read`.
pub(super) fn output(read: &SchemaRef, transforms: &[Box<dyn Transform>]) -> SchemaRef {
    transforms.last().map_or_else(|| read.clone(), |last| last.schema())
}

/// The writer's wishes come back up. Gives the columns that the reader will deliver.
fn negotiate(
    reader: &mut dyn AnyReader,
    read: SchemaRef,
    transforms: &mut [Box<dyn Transform>],
    wanted: &Wants,
) -> Result<SchemaRef> {
    let mut columns = wanted.columns.clone();
    for at in (0..transforms.len()).rev() {
        let mut input = vec![Want::Any; output(&read, &transforms[..at]).fields().len()];
        transforms[at].negotiate(&columns, &mut input);
        columns = input;
    }
    let ragged = wanted.ragged && transforms.is_empty();
    let delivered = reader.negotiate(read, &Wants { columns, ragged, ..*wanted })?;
    let mut input = delivered.clone();
    for transform in transforms {
        transform.receive(&input)?;
        input = transform.schema();
    }
    Ok(delivered)
}
