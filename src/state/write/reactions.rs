//! Runs a host's `on_change` functions on a transaction's changes, until no new changes appear.

use std::any::Any;
use std::mem;
use std::sync::Arc;

use crate::Error;
use crate::store::{Record, Row, Schema, StoreError, Transaction};
use crate::watch::Change;
use crate::work::WorkError;

/// The most rounds that a chain of reactions may take. A round is not counted if it changes a
/// stored row for the first time in the transaction, because the supply of such rows is finite.
const MAX_ROUNDS: usize = 1000;

/// The most changes that the functions may cause, on top of an allowance for the size of the tables
/// and of the transaction. Without this limit, a branching chain would exhaust memory long before
/// its last round.
const MAX_CHANGES: usize = 1_000_000;
const CHANGES_FOR_EACH_OWN: usize = 16;

type Function<R> =
    Box<dyn Fn(&mut Transaction<'_>, Change<'_, R>) -> Result<(), Error> + Send + Sync>;

/// The functions of each table, in the order in which the tables were first named.
#[derive(Default)]
pub(in crate::state) struct Reactions(Vec<Box<dyn AnyReactions>>);

struct TableReactions<R: Record>(Vec<Function<R>>);

trait AnyReactions: Any + Send + Sync {
    fn table(&self) -> &'static str;
    fn check_registered(&self, schema: &Schema) -> Result<(), StoreError>;
    fn rows(&self, tx: &Transaction<'_>) -> usize;
    fn unseen(&self, tx: &Transaction<'_>) -> usize;
    /// Calls the functions for each key that is currently unseen. After each key it calls
    /// `after_each`, with `true` if this was the transaction's first change to a stored row.
    fn run(&self, tx: &mut Transaction<'_>, after_each: AfterEach<'_>) -> Result<(), Error>;
}

type AfterEach<'a> = &'a mut dyn FnMut(&Transaction<'_>, bool) -> Result<(), WorkError>;

impl<R: Record> AnyReactions for TableReactions<R> {
    fn table(&self) -> &'static str {
        R::TABLE
    }

    fn check_registered(&self, schema: &Schema) -> Result<(), StoreError> {
        (schema.has::<R>().then_some(())).ok_or(StoreError::UnknownTable { table: R::TABLE })
    }

    fn rows(&self, tx: &Transaction<'_>) -> usize {
        tx.count::<R>()
    }

    fn unseen(&self, tx: &Transaction<'_>) -> usize {
        tx.unseen::<R>().map_or(0, |unseen| unseen.len())
    }

    fn run(&self, tx: &mut Transaction<'_>, after_each: AfterEach<'_>) -> Result<(), Error> {
        let revision = tx.revision().next();
        for key in tx.unseen::<R>().map_or(Vec::new(), |unseen| unseen.keys()) {
            // Read the change only now, because an earlier call may have rewritten the row.
            let Some(edit) = tx.take_unseen::<R>(key) else {
                continue;
            };
            let (key, old, new) = (&edit.key, edit.old.as_ref(), edit.new.as_ref());
            let change = Change {
                revision,
                key,
                old,
                new,
            };
            (self.0.iter()).try_for_each(|function| function(tx, change))?;
            after_each(
                tx,
                old.map(Row::modified_revision)
                    .is_some_and(|modified| modified < revision),
            )?;
        }
        Ok(())
    }
}

impl Reactions {
    pub(in crate::state) fn add<R: Record>(&mut self, function: Function<R>) {
        let mut tables = self.0.iter_mut().map(|table| &mut **table as &mut dyn Any);
        match tables.find_map(<dyn Any>::downcast_mut::<TableReactions<R>>) {
            Some(table) => table.0.push(function),
            None => self.0.push(Box::new(TableReactions(vec![function]))),
        }
    }

    pub(in crate::state) fn check(&self, schema: &Schema) -> Result<(), StoreError> {
        (self.0.iter()).try_for_each(|table| table.check_registered(schema))
    }

    fn unseen(&self, tx: &Transaction<'_>) -> usize {
        self.0.iter().map(|table| table.unseen(tx)).sum()
    }

    fn run(&self, tx: &mut Transaction<'_>) -> Result<(), Error> {
        let own = self.unseen(tx);
        let rows: usize = self.0.iter().map(|table| table.rows(tx)).sum();
        let most = MAX_CHANGES + rows + own.saturating_mul(CHANGES_FOR_EACH_OWN);
        // The last round in which each table had a change.
        let mut active = vec![0; self.0.len()];
        let (mut round, mut counted_rounds, mut changes) = (0, 0, 0);
        while self.unseen(tx) > 0 {
            round += 1;
            let mut reaches_further = false;
            for (at, table) in self.0.iter().enumerate() {
                table.run(tx, &mut |tx, is_first| {
                    (active[at], changes) = (round, changes + 1);
                    reaches_further |= is_first;
                    match (
                        counted_rounds >= MAX_ROUNDS,
                        changes + self.unseen(tx) > most,
                    ) {
                        (true, _) => {
                            Err(self.endless_chain_error(&active, round, MAX_ROUNDS, "rounds"))
                        }
                        (_, true) => Err(self.endless_chain_error(&active, round, most, "changes")),
                        _ => Ok(()),
                    }
                })?;
            }
            counted_rounds += usize::from(!reaches_further);
        }
        Ok(())
    }

    /// Builds the error for a chain that does not end. It names the tables that changed recently:
    /// each table in a cycle changes at least once in as many rounds as there are tables.
    fn endless_chain_error(
        &self,
        active: &[usize],
        round: usize,
        limit: usize,
        of: &'static str,
    ) -> WorkError {
        let is_recent = |last: usize| last > 0 && last + self.0.len() > round;
        let recent = self
            .0
            .iter()
            .zip(active)
            .filter(|(_, last)| is_recent(**last));
        let tables = recent.map(|(table, _)| table.table()).collect();
        WorkError::EndlessChain { tables, limit, of }
    }
}

impl Transaction<'_> {
    /// Runs the `on_change` functions on every change that they have not seen yet.
    #[inline]
    pub(in crate::state) fn react(&mut self) -> Result<(), Error> {
        match self.tracks_changes() {
            true => self.run_reactions(),
            false => Ok(()),
        }
    }

    fn run_reactions(&mut self) -> Result<(), Error> {
        let reactions = self.setting_ref::<Arc<Reactions>>();
        let Some(reactions) = reactions
            .filter(|reactions| reactions.unseen(self) > 0)
            .cloned()
        else {
            return Ok(());
        };
        let was_in_callback = mem::replace(&mut self.is_in_callback, true);
        let result = reactions.run(self);
        self.is_in_callback = was_in_callback;
        result
    }
}
