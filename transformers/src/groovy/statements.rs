//! Follows statements: variables, branches, loops and `return`.

use datafusion_expr::lit;

use super::ast::{Node, Statement, Syntax};
use super::machine::{Exit, Machine, Variable};
use super::source::{At, Placed, Translated, refuse};
use super::value::{Kind, Value, constant_truth};

impl Machine<'_> {
    /// The last expression of a script is its result.
    pub fn script(&mut self, statements: &[Statement]) -> Translated<()> {
        match statements {
            [
                before @ ..,
                Statement::Evaluate(
                    last @ Node { syntax: Syntax::Name(_) | Syntax::Ternary(..), .. },
                ),
            ] => {
                self.run_all(before)?;
                if self.state.is_reached() { self.give_back(Some(last), last.at) } else { Ok(()) }
            }
            _ => self.run_all(statements),
        }
    }

    fn run_all(&mut self, statements: &[Statement]) -> Translated<()> {
        for statement in statements {
            if self.state.is_reached() {
                self.run(statement)?;
            }
        }
        Ok(())
    }

    /// Forgets the variables that `inner` declares.
    fn scoped(&mut self, inner: impl FnOnce(&mut Self) -> Translated<()>) -> Translated<()> {
        let known = self.state.variables.len();
        inner(self).map(|()| self.state.variables.truncate(known))
    }

    fn run(&mut self, statement: &Statement) -> Translated<()> {
        match statement {
            Statement::Declare { at, class, name, value } => {
                let value = match value {
                    Some(node) => self.evaluate(node)?,
                    None if Kind::of_class(class).is_some()
                        && class.starts_with(char::is_lowercase) =>
                    {
                        Value::long(0)
                    }
                    None => Value::Null,
                };
                let value = self.cast(value, class, false, *at)?;
                self.declare(name, class, value);
                Ok(())
            }
            Statement::Assign { at, name, operator, value } => {
                self.assign(name, *operator, value, *at)
            }
            Statement::Evaluate(node) => self.evaluate(node).map(drop),
            Statement::Block(statements) => self.scoped(|machine| machine.run_all(statements)),
            Statement::If { condition, then, otherwise } => {
                let truth = self.test(condition)?;
                let follow = |statement| {
                    move |machine: &mut Self| {
                        machine.scoped(|machine| machine.run(statement)).map(|()| Value::Null)
                    }
                };
                self.branch(truth, condition.at, follow(then), follow(otherwise)).map(drop)
            }
            Statement::Loop { condition, update, body } => {
                self.catching(Exit::Break, condition.at, |machine| {
                    while machine.state.is_reached() && machine.goes_round(condition)? {
                        machine.catching(Exit::Continue, condition.at, |machine| {
                            machine.scoped(|machine| machine.run(body))
                        })?;
                        machine.run_all(std::slice::from_ref(update))?;
                    }
                    Ok(())
                })
            }
            Statement::ForIn { name, items, body } => {
                let list = self.evaluate(items)?;
                let names = std::slice::from_ref(name);
                self.catching(Exit::Break, items.at, |machine| {
                    machine.repeat(
                        list,
                        names,
                        std::slice::from_ref(body),
                        Exit::Continue,
                        items.at,
                    )
                })
            }
            Statement::Return(at, value)
                if self.exits.iter().any(|(exit, _)| *exit == Exit::Closure) =>
            {
                value.iter().try_for_each(|node| self.evaluate(node).map(drop))?;
                self.leave(Exit::Closure, *at)
            }
            Statement::Return(at, value) => self.give_back(value.as_ref(), *at),
            Statement::Break(at) => self.leave(Exit::Break, *at),
            Statement::Continue(at) => self.leave(Exit::Continue, *at),
        }
    }

    fn goes_round(&mut self, condition: &Node) -> Translated<bool> {
        match constant_truth(&self.test(condition)?) {
            Some(truth) => Ok(truth),
            None => refuse(condition.at, "how often this loop runs depends on the row"),
        }
    }

    /// Runs `body` for each item, which gets the first of `names`, and its index the second.
    pub fn repeat(
        &mut self,
        list: Value,
        names: &[String],
        body: &[Statement],
        next: Exit,
        at: At,
    ) -> Translated<()> {
        let Value::List(items) = list else {
            return refuse(
                at,
                format!(
                    "a loop can go over a list that the script spells out, but not over {}",
                    list.describe()
                ),
            );
        };
        for (item, index) in items.into_iter().zip(0..) {
            self.count(at)?;
            self.catching(next, at, |machine| {
                machine.scoped(|machine| {
                    let names =
                        names.iter().map(String::as_str).chain(names.is_empty().then_some("it"));
                    names
                        .zip([item, Value::long(index)])
                        .for_each(|(name, value)| machine.declare(name, "def", value));
                    machine.run_all(body)
                })
            })?;
        }
        Ok(())
    }

    pub fn declare(&mut self, name: &str, class: &str, value: Value) {
        self.state.variables.push(Variable {
            name: name.to_owned(),
            class: class.to_owned(),
            value,
        });
    }

    fn assign(
        &mut self,
        name: &str,
        operator: Option<&'static str>,
        value: &Node,
        at: At,
    ) -> Translated<()> {
        let Some(index) = self.state.variables.iter().rposition(|variable| variable.name == name)
        else {
            return refuse(at, format!("`{name}` is not declared; put `def` before it"));
        };
        let Variable { class, value: old, .. } = self.state.variables[index].clone();
        let mut new = self.evaluate(value)?;
        if let Some(operator) = operator {
            new = self.arithmetic(operator, old, new, at)?;
        }
        self.state.variables[index].value = self.cast(new, &class, false, at)?;
        Ok(())
    }

    /// `return`: a record goes on, and null filters the row out.
    fn give_back(&mut self, value: Option<&Node>, at: At) -> Translated<()> {
        if let Some(Node { syntax: Syntax::Ternary(condition, then, otherwise), .. }) = value {
            let truth = self.test(condition)?;
            let follow = |node: &'_ Node, machine: &mut Self| {
                machine.give_back(Some(node), at).map(|()| Value::Null)
            };
            return self
                .branch(
                    truth,
                    at,
                    |machine| follow(then, machine),
                    |machine| follow(otherwise, machine),
                )
                .map(drop);
        }
        match value.map(|node| self.evaluate(node)).transpose()?.unwrap_or(Value::Null) {
            Value::Null => {
                let here = std::mem::replace(&mut self.state.guard, lit(false));
                self.program.drop_if(here).at(at)
            }
            Value::Record(index) => {
                let (variables, records) =
                    (std::mem::take(&mut self.state.variables), self.state.records.clone());
                self.state.records = vec![records[index].clone()];
                self.leave(Exit::Script, at)?;
                (self.state.variables, self.state.records) = (variables, records);
                Ok(())
            }
            other => {
                refuse(at, format!("a script returns a record or null, not {}", other.describe()))
            }
        }
    }
}
