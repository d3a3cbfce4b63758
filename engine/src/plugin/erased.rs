//! Plugins with their types erased, so that the engine can hold any of them.
//!
//! Splits, receipts and commits cross this boundary as JSON, as they do between processes. Every
//! error gets its place on the way out, and a panic becomes an error.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use crate::DefinedSource;
use arrow::datatypes::SchemaRef;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use super::{
    ChangeSource, ChangeTarget, Comparison, Guarantee, Handler, Identity, Increment, JobContext,
    LoadPlan, Published, ReadBack, Reader, Since, Split, SplitAdvice, Stage, Table, TargetLock,
    Transform, Transformer, Verifier, Writer,
};
use crate::definition::{Definition, Inventory};
use crate::job::Place;
use crate::{Error, Input, Output, Packed, PositionKey, Report, Result, Stored, Wants, Watermark};

/// A plugin, with the name and the `parameter` object that it was made from.
pub(crate) struct Placed<P> {
    plugin: P,
    site: Site,
    remake: Remake<P>,
}

/// Makes another plugin from the same parameters.
pub(super) type Remake<P> = Arc<dyn Fn(&JobContext) -> Result<P> + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Site {
    name: String,
    parameter: Place,
}

impl Site {
    fn call<T>(&self, step: impl FnOnce() -> Result<T>) -> Result<T> {
        let outcome = catch_unwind(AssertUnwindSafe(step)).unwrap_or_else(|_| {
            Err(Error::new("stopped on an internal error").help("please report this as a bug"))
        });
        outcome.map_err(|error| match error.has_key() {
            true => self.parameter.blame(error),
            false => error.in_plugin(&self.name),
        })
    }
}

impl<P> Placed<P> {
    pub(super) fn new(plugin: P, name: &str, parameter: Place, remake: Remake<P>) -> Self {
        Self { plugin, site: Site { name: name.to_owned(), parameter }, remake }
    }

    /// For a plugin that another has made.
    pub fn at(plugin: P, site: Site) -> Self {
        Self {
            plugin,
            site,
            remake: Arc::new(|_| Err(Error::new("it has no parameters of its own"))),
        }
    }

    /// Another `plugin` from the same parameters.
    fn sibling(&self, plugin: P) -> Self {
        Self { plugin, site: self.site.clone(), remake: self.remake.clone() }
    }

    fn remade(&self, job: &JobContext) -> Result<Self> {
        Ok(self.sibling(self.site.call(|| (self.remake)(job))?))
    }
}

pub(crate) type TableReaders = Vec<(Table, Box<dyn AnyReader>)>;
type Splits = Vec<Split<Packed>>;

pub(crate) trait AnyReader: DefinedSource + Send + Sync {
    fn is_database(&self) -> bool;
    fn identity(&self) -> Option<Identity>;
    /// Another from the same parameters.
    fn remake(&self, job: &JobContext) -> Result<Box<dyn AnyReader>>;
    fn for_each_table(&self, job: &JobContext) -> Result<Option<TableReaders>>;
    fn init(&mut self, job: &JobContext) -> Result<SchemaRef>;
    fn negotiate(&mut self, offered: SchemaRef, wants: &Wants) -> Result<SchemaRef>;
    fn split(&self, advice: SplitAdvice, job: &JobContext) -> Result<Splits>;
    fn is_incremental(&self) -> bool;
    fn split_since(
        &self,
        since: Since<'_>,
        advice: SplitAdvice,
        job: &JobContext,
    ) -> Result<Increment<Packed>>;
    fn overlaps(&self, other: &Watermark, job: &JobContext) -> Result<bool>;
    fn changes(&self) -> Option<&dyn ChangeSource>;
    fn reads_files(&self) -> bool;
    fn compare(&self, loaded: &[Packed], job: &JobContext) -> Result<Comparison<Packed>>;
    fn split_rest(
        &self,
        loaded: &[Packed],
        pending: &[Packed],
        advice: SplitAdvice,
        job: &JobContext,
    ) -> Result<Splits>;
    fn fingerprint(
        &self,
        loaded: &[Packed],
        pending: &[Packed],
        job: &JobContext,
    ) -> Result<Vec<Packed>>;
    fn renew(&self, splits: &[Packed], job: &JobContext) -> Result<Option<Vec<Packed>>>;
    fn resume(&self, splits: &[Packed], job: &JobContext) -> Result<Option<Vec<Packed>>>;
    fn read(&self, splits: &[Split<Packed>], output: &mut Output<'_>) -> Result<()>;
    fn close(&self);
    fn post(&self, job: &JobContext) -> Result<()>;
}

impl<R: Reader> DefinedSource for Placed<R> {
    fn definition(&self, job: &JobContext) -> Result<Option<Definition>> {
        let Some(source) = R::abilities().definition else { return Ok(None) };
        self.site.call(|| source(&self.plugin).definition(job))
    }

