//! How one value is spelt in a file so that it stays one value.

use datax_arrow_engine::{Error, Result};
use memchr::{memchr2, memchr2_iter};

use super::options::{OnDelimiter, Syntax, TextOptions};
use crate::infer::looks_typed;

/// The grammar of the output, over UTF-8.
#[derive(Clone, Debug)]
pub(super) struct Dialect {
    pub delimiter: String,
    pub terminator: String,
    pub null: String,
    pub style: Style,
    pub policy: OnDelimiter,
    /// Whether a value is quoted that would otherwise be inferred as another type than text.
    pub quotes_typed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Style {
    Bare,
    Quoted {
        quote: char,
        backslash: bool,
        always: bool,
        comment: char,
    },
    /// A string literal. MySQL, unlike the standard, gives backslashes a meaning in it.
    Sql {
        is_mysql: bool,
    },
}

/// Why a value would not read back as itself.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(super) enum Hazard {
    Separator,
    LooksNull,
    Nul,
}

impl Dialect {
    pub fn new(options: &TextOptions) -> Result<Self> {
        let config = &options.csv_writer_config;
        let is_csv = options.file_format == Syntax::Csv;
        let separator = |special: &Option<String>, usual: &Option<String>, default: &str| {
            let special = special.as_deref().filter(|_| is_csv);
            special.or(usual.as_deref()).unwrap_or(default).to_owned()
        };
        let mut dialect = Self {
            delimiter: separator(&config.delimiter, &options.field_delimiter, ","),
            terminator: separator(&config.record_delimiter, &options.line_delimiter, "\n"),
            null: options.null_format.clone().unwrap_or_else(|| "null".into()),
            style: Style::Bare,
            quotes_typed: false,
            policy: options.on_delimiter.unwrap_or(OnDelimiter::Reject),
        };
        let backslash = match config.escape_mode {
            None | Some(1) => false,
            Some(2) => true,
            Some(other) => {
                let error = Error::new(format!("no escape mode {other}"));
                let help = "1 doubles a quote, and 2 puts a backslash before it";
                return Err(error.key("csvWriterConfig.escapeMode").help(help));
            }
        };
        match options.file_format {
            Syntax::Text => {}
            Syntax::Csv if config.use_text_qualifier != Some(false) || config.force_qualifier => {
                let quote = config.text_qualifier.unwrap_or('"');
                let (always, comment) = (config.force_qualifier, config.comment.unwrap_or('#'));
                dialect.style = Style::Quoted { quote, backslash, always, comment };
                // Quotes tell empty text from a null, as in PostgreSQL's CSV.
                if dialect.null.is_empty() && options.on_delimiter.is_none() {
                    dialect.policy = OnDelimiter::Escape;
                }
            }
            Syntax::Csv if backslash => dialect.policy = OnDelimiter::Escape,
            Syntax::Csv => {}
            Syntax::Orc | Syntax::Parquet => {
                let error = Error::new("this writer writes only text").key("fileFormat");
                return Err(error.help("use `orcwriter` or `parquetwriter`"));
            }
            Syntax::Sql => {
                dialect.style =
                    Style::Sql { is_mysql: options.quote_char.as_deref() != Some("\"") };
                (dialect.delimiter, dialect.null) = (",".into(), "NULL".into());
            }
        }
        dialect.check().map(|()| dialect)
    }

    fn check(&self) -> Result<()> {
        let escapes = self.style == Style::Bare && self.policy == OnDelimiter::Escape;
        for (key, text) in
            [("fieldDelimiter", &self.delimiter), ("lineDelimiter", &self.terminator)]
        {
            let cause = match self.style {
                _ if text.is_empty() => "is empty",
                _ if key == "fieldDelimiter" && *text == self.terminator => "also ends a row",
                Style::Quoted { quote, .. } if text.contains(quote) => "holds the quote",
                _ if escapes
                    && text.starts_with(|c: char| c == '\\' || c.is_ascii_alphanumeric()) =>
                {
                    "cannot be escaped with a backslash"
                }
                _ => continue,
            };
            let error = Error::new(format!("the delimiter {text:?} {cause}"));
            return Err(error.key(key).help("choose another, or leave it out"));
        }
        Ok(())
    }

    /// Whether even a plain value is spelt differently from its text.
    pub fn changes_every_value(&self) -> bool {
        matches!(self.style, Style::Sql { .. } | Style::Quoted { always: true, .. })
    }

    /// A value with none of these bytes needs no care, but for how it starts and ends.
    pub fn special_bytes(&self) -> Vec<u8> {
        let mut bytes =
            vec![self.delimiter.as_bytes()[0], self.terminator.as_bytes()[0], b'\r', b'\n'];
        if let Style::Quoted { quote, .. } = self.style {
            bytes.push(quote.encode_utf8(&mut [0; 4]).as_bytes()[0]);
        }
        if self.policy == OnDelimiter::Escape
            || matches!(self.style, Style::Quoted { backslash: true, .. })
        {
            bytes.push(b'\\');
        }
        bytes.sort_unstable();
        bytes.dedup();
        bytes
    }

    /// Whether `value` has to be quoted when it starts a row, lest the row be skipped.
    pub fn is_bad_start(&self, value: &str) -> bool {
        matches!(self.style, Style::Quoted { comment, .. }
            if value.is_empty() || value.starts_with([comment, '\u{FEFF}']))
    }

