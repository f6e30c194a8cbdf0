//! The functions that make one lazy collection from others.

use std::collections::VecDeque;

use indexmap::IndexSet;

use super::lists::cursor_over;
use super::{math, sets};
use crate::stack::template::yaql::arguments::Lambda;
use crate::stack::template::yaql::cost;
use crate::stack::template::yaql::fault::{YaqlResult, fail};
use crate::stack::template::yaql::machine::Machine;
use crate::stack::template::yaql::stream::Cursor;
use crate::stack::template::yaql::value::Value;

overloads! { machine;
    Method "where" | "filter" (collection, predicate: Lambda) =>
        filter(collection, move |item, machine| predicate.holds(item, machine), machine)?;
    Method "select" | "map" (collection, selector: Lambda) =>
        map(collection, move |item, machine| selector.call([&item], machine), machine)?;
    Method "selectMany" (collection, selector) => select_many(collection, selector, machine)?;
    Either "distinct" (collection, key_selector) => distinct(collection, key_selector, machine)?;
    Either "enumerate" (collection, start: Option<i128>) => enumerate(collection, start.unwrap_or(0), machine)?;
    Method "skip" (collection, count) => skip(collection, super::count(count)?, machine)?;
    Method "limit" | "take" (collection, count) => take(collection, super::count(count)?, machine)?;
    Method "skipWhile" (collection, predicate) => skip_while(collection, predicate, machine)?;
    Method "takeWhile" (collection, predicate) => take_while(collection, predicate, machine)?;
    Either "append" (collection, items: Vec<Value>) => concat(vec![collection, cursor_over(items, machine)?], machine)?;
    Either "concat" (collections) => concat(collections, machine)?;
    Method "zip" (collections) => zip(collections, None, machine)?;
    Method "zipLongest" (collections, default: Option<Value>) => zip(collections, Some(default.unwrap_or_default()), machine)?;
    Method "join" (collection1, collection2, predicate, selector) => join(collection1, collection2, predicate, selector, machine)?;
    Method "accumulate" (collection, selector, seed) => accumulate(collection, selector, seed, machine)?;
}

fn filter<'a>(
    mut items: Cursor<'a>,
    mut is_kept: impl FnMut(&Value<'a>, &mut Machine<'a>) -> YaqlResult<bool> + 'a,
    machine: &mut Machine<'a>,
) -> YaqlResult<Value<'a>> {
    machine.stream(move |machine| items.find(machine, &mut is_kept))
}

fn map<'a>(
    mut items: Cursor<'a>,
    mut change: impl FnMut(Value<'a>, &mut Machine<'a>) -> YaqlResult<Value<'a>> + 'a,
    machine: &mut Machine<'a>,
) -> YaqlResult<Value<'a>> {
    machine.stream(move |machine| {
        items
            .next(machine)?
            .map(|item| change(item, machine))
            .transpose()
    })
}

/// Flattens the selector's results. A result that is not a collection counts as one item.
fn select_many<'a>(
    mut items: Cursor<'a>,
    selector: Lambda<'a>,
    machine: &mut Machine<'a>,
) -> YaqlResult<Value<'a>> {
    let mut inner = None::<Cursor<'a>>;
    machine.stream(move |machine| {
        loop {
            if let Some(inner) = &mut inner
                && let Some(item) = inner.next(machine)?
            {
                return Ok(Some(item));
            }
            let Some(item) = items.next(machine)? else {
                return Ok(None);
            };
            let selected = selector.call([&item], machine)?;
            inner = selected.cursor();
            if inner.is_none() {
                return Ok(Some(selected));
            }
        }
    })
}

fn distinct<'a>(
    items: Cursor<'a>,
    key: Option<Lambda<'a>>,
    machine: &mut Machine<'a>,
) -> YaqlResult<Value<'a>> {
    let mut seen = IndexSet::new();
    let is_first = move |item: &Value<'a>, machine: &mut Machine<'a>| {
        sets::is_new(&mut seen, Lambda::select(&key, item, machine)?, machine)
    };
    filter(items, is_first, machine)
}

fn enumerate<'a>(
    items: Cursor<'a>,
    start: i128,
    machine: &mut Machine<'a>,
) -> YaqlResult<Value<'a>> {
    let mut next = Some(start);
    let numbered = move |item, machine: &mut Machine<'a>| {
        let index = math::checked(next)?;
        next = next.and_then(|index| index.checked_add(1));
        Value::list([index, item], machine)
    };
    map(items, numbered, machine)
}

