//! Made-up values for the parameters that have no default.

use orchstate::{ParameterConstraint, ParameterSpec, ParameterType, Template};
use serde_json::{Value, json};

/// A value of the right type, within its constraints, for each parameter that needs one.
pub fn for_template(template: &Template) -> Vec<(String, Value)> {
    (template.parameters())
        .filter(|(_, spec)| spec.default_value().is_none())
        .map(|(name, spec)| (name.to_owned(), for_parameter(spec)))
        .collect()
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
            texts
                .iter()
                .find(|text| fits(spec, text))
                .unwrap_or(&texts[0])
                .clone()
        }
    }
}

/// Whether a value meets a pattern, which is easier to try than to read.
fn fits(spec: &ParameterSpec, value: &Value) -> bool {
    Template::new()
        .parameter("it", spec.clone().default(value.clone()))
        .graph()
        .is_ok()
}
