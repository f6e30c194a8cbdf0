//! Machines on a cloud, and a model of many applications from a bundle.

use std::fmt::Write;
use std::time::Duration;

use orchstate::fleet::{Address, AddressScope, Bundle, Charm, OptionSpec, OptionType};
use orchstate::{Endpoint, HookOutcome, InstanceId, MachineSpec, Nonce};

use crate::host::{Host, Scenario, shuffled};

pub const ALL: &[Scenario] = &[
    Scenario {
        name: "machines",
        size: 2_000,
        play: machines,
    },
    Scenario {
        name: "model",
        size: 100,
        play: model,
    },
];

const MINUTE: Duration = Duration::from_secs(60);

fn machines(host: &mut Host, size: usize) {
    let ids = host.each("add_machine", &shuffled(size), |tx, number| {
        tx.add_machine(MachineSpec::new("ubuntu@24.04").tag("tenant", (number / 20).to_string()))
    });
    let failing = host
        .each("claim_starts", &ids, |tx, _| tx.claim_starts(1))
        .concat();
    host.each("fail_start", &failing, |tx, start| {
        tx.fail_start(start, "no capacity")
    });
    host.probe("claim_starts, while all back off", |host, _| {
        host.transact(|tx| tx.claim_starts(10))
    });
    host.step("expire, when all backoffs end at once", size, |host| {
        host.pass(MINUTE)
    });
    let starts = host.once("claim_starts, all in one transaction", size, |tx| {
        tx.claim_starts(size)
    });
    let instance = |machine| format!("i-{machine}").parse::<InstanceId>().unwrap();
    let listing = Vec::from_iter(
        starts
            .iter()
            .map(|start| (instance(start.machine()), start.label().clone())),
    );
    _ = host.once("reconcile_instances, which adopts all", size, |tx| {
        tx.reconcile_instances(listing.clone())
    });
    host.each("set_credential", &starts, |tx, start| {
        tx.set_credential(start.machine(), start.nonce(), &Nonce::random())
    });
    host.each("set_addresses", &ids, |tx, id| {
        tx.set_addresses(id, [private_address(id)])
    });
    host.each("heartbeat", &ids, |tx, id| tx.heartbeat(id, MINUTE));
    host.step(
        "expire, when all agents fall silent at once",
        size,
        |host| host.pass(2 * MINUTE),
    );
    host.probe("machines_tagged", |host, _| {
        host.state.snapshot().machines_tagged("tenant", "1").count()
    });
    host.probe("blockers", |host, round| {
        host.state.snapshot().blockers(&ids[round % size]).unwrap()
    });
    host.step("model_status", size, |host| {
        host.state.snapshot().model_status().to_string()
    });
    _ = host.once("reconcile_instances, which finds none", size, |tx| {
        tx.reconcile_instances([])
    });
    host.time_recovery(size, |builder| builder);
    host.each("destroy_machine", &ids, |tx, id| tx.destroy_machine(id));
    _ = host.once("reconcile_instances, which stops all", size, |tx| {
        tx.reconcile_instances(listing)
    });
    _ = host.once("reconcile_instances, which removes all", size, |tx| {
        tx.reconcile_instances([])
    });
}

pub fn private_address(name: impl std::fmt::Display) -> Address {
    Address::new(format!("{name}.internal"), AddressScope::Cloud)
}

/// Applications of three units each, which are related to one database and to one subordinate.
fn model(host: &mut Host, applications: usize) {
    let mut text =
        String::from("applications:\n  db: {charm: db, num_units: 3}\n  log: {charm: log}\n");
    let mut relations = String::from("relations:\n");
    for number in 0..applications {
        writeln!(
            text,
            "  web{number}: {{charm: web, num_units: 3, options: {{port: {number}}}}}"
        )
        .unwrap();
        writeln!(relations, "  - [web{number}, db]\n  - [web{number}, log]").unwrap();
    }
    let web = (Charm::new("web").endpoint(Endpoint::requirer("data", "sql")))
        .option("port", OptionSpec::new(OptionType::Int));
    let log = "{name: log, subordinate: true, requires: {host: {interface: juju-info, scope: container}}}";
    let charms = [
        web.clone(),
        Charm::new("db").endpoint(Endpoint::provider("server", "sql")),
        Charm::from_files([("metadata.yaml", log)]).unwrap(),
    ];
    let bundle = host.step("read a bundle", applications, |_| {
        let bundle = Bundle::from_yaml("bundle.yaml", &(text + &relations)).unwrap();
        let fetch = |name: &str| charms.iter().find(|charm| charm.name() == name).cloned();
        bundle
            .fetch_charms(|source| fetch(source.name).ok_or("unknown"))
            .unwrap()
    });
    host.step("preview_bundle", applications, |host| {
        host.state.snapshot().preview_bundle(&bundle).unwrap()
    });
    host.once("deploy_bundle", applications, |tx| {
        tx.deploy_bundle(&bundle)
    });
    host.step("provision", applications, provision);
    host.step("run the hooks that settle it", applications, run_hooks);
    host.once("deploy_bundle again", applications, |tx| {
        tx.deploy_bundle(&bundle)
    });

    let view = host.state.snapshot();
    let names = Vec::from_iter(
        view.applications()
            .map(|application| application.name().clone()),
    );
    let webs = &names[2..];
    host.each("elect_leader", &names, |tx, name| {
        tx.elect_leader(name, MINUTE)
    });
    host.each("set_options", webs, |tx, name| {
        tx.set_options(name, [("port", "443")])
    });
    host.each("refresh_application", webs, |tx, name| {
        tx.refresh_application(name, web.clone().with_revision(2))
    });
    host.probe("blockers", |host, _| {
        host.state.snapshot().blockers(&webs[0]).unwrap()
    });
    host.step("run the hooks of those", applications, run_hooks);
    host.step("model_status", applications, |host| {
        host.state.snapshot().model_status().to_string()
    });
    host.time_recovery(applications, |builder| builder);
    host.each("destroy_application", &names, |tx, name| {
        tx.destroy_application(name)
    });
    host.step("run the hooks that tear it down", applications, run_hooks);
}

pub fn provision(host: &Host) {
    while let Some(start) = host.transact(|tx| tx.claim_starts(1)).pop() {
        let machine = start.machine();
        host.transact(|tx| {
            tx.set_provisioned(machine, format!("i-{machine}"), start.nonce())?;
            tx.set_addresses(machine, [private_address(machine)])
        });
    }
}

pub fn run_hooks(host: &Host) {
    while let Some(hook) = host.transact(|tx| tx.claim_hooks(1)).pop() {
        host.transact(|tx| tx.report_hook(hook.id(), HookOutcome::succeeded()));
    }
}
