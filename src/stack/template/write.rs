//! Writing a template as HOT that reads back as the same template.

use serde::ser::{self, Serialize, Serializer};
use serde_json::{Map, Value, json};

use super::declare::ExprNode;
use super::error::malformed;
use super::read::{PLAIN_MAP, is_function};
use super::{
    Condition, Expr, OutputSpec, ParameterConstraint, ParameterSpec, ResourceSpec, Template,
    TemplateFault,
};

/// Writes HOT of the newest version, **with the defaults of hidden parameters**. What the engine
/// does not keep, such as comments and labels, is not in it.
///
/// HOT has no way to write data that looks like a function. So such a map is written as
/// `{"orchstate::map": [[key, value]]}`, which only this crate reads.
impl Serialize for Template {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.to_hot().map_err(ser::Error::custom)?).serialize(serializer)
    }
}

type Written = Result<Value, TemplateFault>;

impl Template {
    fn to_hot(&self) -> Written {
        let named = |condition: &Condition| match test(&condition.0.node)? {
            // A condition cannot be defined as another's name.
            name @ Value::String(_) => Ok(json!({"and": [name, true]})),
            other => Ok(other),
        };
        let document = fields([
            ("heat_template_version", "2021-04-16".into()),
            ("description", text(&self.description)),
            ("parameters", each(&self.parameters, parameter)?),
            ("conditions", each(&self.conditions, named)?),
            ("resources", each(&self.resources, resource)?),
            ("outputs", each(&self.outputs, output)?),
        ]);
        match has_merge_key(&document) {
            true => Err(malformed(
                "a name, or a key in a parameter's value,",
                "other than `<<`",
            )),
            false => Ok(document),
        }
    }
}

/// The reader would merge it away. Only in an expression is there another way to write it.
fn has_merge_key(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_merge_key),
        Value::Object(map) => map.contains_key("<<") || map.values().any(has_merge_key),
        _ => false,
    }
}

fn parameter(spec: &ParameterSpec) -> Written {
    let default = spec
        .default
        .as_ref()
        .map(|value| value.whole())
        .transpose()?;
    let is_infinite = |bound: &Option<f64>| bound.is_some_and(|bound| !bound.is_finite());
    let is_unwritable = |it: &_| matches!(it, ParameterConstraint::Range { min, max } if is_infinite(min) || is_infinite(max));
    if spec.constraints().iter().any(is_unwritable) {
        return Err(malformed("a bound of `range`", "finite"));
    }
    let constraints = spec.constraints().iter().map(constraint);
    Ok(fields([
        ("type", spec.parameter_type().word().into()),
        ("description", text(spec.help())),
        ("default", default.cloned().into()),
        ("hidden", spec.is_hidden().then_some(true).into()),
        ("immutable", spec.is_immutable().then_some(true).into()),
        ("constraints", unless_empty(constraints.collect())),
    ]))
}

fn constraint(constraint: &ParameterConstraint) -> Value {
    let bounds = |min, max| fields([("min", min), ("max", max)]);
    match constraint {
        ParameterConstraint::AllowedValues(values) => json!({"allowed_values": values}),
        ParameterConstraint::Length { min, max } => {
            json!({"length": bounds(json!(min), json!(max))})
        }
        ParameterConstraint::Range { min, max } => json!({"range": bounds(json!(min), json!(max))}),
        ParameterConstraint::Modulo { step, offset } => {
            json!({"modulo": {"step": step, "offset": offset}})
        }
        ParameterConstraint::AllowedPattern(pattern) => json!({"allowed_pattern": pattern}),
        ParameterConstraint::Custom(name) => json!({"custom_constraint": name}),
    }
}

fn resource(spec: &ResourceSpec) -> Written {
    let optional = |expr: &Option<Expr>| expr.as_ref().map_or(Ok(Value::Null), |e| value(&e.node));
    Ok(fields([
        ("type", spec.resource_type.as_str().into()),
        ("description", text(&spec.description)),
        ("properties", unless_empty(value(&spec.properties.node)?)),
        ("metadata", unless_empty(value(&spec.metadata.node)?)),
        ("update_policy", optional(&spec.update_policy)?),
        ("depends_on", unless_empty(json!(spec.depends_on))),
        ("deletion_policy", optional(&spec.deletion_policy)?),
        ("external_id", optional(&spec.external_id)?),
        ("condition", condition(spec.condition.as_ref())?),
    ]))
}

fn output(spec: &OutputSpec) -> Written {
    let mut output = fields([
        ("description", text(&spec.description)),
        ("condition", condition(spec.condition.as_ref())?),
    ]);
    output["value"] = value(&spec.value.node)?;
    Ok(output)
}

