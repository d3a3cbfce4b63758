//! Parses a query, and refuses all but one `SELECT` that maps each row of `input` by itself.

use std::ops::ControlFlow;

use datafusion_sql::sqlparser::ast::{
    Expr, GroupByExpr, Ident, Query, Select, SelectItem, SetExpr, Statement, TableFactor,
    TableWithJoins, Visit, Visitor,
};
use datafusion_sql::sqlparser::dialect::GenericDialect;
use datafusion_sql::sqlparser::parser::Parser;
use datax_arrow_engine::{Error, Result};

pub(super) const TABLE: &str = "input";
/// Starts the alias of a result that the query gives none.
pub(super) const UNNAMED: &str = "unnamed result ";
const LONGEST_QUERY: usize = 64 << 10;
const DEEPEST_EXPRESSION: usize = 200;

/// Separated by spaces.
const AGGREGATES: &str = "count sum avg mean min max median stddev variance var array_agg string_agg group_concat \
    bool_and bool_or first_value last_value approx_distinct collect_list collect_set";

pub(super) fn parse(text: &str) -> Result<Statement> {
    if text.len() > LONGEST_QUERY {
        return Err(Error::new("the query is longer than 64 KiB")
            .help("split it over several transformers"));
    }
    let statements = Parser::parse_sql(&GenericDialect, text).map_err(|error| {
        Error::new(error.to_string().trim_start_matches("sql parser error: ")).help(format!(
            "write one query, such as `SELECT a, upper(b) AS b FROM {TABLE} WHERE c > 0`"
        ))
    })?;
    let Ok([mut statement @ Statement::Query(_)]) = <[Statement; 1]>::try_from(statements) else {
        return Err(refusal("anything but one SELECT"));
    };
    if let ControlFlow::Break(error) = statement.visit(&mut Checker::default()) {
        return Err(error);
    }
    if let Statement::Query(query) = &mut statement
        && let SetExpr::Select(select) = &mut *query.body
    {
        tell_apart(&mut select.projection);
    }
    Ok(statement)
}

/// What stands after `WHERE`.
pub(super) fn condition(statement: &Statement) -> Option<String> {
    let Statement::Query(query) = statement else { return None };
    let SetExpr::Select(select) = &*query.body else { return None };
    select.selection.as_ref().map(ToString::to_string)
}

/// DataFusion would give `a` and `CAST(a AS INT)` one name, and then refuse the query.
fn tell_apart(items: &mut [SelectItem]) {
    for (index, item) in items.iter_mut().enumerate() {
        if let SelectItem::UnnamedExpr(expr) = item
            && !matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_))
        {
            *item = SelectItem::ExprWithAlias {
                expr: expr.clone(),
                alias: Ident::new(format!("{UNNAMED}{index}")),
            };
        }
    }
}

pub(super) fn refusal(what: &str) -> Error {
    Error::new(format!("{what} cannot be used here: a transformer sees each row of `{TABLE}` once, by itself and in no fixed order"))
        .help("do that in the reader's `querySql`, or in the target after the load")
}

#[derive(Default)]
struct Checker {
    queries: usize,
    depth: usize,
}

impl Visitor for Checker {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<Error> {
        self.queries += 1;
        let refused = match &*query.body {
            _ if self.queries > 1 || query.with.is_some() => Some("a subquery"),
            _ if query.order_by.is_some() => Some("ORDER BY"),
            _ if query.limit_clause.is_some() || query.fetch.is_some() => Some("LIMIT"),
            _ if !query.pipe_operators.is_empty() => Some("a pipe operator"),
            SetExpr::Select(select) => {
                return check_select(select).map_or_else(ControlFlow::Break, ControlFlow::Continue);
            }
            SetExpr::SetOperation { .. } => Some("UNION, INTERSECT or EXCEPT"),
            _ => Some("anything but one SELECT"),
        };
        refused.map_or(ControlFlow::Continue(()), |what| ControlFlow::Break(refusal(what)))
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<Error> {
        self.depth += 1;
        if self.depth > DEEPEST_EXPRESSION {
            let error =
                Error::new(format!("an expression nests deeper than {DEEPEST_EXPRESSION} levels"));
            return ControlFlow::Break(error.help("write a long chain of OR as `IN (...)`"));
        }
        let Expr::Function(function) = expr else { return ControlFlow::Continue(()) };
        let name = function.name.to_string().to_lowercase();
        match function.over {
            Some(_) => ControlFlow::Break(refusal(&format!("the window function `{name}`"))),
            None if AGGREGATES.split_whitespace().any(|known| known == name) => {
                ControlFlow::Break(refusal(&format!("the aggregate `{name}`")))
            }
            None => ControlFlow::Continue(()),
        }
    }

    fn post_visit_expr(&mut self, _: &Expr) -> ControlFlow<Error> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }
}

fn check_select(select: &Select) -> Result<()> {
    let is_grouped =
        !matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty());
    match &select.from[..] {
        _ if is_grouped || select.having.is_some() => Err(refusal("GROUP BY, or any aggregate,")),
        _ if select.distinct.is_some() => Err(refusal("DISTINCT")),
        _ if select.top.is_some() => Err(refusal("LIMIT")),
        _ if select.into.is_some() => Err(refusal("SELECT INTO")),
        [TableWithJoins { joins, .. }, more @ ..] if !joins.is_empty() || !more.is_empty() => {
            Err(refusal("a join"))
        }
        [TableWithJoins { relation: TableFactor::Derived { .. }, .. }] => {
            Err(refusal("a subquery"))
        }
        [
            TableWithJoins {
                relation: TableFactor::Table { name, args: None, sample: None, .. },
                ..
            },
        ] if name.to_string().trim_matches(['"', '`']).eq_ignore_ascii_case(TABLE) => Ok(()),
        _ => Err(Error::new(format!("the query does not read `{TABLE}`"))
            .help(format!("the reader's rows are `FROM {TABLE}`"))),
    }
}
