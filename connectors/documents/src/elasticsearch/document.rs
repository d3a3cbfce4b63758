//! Turns a row into the lines of a bulk request: its action, and its document.

use arrow::array::{Array, StringArray};
use datax_arrow_engine::{Error, Result, suggest};
use serde_json::Value as Json;

use super::cluster::unquoted;
use super::column::{Encoder, push_string};
use super::params::{Action, Params};
use crate::splitter::Splitter;

/// Columns whose text is joined to one value.
#[derive(Default)]
struct Joined {
    columns: Vec<usize>,
    separator: String,
}

/// A column, with the values of which it must have one.
type Condition = (usize, Vec<String>);
/// Why a row is dirty, and the column at fault.
pub(super) type Fault = (Option<usize>, String);

pub(super) struct Blueprint {
    /// For each column of the source.
    pub encoders: Vec<Encoder>,
    pub names: Vec<String>,
    /// The columns that are fields.
    pub stored: Vec<usize>,
    id: Joined,
    others: [(&'static str, Joined); 3],
    /// A row is a deletion if it meets all the conditions of any of these.
    deletions: Vec<Vec<Condition>>,
    action: Action,
    writes_null: bool,
}

impl Blueprint {
    /// For a source of `width` columns. An id that is combined from others need not be among them.
    pub fn new(params: &Params, width: usize) -> Result<Self> {
        let combined = params
            .column
            .iter()
            .find(|column| column.kind() == "id" && !column.combine_fields.is_empty());
        let is_given = |column: &&super::column::Column| {
            width == params.column.len() || column.combine_fields.is_empty()
        };
        let columns: Vec<_> = params.column.iter().filter(is_given).collect();
        if width != columns.len() && width > 0 {
            let cause = format!("the source has {width} columns, but this list {}", columns.len());
            return Err(Error::new(cause)
                .key("column")
                .help("columns are matched by position: list the same on both sides"));
        }
        let names: Vec<String> = columns.iter().map(|column| column.name.clone()).collect();
        let place = |name: &str| {
            let missing = || {
                Error::new(format!("there is no column `{name}`"))
                    .help(suggest(name, names.iter().map(String::as_str)))
            };
            names.iter().position(|own| own == name).ok_or_else(missing)
        };
        let of_kind = |kind: &str| Joined {
            columns: (0..columns.len()).filter(|at| columns[*at].kind() == kind).collect(),
            ..Joined::default()
        };
        let named = |key: &str, names: Vec<&str>, separator: &str| {
            let columns = names
                .into_iter()
                .map(place)
                .collect::<Result<Vec<_>>>()
                .map_err(|error| error.key(key))?;
            Ok::<_, Error>(
                (!columns.is_empty()).then(|| Joined { columns, separator: separator.to_owned() }),
            )
        };
        let read =
            |key: &str, written: &Json| unquoted(written.clone()).map_err(|error| error.key(key));

        let key = read("primaryKeyInfo", &params.primary_key_info)?;
        let separator = key["fieldDelimiter"]
            .as_str()
            .or(params.field_delimiter.as_deref())
            .unwrap_or_default();
        let id = match combined {
            Some(id) => named(
                "column",
                id.combine_fields.iter().map(String::as_str).collect(),
                id.combine_separator.as_deref().unwrap_or("-"),
            )?,
            None => named(
                "primaryKeyInfo",
                items(&key["column"]).filter_map(Json::as_str).collect(),
                separator,
            )?,
        };
        let partition = read("esPartitionColumn", &params.es_partition_column)?;
        let routing = named(
            "esPartitionColumn",
            items(&partition).filter_map(|it| it["name"].as_str()).collect(),
            "",
        )?;
        let condition = |(name, values): (&String, &Json)| {
            let texts = items(values)
                .map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned));
            Ok((place(name).map_err(|error| error.key("deleteBy"))?, texts.collect()))
        };
        let deletions = read("deleteBy", &params.delete_by)?;
        let deletions = items(&deletions)
            .filter_map(Json::as_object)
            .map(|all| all.iter().map(condition).collect());

        let splitter = Splitter::new(params.splitter.as_deref().unwrap_or("-,-"))
            .map_err(|error| error.key("splitter"))?;
        let encoders = columns.iter().enumerate().map(|(at, column)| {
            Encoder::new(column, &splitter).map_err(|error| error.key(format!("column[{at}]")))
        });
        let is_stored = |at: &usize| {
            !columns[*at].is_metadata()
                && !combined.is_some_and(|id| id.combine_fields.contains(&names[*at]))
        };
        let blueprint = Self {
            encoders: encoders.collect::<Result<_>>()?,
            stored: (0..columns.len()).filter(is_stored).collect(),
            id: id.unwrap_or_else(|| of_kind("id")),
            others: [
                ("routing", routing.unwrap_or_else(|| of_kind("routing"))),
                ("parent", of_kind("parent")),
                ("version", of_kind("version")),
            ],
            deletions: deletions.collect::<Result<_>>()?,
            action: params.action_type,
            writes_null: params.enable_write_null != Some(false),
            names: names.clone(),
        };
        if !blueprint.has_ids()
            && (matches!(blueprint.action, Action::Update | Action::Delete)
                || !blueprint.deletions.is_empty())
        {
            return Err(Error::new("documents cannot be changed or deleted without ids")
                .key("column")
                .help("give a column the type `id`"));
        }
        Ok(blueprint)
    }

