//! Making a context, serving its tools, and turning it into an outcome.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::Value;

use super::{Reply, Tool};
use crate::Error;
use crate::fleet::secret::EditIndex;
use crate::fleet::{Hook, HookId, HookOutcome, UnitId};
use crate::store::Transaction;

/// One run of one hook, as its charm sees it. The context buffers the hook's writes, and turns them
/// into the hook's outcome.
///
/// ```
/// use orchstate::fleet::Tool;
/// # use orchstate::{ApplicationSpec, MachineSpec, Nonce, State};
/// # let state = State::new();
/// # let unit = state.transact(|tx| {
/// #     let machine = tx.inject_machine(MachineSpec::new("ubuntu"), "i-1", &Nonce::random())?;
/// #     let db = tx.add_application(ApplicationSpec::new("db"))?;
/// #     let unit = tx.add_unit(&db)?;
/// #     tx.assign_unit(&unit, &machine)?;
/// #     Ok(unit)
/// # })?;
/// let hook = state.transact(|tx| tx.claim_hook(&unit))?.unwrap();
/// let mut context = state.transact(|tx| tx.hook_context(hook.id()))?;
/// assert_eq!(context.environment()["JUJU_DISPATCH_PATH"], "hooks/install");
///
/// let tool = Tool::ApplicationVersionSet { version: "16.4".into() };
/// state.transact(|tx| tx.use_tool(&mut context, tool))?;
/// state.transact(|tx| tx.report_hook(hook.id(), context.succeeded()))?;
/// assert_eq!(state.snapshot().unit(&unit)?.workload_version(), "16.4");
/// # Ok::<(), orchstate::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct HookContext {
    pub(super) hook: Hook,
    environment: BTreeMap<&'static str, String>,
    pub(super) outcome: HookOutcome,
    /// Indexes the secret edits in `outcome`.
    pub(super) edit_index: EditIndex,
}

impl HookContext {
    /// The hook that is running.
    #[must_use]
    pub fn hook(&self) -> &Hook {
        &self.hook
    }

    /// The variables that tell a charm's `dispatch` which hook this is, such as
    /// `JUJU_DISPATCH_PATH` and `JUJU_RELATION`. The host adds `JUJU_CHARM_DIR`, `JUJU_MODEL_NAME`
    /// and a `PATH` with the tools.
    #[must_use]
    pub fn environment(&self) -> &BTreeMap<&'static str, String> {
        &self.environment
    }

    /// The outcome of a hook that has run to its end, with all its writes.
    pub fn succeeded(&self) -> HookOutcome {
        self.outcome.clone()
    }

    /// The outcome of a hook that has failed. The hook's writes are discarded, but a task keeps its
    /// results.
    pub fn failed(&self, reason: impl fmt::Display) -> HookOutcome {
        self.outcome.to_failure(reason)
    }

    pub(super) fn unit(&self) -> &UnitId {
        self.hook.unit()
    }
}

