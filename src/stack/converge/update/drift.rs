//! Looking up every object of a stack. It changes no object, and is no request of its own.

use smol_str::{SmolStr, format_smolstr};

use crate::Error;
use crate::stack::action::queue;
use crate::stack::converge::nested::attributes::refresh_every_owner;
use crate::stack::converge::traversal::Traversal;
use crate::stack::model::request::Findings;
use crate::stack::model::template::member::Member;
use crate::stack::template::Kind;
use crate::stack::{Action, ActionKind, Operation, Phase, Progress, Resource, ResourceValues};

impl Traversal<'_, '_> {
    pub(in crate::stack::converge) fn start_check(&mut self) -> Result<(), Error> {
        if self.stack.state.is_in_progress() || self.request.state.operation == Operation::Delete {
            return Err(self.stack.refuse("check"));
        }
        self.request.findings = Findings::default();
        self.supersede(Phase::CHECK_IN_PROGRESS, SmolStr::default())?;
        let records = self.tx.lookup(Resource::BY_STACK, &self.stack.id);
        (records.cloned().collect::<Vec<_>>().iter()).try_for_each(|record| self.check(record))
    }

    /// Queues a check, if the record has a whole object. A busy one gets it once it is reported.
    pub(in crate::stack::converge) fn check(&mut self, record: &Resource) -> Result<(), Error> {
        let values = self.tx.get::<ResourceValues>(&record.id);
        let Some(values) = values.filter(|_| {
            record.is_created() && !record.is_busy() && record.notes.kind == Kind::Host
        }) else {
            return Ok(());
        };
        let mut action = Action::new(
            self.tx,
            &self.stack,
            ActionKind::Check,
            record,
            Some(&values),
        )?;
        if let Some(member) = Member::of(self.tx, record.stack, &record.name) {
            action.attributes_read = member.definition.attributes_read.clone();
        }
        queue::push(self.tx, action)
    }

    pub(in crate::stack::converge) fn add_finding(&mut self, finding: SmolStr) {
        let findings = &mut self.request.findings;
        if findings.count == 0 {
            findings.first = finding;
        }
        findings.count += 1;
    }

    pub(in crate::stack::converge) fn end_check_if_idle(&mut self) -> Result<(), Error> {
        if Action::any_of(self.tx, &self.stack.id) {
            return Ok(());
        }
        refresh_every_owner(self.tx, self.stack.id)?;
        let Findings { first, count } = std::mem::take(&mut self.request.findings);
        match count {
            // Finding no drift does not make up for a request that failed.
            0 if self.request.state.progress == Progress::Failed => {
                self.enter(self.request.state, self.request.reason.clone())
            }
            0 => self.enter(Phase::CHECK_COMPLETE, SmolStr::default()),
            1 => self.enter(Phase::CHECK_FAILED, first),
            _ => self.enter(
                Phase::CHECK_FAILED,
                format_smolstr!("{first} (and {} more)", count - 1),
            ),
        }
    }
}
