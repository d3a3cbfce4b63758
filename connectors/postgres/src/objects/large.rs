//! Large objects, which travel in pieces as the rows of a table, and so in the job's snapshot.

use datax_arrow_engine::{Result, Table};
use datax_arrow_sql::connection::Connection;
use datax_arrow_sql::schema::{Choice, ObjectRole, SchemaObject};

use crate::{literal, regclass};

const TABLE: &str = "datax_arrow_large_objects";
const PIECE_BYTES: u32 = 1 << 20;
const OPEN_FOR_READING: u32 = 0x40000;

/// Which ones a table refers to is not known, so any column of OIDs asks for them all.
fn are_wanted(connection: &mut dyn Connection, choice: &Choice<'_>) -> Result<bool> {
    let tables: Vec<String> = choice.tables.iter().map(regclass).chain(["0".to_owned()]).collect();
    let sql = format!(
        "SELECT 1 FROM pg_largeobject_metadata WHERE {} OR EXISTS (
             SELECT FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
             WHERE attnum > 0 AND 'oid'::regtype IN (t.oid, typbasetype, typelem) AND attrelid IN ({})) LIMIT 1",
        choice.is_whole,
        tables.join(", ")
    );
    Ok(!connection.query(&sql)?.is_empty())
}

/// The last piece of each is shorter than the others, and may be empty.
pub(crate) fn internal_tables(
    connection: &mut dyn Connection,
    choice: &Choice<'_>,
) -> Result<Vec<(Table, String)>> {
    let pieces = format!(
        "(SELECT oid::int8 AS id, start, lo_get(oid, start, {PIECE_BYTES}) AS piece
          FROM pg_largeobject_metadata, lo_open(oid, {OPEN_FOR_READING}) handle,
              generate_series(0, lo_lseek64(handle, 0, 2) + lo_close(handle), {PIECE_BYTES}) start) large_objects"
    );
    Ok(Vec::from_iter(are_wanted(connection, choice)?.then(|| (Table::new(TABLE), pieces))))
}

/// Makes them from that table. One that is there already must be the same.
pub(super) fn object(
    connection: &mut dyn Connection,
    choice: &Choice<'_>,
) -> Result<Option<SchemaObject>> {
    let block = format!(
        "DECLARE object oid; BEGIN
             FOR object IN SELECT id::oid FROM {TABLE} EXCEPT SELECT oid FROM pg_largeobject_metadata LOOP
                 PERFORM lo_create(object);
                 PERFORM lo_put(object, start, piece) FROM {TABLE} WHERE id = object::int8;
             END LOOP;
             FOR object IN SELECT id::oid FROM {TABLE} WHERE lo_get(id::oid, start, {PIECE_BYTES}) <> piece LOOP
                 RAISE 'the target has another large object %; remove it with lo_unlink', object;
             END LOOP;
         END"
    );
    let sql = format!("CREATE INDEX ON {TABLE} (id); DO {}", literal(&block));
    let sql = if choice.tables.contains(&Table::new(TABLE)) { sql } else { String::new() };
    Ok(are_wanted(connection, choice)?
        .then(|| SchemaObject::new("the large objects", ObjectRole::Data, sql)))
}
