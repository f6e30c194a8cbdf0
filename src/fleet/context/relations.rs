//! The tools for relations and settings.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{HookContext, ToolError, Values};
use crate::Error;
use crate::fleet::relation::{Membership, Writes};
use crate::fleet::{ApplicationName, HookKind, Life, RelationId, Settings, Unit, UnitId};
use crate::store::{Row, Transaction, View};

impl View {
    /// The name of a unit's own endpoint in a relation.
    pub(super) fn endpoint_name(
        &self,
        unit: &UnitId,
        relation: RelationId,
    ) -> Result<String, Error> {
        let relation = self.relation(&relation)?;
        Ok(relation
            .endpoint_of(unit.application())
            .map_or("", |endpoint| endpoint.name())
            .into())
    }
}

/// Settings as they will be once the hook's writes are merged in.
fn merged(stored: &Settings, pending: Option<&Writes>, key: Option<&str>) -> Value {
    if let Some(key) = key {
        let written = pending.and_then(|writes| Some(writes.0.get(key)?.as_str()));
        return written
            .or(stored.get(key))
            .filter(|value| !value.is_empty())
            .into();
    }
    let written = pending.into_iter().flat_map(|writes| &writes.0);
    let mut values = BTreeMap::from_iter(stored.iter());
    values.extend(written.map(|(key, value)| (&**key, &**value)));
    values
        .into_iter()
        .filter(|(_, value)| !value.is_empty())
        .collect()
}

impl HookContext {
    /// The unit's membership of the relation that a call names, or else of the hook's relation.
    pub(super) fn member(
        &self,
        view: &View,
        given: Option<RelationId>,
    ) -> Result<Row<Membership>, ToolError> {
        let relation = given
            .or(self.hook.kind().relation().copied())
            .ok_or(ToolError::NoRelation)?;
        (view.entered_member(self.unit(), relation))
            .map_err(|_| ToolError::UnknownRelation { relation })
    }

    pub(super) fn relation_ids(
        &self,
        view: &View,
        endpoint: Option<String>,
    ) -> Result<Value, Error> {
        let endpoint = match endpoint {
            Some(endpoint) => endpoint,
            None => view.endpoint_name(self.unit(), self.member(view, None)?.relation)?,
        };
        let mut ids = Vec::new();
        for id in view.entered_relations(self.unit()) {
            let is_broken =
                matches!(self.hook.kind(), HookKind::Broken { relation, .. } if relation == id);
            if !is_broken && view.endpoint_name(self.unit(), *id)? == endpoint {
                ids.push(format!("{endpoint}:{id}"));
            }
        }
        Ok(ids.into())
    }

    pub(super) fn members(
        &self,
        view: &View,
        relation: Option<RelationId>,
        application: bool,
    ) -> Result<Value, Error> {
        let member = self.member(view, relation)?;
        if application {
            return Ok(member.remote.as_str().into());
        }
        let mut units = BTreeSet::from_iter(view.joined_units(self.unit(), &member.relation));
        match self.hook.kind() {
            HookKind::Joined { relation, unit } if *relation == member.relation => {
                units.insert(unit)
            }
            HookKind::Departed { relation, unit, .. } if *relation == member.relation => {
                units.remove(unit)
            }
            _ => false,
        };
        Ok(units.into_iter().map(UnitId::to_string).collect())
    }

