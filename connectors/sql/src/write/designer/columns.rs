//! The type of each column, and the rules that belong to it.

use arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use datax_arrow_engine::convert::type_name;
use datax_arrow_engine::{Table, Want, instant_type};

use super::TableDesigner;
use crate::connection::Form;
use crate::dialect::Dialect;
use crate::schema::translate::{Family, Kind, KnownColumn};
use crate::schema::{
    Blueprint, Check, Column, ColumnDefault, Definition, Identity, NewCheck, NewColumn, Omission,
    Source, Trait, quoted,
};

/// The form in which the values of `from` travel to a column of the type `sql_type`.
pub(in crate::write) fn form_for(
    (source, from): (&Definition, &Column),
    sql_type: &str,
    dialect: &Dialect,
) -> Option<Form> {
    if source.family == dialect.schemes[0] {
        let is_same_type = sql_type.split(" COLLATE ").next() == Some(&from.declared);
        return (is_same_type && dialect.ddl().ok()?.has_native_values(from))
            .then_some(Form::Native);
    }
    let takes_wkb = matches!(Kind::of_type(sql_type), Kind::Bytes | Kind::Other);
    (matches!(from.has, Trait::Geometry(_)) && takes_wkb).then_some(Form::Wkb)
}

impl<'a> TableDesigner<'a> {
    /// What the catalogue says of `field`, or else what it says itself.
    fn source_column(&self, field: &Field) -> Column {
        let known = self.brief.source.and_then(|source| source.column(field.name()));
        known.cloned().unwrap_or_else(|| Column {
            name: field.name().clone(),
            declared: type_name(field.data_type()),
            has: Trait::of(field),
            ..Column::default()
        })
    }

