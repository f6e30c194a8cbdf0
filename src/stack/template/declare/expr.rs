//! Values and conditions as a template holds them, before parameters are known.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::Serialize;
use serde_json::Value;

use super::shallow::{depth_of, limit_depth};
use crate::stack::data::MAX_DEPTH;
use crate::stack::template::TemplateFault;
use crate::stack::template::functions::{Call, Function};

/// A value in a template: plain data, a reference, a function, or a list or map of those.
///
/// Any type that converts to a [`serde_json::Value`] also converts to an `Expr`. The result is
/// always data, even if it looks like a HOT function.
///
/// ```
/// use orchstate::{Expr, ResourceSpec, Template};
///
/// let address = Expr::attribute("db", "addresses").at(0);
/// let settings = Expr::map([("host", address), ("port", Expr::from(5432))]);
/// let graph = Template::new()
///     .resource("db", ResourceSpec::new("Server"))
///     .resource("web", ResourceSpec::new("Server").property("database", settings))
///     .graph()?;
/// assert!(graph.resource("web").unwrap().requires().eq(["db"]));
/// # Ok::<(), orchstate::TemplateError>(())
/// ```
#[derive(Clone, PartialEq)]
#[must_use]
pub struct Expr {
    pub(crate) node: ExprNode,
    depth: usize,
}

/// Decides, from parameters alone, whether a resource or an output exists, or which of two
/// values is used.
///
/// ```
/// use orchstate::{Condition, Expr, ParameterSpec, ParameterType, ResourceSpec, Template};
///
/// let graph = Template::new()
///     .parameter("env", ParameterSpec::new(ParameterType::String).default("test"))
///     .condition("live", Condition::equals(Expr::parameter("env"), "production"))
///     .resource("alarm", ResourceSpec::new("Alarm").condition(Condition::named("live")))
///     .resource("mock", ResourceSpec::new("Server").condition(!Condition::named("live")))
///     .graph()?;
/// assert!(graph.resources().map(|resource| resource.name()).eq(["mock"]));
/// # Ok::<(), orchstate::TemplateError>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Condition(pub(crate) Expr);

/// A node of an expression or a condition. Its depth is at most slightly over [`MAX_DEPTH`], so
/// recursion over it is safe.
#[derive(Clone, PartialEq, Serialize)]
pub(crate) enum ExprNode {
    Data(Value),
    List(Vec<ExprNode>),
    Map(BTreeMap<String, ExprNode>),
    /// A map whose keys were not written in sorted order. It serializes sorted, so that reordering
    /// keys does not change a condition's text.
    #[serde(rename = "Map", serialize_with = "sorted")]
    Ordered(Vec<(String, ExprNode)>),
    Call(Call, Box<ExprNode>),
    /// A call of a function that a request refuses. A graph still includes the references in its
    /// argument.
    Unsupported(String, Box<ExprNode>),
    /// A parameter's name, then a path into its value.
    Parameter(Vec<ExprNode>),
    Resource(Box<ExprNode>),
    /// A resource's name, then an attribute's name and a path into its value.
    Attribute(Vec<ExprNode>),
    /// A condition, the value if it is true and, optionally, the value if it is false.
    If(Vec<ExprNode>),
    Named(String),
    Equals(Vec<ExprNode>),
    /// An item, then the list or text to look in.
    Contains(Vec<ExprNode>),
    Not(Box<ExprNode>),
    All(Vec<ExprNode>),
    Any(Vec<ExprNode>),
    /// An error that is reported only if the node is evaluated, because an unchosen branch or a
    /// disabled resource may contain anything.
    Fault(#[serde(skip)] Box<TemplateFault>),
}

impl Expr {
    /// A parameter's value: HOT's `get_param`.
    pub fn parameter(name: impl Into<String>) -> Self {
        Self::from_parts([name.into().into()], ExprNode::Parameter)
    }

    /// A resource's physical id, or its name if it has none: HOT's `get_resource`.
    pub fn resource(name: impl Into<Self>) -> Self {
        let Self { node, depth } = name.into();
        Self::one_level_above(ExprNode::Resource(Box::new(node)), depth)
    }

    /// An attribute that the host reported for a resource: HOT's `get_attr`.
    pub fn attribute(resource: impl Into<Self>, attribute: impl Into<Self>) -> Self {
        Self::from_parts([resource.into(), attribute.into()], ExprNode::Attribute)
    }

    /// Selects part of a [parameter](Self::parameter) or an [attribute](Self::attribute) by a map
    /// key or a list index. Calling this on any other expression makes the template invalid.
    pub fn at(mut self, step: impl Into<Self>) -> Self {
        let step = step.into();
        match &mut self.node {
            ExprNode::Parameter(path) | ExprNode::Attribute(path) => path.push(step.node),
            ExprNode::Fault(_) => return self,
            _ => {
                let expected = "used on a parameter or an attribute";
                return Self::new(
                    crate::stack::template::error::malformed("`at`", expected).into(),
                );
            }
        }
        Self::one_level_above(self.node, step.depth.max(self.depth.saturating_sub(1)))
    }

