//! The part of Groovy that can be parsed.

use super::source::At;

#[derive(Debug)]
pub(super) struct Node {
    pub at: At,
    pub syntax: Syntax,
}

#[derive(Debug)]
pub(super) enum Syntax {
    Name(String),
    Number(String),
    Text(String),
    /// The parts of a string with `${...}`.
    Template(Vec<Node>),
    List(Vec<Node>),
    Closure {
        parameters: Vec<String>,
        body: Vec<Statement>,
    },
    New {
        class: String,
        arguments: Vec<Node>,
    },
    /// A property has no `arguments`, and a function no `target`.
    Member {
        target: Option<Box<Node>>,
        name: String,
        arguments: Option<Vec<Node>>,
        is_safe: bool,
    },
    Index(Box<Node>, Box<Node>),
    Unary(&'static str, Box<Node>),
    Binary(&'static str, Box<Node>, Box<Node>),
    Ternary(Box<Node>, Box<Node>, Box<Node>),
    InstanceOf(Box<Node>, String),
    Cast(Box<Node>, String),
}

#[derive(Debug)]
pub(super) enum Statement {
    Declare {
        at: At,
        class: String,
        name: String,
        value: Option<Node>,
    },
    /// `operator` is the sign of `+=` and the like.
    Assign {
        at: At,
        name: String,
        operator: Option<&'static str>,
        value: Node,
    },
    Evaluate(Node),
    Block(Vec<Statement>),
    If {
        condition: Node,
        then: Box<Statement>,
        otherwise: Box<Statement>,
    },
    /// `while`, and the rest of a `for` after its start.
    Loop {
        condition: Node,
        update: Box<Statement>,
        body: Box<Statement>,
    },
    ForIn {
        name: String,
        items: Node,
        body: Box<Statement>,
    },
    Return(At, Option<Node>),
    Break(At),
    Continue(At),
}