    pub(super) fn settings(
        &self,
        tx: &Transaction<'_>,
        relation: Option<RelationId>,
        (owner, is_application): (Option<String>, bool),
        key: Option<String>,
    ) -> Result<Value, Error> {
        let (member, unit, kind) = (self.member(tx, relation)?, self.unit(), self.hook.kind());
        let (relation, key) = (member.relation, key.as_deref());
        let remote = kind
            .remote_unit()
            .filter(|_| kind.relation() == Some(&relation));
        // A name without a slash is an application. With `--app`, a unit's name stands for its
        // application.
        let (application, owner): (ApplicationName, Option<UnitId>) = match owner {
            Some(name) if name.contains('/') => {
                let owner: UnitId = name.parse()?;
                (owner.application().clone(), Some(owner))
            }
            Some(name) => (name.parse()?, None),
            None if remote.is_none() && !is_application && kind.relation() != Some(&relation) => {
                let (tool, reason) = ("relation-get".into(), "it needs a unit, or --app".into());
                return Err(ToolError::Usage { tool, reason }.into());
            }
            None => (member.remote.clone(), remote.cloned()),
        };
        let (stored, pending) = match owner.filter(|_| !is_application) {
            Some(owner) => {
                let pending = (owner == *unit).then_some(&self.outcome.unit_settings);
                (tx.read_unit_settings(unit, relation, &owner, key)?, pending)
            }
            None => {
                let pending = (application == *unit.application())
                    .then_some(&self.outcome.application_settings);
                (
                    tx.read_application_settings(unit, &relation, &application, key, || {
                        tx.leads(unit)
                    })?,
                    pending,
                )
            }
        };
        Ok(merged(
            &stored,
            pending.and_then(|all| all.0.get(&relation)),
            key,
        ))
    }

    pub(super) fn set_settings(
        &mut self,
        tx: &Transaction<'_>,
        relation: Option<RelationId>,
        application: bool,
        values: Values,
    ) -> Result<(), Error> {
        let relation = self.member(tx, relation)?.relation;
        Writes::of(&values).check()?;
        let pending = if application {
            tx.require_leader("write the application's settings", self.unit())?;
            &mut self.outcome.application_settings
        } else {
            &mut self.outcome.unit_settings
        };
        pending.of(&relation).add(values);
        Ok(())
    }

    pub(super) fn leader_settings(&self, view: &View, key: Option<String>) -> Result<Value, Error> {
        let stored = view.read_leader_settings(self.unit().application(), key.as_deref())?;
        Ok(merged(
            &stored,
            Some(&self.outcome.leader_settings),
            key.as_deref(),
        ))
    }

    pub(super) fn set_leader_settings(
        &mut self,
        tx: &Transaction<'_>,
        values: Values,
    ) -> Result<(), Error> {
        tx.check_leader_settings(self.unit(), &Writes::of(&values))?;
        self.outcome.leader_settings.add(values);
        Ok(())
    }

    pub(super) fn remote_model(
        &self,
        tx: &mut Transaction<'_>,
        relation: Option<RelationId>,
    ) -> Result<Value, Error> {
        self.member(tx, relation)?;
        Ok(json!({"uuid": tx.model_id()?}))
    }

    pub(super) fn goal_state(&self, view: &View) -> Result<Value, Error> {
        let goal = |unit: &Row<Unit>| {
            let status = unit.workload_status();
            let word = if unit.life().is_alive() {
                status.value().word()
            } else {
                "dying"
            };
            (
                unit.id().to_string(),
                json!({"status": word, "since": status.since()}),
            )
        };
        let mut relations = BTreeMap::<_, BTreeMap<_, _>>::new();
        for member in Membership::of_unit(view, self.unit()).filter(|member| !member.is_peer()) {
            let relation = view.relation(&member.relation)?;
            let word = if relation.life() == Life::Alive {
                "joined"
            } else {
                "dying"
            };
            let goals = relations
                .entry(view.endpoint_name(self.unit(), member.relation)?)
                .or_default();
            let since = relation.life_since.unwrap_or_default();
            goals.insert(
                member.remote.to_string(),
                json!({"status": word, "since": since}),
            );
            let is_seen =
                |unit: &&Row<Unit>| relation.scope_of(unit).as_ref() == Some(&member.scope);
            goals.extend(view.units_of(&member.remote).filter(is_seen).map(goal));
        }
        let units = Value::from_iter(view.units_of(self.unit().application()).map(goal));
        Ok(json!({"units": units, "relations": relations}))
    }
}
