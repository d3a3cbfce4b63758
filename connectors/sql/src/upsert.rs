//! The key by which an upsert matches rows, under the same rules in every database.

use std::sync::Arc;

use datax_arrow_engine::{Error, Rejection, Result};

use crate::connection::Screen;

/// The `named` key or, if none is named, the first of the `unique` ones that is all `written`.
///
/// `unique` has the columns of each index that holds whole values of all rows, the primary key's
/// first. All three lists must spell a column alike.
pub fn choose_key(
    named: &[String],
    unique: &[Vec<String>],
    written: &[String],
) -> Result<Vec<String>> {
    if named.is_empty() {
        return first_written_key(unique, written).cloned().ok_or_else(|| {
            Error::new("no primary or unique key is among the columns that are written")
                .help("write the columns of such a key, add a unique index, or insert instead")
        });
    }
    if let Some(name) = named.iter().find(|name| !written.contains(name)) {
        return Err(Error::new(format!(
            "the key {name} is not among the columns that are written"
        ))
        .help("write it too, or name another key in `writeMode`"));
    }
    if !unique.iter().any(|key| is_same_key(key, named)) {
        let names = named.join(", ");
        return Err(Error::new(format!("no unique index is on exactly ({names})")).help(
            "add one that is neither partial nor on a prefix or an expression, or name another key in `writeMode`",
        ));
    }
    Ok(named.to_vec())
}

pub fn first_written_key<'a>(
    unique: &'a [Vec<String>],
    written: &[String],
) -> Option<&'a Vec<String>> {
    unique.iter().find(|key| key.iter().all(|name| written.contains(name)))
}

/// Whether two keys have the same columns, in any order.
pub fn is_same_key(a: &[String], b: &[String]) -> bool {
    a.iter().all(|name| b.contains(name)) && b.iter().all(|name| a.contains(name))
}

/// The position of each column of `key` among the `written` ones.
pub fn positions(key: &[String], written: &[String]) -> Vec<usize> {
    key.iter().filter_map(|part| written.iter().position(|name| name == part)).collect()
}

/// Extends `screen` to reject a null in the columns at `key`. Such a row matches none, so each run
/// would add it again.
pub fn rejecting_null_keys(screen: Screen, key: &[usize]) -> Screen {
    let key = key.to_vec();
    Arc::new(move |records| {
        let (records, mut rejections) = screen(records)?;
        for &column in &key {
            let Some(nulls) = records.column(column).logical_nulls() else { continue };
            for row in (!nulls.inner()).set_indices() {
                let reason = "it is null, and part of the key that rows are matched by".to_owned();
                rejections.push(Rejection { row, column: Some(column), reason });
            }
        }
        Ok((records, rejections))
    })
}
