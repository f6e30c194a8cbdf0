//! Evaluates the tree of a parsed expression, and dispatches its calls.

use super::arguments::Arguments;
use super::fault::{YaqlResult, mismatch};
use super::machine::Machine;
use super::syntax::{Call, Form, Node};
use super::value::{Scope, Value};
use super::{cost, library};

impl<'a> Machine<'a> {
    pub(super) fn evaluate(&mut self, node: &'a Node, scope: &Scope<'a>) -> YaqlResult<Value<'a>> {
        Ok(match node {
            Node::Null => Value::Null,
            Node::Bool(flag) => Value::Bool(*flag),
            Node::Integer(number) => Value::Integer(*number),
            Node::Float(number) => Value::Float(*number),
            Node::Text(text) | Node::Word(text) => Value::Text(text.clone()),
            Node::Positional(_) | Node::Named(_) => scope.variable(node, self)?,
            Node::Call(call) => (self.nested(cost::CALL_DEPTH, |machine| machine.run(call, scope)))
                .map_err(|fault| fault.at(call.offset, library::known_name(&call.name)))?,
        })
    }

    fn run(&mut self, call: &'a Call, scope: &Scope<'a>) -> YaqlResult<Value<'a>> {
        let mut arguments = Arguments::written(call, scope);
        if call.passes_null && arguments.receiver(self)?.is_null() {
            return Ok(Value::Null);
        }
        self.call(&call.name, call.form, &mut arguments)
    }

    /// Calls a defined function, or else the first overload in the library that takes the
    /// arguments.
    pub(super) fn call(
        &mut self,
        name: &str,
        form: Form,
        arguments: &mut Arguments<'a>,
    ) -> YaqlResult<Value<'a>> {
        self.spend(name.len() + (1 + arguments.len()) * cost::CALL)?;
        if self.has_definitions && form == Form::Function {
            self.spend(cost::OBJECT + name.len() * 4)?;
            if let Some((body, scope)) = arguments.scope.function(name) {
                let bindings = arguments.bindings(self)?;
                let scope = scope.with(bindings, self)?;
                return self.evaluate(body, &scope);
            }
        }
        for overload in library::overloads(name, form)? {
            arguments.rewind();
            if let Some(result) = (overload.run)(self, arguments)? {
                return Ok(result);
            }
        }
        mismatch()
    }
}
