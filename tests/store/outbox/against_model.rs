//! Random staging, confirming, dropping, applying and giving up, against a list of commits.

use std::collections::BTreeMap;

use orchstate::{Batch, ChangeSet, Error, State, StoreError, Ticket, Transaction, View};
use proptest::prelude::*;

use crate::support::config;
use crate::tables::{self, Item, builder, item, started};

const CAPACITY: usize = 6;

type Rows = BTreeMap<u16, u32>;

#[derive(Clone, Copy, Debug)]
enum Work {
    Add(u16),
    Insert(u16),
    Remove(u16),
    Read,
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Stage(Work),
    GiveUp(usize),
    Receive,
    Confirm(usize),
    Drop(usize),
    /// Applies one of the change sets that have been handed out, or the oldest that is staged.
    Apply(Option<usize>),
    Rival(u16),
}

fn step() -> impl Strategy<Value = Step> {
    let (id, any) = (0..3_u16, 0..9_usize);
    let work = prop_oneof![
        3 => id.clone().prop_map(Work::Add),
        1 => id.clone().prop_map(Work::Insert),
        1 => id.clone().prop_map(Work::Remove),
        1 => Just(Work::Read),
    ];
    prop_oneof![
        16 => work.prop_map(Step::Stage),
        1 => any.clone().prop_map(Step::GiveUp),
        10 => Just(Step::Receive),
        8 => any.clone().prop_map(Step::Confirm),
        1 => any.clone().prop_map(Step::Drop),
        8 => prop::option::weighted(0.3, any).prop_map(Step::Apply),
        1 => id.prop_map(Step::Rival),
    ]
}

fn rows(view: &View) -> Rows {
    view.rows::<Item>().map(|row| (row.id, row.value)).collect()
}

impl Work {
    /// It gives all that it saw.
    fn run(self, tx: &mut Transaction<'_>) -> Result<Rows, Error> {
        let seen = rows(tx);
        match self {
            Self::Add(id) => tx.put(item(id, seen.get(&id).map_or(1, |value| value + 1)))?,
            Self::Insert(id) => tx.insert(item(id, 0))?,
            Self::Remove(id) => drop(tx.remove::<Item>(&id)?),
            Self::Read => {}
        }
        Ok(seen)
    }

    /// The rows afterwards, unless it fails.
    fn after(self, mut rows: Rows) -> Option<Rows> {
        match self {
            Self::Add(id) => *rows.entry(id).or_default() += 1,
            Self::Insert(id) => rows.insert(id, 0).is_none().then_some(())?,
            Self::Remove(id) => drop(rows.remove(&id)),
            Self::Read => {}
        }
        Some(rows)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    Staged,
    Confirmed,
    Published,
    Unknown,
    Lost,
}

struct Commit {
    rows: Rows,
    fate: Fate,
    changes: Option<ChangeSet>,
}

struct Caller {
    ticket: Ticket<Rows>,
    /// What it is to return, unless it fails.
    value: Option<Rows>,
    /// Its own commit, or else the last that it read.
    commit: Option<usize>,
}

#[derive(Default)]
struct Model {
    commits: Vec<Commit>,
    published: Rows,
    revision: u64,
    is_halted: bool,
}

impl Model {
    fn staged(&self) -> Vec<usize> {
        let is_staged =
            |at: &usize| matches!(self.commits[*at].fate, Fate::Staged | Fate::Confirmed);
        (0..self.commits.len()).filter(is_staged).collect()
    }

    fn discard(&mut self, from: usize, fate: Fate) {
        for at in self.staged().into_iter().filter(|at| *at >= from) {
            self.commits[at].fate = fate;
        }
    }

    fn publish(&mut self, rows: Rows) {
        (self.published, self.revision) = (rows, self.revision + 1);
    }

    fn publish_own(&mut self, at: usize) {
        self.commits[at].fate = Fate::Published;
        self.publish(self.commits[at].rows.clone());
    }

