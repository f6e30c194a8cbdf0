//! HOT's functions. A map with one key that the template's version knows is a call.

use std::collections::BTreeSet;
use std::ops::RangeBounds;

use serde_json::Value;

use crate::stack::template::declare::ExprNode;
use crate::stack::template::error::malformed;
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

/// Stands for a map that is no call, whatever its keys. Its argument is a list of `[key, value]`.
pub(crate) const PLAIN_MAP: &str = "orchstate::map";

/// Whether a map with this one key is read as a call, in the newest version.
pub(crate) fn is_function(name: &str, in_condition: bool) -> bool {
    let dialect = Dialect {
        has_if: true,
        ref_targets: None,
    };
    match in_condition {
        _ if name == PLAIN_MAP => true,
        true => condition_call(name, Value::Null).is_ok(),
        false => dialect.call(name, Value::Null).is_ok(),
    }
}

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

    fn value(&self, value: Value) -> ExprNode {
        read(value, &|value| self.value(value), &|name, argument| {
            self.call(name, argument)
        })
    }

    fn call(&self, name: &str, argument: Value) -> Result<ExprNode, Value> {
        let value = |value| self.value(value);
        Ok(match name {
            "get_param" => parameter(argument, value),
            "get_resource" => ExprNode::Resource(Box::new(value(argument))),
            "get_attr" => match list(argument, 1..) {
                Some(items) => ExprNode::Attribute(items.map(value).collect()),
                None => malformed("`get_attr`", "given [resource, attribute, path...]").into(),
            },
            "if" if self.has_if => match list(argument, 2..=3) {
                Some(mut items) => {
                    let condition = items.next().map(test);
                    ExprNode::If(condition.into_iter().chain(items.map(value)).collect())
                }
                None => malformed("`if`", "given [condition, if true, if false]").into(),
            },
            "Ref" => match (&self.ref_targets, argument.as_str()) {
                (None, _) => TemplateFault::RemovedRef.into(),
                (Some(resources), Some(name)) if resources.contains(name) => {
                    ExprNode::Resource(Box::new(ExprNode::Data(argument)))
                }
                (Some(_), _) => ExprNode::Parameter(vec![value(argument)]),
            },
            _ => return Err(argument),
        })
    }
}

/// Reads a place where a condition is expected, so that a string is a condition's name.
fn test(value: Value) -> ExprNode {
    match value {
        Value::String(name) => ExprNode::Named(name),
        value => operand(value),
    }
}

fn operand(value: Value) -> ExprNode {
    read(value, &operand, &condition_call)
}

fn condition_call(name: &str, argument: Value) -> Result<ExprNode, Value> {
    let two = |argument| Some(list(argument, 2..=2)?.map(operand).collect());
    let several = |argument| Some(list(argument, 2..)?.map(test).collect());
    let (values, conditions) = ("given two values", "given two or more conditions");
    let node = match name {
        "get_param" => Ok(parameter(argument, operand)),
        "not" => Ok(ExprNode::Not(Box::new(test(argument)))),
        "equals" => (two(argument).map(ExprNode::Equals)).ok_or(malformed("`equals`", values)),
        "contains" => {
            (two(argument).map(ExprNode::Contains)).ok_or(malformed("`contains`", values))
        }
        "and" => (several(argument).map(ExprNode::All)).ok_or(malformed("`and`", conditions)),
        "or" => (several(argument).map(ExprNode::Any)).ok_or(malformed("`or`", conditions)),
        _ if NOT_IN_CONDITIONS.contains(&name) || name.starts_with("Fn::") => {
            let function = name.into();
            Err(TemplateFault::FunctionInCondition { function })
        }
        _ => return Err(argument),
    };
    Ok(node.unwrap_or_else(ExprNode::from))
}

/// Reads one level of a value. `call` hands the argument back if it knows no such function.
fn read(
    value: Value,
    inner: &dyn Fn(Value) -> ExprNode,
    call: &dyn Fn(&str, Value) -> Result<ExprNode, Value>,
) -> ExprNode {
    match value {
        Value::Array(items) => ExprNode::List(items.into_iter().map(inner).collect()),
        Value::Object(entries) => {
            let may_be_call = entries.len() == 1;
            let mut nodes = Vec::with_capacity(entries.len());
            for (key, mut value) in entries {
                if may_be_call && key == PLAIN_MAP {
                    return plain_map(value, inner);
                }
                if may_be_call {
                    match call(&key, value) {
                        Ok(node) => return node,
                        Err(data) => value = data,
                    }
                }
                nodes.push((key, inner(value)));
            }
            ExprNode::Map(nodes.into_iter().collect())
        }
        scalar => ExprNode::Data(scalar),
    }
}

fn plain_map(pairs: Value, inner: &dyn Fn(Value) -> ExprNode) -> ExprNode {
    let entry = |pair| {
        let mut pair = list(pair, 2..=2)?;
        Some((pair.next()?.as_str()?.to_owned(), inner(pair.next()?)))
    };
    let entries = list(pairs, ..).and_then(|pairs| pairs.map(entry).collect());
    let refused = || malformed("`orchstate::map`", "given a list of [key, value]").into();
    entries.map_or_else(refused, ExprNode::Map)
}

fn parameter(argument: Value, inner: impl Fn(Value) -> ExprNode) -> ExprNode {
    ExprNode::Parameter(match argument {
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
