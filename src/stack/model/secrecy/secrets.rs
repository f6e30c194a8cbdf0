//! Masks exact copies of hidden values in public text, and bounds the text's length.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::Error;
use crate::stack::StackId;
use crate::stack::model::{erase_all, owned_by, tables};

use crate::store::{Index, Transaction, View};
use crate::text::{REASON_BYTES, cut};

pub(crate) const MASK: &str = "******";

/// Shorter secrets are not masked inside ids, because they appear there by chance, as "1" does in
/// "vm-1".
const SHORTEST_SECRET_INSIDE_AN_ID: usize = 4;

/// Truncates a resource's name for use in a reason.
pub(crate) fn short_name(name: &str) -> SmolStr {
    cut(name, 256)
}

/// One string or number in the hidden parameters that a stack's objects may have been given.
#[derive(PartialEq, Serialize, Deserialize)]
pub(crate) struct Secret {
    stack: StackId,
    /// The key uses this number instead of the text, because keys appear in errors.
    number: u64,
    text: SmolStr,
}

impl Secret {
    const BY_TEXT: Index<Self, (StackId, SmolStr)> =
        Index::new("text", |secret| (secret.stack, secret.text.clone()));

    /// Adds secrets to mask, and returns whether any is new.
    pub(crate) fn add(
        tx: &mut Transaction<'_>,
        stack: StackId,
        mut texts: BTreeSet<SmolStr>,
    ) -> Result<bool, Error> {
        texts.retain(|text| !Self::has(tx, stack, text));
        for text in texts.iter().cloned() {
            let newest = owned_by::<Self, _, _>(tx, &stack).next_back();
            let number = newest.map_or(0, |secret| secret.number.saturating_add(1));
            tx.write(Self {
                stack,
                number,
                text,
            })?;
        }
        Ok(!texts.is_empty())
    }

    /// Drops the stack's secrets that are not in `kept`.
    pub(crate) fn retain(
        tx: &mut Transaction<'_>,
        stack: StackId,
        kept: &BTreeSet<SmolStr>,
    ) -> Result<(), Error> {
        let stale = owned_by::<Self, _, _>(tx, &stack).filter(|row| !kept.contains(&row.text));
        erase_all(tx, stale.cloned().collect())
    }

    pub(crate) fn any_in(view: &View, stack: StackId) -> bool {
        owned_by::<Self, _, _>(view, &stack).next().is_some()
    }

    pub(crate) fn has(view: &View, stack: StackId, text: &str) -> bool {
        Self::any_in(view, stack)
            && (view.lookup(Self::BY_TEXT, &(stack, text.into())).next()).is_some()
    }

    /// Masks and truncates a reason that is not withheld.
    pub(crate) fn mask_reason(view: &View, stack: StackId, text: &str) -> SmolStr {
        Self::mask(view, stack, text, 1, REASON_BYTES)
    }

    /// Masks the secrets in a physical id.
    pub(crate) fn mask_id(view: &View, stack: StackId, text: &str) -> SmolStr {
        let shortest = SHORTEST_SECRET_INSIDE_AN_ID.min(text.len());
        Self::mask(view, stack, text, shortest, usize::MAX)
    }

    fn mask(view: &View, stack: StackId, text: &str, shortest: usize, room: usize) -> SmolStr {
        if !Self::any_in(view, stack) {
            return cut(text, room);
        }
        let mut shown = String::new();
        let mut hidden_until = 0;
        for (at, character) in text.char_indices() {
            if at.max(shown.len()) >= room {
                shown.push('…');
                break;
            }
            match longest_prefix(view, stack, text.get(at..).unwrap_or_default()) {
                length if length >= shortest => {
                    shown.push_str(if at < hidden_until { "" } else { MASK });
                    hidden_until = hidden_until.max(at + length);
                }
                _ if at < hidden_until => {}
                _ => shown.push(character),
            }
        }
        shown.into()
    }
}

tables! {
    Secret in "orchstate.hidden_values" by (StackId, u64) = |row| (row.stack, row.number), BY_TEXT;
}

/// The length of the longest secret that `text` starts with, or 0.
fn longest_prefix(view: &View, stack: StackId, mut text: &str) -> usize {
    loop {
        let up_to_text =
            |(owner, secret): &(StackId, SmolStr)| (*owner, &**secret) <= (stack, text);
        let nearest = view.last_where(Secret::BY_TEXT, up_to_text);
        let Some(nearest) = (nearest.filter(|row| row.stack == stack)).map(|row| &row.text) else {
            return 0;
        };
        if text.starts_with(nearest.as_str()) {
            return nearest.len();
        }
        // Any secret that is a prefix of `text` sorts before `nearest`, and so is also a prefix of
        // `nearest`.
        let shared = (text.chars().zip(nearest.chars())).take_while(|(a, b)| a == b);
        let shared: usize = shared.map(|(character, _)| character.len_utf8()).sum();
        text = text.get(..shared).unwrap_or_default();
    }
}
