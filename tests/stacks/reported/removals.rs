//! A removal list takes the member that it means, and no other.

use orchstate::{Outcome, Phase, StackSpec};
use serde_json::{Value, json};

use super::{group_of, removing, thing};
use crate::nested::child;
use crate::world::{NOTHING, World, spec, spec_with};

fn things(count: u32, more: Value) -> StackSpec {
    spec(json!({"G": group_of(count, thing(), more)}))
}

/// Three members whose ids are given.
fn with_ids(ids: [&str; 3]) -> World {
    let mut world = World::creating(things(3, json!({})));
    for (action, id) in world.claim(3).iter().zip(ids) {
        world.report(action, Outcome::created(id));
    }
    world.in_flight.clear();
    world
}

/// Checks that a request is refused or fails, and deletes nothing.
fn assert_stopped(world: &mut World, request: StackSpec) {
    if (world.request(|tx, id| tx.update_stack(id, request))).is_ok() {
        let done = world.run();
        assert!(
            done.iter().all(|action| !action.starts_with("delete")),
            "{done:?}"
        );
        assert_eq!(world.phase(), Phase::UPDATE_FAILED);
    }
}

#[test]
fn what_refs_map_gives_for_a_template_member_removes_that_member() {
    let templates = |count: u32, more| {
        let outputs = json!({"outputs": {"refs": {"value": {"get_attr": ["G", "refs_map"]}}}});
        spec_with(
            outputs,
            json!({"G": group_of(count, json!({"type": "c.yaml"}), more)}),
        )
        .file("c.yaml", child(json!({"A": {}})))
    };
    let mut world = World::created(templates(5, json!({})));
    let refs = world.state.snapshot().output(&world.stack, "refs").unwrap();
    world.update(templates(4, removing(json!([refs["0"]]))));
    assert_eq!(world.run(), ["delete G/0/A-1"]);
}

#[test]
fn an_id_that_is_a_small_number_removes_its_member() {
    for entry in [json!(47100), json!("47100")] {
        let mut world = with_ids(["47100", "47101", "47102"]);
        let actions = world.update(things(2, removing(json!([entry])))).claim(9);
        let ids = Vec::from_iter(actions.iter().map(|action| action.physical_id()));
        assert_eq!(ids, [Some("47100")]);
    }
}

#[test]
fn a_removed_member_stays_removed_after_a_cancelled_request_that_left_its_group_out() {
    let good = |count: u32, more| spec(json!({"G": group_of(count, thing(), more), "U": {}}));
    for keeps_list in [true, false] {
        let mut world = World::created(good(4, json!({})));
        let list = || removing(json!(["G/1-1"]));
        assert_eq!(world.update(good(3, list())).run(), ["delete G/1-1"]);
        let again = || good(3, if keeps_list { list() } else { json!({}) });
        assert_eq!(world.update(again()).run(), NOTHING);

        // The mistaken template is reached at once, and is cancelled before any delete is claimed.
        world.update(spec(json!({"U": {}}))).cancel();
        assert_eq!(world.update(again()).run(), NOTHING);
        assert_eq!(world.alive(), ["G/0-1", "G/2-1", "G/3-1", "U-1"]);
    }
}

#[test]
fn in_update_mode_an_id_that_stays_listed_keeps_its_member_removed() {
    let listing = |count, entries| {
        let mut more = removing(entries);
        more["removal_policies_mode"] = "update".into();
        things(count, more)
    };
    let mut world = World::created(listing(4, json!([])));
    assert_eq!(
        world.update(listing(3, json!(["G/1-1"]))).run(),
        ["delete G/1-1"]
    );
    assert_eq!(
        world.update(listing(2, json!(["G/1-1", "G/2-1"]))).run(),
        ["delete G/2-1"]
    );
}

