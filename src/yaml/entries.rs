//! The rules for a map's keys, whatever format it is read from.

use std::collections::HashMap;

use smol_str::SmolStr;

use super::reading::NOT_A_KEY;
use super::repeats::Segment;
use super::{Node, ReadFault, Reading};

/// A map that is being read.
///
/// Where a method takes `first_repeat`, that is the number of repeats found before its value began.
#[derive(Default)]
pub(super) struct Entries {
    own: Ordered,
    /// What merge keys brought. A later entry wins.
    merged: Vec<(SmolStr, Node)>,
}

/// A key keeps its first place and its last value, as in Python.
#[derive(Default)]
struct Ordered {
    entries: Vec<(SmolStr, Node)>,
    /// Where each key is, once there are too many to look through.
    places: HashMap<SmolStr, usize>,
}

impl Entries {
    pub(super) fn key(node: &Node) -> Result<SmolStr, &'static str> {
        let text = node
            .text()
            .or_else(|| node.is_null().then(|| "null".into()));
        text.ok_or(NOT_A_KEY)
    }

    /// Fails only at a limit.
    pub(super) fn insert(
        &mut self,
        key: SmolStr,
        position: usize,
        value: Node,
        first_repeat: usize,
        reading: &mut Reading,
    ) -> Result<(), ReadFault> {
        let earlier = self.own.get(&key);
        if let Some(earlier) = earlier.as_deref().filter(|_| reading.lists_repeats) {
            let bytes = reading.repeats.add(position, !earlier.means(&value));
            reading.spend(bytes)?;
        }
        reading.nest_repeats(first_repeat, || Segment::Key(key.clone()))?;
        match earlier {
            Some(earlier) => *earlier = value,
            None => self.own.entries.push((key, value)),
        }
        Ok(())
    }

    /// Takes the value of a merge key, or gives it back if it is not a map or a list of them. In a list,
    /// an earlier map wins.
    pub(super) fn merge(
        &mut self,
        value: Node,
        first_repeat: usize,
        reading: &mut Reading,
    ) -> Result<(), Node> {
        let maps = value.items().unwrap_or(std::slice::from_ref(&value));
        let Some(maps) = maps.iter().map(Node::entries).collect::<Option<Vec<_>>>() else {
            return Err(value);
        };
        if value.items().is_some() {
            reading.repeats.unnest(first_repeat);
        }
        let entries = maps.into_iter().rev().flatten().cloned();
        match reading.is_jujus {
            true => self.own.extend(entries),
            false => self.merged.extend(entries),
        }
        Ok(())
    }

    /// Merged keys come first, and lose to the map's own.
    pub(super) fn finish(self) -> Node {
        if self.merged.is_empty() {
            return Node::Map(self.own.entries.into());
        }
        let mut all = Ordered::default();
        all.extend(self.merged.into_iter().chain(self.own.entries));
        Node::Map(all.entries.into())
    }
}

impl Ordered {
    fn extend(&mut self, entries: impl Iterator<Item = (SmolStr, Node)>) {
        for (key, value) in entries {
            match self.get(&key) {
                Some(earlier) => *earlier = value,
                None => self.entries.push((key, value)),
            }
        }
    }

    fn get(&mut self, key: &SmolStr) -> Option<&mut Node> {
        const FEW: usize = 16;
        if self.entries.len() <= FEW {
            return self
                .entries
                .iter_mut()
                .find(|(own, _)| own == key)
                .map(|(_, node)| node);
        }
        let unplaced = self.entries.iter().enumerate().skip(self.places.len());
        self.places
            .extend(unplaced.map(|(at, (key, _))| (key.clone(), at)));
        self.entries
            .get_mut(*self.places.get(key)?)
            .map(|(_, node)| node)
    }
}
