//! The functions on lists and maps.

use std::collections::{BTreeMap, HashSet};

use smol_str::SmolStr;

use super::arguments::{
    CallResult, charged_clone, list, map_or_null, scanned, text, tuple, wrong, wrong_type,
};
use super::rendering::{equality_key, loosely_equal};
use crate::stack::data::{Data, PathRules};
use crate::stack::template::footprint::{self, Budget};

pub(super) fn concat(argument: &Data, is_unique: bool, budget: &mut Budget) -> CallResult {
    const MUST: &str = "be given a list of lists";
    let (mut all, mut seen) = (Vec::new(), HashSet::new());
    for items in list(argument, MUST)?
        .iter()
        .filter(|items| **items != Data::Null)
    {
        for item in list(items, MUST)? {
            if !is_unique || seen.insert(equality_key(item, budget)?) {
                all.push(charged_clone(item, budget)?);
            }
        }
    }
    Ok(Data::list(all))
}

fn entry(key: &SmolStr, value: &Data, budget: &mut Budget) -> CallResult<(SmolStr, Data)> {
    budget.spend(footprint::text(key.len()))?;
    Ok((key.clone(), charged_clone(value, budget)?))
}

pub(super) fn merge(argument: &Data, budget: &mut Budget) -> CallResult {
    const MUST: &str = "be given a list of maps";
    let mut all = Vec::new();
    for map in list(argument, MUST)? {
        for (key, value) in map_or_null(map, MUST)?.written_entries() {
            all.push(entry(key, value, budget)?);
        }
    }
    Ok(Data::ordered_map(all))
}

pub(super) fn replace(argument: &Data, budget: &mut Budget) -> CallResult {
    const MUST: &str = "be given a map, and a map with the maps `keys` and `values`";
    let [input, changes] = tuple(argument, MUST)?;
    if map_or_null(changes, MUST)?
        .written_entries()
        .any(|(key, _)| key != "keys" && key != "values")
    {
        return Err(wrong(MUST));
    }
    let section = |name| map_or_null(changes.get(name).unwrap_or(&Data::Null), MUST);
    let (keys, values) = (section("keys")?, section("values")?);
    let (mut all, mut made) = (Vec::new(), HashSet::new());
    for (key, value) in map_or_null(input, MUST)?.written_entries() {
        let new = match keys.get(key).unwrap_or(&Data::Null) {
            Data::Null => key.clone(),
            Data::Bool(flag) => flag.to_string().into(),
            new => new
                .as_text()
                .ok_or_else(|| wrong_type(new, "be given new keys that are strings"))?
                .into(),
        };
        if (new != *key && input.get(&new).is_some()) || !made.insert(new.clone()) {
            return Err(wrong("give no key a name that another has"));
        }
        let value = value
            .as_str()
            .and_then(|text| values.get(text))
            .unwrap_or(value);
        all.push(entry(&new, value, budget)?);
    }
    Ok(Data::ordered_map(all))
}

pub(super) fn filter(argument: &Data, budget: &mut Budget) -> CallResult {
    const MUST: &str = "be given two lists";
    let [values, items] = tuple(argument, MUST)?;
    let is_empty =
        |value: &Data| *value == Data::Null || value.as_str().is_some_and(|text| text.is_empty());
    if is_empty(items) {
        return Ok(items.clone());
    }
    let all = list(items, MUST)?;
    if is_empty(values) || all.is_empty() {
        return Ok(items.clone());
    }
    let unwanted = list(values, MUST)?
        .iter()
        .map(|value| equality_key(value, budget));
    let (unwanted, mut kept) = (unwanted.collect::<CallResult<HashSet<_>>>()?, Vec::new());
    for item in all {
        if !unwanted.contains(&equality_key(item, budget)?) {
            kept.push(charged_clone(item, budget)?);
        }
    }
    Ok(Data::list(kept))
}

pub(super) fn contains(argument: &Data, budget: &mut Budget) -> CallResult {
    const MUST: &str = "be given an item and a list, or two strings";
    let [item, within] = tuple(scanned(argument, budget)?, MUST)?;
    Ok(Data::Bool(match within.as_str() {
        Some(whole) => whole.contains(text(item, MUST)?.as_str()),
        None => list(within, MUST)?
            .iter()
            .any(|one| loosely_equal(one, item)),
    }))
}

pub(super) fn select(argument: &Data, budget: &mut Budget) -> CallResult {
    const MUST: &str = "be given an index and a list, or a key and a map";
    let [step, collection] = tuple(argument, MUST)?;
    let collection = match collection.as_str() {
        Some(json) if !json.is_empty() => budget.read_json(json)?.ok_or(wrong(MUST))?,
        Some(_) => Data::Null,
        None => collection.clone(),
    };
    let fits = match collection.plain() {
        Data::List(_) => step
            .as_text()
            .is_some_and(|index| index.parse::<i128>().is_ok()),
        Data::Map(_) => step.as_str().is_some(),
        Data::Null => true,
        other => return Err(wrong_type(other, MUST)),
    };
    let found = collection
        .select(std::slice::from_ref(step), PathRules::OfParameter)
        .cloned();
    fits.then(|| found.unwrap_or_else(|| Data::text("")))
        .ok_or_else(|| wrong_type(step, MUST))
}

pub(super) fn members_to_map(argument: &Data, budget: &mut Budget) -> CallResult {
    const MUST: &str = "be given two names, and a list of strings such as `.member.0.Name=a`";
    let [key_name, value_name, items] = tuple(scanned(argument, budget)?, MUST)?;
    let names = [text(key_name, MUST)?, text(value_name, MUST)?];
    let mut members = BTreeMap::<u64, [Option<&str>; 2]>::new();
    for item in list(items, MUST)? {
        let (path, value) = text(item, MUST)?.split_once('=').ok_or(wrong(MUST))?;
        let member = path
            .strip_prefix(".member.")
            .and_then(|rest| rest.split_once('.'));
        if let Some((Ok(number), name)) = member.map(|(number, name)| (number.parse(), name)) {
            let slots = members.entry(number).or_default().iter_mut().zip(names);
            slots
                .filter(|(_, own)| *own == name)
                .for_each(|(slot, _)| *slot = Some(value));
        }
    }
    let pairs = members
        .into_values()
        .filter_map(|[key, value]| key.zip(value));
    let entries = pairs.map(|(key, value)| entry(&key.into(), &Data::text(value), budget));
    Ok(Data::ordered_map(entries.collect::<CallResult<_>>()?))
}
