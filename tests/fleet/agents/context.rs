//! A hook's context, and the command lines of its tools.

use orchstate::fleet::{Charm, Format, OptionSpec, OptionType, Tool, ToolError};
use orchstate::{ApplicationSpec, Error, FleetError, Timestamp, WorkloadStatus};
use serde_json::json;

use crate::world::*;

#[test]
fn a_joining_unit_is_a_member_and_a_departing_one_is_not() {
    let (world, relation) = World::with_web_and_db();
    world.add_unit("db");
    world.run("db/1");
    let mut joined = world.enter("web/0", "joined db/1");
    assert_eq!(joined.call("relation-list"), json!(["db/0", "db/1"]));
    joined.succeed();
    world.settle();

    world.ok(|tx| tx.destroy_unit(&id("db/0")));
    let mut departed = world.enter("web/0", "departed db/0");
    assert_eq!(departed.call("relation-list -r client:0"), json!(["db/1"]));
    assert_eq!(departed.variable("JUJU_DEPARTING_UNIT"), "db/0");
    assert_eq!(departed.call("relation-get - db/0"), json!({}));
    departed.succeed();

    world.ok(|tx| tx.destroy_relation(&relation));
    world.step("web/0", "departed db/1");
    let mut broken = world.enter("web/0", "broken db");
    assert_eq!(broken.call("relation-ids client"), json!([]));
    assert_eq!(broken.call("relation-list --app"), "db");
}

#[test]
fn the_environment_names_the_hook_its_endpoint_and_the_model() {
    let (world, relation) = World::with_web_and_db();
    world.publish("db/0", relation, "new");
    let mut hook = world.enter("web/0", "changed db/0");
    for (name, value) in [
        ("JUJU_DISPATCH_PATH", "hooks/client-relation-changed"),
        ("JUJU_RELATION_ID", "client:0"),
        ("JUJU_REMOTE_APP", "db"),
        ("JUJU_REMOTE_UNIT", "db/0"),
        ("JUJU_UNIT_NAME", "web/0"),
        ("JUJU_MACHINE_ID", "1"),
    ] {
        assert_eq!(hook.variable(name), value);
    }
    assert_eq!(hook.call("relation-get key"), "new");
    let model = world.ok(|tx| tx.model_id());
    assert_eq!(hook.variable("JUJU_MODEL_UUID"), model);
    assert_eq!(hook.call("relation-model-get"), json!({"uuid": model}));
    assert_ne!(
        orchstate::State::new().transact(|tx| tx.model_id()),
        Ok(model)
    );
}

#[test]
fn a_hook_reads_its_own_writes_and_all_of_them_commit_at_once() {
    let (world, relation) = World::with_web_and_db();
    world.lead("db/0");
    let mut hook = world.enter("db/0", "leader-elected");
    let before = world.view().revision();
    for line in [
        "relation-set -r 0 a=1 b=2",
        r#"relation-set -r 0 --file {"b":null}"#,
        "relation-set -r 0 --app c=3",
        "leader-set d=4",
        "open-port 80",
        "application-version-set -- 16.4",
        "secret-add --label own password=swordfish",
    ] {
        hook.call(line);
    }
    assert_eq!(hook.call("relation-get -r 0 - db/0"), json!({"a": "1"}));
    assert_eq!(hook.call("relation-get -r 0 --app - db"), json!({"c": "3"}));
    assert_eq!(hook.call("leader-get d"), "4");
    assert_eq!(hook.call("opened-ports"), json!(["80/tcp"]));
    assert_eq!(
        hook.call("secret-get --label own"),
        json!({"password": "swordfish"})
    );
    assert_eq!(world.view().revision(), before);

    hook.succeed();
    let (view, db) = (world.view(), id("db/0"));
    assert_eq!(view.revision().get(), before.get() + 1);
    assert_eq!(
        view.unit_settings(&id("web/0"), &relation, &db)
            .unwrap()
            .get("a"),
        Some("1")
    );
    assert_eq!(view.leader_settings(&id("db")).unwrap().get("d"), Some("4"));
    let unit = view.unit(&db).unwrap();
    assert_eq!(
        (
            unit.workload_version(),
            unit.ports().len(),
            view.secrets().count()
        ),
        ("16.4", 1, 1)
    );
}

#[test]
fn a_failed_hook_commits_nothing_but_its_status() {
    let (world, _) = World::with_web_and_db();
    world.lead("db/0");
    let mut hook = world.enter("db/0", "leader-elected");
    for line in [
        "relation-set -r 0 a=1",
        "leader-set d=4",
        "open-port 80",
        "application-version-set 1",
        "secret-add key=x",
        "status-set blocked -- no disk",
    ] {
        hook.call(line);
    }
    let failed = hook.fail();
    world.ok(|tx| tx.skip_hook(failed.id()));
    assert_eq!(world.settle(), [""; 0]);
    let (view, unit) = (world.view(), world.view().unit(&id("db/0")).unwrap());
    assert_eq!(
        (
            unit.workload_version(),
            unit.ports().len(),
            view.secrets().count()
        ),
        ("", 0, 0)
    );
    assert!(view.leader_settings(&id("db")).unwrap().is_empty());
    let status = unit.workload_status();
    assert_eq!(
        (status.value(), status.message()),
        (WorkloadStatus::Blocked, "no disk")
    );
}

