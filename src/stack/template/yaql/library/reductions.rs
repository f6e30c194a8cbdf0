//! The functions that read a collection and give one value.

use super::operators::{add, greater, lesser};
use crate::stack::template::yaql::arguments::Lambda;
use crate::stack::template::yaql::fault::{YaqlResult, fail};
use crate::stack::template::yaql::machine::Machine;
use crate::stack::template::yaql::stream::Cursor;
use crate::stack::template::yaql::value::Value;

overloads! { machine;
    Either "len" (collection) => count(collection, machine)?;
    Method "count" (collection) => count(collection, machine)?;
    Method "contains" (collection: Cursor, value: Value) => collection.contains(&value, machine)?;
    Either "any" (collection, predicate) => any(collection, predicate, machine)?;
    Either "all" (collection, predicate) => all(collection, predicate, machine)?;
    Method "first" (collection: Cursor, default: Option<Value>) => require_item(collection.clone().next(machine)?.or(default))?;
    Method "last" (collection, default: Option<Value>) => require_item(last(collection, machine)?.or(default))?;
    Method "single" (collection) => single(collection, machine)?;
    Method "sum" (collection, initial) => reduce(collection, initial, add, machine)?;
    Method "max" (collection, initial) => reduce(collection, initial, greater, machine)?;
    Method "min" (collection, initial) => reduce(collection, initial, lesser, machine)?;
    Method "aggregate" | "reduce" (collection, selector: Lambda, seed) =>
        reduce(collection, seed, |total, item, machine| selector.call([&total, &item], machine), machine)?;
    Method "indexOf" (collection, item: Value) =>
        index(collection, Which::First, |other, machine| machine.are_equal(other, &item), machine)?;
    Method "lastIndexOf" (collection, item: Value) =>
        index(collection, Which::Last, |other, machine| machine.are_equal(other, &item), machine)?;
    Method "indexWhere" (collection, predicate: Lambda) =>
        index(collection, Which::First, |item, machine| predicate.holds(item, machine), machine)?;
    Method "lastIndexWhere" (collection, predicate: Lambda) =>
        index(collection, Which::Last, |item, machine| predicate.holds(item, machine), machine)?;
}

fn require_item(item: Option<Value<'_>>) -> YaqlResult<Value<'_>> {
    item.map_or(fail("the collection is empty"), Ok)
}

fn count<'a>(mut items: Cursor<'a>, machine: &mut Machine<'a>) -> YaqlResult<usize> {
    let mut count = 0;
    while items.next(machine)?.is_some() {
        count += 1;
    }
    Ok(count)
}

/// Whether any item matches. Without a predicate every item matches, even a false one.
fn any<'a>(
    mut items: Cursor<'a>,
    predicate: Option<Lambda<'a>>,
    machine: &mut Machine<'a>,
) -> YaqlResult<bool> {
    let found = items.find(machine, |item, machine| {
        (predicate.as_ref()).map_or(Ok(true), |predicate| predicate.holds(item, machine))
    })?;
    Ok(found.is_some())
}

fn all<'a>(
    mut items: Cursor<'a>,
    predicate: Option<Lambda<'a>>,
    machine: &mut Machine<'a>,
) -> YaqlResult<bool> {
    let exception = items.find(machine, |item, machine| {
        Ok(!Lambda::select(&predicate, item, machine)?.is_true())
    })?;
    Ok(exception.is_none())
}

fn last<'a>(mut items: Cursor<'a>, machine: &mut Machine<'a>) -> YaqlResult<Option<Value<'a>>> {
    if let Cursor::List(list, _) = &items {
        return Ok(list.iter().next_back());
    }
    let mut last = None;
    while let Some(item) = items.next(machine)? {
        last = Some(item);
    }
    Ok(last)
}

fn single<'a>(mut items: Cursor<'a>, machine: &mut Machine<'a>) -> YaqlResult<Value<'a>> {
    let first = require_item(items.next(machine)?)?;
    (items.next(machine)?).map_or(Ok(first), |_| fail("the collection has more than one item"))
}

fn reduce<'a>(
    mut items: Cursor<'a>,
    seed: Option<Value<'a>>,
    combine: impl Fn(Value<'a>, Value<'a>, &mut Machine<'a>) -> YaqlResult<Value<'a>>,
    machine: &mut Machine<'a>,
) -> YaqlResult<Value<'a>> {
    let mut total = seed.map_or_else(|| require_item(items.next(machine)?), Ok)?;
    while let Some(item) = items.next(machine)? {
        total = combine(total, item, machine)?;
    }
    Ok(total)
}

#[derive(PartialEq)]
enum Which {
    First,
    Last,
}

/// The index of the first or last matching item, or -1 if none matches.
fn index<'a>(
    mut items: Cursor<'a>,
    which: Which,
    matches: impl Fn(&Value<'a>, &mut Machine<'a>) -> YaqlResult<bool>,
    machine: &mut Machine<'a>,
) -> YaqlResult<i128> {
    let (mut index, mut found) = (-1, -1);
    items.find(machine, |item, machine| {
        index += 1;
        if matches(item, machine)? {
            found = index;
        }
        Ok(found >= 0 && which == Which::First)
    })?;
    Ok(found)
}
