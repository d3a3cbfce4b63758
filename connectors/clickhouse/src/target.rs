//! Writes a table, one block to a request. There are no transactions: what is sent is there.

use datax_arrow_engine::{Error, Result};
use datax_arrow_sql::connection::{
    Atomicity, Connection, Keeps, Narrowing, Refusal, Rows, Screen, Step, Target, TargetColumn,
    TargetSpec, TextRows, no_such_column,
};
use datax_arrow_sql::screening::screen_by_column;

use super::client::code_of;
use super::screen::{Screener, accepts};
use super::session::{Column, Session};
use super::types::{Shape, Type};
use super::{encode, escaped};

pub(super) struct Table<'a> {
    session: &'a mut Session,
    insert: String,
    /// Keeps a replicated table from dropping a block that is like an earlier one.
    no_deduplication: (&'static str, &'static str),
    types: Vec<(String, Type)>,
    columns: Vec<TargetColumn>,
}

impl<'a> Table<'a> {
    pub fn open(session: &'a mut Session, spec: &TargetSpec<'_>) -> Result<Self> {
        let all = session.columns_of(spec.table)?;
        let find = |written: &String| {
            let name = written.trim();
            let name = ['`', '"']
                .into_iter()
                .find_map(|quote| {
                    Some(
                        name.strip_prefix(quote)?
                            .strip_suffix(quote)?
                            .replace(&format!("{quote}{quote}"), &quote.to_string()),
                    )
                })
                .unwrap_or(name.to_owned());
            let found = all.iter().find(|column| column.name == name);
            found.ok_or_else(|| {
                no_such_column(spec.table, written, all.iter().map(|column| column.name.as_str()))
            })
        };
        let chosen: Vec<&Column> = match spec.columns {
            Some(written) => written.iter().map(find).collect::<Result<_>>()?,
            None => all.iter().filter(|column| !column.is_computed).collect(),
        };
        let names: Vec<String> = chosen.iter().map(|column| escaped(&column.name, '`')).collect();
        let target = |Column { name, kind, .. }: &&Column| {
            let keeps = if matches!(kind.shape, Shape::Other) { Keeps::Json } else { Keeps::All };
            TargetColumn {
                name: name.clone(),
                accepts: accepts(kind),
                keeps,
                narrowing: narrowing(kind),
            }
        };
        // From 26.2 on, this setting overrules the older one.
        let newer = "SELECT name FROM system.settings WHERE name = 'deduplicate_insert'";
        let no_deduplication = match session.query(newer)?.is_empty() {
            true => ("insert_deduplicate", "0"),
            false => ("deduplicate_insert", "disable"),
        };
        Ok(Self {
            no_deduplication,
            insert: format!("INSERT INTO {} ({}) FORMAT Native", spec.table, names.join(", ")),
            types: chosen.iter().map(|column| (column.name.clone(), column.kind.clone())).collect(),
            columns: chosen.iter().map(target).collect(),
            session,
        })
    }
}

impl Target for Table<'_> {
    fn columns(&self) -> &[TargetColumn] {
        &self.columns
    }

    fn atomicity(&self) -> Atomicity {
        Atomicity::Transactions
    }

    fn has_key(&self) -> bool {
        false
    }

    /// A block lands when it is sent, and one that is refused has left nothing to undo.
    fn transact(&mut self, _: Step) -> Result<()> {
        Ok(())
    }

    fn query(&mut self, sql: &str) -> Result<TextRows> {
        self.session.query(sql)
    }

    fn screen(&self) -> Screen {
        let (types, conventions) =
            (self.types.clone(), self.session.client.job.conventions().clone());
        screen_by_column(move |array, column, rejections| {
            Screener { column, rejections, conventions: &conventions }
                .stored(array, &types[column].1)
        })
    }

    fn load(&mut self, rows: &mut Rows<'_>) -> Result<Option<Refusal>> {
        let block = encode::block(&self.types, &rows.collect::<Result<Vec<_>>>()?);
        let settings = [
            ("query", self.insert.as_str()),
            self.no_deduplication,
            // A distributed table would only queue the block.
            ("insert_distributed_sync", "1"),
        ];
        match self.session.client.post(&settings, block).and_then(|reply| reply.bytes()) {
            Err(error) if is_refusal(&error) => {
                let message = error.message();
                let reason =
                    message.split_once("DB::Exception: ").map_or(&*message, |(_, cause)| cause);
                Ok(Some(Refusal { reason: reason.to_owned(), column: None }))
            }
            outcome => outcome.map(|_| None),
        }
    }
}

fn narrowing(kind: &Type) -> Narrowing {
    match &kind.shape {
        Shape::Instant { digits, .. } => Narrowing::SecondDigits(digits.unwrap_or(0)),
        Shape::FixedString(bytes) => Narrowing::FixedBytes(*bytes),
        Shape::Enum(_, members) => {
            Narrowing::Enum(members.iter().map(|(label, _)| label.clone()).collect())
        }
        _ => Narrowing::None,
    }
}

/// Whether it is about a row, and surely came before any of the block was stored: a constraint, or
/// text that cannot be cast. A view or a shard fails only after that.
fn is_refusal(error: &Error) -> bool {
    let message = error.message();
    matches!(code_of(error), Some(6 | 26 | 27 | 72 | 117 | 349 | 469))
        && !["while pushing to view", "Received from", "Insertion status"]
            .iter()
            .any(|later| message.contains(later))
}
