//! The operators that work on more than one type.

use std::cmp::Ordering;

use super::dicts::{self, entry};
use super::{clamped, math, queries, sets};
use crate::stack::template::yaql::arguments::{Lambda, Number, Sequence};
use crate::stack::template::yaql::cost;
use crate::stack::template::yaql::fault::{Problem, YaqlResult, fail, mismatch};
use crate::stack::template::yaql::machine::Machine;
use crate::stack::template::yaql::stream::Cursor;
use crate::stack::template::yaql::value::{Dict, Scope, Shape, Value};
use smol_str::SmolStr;

overloads! { machine;
    Function "." (receiver, key) => member(receiver, key, machine)?;
    Function "[]" (list: Sequence, index: i128) => item(&list, index)?;
    Function "[]" (dict: Dict, key: Value, default: Option<Value>) => entry(&dict, &key, default, machine)?;
    Function "[…]" (items: Vec<Value>) => Value::list(items, machine)?;
    Function "->" (context: Scope, body: Lambda) => body.evaluate_in(&context, machine)?;
    Function "not …" (operand: Value) => !operand.is_true();
    Function "and" (left, right) => first_that_is(false, left, right, machine)?;
    Function "or" (left, right) => first_that_is(true, left, right, machine)?;
    Function "=" (left: Value, right: Value) => machine.are_equal(&left, &right)?;
    Function "!=" (left: Value, right: Value) => !machine.are_equal(&left, &right)?;
    Function "<" (left: Value, right: Value) => compare(&left, &right, machine)?.is_some_and(Ordering::is_lt);
    Function "<=" (left: Value, right: Value) => compare(&left, &right, machine)?.is_some_and(Ordering::is_le);
    Function ">" (left: Value, right: Value) => compare(&left, &right, machine)?.is_some_and(Ordering::is_gt);
    Function ">=" (left: Value, right: Value) => compare(&left, &right, machine)?.is_some_and(Ordering::is_ge);
    Function "in" (item: Value, collection: Cursor) => collection.contains(&item, machine)?;
    Function "in" (part: SmolStr, text: SmolStr) => text.contains(part.as_str());
    Function "+" (left, right) => add(left, right, machine)?;
    Function "*" (sequence: Sequence, times: i128) => repeat_list(&sequence, times, machine)?;
    Function "*" (times: i128, sequence: Sequence) => repeat_list(&sequence, times, machine)?;
    Function "*" (text: SmolStr, times: i128) => repeat_text(&text, times, machine)?;
    Function "*" (times: i128, text: SmolStr) => repeat_text(&text, times, machine)?;
    Function "max" (a, b) => greater(a, b, machine)?;
    Function "min" (a, b) => lesser(a, b, machine)?;
}

/// Looks up a key in a dictionary, or lazily in each item of a collection.
fn member<'a>(
    receiver: Value<'a>,
    key: Value<'a>,
    machine: &mut Machine<'a>,
) -> YaqlResult<Value<'a>> {
    match (&receiver, receiver.cursor()) {
        (Value::Dict(dict), _) => entry(dict, &key, None, machine),
        (_, Some(mut items)) => machine.stream(move |machine| {
            let item = items.next(machine)?;
            item.map(|item| member(item, key.clone(), machine))
                .transpose()
        }),
        _ => fail("only a dictionary or a collection has keys"),
    }
}

fn item<'a>(Sequence(list): &Sequence<'a>, index: i128) -> YaqlResult<Value<'a>> {
    let from_start = if index < 0 {
        index + list.len() as i128
    } else {
        index
    };
    let found = usize::try_from(from_start)
        .ok()
        .and_then(|index| list.get(index));
    found.ok_or(Problem::OutOfRange.into())
}

/// The left value if its truth is `truth`, and otherwise the right one.
fn first_that_is<'a>(
    truth: bool,
    left: Value<'a>,
    right: Lambda<'a>,
    machine: &mut Machine<'a>,
) -> YaqlResult<Value<'a>> {
    match left.is_true() == truth {
        true => Ok(left),
        false => right.evaluate(machine),
    }
}

/// Orders two values. Returns `None` for two sets if neither is a subset of the other.
fn compare<'a>(
    left: &Value<'a>,
    right: &Value<'a>,
    machine: &mut Machine<'a>,
) -> YaqlResult<Option<Ordering>> {
    machine.scan(left)?;
    let Some((left_set, right_set)) = left.as_set().zip(right.as_set()) else {
        return left
            .order(right)
            .map_or(mismatch(), |order| Ok(Some(order)));
    };
    machine.scan(right)?;
    let order = left_set.len().cmp(&right_set.len());
    let are_nested = match order {
        Ordering::Less => left_set.is_subset(right_set),
        _ => right_set.is_subset(left_set),
    };
    Ok(are_nested.then_some(order))
}

pub(super) fn greater<'a>(
    a: Value<'a>,
    b: Value<'a>,
    machine: &mut Machine<'a>,
) -> YaqlResult<Value<'a>> {
    let is_less = compare(&a, &b, machine)? == Some(Ordering::Less);
    Ok(if is_less { b } else { a })
}

pub(super) fn lesser<'a>(
    a: Value<'a>,
    b: Value<'a>,
    machine: &mut Machine<'a>,
) -> YaqlResult<Value<'a>> {
    let is_less = compare(&a, &b, machine)? == Some(Ordering::Less);
    Ok(if is_less { a } else { b })
}

pub(super) fn add<'a>(
    left: Value<'a>,
    right: Value<'a>,
    machine: &mut Machine<'a>,
) -> YaqlResult<Value<'a>> {
    if let Some((left, right)) = Number::of_value(&left).zip(Number::of_value(&right)) {
        return math::arithmetic(left, right, i128::checked_add, |a, b| a + b);
    }
    match (&left, &right) {
        (Value::Text(left), Value::Text(right)) => {
            machine.spend(left.len() + right.len())?;
            Ok([left.as_str(), right].concat().into())
        }
        (Value::Dict(left), Value::Dict(right)) => dicts::updated(left, right.iter(), machine),
        (Value::List(a), Value::List(b)) if [a.shape(), b.shape()] == [&Shape::Sequence; 2] => {
            Value::list(Vec::from_iter(a.iter().chain(b.iter())), machine)
        }
        (Value::List(a), Value::List(b)) if [a.shape(), b.shape()] == [&Shape::Set; 2] => {
            sets::set_of(a.iter().chain(b.iter()), machine)
        }
        _ => match left.cursor().zip(right.cursor()) {
            Some(both) => queries::concat(<[_; 2]>::from(both).into(), machine),
            None => mismatch(),
        },
    }
}

fn repeat_list<'a>(
    Sequence(list): &Sequence<'a>,
    times: i128,
    machine: &mut Machine<'a>,
) -> YaqlResult<Value<'a>> {
    let length = list.len().saturating_mul(clamped(times));
    machine.spend(length.saturating_mul(cost::ITEM))?;
    let items = (0..length).filter_map(|index| list.get(index % list.len()));
    Value::list(Vec::from_iter(items), machine)
}

fn repeat_text(text: &str, times: i128, machine: &mut Machine<'_>) -> YaqlResult<String> {
    machine.spend(text.len().saturating_mul(clamped(times)))?;
    Ok(text.repeat(clamped(times)))
}
