//! Pairs the source's columns with a table's by their names.

use arrow::datatypes::Schema;
use datax_arrow_engine::{Error, Result, positional_name};

/// Whether the source knows its columns only by position.
pub(super) fn is_nameless(offered: &Schema) -> bool {
    offered
        .fields()
        .iter()
        .enumerate()
        .all(|(index, field)| *field.name() == positional_name(index))
}

/// For each column on offer, which the target would call as `given`, the index of the one among
/// `names` that is spelt the same, or else of the only other that differs just in letter case.
pub(super) fn pair(
    offered: &Schema,
    given: &[String],
    names: &[&str],
) -> Result<Vec<Option<usize>>> {
    let lower: Vec<String> = names.iter().map(|name| name.to_lowercase()).collect();
    let partner = |own: &String| {
        let own_lower = own.to_lowercase();
        let mut alike = (0..names.len()).filter(|at| lower[*at] == own_lower);
        names
            .iter()
            .position(|name| name == own)
            .or_else(|| alike.next().filter(|_| alike.next().is_none()))
    };
    let partners: Vec<Option<usize>> = given.iter().map(partner).collect();
    let mut owners = vec![None; names.len()];
    for (field, at) in
        offered.fields().iter().zip(&partners).filter_map(|(field, at)| Some((field, (*at)?)))
    {
        if let Some(first) = owners[at].replace(field.name()) {
            return Err(Error::new(format!(
                "the columns {first} and {} would both go into {}",
                field.name(),
                names[at]
            ))
            .help("rename one in the reader, or set `matchColumns` to `position`"));
        }
    }
    Ok(partners)
}