    /// Appends a null.
    pub fn push_null(&self, is_first: bool, out: &mut String) {
        match self.style {
            Style::Quoted { quote, backslash, always, .. }
                if (always && self.policy != OnDelimiter::Escape)
                    || (is_first && self.is_bad_start(&self.null))
                    || self.holds_separator(&self.null) =>
            {
                push_quoted(&self.null, quote, backslash, out);
            }
            _ => out.push_str(&self.null),
        }
    }

    /// Appends `value`, and tells if it will not read back as itself.
    pub fn push(&self, value: &str, is_first: bool, out: &mut String) -> Option<Hazard> {
        let looks_null = value == self.null;
        let escapes = self.policy == OnDelimiter::Escape;
        match self.style {
            Style::Sql { is_mysql } => push_literal(value, is_mysql, out),
            Style::Quoted { quote, backslash, always, .. } => {
                let needs_quotes = always
                    || (self.quotes_typed && looks_typed(value.as_bytes()))
                    || value.starts_with([' ', '\t'])
                    || value.ends_with([' ', '\t'])
                    || to_escape(value, quote, backslash).next().is_some()
                    || memchr2(b'\r', b'\n', value.as_bytes()).is_some()
                    || self.holds_separator(value)
                    || (is_first && self.is_bad_start(value))
                    || (looks_null && escapes);
                match needs_quotes {
                    true => push_quoted(value, quote, backslash, out),
                    false => out.push_str(value),
                }
                (looks_null && !escapes).then_some(Hazard::LooksNull)
            }
            Style::Bare if escapes => {
                let start = out.len();
                self.push_escaped(value, out);
                (out[start..] == self.null).then_some(Hazard::LooksNull)
            }
            Style::Bare if self.holds_separator(value) => {
                match self.policy {
                    OnDelimiter::Replace => self.push_replaced(value, out),
                    _ => out.push_str(value),
                }
                Some(Hazard::Separator)
            }
            Style::Bare => {
                out.push_str(value);
                looks_null.then_some(Hazard::LooksNull)
            }
        }
    }

    fn holds_separator(&self, value: &str) -> bool {
        let heads = [self.delimiter.as_bytes()[0], self.terminator.as_bytes()[0], b'\r', b'\n'];
        let mut bytes = value.bytes().enumerate();
        bytes.any(|(at, byte)| {
            heads.contains(&byte) && self.separator_starting(&value[at..]).is_some()
        })
    }

    /// The length of what a reader would take for a separator at the start of the `rest` of a
    /// value. Part of one counts if the real one completes it, as with `a|` before `||`.
    fn separator_starting(&self, rest: &str) -> Option<usize> {
        let separators = [&self.delimiter, &self.terminator];
        let whole = separators.into_iter().find(|separator| {
            rest.starts_with(*separator)
                || separator
                    .strip_prefix(rest)
                    .is_some_and(|missing| separators.iter().any(|next| next.starts_with(missing)))
        });
        // Another terminator is chosen precisely so that values can hold line breaks.
        let breaks_line = rest.starts_with(['\r', '\n']) && self.terminator.ends_with(['\r', '\n']);
        whole.map(|separator| separator.len().min(rest.len())).or(breaks_line.then_some(1))
    }

    fn push_escaped(&self, value: &str, out: &mut String) {
        for character in value.chars() {
            match character {
                '\n' => out.push_str("\\n"),
                '\r' => out.push_str("\\r"),
                c if c == '\\'
                    || self.delimiter.starts_with(c)
                    || self.terminator.starts_with(c) =>
                {
                    out.extend(['\\', c]);
                }
                c => out.push(c),
            }
        }
    }

    fn push_replaced(&self, mut value: &str, out: &mut String) {
        let filler = if self.delimiter.contains(' ') { '_' } else { ' ' };
        while let Some(character) = value.chars().next() {
            let separator = self.separator_starting(value);
            out.push(if separator.is_some() { filler } else { character });
            value = &value[separator.unwrap_or(character.len_utf8())..];
        }
    }
}

/// Where the quotes are, and the backslashes if those escape.
fn to_escape(value: &str, quote: char, backslash: bool) -> impl Iterator<Item = usize> {
    let head = quote.encode_utf8(&mut [0; 4]).as_bytes()[0];
    let found = memchr2_iter(head, if backslash { b'\\' } else { head }, value.as_bytes());
    found.filter(move |at| value.as_bytes()[*at].is_ascii() || value[*at..].starts_with(quote))
}

pub(super) fn push_quoted(value: &str, quote: char, backslash: bool, out: &mut String) {
    out.push(quote);
    let mut written = 0;
    for at in to_escape(value, quote, backslash) {
        out.push_str(&value[written..at]);
        out.push(if backslash { '\\' } else { quote });
        written = at;
    }
    out.push_str(&value[written..]);
    out.push(quote);
}

fn push_literal(value: &str, is_mysql: bool, out: &mut String) -> Option<Hazard> {
    if !is_mysql {
        push_quoted(value, '\'', false, out);
        return value.contains('\0').then_some(Hazard::Nul);
    }
    out.push('\'');
    for character in value.chars() {
        match character {
            '\'' => out.push_str("''"),
            '\\' => out.push_str("\\\\"),
            // The `mysql` client refuses NUL, and drops a CR that comes before a line feed.
            '\0' => out.push_str("\\0"),
            '\r' => out.push_str("\\r"),
            other => out.push(other),
        }
    }
    out.push('\'');
    None
}
