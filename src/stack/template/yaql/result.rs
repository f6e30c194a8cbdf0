//! Turning the result of an expression into plain data.

use smol_str::SmolStr;

use super::cost;
use super::fault::{YaqlResult, fail};
use super::machine::Machine;
use super::printing::scalar_text;
use super::value::{Dict, List, Value};
use crate::stack::data::Data;
use crate::stack::template::footprint;

/// Reads the lazy collections in a value to their ends. Sets become lists, and keys become text.
pub(super) fn to_data<'a>(value: &Value<'a>, machine: &mut Machine<'a>) -> YaqlResult<Data> {
    machine.spend(footprint::VALUE)?;
    Ok(match value {
        Value::Null => Data::Null,
        Value::Bool(flag) => Data::Bool(*flag),
        Value::Integer(number) => (u64::try_from(*number).map(Data::Unsigned))
            .or_else(|_| i64::try_from(*number).map(Data::Negative))
            .or(fail("its result has an integer of more than 64 bits"))?,
        Value::Float(number) => Data::Float(*number),
        Value::Text(text) => {
            machine.spend(footprint::text(text.len()))?;
            Data::text(text.clone())
        }
        Value::List(List::Shared(data)) | Value::Dict(Dict::Shared(data)) => {
            machine.spend(footprint::shared(data))?;
            data.clone()
        }
        Value::Dict(dict) => machine.nested(cost::CALL_DEPTH, |machine| {
            let entries = (dict.iter())
                .map(|(key, value)| Ok((key_text(&key, machine)?, to_data(&value, machine)?)));
            entries.collect::<YaqlResult<_>>().map(Data::ordered_map)
        })?,
        _ => machine.nested(cost::CALL_DEPTH, |machine| {
            let Some(mut cursor) = value.cursor() else {
                return fail("its result has a regular expression or a context in it");
            };
            let mut items = Vec::new();
            while let Some(item) = cursor.next(machine)? {
                items.push(to_data(&item, machine)?);
            }
            Ok(Data::list(items))
        })?,
    })
}

fn key_text(key: &Value<'_>, machine: &mut Machine<'_>) -> YaqlResult<SmolStr> {
    let Some(text) = scalar_text(key) else {
        return fail("its result has a key that is a collection");
    };
    machine.spend(footprint::text(text.len()))?;
    Ok(text)
}
