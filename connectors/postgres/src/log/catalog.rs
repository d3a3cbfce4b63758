//! What the catalogue shows of the changes that logical decoding does not send: rewrites, and all
//! that happens to whole partitions.

use std::collections::BTreeMap;

use datax_arrow_engine::{Error, Result, Table, Verdict};
use datax_arrow_sql::changes::{LogSource, LoggedColumn, LoggedTable};
use datax_arrow_sql::connection::{Connection, try_for_all};
use datax_arrow_sql::schema::{OWN_PREFIX, group, rows, sql_name};
use serde::{Deserialize, Serialize};

use super::PUBLISHES_ALL;
use crate::regclass;

/// A target keeps it, so a field may be added only with a default.
#[derive(Default, Deserialize, Serialize)]
pub(super) struct Storage {
    pub oid: u32,
    /// Another after `TRUNCATE`, `VACUUM FULL` and any rewrite.
    file: String,
    /// All of the table's, by their names.
    pub columns: BTreeMap<String, Attribute>,
    /// The file of each, by its OID.
    partitions: BTreeMap<String, String>,
}

#[derive(Deserialize, Serialize)]
pub(super) struct Attribute {
    number: String,
    /// The transaction that has last altered it.
    xmin: String,
    /// Those of an enum, oldest first.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    labels: String,
}

impl Storage {
    pub fn of(table: &LoggedTable) -> Self {
        Self::deserialize(&table.storage).unwrap_or_default()
    }
}

/// The table's membership in the publication with this `name`. It is another once it has been interrupted.
pub(super) fn subscription<'a>(table: &'a LoggedTable, name: &str) -> Option<&'a String> {
    table.subscriptions.iter().find(|it| it.split(' ').next() == Some(name))
}

pub(super) fn describe(
    connection: &mut dyn Connection,
    name: &Table,
    version: u32,
) -> Result<LoggedTable> {
    let (oid, mut table) = (regclass(name), LoggedTable::new(name));
    let leaves = format!("(SELECT relid FROM pg_partition_tree({oid}) WHERE isleaf AND level > 0)");
    let relations = format!(
        "SELECT oid, relfilenode, relkind, relpersistence, relreplident, oid::regclass FROM pg_class
         WHERE oid = ANY (ARRAY {leaves} || {oid}) ORDER BY oid <> {oid}"
    );
    let columns = format!(
        "SELECT attname, format_type(atttypid, atttypmod), attnum, a.xmin, attgenerated <> '',
             atthasdef OR attnotnull OR atthasmissing OR typtype = 'd'
                 OR EXISTS (SELECT FROM pg_attribute p WHERE p.attrelid = ANY (ARRAY {leaves}) AND p.attname = a.attname AND p.atthasmissing),
             (SELECT string_agg(quote_literal(enumlabel), '' ORDER BY oid) FROM pg_enum WHERE enumtypid IN (atttypid, typelem, typbasetype))
         FROM pg_attribute a JOIN pg_type t ON t.oid = atttypid WHERE attrelid = {oid} AND attnum > 0 AND NOT attisdropped ORDER BY attnum"
    );
    let indexes = format!(
        "SELECT indexrelid, indisprimary AND indimmediate, indisreplident, indexprs IS NULL AND indpred IS NULL, attname
         FROM pg_index CROSS JOIN unnest(indkey::int2[]) WITH ORDINALITY AS part (number, place)
         LEFT JOIN pg_attribute ON attrelid = indrelid AND attnum = number
         WHERE indrelid = {oid} AND (indisunique OR indisexclusion) AND indisvalid AND place <= indnkeyatts ORDER BY indexrelid, place"
    );
    let publications = format!(
        "SELECT concat_ws(' ', pubname, r.oid, p.xmin) FROM pg_publication_rel r JOIN pg_publication p ON p.oid = prpubid
         WHERE prrelid = {oid} AND starts_with(pubname::text, '{OWN_PREFIX}') AND {PUBLISHES_ALL} ORDER BY 1"
    );
    let rules = format!(
        "SELECT format('the default %s of %s', pg_get_expr(adbin, adrelid), attname), false
         FROM pg_attrdef JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum) WHERE adrelid = {oid}
         UNION ALL SELECT 'NOT NULL on ' || attname, false FROM pg_attribute WHERE attrelid = {oid} AND attnum > 0 AND attnotnull
         UNION ALL SELECT pg_get_constraintdef(oid), false FROM pg_constraint WHERE conrelid = {oid} AND contype = 'c'
         UNION ALL SELECT pg_get_indexdef(indexrelid), true FROM pg_index
         WHERE indrelid = {oid} AND (indisunique OR indisexclusion) AND indisvalid"
    );
    let rules = rows::<2>(connection, &rules);
    // All are asked before the first is looked at, so that they travel together.
    let (relations, columns) = (rows::<6>(connection, &relations), rows::<7>(connection, &columns));
    let (indexes, publications) =
        (rows::<5>(connection, &indexes), rows::<1>(connection, &publications));
    let (relations, indexes) = (relations?, indexes?);
    let Some(([oid, file, _, _, identity, _], partitions)) = relations.split_first() else {
        return Err(
            Error::new(format!("the table {name} has just been dropped")).help("run the job again")
        );
    };
    let mut storage =
        Storage { oid: oid.parse().unwrap_or(0), file: file.clone(), ..Storage::default() };
    storage.partitions.extend(partitions.iter().map(|[oid, file, ..]| (oid.clone(), file.clone())));
    for [name, declared, number, xmin, is_generated, may_be_filled, labels] in columns? {
        storage.columns.insert(name.clone(), Attribute { number, xmin, labels });
        let (is_unlogged, may_be_filled) = (is_generated == "t", may_be_filled == "t");
        table.columns.push(LoggedColumn {
            name,
            declared,
            is_unlogged,
            may_be_filled,
            ..LoggedColumn::default()
        });
    }
    for parts in group(&indexes) {
        let [_, is_primary, is_identity, is_plain, _] = &parts[0];
        let names = parts.iter().map(|[.., name]| name.clone());
        if (if identity == "i" { is_identity } else { is_primary }) == "t" {
            table.key.extend(names);
        } else if is_plain == "t" {
            table.unique.extend(names);
        } else {
            table.unique.extend(table.columns.iter().map(|column| column.name.clone()));
        }
    }
    for [words, is_index] in rules? {
        match words.split_once(" USING ").filter(|_| is_index == "t") {
            Some((_, columns)) => table.unique_indexes.insert(columns.to_owned()),
            None => table.rules.insert(words),
        };
    }
    table.faults.extend(fault(&table, &relations, version));
    table.storage = serde_json::to_value(storage).map_err(Error::new)?;
    table.subscriptions = publications?.concat();
    Ok(table)
}

