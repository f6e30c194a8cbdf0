//! What the samples hold: rows in every table, and work of every kind in flight.

use std::time::Duration;

use orchstate::fleet::{
    Address, AddressScope, Charm, Hardware, OptionSpec, OptionType, RefreshSpec,
};
use orchstate::stack::ClaimSpec;
use orchstate::work::Deadline;
use orchstate::*;
use serde_json::json;

use crate::operations::{success, template};
use crate::recorder::Recorder;
use crate::tables::{Item, Password, note};

/// Leaves rows in every table, and work of every kind in flight.
pub fn populate(state: &State) -> Result<(), Error> {
    state.transact(|tx| {
        tx.put(Item {
            id: 1,
            group: 2,
            tags: vec![0, 1],
            name: Some(3),
            value: 4,
        })?;
        tx.put(note(1, "hello"))?;
        let text = "swordfish".into();
        tx.put(Password { id: 1, text })
    })?;
    populate_fleet(state)?;
    populate_stacks(state)
}

fn populate_fleet(state: &State) -> Result<(), Error> {
    let (spec, nonce) = (|| MachineSpec::new("ubuntu@24.04"), Nonce::bootstrap());
    let (units, sql) = state.transact(|tx| {
        let machine = tx.inject_machine(spec(), "i-host", &nonce)?;
        tx.set_machine_status(&machine, MachineStatus::Started, "up")?;
        tx.set_supported_containers(&machine, &["lxd"])?;
        tx.add_machine(spec().inside(&machine, "lxd"))?;
        let [db, web, log] = applications().map(|spec| tx.add_application(spec));
        let (db, web, _) = (db?, web?, log?);
        let units = [tx.add_unit(&db)?, tx.add_unit(&db)?, tx.add_unit(&web)?];
        tx.assign_unit(&units[0], &machine)?;
        // In formats 1 and 2 these shared the first machine, and ran hooks there at once.
        for unit in &units[1..] {
            let own = tx.inject_machine(spec(), format!("i-{unit}"), &nonce)?;
            tx.assign_unit(unit, &own)?;
        }
        tx.add_relation("log", "db")?;
        Ok((units, tx.add_relation("web", "db")?))
    })?;
    while state.transact(|tx| {
        let hooks = tx.claim_hooks(10)?;
        (hooks.iter()).try_for_each(|hook| tx.report_hook(hook.id(), HookOutcome::succeeded()))?;
        Ok(!hooks.is_empty())
    })? {}
    let [leader, dying, _] = &units;
    state.transact(|tx| {
        tx.claim_leadership(leader, Duration::from_secs(30))?;
        tx.set_unit_settings(leader, &sql, [("port", "5432")])?;
        tx.set_application_settings(leader, &sql, [("user", "shop")])?;
        tx.set_application_status(leader, WorkloadStatus::Active, "serving")?;
        tx.destroy_unit(dying)
    })?;
    let hooks = state.transact(|tx| tx.claim_hooks(3))?;
    state.transact(|tx| tx.report_hook(hooks[0].id(), HookOutcome::failed("disk full")))
}

fn populate_stacks(state: &State) -> Result<(), Error> {
    let spec = || StackSpec::new(template()).parameter("password", "hunter2");
    let converge = || {
        while state.transact(|tx| {
            let actions = tx.claim_actions(10)?;
            (actions.iter()).try_for_each(|action| tx.report(action.id(), success(action)))?;
            Ok(!actions.is_empty())
        })? {}
        Ok::<(), Error>(())
    };
    let gone = state.transact(|tx| tx.create_stack("gone", spec()))?;
    state.transact(|tx| tx.delete_stack(&gone))?;
    let shop = state.transact(|tx| tx.create_stack("shop", spec()))?;
    converge()?;

    // An update in the middle of replacing a resource, and a stack whose work is unclaimed.
    let update = spec()
        .parameter("backups", true)
        .parameter("extra", json!({"value": 1.5}));
    let update = update.rollback(true).timeout(Duration::from_secs(50));
    state.transact(|tx| tx.update_stack(&shop, update))?;
    let actions = state.transact(|tx| tx.claim_actions(1))?;
    state.transact(|tx| tx.report(actions[0].id(), Outcome::needs_replacement()))?;
    state.transact(|tx| tx.claim_actions(1))?;
    state.transact(|tx| tx.create_stack("queued", spec()).map(drop))
}

