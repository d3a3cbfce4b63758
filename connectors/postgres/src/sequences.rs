//! Where sequences stand, and moving them forward.

use datax_arrow_engine::{Result, Table};
use datax_arrow_sql::connection::Connection;
use datax_arrow_sql::schema::{Counter, rows, sql_name};

use super::definition::FIRST_OWN_OID;
use super::write::advance_sequence;
use super::{literal, regclass};

pub(super) struct Sequence {
    pub oid: String,
    /// As SQL.
    pub name: String,
    step: i64,
    /// Its last value, and whether that has been handed out. Missing if this user may not read it.
    position: Option<(i64, bool)>,
}

impl Sequence {
    pub fn counter(&self) -> Option<Counter> {
        let (last, is_called) = self.position?;
        let next = i128::from(last) + if is_called { self.step.into() } else { 0 };
        Some(Counter { next, step: self.step })
    }

    /// The statement that moves a sequence of its name here, unless that is further already.
    pub fn restore(&self) -> String {
        let Some((last, is_called)) = self.position else { return String::new() };
        format!(
            "SELECT setval(seqrelid, {last}, {is_called}) FROM pg_sequence WHERE seqrelid = to_regclass({}) \
             AND {last} BETWEEN seqmin AND seqmax \
             AND coalesce(sign(seqincrement::numeric) * ({last} - pg_sequence_last_value(seqrelid)::numeric) > 0, true)",
            literal(&self.name)
        )
    }
}

/// The sequences that meet a `condition` on `pg_sequence`.
pub(super) fn positions(connection: &mut dyn Connection, condition: &str) -> Result<Vec<Sequence>> {
    const IN_ONE_QUERY: usize = 500;
    let sql = format!(
        "SELECT seqrelid, seqrelid::regclass, seqincrement, has_sequence_privilege(seqrelid, 'SELECT')
         FROM pg_sequence JOIN pg_class c ON c.oid = seqrelid WHERE c.oid >= {FIRST_OWN_OID} AND relpersistence <> 't' AND {condition} ORDER BY 1"
    );
    let mut sequences = Vec::new();
    for some in rows::<4>(connection, &sql)?.chunks(IN_ONE_QUERY) {
        let readable = some.iter().filter(|[.., may_read]| may_read == "t");
        let queries: Vec<String> = readable
            .map(|[oid, name, ..]| format!("SELECT {oid}, last_value, is_called FROM {name}"))
            .collect();
        let found = if queries.is_empty() {
            Vec::new()
        } else {
            rows::<3>(connection, &queries.join(" UNION ALL "))?
        };
        for [oid, name, step, _] in some {
            let own = found.iter().find(|[other, ..]| other == oid);
            let position =
                own.and_then(|[_, last, is_called]| Some((last.parse().ok()?, is_called == "t")));
            sequences.push(Sequence {
                oid: oid.clone(),
                name: name.clone(),
                step: step.parse().unwrap_or(1),
                position,
            });
        }
    }
    Ok(sequences)
}

/// An expression for the OID of the sequence that counts the ids of a row of `pg_attribute`.
pub(super) const OF_COLUMN: &str = r"coalesce(
    (SELECT objid FROM pg_depend WHERE refclassid = 'pg_class'::regclass AND refobjid = attrelid AND refobjsubid = attnum
         AND classid = 'pg_class'::regclass AND deptype = 'i' AND attidentity <> ''),
    (SELECT min(refobjid) FROM pg_attrdef d JOIN pg_depend ON classid = 'pg_attrdef'::regclass AND objid = d.oid
     JOIN pg_sequence ON seqrelid = refobjid AND refclassid = 'pg_class'::regclass
     WHERE adrelid = attrelid AND adnum = attnum AND pg_get_expr(adbin, adrelid) ~ '^nextval[(].*::regclass[)]$'),
    -- A sequence that is named as text is no dependency.
    (SELECT seqrelid FROM pg_attrdef JOIN pg_sequence
         ON seqrelid = to_regclass(substring(pg_get_expr(adbin, adrelid) FROM '^nextval[(][(]''(\w+)''::text[)]::regclass[)]$'))
     WHERE adrelid = attrelid AND adnum = attnum))";

/// Moves the sequences of `table` past its ids, whether it owns them or not.
pub(super) fn advance(connection: &mut dyn Connection, table: &Table) -> Result<()> {
    let sql = format!(
        "SELECT quote_ident(attname), seqrelid::regclass FROM pg_attribute JOIN pg_sequence ON seqrelid = {OF_COLUMN}
         WHERE attrelid = {} AND NOT attisdropped AND NOT seqcycle
             AND atttypid IN (SELECT oid FROM pg_type WHERE typcategory = 'N')
             AND has_sequence_privilege(seqrelid, 'SELECT') AND has_sequence_privilege(seqrelid, 'UPDATE')",
        regclass(table)
    );
    for [column, sequence] in rows(connection, &sql)? {
        let (table, most) = (sql_name(table, '"'), i64::MAX);
        let sql =
            format!("SELECT max({column})::int8 FROM {table} WHERE {column} BETWEEN 0 AND {most}");
        if let Ok(id) = rows::<1>(connection, &sql)?.concat().concat().parse() {
            connection.query(&advance_sequence(&sequence, id))?;
        }
    }
    Ok(())
}

/// As if the id before `next` had been handed out.
pub(super) fn raise(table: &Table, column: &str, next: i128) -> String {
    format!(
        "SELECT setval(seqrelid, last::int8) FROM pg_attribute JOIN pg_sequence ON seqrelid = {OF_COLUMN},
             LATERAL (SELECT ({next})::numeric - seqincrement AS last) wished
         WHERE attrelid = {} AND attname = {} AND last BETWEEN seqmin AND seqmax
             AND sign(seqincrement::numeric) * (last - coalesce(pg_sequence_last_value(seqrelid), seqstart::numeric - seqincrement)) > 0",
        regclass(table),
        literal(column)
    )
}
