//! Upper bounds on the regex engine's work. The unit is a byte of the budget, which stands for
//! about 5 ns.
//!
//! The engine compiles a pattern to an automaton if it can, and an automaton may visit every state
//! at every character. Otherwise the engine backtracks, and uses automata only for parts of the
//! pattern. It counts its backtracks but not the text that it reads between them, so this module
//! bounds that reading from the pattern's shape.

use super::tree::{Anchor, Class, GroupKind, Part, UNBOUNDED};

/// The cost of one automaton state at one character, or of one step of the backtracker.
const STEP: usize = 2;

/// The fixed cost of a search or a backtrack.
const CALL: usize = 16;

/// The cost of case-folding a class, or of building a Unicode category.
const UNICODE_CLASS: usize = 1 << 14;

/// What a lowered pattern costs to compile and to run.
pub(super) struct Cost {
    /// How many automata the engine may build.
    pub(super) automata: usize,
    /// The cost of reading the pattern, however large its automata turn out.
    pub(super) parsing: usize,
    pub(super) backtracks: bool,
    /// The most work between two backtracks.
    stride: Work,
    /// The work along the path that matches. It involves no backtracking, so the backtrack limit
    /// does not count it.
    path: Work,
    states: usize,
    /// The cost of one step, which may copy the positions of all groups.
    step: usize,
    /// The most bytes in a match.
    width: usize,
    /// A bit for each ASCII character that some part of the pattern may match.
    alphabet: u128,
}

/// An amount of work that depends on the length of the text.
enum Work {
    PathRules(usize),
    Sum(Vec<Work>),
    /// The inner work is done once for each character, but between `min` and `max` times.
    Rounds {
        min: usize,
        max: usize,
        each: Box<Work>,
    },
}

/// A part's position in the pattern, which decides whether the backtrack limit counts its work.
#[derive(Clone, Copy)]
struct Context {
    /// Nothing after the part can backtrack into it, so an automaton may take it.
    is_last: bool,
    /// Once the part has matched, its alternatives are discarded without counting as backtracks.
    is_atomic: bool,
}

impl Cost {
    pub(super) fn of(root: &Part) -> Self {
        let mut cost = Self {
            automata: 1,
            parsing: 0,
            backtracks: backtracks(root),
            stride: stride(
                &retried(root),
                Context {
                    is_last: true,
                    is_atomic: false,
                },
            ),
            path: stride(
                root,
                Context {
                    is_last: true,
                    is_atomic: true,
                },
            ),
            states: states(root),
            step: 0,
            width: root.width().max.saturating_mul(char::MAX.len_utf8()),
            alphabet: 0,
        };
        let groups = cost.survey(root);
        cost.step = STEP + groups / 8;
        cost
    }

    /// The cost of a search by an automaton that reads at most `bytes`.
    pub(super) fn of_reading(&self, bytes: usize) -> usize {
        let steps = self.states.saturating_mul(bytes + 1);
        steps.saturating_mul(self.step).saturating_add(CALL)
    }

    /// The cost of a match from one starting position, or of a search that backtracks at most
    /// `limit` times.
    pub(super) fn of_attempt(&self, limit: usize, text_bytes: usize) -> usize {
        let price = |work: &Work| {
            work.steps(text_bytes)
                .saturating_mul(self.step)
                .saturating_add(CALL)
        };
        let backtracks = if self.backtracks { limit } else { 0 };
        price(&self.stride)
            .saturating_mul(backtracks)
            .saturating_add(price(&self.path))
    }

    /// Bounds how many bytes past its match an automaton may have read while looking for a longer
    /// one.
    pub(super) fn overshoot(&self, rest: &[u8]) -> usize {
        let may_match = |byte: &&u8| !byte.is_ascii() || self.alphabet >> **byte & 1 == 1;
        rest.iter().take(self.width).take_while(may_match).count()
    }

    /// Adds each part's share to `parsing`, `automata` and `alphabet`. Returns the number of
    /// capture groups.
    fn survey(&mut self, part: &Part) -> usize {
        self.parsing += 256;
        self.automata += 2 * usize::from(needs_backtracking(part));
        if let Part::Class(class) = part {
            self.alphabet |= alphabet(class);
            let spans = class
                .ranges
                .iter()
                .map(|range| (range.end() - range.start()) as usize + 1);
            let categories = class.categories.len();
            // Each range is inserted in sorted order, and case folding visits each of its
            // characters.
            self.parsing +=
                class.ranges.len() * (128 + class.ranges.len()) + categories * UNICODE_CLASS;
            if class.ignores_case {
                let folded = spans.sum::<usize>() + categories * char::MAX as usize;
                self.parsing = self.parsing.saturating_add(folded.saturating_mul(4));
            }
        }
        let inner: usize = part.children().iter().map(|child| self.survey(child)).sum();
        inner + usize::from(matches!(part, Part::Group(GroupKind::Capture, _)))
    }
}

impl Work {
    fn steps(&self, text_bytes: usize) -> usize {
        match self {
            Self::PathRules(steps) => *steps,
            Self::Sum(all) => all
                .iter()
                .map(|work| work.steps(text_bytes))
                .fold(0, usize::saturating_add),
            Self::Rounds { min, max, each } => (text_bytes + 1)
                .min(*max)
                .max(*min)
                .saturating_mul(each.steps(text_bytes)),
        }
    }

