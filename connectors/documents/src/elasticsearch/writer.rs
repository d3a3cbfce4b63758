//! `elasticsearchwriter`: makes the index, loads it, and gives it its alias.

use std::time::Duration;

use arrow::array::{RecordBatch, StringArray};
use arrow::datatypes::SchemaRef;
use datax_arrow_engine::{
    Batch, Error, Guarantee, Identified, Identity, Input, JobContext, LoadPlan, PlannedLoad,
    Published, ReadBack, Rejection, Result, TaskLayout, Verifier, Wants, Writer, WriterAbilities,
};
use datax_arrow_http::Method;
use serde_json::{Map, Value as Json, json};

use super::bulk::{Bulk, Item};
use super::cluster::{Cluster, Place, unquoted};
use super::document::Blueprint;
use super::params::{Action, AliasMode, Params};
use super::reader::SearchReader;
use super::verify::Comparison;

/// Well below the 100 MB that a server takes.
const REQUEST_BYTES: usize = 8 << 20;

pub(super) struct IndexWriter {
    cluster: Cluster,
    params: Params,
    blueprint: Blueprint,
}

impl IndexWriter {
    pub fn new((place, mut params): (Place, Params), _: &JobContext) -> Result<Self> {
        let cluster = Cluster::new(place, timeout(&params))?;
        // As a pattern, it would have `truncate` drop other indexes.
        if cluster.index().contains(['*', ',']) || cluster.index().starts_with('_') {
            return Err(Error::new("it is not the name of one index")
                .key("index")
                .help("name one, without `*` or `,`"));
        }
        params.settings =
            unquoted(params.settings.take()).map_err(|error| error.key("settings"))?;
        Ok(Self { cluster, blueprint: Blueprint::new(&params, params.column.len())?, params })
    }

    /// With the job's settings, and else the shards and replicas of the `old` one.
    fn create(&self, old: Option<&Json>, job: &JobContext) -> Result<()> {
        let mut settings = self.params.settings.as_object().cloned().unwrap_or_default();
        let old = old.and_then(|indexes| indexes.as_object()?.values().next());
        for key in ["number_of_shards", "number_of_replicas"] {
            let value = old.and_then(|index| index["settings"]["index"].get(key));
            if let Some(value) = value.filter(|_| !self.params.settings.to_string().contains(key)) {
                settings.insert(format!("index.{key}"), value.clone());
            }
        }
        let is_stored = |name: &String| {
            self.blueprint.stored.iter().any(|at| self.blueprint.names[*at] == *name)
        };
        let columns = self
            .params
            .column
            .iter()
            .filter(|column| is_stored(&column.name) && !column.is_metadata());
        let mut mapping = json!({"properties": columns.map(|column| (column.name.clone(), column.mapping())).collect::<Map<_, _>>()});
        if let Some(dynamic) = self.params.dst_dynamic.as_ref().filter(|text| !text.is_empty()) {
            mapping["dynamic"] = json!(dynamic);
        }
        let body = match &self.cluster.document_type {
            _ if self.params.dynamic => json!({"settings": settings}),
            Some(name) => json!({"settings": settings, "mappings": {name: mapping}}),
            None => json!({"settings": settings, "mappings": mapping}),
        };
        let created = self.cluster.json(Method::PUT, &[self.cluster.index()], Some(&body), job);
        created.map(drop).map_err(|error| {
            error
                .at(format!("cannot create {}", self.cluster.index()))
                .help("check `column` and `settings`")
        })
    }

    fn comparison(&self) -> Comparison {
        let Blueprint { stored, names, .. } = &self.blueprint;
        Comparison {
            fields: stored.iter().map(|at| names[*at].clone()).collect(),
            has_ids: self.blueprint.has_ids(),
            is_respelt: self.params.action_type == Action::Update,
        }
    }

    /// Takes all batches, and writes them unless it `is_rehearsal`.
    fn load(&self, input: &mut Input<'_>, is_rehearsal: bool) -> Result<()> {
        let (task, mut number) = (uuid::Uuid::new_v4().as_u128() as u64, 0_u32);
        while let Some(mut batch) = input.next_batch()? {
            batch.records = RecordBatch::try_from_iter(
                self.blueprint.names.iter().zip(batch.records.columns().to_vec()),
            )?;
            self.write_batch(&batch, &format!("{task:016x}{number:08x}"), input, is_rehearsal)?;
            number += 1;
        }
        Ok(())
    }

