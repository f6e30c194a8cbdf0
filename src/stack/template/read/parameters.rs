//! Parameters and their constraints in a HOT document.

use serde_json::Number;

use super::fields::Fields;
use crate::stack::data::Data;
use crate::stack::template::declare::{boolean, number};
use crate::stack::template::error::{NOT_FINITE, malformed};
use crate::stack::template::{ParameterConstraint, ParameterSpec, ParameterType, TemplateFault};
use crate::text::Parse;
use crate::yaml::Node;

const PARAMETER_KEYS: &[&str] = &[
    "type",
    "label",
    "description",
    "default",
    "hidden",
    "immutable",
    "constraints",
    "tags",
    "schema",
];

const CONSTRAINT_KEYS: &[&str] = &[
    "allowed_values",
    "length",
    "range",
    "modulo",
    "allowed_pattern",
    "custom_constraint",
    "description",
];

fn as_boolean(node: &Node) -> Option<bool> {
    boolean(&Data::from_node(node)?)
}

/// Whether a parameter's definition says that it is hidden.
pub(super) fn is_hidden(definition: &Node) -> bool {
    definition.get("hidden").and_then(as_boolean) == Some(true)
}

pub(crate) fn parameter(value: &Node) -> Result<ParameterSpec, TemplateFault> {
    let fields = Fields::new(value, "its definition", PARAMETER_KEYS)?;
    let name = fields.required_text("type")?;
    let kind = ParameterType::parse(&name).ok();
    let expected = "string, number, boolean, comma_delimited_list or json";
    let kind = kind.ok_or(malformed("type", expected))?;
    // A flag without a value is refused too, since it was most likely meant to be true.
    let flag = |key| {
        let read = |node| as_boolean(node).ok_or(malformed(key, "a boolean"));
        value.get(key).map(read).transpose()
    };
    let default = fields
        .get("default")
        .map_or(Node::Null, |node| for_type(node, kind));
    let mut spec = ParameterSpec::new(kind)
        .hidden(flag("hidden")?.unwrap_or(false))
        .immutable(flag("immutable")?.unwrap_or(false))
        .description(fields.description())
        .default(default.to_json().ok_or(NOT_FINITE)?);
    if spec.default_value().is_some() {
        spec.written_default
            .get_or_init(|| Data::from_node(&default).unwrap_or_default());
    }
    for entry in fields
        .read("constraints", "a list", Node::items)?
        .unwrap_or_default()
    {
        spec = (constraints(entry, kind)?.into_iter()).fold(spec, ParameterSpec::constraint);
    }
    Ok(spec)
}

/// A bare number that is given for text keeps its spelling, so that `1.10` and `0644` survive.
pub(crate) fn for_type(node: &Node, kind: ParameterType) -> Node {
    match (kind, node) {
        (ParameterType::String, Node::Number(..))
        | (ParameterType::CommaDelimitedList, Node::List(_)) => node.as_written(),
        _ => node.clone(),
    }
}

/// Reads one entry of `constraints`. An entry usually holds one constraint, but if it has several,
/// all of them apply.
fn constraints(
    entry: &Node,
    kind: ParameterType,
) -> Result<Vec<ParameterConstraint>, TemplateFault> {
    use ParameterConstraint::{AllowedPattern, AllowedValues, Custom, Length, Modulo, Range};

    let fields = Fields::new(entry, "a constraint", CONSTRAINT_KEYS)?;
    let mut found = Vec::new();
    let allowed = |node: &Node| {
        let as_written = matches!(
            kind,
            ParameterType::String | ParameterType::CommaDelimitedList
        );
        let values = if as_written {
            node.as_written()
        } else {
            node.clone()
        };
        values.to_json()?.as_array().cloned()
    };
    found.extend(
        fields
            .read("allowed_values", "a list", allowed)?
            .map(AllowedValues),
    );
    found.extend(
        fields
            .text("allowed_pattern")?
            .map(|text| AllowedPattern(text.into())),
    );
    found.extend(
        fields
            .text("custom_constraint")?
            .map(|name| Custom(name.into())),
    );
    if let Some(value) = fields.get("length") {
        let (min, max) = pair(value, "length", &["min", "max"], Number::as_u64)?;
        found.push(Length { min, max });
    }
    if let Some(value) = fields.get("range") {
        let (min, max) = pair(value, "range", &["min", "max"], Number::as_f64)?;
        found.push(Range { min, max });
    }
    if let Some(value) = fields.get("modulo") {
        let (step, offset) = pair(value, "modulo", &["step", "offset"], Number::as_i64)?;
        found.push(Modulo {
            step: step.ok_or(TemplateFault::MissingKey { key: "step" })?,
            offset: offset.ok_or(TemplateFault::MissingKey { key: "offset" })?,
        });
    }
    if found.is_empty() {
        return Err(malformed("a constraint", "more than a description"));
    }
    Ok(found)
}

fn pair<T>(
    value: &Node,
    what: &'static str,
    keys: &'static [&'static str; 2],
    convert: fn(&Number) -> Option<T>,
) -> Result<(Option<T>, Option<T>), TemplateFault> {
    let fields = Fields::new(value, what, keys)?;
    let expected = "a number, and a whole one in `length` and `modulo`";
    let [first, second] = keys.map(|key| {
        fields.read(key, expected, |node| {
            convert(number(&Data::from_node(node)?)?.to_json().as_number()?)
        })
    });
    Ok((first?, second?))
}
