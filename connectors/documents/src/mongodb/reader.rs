//! `mongodbreader`.

use std::time::Duration;

use arrow::datatypes::SchemaRef;
use bson::spec::ElementType;
use bson::{Bson, Document, RawDocument, doc};
use datax_arrow_engine::{
    Backoff, Error, ErrorKind, Identified, Identity, JobContext, Output, Reader, ReaderAbilities,
    Result, Split, SplitAdvice, TextOr, Wants,
};
use futures_util::TryStreamExt;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value as Json;

use super::collection::{Collection, Column, Login, Place, document_of, wait};
use super::decode::Decoder;
use crate::fields::{Kind, Layout, Rows};

/// The documents that decide a column's type, where the target does not.
const SAMPLED: i64 = 1000;
const SAMPLES_PER_RANGE: usize = 100;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Params {
    /// The fields. `*` is the whole document, as JSON.
    #[schemars(with = "Vec<Column>")]
    column: Vec<TextOr<Column>>,
    /// A filter, in extended JSON.
    #[serde(default)]
    query: Json,
    /// Accepted for DataX's sake: the server sizes its batches.
    #[serde(rename = "fetchSize", alias = "batchSize")]
    _fetch_size: Option<u64>,
}

pub(super) struct MongoReader {
    collection: Collection,
    query: Document,
    decoder: Decoder,
    layout: Layout,
}

impl MongoReader {
    pub fn new((place, login, params): (Place, Login, Params), _: &JobContext) -> Result<Self> {
        Ok(Self {
            collection: Collection::new(place, login)?,
            query: document_of(params.query).map_err(|error| error.key("query"))?,
            decoder: Decoder::new(Column::all(params.column)?),
            layout: Layout::new(Vec::new()),
        })
    }

    pub fn of_whole_documents(collection: Collection) -> Self {
        let decoder = Decoder::new(vec![Column { name: "*".to_owned(), ..Column::default() }]);
        Self { collection, query: Document::new(), decoder, layout: Layout::new(Vec::new()) }
    }

    /// Shows `visit` each document that the `filter` selects, up to the `limit` if that is not 0.
    pub fn find(
        &self,
        filter: Document,
        limit: i64,
        job: &JobContext,
        mut visit: impl FnMut(&RawDocument) -> Result<()>,
    ) -> Result<()> {
        let (handle, mut options) =
            (self.collection.handle(job)?, mongodb::options::FindOptions::default());
        (options.projection, options.limit) =
            (self.decoder.projection(), Some(limit).filter(|limit| *limit > 0));
        let mut cursor = self.collection.when_reachable(job, || {
            handle.find(filter.clone()).with_options(options.clone()).batch()
        })?;
        let damaged =
            |error: &dyn std::fmt::Display| Error::new(error).at("the server's reply is damaged");
        while let Some(batch) = wait(job, cursor.try_next())? {
            for item in batch.doc_slices().map_err(|error| damaged(&error))? {
                visit(
                    item.map_err(|error| damaged(&error))?
                        .as_document()
                        .ok_or_else(|| damaged(&"it is no document"))?,
                )?;
            }
        }
        Ok(())
    }

    /// For each column, what holds its values in the first documents.
    fn sample(&self, job: &JobContext) -> Result<Vec<Option<Kind>>> {
        let (mut seen, mut scratch) = (vec![None; self.decoder.columns().len()], String::new());
        self.find(self.query.clone(), SAMPLED, job, |document| {
            self.decoder
                .decode(document, &mut scratch, |index, value| Kind::widen(&mut seen[index], value))
        })?;
        Ok(seen)
    }

