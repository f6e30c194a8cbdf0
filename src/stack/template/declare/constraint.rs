//! Constraints on the value of a parameter.

use std::collections::BTreeSet;
use std::fmt::{self, Display};

use serde_json::Value;

use super::pattern::PatternCache;
use crate::stack::data::Data;
use crate::stack::template::error::malformed;
use crate::stack::template::footprint::Budget;
use crate::stack::template::functions::loosely_equal;
use crate::stack::template::{ParameterType, TemplateFault};

/// A constraint on a parameter. The engine checks every kind except [`Custom`](Self::Custom), which
/// the host must check.
///
/// `Display` describes the requirement, and never shows the allowed values.
#[derive(Clone, PartialEq)]
#[non_exhaustive]
pub enum ParameterConstraint {
    /// The value must be one of these. For a comma-delimited list, each item must be.
    AllowedValues(Vec<Value>),
    /// Bounds the number of characters in a string, or of items in a list or map.
    Length {
        /// The minimum length.
        min: Option<u64>,
        /// The maximum length.
        max: Option<u64>,
    },
    /// Bounds a number. Both bounds are inclusive.
    Range {
        /// The minimum value.
        min: Option<f64>,
        /// The maximum value.
        max: Option<f64>,
    },
    /// A number is `offset` more than a multiple of `step`.
    Modulo {
        /// The distance between allowed numbers, which cannot be 0.
        step: i64,
        /// One of the allowed numbers.
        offset: i64,
    },
    /// This Python regular expression matches the whole of a string.
    AllowedPattern(String),
    /// The value passes the check of this name, such as `nova.flavor`.
    Custom(String),
}

impl ParameterConstraint {
    /// Checks a value against the constraint. `pattern_cache` caches the compiled pattern, if there
    /// is one.
    pub(super) fn check(
        &self,
        kind: ParameterType,
        value: &Data,
        pattern_cache: &PatternCache,
        budget: &mut Budget,
    ) -> Result<(), TemplateFault> {
        let number = || value.as_str().is_none().then(|| value.as_text()).flatten();
        let met = match self {
            Self::AllowedValues(allowed) => is_allowed(allowed, kind, value, budget)?,
            Self::Length { min, max } => {
                let length = match value.plain() {
                    Data::Text(text) => text.chars().count(),
                    Data::List(items) => items.len(),
                    Data::Map(entries) => entries.len(),
                    _ => return Err(malformed("`length`", "used on a string, list or map")),
                };
                is_between(length as u64, *min, *max)
            }
            Self::Range { min, max } => {
                let number = number().and_then(|text| text.parse().ok());
                let number = number.ok_or(malformed("`range`", "used on a number"))?;
                is_between(number, *min, *max)
            }
            Self::Modulo { step: 0, .. } => return Err(malformed("`step`", "other than 0")),
            Self::Modulo { step, offset }
                if offset.unsigned_abs() >= step.unsigned_abs()
                    || step.signum() * offset.signum() < 0 =>
            {
                return Err(malformed("`offset`", "between 0 and `step`"));
            }
            Self::Modulo { step, offset } => {
                let number = number().ok_or(malformed("`modulo`", "used on a number"))?;
                let whole_float =
                    || Some(number.parse().ok().filter(|n: &f64| n.fract() == 0.0)? as i128);
                let rest = |number: i128| number.rem_euclid(i128::from(*step).abs());
                number.parse().ok().or_else(whole_float).map(rest) == Some(rest((*offset).into()))
            }
            Self::AllowedPattern(pattern) => {
                let text = value.as_str().filter(|_| kind == ParameterType::String);
                let text = text.ok_or(malformed("`allowed_pattern`", "used on a string"))?;
                pattern_cache.is_full_match(pattern, text, budget)?
            }
            Self::Custom(_) => true,
        };
        let broken = || TemplateFault::ConstraintBroken {
            constraint: self.to_string(),
        };
        met.then_some(()).ok_or_else(broken)
    }
}

fn is_allowed(
    allowed: &[Value],
    kind: ParameterType,
    value: &Data,
    budget: &mut Budget,
) -> Result<bool, TemplateFault> {
    let items = value
        .items()
        .filter(|_| kind == ParameterType::CommaDelimitedList);
    let kind = items.map_or(kind, |_| ParameterType::String);
    let mut converted = Vec::with_capacity(allowed.len());
    for one in allowed.iter().map(Data::from_json) {
        budget.scan(one.size().bytes)?;
        converted.extend(kind.convert(&one, budget)?);
    }
    let texts = || BTreeSet::from_iter(converted.iter().filter_map(Data::as_str));
    Ok(match items {
        Some(items) => {
            BTreeSet::from_iter(items.iter().filter_map(Data::as_str)).is_subset(&texts())
        }
        None => converted.iter().any(|one| loosely_equal(one, value)),
    })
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