    /// A caller that is done is taken out.
    fn check(&self, caller: &mut Option<Caller>) {
        let Some(commit) = caller.as_ref().map(|caller| caller.commit) else {
            return;
        };
        let fate = commit.map_or(Fate::Published, |at| self.commits[at].fate);
        let is_ready = !matches!(fate, Fate::Staged | Fate::Confirmed);
        assert_eq!(caller.as_ref().unwrap().ticket.is_ready(), is_ready);
        if let Some(Caller { ticket, value, .. }) = caller.take_if(|_| is_ready) {
            match (fate, ticket.wait()) {
                (Fate::Published, Ok(seen)) => assert_eq!(Some(seen), value),
                (Fate::Published, Err(Error::Store(StoreError::RowExists { .. }))) => {
                    assert_eq!(value, None)
                }
                (Fate::Unknown, Err(Error::Store(StoreError::Unconfirmed { .. })))
                | (Fate::Lost, Err(Error::Store(StoreError::Lost { .. }))) => {}
                other => panic!("{other:?}"),
            }
        }
    }
}

fn run(is_replica: bool, steps: Vec<Step>) {
    let builder = builder().outbox_capacity(CAPACITY);
    let builder = if is_replica {
        builder.replica()
    } else {
        builder
    };
    let (state, mut outbox) = builder.build_with_outbox().unwrap();
    // It is given the change sets that are to be published, and nothing else.
    let follower: State = tables::state();
    let (mut watcher, mut mirror) = (started(state.watch_all()), Rows::new());
    let (mut model, mut callers) = (Model::default(), Vec::new());
    let mut batches: Vec<(Batch, Vec<usize>)> = Vec::new();
    for step in steps {
        let staged = model.staged();
        match step {
            Step::Stage(work) => {
                let Ok(ticket) = state.stage(|tx| work.run(tx)) else {
                    assert!(model.is_halted || staged.len() == CAPACITY);
                    continue;
                };
                let mut commit = staged.last().copied();
                let tip = commit
                    .map_or(&model.published, |at| &model.commits[at].rows)
                    .clone();
                let after = work.after(tip.clone());
                if let Some(rows) = after.clone().filter(|after| *after != tip) {
                    commit = Some(model.commits.len());
                    model.commits.push(Commit {
                        rows,
                        fate: Fate::Staged,
                        changes: None,
                    });
                }
                callers.push(Some(Caller {
                    ticket,
                    value: after.map(|_| tip),
                    commit,
                }));
            }
            Step::GiveUp(back) => drop(callers.iter_mut().nth_back(back).map(Option::take)),
            Step::Receive => {
                let unsent = staged
                    .into_iter()
                    .filter(|at| model.commits[*at].changes.is_none());
                let (unsent, batch) = (Vec::from_iter(unsent), outbox.try_recv().unwrap_or(None));
                assert_eq!(batch.iter().flatten().count(), unsent.len());
                for (at, changes) in unsent.iter().zip(batch.iter().flatten()) {
                    model.commits[*at].changes = Some(changes.clone());
                }
                batches.extend(batch.map(|batch| (batch, unsent)));
            }
            Step::Confirm(_) | Step::Drop(_) if batches.is_empty() => {}
            Step::Confirm(pick) => {
                let (batch, commits) = batches.remove(pick % batches.len());
                batch.confirm();
                for at in commits
                    .into_iter()
                    .filter(|at| staged.contains(at) && !is_replica)
                {
                    model.commits[at].fate = Fate::Confirmed;
                }
                for at in staged {
                    if model.commits[at].fate != Fate::Confirmed {
                        break;
                    }
                    follower
                        .apply(model.commits[at].changes.as_ref().unwrap())
                        .unwrap();
                    model.publish_own(at);
                }
            }
            Step::Drop(pick) => {
                let (_, commits) = batches.remove(pick % batches.len());
                if let Some(first) = commits.into_iter().find(|at| staged.contains(at)) {
                    model.discard(first, Fate::Unknown);
                    model.is_halted = !is_replica;
                }
            }
            Step::Apply(_) | Step::Rival(_) if !is_replica => {}
            Step::Apply(back) => {
                let at = back.map_or(staged.first().copied(), |n| {
                    model.commits.len().checked_sub(n + 1)
                });
                let Some((at, changes)) =
                    at.and_then(|at| Some((at, model.commits[at].changes.clone()?)))
                else {
                    continue;
                };
                let applied = follower.apply(&changes);
                assert_eq!(state.apply(&changes), applied);
                if applied.is_ok() {
                    if staged.first() != Some(&at) {
                        model.discard(0, Fate::Lost);
                    }
                    model.publish_own(at);
                }
            }
            Step::Rival(id) => {
                let changes = follower
                    .prepare(|tx| Work::Add(id).run(tx))
                    .unwrap()
                    .1
                    .unwrap();
                assert_eq!(state.apply(&changes), follower.apply(&changes));
                model.discard(0, Fate::Lost);
                model.publish(Work::Add(id).after(model.published.clone()).unwrap());
            }
        }

        callers.iter_mut().for_each(|caller| model.check(caller));
        while let Ok(Some(event)) = watcher.try_recv() {
            assert!(event.revision().get() <= model.revision);
            for change in event.rows::<Item>() {
                match change.new {
                    Some(new) => mirror.insert(new.id, new.value),
                    None => mirror.remove(change.key),
                };
            }
        }
        let (snapshot, stats) = (state.snapshot(), state.stats());
        assert_eq!([&rows(&snapshot), &mirror], [&model.published; 2]);
        assert_eq!(snapshot.digest(), follower.snapshot().digest());
        let found = (
            stats.revision.get(),
            stats.staged_commits,
            stats.halted.is_some(),
        );
        assert_eq!(
            found,
            (model.revision, model.staged().len(), model.is_halted)
        );
    }
}

proptest! {
    #![proptest_config(config(400))]

    #[test]
    fn the_result_is_that_of_the_confirmed_transactions_in_turn(
        is_replica: bool,
        steps in prop::collection::vec(step(), 0..120),
    ) {
        run(is_replica, steps);
    }
}
