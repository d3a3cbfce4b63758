//! Decides which objects of the source are made, when, and which are left.

use std::collections::{HashMap, HashSet};

use datax_arrow_engine::Table;

use super::{Created, Migration, Scope};
use crate::connection::Connection;
use crate::database::lock;
use crate::schema::translate::{Family, Relations, Translator};
use crate::schema::{ObjectRole, Omission, SchemaObject, Survey, View, list, sql_name};
use crate::write::table_commit::NewObject;

#[derive(Default)]
pub(in crate::write) struct SchemaPlan {
    /// What the commit makes once all tables are there, unless the target has it by then.
    pub last: Vec<NewObject>,
    pub(super) leftovers: Vec<Leftover>,
}

pub(super) struct Leftover {
    pub omission: Omission,
    /// Empty if the target just has no counterpart.
    pub cause: String,
}

impl Leftover {
    pub fn of(object: &SchemaObject, is_vital: bool, cause: &str) -> Self {
        let omission = Omission { what: object.label.clone(), is_vital, sql: object.sql.clone() };
        Self { omission, cause: cause.to_owned() }
    }

    pub fn of_table(table: &Table, omission: &Omission) -> Self {
        let what = format!("{} in {table}", omission.what);
        Self { omission: Omission { what, ..omission.clone() }, cause: String::new() }
    }
}

impl Migration {
    fn objects(&self) -> &[SchemaObject] {
        &self.source.objects
    }

    /// `roots` and all that they need, each after what it needs. `follows` says which needs count.
    pub(super) fn in_order(
        &self,
        roots: impl Iterator<Item = usize>,
        follows: impl Fn(usize) -> bool,
    ) -> Vec<usize> {
        let (mut is_seen, mut order) = (vec![false; self.objects().len()], Vec::new());
        for root in roots {
            // Each with the number of its needs that have been looked at.
            let mut path = Vec::new();
            if !std::mem::replace(&mut is_seen[root], true) {
                path.push((root, 0));
            }
            while let Some((at, done)) = path.pop() {
                let Some(&need) = self.objects()[at].needs.get(done) else {
                    order.push(at);
                    continue;
                };
                path.push((at, done + 1));
                if follows(need) && !std::mem::replace(&mut is_seen[need], true) {
                    path.push((need, 0));
                }
            }
        }
        order
    }

    pub(super) fn find_obstacles(
        &self,
        targets: &HashMap<Table, Table>,
        survey: &Survey,
    ) -> Vec<Option<String>> {
        let mut obstacles: Vec<Option<String>> = vec![None; self.objects().len()];
        // Such a table will be there in any case, if need be without some of its parts.
        let is_copied = |object: &SchemaObject| matches!(&object.role, ObjectRole::Table(name) if targets.contains_key(name));
        for at in self.in_order(0..self.objects().len(), |_| true) {
            let object = &self.objects()[at];
            let is_left_out =
                object.table.as_ref().is_some_and(|table| !targets.contains_key(table));
            let mut needs =
                object.needs.iter().map(|need| (&self.objects()[*need], &obstacles[*need]));
            obstacles[at] = match object.role {
                _ if self.present.contains_key(&object.label) => None,
                ObjectRole::Table(_) | ObjectRole::Index | ObjectRole::Constraint
                    if is_left_out =>
                {
                    Some("it is left out".to_owned())
                }
                _ if object.sql.is_empty() => Some(String::new()),
                ObjectRole::Prerequisite if !self.ddl.is_available(object, survey) => {
                    Some("the target's server does not have it".to_owned())
                }
                _ => needs.find(|(need, obstacle)| obstacle.is_some() && !is_copied(need)).map(
                    |(need, _)| {
                        let table =
                            need.table.as_ref().filter(|table| !targets.contains_key(table));
                        table.map_or(format!("it needs {}", need.label), |table| {
                            format!("it needs the table {table}")
                        })
                    },
                ),
            };
        }
        obstacles
    }