    /// Shows `input` the documents of the rows that were taken.
    fn expect(&self, texts: &[StringArray], is_taken: &[bool], input: &Input<'_>) -> Result<()> {
        let (comparison, mut id, mut source) = (self.comparison(), String::new(), Vec::new());
        let mut documents = comparison.documents();
        for row in (0..is_taken.len()).filter(|row| is_taken[*row]) {
            source.clear();
            (self.blueprint.id(texts, row, &mut id))
                .and_then(|()| self.blueprint.push_document(texts, row, &mut source))
                .map_err(|(_, reason)| Error::new(reason))?;
            documents.add(&id, &source)?;
        }
        input.expect(&documents.finish())
    }

    /// Lets searches see all that has been written.
    fn refresh(&self, job: &JobContext) -> Result<()> {
        self.cluster.json(Method::POST, &[self.cluster.index(), "_refresh"], None, job).map(drop)
    }

    /// Rows that have no id get one that starts with `prefix`, so that a request can be sent twice.
    fn write_batch(
        &self,
        batch: &Batch,
        prefix: &str,
        input: &Input<'_>,
        is_rehearsal: bool,
    ) -> Result<()> {
        let (Self { cluster, params, blueprint }, job, mut unfit) = (self, input.job(), Vec::new());
        let texts = blueprint.encoders.iter().zip(batch.records.columns()).enumerate();
        let texts = texts
            .map(|(at, (encoder, array))| encoder.texts(array, at, job.conventions(), &mut unfit))
            .collect::<Result<Vec<_>>>()?;
        let mut is_fit = vec![true; batch.num_rows()];
        unfit.iter().for_each(|rejection| is_fit[rejection.row] = false);
        input.reject(batch, unfit)?;
        let mut is_taken = is_fit.clone();

        let bulk = Bulk {
            cluster,
            params,
            job,
            can_conflict: blueprint.can_conflict(),
            has_ids: blueprint.has_ids(),
        };
        let (mut rows, mut body, mut scratch) = (
            (0..batch.num_rows()).filter(|row| is_fit[*row]).peekable(),
            Vec::new(),
            String::new(),
        );
        while rows.peek().is_some() {
            let (mut items, mut rejections) = (Vec::new(), Vec::new());
            body.clear();
            while let Some(row) = rows.next_if(|_| {
                body.len() < REQUEST_BYTES && items.len() < params.batch_size.unwrap_or(1024).max(1)
            }) {
                let start = body.len();
                match blueprint.push(
                    &texts,
                    row,
                    format_args!("{prefix}{row:06x}"),
                    &mut scratch,
                    &mut body,
                ) {
                    Ok(id) => items.push(Item { row, lines: start..body.len(), id }),
                    Err((column, reason)) => rejections.push(Rejection { row, column, reason }),
                }
            }
            if !is_rehearsal && let count @ 1.. = items.len() {
                let refused = bulk.send(&body, items).map_err(|error| error.at(cluster.index()))?;
                input.mark_committed((count - refused.len()) as u64);
                rejections.extend(refused);
            }
            rejections.iter().for_each(|rejection| is_taken[rejection.row] = false);
            input.reject(batch, rejections)?;
        }
        if input.is_verified() { self.expect(&texts, &is_taken, input) } else { Ok(()) }
    }
}

fn timeout(params: &Params) -> Duration {
    Duration::from_millis(params.timeout.unwrap_or(600_000).max(1))
}

impl Writer for IndexWriter {
    type Receipt = ();
    type Commit = ();

    fn is_database(&self) -> bool {
        true
    }

    fn abilities() -> WriterAbilities<Self> {
        WriterAbilities::none().with_identity().with_load_plan().with_verification()
    }

