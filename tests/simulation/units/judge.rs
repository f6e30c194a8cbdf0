//! What the judge of units has on record: the fleet's naive model, the order of hooks, and the hooks in flight.

use std::collections::BTreeMap;

use orchstate::testing::{check_no_secret, pick};
use orchstate::{Hook, HookKind, RelationId, Snapshot, UnitId, View};

use super::super::history::Write;
use super::super::host::Host;
use super::super::leases::leads;
use super::super::model::{Model, gate_is_open, remote};
use super::super::order::Order;
use super::super::secrets::{Editor, Secrets};
use super::super::tally::{Excuse::*, Seen, Situation::*};
use super::super::{checks, must};

/// It survives a crash, and a backup holds a copy.
#[derive(Clone)]
pub struct Judge {
    pub model: Model,
    orders: BTreeMap<UnitId, Order>,
    pub in_flight: BTreeMap<UnitId, Hook>,
    /// The latest revision of the secret that each unit's last hook was claimed for.
    claimed_revisions: BTreeMap<UnitId, u64>,
    /// The view as of the last check.
    before: Snapshot,
    /// Whether a user has forced anything since then.
    pub is_forced: bool,
}

impl Judge {
    pub fn new(view: Snapshot) -> Self {
        Self {
            model: Model::default(),
            orders: BTreeMap::new(),
            in_flight: BTreeMap::new(),
            claimed_revisions: BTreeMap::new(),
            before: view,
            is_forced: false,
        }
    }

    pub fn note_claim(&mut self, before: &View, hook: &Hook, secrets: &Secrets) {
        let unit = hook.unit();
        self.model.units.entry(unit.clone()).or_default();
        self.model.claim(before, unit, hook.kind());
        assert_eq!(self.in_flight.insert(unit.clone(), hook.clone()), None);
        if let Some(secret) = hook.kind().secret() {
            (self.claimed_revisions).insert(unit.clone(), secrets.model.secrets[secret].latest());
        }
    }

    /// Counts a hook as done, before its edits to secrets. `editor` has its unit's rights as of the report.
    pub fn note_finished(
        &mut self,
        hook: &Hook,
        editor: &Editor<'_>,
        secrets: &mut Secrets,
        seen: &mut Seen,
    ) {
        let unit = hook.unit();
        let is_peer = |relation| self.before.relation(&relation).unwrap().is_peer();
        (self.orders.get_mut(unit).unwrap()).observe(hook.kind(), is_peer);
        self.model.finish(unit);
        if let Some(latest) = self.claimed_revisions.remove(unit) {
            secrets.model.note_finish(editor, hook.kind(), latest);
        }
        match hook.kind() {
            HookKind::UpgradeCharm => seen.note(CharmUpgraded),
            HookKind::ConfigChanged => seen.note(OptionsDelivered),
            HookKind::LeaderElected => seen.note(LeaderElected),
            HookKind::ApplicationChanged { .. } => seen.note(ApplicationSettingsDelivered),
            HookKind::Departed { .. } => seen.note(CounterpartDeparted),
            HookKind::Broken { .. } => seen.note(RelationBroken),
            HookKind::SecretChanged { .. } => seen.note(ReaderToldOfANewRevision),
            HookKind::SecretRemove { .. } => seen.note(OwnerToldOfAnObsoleteRevision),
            _ => {}
        }
    }

    /// A unit's next hook is chosen afresh, after a retry or a return to a backup.
    pub fn note_released(&mut self, unit: &UnitId) {
        self.in_flight.remove(unit);
        self.model.units.get_mut(unit).unwrap().claimed = None;
        self.orders.get_mut(unit).unwrap().was_retried = true;
    }

    pub fn note_write(&mut self, unit: &UnitId, relation: RelationId, write: Write) {
        match write.as_leader {
            true => self.model.write(relation, unit.application(), write.value),
            false => self.model.write(relation, unit, write.value),
        }
    }

    /// The relation that a write is for, and whether the unit may make it.
    pub fn target(&self, host: &Host, unit: &UnitId, write: Write) -> Option<(RelationId, bool)> {
        let (view, record) = (host.view(), self.model.units.get(unit)?);
        let relation = pick(view.relations_of(unit.application()), write.relation)?.id();
        match write.as_leader {
            true => Some((*relation, leads(host, &view, unit))),
            false => Some((*relation, record.scopes.contains_key(relation))),
        }
    }

    /// The rights that a unit has over secrets at this moment.
    pub fn editor<'a>(&self, host: &Host, id: &'a UnitId) -> Editor<'a> {
        let scopes = self
            .model
            .units
            .get(id)
            .into_iter()
            .flat_map(|record| record.scopes.keys());
        Editor::Unit {
            id,
            leads: leads(host, &host.view(), id),
            relations: scopes.copied().collect(),
        }
    }

    pub fn check(&mut self, view: &Snapshot, secrets: &mut Secrets, seen: &mut Seen) {
        let is_forced = std::mem::take(&mut self.is_forced);
        for id in self.before.units().map(|unit| unit.id()) {
            if view.unit(id).is_err() {
                let is_idle = self.model.units.remove(id).unwrap().claimed.is_none();
                let is_wound_up = is_idle && self.orders[id].is_complete();
                assert!(
                    seen.excuses(is_forced, UnitWasForced) || is_wound_up,
                    "{id} went too soon"
                );
                self.in_flight.remove(id);
            }
        }
        for unit in view
            .units()
            .filter(|unit| self.before.unit(unit.id()).is_err())
        {
            let namesake = self.orders.insert(unit.id().clone(), Order::default());
            assert!(namesake.is_none(), "{unit:?} reuses an id");
            self.model.units.entry(unit.id().clone()).or_default();
            seen.note_if(unit.principal().is_some(), SubordinateCreated);
        }
        assert!(view.hooks_in_flight().eq(self.in_flight.values()));
        secrets.check(view);
        for (id, record) in &mut self.model.units {
            let holds_lease = view
                .lease(id.application())
                .is_some_and(|lease| lease.holder() == id);
            record.notices = secrets.model.hooks_for(id, holds_lease);
            seen.excuses(record.may_take_turns(), BusyUnitMayTakeHooksOutOfOrder);
        }
        self.model.catch_up(view);
        checks::always(view, &self.model);
        self.before = view.clone();
    }

    pub fn is_gate_holding_back(&self, view: &View) -> bool {
        view.units().any(|unit| {
            (self.model.units[unit.id()].scopes.iter()).any(|(id, scope)| {
                let relation = view.relation(id).unwrap();
                !gate_is_open(view, unit, &relation, scope)
                    && self.model.version(*id, remote(unit, &relation)) > scope.application_version
            })
        })
    }

    pub fn check_at_rest(&self, view: &View) {
        let due = view.units_with_hook_due().next();
        assert_eq!(due, None, "its agent slept on");
        assert_eq!(view.count::<Hook>(), 0);
        checks::at_rest(view, &self.model);
    }
}

/// What an operator sees of the fleet has no secret.
pub fn check_status(view: &View, seen: &mut Seen) {
    let hooks = Vec::from_iter(view.failed_hooks());
    if !seen.excuses(hooks.is_empty(), StatusHadNoFailureToShow) {
        must(check_no_secret(&format!(
            "{} {hooks:?}",
            view.model_status()
        )));
    }
}
