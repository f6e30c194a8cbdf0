//! Matching a value against a Python regular expression, with a bound on the work.

use fancy_regex::{Expr, Regex, RegexBuilder};

use crate::stack::template::TemplateFault;
use crate::stack::template::error::malformed;

const MAX_BACKTRACKS: usize = 100_000;
const MAX_PATTERN_BYTES: usize = 4096;

/// Each backtrack may look through the whole value again, so where that can happen it must be short.
const MAX_BYTES_TO_LOOK_AROUND: usize = 8192;

#[derive(Clone)]
pub(crate) struct Matcher {
    regex: Regex,
    looks_around: bool,
}

impl Matcher {
    /// What compiling one may take of a template's memory.
    pub(crate) const COST: usize = 1 << 20;

    pub(crate) fn new(pattern: &str) -> Result<Self, TemplateFault> {
        let invalid = || {
            malformed(
                "`allowed_pattern`",
                "a valid regular expression, of at most 4,096 bytes",
            )
        };
        let translated = Some(from_python(pattern)).filter(|_| pattern.len() <= MAX_PATTERN_BYTES);
        // Alone first, since a stray `)` would get out of the anchors.
        let translated = translated
            .filter(|it| Expr::parse_tree(it).is_ok())
            .ok_or_else(invalid)?;
        let regex = RegexBuilder::new(&format!(r"\A(?:{translated})\z"))
            .backtrack_limit(MAX_BACKTRACKS)
            .build();
        Ok(Self {
            regex: regex.map_err(|_| invalid())?,
            looks_around: ["(?=", "(?!", "(?<", "(?>", "(?P=", r"\1", r"\2"]
                .iter()
                .any(|it| pattern.contains(it)),
        })
    }

    pub(crate) fn spans(&self, value: &str) -> Result<bool, TemplateFault> {
        let is_too_long = self.looks_around && value.len() > MAX_BYTES_TO_LOOK_AROUND;
        let spans = (!is_too_long)
            .then(|| self.regex.is_match(value).ok())
            .flatten();
        spans.ok_or(TemplateFault::PatternTooCostly)
    }
}

/// Escapes what is plain text to Python and syntax to Rust.
fn from_python(pattern: &str) -> String {
    let (mut out, mut rest) = (String::new(), pattern.chars().peekable());
    // How many members the open character class has, if there is one.
    let mut class = None::<usize>;
    while let Some(character) = rest.next() {
        match (character, class) {
            ('\\', _) => match rest.next() {
                Some('Z') => out.push_str(r"\z"),
                Some(plain @ ('<' | '>' | '\u{80}'..)) => out.push(plain),
                escaped => out.extend(['\\'].into_iter().chain(escaped)),
            },
            ('[', None) => {
                out.extend(['['].into_iter().chain(rest.next_if_eq(&'^')));
                class = Some(0);
                continue;
            }
            (']', Some(1..)) => {
                out.push(']');
                class = None;
            }
            ('[' | ']' | '&' | '~', Some(_)) => out.extend(['\\', character]),
            ('-', Some(_)) if out.ends_with('-') && !out.ends_with(r"\-") => out.push_str(r"\-"),
            _ => out.push(character),
        }
        class = class.map(|members| members + 1);
    }
    out
}
