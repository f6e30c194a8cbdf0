//! The types of parameters, and converting a value to one.

use crate::stack::data::Data;
use crate::stack::template::footprint::{self, Budget, Exhausted};
use crate::text::worded_enum;

worded_enum! {
    /// The type of a parameter. It prints as HOT spells it.
    #[non_exhaustive]
    ParameterType, "parameter type" {
        /// Text. A number becomes its text, and a boolean `True` or `False`.
        String = "string",
        /// An integer or a finite float, or text that spells one.
        Number = "number",
        /// A boolean, or one of `t`, `true`, `on`, `y`, `yes` and `1` or their opposites, in any case.
        Boolean = "boolean",
        /// A list of strings. Text is split at every comma, and not trimmed.
        CommaDelimitedList = "comma_delimited_list",
        /// Any value. Text, unless empty, is parsed as JSON.
        Json = "json",
    }
}

impl ParameterType {
    /// What is not known yet stays so.
    pub(crate) fn convert(
        self,
        value: &Data,
        budget: &mut Budget,
    ) -> Result<Option<Data>, Exhausted> {
        let text = |value: &Data| match value.plain() {
            Data::Text(_) | Data::Unknown => Some(value.clone()),
            other => other.as_text().map(Data::text),
        };
        Ok(match (self, value.plain()) {
            (_, Data::Unknown) | (Self::String, _) => text(value),
            (Self::Number, _) => number(value),
            (Self::Boolean, _) => boolean(value).map(Data::Bool),
            (Self::CommaDelimitedList, Data::List(items)) => {
                budget.scan(items.len() * 8)?;
                match items.iter().all(|item| item.as_str().is_some()) {
                    true => Some(value.clone()),
                    false => items
                        .iter()
                        .map(text)
                        .collect::<Option<Vec<_>>>()
                        .map(Data::list),
                }
            }
            (Self::CommaDelimitedList, Data::Text(items)) => {
                budget.spend(items.len() + items.matches(',').count() * footprint::VALUE)?;
                Some(Data::list(
                    items
                        .split(',')
                        .filter(|_| !items.is_empty())
                        .map(Data::text),
                ))
            }
            (Self::CommaDelimitedList, _) => None,
            (Self::Json, Data::Text(json)) if !json.is_empty() => budget.read_json(json)?,
            (Self::Json, _) => Some(value.clone()),
        })
    }
}

pub(crate) fn number(value: &Data) -> Option<Data> {
    let text = match value.plain() {
        Data::Unsigned(_) | Data::Negative(_) | Data::Float(_) => return Some(value.clone()),
        other => other.as_str()?.trim(),
    };
    // As in Python, an underscore may stand between two digits.
    let parts: Vec<_> = text.split('_').collect();
    let is_digit = |it: char| it.is_ascii_digit();
    let is_joined =
        |pair: &[&str]| matches!(pair, [a, b] if a.ends_with(is_digit) && b.starts_with(is_digit));
    let text = parts.windows(2).all(is_joined).then(|| parts.concat())?;
    match text.parse::<i128>() {
        Ok(integer) => (u64::try_from(integer).map(Data::Unsigned))
            .or_else(|_| i64::try_from(integer).map(Data::Negative))
            .ok(),
        Err(_) => text
            .parse()
            .ok()
            .filter(|number: &f64| number.is_finite())
            .map(Data::Float),
    }
}

pub(crate) fn boolean(value: &Data) -> Option<bool> {
    match &*value.as_text()?.trim().to_ascii_lowercase() {
        "t" | "true" | "on" | "y" | "yes" | "1" => Some(true),
        "f" | "false" | "off" | "n" | "no" | "0" => Some(false),
        _ => None,
    }
}
