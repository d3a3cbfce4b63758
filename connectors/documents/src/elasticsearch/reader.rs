//! `elasticsearchreader`: each search is one scroll, in a slice for each channel.

use std::borrow::Cow;
use std::collections::HashMap;
use std::time::Duration;

use arrow::datatypes::SchemaRef;
use datax_arrow_engine::{
    Error, Identified, Identity, JobContext, Output, Reader, ReaderAbilities, Result, Split,
    SplitAdvice, Wants,
};
use datax_arrow_http::Method;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value as Json, json};

use super::cluster::{Cluster, Place, parse, unquoted};
use crate::fields::{Kind, Layout, Rows, Value};

const PAGE: usize = 1000;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Params {
    /// Fields of `_source`, in which dots are followed. `_id` is the id, and `_source` all of it as JSON.
    column: Vec<String>,
    /// Request bodies, each of which is read in full. By default, all documents.
    #[serde(default)]
    search: Vec<Json>,
    /// How long a scroll lasts between two pages. Without it, a search with `size` or `from` is one page.
    scroll: Option<String>,
    /// The seconds for which the server may be silent. Default 60.
    timeout: Option<u32>,
    /// Not supported: filter in `search`, or with a transformer.
    filter: Option<String>,
    /// Accepted for Addax's sake: it concerns only scores.
    #[serde(rename = "searchType")]
    _search_type: Option<String>,
}

pub(super) struct SearchReader {
    cluster: Cluster,
    columns: Vec<String>,
    searches: Vec<Json>,
    scroll: Option<String>,
    layout: Layout,
}

#[derive(Deserialize, Serialize)]
pub(super) struct Slice {
    search: usize,
    id: usize,
    max: usize,
}

#[derive(Deserialize)]
struct Page<'a> {
    #[serde(rename = "_scroll_id")]
    scroll_id: Option<String>,
    #[serde(default)]
    timed_out: bool,
    #[serde(default, rename = "_shards")]
    shards: Json,
    #[serde(borrow)]
    hits: Hits<'a>,
}

#[derive(Deserialize)]
struct Hits<'a> {
    #[serde(default)]
    total: Json,
    #[serde(borrow)]
    hits: Vec<Members<'a>>,
}

pub(super) type Members<'a> = HashMap<Key<'a>, &'a RawValue>;

#[derive(Deserialize, Eq, Hash, PartialEq)]
pub(super) struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

