//! The queries of simple views: joins, filters, groups and unions, over tables and other views.

use std::collections::HashMap;

use datax_arrow_engine::Table;
use sqlparser::ast::{
    Distinct, Expr, GroupByExpr, Ident, JoinConstraint, JoinOperator, LimitClause, OrderByKind,
    Query, Select, SelectItem, SelectItemQualifiedWildcardKind, SetExpr, SetOperator,
    SetQuantifier, TableFactor, TableWithJoins,
};
use sqlparser::parser::Parser;

use super::{Family, Kind, KnownColumn, Translator};
use crate::schema::{View, quoted, sql_name};

/// By its name in the source, each table or view that the target has, with its name there.
pub(crate) type Relations = HashMap<Table, (Table, Vec<KnownColumn>)>;

/// The SQL of a query, and its columns.
type Rows = (String, Vec<KnownColumn>);

impl Translator<'_> {
    /// The query of `view`, and its columns. Those still have the source's names.
    pub(crate) fn view(&self, view: &View, relations: &Relations) -> Option<Rows> {
        self.is_in_query.set(true);
        let query = self.parse(&view.query, Parser::parse_query)?;
        let (sql, mut columns) = self.query(&query, relations)?;
        for (column, name) in columns.iter_mut().zip(&view.columns) {
            column.source_name.clone_from(name);
        }
        columns.iter().all(|column| !column.source_name.is_empty()).then_some((sql, columns))
    }

    fn query(&self, query: &Query, relations: &Relations) -> Option<Rows> {
        let Query { with: None, fetch: None, body, order_by, limit_clause, locks, .. } = query
        else {
            return None;
        };
        let (mut sql, columns) = self.set(body, relations).filter(|_| locks.is_empty())?;
        if let Some(order_by) = order_by {
            // One sorts nulls last either way, and the other has no order in a view.
            if self.crosses(Family::ClickHouse) || self.to == Family::SqlServer {
                return None;
            }
            let (OrderByKind::Expressions(keys), SetExpr::Select(_)) = (&order_by.kind, &**body)
            else {
                return None;
            };
            let mut list = Vec::new();
            for key in keys {
                // Families differ in where nulls go, and a limit would then keep other rows.
                let direction = match key.options.to_string().trim() {
                    "" | "ASC" => "",
                    "DESC" => " DESC",
                    _ => return None,
                };
                let has_high_nulls = |family| matches!(family, Family::Postgres | Family::Oracle);
                let is_swapped = has_high_nulls(self.from) != has_high_nulls(self.to);
                let nulls = match (
                    is_swapped,
                    self.to,
                    direction.is_empty() == has_high_nulls(self.from),
                ) {
                    (false, ..) => "",
                    (true, Family::MySql, _) if limit_clause.is_some() => return None,
                    (true, Family::MySql, _) => "",
                    (true, _, true) => " NULLS LAST",
                    (true, _, false) => " NULLS FIRST",
                };
                let is_enum =
                    self.term(&key.expr).is_some_and(|it| it.is_enum && it.labels.is_none());
                if is_enum {
                    return None;
                }
                list.push(format!("{}{direction}{nulls}", self.key(&key.expr, &columns)?));
            }
            sql += &format!(" ORDER BY {}", list.join(", "));
        }
        match limit_clause {
            None => {}
            Some(LimitClause::LimitOffset { limit: Some(limit), offset: None, .. })
                if !matches!(self.to, Family::Oracle | Family::SqlServer) =>
            {
                sql += &format!(" LIMIT {}", self.term(limit)?.constant?.parse::<u64>().ok()?);
            }
            Some(_) => return None,
        }
        Some((sql, columns))
    }

    fn set(&self, set: &SetExpr, relations: &Relations) -> Option<Rows> {
        match set {
            SetExpr::Select(select) => self.select(select, relations),
            SetExpr::Query(query) if query.order_by.is_none() && query.limit_clause.is_none() => {
                self.query(query, relations).filter(|_| matches!(*query.body, SetExpr::Select(_)))
            }
            SetExpr::SetOperation { left, op: SetOperator::Union, set_quantifier, right } => {
                let ((first, columns), (second, others)) =
                    (self.set(left, relations)?, self.set(right, relations)?);
                let is_alike = columns
                    .iter()
                    .zip(&others)
                    .all(|(a, b)| a.kind.with(b.kind).is_some() && a.labels == b.labels);
                let all = if *set_quantifier == SetQuantifier::All { " ALL" } else { "" };
                is_alike.then(|| (format!("{first} UNION{all} {second}"), columns))
            }
            _ => None,
        }
    }

    fn select(&self, select: &Select, relations: &Relations) -> Option<Rows> {
        let GroupByExpr::Expressions(groups, modifiers) = &select.group_by else { return None };
        let has_more =
            select.top.is_some() || select.qualify.is_some() || select.prewhere.is_some();
        if has_more || !modifiers.is_empty() || !select.connect_by.is_empty() {
            return None;
        }
        self.scope.take();
        let from = select.from.iter().map(|tables| self.joined(tables, relations));
        let from: Vec<String> = from.collect::<Option<_>>()?;
        let (mut items, mut columns) = (Vec::new(), Vec::new());
        for item in &select.projection {
            for (sql, column) in self.select_item(item)? {
                items.push(sql);
                columns.push(column);
            }
        }
        let distinct = match select.distinct {
            None | Some(Distinct::All) => "",
            Some(Distinct::Distinct) => "DISTINCT ",
            Some(Distinct::On(_)) => return None,
        };
        let mut sql = format!("SELECT {distinct}{}", items.join(", "));
        if !from.is_empty() {
            sql += &format!(" FROM {}", from.join(", "));
        }
        if let Some(condition) = &select.selection {
            sql += &format!(" WHERE {}", self.predicate(condition)?);
        }
        if !groups.is_empty() {
            let keys: Vec<String> =
                groups.iter().map(|it| self.key(it, &columns)).collect::<Option<_>>()?;
            sql += &format!(" GROUP BY {}", keys.join(", "));
        }
        if let Some(condition) = &select.having {
            sql += &format!(" HAVING {}", self.predicate(condition)?);
        }
        Some((sql, columns))
    }

    /// A key of `GROUP BY` or `ORDER BY`, which may name one of the query's own `columns`.
    fn key(&self, expr: &Expr, columns: &[KnownColumn]) -> Option<String> {
        if let Expr::Identifier(name) = expr
            && let Some(at) =
                columns.iter().position(|column| self.is_named(name, &column.source_name))
        {
            return Some((at + 1).to_string());
        }
        match names_of(expr) {
            Some(names) => Some(self.find_column(names)?.0),
            None => self.as_value(self.term(expr)?),
        }
    }

    fn select_item(&self, item: &SelectItem) -> Option<Vec<(String, KnownColumn)>> {
        let (expr, alias) = match item {
            SelectItem::UnnamedExpr(expr) => (expr, None),
            SelectItem::ExprWithAlias { expr, alias } => (expr, Some(&alias.value)),
            SelectItem::Wildcard(_) => return Some(self.all_columns(None)),
            SelectItem::QualifiedWildcard(
                SelectItemQualifiedWildcardKind::ObjectName(table),
                _,
            ) => {
                return Some(self.all_columns(Some(table.0.last()?.as_ident()?)));
            }
            _ => return None,
        };
        let (sql, mut column) = match names_of(expr).and_then(|names| self.find_column(names)) {
            Some(found) => found,
            // In ClickHouse, an alias hides the column of its name from the rest of the query.
            None if self.crosses(Family::ClickHouse)
                && alias.is_some_and(|it| self.find_column(&[Ident::new(it)]).is_some()) =>
            {
                return None;
            }
            None => {
                let term = self.term(expr)?;
                let kind = if term.kind == Kind::Null { Kind::Text } else { term.kind };
                let column = KnownColumn {
                    source_name: String::new(),
                    name: String::new(),
                    source_kind: kind,
                    kind,
                    ignores_case: term.ignores_case,
                    is_padded: false,
                    is_enum: term.is_enum,
                    labels: term.labels.clone(),
                };
                (self.as_value(term)?, column)
            }
        };
        if let Some(alias) = alias {
            column.source_name.clone_from(alias);
        }
        Some(vec![(sql, column)])
    }

    fn all_columns(&self, table: Option<&Ident>) -> Vec<(String, KnownColumn)> {
        let mut all = Vec::new();
        for (alias, columns) in self.scope.borrow().iter() {
            if table.is_none_or(|table| self.is_named(table, alias)) {
                all.extend(
                    columns.iter().map(|column| (self.column_name(alias, column), column.clone())),
                );
            }
        }
        all
    }

    fn joined(&self, tables: &TableWithJoins, relations: &Relations) -> Option<String> {
        let mut sql = self.table(&tables.relation, relations)?;
        for join in &tables.joins {
            use JoinOperator::*;
            let (verb, constraint) = match &join.join_operator {
                Join(on) | Inner(on) | CrossJoin(on) => ("JOIN", on),
                // ClickHouse fills the missing side with defaults, and not with nulls.
                _ if self.crosses(Family::ClickHouse) => return None,
                Left(on) | LeftOuter(on) => ("LEFT JOIN", on),
                Right(on) | RightOuter(on) => ("RIGHT JOIN", on),
                _ => return None,
            };
            let table = self.table(&join.relation, relations)?;
            sql += &match constraint {
                JoinConstraint::On(condition) => {
                    format!(" {verb} {table} ON {}", self.predicate(condition)?)
                }
                JoinConstraint::None if verb == "JOIN" => format!(" CROSS JOIN {table}"),
                _ => return None,
            };
        }
        Some(sql)
    }

    /// Brings it into scope.
    fn table(&self, table: &TableFactor, relations: &Relations) -> Option<String> {
        let (name, alias) = match table {
            TableFactor::NestedJoin { table_with_joins, alias: None } => {
                return Some(format!("({})", self.joined(table_with_joins, relations)?));
            }
            TableFactor::Table {
                name,
                alias,
                args: None,
                version: None,
                sample: None,
                partitions,
                ..
            } if partitions.is_empty() && alias.as_ref().is_none_or(|it| it.columns.is_empty()) => {
                (name.0.iter().map(|part| part.as_ident()).collect::<Option<Vec<_>>>()?, alias)
            }
            _ => return None,
        };
        let is_it = |table: &Table| match (&name[..], &table.schema) {
            ([own], None) => self.is_named(own, &table.name),
            ([schema, own], Some(known)) => {
                self.is_named(schema, known) && self.is_named(own, &table.name)
            }
            _ => false,
        };
        let mut found = relations.iter().filter(|(table, _)| is_it(table));
        let (source, (target, columns)) = found.next().filter(|_| found.next().is_none())?;
        let alias = alias.as_ref().map_or(&source.name, |alias| &alias.name.value);
        self.scope.borrow_mut().push((alias.clone(), columns.clone()));
        Some(format!("{} {}", sql_name(target, self.quote), quoted(alias, self.quote)))
    }
}

fn names_of(expr: &Expr) -> Option<&[Ident]> {
    match expr {
        Expr::Identifier(name) => Some(std::slice::from_ref(name)),
        Expr::CompoundIdentifier(names) => Some(names),
        _ => None,
    }
}