    fn rounds(min: usize, max: usize, each: Self) -> Self {
        Self::Rounds {
            min,
            max,
            each: Box::new(each),
        }
    }
}

/// The part of the pattern that backtracking can retry. In an anchored pattern, the leading
/// assertions run only once, and so are removed.
fn retried(root: &Part) -> Part {
    let [Part::Anchor(Anchor::TextStart), Part::Sequence(parts), end] = root.children() else {
        return root.clone();
    };
    let leaves_no_choice = |part: &&Part| match part {
        Part::Group(kind, body) => *kind != GroupKind::Capture && !backtracks(body),
        _ => matches!(part, Part::Anchor(_)),
    };
    Part::Sequence(
        parts
            .iter()
            .skip_while(leaves_no_choice)
            .chain([end])
            .cloned()
            .collect(),
    )
}

fn stride(part: &Part, context: Context) -> Work {
    if context.is_last && !backtracks(part) {
        let width = part.width();
        // In a fixed-width part, each state can be reached at only one character.
        let most = if width.min == width.max { 1 } else { width.max };
        return Work::rounds(1, most, Work::PathRules(states(part)));
    }
    match part {
        Part::Sequence(parts) => {
            let tail = parts.iter().rposition(backtracks).unwrap_or(parts.len());
            let (head, tail) = parts.split_at((tail + 1).min(parts.len()));
            let head = head.iter().enumerate().map(|(index, part)| {
                let is_last = context.is_last && index + 1 == parts.len();
                stride(part, Context { is_last, ..context })
            });
            let tail = (!tail.is_empty()).then(|| stride(&Part::Sequence(tail.to_vec()), context));
            Work::Sum(head.chain(tail).collect())
        }
        Part::Group(kind, body) if *kind != GroupKind::Capture => {
            let body = stride(
                body,
                Context {
                    is_last: true,
                    is_atomic: true,
                },
            );
            Work::Sum(vec![Work::PathRules(CALL / STEP), body])
        }
        &Part::Repeat {
            ref body, min, max, ..
        } => {
            let is_last = context.is_last && max == 1;
            // An inner loop consumes the same text as this one, so their rounds do not multiply.
            let each = stride(
                body,
                Context {
                    is_last,
                    is_atomic: context.is_atomic && max == 1,
                },
            );
            // A body that can match empty text may repeat up to the bound, however short the text
            // is.
            let min = if max != UNBOUNDED && body.width().min == 0 {
                max
            } else {
                min
            };
            let most = if context.is_atomic {
                max.saturating_mul(body.width().max.max(1))
            } else {
                1
            };
            Work::rounds(min.max(1), most, each)
        }
        Part::Reference { width, .. } => Work::rounds(1, width.max, Work::PathRules(1)),
        _ => {
            let children = part.children().iter().map(|child| stride(child, context));
            Work::Sum(children.chain([Work::PathRules(1)]).collect())
        }
    }
}

/// The number of states in the part's automaton, with counted repetitions unrolled.
fn states(part: &Part) -> usize {
    let inner = part
        .children()
        .iter()
        .map(states)
        .fold(0, usize::saturating_add);
    match *part {
        Part::Sequence(_) => inner,
        Part::Repeat {
            min,
            max: UNBOUNDED,
            ..
        } => inner.saturating_mul(min.max(1)).saturating_add(1),
        Part::Repeat { min, max, .. } => inner.saturating_mul(max).saturating_add(max - min),
        _ => inner.saturating_add(1),
    }
}

fn backtracks(part: &Part) -> bool {
    needs_backtracking(part) || part.children().iter().any(backtracks)
}

/// Whether the part itself needs the backtracker, regardless of its children.
fn needs_backtracking(part: &Part) -> bool {
    match part {
        Part::Group(kind, _) => *kind != GroupKind::Capture,
        Part::Anchor(anchor) => matches!(anchor, Anchor::WordEdge { .. } | Anchor::Advanced),
        Part::Reference { .. } | Part::Conditional(..) => true,
        _ => false,
    }
}

fn alphabet(class: &Class) -> u128 {
    let below = |code: u32| 1u128.checked_shl(code).map_or(u128::MAX, |bit| bit - 1);
    let ranges = class
        .ranges
        .iter()
        .map(|range| below(range.end() + 1) & !below(*range.start()));
    let categories = class.categories.iter().map(|letter| {
        let is_member = |byte: &u8| match letter.to_ascii_lowercase() {
            'd' => byte.is_ascii_digit(),
            's' => matches!(byte, 0x09..=0x0d | 0x1c..=0x20),
            _ => byte.is_ascii_alphanumeric() || *byte == b'_',
        };
        let members = (0..0x80)
            .filter(is_member)
            .fold(0, |bits, byte| bits | 1 << byte);
        if letter.is_uppercase() {
            !members
        } else {
            members
        }
    });
    let listed = ranges.chain(categories).fold(0, |bits, more| bits | more);
    if class.is_negated { !listed } else { listed }
}
