//! Tracks which objects use which. A user must be deleted before the objects that it uses.
//!
//! Each time a resource completes, it gets a use node, with edges to the nodes that its
//! dependencies had at that moment. Edges never change, so a node keeps naming the objects that its
//! values came from, even after they are replaced. A record *holds* the node of its last
//! completion, and the nodes of later updates that are in flight or have failed. A node is removed
//! once no record holds it and no edge leads to it. An object is therefore in use exactly while
//! some edge leads to one of its nodes.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::Error;
use crate::stack::model::tables;
use crate::stack::{ObjectId, ResourceId};
use crate::store::{Index, Row, Transaction, View};

/// What a use node stands for. This is usually an object, identified by the number in its id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Subject(pub(crate) u64);

impl Subject {
    /// An owner's dependencies. Everything inside the owner has one edge to this node.
    pub(crate) const SURROUNDINGS: Self = Self(u64::MAX);
    /// The leftovers whose ids appear as literals in some values.
    pub(crate) const LITERAL_IDS: Self = Self(u64::MAX - 1);
    /// What the objects of a cycle use outside the cycle.
    pub(crate) const BEYOND_CYCLE: Self = Self(u64::MAX - 2);
}

impl From<ObjectId> for Subject {
    fn from(object: ObjectId) -> Self {
        Self(object.0.number())
    }
}

/// Names a node by the number of its record, its subject and its version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct UseId(pub(crate) u64, pub(crate) Subject, pub(crate) u32);

impl UseId {
    /// The record number of a node that several records share.
    const NO_RECORD: u64 = u64::MAX;

    /// The node for an object that uses nothing. Such a node has no edges, and needs no row.
    pub(crate) fn bare(subject: impl Into<Subject>) -> Self {
        Self(Self::NO_RECORD, subject.into(), 0)
    }

    pub(crate) fn subject(self) -> Subject {
        self.1
    }
}

/// What a user read from the target of an edge.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Link {
    /// Nothing was read, as with `depends_on`.
    Order,
    Id,
    /// Attributes were read, and may derive from anything that the target has read.
    Values,
}

pub(crate) type Edges = Vec<(UseId, Link)>;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct UseNode {
    pub(crate) id: UseId,
    /// Sorted by subject, with one edge for each node.
    pub(crate) edges: Edges,
    pub(crate) is_held: bool,
    /// Whether an object that this node read from has been lost. A later completion cannot reuse a
    /// spoiled node.
    pub(crate) is_spoiled: bool,
}

impl UseNode {
    const BY_TARGET: Index<Self, (Subject, u64, u32)> = Index::multi("target", |node| {
        let targets = node.edges.iter().map(|(target, _)| target);
        targets.map(|id| (id.1, id.0, id.2)).collect()
    });

    /// The nodes that have an edge to this one.
    pub(crate) fn above(view: &View, id: UseId) -> impl Iterator<Item = &Row<Self>> {
        view.lookup(Self::BY_TARGET, &(id.1, id.0, id.2))
    }

    /// The nodes that have an edge to any node of a subject.
    pub(crate) fn using(view: &View, subject: Subject) -> impl Iterator<Item = &Row<Self>> {
        let targets = (subject, 0, 0)..=(subject, u64::MAX, u32::MAX);
        view.lookup_range(Self::BY_TARGET, targets)
    }

    /// The numbers of the records that use any of these subjects, directly or through others.
    pub(crate) fn all_users(
        view: &View,
        subjects: impl Iterator<Item = Subject>,
    ) -> impl Iterator<Item = u64> {
        let mut left = Vec::from_iter(subjects.flat_map(|subject| Self::using(view, subject)));
        let mut seen = BTreeSet::new();
        while let Some(node) = left.pop() {
            if seen.insert(node.id) {
                left.extend(Self::above(view, node.id));
            }
        }
        seen.into_iter().map(|id| id.0)
    }

    /// The nodes that a record holds, oldest first within each subject.
    pub(crate) fn held_by(view: &View, record: ResourceId) -> impl Iterator<Item = &Row<Self>> {
        (view.prefixed::<Self, _>(|id| &id.0, &record.number())).filter(|node| node.is_held)
    }

    /// The node of a record's newest completion, or `None` if that completion used nothing.
    pub(crate) fn current(view: &View, record: &ResourceId, subject: Subject) -> Option<UseId> {
        let newest = Self::versions(view, record.number(), subject).next_back();
        newest.filter(|node| node.is_held).map(|node| node.id)
    }

