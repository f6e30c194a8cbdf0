//! The order in which a map's keys were written.

use std::sync::Arc;

use smol_str::SmolStr;

use super::tree::{Data, Ordered};
use crate::yaml::{Node, Number};

impl Data {
    /// A map that keeps the order of its entries. A repeated key keeps its first position and its
    /// last value.
    pub(crate) fn ordered_map(entries: Vec<(SmolStr, Self)>) -> Self {
        if entries.is_sorted_by(|a, b| a.0 < b.0) {
            return Self::map(entries);
        }
        let mut ranked: Vec<_> = entries.into_iter().enumerate().collect();
        ranked.sort_by(|(_, a), (_, b)| a.0.cmp(&b.0));
        ranked.dedup_by(|(_, later), (_, kept)| {
            let is_repeated = later.0 == kept.0;
            if is_repeated {
                std::mem::swap(later, kept);
            }
            is_repeated
        });
        let mut places: Box<[usize]> = (0..ranked.len()).collect();
        places.sort_unstable_by_key(|place| ranked.get(*place).map(|(rank, _)| *rank));
        let map = Self::Map(ranked.into_iter().map(|(_, entry)| entry).collect());
        match places.is_sorted() {
            true => map.sealed(),
            false => Self::Ordered(Arc::new(Ordered { map, places })).sealed(),
        }
    }

    /// Converts a YAML node. Returns `None` if the node contains a number that is not finite.
    pub(crate) fn from_node(node: &Node) -> Option<Self> {
        Some(match node {
            Node::Null => Self::Null,
            Node::Bool(flag) => Self::Bool(*flag),
            Node::Number(Number::Unsigned(number), _) => Self::Unsigned(*number),
            Node::Number(Number::Negative(number), _) => Self::Negative(*number),
            Node::Number(Number::Float(number), _) => {
                number.is_finite().then_some(Self::Float(*number))?
            }
            Node::Text(text) => Self::text(text.clone()),
            Node::List(items) => Self::list(
                items
                    .iter()
                    .map(Self::from_node)
                    .collect::<Option<Vec<_>>>()?,
            ),
            Node::Map(entries) => {
                let entry =
                    |(key, node): &(SmolStr, Node)| Some((key.clone(), Self::from_node(node)?));
                Self::ordered_map(entries.iter().map(entry).collect::<Option<_>>()?)
            }
        })
    }

    pub(crate) fn to_node(&self) -> Node {
        match self.plain() {
            Self::List(items) => items.iter().map(Self::to_node).collect(),
            Self::Map(_) => Node::map(
                self.written_entries()
                    .map(|(key, value)| (key.clone(), value.to_node())),
            ),
            scalar => Node::from(&scalar.to_json()),
        }
    }

    /// Iterates over a map's entries in their written order. Other values have no entries.
    pub(crate) fn written_entries(&self) -> impl Iterator<Item = &(SmolStr, Self)> {
        let entries = self.entries().unwrap_or_default();
        let place = |at: usize| match self.unsealed() {
            Self::Ordered(ordered) => ordered.places.get(at).copied(),
            _ => Some(at),
        };
        (0..entries.len()).filter_map(move |at| entries.get(place(at)?))
    }

    /// Returns the same value with every map sorted by key, at any depth.
    pub(crate) fn sorted(self) -> Self {
        self.resorted().unwrap_or(self)
    }

    fn resorted(&self) -> Option<Self> {
        match self {
            Self::List(items) if self.has_order() => {
                Some(Self::list(items.iter().cloned().map(Self::sorted)))
            }
            Self::Map(_) | Self::Ordered(_) if self.has_order() => Some(Self::map(
                self.entries()?
                    .iter()
                    .map(|(key, value)| (key.clone(), value.clone().sorted())),
            )),
            Self::Large(large) => large.sorted.get_or_init(|| large.value.resorted()).clone(),
            _ => None,
        }
    }

    fn has_order(&self) -> bool {
        match self {
            Self::List(items) => items.iter().any(Self::has_order),
            Self::Map(entries) => entries.iter().any(|(_, value)| value.has_order()),
            Self::Ordered(_) => true,
            Self::Large(_) => self.resorted().is_some(),
            _ => false,
        }
    }
}
