//! What users and workers do to a fleet, as plain data.

use std::time::Duration;

use super::catalogue::{NAMES, RELATIONS, application, charm};
use crate::fleet::OptionValue;
use crate::testing::{SECRET, pick};
use crate::{Entity, Error, HookOutcome, Machine, MachineSpec, Nonce, Transaction, Unit, View};

/// One operation on a fleet. Each `u8` [picks](pick) from the things that exist when the operation
/// is applied.
///
/// The applications are the principals `db` and `web` and the subordinates `log`, `audit` and
/// `probe`. `web` and `audit` have no charm until they are refreshed. Each charm has three
/// revisions, and the options `level` and `password`. The revisions of `db` and `log` add and drop
/// endpoints.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the fields are named for what they pick")]
pub enum FleetOperation {
    /// Adds one of the applications.
    Deploy { application: u8 },
    /// Adds a unit to a principal, on a new machine if it is `placed`.
    AddUnit { application: u8, placed: bool },
    /// Adds one of the relations that the applications can have.
    Relate { relation: u8 },
    /// Deploys a bundle of `db`, `web` and `probe`, with this many units of each principal.
    #[cfg(feature = "yaml")]
    DeployBundle { units: u8 },
    /// Adds a machine.
    AddMachine,
    /// Adds a container.
    AddContainer { machine: u8 },
    /// Assigns a unit that has no machine to the picked machine, or else to a new machine.
    Place { unit: u8, machine: Option<u8> },
    /// Claims or renews leadership.
    Lead { unit: u8, seconds: u8 },
    /// Writes the setting `key` in one of a unit's relations. With `as_leader`, the unit is picked
    /// from the leaders, and writes its application's settings.
    Write {
        unit: u8,
        relation: u8,
        as_leader: bool,
        value: &'static str,
    },
    /// Sets `level`, and a `password` that is derived from it. `None` resets both.
    Configure { application: u8, level: Option<u8> },
    /// Moves an application to a revision of its charm.
    Refresh { application: u8, revision: u8 },
    /// Retries or skips a failed hook.
    Resolve { hook: u8, skip: bool },
    /// Destroys or forces a unit.
    DestroyUnit { unit: u8, force: bool },
    /// Destroys a relation other than a peer relation.
    DestroyRelation { relation: u8 },
    /// Destroys or forces an application.
    DestroyApplication { application: u8, force: bool },
    /// Destroys or forces a machine.
    DestroyMachine { machine: u8, force: bool },
    /// Does all of a provisioner's pending work at once, without a cloud.
    Provision,
    /// Claims and reports up to this many hooks.
    RunHooks { hooks: u8 },
    /// Claims a unit's hook, and reports that it failed, for a reason that quotes [`SECRET`].
    FailHook { unit: u8 },
}

impl FleetOperation {
    /// Applies the operation, and returns whether it was applied. The result is `false`, and
    /// nothing changes, if there is nothing to pick from or the fleet's rules refuse the operation.
    ///
    /// # Errors
    ///
    /// Any error other than such a refusal.
    pub fn apply(self, tx: &mut Transaction<'_>) -> Result<bool, Error> {
        match tx.atomically(|tx| self.try_apply(tx)) {
            Err(Error::Fleet(_)) => Ok(false),
            #[cfg(feature = "yaml")]
            Err(Error::Bundle(_)) => Ok(false),
            result => result,
        }
    }

    /// Returns the existing entity that the operation would act on, if any. For an operation on a
    /// hook, that is the hook's unit.
    #[must_use]
    pub fn target(self, view: &View) -> Option<Entity> {
        let unit = |n, is_wanted: &dyn Fn(&Unit) -> bool| {
            pick(view.units().filter(|unit| is_wanted(unit)), n)
        };
        let leads = |unit: &Unit| {
            view.lease(unit.id().application())
                .is_some_and(|lease| lease.holder() == unit.id())
        };
        Some(match self {
            Self::AddUnit { application, .. } => pick(
                view.applications()
                    .filter(|application| !application.is_subordinate()),
                application,
            )?
            .name()
            .into(),
            Self::Configure { application, .. }
            | Self::Refresh { application, .. }
            | Self::DestroyApplication { application, .. } => {
                pick(view.applications(), application)?.name().into()
            }
            Self::AddContainer { machine } | Self::DestroyMachine { machine, .. } => {
                pick(view.machines(), machine)?.id().into()
            }
            Self::Place { unit: n, .. } => unit(n, &|unit| unit.machine().is_none())?.id().into(),
            Self::Write {
                unit: n, as_leader, ..
            } => unit(n, &|unit| !as_leader || leads(unit))?.id().into(),
            Self::Lead { unit: n, .. } | Self::DestroyUnit { unit: n, .. } => {
                unit(n, &|_| true)?.id().into()
            }
            Self::Resolve { hook, .. } => pick(view.failed_hooks(), hook)?.unit().into(),
            Self::FailHook { unit } => pick(view.units_with_hook_due(), unit)?.into(),
            Self::DestroyRelation { relation } => pick(
                view.relations().filter(|relation| !relation.is_peer()),
                relation,
            )?
            .id()
            .into(),
            _ => return None,
        })
    }

