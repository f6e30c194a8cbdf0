//! Actions that go to a worker in another process, and outcomes that come back.

use std::time::Duration;

use orchstate::{Action, ActionId, Outcome, Phase, Progress, ResourceFilter, StackSpec};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::world::{World, out_of, spec};

/// Serde buffers a tagged enum's fields, which not every type survives.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type")]
enum Message {
    Do { action: Box<Action> },
    Done { id: ActionId, outcome: Outcome },
}

fn sent<T: Serialize + DeserializeOwned + PartialEq + std::fmt::Debug>(value: &T) -> T {
    let packed: T = rmp_serde::from_slice(&rmp_serde::to_vec_named(value).unwrap()).unwrap();
    assert_eq!(packed, *value);
    serde_json::from_str(&serde_json::to_string(value).unwrap()).unwrap()
}

fn read(sent: &Value) -> Result<Outcome, String> {
    Outcome::deserialize(sent).map_err(|error| error.to_string())
}

#[test]
fn a_stack_converges_through_messages() {
    let mut world = World::creating(spec(json!({"A": {}, "B": {"link": out_of("A")}})));
    for link in [None, Some(&json!("secret"))] {
        let action = world.claim(1).remove(0);
        let Message::Do { action } = sent(&Message::Do {
            action: action.into(),
        }) else {
            panic!("another message came");
        };
        assert_eq!(action.properties().get("link"), link);
        let read = action.attributes_read().names();
        let outcome = Outcome::created(action.name()).attributes(read.map(|name| (name, "secret")));
        let id = *action.id();
        let Message::Done { id, outcome } = sent(&Message::Done { id, outcome }) else {
            panic!("another message came");
        };
        world.state.transact(|tx| tx.report(&id, outcome)).unwrap();
    }
    assert_eq!(world.phase(), Phase::CREATE_COMPLETE);
}

#[test]
fn every_outcome_has_one_spelling_and_survives_the_trip() {
    for (outcome, result) in [
        (Outcome::created(""), json!("created")),
        (Outcome::updated(), json!("updated")),
        (Outcome::deleted(), json!("deleted")),
        (Outcome::checked(), json!("checked")),
        (Outcome::needs_replacement(), json!("needs-replacement")),
        (Outcome::failed("no quota"), json!({"failed": "no quota"})),
    ] {
        assert_eq!(read(&json!({"result": result})), Ok(outcome.clone()));
        let empty_id = json!({"result": result, "physical_id": ""});
        assert_eq!(read(&empty_id), Ok(outcome.clone()));

        let attributes = json!({"none": null, "odd": {"<<": {"a": [1, 0.5]}}});
        let whole = outcome
            .attributes(attributes.as_object().unwrap().clone())
            .physical_id("x");
        let spelt = json!({"result": result, "physical_id": "x", "attributes": attributes});
        assert_eq!(json!(whole), spelt);
        assert_eq!(sent(&whole), whole);
    }
}

#[test]
fn a_missing_result_or_a_misspelt_field_is_refused() {
    assert_eq!(read(&json!({})), Err("missing field `result`".into()));
    let misspelt = read(&json!({"result": "created", "physicalId": "vm-1"}));
    assert!(misspelt.unwrap_err().contains("unknown field `physicalId`"));
}

#[test]
fn an_attribute_that_is_too_deep_is_refused_in_both_directions() {
    let nested = |depth| (0..depth).fold(Value::Null, |inner, _| Value::Array(vec![inner]));
    let outcome = |depth| Outcome::updated().attribute("a", nested(depth));
    let spelt = |depth| json!({"result": "updated", "attributes": {"a": nested(depth)}});
    assert_eq!(read(&json!(outcome(200))), Ok(outcome(200)));

    let refusal = "a value is nested more than 200 deep";
    assert_eq!(read(&spelt(201)), Err(refusal.into()));
    for depth in [201, 100_000] {
        let error = serde_json::to_string(&outcome(depth)).unwrap_err();
        assert_eq!(error.to_string(), refusal);
    }
}

#[test]
fn a_request_and_all_that_is_read_of_its_stack_cross_a_process_boundary() {
    let resources = json!({"A": {}, "B": {"link": out_of("A")}});
    let request = spec(resources)
        .rollback(true)
        .timeout(Duration::from_secs(9));
    let with_value = request.clone().parameter("p", json!({"<<": [1.5]}));
    assert_eq!(sent(&with_value), with_value);
    let graph = request.graph().unwrap();
    assert_eq!(sent(&graph), graph);

    let world = World::created(sent(&request));
    let filter = ResourceFilter::new()
        .name("A")
        .progress(Progress::Complete)
        .newest();
    let snapshot = world.state.snapshot();
    let listing = snapshot
        .find_resources(&world.stack, &sent(&filter))
        .unwrap();
    assert!(sent(&listing) == listing && listing[0].required_by().eq(["B"]));
    let preview = snapshot.preview_delete(&world.stack).unwrap();
    assert_eq!(sent(&preview), preview);
}

#[test]
fn a_request_with_a_misspelt_field_is_refused() {
    let template = json!({"heat_template_version": "wallaby"});
    assert!(StackSpec::deserialize(json!({"template": template})).is_ok());
    assert!(StackSpec::deserialize(json!({"template": template, "roll_back": true})).is_err());
}

#[test]
fn floats_go_through_json_unchanged_in_both_directions() {
    let mut random = fastrand::Rng::with_seed(1);
    let floats = (0..1000)
        .map(|_| f64::from_bits(random.u64(..)))
        .filter(|float| float.is_finite());
    let floats = json!(Vec::from_iter(floats));
    let mut world = World::creating(spec(json!({"A": {"v": floats}})));
    let action = world.claim(1).remove(0);
    assert_eq!(sent(&action).properties()["v"], floats);
    let (id, outcome) = (*action.id(), Outcome::created("a").attribute("out", floats));
    let message = Message::Done { id, outcome };
    assert_eq!(sent(&message), message);
}

#[test]
fn a_record_keeps_its_policy_in_a_format_without_field_names() {
    let world = World::created(spec(json!({"A": {"deletion_policy": "Retain"}})));
    let record =
        orchstate::Resource::clone(&world.state.snapshot().resource(&world.stack, "A").unwrap());
    let packed = rmp_serde::to_vec(&record).unwrap();
    assert_eq!(
        rmp_serde::from_slice::<orchstate::Resource>(&packed).unwrap(),
        record
    );
}
