//! The keys that a document repeats. Its reader decides which of them matter.

use smol_str::SmolStr;

use super::place::{Finder, Place};

/// A key that its map already had.
#[derive(Clone)]
pub(crate) struct Repeat {
    /// From the key outwards, as far as the document has been read.
    outwards: Vec<Segment>,
    /// A number that grows through the document, from which its format can find the key.
    position: usize,
    /// A host's parser tells no place.
    pub(crate) place: Option<Place>,
    pub(crate) changes_value: bool,
    /// Whether an alias brought it here from where it is written.
    pub(crate) is_copy: bool,
}

/// One step from a collection to a node in it.
#[derive(Clone)]
pub(crate) enum Segment {
    Key(SmolStr),
    Index(usize),
}

/// A path is built as its collections close, so a document without repeats pays nothing for it.
#[derive(Default)]
pub(crate) struct Repeats(Vec<Repeat>);

impl Repeat {
    /// From the document's root to the key. A merge key is not a step.
    pub(crate) fn path(&self) -> impl Iterator<Item = &Segment> {
        self.outwards.iter().rev()
    }

    pub(super) fn bytes(&self) -> usize {
        2 * size_of::<Self>() + self.outwards.iter().map(Segment::bytes).sum::<usize>()
    }
}

impl Segment {
    /// With room for the text of a warning, in which a byte may be escaped.
    pub(super) fn bytes(&self) -> usize {
        match self {
            Self::Key(key) => 4 * size_of::<Self>() + 8 * key.len(),
            Self::Index(_) => 4 * size_of::<Self>(),
        }
    }
}

impl Repeats {
    pub(crate) fn into_vec(self) -> Vec<Repeat> {
        self.0
    }

    pub(super) fn count(&self) -> usize {
        self.0.len()
    }

    #[cfg(feature = "yaml")]
    pub(super) fn since(&self, first: usize) -> &[Repeat] {
        self.0.get(first..).unwrap_or_default()
    }

    /// Adds a repeat whose path is still empty, and gives its size.
    pub(super) fn add(&mut self, position: usize, changes_value: bool) -> usize {
        let repeat = Repeat {
            outwards: Vec::new(),
            position,
            place: None,
            changes_value,
            is_copy: false,
        };
        let bytes = repeat.bytes();
        self.0.push(repeat);
        bytes
    }

    #[cfg(feature = "yaml")]
    pub(super) fn add_copies(&mut self, repeats: Vec<Repeat>) {
        self.0.extend(repeats.into_iter().map(|repeat| Repeat {
            is_copy: true,
            ..repeat
        }));
    }

    /// Puts a segment before the paths of the repeats from `first` on.
    pub(super) fn nest(&mut self, first: usize, segment: &Segment) {
        for repeat in self.0.iter_mut().skip(first) {
            repeat.outwards.push(segment.clone());
        }
    }

    /// Undoes the last [`nest`](Self::nest).
    pub(super) fn unnest(&mut self, first: usize) {
        for repeat in self.0.iter_mut().skip(first) {
            repeat.outwards.pop();
        }
    }

    /// Sorts the repeats and gives each its place. `offset_of` gets their positions in ascending order.
    pub(super) fn locate(&mut self, text: &str, mut offset_of: impl FnMut(usize) -> Option<usize>) {
        self.0.sort_by_key(|repeat| repeat.position);
        let mut finder = Finder::new(text);
        for repeat in &mut self.0 {
            repeat.place = offset_of(repeat.position).map(|offset| finder.find(offset));
        }
    }
}
