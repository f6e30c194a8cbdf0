//! Hook tools, tasks and secrets, in one large application and in one busy hook.

use std::time::Duration;

use orchstate::fleet::{Charm, HookContext, SecretSpec, TaskSpec, Tool};
use orchstate::{ApplicationSpec, Endpoint, HookOutcome, MachineSpec, UnitId};
use serde_json::{Value, json};

use crate::fleet::{private_address, provision, run_hooks};
use crate::host::{Host, Scenario};

pub const ALL: &[Scenario] = &[
    Scenario {
        name: "units",
        size: 500,
        play: units,
    },
    Scenario {
        name: "one hook",
        size: 90,
        play: one_hook,
    },
];

const MINUTE: Duration = Duration::from_secs(60);

/// Deploys and settles `db/0` with so many units of `web`, which it returns.
fn deploy(host: &Host, units: usize) -> (UnitId, Vec<UnitId>) {
    let add = |name: &str, endpoint, count| {
        let charm = Charm::new(name)
            .endpoint(endpoint)
            .task("backup", TaskSpec::new());
        let name = host.transact(|tx| tx.add_application(ApplicationSpec::new(name).charm(charm)));
        let add_unit = || {
            host.transact(|tx| {
                let unit = tx.add_unit(&name)?;
                tx.add_machine_for(&unit, MachineSpec::new("ubuntu@24.04"))
                    .map(|_| unit)
            })
        };
        Vec::from_iter(std::iter::repeat_with(add_unit).take(count))
    };
    let db = add("db", Endpoint::provider("server", "sql"), 1).remove(0);
    let webs = add("web", Endpoint::requirer("data", "sql"), units);
    host.transact(|tx| tx.add_relation("db", "web"));
    provision(host);
    run_hooks(host);
    host.transact(|tx| tx.claim_leadership(&db, 1000 * MINUTE));
    run_hooks(host);
    (db, webs)
}

/// Starts a task on a unit that is at rest.
fn enter(host: &Host, unit: &UnitId) -> HookContext {
    host.transact(|tx| tx.queue_task(unit, "backup", &json!({})));
    let hook = host.transact(|tx| tx.claim_hook(unit)).unwrap();
    host.transact(|tx| tx.hook_context(hook.id()))
}

/// Serves a command line, as a charm would send it.
fn call(host: &Host, context: &mut HookContext, line: &str) -> Value {
    let mut words = line.split(' ');
    let read_file = |path: &str| std::fs::read_to_string(path);
    let (tool, _) = Tool::parse(words.next().unwrap(), words, host.state.now(), read_file).unwrap();
    host.transact(|tx| tx.use_tool(context, tool))
        .value()
        .clone()
}

fn leave(host: &Host, context: HookContext) {
    let id = context.hook().id().clone();
    host.transact(|tx| tx.report_hook(&id, context.succeeded()));
}

fn run_task(host: &Host, unit: &UnitId, line: &str) -> Value {
    let mut context = enter(host, unit);
    let reply = call(host, &mut context, line);
    leave(host, context);
    reply
}

