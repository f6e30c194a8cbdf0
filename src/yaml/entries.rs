//! Builds a map from its entries, handling repeated keys and merge keys the same way for every
//! format.

use std::collections::HashMap;

use smol_str::SmolStr;

use super::reader::NOT_A_KEY;
use super::repeats::Segment;
use super::{DocumentReader, Node, ReadFault};

/// A map that is being read.
///
/// The `first_repeat` argument of a method is the number of repeats that had been found before the
/// entry's value began.
#[derive(Default)]
pub(super) struct Entries {
    own: OrderedMap,
    /// The entries that merge keys (`<<`) added. A later entry overrides an earlier one.
    merged: OrderedMap,
}

/// An insertion-ordered map. As in Python, a repeated key keeps its first position and takes its
/// last value.
#[derive(Default)]
struct OrderedMap {
    entries: Vec<(SmolStr, Node)>,
    /// The index of each key. It is built only when the map is too large for a linear search.
    indexes: HashMap<SmolStr, usize>,
}

impl Entries {
    pub(super) fn key(node: &Node) -> Result<SmolStr, &'static str> {
        let text = node
            .text()
            .or_else(|| node.is_null().then(|| "null".into()));
        text.ok_or(NOT_A_KEY)
    }

    /// Adds an entry, and records a repeat if the key is already present. Fails only if a limit is
    /// exceeded.
    pub(super) fn insert(
        &mut self,
        key: SmolStr,
        position: usize,
        value: Node,
        first_repeat: usize,
        reading: &mut DocumentReader,
    ) -> Result<(), ReadFault> {
        self.own.insert(key, position, value, first_repeat, reading)
    }

    /// Whether a merge key can take this value, which must be a map or a list of maps.
    pub(super) fn can_merge(value: &Node) -> bool {
        maps_in(value).iter().all(|map| map.entries().is_some())
    }

    /// Merges in the value of a merge key. In a list of maps, an earlier map wins. An entry that
    /// overrides one from an earlier merge key is a repeat. Fails only if a limit is exceeded.
    pub(super) fn merge(
        &mut self,
        position: usize,
        value: &Node,
        first_repeat: usize,
        reading: &mut DocumentReader,
    ) -> Result<(), ReadFault> {
        if value.items().is_some() {
            reading.repeats.unnest(first_repeat);
        }
        let maps = maps_in(value).iter().rev().filter_map(Node::entries);
        let mut added = OrderedMap::default();
        added.extend(maps.flatten().cloned());
        let into = match reading.is_juju_dialect {
            true => &mut self.own,
            false => &mut self.merged,
        };
        (added.entries.into_iter()).try_for_each(|(key, value)| {
            into.insert(key, position, value, reading.repeats.count(), reading)
        })
    }

    /// Returns the finished map. Merged keys come first, and the map's own entries override them.
    pub(super) fn finish(self) -> Node {
        if self.merged.entries.is_empty() {
            return Node::Map(self.own.entries.into());
        }
        let mut all = self.merged;
        all.extend(self.own.entries.into_iter());
        Node::Map(all.entries.into())
    }
}

fn maps_in(value: &Node) -> &[Node] {
    value.items().unwrap_or(std::slice::from_ref(value))
}

impl OrderedMap {
    fn insert(
        &mut self,
        key: SmolStr,
        position: usize,
        value: Node,
        first_repeat: usize,
        reading: &mut DocumentReader,
    ) -> Result<(), ReadFault> {
        let earlier = self.get(&key);
        if let Some(earlier) = earlier.as_deref().filter(|_| reading.lists_repeats) {
            let bytes = reading.repeats.add(position, earlier, &value);
            reading.spend(bytes)?;
        }
        reading.nest_repeats(first_repeat, || Segment::Key(key.clone()))?;
        match earlier {
            Some(earlier) => *earlier = value,
            None => self.entries.push((key, value)),
        }
        Ok(())
    }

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
        let unindexed = self.entries.iter().enumerate().skip(self.indexes.len());
        self.indexes
            .extend(unindexed.map(|(at, (key, _))| (key.clone(), at)));
        self.entries
            .get_mut(*self.indexes.get(key)?)
            .map(|(_, node)| node)
    }
}
