//! Delete order that runs through resources which stay.
//!
//! If an old object depended on a kept one, and that on another old object, the first may have
//! been given something of the last. So it is deleted first, though it never required it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Error;
use crate::stack::model::requirements::Requirements;
use crate::stack::model::rows::{erase_owned, owned_by};
use crate::stack::template::post_order;
use crate::stack::{ResourceId, StackId};
use crate::store::{Index, Indexes, Record, Transaction, View};

/// A kept record that leads to more leftovers than this gets a row of its own, so that its users
/// need not each list them all.
const FEW: usize = 4;

/// Until a template is reached, what a record has ceased to require. From then on, what waits for
/// it. It lasts for one traversal.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::stack) struct Precedence {
    stack: StackId,
    resource: ResourceId,
    before: Vec<ResourceId>,
}

impl Precedence {
    const BY_FOLLOWER: Index<Self, ResourceId> = Index::multi("follower", |row| row.before.clone());

    /// Notes which of the records that one `required` it no longer does.
    pub(in crate::stack::converge) fn remember(
        tx: &mut Transaction<'_>,
        stack: StackId,
        resource: ResourceId,
        mut required: Vec<ResourceId>,
    ) -> Result<(), Error> {
        let now = Requirements::of(tx, &resource);
        required.retain(|id| now.binary_search(id).is_err());
        if required.is_empty() {
            return Ok(());
        }
        required.extend(Self::of(tx, stack, resource));
        Self::set(tx, stack, resource, required)
    }

    /// Turns what was remembered into the order of `leftovers`, which is sorted.
    pub(in crate::stack::converge) fn lay_out(
        tx: &mut Transaction<'_>,
        stack: StackId,
        leftovers: &[ResourceId],
    ) -> Result<(), Error> {
        if owned_by::<Self, _, _>(tx, &stack).next().is_none() {
            return Ok(());
        }
        let mut ids = leftovers.to_vec();
        let mut places: BTreeMap<_, _> = ids.iter().copied().zip(0..).collect();
        let mut edges: Vec<Vec<usize>> = Vec::new();
        while let Some(&id) = ids.get(edges.len()) {
            let required = Requirements::of(tx, &id).into_iter();
            let required = required.chain(Self::of(tx, stack, id)).map(|next| {
                *places.entry(next).or_insert_with(|| {
                    ids.push(next);
                    ids.len() - 1
                })
            });
            edges.push(required.collect());
        }
        Self::clear(tx, &stack)?;

        // What each record stands for to its users. Those that are leftovers require it anyway.
        let mut leads_to = vec![Vec::new(); ids.len()];
        for at in post_order(&edges) {
            let (id, is_leftover) = (ids[at], at < leftovers.len());
            let next = edges[at]
                .iter()
                .flat_map(|&next| match next < leftovers.len() {
                    true => &ids[next..next + usize::from(!is_leftover)],
                    false => &leads_to[next],
                });
            let mut before: Vec<_> = next.copied().filter(|next| *next != id).collect();
            before.sort_unstable();
            before.dedup();
            if is_leftover || before.len() > FEW {
                Self::set(tx, stack, id, std::mem::replace(&mut before, vec![id]))?;
            }
            leads_to[at] = before;
        }
        Ok(())
    }

    pub(in crate::stack::converge) fn holds_back(view: &View, resource: &ResourceId) -> bool {
        view.lookup(Self::BY_FOLLOWER, resource).next().is_some()
    }

    /// Ends the wait for a record, and gives those that waited.
    pub(in crate::stack::converge) fn lift(
        tx: &mut Transaction<'_>,
        stack: StackId,
        resource: ResourceId,
    ) -> Result<Vec<ResourceId>, Error> {
        let row = tx.erase::<Self>(&(stack, resource))?;
        Ok(row.map(|row| row.before.clone()).unwrap_or_default())
    }

    pub(in crate::stack::converge) fn clear(
        tx: &mut Transaction<'_>,
        stack: &StackId,
    ) -> Result<(), Error> {
        erase_owned::<Self, _, _>(tx, stack)
    }

    fn of(view: &View, stack: StackId, resource: ResourceId) -> Vec<ResourceId> {
        let row = view.peek::<Self>(&(stack, resource));
        row.map(|row| row.before.clone()).unwrap_or_default()
    }

    fn set(
        tx: &mut Transaction<'_>,
        stack: StackId,
        resource: ResourceId,
        before: Vec<ResourceId>,
    ) -> Result<(), Error> {
        if before.is_empty() {
            return Ok(());
        }
        tx.write(Self {
            stack,
            resource,
            before,
        })
    }
}

impl Record for Precedence {
    const TABLE: &'static str = "orchstate.delete_order";
    const PRIVATE: bool = true;
    type Key = (StackId, ResourceId);

    fn key(&self) -> Self::Key {
        (self.stack, self.resource)
    }

    fn indexes(indexes: &mut Indexes<Self>) {
        indexes.add(Self::BY_FOLLOWER);
    }
}
