//! HOT's functions. A map with one key that the template's version knows is a call.

use std::collections::BTreeSet;
use std::ops::RangeBounds;

use serde_json::Value;

use crate::stack::template::error::malformed;
use crate::stack::template::expr::Node;
use crate::stack::template::{Condition, Expr, TemplateFault};

/// Functions that a condition cannot use. Taken for data, they would silently compare unequal.
const NOT_IN_CONDITIONS: &[&str] = &[
    "Ref",
    "digest",
    "filter",
    "get_attr",
    "get_file",
    "get_resource",
    "if",
    "list_concat",
    "list_concat_unique",
    "list_join",
    "make_url",
    "map_merge",
    "map_replace",
    "repeat",
    "resource_facade",
    "str_replace",
    "str_replace_strict",
    "str_replace_vstrict",
    "str_split",
    "yaql",
];

/// What differs between versions.
pub(crate) struct Dialect {
    pub(crate) has_if: bool,
    /// The names that `Ref` takes for resources, in the one version that has it.
    pub(crate) ref_targets: Option<BTreeSet<String>>,
}

impl Dialect {
    pub(crate) fn expr(&self, value: Value) -> Expr {
        Expr::new(self.value(value))
    }

    pub(crate) fn condition(&self, value: Value) -> Condition {
        Condition(Expr::new(test(value)))
    }

    fn value(&self, value: Value) -> Node {
        read(value, &|value| self.value(value), &|name, argument| {
            self.call(name, argument)
        })
    }

    fn call(&self, name: &str, argument: Value) -> Result<Node, Value> {
        let value = |value| self.value(value);
        Ok(match name {
            "get_param" => parameter(argument, value),
            "get_resource" => Node::Resource(Box::new(value(argument))),
            "get_attr" => match list(argument, 1..) {
                Some(items) => Node::Attribute(items.map(value).collect()),
                None => malformed("`get_attr`", "given [resource, attribute, path...]").into(),
            },
            "if" if self.has_if => match list(argument, 2..=3) {
                Some(mut items) => {
                    let condition = items.next().map(test);
                    Node::If(condition.into_iter().chain(items.map(value)).collect())
                }
                None => malformed("`if`", "given [condition, if true, if false]").into(),
            },
            "Ref" => match (&self.ref_targets, argument.as_str()) {
                (None, _) => TemplateFault::RemovedRef.into(),
                (Some(resources), Some(name)) if resources.contains(name) => {
                    Node::Resource(Box::new(Node::Data(argument)))
                }
                (Some(_), _) => Node::Parameter(vec![value(argument)]),
            },
            _ => return Err(argument),
        })
    }
}

/// Reads a place where a condition is expected, so that a string is a condition's name.
fn test(value: Value) -> Node {
    match value {
        Value::String(name) => Node::Named(name),
        value => operand(value),
    }
}

fn operand(value: Value) -> Node {
    read(value, &operand, &condition_call)
}

fn condition_call(name: &str, argument: Value) -> Result<Node, Value> {
    let two = |argument| Some(list(argument, 2..=2)?.map(operand).collect());
    let several = |argument| Some(list(argument, 2..)?.map(test).collect());
    let (values, conditions) = ("given two values", "given two or more conditions");
    let node = match name {
        "get_param" => Ok(parameter(argument, operand)),
        "not" => Ok(Node::Not(Box::new(test(argument)))),
        "equals" => (two(argument).map(Node::Equals)).ok_or(malformed("`equals`", values)),
        "contains" => (two(argument).map(Node::Contains)).ok_or(malformed("`contains`", values)),
        "and" => (several(argument).map(Node::All)).ok_or(malformed("`and`", conditions)),
        "or" => (several(argument).map(Node::Any)).ok_or(malformed("`or`", conditions)),
        _ if NOT_IN_CONDITIONS.contains(&name) || name.starts_with("Fn::") => {
            let function = name.into();
            Err(TemplateFault::FunctionInCondition { function })
        }
        _ => return Err(argument),
    };
    Ok(node.unwrap_or_else(Node::from))
}

/// Reads one level of a value. `call` hands the argument back if it knows no such function.
fn read(
    value: Value,
    inner: &dyn Fn(Value) -> Node,
    call: &dyn Fn(&str, Value) -> Result<Node, Value>,
) -> Node {
    match value {
        Value::Array(items) => Node::List(items.into_iter().map(inner).collect()),
        Value::Object(entries) => {
            let may_be_call = entries.len() == 1;
            let mut nodes = Vec::with_capacity(entries.len());
            for (key, mut value) in entries {
                if may_be_call {
                    match call(&key, value) {
                        Ok(node) => return node,
                        Err(data) => value = data,
                    }
                }
                nodes.push((key, inner(value)));
            }
            Node::Map(nodes.into_iter().collect())
        }
        scalar => Node::Data(scalar),
    }
}

fn parameter(argument: Value, inner: impl Fn(Value) -> Node) -> Node {
    Node::Parameter(match argument {
        Value::Array(items) => items.into_iter().map(inner).collect(),
        name => vec![inner(name)],
    })
}

fn list(argument: Value, length: impl RangeBounds<usize>) -> Option<impl Iterator<Item = Value>> {
    match argument {
        Value::Array(items) if length.contains(&items.len()) => Some(items.into_iter()),
        _ => None,
    }
}
