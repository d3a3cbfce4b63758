//! Many tables as files: `@table` in a path stands for the name of each.

use datax_arrow_engine::{Error, Result, Table, TablePatterns};
use datax_arrow_store::{Address, split_path};

use crate::partition::{escape, unescape};

/// `template` with the table's name, which stays one path segment whatever it holds.
pub(crate) fn fill_in(template: &str, table: &Table) -> String {
    let mut name = String::new();
    escape(&table.to_string(), &mut name);
    let name = name.strip_prefix('.').map_or(name.clone(), |rest| format!("%2E{rest}"));
    template.replace(Table::PLACEHOLDER, &name)
}

/// The chosen tables that `address` leads to, each with its own path.
pub(crate) fn find(
    Address { store, path }: &Address,
    patterns: &TablePatterns,
) -> Result<Vec<(Table, String)>> {
    let (before, after) = path.split_once(Table::PLACEHOLDER).ok_or_else(|| {
        Error::new("with `tables`, the path needs `@table`")
            .help("write `lake/@table` or `exports/@table.csv`")
    })?;
    let ((folder, start), end) = (split_path(before), after.split('/').next().unwrap_or_default());
    let mut found = Vec::new();
    for entry in store.list(&[folder])? {
        let is_table = !entry.name().starts_with('.')
            && !entry.is_marker()
            && !entry.is_partition()
            && (entry.is_folder || !(end.is_empty() || after.contains('/')));
        let name = entry.name().strip_prefix(start).and_then(|rest| rest.strip_suffix(end));
        if let Some(name) = name.filter(|_| is_table) {
            found.push((Table::new(unescape(name)), path.replace(Table::PLACEHOLDER, name)));
        }
    }
    if found.is_empty() {
        return Err(Error::new(format!("nothing matches {}", store.display(path)))
            .help("give each table a folder there; for files that are one table, end a `copy` target with `?table=NAME`"));
    }
    found.sort();
    patterns.check(&found.iter().map(|(table, _)| table.clone()).collect::<Vec<_>>(), None)?;
    let is_chosen = patterns.matcher(None)?;
    found.retain(|(table, _)| is_chosen(table));
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_leaves_the_folder() {
        assert_eq!(fill_in("lake/@table", &Table::new("..")), "lake/%2E.");
        assert_eq!(fill_in("lake/@table", &Table::new("a/../*")), "lake/a%2F..%2F%2A");
    }
}
