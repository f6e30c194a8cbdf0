//! An object that a nested stack is to adopt is held from the moment that the request is accepted.

use orchstate::{Phase, StackId, StackSpec};
use serde_json::{Value, json};

use crate::nested::child;
use crate::world::{World, out_of, spec};

/// Once `slow` is done, `C` adopts the id that `source` gives.
fn adopting(source: Value) -> StackSpec {
    let owner = json!({"type": "c.yaml", "depends_on": "slow", "p": out_of("source")});
    let constant =
        json!({"heat_template_version": "2021-04-16", "outputs": {"out": {"value": "A-1"}}});
    (spec(json!({"slow": {}, "source": source, "C": owner})))
        .file("c.yaml", adopter())
        .file("constant.yaml", constant.to_string())
}

fn start_borrower(world: &World, request: StackSpec) -> StackId {
    (world
        .state
        .transact(|tx| tx.create_stack("borrower", request)))
    .unwrap()
}

#[test]
fn an_id_from_a_stored_attribute_retains_its_object_though_the_request_fails_before_its_owner() {
    let source = json!({"v": "A-1"});
    // The attribute is stored before the request, or by it.
    for before in [json!({"A": {}, "source": source}), json!({"A": {}})] {
        let mut world = World::created(spec(before));
        world
            .update(adopting(source.clone()))
            .run_failing("create slow-1");
        world.delete().run();
        assert_eq!(
            (world.phase(), world.alive()),
            (Phase::DELETE_COMPLETE, vec!["A-1"])
        );
    }
}

#[test]
fn an_id_from_a_new_group_of_values_holds_its_object() {
    let value = json!({"type": "OS::Heat::Value", "properties": {"value": "A-1"}});
    let owner = json!({"type": "c.yaml", "depends_on": "slow", "p": {"get_attr": ["G", "resource.0.value"]}});
    let request = spec(json!({"slow": {}, "G": super::group_of(1, value, json!({})), "C": owner}));
    let mut world = World::created(spec(json!({"A": {}})));
    start_borrower(&world, request.file("c.yaml", adopter()));
    assert_eq!(world.delete().phase(), Phase::DELETE_FAILED);
}

fn adopter() -> String {
    child(json!({"A": {"external_id": {"get_param": "p"}}}))
}

#[test]
fn an_id_from_a_constant_output_holds_another_stacks_object_until_the_adopter_goes() {
    let mut world = World::created(spec(json!({"A": {}})));
    let other = start_borrower(&world, adopting(json!({"type": "constant.yaml"})));
    assert_eq!(world.delete().phase(), Phase::DELETE_FAILED);
    assert!(world.reason().contains("borrower"), "{}", world.reason());

    (world.state.transact(|tx| tx.delete_stack(&other))).unwrap();
    assert_eq!(world.delete().run(), ["delete A-1"]);
}

#[test]
fn an_adoption_that_turns_out_to_be_switched_off_holds_nothing() {
    let is_wanted = json!({"equals": [{"get_param": "p"}, "yes"]});
    let maybe =
        spec(json!({"source": {"v": "no"}, "C": {"type": "c.yaml", "p": out_of("source")}}));
    let maybe = maybe.file(
        "c.yaml",
        child(json!({"A": {}, "X": {"external_id": "A-1", "condition": is_wanted}})),
    );

    let mut world = World::created(spec(json!({"A": {}})));
    world.update(maybe.clone()).run();
    assert_eq!(world.alive(), ["C/A-1", "source-1"]);

    let mut world = World::created(spec(json!({"A": {}})));
    world.update(maybe.clone()).run_failing("create source-1");
    world.update(maybe.clone()).run();
    assert_eq!(world.alive(), ["C/A-1", "source-2"]);

    let mut world = World::created(spec(json!({"A": {}})));
    start_borrower(&world, maybe);
    world.run();
    assert_eq!(world.delete().run(), ["delete A-1"]);
}

#[test]
fn a_request_fails_if_another_stack_is_deleting_what_it_is_to_adopt() {
    let adopter = json!({"A": {"external_id": "A-1"}});
    let later = spec(json!({"slow": {}, "C": {"type": "c.yaml", "depends_on": "slow"}}));
    for request in [spec(adopter.clone()), later.file("c.yaml", child(adopter))] {
        let mut world = World::created(spec(json!({"A": {}})));
        world.delete().claim(1);
        let other = start_borrower(&world, request);
        world.run();
        let other = world.state.snapshot().stack(&other).unwrap();
        assert_eq!(other.state(), Phase::CREATE_FAILED);
        let reason = other.reason();
        assert!(
            reason.ends_with(r#"stack "test" is deleting its object"#),
            "{reason}"
        );
    }
}

#[test]
fn an_attribute_that_the_request_is_to_change_does_not_rule_an_adoption_out() {
    let is_wanted = json!({"equals": [{"get_param": "p"}, "yes"]});
    let file = child(json!({"A": {}, "X": {"external_id": "A-1", "condition": is_wanted}}));
    let owner = json!({"type": "c.yaml", "p": out_of("source")});
    let maybe = |v: &str| spec(json!({"source": {"v": v}, "C": owner})).file("c.yaml", &file);
    let mut world = World::created(spec(json!({"A": {}})));
    let other = start_borrower(&world, maybe("no"));
    world.run();
    (world
        .state
        .transact(|tx| tx.update_stack(&other, maybe("yes"))))
    .unwrap();
    assert_eq!(world.delete().phase(), Phase::DELETE_FAILED);
}

#[test]
fn an_object_stays_held_once_the_attribute_that_named_it_is_lost() {
    let mut world = World::created(spec(json!({"A": {}, "source": {"v": "A-1"}})));
    world.update(adopting(json!({"v": "A-1", "w": 1})));
    world.answer("update source-1", orchstate::Outcome::delete_first());
    world.run_failing("create source-2").delete().run();
    assert_eq!(world.alive(), ["A-1"]);
}

#[test]
fn an_object_that_may_be_adopted_stays_held_whatever_policy_its_old_name_has() {
    let source = json!({"v": "N/A-1"});
    let app = |is_on: bool| {
        let old = json!({"type": "n.yaml", "p": out_of("source"), "condition": is_on});
        let new = json!({"type": "c.yaml", "depends_on": "slow", "p": out_of("source"), "condition": !is_on});
        spec(json!({"source": source, "N": old, "C": new, "slow": {"condition": !is_on}}))
            .file("n.yaml", child(json!({"A": {"deletion_policy": "Delete"}})))
            .file("c.yaml", adopter())
    };
    let mut world = World::created(app(true));
    world.update(app(false)).run_failing("create slow-1");
    world.delete().run();
    assert_eq!(world.alive(), ["N/A-1"]);
}

#[test]
fn an_object_that_may_be_adopted_is_not_deleted_first() {
    let source = json!({"v": "A-1"});
    let owner = json!({"type": "c.yaml", "depends_on": "A", "p": out_of("source")});
    let request = spec(json!({"A": {"fixed": 2}, "source": source, "C": owner}));
    let mut world = World::created(spec(json!({"A": {"fixed": 1}, "source": source})));
    world.update(request.file("c.yaml", adopter()));
    world.answer("update A-1", orchstate::Outcome::delete_first());
    world.run();
    assert_eq!(
        (world.phase(), world.alive()),
        (Phase::UPDATE_FAILED, vec!["A-1", "source-1"])
    );
}
