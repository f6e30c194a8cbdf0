//! Masks text that was public before a value became hidden.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use smol_str::{SmolStr, format_smolstr};

use crate::Error;
use crate::stack::converge::traversal::Traversal;
use crate::stack::model::{MASK, Object, Secret, UseNode, WithheldReason, owned_by};
use crate::stack::template::{Kind, Secrecy};
use crate::stack::{ObjectId, Progress, Resource, ResourceId, StackEvent, StackId};
use crate::store::{Row, View};

impl Traversal<'_, '_> {
    /// Masks these values from now on. Existing records and events are masked when the stack next
    /// changes state.
    pub(crate) fn add_secrets(&mut self, texts: BTreeSet<SmolStr>) -> Result<(), Error> {
        self.request.has_new_secrets |= Secret::add(self.tx, self.stack.id, texts)?;
        Ok(())
    }

    /// Hides the values that parameters had while they were public. A stored definition does not
    /// say which parameters it read, so `suspects` and all their users are assumed to hold the
    /// values.
    pub(crate) fn hide_former_values(
        &mut self,
        texts: BTreeSet<SmolStr>,
        suspects: Vec<Row<Resource>>,
    ) -> Result<(), Error> {
        self.add_secrets(texts)?;
        let subjects = suspects.iter().map(|record| record.object().into());
        let users = UseNode::all_users(self.tx, subjects);
        let users =
            users.filter_map(|number| ResourceId::row_numbered::<Resource>(self.tx, number));
        let of_host = (users.chain(&suspects)).filter(|record| record.notes.kind == Kind::Host);
        let objects = BTreeSet::from_iter(of_host.map(|record| record.object()));
        (objects.into_iter()).try_for_each(|object| self.raise_secrecy(object, Secrecy::Values))
    }

    /// Notes that an object holds a secret, and marks its names dirty so that its readers inherit
    /// the secrecy.
    pub(crate) fn raise_secrecy(&mut self, id: ObjectId, secrecy: Secrecy) -> Result<(), Error> {
        if secrecy == Secrecy::None
            || Object::get(self.tx, id).is_none_or(|object| object.secrecy >= secrecy)
        {
            return Ok(());
        }
        self.newly_secret.insert(id);
        self.mark_object_dirty(id);
        Object::change(self.tx, id, |object| object.secrecy = secrecy)
    }

    /// Masks the stored records and events, if a value has become hidden since the last call.
    pub(crate) fn mask_stored_text(&mut self) -> Result<(), Error> {
        if !mem::take(&mut self.request.has_new_secrets) && self.newly_secret.is_empty() {
            return Ok(());
        }
        let (stack, withheld) = (self.stack.id, self.withhold_reasons()?);
        let mask = |view: &View, reason: &SmolStr| masked(view, stack, &withheld, reason);
        for stored in Vec::from_iter(self.records().cloned()) {
            let mut record = Resource::clone(&stored);
            record.reason = mask(self.tx, &record.reason);
            if Secret::has(self.tx, stack, &record.resource_type) {
                record.hide_type();
            }
            if record.notes.kind == Kind::Host {
                record.physical_id =
                    (record.physical_id).map(|id| Secret::mask_id(self.tx, stack, &id));
            }
            if record.physical_id != stored.physical_id {
                self.raise_secrecy(record.object(), Secrecy::PhysicalId)?;
            }
            self.tx.write(record)?;
        }
        for stored in Vec::from_iter(owned_by::<StackEvent, _, _>(self.tx, &stack).cloned()) {
            let mut event = StackEvent::clone(&stored);
            event.reason = mask(self.tx, &event.reason);
            event.physical_id = (event.physical_id).map(|id| Secret::mask_id(self.tx, stack, &id));
            let record = event.resource.and_then(|id| self.tx.peek::<Resource>(&id));
            if let Some(shown) = &mut event.resource_type
                && (record.is_some_and(|record| record.resource_type == MASK)
                    || Secret::has(self.tx, stack, shown))
            {
                *shown = MASK.into();
            }
            self.tx.write(event)?;
        }
        self.stack.reason = mask(self.tx, &self.stack.reason);
        self.request.reason = mask(self.tx, &self.request.reason);
        self.newly_secret.clear();
        Ok(())
    }

    /// Withholds the reasons that were given for objects which have turned out to hold a secret.
    fn withhold_reasons(&mut self) -> Result<Notices, Error> {
        let (view, stack) = (&**self.tx, self.stack.id);
        let reasons = owned_by::<StackEvent, _, _>(view, &stack).filter_map(|event| {
            let record = view.peek::<Resource>(event.resource()?)?;
            let may_quote = self.newly_secret.contains(&record.object())
                && record.notes.kind == Kind::Host
                && event.state.progress != Progress::Complete
                && !event.reason.is_empty()
                && !WithheldReason::is_notice(&event.reason);
            may_quote.then(|| WithheldReason {
                stack,
                resource: record.id,
                sequence: event.sequence,
                text: event.reason.clone(),
                summary: None,
            })
        });
        let mut notices = BTreeMap::new();
        for reason in Vec::from_iter(reasons) {
            let notice = WithheldReason::notice(reason.resource, None);
            notices.insert(reason.text.clone(), notice);
            reason.add(self.tx)?;
        }
        Ok(notices)
    }
}

/// Maps each newly withheld reason to the notice that replaces it.
type Notices = BTreeMap<SmolStr, SmolStr>;

fn masked(view: &View, stack: StackId, withheld: &Notices, reason: &SmolStr) -> SmolStr {
    // The reason of a stack or an owner ends by quoting the reason of the resource that failed.
    let quoted = (reason.split_once("\": "))
        .and_then(|(start, rest)| Some(format_smolstr!("{start}\": {}", withheld.get(rest)?)));
    match withheld.get(reason).cloned().or(quoted) {
        Some(notice) => notice,
        None if WithheldReason::is_notice(reason) => reason.clone(),
        None => Secret::mask_id(view, stack, reason),
    }
}
