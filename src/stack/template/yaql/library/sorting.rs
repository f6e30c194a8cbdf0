//! Ordering and grouping.

use indexmap::IndexMap;

use crate::stack::template::yaql::arguments::Lambda;
use crate::stack::template::yaql::cost;
use crate::stack::template::yaql::fault::{Fault, Problem, YaqlResult, mismatch};
use crate::stack::template::yaql::machine::Machine;
use crate::stack::template::yaql::stream::Cursor;
use crate::stack::template::yaql::value::{List, Shape, Value};

overloads! { machine;
    Method "orderBy" (collection, selector) => order_by(collection, &selector, false, machine)?;
    Method "orderByDescending" (collection, selector) => order_by(collection, &selector, true, machine)?;
    Method "thenBy" (collection, selector) => then_by(collection, &selector, false, machine)?;
    Method "thenByDescending" (collection, selector) => then_by(collection, &selector, true, machine)?;
    Method "groupBy" (collection, key_selector, value_selector, aggregator) =>
        group_by(collection, key_selector, value_selector, aggregator, machine)?;
}

fn order_by<'a>(
    items: Cursor<'a>,
    key: &Lambda<'a>,
    is_descending: bool,
    machine: &mut Machine<'a>,
) -> YaqlResult<Value<'a>> {
    let items = items.rest(machine)?;
    sort_ties(
        &[items.len()],
        items.into_iter(),
        key,
        is_descending,
        machine,
    )
}

fn then_by<'a>(
    sorted: List<'a>,
    key: &Lambda<'a>,
    is_descending: bool,
    machine: &mut Machine<'a>,
) -> YaqlResult<Value<'a>> {
    match sorted.shape() {
        Shape::Sorted(ties) => sort_ties(ties, sorted.iter(), key, is_descending, machine),
        _ => mismatch(),
    }
}

/// Sorts each run of tied items. The key of an item that is tied with no other is not evaluated.
fn sort_ties<'a>(
    ties: &[usize],
    mut items: impl Iterator<Item = Value<'a>>,
    key: &Lambda<'a>,
    is_descending: bool,
    machine: &mut Machine<'a>,
) -> YaqlResult<Value<'a>> {
    let (mut sorted, mut still_tied) = (Vec::new(), Vec::new());
    for &length in ties {
        let keyed = items.by_ref().take(length).map(|item| match length {
            1 => Ok((Value::Null, item)),
            _ => Ok((key.call([&item], machine)?, item)),
        });
        let mut keyed = keyed.collect::<YaqlResult<Vec<_>>>()?;
        if !Value::can_be_sorted(keyed.iter().map(|(key, _)| key)) {
            return mismatch();
        }
        machine.sort_by(&mut keyed, |(key, _)| key, is_descending)?;
        still_tied.extend(keyed.chunk_by(|(a, _), (b, _)| a == b).map(<[_]>::len));
        sorted.extend(keyed.into_iter().map(|(_, item)| item));
    }
    Value::collection(sorted, Shape::Sorted(still_tied), machine)
}

fn group_by<'a>(
    mut items: Cursor<'a>,
    key: Lambda<'a>,
    value: Option<Lambda<'a>>,
    aggregator: Option<Lambda<'a>>,
    machine: &mut Machine<'a>,
) -> YaqlResult<Value<'a>> {
    let mut groups = IndexMap::<_, Vec<_>>::new();
    while let Some(item) = items.next(machine)? {
        let (value, key) = (
            Lambda::select(&value, &item, machine)?,
            key.call([&item], machine)?,
        );
        machine.spend(cost::OBJECT + cost::ENTRY)?;
        groups.entry(machine.scanned(key)?).or_default().push(value);
    }
    let (mut groups, mut convention) = (groups.into_iter(), Convention::Undecided);
    machine.stream(move |machine| {
        let Some((key, values)) = groups.next() else {
            return Ok(None);
        };
        let values = Value::list(values, machine)?;
        Ok(Some(match &aggregator {
            Some(aggregator) => convention.aggregate(aggregator, key, values, machine)?,
            None => Value::list([key, values], machine)?,
        }))
    })
}

/// The calling convention of a `groupBy` aggregator. yaql detects it by trying the aggregator on a
/// group's values first.
#[derive(Clone, Copy)]
enum Convention {
    Undecided,
    /// The aggregator takes the values, and its result is paired with the key.
    Values,
    /// The aggregator takes `[key, values]` and returns the whole pair. The fault came from trying
    /// it on the values alone.
    Pair(Fault),
}

impl Convention {
    fn aggregate<'a>(
        &mut self,
        aggregator: &Lambda<'a>,
        key: Value<'a>,
        values: Value<'a>,
        machine: &mut Machine<'a>,
    ) -> YaqlResult<Value<'a>> {
        let first_fault = match *self {
            Self::Pair(fault) => fault,
            _ => match (aggregator.call([&values], machine), *self) {
                (Ok(result), _) => {
                    // A group of two values looks like a pair, so it may leave the convention
                    // undecided.
                    let is_ambiguous = match first_of_two(&values).zip(first_of_two(&result)) {
                        Some((given, made)) => machine.are_equal(&given, &made)?,
                        None => false,
                    };
                    if !is_ambiguous {
                        *self = Self::Values;
                    }
                    return Value::list([key, result], machine);
                }
                (Err(fault), Self::Undecided)
                    if matches!(fault.problem, Problem::Mismatch | Problem::OutOfRange) =>
                {
                    fault
                }
                (Err(fault), _) => return Err(fault),
            },
        };
        *self = Self::Pair(first_fault);
        let pair = Value::list([key, values], machine)?;
        match aggregator.call([&pair], machine) {
            Ok(result) if first_of_two(&result).is_some() => Ok(result),
            Err(fault) if fault.problem == Problem::Exhausted => Err(fault),
            _ => Err(first_fault),
        }
    }
}

fn first_of_two<'a>(value: &Value<'a>) -> Option<Value<'a>> {
    value.as_sequence().filter(|list| list.len() == 2)?.get(0)
}