    fn inventory(&self, job: &JobContext) -> Result<Option<Arc<Inventory>>> {
        let Some(source) = R::abilities().definition else { return Ok(None) };
        self.site.call(|| source(&self.plugin).inventory(job))
    }
}

impl<R: Reader> AnyReader for Placed<R> {
    fn is_database(&self) -> bool {
        self.plugin.is_database()
    }

    fn identity(&self) -> Option<Identity> {
        R::abilities().identity.map(|identified| identified(&self.plugin).identity())
    }

    fn remake(&self, job: &JobContext) -> Result<Box<dyn AnyReader>> {
        Ok(Box::new(self.remade(job)?))
    }

    fn for_each_table(&self, job: &JobContext) -> Result<Option<TableReaders>> {
        let Some(source) = R::abilities().tables else { return Ok(None) };
        let make = || (self.remake)(job);
        let readers = self.site.call(|| source(&self.plugin).readers(&make, job))?;
        let erase = |(table, reader)| (table, Box::new(self.sibling(reader)) as _);
        Ok(readers.map(|readers| readers.into_iter().map(erase).collect()))
    }

    fn init(&mut self, job: &JobContext) -> Result<SchemaRef> {
        self.site.call(|| self.plugin.init(job))
    }

    fn negotiate(&mut self, offered: SchemaRef, wants: &Wants) -> Result<SchemaRef> {
        self.site.call(|| self.plugin.negotiate(offered, wants))
    }

    fn split(&self, advice: SplitAdvice, job: &JobContext) -> Result<Splits> {
        self.site.call(|| erased_splits(self.plugin.split(advice, job)?))
    }

    fn is_incremental(&self) -> bool {
        R::abilities().incremental.is_some_and(|source| source(&self.plugin).is_incremental())
    }

    fn split_since(
        &self,
        since: Since<'_>,
        advice: SplitAdvice,
        job: &JobContext,
    ) -> Result<Increment<Packed>> {
        let source = able(R::abilities().incremental)?(&self.plugin);
        let Increment { splits, watermark } =
            self.site.call(|| source.split_since(since, advice, job))?;
        Ok(Increment { splits: erased_splits(splits)?, watermark })
    }

    fn overlaps(&self, other: &Watermark, job: &JobContext) -> Result<bool> {
        self.site.call(|| able(R::abilities().incremental)?(&self.plugin).overlaps(other, job))
    }

    fn changes(&self) -> Option<&dyn ChangeSource> {
        R::abilities().changes.map(|source| source(&self.plugin))
    }

    fn reads_files(&self) -> bool {
        R::abilities().files.is_some()
    }

    fn compare(&self, loaded: &[Packed], job: &JobContext) -> Result<Comparison<Packed>> {
        let source = able(R::abilities().files)?(&self.plugin);
        let Comparison { unchanged, has_new_files } =
            self.site.call(|| source.compare(unpack_all(loaded)?, job))?;
        Ok(Comparison { unchanged: pack_all(unchanged)?, has_new_files })
    }

    fn split_rest(
        &self,
        loaded: &[Packed],
        pending: &[Packed],
        advice: SplitAdvice,
        job: &JobContext,
    ) -> Result<Splits> {
        let source = able(R::abilities().files)?(&self.plugin);
        let (loaded, pending) = (unpack_all(loaded)?, unpack_all(pending)?);
        erased_splits(self.site.call(|| source.split_rest(loaded, pending, advice, job))?)
    }

