//! The limits and the dialect with which a document is read.

use super::repeats::{Repeats, Segment};
use super::{LineColumn, Node};

pub(super) const NOT_A_KEY: &str = "a key must be a string, number or boolean";

pub(super) const NO_TAGS: &str =
    "it has a tag, such as CloudFormation's !Ref; quote it if it is text";

/// The state of one read: its options, its remaining limits, and the repeated keys found so far.
pub(crate) struct DocumentReader {
    pub(crate) depth: usize,
    pub(crate) bytes_left: usize,
    /// Estimates the memory that the caller will need for a node, excluding its children.
    pub(crate) cost: fn(&Node) -> usize,
    pub(super) merges: bool,
    pub(super) is_juju_dialect: bool,
    pub(super) is_data: bool,
    pub(super) lists_repeats: bool,
    pub(crate) repeats: Repeats,
    /// The number of keys read through serde. serde reports no offsets, so this count serves as the
    /// position in the document.
    pub(super) keys_read: usize,
    /// The limit that stopped the read. It is kept here because a serde error can carry only text.
    pub(super) fault: Option<Limit>,
}

#[derive(Clone, Copy)]
pub(super) enum Limit {
    Depth,
    Bytes,
}

/// Why a document cannot be read. It never quotes a value, since values may be secrets.
pub(crate) enum ReadFault {
    TooDeep,
    TooLarge,
    Invalid(String),
}

pub(crate) struct ReadError {
    pub(crate) fault: ReadFault,
    pub(crate) place: LineColumn,
    /// Whether this is a syntax error, in which case the text may be valid in another format.
    pub(super) is_syntax_error: bool,
}

impl DocumentReader {
    pub(crate) fn new(depth: usize, bytes: usize, cost: fn(&Node) -> usize) -> Self {
        Self {
            depth,
            bytes_left: bytes,
            cost,
            merges: true,
            is_juju_dialect: false,
            is_data: false,
            lists_repeats: false,
            repeats: Repeats::default(),
            keys_read: 0,
            fault: None,
        }
    }

    /// Records repeated keys in `repeats`. With or without this option, a repeated key takes its
    /// last value.
    pub(crate) fn listing_repeats(self) -> Self {
        Self {
            lists_repeats: true,
            ..self
        }
    }

    /// Treats `<<` as an ordinary key when reading through serde.
    pub(crate) fn without_merges(self) -> Self {
        Self {
            merges: false,
            ..self
        }
    }

    /// Reads plain data, in which the special key that a [`Node`] uses to serialize a number's
    /// spelling is an ordinary key.
    pub(crate) fn for_data(self) -> Self {
        Self {
            is_data: true,
            ..self
        }
    }

    /// Reads YAML as Juju's Go library does. Keys keep their spelling, a merge key overrides the
    /// keys before it, and numbers follow Go's rules.
    pub(crate) fn for_juju(self) -> Self {
        Self {
            is_juju_dialect: true,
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

    pub(super) fn check_depth(&mut self, depth: usize) -> Result<(), ReadFault> {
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