/// A stack that is in the middle of its deletes, one of which overlaps a create that it superseded.
pub fn populate_cleanup(state: &State) -> Result<(), Error> {
    let spec = |fixed: u32, extra: &str| {
        let thing = || ResourceSpec::new("Thing");
        let secret = thing().property("password", Expr::parameter("password"));
        let template = Template::new()
            .parameter(
                "password",
                ParameterSpec::new(ParameterType::String).hidden(true),
            )
            .resource("base", thing().property("fixed", fixed))
            .resource("middle", thing().depends_on("base"))
            .resource("top", thing().property("fixed", fixed).depends_on("middle"))
            .resource(extra, secret.property("script", "x".repeat(600)))
            .output("fixed", OutputSpec::new(fixed));
        let peers = || (0..20).map(|n| format!("peer{n}"));
        let ids = peers().map(Expr::resource).chain(["x".repeat(400).into()]);
        let template = template.resource("list", thing().property("ids", Expr::list(ids)));
        let template = peers().fold(template, |template, peer| template.resource(peer, thing()));
        StackSpec::new(template).parameter("password", "hunter2")
    };
    // Answers every action, but for those that `outcome` leaves in flight.
    let work = |outcome: fn(&Action) -> Option<Outcome>| {
        while let Some(action) = state.transact(|tx| tx.claim_actions(1))?.pop() {
            (outcome(&action).into_iter())
                .try_for_each(|it| state.transact(|tx| tx.report(action.id(), it)))?;
        }
        Ok::<(), Error>(())
    };
    let stack = state.transact(|tx| tx.create_stack("cleanup", spec(1, "failed")))?;
    work(|action| match action.name() {
        "failed" => Some(Outcome::failed("hunter2 is weak")),
        _ => Some(success(action)),
    })?;
    state.transact(|tx| tx.update_stack(&stack, spec(1, "late")))?;
    work(|action| (action.name() != "late").then(|| success(action)))?;
    state.transact(|tx| tx.update_stack(&stack, spec(1, "first")))?;
    work(|action| Some(success(action)))?;
    state.transact(|tx| tx.update_stack(&stack, spec(2, "second")))?;
    work(|action| match (action.kind(), action.name()) {
        (ActionKind::Update, _) => Some(Outcome::needs_replacement()),
        (ActionKind::Delete, "top") => None,
        _ => Some(success(action)),
    })
}

/// A group of nested stacks that has removed one member for good and is to remove another. Its rolling
/// update is in the pause after the first batch.
pub fn populate_groups(state: &State) -> Result<(), Error> {
    let spec = |count: u32, removed: &[&str]| {
        let member = Template::new()
            .parameter("size", ParameterSpec::new(ParameterType::Number))
            .resource(
                "vm",
                ResourceSpec::new("Thing").property("size", Expr::parameter("size")),
            )
            .output("OS::stack_id", OutputSpec::new(Expr::resource("vm")));
        let each = ResourceSpec::new("web.yaml").property("size", count.min(3));
        let group = ResourceSpec::group(count, each)
            .property("removal_policies", json!([{"resource_list": removed}]))
            .update_policy(
                "rolling_update",
                json!({"max_batch_size": 1, "pause_time": 60}),
            )
            .depends_on("net");
        let root = Template::new()
            .resource("net", ResourceSpec::new("Thing"))
            .resource("web", group);
        StackSpec::new(root).template("web.yaml", member)
    };
    let work = || {
        while let Some(action) = state.transact(|tx| tx.claim_actions(1))?.pop() {
            state.transact(|tx| tx.report(action.id(), success(&action)))?;
        }
        Ok::<(), Error>(())
    };
    let stack = state.transact(|tx| tx.create_stack("groups", spec(4, &[])))?;
    work()?;
    for request in [spec(3, &["1"]), spec(2, &["2"])] {
        state.transact(|tx| tx.update_stack(&stack, request))?;
        work()?;
    }
    Ok(())
}

pub const SYNC: Queue<String> = Queue::new("sync");
pub const SILENT: Deadline<u32> = Deadline::new("silent");
pub const MINUTE: Duration = Duration::from_secs(60);

