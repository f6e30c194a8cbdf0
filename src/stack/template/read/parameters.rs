//! Parameters and their constraints in a HOT document.

use serde_json::{Number, Value};

use super::fields::Fields;
use crate::stack::template::declare::{boolean, number};
use crate::stack::template::error::malformed;
use crate::stack::template::{ParameterConstraint, ParameterSpec, ParameterType, TemplateFault};
use crate::text::Parse;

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

pub(crate) fn parameter(value: Value) -> Result<ParameterSpec, TemplateFault> {
    let mut fields = Fields::new(value, "its definition", PARAMETER_KEYS)?;
    let name = fields.required_text("type")?;
    let kind = ParameterType::parse(&name).ok();
    let expected = "string, number, boolean, comma_delimited_list or json";
    let mut flag = |key| fields.read(key, "a boolean", |value| boolean(&value));
    let mut spec = ParameterSpec::new(kind.ok_or(malformed("type", expected))?)
        .hidden(flag("hidden")?.unwrap_or(false))
        .immutable(flag("immutable")?.unwrap_or(false))
        .description(fields.text("description")?.unwrap_or_default())
        .default(fields.take("default"));
    for entry in fields.list("constraints")?.unwrap_or_default() {
        spec = (constraints(entry)?.into_iter()).fold(spec, ParameterSpec::constraint);
    }
    Ok(spec)
}

/// One entry of `constraints`. It usually holds one, but none that is written is ignored.
fn constraints(entry: Value) -> Result<Vec<ParameterConstraint>, TemplateFault> {
    use ParameterConstraint::{AllowedPattern, AllowedValues, Custom, Length, Modulo, Range};

    let mut fields = Fields::new(entry, "a constraint", CONSTRAINT_KEYS)?;
    let mut found = Vec::new();
    found.extend(fields.list("allowed_values")?.map(AllowedValues));
    found.extend(fields.text("allowed_pattern")?.map(AllowedPattern));
    found.extend(fields.text("custom_constraint")?.map(Custom));
    if let Some(value) = fields.take("length") {
        let (min, max) = pair(value, "length", &["min", "max"], Number::as_u64)?;
        found.push(Length { min, max });
    }
    if let Some(value) = fields.take("range") {
        let (min, max) = pair(value, "range", &["min", "max"], Number::as_f64)?;
        found.push(Range { min, max });
    }
    if let Some(value) = fields.take("modulo") {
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
    value: Value,
    what: &'static str,
    keys: &'static [&'static str; 2],
    convert: fn(&Number) -> Option<T>,
) -> Result<(Option<T>, Option<T>), TemplateFault> {
    let mut fields = Fields::new(value, what, keys)?;
    let expected = "a number, and a whole one in `length` and `modulo`";
    let [first, second] = keys.map(|key| fields.read(key, expected, |v| convert(&number(&v)?)));
    Ok((first?, second?))
}
