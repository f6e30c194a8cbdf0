//! The drift check, which looks up every object of a stack. A drift check changes no object, and
//! does not count as a request.

use smol_str::{SmolStr, format_smolstr};

use crate::Error;
use crate::stack::converge::traversal::Traversal;
use crate::stack::model::{Findings, Member, Object, Presence};
use crate::stack::{Action, Operation, Phase, Progress, Resource};

impl Traversal<'_, '_> {
    pub(crate) fn start_check(&mut self) -> Result<(), Error> {
        if self.stack.state.is_in_progress() || self.request.state.operation == Operation::Delete {
            return Err(self.stack.refuse("check"));
        }
        self.request.run.findings = Findings::default();
        self.supersede(Phase::CHECK_IN_PROGRESS, SmolStr::default())?;
        let records = Vec::from_iter(self.records().cloned());
        records.iter().try_for_each(|record| self.check(record))
    }

    /// Queues a check if the record's object was created successfully. A busy record is checked
    /// after its action is reported.
    pub(crate) fn check(&mut self, record: &Resource) -> Result<(), Error> {
        let object = Object::get(self.tx, record.object());
        let object =
            object.filter(|object| object.is_host_served() && object.presence != Presence::Gone);
        let is_idle = record.is_created() && !record.is_busy();
        let Some(object) = object.filter(|_| is_idle).cloned() else {
            return Ok(());
        };
        let mut action = Action::check(self.tx, &self.stack, record, &object)?;
        if let Some(member) = Member::of(self.tx, record.stack, &record.name) {
            action.attributes_read = member.definition.attributes_read.clone();
        }
        self.queue(action)
    }

    pub(crate) fn add_finding(&mut self, finding: Option<SmolStr>) {
        let findings = &mut self.request.run.findings;
        findings.count += u64::from(finding.is_some());
        if let Some(first) = finding.filter(|_| findings.count == 1) {
            findings.first = first;
        }
    }

    pub(crate) fn end_check_if_idle(&mut self) -> Result<(), Error> {
        if Action::any_of(self.tx, &self.stack.id) {
            return Ok(());
        }
        let Findings { first, count } = std::mem::take(&mut self.request.run.findings);
        let failed = Phase::CHECK_FAILED;
        match count {
            // Finding no drift does not make up for a request that failed.
            0 if self.request.state.progress == Progress::Failed => {
                self.enter_state(self.request.state, self.request.reason.clone())
            }
            0 => self.enter_state(Phase::CHECK_COMPLETE, SmolStr::default()),
            1 => self.enter_state(failed, first),
            _ => self.enter_state(failed, format_smolstr!("{first} (and {} more)", count - 1)),
        }
    }
}
