//! Making lists, editing collections by position, and cutting them into pieces.

use std::ops::Range;

use super::{bound, count};
use crate::stack::template::yaql::arguments::{Lambda, Sequence};
use crate::stack::template::yaql::cost;
use crate::stack::template::yaql::fault::{YaqlResult, mismatch};
use crate::stack::template::yaql::machine::Machine;
use crate::stack::template::yaql::stream::Cursor;
use crate::stack::template::yaql::value::{List, Value};

overloads! { machine;
    Function "list" (items) => Value::list(unpacked(items, machine)?, machine)?;
    Method "toList" (collection: Sequence) => Value::List(collection.0);
    Method "toList" (collection: Cursor) => Value::list(collection.rest(machine)?, machine)?;
    Either "len" (sequence: List) => sequence.len();
    Method "flatten" (collection) => flatten(vec![collection], |_| true, machine)?;
    Method "memorize" (collection: Cursor) => collection.repeatable(machine)?.into_value();
    Method "reverse" (collection) => reverse(collection, machine)?;
    Method "defaultIfEmpty" (collection, default) => default_if_empty(collection, default, machine)?;

    Method "delete" (collection, position, count) => replace(collection, span(position, count), cursor_over([], machine)?, machine)?;
    Method "replace" (collection, position, value: Value, count) => replace(collection, span(position, count), cursor_over([value], machine)?, machine)?;
    Method "replaceMany" (collection, position, values, count) => replace(collection, span(position, count), values, machine)?;
    Method "insert" (collection: Sequence, position, value) => insert_into_list(&collection.0, position, value, machine)?;
    Method "insert" (collection, position, value) => insert(collection, position, value, machine)?;
    Method "insertMany" (collection, position, values) => insert_many(collection, position, values, machine)?;

    Method "slice" (collection, length) => slice(collection, count(length)?, machine)?;
    Method "splitAt" (collection, index) => split_at(collection, index, machine)?;
    Method "splitWhere" (collection, predicate) => split_where(collection, predicate, machine)?;
    Method "sliceWhere" (collection, predicate) => slice_where(collection, predicate, machine)?;
}

/// Makes a cursor over the given items.
pub(super) fn cursor_over<'a>(
    items: impl Into<Vec<Value<'a>>>,
    machine: &mut Machine<'a>,
) -> YaqlResult<Cursor<'a>> {
    Value::list(items, machine)?.cursor().map_or(mismatch(), Ok)
}

/// Replaces each lazy collection among the values with its items.
pub(super) fn unpacked<'a>(
    values: Vec<Value<'a>>,
    machine: &mut Machine<'a>,
) -> YaqlResult<Vec<Value<'a>>> {
    let flat = flatten(vec![cursor_over(values, machine)?], Value::is_lazy, machine)?;
    flat.cursor()
        .map_or(mismatch(), |items| items.rest(machine))
}

/// Lazily flattens the items for which `is_opened` holds. `open` is the stack of collections being
/// read, with the innermost last.
fn flatten<'a>(
    mut open: Vec<Cursor<'a>>,
    is_opened: fn(&Value<'a>) -> bool,
    machine: &mut Machine<'a>,
) -> YaqlResult<Value<'a>> {
    machine.stream(move |machine| {
        while let Some(items) = open.last_mut() {
            let Some(item) = items.next(machine)? else {
                open.pop();
                continue;
            };
            let Some(inner) = item.cursor().filter(|_| is_opened(&item)) else {
                return Ok(Some(item));
            };
            machine.spend(cost::ENTRY)?;
            open.push(inner);
        }
        Ok(None)
    })
}

fn reverse<'a>(items: Cursor<'a>, machine: &mut Machine<'a>) -> YaqlResult<Value<'a>> {
    let mut items = items.rest(machine)?;
    items.reverse();
    machine.stream_of(items)
}

fn default_if_empty<'a>(
    items: Cursor<'a>,
    default: Cursor<'a>,
    machine: &mut Machine<'a>,
) -> YaqlResult<Value<'a>> {
    let mut items = items.repeatable(machine)?;
    let is_empty = items.next(machine)?.is_none();
    Ok(if is_empty { default } else { items }.into_value())
}

/// The range of `count` indexes from `position`. A negative count extends to the end.
fn span(position: i128, count: Option<i128>) -> Range<i128> {
    match count.unwrap_or(1) {
        ..0 => position..i128::MAX,
        count => position..position.saturating_add(count),
    }
}