    /// Chooses one of two values: HOT's `if`. The unchosen value is not evaluated, and adds no
    /// dependency.
    pub fn either(condition: Condition, then: impl Into<Self>, otherwise: impl Into<Self>) -> Self {
        Self::from_parts([condition.0, then.into(), otherwise.into()], ExprNode::If)
    }

    /// A value that is left out of its list or map unless the condition holds.
    pub fn only_if(condition: Condition, then: impl Into<Self>) -> Self {
        Self::from_parts([condition.0, then.into()], ExprNode::If)
    }

    /// A list whose items may be references.
    pub fn list(items: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        Self::from_parts(items.into_iter().map(Into::into), ExprNode::List)
    }

    /// A map whose values may be references. The order of its entries matters to `repeat` and
    /// `make_url`.
    pub fn map(entries: impl IntoIterator<Item = (impl Into<String>, impl Into<Self>)>) -> Self {
        let (keys, values): (Vec<String>, Vec<Self>) = (entries.into_iter())
            .map(|(key, value)| (key.into(), value.into()))
            .unzip();
        Self::from_parts(values, |nodes| {
            ExprNode::map(keys.into_iter().zip(nodes).collect())
        })
    }

    /// Calls any other HOT function, with the same argument as in a HOT template.
    ///
    /// ```
    /// use orchstate::{Expr, OutputSpec, StackSpec, State, Template, stack::Function};
    ///
    /// let port = Expr::call(Function::StrSplit, Expr::list([Expr::from(":"), "db:5432".into(), 1.into()]));
    /// let url = Expr::str_replace("postgres://db:PORT", [("PORT", port)]);
    /// let spec = StackSpec::new(Template::new().output("url", OutputSpec::new(url)));
    /// let state = State::new();
    /// let stack = state.transact(|tx| tx.create_stack("shop", spec))?;
    /// assert_eq!(state.snapshot().output(&stack, "url")?, "postgres://db:5432");
    /// # Ok::<(), orchstate::Error>(())
    /// ```
    pub fn call(function: Function, argument: impl Into<Self>) -> Self {
        let Self { node, depth } = argument.into();
        Self::one_level_above(ExprNode::Call(function.into(), Box::new(node)), depth)
    }

    /// A text with each key replaced by its value: HOT's `str_replace`.
    pub fn str_replace(
        template: impl Into<Self>,
        params: impl IntoIterator<Item = (impl Into<String>, impl Into<Self>)>,
    ) -> Self {
        let argument = Self::map([("params", Self::map(params)), ("template", template.into())]);
        Self::call(Function::StrReplace, argument)
    }

    /// Runs a query in which `$.data` is `data`: HOT's `yaql`.
    pub fn yaql(expression: impl Into<Self>, data: impl Into<Self>) -> Self {
        let argument = Self::map([("data", data.into()), ("expression", expression.into())]);
        Self::call(Function::Yaql, argument)
    }

    /// The text of one of the request's [files](crate::StackSpec::file): HOT's `get_file`.
    pub fn file(name: impl Into<Self>) -> Self {
        Self::call(Function::GetFile, name)
    }

    /// Wraps a node that the builder will not nest any further.
    pub(crate) fn new(node: ExprNode) -> Self {
        Self { node, depth: 0 }
    }

    fn from_parts(
        parts: impl IntoIterator<Item = Self>,
        node: impl FnOnce(Vec<ExprNode>) -> ExprNode,
    ) -> Self {
        let mut depth = 0;
        let parts = parts.into_iter().map(|part| {
            depth = depth.max(part.depth);
            part.node
        });
        Self::one_level_above(node(parts.collect()), depth)
    }

    /// Wraps a node whose children are `below` deep. A tree that becomes too deep is replaced by a
    /// fault at once, while dropping it is still safe.
    fn one_level_above(node: ExprNode, below: usize) -> Self {
        match below + 1 {
            depth @ ..=MAX_DEPTH => Self { node, depth },
            _ => Self::too_deep(),
        }
    }

    /// Computes the depth of an expression that the builder did not track.
    pub(super) fn measured(mut self) -> Self {
        self.depth = self.node.depth();
        self
    }

    fn too_deep() -> Self {
        Self::new(TemplateFault::TooDeep { limit: MAX_DEPTH }.into())
    }
}

impl<T: Into<Value>> From<T> for Expr {
    fn from(value: T) -> Self {
        limit_depth(value.into(), MAX_DEPTH).map_or_else(Self::too_deep, |value| Self {
            depth: depth_of(&value),
            node: ExprNode::Data(value),
        })
    }
}

/// Shows nothing of the value, which may be a secret.
impl fmt::Debug for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Expr").finish_non_exhaustive()
    }
}

