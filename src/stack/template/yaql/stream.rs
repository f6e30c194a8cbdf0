//! Lazy collections.
//!
//! The machine owns every stream, and a value holds only an id. A long chain of streams can
//! therefore be dropped without recursion.

use std::mem;

use super::cost;
use super::fault::{YaqlResult, fail};
use super::machine::{Machine, Next, Stream};
use super::value::{List, MemoId, StreamId, Value};

/// A position in a collection. Clones of a cursor over a stream share one position.
#[derive(Clone)]
pub(super) enum Cursor<'a> {
    List(List<'a>, usize),
    Stream(StreamId),
    Memo(MemoId, usize),
}

impl<'a> Cursor<'a> {
    pub(super) fn next(&mut self, machine: &mut Machine<'a>) -> Next<'a> {
        machine.spend(cost::PULL)?;
        let (item, index) = match self {
            Self::Stream(id) => return machine.pull(*id),
            Self::List(list, index) => (list.get(*index), index),
            Self::Memo(id, index) => (machine.recall(*id, *index)?, index),
        };
        *index += usize::from(item.is_some());
        Ok(item)
    }

    /// The next item that `is_wanted` accepts.
    pub(super) fn find(
        &mut self,
        machine: &mut Machine<'a>,
        mut is_wanted: impl FnMut(&Value<'a>, &mut Machine<'a>) -> YaqlResult<bool>,
    ) -> Next<'a> {
        while let Some(item) = self.next(machine)? {
            if is_wanted(&item, machine)? {
                return Ok(Some(item));
            }
        }
        Ok(None)
    }

    pub(super) fn contains(
        mut self,
        wanted: &Value<'a>,
        machine: &mut Machine<'a>,
    ) -> YaqlResult<bool> {
        let found = self.find(machine, |item, machine| machine.are_equal(item, wanted))?;
        Ok(found.is_some())
    }

    /// The next `count` items, or as many as are left.
    pub(super) fn take(
        &mut self,
        count: usize,
        machine: &mut Machine<'a>,
    ) -> YaqlResult<Vec<Value<'a>>> {
        let mut items = Vec::new();
        while items.len() < count
            && let Some(item) = self.next(machine)?
        {
            machine.spend(cost::ITEM)?;
            items.push(item);
        }
        Ok(items)
    }

    pub(super) fn rest(mut self, machine: &mut Machine<'a>) -> YaqlResult<Vec<Value<'a>>> {
        self.take(usize::MAX, machine)
    }

    /// Converts the cursor to one whose clones advance independently, memoizing a stream if
    /// necessary.
    pub(super) fn repeatable(self, machine: &mut Machine<'a>) -> YaqlResult<Self> {
        let Self::Stream(stream) = self else {
            return Ok(self);
        };
        machine.spend(cost::OBJECT)?;
        machine.streams.memos.push((stream, Vec::new()));
        Ok(Self::Memo(MemoId(machine.streams.memos.len() - 1), 0))
    }

    /// The whole collection that the cursor goes through.
    pub(super) fn into_value(self) -> Value<'a> {
        match self {
            Self::List(list, _) => Value::List(list),
            Self::Stream(id) => Value::Stream(id),
            Self::Memo(id, _) => Value::Memo(id),
        }
    }
}

impl<'a> Machine<'a> {
    /// Makes a lazy collection that calls `source` for each item until it returns `None`.
    pub(super) fn stream(
        &mut self,
        source: impl FnMut(&mut Self) -> Next<'a> + 'a,
    ) -> YaqlResult<Value<'a>> {
        self.spend(cost::OBJECT + mem::size_of_val(&source).next_multiple_of(256))?;
        self.streams.streams.push(Stream::Open(Box::new(source)));
        Ok(Value::Stream(StreamId(self.streams.streams.len() - 1)))
    }

    /// Makes a lazy collection from items that are already computed.
    pub(super) fn stream_of(&mut self, items: Vec<Value<'a>>) -> YaqlResult<Value<'a>> {
        self.spend(items.len() * cost::ITEM)?;
        let mut items = items.into_iter();
        self.stream(move |_| Ok(items.next()))
    }

    fn pull(&mut self, id: StreamId) -> Next<'a> {
        let (item, after) = match self.swap(id, Stream::BeingRead) {
            Stream::Open(mut source) => match self.nested(cost::PULL_DEPTH, &mut source) {
                Ok(Some(item)) => (Ok(Some(item)), Stream::Open(source)),
                end => (end, Stream::Ended),
            },
            Stream::BeingRead => return fail("a collection reads itself"),
            Stream::Ended => (Ok(None), Stream::Ended),
        };
        self.swap(id, after);
        item
    }

    fn swap(&mut self, id: StreamId, new: Stream<'a>) -> Stream<'a> {
        let stream = self.streams.streams.get_mut(id.0);
        stream.map_or(Stream::Ended, |stream| mem::replace(stream, new))
    }

    fn recall(&mut self, id: MemoId, index: usize) -> Next<'a> {
        let Some((stream, seen)) = self.streams.memos.get(id.0) else {
            return Ok(None);
        };
        if let Some(item) = seen.get(index) {
            return Ok(Some(item.clone()));
        }
        let item = self.pull(*stream)?;
        self.spend(2 * cost::ITEM)?;
        if let Some((_, seen)) = self.streams.memos.get_mut(id.0) {
            seen.extend(item.clone());
        }
        Ok(item)
    }
}

impl<'a> Value<'a> {
    /// Returns a cursor if the value is a collection. Text and dictionaries are not collections.
    pub(super) fn cursor(&self) -> Option<Cursor<'a>> {
        match self {
            Self::List(list) => Some(Cursor::List(list.clone(), 0)),
            Self::Stream(id) => Some(Cursor::Stream(*id)),
            Self::Memo(id) => Some(Cursor::Memo(*id, 0)),
            _ => None,
        }
    }
}