impl std::borrow::Borrow<str> for Key<'_> {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl SearchReader {
    pub fn new((place, params): (Place, Params), _: &JobContext) -> Result<Self> {
        if params.filter.is_some_and(|filter| !filter.trim().is_empty()) {
            return Err(Error::new("OGNL is not supported")
                .key("filter")
                .help("filter in `search`, or with the `sql` transformer"));
        }
        if params.column.is_empty() || params.column.iter().any(|name| name == "*") {
            return Err(Error::new("it does not list fields")
                .key("column")
                .help("name each, or write `_source` for a whole document"));
        }
        let mut searches = params
            .search
            .into_iter()
            .map(unquoted)
            .collect::<Result<Vec<_>>>()
            .map_err(|error| error.key("search"))?;
        if !searches.iter().all(Json::is_object) {
            return Err(Error::new("an entry is not an object")
                .key("search")
                .help(r#"write [{"query": {...}}]"#));
        }
        searches.resize(searches.len().max(1), json!({}));
        Ok(Self {
            cluster: Cluster::new(
                place,
                Duration::from_secs(params.timeout.unwrap_or(60).max(1).into()),
            )?,
            columns: params.column,
            searches,
            scroll: params.scroll.filter(|time| !time.trim().is_empty()),
            layout: Layout::new(Vec::new()),
        })
    }

    /// Gives the columns `_id` and `_source` of all documents.
    pub fn of_whole_documents(cluster: Cluster) -> Self {
        let (columns, searches) = (["_id", "_source"].map(String::from).into(), vec![json!({})]);
        Self { cluster, columns, searches, scroll: None, layout: Layout::new(Vec::new()) }
    }

    fn is_one_page(&self, search: &Json) -> bool {
        self.scroll.is_none() && (search.get("size").is_some() || search.get("from").is_some())
    }

    /// The search without its aggregations, which nobody would see, and for only the fields that are read.
    fn request(&self, search: &Json) -> Json {
        let mut request = search.clone();
        if let Some(members) = request.as_object_mut() {
            members.retain(|key, _| !["aggs", "aggregations"].contains(&key.as_str()));
            members.entry("size").or_insert(PAGE.into());
            if !self.columns.iter().any(|name| name == "_source") {
                members.entry("_source").or_insert(json!(self.columns));
            }
        }
        request
    }

    fn post(
        &self,
        path: &[&str],
        query: &[(&str, &str)],
        body: &Json,
        job: &JobContext,
    ) -> Result<Vec<u8>> {
        self.cluster
            .send(Method::POST, path, query, Some(body.to_string().into()), job)?
            .successful()?
            .bytes()
    }

    /// Shows `visit` each value of a hit that is not null, with the index of its column.
    fn decode(
        &self,
        hit: &Members<'_>,
        mut visit: impl FnMut(usize, Result<Value<'_>, String>),
    ) -> Result<()> {
        let source = hit.get("_source").ok_or_else(|| {
            Error::new("a document has no `_source`").help("read an index that stores it")
        })?;
        let source: Members<'_> = parse(source.get().as_bytes())?;
        for (index, name) in self.columns.iter().enumerate() {
            let Some(json) =
                find(&source, name).or_else(|| hit.get(name.as_str()).copied()).map(RawValue::get)
            else {
                continue;
            };
            match json.as_bytes()[0] {
                b'n' => {}
                b't' | b'f' => visit(index, Ok(Value::Boolean(json == "true"))),
                b'[' | b'{' => visit(index, Ok(Value::Text(json))),
                b'"' => match serde_json::from_str::<Key<'_>>(json) {
                    Ok(text) => visit(index, Ok(Value::Text(&text.0))),
                    Err(error) => visit(index, Err(format!("{json:.60} is not text: {error}"))),
                },
                _ => visit(index, Ok(number(json))),
            }
        }
        Ok(())
    }

    fn scroll_through(
        &self,
        request: &Json,
        rows: &mut Rows<'_, '_>,
        id: &mut Option<String>,
        job: &JobContext,
    ) -> Result<Option<u64>> {
        let time = self.scroll.as_deref().unwrap_or("10m");
        let (mut reply, mut total) =
            (self.post(&self.cluster.path("_search"), &[("scroll", time)], request, job)?, None);
        loop {
            let Page { scroll_id, hits: Hits { total: all, hits }, .. } = whole_page(&reply)?;
            total = total
                .or(all.as_u64().or(all["value"].as_u64().filter(|_| all["relation"] == "eq")));
            *id = scroll_id.or(id.take());
            if hits.is_empty() {
                return Ok(total);
            }
            self.add(&hits, rows)?;
            reply = self.post(
                &["_search", "scroll"],
                &[],
                &json!({"scroll": time, "scroll_id": id}),
                job,
            )?;
        }
    }

    fn add(&self, hits: &[Members<'_>], rows: &mut Rows<'_, '_>) -> Result<()> {
        hits.iter().try_for_each(|hit| {
            self.decode(hit, |index, value| rows.set(index, value)).and_then(|()| rows.end_row())
        })
    }
}

/// The server gives what it has when shards fail, and calls that a success.
fn whole_page(reply: &[u8]) -> Result<Page<'_>> {
    let page: Page<'_> = parse(reply)?;
    let [total, successful] = ["total", "successful"].map(|key| page.shards[key].as_u64());
    match page.timed_out || successful < total {
        true => Err(Error::transient(format!(
            "not all shards have answered: {:.500}",
            page.shards.to_string()
        ))),
        false => Ok(page),
    }
}

/// The member `name`, or what its dots lead to.
fn find<'a>(members: &Members<'a>, name: &str) -> Option<&'a RawValue> {
    members.get(name).copied().or_else(|| {
        let (outer, inner) = name.split_once('.')?;
        find(&serde_json::from_str(members.get(outer)?.get()).ok()?, inner)
    })
}