    /// The objects that the job is to carry, each after what it needs.
    pub(super) fn wanted(&self) -> Vec<usize> {
        let created = lock(&self.created);
        let is_asked_for = |object: &SchemaObject| match (&object.role, &object.table) {
            (ObjectRole::State | ObjectRole::Privilege, _) => false,
            (ObjectRole::Data, _) => self.scope != Scope::SchemaOnly,
            (
                ObjectRole::Table(_)
                | ObjectRole::Index
                | ObjectRole::Constraint
                | ObjectRole::Support,
                Some(table),
            ) => {
                matches!(created.get(table), Some(Created::Copied(_)))
            }
            (_, Some(table)) => created.contains_key(table),
            // The job copies its rows, as a table.
            (ObjectRole::View(view), None) if created.contains_key(&view.name) => false,
            (_, None) => self.source.is_whole && self.scope != Scope::DataOnly,
        };
        let roots = (0..self.objects().len()).filter(|at| is_asked_for(&self.objects()[*at]));
        let is_part_of_table = |role: &ObjectRole| {
            matches!(role, ObjectRole::Table(_) | ObjectRole::Index | ObjectRole::Constraint)
        };
        let mut wanted = self.in_order(roots, |need| {
            let need = &self.objects()[need];
            is_asked_for(need) || !(is_part_of_table(&need.role) || self.scope == Scope::DataOnly)
        });
        // A table that is designed anew has no needs of its own, but its defaults may.
        let is_designed = |object: &SchemaObject| match &object.role {
            ObjectRole::Table(name) => matches!(created.get(name), Some(Created::Designed { .. })),
            _ => false,
        };
        let needs = self.objects().iter().filter(|it| is_designed(it)).flat_map(|it| &it.needs);
        let sequences: Vec<usize> =
            needs.copied().filter(|at| self.objects()[*at].role == ObjectRole::Sequence).collect();
        for sequence in sequences {
            if !wanted.contains(&sequence) {
                wanted.push(sequence);
            }
        }
        wanted
    }

    pub fn plan(&self, connection: &dyn Connection) -> SchemaPlan {
        let (mut plan, wanted) = (SchemaPlan::default(), self.wanted());
        for (table, created) in lock(&self.created).iter() {
            if let Created::Designed { omissions, trigger } = created {
                plan.leftovers
                    .extend(omissions.iter().map(|omission| Leftover::of_table(table, omission)));
                plan.last.extend(trigger.clone());
            }
        }
        if self.takes_source_sql {
            self.plan_copies(&wanted, &mut plan);
        } else {
            self.plan_translations(&wanted, connection, &mut plan);
        }
        plan
    }

    fn plan_copies(&self, wanted: &[usize], plan: &mut SchemaPlan) {
        let is_required = self.leftovers_file.is_none();
        let new = |object: &SchemaObject| NewObject {
            label: object.label.clone(),
            sql: object.sql.clone(),
            is_required,
        };
        let needed: HashSet<usize> = self.needed_by_tables().into_iter().collect();
        let mut is_made = vec![false; self.objects().len()];
        for &at in wanted {
            let object = &self.objects()[at];
            match (self.present.get(&object.label), &self.obstacles[at]) {
                (Some(theirs), _) => {
                    let is_compared = matches!(
                        object.role,
                        ObjectRole::Support | ObjectRole::Sequence | ObjectRole::Routine
                    );
                    if is_compared && *theirs != object.sql && needed.contains(&at) {
                        plan.leftovers.push(Leftover::of(
                            object,
                            true,
                            "the target has another of that name",
                        ));
                    }
                }
                (None, Some(obstacle)) => {
                    plan.leftovers.push(Leftover::of(object, is_vital(object), obstacle))
                }
                (None, None) => {
                    is_made[at] = true;
                    let is_built_with_table =
                        object.role == ObjectRole::Index && object.table.is_some();
                    if !matches!(object.role, ObjectRole::Table(_)) && !is_built_with_table {
                        plan.last.push(new(object));
                    }
                }
            }
        }
        for object in self.objects() {
            let Some(&subject) = object.needs.first() else { continue };
            let is_there = self.present.contains_key(&self.objects()[subject].label);
            let is_wanted = match object.role {
                ObjectRole::Privilege => {
                    is_made[subject] || (is_there && needed.contains(&subject))
                }
                ObjectRole::State if self.scope == Scope::SchemaOnly => false,
                ObjectRole::State => {
                    is_made[subject]
                        || (is_there && (self.source.is_whole || needed.contains(&subject)))
                }
                _ => false,
            };
            match (is_wanted, object.sql.is_empty()) {
                (false, _) => {}
                (true, false) => plan.last.push(new(object)),
                (true, true) => {
                    plan.leftovers.push(Leftover::of(object, true, "this user may not read it"))
                }
            }
        }
    }

