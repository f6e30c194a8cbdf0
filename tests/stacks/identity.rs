//! One object under several records, and ids that get into values by any way.

use orchstate::{ActionKind, Outcome, Phase, StackSpec, View};
use serde_json::json;

use crate::world::{NOTHING, World, id_of, out_of, spec};

#[test]
fn a_rename_that_is_answered_with_the_same_id_keeps_the_object() {
    let named = |name: &str| spec(json!({name: {}, "web": {"link": id_of(name)}}));
    let mut world = World::created(named("old"));
    world
        .update(named("new"))
        .answer("create new-1", Outcome::created("old-1"));
    assert_eq!(world.run(), NOTHING);
    assert_eq!(world.phase(), Phase::UPDATE_COMPLETE);
    assert_eq!(
        world.listing(),
        ["new-1 CREATE_COMPLETE", "web-1 CREATE_COMPLETE"]
    );
    world.delete().run();
    assert_eq!(world.alive(), NOTHING);
}

#[test]
fn the_same_id_under_another_type_is_another_object() {
    let mut world = World::created(spec(json!({"old": {}})));
    world.update(spec(json!({"new": {"type": "Other"}})));
    assert_eq!(
        world
            .answer("create new-1", Outcome::created("old-1"))
            .run(),
        ["delete old-1"]
    );
}

#[test]
fn a_rollback_of_a_rename_keeps_the_object_and_changes_it_back() {
    let mut world = World::created(spec(json!({"old": {"v": 1}})));
    world.update(spec(json!({"new": {"v": 2}, "web": {"depends_on": "new"}})).rollback(true));
    world
        .answer("create new-1", Outcome::created("old-1"))
        .run_failing("create web-1");
    assert_eq!(world.run(), ["update old-1", "delete web-1"]);
    assert_eq!(world.listing(), ["old-1 UPDATE_COMPLETE"]);
}

#[test]
fn an_object_of_two_names_is_deleted_once_and_only_when_both_are_gone() {
    let mut world = World::creating(spec(json!({"A": {}, "B": {}, "C": {}})));
    for action in world.claim(3) {
        world.report(&action, Outcome::created("shared"));
    }
    world.in_flight.clear();
    assert_eq!(world.update(spec(json!({"B": {}, "C": {}}))).run(), NOTHING);
    assert_eq!(world.delete().run().len(), 1);
}

#[test]
fn a_create_that_a_delete_of_its_object_overlapped_is_checked_and_made_again() {
    for delete_is_heard_first in [true, false] {
        let mut world = World::created(spec(json!({"old": {}})));
        world.update(spec(json!({}))).claim(1);
        let create = world.update(spec(json!({"new": {}}))).claim(1).remove(0);
        world.in_flight.pop();
        if delete_is_heard_first {
            world.succeed(0);
        }
        world.report(&create, Outcome::created("old-1"));
        assert!(
            world
                .run()
                .ends_with(&["check new-1".into(), "create new-2".into()])
        );
        assert_eq!(world.listing(), ["new-2 CREATE_COMPLETE"]);
    }
}

#[test]
fn a_retained_object_is_not_deleted_under_the_name_of_a_late_create() {
    for (old, new) in [("Retain", "Delete"), ("Delete", "Retain")] {
        let mut world = World::created(spec(json!({"old": {"deletion_policy": old}})));
        world
            .update(spec(json!({"new": {"deletion_policy": new}})))
            .claim(1);
        world
            .delete()
            .answer("create new-1", Outcome::created("old-1"));
        assert_eq!(world.run(), NOTHING);
        assert_eq!(
            (world.phase(), world.alive()),
            (Phase::DELETE_COMPLETE, vec!["old-1"])
        );
    }
}

fn relayed(fixed: u32) -> StackSpec {
    spec(
        json!({"role": {"fixed": fixed}, "relay": {"v": id_of("role")}, "f": {"link": out_of("relay")}}),
    )
}

#[test]
fn an_id_that_came_through_an_attribute_holds_its_object_back() {
    let mut world = World::created(relayed(1));
    world.update(relayed(2)).run_failing("update f-1");
    assert_eq!(world.required_by("role")[0], "f");
    assert_eq!(world.update(relayed(2)).run_holding("update f-1"), NOTHING);
    assert_eq!(world.run(), ["update f-1", "delete role-1"]);

    let mut world = World::created(relayed(1));
    world.update(relayed(2)).run_failing("update f-1");
    assert_eq!(world.delete().run_holding("delete f-1"), NOTHING);
    assert_eq!(world.run().len(), 4);
}