    pub fn has_ids(&self) -> bool {
        !self.id.columns.is_empty()
    }

    pub fn deletes(&self) -> bool {
        self.action == Action::Delete || !self.deletions.is_empty()
    }

    /// The id of a row that [`Self::push`] has taken.
    pub fn id(&self, texts: &[StringArray], row: usize, out: &mut String) -> Result<(), Fault> {
        self.id.join(texts, row, out)
    }

    /// Whether the server would answer a row that it has taken before with a conflict.
    pub fn can_conflict(&self) -> bool {
        self.has_ids() && (self.action == Action::Create || !self.others[2].1.columns.is_empty())
    }

    /// Appends the lines for `row`, and gives the place of its id among them. Without one it gets `made_id`.
    pub fn push(
        &self,
        texts: &[StringArray],
        row: usize,
        made_id: std::fmt::Arguments<'_>,
        scratch: &mut String,
        out: &mut Vec<u8>,
    ) -> Result<std::ops::Range<usize>, Fault> {
        let meets = |(at, values): &Condition| {
            texts[*at].is_valid(row) && values.iter().any(|value| value == texts[*at].value(row))
        };
        let action = if self.deletions.iter().any(|all| all.iter().all(meets)) {
            Action::Delete
        } else {
            self.action
        };
        out.extend_from_slice(match action {
            Action::Index => br#"{"index":{"_id":"#,
            Action::Create => br#"{"create":{"_id":"#,
            Action::Update => br#"{"update":{"_id":"#,
            Action::Delete => br#"{"delete":{"_id":"#,
        });
        self.id.join(texts, row, scratch)?;
        if !self.has_ids() {
            let _ = std::fmt::Write::write_fmt(scratch, made_id);
        }
        // The server would refuse the whole request.
        if !(1..=512).contains(&scratch.len()) {
            return Err((
                self.id.columns.first().copied(),
                "an id must have 1 to 512 bytes".to_owned(),
            ));
        }
        let start = out.len();
        push_string(scratch, out);
        let id = start..out.len();
        for (name, joined) in self.others.iter().filter(|(_, joined)| !joined.columns.is_empty()) {
            joined.join(texts, row, scratch)?;
            if *name == "version" {
                scratch.parse::<i64>().ok().filter(|version| *version >= 0).ok_or((
                    Some(joined.columns[0]),
                    "a version must be a whole number".to_owned(),
                ))?;
                out.extend_from_slice(br#","version_type":"external""#);
            }
            out.extend([",\"", name, "\":"].iter().flat_map(|part| part.bytes()));
            push_string(scratch, out);
        }
        out.extend_from_slice(b"}}\n");
        match action {
            Action::Delete => return Ok(id),
            Action::Update => {
                out.extend_from_slice(br#"{"doc_as_upsert":true,"doc":"#);
                self.push_document(texts, row, out)?;
                out.push(b'}');
            }
            Action::Index | Action::Create => self.push_document(texts, row, out)?,
        }
        out.push(b'\n');
        Ok(id)
    }

    pub fn push_document(
        &self,
        texts: &[StringArray],
        row: usize,
        out: &mut Vec<u8>,
    ) -> Result<(), Fault> {
        out.push(b'{');
        for (index, at) in self
            .stored
            .iter()
            .filter(|at| self.writes_null || texts[**at].is_valid(row))
            .enumerate()
        {
            out.extend((index > 0).then_some(b','));
            out.extend_from_slice(self.encoders[*at].key.as_bytes());
            match texts[*at].is_valid(row) {
                true => self.encoders[*at]
                    .push(texts[*at].value(row), out)
                    .map_err(|reason| (Some(*at), reason))?,
                false => out.extend_from_slice(b"null"),
            }
        }
        out.push(b'}');
        Ok(())
    }
}

impl Joined {
    fn join(&self, texts: &[StringArray], row: usize, out: &mut String) -> Result<(), Fault> {
        out.clear();
        for (index, at) in self.columns.iter().enumerate() {
            if texts[*at].is_null(row) {
                return Err((
                    Some(*at),
                    "it is null, but is a part of the id, the routing or the version".to_owned(),
                ));
            }
            out.extend([if index > 0 { &self.separator } else { "" }, texts[*at].value(row)]);
        }
        Ok(())
    }
}

/// The items of a list, or the one value that stands for a list.
fn items(json: &Json) -> impl Iterator<Item = &Json> {
    json.as_array()
        .map_or(std::slice::from_ref(json), Vec::as_slice)
        .iter()
        .filter(|item| !item.is_null())
}
