//! Made-up values for the parameters that have no default.

use std::collections::BTreeMap;

use orchstate::{ParameterConstraint, ParameterSpec, ParameterType, Template};
use serde_json::{Value, json};

/// Returns a value for each parameter that lacks a default in any of the templates. The value is
/// another template's default for that parameter if that default fits, or else a made-up value of
/// the right type within the constraints.
pub fn for_templates(templates: &[Template]) -> BTreeMap<String, Value> {
    let all = || templates.iter().flat_map(Template::parameters);
    let mut lacking = Vec::from_iter(all().filter(|(_, spec)| spec.default_value().is_none()));
    // If a name is declared more than once, the last declaration wins. Sort so that the last
    // declaration has the most constraints.
    lacking.sort_by_key(|(_, spec)| spec.constraints().len());
    let defaults =
        BTreeMap::from_iter(all().filter_map(|(name, spec)| Some((name, spec.default_value()?))));
    let values = BTreeMap::from_iter(lacking)
        .into_iter()
        .map(|(name, spec)| {
            let default = defaults
                .get(name)
                .copied()
                .filter(|default| fits(spec, default));
            (
                name.into(),
                default.cloned().unwrap_or_else(|| for_parameter(spec)),
            )
        });
    values.collect()
}

fn for_parameter(spec: &ParameterSpec) -> Value {
    let (mut length, mut number, mut modulo) = (8, 1.0_f64, None);
    for constraint in spec.constraints() {
        match *constraint {
            ParameterConstraint::AllowedValues(ref allowed) if !allowed.is_empty() => {
                return allowed[0].clone();
            }
            ParameterConstraint::Length { min, max } => {
                length = length.max(min.unwrap_or(0)).min(max.unwrap_or(1 << 20));
            }
            ParameterConstraint::Range { min, max } => {
                number = min.or(max.map(|max| max.min(1.0))).unwrap_or(number);
            }
            ParameterConstraint::Modulo { step, offset } => modulo = Some((step, offset)),
            _ => {}
        }
    }
    if let Some((step, offset)) = modulo {
        number += (offset as f64 - number).rem_euclid(step as f64);
    }
    let length = length.min(1 << 20) as usize;
    match spec.parameter_type() {
        ParameterType::Number => json!(number.to_string()),
        ParameterType::Boolean => json!(false),
        ParameterType::CommaDelimitedList => json!(vec!["xxxxxxxx"; length]),
        ParameterType::Json => (0..length).map(|key| (format!("x{key}"), "x")).collect(),
        _ => {
            let starts = ["", "X", "Xx1-", "x@x.", "1"];
            let texts = starts.map(|start| {
                json!(start.to_owned() + &"x".repeat(length.saturating_sub(start.len())))
            });
            // Patterns often ask for a UUID or a key in Base64, or allow nothing at all.
            let shaped = [
                json!("00000000-0000-4000-8000-000000000000"),
                json!("A".repeat(38) + "=="),
                json!(""),
            ];
            (texts.iter().chain(&shaped))
                .find(|text| fits(spec, text))
                .unwrap_or(&texts[0])
                .clone()
        }
    }
}

/// Whether a value meets a parameter's constraints. Trying a value against a pattern is easier than
/// analysing the pattern.
fn fits(spec: &ParameterSpec, value: &Value) -> bool {
    Template::new()
        .parameter("it", spec.clone().default(value.clone()))
        .graph()
        .is_ok()
}
