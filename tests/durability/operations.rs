//! Every kind of operation, with arguments drawn from whatever the state holds.

use std::fmt::Debug;
use std::time::Duration;

use fastrand::Rng;
use orchstate::fleet::{Address, AddressScope, Hardware};
use orchstate::testing::{FleetOperation, strategy};
use orchstate::*;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::model::{self, Write};

#[derive(Clone, Debug)]
pub enum Step {
    Host(Write),
    Fleet(FleetOperation),
    BuiltIn(&'static str, u64),
}

/// Each operation that the kit lacks, or does in one piece with another, and how often it is drawn.
#[rustfmt::skip]
pub const OPERATIONS: &[(&str, usize)] = &[
    ("inject_machine", 2), ("set_machine_status", 1), ("set_instance_status", 1),
    ("set_supported_containers", 1), ("mark_machine_dead", 1), ("set_agent_status", 1),
    ("set_workload_status", 1), ("set_application_status", 1), ("claim_hooks", 8),
    ("report_hook", 12), ("create_stack", 2), ("update_stack", 3),
    ("cancel_stack", 1), ("roll_back_stack", 1), ("delete_stack", 1), ("delete_stack_within", 1),
    ("claim_actions", 8), ("report", 12), ("set_resource_attribute", 1), ("expire", 2),
    ("claim_starts", 2), ("set_provisioned", 1), ("fail_start", 1), ("reconcile_instances", 2),
    ("heartbeat", 1), ("set_credential", 1), ("set_addresses", 1), ("set_hardware", 1),
    ("set_zone", 1), ("set_tags", 1),
];

pub fn step() -> impl Strategy<Value = Step> {
    let names = (OPERATIONS.iter()).flat_map(|(name, weight)| vec![*name; *weight]);
    let name = prop::sample::select(names.collect::<Vec<_>>());
    prop_oneof![
        1 => model::write(200).prop_map(Step::Host),
        3 => strategy::fleet_operation().prop_map(Step::Fleet),
        5 => (name, any::<u64>()).prop_map(|(name, seed)| Step::BuiltIn(name, seed)),
    ]
}

/// Runs `steps` as one transaction that goes on past refusals, and tells what each answered.
pub fn transact(state: &State, steps: &[Step]) -> Result<Vec<Option<String>>, Error> {
    let run = |tx: &mut Transaction<'_>, step: &Step| match step {
        Step::Host(write) => said(write.run(tx)),
        Step::Fleet(operation) => said(operation.apply(tx)),
        Step::BuiltIn(name, seed) => {
            let rng = &mut Rng::with_seed(*seed);
            let runners = [on_machines, on_units, on_stacks];
            runners.iter().find_map(|runner| runner(tx, name, rng))
        }
    };
    state.transact(|tx| Ok(steps.iter().map(|step| run(tx, step)).collect()))
}

fn said(answer: impl Debug) -> Option<String> {
    Some(format!("{answer:?}"))
}

fn pick<T>(rng: &mut Rng, items: impl IntoIterator<Item = T>) -> Option<T> {
    rng.choice(items.into_iter().collect::<Vec<_>>())
}

fn on_machines(tx: &mut Transaction<'_>, name: &str, rng: &mut Rng) -> Option<String> {
    let (spec, nonce) = (MachineSpec::new("ubuntu@24.04"), Nonce::bootstrap());
    let instance = format!("i-{}", rng.u8(..));
    let id = pick(rng, tx.machines().map(|machine| machine.id().clone()));
    match name {
        "inject_machine" => said(tx.inject_machine(spec, instance, &nonce)),
        "set_machine_status" => said(tx.set_machine_status(&id?, MachineStatus::Error, "hot")),
        "set_instance_status" => said(tx.set_instance_status(&id?, InstanceStatus::Running, "")),
        "set_supported_containers" => {
            said(tx.set_supported_containers(&id?, &["lxd", "kvm"][..rng.usize(..3)]))
        }
        "mark_machine_dead" => {
            let id = pick(rng, tx.provisioner_plan([]).mark_dead().to_vec()).or(id)?;
            said(tx.mark_machine_dead(&id))
        }
        // No view gives a start back, so each operation that answers one claims it first.
        "claim_starts" => said(tx.claim_starts(rng.usize(1..3))),
        "set_provisioned" => {
            let start = tx.claim_starts(1).ok()?.pop()?;
            said(tx.set_provisioned(start.machine(), instance, start.nonce()))
        }
        "fail_start" => {
            let start = tx.claim_starts(1).ok()?.pop()?;
            said(tx.fail_start(&start, "no quota"))
        }
        "reconcile_instances" => {
            // The listing lacks some recorded instances, and may have one to adopt.
            let recorded = (tx.machines())
                .filter_map(|machine| Some((machine.instance()?.clone(), machine.label())));
            let mut listing = Vec::from_iter(recorded.filter(|_| rng.u8(..4) > 0));
            for start in tx.claim_starts(rng.usize(..2)).ok()? {
                listing.push((instance.parse().ok()?, start.label().clone()));
            }
            said(tx.reconcile_instances(listing))
        }
        "heartbeat" => said(tx.heartbeat(&id?, seconds(rng))),
        "set_credential" => said(tx.set_credential(&id?, &nonce, &"credential".parse().ok()?)),
        "set_addresses" => {
            let address = |last| Address::new(format!("10.0.0.{last}"), AddressScope::Cloud);
            said(tx.set_addresses(&id?, (0..rng.u8(..3)).map(address)))
        }
        "set_hardware" => {
            let mut hardware = Hardware::default();
            hardware.cores = rng.bool().then_some(4);
            said(tx.set_hardware(&id?, hardware))
        }
        "set_zone" => said(tx.set_zone(&id?, pick(rng, ["north", "south"])?)),
        "set_tags" => said(tx.set_tags(&id?, [("tenant", pick(rng, ["a", "b", ""])?)])),
        _ => None,
    }
}

