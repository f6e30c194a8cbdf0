//! What a parameter's value must meet.

use std::collections::BTreeSet;
use std::fmt::{self, Display};

use serde_json::Value;

use crate::stack::template::declare::text;
use crate::stack::template::error::malformed;
use crate::stack::template::value::same;
use crate::stack::template::{ParameterType, TemplateFault};

/// A constraint on a parameter. The engine checks all but [`AllowedPattern`](Self::AllowedPattern)
/// and [`Custom`](Self::Custom), which are the host's to check.
///
/// It prints as what a value must be, and never shows the allowed values.
#[derive(Clone, PartialEq)]
#[non_exhaustive]
pub enum ParameterConstraint {
    /// The value, or each item of a comma-delimited list, is one of these.
    AllowedValues(Vec<Value>),
    /// A string has this many characters, or a list or map this many items.
    Length {
        /// The fewest.
        min: Option<u64>,
        /// The most.
        max: Option<u64>,
    },
    /// A number lies between these, or is one of them.
    Range {
        /// The lowest.
        min: Option<f64>,
        /// The highest.
        max: Option<f64>,
    },
    /// A number is `offset` more than a multiple of `step`.
    Modulo {
        /// The distance between allowed numbers, which cannot be 0.
        step: i64,
        /// One of the allowed numbers.
        offset: i64,
    },
    /// A string matches this Python regular expression.
    AllowedPattern(String),
    /// The value passes the check of this name, such as `nova.flavor`.
    Custom(String),
}

impl ParameterConstraint {
    pub(crate) fn check(&self, kind: ParameterType, value: &Value) -> Result<(), TemplateFault> {
        let met = match self {
            Self::AllowedValues(allowed) => is_allowed(allowed, kind, value),
            Self::Length { min, max } => {
                let length = match value {
                    Value::String(text) => text.chars().count(),
                    Value::Array(items) => items.len(),
                    Value::Object(entries) => entries.len(),
                    _ => return Err(malformed("`length`", "used on a string, list or map")),
                };
                is_between(length as u64, *min, *max)
            }
            Self::Range { min, max } => {
                let number = value.as_f64();
                let number = number.ok_or(malformed("`range`", "used on a number"))?;
                is_between(number, *min, *max)
            }
            Self::Modulo { step: 0, .. } => return Err(malformed("`step`", "other than 0")),
            Self::Modulo { step, offset } => {
                let number = value.as_number();
                let number = number.ok_or(malformed("`modulo`", "used on a number"))?;
                let whole_float = || Some(number.as_f64().filter(|n| n.fract() == 0.0)? as i128);
                let rest = |number: i128| number.rem_euclid(i128::from(*step).abs());
                number.as_i128().or_else(whole_float).map(rest) == Some(rest((*offset).into()))
            }
            Self::AllowedPattern(_) | Self::Custom(_) => true,
        };
        let broken = || TemplateFault::ConstraintBroken {
            constraint: self.to_string(),
        };
        met.then_some(()).ok_or_else(broken)
    }
}

fn is_allowed(allowed: &[Value], kind: ParameterType, value: &Value) -> bool {
    match (kind, value) {
        (ParameterType::CommaDelimitedList, Value::Array(items)) => {
            let allowed: BTreeSet<_> = allowed.iter().filter_map(text).collect();
            (items.iter().filter_map(text)).all(|item| allowed.contains(&item))
        }
        _ => (allowed.iter().filter_map(|one| kind.convert(one))).any(|one| same(&one, value)),
    }
}

fn is_between<T: PartialOrd>(value: T, min: Option<T>, max: Option<T>) -> bool {
    min.is_none_or(|min| min <= value) && max.is_none_or(|max| value <= max)
}

impl Display for ParameterConstraint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AllowedValues(_) => f.write_str("one of its allowed values"),
            Self::Length { min, max } => write!(f, "{} long", bounds(*min, *max)),
            Self::Range { min, max } => f.write_str(&bounds(*min, *max)),
            Self::Modulo { step, offset } => write!(f, "{offset} more than a multiple of {step}"),
            Self::AllowedPattern(_) => f.write_str("a match for its allowed pattern"),
            Self::Custom(name) => write!(f, "a valid {name}"),
        }
    }
}

fn bounds<T: Display>(min: Option<T>, max: Option<T>) -> String {
    match (min, max) {
        (Some(min), Some(max)) => format!("from {min} to {max}"),
        (Some(min), None) => format!("at least {min}"),
        (None, Some(max)) => format!("at most {max}"),
        (None, None) => "any amount".into(),
    }
}

impl fmt::Debug for ParameterConstraint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ParameterConstraint({self})")
    }
}
