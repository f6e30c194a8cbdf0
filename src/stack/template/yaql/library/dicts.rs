//! Dictionaries.

use super::sets;
use crate::stack::template::yaql::arguments::{Lambda, Pairs};
use crate::stack::template::yaql::cost;
use crate::stack::template::yaql::fault::{YaqlResult, fail};
use crate::stack::template::yaql::machine::Machine;
use crate::stack::template::yaql::stream::Cursor;
use crate::stack::template::yaql::value::{Dict, Entries, List, Shape, Value};

overloads! { machine;
    Function "dict" | "{…}" (pairs) => Value::dict(with_pairs(Entries::new(), pairs, machine)?, machine)?;
    Function "dict" (items) => from_items(items, machine)?;
    Method "toDict" (collection, key_selector, value_selector) => to_dict(collection, key_selector, value_selector, machine)?;
    Either "len" (dict: Dict) => dict.len();
    Method "get" (dict: Dict, key: Value, default: Option<Value>) => entry(&dict, &key, Some(default.unwrap_or_default()), machine)?;
    Method "containsKey" (dict: Dict, key: Value) => dict.get(&machine.scanned(key)?).is_some();
    Method "containsValue" (dict: Dict, value: Value) => contains_value(&dict, &value, machine)?;
    Method "keys" (dict: Dict) => Value::collection(dict.iter().map(|(key, _)| key).collect(), Shape::Keys, machine)?;
    Method "values" (dict: Dict) => values(&dict, machine)?;
    Method "items" (dict: Dict) => items(&dict, machine)?;
    Method "set" (dict: Dict, pairs) => Value::dict(with_pairs(dict.to_entries(machine)?, pairs, machine)?, machine)?;
    Method "set" (dict: Dict, replacements: Dict) => updated(&dict, replacements.iter(), machine)?;
    Method "set" (dict: Dict, key: Value, value: Value) => updated(&dict, [(key, value)], machine)?;
    Method "delete" (dict: Dict, keys) => without(&dict, keys, machine)?;
    Method "deleteAll" (dict: Dict, keys: Cursor) => without(&dict, keys.rest(machine)?, machine)?;
    Method "mergeWith" (dict: Dict, another: Dict, list_merger, item_merger, max_levels: Option<i128>) =>
        Merger { list_merger, item_merger }.merge(&dict, &another, max_levels.unwrap_or(0), machine)?;
}

/// Inserts an entry, and charges for hashing its key and for its temporary storage.
fn insert<'a>(
    entries: &mut Entries<'a>,
    key: Value<'a>,
    value: Value<'a>,
    machine: &mut Machine<'a>,
) -> YaqlResult<()> {
    machine.spend(cost::ENTRY)?;
    entries.insert(machine.scanned(key)?, value);
    Ok(())
}

fn with_pairs<'a>(
    mut entries: Entries<'a>,
    Pairs(pairs): Pairs<'a>,
    machine: &mut Machine<'a>,
) -> YaqlResult<Entries<'a>> {
    for (key, value) in pairs {
        insert(
            &mut entries,
            key.evaluate(machine)?,
            value.evaluate(machine)?,
            machine,
        )?;
    }
    Ok(entries)
}

/// Builds a dictionary, using the first two elements of each item as a key and a value. As in
/// Python, the elements of text are its characters, and those of a dictionary are its keys.
fn from_items<'a>(mut items: Cursor<'a>, machine: &mut Machine<'a>) -> YaqlResult<Value<'a>> {
    let mut entries = Entries::new();
    while let Some(item) = items.next(machine)? {
        let pair = match (&item, item.cursor()) {
            (_, Some(mut parts)) => parts.take(2, machine)?,
            (Value::Text(text), _) => {
                Vec::from_iter(text.chars().take(2).map(|part| part.to_string().into()))
            }
            (Value::Dict(dict), _) => Vec::from_iter(dict.iter().take(2).map(|(key, _)| key)),
            _ => Vec::new(),
        };
        let Ok([key, value]) = <[_; 2]>::try_from(pair) else {
            return fail("each item must have a key and a value");
        };
        insert(&mut entries, key, value, machine)?;
    }
    Value::dict(entries, machine)
}

fn to_dict<'a>(
    mut items: Cursor<'a>,
    key: Lambda<'a>,
    value: Option<Lambda<'a>>,
    machine: &mut Machine<'a>,
) -> YaqlResult<Value<'a>> {
    let mut entries = Entries::new();
    while let Some(item) = items.next(machine)? {
        let (key, value) = (
            key.call([&item], machine)?,
            Lambda::select(&value, &item, machine)?,
        );
        insert(&mut entries, key, value, machine)?;
    }
    Value::dict(entries, machine)
}

