//! A simulated cloud of objects, for stacks' workers.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use smol_str::SmolStr;

use super::FindingKind::Stuck;
use super::design::ADVICE;
use super::judge::{Answer, Judge, is_keyed, object_of};
use super::{Design, Fault, Finding, Object, Request, Service};
use crate::{Action, ActionId, ActionKind, Outcome, StackId, View};

/// A simulated cloud that carries out the actions of any template. The cloud tracks which object
/// uses which, and returns a [`Finding`] for an action that would do harm. A repeated action gets
/// the same answer and has no further effect. Only a later [attempt](Action::attempt) at a failed
/// action runs again.
///
/// If you [tell](Self::tell) the cloud about each request, it also judges the stack against its own
/// model of the templates.
///
/// These properties have a meaning to the cloud:
///
/// | Property | Means |
/// |---|---|
/// | `fixed` | a change needs replacement |
/// | `key` | a number that names the object, so that a create under any name finds it; a change needs replacement. |
/// | `unique` | if true, the old object must be deleted before its replacement is made |
/// | `numbered` | if true, the object's id is a number, such as 47003 |
/// | `v`, `link` | they come back as the attributes `out` and `relay` |
///
/// Any other attribute returns the property of the same name, or made-up text if there is no such
/// property. The reason for a failure quotes the properties, both plainly and in hex, so a host
/// that shows the reason leaks them.
#[derive(Clone, Debug, Default)]
pub struct Cloud {
    objects: BTreeMap<String, Object>,
    /// The answer to each action, with the last attempt that gets that answer.
    done: BTreeMap<ActionId, (u32, Outcome)>,
    judge: Judge,
}

impl Cloud {
    /// Creates a cloud without objects.
    #[must_use]
    pub fn new() -> Self {
        Self::default()
    }

    /// The objects that exist, by physical id.
    #[must_use]
    pub fn objects(&self) -> &BTreeMap<String, Object> {
        &self.objects
    }

    /// Adds an object that no stack has made, for an `external_id`.
    pub fn add(&mut self, id: &str) {
        self.objects.entry(id.into()).or_default();
    }

    /// Deletes an object without its stack's knowledge.
    pub fn lose(&mut self, id: &str) {
        self.objects.remove(id);
        self.judge.lose(id);
    }

    /// The id of the object that an action is about, or is to make.
    #[must_use]
    pub fn object_of(action: &Action) -> Option<String> {
        object_of(action)
    }

    /// Whether an object is named after its `key`.
    #[must_use]
    pub fn is_keyed(id: &str) -> bool {
        is_keyed(id)
    }

    /// The objects whose ids are anywhere in an action's properties.
    #[must_use]
    pub fn used_by(&self, action: &Action) -> BTreeSet<String> {
        let (mut values, mut used) = (
            Vec::from_iter(action.properties().values()),
            BTreeSet::new(),
        );
        while let Some(value) = values.pop() {
            match value {
                Value::String(id) if self.judge.was_made(id) => drop(used.insert(id.clone())),
                Value::Array(items) => values.extend(items),
                Value::Object(map) => values.extend(map.values()),
                _ => {}
            }
        }
        used
    }

    /// Records a request that a stack has just accepted, and [checks](Self::check) the view that
    /// follows the request. Tell the cloud about all of a stack's requests, starting with its
    /// create, or about none.
    ///
    /// # Errors
    ///
    /// The same as for `check`.
    pub fn tell(&mut self, view: &View, stack: &StackId, request: Request) -> Result<(), Finding> {
        self.judge.tell(view, stack, request, &self.objects)
    }

    /// Whether a stack may refuse a design, or fail on it, because a new entry of a removal list
    /// does not identify exactly one member, or because a chain's member changes template while it
    /// may have an object to keep.
    #[must_use]
    pub fn may_refuse(&self, view: &View, stack: &StackId, design: &Design) -> bool {
        self.judge.may_refuse(view, stack, design)
    }

    /// Checks that each record's object exists and was made for that record, and that each object
    /// is listed or was retained. If the cloud is [told](Self::tell) about a stack's requests, this
    /// also checks that a reached template has the right objects with the right values. Call this
    /// after each commit that may change a stack.
    ///
    /// # Errors
    ///
    /// A [`Finding`] of any kind that concerns stacks.
    pub fn check(&mut self, view: &View) -> Result<(), Finding> {
        self.judge.observe(view, &self.objects)
    }

