//! Writes a lowered pattern in `fancy-regex`'s syntax. Every character other than an ASCII letter
//! or digit is written as a hex escape, so none can be mistaken for syntax.

use std::fmt::{self, Display, Formatter};

use super::tree::{Anchor, Class, GroupKind, Part, UNBOUNDED};

impl Display for Part {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Class(class) if class.ignores_case => write!(f, "(?i:{class})"),
            Self::Class(class) => class.fmt(f),
            Self::Anchor(anchor) => f.write_str(match anchor {
                Anchor::TextStart => r"\A",
                Anchor::TextEnd | Anchor::LastLineEnd => r"\z",
                Anchor::LineStart => "(?m:^)",
                Anchor::LineEnd => "(?m:$)",
                Anchor::WordEdge {
                    is_negated: false, ..
                } => r"\b",
                Anchor::WordEdge {
                    is_negated: true, ..
                } => r"\B",
                Anchor::Advanced => r"(?!\G)",
            }),
            Self::Sequence(parts) => parts.iter().try_for_each(|part| match part {
                Self::Choice(_) => write!(f, "(?:{part})"),
                _ => part.fmt(f),
            }),
            Self::Choice(branches) => {
                branches.iter().enumerate().try_for_each(|(index, branch)| {
                    write!(f, "{}{branch}", if index == 0 { "" } else { "|" })
                })
            }
            Self::Group(kind, body) => {
                let opening = match kind {
                    GroupKind::Capture => "",
                    GroupKind::Atomic => "?>",
                    GroupKind::Ahead { is_negated: false } => "?=",
                    GroupKind::Ahead { is_negated: true } => "?!",
                    GroupKind::Behind { is_negated: false } => "?<=",
                    GroupKind::Behind { is_negated: true } => "?<!",
                };
                write!(f, "({opening}{body})")
            }
            Self::Repeat {
                body,
                min,
                max,
                is_lazy,
            } => {
                match **body {
                    Self::Class(_) | Self::Group(..) => body.fmt(f)?,
                    _ => write!(f, "(?:{body})")?,
                }
                match *max {
                    UNBOUNDED => write!(f, "{{{min},}}")?,
                    _ => write!(f, "{{{min},{max}}}")?,
                }
                f.write_str(if *is_lazy { "?" } else { "" })
            }
            Self::Reference {
                group,
                ignores_case,
                ..
            } => {
                write!(
                    f,
                    r"(?{}:\k<{group}>)",
                    if *ignores_case { "i" } else { "" }
                )
            }
            // The engine backtracks into a group only if a backreference names it, so add one in a
            // branch that never matches.
            Self::Conditional(group, branches) => {
                let ([matched, unmatched], never) = (&**branches, Class::default());
                write!(
                    f,
                    r"(?({group})(?:{matched}|{never}\k<{group}>)|{unmatched})"
                )
            }
        }
    }
}

impl Display for Class {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        // Rust strings contain no surrogates, and the engine refuses them in a class.
        let bounds = self.ranges.iter().filter_map(|range| {
            let low = char::from_u32(*range.start()).unwrap_or('\u{e000}');
            let high = char::from_u32(*range.end()).unwrap_or('\u{d7ff}');
            (low <= high).then_some((low, high))
        });
        let bounds = Vec::from_iter(bounds);
        match (&bounds[..], &self.categories[..], self.is_negated) {
            ([], [], true) => return f.write_str("(?s:.)"),
            ([], [], false) => return f.write_str(r"[^\x00-\x{10ffff}]"),
            ([(low, high)], [], false) if low == high => return Literal(*low).fmt(f),
            _ => f.write_str(if self.is_negated { "[^" } else { "[" })?,
        }
        for (low, high) in bounds {
            write!(f, "{}-{}", Literal(low), Literal(high))?;
        }
        for letter in &self.categories {
            let negation = if letter.is_uppercase() { "^" } else { "" };
            let members = match letter.to_ascii_lowercase() {
                'd' => r"\p{Nd}",
                's' => r"\s\x1c-\x1f",
                _ => r"\p{L}\p{N}_",
            };
            write!(f, "[{negation}{members}]")?;
        }
        f.write_str("]")
    }
}

struct Literal(char);

impl Display for Literal {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.0 {
            plain if plain.is_ascii_alphanumeric() => plain.fmt(f),
            other => write!(f, r"\x{{{:x}}}", u32::from(other)),
        }
    }
}