fn on_units(tx: &mut Transaction<'_>, name: &str, rng: &mut Rng) -> Option<String> {
    let application = pick(rng, tx.applications().map(|app| app.name().clone()));
    let unit = pick(rng, tx.units().map(|unit| unit.id().clone()));
    let leader = (application.as_ref()).and_then(|name| Some(tx.lease(name)?.holder().clone()));
    match name {
        "set_agent_status" => said(tx.set_agent_status(&unit?, AgentStatus::Error, "stuck")),
        "set_workload_status" => said(tx.set_workload_status(&unit?, WorkloadStatus::Active, "")),
        "set_application_status" => {
            said(tx.set_application_status(&leader?, WorkloadStatus::Blocked, "no licence"))
        }
        "claim_hooks" => said(tx.claim_hooks(rng.usize(1..5))),
        "report_hook" => {
            let hook = pick(rng, tx.hooks_in_flight().cloned())?;
            let outcome = match (rng.u8(..8), hook.kind().relation()) {
                (0, _) => HookOutcome::failed("exit 1"),
                (1..3, Some(id)) => HookOutcome::succeeded().unit_settings(id, [("key", "c")]),
                _ => HookOutcome::succeeded(),
            };
            said(tx.report_hook(hook.id(), outcome))
        }
        "expire" => said(tx.expire()),
        _ => None,
    }
}

fn on_stacks(tx: &mut Transaction<'_>, name: &str, rng: &mut Rng) -> Option<String> {
    let id = pick(rng, tx.stacks().map(|stack| *stack.id()));
    match name {
        "create_stack" => said(tx.create_stack(pick(rng, ["one", "two"])?, stack_spec(rng))),
        "update_stack" => said(tx.update_stack(&id?, stack_spec(rng))),
        "cancel_stack" => said(tx.cancel_stack(&id?)),
        "roll_back_stack" => said(tx.roll_back_stack(&id?)),
        "delete_stack" => said(tx.delete_stack(&id?)),
        "delete_stack_within" => said(tx.delete_stack_within(&id?, seconds(rng))),
        "claim_actions" => said(tx.claim_actions(rng.usize(1..4))),
        "report" => {
            let action = pick(rng, tx.actions_in_flight().cloned())?;
            let outcome = match (rng.u8(..10), action.kind()) {
                (0, _) => Outcome::failed("no quota"),
                (1..5, ActionKind::Update) => Outcome::needs_replacement(),
                _ => success(&action).attribute("address", awkward_value(rng)),
            };
            said(tx.report(action.id(), outcome))
        }
        "set_resource_attribute" => {
            let resource = pick(rng, tx.resources(&id?).ok()?)?;
            said(tx.set_resource_attribute(resource.id(), "address", awkward_value(rng)))
        }
        _ => None,
    }
}

pub fn success(action: &Action) -> Outcome {
    let outcome = match action.kind() {
        ActionKind::Create => Outcome::created(format!("obj-{}", action.id())),
        ActionKind::Update => Outcome::updated(),
        ActionKind::Check => Outcome::checked(),
        ActionKind::Delete => return Outcome::deleted(),
    };
    outcome.attribute("address", "10.0.0.1")
}

fn seconds(rng: &mut Rng) -> Duration {
    Duration::from_secs(rng.u64(1..60))
}

/// Values that a careless encoding would merge or round.
fn awkward_value(rng: &mut Rng) -> Value {
    let values = json!([
        null,
        1,
        1.0,
        -0.0,
        0.1,
        u64::MAX,
        i64::MIN,
        "",
        "é\0",
        [],
        {},
        [null]
    ]);
    values[rng.usize(..12)].clone()
}

fn stack_spec(rng: &mut Rng) -> StackSpec {
    let mut spec = StackSpec::new(template())
        .parameter("password", "hunter2")
        .parameter("backups", rng.bool())
        .parameter("extra", json!({"value": awkward_value(rng)}))
        .rollback(rng.bool());
    if rng.bool() {
        spec = spec.timeout(seconds(rng));
    }
    spec
}

pub fn template() -> Template {
    Template::from_yaml(include_str!("shop.yaml")).unwrap()
}