impl Condition {
    /// Refers to a condition that the template [declares](crate::Template::condition) by name.
    pub fn named(name: impl Into<String>) -> Self {
        Self(Expr::new(ExprNode::Named(name.into())))
    }

    /// The value of a boolean parameter.
    pub fn parameter(name: impl Into<String>) -> Self {
        Self(Expr::parameter(name))
    }

    /// Whether two values are equal. Parameters have their declared type, so 3 is not `"3"`.
    pub fn equals(a: impl Into<Expr>, b: impl Into<Expr>) -> Self {
        Self(Expr::from_parts([a.into(), b.into()], ExprNode::Equals))
    }

    /// Whether `item` is in a list, or part of a string.
    pub fn contains(item: impl Into<Expr>, within: impl Into<Expr>) -> Self {
        Self(Expr::from_parts(
            [item.into(), within.into()],
            ExprNode::Contains,
        ))
    }

    /// The result of a [query](Expr::yaql), which must be a boolean.
    pub fn yaql(expression: impl Into<Expr>, data: impl Into<Expr>) -> Self {
        Self(Expr::yaql(expression, data))
    }

    /// Whether all of the conditions hold.
    pub fn all(conditions: impl IntoIterator<Item = Self>) -> Self {
        Self(Expr::from_parts(
            conditions.into_iter().map(|c| c.0),
            ExprNode::All,
        ))
    }

    /// Whether any of the conditions holds.
    pub fn any(conditions: impl IntoIterator<Item = Self>) -> Self {
        Self(Expr::from_parts(
            conditions.into_iter().map(|c| c.0),
            ExprNode::Any,
        ))
    }
}

impl From<bool> for Condition {
    fn from(holds: bool) -> Self {
        Self(holds.into())
    }
}

impl std::ops::Not for Condition {
    type Output = Self;

    fn not(self) -> Self {
        Self(Expr::one_level_above(
            ExprNode::Not(Box::new(self.0.node)),
            self.0.depth,
        ))
    }
}

fn sorted<S: serde::Serializer>(entries: &[(String, ExprNode)], to: S) -> Result<S::Ok, S::Error> {
    BTreeMap::from_iter(entries.iter().map(|(key, node)| (key, node))).serialize(to)
}

impl ExprNode {
    /// Makes a map node. If a key is repeated, its last value wins.
    pub(crate) fn map(entries: Vec<(String, Self)>) -> Self {
        let is_repeating =
            || BTreeSet::from_iter(entries.iter().map(|(key, _)| key)).len() < entries.len();
        match entries.is_sorted_by_key(|(key, _)| key) || is_repeating() {
            true => Self::Map(entries.into_iter().collect()),
            false => Self::Ordered(entries),
        }
    }

    /// Looks up a key, if this node is a literal map.
    pub(crate) fn get(&self, key: &str) -> Option<&Self> {
        match self {
            Self::Map(entries) => entries.get(key),
            Self::Ordered(entries) => entries
                .iter()
                .find(|(own, _)| own == key)
                .map(|(_, node)| node),
            _ => None,
        }
    }

    /// Calls `visit` on this node and all its descendants.
    pub(crate) fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Self)) {
        visit(self);
        self.for_each_part(&mut |node| node.walk(visit));
    }

    fn depth(&self) -> usize {
        let mut depth = if let Self::Data(value) = self {
            depth_of(value)
        } else {
            0
        };
        self.for_each_part(&mut |node| depth = depth.max(1 + node.depth()));
        depth
    }

    fn for_each_part<'a>(&'a self, visit: &mut dyn FnMut(&'a Self)) {
        match self {
            Self::Data(_) | Self::Named(_) | Self::Fault(_) => {}
            Self::Resource(node)
            | Self::Not(node)
            | Self::Call(_, node)
            | Self::Unsupported(_, node) => visit(node),
            Self::Map(entries) => entries.values().for_each(visit),
            Self::Ordered(entries) => entries.iter().for_each(|(_, node)| visit(node)),
            Self::List(nodes)
            | Self::Parameter(nodes)
            | Self::Attribute(nodes)
            | Self::If(nodes)
            | Self::Equals(nodes)
            | Self::Contains(nodes)
            | Self::All(nodes)
            | Self::Any(nodes) => nodes.iter().for_each(visit),
        }
    }

    /// The name of the first parameter that the node reads.
    pub(crate) fn first_parameter(&self) -> Option<&str> {
        let mut first = None;
        self.walk(&mut |node| {
            if let Self::Parameter(arguments) = node
                && let Some(Self::Data(Value::String(name))) = arguments.first()
            {
                first.get_or_insert(name.as_str());
            }
        });
        first
    }
}

impl From<TemplateFault> for ExprNode {
    fn from(fault: TemplateFault) -> Self {
        Self::Fault(Box::new(fault))
    }
}
