//! Resolves an unquoted scalar to its YAML 1.1 type, as PyYAML does. Dates stay text.

use crate::yaml::{Node, Number};

pub(super) fn bare(text: &str) -> Node {
    let is_word = |words: &[&str]| {
        let (first, rest) = text.split_at_checked(1).unwrap_or_default();
        let is_cased = |case: fn(&u8) -> bool, part: &str| part.as_bytes().iter().all(case);
        words.iter().any(|word| word.eq_ignore_ascii_case(text))
            && (is_cased(u8::is_ascii_lowercase, rest)
                || [first, rest]
                    .iter()
                    .all(|part| is_cased(u8::is_ascii_uppercase, part)))
    };
    match text {
        "" | "~" => Node::Null,
        _ if is_word(&["null"]) => Node::Null,
        _ if is_word(&["yes", "true", "on"]) => Node::Bool(true),
        _ if is_word(&["no", "false", "off"]) => Node::Bool(false),
        _ => integer(text)
            .map(Node::integer)
            .or_else(|| float(text))
            .map_or_else(|| text.into(), |node| with_spelling(node, text)),
    }
}

/// Attaches the original spelling to a number. An integer that is too large for 64 bits becomes
/// that text.
pub(super) fn with_spelling(node: Node, text: &str) -> Node {
    match node {
        Node::Number(number, _) => Node::Number(
            number,
            (number.text() != text).then(|| text.to_owned().into()),
        ),
        _ => text.into(),
    }
}

/// Resolves an unquoted scalar as Go does. Go has no base 60, but accepts `0o7`, `0X1F`, and floats
/// such as `1e3`, `-.5` and `089`.
pub(super) fn bare_in_go(text: &str) -> Node {
    let number = || {
        let normal = text.replace('_', "").to_ascii_lowercase();
        let integer = prefixed_integer(&normal).map(Node::integer);
        let is_float = normal.contains(['.', 'e']) || signed(&normal).1.starts_with('0');
        let float = normal
            .parse()
            .ok()
            .filter(|float: &f64| is_float && float.is_finite());
        integer.or(float.map(|float| Node::Number(Number::Float(float), None)))
    };
    match bare(text) {
        _ if text.contains(':') => text.into(),
        Node::Text(_) if !text.starts_with('_') => {
            number().map_or_else(|| text.into(), |node| with_spelling(node, text))
        }
        node => node,
    }
}

/// Parses an integer that starts with `0b`, `0o`, `0x` or, for octal, `0`.
pub(super) fn prefixed_integer(text: &str) -> Option<i128> {
    let (sign, rest) = signed(text);
    let size = match rest.split_at_checked(2) {
        Some(("0b", bits)) => digits(bits, 2),
        Some(("0o", octal)) => digits(octal, 8),
        Some(("0x", hex)) => digits(hex, 16),
        _ => digits(rest, 8).filter(|_| rest.starts_with('0')),
    };
    Some(size? * i128::from(sign))
}

pub(super) fn signed(text: &str) -> (i8, &str) {
    match text.strip_prefix('-') {
        Some(rest) => (-1, rest),
        None => (1, text.strip_prefix('+').unwrap_or(text)),
    }
}

fn is_digits(text: &str, radix: u32) -> bool {
    text.chars()
        .all(|digit| digit == '_' || digit.is_digit(radix))
}

fn digits(text: &str, radix: u32) -> Option<i128> {
    is_digits(text, radix).then(|| i128::from_str_radix(&text.replace('_', ""), radix).ok())?
}

/// Parses decimal digits followed by any number of base-60 parts, as in `1:30:00`.
fn base_60(text: &str) -> Option<i128> {
    let mut parts = text.split(':');
    let first = parts.next().filter(|first| !first.starts_with('_'))?;
    parts.try_fold(digits(first, 10)?, |sum, part| {
        let is_place = part.len() <= 2 && !part.contains('_');
        sum.checked_mul(60)?
            .checked_add(digits(part, 10).filter(|place| is_place && *place < 60)?)
    })
}

fn integer(text: &str) -> Option<i128> {
    let (sign, rest) = signed(text);
    match rest.as_bytes() {
        [b'0', b'o', ..] => None,
        [b'0', ..] => prefixed_integer(text),
        _ => Some(base_60(rest)? * i128::from(sign)),
    }
}

fn float(text: &str) -> Option<Node> {
    let (sign, rest) = signed(text);
    let (whole, tail) = rest.split_once('.')?;
    let (fraction, exponent) = tail.split_once(['e', 'E']).unwrap_or((tail, "+0"));
    let is_exponent = exponent.starts_with(['+', '-']) && !exponent.contains('_');
    let starts_well = |part: &str| part.starts_with(|first: char| first.is_ascii_digit());
    let size = match (whole, tail) {
        ("", "inf" | "Inf" | "INF") => f64::INFINITY,
        ("", "nan" | "NaN" | "NAN") if rest == text => f64::NAN,
        _ if !is_digits(fraction, 10) || !is_exponent => return None,
        _ if whole.contains(':') && fraction == tail => {
            format!("{}.{}", base_60(whole)?, fraction.replace('_', ""))
                .parse()
                .ok()?
        }
        ("", _) if rest != text || !starts_well(fraction) => return None,
        _ if !is_digits(whole, 10) || whole.starts_with('_') => return None,
        _ => rest.replace('_', "").parse().ok()?,
    };
    Some(Node::Number(Number::Float(size * f64::from(sign)), None))
}