/// Replaces the items in `span` with `new`. If the span contains no item, nothing is inserted.
fn replace<'a>(
    mut items: Cursor<'a>,
    span: Range<i128>,
    mut new: Cursor<'a>,
    machine: &mut Machine<'a>,
) -> YaqlResult<Value<'a>> {
    let (mut indexes, mut has_removed) = (0.., false);
    machine.stream(move |machine| {
        loop {
            if has_removed && let Some(item) = new.next(machine)? {
                return Ok(Some(item));
            }
            match items.next(machine)? {
                Some(_) if indexes.next().is_some_and(|index| span.contains(&index)) => {
                    has_removed = true
                }
                item => return Ok(item),
            }
        }
    })
}

fn insert_into_list<'a>(
    list: &List<'a>,
    position: i128,
    value: Value<'a>,
    machine: &mut Machine<'a>,
) -> YaqlResult<Value<'a>> {
    let mut items = Vec::from_iter(list.iter());
    items.insert(bound(position, items.len()), value);
    Value::list(items, machine)
}

/// Inserts into a collection that is not a sequence. A set is refused, and a negative position
/// inserts nothing.
fn insert<'a>(
    collection: Value<'a>,
    position: i128,
    value: Value<'a>,
    machine: &mut Machine<'a>,
) -> YaqlResult<Value<'a>> {
    let Some(items) = collection
        .cursor()
        .filter(|_| collection.as_set().is_none())
    else {
        return mismatch();
    };
    let new = cursor_over(Vec::from_iter((position >= 0).then_some(value)), machine)?;
    insert_many(items, position, new, machine)
}

fn insert_many<'a>(
    mut items: Cursor<'a>,
    mut before: i128,
    mut new: Cursor<'a>,
    machine: &mut Machine<'a>,
) -> YaqlResult<Value<'a>> {
    machine.stream(move |machine| {
        if before > 0
            && let Some(item) = items.next(machine)?
        {
            before -= 1;
            return Ok(Some(item));
        }
        new.next(machine)?
            .map_or_else(|| items.next(machine), |item| Ok(Some(item)))
    })
}

fn slice<'a>(
    mut items: Cursor<'a>,
    length: usize,
    machine: &mut Machine<'a>,
) -> YaqlResult<Value<'a>> {
    machine.stream(move |machine| {
        let piece = items.take(length, machine)?;
        (!piece.is_empty())
            .then(|| Value::list(piece, machine))
            .transpose()
    })
}

fn split_at<'a>(
    items: Cursor<'a>,
    index: i128,
    machine: &mut Machine<'a>,
) -> YaqlResult<Value<'a>> {
    let mut head = items.rest(machine)?;
    let tail = head.split_off(bound(index, head.len()));
    Value::list(
        [Value::list(head, machine)?, Value::list(tail, machine)?],
        machine,
    )
}

/// Splits at the matching items, and drops them. An empty last piece is dropped too.
fn split_where<'a>(
    mut items: Cursor<'a>,
    is_separator: Lambda<'a>,
    machine: &mut Machine<'a>,
) -> YaqlResult<Value<'a>> {
    machine.stream(move |machine| {
        let mut piece = Vec::new();
        let separator = items.find(machine, |item, machine| {
            let ends_piece = is_separator.holds(item, machine)?;
            piece.extend((!ends_piece).then(|| item.clone()));
            Ok(ends_piece)
        })?;
        (separator.is_some() || !piece.is_empty())
            .then(|| Value::list(piece, machine))
            .transpose()
    })
}

/// A new piece starts wherever the key changes.
fn slice_where<'a>(
    mut items: Cursor<'a>,
    key: Lambda<'a>,
    machine: &mut Machine<'a>,
) -> YaqlResult<Value<'a>> {
    let (mut piece, mut last_key) = (Vec::new(), None);
    machine.stream(move |machine| {
        let first_of_next = items.find(machine, |item, machine| {
            let key = key.call([item], machine)?;
            let earlier = last_key.replace(key.clone());
            let is_same = earlier.map_or(Ok(true), |earlier| machine.are_equal(&earlier, &key))?;
            piece.extend(is_same.then(|| item.clone()));
            Ok(!is_same)
        })?;
        let whole = std::mem::replace(&mut piece, Vec::from_iter(first_of_next));
        (!whole.is_empty())
            .then(|| Value::list(whole, machine))
            .transpose()
    })
}
