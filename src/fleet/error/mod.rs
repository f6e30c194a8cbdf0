//! The errors of operations on machines, applications, relations and hooks.

mod constructors;

use super::{
    ApplicationName, EndpointId, Entity, HookId, InstanceId, Job, Label, Life, MachineId,
    OptionType, PortRange, RefreshFault, RelationId, UnitId,
};
use crate::store::Timestamp;

/// Why an operation on machines, applications, units, relations or hooks was refused.
///
/// ```
/// use orchstate::{Error, FleetError, MachineSpec, Nonce, State};
///
/// let state = State::new();
/// let id = state.transact(|tx| tx.add_machine(MachineSpec::new("ubuntu@24.04")))?;
/// let record = || state.transact(|tx| tx.set_provisioned(&id, "i-0a1b", &Nonce::random()));
/// record()?;
/// assert!(matches!(
///     record(),
///     Err(Error::Fleet(FleetError::AlreadyProvisioned { instance, .. })) if instance == "i-0a1b"
/// ));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum FleetError {
    /// Text that must be given is empty.
    #[error("cannot use an empty {what}")]
    Empty {
        /// What the text is for, such as "nonce".
        what: &'static str,
    },
    /// A name or a payload is too long.
    #[error("cannot use the {what}: it has {length} bytes, and the limit is {limit}")]
    TooLong {
        /// What the name is for.
        what: &'static str,
        /// The length in bytes.
        length: usize,
        /// The limit in bytes.
        limit: usize,
    },
    /// A name or an id breaks its syntax.
    #[error("cannot read the {what} {text:?}: expected {expected}")]
    Malformed {
        /// What the text is for.
        what: &'static str,
        /// The text, or its start if it is very long.
        text: String,
        /// The syntax, in words.
        expected: &'static str,
    },
    /// The entity does not exist.
    #[error("cannot find {entity}")]
    NotFound {
        /// The entity that was not found.
        entity: Entity,
    },
    /// The operation needs an entity that is Alive.
    #[error("cannot {request} {entity}: it is not alive")]
    NotAlive {
        /// The operation that was tried.
        request: &'static str,
        /// The entity that is not Alive.
        entity: Entity,
    },
    /// Something still depends on the machine.
    #[error("cannot {request} machine {machine}: it still hosts {occupant}")]
    MachineOccupied {
        /// The operation that was tried.
        request: &'static str,
        /// The machine.
        machine: MachineId,
        /// The first container or unit in the way.
        occupant: Entity,
    },
    /// The operation would leave no Alive controller.
    #[error("cannot {request} machine {machine}: no controller would be left alive")]
    LastController {
        /// The operation that was tried.
        request: &'static str,
        /// The machine, which is or contains the last controller.
        machine: MachineId,
    },
    /// Only a Dead machine can be removed.
    #[error("cannot remove machine {machine}: it is not dead")]
    NotDead {
        /// The machine.
        machine: MachineId,
    },
    /// A machine needs a job.
    #[error("cannot add a machine without a job")]
    NoJobs,
    /// A job is listed twice.
    #[error("cannot add a machine: the job {job} is listed twice")]
    RepeatedJob {
        /// The job.
        job: Job,
    },
    /// The parent has declared which container types it supports, and this type is not among them.
    #[error("cannot add a container to machine {parent}: it does not support the type {kind:?}")]
    UnsupportedContainer {
        /// The parent.
        parent: MachineId,
        /// The container type.
        kind: String,
    },
    /// Containers are nested too deeply.
    #[error("cannot add a container to machine {parent}: containers nest at most {limit} deep")]
    NestedTooDeep {
        /// The parent.
        parent: MachineId,
        /// The deepest nesting allowed.
        limit: usize,
    },
    /// A container cannot be added with an instance.
    #[error("cannot inject a container into machine {parent}: add it, then provision it")]
    InjectedContainer {
        /// The parent.
        parent: MachineId,
    },
    /// A machine would have too many tags or addresses.
    #[error("cannot give a machine more than {limit} {what}")]
    TooMany {
        /// Either "tags" or "addresses".
        what: &'static str,
        /// The most that a machine may have.
        limit: usize,
    },
    /// The start has been answered or adopted, its lease has ended, or its machine is no longer
    /// Alive.
    #[error("cannot extend the start {label}: it is over")]
    StaleStart {
        /// The start's label.
        label: Label,
    },
    /// The nonce belongs to a start of another machine, another state or a lost history, or to a
    /// start that was superseded long ago.
    #[error("cannot provision machine {machine}: the nonce is not that of any of its starts")]
    ForeignNonce {
        /// The machine.
        machine: MachineId,
    },
    /// The agent does not run on the machine's instance. Retrying will not help.
    #[error("cannot authenticate machine {machine}: this is not its instance")]
    WrongInstance {
        /// The machine.
        machine: MachineId,
    },
    /// The machine is Dead, so its agent has nothing more to do.
    #[error("cannot authenticate machine {machine}: it is dead")]
    MachineDead {
        /// The machine.
        machine: MachineId,
    },
    /// An agent tried to use its nonce as its credential.
    #[error("cannot set the credential of machine {machine}: it has to differ from the nonce")]
    ReusedNonce {
        /// The machine.
        machine: MachineId,
    },
    /// The machine already has an instance. A caller that retries can check whether `instance` is
    /// the one that it gave.
    #[error(
        "cannot provision machine {machine}: it is already provisioned with instance {instance}"
    )]
    AlreadyProvisioned {
        /// The machine.
        machine: MachineId,
        /// The instance that the machine has.
        instance: InstanceId,
    },
    /// Another machine records the instance.
    #[error("cannot record instance {instance}: it belongs to machine {holder}")]
    InstanceInUse {
        /// The instance.
        instance: InstanceId,
        /// The machine that has the instance.
        holder: MachineId,
    },
    /// The machine has no instance yet. An agent that booted early should retry.
    #[error("cannot authenticate machine {machine}: it is not provisioned yet")]
    NotProvisioned {
        /// The machine.
        machine: MachineId,
    },
    /// The status cannot be set now, or only the engine can set it.
    #[error("cannot set the status of {entity} to {status}: {reason}")]
    InvalidStatus {
        /// The entity whose status was to be set.
        entity: Entity,
        /// The value.
        status: &'static str,
        /// The rule that the status breaks.
        reason: &'static str,
    },
    /// An application has this name already. The name is free again once that application is
    /// removed.
    #[error("cannot add application {application}: {}", taken(*life))]
    ApplicationExists {
        /// The application.
        application: ApplicationName,
        /// The life of the existing application.
        life: Life,
    },
    /// An application declares too many endpoints.
    #[error("cannot declare the endpoints of {application}: it has more than {limit} endpoints")]
    TooManyEndpoints {
        /// The application.
        application: ApplicationName,
        /// The most endpoints that an application may have.
        limit: usize,
    },
    /// Two endpoints of one application share a name.
    #[error("cannot declare endpoint {endpoint}: it is listed twice")]
    RepeatedEndpoint {
        /// The endpoint.
        endpoint: EndpointId,
    },
    /// Peer relations are always global.
    #[error("cannot declare endpoint {endpoint}: a peer endpoint cannot be container-scoped")]
    ContainerScopedPeer {
        /// The endpoint.
        endpoint: EndpointId,
    },
    /// The spec has a charm, and also declares endpoints or is marked as subordinate.
    #[error(
        "cannot add application {application}: its charm alone declares its endpoints, and whether it is subordinate"
    )]
    DeclaredBesideCharm {
        /// The application.
        application: ApplicationName,
    },
    /// Only an application with a charm has options.
    #[error("cannot set the options of application {application}: it has no charm")]
    NoCharm {
        /// The application.
        application: ApplicationName,
    },
    /// The charm does not declare the option.
    #[error(
        "cannot set option {option:?} of application {application}: its charm has no such option"
    )]
    UnknownOption {
        /// The application.
        application: ApplicationName,
        /// The option.
        option: String,
    },
    /// The value is not of the option's type.
    #[error("cannot set option {option:?} of application {application}: it must be {}", expected.described())]
    UnfitOption {
        /// The application.
        application: ApplicationName,
        /// The option.
        option: String,
        /// The option's type.
        expected: OptionType,
    },
    /// A refresh would break a relation or lose a value.
    #[error("cannot refresh application {application}: {fault}")]
    RefreshRefused {
        /// The application.
        application: ApplicationName,
        /// Why the refresh was refused.
        fault: Box<RefreshFault>,
    },
    /// All units of an application share an architecture.
    #[error("cannot constrain application {application} to another architecture than {current}")]
    OtherArchitecture {
        /// The application.
        application: ApplicationName,
        /// The application's current architecture.
        current: String,
    },
    /// The operation does not apply to a subordinate, whose units the engine adds and removes with
    /// their principals and relations.
    #[error("cannot {request} {entity}: it is subordinate, so its relations decide that")]
    Subordinate {
        /// The operation that was tried.
        request: &'static str,
        /// The subordinate application or unit.
        entity: Entity,
    },
    /// The unit is on another machine already, and cannot move.
    #[error("cannot assign unit {unit}: it is already on machine {machine}")]
    AlreadyAssigned {
        /// The unit.
        unit: UnitId,
        /// The unit's current machine.
        machine: MachineId,
    },
    /// The machine lacks [`Job::HostUnits`].
    #[error("cannot assign a unit to machine {machine}: it lacks the job host-units")]
    NotAUnitHost {
        /// The machine.
        machine: MachineId,
    },
    /// The lease's duration is zero.
    #[error("cannot make unit {unit} the leader: the lease would last no time")]
    ZeroLease {
        /// The unit.
        unit: UnitId,
    },
    /// Another unit's lease holds.
    #[error("cannot make unit {unit} the leader: {holder} leads until {expires}")]
    LeadershipHeld {
        /// The claimant.
        unit: UnitId,
        /// The leader.
        holder: UnitId,
        /// When the leader's lease ends, unless it is renewed.
        expires: Timestamp,
    },
    /// Only the leader may do this.
    #[error("cannot {request}: unit {unit} is not the leader")]
    NotLeader {
        /// The operation that was tried.
        request: &'static str,
        /// The unit.
        unit: UnitId,
    },
    /// The application does not declare the endpoint.
    #[error("cannot use endpoint {endpoint}: it is not declared")]
    UnknownEndpoint {
        /// The endpoint.
        endpoint: EndpointId,
    },
    /// No provider on one side has the interface of a requirer on the other.
    #[error(
        "cannot relate {one} to {other}: a relation needs two applications, one providing an interface that the other requires"
    )]
    NoMatchingEndpoints {
        /// One side, as it was given.
        one: String,
        /// The other side, as it was given.
        other: String,
    },
    /// Several pairs of endpoints match, so the caller must name them.
    #[error(
        "cannot tell which relation to add: it could be {}",
        either(candidates)
    )]
    AmbiguousRelation {
        /// Each pair, with its requirer first.
        candidates: Vec<(EndpointId, EndpointId)>,
    },
    /// The endpoints are related already. They can be related again once that relation is removed.
    #[error("cannot add the relation {endpoints:?}: {}, as relation {relation}", taken(*life))]
    RelationExists {
        /// The relation that links them.
        relation: RelationId,
        /// The relation's endpoints.
        endpoints: String,
        /// The existing relation's life.
        life: Life,
    },
    /// The endpoint has reached its limit of relations, counting Dying ones.
    #[error("cannot relate endpoint {endpoint}: it is at its limit of {limit}")]
    EndpointFull {
        /// The endpoint.
        endpoint: EndpointId,
        /// The endpoint's limit.
        limit: u32,
    },
    /// A container-scoped relation needs a subordinate application.
    #[error("cannot relate {requirer} to {provider} in container scope: neither is subordinate")]
    NoSubordinate {
        /// The requirer.
        requirer: EndpointId,
        /// The provider.
        provider: EndpointId,
    },
    /// A peer relation ends only with its application, or with a refresh that drops its endpoint.
    #[error("cannot destroy relation {relation}: a peer relation ends with its application")]
    PeerRelation {
        /// The relation.
        relation: RelationId,
    },
    /// The relation is between other applications.
    #[error("cannot use relation {relation}: application {application} takes no part in it")]
    NotRelated {
        /// The application.
        application: ApplicationName,
        /// The relation.
        relation: RelationId,
    },
    /// The unit has not entered the relation, or has left it.
    #[error("cannot use relation {relation}: unit {unit} is not in its scope")]
    NotInScope {
        /// The unit.
        unit: UnitId,
        /// The relation.
        relation: RelationId,
    },
    /// The owner never entered the reader's scope, or it has been removed and every unit has
    /// departed it.
    #[error("cannot find the settings of {owner} in relation {relation}, in the scope of {reader}")]
    SettingsNotFound {
        /// The unit that asked.
        reader: UnitId,
        /// The relation.
        relation: RelationId,
        /// The unit whose settings it asked for.
        owner: UnitId,
    },
    /// The hook was reported already, was never claimed or has lost its lease, or its unit was
    /// removed.
    #[error("cannot report hook {hook}: it is not in flight")]
    HookNotInFlight {
        /// The hook.
        hook: HookId,
    },
    /// The unit has as many hooks queued as it may.
    #[error("cannot queue a hook for unit {unit}: it has {limit} queued already")]
    TooManyHooks {
        /// The unit.
        unit: UnitId,
        /// The most hooks that a unit may have queued.
        limit: usize,
    },
    /// The ports overlap others that are open on the machine.
    #[error("cannot open or close {range}: it overlaps {other}, which unit {unit} has open")]
    PortsInUse {
        /// The ports that were asked for.
        range: PortRange,
        /// The unit that has the overlapping ports open.
        unit: UnitId,
        /// The overlapping ports.
        other: PortRange,
    },
    /// The unit has as many ranges of ports open as it may.
    #[error("cannot open more than {limit} ranges of ports for unit {unit}")]
    TooManyPorts {
        /// The unit.
        unit: UnitId,
        /// The most ranges that a unit may have open.
        limit: usize,
    },
    /// The hook has not failed, or was resolved already.
    #[error("cannot resolve hook {hook}: it is not waiting as failed")]
    HookNotFailed {
        /// The hook.
        hook: HookId,
    },
}

fn taken(life: Life) -> &'static str {
    match life {
        Life::Alive => "it exists already",
        Life::Dying | Life::Dead => "the old one is still dying",
    }
}

fn either(candidates: &[(EndpointId, EndpointId)]) -> String {
    let quoted = |(requirer, provider): &(_, _)| format!("\"{requirer} {provider}\"");
    let mut shown: Vec<_> = candidates.iter().take(10).map(quoted).collect();
    if candidates.len() > shown.len() {
        shown.push(format!("{} more", candidates.len() - shown.len()));
    }
    shown.join(" or ")
}