#[test]
fn what_is_forbidden_is_refused_at_the_call() {
    let (world, _) = World::with_web_and_db();
    let mut hook = world.prod("db/0");
    assert_eq!(hook.call("is-leader"), false);
    for (line, cause) in [
        ("relation-set -r 0 --app a=1", "not the leader"),
        ("relation-get -r 0 --app - db", "not the leader"),
        ("leader-set a=1", "not the leader"),
        ("status-set --application=True active", "not the leader"),
        ("status-get --application=true", "not the leader"),
        ("secret-add key=x", "not the leader"),
        ("relation-set -r 7 a=1", "relation not found"),
        ("relation-set -r 0 =1", "empty settings key"),
        ("relation-list", "not a relation hook"),
        ("status-set error", "only an agent's status"),
        ("action-get", "another kind of hook"),
        ("relation-get -r 0 key", "it needs a unit"),
    ] {
        let refusal = hook.refuse(line);
        assert!(refusal.contains(cause), "{line}: {refusal}");
    }
    hook.succeed();
    assert_eq!(world.settle(), [""; 0]);
}

#[test]
fn a_context_serves_nothing_once_its_hook_has_ended() {
    let (world, _) = World::with_web_and_db();
    let mut hook = world.prod("db/0");
    world.ok(|tx| tx.release_hooks());
    assert!(matches!(
        hook.try_call("is-leader"),
        Err(Error::Fleet(FleetError::HookNotInFlight { .. }))
    ));
}

#[test]
fn options_and_the_goal_state_are_served() {
    let (world, _) = World::with_web_and_db();
    world.add_unit("db");
    let goal = world.call("web/0", "goal-state");
    let names =
        |goals: &serde_json::Value| Vec::from_iter(goals.as_object().unwrap().keys().cloned());
    assert_eq!(names(&goal["units"]), ["web/0"]);
    assert_eq!(names(&goal["relations"]["client"]), ["db", "db/0", "db/1"]);
    assert_eq!(goal["relations"]["client"]["db/1"]["status"], "waiting");

    let charm =
        Charm::new("wiki").option("port", OptionSpec::new(OptionType::Int).with_default(80));
    world.deploy(ApplicationSpec::new("wiki").charm(charm), 1);
    let mut install = world.enter("wiki/0", "install");
    assert_eq!(install.call("config-get --all"), json!({"port": 80}));
    assert_eq!(install.call("config-get gone"), json!(null));
}

#[test]
fn a_reply_prints_for_a_shell_or_as_json() {
    let (world, _) = World::with_web_and_db();
    let hook = world.prod("db/0");
    let printed = |name, words: &[&str]| {
        let (tool, format) =
            Tool::parse(name, words.to_vec(), world.now(), |_| Err("no files")).unwrap();
        let reply = world.ok(|tx| tx.use_tool(&mut hook.context.clone(), tool));
        (reply.printed(format), reply.printed(Format::Json))
    };
    assert_eq!(
        printed("is-leader", &[]),
        ("False\n".into(), "false\n".into())
    );
    assert!(printed("relation-set", &["--help"]).0.contains("--file"));
    assert_eq!(printed("status-get", &[]).0, "unknown\n");
    assert!(
        printed("status-get", &["--include-data"])
            .0
            .contains("status: \"unknown\"\n")
    );
    assert_eq!(printed("relation-ids", &["server"]).0, "server:0\n");
    assert_eq!(
        printed("leader-get", &["gone"]),
        (String::new(), "null\n".into())
    );
    assert_eq!(
        printed("relation-list", &["-r", "0", "--format", "json"]).0,
        "[\"web/0\"]\n"
    );
}

#[test]
fn a_wrong_command_line_is_refused_without_quoting_it() {
    let parse = |name, words: &[&str]| {
        Tool::parse(name, words.to_vec(), Timestamp::UNIX_EPOCH, |_| Err("gone"))
    };
    assert!(matches!(
        parse("storage-list", &[]),
        Err(ToolError::Unknown { .. })
    ));
    for (name, words) in [
        ("secret-add", &["swordfish"][..]),
        ("secret-add", &["--swordfish"]),
        ("secret-add", &["key#file=swordfish"]),
        ("secret-get", &["swordfish"]),
        ("secret-set", &["--rotate", "swordfish"]),
        ("relation-set", &["-r"]),
        ("relation-set", &["-x=swordfish"]),
        (
            "secret-add",
            &["--expire", "18446744073709551615s 1000ms", "key=x"],
        ),
        ("secret-add", &["--expire", "1e300h", "key=x"]),
        ("is-leader", &["swordfish"]),
        ("open-port", &["0"]),
        ("open-port", &["90-80"]),
    ] {
        let refusal = parse(name, words).unwrap_err();
        assert!(matches!(refusal, ToolError::Usage { .. }), "{refusal}");
        assert!(!format!("{refusal} {refusal:?}").contains("swordfish"));
    }
    assert_eq!(
        parse("relation-set", &["-r=db:3", "a=1"]),
        parse("relation-set", &["--relation", "3", "a=1"])
    );
    let (tool, _) = parse("leader-set", &["key=swordfish"]).unwrap();
    assert_eq!(format!("{tool:?}"), r#"Tool("leader-set", ..)"#);
}
