//! Rewrites a pattern so that the engine matches it as Python would. The rewrite is specialized for
//! one kind of text.

use super::tree::{Anchor, Class, GroupKind, Part};

/// What a compiled pattern is used for.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Usage {
    pub(super) goal: Goal,
    /// Whether the text is all ASCII. If so, ASCII classes are used, because Unicode's `\w` takes
    /// 50 KB for each repetition.
    pub(super) is_ascii: bool,
    /// Whether the text ends in a newline, which is the only case where `$` needs a look-ahead.
    pub(super) ends_in_newline: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Goal {
    Span,
    Search,
    /// A search that rejects an empty match at its starting position.
    Advance,
}

/// The ASCII letters that have case variants outside ASCII. Unicode's simple case folding omits
/// those of `i`.
const WIDE_CASES: [&str; 3] = ["Iiİı", "Kk\u{212a}", "Ss\u{17f}"];

impl Usage {
    pub(super) fn lower(self, root: &Part) -> Part {
        let root = self.part(root);
        Part::Sequence(match self.goal {
            Goal::Span => vec![
                Part::Anchor(Anchor::TextStart),
                root,
                Part::Anchor(Anchor::TextEnd),
            ],
            Goal::Search => vec![root],
            Goal::Advance => {
                // The engine abandons the search if `\G` fails with no alternative left, so add a
                // dummy alternative.
                let choice = Part::Choice(vec![
                    Part::Sequence(Vec::new()),
                    Part::Class(Class::default()),
                ]);
                vec![choice, root, Part::Anchor(Anchor::Advanced)]
            }
        })
    }

    fn part(self, part: &Part) -> Part {
        let all = |parts: &[Part]| parts.iter().map(|part| self.part(part)).collect();
        match part {
            Part::Class(class) => Part::Class(self.class(class)),
            Part::Anchor(anchor) => self.anchor(*anchor),
            Part::Sequence(parts) => Part::Sequence(all(parts)),
            Part::Choice(parts) => Part::Choice(all(parts)),
            Part::Group(kind, body) => Part::Group(*kind, Box::new(self.part(body))),
            &Part::Repeat {
                ref body,
                min,
                max,
                is_lazy,
            } => self.repeat(self.part(body), min, max, is_lazy),
            Part::Reference { .. } => part.clone(),
            Part::Conditional(group, branches) => Part::Conditional(
                *group,
                Box::new(branches.each_ref().map(|branch| self.part(branch))),
            ),
        }
    }

    fn repeat(self, mut body: Part, min: usize, max: usize, is_lazy: bool) -> Part {
        let (width, nothing) = (body.width(), Part::Sequence(Vec::new()));
        if max == 0 {
            // The body can never match, and stays so that its groups keep their numbers.
            let never = Part::Sequence(vec![Part::Class(Class::default()), body]);
            return ahead(true, never);
        }
        if width.max == 0 {
            return match (min, is_lazy) {
                (0, true) => Part::Choice(vec![nothing, body]),
                (0, false) => Part::Choice(vec![body, nothing]),
                _ => body,
            };
        }
        if width.min == 0 && max > 1 && self.goal != Goal::Span {
            // An automaton skips an empty repetition, whereas Python captures it and stops. An
            // empty look-ahead forces the engine to backtrack, which matches Python.
            body = Part::Sequence(vec![body, ahead(false, nothing)]);
        }
        Part::Repeat {
            body: Box::new(body),
            min,
            max,
            is_lazy,
        }
    }

    fn anchor(self, anchor: Anchor) -> Part {
        let (start, end) = (
            Part::Anchor(Anchor::TextStart),
            Part::Anchor(Anchor::TextEnd),
        );
        match anchor {
            Anchor::LastLineEnd if self.ends_in_newline => {
                let newline = Part::Class(Class {
                    ranges: vec![0x0a..=0x0a],
                    ..Class::default()
                });
                ahead(
                    false,
                    Part::Sequence(vec![self.repeat(newline, 0, 1, false), end]),
                )
            }
            Anchor::WordEdge {
                is_negated,
                is_ascii,
            } => {
                let edge = match self.is_ascii {
                    true => Part::Anchor(anchor),
                    false => self.word_edge(is_negated, is_ascii),
                };
                // Python's `\B` does not match in an empty text.
                let has_text = is_negated.then(|| ahead(true, Part::Sequence(vec![start, end])));
                Part::Sequence([edge].into_iter().chain(has_text).collect())
            }
            _ => Part::Anchor(anchor),
        }
    }

    /// Builds a word boundary from look-arounds, because the engine's `\b` defines non-ASCII words
    /// differently from Python's.
    fn word_edge(self, is_negated: bool, is_ascii: bool) -> Part {
        let word = Class {
            categories: vec!['w'],
            is_ascii,
            ..Class::default()
        };
        let word = Part::Class(self.class(&word));
        let side = |follows_word: bool| {
            let behind = GroupKind::Behind {
                is_negated: !follows_word,
            };
            let behind = Part::Group(behind, Box::new(word.clone()));
            Part::Sequence(vec![
                behind,
                ahead(follows_word != is_negated, word.clone()),
            ])
        };
        Part::Choice(vec![side(true), side(false)])
    }

    /// Expands categories and case variants into ranges, except for those that need Unicode's
    /// tables.
    fn class(self, class: &Class) -> Class {
        let mut lowered = class.clone();
        let mut add = |letter: char| lowered.ranges.push(letter.into()..=letter.into());
        if class.ignores_case {
            let letters = ('a'..='z').map(|letter| [letter, letter.to_ascii_uppercase()]);
            let listed = letters.filter(|cases| cases.iter().any(|case| class.lists(*case)));
            listed.flatten().for_each(&mut add);
            let is_listed =
                |cases: &&str| !class.is_ascii && cases.chars().any(|case| class.lists(case));
            WIDE_CASES
                .into_iter()
                .filter(is_listed)
                .flat_map(str::chars)
                .for_each(add);
        }
        let lists_only_ascii = class.ranges.iter().all(|range| *range.end() < 0x80);
        lowered.ignores_case &= !(class.is_ascii || self.is_ascii || lists_only_ascii);
        if class.is_ascii || self.is_ascii {
            for letter in std::mem::take(&mut lowered.categories) {
                let members: &[_] = match letter {
                    'd' => &[0x30..=0x39],
                    'D' => &[0..=0x2f, 0x3a..=0x10_ffff],
                    's' if class.is_ascii => &[0x09..=0x0d, 0x20..=0x20],
                    'S' if class.is_ascii => &[0..=0x08, 0x0e..=0x1f, 0x21..=0x10_ffff],
                    's' => &[0x09..=0x0d, 0x1c..=0x20],
                    'S' => &[0..=0x08, 0x0e..=0x1b, 0x21..=0x10_ffff],
                    'w' => &[0x30..=0x39, 0x41..=0x5a, 0x5f..=0x5f, 0x61..=0x7a],
                    _ => &[
                        0..=0x2f,
                        0x3a..=0x40,
                        0x5b..=0x5e,
                        0x60..=0x60,
                        0x7b..=0x10_ffff,
                    ],
                };
                lowered.ranges.extend_from_slice(members);
            }
        }
        lowered
    }
}

fn ahead(is_negated: bool, body: Part) -> Part {
    Part::Group(GroupKind::Ahead { is_negated }, Box::new(body))
}
