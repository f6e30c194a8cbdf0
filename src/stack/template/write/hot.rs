//! Writing a template as HOT that reads back as the same template.

use serde::ser::{self, Serialize, Serializer};
use serde_json::{Value, json};
use smol_str::SmolStr;

use crate::stack::data::Data;
use crate::stack::template::declare::ExprNode;
use crate::stack::template::error::{NOT_FINITE, malformed};
use crate::stack::template::functions::{Call, Function};
use crate::stack::template::read::{ANY_VERSION, Dialect, ExprContext, PLAIN_MAP};
use crate::stack::template::{
    Condition, Expr, OutputSpec, ParameterConstraint, ParameterSpec, ResourceSpec, Template,
    TemplateFault,
};
use crate::yaml::Node;

/// Writes HOT in the version that the template was read in, or in the newest if it was built in
/// Rust. **The output includes the defaults of hidden parameters.** It omits what the engine does
/// not keep, such as comments and labels.
///
/// HOT cannot express a plain map that looks like a function call. Such a map is written as
/// `{"orchstate::map": [[key, value]]}`, which only this crate reads.
impl Serialize for Template {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.to_hot().map_err(ser::Error::custom)?).serialize(serializer)
    }
}

type WriteResult = Result<Node, TemplateFault>;

impl Template {
    pub(crate) fn to_hot(&self) -> WriteResult {
        let writer = self.writer();
        let document = self.document_with(write_section(&self.resources, |spec| {
            writer.resource(spec)
        })?)?;
        match has_merge_key(&document) {
            true => Err(malformed(
                "a name, or a key in a parameter's value,",
                "other than `<<`",
            )),
            false => Ok(document),
        }
    }

    /// Writes each resource separately, in order of name.
    pub(super) fn resources_as_hot(&self) -> impl Iterator<Item = (&String, WriteResult)> {
        let writer = self.writer();
        (self.resources.iter()).map(move |(name, spec)| (name, writer.resource(spec)))
    }

    fn writer(&self) -> Writer {
        Writer(Dialect::new(
            self.version,
            !self.conditions.is_empty(),
            [].into_iter(),
        ))
    }

    /// Writes the whole document around the given `resources` section, which is omitted if it is
    /// null.
    pub(super) fn document_with(&self, resources: Node) -> WriteResult {
        let writer = self.writer();
        let named = |condition: &Condition| match writer.write_condition(&condition.0.node)? {
            // HOT does not allow a condition's definition to be just another's name.
            name @ Node::Text(_) => Ok(call("and", Node::from_iter([name, Node::Bool(true)]))),
            other => Ok(other),
        };
        Ok(fields([
            ("heat_template_version", self.version.date().into()),
            ("description", text(&self.description)),
            ("parameters", write_section(&self.parameters, parameter)?),
            ("conditions", write_section(&self.conditions, named)?),
            ("resources", resources),
            (
                "outputs",
                write_section(&self.outputs, |spec| writer.output(spec))?,
            ),
        ]))
    }
}

/// Whether any map has the key `<<`, which a host's YAML parser would treat as a merge key. Only
/// expressions have a way to escape it.
fn has_merge_key(node: &Node) -> bool {
    match node {
        Node::List(items) => items.iter().any(has_merge_key),
        Node::Map(entries) => entries
            .iter()
            .any(|(key, node)| key == "<<" || has_merge_key(node)),
        _ => false,
    }
}

fn parameter(spec: &ParameterSpec) -> WriteResult {
    let is_infinite = |bound: &Option<f64>| bound.is_some_and(|bound| !bound.is_finite());
    let is_unwritable = |constraint: &_| matches!(constraint, ParameterConstraint::Range { min, max } if is_infinite(min) || is_infinite(max));
    if spec.constraints().iter().any(is_unwritable) {
        return Err(malformed("a bound of `range`", "finite"));
    }
    let flag = |is_set| if is_set { Node::Bool(true) } else { Node::Null };
    Ok(fields([
        ("type", spec.parameter_type().word().into()),
        ("description", text(spec.help())),
        (
            "default",
            spec.ordered_default()?
                .map(Data::to_node)
                .unwrap_or_default(),
        ),
        ("hidden", flag(spec.is_hidden())),
        ("immutable", flag(spec.is_immutable())),
        (
            "constraints",
            unless_empty(spec.constraints().iter().map(constraint).collect()),
        ),
    ]))
}

