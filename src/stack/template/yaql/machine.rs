//! Running a parsed expression within a budget.

use std::collections::HashMap;
use std::rc::Rc;

use smol_str::SmolStr;

use super::arguments::Arguments;
use super::fault::{YaqlResult, fail, mismatch};
use super::library;
use super::scope::Scope;
use super::stream::Streams;
use super::syntax::{Call, Form, Node};
use super::value::Value;
use crate::stack::template::footprint::Budget;
use crate::stack::template::regex::{Flags, Regex};

/// The cost of each kind of work, in bytes of the budget. Work that takes only time costs about one
/// byte for every two nanoseconds. Nothing is refunded, so the budget bounds both memory and time.
pub(super) mod cost {
    /// The cost of a call, and of each of its arguments.
    pub(crate) const CALL: usize = 32;
    /// The cost of reading the next item of a collection.
    pub(crate) const PULL: usize = 16;
    /// The cost of a list, a dictionary, a frame or a stream, excluding its contents.
    pub(crate) const OBJECT: usize = 128;
    pub(crate) const ITEM: usize = 32;
    pub(crate) const ENTRY: usize = 96;

    /// The share of the depth limit that a call uses. `PULL_DEPTH` is the share for reading a lazy
    /// collection.
    pub(crate) const CALL_DEPTH: usize = 2;
    pub(crate) const PULL_DEPTH: usize = 1;
}

/// The limit on the machine's recursion. It allows deeper expressions than Python's own limit does.
const MAX_DEPTH: usize = 500;

pub(super) struct Machine<'a> {
    pub(super) budget: Budget,
    pub(super) streams: Streams<'a>,
    /// Whether `def` has run. Until then, no scope need be searched for functions.
    pub(super) has_definitions: bool,
    regexes: HashMap<(SmolStr, Flags), Rc<Regex>>,
    depth: usize,
}

impl<'a> Machine<'a> {
    pub(super) fn new(budget: Budget) -> Self {
        Self {
            budget,
            streams: Streams::default(),
            has_definitions: false,
            regexes: HashMap::new(),
            depth: 0,
        }
    }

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

    /// Runs `work` at a greater depth, or fails at the depth limit. Every recursion of the machine
    /// goes through this function.
    pub(super) fn nested<T>(
        &mut self,
        depth: usize,
        work: impl FnOnce(&mut Self) -> YaqlResult<T>,
    ) -> YaqlResult<T> {
        if self.depth + depth > MAX_DEPTH {
            return fail("its calls or its collections nest too deep");
        }
        self.depth += depth;
        let result = work(self);
        self.depth -= depth;
        result
    }

    pub(super) fn spend(&mut self, bytes: usize) -> YaqlResult<()> {
        Ok(self.budget.spend(bytes)?)
    }

    /// Charges for reading a whole value, as hashing does. A set costs more, because comparing it
    /// builds a hash table.
    pub(super) fn scan(&mut self, value: &Value<'a>) -> YaqlResult<()> {
        let in_set = value
            .as_set()
            .map_or(0, |set| set.len().saturating_mul(4 * cost::PULL));
        self.spend(cost::PULL + in_set + value.extent().bytes / 2)
    }

    pub(super) fn scanned(&mut self, value: Value<'a>) -> YaqlResult<Value<'a>> {
        self.scan(&value).map(|()| value)
    }

    pub(super) fn are_equal(&mut self, left: &Value<'a>, right: &Value<'a>) -> YaqlResult<bool> {
        let bytes = match (left, right) {
            (Value::Text(left), Value::Text(right)) => left.len().min(right.len()) / 16,
            (Value::List(_), Value::List(_)) | (Value::Dict(_), Value::Dict(_)) => {
                (left.extent().bytes / 2).saturating_add(right.extent().bytes / 2)
            }
            _ => 0,
        };
        self.spend(bytes).map(|()| left == right)
    }

    /// Compiles a pattern, or returns it from this evaluation's cache.
    pub(super) fn regex(&mut self, pattern: SmolStr, flags: Flags) -> YaqlResult<Rc<Regex>> {
        let key = (pattern, flags);
        if let Some(regex) = self.regexes.get(&key) {
            return Ok(Rc::clone(regex));
        }
        let regex = Rc::new(Regex::new(&key.0, flags, &mut self.budget)?);
        self.regexes.insert(key, Rc::clone(&regex));
        Ok(regex)
    }
}
