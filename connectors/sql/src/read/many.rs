//! A reader's `tables`: finds them, and gives their readers one snapshot.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};

use datax_arrow_engine::{
    Error, ErrorKind, JobContext, MakeAnother, Placement, Result, Table, TableSource,
};

use super::SqlReader;
use super::selection::Selection;
use super::source::View;
use crate::connection::{Connection, for_all};
use crate::database::lock;
use crate::dialect::Snapshots;
use crate::schema::{Choice, Inventory, Relation, is_own_table};

/// What the readers of many tables share, beside their connections.
pub(super) struct Group {
    /// As `FROM` takes them.
    tables: Vec<String>,
    /// The same as the catalogue has them.
    pub listed: Vec<Table>,
    /// Those whose columns are yet to be asked for.
    unresolved: Mutex<Vec<Selection>>,
    /// The others, until their readers take them.
    resolved: Mutex<HashMap<Option<Table>, Result<Selection>>>,
    /// Of them all, after `init`.
    pub bytes: AtomicU64,
    pub view: Mutex<Option<View>>,
    /// Those of them that the catalogue has as tables.
    pub defined: HashSet<Table>,
    /// Set once a writer has asked for it.
    pub inventory: Mutex<Option<Arc<Inventory>>>,
    /// The views and the like that the patterns match, in words.
    others: Mutex<Vec<String>>,
}

impl Group {
    /// What `resolve` makes of the selection of one table. The first reader to ask does it for all,
    /// where that saves round trips.
    pub fn resolve(
        &self,
        own: &Selection,
        connection: &mut dyn Connection,
        resolve: impl Fn(&mut dyn Connection, &Selection) -> Result<Selection>,
    ) -> Result<Selection> {
        let all = std::mem::take(&mut *lock(&self.unresolved));
        if connection.batching().is_some() {
            let results = for_all(connection, &all, &resolve)?;
            lock(&self.resolved).extend(all.into_iter().map(|it| it.listed).zip(results));
        }
        let known = lock(&self.resolved).remove(&own.listed);
        known.unwrap_or_else(|| resolve(connection, own))
    }

    /// A writer that has the inventory tells of them itself.
    pub fn warn_of_others(&self, job: &JobContext) {
        let others = std::mem::take(&mut *lock(&self.others));
        if !others.is_empty() && lock(&self.inventory).is_none() {
            job.warn(format!("not carried: {}", others.join(", ")));
        }
    }
}

impl TableSource<Self> for SqlReader {
    fn readers(
        &self,
        _: MakeAnother<'_, Self>,
        job: &JobContext,
    ) -> Result<Option<Vec<(Table, Self)>>> {
        let patterns = &self.session.patterns;
        if patterns.is_empty() {
            return Ok(None);
        }
        let (catalog, quote) = (self.session.dialect.catalog()?, self.session.dialect.quote);
        let mut connection = self.session.databases[0].choose(&self.session.params, job)?;
        let home = catalog.home(connection.as_mut())?;
        let mut relations = catalog.relations(connection.as_mut(), None)?;
        let inheritance = catalog.inheritance(connection.as_mut())?;
        if !patterns.are_names() && !catalog.lists_all_tables(connection.as_mut())? {
            return Err(Error::new(
                "this user may not read the whole database, so tables may be hidden",
            )
            .key("tables")
            .help("grant it SELECT on the database, or name each table in `tables` (`--tables`)"));
        }
        relations.retain(|relation| !is_own_table(&relation.table.name));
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

        let tables: Vec<Relation> =
            tables.into_iter().filter(|relation| is_chosen(&relation.table)).collect();
        if !self.session.params.own_rows_only {
            check_inheritance(&tables, &inheritance)?;
        }
        let mut defined: HashSet<Table> =
            tables.iter().filter(|it| it.is_table()).map(|it| it.table.clone()).collect();
        let mut tables: Vec<(Table, String)> =
            tables.into_iter().map(|it| (it.table.clone(), it.own_rows(quote))).collect();
        if self.session.params.internal_tables {
            let choice =
                Choice { tables: &defined, is_whole: patterns.is_whole(), with_owners: false };
            let internal = catalog.internal_tables(connection.as_mut(), &choice)?;
            defined.extend(internal.iter().map(|(table, _)| table.clone()));
            tables.extend(internal);
        }
        self.session.pool.give_back(0, connection);
        let selection = |(table, rows): &(Table, String)| Selection {
            listed: Some(table.clone()),
            ..Selection::of_table(0, "tables", rows.clone())
        };
        self.session.group.get_or_init(|| Group {
            unresolved: Mutex::new(tables.iter().map(selection).collect()),
            resolved: Mutex::default(),
            tables: tables.iter().map(|(_, rows)| rows.clone()).collect(),
            listed: tables.iter().map(|(table, _)| table.clone()).collect(),
            bytes: AtomicU64::default(),
            view: Mutex::default(),
            defined,
            inventory: Mutex::default(),
            others: Mutex::new(others),
        });
        let reader = |listed: &(Table, String)| {
            (listed.0.clone(), Self::of(self.session.clone(), vec![selection(listed)]))
        };
        Ok(Some(tables.iter().map(reader).collect()))
    }
}

