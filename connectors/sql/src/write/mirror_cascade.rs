//! Does in a mirror what the source's foreign keys have done without a trace in the log.

use std::collections::BTreeMap;

use datax_arrow_engine::changes::Cascade;
use datax_arrow_engine::{Applied, Result};

use super::mirror_transaction::MirroredTable;
use crate::connection::Connection;

/// InnoDB refuses a delete that would go further. So only rows that refer to each other get here.
const DEEPEST: usize = 15;

pub(super) struct Follower<'a> {
    pub connection: &'a mut dyn Connection,
    pub tables: &'a BTreeMap<usize, MirroredTable>,
    pub cascades: &'a [Cascade],
    /// Whether the target compares text as the source does.
    pub keeps_collations: bool,
}

impl<'a> Follower<'a> {
    /// `refer_to_deleted` gives the conditions under which some columns hold a deleted key of `parent`.
    pub fn follow_all(
        &mut self,
        parent: usize,
        refer_to_deleted: impl Fn(&[String]) -> Vec<String>,
    ) -> Result<Applied> {
        for cascade in self.below(parent) {
            let Some(columns) = self.columns_of(cascade) else { return Ok(Applied::Impossible) };
            for condition in refer_to_deleted(&columns) {
                if !self.follow(cascade, &condition, 1)? {
                    return Ok(Applied::Impossible);
                }
            }
        }
        Ok(if self.has_missed_rows(parent)? { Applied::Impossible } else { Applied::Whole })
    }

    fn below(&self, parent: usize) -> impl Iterator<Item = &'a Cascade> + use<'a> {
        self.cascades.iter().filter(move |cascade| cascade.parent == parent)
    }

    fn columns_of(&self, cascade: &Cascade) -> Option<Vec<String>> {
        let child = self.tables.get(&cascade.child)?;
        cascade.columns.iter().map(|at| child.columns[*at].clone()).collect()
    }

    /// The deepest rows go first, since they are found through those above. Tells whether it could.
    fn follow(&mut self, cascade: &Cascade, condition: &str, depth: usize) -> Result<bool> {
        let Some(columns) = self.columns_of(cascade).filter(|_| depth <= DEEPEST + 1) else {
            return Ok(false);
        };
        let MirroredTable { rows, key, .. } = &self.tables[&cascade.child];
        let chosen = format!("{rows} WHERE {condition}");
        if cascade.sets_null {
            let nulls: Vec<String> = columns.iter().map(|name| format!("{name} = NULL")).collect();
            self.connection
                .execute(&format!("UPDATE {rows} SET {} WHERE {condition}", nulls.join(", ")))?;
        } else if self.below(cascade.child).next().is_none() {
            self.connection.execute(&format!("DELETE FROM {chosen}"))?;
        } else if self.connection.has_rows(&chosen)? {
            // MySQL reads the table that it deletes from only through a derived table that it cannot merge.
            let keys =
                format!("SELECT * FROM (SELECT DISTINCT {} FROM {chosen}) AS gone", key.join(", "));
            for next in self.below(cascade.child) {
                let Some(columns) = self.columns_of(next) else { return Ok(false) };
                if !self.follow(
                    next,
                    &format!("({}) IN ({keys})", columns.join(", ")),
                    depth + 1,
                )? {
                    return Ok(false);
                }
            }
            self.connection.execute(&format!("DELETE FROM {chosen}"))?;
        }
        Ok(true)
    }

    /// Whether rows are left that have referred to a deleted key in another letter case or the like.
    fn has_missed_rows(&mut self, top: usize) -> Result<bool> {
        let mut reached: Vec<&Cascade> = self.below(top).collect();
        for at in 0.. {
            let Some(cascade) = reached.get(at) else { break };
            let next: Vec<&Cascade> =
                self.below(cascade.child).filter(|it| !reached.contains(it)).collect();
            reached.extend(next);
        }
        for cascade in reached.into_iter().filter(|it| it.is_inexact && !self.keeps_collations) {
            let (Some(columns), Some(parent)) =
                (self.columns_of(cascade), self.tables.get(&cascade.parent))
            else {
                return Ok(true);
            };
            let given = columns.iter().map(|name| format!("c.{name} IS NOT NULL AND "));
            let same =
                columns.iter().zip(&parent.key).map(|(own, key)| format!("p.{key} = c.{own}"));
            let orphans = format!(
                "{} c WHERE {}NOT EXISTS (SELECT 1 FROM {} p WHERE {})",
                self.tables[&cascade.child].rows,
                String::from_iter(given),
                parent.rows,
                Vec::from_iter(same).join(" AND ")
            );
            if self.connection.has_rows(&orphans)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
