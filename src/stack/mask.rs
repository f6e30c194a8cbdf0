//! Keeping the values of hidden parameters out of text that anyone can read.

use std::collections::BTreeSet;
use std::ops::Bound;

use smol_str::SmolStr;

use super::StackId;
use super::stored::StoredTemplate;
use crate::store::View;

const MASK: &str = "******";

/// A reason is copied into a record, a stack and their events, so only this much of it is kept.
const REASON_BYTES: usize = 4096;

/// A shorter secret turns up inside ids by chance, as "1" does in "vm-1".
const SHORTEST_SECRET_INSIDE_AN_ID: usize = 4;

/// A failure's reason as it may be shown.
pub(super) fn reason(view: &View, stack: &StackId, text: &str) -> SmolStr {
    masked(view, stack, text, 1, REASON_BYTES)
}

/// A physical id as it may be shown.
pub(super) fn physical_id(view: &View, stack: &StackId, text: &str) -> SmolStr {
    let shortest = SHORTEST_SECRET_INSIDE_AN_ID.min(text.len());
    masked(view, stack, text, shortest, usize::MAX)
}

/// Masks the secrets of every template that the stack still has, since a host may well repeat an
/// old password when it fails to set a new one.
fn masked(view: &View, stack: &StackId, text: &str, shortest: usize, room: usize) -> SmolStr {
    let templates = view.lookup(StoredTemplate::BY_STACK, stack);
    let secrets = templates.map(|template| &template.secrets);
    let secrets: Vec<_> = secrets.filter(|set| !set.is_empty()).collect();
    let mut shown = String::new();
    let mut hidden_until = 0;
    for (at, character) in text.char_indices() {
        if at >= room {
            shown.push('…');
            break;
        }
        let rest = text.get(at..).unwrap_or_default();
        let longest = secrets.iter().map(|set| longest_prefix(set, rest)).max();
        match longest.filter(|length| *length >= shortest) {
            Some(length) => {
                shown.push_str(if at < hidden_until { "" } else { MASK });
                hidden_until = hidden_until.max(at + length);
            }
            None if at < hidden_until => {}
            None => shown.push(character),
        }
    }
    shown.into()
}

/// The length of the longest secret that `text` starts with, or 0.
fn longest_prefix(secrets: &BTreeSet<String>, mut text: &str) -> usize {
    loop {
        let up_to_text = (Bound::Unbounded, Bound::Included(text));
        let Some(nearest) = secrets.range::<str, _>(up_to_text).next_back() else {
            return 0;
        };
        if text.starts_with(nearest) {
            return nearest.len();
        }
        // Any secret that `text` starts with sorts before `nearest`, and so starts that too.
        let shared = text
            .chars()
            .zip(nearest.chars())
            .take_while(|(a, b)| a == b);
        let shared: usize = shared.map(|(character, _)| character.len_utf8()).sum();
        text = text.get(..shared).unwrap_or_default();
    }
}
