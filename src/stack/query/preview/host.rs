//! The simulated host that a preview runs against. Every action succeeds, every create returns a
//! new id, and all reported attributes are unknown.

use std::collections::BTreeMap;

use smol_str::{SmolStr, format_smolstr};

use super::entry::Effect;
use crate::Error;
use crate::stack::action::{ActionResult, Answer};
use crate::stack::converge::traversal::Traversal;
use crate::stack::converge::{Candidates, is_stale};
use crate::stack::model::{Member, Object, Presence, referred};
use crate::stack::template::Difference;
use crate::stack::{Action, ActionKind, ClaimSpec, Resource};

/// An effect, and the reason for it.
pub(super) type Verdict = (Effect, String);

/// What the simulated host has seen of a traversal.
#[derive(Default)]
pub(super) struct Observed {
    /// The verdict for each path whose existing object received an action.
    pub(super) verdicts: BTreeMap<SmolStr, Verdict>,
    /// Whether any attribute has become unknown.
    pub(super) has_unknowns: bool,
}

/// Answers every action of a request that has been accepted, until none is left.
pub(super) fn run_to_end(traversal: &mut Traversal<'_, '_>) -> Result<Observed, Error> {
    let (stack, mut observed) = (traversal.stack.id, Observed::default());
    for action in Vec::from_iter(traversal.tx.lookup(Action::IN_FLIGHT, &stack).cloned()) {
        if action.kind() != ActionKind::Delete {
            let state = referred::<Resource>(traversal.tx, &action.resource)?.state;
            observed.mark_unknown(traversal, &action.name, format!("it is {state}"));
        }
        observed.answer(traversal, &action)?;
    }
    loop {
        traversal.advance()?;
        let Some(action) = Action::queued(traversal.tx, &stack).next().cloned() else {
            return Ok(observed);
        };
        observed.observe(traversal, &action)?;
        if let Some(action) = traversal.claim(Action::clone(&action), &ClaimSpec::new())? {
            observed.answer(traversal, &action)?;
        }
    }
}

impl Observed {
    fn answer(&mut self, traversal: &mut Traversal<'_, '_>, action: &Action) -> Result<(), Error> {
        let result = match action.kind() {
            ActionKind::Create => ActionResult::Created,
            ActionKind::Update => ActionResult::Updated,
            ActionKind::Check => ActionResult::Checked,
            ActionKind::Delete => ActionResult::Deleted,
        };
        // A placeholder id, so that dependents show as changed.
        let is_new = result == ActionResult::Created;
        let physical_id = is_new.then(|| format_smolstr!("(new object {})", action.id));
        self.has_unknowns |= result != ActionResult::Deleted;
        let answer = Answer {
            result,
            physical_id,
            attributes: None,
            summary: None,
        };
        traversal.apply_outcome(action, answer)
    }

    /// Notes that the preview cannot tell which object will serve a name.
    fn mark_unknown(&mut self, traversal: &mut Traversal<'_, '_>, path: &SmolStr, why: String) {
        (self.verdicts.entry(path.clone())).or_insert((Effect::Unknown, why));
        if let Some(preview) = &mut traversal.preview {
            preview.unreadable.insert(path.clone());
        }
    }

    fn observe(&mut self, traversal: &mut Traversal<'_, '_>, action: &Action) -> Result<(), Error> {
        let (view, path) = (&**traversal.tx, &action.name);
        let Some(object) = Object::of(view, &action.resource) else {
            return Ok(());
        };
        if action.kind() == ActionKind::Check && object.presence == Presence::Doubtful {
            self.mark_unknown(traversal, path, "its object may have been deleted".into());
        } else if action.kind() == ActionKind::Update && !self.verdicts.contains_key(path) {
            let member = referred::<Member>(view, &(action.stack, path.clone()))?;
            let difference = Difference::new(&member.definition, &action.inputs, action.secrecy);
            let awaited =
                (traversal.preview.as_ref()).and_then(|preview| preview.awaited.get(path));
            // Any candidate may turn out to match, and would then serve without an update.
            let candidates = Candidates::of(view, &traversal.request, &member);
            let maybe_equal = candidates.eligible().filter(|(record, other)| {
                let is_due = record.id == action.resource && is_stale(record, other);
                awaited.is_some()
                    && !is_due
                    && difference.from(&other.inputs, other.secrecy).is_empty()
            });
            let maybe_equal = Vec::from_iter(maybe_equal.map(|(record, _)| record.id));
            let awaited = maybe_equal.first().and(awaited);
            let verdict = match (awaited, changes(&difference, object)) {
                (Some(awaited), _) => (Effect::Unknown, depends_on(awaited)),
                (None, Some(verdict)) => verdict,
                (None, None) if object.is_outdated => {
                    (Effect::Update, "an object that it uses was lost".into())
                }
                (None, None) => (Effect::Update, "its last update failed".into()),
            };
            drop(candidates);
            match maybe_equal.iter().any(|id| *id != action.resource) {
                true => self.mark_unknown(traversal, path, verdict.1),
                false => drop(self.verdicts.insert(path.clone(), verdict)),
            }
        }
        Ok(())
    }
}

/// Returns an `Update` verdict if some value is certain to differ.
pub(super) fn changes(difference: &Difference<'_>, object: &Object) -> Option<Verdict> {
    let names = Vec::from_iter(difference.from(&object.inputs, object.secrecy));
    (!names.is_empty()).then(|| (Effect::Update, format!("changes {}", names.join(", "))))
}

pub(super) fn depends_on(name: &str) -> String {
    format!("depends on the result for {name:?}")
}
