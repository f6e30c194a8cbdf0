//! Reads HOT's functions. A map is a call if its only key is a function of the template's version.

use std::collections::BTreeSet;
use std::ops::RangeBounds;

use smol_str::SmolStr;

use crate::stack::template::declare::ExprNode;
use crate::stack::template::error::{NOT_FINITE, malformed};
use crate::stack::template::functions::{Call, Function, Version};
use crate::stack::template::{Condition, Expr, TemplateFault};
use crate::text::Parse;
use crate::yaml::Node;

/// Escapes a plain map that would otherwise look like a call. Its argument is a list of
/// `[key, value]`.
pub(crate) const PLAIN_MAP: &str = "orchstate::map";

/// A prefix that makes a function available regardless of the template's version.
pub(crate) const ANY_VERSION: &str = "orchstate::";

/// The rules for reading expressions that depend on the template's version.
pub(crate) struct Dialect {
    pub(crate) version: Version,
    pub(crate) has_if: bool,
    /// The names that `Ref` resolves as resources and not as parameters. `None` in the versions
    /// that lack `Ref`.
    ref_targets: Option<BTreeSet<SmolStr>>,
}

/// The context of an expression, which decides which functions it may use.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ExprContext {
    Value,
    Argument,
    Condition,
}

impl Dialect {
    pub(crate) fn new(
        version: Version,
        has_conditions: bool,
        resources: impl Iterator<Item = SmolStr>,
    ) -> Self {
        Self {
            version,
            // Heat refuses conditions in an older template, but this crate accepts them, and so
            // must accept `if` there too.
            has_if: version >= Version::NEWTON || has_conditions,
            ref_targets: (version == Version::FIRST).then(|| resources.collect()),
        }
    }

    pub(crate) fn expr(&self, node: &Node) -> Expr {
        Expr::new(self.read(node, ExprContext::Value))
    }

    /// Reads properties, metadata or an update policy. The order of their top-level keys is
    /// discarded.
    pub(crate) fn section(&self, node: &Node) -> Expr {
        Expr::new(match self.read(node, ExprContext::Value) {
            ExprNode::Ordered(entries) => ExprNode::Map(entries.into_iter().collect()),
            other => other,
        })
    }

    pub(crate) fn condition(&self, node: &Node) -> Condition {
        Condition(Expr::new(self.read_condition(node)))
    }

    /// Whether a map with this one key is read as a call.
    pub(crate) fn is_function(&self, name: &str, context: ExprContext) -> bool {
        self.call(name, &Node::Null, context).is_some()
    }

    fn read(&self, node: &Node, context: ExprContext) -> ExprNode {
        match node {
            Node::List(items) => {
                ExprNode::List(items.iter().map(|item| self.read(item, context)).collect())
            }
            Node::Map(entries) => {
                if let [(name, argument)] = &entries[..]
                    && let Some(call) = self.call(name, argument, context)
                {
                    return call;
                }
                ExprNode::map(
                    entries
                        .iter()
                        .map(|(key, item)| (key.to_string(), self.read(item, context)))
                        .collect(),
                )
            }
            scalar => match (scalar.to_json(), context) {
                (Some(value), _) => ExprNode::Data(value),
                // JSON cannot express a non-finite number, but a function can use it as text.
                (None, ExprContext::Argument) => ExprNode::Data(scalar.text().as_deref().into()),
                (None, _) => NOT_FINITE.into(),
            },
        }
    }

    fn call(&self, name: &str, argument: &Node, context: ExprContext) -> Option<ExprNode> {
        let read = |node| self.read(node, context);
        Some(match name {
            PLAIN_MAP => self.plain_map(argument, context),
            "get_param" => ExprNode::Parameter(match argument {
                Node::List(items) => items.iter().map(read).collect(),
                name => vec![read(name)],
            }),
            _ if context == ExprContext::Condition => return self.condition_call(name, argument),
            "get_resource" => ExprNode::Resource(Box::new(read(argument))),
            "get_attr" => match list(argument, 1..) {
                Some(items) => ExprNode::Attribute(items.map(read).collect()),
                None => malformed("`get_attr`", "given [resource, attribute, path...]").into(),
            },
            "if" if !self.has_if => return None,
            "if" | "orchstate::if" => match list(argument, 2..=3) {
                Some(mut items) => {
                    let condition = items.next().map(|item| self.read_condition(item));
                    ExprNode::If(condition.into_iter().chain(items.map(read)).collect())
                }
                None => malformed("`if`", "given [condition, if true, if false]").into(),
            },
            "Ref" => match (&self.ref_targets, argument) {
                (None, _) => TemplateFault::RemovedRef.into(),
                (Some(resources), Node::Text(name)) if resources.contains(name) => {
                    ExprNode::Resource(Box::new(read(argument)))
                }
                (Some(_), _) => ExprNode::Parameter(vec![read(argument)]),
            },
            _ => return self.function(name, argument),
        })
    }

