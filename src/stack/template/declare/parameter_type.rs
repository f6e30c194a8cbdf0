//! The types of parameters, and converting a value to one.

use smol_str::format_smolstr;

use crate::stack::data::Data;
use crate::stack::template::digits::without_underscores;
use crate::stack::template::footprint::{self, Budget, Exhausted};
use crate::stack::template::yaql::python_text;
use crate::text::worded_enum;

worded_enum! {
    /// The type of a parameter. It prints as HOT spells it.
    #[non_exhaustive]
    ParameterType, "parameter type" {
        /// Text. A number is converted to its text, a boolean to `True` or `False`, and a list or a
        /// map to the text that Python prints for it.
        String = "string",
        /// An integer or a finite float, or text that spells one.
        Number = "number",
        /// A boolean, or one of `t`, `true`, `on`, `y`, `yes` and `1` or their opposites, in any
        /// case.
        Boolean = "boolean",
        /// A list of strings. Text is split at every comma, and not trimmed. Each item of a list
        /// becomes the text that Python prints for it.
        CommaDelimitedList = "comma_delimited_list",
        /// Any value. Text, unless empty, is parsed as JSON.
        Json = "json",
    }
}

impl ParameterType {
    /// Converts a value to this type, or returns `None` if that is impossible. An unknown value
    /// stays unknown.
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
                    false => {
                        let texts = items.iter().map(|item| item_text(item, budget));
                        Some(Data::list(texts.collect::<Result<Vec<_>, _>>()?))
                    }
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

    /// Prepares a default or a request's value for conversion. For a string parameter, a list or a
    /// map becomes the text that Python prints for it.
    pub(crate) fn given_as_value(
        self,
        given: &Data,
        budget: &mut Budget,
    ) -> Result<Data, Exhausted> {
        match (self, given.plain()) {
            (Self::String, Data::List(_) | Data::Map(_)) => item_text(given, budget),
            _ => Ok(given.clone()),
        }
    }

    /// Prepares an owner's property for use as a parameter of its nested template. In a
    /// comma-delimited list, null becomes empty text, and a map becomes one
    /// `.member.INDEX.KEY=VALUE` item for each entry.
    pub(crate) fn property_as_value(
        self,
        property: &Data,
        budget: &mut Budget,
    ) -> Result<Data, Exhausted> {
        let is_special = |item: &Data| *item == Data::Null || item.entries().is_some();
        let items = property
            .items()
            .filter(|_| self == Self::CommaDelimitedList);
        let Some(items) = items.filter(|items| items.iter().any(is_special)) else {
            return Ok(property.clone());
        };
        let mut flat = Vec::new();
        for (index, item) in items.iter().enumerate() {
            match item {
                Data::Null => flat.push(Data::text("")),
                _ if !item.is_known() => flat.push(Data::Unknown),
                _ if item.entries().is_none() => flat.push(item.clone()),
                _ => {
                    for (key, value) in item.written_entries() {
                        budget.spend(footprint::VALUE + footprint::text(key.len()))?;
                        let value = python_text(value, budget)?;
                        flat.push(Data::text(format_smolstr!(".member.{index}.{key}={value}")));
                    }
                }
            }
        }
        Ok(Data::list(flat))
    }

    pub(crate) fn empty_value(self) -> Data {
        match self {
            Self::String => Data::text(""),
            Self::Number => Data::Unsigned(0),
            Self::Boolean => Data::Bool(false),
            Self::CommaDelimitedList => Data::list([]),
            Self::Json => Data::map([]),
        }
    }
}

fn item_text(item: &Data, budget: &mut Budget) -> Result<Data, Exhausted> {
    match item.plain() {
        Data::Text(_) => Ok(item.clone()),
        _ if !item.is_known() => Ok(Data::Unknown),
        _ => python_text(item, budget).map(Data::text),
    }
}

pub(crate) fn number(value: &Data) -> Option<Data> {
    let text = match value.plain() {
        Data::Unsigned(_) | Data::Negative(_) | Data::Float(_) => return Some(value.clone()),
        other => other.as_str()?.trim(),
    };
    let text = without_underscores(text)?;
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
