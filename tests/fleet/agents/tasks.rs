//! Operators' tasks.

use orchstate::fleet::{Charm, Task, TaskError, TaskId, TaskSpec, TaskState};
use orchstate::{
    ApplicationSpec, Error, HookOutcome, Row, State, StateBuilder, UnitId, WorkloadStatus,
};
use serde_json::{Value, json};

use super::overheard;
use crate::world::*;

fn charm() -> Charm {
    let backup = TaskSpec::new()
        .required_parameter("to", json!({"type": "string", "default": "disk"}))
        .parameter("level", json!({"type": "integer", "minimum": 1, "maximum": 9}))
        .parameter("mode", json!({"enum": ["full", "partial"]}))
        .parameter("hosts", json!({"type": "array", "items": {"type": "object", "required": ["name"], "properties": {"port": {"default": 22}}}}));
    Charm::new("db")
        .task("backup", backup)
        .task("look", TaskSpec::new().parallel())
}

/// Two settled units of `db` on one machine.
fn built_from(builder: StateBuilder) -> World {
    let world = World::built_from(builder);
    world.deploy(ApplicationSpec::new("db").charm(charm()), 1);
    world.ok(|tx| {
        tx.add_unit(&id("db"))
            .and_then(|unit| tx.assign_unit(&unit, &id("0")))
    });
    world.settle();
    world
}

fn two() -> World {
    built_from(State::builder())
}

impl World {
    fn queue(&self, unit: &str, name: &str) -> TaskId {
        self.ok(|tx| tx.queue_task(&id(unit), name, &Value::Null))
    }

    fn task(&self, id: TaskId) -> Row<Task> {
        self.view().task(&id).unwrap()
    }

    fn refresh(&self) {
        self.ok(|tx| tx.refresh_application(&id("db"), charm().with_revision(1)));
    }
}

#[test]
fn parameters_are_checked_and_their_defaults_filled_in() {
    let world = two();
    let queue = |name, given: Value| {
        world
            .state
            .transact(|tx| tx.queue_task(&id("db/0"), name, &given))
    };
    let task = queue("backup", json!({"hosts": [{"name": "a"}]})).unwrap();
    assert_eq!(
        world.task(task).parameters(),
        json!({"to": "disk", "hosts": [{"name": "a", "port": 22}]})
    );

    let before = world.view().revision();
    assert!(matches!(
        queue("restore", json!({})),
        Err(Error::Task(TaskError::Undeclared { .. }))
    ));
    let deep = (0..40).fold(json!(1), |inner, _| json!([inner]));
    for (given, cause) in [
        (
            json!({"to": 7}),
            r#"parameters.to must be of type "string""#,
        ),
        (json!({"level": 10}), "parameters.level must be at most 9"),
        (json!({"level": 0}), "parameters.level must be at least 1"),
        (
            json!({"mode": "swordfish"}),
            r#"parameters.mode must be one of ["full","partial"]"#,
        ),
        (
            json!({"hosts": [{}]}),
            "parameters.hosts[0].name is required",
        ),
        (json!({"too": "disk"}), "parameters.too is not declared"),
        (json!([]), "parameters must be a map"),
        (json!({"hosts": deep}), "must nest at most 32 deep"),
        (
            json!({"to": "x".repeat(1 << 20)}),
            "they take more than 1048576 bytes",
        ),
    ] {
        let refusal = queue("backup", given).unwrap_err().to_string();
        assert!(refusal.ends_with(cause), "{refusal}");
    }
    assert_eq!(world.view().revision(), before);
}

#[cfg(feature = "yaml")]
#[test]
fn a_charm_declares_tasks_in_either_file() {
    let actions = "{backup: {params: {to: {type: string}}, required: [to]}, look: {parallel: true, additionalProperties: true}, bare: }";
    let unified = Charm::from_files([(
        "charmcraft.yaml",
        format!("{{name: db, actions: {actions}}}"),
    )])
    .unwrap();
    let expected = Charm::new("db")
        .task(
            "backup",
            TaskSpec::new().required_parameter("to", json!({"type": "string"})),
        )
        .task("look", TaskSpec::new().parallel().other_parameters())
        .task("bare", TaskSpec::new());
    assert_eq!(unified, expected);
    let split =
        |actions| Charm::from_files([("metadata.yaml", "name: db"), ("actions.yaml", actions)]);
    assert_eq!(split(actions), Ok(expected));
    assert_eq!(split("# none yet\n"), Ok(Charm::new("db")));
    assert_eq!(
        split("../up: {}").unwrap_err().file.as_deref(),
        Some("actions.yaml")
    );
}

#[test]
fn a_run_has_one_task_for_each_unit_or_none_at_all() {
    let world = two();
    let queue = |units: [&str; 3]| {
        world.ok(|tx| Ok(tx.queue_tasks(&units.map(id::<UnitId>), "backup", &json!({}))))
    };
    assert!(queue(["db/0", "db/1", "db/9"]).is_err());
    assert_eq!(world.view().tasks().count(), 0);
    assert_eq!(queue(["db/0", "db/1", "db/0"]).unwrap().len(), 2);
    assert_eq!(world.settle(), ["db/0 task backup", "db/1 task backup"]);
}