    fn init(&mut self, offered: &SchemaRef, job: &JobContext) -> Result<Wants> {
        self.blueprint = Blueprint::new(&self.params, offered.fields().len())?;
        self.cluster.greet(true, job)?;
        Ok(Wants::new(
            self.blueprint
                .encoders
                .iter()
                .zip(offered.fields())
                .map(|(encoder, field)| encoder.want(field))
                .collect(),
        ))
    }

    fn guarantee(&self) -> Guarantee {
        match self.blueprint.has_ids() && !self.blueprint.can_conflict() {
            true => Guarantee::Idempotent,
            false => Guarantee::AppendOnly,
        }
    }

    fn removals(&self, _: &JobContext) -> Result<Vec<String>> {
        Ok(Vec::from_iter(
            self.params.truncate.then(|| format!("the index {}", self.cluster.index())),
        ))
    }

    fn prepare(&self, job: &JobContext) -> Result<()> {
        let old = self.cluster.look_up(&[self.cluster.index(), "_settings"], job)?;
        match (&old, self.params.truncate) {
            (Some(_), false) => return Ok(()),
            (Some(_), true) => {
                drop(self.cluster.json(Method::DELETE, &[self.cluster.index()], None, job)?)
            }
            (None, _) => {}
        }
        self.create(old.as_ref(), job)
    }

    fn write(&self, input: &mut Input<'_>) -> Result<()> {
        self.load(input, false)
    }

    fn seal(&self, _: Vec<()>, _: &JobContext) -> Result<()> {
        Ok(())
    }

    /// Lets searches see the rows now. They would a little later anyway.
    fn commit(&self, (): (), job: &JobContext) -> Result<Published> {
        if let Err(error) = self.refresh(job) {
            job.warn(format!("{} was not refreshed: {}", self.cluster.index(), error.message()));
        }
        Ok(Published::default())
    }

    fn post(&self, job: &JobContext) -> Result<()> {
        let Some(alias) = self.params.alias.as_ref().filter(|alias| !alias.is_empty()) else {
            return Ok(());
        };
        let holders = match self.params.alias_mode {
            AliasMode::Exclusive => {
                self.cluster.look_up(&["_alias", alias], job)?.unwrap_or_default()
            }
            AliasMode::Append => Json::Null,
        };
        let others = holders
            .as_object()
            .into_iter()
            .flat_map(Map::keys)
            .filter(|index| *index != self.cluster.index());
        let removals = others.map(|index| json!({"remove": {"index": index, "alias": alias}}));
        let actions: Vec<Json> = removals
            .chain([json!({"add": {"index": self.cluster.index(), "alias": alias}})])
            .collect();
        self.cluster
            .json(Method::POST, &["_aliases"], Some(&json!({"actions": actions})), job)
            .map(drop)
            .map_err(|error| error.key("alias"))
    }
}

impl Verifier for IndexWriter {
    fn check_readable(&self, _: &JobContext) -> Result<()> {
        if self.blueprint.deletes() {
            return Err(Error::new("cannot verify a job that deletes documents")
                .help("run it without verifying"));
        }
        Ok(())
    }

    fn check_alone(&self, job: &JobContext) -> Result<()> {
        self.refresh(job)?;
        let index = self.cluster.index();
        if self.cluster.json(Method::GET, &[index, "_count"], None, job)?["count"] != 0 {
            return Err(Error::new(format!("cannot verify: {index} holds other documents too"))
                .help("set `truncate`, or run the job without verifying"));
        }
        Ok(())
    }

    fn rehearse(&self, input: &mut Input<'_>) -> Result<Vec<String>> {
        self.load(input, true).map(|()| Vec::new())
    }

    fn read_back(&self, _: &[String], _: &JobContext) -> Result<ReadBack> {
        let cluster = Cluster::new(self.cluster.place.clone(), timeout(&self.params))?;
        Ok(ReadBack::new(SearchReader::of_whole_documents(cluster)).through(self.comparison()))
    }
}

impl PlannedLoad for IndexWriter {
    fn load_plan(&self) -> LoadPlan {
        let layout = if self.blueprint.has_ids() { TaskLayout::Keyed } else { TaskLayout::Free };
        LoadPlan { layout, ..LoadPlan::default() }
    }
}

impl Identified for IndexWriter {
    fn identity(&self) -> Identity {
        Identity::of(self.cluster.identity())
    }
}
