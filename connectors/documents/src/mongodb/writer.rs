//! `mongodbwriter`. It builds the commands itself, so that no document is ever a value of its own.

use std::io::Write;

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::SchemaRef;
use bson::spec::ElementType;
use bson::{Document, RawDocument, RawDocumentBuf, doc};
use datax_arrow_engine::{
    Batch, Error, Guarantee, Identified, Identity, Input, JobContext, LoadPlan, PlannedLoad,
    Published, ReadBack, Rejection, Rerun, Result, TaskLayout, TextOr, Verifier, Wants, Writer,
    WriterAbilities,
};
use futures_util::TryStreamExt;
use mongodb::IndexModel;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::collection::{Collection, Column, Login, Place, document_of, of_code, wait};
use super::encode::{Form, framed, start, within};
use super::verify::{Fields, StoredFields};

const LARGEST_DOCUMENT: usize = 16 << 20;
/// The server takes 100,000, but its reply names each row that it refuses.
const MOST_ROWS: usize = 20_000;
const COMMAND_BYTES: usize = 4 << 20;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Params {
    /// The fields, by position. `*` takes the source's names and types.
    #[schemars(with = "Vec<Column>")]
    column: Vec<TextOr<Column>>,
    /// `insert`, `update(key)`, or `{"isReplace": true, "replaceKey": "key"}`, which means the same.
    #[schemars(with = "Option<Json>")]
    write_mode: Option<TextOr<Replacing>>,
    /// What is done first: `{"type": "drop"}`, or `{"type": "remove"}` with a filter as `json` or `item`.
    #[serde(default)]
    pre_sql: Json,
    /// Accepted for DataX's sake: commands are sized in bytes.
    #[serde(rename = "batchSize")]
    _batch_size: Option<u64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Replacing {
    #[serde(default)]
    is_replace: bool,
    replace_key: Option<String>,
}

enum Clearing {
    Drop,
    Remove(Document),
}

pub(super) struct MongoWriter {
    collection: Collection,
    fields: Vec<(String, Form)>,
    /// The name of the field by which documents are replaced.
    key: Option<String>,
    clearing: Option<Clearing>,
}

impl MongoWriter {
    pub fn new((place, login, params): (Place, Login, Params), _: &JobContext) -> Result<Self> {
        let field = |(index, column): (usize, Column)| {
            let form = Form::of(&column).map_err(|error| error.key(format!("column[{index}]")))?;
            Ok((column.name, form))
        };
        Ok(Self {
            collection: Collection::new(place, login)?,
            fields: Column::all(params.column)?
                .into_iter()
                .enumerate()
                .map(field)
                .collect::<Result<_>>()?,
            key: key_of(params.write_mode).map_err(|error| error.key("writeMode"))?,
            clearing: clearing_of(params.pre_sql).map_err(|error| error.key("preSql"))?,
        })
    }

    fn key_index(&self) -> Option<usize> {
        self.fields.iter().position(|(name, _)| Some(name) == self.key.as_ref())
    }

    /// The key, unless it is `_id`, which always has a unique index.
    fn key_to_index(&self) -> Option<&str> {
        self.key.as_deref().filter(|key| *key != "_id")
    }

    /// Whether the rows will go to a collection that is not there yet.
    fn is_new(&self, job: &JobContext) -> Result<bool> {
        let database = self.collection.database(job)?;
        let names = wait(job, database.list_collection_names().authorized_collections(true))?;
        Ok(matches!(self.clearing, Some(Clearing::Drop)) || !names.contains(&self.collection.name))
    }

    /// Without a unique index, a key may match several documents, and two tasks may both insert it.
    fn check_index(&self, key: &str, job: &JobContext) -> Result<()> {
        let handle = self.collection.handle(job)?;
        let indexes: Vec<IndexModel> =
            wait(job, async { handle.list_indexes().await?.try_collect().await })?;
        let is_exact = |index: &IndexModel| {
            let options = index.options.clone().unwrap_or_default();
            index.keys.keys().eq([key])
                && options.unique == Some(true)
                && options.partial_filter_expression.is_none()
        };
        if indexes.iter().any(is_exact) {
            return Ok(());
        }
        Err(Error::new(format!(
            "{} has no unique index on exactly `{key}`",
            self.collection.label()
        ))
        .key("writeMode")
        .help("add one that is not partial, or replace by `_id`"))
    }

    /// Appends the row as the element `number` of a command's list. An error names the column.
    fn push(
        &self,
        number: &str,
        columns: &[ArrayRef],
        row: usize,
        key: Option<usize>,
        out: &mut Vec<u8>,
    ) -> Result<(), (usize, String)> {
        let push = |at: usize, name: &str, out: &mut Vec<u8>| {
            self.fields[at].1.push(name, &columns[at], row, out).map_err(|reason| (at, reason))
        };
        let document = |out: &mut Vec<u8>| {
            (0..columns.len()).try_for_each(|at| push(at, &self.fields[at].0, out))
        };
        let Some(key) = key else {
            return within(ElementType::EmbeddedDocument, number, out, document);
        };
        if columns[key].is_null(row) {
            return Err((
                key,
                "it is null, and so matches any document without that field".to_owned(),
            ));
        }
        within(ElementType::EmbeddedDocument, number, out, |out| {
            // Under `$eq`, a value is never taken for an operator.
            within(ElementType::EmbeddedDocument, "q", out, |out| {
                within(ElementType::EmbeddedDocument, &self.fields[key].0, out, |out| {
                    push(key, "$eq", out)
                })
            })?;
            start(ElementType::Boolean, "upsert", out);
            out.push(1);
            within(ElementType::EmbeddedDocument, "u", out, document)
        })
    }

    /// Sends the elements of `list`, which are these `rows`, and adds those that the server refuses.
    fn send(
        &self,
        list: &[u8],
        rows: &[usize],
        rejections: &mut Vec<Rejection>,
        input: &Input<'_>,
    ) -> Result<()> {
        let (job, database) = (input.job(), self.collection.database(input.job())?);
        let (verb, noun) =
            if self.key.is_some() { ("update", "updates") } else { ("insert", "documents") };
        let mut head = doc! {verb: &self.collection.name, "ordered": false};
        // Whatever the URI says, a write that is not acknowledged cannot be counted.
        if let Some(concern) =
            database.write_concern().filter(|concern| concern.w != Some(0.into()))
        {
            head.insert("writeConcern", bson::serialize_to_bson(concern).map_err(Error::new)?);
        }
        let (head, mut command) = (
            RawDocumentBuf::try_from(&head).map_err(Error::new)?,
            Vec::with_capacity(list.len() + 256),
        );
        framed(&mut command, |out| {
            out.extend_from_slice(&head.as_bytes()[4..head.as_bytes().len() - 1]);
            within(ElementType::Array, noun, out, |out| out.write_all(list))
        })?;
        let command = RawDocumentBuf::from_bytes(command).map_err(Error::new)?;
        let reply =
            self.collection.when_reachable(job, || database.run_raw_command(command.clone()))?;
        let Reply { write_errors, write_concern_error } =
            bson::deserialize_from_document(reply).map_err(Error::new)?;
        input.mark_committed(rows.len().saturating_sub(write_errors.len()) as u64);
        for Failure { index, code, errmsg } in write_errors {
            // A bad or oversized value, a bad `_id`, a validator, a key for an index or a shard, or a duplicate.
            let is_about_a_row = matches!(
                code,
                2 | 15
                    | 52
                    | 53
                    | 61
                    | 66
                    | 121
                    | 171
                    | 10334
                    | 11000
                    | 16755
                    | 17280
                    | 17419
                    | 17420
            );
            let row =
                rows.get(index).filter(|_| is_about_a_row).ok_or_else(|| of_code(code, &errmsg))?;
            rejections.push(Rejection { row: *row, column: None, reason: errmsg });
        }
        write_concern_error.map_or(Ok(()), |failure| Err(of_code(failure.code, &failure.errmsg)))
    }

    fn names(&self) -> Vec<String> {
        self.fields.iter().map(|(name, _)| name.clone()).collect()
    }

    /// Takes all batches, and writes them unless it `is_rehearsal`.
    fn load(&self, input: &mut Input<'_>, is_rehearsal: bool) -> Result<()> {
        while let Some(mut batch) = input.next_batch()? {
            let rejections = self
                .write_batch(&batch, input, is_rehearsal)
                .map_err(|error| error.at(self.collection.label()))?;
            let columns = self.names().into_iter().zip(batch.records.columns().to_vec());
            batch.records = arrow::array::RecordBatch::try_from_iter(columns)?;
            input.reject(&batch, rejections)?;
        }
        Ok(())
    }

    /// Shows `input` the documents of the rows that were not rejected.
    fn expect(
        &self,
        columns: &[ArrayRef],
        rejections: &[Rejection],
        input: &Input<'_>,
    ) -> Result<()> {
        let mut is_taken = vec![true; columns.first().map_or(0, |column| column.len())];
        rejections.iter().for_each(|rejection| is_taken[rejection.row] = false);
        let (names, mut element) = (self.names(), Vec::new());
        let mut fields = Fields::new(&names);
        for row in (0..is_taken.len()).filter(|row| is_taken[*row]) {
            element.clear();
            self.push("", columns, row, None, &mut element)
                .map_err(|(_, reason)| Error::new(reason))?;
            // It follows its type and its empty name.
            fields.add(RawDocument::from_bytes(&element[2..]).map_err(Error::new)?)?;
        }
        input.expect(&fields.take())
    }

    fn write_batch(
        &self,
        batch: &Batch,
        input: &Input<'_>,
        is_rehearsal: bool,
    ) -> Result<Vec<Rejection>> {
        let (mut rejections, fields) = (Vec::new(), batch.records.schema_ref().fields());
        let columns = self.fields.iter().zip(batch.records.columns()).enumerate();
        let columns = columns.map(|(at, ((_, form), array))| {
            form.prepare(array, &fields[at], at, input.job().conventions(), &mut rejections)
        });
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let mut is_fit = vec![true; batch.num_rows()];
        rejections.iter().for_each(|rejection| is_fit[rejection.row] = false);

        let send = |list: &[u8], rows: &[usize], rejections: &mut Vec<Rejection>| {
            if is_rehearsal { Ok(()) } else { self.send(list, rows, rejections, input) }
        };
        let (mut list, mut rows, mut number, key) =
            (Vec::new(), Vec::new(), itoa::Buffer::new(), self.key_index());
        for row in (0..batch.num_rows()).filter(|row| is_fit[*row]) {
            let mut begin = list.len();
            let mut pushed = self.push(number.format(rows.len()), &columns, row, key, &mut list);
            if !rows.is_empty() && (rows.len() == MOST_ROWS || list.len() > COMMAND_BYTES) {
                send(&list[..begin], &std::mem::take(&mut rows), &mut rejections)?;
                list.clear();
                (begin, pushed) = (0, self.push("0", &columns, row, key, &mut list));
            }
            let (column, reason) = match pushed {
                Ok(()) if list.len() - begin <= LARGEST_DOCUMENT => {
                    rows.push(row);
                    continue;
                }
                Ok(()) => (None, "the document is larger than 16 MiB".to_owned()),
                Err((column, reason)) => (Some(column), reason),
            };
            list.truncate(begin);
            rejections.push(Rejection { row, column, reason });
        }
        if !rows.is_empty() {
            send(&list, &rows, &mut rejections)?;
        }
        if input.is_verified() {
            self.expect(&columns, &rejections, input)?;
        }
        Ok(rejections)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reply {
    #[serde(default)]
    write_errors: Vec<Failure>,
    write_concern_error: Option<Failure>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Failure {
    index: usize,
    code: i32,
    errmsg: String,
}

fn key_of(mode: Option<TextOr<Replacing>>) -> Result<Option<String>> {
    let key = match mode {
        None | Some(TextOr::Object(Replacing { is_replace: false, .. })) => return Ok(None),
        Some(TextOr::Text(text)) if ["", "insert"].contains(&text.trim()) => return Ok(None),
        Some(TextOr::Text(text)) => text
            .trim()
            .strip_prefix("update")
            .map(|key| key.trim_matches([' ', '(', ')']).to_owned()),
        Some(TextOr::Object(Replacing { replace_key, .. })) => replace_key,
    };
    let key = key.filter(|key| !key.is_empty());
    key.map(Some).ok_or_else(|| {
        Error::new("it names no key to replace by").help("write `insert`, or such as `update(_id)`")
    })
}

fn clearing_of(written: Json) -> Result<Option<Clearing>> {
    let mut written = match written {
        Json::String(text) if !text.trim().is_empty() => {
            serde_json::from_str(&text).map_err(Error::new)?
        }
        Json::Object(members) if !members.is_empty() => Json::Object(members),
        Json::Array(items) if !items.is_empty() => json!({}),
        _ => return Ok(None),
    };
    let condition =
        |item: &Json| match item["condition"].as_str().filter(|operator| !operator.is_empty()) {
            Some(operator) => {
                json!({item["name"].as_str().unwrap_or_default(): {operator: item["value"]}})
            }
            None => json!({item["name"].as_str().unwrap_or_default(): item["value"]}),
        };
    let items: Vec<Json> =
        written["item"].as_array().into_iter().flatten().map(condition).collect();
    match written["type"].as_str() {
        Some("drop") => Ok(Some(Clearing::Drop)),
        Some("remove") if items.is_empty() => {
            Ok(Some(Clearing::Remove(document_of(written["json"].take())?)))
        }
        Some("remove") => Ok(Some(Clearing::Remove(document_of(json!({"$and": items}))?))),
        _ => Err(Error::new("it is neither a drop nor a removal")
            .help(r#"write {"type": "drop"}, or {"type": "remove", "json": {...}}"#)),
    }
}

impl Writer for MongoWriter {
    type Receipt = ();
    type Commit = ();

    fn is_database(&self) -> bool {
        true
    }

    fn abilities() -> WriterAbilities<Self> {
        WriterAbilities::none().with_identity().with_load_plan().with_verification()
    }

    fn init(&mut self, offered: &SchemaRef, job: &JobContext) -> Result<Wants> {
        if matches!(&self.fields[..], [(only, _)] if only == "*") {
            self.fields = offered
                .fields()
                .iter()
                .map(|field| (field.name().clone(), Form::Natural))
                .collect();
        }
        let (given, names) =
            (offered.fields().len(), self.fields.iter().map(|(name, _)| name).collect::<Vec<_>>());
        let is_bad = |at: &usize| {
            names[*at].starts_with('$')
                || names[*at].contains('\0')
                || names[..*at].contains(&names[*at])
        };
        if let Some(at) = (0..names.len()).find(is_bad) {
            return Err(Error::new(format!(
                "{:?} cannot be a field's name, or is there twice",
                names[at]
            ))
            .key("column")
            .help("give it another"));
        }
        if given != names.len() && given > 0 {
            let cause = format!("the source has {given} columns, but this list {}", names.len());
            return Err(Error::new(cause)
                .key("column")
                .help("columns are matched by position: list the same on both sides"));
        }
        if let Some(key) = self
            .key
            .as_ref()
            .filter(|key| given > 0 && (self.key_index().is_none() || key.contains('.')))
        {
            return Err(Error::new(format!("`{key}` is not a plain field in `column`"))
                .key("writeMode")
                .help("name one that is"));
        }
        self.fields
            .iter_mut()
            .zip(offered.fields())
            .for_each(|((_, form), field)| *form = form.settled(field));
        let database = self.collection.database(job)?;
        self.collection.when_reachable(job, || database.run_command(doc! {"ping": 1}))?;
        if let Some(key) = self.key_to_index()
            && !self.is_new(job)?
        {
            self.check_index(key, job)?;
        }
        Ok(Wants::new(self.fields.iter().take(given).map(|(_, form)| form.want()).collect()))
    }

    fn guarantee(&self) -> Guarantee {
        if self.key.is_some() { Guarantee::Idempotent } else { Guarantee::AppendOnly }
    }

    fn prepare(&self, job: &JobContext) -> Result<()> {
        let handle = self.collection.handle(job)?;
        match &self.clearing {
            Some(Clearing::Drop) => wait(job, handle.drop())?,
            Some(Clearing::Remove(filter)) => {
                wait(job, handle.delete_many(filter.clone()))?;
            }
            None => {}
        }
        if let Some(key) = self.key_to_index()
            && self.is_new(job)?
        {
            let index = doc! {"key": {key: 1}, "name": format!("{key}_1"), "unique": true};
            let command = doc! {"createIndexes": &self.collection.name, "indexes": [index]};
            wait(job, self.collection.database(job)?.run_command(command))?;
        }
        Ok(())
    }

    fn write(&self, input: &mut Input<'_>) -> Result<()> {
        self.load(input, false)
    }

    fn seal(&self, _: Vec<()>, _: &JobContext) -> Result<()> {
        Ok(())
    }

    fn commit(&self, (): (), _: &JobContext) -> Result<Published> {
        Ok(Published::default())
    }
}

impl Verifier for MongoWriter {
    fn check_alone(&self, job: &JobContext) -> Result<()> {
        match wait(job, self.collection.handle(job)?.find_one(doc! {}))? {
            None => Ok(()),
            Some(_) => Err(Error::new(format!(
                "cannot verify: {} holds other documents too",
                self.collection.label()
            ))
            .help("drop it in `preSql`, or run the job without verifying")),
        }
    }

    fn rehearse(&self, input: &mut Input<'_>) -> Result<Vec<String>> {
        self.load(input, true).map(|()| Vec::new())
    }

    fn read_back(&self, _: &[String], _: &JobContext) -> Result<ReadBack> {
        Ok(ReadBack::new(StoredFields::new(self.collection.clone(), self.names())))
    }
}

impl PlannedLoad for MongoWriter {
    fn load_plan(&self) -> LoadPlan {
        let label = self.collection.label();
        let words = |clearing: &Clearing| match clearing {
            Clearing::Drop => format!("the collection {label}, with its indexes"),
            Clearing::Remove(filter) => format!("the documents of {label} that match {filter}"),
        };
        LoadPlan {
            layout: if self.key.is_some() { TaskLayout::Keyed } else { TaskLayout::Free },
            rerun: if self.clearing.is_some() { Rerun::Replaces } else { Rerun::Adds },
            removed_before: self.clearing.iter().map(words).collect(),
            ..LoadPlan::default()
        }
    }
}

impl Identified for MongoWriter {
    fn identity(&self) -> Identity {
        Identity::of(self.collection.identity())
    }
}
