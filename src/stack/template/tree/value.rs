//! `OS::Heat::Value`.

use crate::stack::data::Data;
use crate::stack::template::error::malformed;
use crate::stack::template::footprint::Budget;
use crate::stack::template::{ParameterType, TemplateFault};
use crate::text::Parse;

/// Computes the attributes of an `OS::Heat::Value` from its properties.
pub(crate) fn value_attributes(
    properties: &Data,
    budget: &mut Budget,
) -> Result<Data, TemplateFault> {
    known_keys(properties, "its properties", &["value", "type"])?;
    let unknown = (*properties == Data::Unknown).then_some(properties);
    let value = unknown
        .or(properties.get("value"))
        .ok_or(TemplateFault::MissingKey { key: "value" })?;
    let value = match properties.get("type").unwrap_or(&Data::Null) {
        Data::Unknown => Data::Unknown,
        Data::Null => value.clone(),
        name => {
            let expected = name
                .as_str()
                .and_then(|name| ParameterType::parse(name).ok());
            let expected = expected.ok_or(malformed(
                "type",
                "string, number, boolean, comma_delimited_list or json",
            ))?;
            let converted = match (expected, value.plain()) {
                (_, Data::Null | Data::Unknown)
                | (ParameterType::Json, Data::Map(_))
                | (ParameterType::CommaDelimitedList, Data::List(_)) => Some(value.clone()),
                (ParameterType::Json | ParameterType::CommaDelimitedList, _) => None,
                _ => expected.convert(value, budget)?,
            };
            converted.ok_or(TemplateFault::WrongType { expected })?
        }
    };
    Ok(Data::map([("value".into(), value)]))
}

/// Checks that a map has only `known` keys. The error does not name the offending key, since the
/// map may come from a secret.
pub(super) fn known_keys(
    map: &Data,
    what: &'static str,
    known: &'static [&'static str],
) -> Result<(), TemplateFault> {
    match map.entries() {
        None if *map != Data::Unknown => Err(malformed(what, "a map")),
        Some(entries)
            if entries
                .iter()
                .any(|(key, _)| !known.contains(&key.as_str())) =>
        {
            Err(TemplateFault::OtherKeys { what, known })
        }
        _ => Ok(()),
    }
}
