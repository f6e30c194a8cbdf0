//! Finding the records whose physical ids are among values, as strings, whole numbers or keys.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use smol_str::{SmolStr, ToSmolStr};

use crate::Error;
use crate::stack::data::{Data, LargeId};
use crate::stack::id::{ResourceId, StackId};
use crate::stack::model::requirements::Requirements;
use crate::stack::model::values::ResourceValues;
use crate::stack::template::Inputs;
use crate::store::{Index, Indexes, Record, Transaction, View};

/// Of the records with one id only the newest count. More than this tell none of them apart, and an
/// edge to each from each would be quadratic.
pub(crate) const MOST_NAMED: usize = 16;

/// A large value that names more records than this becomes an [`IdList`].
const FEW: usize = 16;

/// A large value with many ids in it, such as a list of peers. It takes a record's place in
/// [`Requirements`]: it requires all that it names, and each of its holders requires only it.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct IdList {
    pub(crate) id: ResourceId,
    pub(crate) stack: StackId,
    value: LargeId,
}

impl IdList {
    pub(crate) const BY_STACK: Index<Self, StackId> = Index::new("stack", |list| list.stack);
    const BY_VALUE: Index<Self, (StackId, LargeId)> = Index::new("value", |l| (l.stack, l.value));

    /// A user, or the records that it stands for if it is a list.
    pub(crate) fn expand(view: &View, user: ResourceId) -> impl Iterator<Item = ResourceId> {
        let mut left = smallvec::SmallVec::<[_; 1]>::from([user]);
        std::iter::from_fn(move || {
            loop {
                let user = left.pop()?;
                match view.peek::<Self>(&user) {
                    Some(_) => left.extend(Requirements::users(view, &user)),
                    None => return Some(user),
                }
            }
        })
    }
}

impl Record for IdList {
    const TABLE: &'static str = "orchstate.id_lists";
    const PRIVATE: bool = true;
    type Key = ResourceId;

    fn key(&self) -> ResourceId {
        self.id
    }

    fn indexes(indexes: &mut Indexes<Self>) {
        indexes.add(Self::BY_STACK).add(Self::BY_VALUE);
    }
}

/// One search uses only one of [`hold`](Self::hold), [`held_in`](Self::held_in) and
/// [`newly_held_in`](Self::newly_held_in).
#[derive(Default)]
pub(crate) struct IdSearch {
    /// What each large value holds, since many resources may share it.
    searched: HashMap<(StackId, LargeId), Vec<ResourceId>>,
    /// Whether the lists that exist are searched again, for objects that were made since.
    is_thorough: bool,
}

impl IdSearch {
    pub(crate) fn thorough() -> Self {
        Self {
            is_thorough: true,
            ..Self::default()
        }
    }

    /// What a record with these values requires besides `known`, which is sorted.
    pub(crate) fn hold(
        &mut self,
        tx: &mut Transaction<'_>,
        stack: StackId,
        inputs: &Inputs,
        known: &[ResourceId],
    ) -> Result<Vec<ResourceId>, Error> {
        let mut found = self.hold_all(tx, stack, values_of(inputs))?;
        found.retain(|id| known.binary_search(id).is_err());
        Ok(found)
    }