#[test]
fn a_task_keeps_its_log_at_once_and_its_results_at_the_end() {
    let world = two();
    let task = world.queue("db/0", "backup");
    assert_eq!(world.task(task).state(), TaskState::Pending);
    let mut hook = world.enter("db/0", "task backup");
    assert_eq!(hook.variable("JUJU_DISPATCH_PATH"), "actions/backup");
    assert_eq!(hook.call("action-get to"), "disk");
    for line in [
        "action-log -- half way",
        "action-set a=1 b.c=2 b-d=3",
        "action-set a.e=4 b=5",
    ] {
        hook.call(line);
    }
    assert!(hook.refuse("action-set Upper=1").contains("lower-case"));
    assert!(
        hook.refuse(&format!("action-set b.x=1 a={}", "x".repeat(1 << 20)))
            .contains("more than 1048576 bytes")
    );
    assert_eq!(world.task(task).state(), TaskState::Running);
    assert!(
        world
            .view()
            .task_log(&task)
            .map(|line| line.text())
            .eq(["half way"])
    );
    hook.succeed();
    assert_eq!(world.task(task).state(), TaskState::Completed);
    assert_eq!(
        world.task(task).results(),
        json!({"a": {"e": "4"}, "b": "5", "b-d": "3"})
    );
}

#[test]
fn only_a_pending_task_can_be_cancelled() {
    let world = two();
    let [first, second] = [(); 2].map(|()| world.queue("db/0", "backup"));
    world.ok(|tx| tx.cancel_task(&second));
    world.no_op(|tx| tx.cancel_task(&second));
    let hook = world.claim("db/0", "task backup");
    assert!(matches!(
        world.state.transact(|tx| tx.cancel_task(&first)),
        Err(Error::Task(TaskError::WrongState { .. }))
    ));
    world.succeed(&hook);
    assert_eq!(
        (world.settle().len(), world.task(second).state()),
        (0, TaskState::Cancelled)
    );
}

#[test]
fn a_failed_task_puts_its_unit_in_no_error_and_is_not_retried() {
    let world = built_from(State::builder().retry_hooks(orchstate::work::Backoff::DEFAULT));
    let task = world.queue("db/0", "backup");
    let mut hook = world.enter("db/0", "task backup");
    hook.call("action-set done=half");
    hook.call("application-version-set 2");
    hook.fail();
    world.pass(60 * MINUTE);
    let (task, unit) = (world.task(task), world.view().unit(&id("db/0")).unwrap());
    assert_eq!(
        (task.state(), task.message(), task.results()),
        (TaskState::Failed, "exit status 1", json!({"done": "half"}))
    );
    assert_eq!(
        (unit.workload_status().value(), unit.workload_version()),
        (WorkloadStatus::Unknown, "")
    );
    assert_eq!(world.settle(), [""; 0]);
}

#[test]
fn the_writes_of_a_task_commit_even_after_action_fail() {
    let world = two();
    let task = world.queue("db/0", "backup");
    let mut hook = world.enter("db/0", "task backup");
    hook.call("action-fail -- disk full");
    hook.call("application-version-set 2");
    hook.succeed();
    assert_eq!(
        (world.task(task).state(), world.task(task).message()),
        (TaskState::Failed, "disk full")
    );
    assert_eq!(
        world.view().unit(&id("db/0")).unwrap().workload_version(),
        "2"
    );
}

#[test]
fn a_task_runs_before_an_upgrade_and_behind_a_failed_hook() {
    let world = two();
    world.refresh();
    world.queue("db/0", "backup");
    world.step("db/0", "task backup");
    let failed = world.fail("db/0", "upgrade-charm");
    world.queue("db/0", "backup");
    assert_eq!(world.run("db/0"), ["task backup"]);
    assert_eq!(
        world.view().failed_hook(&id("db/0")).unwrap().id(),
        failed.id()
    );

    world.queue("db/0", "backup");
    let task = world.claim("db/0", "task backup");
    world.ok(|tx| tx.retry_hook(failed.id()));
    assert_eq!(world.run("db/0"), [""; 0]);
    world.succeed(&task);
    assert_eq!(world.run("db/0"), ["upgrade-charm", "config-changed"]);
}

