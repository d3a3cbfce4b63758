//! A reader's `tables`: finds them, and gives their readers one snapshot.

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};

use datax_arrow_engine::{Error, ErrorKind, JobContext, Result, Table, TablePatterns};

use super::SqlReader;
use super::selection::Selection;
use super::source::View;
use crate::database::lock;
use crate::schema::{OWN_PREFIX, Relation};

/// What the readers of many tables share, beside their connections.
pub(super) struct Group {
    /// As `FROM` takes them.
    tables: Vec<String>,
    /// Of them all, after `init`.
    pub bytes: AtomicU64,
    pub view: Mutex<Option<View>>,
}

impl SqlReader {
    pub(super) fn readers_for(
        &mut self,
        patterns: &TablePatterns,
        job: &JobContext,
    ) -> Result<Vec<(Table, Self)>> {
        let (catalog, quote) = (self.dialect.catalog()?, self.dialect.quote);
        let mut connection = self.databases[0].choose(&self.params, job)?;
        let home = catalog.home(connection.as_mut())?;
        let mut relations = catalog.relations(connection.as_mut(), None)?;
        self.pool.give_back(0, connection);
        relations.retain(|relation| !relation.table.name.starts_with(OWN_PREFIX));
        relations.sort_by(|a, b| a.table.cmp(&b.table));

        // The rows of a partition or a view are those of another table.
        let is_own =
            |relation: &Relation| relation.is_table() && relation.kind != Relation::PARTITION;
        let (tables, others): (Vec<_>, Vec<_>) = relations.into_iter().partition(|relation| {
            is_own(relation) || (relation.has_rows() && patterns.names(&relation.table))
        });
        if tables.is_empty() {
            return Err(Error::new("the database has no tables that this user can see")
                .help("check the database's name in the URL"));
        }
        patterns.check(
            &tables.iter().map(|relation| relation.table.clone()).collect::<Vec<_>>(),
            Some(&home),
        )?;
        let is_chosen = patterns.matcher(Some(&home))?;
        let others = others
            .iter()
            .filter(|other| is_chosen(&other.table) && other.kind != Relation::PARTITION);
        let others: Vec<String> =
            others.map(|other| format!("the {} {}", other.kind, other.table)).collect();
        if !others.is_empty() {
            job.warn(format!("not carried: {}", others.join(", ")));
        }

        let tables: Vec<Relation> =
            tables.into_iter().filter(|relation| is_chosen(&relation.table)).collect();
        let group = Arc::new(Group {
            tables: tables.iter().map(|relation| relation.own_rows(quote)).collect(),
            bytes: AtomicU64::default(),
            view: Mutex::default(),
        });
        let reader = |relation: Relation| {
            let mut selection = Selection::of_table(0, "tables", relation.own_rows(quote));
            selection.listed = Some(relation.table.clone());
            (
                relation.table,
                Self { selections: vec![selection], group: Some(group.clone()), ..self.clone() },
            )
        };
        Ok(tables.into_iter().map(reader).collect())
    }

    /// The snapshot of all the tables, which the first to ask takes.
    pub(super) fn view_of(&self, group: &Group, job: &JobContext) -> Result<View> {
        let mut view = lock(&group.view);
        if let Some(view) = &*view {
            return Ok(view.clone());
        }
        // The idle connections have not joined it, and would only take up room.
        self.pool.close();
        let share = || {
            let mut connection = self.databases[0].database().connect(job)?;
            group.tables.iter().for_each(|table| connection.pin(&format!("SELECT 1 FROM {table}")));
            let tables: Vec<&str> = group.tables.iter().map(String::as_str).collect();
            self.databases[0].share(connection, &tables, job.channels(), job)
        };
        let shared = if self.wants_snapshot { self.unless_refused(share(), job)? } else { None };
        Ok(view.insert(shared.unwrap_or(View::Own)).clone())
    }

    /// A snapshot that the job has not asked for by name can be done without.
    pub(super) fn unless_refused(
        &self,
        shared: Result<View>,
        job: &JobContext,
    ) -> Result<Option<View>> {
        match shared {
            Err(error)
                if self.params.consistent_snapshot.is_none()
                    && error.kind() == ErrorKind::Fatal =>
            {
                job.warn(format!(
                    "tasks read the source at different moments: {}",
                    error.message()
                ));
                Ok(None)
            }
            view => view.map(Some).map_err(|error| error.key("consistentSnapshot")),
        }
    }
}
