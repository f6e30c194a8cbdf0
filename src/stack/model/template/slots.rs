//! Sets of a stack's members, as bits.
//!
//! A request must mark everything that depends on what it changes. If each mark were a row,
//! changing one resource could cost as much as changing them all.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Error;
use crate::stack::StackId;
use crate::stack::model::{erase_owned, owned_by, tables};
use crate::store::{Transaction, View};

const WORDS: usize = 8;
const SLOTS_PER_ROW: u32 = WORDS as u32 * u64::BITS;

/// A member's number, which no other member of its stack's two templates has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct MemberSlot(pub(crate) u32);

impl MemberSlot {
    /// Returns the slot's row, the word within the row, and the bit mask within the word.
    fn position(self) -> (u32, usize, u64) {
        let (row, at) = (self.0 / SLOTS_PER_ROW, self.0 % SLOTS_PER_ROW);
        (row, (at / u64::BITS) as usize, 1 << (at % u64::BITS))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum SetKind {
    /// The members whose update nodes are not done. The template is reached when none is left.
    Pending,
    /// The members whose definitions or records have changed since their nodes last ran. The next
    /// request makes them pending.
    #[serde(rename = "unsettled")]
    Dirty,
    /// Only the upgrade reads this set, and it clears it.
    Changed,
    /// During a rollback, the members that the failed request found unchanged, and that the
    /// rollback has not reached yet.
    Moved,
}

/// A block of one set's bits. A block of all zeros is not stored.
#[derive(PartialEq, Serialize, Deserialize)]
pub(crate) struct SlotRow {
    owner: (StackId, SetKind),
    row: u32,
    words: [u64; WORDS],
}

tables! {
    SlotRow in "orchstate.member_sets" by ((StackId, SetKind), u32) = |row| (row.owner, row.row);
}

/// One set of one stack, with the changes that have not been [saved](Self::save) yet.
pub(crate) struct SlotSet {
    owner: (StackId, SetKind),
    changed: BTreeMap<u32, [u64; WORDS]>,
}

impl SlotSet {
    pub(crate) fn of(stack: StackId, set: SetKind) -> Self {
        let (owner, changed) = ((stack, set), BTreeMap::new());
        Self { owner, changed }
    }

    pub(crate) fn contains(&self, view: &View, slot: MemberSlot) -> bool {
        let (row, word, bit) = slot.position();
        let words = (self.changed.get(&row)).or_else(|| stored(view, self.owner, row));
        words.is_some_and(|words| words[word] & bit != 0)
    }

    /// Adds a slot, and returns whether it is new to the set.
    pub(crate) fn insert(&mut self, view: &View, slot: MemberSlot) -> bool {
        let (word, bit) = self.word(view, slot);
        std::mem::replace(word, *word | bit) & bit == 0
    }

    pub(crate) fn remove(&mut self, view: &View, slot: MemberSlot) {
        if self.contains(view, slot) {
            let (word, bit) = self.word(view, slot);
            *word &= !bit;
        }
    }

    pub(crate) fn clear(&mut self, tx: &mut Transaction<'_>) -> Result<(), Error> {
        self.changed.clear();
        erase_owned::<SlotRow, _, _>(tx, &self.owner)
    }

    /// Whether the set was empty when it was last saved.
    pub(crate) fn is_empty(&self, view: &View) -> bool {
        (owned_by::<SlotRow, _, _>(view, &self.owner).next()).is_none()
    }

    pub(crate) fn save(&mut self, tx: &mut Transaction<'_>) -> Result<(), Error> {
        let owner = self.owner;
        while let Some((row, words)) = self.changed.pop_first() {
            match words == [0; WORDS] {
                true => drop(tx.erase::<SlotRow>(&(owner, row))?),
                false => tx.write(SlotRow { owner, row, words })?,
            }
        }
        Ok(())
    }

    fn word(&mut self, view: &View, slot: MemberSlot) -> (&mut u64, u64) {
        let (row, word, bit) = slot.position();
        let load = || stored(view, self.owner, row).copied().unwrap_or_default();
        (&mut self.changed.entry(row).or_insert_with(load)[word], bit)
    }
}

fn stored(view: &View, owner: (StackId, SetKind), row: u32) -> Option<&[u64; WORDS]> {
    view.peek::<SlotRow>(&(owner, row)).map(|row| &row.words)
}
