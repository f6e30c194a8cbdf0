//! Resources with an `external_id`.

use orchstate::{Effect, Phase, StackSpec};
use serde_json::json;

use crate::world::{NOTHING, World, id_of, out_of, spec};

fn reading(external_id: &str) -> StackSpec {
    spec(json!({"A": {"external_id": external_id}, "B": {"v": out_of("A")}}))
}

#[test]
fn an_external_object_is_never_created_updated_or_deleted() {
    let with = |v| spec(json!({"A": {"external_id": "theirs", "v": v}, "B": {"link": id_of("A")}}));
    let mut world = World::creating(with(1));
    assert_eq!(world.run(), ["create B-1"]);
    assert_eq!(world.listing(), ["A CHECK_COMPLETE", "B-1 CREATE_COMPLETE"]);
    assert_eq!(world.objects["B-1"].properties["link"], "theirs");
    assert_eq!(world.update(with(2)).run(), NOTHING);
    assert_eq!(world.delete().run(), ["delete B-1"]);
    assert_eq!(world.phase(), Phase::DELETE_COMPLETE);
}

#[test]
fn the_host_is_asked_for_its_attributes_once_they_are_read() {
    let mut world = World::created(spec(json!({"A": {"external_id": "theirs"}})));
    let check = world.update(reading("theirs")).claim(9).remove(0);
    assert_eq!(check.physical_id(), Some("theirs"));
    assert!(check.attributes_read().names().eq(["out"]));
    assert_eq!(world.run(), ["check A", "create B-1"]);
    assert_eq!(world.objects["B-1"].properties["v"], "found");
    assert_eq!(world.update(reading("theirs")).run(), NOTHING);
}

#[test]
fn an_id_whose_check_failed_can_be_corrected() {
    let mut world = World::creating(reading("mistyped"));
    assert_eq!(world.run_failing("check A").listing()[0], "A CHECK_FAILED");
    assert_eq!(
        world.update(reading("theirs")).run(),
        ["check A", "create B-1"]
    );
    let a = world.state.snapshot().resource(&world.stack, "A").unwrap();
    assert_eq!(
        (a.physical_id(), a.state()),
        (Some("theirs"), Phase::CHECK_COMPLETE)
    );
}

#[test]
fn adding_removing_or_changing_the_id_fails_the_stack_and_touches_nothing() {
    let with = |id: Option<&str>| spec(json!({"A": {"external_id": id}}));
    for (old, new) in [(None, Some("x")), (Some("x"), None), (Some("x"), Some("y"))] {
        let mut world = World::created(with(old));
        let before = world.listing();
        assert_eq!(world.update(with(new)).run(), NOTHING);
        assert_eq!(
            (world.phase(), world.listing()),
            (Phase::UPDATE_FAILED, before)
        );
        assert!(world.reason().contains(r#""A": its external_id cannot be"#));
        assert_eq!(world.update(with(old)).phase(), Phase::UPDATE_COMPLETE);
    }
}

#[test]
fn adopting_what_a_failed_create_left_behind_does_not_delete_it() {
    let mut world = World::creating(spec(json!({"A": {}})));
    world.claim(1);
    world.fail(0, true);
    let adopting = || spec(json!({"A": {"external_id": "A-1"}}));
    assert_eq!(world.update(adopting()).run(), NOTHING);
    assert_eq!(world.listing(), ["A CHECK_COMPLETE"]);
    assert_eq!(world.delete().run(), NOTHING);
    assert_eq!(world.alive(), ["A-1"]);
}

#[test]
fn an_object_that_is_adopted_under_another_name_is_not_deleted() {
    let adopting = |kind| spec(json!({"B": {"type": kind, "external_id": "A-1"}}));
    for (kind, effect, done) in [
        ("Thing", Effect::Retain, &[][..]),
        ("Other", Effect::Delete, &["delete A-1"]),
    ] {
        let mut world = World::created(spec(json!({"A": {}})));
        let snapshot = world.state.snapshot();
        let preview = snapshot.preview_update(&world.stack, &adopting(kind));
        assert_eq!(preview.unwrap().entries()[0].effect(), effect);
        assert_eq!(world.update(adopting(kind)).run(), done);
        assert_eq!(world.listing(), ["B CHECK_COMPLETE"]);
    }
}