    fn fingerprint(
        &self,
        loaded: &[Packed],
        pending: &[Packed],
        job: &JobContext,
    ) -> Result<Vec<Packed>> {
        let source = able(R::abilities().files)?(&self.plugin);
        let (loaded, pending) = (unpack_all(loaded)?, unpack_all(pending)?);
        pack_all(self.site.call(|| source.fingerprint(loaded, pending, job))?)
    }

    fn renew(&self, splits: &[Packed], job: &JobContext) -> Result<Option<Vec<Packed>>> {
        let Some(source) = R::abilities().renewal else { return Ok(None) };
        let renewed = self.site.call(|| source(&self.plugin).renew(unpack_all(splits)?, job))?;
        pack_all(renewed).map(Some)
    }

    fn resume(&self, splits: &[Packed], job: &JobContext) -> Result<Option<Vec<Packed>>> {
        let resumed = self.site.call(|| self.plugin.resume(unpack_all(splits)?, job))?;
        resumed.map(pack_all).transpose()
    }

    fn read(&self, splits: &[Split<Packed>], output: &mut Output<'_>) -> Result<()> {
        let mut parts = splits.iter().map(|split| unpack(&split.part));
        self.site.call(|| match R::abilities().files {
            Some(files) => files(&self.plugin).read_all(parts.collect::<Result<_>>()?, output),
            None => parts.try_for_each(|part| self.plugin.read(part?, output)),
        })
    }

    fn close(&self) {
        self.plugin.close();
    }

