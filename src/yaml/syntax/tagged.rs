//! Resolves a scalar that has an explicit tag. PyYAML accepts more spellings with a tag than
//! without one.

use super::properties::Tag;
use super::scalar::{self, signed};
use crate::yaml::{Node, Number};

/// Returns `None` if the text is not valid for the tag.
pub(super) fn scalar(text: &str, tag: Tag) -> Option<Node> {
    let normal = || text.trim().replace('_', "").to_ascii_lowercase();
    match tag {
        Tag::Text | Tag::NonSpecific => Some(text.into()),
        Tag::Null => Some(Node::Null),
        Tag::Bool => Some(scalar::bare(&text.to_ascii_lowercase()))
            .filter(|node| matches!(node, Node::Bool(_))),
        Tag::Int => Some(scalar::with_spelling(
            Node::integer(integer(&normal())?),
            text,
        )),
        Tag::Float => match scalar::bare(text) {
            float @ Node::Number(Number::Float(_), _) => Some(float),
            _ => Some(Node::Number(Number::Float(float(&normal())?), None)),
        },
        // Heat decodes binary data as UTF-8 text.
        Tag::Binary => Some(str::from_utf8(&base_64(text)?).ok()?.into()),
        Tag::Merge | Tag::List | Tag::Pairs | Tag::Map | Tag::Set => None,
    }
}

fn integer(text: &str) -> Option<i128> {
    let (sign, rest) = signed(text);
    if rest.starts_with('0') {
        return scalar::prefixed_integer(text);
    }
    let add_place = |sum: i128, place: &str| sum.checked_mul(60)?.checked_add(place.parse().ok()?);
    rest.split(':')
        .try_fold(0, add_place)?
        .checked_mul(sign.into())
}

fn float(text: &str) -> Option<f64> {
    let (sign, rest) = signed(text);
    let add_place = |sum: f64, place: &str| Some(sum * 60.0 + place.parse::<f64>().ok()?);
    let size = match rest {
        ".inf" => f64::INFINITY,
        ".nan" => f64::NAN,
        _ => rest.split(':').try_fold(0.0, add_place)?,
    };
    Some(size * f64::from(sign))
}

/// Decodes Base64 as Python does: it skips ASCII characters outside the alphabet, and stops after a
/// padded group.
fn base_64(text: &str) -> Option<Vec<u8>> {
    let (mut bytes, mut bits, mut in_group, mut padding) = (Vec::new(), 0u32, 0, 0);
    for byte in text.bytes() {
        let digit = match byte {
            b'A'..=b'Z' => byte - b'A',
            b'a'..=b'z' => byte - b'a' + 26,
            b'0'..=b'9' => byte - b'0' + 52,
            b'+' => 62,
            b'/' => 63,
            b'=' if in_group >= 2 && in_group + padding == 3 => return Some(bytes),
            b'=' if in_group >= 2 => {
                padding += 1;
                continue;
            }
            0x80.. => return None,
            _ => continue,
        };
        bits = bits << 6 | u32::from(digit);
        if in_group > 0 {
            bytes.push((bits >> (6 - 2 * in_group)) as u8);
        }
        (in_group, padding) = ((in_group + 1) % 4, 0);
    }
    (in_group == 0).then_some(bytes)
}