#[test]
fn an_earlier_id_of_a_member_removes_that_member() {
    let fixed = |count: u32, fixed: u32, more| {
        let member = json!({"type": "Thing", "properties": {"fixed": fixed}});
        spec(json!({"G": group_of(count, member, more)}))
    };
    let mut world = World::created(fixed(3, 1, json!({})));
    world.update(fixed(3, 2, json!({}))).run();
    assert_eq!(
        world.update(fixed(2, 2, removing(json!(["G/0-1"])))).run(),
        ["delete G/0-2"]
    );
}

#[test]
fn an_entry_that_matches_no_member_stops_a_shrink() {
    let mut world = World::created(things(3, json!({})));
    assert_stopped(&mut world, things(2, removing(json!(["a-typo"]))));
}

#[test]
fn an_entry_that_is_one_members_name_and_anothers_id_stops_the_request() {
    let mut world = with_ids(["1", "vm-a", "vm-b"]);
    assert_stopped(&mut world, things(2, removing(json!(["1"]))));
}

#[test]
fn a_group_does_not_give_the_id_of_a_member_that_was_deleted_first() {
    let fixed = |fixed: u32| {
        let outputs = json!({"outputs": {"refs": {"value": {"get_attr": ["G", "refs"]}}}});
        let member = json!({"type": "Thing", "properties": {"fixed": fixed}});
        spec_with(outputs, json!({"G": group_of(1, member, json!({}))}))
    };
    let mut world = World::created(fixed(1));
    (world
        .update(fixed(2))
        .answer("update G/0-1", Outcome::delete_first()))
    .run_failing("create G/0-2");
    assert_eq!(world.alive(), NOTHING);
    let refs = world.state.snapshot().output(&world.stack, "refs");
    assert!(!format!("{refs:?}").contains("G/0-1"), "{refs:?}");
}

#[test]
fn a_removed_member_can_be_listed_by_its_id_in_the_place_of_its_name() {
    let only = |entry: &str| {
        let mut more = removing(json!([entry]));
        more["removal_policies_mode"] = "update".into();
        things(3, more)
    };
    let mut world = World::created(things(4, json!({})));
    assert_eq!(world.update(only("1")).run(), ["delete G/1-1"]);
    assert_eq!(world.update(only("G/1-1")).run(), NOTHING);
    assert_eq!(world.phase(), Phase::UPDATE_COMPLETE);
}

#[test]
fn an_entry_that_only_a_cancelled_request_has_listed_does_not_let_a_group_shrink() {
    let mut world = World::created(things(4, json!({})));
    world.update(things(5, removing(json!(["typo"])))).cancel();
    assert_stopped(&mut world, things(3, removing(json!(["typo"]))));
}

#[test]
fn a_retry_after_a_rollback_removes_the_members_that_its_list_meant() {
    let mut world = World::created(things(4, json!({})));
    world.update(things(2, removing(json!(["G/0-1", "G/1-1"]))));
    world.run_failing("delete G/1-1").roll_back().run();
    world.retry().run();
    assert_eq!(
        (world.phase(), world.alive()),
        (Phase::UPDATE_COMPLETE, vec!["G/2-1", "G/3-1"])
    );
}

#[test]
fn a_stale_entry_is_let_pass_while_refills_and_leftovers_outnumber_the_count() {
    let stale = || things(3, removing(json!([1, "long-gone"])));
    let mut world = World::created(things(3, json!({})));
    world.update(stale()).run_failing("create G/3-1");
    world.retry().run();
    assert_eq!(world.alive(), ["G/0-1", "G/2-1", "G/3-2"]);

    let mut world = World::created(things(3, json!({})));
    world
        .update(things(2, json!({})))
        .run_failing("delete G/2-1");
    world
        .update(things(2, removing(json!(["long-gone"]))))
        .run();
    assert_eq!(world.alive(), ["G/0-1", "G/1-1"]);
}

#[test]
fn a_shrink_that_was_not_reached_does_not_let_a_wrong_entry_pass() {
    let with = |count: u32, more| {
        spec(json!({"G": group_of(count, thing(), more), format!("X{count}"): {}}))
    };
    let mut world = World::created(with(4, json!({})));
    world.update(with(3, json!({}))).cancel();
    assert_stopped(&mut world, with(3, removing(json!(["typo"]))));
}