/// A table whose rows the log cannot name refuses `UPDATE` and `DELETE` once it is published.
fn fault(table: &LoggedTable, relations: &[[String; 6]], version: u32) -> Option<String> {
    let ([_, _, kind, _, identity, _], name) = (&relations[0], sql_name(&table.name, '"'));
    for [_, _, own_kind, persistence, identity, name] in relations {
        if !["r", "p"].contains(&own_kind.as_str()) {
            return Some(format!(
                "{name} is no table of this server, and has no log: leave it out"
            ));
        }
        if persistence != "p" {
            return Some(format!("{name} is not logged: ALTER TABLE {name} SET LOGGED"));
        }
        if !table.key.is_empty() && (identity == "n" || (identity == "i" && kind == "p")) {
            return Some(format!(
                "the log does not name rows by the primary key: ALTER TABLE {name} REPLICA IDENTITY DEFAULT"
            ));
        }
    }
    let mut generated = table.columns.iter().filter(|column| column.is_unlogged);
    if generated
        .any(|column| table.key.contains(&column.name) || (identity == "f" && version >= 18))
    {
        return Some("the log would have to name its rows by a generated column: give it another primary key".to_owned());
    }
    let lacks = "it has no primary key that is checked at once, so publishing it would make the application's updates fail";
    match (table.key.is_empty(), kind.as_str(), identity.as_str()) {
        (false, ..) | (_, "r", "f") => None,
        // A new partition would not inherit any other identity.
        (_, "p", _) => Some(format!("{lacks}: ALTER TABLE {name} ADD PRIMARY KEY (...)")),
        _ => Some(format!(
            "{lacks}: ALTER TABLE {name} ADD PRIMARY KEY (...), or ALTER TABLE {name} REPLICA IDENTITY FULL"
        )),
    }
}

pub(super) fn compare(
    source: &mut LogSource<'_>,
    then: &LoggedTable,
    now: &LoggedTable,
) -> Result<Option<Verdict>> {
    let (old, new) = (Storage::of(then), Storage::of(now));
    let reload = |reason: &str| Ok(Some(Verdict::Reload(reason.to_owned())));
    let mut is_altered = now.new_columns(then).next().is_some();
    for LoggedColumn { name, .. } in &then.columns {
        let Some((old, new)) = old.columns.get(name).zip(new.columns.get(name)) else { continue };
        if !new.labels.starts_with(&old.labels) {
            return Ok(Some(Verdict::Changed(format!(
                "a label of the column {name} has been renamed"
            ))));
        }
        if old.number != new.number {
            return reload(&format!("its column {name} has been made anew"));
        }
        is_altered |= old.xmin != new.xmin;
    }
    let membership = subscription(now, source.name);
    if old.oid != new.oid || membership.is_none() || membership != subscription(then, source.name) {
        return reload("it has not been published all the time");
    }
    if is_altered && old.file != new.file {
        return reload("ALTER TABLE may have rewritten its values");
    }
    if old.partitions.iter().any(|(oid, file)| new.partitions.get(oid) != Some(file)) {
        return reload("a partition has been truncated, rewritten or removed");
    }
    let added =
        Vec::from_iter(new.partitions.keys().filter(|oid| !old.partitions.contains_key(*oid)));
    if try_for_all(source.connection, &added, |connection, oid| {
        may_have_come_with_rows(connection, oid)
    })?
    .contains(&true)
    {
        return reload("a partition has been attached with its rows");
    }
    Ok(None)
}

/// No other transaction can have put rows into one that was attached as it was created.
fn may_have_come_with_rows(connection: &mut dyn Connection, partition: &str) -> Result<bool> {
    let sql = format!(
        "SELECT inhrelid::regclass, i.xmin FROM pg_inherits i JOIN pg_type t ON typrelid = inhrelid
         WHERE inhrelid = {partition} AND t.xmin = i.xmin"
    );
    match rows(connection, &sql)?.pop() {
        Some([name, xmin]) => connection.has_rows(&format!("{name} WHERE xmin = '{xmin}'")),
        None => Ok(true),
    }
}