    /// Runs [`check`](Self::check), and also checks that no action is waiting. Call this when the
    /// workers and the timer have nothing left to do.
    ///
    /// # Errors
    ///
    /// The same as for `check`, and [`Stuck`].
    pub fn check_at_rest(&mut self, view: &View) -> Result<(), Finding> {
        self.check(view)?;
        let mut blockers = (view.stacks())
            .flat_map(|stack| view.blockers(stack.id()))
            .flatten();
        blockers.next().map_or(Ok(()), |blocker| {
            Err(Stuck.found(format!(
                "the {} of {} has not ended",
                blocker.kind, blocker.path
            )))
        })
    }

    pub(super) fn stack_judge(&self) -> &Judge {
        &self.judge
    }

    /// The ids of the objects that were ever made for a path, or inside it.
    pub(super) fn ids_made_at(&self, path: &str) -> impl Iterator<Item = SmolStr> {
        self.judge.ids_made_at(path)
    }

    fn perform(&mut self, action: &Action, id: &str) -> (Answer, Outcome) {
        let outcome = match (action.kind(), self.objects.get(id)) {
            (ActionKind::Delete, _) => {
                (self.objects).retain(|id, object| !object.is_deleted_by(id, action));
                return (Answer::Done, Outcome::deleted());
            }
            (ActionKind::Update | ActionKind::Check, None) => {
                return (Answer::Missing, Outcome::missing());
            }
            (ActionKind::Update, Some(old)) if old.needs_replacement(action) => {
                return match action.properties().get("unique") {
                    Some(Value::Bool(true)) => (Answer::DeleteFirst, Outcome::delete_first()),
                    _ => (Answer::NeedsReplacement, Outcome::needs_replacement()),
                };
            }
            (ActionKind::Create, _) => Outcome::created(self.store(action, id)),
            (ActionKind::Update, _) => Outcome::updated().physical_id(self.store(action, id)),
            (ActionKind::Check, _) => Outcome::checked(),
        };
        let property = |name: &str| self.objects.get(id)?.properties.get(name).cloned();
        let read = action.attributes_read().names();
        let made_up =
            |name: &str| property(name).unwrap_or_else(|| format!("{name} of {id}").into());
        let outcome = (outcome.attributes(read.map(|name| (name, made_up(name)))))
            .attributes(property(ADVICE).map(|advice| (ADVICE, advice)))
            .attribute("out", property("v"))
            .attribute("relay", property("link"));
        (Answer::Done, outcome)
    }

    fn fail(&mut self, action: &Action, id: &str, is_halfway: bool) -> Outcome {
        let quoted = Value::from(action.properties().clone()).to_string();
        let hex = String::from_iter(quoted.bytes().map(|byte| format!("{byte:02x}")));
        let failed = Outcome::failed(format_args!("the cloud said no to {quoted} ({hex})"));
        let used = self.used_by(action);
        match (action.kind(), self.objects.get_mut(id)) {
            (ActionKind::Create, None) if is_halfway => failed.physical_id(self.store(action, id)),
            // The create found an existing object with the same id.
            (ActionKind::Create, Some(_)) if is_halfway => failed.physical_id(id),
            (ActionKind::Update, Some(object)) if is_halfway => {
                object.uses.extend(used);
                object.properties.insert("v".into(), 7.into());
                failed
            }
            _ => failed,
        }
    }

    fn store<'a>(&mut self, action: &Action, id: &'a str) -> &'a str {
        let object = Object {
            record: Some(*action.resource()),
            properties: action.properties().clone(),
            uses: self.used_by(action),
            resource_type: action.resource_type().into(),
        };
        self.objects.insert(id.into(), object);
        id
    }
}

impl Service for Cloud {
    type Request = Action;
    type Answer = Outcome;

    fn judge(&mut self, view: &View, action: &Action) -> Result<(), Finding> {
        let given_ids = self.used_by(action).into_iter().map(SmolStr::from);
        (self.judge).claim(view, action, given_ids.collect(), &self.objects)
    }

    fn serve(&mut self, action: &Action, fault: Option<Fault>) -> Outcome {
        if let Some((holds_until, earlier)) = self.done.get(action.id())
            && action.attempt() <= *holds_until
        {
            return earlier.clone();
        }
        let id = Self::object_of(action).unwrap_or_default();
        let existed = self.objects.contains_key(&id);
        let (answer, outcome) = match fault {
            None => self.perform(action, &id),
            Some(Fault::Busy) => (Answer::Busy, Outcome::retry("too many requests")),
            Some(fault) => (
                Answer::Failed,
                self.fail(action, &id, fault == Fault::FailsHalfway),
            ),
        };
        let is_new = !existed && self.objects.contains_key(&id);
        self.judge.serve(action, answer, is_new);
        let holds_until = fault.map_or(u32::MAX, |_| action.attempt());
        self.done
            .insert(*action.id(), (holds_until, outcome.clone()));
        outcome
    }
}