impl SqlReader {
    /// The snapshot of all the tables, which the first to ask takes.
    pub(super) fn view_of(&self, group: &Group, job: &JobContext) -> Result<View> {
        let mut view = lock(&group.view);
        if let Some(view) = &*view {
            return Ok(view.clone());
        }
        // The idle connections have not joined it, and would only take up room.
        self.session.pool.close();
        let share = |tasks: usize| {
            let mut connection = self.session.databases[0].database().connect(job)?;
            group.tables.iter().for_each(|table| connection.pin(&format!("SELECT 1 FROM {table}")));
            let tables: Vec<&str> = group.tables.iter().map(String::as_str).collect();
            self.session.databases[0].share(connection, &tables, tasks, job)
        };
        if !self.session.wants_snapshot {
            return Ok(view.insert(View::Own).clone());
        }
        let shared = match share(job.channels()) {
            Err(error) if self.can_do_without(&error) => {
                if self.session.dialect.snapshots == Snapshots::Locking
                    && job.placement() == Placement::Here
                {
                    tracing::info!("the tables are read one at a time: {}", error.message());
                    share(1)
                } else {
                    if group.tables.len() > 1 {
                        let cause = error.message();
                        job.warn(format!("each table is read at a moment of its own: {cause}"));
                    }
                    Ok(View::Own)
                }
            }
            shared => shared,
        };
        Ok(view.insert(shared.map_err(|error| error.key("consistentSnapshot"))?).clone())
    }

    /// Whether the job may find another way, after `error` has denied it a shared snapshot.
    pub(super) fn can_do_without(&self, error: &Error) -> bool {
        self.session.params.consistent_snapshot.is_none() && error.kind() != ErrorKind::Transient
    }
}

/// A table shows the rows of those that inherit from it, but each of `tables` gives only its own.
fn check_inheritance(tables: &[Relation], inheritance: &[(Table, Table)]) -> Result<()> {
    let chosen: HashSet<&Table> = tables.iter().map(|relation| &relation.table).collect();
    let left_out = inheritance
        .iter()
        .filter(|(parent, child)| chosen.contains(parent) && !chosen.contains(child));
    let left_out: Vec<String> =
        left_out.map(|(parent, child)| format!("{child} inherits from {parent}")).collect();
    if left_out.is_empty() {
        return Ok(());
    }
    Err(Error::new(format!(
        "rows would be left out with the tables that hold them: {}",
        left_out.join(", ")
    ))
    .key("tables")
    .help("copy those tables too, or set `ownRowsOnly` to true (`--read ownRowsOnly=true`)"))
}