fn constraint(constraint: &ParameterConstraint) -> Node {
    let bounds = |min: Value, max: Value| fields([("min", (&min).into()), ("max", (&max).into())]);
    match constraint {
        ParameterConstraint::AllowedValues(values) => {
            call("allowed_values", values.iter().map(Node::from).collect())
        }
        ParameterConstraint::Length { min, max } => call("length", bounds(json!(min), json!(max))),
        ParameterConstraint::Range { min, max } => call("range", bounds(json!(min), json!(max))),
        ParameterConstraint::Modulo { step, offset } => {
            call("modulo", (&json!({"offset": offset, "step": step})).into())
        }
        ParameterConstraint::AllowedPattern(pattern) => {
            call("allowed_pattern", pattern.as_str().into())
        }
        ParameterConstraint::Custom(name) => call("custom_constraint", name.as_str().into()),
    }
}

struct Writer(Dialect);

impl Writer {
    fn resource(&self, spec: &ResourceSpec) -> WriteResult {
        let optional = |expr: &Option<Expr>| {
            expr.as_ref()
                .map_or(Ok(Node::Null), |expr| self.value(expr))
        };
        Ok(fields([
            ("type", spec.resource_type.as_str().into()),
            ("description", text(&spec.description)),
            ("properties", unless_empty(self.value(&spec.properties)?)),
            ("metadata", unless_empty(self.value(&spec.metadata)?)),
            ("update_policy", optional(&spec.update_policy)?),
            (
                "depends_on",
                unless_empty(
                    spec.depends_on
                        .iter()
                        .map(|name| name.as_str().into())
                        .collect(),
                ),
            ),
            ("deletion_policy", optional(&spec.deletion_policy)?),
            ("external_id", optional(&spec.external_id)?),
            ("condition", self.condition(spec.condition.as_ref())?),
        ]))
    }

    fn output(&self, spec: &OutputSpec) -> WriteResult {
        let optional = [
            ("description", text(&spec.description)),
            ("condition", self.condition(spec.condition.as_ref())?),
        ];
        let set = optional.into_iter().filter(|(_, node)| !node.is_null());
        Ok(Node::map(set.chain([("value", self.value(&spec.value)?)])))
    }

    fn condition(&self, condition: Option<&Condition>) -> WriteResult {
        condition.map_or(Ok(Node::Null), |condition| {
            self.write_condition(&condition.0.node)
        })
    }

    fn write_condition(&self, node: &ExprNode) -> WriteResult {
        self.write(node, ExprContext::Condition)
    }

    fn value(&self, expr: &Expr) -> WriteResult {
        self.write(&expr.node, ExprContext::Value)
    }

