//! The judge's state, and the checks that it runs on each view.

use std::collections::BTreeMap;

use smol_str::SmolStr;

use super::model::{
    Evaluation, Health, Ledger, Listing, Objects, Reach, Rosters, Traversal, is_within,
};
use crate::testing::{Design, Finding};
use crate::{Phase, Revision, StackId, View};

#[derive(Clone, Debug, Default)]
pub(crate) struct Judge {
    pub(super) stacks: BTreeMap<StackId, TrackedStack>,
    pub(super) ledger: Ledger,
    /// The revision of the last view that was observed.
    pub(super) observed: Option<Revision>,
}

/// What the judge knows of one root stack and the stacks nested in it.
#[derive(Clone, Debug, Default)]
pub(super) struct TrackedStack {
    /// The design that the current traversal converges on. `None` if the judge is not told about
    /// the stack's requests.
    pub(super) target: Option<Design>,
    /// The design of the last request, for a retry.
    pub(super) requested: Design,
    pub(super) traversal: Traversal,
    /// The candidates for the last design that was reached. The first one was certainly reached.
    pub(super) reached: Vec<Design>,
    /// What `reached` was when the current request was accepted.
    pub(super) fallbacks: Vec<Design>,
    pub(super) reach: Reach,
    /// The stack's last state, ignoring drift checks.
    pub(super) phase: Option<Phase>,
    pub(super) listing: Listing,
    pub(super) evaluation: Evaluation,
    pub(super) rosters: Rosters,
    pub(super) health: Health,
}

impl Judge {
    /// Reads the current listings, and checks every stack.
    pub(crate) fn observe(&mut self, view: &View, objects: &Objects) -> Result<(), Finding> {
        self.observed = Some(view.revision());
        for stack in view.stacks() {
            self.stacks.entry(*stack.id()).or_default();
        }
        self.ledger.adopted.clear();
        for (stack, tracked) in &mut self.stacks {
            tracked.read(view, stack, &mut self.ledger)?;
            self.ledger.apply_listing(stack, tracked, objects)?;
        }
        for tracked in self.stacks.values_mut() {
            tracked.evaluate(&self.ledger, objects);
        }
        self.check_leaks(view, objects)?;
        for (stack, tracked) in &mut self.stacks {
            tracked.check_progress(view, stack, &mut self.ledger, objects)?;
        }
        Ok(())
    }

    /// Records that an object was deleted without its stack's knowledge.
    pub(crate) fn lose(&mut self, id: &str) {
        let facts = self.ledger.object(id);
        (facts.is_lost, facts.is_contested) = (true, true);
    }

    /// The ids of the objects that were ever made for a path, or inside it.
    pub(crate) fn ids_made_at(&self, path: &str) -> impl Iterator<Item = SmolStr> {
        let objects = self.ledger.objects.iter();
        let made = objects.filter_map(|(id, facts)| Some((id, facts.made_at.as_ref()?)));
        made.filter(|(_, own)| is_within(own, path))
            .map(|(id, _)| id.clone())
    }

    pub(crate) fn was_made(&self, id: &str) -> bool {
        self.ledger.was_made(id)
    }
}