#[test]
fn an_id_that_is_written_out_keeps_its_object_for_as_long_as_it_is_there() {
    let holder = json!({"metadata": {"disks": [{"disk-1": "/dev/sda"}]}});
    let mut world = World::created(spec(json!({"disk": {}, "web": holder})));
    let without = spec(json!({"web": holder}));
    assert_eq!(
        world.foresee(|view, id| view.preview_update(id, &without)),
        [r#"keep disk: "web" holds its id"#, "keep web"],
    );
    assert_eq!(world.update(without).run(), NOTHING);
    assert_eq!(world.phase(), Phase::UPDATE_COMPLETE);
    assert_eq!(
        world.reason(),
        r#"an object of "disk" is kept, since "web" holds its id"#
    );
    assert_eq!(world.foresee(View::preview_delete).len(), 2);
    assert_eq!(
        world.update(spec(json!({"web": {}}))).run(),
        ["update web-1", "delete disk-1"]
    );
}

#[test]
fn a_small_number_that_happens_to_be_an_id_keeps_nothing_for_good() {
    let mut world = World::creating(spec(json!({"disk": {}, "web": {"v": 80}})));
    world.answer("create disk-1", Outcome::created("80"));
    assert_eq!(
        world.update(spec(json!({"web": {"v": 80}}))).run(),
        ["delete disk-1"]
    );
}

#[test]
fn ids_that_close_a_cycle_yield_to_what_the_template_says() {
    let resources =
        json!({"A": {"link": "C-1"}, "B": {"link": id_of("A")}, "C": {"link": id_of("B")}});
    let mut world = World::created(spec(resources));
    assert_eq!(
        world.delete().run(),
        ["delete C-1", "delete B-1", "delete A-1"]
    );

    let mut world = World::created(spec(json!({"A": {"link": "B-1"}, "B": {"link": "A-1"}})));
    assert_eq!(world.delete().claim(9).len(), 1);
    assert_eq!(world.run().len(), 2);
}

#[test]
fn the_ids_of_an_action_in_flight_count() {
    let mut world = World::created(spec(json!({"disk": {}, "web": {}})));
    let update = world
        .update(spec(json!({"disk": {}, "web": {"link": "disk-1"}})))
        .claim(1)
        .remove(0);
    assert_eq!(update.kind(), ActionKind::Update);
    assert_eq!(world.delete().run_holding("update web-1"), NOTHING);
    world.fail(0, true);
    assert_eq!(world.run(), ["delete web-1", "delete disk-1"]);
}

#[test]
fn a_late_answer_that_an_object_is_missing_does_not_lose_the_one_made_since() {
    let mut world = World::created(spec(json!({"old": {}})));
    let check = world.check().claim(1).remove(0);
    world.in_flight.clear();
    world
        .update(spec(json!({"new": {}})))
        .answer("create new-1", Outcome::created("old-1"));
    world.report(&check, Outcome::missing());
    assert_eq!(world.repair().run(), ["check new-1"]);
    assert_eq!(world.delete().run(), ["delete new-1"]);
}

#[test]
fn an_object_that_is_adopted_while_it_is_being_deleted_is_checked() {
    let mut world = World::created(spec(json!({"A": {}})));
    world.update(spec(json!({}))).claim(1);
    world.update(spec(
        json!({"theirs": {"external_id": "A-1"}, "web": {"link": id_of("theirs")}}),
    ));
    assert_eq!(world.run_holding("delete A-1"), NOTHING);
    world.answer("check theirs", Outcome::missing());
    assert_eq!(
        (world.phase(), world.alive()),
        (Phase::UPDATE_FAILED, vec![])
    );
}

#[test]
fn an_object_that_two_creates_wrote_at_once_gets_an_update() {
    for late_one_is_heard_first in [true, false] {
        let mut world = World::creating(spec(json!({"old": {"v": 1}})));
        world.claim(1);
        world.update(spec(json!({"new": {"v": 2}}))).claim(1);
        let mut creates = std::mem::take(&mut world.in_flight);
        creates.rotate_left((!late_one_is_heard_first).into());
        creates
            .iter()
            .for_each(|create| world.report(create, Outcome::created("shared")));
        for v in [1, 2] {
            let foreseen =
                world.foresee(|view, id| view.preview_update(id, &spec(json!({"new": {"v": v}}))));
            assert!(foreseen[0].starts_with("update new"), "{foreseen:?}");
        }
        assert_eq!(world.repair().claim(1)[0].kind(), ActionKind::Update);
    }
}

#[test]
fn a_long_list_of_ids_holds_each_back_and_is_stored_once_for_all_its_readers() {
    const COUNT: usize = 100;
    let with = |fixed| {
        let peers = (0..COUNT).map(|n| {
            (
                format!("peer{n}"),
                json!({"fixed": fixed * usize::from(n == 7)}),
            )
        });
        let readers = (0..COUNT).map(|n| (format!("reader{n}"), json!({"link": out_of("list")})));
        let list = json!({"v": Vec::from_iter((0..COUNT).map(|n| id_of(&format!("peer{n}"))))});
        spec(
            peers
                .chain(readers)
                .chain([("list".into(), list)])
                .collect(),
        )
    };
    let mut world = World::created(with(0));
    assert_eq!(world.rows("orchstate.uses"), 1 + COUNT);
    world.update(with(1)).run_failing("update reader9-1");
    assert_eq!(world.required_by("peer7")[0], "reader9");
    assert_eq!(
        world.delete().run_holding("delete reader9-1").len(),
        COUNT - 1
    );
    assert_eq!(world.run().len(), COUNT + 3);
    assert_eq!(
        world.tables_in_use(),
        ["counters", "stack_events", "stacks"]
    );
}