    fn post(&self, job: &JobContext) -> Result<()> {
        self.site.call(|| self.plugin.post(job))
    }
}

pub(crate) trait AnyWriter: Send + Sync {
    fn is_database(&self) -> bool;
    fn identity(&self) -> Option<Identity>;
    /// Another from the same parameters.
    fn remake(&self, job: &JobContext) -> Result<Box<dyn AnyWriter>>;
    fn for_each_table(&self, tables: &[Table], job: &JobContext)
    -> Result<Vec<Box<dyn AnyWriter>>>;
    fn init(
        &mut self,
        offered: &SchemaRef,
        source: &dyn DefinedSource,
        job: &JobContext,
    ) -> Result<Wants>;
    fn plan_schema(&mut self, job: &JobContext) -> Result<Vec<String>>;
    fn guarantee(&self) -> Guarantee;
    fn load_plan(&self) -> LoadPlan;
    fn removals(&self, job: &JobContext) -> Result<Vec<String>>;
    fn prepare(&self, job: &JobContext) -> Result<()>;
    fn write(&self, input: &mut Input<'_>) -> Result<Packed>;
    fn seal(&self, receipts: &[Packed], job: &JobContext) -> Result<Packed>;
    fn commit(&self, commit: &Packed, job: &JobContext) -> Result<Published>;
    fn complete(&self, commit: &Packed, job: &JobContext) -> Result<()>;
    fn withdraw(&self, commit: &Packed, job: &JobContext) -> Result<bool>;
    fn abort(&self, receipts: &[Packed], job: &JobContext) -> Result<()>;
    fn post(&self, job: &JobContext) -> Result<()>;
    fn cleanup(&self, job: &JobContext) -> Result<()>;
    fn lock(&self, watermark: Option<&str>, job: &JobContext) -> Result<Option<TargetLock>>;
    fn stored(&self, key: &PositionKey, job: &JobContext) -> Result<Option<Stored>>;
    fn holds_rows(&self, job: &JobContext) -> Result<Option<bool>>;
    fn changes(&self) -> Option<&dyn ChangeTarget>;
    fn check_free(&self, job: &JobContext) -> Result<()>;
    fn check_rights(&self, job: &JobContext) -> Result<()>;
    fn check_readable(&self, job: &JobContext) -> Result<()>;
    fn check_alone(&self, job: &JobContext) -> Result<()>;
    fn is_empty(&self, job: &JobContext) -> Result<bool>;
    fn rehearse(&self, input: &mut Input<'_>) -> Result<Vec<String>>;
    fn read_back(&self, partitions: &[String], job: &JobContext) -> Result<TargetReader>;
}

type TargetReader = (Box<dyn AnyReader>, Vec<Box<dyn AnyTransformer>>, Vec<String>);

impl<W: Writer> Placed<W> {
    fn verifying<T>(&self, step: impl FnOnce(&dyn Verifier) -> Result<T>) -> Result<T> {
        let unreadable =
            || Error::new("its target cannot be read back").help("run the job without verifying");
        self.site.call(|| step(W::abilities().verifier.ok_or_else(unreadable)?(&self.plugin)))
    }
}

impl<W: Writer> AnyWriter for Placed<W> {
    fn is_database(&self) -> bool {
        self.plugin.is_database()
    }

    fn identity(&self) -> Option<Identity> {
        W::abilities().identity.map(|identified| identified(&self.plugin).identity())
    }

    fn remake(&self, job: &JobContext) -> Result<Box<dyn AnyWriter>> {
        Ok(Box::new(self.remade(job)?))
    }

    fn for_each_table(
        &self,
        tables: &[Table],
        job: &JobContext,
    ) -> Result<Vec<Box<dyn AnyWriter>>> {
        let writers = self.site.call(|| match W::abilities().tables {
            Some(target) => target(&self.plugin).writers(tables, &|| (self.remake)(job), job),
            None => Err(Error::new("it cannot write many tables")
                .help("give the reader one, in place of `tables`")),
        })?;
        Ok(writers.into_iter().map(|writer| Box::new(self.sibling(writer)) as _).collect())
    }

    fn init(
        &mut self,
        offered: &SchemaRef,
        source: &dyn DefinedSource,
        job: &JobContext,
    ) -> Result<Wants> {
        self.site.call(|| match W::abilities().creator {
            Some(creator) => creator(&mut self.plugin).init_like(offered, source, job),
            None => self.plugin.init(offered, job),
        })
    }

    fn plan_schema(&mut self, job: &JobContext) -> Result<Vec<String>> {
        let Some(creator) = W::abilities().creator else { return Ok(Vec::new()) };
        self.site.call(|| creator(&mut self.plugin).plan_schema(job))
    }

    fn guarantee(&self) -> Guarantee {
        self.plugin.guarantee()
    }

    fn load_plan(&self) -> LoadPlan {
        let planned = W::abilities().load_plan.map(|planned| planned(&self.plugin).load_plan());
        let mut plan = planned.unwrap_or_default();
        plan.merges_rows |= self.plugin.guarantee() == Guarantee::Idempotent;
        plan
    }

    fn removals(&self, job: &JobContext) -> Result<Vec<String>> {
        self.site.call(|| self.plugin.removals(job))
    }

    fn prepare(&self, job: &JobContext) -> Result<()> {
        self.site.call(|| self.plugin.prepare(job))
    }

    fn write(&self, input: &mut Input<'_>) -> Result<Packed> {
        self.site.call(|| pack(self.plugin.write(input)?))
    }

    fn seal(&self, receipts: &[Packed], job: &JobContext) -> Result<Packed> {
        self.site.call(|| pack(self.plugin.seal(unpack_all(receipts)?, job)?))
    }

    fn commit(&self, commit: &Packed, job: &JobContext) -> Result<Published> {
        self.site.call(|| self.plugin.commit(unpack(commit)?, job))
    }

    fn complete(&self, commit: &Packed, job: &JobContext) -> Result<()> {
        self.site.call(|| self.plugin.complete(unpack(commit)?, job))
    }

    fn withdraw(&self, commit: &Packed, job: &JobContext) -> Result<bool> {
        self.site.call(|| self.plugin.withdraw(unpack(commit)?, job))
    }

    fn abort(&self, receipts: &[Packed], job: &JobContext) -> Result<()> {
        self.site.call(|| self.plugin.abort(unpack_all(receipts)?, job))
    }

    fn cleanup(&self, job: &JobContext) -> Result<()> {
        let Some(records) = W::abilities().run_records else { return Ok(()) };
        self.site.call(|| records(&self.plugin).cleanup(job))
    }

    fn lock(&self, watermark: Option<&str>, job: &JobContext) -> Result<Option<TargetLock>> {
        let Some(locking) = W::abilities().locking else { return Ok(None) };
        self.site.call(|| locking(&self.plugin).lock(watermark, job))
    }

    fn stored(&self, key: &PositionKey, job: &JobContext) -> Result<Option<Stored>> {
        let Some(store) = W::abilities().positions else { return Ok(None) };
        self.site.call(|| store(&self.plugin).stored(key, job))
    }

    fn holds_rows(&self, job: &JobContext) -> Result<Option<bool>> {
        let Some(store) = W::abilities().positions else { return Ok(None) };
        self.site.call(|| store(&self.plugin).holds_rows(job))
    }

    fn changes(&self) -> Option<&dyn ChangeTarget> {
        W::abilities().changes.map(|target| target(&self.plugin))
    }

    fn check_free(&self, job: &JobContext) -> Result<()> {
        self.site.call(|| self.plugin.check_free(job))
    }

    fn check_rights(&self, job: &JobContext) -> Result<()> {
        self.site.call(|| self.plugin.check_rights(job))
    }

    fn check_readable(&self, job: &JobContext) -> Result<()> {
        self.verifying(|verifier| verifier.check_readable(job))
    }

    fn check_alone(&self, job: &JobContext) -> Result<()> {
        self.verifying(|verifier| verifier.check_alone(job))
    }

    fn is_empty(&self, job: &JobContext) -> Result<bool> {
        let Some(verifier) = W::abilities().verifier else { return Ok(false) };
        self.site.call(|| verifier(&self.plugin).is_empty(job))
    }

    fn rehearse(&self, input: &mut Input<'_>) -> Result<Vec<String>> {
        self.verifying(|verifier| verifier.rehearse(input))
    }

    fn read_back(&self, partitions: &[String], job: &JobContext) -> Result<TargetReader> {
        let ReadBack { reader, transformer, names } =
            self.verifying(|verifier| verifier.read_back(partitions, job))?;
        Ok((
            reader(self.site.clone()),
            Vec::from_iter(transformer.map(|place| place(self.site.clone()))),
            names,
        ))
    }

    fn post(&self, job: &JobContext) -> Result<()> {
        self.site.call(|| self.plugin.post(job))
    }
}

pub(crate) trait AnyTransformer: Send + Sync {
    fn compile(&self, input: &SchemaRef, job: &JobContext) -> Result<Box<dyn Transform>>;
    fn filter(&self) -> Option<String>;
}

impl<T: Transformer> AnyTransformer for Placed<T> {
    fn compile(&self, input: &SchemaRef, job: &JobContext) -> Result<Box<dyn Transform>> {
        self.site.call(|| self.plugin.compile(input, job))
    }

    fn filter(&self) -> Option<String> {
        self.plugin.filter()
    }
}

pub(crate) trait AnyHandler: Send + Sync {
    fn handle(&self, stage: Stage, job: &Json, report: &Report, context: &JobContext)
    -> Result<()>;
}

impl<H: Handler> AnyHandler for Placed<H> {
    fn handle(
        &self,
        stage: Stage,
        job: &Json,
        report: &Report,
        context: &JobContext,
    ) -> Result<()> {
        self.site.call(|| self.plugin.handle(stage, job, report, context))
    }
}

fn erased_splits(splits: Vec<Split<impl Serialize>>) -> Result<Splits> {
    let erase = |Split { part, label, size, resource }| {
        Ok(Split { part: pack(part)?, label, size, resource })
    };
    splits.into_iter().map(erase).collect()
}

fn pack(value: impl Serialize) -> Result<Packed> {
    Packed::new(&value)
}

fn pack_all(all: Vec<impl Serialize>) -> Result<Vec<Packed>> {
    all.into_iter().map(pack).collect()
}

/// For an ability that the engine has asked about before.
fn able<T>(ability: Option<T>) -> Result<T> {
    ability.ok_or_else(|| Error::new("the plugin lacks an ability that the journal counts on"))
}

fn unpack<T: DeserializeOwned>(json: &Packed) -> Result<T> {
    json.unpack()
}

fn unpack_all<T: DeserializeOwned>(all: &[Packed]) -> Result<Vec<T>> {
    all.iter().map(unpack).collect()
}