    /// Makes a record hold a node with these edges, in addition to those it already holds. Returns
    /// the node if a new one was made.
    pub(crate) fn hold(
        tx: &mut Transaction<'_>,
        record: &ResourceId,
        subject: Subject,
        edges: Edges,
    ) -> Result<Option<UseId>, Error> {
        let edges = normalized(edges);
        let newest = Self::versions(tx, record.number(), subject).next_back();
        let is_same = match newest.filter(|node| node.is_held) {
            Some(node) => node.edges == edges && !node.is_spoiled,
            None => edges.is_empty(),
        };
        if is_same {
            return Ok(None);
        }
        let id = UseId(record.number(), subject, next_version(newest));
        tx.write(Self::new(id, edges, true)).map(|()| Some(id))
    }

    /// Adds a node that no record holds. The caller must add an edge to it before the commit.
    pub(crate) fn share(
        tx: &mut Transaction<'_>,
        subject: Subject,
        edges: Edges,
    ) -> Result<UseId, Error> {
        let newest = Self::versions(tx, UseId::NO_RECORD, subject).next_back();
        let id = UseId(UseId::NO_RECORD, subject, next_version(newest));
        tx.write(Self::new(id, normalized(edges), false))
            .map(|()| id)
    }

    /// The nodes that a record's newest completion replaces.
    pub(crate) fn superseded(view: &View, record: &ResourceId, subject: Subject) -> Vec<UseId> {
        let older = Self::versions(view, record.number(), subject).rev().skip(1);
        let held = older.filter(|node| node.is_held);
        held.map(|node| node.id).collect()
    }

    /// Ends the holds on some nodes, and removes the nodes that are no longer reachable. Returns
    /// the subjects that lost a user.
    pub(crate) fn release(
        tx: &mut Transaction<'_>,
        held: Vec<UseId>,
    ) -> Result<BTreeSet<Subject>, Error> {
        let mut freed = BTreeSet::new();
        let mut left = Vec::from_iter(held.into_iter().map(|id| (id, true)));
        while let Some((id, ends_hold)) = left.pop() {
            let node = tx.peek::<Self>(&id);
            let Some(node) = node.filter(|node| ends_hold || !node.is_held) else {
                continue;
            };
            if Self::above(tx, id).next().is_none() {
                freed.extend(node.edges.iter().map(|(target, _)| target.subject()));
                left.extend(node.edges.iter().map(|(target, _)| (*target, false)));
                tx.erase::<Self>(&id)?;
            } else if ends_hold {
                tx.modify(&id, |node: &mut Self| node.is_held = false)?;
            }
        }
        Ok(freed)
    }

    pub(crate) fn edge_to(&self, id: UseId) -> Option<&(UseId, Link)> {
        let order = |id: UseId| (id.subject(), id);
        let index = (self.edges).binary_search_by_key(&order(id), |(target, _)| order(*target));
        self.edges.get(index.ok()?)
    }

    /// This node's edges to any node of a subject.
    pub(crate) fn edges_to(&self, subject: Subject) -> impl Iterator<Item = &(UseId, Link)> {
        let start = (self.edges).partition_point(|(target, _)| target.subject() < subject);
        let edges = self.edges.iter().skip(start);
        edges.take_while(move |(target, _)| target.subject() == subject)
    }

    fn new(id: UseId, edges: Edges, is_held: bool) -> Self {
        Self {
            id,
            edges,
            is_held,
            is_spoiled: false,
        }
    }

    fn versions(
        view: &View,
        record: u64,
        subject: Subject,
    ) -> impl DoubleEndedIterator<Item = &Row<Self>> {
        view.range::<Self>(UseId(record, subject, 0)..=UseId(record, subject, u32::MAX))
    }
}

fn next_version(newest: Option<&Row<UseNode>>) -> u32 {
    newest.map_or(1, |node| node.id.2.saturating_add(1))
}

/// Sorts edges, and keeps the strongest link to each node.
fn normalized(mut edges: Edges) -> Edges {
    edges.sort_unstable_by_key(|&(target, link)| (target.subject(), target, Reverse(link)));
    edges.dedup_by_key(|(target, _)| *target);
    edges
}

tables! {
    UseNode in "orchstate.uses" by UseId = |row| row.id, BY_TARGET;
}