/// A group of nested stacks in its first batch, with a function that waits for an attribute.
fn populate_tree(tx: &mut Transaction<'_>) -> Result<(), Error> {
    let params = [
        ("IP", Expr::attribute("vm", "ip")),
        ("HOST", Expr::parameter("name")),
    ];
    let member = Template::new()
        .parameter(
            "name",
            ParameterSpec::new(ParameterType::String).hidden(true),
        )
        .resource("vm", ResourceSpec::new("Site::Server"))
        .output(
            "line",
            OutputSpec::new(Expr::str_replace(Expr::file("line"), params)),
        );
    let each = ResourceSpec::new("web.yaml").property("name", "web%index%");
    let group =
        ResourceSpec::group(2, each).update_policy("batch_create", json!({"max_batch_size": 1}));
    let root = Template::new()
        .resource("web", group)
        .output("hosts", OutputSpec::new(Expr::attribute("web", "line")));
    let spec = StackSpec::new(root)
        .template("web.yaml", member)
        .file("line", "IP HOST");
    let registry = Environment::new()
        .map_type("Site::*", "Cloud::*")
        .parameter_default("unused", 1);
    tx.create_stack("tree", spec.environment(registry))
        .map(drop)
}

/// Keys at every stage, and actions and hooks under leases and between attempts.
pub fn populate_work(tx: &mut Transaction<'_>) -> Result<(), Error> {
    for key in ["later", "failed", "parked", "claimed", "waiting"] {
        tx.enqueue(SYNC, key.into())?;
    }
    let answers = [Next::after(MINUTE), Next::retry("busy"), Next::park("gone")];
    for (claim, next) in tx.claim(SYNC, 4)?.iter().zip(answers) {
        tx.finish(claim, next)?;
    }
    tx.enqueue(SYNC, "claimed".into())?;
    tx.set_deadline(SILENT, 7, MINUTE)?;
    tx.next_id("jobs")?;

    let thing = || ResourceSpec::new("Thing");
    let template = Template::new()
        .resource("a", thing())
        .resource("b", thing());
    tx.create_stack("leased", StackSpec::new(template))?;
    let things = ClaimSpec::new().lease(MINUTE).resource_types(["Thing"]);
    let actions = tx.claim_actions_with(&things, 2)?;
    tx.report_attempt(actions[0].id(), 1, Outcome::retry("too many requests"))?;

    populate_tree(tx)?;

    let db = tx.add_application(ApplicationSpec::new("db"))?;
    for instance in ["i-1", "i-2"] {
        let machine =
            tx.inject_machine(MachineSpec::new("ubuntu"), instance, &Nonce::bootstrap())?;
        let unit = tx.add_unit(&db)?;
        tx.assign_unit(&unit, &machine)?;
        tx.queue_hook(&unit, "backup", "to s3")?;
    }
    let hooks = tx.lease_hooks(2, MINUTE)?;
    tx.report_hook(hooks[0].id(), HookOutcome::failed("disk full"))
}

/// A refresh that one unit has yet to follow, and another that is halfway through some changes.
pub fn populate_charms(tx: &mut Transaction<'_>) -> Result<(), Error> {
    let charm = |peer| {
        let port = OptionSpec::new(OptionType::Int).with_default(5432);
        let charm = Charm::new("db").endpoint(Endpoint::peer(peer, "gossip"));
        (charm.option("port", port)).option("password", OptionSpec::new(OptionType::String))
    };
    tx.set_model_constraints("cores=2".parse()?)?;
    let spec = ApplicationSpec::new("db")
        .charm(charm("ring"))
        .option("password", "hunter2");
    let db = tx.add_application(spec.constraints("mem=1G".parse()?))?;
    let host = Endpoint::requirer("host", "juju-info").container_scoped();
    tx.add_application(ApplicationSpec::new("log").subordinate().endpoint(host))?;
    tx.add_relation("db", "log")?;
    for _ in 0..3 {
        let unit = tx.add_unit(&db)?;
        let machine = tx.add_machine_for(&unit, MachineSpec::new("ubuntu"))?;
        tx.set_provisioned(&machine, unit.to_string(), &Nonce::bootstrap())?;
    }
    while let Some(hook) = tx.claim_hooks(1)?.pop() {
        tx.report_hook(hook.id(), HookOutcome::succeeded())?;
    }
    for writer in ["db/1", "db/2"] {
        tx.set_unit_settings(&writer.parse()?, &"0".parse()?, [("address", writer)])?;
    }
    let hooks = tx.claim_hooks(2)?;
    tx.report_hook(hooks[0].id(), HookOutcome::succeeded())?;
    tx.report_hook(hooks[1].id(), HookOutcome::failed("disk full"))?;
    let next = RefreshSpec::new(charm("ring").with_revision(1)).option("port", 6432);
    tx.refresh_application(&db, next).map(drop)
}