/// A double only if it has no more digits than the shortest spelling of one.
fn number(json: &str) -> Value<'_> {
    let digits = json
        .split(['e', 'E'])
        .next()
        .unwrap_or(json)
        .trim_matches(['-', '0', '.'])
        .bytes()
        .filter(u8::is_ascii_digit)
        .count();
    match (json.parse(), json.parse::<f64>()) {
        (Ok(whole), _) => Value::Long(whole),
        (_, Ok(real))
            if digits <= 17
                && json.contains(['.', 'e', 'E'])
                && (real.is_normal() || digits == 0) =>
        {
            Value::Double(real)
        }
        _ => Value::Decimal(json),
    }
}

impl Reader for SearchReader {
    type Split = Slice;

    fn is_database(&self) -> bool {
        true
    }

    fn abilities() -> ReaderAbilities<Self> {
        ReaderAbilities::none().with_identity()
    }

    fn init(&mut self, job: &JobContext) -> Result<SchemaRef> {
        self.cluster.greet(false, job)?;
        let mut seen: Vec<Option<Kind>> = vec![None; self.columns.len()];
        for search in &self.searches {
            let reply = self
                .post(&self.cluster.path("_search"), &[], &self.request(search), job)
                .map_err(|error| error.at(self.cluster.index()))?;
            for hit in whole_page(&reply)?.hits.hits {
                self.decode(&hit, |index, value| Kind::widen(&mut seen[index], value))?;
            }
        }
        self.layout = Layout::new(
            self.columns
                .iter()
                .zip(seen)
                .map(|(name, kind)| kind.unwrap_or(Kind::Text).field(name))
                .collect(),
        );
        Ok(self.layout.schema.clone())
    }

    fn negotiate(&mut self, _: SchemaRef, wants: &Wants) -> Result<SchemaRef> {
        Ok(self.layout.negotiate(wants))
    }

    fn split(&self, advice: SplitAdvice, _: &JobContext) -> Result<Vec<Split<Slice>>> {
        let slices = self.searches.iter().enumerate().flat_map(|(search, body)| {
            let is_whole = !advice.auto_split
                || self.is_one_page(body)
                || body.get("sort").is_some()
                || body.get("slice").is_some();
            let max = if is_whole { 1 } else { advice.channels.div_ceil(self.searches.len()) };
            (0..max).map(move |id| {
                Split::new(
                    Slice { search, id, max },
                    format!(
                        "{}, search {}, slice {} of {max}",
                        self.cluster.index(),
                        search + 1,
                        id + 1
                    ),
                )
            })
        });
        Ok(slices.collect())
    }

    fn read(&self, Slice { search, id, max }: Slice, output: &mut Output<'_>) -> Result<()> {
        let search = self
            .searches
            .get(search)
            .ok_or_else(|| Error::new("the split belongs to another job"))?;
        let (job, mut request) = (output.job(), self.request(search));
        let mut rows = Rows::new(&self.layout, self.cluster.index(), output);
        if self.is_one_page(search) {
            self.add(
                &whole_page(&self.post(&self.cluster.path("_search"), &[], &request, job)?)?
                    .hits
                    .hits,
                &mut rows,
            )?;
            return rows.finish().map(drop);
        }
        if max > 1 {
            request["slice"] = json!({"id": id, "max": max});
        }
        if search.get("sort").is_none() {
            request["sort"] = json!(["_doc"]);
        }
        let mut scroll_id = None;
        let total = self.scroll_through(&request, &mut rows, &mut scroll_id, job);
        if let Some(id) = scroll_id {
            // One that is left expires by itself.
            let _ = self.cluster.json(
                Method::DELETE,
                &["_search", "scroll"],
                Some(&json!({"scroll_id": [id]})),
                job,
            );
        }
        match (total?, rows.finish()?) {
            (Some(total), read) if total != read => {
                Err(Error::transient(format!("the scroll gave {read} of its {total} documents")))
            }
            _ => Ok(()),
        }
    }
}

impl Identified for SearchReader {
    fn identity(&self) -> Identity {
        Identity {
            place: self.cluster.identity(),
            filter: Json::from(&self.searches[..]).to_string(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_is_a_double_only_where_that_keeps_its_digits() {
        assert_eq!(
            ["-7", "0.1", "0.0"].map(number),
            [Value::Long(-7), Value::Double(0.1), Value::Double(0.0)]
        );
        for exact in ["9223372036854775808", "1e400", "1e-400", "0.123456789012345678"] {
            assert_eq!(number(exact), Value::Decimal(exact));
        }
    }
}
