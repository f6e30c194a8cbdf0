//! Finds the repeated keys of a document. The caller decides which of them matter.

use smol_str::SmolStr;

use super::Node;
use super::line_column::{Finder, LineColumn};

/// A second or later occurrence of a key in one map.
#[derive(Clone)]
pub(crate) struct Repeat {
    /// The path in reverse, from the key towards the root. It grows as enclosing collections close.
    reversed_path: Vec<Segment>,
    /// The key's position: a byte offset in YAML, or the number of earlier keys with serde.
    position: usize,
    /// The line and column, or `None` if the host's own parser read the document.
    pub(crate) place: Option<LineColumn>,
    /// The earlier value and the value that overrides it, if they differ.
    pub(crate) change: Option<[Node; 2]>,
    /// Whether this repeat is a copy made by an alias.
    pub(crate) is_copy: bool,
}

/// One step from a collection to a node in it.
#[derive(Clone)]
pub(crate) enum Segment {
    Key(SmolStr),
    Index(usize),
}

/// The repeats found so far. Their paths are built as collections close, so a document without
/// repeats spends nothing on paths.
#[derive(Default)]
pub(crate) struct Repeats(Vec<Repeat>);

impl Repeat {
    /// The path from the document's root to the key. Merge keys are left out.
    pub(crate) fn path(&self) -> impl Iterator<Item = &Segment> {
        self.reversed_path.iter().rev()
    }

    pub(super) fn bytes(&self) -> usize {
        2 * size_of::<Self>() + self.reversed_path.iter().map(Segment::bytes).sum::<usize>()
    }
}

impl Segment {
    /// The memory to charge for this segment, including its escaped text in a warning.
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

    /// Adds a repeat with an empty path, and returns the memory to charge for it.
    pub(super) fn add(&mut self, position: usize, earlier: &Node, later: &Node) -> usize {
        let repeat = Repeat {
            reversed_path: Vec::new(),
            position,
            place: None,
            change: (!earlier.is_equivalent(later)).then(|| [earlier.clone(), later.clone()]),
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
            repeat.reversed_path.push(segment.clone());
        }
    }

    /// Undoes the last [`nest`](Self::nest).
    pub(super) fn unnest(&mut self, first: usize) {
        for repeat in self.0.iter_mut().skip(first) {
            repeat.reversed_path.pop();
        }
    }

    /// Sorts the repeats and finds their lines and columns. `offset_of` converts a position to a
    /// byte offset, and is called in ascending order.
    pub(super) fn locate(&mut self, text: &str, mut offset_of: impl FnMut(usize) -> Option<usize>) {
        self.0.sort_by_key(|repeat| repeat.position);
        let mut finder = Finder::new(text);
        for repeat in &mut self.0 {
            repeat.place = offset_of(repeat.position).map(|offset| finder.find(offset));
        }
    }
}
