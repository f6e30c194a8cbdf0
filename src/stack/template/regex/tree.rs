//! A parsed pattern. Its flags are already applied, so each part has one meaning.

use std::ops::RangeInclusive;

/// The maximum count of an unbounded repetition, and the maximum width of its match.
pub(super) const UNBOUNDED: usize = usize::MAX;

#[derive(Clone)]
pub(super) enum Part {
    Class(Class),
    Anchor(Anchor),
    Sequence(Vec<Part>),
    Choice(Vec<Part>),
    Group(GroupKind, Box<Part>),
    Repeat {
        body: Box<Part>,
        min: usize,
        max: usize,
        is_lazy: bool,
    },
    Reference {
        group: usize,
        width: Width,
        ignores_case: bool,
    },
    /// The first branch if the group has matched, and otherwise the second.
    Conditional(usize, Box<[Part; 2]>),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum GroupKind {
    Capture,
    Atomic,
    Ahead { is_negated: bool },
    Behind { is_negated: bool },
}

#[derive(Clone, Copy)]
pub(super) enum Anchor {
    TextStart,
    TextEnd,
    /// The end of the text, or the place before a newline that ends it.
    LastLineEnd,
    LineStart,
    LineEnd,
    WordEdge {
        is_negated: bool,
        is_ascii: bool,
    },
    /// Any position other than the start of the search.
    Advanced,
}

/// One character out of a set.
#[derive(Clone, Default)]
pub(super) struct Class {
    /// Code points, which may be surrogates.
    pub(super) ranges: Vec<RangeInclusive<u32>>,
    /// The letters of escapes such as `\d` and `\W`.
    pub(super) categories: Vec<char>,
    pub(super) is_negated: bool,
    pub(super) is_ascii: bool,
    pub(super) ignores_case: bool,
}

/// The fewest and the most characters that a part matches.
#[derive(Clone, Copy, Default)]
pub(super) struct Width {
    pub(super) min: usize,
    pub(super) max: usize,
}

impl Part {
    pub(super) fn children(&self) -> &[Self] {
        match self {
            Self::Class(_) | Self::Anchor(_) | Self::Reference { .. } => &[],
            Self::Sequence(parts) | Self::Choice(parts) => parts,
            Self::Group(_, body) | Self::Repeat { body, .. } => std::slice::from_ref(body),
            Self::Conditional(_, branches) => &**branches,
        }
    }

    pub(super) fn width(&self) -> Width {
        let widths = self.children().iter().map(Self::width);
        let combined = match self {
            Self::Class(_) => Some(Width { min: 1, max: 1 }),
            Self::Reference { width, .. } => Some(*width),
            Self::Group(GroupKind::Ahead { .. } | GroupKind::Behind { .. }, _) => None,
            Self::Repeat { body, min, max, .. } => {
                let once = body.width();
                Some(Width {
                    min: once.min.saturating_mul(*min),
                    max: once.max.saturating_mul(*max),
                })
            }
            Self::Choice(_) | Self::Conditional(..) => widths.reduce(|one, other| Width {
                min: one.min.min(other.min),
                max: one.max.max(other.max),
            }),
            _ => widths.reduce(|one, other| Width {
                min: one.min.saturating_add(other.min),
                max: one.max.saturating_add(other.max),
            }),
        };
        combined.unwrap_or_default()
    }
}

impl Class {
    pub(super) fn lists(&self, character: char) -> bool {
        let code = u32::from(character);
        self.ranges.iter().any(|range| range.contains(&code))
    }
}
