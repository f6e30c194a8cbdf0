//! The state of one evaluation: its budget, its recursion depth and its lazy collections.

use std::collections::HashMap;
use std::rc::Rc;

use smol_str::SmolStr;

use super::cost;
use super::fault::{YaqlResult, fail};
use super::value::{Dict, Entries, Extent, List, Shape, StreamId, Value};
use crate::stack::template::footprint::Budget;
use crate::stack::template::regex::{Flags, Regex};

/// The limit on the machine's recursion. It allows deeper expressions than Python's own limit does.
const MAX_DEPTH: usize = 500;

pub(super) struct Machine<'a> {
    pub(super) budget: Budget,
    pub(super) streams: Streams<'a>,
    /// Whether `def` has run. Until then, no scope need be searched for functions.
    pub(super) has_definitions: bool,
    regexes: HashMap<(SmolStr, Flags), Rc<Regex>>,
    depth: usize,
}

/// The next item of a collection, or `None` at its end.
pub(super) type Next<'a> = YaqlResult<Option<Value<'a>>>;

type Source<'a> = Box<dyn FnMut(&mut Machine<'a>) -> Next<'a> + 'a>;

#[derive(Default)]
pub(super) struct Streams<'a> {
    pub(super) streams: Vec<Stream<'a>>,
    /// The stream behind each memo, and the items read from it so far.
    pub(super) memos: Vec<(StreamId, Vec<Value<'a>>)>,
}

pub(super) enum Stream<'a> {
    Open(Source<'a>),
    BeingRead,
    Ended,
}

impl<'a> Machine<'a> {
    pub(super) fn new(budget: Budget) -> Self {
        Self {
            budget,
            streams: Streams::default(),
            has_definitions: false,
            regexes: HashMap::new(),
            depth: 0,
        }
    }

    /// Runs `work` at a greater depth, or fails at the depth limit. Every recursion of the machine
    /// goes through this function.
    pub(super) fn nested<T>(
        &mut self,
        depth: usize,
        work: impl FnOnce(&mut Self) -> YaqlResult<T>,
    ) -> YaqlResult<T> {
        if self.depth + depth > MAX_DEPTH {
            return fail("its calls or its collections nest too deep");
        }
        self.depth += depth;
        let result = work(self);
        self.depth -= depth;
        result
    }

    pub(super) fn spend(&mut self, bytes: usize) -> YaqlResult<()> {
        Ok(self.budget.spend(bytes)?)
    }

    /// Charges for reading a whole value, as hashing does. A set costs more, because comparing it
    /// builds a hash table.
    pub(super) fn scan(&mut self, value: &Value<'a>) -> YaqlResult<()> {
        let in_set = value
            .as_set()
            .map_or(0, |set| set.len().saturating_mul(4 * cost::PULL));
        self.spend(cost::PULL + in_set + value.extent().bytes / 2)
    }

    pub(super) fn scanned(&mut self, value: Value<'a>) -> YaqlResult<Value<'a>> {
        self.scan(&value).map(|()| value)
    }

    pub(super) fn are_equal(&mut self, left: &Value<'a>, right: &Value<'a>) -> YaqlResult<bool> {
        let bytes = match (left, right) {
            (Value::Text(left), Value::Text(right)) => left.len().min(right.len()) / 16,
            (Value::List(_), Value::List(_)) | (Value::Dict(_), Value::Dict(_)) => {
                (left.extent().bytes / 2).saturating_add(right.extent().bytes / 2)
            }
            _ => 0,
        };
        self.spend(bytes).map(|()| left == right)
    }

    /// Compiles a pattern, or returns it from this evaluation's cache.
    pub(super) fn regex(&mut self, pattern: SmolStr, flags: Flags) -> YaqlResult<Rc<Regex>> {
        let key = (pattern, flags);
        if let Some(regex) = self.regexes.get(&key) {
            return Ok(Rc::clone(regex));
        }
        let regex = Rc::new(Regex::new(&key.0, flags, &mut self.budget)?);
        self.regexes.insert(key, Rc::clone(&regex));
        Ok(regex)
    }
}

impl<'a> Value<'a> {
    /// Makes a collection and charges for it. A caller need only charge in advance if the items may
    /// be far larger than their sources.
    pub(super) fn collection(
        items: Vec<Self>,
        shape: Shape,
        machine: &mut Machine<'a>,
    ) -> YaqlResult<Self> {
        machine.spend(cost::OBJECT + items.len() * cost::ITEM)?;
        let extent = Extent::around(items.iter().map(Self::extent))?;
        Ok(Self::List(List::Built(Rc::new((items, shape, extent)))))
    }

    pub(super) fn list(items: impl Into<Vec<Self>>, machine: &mut Machine<'a>) -> YaqlResult<Self> {
        Self::collection(items.into(), Shape::Sequence, machine)
    }

    pub(super) fn dict(entries: Entries<'a>, machine: &mut Machine<'a>) -> YaqlResult<Self> {
        machine.spend(cost::OBJECT + entries.len() * cost::ENTRY)?;
        let parts = entries.iter().flat_map(|(key, value)| [key, value]);
        let extent = Extent::around(parts.map(Self::extent))?;
        Ok(Self::Dict(Dict::Built(Rc::new((entries, extent)))))
    }
}

impl<'a> Dict<'a> {
    /// A copy of the entries, to be changed.
    pub(super) fn to_entries(&self, machine: &mut Machine<'a>) -> YaqlResult<Entries<'a>> {
        if let Self::Built(dict) = self {
            machine.spend(dict.0.len() * cost::PULL)?;
            return Ok(dict.0.clone());
        }
        let mut entries = Entries::with_capacity(self.len());
        for (key, value) in self.iter() {
            entries.insert(machine.scanned(key)?, value);
        }
        Ok(entries)
    }
}
