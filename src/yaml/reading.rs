//! The limits of reading a document, and its dialect.

use super::repeats::{Repeats, Segment};
use super::{Node, Place};

pub(super) const NOT_A_KEY: &str = "a key must be a string, number or boolean";

pub(super) const NO_TAGS: &str =
    "it has a tag, such as CloudFormation's !Ref; quote it if it is text";

/// How much more may be read.
pub(crate) struct Reading {
    pub(crate) depth: usize,
    pub(crate) bytes_left: usize,
    /// What a node will cost its user in memory, besides the nodes in it.
    pub(crate) cost: fn(&Node) -> usize,
    pub(super) merges: bool,
    pub(super) is_jujus: bool,
    pub(super) is_data: bool,
    pub(super) lists_repeats: bool,
    pub(crate) repeats: Repeats,
    /// How many keys serde has given, which stands for a position in its document.
    pub(super) keys_read: usize,
    /// Why it stopped, since a parser's own error keeps only text.
    pub(super) fault: Option<Limit>,
}

#[derive(Clone, Copy)]
pub(super) enum Limit {
    Depth,
    Bytes,
}

/// It quotes no value, which may be a secret.
pub(crate) enum ReadFault {
    TooDeep,
    TooLarge,
    Invalid(String),
}

pub(crate) struct ReadError {
    pub(crate) fault: ReadFault,
    pub(crate) place: Place,
    /// Whether the text may be in another format.
    pub(super) is_of_syntax: bool,
}

impl Reading {
    pub(crate) fn new(depth: usize, bytes: usize, cost: fn(&Node) -> usize) -> Self {
        Self {
            depth,
            bytes_left: bytes,
            cost,
            merges: true,
            is_jujus: false,
            is_data: false,
            lists_repeats: false,
            repeats: Repeats::default(),
            keys_read: 0,
            fault: None,
        }
    }

    /// A repeated key always has its last value. With this, it is also noted in `repeats`.
    pub(crate) fn listing_repeats(self) -> Self {
        Self {
            lists_repeats: true,
            ..self
        }
    }

    /// Through serde, `<<` is then a key like any other.
    pub(crate) fn without_merges(self) -> Self {
        Self {
            merges: false,
            ..self
        }
    }

    /// No key then has a meaning, not even one that a node serializes with.
    pub(crate) fn for_data(self) -> Self {
        Self {
            is_data: true,
            ..self
        }
    }

    /// YAML is then read as in Go: a key keeps its spelling, a merge key beats the keys before it, and
    /// [numbers differ](super::scalar::bare_in_go).
    pub(crate) fn for_juju(self) -> Self {
        Self {
            is_jujus: true,
            ..self
        }
    }

    pub(super) fn spend(&mut self, bytes: usize) -> Result<(), ReadFault> {
        match self.bytes_left.checked_sub(bytes) {
            Some(left) => self.bytes_left = left,
            None => self.fault = Some(Limit::Bytes),
        }
        self.limit_passed().map_or(Ok(()), Err)
    }

    /// Notes that the repeats from `first` on are inside the value at `segment`.
    pub(super) fn nest_repeats(
        &mut self,
        first: usize,
        segment: impl FnOnce() -> Segment,
    ) -> Result<(), ReadFault> {
        let count = self.repeats.count() - first;
        if count > 0 {
            let segment = segment();
            self.spend(segment.bytes().saturating_mul(count))?;
            self.repeats.nest(first, &segment);
        }
        Ok(())
    }

    pub(super) fn reach(&mut self, depth: usize) -> Result<(), ReadFault> {
        if depth > self.depth {
            self.fault = Some(Limit::Depth);
        }
        self.limit_passed().map_or(Ok(()), Err)
    }

    pub(crate) fn limit_passed(&self) -> Option<ReadFault> {
        self.fault.map(|limit| match limit {
            Limit::Depth => ReadFault::TooDeep,
            Limit::Bytes => ReadFault::TooLarge,
        })
    }
}
