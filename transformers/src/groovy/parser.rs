//! Parses tokens into statements.

use super::ast::{Node, Statement, Syntax};
use super::lexer::{Part, Token};
use super::source::{At, Translated, refuse};

const DEEPEST: usize = 200;

/// From the loosest to the tightest.
const OPERATORS: [&[&str]; 7] = [
    &["||"],
    &["&&"],
    &["==", "!=", "==~"],
    &["<", "<=", ">", ">=", "in", "instanceof", "as"],
    &["..", "..<"],
    &["+", "-"],
    &["*", "/", "%"],
];
const UNTRANSLATED: [&str; 8] =
    ["try", "switch", "throw", "import", "class", "do", "assert", "static"];
const PRIMITIVES: [&str; 7] = ["def", "int", "long", "double", "boolean", "float", "short"];

pub(super) fn parse(tokens: &[(Token, At)]) -> Translated<Vec<Statement>> {
    let mut parser = Parser { tokens, next: 0, depth: 0 };
    let statements = parser.statements()?;
    parser.expect_end()?;
    Ok(statements)
}

struct Parser<'a> {
    tokens: &'a [(Token, At)],
    next: usize,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn statements(&mut self) -> Translated<Vec<Statement>> {
        let mut statements = Vec::new();
        loop {
            while self.skip_newlines() || self.eat(";") {}
            if self.is("}") || *self.peek(0) == Token::End {
                return Ok(statements);
            }
            let statement = self.statement()?;
            let follows_block = self.tokens[self.next - 1].0 == Token::Symbol("}");
            if !follows_block
                && !self.at_end_of_statement()
                && !matches!(statement, Statement::If { .. })
            {
                return refuse(self.at(), "expected the end of the statement");
            }
            statements.push(statement);
        }
    }

    fn statement(&mut self) -> Translated<Statement> {
        self.skip_newlines();
        self.nested(|parser| {
            let at = parser.at();
            match parser.text(0) {
                word if UNTRANSLATED.contains(&word) => {
                    refuse(at, format!("`{word}` is not translated"))
                }
                "{" => parser.enclosed("{", "}", Self::statements).map(Statement::Block),
                _ if parser.eat("if") => parser.conditional(),
                _ if parser.eat("for") => parser.for_loop(),
                _ if parser.eat("while") => {
                    let condition = parser.enclosed("(", ")", Self::expression)?;
                    Ok(Statement::Loop {
                        condition,
                        update: nothing(),
                        body: Box::new(parser.statement()?),
                    })
                }
                _ if parser.eat("break") => Ok(Statement::Break(at)),
                _ if parser.eat("continue") => Ok(Statement::Continue(at)),
                _ if parser.eat("return") => {
                    let value = (!parser.at_end_of_statement()).then(|| parser.expression());
                    Ok(Statement::Return(at, value.transpose()?))
                }
                _ => parser.simple_statement(),
            }
        })
    }

    fn conditional(&mut self) -> Translated<Statement> {
        let condition = self.enclosed("(", ")", Self::expression)?;
        let (then, end) = (Box::new(self.statement()?), self.next);
        while self.skip_newlines() || self.eat(";") {}
        if self.eat("else") {
            return Ok(Statement::If { condition, then, otherwise: Box::new(self.statement()?) });
        }
        self.next = end;
        Ok(Statement::If { condition, then, otherwise: nothing() })
    }

    fn for_loop(&mut self) -> Translated<Statement> {
        self.expect("(")?;
        if let Some(ahead) =
            [1, 2].into_iter().find(|ahead| ["in", ":"].contains(&self.text(*ahead)))
        {
            self.next += ahead - 1;
            let name = self.name()?;
            self.next += 1;
            let items = self.expression()?;
            self.expect(")")?;
            return Ok(Statement::ForIn { name, items, body: Box::new(self.statement()?) });
        }
        let start = if self.is(";") { *nothing() } else { self.simple_statement()? };
        let condition = self.enclosed(";", ";", Self::expression)?;
        let update = if self.is(")") { nothing() } else { Box::new(self.simple_statement()?) };
        self.expect(")")?;
        Ok(Statement::Block(vec![
            start,
            Statement::Loop { condition, update, body: Box::new(self.statement()?) },
        ]))
    }

    /// A declaration, an assignment or an expression.
    fn simple_statement(&mut self) -> Translated<Statement> {
        let (at, is_final) = (self.at(), self.eat("final"));
        let is_word = |parser: &Self, ahead| matches!(parser.peek(ahead), Token::Word(_));
        let brackets = if self.text(1) == "[" && self.text(2) == "]" { 2 } else { 0 };
        let has_class = is_class(self.text(0))
            && is_word(self, 1 + brackets)
            && !OPERATORS[3].contains(&self.text(1));
        if has_class || is_final {
            let class = if has_class { self.name()? } else { "def".to_owned() };
            self.next += brackets;
            let (name, class) = (self.name()?, if brackets > 0 { "def".to_owned() } else { class });
            let value = self.eat("=").then(|| self.expression()).transpose()?;
            return Ok(Statement::Declare { at, class, name, value });
        }
        let Some(sign) = ["=", "+=", "-=", "*=", "/=", "++", "--"]
            .into_iter()
            .find(|sign| self.is(sign) || (is_word(self, 0) && self.text(1) == *sign))
        else {
            return self.expression().map(Statement::Evaluate);
        };
        let (_, name, _) = (self.eat(sign), self.name()?, self.eat(sign));
        let value = if ["++", "--"].contains(&sign) {
            Node { at, syntax: Syntax::Number("1".to_owned()) }
        } else {
            self.expression()?
        };
        Ok(Statement::Assign { at, name, operator: (sign != "=").then(|| &sign[..1]), value })
    }

    fn expression(&mut self) -> Translated<Node> {
        self.nested(|parser| {
            let left = parser.binary(0)?;
            let at = parser.at();
            let syntax = if parser.eat("?:") {
                Syntax::Binary("?:", Box::new(left), Box::new(parser.expression()?))
            } else if parser.is("?") {
                let then = parser.enclosed("?", ":", Self::expression)?;
                Syntax::Ternary(Box::new(left), Box::new(then), Box::new(parser.expression()?))
            } else {
                return Ok(left);
            };
            Ok(Node { at, syntax })
        })
    }

    fn binary(&mut self, level: usize) -> Translated<Node> {
        let Some(operators) = OPERATORS.get(level) else { return self.unary() };
        let (mut left, depth) = (self.binary(level + 1)?, self.depth);
        while let (at, Some(operator)) =
            (self.at(), operators.iter().find(|operator| self.eat(operator)))
        {
            self.deepen()?;
            let syntax = match *operator {
                "instanceof" => Syntax::InstanceOf(Box::new(left), self.class()?),
                "as" => Syntax::Cast(Box::new(left), self.class()?),
                _ => Syntax::Binary(operator, Box::new(left), Box::new(self.binary(level + 1)?)),
            };
            left = Node { at, syntax };
        }
        self.depth = depth;
        Ok(left)
    }

    fn unary(&mut self) -> Translated<Node> {
        self.skip_newlines();
        let at = self.at();
        if let Some(sign) = ["!", "-"].into_iter().find(|sign| self.eat(sign)) {
            return Ok(Node {
                at,
                syntax: Syntax::Unary(sign, Box::new(self.nested(Self::unary)?)),
            });
        }
        let starts_value = matches!(
            self.peek(3),
            Token::Word(_) | Token::Number(_) | Token::Text(_) | Token::Symbol("(")
        );
        if self.is("(") && is_class(self.text(1)) && self.text(2) == ")" && starts_value {
            let class = self.enclosed("(", ")", Self::name)?;
            return Ok(Node {
                at,
                syntax: Syntax::Cast(Box::new(self.nested(Self::unary)?), class),
            });
        }
        let (mut node, depth) = (self.primary()?, self.depth);
        loop {
            if *self.peek(0) == Token::Newline && [".", "?."].contains(&self.text(1)) {
                self.next += 1;
            }
            let is_safe = self.eat("?.");
            node = if is_safe || self.eat(".") {
                self.skip_newlines();
                let (at, name) = (self.at(), self.name()?);
                Node {
                    at,
                    syntax: Syntax::Member {
                        target: Some(Box::new(node)),
                        name,
                        arguments: self.arguments()?,
                        is_safe,
                    },
                }
            } else if self.is("[") {
                Node {
                    at: self.at(),
                    syntax: Syntax::Index(
                        Box::new(node),
                        Box::new(self.enclosed("[", "]", Self::expression)?),
                    ),
                }
            } else {
                self.depth = depth;
                return Ok(node);
            };
            self.deepen()?;
        }
    }

    fn primary(&mut self) -> Translated<Node> {
        let at = self.at();
        let syntax = match self.peek(0) {
            Token::Symbol("(") => return self.enclosed("(", ")", Self::expression),
            Token::Symbol("[") => Syntax::List(self.enclosed("[", "]", Self::list)?),
            Token::Number(digits) => {
                self.next += 1;
                Syntax::Number(digits.clone())
            }
            Token::Text(parts) => {
                self.next += 1;
                self.template(parts, at)?
            }
            Token::Word(_) if self.eat("new") => Syntax::New {
                class: self.class()?,
                arguments: self.enclosed("(", ")", Self::list)?,
            },
            Token::Word(_) => match (self.name()?, self.is("(")) {
                (name, true) => Syntax::Member {
                    target: None,
                    name,
                    arguments: self.arguments()?,
                    is_safe: false,
                },
                (name, false) => Syntax::Name(name),
            },
            _ => return refuse(at, "expected a value"),
        };
        Ok(Node { at, syntax })
    }

    fn template(&self, parts: &[Part], at: At) -> Translated<Syntax> {
        let node = |part: &Part| match part {
            Part::Literal(text) => Ok(Node { at, syntax: Syntax::Text(text.clone()) }),
            Part::Code(tokens) => {
                let mut inner = Parser { tokens, next: 0, depth: self.depth };
                inner.expression().and_then(|node| inner.expect_end().map(|()| node))
            }
        };
        match parts {
            [Part::Literal(text)] => Ok(Syntax::Text(text.clone())),
            _ => parts.iter().map(node).collect::<Translated<_>>().map(Syntax::Template),
        }
    }

    /// Those in parentheses, and a closure after them or in their place.
    fn arguments(&mut self) -> Translated<Option<Vec<Node>>> {
        let mut arguments =
            self.is("(").then(|| self.enclosed("(", ")", Self::list)).transpose()?;
        if self.is("{") {
            let at = self.at();
            let syntax = self.enclosed("{", "}", |parser| {
                let arrow = (1..6).find(|ahead| parser.text(*ahead) == "->");
                let names = (0..arrow.unwrap_or(0))
                    .filter(|ahead| [",", "->"].contains(&parser.text(ahead + 1)));
                let parameters = names.map(|ahead| parser.text(ahead).to_owned()).collect();
                parser.next += arrow.map_or(0, |arrow| arrow + 1);
                Ok(Syntax::Closure { parameters, body: parser.statements()? })
            })?;
            arguments.get_or_insert_default().push(Node { at, syntax });
        }
        Ok(arguments)
    }

    fn list(&mut self) -> Translated<Vec<Node>> {
        let mut items = Vec::new();
        while !self.is(")") && !self.is("]") && (items.is_empty() || self.eat(",")) {
            items.push(self.expression()?);
            self.skip_newlines();
        }
        Ok(items)
    }

    /// The last part of a name such as `java.util.Date`, unless the rest makes it another class.
    fn class(&mut self) -> Translated<String> {
        let mut name = self.name()?;
        while self.eat(".") {
            name = if name == "sql" { format!("sql.{}", self.name()?) } else { self.name()? };
        }
        Ok(name)
    }

    fn enclosed<T>(
        &mut self,
        open: &str,
        close: &str,
        inner: impl FnOnce(&mut Self) -> Translated<T>,
    ) -> Translated<T> {
        self.expect(open)?;
        self.skip_newlines();
        let value = inner(self)?;
        self.skip_newlines();
        self.expect(close).map(|()| value)
    }

    fn nested<T>(&mut self, inner: impl FnOnce(&mut Self) -> Translated<T>) -> Translated<T> {
        self.deepen()?;
        inner(self).inspect(|_| self.depth -= 1)
    }

    fn deepen(&mut self) -> Translated<()> {
        self.depth += 1;
        if self.depth > DEEPEST {
            refuse(self.at(), format!("the script nests deeper than {DEEPEST} levels"))
        } else {
            Ok(())
        }
    }

    fn name(&mut self) -> Translated<String> {
        let Token::Word(word) = self.peek(0) else { return refuse(self.at(), "expected a name") };
        self.next += 1;
        Ok(word.clone())
    }

    fn at_end_of_statement(&self) -> bool {
        matches!(self.peek(0), Token::Newline | Token::End | Token::Symbol(";" | "}"))
    }

    fn skip_newlines(&mut self) -> bool {
        let start = self.next;
        while *self.peek(0) == Token::Newline {
            self.next += 1;
        }
        self.next > start
    }

    fn expect(&mut self, text: &str) -> Translated<()> {
        if self.eat(text) { Ok(()) } else { refuse(self.at(), format!("expected `{text}`")) }
    }

    fn expect_end(&self) -> Translated<()> {
        if *self.peek(0) == Token::End {
            Ok(())
        } else {
            refuse(self.at(), "this is not expected here")
        }
    }

    fn eat(&mut self, text: &str) -> bool {
        let is_next = self.is(text);
        self.next += usize::from(is_next);
        is_next
    }

    fn is(&self, text: &str) -> bool {
        self.text(0) == text
    }

    /// Of a word or a symbol.
    fn text(&self, ahead: usize) -> &'a str {
        match self.peek(ahead) {
            Token::Word(word) => word,
            Token::Symbol(symbol) => symbol,
            _ => "",
        }
    }

    fn peek(&self, ahead: usize) -> &'a Token {
        self.tokens.get(self.next + ahead).map_or(&Token::End, |(token, _)| token)
    }

    fn at(&self) -> At {
        self.tokens.get(self.next).or(self.tokens.last()).map_or(0, |(_, at)| *at)
    }
}

fn is_class(word: &str) -> bool {
    PRIMITIVES.contains(&word) || word.starts_with(|c: char| c.is_ascii_uppercase())
}

fn nothing() -> Box<Statement> {
    Box::new(Statement::Block(Vec::new()))
}