fn skip<'a>(items: Cursor<'a>, count: usize, machine: &mut Machine<'a>) -> YaqlResult<Value<'a>> {
    let mut skipped = 0..count;
    filter(items, move |_, _| Ok(skipped.next().is_none()), machine)
}

fn take<'a>(
    mut items: Cursor<'a>,
    count: usize,
    machine: &mut Machine<'a>,
) -> YaqlResult<Value<'a>> {
    let mut left = 0..count;
    machine.stream(move |machine| left.next().map_or(Ok(None), |_| items.next(machine)))
}

fn skip_while<'a>(
    items: Cursor<'a>,
    predicate: Lambda<'a>,
    machine: &mut Machine<'a>,
) -> YaqlResult<Value<'a>> {
    let mut has_started = false;
    let is_kept = move |item: &Value<'a>, machine: &mut Machine<'a>| {
        has_started = has_started || !predicate.holds(item, machine)?;
        Ok(has_started)
    };
    filter(items, is_kept, machine)
}

fn take_while<'a>(
    mut items: Cursor<'a>,
    predicate: Lambda<'a>,
    machine: &mut Machine<'a>,
) -> YaqlResult<Value<'a>> {
    machine.stream(move |machine| match items.next(machine)? {
        Some(item) if predicate.holds(&item, machine)? => Ok(Some(item)),
        _ => Ok(None),
    })
}

pub(super) fn concat<'a>(
    collections: Vec<Cursor<'a>>,
    machine: &mut Machine<'a>,
) -> YaqlResult<Value<'a>> {
    let mut left = VecDeque::from(collections);
    machine.stream(move |machine| {
        while let Some(items) = left.front_mut() {
            match items.next(machine)? {
                None => drop(left.pop_front()),
                item => return Ok(item),
            }
        }
        Ok(None)
    })
}

/// Zips the collections up to the shortest or, if there is a filler, up to the longest.
fn zip<'a>(
    mut collections: Vec<Cursor<'a>>,
    filler: Option<Value<'a>>,
    machine: &mut Machine<'a>,
) -> YaqlResult<Value<'a>> {
    machine.stream(move |machine| {
        let (mut row, mut has_item) = (Vec::new(), false);
        for items in &mut collections {
            let item = items.next(machine)?;
            has_item |= item.is_some();
            let Some(item) = item.or_else(|| filler.clone()) else {
                return Ok(None);
            };
            row.push(item);
        }
        has_item.then(|| Value::list(row, machine)).transpose()
    })
}

fn join<'a>(
    mut lefts: Cursor<'a>,
    rights: Cursor<'a>,
    predicate: Lambda<'a>,
    selector: Lambda<'a>,
    machine: &mut Machine<'a>,
) -> YaqlResult<Value<'a>> {
    let (rights, mut current) = (rights.repeatable(machine)?, None::<(Value<'a>, Cursor<'a>)>);
    machine.stream(move |machine| {
        loop {
            if let Some((left, rights)) = &mut current {
                let matches = |right: &Value<'a>, machine: &mut Machine<'a>| {
                    Ok(predicate.call([left, right], machine)?.is_true())
                };
                if let Some(right) = rights.find(machine, matches)? {
                    return selector.call([left, &right], machine).map(Some);
                }
            }
            let Some(left) = lefts.next(machine)? else {
                return Ok(None);
            };
            current = Some((left, rights.clone()));
        }
    })
}

/// Yields the seed or the first item, and then each running total.
fn accumulate<'a>(
    mut items: Cursor<'a>,
    selector: Lambda<'a>,
    mut seed: Option<Value<'a>>,
    machine: &mut Machine<'a>,
) -> YaqlResult<Value<'a>> {
    let mut total = None;
    machine.stream(move |machine| {
        machine.spend(cost::PULL)?;
        let next = seed
            .take()
            .map_or_else(|| items.next(machine), |seed| Ok(Some(seed)))?;
        total = match (total.take(), next) {
            (None, None) => return fail("`accumulate` needs a seed for an empty collection"),
            (Some(total), Some(item)) => Some(selector.call([&total, &item], machine)?),
            (_, next) => next,
        };
        Ok(total.clone())
    })
}