    fn write(&self, node: &ExprNode, context: ExprContext) -> WriteResult {
        let list = |nodes: &[ExprNode]| -> WriteResult {
            nodes.iter().map(|node| self.write(node, context)).collect()
        };
        // HOT's `and` and `or` take two conditions at least.
        let padded = |nodes: &[ExprNode], neutral: bool| -> WriteResult {
            let padding = (nodes.len()..2).map(|_| Ok(Node::Bool(neutral)));
            nodes
                .iter()
                .map(|node| self.write_condition(node))
                .chain(padding)
                .collect()
        };
        let in_condition = |function: &str| TemplateFault::FunctionInCondition {
            function: function.into(),
        };
        let name = |name: &str, is_known: bool| {
            format!("{}{name}", if is_known { "" } else { ANY_VERSION })
        };
        Ok(match node {
            ExprNode::Data(data) => self.plain(data, context),
            ExprNode::List(items) => list(items)?,
            ExprNode::Map(entries) => self.map(entries.iter(), context)?,
            ExprNode::Ordered(entries) => {
                self.map(entries.iter().map(|(key, node)| (key, node)), context)?
            }
            ExprNode::Parameter(path) => match path.as_slice() {
                [ExprNode::Data(name @ Value::String(_))] => call("get_param", name.into()),
                _ => call("get_param", list(path)?),
            },
            ExprNode::Resource(name) => call("get_resource", self.write(name, context)?),
            ExprNode::Attribute(path) => call("get_attr", list(path)?),
            ExprNode::If(_) if context == ExprContext::Condition => return Err(in_condition("if")),
            ExprNode::Call(Call { function, .. }, _)
                if context == ExprContext::Condition && *function != Function::Yaql =>
            {
                return Err(in_condition(function.word()));
            }
            ExprNode::If(parts) => {
                let parts = parts.iter().enumerate().map(|(at, part)| {
                    self.write(
                        part,
                        if at == 0 {
                            ExprContext::Condition
                        } else {
                            context
                        },
                    )
                });
                call(&name("if", self.0.has_if), parts.collect::<WriteResult>()?)
            }
            ExprNode::Call(
                Call {
                    function, version, ..
                },
                argument,
            ) => call(
                &name(function.word(), *version == self.0.version),
                self.write(argument, context)?,
            ),
            ExprNode::Unsupported(function, argument) => {
                call(function, self.write(argument, context)?)
            }
            ExprNode::Named(name) => name.as_str().into(),
            ExprNode::Equals(operands) => call("equals", list(operands)?),
            ExprNode::Contains(operands) => call("contains", list(operands)?),
            ExprNode::Not(inner) => call("not", self.write_condition(inner)?),
            ExprNode::All(all) => call("and", padded(all, true)?),
            ExprNode::Any(any) => call("or", padded(any, false)?),
            // Write an invalid call as one that the reader will refuse too.
            ExprNode::Fault(fault) => match &**fault {
                TemplateFault::RemovedRef => call("Ref", Node::Null),
                // JSON cannot express a non-finite number, so write another invalid value.
                fault if *fault == NOT_FINITE => {
                    call("get_param", Node::from_iter([Node::Null; 0]))
                }
                TemplateFault::FunctionInCondition { function } => call(function, Node::Null),
                TemplateFault::Malformed { what, .. }
                    if self.0.is_function(what.trim_matches('`'), context) =>
                {
                    call(what.trim_matches('`'), Node::Null)
                }
                other => return Err(other.clone()),
            },
        })
    }

    fn map<'a>(
        &self,
        entries: impl Iterator<Item = (&'a String, &'a ExprNode)>,
        context: ExprContext,
    ) -> WriteResult {
        let written = entries.map(|(key, node)| Ok((key.into(), self.write(node, context)?)));
        Ok(self.plain_map(written.collect::<Result<_, TemplateFault>>()?, context))
    }

    fn plain(&self, data: &Value, context: ExprContext) -> Node {
        match data {
            Value::Array(items) => items.iter().map(|item| self.plain(item, context)).collect(),
            Value::Object(map) => self.plain_map(
                map.iter()
                    .map(|(key, item)| (key.into(), self.plain(item, context)))
                    .collect(),
                context,
            ),
            scalar => scalar.into(),
        }
    }

    fn plain_map(&self, entries: Vec<(SmolStr, Node)>, context: ExprContext) -> Node {
        let is_call = matches!(&entries[..], [(key, _)] if self.0.is_function(key, context));
        if !is_call && entries.iter().all(|(key, _)| key != "<<") {
            return Node::map(entries);
        }
        call(
            PLAIN_MAP,
            entries
                .into_iter()
                .map(|(key, item)| Node::from_iter([Node::Text(key), item]))
                .collect(),
        )
    }
}

fn call(function: &str, argument: Node) -> Node {
    Node::map([(function, argument)])
}

fn write_section<'a, T: 'a>(
    section: impl IntoIterator<Item = (&'a String, &'a T)>,
    write: impl Fn(&T) -> WriteResult,
) -> WriteResult {
    let entries = section
        .into_iter()
        .map(|(name, spec)| Ok((name, write(spec)?)));
    entries
        .collect::<Result<Vec<_>, _>>()
        .map(Node::map)
        .map(unless_empty)
}

/// A map of the fields that are not null.
fn fields<const N: usize>(fields: [(&str, Node); N]) -> Node {
    Node::map(fields.into_iter().filter(|(_, node)| !node.is_null()))
}

fn text(text: &str) -> Node {
    if text.is_empty() {
        Node::Null
    } else {
        text.into()
    }
}

fn unless_empty(node: Node) -> Node {
    match (node.items(), node.entries()) {
        (Some([]), _) | (_, Some([])) => Node::Null,
        _ => node,
    }
}
