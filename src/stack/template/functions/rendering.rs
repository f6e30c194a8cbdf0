//! Values as Python writes and compares them.

use std::borrow::Cow;
use std::fmt::Write;

use super::arguments::{CallResult, scanned, wrong_type};
use crate::stack::data::Data;
use crate::stack::template::footprint::Budget;

/// Converts a value to text for insertion into a string. Null is empty. A list or a map becomes
/// JSON if `takes_json` is set, and is refused otherwise.
pub(super) fn rendered<'a>(
    value: &'a Data,
    takes_json: bool,
    budget: &mut Budget,
) -> CallResult<Cow<'a, str>> {
    match value.as_text() {
        Some(text) => Ok(text),
        None if *value == Data::Null => Ok("".into()),
        None if takes_json => {
            // Escaping makes a character at most six times longer.
            let bytes = scanned(value, budget)?.size().bytes;
            budget.spend(bytes.saturating_mul(6))?;
            let mut text = String::new();
            json(value, false, &mut text);
            Ok(text.into())
        }
        None => Err(wrong_type(
            value,
            "be given no list or map to put into text, in this version",
        )),
    }
}

/// Returns a key for hashing. Two values have the same key exactly when they are [`loosely_equal`].
pub(super) fn equality_key(value: &Data, budget: &mut Budget) -> CallResult<String> {
    let bytes = scanned(value, budget)?.size().bytes;
    budget.spend(bytes)?;
    let mut text = String::new();
    json(value, true, &mut text);
    Ok(text)
}

/// Equality as functions, conditions and constraints see it: 3 is 3.0, but not "3".
pub(crate) fn loosely_equal(a: &Data, b: &Data) -> bool {
    match (a.plain(), b.plain()) {
        (Data::List(a), Data::List(b)) => {
            a.len() == b.len() && a.iter().zip(&**b).all(|(a, b)| loosely_equal(a, b))
        }
        (Data::Map(a), Data::Map(b)) => {
            a.len() == b.len()
                && a.iter()
                    .zip(&**b)
                    .all(|(a, b)| a.0 == b.0 && loosely_equal(&a.1, &b.1))
        }
        (a, b) => a == b || as_integer(a).is_some_and(|a| Some(a) == as_integer(b)),
    }
}

fn as_integer(number: &Data) -> Option<i128> {
    match *number {
        Data::Unsigned(number) => Some(number.into()),
        Data::Negative(number) => Some(number.into()),
        Data::Float(number) if number.fract() == 0.0 && number.abs() < 1e30 => Some(number as i128),
        _ => None,
    }
}

fn json(value: &Data, is_equality_key: bool, out: &mut String) {
    match value.plain() {
        Data::Text(text) => quoted(text, out),
        Data::Bool(flag) => _ = write!(out, "{flag}"),
        Data::List(items) => {
            out.push('[');
            for (at, item) in items.iter().enumerate() {
                out.push_str(if at > 0 { ", " } else { "" });
                json(item, is_equality_key, out);
            }
            out.push(']');
        }
        Data::Map(entries) => {
            out.push('{');
            for (at, (key, item)) in entries.iter().enumerate() {
                out.push_str(if at > 0 { ", " } else { "" });
                quoted(key, out);
                out.push_str(": ");
                json(item, is_equality_key, out);
            }
            out.push('}');
        }
        scalar => match as_integer(scalar).filter(|_| is_equality_key) {
            Some(number) => _ = write!(out, "{number}"),
            None => out.push_str(scalar.as_text().as_deref().unwrap_or("null")),
        },
    }
}

fn quoted(text: &str, out: &mut String) {
    for character in serde_json::Value::from(text).to_string().chars() {
        match character {
            ..'\x7f' => out.push(character),
            _ => character
                .encode_utf16(&mut [0; 2])
                .iter()
                .for_each(|unit| _ = write!(out, "\\u{unit:04x}")),
        }
    }
}