/// Machines at every stage of provisioning. By their ids:
///
/// - 0 was started for a unit. It has a credential, every detail, and an agent that is silent.
/// - 1 was adopted, and its instance is missing. Its agent has a minute for its next heartbeat.
/// - 2 has an instance that the last listing lacked.
/// - 3 has a start in flight, and a container that waits for it. The start's label is its tag `start`.
/// - 4 is backing off, and 5 is due again after a failure.
pub fn populate_machines(host: &Recorder) -> Result<(), Error> {
    let (state, spec) = (&host.state, || MachineSpec::new("ubuntu@24.04"));
    let listing = state.transact(|tx| {
        let db = tx.add_application(ApplicationSpec::new("db"))?;
        let unit = tx.add_unit(&db)?;
        let id = tx.add_machine_for(&unit, spec().tag("tenant", "north"))?;
        let start = tx.claim_starts(1)?.remove(0);
        tx.set_provisioned(&id, "i-0", start.nonce())?;
        tx.set_credential(&id, start.nonce(), &"credential".parse()?)?;
        tx.set_machine_status(&id, MachineStatus::Started, "up")?;
        tx.heartbeat(&id, MINUTE)?;
        tx.set_addresses(&id, [Address::new("10.0.0.1", AddressScope::Cloud)])?;
        tx.set_zone(&id, "zone-a")?;
        let mut hardware = Hardware::default();
        (hardware.arch, hardware.instance_type) = (Some("amd64".into()), Some("large".into()));
        (hardware.cores, hardware.memory_mib) = (Some(4), Some(8192));
        hardware.root_disk_mib = Some(20_480);
        tx.set_hardware(&id, hardware)?;
        let listing = [("i-0".parse::<InstanceId>()?, start.label().clone())];

        tx.add_machine(spec())?;
        let unrecorded = ("i-1".parse()?, tx.claim_starts(1)?[0].label().clone());
        drop(tx.reconcile_instances([listing[0].clone(), unrecorded])?);
        drop(tx.reconcile_instances(listing.clone())?);
        Ok(listing)
    })?;
    host.set_clock(400);
    let fail_a_new_machine = |tx: &mut Transaction<'_>| {
        tx.add_machine(spec())?;
        let start = tx.claim_starts(1)?.remove(0);
        tx.fail_start(&start, "no quota")
    };
    state.transact(|tx| {
        tx.expire()?;
        tx.heartbeat(&"1".parse()?, MINUTE)?;
        tx.inject_machine(spec(), "i-2", &Nonce::bootstrap())?;
        drop(tx.reconcile_instances(listing)?);

        let parent = tx.add_machine(spec())?;
        tx.add_machine(spec().inside(&parent, "lxd"))?;
        let label = tx.claim_starts(9)?[0].label().to_string();
        tx.set_tags(&parent, [("start", label)])?;

        fail_a_new_machine(tx)?;
        fail_a_new_machine(tx)?;
        tx.retry_start(&"5".parse()?)
    })
}

fn applications() -> [ApplicationSpec; 3] {
    let logs = Endpoint::requirer("source", "logs").container_scoped();
    [
        ApplicationSpec::new("db")
            .endpoint(Endpoint::provider("server", "sql").with_limit(2))
            .endpoint(Endpoint::provider("logs", "logs"))
            .endpoint(Endpoint::peer("ring", "gossip")),
        ApplicationSpec::new("web").endpoint(Endpoint::requirer("data", "sql")),
        ApplicationSpec::new("log").subordinate().endpoint(logs),
    ]
}