    fn try_apply(self, tx: &mut Transaction<'_>) -> Result<bool, Error> {
        use Entity::{Application, Relation};
        let ubuntu = MachineSpec::new("ubuntu@24.04");
        match (self, self.target(tx)) {
            (Self::Deploy { application: n }, _) => {
                _ = tx.add_application(application(pick(NAMES, n).unwrap_or_default()))?
            }
            (Self::AddUnit { placed, .. }, Some(Application(name))) => {
                let unit = tx.add_unit(&name)?;
                placed
                    .then(|| tx.add_machine_for(&unit, ubuntu))
                    .transpose()?;
            }
            (Self::Relate { relation }, _) => {
                let (one, other) = pick(RELATIONS, relation).unwrap_or_default();
                tx.add_relation(one, other)?;
            }
            #[cfg(feature = "yaml")]
            (Self::DeployBundle { units }, _) => {
                _ = tx.deploy_bundle(&super::catalogue::bundle(tx, units)?)?
            }
            (Self::AddMachine, _) => _ = tx.add_machine(ubuntu)?,
            (Self::AddContainer { .. }, Some(Entity::Machine(id))) => {
                _ = tx.add_machine(ubuntu.inside(&id, "lxd"))?
            }
            (Self::Configure { level, .. }, Some(Application(name))) => match level {
                Some(level) => {
                    let password = OptionValue::from(format!("{SECRET}-{level}"));
                    tx.set_options(
                        &name,
                        [("level", i64::from(level).into()), ("password", password)],
                    )?;
                }
                None => tx.reset_options(&name, ["level", "password"])?,
            },
            (Self::Refresh { revision, .. }, Some(Application(name))) => {
                tx.refresh_application(&name, charm(name.as_str(), revision.into()))?;
            }
            (Self::DestroyRelation { .. }, Some(Relation(id))) => tx.destroy_relation(&id)?,
            (Self::DestroyApplication { force: true, .. }, Some(Application(name))) => {
                tx.force_application(&name)?
            }
            (Self::DestroyApplication { .. }, Some(Application(name))) => {
                tx.destroy_application(&name)?
            }
            (Self::DestroyMachine { force: true, .. }, Some(Entity::Machine(id))) => {
                tx.force_machine(&id)?
            }
            (Self::DestroyMachine { .. }, Some(Entity::Machine(id))) => tx.destroy_machine(&id)?,
            (Self::Provision, _) => provision(tx)?,
            (Self::RunHooks { hooks }, _) => {
                for ran in 0..hooks {
                    match tx.claim_hooks(1)?.pop() {
                        Some(hook) => tx.report_hook(hook.id(), HookOutcome::succeeded())?,
                        None => return Ok(ran > 0),
                    }
                }
            }
            (_, Some(Entity::Unit(id))) => return self.try_apply_to_unit(tx, &*tx.unit(&id)?),
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn try_apply_to_unit(self, tx: &mut Transaction<'_>, unit: &Unit) -> Result<bool, Error> {
        let id = unit.id();
        match (self, tx.failed_hook(id)) {
            (Self::Place { machine, .. }, _) => {
                match machine.and_then(|n| pick(tx.machines(), n)).cloned() {
                    Some(machine) => tx.assign_unit(id, machine.id())?,
                    None => _ = tx.add_machine_for(id, MachineSpec::new("ubuntu@24.04"))?,
                }
            }
            (Self::Lead { seconds, .. }, _) => {
                _ = tx.claim_leadership(id, Duration::from_secs(seconds.into()))?
            }
            (
                Self::Write {
                    relation,
                    as_leader,
                    value,
                    ..
                },
                _,
            ) => match pick(tx.relations_of(id.application()), relation)
                .map(|relation| *relation.id())
            {
                Some(relation) if as_leader => {
                    tx.set_application_settings(id, &relation, [("key", value)])?
                }
                Some(relation) => tx.set_unit_settings(id, &relation, [("key", value)])?,
                None => return Ok(false),
            },
            (Self::Resolve { skip: true, .. }, Some(hook)) => tx.skip_hook(hook.id())?,
            (Self::Resolve { .. }, Some(hook)) => tx.retry_hook(hook.id())?,
            (Self::DestroyUnit { force: true, .. }, _) => tx.force_unit(id)?,
            (Self::DestroyUnit { .. }, _) => tx.destroy_unit(id)?,
            (Self::FailHook { .. }, _) => {
                let failure = || HookOutcome::failed(format_args!("{SECRET} was refused"));
                (tx.claim_hook(id)?.iter())
                    .try_for_each(|hook| tx.report_hook(hook.id(), failure()))?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }
}

fn provision(tx: &mut Transaction<'_>) -> Result<(), Error> {
    let plan = tx.provisioner_plan([]);
    let waiting = tx
        .machines()
        .filter(|machine| machine.life().is_alive() && machine.instance().is_none());
    for label in Vec::from_iter(waiting.map(|machine| Machine::label(machine))) {
        tx.set_provisioned(label.machine(), format!("i-{label}"), &Nonce::bootstrap())?;
    }
    (plan.mark_dead().iter()).try_for_each(|id| tx.mark_machine_dead(id))?;
    (plan.mark_dead().iter().chain(plan.remove())).try_for_each(|id| tx.remove_machine(id))
}