fn condition(condition: Option<&Condition>) -> Written {
    condition.map_or(Ok(Value::Null), |condition| test(&condition.0.node))
}

fn test(node: &ExprNode) -> Written {
    write(node, true)
}

fn value(node: &ExprNode) -> Written {
    write(node, false)
}

fn write(node: &ExprNode, in_condition: bool) -> Written {
    let list = |nodes: &[ExprNode]| -> Written {
        nodes.iter().map(|node| write(node, in_condition)).collect()
    };
    // HOT's `and` and `or` take two conditions at least.
    let padded = |nodes: &[ExprNode], neutral: bool| -> Written {
        let padding = (nodes.len()..2).map(|_| Ok(neutral.into()));
        nodes.iter().map(test).chain(padding).collect()
    };
    Ok(match node {
        ExprNode::Data(data) => plain(data, in_condition),
        ExprNode::List(items) => list(items)?,
        ExprNode::Map(entries) => {
            let written = entries
                .iter()
                .map(|(key, node)| Ok((key.clone(), write(node, in_condition)?)));
            plain_map(written.collect::<Result<_, TemplateFault>>()?, in_condition)
        }
        ExprNode::Parameter(path) => match path.as_slice() {
            [ExprNode::Data(name @ Value::String(_))] => call("get_param", name.clone()),
            _ => call("get_param", list(path)?),
        },
        ExprNode::Resource(name) => call("get_resource", write(name, in_condition)?),
        ExprNode::Attribute(path) => call("get_attr", list(path)?),
        ExprNode::If(_) if in_condition => {
            let function = "if".into();
            return Err(TemplateFault::FunctionInCondition { function });
        }
        ExprNode::If(parts) => {
            let parts = parts.iter().enumerate();
            call(
                "if",
                parts
                    .map(|(at, part)| write(part, at == 0))
                    .collect::<Written>()?,
            )
        }
        ExprNode::Named(name) => name.as_str().into(),
        ExprNode::Equals(operands) => call("equals", list(operands)?),
        ExprNode::Contains(operands) => call("contains", list(operands)?),
        ExprNode::Not(inner) => call("not", test(inner)?),
        ExprNode::All(all) => call("and", padded(all, true)?),
        ExprNode::Any(any) => call("or", padded(any, false)?),
        // A call that was refused is written as another that is refused alike.
        ExprNode::Fault(fault) => match &**fault {
            TemplateFault::RemovedRef => call("Ref", Value::Null),
            TemplateFault::FunctionInCondition { function } => call(function, Value::Null),
            TemplateFault::Malformed { what, .. }
                if is_function(what.trim_matches('`'), in_condition) =>
            {
                call(what.trim_matches('`'), Value::Null)
            }
            other => return Err(other.clone()),
        },
    })
}

fn plain(data: &Value, in_condition: bool) -> Value {
    match data {
        Value::Array(items) => items.iter().map(|item| plain(item, in_condition)).collect(),
        Value::Object(entries) => {
            let entries =
                (entries.iter()).map(|(key, item)| (key.clone(), plain(item, in_condition)));
            plain_map(entries.collect(), in_condition)
        }
        scalar => scalar.clone(),
    }
}

fn plain_map(entries: Map<String, Value>, in_condition: bool) -> Value {
    let is_call = entries.len() == 1 && entries.keys().all(|key| is_function(key, in_condition));
    if !is_call && !entries.contains_key("<<") {
        return entries.into();
    }
    let pairs = entries
        .into_iter()
        .map(|(key, item)| Value::from(vec![key.into(), item]));
    call(PLAIN_MAP, pairs.collect())
}

fn call(function: &str, argument: Value) -> Value {
    Value::from_iter([(function, argument)])
}

fn each<'a, T: 'a>(
    section: impl IntoIterator<Item = (&'a String, &'a T)>,
    write: impl Fn(&T) -> Written,
) -> Written {
    let entries = section
        .into_iter()
        .map(|(name, spec)| Ok((name, write(spec)?)));
    entries.collect::<Written>().map(unless_empty)
}

/// A map of the fields that are not null.
fn fields<const N: usize>(fields: [(&str, Value); N]) -> Value {
    let set = fields.into_iter().filter(|(_, value)| !value.is_null());
    set.collect()
}

fn text(text: &str) -> Value {
    (!text.is_empty()).then_some(text).into()
}

fn unless_empty(value: Value) -> Value {
    match &value {
        Value::Array(items) if items.is_empty() => Value::Null,
        Value::Object(entries) if entries.is_empty() => Value::Null,
        _ => value,
    }
}
