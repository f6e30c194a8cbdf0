//! The functions that generate collections, some of them endless.

use std::collections::VecDeque;

use indexmap::IndexSet;

use super::{math, sets};
use crate::stack::template::yaql::arguments::Lambda;
use crate::stack::template::yaql::fault::{YaqlResult, fail};
use crate::stack::template::yaql::machine::Machine;
use crate::stack::template::yaql::stream::Cursor;
use crate::stack::template::yaql::value::Value;

overloads! { machine;
    Function "range" (stop) => range(0, stop, 1, machine)?;
    Function "range" (start, stop, step: Option<i128>) => range(start, stop, step.unwrap_or(1), machine)?;
    Function "sequence" (start: Option<i128>, step: Option<i128>) => sequence(start.unwrap_or(0), step.unwrap_or(1), machine)?;
    Method "repeat" (value, times: Option<i128>) => repeat(value, times.unwrap_or(-1), machine)?;
    Method "cycle" (collection) => cycle(collection, machine)?;
    Function "generate" (initial, predicate, producer, selector, decycle) =>
        generate(initial, predicate, Generator::new(producer, selector, decycle), machine)?;
    Function "generateMany" (initial, producer, selector, decycle, depth_first: Option<bool>) =>
        generate_many(initial, Generator::new(producer, selector, decycle), depth_first == Some(true), machine)?;
}

fn range<'a>(
    start: i128,
    stop: i128,
    step: i128,
    machine: &mut Machine<'a>,
) -> YaqlResult<Value<'a>> {
    if step == 0 {
        return fail("the step must not be zero");
    }
    let numbers = std::iter::successors(Some(start), move |number| number.checked_add(step));
    let mut numbers = numbers.take_while(move |number| stop.cmp(number) == step.cmp(&0));
    machine.stream(move |_| Ok(numbers.next().map(Value::Integer)))
}

fn sequence<'a>(start: i128, step: i128, machine: &mut Machine<'a>) -> YaqlResult<Value<'a>> {
    let mut numbers = std::iter::successors(Some(start), move |number| number.checked_add(step));
    machine.stream(move |_| math::checked(numbers.next()).map(Some))
}

/// Repeats a value `times` times, or forever if `times` is negative.
fn repeat<'a>(value: Value<'a>, times: i128, machine: &mut Machine<'a>) -> YaqlResult<Value<'a>> {
    let mut left = 0..times;
    machine.stream(move |_| Ok((times < 0 || left.next().is_some()).then(|| value.clone())))
}

fn cycle<'a>(items: Cursor<'a>, machine: &mut Machine<'a>) -> YaqlResult<Value<'a>> {
    let start = items.repeatable(machine)?;
    let mut items = start.clone();
    machine.stream(move |machine| match items.next(machine)? {
        None => {
            items = start.clone();
            items.next(machine)
        }
        item => Ok(item),
    })
}

struct Generator<'a> {
    producer: Lambda<'a>,
    selector: Option<Lambda<'a>>,
    /// The items visited so far, if duplicates are to be skipped.
    seen: Option<IndexSet<Value<'a>>>,
}

impl<'a> Generator<'a> {
    fn new(producer: Lambda<'a>, selector: Option<Lambda<'a>>, skips_seen: Option<bool>) -> Self {
        Self {
            producer,
            selector,
            seen: (skips_seen == Some(true)).then(IndexSet::new),
        }
    }

    /// Returns the selector's result for an item, or `None` if the item is a duplicate to skip.
    fn visit(
        &mut self,
        item: &Value<'a>,
        machine: &mut Machine<'a>,
    ) -> YaqlResult<Option<Value<'a>>> {
        let is_new = (self.seen.as_mut())
            .map_or(Ok(true), |seen| sets::is_new(seen, item.clone(), machine))?;
        is_new
            .then(|| Lambda::select(&self.selector, item, machine))
            .transpose()
    }
}

/// The producer runs only when the next item is asked for.
fn generate<'a>(
    mut item: Value<'a>,
    predicate: Lambda<'a>,
    mut generator: Generator<'a>,
    machine: &mut Machine<'a>,
) -> YaqlResult<Value<'a>> {
    let mut has_started = false;
    machine.stream(move |machine| {
        if std::mem::replace(&mut has_started, true) {
            item = generator.producer.call([&item], machine)?;
        }
        match predicate.holds(&item, machine)? {
            true => generator.visit(&item, machine),
            false => Ok(None),
        }
    })
}

fn generate_many<'a>(
    initial: Value<'a>,
    mut generator: Generator<'a>,
    is_depth_first: bool,
    machine: &mut Machine<'a>,
) -> YaqlResult<Value<'a>> {
    let (mut queue, mut visited) = (VecDeque::from([initial]), None);
    machine.stream(move |machine| {
        if let Some(parent) = visited.take() {
            let Some(children) = generator.producer.call([&parent], machine)?.cursor() else {
                return fail("the producer of `generateMany` must give a collection");
            };
            let children = children.rest(machine)?;
            let count = children.len();
            queue.extend(children);
            queue.rotate_right(if is_depth_first { count } else { 0 });
        }
        while let Some(item) = queue.pop_front() {
            if let Some(selected) = generator.visit(&item, machine)? {
                visited = Some(item);
                return Ok(Some(selected));
            }
        }
        Ok(None)
    })
}
