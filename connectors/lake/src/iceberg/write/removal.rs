//! What a commit takes out of the table.

use serde::{Deserialize, Serialize};

use crate::iceberg::read::Range;
use crate::iceberg::spec::{Column, DataFile, Value};

/// Which of the table's rows go.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Removal {
    Nothing,
    MustBeEmpty,
    All,
    /// Those in the partitions of the new files.
    Partitions,
    /// The files that an upsert has written anew.
    Files {
        paths: Vec<String>,
        keys: Vec<KeyBounds>,
    },
}

/// The least and the greatest value that the new keys have in one column.
#[derive(Deserialize, Serialize)]
pub(super) struct KeyBounds(pub Column, pub Value<'static>, pub Value<'static>);

/// Whether `file` may have a key within `bounds`.
pub(super) fn may_overlap(bounds: &[KeyBounds], file: &DataFile) -> bool {
    bounds.iter().all(|KeyBounds(column, least, most)| {
        let Range { lower, upper, .. } = Range::of_column(file, column);
        lower.is_none_or(|lower| lower <= *most) && upper.is_none_or(|upper| *least <= upper)
    })
}
