//! Sets.

use indexmap::IndexSet;

use super::lists::unpacked;
use crate::stack::template::yaql::arguments::Set;
use crate::stack::template::yaql::cost;
use crate::stack::template::yaql::fault::YaqlResult;
use crate::stack::template::yaql::machine::Machine;
use crate::stack::template::yaql::stream::Cursor;
use crate::stack::template::yaql::value::{Shape, Value};

overloads! { machine;
    Function "set" (items) => set_of(unpacked(items, machine)?, machine)?;
    Method "toSet" (collection: Cursor) => set_of(collection.rest(machine)?, machine)?;
    Method "union" (left: Set, right: Set) => set_of(left.0.iter().chain(right.0.iter()), machine)?;
    Method "add" (set: Set, values: Vec<Value>) => set_of(set.0.iter().chain(values), machine)?;
    Method "intersect" (left: Set, right: Set) => combine(left, right.0.iter(), Keep::Both, machine)?;
    Method "difference" (left: Set, right: Set) => combine(left, right.0.iter(), Keep::LeftOnly, machine)?;
    Function "-" (left: Set, right: Set) => combine(left, right.0.iter(), Keep::LeftOnly, machine)?;
    Method "remove" (set: Set, values: Vec<Value>) => combine(set, values, Keep::LeftOnly, machine)?;
    Method "symmetricDifference" (left: Set, right: Set) => combine(left, right.0.iter(), Keep::EitherOnly, machine)?;
}

/// Adds an item to those that have been seen, and tells whether it is new.
pub(super) fn is_new<'a>(
    seen: &mut IndexSet<Value<'a>>,
    item: Value<'a>,
    machine: &mut Machine<'a>,
) -> YaqlResult<bool> {
    machine.spend(cost::ENTRY)?;
    Ok(seen.insert(machine.scanned(item)?))
}

/// Removes duplicates, keeping the first occurrence of each item.
pub(super) fn distinct<'a>(
    items: impl IntoIterator<Item = Value<'a>>,
    machine: &mut Machine<'a>,
) -> YaqlResult<IndexSet<Value<'a>>> {
    let mut seen = IndexSet::new();
    for item in items {
        is_new(&mut seen, item, machine)?;
    }
    Ok(seen)
}

/// Makes a set. A set of numbers or of strings is sorted, so that reordering its inputs causes no
/// update.
pub(super) fn set_of<'a>(
    items: impl IntoIterator<Item = Value<'a>>,
    machine: &mut Machine<'a>,
) -> YaqlResult<Value<'a>> {
    let mut items = Vec::from_iter(distinct(items, machine)?);
    if Value::can_be_sorted(&items) {
        machine.sort_by(&mut items, |item| item, false)?;
    }
    Value::collection(items, Shape::Set, machine)
}

enum Keep {
    Both,
    LeftOnly,
    EitherOnly,
}

fn combine<'a>(
    Set(left): Set<'a>,
    right: impl IntoIterator<Item = Value<'a>>,
    keep: Keep,
    machine: &mut Machine<'a>,
) -> YaqlResult<Value<'a>> {
    let (left, right) = (distinct(left.iter(), machine)?, distinct(right, machine)?);
    let kept: Vec<_> = match keep {
        Keep::Both => left.intersection(&right).cloned().collect(),
        Keep::LeftOnly => left.difference(&right).cloned().collect(),
        Keep::EitherOnly => left.symmetric_difference(&right).cloned().collect(),
    };
    set_of(kept, machine)
}
