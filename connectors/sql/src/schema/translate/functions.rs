//! The functions that several families have, under whatever name.

use sqlparser::ast::{
    BinaryOperator, CeilFloorKind, DateTimeField, DuplicateTreatment, Expr, Function, FunctionArg,
    FunctionArgExpr, FunctionArguments, TrimWhereField,
};

use super::term::Term;
use super::{Family, Kind, Translator};

/// How PostgreSQL, MySQL and SQLite spell a call, with `{0}` for its first argument. Empty where
/// there is no way.
type Spellings = [&'static str; 3];

impl Translator<'_> {
    /// A call, also in the syntax that some functions have to themselves.
    pub(super) fn call(&self, expr: &Expr) -> Option<Term> {
        const WHOLE: CeilFloorKind = CeilFloorKind::DateTimeField(DateTimeField::NoDateTime);
        let of = |name: &str, argument: &Expr| self.function(name, vec![self.term(argument)?]);
        match expr {
            Expr::Function(function) => self.named_call(function),
            Expr::Floor { expr, field } if *field == WHOLE => of("floor", expr),
            Expr::Ceil { expr, field } if *field == WHOLE => of("ceil", expr),
            Expr::Extract { field, expr, .. } => of(&field.to_string().to_lowercase(), expr),
            Expr::Trim { expr, trim_where, trim_what: None, trim_characters: None } => {
                match trim_where {
                    Some(TrimWhereField::Leading) => of("ltrim", expr),
                    Some(TrimWhereField::Trailing) => of("rtrim", expr),
                    _ => of("trim", expr),
                }
            }
            Expr::Substring { expr, substring_from: Some(start), substring_for, .. } => {
                let arguments = [expr, start].into_iter().chain(substring_for);
                self.function("substr", self.terms(arguments.map(Box::as_ref))?)
            }
            Expr::AtTimeZone { timestamp, time_zone } => {
                self.function("timezone", self.terms([&**time_zone, timestamp])?)
            }
            _ => None,
        }
    }

    fn named_call(&self, function: &Function) -> Option<Term> {
        let Function { name, args, over: None, filter: None, within_group, .. } = function else {
            return None;
        };
        let [name] = &name.0[..] else { return None };
        let name = name.as_ident().filter(|_| within_group.is_empty())?.value.to_lowercase();
        let list = match args {
            FunctionArguments::None => return self.function(&name, Vec::new()),
            FunctionArguments::List(list) if list.clauses.is_empty() => list,
            _ => return None,
        };
        let term = |argument: &FunctionArg| match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => self.term(expr),
            FunctionArg::Unnamed(FunctionArgExpr::Wildcard) => Some(Term::new("*", Kind::Other)),
            _ => None,
        };
        let terms: Vec<Term> = list.args.iter().map(term).collect::<Option<_>>()?;
        let is_distinct = list.duplicate_treatment == Some(DuplicateTreatment::Distinct);
        match (name.as_str(), &terms[..]) {
            ("count" | "sum" | "avg" | "min" | "max", [only]) if self.is_in_query.get() => {
                self.aggregate(&name, only.clone(), is_distinct)
            }
            _ => self.function(&name, terms),
        }
    }

    fn aggregate(&self, name: &str, term: Term, is_distinct: bool) -> Option<Term> {
        let (term, kind) = match name {
            // Of no rows, ClickHouse gives zero and not null.
            "sum" | "avg" | "min" | "max" if self.crosses(Family::ClickHouse) => return None,
            // SQL Server cuts the mean of whole numbers.
            "avg" if term.kind == Kind::Integer && self.crosses(Family::SqlServer) => return None,
            "count" if is_distinct => (self.folded(term), Kind::Integer),
            "count" => (term, Kind::Integer),
            "min" | "max" if !term.has_common_order() => return None,
            "min" | "max" if term.kind.has_date() || term.kind == Kind::Text => {
                (term.clone(), term.kind)
            }
            "avg" => (self.as_number(term)?, Kind::Decimal),
            _ => self.as_number(term).map(|number| (number.clone(), number.kind))?,
        };
        let distinct = if is_distinct { "DISTINCT " } else { "" };
        Some(Term::new(format!("{}({distinct}{})", name.to_uppercase(), term.sql), kind))
    }

    /// `name` is the source's, in lower case.
    pub(super) fn function(&self, name: &str, terms: Vec<Term>) -> Option<Term> {
        self.of_the_moment(name, &terms)
            .or_else(|| self.of_text(name, &terms))
            .or_else(|| self.of_numbers_and_dates(name, &terms))
            .or_else(|| self.of_any_kind(name, terms))
    }

    fn spelt(&self, spellings: Spellings, terms: &[Term], kind: Kind) -> Option<Term> {
        let template = match self.to {
            Family::Postgres => spellings[0],
            Family::MySql => spellings[1],
            Family::Sqlite => spellings[2],
            // What those three agree on is standard SQL.
            _ if spellings.iter().all(|it| *it == spellings[0]) => spellings[0],
            _ => "",
        };
        let mut pieces = template.split('{');
        let mut sql = pieces.next().filter(|_| !template.is_empty())?.to_owned();
        for piece in pieces {
            let (number, rest) = piece.split_once('}')?;
            sql = sql + &terms.get(number.parse::<usize>().ok()?)?.sql + rest;
        }
        let ignores_case = kind == Kind::Text && terms.iter().any(|term| term.ignores_case);
        Some(Term { ignores_case, ..Term::new(sql, kind) })
    }

    /// The clock, and new UUIDs.
    fn of_the_moment(&self, name: &str, terms: &[Term]) -> Option<Term> {
        const NOW: (Spellings, Kind) = (["CURRENT_TIMESTAMP"; 3], Kind::Instant);
        const TODAY: (Spellings, Kind) = (["CURRENT_DATE"; 3], Kind::Date);
        const NOW_IN_UTC: (Spellings, Kind) =
            (["timezone('UTC', now())", "UTC_TIMESTAMP(6)", "CURRENT_TIMESTAMP"], Kind::Timestamp);
        const TODAY_IN_UTC: (Spellings, Kind) =
            (["CAST(timezone('UTC', now()) AS date)", "UTC_DATE()", "CURRENT_DATE"], Kind::Date);
        const EPOCH: (Spellings, Kind) = (
            [
                "CAST(floor(extract(epoch FROM now())) AS bigint)",
                "UNIX_TIMESTAMP()",
                "CAST(strftime('%s', 'now') AS INTEGER)",
            ],
            Kind::Integer,
        );
        const UUID_IN_SQLITE: &str = "lower(printf('%s-%s-4%.3s-%x%.3s-%s', hex(randomblob(4)), hex(randomblob(2)), \
            hex(randomblob(2)), 8 + (random() & 3), hex(randomblob(2)), hex(randomblob(6))))";
        let texts: Vec<String> =
            terms.iter().map(|it| it.constant.as_ref().unwrap_or(&it.sql).to_lowercase()).collect();
        let texts: Vec<&str> = texts.iter().map(String::as_str).collect();
        let is_sqlite = self.from == Family::Sqlite;
        let (spellings, kind) = match (name, &texts[..]) {
            ("current_timestamp", []) | ("datetime", ["now"]) if is_sqlite => NOW_IN_UTC,
            ("strftime", ["%y-%m-%d %h:%m:%f" | "%y-%m-%d %h:%m:%s", "now"]) => NOW_IN_UTC,
            ("current_date", []) | ("date", ["now"]) if is_sqlite => TODAY_IN_UTC,
            ("datetime", ["now" | "current_timestamp", "localtime"]) => NOW,
            ("now" | "now64" | "current_timestamp" | "localtimestamp", [] | [_]) => NOW,
            ("clock_timestamp" | "statement_timestamp" | "transaction_timestamp", []) => NOW,
            ("sysdate" | "systimestamp" | "getdate" | "sysdatetime" | "sysdatetimeoffset", []) => {
                NOW
            }
            ("current_date", []) if self.from == Family::Oracle => NOW,
            ("curdate" | "current_date" | "today", []) | ("date", ["now", "localtime"]) => TODAY,
            ("utc_timestamp", [] | [_]) | ("getutcdate" | "sysutcdatetime", []) => NOW_IN_UTC,
            ("timezone", ["utc", "current_timestamp"]) => NOW_IN_UTC,
            ("unix_timestamp" | "unixepoch", [])
            | ("unixepoch", ["now"])
            | ("strftime", ["%s", "now"]) => EPOCH,
            ("gen_random_uuid" | "uuid_generate_v4" | "uuid" | "newid" | "generateuuidv4", []) => {
                (["gen_random_uuid()", "UUID()", UUID_IN_SQLITE], Kind::Uuid)
            }
            _ => return None,
        };
        self.is_mutable.set(true);
        match (self.to, kind) {
            (Family::ClickHouse, Kind::Instant) => Some(Term::new("now64(6)", kind)),
            (Family::ClickHouse, Kind::Date) if spellings == TODAY.0 => {
                Some(Term::new("today()", kind))
            }
            (Family::ClickHouse, Kind::Uuid) => Some(Term::new("generateUUIDv4()", kind)),
            (Family::SqlServer, Kind::Instant) => Some(Term::new("SYSDATETIMEOFFSET()", kind)),
            (Family::SqlServer, Kind::Uuid) => Some(Term::new("NEWID()", kind)),
            (Family::Oracle | Family::SqlServer, Kind::Date) => None,
            _ => self.spelt(spellings, &[], kind),
        }
    }

    fn of_text(&self, name: &str, terms: &[Term]) -> Option<Term> {
        const CHARACTERS: Spellings = ["char_length({0})", "CHAR_LENGTH({0})", "length({0})"];
        const BYTES: Spellings = ["octet_length({0})", "LENGTH({0})", "length(CAST({0} AS BLOB))"];
        let (first, rest) = terms.split_first()?;
        match (name, first.kind, rest) {
            ("length" | "octet_length", Kind::Bytes, []) => {
                return self.spelt(BYTES, terms, Kind::Integer);
            }
            ("json_valid", Kind::Json, []) => return Some(self.truth(true)),
            _ => {}
        }
        // Families differ in what a position before the start means.
        let is_count = |term: &Term| {
            term.constant.as_ref().is_some_and(|it| it.parse::<u32>().is_ok_and(|it| it > 0))
        };
        let (spellings, kind) = match (name, rest) {
            // ClickHouse counts bytes, and knows the case of ASCII letters only.
            (
                "lower" | "lcase" | "upper" | "ucase" | "left" | "right" | "substr" | "substring"
                | "md5",
                _,
            ) if self.crosses(Family::ClickHouse) => return None,
            ("lower" | "lcase", []) => (["LOWER({0})"; 3], Kind::Text),
            ("upper" | "ucase", []) => (["UPPER({0})"; 3], Kind::Text),
            ("trim" | "btrim", []) => (["TRIM({0})"; 3], Kind::Text),
            ("ltrim", []) => (["LTRIM({0})"; 3], Kind::Text),
            ("rtrim", []) => (["RTRIM({0})"; 3], Kind::Text),
            ("length", []) if matches!(self.from, Family::MySql | Family::ClickHouse) => {
                (BYTES, Kind::Integer)
            }
            ("len", []) if self.from == Family::SqlServer => (
                ["char_length(rtrim({0}))", "CHAR_LENGTH(RTRIM({0}))", "length(rtrim({0}))"],
                Kind::Integer,
            ),
            ("octet_length", []) => (BYTES, Kind::Integer),
            ("length" | "char_length" | "character_length", []) => (CHARACTERS, Kind::Integer),
            ("md5", []) => (["md5({0})", "MD5({0})", ""], Kind::Text),
            ("replace", [old, new]) if old.is_string() && new.is_string() => {
                (["REPLACE({0}, {1}, {2})"; 3], Kind::Text)
            }
            ("left", [count]) if is_count(count) => {
                (["left({0}, {1})", "LEFT({0}, {1})", "substr({0}, 1, {1})"], Kind::Text)
            }
            ("right", [count]) if is_count(count) => {
                (["right({0}, {1})", "RIGHT({0}, {1})", "substr({0}, -{1})"], Kind::Text)
            }
            ("substr" | "substring", [start]) if is_count(start) => {
                (["substr({0}, {1})", "SUBSTR({0}, {1})", "substr({0}, {1})"], Kind::Text)
            }
            ("substr" | "substring", [start, count]) if is_count(start) && is_count(count) => (
                ["substr({0}, {1}, {2})", "SUBSTR({0}, {1}, {2})", "substr({0}, {1}, {2})"],
                Kind::Text,
            ),
            ("json_valid", []) => (
                [
                    "({0} IS NULL OR CAST({0} AS json) IS NOT NULL)",
                    "JSON_VALID({0})",
                    "({0} IS NULL OR json_valid({0}))",
                ],
                Kind::Boolean,
            ),
            _ => return None,
        };
        let term =
            self.spelt(spellings, &[&[self.as_text(first.clone())?], rest].concat(), kind)?;
        let can_be_empty = kind == Kind::Text && !["lower", "upper"].contains(&name);
        Some(if can_be_empty { self.null_if_empty(term) } else { term })
    }

    fn of_numbers_and_dates(&self, name: &str, terms: &[Term]) -> Option<Term> {
        let (first, rest) = terms.split_first()?;
        let (spellings, kind) = match (name, rest) {
            ("year", []) if first.kind.has_date() => (
                [
                    "CAST(extract(year FROM {0}) AS integer)",
                    "YEAR({0})",
                    "CAST(strftime('%Y', {0}) AS INTEGER)",
                ],
                Kind::Integer,
            ),
            ("month", []) if first.kind.has_date() => (
                [
                    "CAST(extract(month FROM {0}) AS integer)",
                    "MONTH({0})",
                    "CAST(strftime('%m', {0}) AS INTEGER)",
                ],
                Kind::Integer,
            ),
            ("day" | "dayofmonth", []) if first.kind.has_date() => (
                [
                    "CAST(extract(day FROM {0}) AS integer)",
                    "DAY({0})",
                    "CAST(strftime('%d', {0}) AS INTEGER)",
                ],
                Kind::Integer,
            ),
            ("date", []) if first.kind.has_date() => {
                (["CAST({0} AS date)", "DATE({0})", "date({0})"], Kind::Date)
            }
            _ if !first.kind.is_number() => return None,
            ("abs", []) => (["ABS({0})"; 3], first.kind),
            ("floor", []) => (["floor({0})", "FLOOR({0})", ""], first.kind),
            ("ceil" | "ceiling", []) => (["ceil({0})", "CEIL({0})", ""], first.kind),
            ("round", []) => {
                (["round(CAST({0} AS numeric))", "ROUND({0})", "round({0})"], Kind::Decimal)
            }
            ("round", [places]) if places.constant.is_some() && places.kind == Kind::Integer => (
                ["round(CAST({0} AS numeric), {1})", "ROUND({0}, {1})", "round({0}, {1})"],
                Kind::Decimal,
            ),
            ("mod", [divisor]) => {
                return self.arithmetic(first.clone(), &BinaryOperator::Modulo, divisor.clone());
            }
            _ => return None,
        };
        // The day of an instant depends on the session's zone.
        self.is_mutable.set(self.is_mutable.get() || first.kind == Kind::Instant);
        self.spelt(spellings, terms, kind)
    }

    fn of_any_kind(&self, name: &str, mut terms: Vec<Term>) -> Option<Term> {
        match (name, terms.len()) {
            ("coalesce" | "ifnull" | "nvl" | "isnull", 2..) | ("nullif", 2) => {
                let ignores_case = terms.iter().any(|term| term.ignores_case);
                let is_enum = terms.iter().any(|term| term.is_enum);
                let (terms, kind) = self.unified(terms)?;
                let list: Vec<String> =
                    terms.into_iter().map(|it| self.as_value(it)).collect::<Option<_>>()?;
                let name = if name == "nullif" { "NULLIF" } else { "COALESCE" };
                Some(Term {
                    ignores_case,
                    is_enum,
                    ..Term::new(format!("{name}({})", list.join(", ")), kind)
                })
            }
            ("if" | "iif", 3) => {
                let condition = self.as_condition(terms.remove(0))?;
                self.choice(vec![condition], terms)
            }
            ("concat", 1..) if matches!(self.from, Family::MySql | Family::ClickHouse) => {
                self.concatenated(terms)
            }
            // Elsewhere it passes over nulls.
            ("concat", 1..) => {
                let empty = Term::new((self.literal)(""), Kind::Text);
                let or_empty =
                    |term| self.of_any_kind("coalesce", vec![self.as_text(term)?, empty.clone()]);
                let texts = terms.into_iter().map(or_empty).collect::<Option<_>>()?;
                Some(self.null_if_empty(self.concatenated(texts)?))
            }
            ("regexp_like", 2) => self.regex(terms.remove(0), terms.remove(0), false),
            _ => None,
        }
    }
}