/// # Hooks: contexts and tools
impl Transaction<'_> {
    /// The context of a hook in flight, with no writes yet.
    ///
    /// # Errors
    ///
    /// [`FleetError::HookNotInFlight`](crate::FleetError::HookNotInFlight).
    pub fn hook_context(&mut self, id: &HookId) -> Result<HookContext, Error> {
        let hook = self.require_hook_held(id)?.clone();
        let environment = self.atomically(|tx| tx.environment_of(&hook))?;
        let outcome = HookOutcome::succeeded();
        Ok(HookContext {
            hook,
            environment,
            outcome,
            edit_index: EditIndex::default(),
        })
    }

    /// Serves one call of a hook tool. A read sees the state as it is now, with the hook's own
    /// writes. A write is checked now and kept in the context, except that statuses and a task's
    /// log are written at once.
    ///
    /// # Errors
    ///
    /// [`FleetError::HookNotInFlight`](crate::FleetError::HookNotInFlight) once the hook has ended,
    /// and any error of the read or the write itself. An error leaves the context unchanged, and
    /// its text is meant for the charm.
    pub fn use_tool(&mut self, context: &mut HookContext, tool: Tool) -> Result<Reply, Error> {
        self.require_hook_held(context.hook.id())?;
        self.serve_tool(context, tool).map(Reply)
    }

    fn serve_tool(&mut self, context: &mut HookContext, tool: Tool) -> Result<Value, Error> {
        let written = |result: Result<(), Error>| result.map(|()| Value::Null);
        match tool {
            Tool::Help => Ok(
                "The tools take the arguments that Juju's do, such as --format and --file.".into(),
            ),
            Tool::ConfigGet { key } => context.options(self, key),
            Tool::IsLeader => Ok(self.leads(context.unit()).into()),
            Tool::LeaderGet { key } => context.leader_settings(self, key),
            Tool::LeaderSet { values } => written(context.set_leader_settings(self, values)),
            Tool::RelationIds { endpoint } => context.relation_ids(self, endpoint),
            Tool::RelationList {
                relation,
                application,
            } => context.members(self, relation, application),
            Tool::RelationGet {
                relation,
                owner,
                application,
                key,
            } => context.settings(self, relation, (owner, application), key),
            Tool::RelationSet {
                relation,
                application,
                values,
            } => written(context.set_settings(self, relation, application, values)),
            Tool::RelationModelGet { relation } => context.remote_model(self, relation),
            Tool::NetworkGet { one_address: false } => context.network(self),
            Tool::NetworkGet { one_address: true } => context.address(self, false),
            Tool::UnitGet { public } => context.address(self, public),
            Tool::GoalState => context.goal_state(self),
            Tool::StatusGet {
                application: false,
                brief: true,
            } => Ok(context.status(self, false)?["status"].take()),
            Tool::StatusGet { application, .. } => context.status(self, application),
            Tool::StatusSet {
                application: false,
                status,
                message,
            } => written(self.set_workload_status(context.unit(), status, &message)),
            Tool::StatusSet {
                application: true,
                status,
                message,
            } => written(self.set_application_status(context.unit(), status, &message)),
            Tool::ApplicationVersionSet { version } => {
                written(context.set_workload_version(&version))
            }
            Tool::OpenPort { range, endpoints } => {
                written(context.change_ports(self, |unit, ports| {
                    self.open_port(unit, ports, (range, &endpoints))
                }))
            }
            Tool::ClosePort { range, endpoints } => {
                written(context.change_ports(self, |unit, ports| {
                    self.close_port(unit, ports, (range, &endpoints))
                }))
            }
            Tool::OpenedPorts { endpoints } => context.opened_ports(self, endpoints),
            Tool::ActionGet { key } => context.parameters(self, key),
            Tool::ActionSet { values } => written(context.add_results(&values)),
            Tool::ActionFail { message } => written(context.fail_task(&message)),
            Tool::ActionLog { message } => written(self.log_for_task(context.task()?, &message)),
            Tool::SecretAdd { spec, for_unit } => context.add_secret(self, spec, for_unit),
            Tool::SecretSet { secret, spec } => written(context.set_secret(self, secret, spec)),
            Tool::SecretGet {
                secret,
                label,
                peek,
                refresh,
                key,
            } => context.read_secret(self, (secret, label), (peek, refresh), key),
            Tool::SecretInfoGet { secret, label } => context.describe_secret(self, secret, label),
            Tool::SecretIds => context.secret_ids(self),
            Tool::SecretGrant {
                secret,
                relation,
                unit,
            } => written(context.grant_secret(self, secret, relation, unit)),
            Tool::SecretRevoke {
                secret,
                relation,
                application,
                unit,
            } => written(context.revoke_secret(self, secret, relation, (application, unit))),
            Tool::SecretRemove { secret, revision } => {
                written(context.remove_secret(self, secret, revision))
            }
        }
    }
}