    /// The size of the collection. A view has none.
    fn size(&self, job: &JobContext) -> Result<Option<u64>> {
        match wait(
            job,
            self.collection.database(job)?.run_command(doc! {"collStats": &self.collection.name}),
        ) {
            Ok(statistics) => Ok(statistics
                .get("size")
                .and_then(|size| size.to_string().parse::<f64>().ok())
                .map(|size| size as u64)),
            Err(error) if error.kind() == ErrorKind::Fatal => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Up to `count - 1` values of `_id`, in the server's order and all of one type.
    fn bounds(&self, count: usize, job: &JobContext) -> Result<Vec<Bson>> {
        let (handle, size) = (self.collection.handle(job)?, (count * SAMPLES_PER_RANGE) as i64);
        let pipeline = [
            doc! {"$sample": {"size": size}},
            doc! {"$project": {"_id": 1}},
            doc! {"$sort": {"_id": 1}},
        ];
        let sample: Vec<Document> =
            wait(job, async { handle.aggregate(pipeline).await?.try_collect().await })?;
        let ids: Vec<Bson> =
            sample.into_iter().filter_map(|mut document| document.remove("_id")).collect();
        let family = |id: &Bson| match id.element_type() {
            ElementType::Int32 | ElementType::Int64 => Some(ElementType::Int64),
            plain @ (ElementType::ObjectId
            | ElementType::String
            | ElementType::DateTime
            | ElementType::Binary) => Some(plain),
            _ => None,
        };
        let alike =
            ids.chunk_by(|a, b| family(a) == family(b)).filter(|ids| family(&ids[0]).is_some());
        let ids = alike.max_by_key(|ids| ids.len()).unwrap_or_default();
        let mut bounds: Vec<Bson> =
            (1..count).filter_map(|index| ids.get(ids.len() * index / count).cloned()).collect();
        bounds.dedup();
        Ok(bounds)
    }
}

/// The engine repeats tasks, but not the steps that plan them.
fn with_retry<T>(job: &JobContext, step: impl Fn() -> Result<T>) -> Result<T> {
    Backoff::new(2, Duration::ZERO, Duration::ZERO).retry(job, step, |_| {})
}

impl Reader for MongoReader {
    /// A filter on `_id`, in canonical extended JSON.
    type Split = Json;

    fn is_database(&self) -> bool {
        true
    }

    fn abilities() -> ReaderAbilities<Self> {
        ReaderAbilities::none().with_identity()
    }

    fn init(&mut self, job: &JobContext) -> Result<SchemaRef> {
        let (database, name) = (self.collection.database(job)?, &self.collection.name);
        let names = wait(job, database.list_collection_names().authorized_collections(true))?;
        if !names.contains(name) {
            let error = Error::new(format!("there is no collection {}", self.collection.label()))
                .key("collectionName");
            return Err(
                error.help(datax_arrow_engine::suggest(name, names.iter().map(String::as_str)))
            );
        }
        let (columns, seen) = (self.decoder.columns(), with_retry(job, || self.sample(job))?);
        let field = |(column, seen): (&Column, Option<Kind>)| {
            let declared = match column.kind.as_str() {
                "int" | "long" => Kind::Long,
                "double" => Kind::Double,
                "decimal" => Kind::Decimal,
                "bool" | "boolean" => Kind::Boolean,
                "date" => Kind::Instant,
                "bytes" => Kind::Bytes,
                _ => Kind::Text,
            };
            // As in DataX the values decide, but a declared number may be the wider one.
            let is_wider = |seen: &Kind| *seen < declared && declared <= Kind::Decimal;
            seen.filter(|seen| !is_wider(seen)).unwrap_or(declared).field(&column.name)
        };
        self.layout = Layout::new(columns.iter().zip(seen).map(field).collect());
        Ok(self.layout.schema.clone())
    }

    fn negotiate(&mut self, _: SchemaRef, wants: &Wants) -> Result<SchemaRef> {
        Ok(self.layout.negotiate(wants))
    }

    /// A comparison matches only values of its own type. So the first range is all that the others are not.
    fn split(&self, advice: SplitAdvice, job: &JobContext) -> Result<Vec<Split<Json>>> {
        let size = with_retry(job, || self.size(job))?;
        let count = size.map_or(1, |size| advice.parts(size, size).max(advice.channels));
        let bounds =
            if count > 1 { with_retry(job, || self.bounds(count, job))? } else { Vec::new() };
        let split = |index: usize| {
            let filter = match (index.checked_sub(1).map(|below| &bounds[below]), bounds.get(index))
            {
                (None, None) => doc! {},
                (None, Some(end)) => doc! {"_id": {"$not": {"$gte": end}}},
                (Some(start), None) => doc! {"_id": {"$gte": start}},
                (Some(start), Some(end)) => doc! {"_id": {"$gte": start, "$lt": end}},
            };
            let label = format!("{} {filter}", self.collection.label());
            let mut split = Split::new(Bson::Document(filter).into_canonical_extjson(), label);
            split.size = size.map(|size| size / (bounds.len() as u64 + 1));
            split
        };
        Ok((0..=bounds.len()).map(split).collect())
    }

    fn read(&self, range: Json, output: &mut Output<'_>) -> Result<()> {
        let (job, range, mut scratch) = (output.job(), document_of(range)?, String::new());
        let source = if range.is_empty() {
            self.collection.label()
        } else {
            format!("{} {range}", self.collection.label())
        };
        let mut rows = Rows::new(&self.layout, source, output);
        self.find(doc! {"$and": [self.query.clone(), range]}, 0, job, |document| {
            self.decoder.decode(document, &mut scratch, |index, value| rows.set(index, value))?;
            rows.end_row()
        })?;
        rows.finish().map(drop)
    }
}

impl Identified for MongoReader {
    fn identity(&self) -> Identity {
        let filter = if self.query.is_empty() { String::new() } else { self.query.to_string() };
        Identity { place: self.collection.identity(), filter }
    }
}