#[test]
fn a_retry_of_a_list_that_was_refused_does_nothing_either() {
    let with = |count: u32, mut more: Value| {
        more["depends_on"] = "A".into();
        spec(json!({"A": {"v": count}, "G": group_of(count, thing(), more)}))
    };
    let mut world = World::created(with(3, json!({})));
    assert_eq!(
        world.update(with(2, removing(json!(["typo"])))).run(),
        NOTHING
    );
    assert_eq!(
        (world.retry().run(), world.phase()),
        (vec![], Phase::UPDATE_FAILED)
    );
}

#[test]
fn a_group_inside_an_owner_that_is_replaced_takes_any_name() {
    let with = |count: u32, more| {
        let inside = child(json!({"A": {}, "G": group_of(count, thing(), more)}));
        spec(json!({"C": {"type": "c.yaml"}})).file("c.yaml", inside)
    };
    let mut world = World::created(with(3, json!({})));
    let owner = world.state.snapshot().resource(&world.stack, "C").unwrap();
    (world.request(|tx, _| tx.mark_for_replacement(owner.id(), true))).unwrap();
    world.update(with(2, removing(json!(["7"])))).run();
    assert_eq!(world.phase(), Phase::UPDATE_COMPLETE);
}

#[test]
fn a_group_shrinks_from_the_largest_count_that_it_has_had_since_its_last_complete_request() {
    let with = |count: u32, more| {
        spec(json!({"G": group_of(count, thing(), more), "X": {"depends_on": "G"}}))
    };
    for between in [with(3, json!({})), spec(json!({"X": {}}))] {
        let mut world = World::creating(with(4, json!({})));
        world
            .run_failing("create X-1")
            .update(between)
            .run_failing("create X-2");
        assert_stopped(&mut world, with(3, removing(json!(["typo"]))));
    }
}

#[test]
fn a_group_that_was_rolled_back_grows_from_the_count_that_it_went_back_to() {
    let mut world = World::created(things(2, json!({})));
    world
        .update(things(5, json!({})))
        .run_failing("create G/4-1");
    assert_stopped(&mut world, things(3, removing(json!(["long-gone"]))));
    world.roll_back().run();
    world.retry().run();
    assert_eq!(
        (world.phase(), world.alive().len()),
        (Phase::UPDATE_COMPLETE, 3)
    );
}

#[test]
fn an_entry_stays_bound_when_a_rollback_takes_its_new_group_away() {
    let mut world = World::created(spec(json!({"U": {}})));
    world.update(things(2, removing(json!(["1"]))));
    world.update(things(2, removing(json!(["1"]))));
    world.run_failing("delete U-1").roll_back().run();
    let done = world.update(things(2, removing(json!(["1"])))).run();
    assert_eq!(world.phase(), Phase::UPDATE_COMPLETE);
    assert!(done.iter().all(|it| !it.contains("G/1")), "{done:?}");
}

#[test]
fn an_entry_means_a_member_whose_delete_ends_before_its_group_is_opened() {
    let app = |v: u32, count: u32, more| {
        let mut group = group_of(count, thing(), more);
        group["depends_on"] = "U".into();
        spec(json!({"G": group, "U": {"v": v}}))
    };
    let without_first = |v| app(v, 1, removing(json!(["G/0-1"])));
    let mut world = World::created(app(1, 2, json!({})));
    world.update(without_first(1)).run_holding("delete G/0-1");
    world.roll_back().update(without_first(2));
    assert_eq!(world.run(), ["delete G/0-1", "update U-1"]);
    assert_eq!(world.phase(), Phase::UPDATE_COMPLETE);
}

#[test]
fn a_rollback_undoes_a_removal_even_after_its_template_was_reached() {
    let mut world = World::created(things(2, json!({})));
    world.update(things(2, removing(json!(["1"]))));
    world.run_failing("delete G/1-1").roll_back().run();
    world.update(things(2, json!({}))).run();
    assert_eq!(world.alive(), ["G/0-1", "G/1-2"]);
}
