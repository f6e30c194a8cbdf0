//! Matching a value against a Python regular expression, with a bound on the work.

use std::sync::OnceLock;

use fancy_regex::{CompileError, Error, Expr, Regex, RegexBuilder};

use crate::stack::template::TemplateFault;
use crate::stack::template::error::malformed;
use crate::stack::template::footprint::Budget;

const MAX_BACKTRACKS: usize = 100_000;
const MAX_PATTERN_BYTES: usize = 4096;

/// Each backtrack may look through the whole value again, so where that can happen it must be short.
const MAX_BYTES_TO_LOOK_AROUND: usize = 8192;

/// A compiled pattern does not tell its size, so it is paid for by the first of these that it fits in.
const SIZES: [usize; 4] = [1 << 18, 1 << 19, 1 << 22, 1 << 25];

/// One pattern, compiled when it is first needed. Unicode's `\w` takes 50 KB for each repetition, so a
/// value that has no use for it gets ASCII's.
#[derive(Clone, Default)]
pub(crate) struct Matcher {
    ascii: OnceLock<Compiled>,
    unicode: OnceLock<Compiled>,
}

impl Matcher {
    pub(crate) fn spans(
        &self,
        pattern: &str,
        value: &str,
        budget: &mut Budget,
    ) -> Result<bool, TemplateFault> {
        let flagged = pattern.strip_prefix("(?a)");
        let is_ascii = flagged.is_some() || value.is_ascii();
        let slot = if is_ascii { &self.ascii } else { &self.unicode };
        let compiled = match slot.get() {
            Some(compiled) => compiled,
            None => {
                let compiled = Compiled::new(flagged.unwrap_or(pattern), is_ascii, budget)?;
                slot.get_or_init(|| compiled)
            }
        };
        let is_too_long = compiled.looks_around && value.len() > MAX_BYTES_TO_LOOK_AROUND;
        let spans = (!is_too_long)
            .then(|| compiled.regex.is_match(value).ok())
            .flatten();
        spans.ok_or(TemplateFault::PatternTooCostly)
    }
}

#[derive(Clone)]
struct Compiled {
    regex: Regex,
    looks_around: bool,
}

impl Compiled {
    fn new(pattern: &str, is_ascii: bool, budget: &mut Budget) -> Result<Self, TemplateFault> {
        let invalid = || {
            malformed(
                "`allowed_pattern`",
                "a valid regular expression, of at most 4,096 bytes",
            )
        };
        if pattern.len() > MAX_PATTERN_BYTES {
            return Err(invalid());
        }
        let translated = from_python(pattern, is_ascii);
        // Alone first, since a stray `)` would get out of the anchors.
        let tree = Expr::parse_tree(&translated).map_err(|_| invalid())?;
        let looks = look_arounds(&tree.expr);
        let mut builder = RegexBuilder::new(&format!(r"\A(?:{translated})\z"));
        builder.backtrack_limit(MAX_BACKTRACKS);
        for size in SIZES {
            // What is in and between look-arounds is compiled apart, each part forwards and backwards.
            budget.spend((2 * size).saturating_mul(1 + 2 * looks))?;
            match builder.delegate_size_limit(size).build() {
                Ok(regex) => {
                    let looks_around = looks > 0;
                    return Ok(Self {
                        regex,
                        looks_around,
                    });
                }
                Err(Error::CompileError(error)) if matches!(&*error, CompileError::InnerError(it) if it.size_limit().is_some()) =>
                    {}
                Err(_) => return Err(invalid()),
            }
        }
        Err(TemplateFault::PatternTooCostly)
    }
}

/// Counts what an automaton cannot match: look-arounds, references, atomic groups and their kin.
fn look_arounds(expr: &Expr) -> usize {
    use Expr::{Alt, Any, Assertion, Concat, Delegate, Empty, Group, Literal, Repeat};
    let is_plain = matches!(expr, Empty | Any { .. } | Assertion(_) | Literal { .. })
        || matches!(
            expr,
            Delegate { .. } | Concat(_) | Alt(_) | Group(_) | Repeat { .. }
        );
    usize::from(!is_plain) + expr.children_iter().map(look_arounds).sum::<usize>()
}

/// Escapes what is plain text to Python and syntax to Rust.
fn from_python(pattern: &str, is_ascii: bool) -> String {
    let (mut out, mut rest) = (String::new(), pattern.chars().peekable());
    // How many members the open character class has, if there is one.
    let mut class = None::<usize>;
    while let Some(character) = rest.next() {
        match (character, class) {
            ('\\', _) => match rest.next() {
                Some('Z') => out.push_str(r"\z"),
                Some('w') if is_ascii => out.push_str("[0-9A-Za-z_]"),
                Some('W') if is_ascii => out.push_str("[^0-9A-Za-z_]"),
                Some('d') if is_ascii => out.push_str("[0-9]"),
                Some('D') if is_ascii => out.push_str("[^0-9]"),
                Some('s') if is_ascii => out.push_str(r"[\t-\r\x20]"),
                Some('S') if is_ascii => out.push_str(r"[^\t-\r\x20]"),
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
