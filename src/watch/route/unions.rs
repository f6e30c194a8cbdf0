//! Topics that follow several others together.
//!
//! A commit is routed to the members as usual, and each hit on a member is passed on to its unions.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::hits::Hits;
use super::topic::Topic;
use crate::watch::log::TopicId;

/// The topics in a union, sorted by id. No member is itself a union.
pub(crate) type Members = Vec<Arc<Topic>>;

#[derive(Default)]
pub(super) struct Unions {
    by_members: BTreeMap<Vec<TopicId>, Arc<Topic>>,
    members: BTreeMap<TopicId, Members>,
    /// Each union, keyed by `(member id, union id)` for each of its members.
    of_member: BTreeMap<(TopicId, TopicId), Arc<Topic>>,
}

impl Unions {
    /// The members of the union of some topics, which may be unions themselves.
    pub(super) fn flatten<'a>(&self, topics: impl Iterator<Item = &'a Arc<Topic>>) -> Members {
        let mut members = Members::new();
        for topic in topics {
            match self.members.get(&topic.id) {
                Some(own) => members.extend_from_slice(own),
                None => members.push(Arc::clone(topic)),
            }
        }
        members.sort_unstable_by_key(|member| member.id);
        members.dedup_by_key(|member| member.id);
        members
    }

    /// Returns the union of these members, creating it if necessary.
    pub(super) fn join(&mut self, members: Members, make: impl FnOnce() -> Topic) -> Arc<Topic> {
        let union = self.by_members.entry(ids(&members)).or_insert_with(|| {
            let union = Arc::new(make());
            let entries = members.iter().map(|member| (member.id, union.id));
            (self.of_member).extend(entries.map(|ids| (ids, Arc::clone(&union))));
            self.members.insert(union.id, members);
            union
        });
        Arc::clone(union)
    }

    /// Forgets a union, and gives its members.
    pub(super) fn remove(&mut self, union: TopicId) -> Members {
        let members = self.members.remove(&union).unwrap_or_default();
        self.by_members.remove(&ids(&members));
        for member in &members {
            self.of_member.remove(&(member.id, union));
        }
        members
    }

    pub(super) fn of(&self, member: &Topic) -> impl Iterator<Item = &Topic> + use<'_> {
        let all = (member.id, TopicId(0))..=(member.id, TopicId(u64::MAX));
        self.of_member.range(all).map(|(_, union)| &**union)
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Topic> {
        self.by_members.values().map(|union| &**union)
    }

    /// Adds the hits on unions that follow from those on their members.
    #[inline]
    pub(super) fn pass_on<'a>(&'a self, hits: &mut Hits<'a>) {
        if !self.members.is_empty() {
            self.add_hits(hits);
        }
    }

    /// A topic's unions, and the topic itself if it has watchers of its own.
    fn reached_through<'a>(&'a self, topic: &'a Topic) -> impl Iterator<Item = &'a Topic> {
        self.of(topic)
            .chain((topic.watchers() > 0).then_some(topic))
    }

    fn add_hits<'a>(&'a self, hits: &mut Hits<'a>) {
        let whole = std::mem::take(&mut hits.whole).into_iter();
        (hits.whole).extend(whole.flat_map(|topic| self.reached_through(topic)));
        hits.whole.sort_unstable_by_key(|topic| topic.id);
        hits.whole.dedup_by_key(|topic| topic.id);
        for (number, member, sides) in std::mem::take(&mut hits.filtered) {
            let is_partial = |topic: &&Topic| {
                (hits.whole.binary_search_by_key(&topic.id, |whole| whole.id)).is_err()
            };
            let topics = self.reached_through(member).filter(is_partial);
            (hits.filtered).extend(topics.map(|topic| (number, topic, sides)));
        }
        // A row that moves from one member to another stays in the union.
        (hits.filtered).sort_unstable_by_key(|(number, topic, _)| (*number, topic.id));
        hits.filtered.dedup_by(|later, earlier| {
            let is_same = (later.0, later.1.id) == (earlier.0, earlier.1.id);
            if is_same {
                earlier.2 = earlier.2.or(later.2);
            }
            is_same
        });
    }
}

fn ids(members: &Members) -> Vec<TopicId> {
    members.iter().map(|member| member.id).collect()
}