fn values<'a>(dict: &Dict<'a>, machine: &mut Machine<'a>) -> YaqlResult<Value<'a>> {
    Value::collection(
        dict.iter().map(|(_, value)| value).collect(),
        Shape::Values,
        machine,
    )
}

fn items<'a>(dict: &Dict<'a>, machine: &mut Machine<'a>) -> YaqlResult<Value<'a>> {
    let pairs = dict
        .iter()
        .map(|(key, value)| Value::list([key, value], machine));
    Value::collection(pairs.collect::<YaqlResult<_>>()?, Shape::Keys, machine)
}

fn contains_value<'a>(
    dict: &Dict<'a>,
    value: &Value<'a>,
    machine: &mut Machine<'a>,
) -> YaqlResult<bool> {
    let values = values(dict, machine)?.cursor();
    values.map_or(Ok(false), |values| values.contains(value, machine))
}

pub(super) fn updated<'a>(
    dict: &Dict<'a>,
    changes: impl IntoIterator<Item = (Value<'a>, Value<'a>)>,
    machine: &mut Machine<'a>,
) -> YaqlResult<Value<'a>> {
    let mut entries = dict.to_entries(machine)?;
    for (key, value) in changes {
        insert(&mut entries, key, value, machine)?;
    }
    Value::dict(entries, machine)
}

fn without<'a>(
    dict: &Dict<'a>,
    keys: Vec<Value<'a>>,
    machine: &mut Machine<'a>,
) -> YaqlResult<Value<'a>> {
    let (keys, mut entries) = (sets::distinct(keys, machine)?, Entries::new());
    for (key, value) in dict.iter() {
        machine.scan(&key)?;
        if !keys.contains(&key) {
            insert(&mut entries, key, value, machine)?;
        }
    }
    Value::dict(entries, machine)
}

/// The options of `mergeWith`. By default, two lists merge to their distinct items, and for other
/// values the second wins.
struct Merger<'a> {
    list_merger: Option<Lambda<'a>>,
    item_merger: Option<Lambda<'a>>,
}

impl<'a> Merger<'a> {
    /// Merges `levels` deep, or without limit if `levels` is 0. At the last level, dictionaries and
    /// lists are treated like any other value.
    fn merge(
        &self,
        first: &Dict<'a>,
        second: &Dict<'a>,
        levels: i128,
        machine: &mut Machine<'a>,
    ) -> YaqlResult<Value<'a>> {
        let mut entries = first.to_entries(machine)?;
        for (key, new) in second.iter() {
            machine.scan(&key)?;
            let merged = match (entries.get(&key), &new) {
                (None, _) => new,
                (Some(Value::Dict(old)), Value::Dict(new)) if levels != 1 => {
                    let levels = levels.max(1) - 1;
                    machine.nested(cost::CALL_DEPTH, |machine| {
                        self.merge(old, new, levels, machine)
                    })?
                }
                (Some(old), _) if levels != 1 => match (old.as_sequence(), new.as_sequence()) {
                    (Some(old), Some(new)) => self.lists(old, new, machine)?,
                    (_, None) if !matches!(new, Value::Dict(_)) => self.items(old, new, machine)?,
                    _ => return fail("a dictionary or a list can be merged only into another"),
                },
                (Some(old), _) => self.items(old, new, machine)?,
            };
            entries.insert(key, merged);
        }
        Value::dict(entries, machine)
    }

    fn lists(
        &self,
        old: &List<'a>,
        new: &List<'a>,
        machine: &mut Machine<'a>,
    ) -> YaqlResult<Value<'a>> {
        if let Some(merger) = &self.list_merger {
            return merger.call(
                [&Value::List(old.clone()), &Value::List(new.clone())],
                machine,
            );
        }
        let items = sets::distinct(old.iter().chain(new.iter()), machine)?;
        Value::list(Vec::from_iter(items), machine)
    }

    fn items(
        &self,
        old: &Value<'a>,
        new: Value<'a>,
        machine: &mut Machine<'a>,
    ) -> YaqlResult<Value<'a>> {
        match &self.item_merger {
            Some(merger) => merger.call([old, &new], machine),
            None => Ok(new),
        }
    }
}

pub(super) fn entry<'a>(
    dict: &Dict<'a>,
    key: &Value<'a>,
    default: Option<Value<'a>>,
    machine: &mut Machine<'a>,
) -> YaqlResult<Value<'a>> {
    machine.scan(key)?;
    (dict.get(key).or(default)).map_or(fail("the dictionary has no such key"), Ok)
}
