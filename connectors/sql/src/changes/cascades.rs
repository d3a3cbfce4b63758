//! The foreign keys by which a server changes rows without logging that.
//!
//! A target that can follows a delete down those keys itself. For an update of a key, and in any
//! other target, the tables below have to be loaded again.

use std::collections::BTreeSet;

use arrow::datatypes::Schema;
use datax_arrow_engine::changes::Cascade;

use super::{CascadingKey, LoggedTable};

struct Edge {
    parent: usize,
    child: usize,
    key: CascadingKey,
}

impl Edge {
    fn on_delete(&self) -> bool {
        self.key.actions.contains("ON DELETE")
    }

    fn on_update(&self) -> bool {
        self.key.actions.contains("ON UPDATE")
    }

    fn sets_null(&self) -> bool {
        self.key.actions.contains("ON DELETE SET NULL")
    }
}

/// Tables go by their numbers.
pub(crate) struct Cascades(Vec<Edge>);

impl Cascades {
    /// It passes over the keys to tables that are not among `tables`.
    pub fn new(tables: &[LoggedTable]) -> Self {
        let mut edges = Vec::new();
        for (child, table) in tables.iter().enumerate() {
            for key in &table.cascading_keys {
                let parent = tables.iter().position(|other| other.name == key.parent);
                edges.extend(parent.map(|parent| Edge { parent, child, key: key.clone() }));
            }
        }
        Self(edges)
    }

    fn from(&self, parent: usize) -> impl Iterator<Item = &Edge> {
        self.0.iter().filter(move |edge| edge.parent == parent)
    }

    /// All tables that a change of `table` can reach.
    pub fn dependants(&self, table: usize) -> Vec<usize> {
        let (mut found, mut waiting) = (BTreeSet::new(), vec![table]);
        while let Some(parent) = waiting.pop() {
            waiting.extend(
                self.from(parent).map(|edge| edge.child).filter(|child| found.insert(*child)),
            );
        }
        found.into_iter().collect()
    }

    /// Whether a delete can reach `table`, or go on from it.
    pub fn is_linked(&self, table: usize) -> bool {
        self.0.iter().any(|edge| edge.on_delete() && (edge.parent == table || edge.child == table))
    }

    pub fn starts_at_delete(&self, table: usize) -> bool {
        self.from(table).any(Edge::on_delete)
    }

    /// The columns of `table` whose updates reach other rows.
    pub fn watched_columns(&self, table: usize) -> Vec<String> {
        let updates = self.from(table).filter(|edge| edge.on_update());
        updates.flat_map(|edge| edge.key.parent_columns.clone()).collect()
    }

    /// The keys that a target can follow, and for each table whether a delete there meets no others.
    pub fn followed(&self, tables: &[(&LoggedTable, &Schema)]) -> (Vec<Cascade>, Vec<bool>) {
        let (mut followed, mut is_stuck) = (Vec::new(), vec![false; tables.len()]);
        for edge in self.0.iter().filter(|edge| edge.on_delete()) {
            match self.as_followed(edge, tables) {
                Some(cascade) => followed.push(cascade),
                None => is_stuck[edge.parent] = true,
            }
        }
        let goes_through = |table: usize| {
            !is_stuck[table] && self.dependants(table).iter().all(|below| !is_stuck[*below])
        };
        (followed, (0..tables.len()).map(goes_through).collect())
    }

    /// The log has only the key of a deleted row, and setting a null is an update that may go on.
    fn as_followed(&self, edge: &Edge, tables: &[(&LoggedTable, &Schema)]) -> Option<Cascade> {
        let ((parent, _), (child, schema)) = (tables[edge.parent], tables[edge.child]);
        let CascadingKey { columns, parent_columns, .. } = &edge.key;
        let goes_on = edge.sets_null()
            && self.watched_columns(edge.child).iter().any(|it| columns.contains(it));
        if goes_on || parent_columns.len() != parent.key.len() {
            return None;
        }
        let partner = |name: &String| {
            schema.index_of(&columns[parent_columns.iter().position(|own| own == name)?]).ok()
        };
        let is_text = |name: &String| child.column(name).is_some_and(|it| !it.collation.is_empty());
        Some(Cascade {
            parent: edge.parent,
            child: edge.child,
            columns: parent.key.iter().map(partner).collect::<Option<_>>()?,
            sets_null: edge.sets_null(),
            is_inexact: columns.iter().any(is_text),
        })
    }
}
