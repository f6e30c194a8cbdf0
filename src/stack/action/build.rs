//! Building actions. A delete can be built only from the gate's permit.

use smol_str::SmolStr;

use super::attempt::Attempt;
use super::{Action, ActionKind};
use crate::Error;
use crate::stack::converge::gate::Permit;
use crate::stack::model::{MASK, Object};
use crate::stack::template::{AttributesRead, Inputs, Secrecy};
use crate::stack::{ActionId, Phase, Resource, Stack};
use crate::store::Transaction;

impl Action {
    /// Builds the create for a record that has no object.
    pub(crate) fn create(
        tx: &mut Transaction<'_>,
        stack: &Stack,
        record: &Resource,
        resource_type: &SmolStr,
    ) -> Result<Self, Error> {
        Ok(Self {
            id: ActionId::issue(tx)?,
            kind: ActionKind::Create,
            stack: stack.id,
            traversal: stack.traversal,
            template: stack.template.unwrap_or(record.template),
            resource: record.id,
            name: record.name.clone(),
            resource_type: resource_type.clone(),
            physical_id: None,
            inputs: Inputs::default(),
            previous: None,
            follows_failure: false,
            attributes_read: AttributesRead::default(),
            claimed_at: None,
            replaces: None,
            description: SmolStr::default(),
            secrecy: Secrecy::None,
            attempt: Attempt {
                since: Some(tx.now()),
                ..Attempt::default()
            },
            is_unevaluated: false,
            has_secret_type: record.resource_type == MASK,
            deletes: None,
        })
    }

    pub(crate) fn update(
        tx: &mut Transaction<'_>,
        stack: &Stack,
        record: &Resource,
        object: &Object,
    ) -> Result<Self, Error> {
        let mut action = Self::check(tx, stack, record, object)?;
        action.kind = ActionKind::Update;
        action.previous = Some(Box::new(object.inputs.clone()));
        action.follows_failure |= object.is_half_updated;
        Ok(action)
    }

    pub(crate) fn check(
        tx: &mut Transaction<'_>,
        stack: &Stack,
        record: &Resource,
        object: &Object,
    ) -> Result<Self, Error> {
        Ok(Self {
            kind: ActionKind::Check,
            physical_id: object.physical_id.clone(),
            inputs: object.inputs.clone(),
            follows_failure: record.state == Phase::UPDATE_FAILED,
            secrecy: object.secrecy,
            ..Self::create(tx, stack, record, &object.resource_type)?
        })
    }

    pub(crate) fn delete(
        tx: &mut Transaction<'_>,
        stack: &Stack,
        permit: &Permit,
    ) -> Result<Self, Error> {
        let mut action = Self::check(tx, stack, permit.record(), permit.object())?;
        (action.kind, action.follows_failure) = (ActionKind::Delete, false);
        action.apply_permit(permit);
        Ok(action)
    }

    /// Updates a delete from a newer permit, whose policy may now require a snapshot.
    pub(crate) fn apply_permit(&mut self, permit: &Permit) {
        self.deletes = Some(permit.object().id);
        self.inputs.traits.deletion_policy = permit.policy();
    }
}