    fn function(&self, name: &str, argument: &Node) -> Option<ExprNode> {
        let (argument, version) = (
            || Box::new(self.read(argument, ExprContext::Argument)),
            self.version,
        );
        if let Some(name) = name.strip_prefix(ANY_VERSION) {
            return Some(ExprNode::Call(
                Function::parse(name).ok()?.into(),
                argument(),
            ));
        }
        let is_refused = match Function::parse(name) {
            Ok(function) if function.versions().contains(&version) => {
                return Some(ExprNode::Call(Call::new(function, version), argument()));
            }
            Ok(function) => *function.versions().end() < version,
            Err(_) => name == "Fn::GetAZs",
        };
        is_refused.then(|| ExprNode::Unsupported(name.into(), argument()))
    }

    /// Reads a node where a condition is expected, so a string is the name of a condition.
    fn read_condition(&self, node: &Node) -> ExprNode {
        match node {
            Node::Text(name) => ExprNode::Named(name.to_string()),
            node => self.read(node, ExprContext::Condition),
        }
    }

    fn condition_call(&self, name: &str, argument: &Node) -> Option<ExprNode> {
        let two = || {
            Some(
                list(argument, 2..=2)?
                    .map(|item| self.read(item, ExprContext::Condition))
                    .collect(),
            )
        };
        let several = || {
            Some(
                list(argument, 2..)?
                    .map(|item| self.read_condition(item))
                    .collect(),
            )
        };
        let (values, conditions) = ("given two values", "given two or more conditions");
        let node = match name {
            "not" => Ok(ExprNode::Not(Box::new(self.read_condition(argument)))),
            "equals" => (two().map(ExprNode::Equals)).ok_or(malformed("`equals`", values)),
            "contains" => (two().map(ExprNode::Contains)).ok_or(malformed("`contains`", values)),
            "and" => (several().map(ExprNode::All)).ok_or(malformed("`and`", conditions)),
            "or" => (several().map(ExprNode::Any)).ok_or(malformed("`or`", conditions)),
            "yaql" if self.version >= Version::PIKE => Ok(self.query(argument, self.version)),
            "orchstate::yaql" => Ok(self.query(argument, Version::NEWEST)),
            // Refuse these calls. If they were read as data, they would silently compare unequal.
            _ if ["Ref", "get_attr", "get_resource", "if"].contains(&name)
                || name.starts_with("Fn::")
                || Function::parse(name).is_ok() =>
            {
                Err(TemplateFault::FunctionInCondition {
                    function: name.into(),
                })
            }
            _ => return None,
        };
        Some(node.unwrap_or_else(ExprNode::from))
    }

    /// Reads a `yaql` call in a condition. Its data can use only parameters and other queries.
    fn query(&self, argument: &Node, version: Version) -> ExprNode {
        ExprNode::Call(
            Call::new(Function::Yaql, version),
            Box::new(self.read(argument, ExprContext::Condition)),
        )
    }

    fn plain_map(&self, pairs: &Node, context: ExprContext) -> ExprNode {
        let entry = |pair: &Node| match pair.items()? {
            [Node::Text(key), value] => Some((key.to_string(), self.read(value, context))),
            _ => None,
        };
        let entries = list(pairs, ..).and_then(|pairs| pairs.map(entry).collect());
        let refused = || malformed("`orchstate::map`", "given a list of [key, value]").into();
        entries.map_or_else(refused, ExprNode::map)
    }
}

fn list(argument: &Node, length: impl RangeBounds<usize>) -> Option<impl Iterator<Item = &Node>> {
    argument
        .items()
        .filter(|items| length.contains(&items.len()))
        .map(<[_]>::iter)
}