fn units(host: &mut Host, size: usize) {
    let (db, webs) = host.step("deploy and settle", size, |host| deploy(host, size));
    let web = webs[0].application();
    let relation = *host.state.snapshot().relations().next().unwrap().id();
    let on_all = |host: &Host, line: &str| {
        webs.iter()
            .for_each(|unit| drop(run_task(host, unit, line)))
    };

    host.step("a task that sets its unit's settings", size, |host| {
        on_all(host, &format!("relation-set -r {relation} ready=yes"));
    });
    host.step("a task that sets its unit's status", size, |host| {
        on_all(host, "status-set active")
    });
    host.step("a task that opens a port", size, |host| {
        on_all(host, "open-port 443/tcp")
    });
    host.step(
        "the counterpart's hooks, with their contexts",
        size,
        |host| {
            while let Some(hook) = host.transact(|tx| tx.claim_hook(&db)) {
                let mut context = host.transact(|tx| tx.hook_context(hook.id()));
                call(host, &mut context, "relation-get ready");
                leave(host, context);
            }
        },
    );
    host.step("relation-list", size, |host| {
        run_task(host, &db, &format!("relation-list -r {relation}"))
    });
    host.step("goal-state", size, |host| run_task(host, &db, "goal-state"));

    let secret = run_task(host, &db, "secret-add password=one");
    let secret = secret.as_str().unwrap();
    host.step("secret-grant to each unit, in a task each", size, |host| {
        for unit in &webs {
            run_task(
                host,
                &db,
                &format!("secret-grant {secret} -r {relation} --unit {unit}"),
            );
        }
    });
    let refresh = format!("secret-get {secret} --refresh");
    host.step("a task that reads the secret", size, |host| {
        on_all(host, &refresh)
    });
    host.step("secret-set, and each reader's hook", size, |host| {
        run_task(host, &db, &format!("secret-set {secret} password=two"));
        run_hooks(host);
    });
    host.step("a task that refreshes the secret", size, |host| {
        on_all(host, &refresh)
    });

    host.probe("elect_leader", |host, _| {
        host.transact(|tx| tx.elect_leader(web, 1000 * MINUTE))
    });
    run_hooks(host);
    host.step("leader-set, and each unit's hook", size, |host| {
        let leader = host.state.snapshot().lease(web).unwrap();
        run_task(host, leader.holder(), "leader-set token=1");
        run_hooks(host);
    });
    host.probe("application_status", |host, _| {
        host.state.snapshot().application_status(web).unwrap()
    });
    host.once("set_update_status_period", size, |tx| {
        tx.set_update_status_period(Some(MINUTE))
    });
    host.step("a round of update-status", size, |host| {
        host.pass(2 * MINUTE);
        run_hooks(host);
    });
    host.step("a new address, and its hooks", size, |host| {
        for machine in host.state.snapshot().machines() {
            let address = private_address(format!("new-{}", machine.id()));
            host.transact(|tx| tx.set_addresses(machine.id(), [address]));
        }
        run_hooks(host);
    });
    host.once("queue_tasks", size, |tx| {
        tx.queue_tasks(&webs, "backup", &json!({}))
    });
    host.once("claim_hooks, all in one transaction", size, |tx| {
        tx.claim_hooks(size)
    });
    host.time_recovery(size, |builder| builder);
    host.once("release_hooks", size, |tx| tx.release_hooks());
    let failed = host.each("a hook that fails", &webs, |tx, unit| {
        tx.queue_hook(unit, "prod", "")?;
        let hook = tx.claim_hook(unit)?.unwrap();
        tx.report_hook(hook.id(), HookOutcome::failed("exit status 1"))
            .map(|()| hook)
    });
    host.probe("claim_hooks, while all have failed", |host, _| {
        host.transact(|tx| tx.claim_hooks(1))
    });
    host.each("skip_hook", &failed, |tx, hook| tx.skip_hook(hook.id()));
    let (destroyed, forced) = webs.split_at(size / 2);
    host.each("destroy_unit", destroyed, |tx, unit| tx.destroy_unit(unit));
    host.step("the hooks of those", destroyed.len(), run_hooks);
    host.once("force_application", forced.len(), |tx| {
        tx.force_application(web)
    });
}

/// One hook calls a tool many times, with another key each time.
fn one_hook(host: &mut Host, calls: usize) {
    let (db, webs) = deploy(host, 1);
    let relation = *host.state.snapshot().relations().next().unwrap().id();
    let mut repeat = |step, line: &dyn Fn(usize) -> String| {
        host.step(step, calls, |host| {
            let mut context = enter(host, &db);
            let replies = Vec::from_iter((0..calls).map(|at| call(host, &mut context, &line(at))));
            leave(host, context);
            replies
        })
    };
    repeat("relation-set", &|at| {
        format!("relation-set -r {relation} key{at}=value")
    });
    repeat("relation-get", &|at| {
        format!("relation-get -r {relation} key{at} {db}")
    });
    repeat("leader-set", &|at| format!("leader-set key{at}=value"));
    repeat("leader-get", &|at| format!("leader-get key{at}"));
    repeat("open-port", &|at| {
        format!("open-port {}/tcp", 2000 + 2 * at)
    });
    repeat("action-set", &|at| {
        format!("action-set files.key{at}=value")
    });
    repeat("action-log", &|at| format!("action-log line{at}"));
    let secrets = repeat("secret-add", &|at| {
        format!("secret-add --label label{at} key=one")
    });
    let secret = |at: usize| secrets[at].as_str().unwrap();
    repeat("secret-set", &|at| {
        format!("secret-set {} key=two", secret(at))
    });
    repeat("secret-grant", &|at| {
        format!("secret-grant {} -r {relation}", secret(at))
    });
    repeat("secret-get by label", &|at| {
        format!("secret-get --label label{at}")
    });
    repeat("secret-remove", &|at| {
        format!("secret-remove {}", secret(at))
    });

    let content = |version: usize| SecretSpec::new().content([("key", version.to_string())]);
    let secret = host.transact(|tx| tx.add_secret(content(calls)));
    host.transact(|tx| tx.grant_secret(&secret, webs[0].application()));
    let versions = Vec::from_iter(0..calls);
    host.each("update_secret", &versions, |tx, &version| {
        tx.update_secret(&secret, content(version))
    });
    host.each("queue_task on one unit", &versions, |tx, _| {
        tx.queue_task(&db, "backup", &json!({}))
    });
    host.step("run those tasks", calls, run_hooks);
}