#[test]
fn a_task_whose_agent_is_lost_has_failed_and_does_not_run_again() {
    let world = two();
    let released = world.queue("db/0", "backup");
    let hook = world.claim("db/0", "task backup");
    assert_eq!(world.view().hooks_in_flight().count(), 0);
    assert_eq!(world.ok(|tx| tx.release_hooks()), 1);
    assert_error!(
        world.refused(|tx| tx.report_hook(hook.id(), HookOutcome::succeeded())),
        HookNotInFlight
    );

    let leased = world.queue("db/0", "backup");
    let hook = world.ok(|tx| tx.lease_hook(&id("db/0"), MINUTE)).unwrap();
    assert_eq!(
        world.ok(|tx| tx.extend_hook(hook.id(), 2 * MINUTE)),
        Some(world.now() + 2 * MINUTE)
    );
    world.advance(2 * MINUTE);
    assert_error!(
        world.refused(|tx| tx.report_hook(hook.id(), HookOutcome::succeeded())),
        HookNotInFlight
    );
    assert_eq!(world.ok(|tx| tx.claim_hooks(1)), []);
    assert_eq!(
        [released, leased].map(|it| world.task(it).state()),
        [TaskState::Failed; 2]
    );
    assert_eq!(world.settle(), [""; 0]);
}

#[test]
fn going_back_to_a_backup_fails_the_tasks_that_may_have_run() {
    let (world, mut backup) = (two(), Vec::new());
    let tasks = [(); 2].map(|()| world.queue("db/0", "backup"));
    world.claim("db/0", "task backup");
    world.view().write_image(&mut backup).unwrap();
    world.state.restore_backup(backup.as_slice()).unwrap();
    assert_eq!(
        tasks.map(|it| world.task(it).state()),
        [TaskState::Failed; 2]
    );
    assert_eq!(world.settle(), [""; 0]);
}

#[test]
fn only_a_parallel_task_runs_without_the_machines_lock() {
    let world = two();
    world.queue("db/0", "backup");
    let holder = world.claim("db/0", "task backup");
    world.queue("db/1", "look");
    world.queue("db/1", "backup");
    assert_eq!(world.run("db/1"), ["task look"]);
    world.succeed(&holder);
    world.queue("db/0", "look");
    world.claim("db/0", "task look");
    assert_eq!(world.run("db/1"), ["task backup"]);
}

#[test]
fn a_removed_units_tasks_are_cancelled_and_their_records_stay() {
    let world = two();
    let tasks = [(); 2].map(|()| world.queue("db/0", "backup"));
    world.claim("db/0", "task backup");
    world.ok(|tx| tx.force_unit(&id("db/0")));
    assert_eq!(
        tasks.map(|it| world.task(it).state()),
        [TaskState::Cancelled; 2]
    );
    assert_eq!(world.view().tasks_of(&id("db/0")).count(), 2);
    assert_eq!(world.view().check_invariants(), Ok(()));
}

#[test]
fn finished_tasks_log_lines_and_pending_tasks_are_limited() {
    let world = built_from(State::builder().keep_tasks(2));
    let tasks = [(); 3].map(|()| world.queue("db/0", "backup"));
    let mut hook = world.enter("db/0", "task backup");
    (0..1001).for_each(|n| _ = hook.call(&format!("action-log {n}")));
    assert_eq!(world.view().task_log(&tasks[0]).next().unwrap().text(), "1");
    hook.succeed();
    world.settle();
    assert!(
        world
            .view()
            .tasks()
            .map(|it| *it.id())
            .eq(tasks[1..].to_vec())
    );
    assert_eq!(world.view().task_log(&tasks[0]).count(), 0);
    world.ok(|tx| tx.forget_task(&tasks[1]));
    assert_eq!(world.view().tasks().count(), 1);

    let mut queue = (0..).map(|_| {
        world
            .state
            .transact(|tx| tx.queue_task(&id("db/0"), "look", &Value::Null))
    });
    assert_eq!(
        queue.position(|it| matches!(it, Err(Error::Task(TaskError::TooMany { .. })))),
        Some(1000)
    );
}

#[test]
fn a_stream_of_tasks_starves_no_other_hook() {
    let world = two();
    world.ok(|tx| tx.destroy_unit(&id("db/0")));
    (0..40).for_each(|_| _ = world.queue("db/0", "backup"));
    assert_eq!(
        world.run("db/0").iter().position(|it| it == "stop"),
        Some(17)
    );
}

#[test]
fn parameters_results_and_messages_are_in_no_event() {
    let world = two();
    let mut all = world.state.watch_all();
    let task = world.ok(|tx| tx.queue_task(&id("db/0"), "backup", &json!({"to": "swordfish"})));
    let mut one = world.state.watch_task(&task);
    let mut hook = world.enter("db/0", "task backup");
    for line in [
        "action-set key=swordfish",
        "action-log swordfish",
        "action-fail swordfish",
    ] {
        hook.call(line);
    }
    let shown = format!("{:?}", hook.context);
    hook.succeed();
    let (view, heard) = (world.view(), overheard(&mut one));
    assert!(heard.contains("failed"));
    let shown = format!(
        "{shown} {heard} {} {:?} {:?}",
        overheard(&mut all),
        world.task(task),
        view.task_log(&task).next()
    );
    assert!(!shown.contains("swordfish"), "{shown}");
}
