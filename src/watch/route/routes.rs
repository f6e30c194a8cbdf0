//! From a commit's writes to the topics that they touch.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use smallvec::SmallVec;

use super::hits::Hits;
use super::selection::Selection;
use super::subscription::{Subscription, Touched};
use super::topic::{Source, Topic};
use super::unions::{Members, Unions};
use crate::store::{Draft, Key, TableId};
use crate::watch::log::TopicId;

/// Every topic that has a watcher.
pub(crate) struct Routes {
    /// Indexed by table id.
    tables: Box<[TableRoutes]>,
    /// The topics that select whole tables.
    unfiltered: BTreeMap<Vec<TableId>, Arc<Topic>>,
    unions: Unions,
    made: u64,
}

#[derive(Default)]
struct TableRoutes {
    whole: Vec<Arc<Topic>>,
    filtered: Vec<(Source, Box<dyn AnyRouter>)>,
}

impl Routes {
    pub(crate) fn new(tables: usize) -> Self {
        Self {
            tables: (0..tables).map(|_| TableRoutes::default()).collect(),
            unfiltered: BTreeMap::new(),
            unions: Unions::default(),
            made: 0,
        }
    }

    /// Adds a watcher to the subscription's topic, creating the topic if necessary.
    pub(crate) fn join<T: Key>(&mut self, subscription: Subscription<T>) -> Arc<Topic> {
        let Subscription {
            source,
            selection,
            value,
            touched,
        } = subscription;
        self.made += 1;
        let (id, first) = (
            TopicId(self.made),
            selection.first().map(|s| s.table().index()),
        );
        let make = |selection| Arc::new(Topic::new(id, source, selection));
        let topic = match touched.zip(first.and_then(|table| self.tables.get_mut(table))) {
            Some((touched, table)) => match table.router(source, touched) {
                Some(router) => Arc::clone(
                    router
                        .topics
                        .entry(value)
                        .or_insert_with(|| make(selection)),
                ),
                // A source fixes the type of its values, so this cannot happen.
                None => make(selection),
            },
            None => {
                let key = tables_of(&selection);
                let topic = Arc::clone(
                    self.unfiltered
                        .entry(key)
                        .or_insert_with(|| make(selection)),
                );
                if topic.id == id {
                    self.each_list(&topic, |whole| whole.push(Arc::clone(&topic)));
                }
                topic
            }
        };
        topic.add_watcher();
        topic
    }

    /// The members of the union of some topics.
    pub(crate) fn members<'a>(&self, topics: impl Iterator<Item = &'a Arc<Topic>>) -> Members {
        self.unions.flatten(topics)
    }

    /// Adds a watcher to the union of `members`, creating the union if necessary. Each member must
    /// still be routed.
    pub(crate) fn join_union(&mut self, members: Members, selection: Selection) -> Arc<Topic> {
        self.made += 1;
        let make = || Topic::new(TopicId(self.made), Source::Union, selection);
        let topic = match &*members {
            [only] => Arc::clone(only),
            _ => self.unions.join(members, make),
        };
        topic.add_watcher();
        topic
    }

    pub(crate) fn leave(&mut self, topic: &Topic) {
        topic.remove_watcher();
        self.forget_if_unused(topic);
    }

    fn forget_if_unused(&mut self, topic: &Topic) {
        if topic.watchers() > 0 || self.unions.of(topic).next().is_some() {
            return;
        }
        if topic.source == Source::Union {
            let members = self.unions.remove(topic.id);
            return members
                .iter()
                .for_each(|member| self.forget_if_unused(member));
        }
        if topic.source == Source::Tables {
            self.unfiltered.remove(&tables_of(&topic.selection));
            return self.each_list(topic, |whole| whole.retain(|other| other.id != topic.id));
        }
        for selector in topic.selection.iter() {
            if let Some(table) = self.tables.get_mut(selector.table().index()) {
                (table.filtered).retain_mut(|(source, router)| {
                    *source != topic.source || router.remove(selector.routed_by())
                });
            }
        }
    }

    pub(crate) fn hits(&self, table: TableId, draft: &Draft) -> Hits<'_> {
        let routes = self.tables.get(table.index());
        let mut hits = Hits {
            whole: SmallVec::new(),
            filtered: SmallVec::new(),
        };
        for topic in routes.map_or(&[][..], |routes| &routes.whole) {
            hits.whole.push(topic);
        }
        for (_, router) in routes.into_iter().flat_map(|routes| &routes.filtered) {
            router.route(draft, &mut hits);
        }
        self.unions.pass_on(&mut hits);
        hits.filtered.sort_unstable_by_key(|(number, ..)| *number);
        hits
    }

    /// Visits every topic.
    pub(crate) fn for_each(&self, visit: &mut dyn FnMut(&Topic)) {
        self.unfiltered.values().for_each(|topic| visit(topic));
        let filtered = self.tables.iter().flat_map(|table| &table.filtered);
        filtered.for_each(|(_, router)| router.for_each(visit));
        self.unions.all().for_each(visit);
    }

    fn each_list(&mut self, topic: &Topic, mut change: impl FnMut(&mut Vec<Arc<Topic>>)) {
        for selector in topic.selection.iter() {
            if let Some(table) = self.tables.get_mut(selector.table().index()) {
                change(&mut table.whole);
            }
        }
    }
}

fn tables_of(selection: &Selection) -> Vec<TableId> {
    selection.iter().map(|selector| selector.table()).collect()
}

impl TableRoutes {
    fn router<T: Key>(&mut self, source: Source, touched: Touched<T>) -> Option<&mut Router<T>> {
        if self.filtered.iter().all(|(known, _)| *known != source) {
            let topics = BTreeMap::new();
            self.filtered
                .push((source, Box::new(Router { touched, topics })));
        }
        let (_, router) = self
            .filtered
            .iter_mut()
            .find(|(known, _)| *known == source)?;
        (&mut **router as &mut dyn Any).downcast_mut()
    }
}

struct Router<T> {
    touched: Touched<T>,
    topics: BTreeMap<T, Arc<Topic>>,
}

trait AnyRouter: Any + Send + Sync {
    /// Returns whether any topic is left.
    fn remove(&mut self, value: &dyn Any) -> bool;
    fn route<'a>(&'a self, draft: &Draft, hits: &mut Hits<'a>);
    fn for_each(&self, visit: &mut dyn FnMut(&Topic));
}

impl<T: Key> AnyRouter for Router<T> {
    fn remove(&mut self, value: &dyn Any) -> bool {
        if let Some(value) = value.downcast_ref::<T>() {
            self.topics.remove(value);
        }
        !self.topics.is_empty()
    }

    fn route<'a>(&'a self, draft: &Draft, hits: &mut Hits<'a>) {
        (self.touched)(draft, &mut |value, number, sides| {
            (hits.filtered).extend(
                self.topics
                    .get(value)
                    .map(|topic| (number, &**topic, sides)),
            );
        });
    }

    fn for_each(&self, visit: &mut dyn FnMut(&Topic)) {
        self.topics.values().for_each(|topic| visit(topic));
    }
}
