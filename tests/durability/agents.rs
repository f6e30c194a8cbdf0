//! The samples of tasks, secrets and machines' locks.

use orchstate::fleet::{Charm, SecretSpec, TaskSpec, TaskState, Tool};
use orchstate::*;
use serde_json::{Value, json};

use crate::populate::MINUTE;
use crate::recorder::Recorder;
use crate::samples::read;
use crate::tables::builder;

fn call(
    tx: &mut Transaction<'_>,
    hook: &Hook,
    lines: &[&str],
) -> Result<(Value, HookOutcome), Error> {
    let (mut context, mut reply) = (tx.hook_context(hook.id())?, Value::Null);
    for line in lines {
        let (name, words) = line.split_once(' ').unwrap();
        let (tool, _) = Tool::parse(name, words.split(' '), tx.now(), |_| Err("no files"))?;
        reply = tx.use_tool(&mut context, tool)?.value().clone();
    }
    Ok((reply, context.succeeded()))
}

fn settle(tx: &mut Transaction<'_>) -> Result<Vec<String>, Error> {
    let mut ran = Vec::new();
    while let Some(hook) = tx.claim_hooks(1)?.pop() {
        tx.report_hook(hook.id(), HookOutcome::succeeded())?;
        ran.push(hook.to_string());
    }
    Ok(ran)
}

/// Two units on one machine. `db/0` has run a task that shared a secret and leader settings, and is running another.
/// `db/1` waits for the machine, and a model's secret has changed since `db/0` read it.
pub fn populate_agents(tx: &mut Transaction<'_>) -> Result<(), Error> {
    let backup = TaskSpec::new().parameter("to", json!({"type": "string", "default": "disk"}));
    let machine = tx.inject_machine(MachineSpec::new("ubuntu@24.04"), "i-0", &"nonce".parse()?)?;
    let db = tx.add_application(
        ApplicationSpec::new("db").charm(Charm::new("db").task("backup", backup)),
    )?;
    let units = [tx.add_unit(&db)?, tx.add_unit(&db)?];
    (units.iter()).try_for_each(|unit| tx.assign_unit(unit, &machine))?;
    tx.set_update_status_period(Some(5 * MINUTE))?;
    tx.elect_leader(&db, 100 * MINUTE)?;
    settle(tx)?;

    let content = |password| SecretSpec::new().content([("password", password)]);
    let secret = tx.add_secret(content("one"))?;
    tx.grant_secret(&secret, &db)?;
    tx.queue_task(&units[0], "backup", &json!({}))?;
    let hook = tx.claim_hook(&units[0])?.unwrap();
    let lines = [
        "secret-add --label own --rotate hourly --expire 1h password=hunter2",
        &format!("secret-get {secret} --label login"),
        "leader-set key=value",
        "open-port 5432",
        "application-version-set 16.4",
        "action-log started",
        "action-set dump.size=3M",
    ];
    let (_, outcome) = call(tx, &hook, &lines)?;
    tx.report_hook(hook.id(), outcome)?;
    tx.queue_task(&units[0], "backup", &json!({"to": "tape"}))?;
    tx.lease_hook(&units[0], MINUTE)?;
    tx.update_secret(&secret, content("two"))
}

#[test]
fn the_sample_of_tasks_and_secrets_carries_on() -> Result<(), Error> {
    let host = Recorder::new(builder());
    host.state.restore(&*read("format3/agents.bin"))?;
    host.state.transact(|tx| {
        let tasks = Vec::from_iter(tx.tasks().cloned());
        assert_eq!(
            (tasks[0].state(), tasks[0].results()),
            (TaskState::Completed, json!({"dump": {"size": "3M"}}))
        );
        assert_eq!(tx.claim_hooks(9)?, []);
        let hook = tasks[1].hook().unwrap();
        assert_eq!(call(tx, hook, &["action-get to"])?.0, "tape");
        assert_eq!(
            call(tx, hook, &["secret-get --label own"])?.0["password"],
            "hunter2"
        );
        assert_eq!(
            call(tx, hook, &["secret-get --label login"])?.0["password"],
            "one"
        );
        tx.report_hook(hook.id(), HookOutcome::succeeded())?;
        assert_eq!(
            settle(tx)?,
            ["db/1 leader-settings-changed", "db/0 secret-changed"]
        );
        Ok(())
    })
}

/// Release 0.2.0 gave `install` to two of the three units on one machine.
#[test]
fn hooks_that_were_in_flight_together_carry_on_and_hold_their_machine() -> Result<(), Error> {
    let state = State::new();
    state.restore(&*read("format2/shared_machine.bin"))?;
    let hooks = Vec::from_iter(state.snapshot().hooks_in_flight().cloned());
    assert_eq!(hooks.len(), 2);
    for hook in hooks {
        assert_eq!(state.transact(|tx| tx.claim_hooks(9))?, []);
        assert_eq!(state.snapshot().check_invariants(), Ok(()));
        state.transact(|tx| tx.report_hook(hook.id(), HookOutcome::succeeded()))?;
    }
    assert_eq!(
        state.transact(settle)?,
        ["db/2 install", "db/0 start", "db/1 start", "db/2 start"]
    );
    Ok(())
}