    fn hold_all<'v>(
        &mut self,
        tx: &mut Transaction<'_>,
        stack: StackId,
        values: impl Iterator<Item = &'v Data>,
    ) -> Result<Vec<ResourceId>, Error> {
        let (mut found, mut large) = (Vec::new(), Vec::new());
        values.for_each(|value| scan(tx, stack, value, &mut found, &mut large));
        for (id, value) in large {
            if !self.searched.contains_key(&(stack, id)) {
                let held = self.hold_large(tx, stack, id, value)?;
                self.searched.insert((stack, id), held);
            }
            found.extend(self.searched.get(&(stack, id)).into_iter().flatten());
        }
        Ok(sorted(found))
    }

    fn hold_large(
        &mut self,
        tx: &mut Transaction<'_>,
        stack: StackId,
        value: LargeId,
        plain: &Data,
    ) -> Result<Vec<ResourceId>, Error> {
        let known = tx
            .lookup(IdList::BY_VALUE, &(stack, value))
            .next()
            .map(|list| list.id);
        if let Some(id) = known.filter(|_| !self.is_thorough) {
            return Ok(vec![id]);
        }
        let inside = self.hold_all(tx, stack, [plain].into_iter())?;
        let id = match known {
            None if inside.len() <= FEW => return Ok(inside),
            None => ResourceId::issue(tx)?,
            Some(id) => id,
        };
        tx.write(IdList { id, stack, value })?;
        Requirements::change(tx, id, |row| row.held.extend(inside))?;
        Ok(vec![id])
    }

    /// The records that `inputs` name, sorted.
    pub(crate) fn held_in(
        &mut self,
        view: &View,
        stack: StackId,
        inputs: &Inputs,
    ) -> Vec<ResourceId> {
        self.find(view, stack, values_of(inputs), true)
    }

    /// The same, but for those in a large value that this search has seen before.
    pub(crate) fn newly_held_in(
        &mut self,
        view: &View,
        stack: StackId,
        inputs: &Inputs,
    ) -> Vec<ResourceId> {
        self.find(view, stack, values_of(inputs), false)
    }

    fn find<'v>(
        &mut self,
        view: &View,
        stack: StackId,
        values: impl Iterator<Item = &'v Data>,
        repeats: bool,
    ) -> Vec<ResourceId> {
        let (mut found, mut large) = (Vec::new(), Vec::new());
        values.for_each(|value| scan(view, stack, value, &mut found, &mut large));
        for (id, value) in large {
            match self.searched.get(&(stack, id)) {
                Some(inside) => found.extend(inside.iter().take_while(|_| repeats)),
                None => {
                    let inside = self.find(view, stack, [value].into_iter(), repeats);
                    found.extend(&inside);
                    self.searched.insert((stack, id), inside);
                }
            }
        }
        sorted(found)
    }
}

/// A property's name is the type's own word, and never an id.
fn values_of(inputs: &Inputs) -> impl Iterator<Item = &Data> {
    let sections = [&inputs.properties, &inputs.metadata].into_iter();
    sections
        .flat_map(|section| section.entries())
        .map(|(_, value)| value)
}

/// Finds the ids in a value, and leaves its large parts to the caller.
fn scan<'v>(
    view: &View,
    stack: StackId,
    value: &'v Data,
    found: &mut Vec<ResourceId>,
    large: &mut Vec<(LargeId, &'v Data)>,
) {
    match value {
        Data::Text(text) => found.extend(named(view, stack, text)),
        Data::Unsigned(number) => found.extend(named(view, stack, &number.to_smolstr())),
        Data::List(items) => items
            .iter()
            .for_each(|item| scan(view, stack, item, found, large)),
        Data::Map(entries) => {
            for (key, value) in entries.iter() {
                found.extend(named(view, stack, key));
                scan(view, stack, value, found, large);
            }
        }
        _ => large.extend(value.large_id().map(|id| (id, value.plain()))),
    }
}

fn named(view: &View, stack: StackId, id: &SmolStr) -> impl Iterator<Item = ResourceId> {
    let named = ResourceValues::with_physical_id(view, stack, id);
    named.rev().take(MOST_NAMED).map(|values| values.resource)
}

fn sorted(mut ids: Vec<ResourceId>) -> Vec<ResourceId> {
    ids.sort_unstable();
    ids.dedup();
    ids
}

/// Whether a physical id could as well be a port, a count or a member's name.
pub(crate) fn is_small_number(id: &str) -> bool {
    id.parse::<u32>().is_ok_and(|number| number < 100_000)
}
