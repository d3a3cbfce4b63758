//! Plans a table that is missing, and the columns that one lacks.

use arrow::datatypes::{Schema, SchemaRef};
use datax_arrow_engine::changes::Phase;
use datax_arrow_engine::{Error, JobContext, Result, Table, Want};

use super::SqlWriter;
use super::designer::{Brief, TableDesigner};
use super::new_table::NewTable;
use super::params::OnNewColumn;
use super::route::{Route, SourceTable, refuse};
use super::table_commit::{Creation, TableCommit};
use crate::connection::{Connection, Form, no_such_column};
use crate::database::lock;
use crate::schema::{Blueprint, Definition, Index, NewColumn, OWN_PREFIX, parse_name, quoted};
use crate::write_mode::WriteMode;

impl SqlWriter {
    /// Lets `design` work with a designer, and fails with all the `problems` that there then are.
    fn with_designer<T>(
        &self,
        source: &SourceTable<'_>,
        own: Option<&Definition>,
        problems: Vec<String>,
        connection: &mut dyn Connection,
        design: impl FnOnce(&mut TableDesigner<'_>) -> T,
    ) -> Result<T> {
        let (dialect, definition, table) =
            (self.product.dialect, source.definition()?, self.own_name()?);
        let mut survey = lock(&self.session.survey);
        let survey = match &mut *survey {
            Some(survey) => survey,
            none => {
                // No index may take the name of a table that is yet to come.
                let mut survey = dialect.ddl()?.survey(connection)?;
                for Table { schema, name } in self.session.targets().values().chain([&table]) {
                    survey
                        .taken
                        .insert(Table { schema: schema.clone(), name: name.to_lowercase() });
                }
                none.insert(survey)
            }
        };
        // What the table has already gets the same names again.
        for own in own.iter() {
            let names =
                own.indexes.iter().map(|it| &it.name).chain(own.checks.iter().map(|it| &it.name));
            for name in names.chain(own.foreign_keys.iter().map(|it| &it.name)) {
                survey
                    .taken
                    .remove(&Table { schema: table.schema.clone(), name: name.to_lowercase() });
            }
        }
        let listed = self.member.as_ref().map(|member| &member.source);
        let migration = self.session.migration();
        let brief = Brief {
            table: &table,
            source_name: listed.or(definition.map(|it| &it.table)).unwrap_or(&table),
            source: definition,
            inventory: migration.map(|migration| &*migration.source),
            casts: &self.session.casts,
            names: self.params.names,
        };
        let mut designer = TableDesigner::new(dialect, dialect.ddl()?, connection, survey, brief);
        designer.problems = problems;
        let designed = design(&mut designer);
        refuse(designer.problems).map(|()| designed)
    }

    /// `own` is the table as it is, if this is for a cutover.
    pub(super) fn plan_creation(
        &mut self,
        (offered, source): (&SchemaRef, &SourceTable<'_>),
        own: Option<&Definition>,
        problems: Vec<String>,
        connection: &mut dyn Connection,
        job: &JobContext,
    ) -> Result<Vec<Want>> {
        let (dialect, name, stage) =
            (self.product.dialect, self.own_name()?, self.stage_name(job)?);
        if self.params.data_only && !name.name.starts_with(OWN_PREFIX) {
            return Err(Error::new("the target lacks it, and `dataOnly` creates nothing")
                .help("create it, or leave out `--data-only`"));
        }
        if self.has_pre_sql() && dialect.task_tables().is_some() {
            return Err(Error::new(format!("it cannot run on {name}, which is yet to be created"))
                .key("preSql")
                .help("leave it out for the first run, or create the table in it and drop `createTable`"));
        }
        if offered.fields().is_empty() {
            return Err(Error::new(format!("{name} cannot be created: the source has no columns"))
                .help("list them in the reader's `column`"));
        }
        let offered = &self.renamed(offered)?;
        self.check_column_types(offered)?;
        let keys = match &self.mode {
            WriteMode::Update { keys } => {
                keys.iter().map(|key| column_named(key, offered, &name)).collect::<Result<_>>()?
            }
            // Transformers hide the source's definition, but changes still need an index on the key.
            _ if let (Some(captured), None) = (&self.captured, source.definition()?) => {
                captured.key.iter().map(|at| offered.field(*at).name().clone()).collect()
            }
            _ => Vec::new(),
        };
        let (ddl, migration) = (dialect.ddl()?, self.session.migration());
        ddl.check_can_stage(connection)?;
        let is_upsert =
            matches!(self.mode, WriteMode::Update { .. }) && !name.name.starts_with(OWN_PREFIX);
        let (table, creation, columns) = self.with_designer(source, own, problems, connection, |designer| {
            let is_primary = |index: &Index| index.is_primary && index.columns().all(|name| offered.index_of(name).is_ok());
            let has_unique_rows = designer.brief.source.is_some_and(|it| it.indexes.iter().any(is_primary));
            if is_upsert && !has_unique_rows && keys.is_empty() {
                let problem = "it has no primary key to upsert by; name one as in `update (id)`, or append";
                designer.problems.push(problem.to_owned());
            }
            let copy = migration.filter(|_| has_unique_rows || keys.is_empty());
            if let Some((table, creation, columns)) = copy.and_then(|it| it.copy_table(designer, offered, &stage, job)) {
                let columns = plan_values(designer, offered, &columns);
                return (table, creation, columns);
            }
            let mut blueprint = designer.table(offered, &keys, self.session.targets());
            own.into_iter().for_each(|own| leave_out_present(&mut blueprint, own));
            match migration {
                Some(migration) => migration.add_designed(designer, &blueprint),
                None if blueprint.omissions.is_empty() => {}
                None => {
                    let omitted: Vec<&str> = blueprint.omissions.iter().map(|it| it.what.as_str()).collect();
                    job.warn(format!("not carried to {name}: {}", omitted.join(", ")));
                }
            }
            let (creation, columns) = (Creation::new(&blueprint, &stage, ddl), plan_values(designer, offered, &blueprint.columns));
            (NewTable::designed(blueprint, &stage, has_unique_rows, ddl), creation, columns)
        })?;

        let written = || columns.iter().enumerate().filter(|(_, column)| column.is_written);
        self.columns =
            Some(written().map(|(_, column)| quoted(&column.name, dialect.quote)).collect());
        self.picks =
            (written().count() < columns.len()).then(|| written().map(|(at, _)| at).collect());
        self.has_keys =
            (table.has_unique_rows || !keys.is_empty()) && self.mode != WriteMode::Insert;
        lock(&self.session.table_commits)
            .insert(self.tables[0].name.clone(), TableCommit::Create(creation));
        self.route = Route::Create(Box::new(table));
        Ok(columns.into_iter().map(|column| self.note_values(column)).collect())
    }

    fn note_values(&mut self, column: ColumnValues) -> Want {
        if column.is_cast {
            self.cast_columns.push(column.name.clone());
        }
        self.forms.extend(column.form.map(|form| (column.name, form)));
        column.want
    }

    /// A new table takes the names in `column`, where those pair by position.
    fn renamed(&self, offered: &Schema) -> Result<Schema> {
        let Some(listed) = self.listed_columns().filter(|_| !self.pairs_by_name(offered)) else {
            return Ok(offered.clone());
        };
        if listed.len() != offered.fields().len() {
            let cause = format!(
                "the source has {} columns, but this list {}",
                offered.fields().len(),
                listed.len()
            );
            return Err(Error::new(cause).key("column").help("list the same on both sides"));
        }
        let fields = offered.fields().iter().zip(listed).map(|(field, written)| {
            let name = (self.product.dialect.parse_name)(written)
                .map_or(written.clone(), |name| name.name);
            field.as_ref().clone().with_name(name)
        });
        Ok(Schema::new(fields.collect::<Vec<_>>()))
    }

    /// With many tables, a bare name may be that of another's column.
    fn check_column_types(&self, offered: &Schema) -> Result<()> {
        for name in self.params.column_types.keys() {
            let own = match &self.member {
                Some(member) => name.strip_prefix(&format!("{}.", member.source)),
                None if offered.index_of(name).is_ok() => None,
                None => name.rsplit('.').next(),
            };
            if let Some(own) = own.filter(|own| offered.index_of(own).is_err()) {
                let names = offered.fields().iter().map(|field| field.name().as_str());
                return Err(no_such_column("the source", own, names).key("columnTypes"));
            }
        }
        Ok(())
    }

    pub(super) fn plan_new_columns(
        &mut self,
        offered: &Schema,
        new: &[usize],
        wants: &mut [Want],
        source: &SourceTable<'_>,
        connection: &mut dyn Connection,
    ) -> Result<()> {
        let (table, offered) = (&self.tables[0].name, offered.project(new)?);
        let names: Vec<&str> = offered.fields().iter().map(|field| field.name().as_str()).collect();
        let names = names.join(", ");
        if self.listed_columns().is_some() {
            return Err(Error::new(format!("the source also has {names}"))
                .key("column")
                .help(r#"list the same on both sides, or write ["*"]"#));
        }
        let lacks = || Error::new(format!("the source has columns that {table} lacks: {names}"));
        let ddl = self.product.dialect.ddl().map_err(|_| lacks().help("add them to the table"))?;
        let (statements, values) =
            self.with_designer(source, None, Vec::new(), connection, |designer| {
                // The rows that are there have no value for them.
                let optional = |column| NewColumn { is_required: false, identity: None, ..column };
                let columns: Vec<NewColumn> =
                    offered.fields().iter().map(|it| optional(designer.column(it))).collect();
                let statements: Vec<String> =
                    columns.iter().flat_map(|it| ddl.add_column(table, it)).collect();
                (statements, plan_values(designer, &offered, &columns))
            })?;
        let follows_source = self
            .captured
            .as_ref()
            .is_some_and(|it| it.has_new_columns || it.phase == Phase::Reload);
        if self.params.on_new_column == OnNewColumn::Fail && !follows_source {
            return Err(lacks().help(format!(
                "set `onNewColumn` to `add` (`--write onNewColumn=add` for `copy`), or `matchColumns` to `position` if they only \
                 have other names, or run: {};",
                statements.join("; ")
            )));
        }
        self.alterations = statements;
        for (at, column) in new.iter().zip(values) {
            wants[*at] = self.note_values(column);
        }
        Ok(())
    }
}

/// Takes out the indexes and foreign keys that the table has, under whatever names.
fn leave_out_present(blueprint: &mut Blueprint, own: &Definition) {
    blueprint.indexes.retain(|new| {
        let is_plain = new.filter.is_none() && new.columns().count() == new.parts.len();
        let is_same = |old: &Index| {
            old.is_plain() && old.is_unique == new.is_unique && old.columns().eq(new.columns())
        };
        !(is_plain && own.indexes.iter().any(is_same))
    });
    blueprint.foreign_keys.retain(|new| {
        !own.foreign_keys
            .iter()
            .any(|old| (&old.columns, &old.parent) == (&new.columns, &new.parent))
    });
}

/// How the values of a new column get there.
struct ColumnValues {
    name: String,
    want: Want,
    form: Option<Form>,
    is_cast: bool,
    /// If not, the target generates them.
    is_written: bool,
}

fn plan_values(
    designer: &TableDesigner<'_>,
    offered: &Schema,
    columns: &[NewColumn],
) -> Vec<ColumnValues> {
    let mut planned = Vec::new();
    for (field, column) in offered.fields().iter().zip(columns) {
        let is_written = column.expression.is_none();
        let form = designer.form(field, column).filter(|_| is_written);
        planned.push(ColumnValues {
            name: column.name.clone(),
            want: form.map_or_else(|| designer.want(field), |form| form.want()),
            form,
            is_cast: designer.cast(field).is_some(),
            is_written,
        });
    }
    planned
}

/// The name of the column on offer that `written` stands for.
fn column_named(written: &str, offered: &Schema, table: &Table) -> Result<String> {
    let name = parse_name(written, false).map_or(written.to_owned(), |name| name.name);
    let names = || offered.fields().iter().map(|field| field.name().as_str());
    let found = names()
        .find(|own| *own == name)
        .or_else(|| names().find(|own| own.eq_ignore_ascii_case(&name)));
    found
        .map(str::to_owned)
        .ok_or_else(|| no_such_column(&table.to_string(), written, names()).key("writeMode"))
}