    /// The type that the user has given to the column for `field`.
    pub fn cast(&self, field: &Field) -> Option<&'a str> {
        self.brief.casts.of(self.brief.source_name, &self.source_column(field))
    }

    /// The column that `name` refers to by foreign keys, which has to be of the same type.
    fn referenced_column(&self, name: &str) -> Option<(&'a Table, &'a Column)> {
        let (inventory, mut table) = (self.brief.inventory?, self.brief.source?);
        let (mut name, mut found) = (name, None);
        // Keys may go round in a circle.
        for _ in 0..inventory.definitions.len() {
            let parent = table.foreign_keys.iter().find_map(|key| {
                let at = key.columns.iter().position(|column| column == name)?;
                let parent = inventory.definitions.get(&key.parent)?;
                Some((parent, parent.column(&key.parent_columns[at])?))
            });
            let Some((parent, column)) = parent else { break };
            (table, name, found) = (parent, &column.name, Some((&parent.table, column)));
        }
        found
    }

    pub fn column(&mut self, field: &Field) -> NewColumn {
        let from = self.source_column(field);
        let mut column = NewColumn {
            name: self.name_for(field.name()),
            is_required: from.is_required,
            comment: from.comment.clone(),
            ..NewColumn::default()
        };
        self.choose_type(&mut column, field, &from);
        let known = self.know(field, &from, &column);
        if let Some(default) = &from.default {
            column.default = self.translated(|translator| translator.default(default, known.kind));
            match default {
                _ if column.default.is_some() => {}
                // MySQL's zero date arrives as a null.
                ColumnDefault::Value(text) if text.starts_with("0000-00-00") => {
                    column.is_required = false
                }
                ColumnDefault::Value(sql) | ColumnDefault::Expression(sql) => {
                    self.omissions.push(
                        Omission::vital(format!("the default of {}", from.name)).with_sql(sql),
                    );
                }
            }
        }
        if from.is_identity
            && column.is_required
            && matches!(known.source_kind, Kind::Integer | Kind::Decimal)
        {
            column.identity = Some(Identity {
                is_always: from.is_always_identity,
                step: from.counter.map_or(1, |counter| counter.step),
                has_counter: from.counter.is_some(),
            });
        } else if from.is_identity {
            self.omissions.push(Omission::vital(format!("the counter of {}", from.name)));
        }
        if column.name != self.brief.names.apply(field.name()) {
            self.omissions.push(Omission::minor(format!("the whole name of {}", from.name)));
        }
        self.known.push(known);
        column
    }

    fn choose_type(&mut self, column: &mut NewColumn, field: &Field, from: &Column) {
        let parent = self.referenced_column(field.name());
        let cast = self.cast(field).or_else(|| self.brief.casts.of(parent?.0, parent?.1));
        if let Some(sql_type) = cast {
            column.sql_type = sql_type.to_owned();
            return;
        }
        let parent_field =
            parent.zip(self.brief.inventory).and_then(|((table, column), inventory)| {
                inventory.key_fields.get(&(table.clone(), column.name.clone()))
            });
        // An enum of one column has no name by which another could have it.
        let is_bare_enum = |column: &Column| matches!(&column.has, Trait::Labels { type_name, .. } if type_name.is_empty());
        let model = parent.map_or(from, |(_, column)| column);
        let is_key_to_enum = is_bare_enum(model) && (parent.is_some() || self.is_referenced(from));
        let source = Source {
            field: parent_field.unwrap_or(field),
            column: model,
            is_same_family: self.is_same_family()
                && self.brief.source.is_some_and(|it| it.column(&from.name).is_some()),
            is_migrated: self.is_migrated() && !is_key_to_enum,
        };
        if !self.ddl.choose_type(column, &source, self.brief.table, self.survey) {
            let Column { name, declared, .. } = from;
            self.problems
                .push(format!("the target has no type for the column {name}, which is {declared}"));
        }
    }

    fn is_referenced(&self, column: &Column) -> bool {
        self.referenced_keys().iter().any(|key| key.contains(&column.name))
    }

    fn know(&self, field: &Field, from: &Column, column: &NewColumn) -> KnownColumn {
        let source_kind = Kind::of_field(field);
        let kind = match Kind::of_type(&column.sql_type) {
            _ if column.labels.is_some() => Kind::Text,
            Kind::Other if self.is_same_family() && source_kind != Kind::Text => source_kind,
            Kind::Timestamp if self.is_same_family() && source_kind == Kind::Instant => source_kind,
            // Oracle's has a time of day.
            Kind::Date if source_kind == Kind::Timestamp && self.is_same_family() => source_kind,
            Kind::Integer | Kind::Decimal | Kind::Other
                if source_kind == Kind::Boolean && self.cast(field).is_none() =>
            {
                source_kind
            }
            kind => kind,
        };
        let padded: &[&str] = match self.brief.source.and_then(|it| Family::of(it.family)) {
            Some(Family::Postgres) => &["character("],
            Some(Family::Oracle) => &["CHAR(", "NCHAR("],
            Some(Family::SqlServer) => &["char(", "nchar("],
            _ => &[],
        };
        KnownColumn {
            source_name: from.name.clone(),
            name: column.name.clone(),
            source_kind,
            kind,
            ignores_case: from.ignores_case && kind == Kind::Text && !self.is_same_family(),
            is_padded: padded.iter().any(|start| from.declared.starts_with(start))
                && !self.is_same_family(),
            is_enum: matches!(from.has, Trait::Labels { .. }),
            labels: column.labels.clone(),
        }
    }

    /// How the values of `field` travel to the `column` that was designed for it.
    pub fn form(&self, field: &Field, column: &NewColumn) -> Option<Form> {
        let source = self.brief.source?;
        form_for((source, source.column(field.name())?), &column.sql_type, self.dialect)
    }

    /// What a reader should deliver for a new column, unless that has a form.
    pub fn want(&self, field: &Field) -> Want {
        let is_sqlite =
            self.brief.source.is_some_and(|it| Family::of(it.family) == Some(Family::Sqlite));
        match (field.data_type(), self.cast(field).map(Kind::of_type)) {
            // There, such a column may hold numbers, and text with offsets.
            (own, Some(kind)) if own.is_temporal() && is_sqlite && kind.is_number() => Want::Number,
            (own, Some(Kind::Text)) if own.is_temporal() && is_sqlite => {
                Want::Exactly(DataType::Utf8)
            }
            (own, Some(Kind::Instant)) if own.is_temporal() && is_sqlite => {
                Want::Type(instant_type())
            }
            // Only then may they be infinite.
            (own @ (DataType::Date32 | DataType::Timestamp(TimeUnit::Microsecond, _)), _) => {
                Want::Type(own.clone())
            }
            (own, _) if own.is_temporal() => Want::Any,
            (_, Some(_)) => Want::Text,
            // As text, a decimal can be NaN.
            (own, _) if own.is_decimal() && self.is_same_family() => Want::Text,
            _ => Want::Any,
        }
    }

    /// What needs all columns to be known: expressions, stamps, and the checks that types imply.
    pub(super) fn add_column_rules(
        &mut self,
        source: &Definition,
        offered: &Schema,
        table: &mut Blueprint,
    ) {
        for (at, field) in offered.fields().iter().enumerate() {
            let Some(from) = source.column(field.name()) else { continue };
            let is_own_type = self.cast(field).is_none();
            if from.is_generated {
                let expression = self.expression(source, from, at, &table.columns[at].sql_type);
                table.columns[at].expression = expression.filter(|_| is_own_type);
                if table.columns[at].expression.is_none() {
                    let what = format!("the expression of {}", from.name);
                    self.omissions.push(Omission::vital(what).with_sql(&from.expression));
                }
            }
            if from.is_stamped_on_update {
                let is_carried = self.is_migrated() || self.is_same_family();
                table.columns[at].is_stamped_on_update =
                    is_carried && self.known[at].kind.has_date();
                if !table.columns[at].is_stamped_on_update {
                    self.omissions.push(Omission::vital(format!(
                        "ON UPDATE CURRENT_TIMESTAMP of {}",
                        from.name
                    )));
                }
            }
            if self.is_same_family() || !is_own_type {
                continue;
            }
            let Some(condition) = self.implied_check(field, from, &table.columns[at]) else {
                continue;
            };
            if self.is_migrated() {
                let name = table.columns[at].name.clone();
                self.add_check(
                    &format!("{}_{name}_check", table.name.name),
                    condition,
                    vec![name],
                    table,
                );
            } else if matches!(from.has, Trait::Labels { .. } | Trait::Set(_)) {
                self.omissions
                    .push(Omission::vital(format!("the list of labels of {}", from.name)));
            }
        }
    }

    fn expression(
        &self,
        source: &Definition,
        from: &Column,
        at: usize,
        sql_type: &str,
    ) -> Option<String> {
        let kind = self.known[at].kind;
        let translation = self.translated(|it| it.stored_value(&from.expression, kind))?;
        // Most servers compute a column only from those that are given.
        let is_given = |name: &String| {
            let known = self.known.iter().find(|known| known.name == *name);
            let column = known.and_then(|known| source.column(&known.source_name));
            column.is_some_and(|it| {
                !it.is_generated && (!it.is_identity || self.ddl.rules().computes_from_ids)
            })
        };
        if !self.is_migrated()
            || !translation.is_immutable
            || !translation.columns.iter().all(is_given)
        {
            return None;
        }
        // SQLite does not round a number to its column's scale.
        let scale = sql_type.strip_suffix(')').and_then(|rest| rest.split_once(','));
        Some(match scale.filter(|_| Family::of(self.dialect.schemes[0]) == Some(Family::Sqlite)) {
            Some((_, scale)) => format!("round({}, {scale})", translation.sql),
            None => translation.sql,
        })
    }

    /// The condition that the source's type enforces, and the target's does not.
    fn implied_check(&self, field: &Field, from: &Column, column: &NewColumn) -> Option<String> {
        let (name, kind) =
            (quoted(&column.name, self.dialect.quote), Kind::of_type(&column.sql_type));
        let literal = |text: &str| self.connection.literal(text);
        match (&from.has, Family::of(self.dialect.schemes[0])?) {
            (Trait::Labels { labels, .. }, _) if column.labels.is_none() && !labels.is_empty() => {
                let labels: Vec<String> = labels.iter().map(|label| literal(label)).collect();
                Some(format!("{name} IN ({})", labels.join(", ")))
            }
            (Trait::Set(labels), Family::Postgres | Family::Sqlite) => {
                let mut rest = format!("',' || {name} || ','");
                for label in labels {
                    rest = format!("replace({rest}, {}, ',')", literal(&format!(",{label},")));
                }
                Some(format!("{name} = '' OR {rest} = ','"))
            }
            (Trait::Json, Family::MySql | Family::Sqlite) => {
                Some(format!("{name} IS NULL OR json_valid({name})"))
            }
            _ if field.data_type().is_unsigned_integer() || from.declared.contains(" unsigned") => {
                let is_signed = kind.is_number()
                    && !column.sql_type.contains("unsigned")
                    && !column.sql_type.contains("UInt");
                (is_signed && !from.is_identity).then(|| format!("{name} >= 0"))
            }
            _ => None,
        }
    }

    pub(super) fn add_checks(&mut self, source: &Definition, table: &mut Blueprint) {
        for Check { name, condition } in &source.checks {
            let translation = self.translated(|it| it.condition(condition)).filter(|it| {
                self.is_migrated() && (it.is_immutable || self.ddl.rules().checks_by_the_clock)
            });
            match translation {
                Some(translation) if translation.sql == "TRUE" => {}
                Some(translation) => {
                    let wished = if name.is_empty() {
                        format!("{}_check", table.name.name)
                    } else {
                        name.clone()
                    };
                    self.add_check(&wished, translation.sql, translation.columns, table);
                }
                None => {
                    let what =
                        format!("the check {}", if name.is_empty() { condition } else { name });
                    self.omissions
                        .push(Omission::vital(what).with_sql(format!("CHECK ({condition})")));
                }
            }
        }
    }

    fn add_check(
        &mut self,
        wished: &str,
        condition: String,
        columns: Vec<String>,
        table: &mut Blueprint,
    ) {
        let name = self.unique_name(wished, self.ddl.rules().constraint_names);
        table.checks.push(NewCheck { name, condition, columns });
    }
}
