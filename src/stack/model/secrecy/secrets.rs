//! Text that anyone can read: it is bounded, and exact copies of hidden values are masked in it.

use std::collections::BTreeSet;
use std::ops::Bound;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::Error;
use crate::stack::data::{Data, DataMap};
use crate::stack::id::StackId;
use crate::stack::model::nested::NestedStack;
use crate::stack::model::rows::debug_as_key;
use crate::stack::model::stack::Stack;
use crate::stack::model::template::items::Submission;
use crate::store::{Record, Transaction, View};
use crate::text::{REASON_BYTES, cut};

const MASK: &str = "******";

/// A shorter secret turns up inside ids by chance, as "1" does in "vm-1".
const SHORTEST_SECRET_INSIDE_AN_ID: usize = 4;

/// As much of a resource's name as a reason shows.
pub(crate) fn short(name: &str) -> SmolStr {
    cut(name, 256)
}

/// Every string and number in the hidden parameters that a stack's objects may have been given.
#[derive(PartialEq, Serialize, Deserialize)]
pub(crate) struct Secrets {
    stack: StackId,
    secrets: BTreeSet<SmolStr>,
}

impl Secrets {
    /// Adds secrets to those that are masked.
    pub(crate) fn add(
        tx: &mut Transaction<'_>,
        stack: StackId,
        mut secrets: BTreeSet<SmolStr>,
    ) -> Result<(), Error> {
        if secrets.iter().all(|secret| Self::has(tx, &stack, secret)) {
            return Ok(());
        }
        secrets.extend(
            tx.peek::<Self>(&stack)
                .iter()
                .flat_map(|row| row.secrets.clone()),
        );
        Self::set(tx, stack, secrets)
    }

    /// Keeps only the secrets of the stack's own two templates, and of its nested stacks.
    pub(crate) fn purge(tx: &mut Transaction<'_>, stack: &Stack) -> Result<(), Error> {
        let ids = stack.template.iter().chain(&stack.previous_template);
        let own = ids
            .filter_map(|id| tx.peek::<Submission>(id))
            .flat_map(|it| Self::of(&it.hidden, &it.parameters));
        let nested = tx
            .lookup(NestedStack::WITH_SECRETS, &stack.id)
            .flat_map(|it| Self::of(&it.hidden, &it.parameters));
        Self::set(tx, stack.id, own.chain(nested).collect())
    }

    pub(crate) fn of(hidden: &[SmolStr], parameters: &DataMap) -> BTreeSet<SmolStr> {
        let mut secrets = BTreeSet::new();
        for value in hidden.iter().filter_map(|name| parameters.data().get(name)) {
            value.for_each_leaf(&mut |leaf| match leaf {
                Data::Bool(_) => {}
                Data::Text(text) => secrets.extend([text.clone()]),
                _ => secrets.extend(leaf.as_text().map(SmolStr::from)),
            });
        }
        secrets.remove("");
        secrets
    }

    fn set(
        tx: &mut Transaction<'_>,
        stack: StackId,
        secrets: BTreeSet<SmolStr>,
    ) -> Result<(), Error> {
        match secrets.is_empty() {
            true => tx.erase::<Self>(&stack).map(drop),
            false => tx.write(Self { stack, secrets }),
        }
    }

    pub(crate) fn has(view: &View, stack: &StackId, text: &str) -> bool {
        view.peek::<Self>(stack)
            .is_some_and(|row| row.secrets.contains(text))
    }

    /// A reason that is not withheld, as it may be shown.
    pub(crate) fn mask_reason(view: &View, stack: &StackId, text: &str) -> SmolStr {
        Self::mask(view, stack, text, 1, REASON_BYTES)
    }

    /// A physical id as it may be shown.
    pub(crate) fn mask_id(view: &View, stack: &StackId, text: &str) -> SmolStr {
        let shortest = SHORTEST_SECRET_INSIDE_AN_ID.min(text.len());
        Self::mask(view, stack, text, shortest, usize::MAX)
    }

    fn mask(view: &View, stack: &StackId, text: &str, shortest: usize, room: usize) -> SmolStr {
        let Some(Self { secrets, .. }) = view.peek::<Self>(stack).map(|row| &**row) else {
            return cut(text, room);
        };
        let mut shown = String::new();
        let mut hidden_until = 0;
        for (at, character) in text.char_indices() {
            if at.max(shown.len()) >= room {
                shown.push('…');
                break;
            }
            match longest_prefix(secrets, text.get(at..).unwrap_or_default()) {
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

impl Record for Secrets {
    const TABLE: &'static str = "orchstate.stack_secrets";
    const PRIVATE: bool = true;
    type Key = StackId;

    fn key(&self) -> StackId {
        self.stack
    }
}

debug_as_key!(Secrets);

/// The length of the longest secret that `text` starts with, or 0.
fn longest_prefix(secrets: &BTreeSet<SmolStr>, mut text: &str) -> usize {
    loop {
        let up_to_text = (Bound::Unbounded, Bound::Included(text));
        let Some(nearest) = secrets.range::<str, _>(up_to_text).next_back() else {
            return 0;
        };
        if text.starts_with(nearest.as_str()) {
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
