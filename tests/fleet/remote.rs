//! What a unit's agent in another process sends back.

use orchstate::{HookId, HookOutcome, InstanceStatus, MachineStatus, Role};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::world::*;

/// Serde buffers a tagged enum's fields, which not every type survives.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type")]
enum Message {
    Done { id: HookId, outcome: HookOutcome },
}

#[test]
fn an_outcome_that_came_in_a_message_writes_its_settings() {
    let (world, relation) = World::with_web_and_db();
    let (db, web) = (id("db/0"), id("web/0"));
    world.publish("db/0", relation, "old");
    world.lead("db/0");
    let hook = world.claim("db/0", "leader-elected");
    let outcome = HookOutcome::succeeded()
        .unit_settings(&relation, [("key", ""), ("port", "5432")])
        .application_settings(&relation, [("name", "wiki")]);
    let message = Message::Done {
        id: hook.id().clone(),
        outcome,
    };
    let packed = rmp_serde::to_vec_named(&message).unwrap();
    assert_eq!(rmp_serde::from_slice::<Message>(&packed).unwrap(), message);

    let spelt = json!({
        "result": "succeeded",
        "unit_settings": {"0": {"key": "", "port": "5432"}},
        "application_settings": {"0": {"name": "wiki"}},
    });
    assert_eq!(json!(message)["outcome"], spelt);
    let Message::Done { id, outcome } = serde_json::from_str(&json!(message).to_string()).unwrap();
    world.ok(|tx| tx.report_hook(&id, outcome));

    let view = world.view();
    let own = view.unit_settings(&web, &relation, &db).unwrap();
    assert!(own.iter().eq([("port", "5432")]));
    let shared = view.application_settings(&web, &relation, db.application());
    assert!(shared.unwrap().iter().eq([("name", "wiki")]));
}

#[test]
fn a_failure_takes_any_error_and_keeps_its_reason() {
    let outcome = HookOutcome::failed(std::io::Error::other("disk full"));
    let spelt = json!({"result": {"failed": "disk full"}});
    assert_eq!(HookOutcome::deserialize(&spelt).unwrap(), outcome);
    assert_eq!(json!(outcome)["result"], spelt["result"]);
}

#[test]
fn a_malformed_outcome_is_refused() {
    for (sent, cause) in [
        (json!({}), "missing field `result`"),
        (
            json!({"result": "succeeded", "settings": {}}),
            "unknown field `settings`",
        ),
        (
            json!({"result": "succeeded", "unit_settings": {"db": {}}}),
            r#"relation id "db""#,
        ),
    ] {
        let error = HookOutcome::deserialize(&sent).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn statuses_and_roles_parse_as_they_print() {
    let status = InstanceStatus::ProvisioningError;
    assert_eq!(status.to_string().parse(), Ok(status));
    assert_eq!("peer".parse(), Ok(Role::Peer));
    assert_eq!(
        "up".parse::<MachineStatus>().unwrap_err().to_string(),
        r#"cannot read the machine status "up": expected one of "pending" "started" "stopped" "error" "down""#
    );
}

#[test]
fn specs_plans_and_blockers_cross_a_process_boundary() {
    use orchstate::{ApplicationSpec, Endpoint, Job, MachineSpec, State};

    fn sent<T: Serialize + serde::de::DeserializeOwned>(value: &T) -> T {
        serde_json::from_str(&serde_json::to_string(value).unwrap()).unwrap()
    }

    let plain = MachineSpec::deserialize(json!({"base": "ubuntu"})).unwrap();
    assert_eq!(plain, MachineSpec::new("ubuntu"));
    let container = plain
        .clone()
        .jobs([Job::ManageModel])
        .inside(&id("0"), "lxd");
    assert_eq!(sent(&container), container);

    let endpoint = json!({"name": "db", "role": "provider", "interface": "sql"});
    let read = ApplicationSpec::deserialize(json!({"name": "pg", "endpoints": [endpoint]}));
    let misspelt = json!({"name": "db", "role": "provider", "interface": "sql", "limt": 1});
    assert!(Endpoint::deserialize(misspelt).is_err());
    let spec = ApplicationSpec::new("pg").endpoint(Endpoint::provider("db", "sql"));
    assert_eq!(read.unwrap(), spec);
    let spec = spec
        .subordinate()
        .endpoint(Endpoint::requirer("a", "b").with_limit(1));
    assert_eq!(sent(&spec), spec);

    let state = State::new();
    let mut tx = state.begin().unwrap();
    let machine = tx.add_machine(plain).unwrap();
    tx.destroy_machine(&machine).unwrap();
    let (plan, blockers) = (tx.provisioner_plan([]), tx.blockers(&machine).unwrap());
    assert!(!plan.is_empty() && sent(&plan) == plan && sent(&blockers) == blockers);
}