    fn plan_translations(
        &self,
        wanted: &[usize],
        connection: &dyn Connection,
        plan: &mut SchemaPlan,
    ) {
        let mut relations = lock(&self.relations).clone();
        for object in wanted.iter().map(|at| &self.objects()[*at]) {
            match &object.role {
                ObjectRole::View(view) => {
                    match self.translate_view(view, &mut relations, connection) {
                        Some(translated) => plan.last.push(translated),
                        None if self.present.contains_key(&object.label) => {}
                        None => plan.leftovers.push(Leftover::of(object, false, "")),
                    }
                }
                ObjectRole::Sequence
                | ObjectRole::Routine
                | ObjectRole::Rule
                | ObjectRole::Convenience
                | ObjectRole::Data
                    if !self.present.contains_key(&object.label) =>
                {
                    plan.leftovers.push(Leftover::of(object, is_vital(object), ""));
                }
                _ => {}
            }
        }
        if self.objects().iter().any(|object| object.role == ObjectRole::Privilege) {
            let omission = Omission::vital("the owners and grants");
            plan.leftovers.push(Leftover {
                omission,
                cause: "they are carried only with the source's own statements".to_owned(),
            });
        }
    }

    /// Adds the view to `relations`, for those that are built on it.
    fn translate_view(
        &self,
        view: &View,
        relations: &mut Relations,
        connection: &dyn Connection,
    ) -> Option<NewObject> {
        let (from, to) = (Family::of(self.source.family)?, Family::of(self.dialect.schemes[0])?);
        let literal = |text: &str| connection.stored_literal(text);
        let (query, mut columns) = Translator::new(from, to, &literal).view(view, relations)?;
        let spell = |name: &str| self.ddl.shorten(&self.names.apply(name)).to_owned();
        let name = match &view.name.schema {
            Some(schema) if !self.ddl.rules().has_schemas => {
                Table::new(spell(&format!("{schema}_{}", view.name.name)))
            }
            schema => Table { schema: schema.as_deref().map(spell), name: spell(&view.name.name) },
        };
        for column in &mut columns {
            column.name = spell(&column.source_name);
        }
        let quote = self.dialect.quote;
        let names = list(columns.iter().map(|column| &column.name), quote);
        let sql = format!("CREATE VIEW {} ({names}) AS {query}", sql_name(&name, quote));
        let label = format!("the view {name}");
        relations.insert(view.name.clone(), (name, columns));
        Some(NewObject { label, sql, is_required: false })
    }
}

/// Whether it holds data, or changes which rows the database accepts or what it writes.
fn is_vital(object: &SchemaObject) -> bool {
    match object.role {
        ObjectRole::View(_)
        | ObjectRole::Routine
        | ObjectRole::Convenience
        | ObjectRole::Support => false,
        ObjectRole::Index => object.sql.contains("UNIQUE") || object.sql.contains("CONSTRAINT"),
        _ => true,
    }
}
