//! The limits of reading a document, and the rules for its maps.

use std::collections::HashMap;

use smol_str::SmolStr;

use super::Node;

pub(super) const NO_TAGS: &str =
    "it has a tag, such as CloudFormation's !Ref; quote it if it is text";

/// How much more may be read.
#[derive(Clone, Copy)]
pub(crate) struct Reading {
    pub(crate) depth: usize,
    pub(crate) bytes_left: usize,
    /// What a node will cost its user in memory, besides the nodes in it.
    pub(crate) cost: fn(&Node) -> usize,
    pub(super) merges: bool,
    pub(super) is_jujus: bool,
    pub(super) is_data: bool,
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
    /// Both count from 1.
    pub(crate) line: usize,
    pub(crate) column: usize,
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
            fault: None,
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
    pub(crate) fn as_data(self) -> Self {
        Self {
            is_data: true,
            ..self
        }
    }

    /// YAML is then read as in Go: a key keeps its spelling, a repeated one has its last value, and
    /// [numbers differ](super::scalar::bare_in_go).
    pub(crate) fn as_juju_does(self) -> Self {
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

/// A map that is being read.
#[derive(Default)]
pub(super) struct Entries {
    own: Vec<(SmolStr, Node)>,
    /// Where each key is, once there are too many to look through.
    places: HashMap<SmolStr, usize>,
    /// What each merge key brought.
    merged: Vec<Vec<(SmolStr, Node)>>,
}

impl Entries {
    pub(super) fn key(node: &Node) -> Result<SmolStr, String> {
        let text = node
            .text()
            .or_else(|| node.is_null().then(|| "null".into()));
        text.ok_or_else(|| "a key must be a string, number or boolean".into())
    }

    pub(super) fn insert(&mut self, key: SmolStr, value: Node) -> Result<(), String> {
        match self.get(&key) {
            Some(earlier) if earlier.means(&value) => {}
            Some(_) => return Err(format!("the key {key:?} is repeated with another value")),
            None => self.own.push((key, value)),
        }
        Ok(())
    }

    pub(super) fn replace(&mut self, key: SmolStr, value: Node) {
        match self.get(&key) {
            Some(earlier) => *earlier = value,
            None => self.own.push((key, value)),
        }
    }

    /// Takes the value of a merge key, or gives it back if it is not a map or a list of them.
    pub(super) fn merge(&mut self, value: Node) -> Result<(), Node> {
        let maps = value.items().unwrap_or(std::slice::from_ref(&value));
        let Some(maps) = maps.iter().map(Node::entries).collect::<Option<Vec<_>>>() else {
            return Err(value);
        };
        self.merged.push(maps.concat());
        Ok(())
    }

    /// Merged keys come first, and lose to the map's own. A later merge key wins, and in its list an
    /// earlier map.
    pub(super) fn finish(mut self) -> Node {
        let own = self.own.len();
        for (key, value) in std::mem::take(&mut self.merged).into_iter().rev().flatten() {
            if self.get(&key).is_none() {
                self.own.push((key, value));
            }
        }
        self.own.rotate_left(own);
        Node::Map(self.own.into())
    }

    fn get(&mut self, key: &SmolStr) -> Option<&mut Node> {
        const FEW: usize = 16;
        if self.own.len() <= FEW {
            return self
                .own
                .iter_mut()
                .find(|(own, _)| own == key)
                .map(|(_, node)| node);
        }
        let unplaced = self.own.iter().enumerate().skip(self.places.len());
        self.places
            .extend(unplaced.map(|(at, (key, _))| (key.clone(), at)));
        self.own
            .get_mut(*self.places.get(key)?)
            .map(|(_, node)| node)
    }
}
