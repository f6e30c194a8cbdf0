//! A Retain inside a nested template holds from the moment that its request is accepted.

use orchstate::{ActionKind, Environment, Outcome, Phase, StackSpec};
use serde_json::{Value, json};

use super::group_of;
use crate::nested::child;
use crate::world::{NOTHING, World, out_of, spec};

/// A file with the one resource `A`.
fn volume(policy: impl Into<Value>) -> String {
    child(json!({"A": {"deletion_policy": policy.into()}}))
}

fn given_policy() -> Value {
    json!({"get_param": "p"})
}

#[test]
fn retain_in_a_members_file_holds_for_the_members_that_the_same_request_removes() {
    let volumes = |count: u32, policy| {
        spec(json!({"G": group_of(count, json!({"type": "c.yaml"}), json!({}))}))
            .file("c.yaml", volume(policy))
    };
    let mut world = World::created(volumes(3, "Delete"));
    assert_eq!(world.update(volumes(1, "Retain")).run(), ["update G/0/A-1"]);
    assert_eq!(world.phase(), Phase::UPDATE_COMPLETE);
    assert_eq!(world.alive(), ["G/0/A-1", "G/1/A-1", "G/2/A-1"]);
}

fn owner(is_on: bool, policy: &str) -> StackSpec {
    spec(json!({"C": {"type": "c.yaml", "condition": is_on}})).file("c.yaml", volume(policy))
}

#[test]
fn retain_in_a_nested_template_holds_when_the_same_request_switches_its_owner_off() {
    let mut world = World::created(owner(true, "Delete"));
    assert_eq!(world.update(owner(false, "Retain")).run(), NOTHING);
    assert_eq!(
        (world.phase(), world.alive()),
        (Phase::UPDATE_COMPLETE, vec!["C/A-1"])
    );
}

#[test]
fn retain_in_a_nested_template_holds_when_the_same_request_maps_its_owner_to_nothing() {
    let mut world = World::created(owner(true, "Delete"));
    let nothing = Environment::new().map_type_at("C", "c.yaml", "OS::Heat::None");
    assert_eq!(
        world
            .update(owner(true, "Retain").environment(nothing))
            .run(),
        NOTHING
    );
    assert_eq!(
        (world.phase(), world.alive()),
        (Phase::UPDATE_COMPLETE, vec!["C/A-1"])
    );
}

#[test]
fn a_policy_from_a_known_attribute_holds_though_the_update_fails_before_its_owner() {
    let app = |version: u32, policy: Value| {
        let owner = json!({"type": "c.yaml", "p": out_of("P"), "depends_on": "X"});
        spec(json!({"P": {"v": "Retain"}, "X": {"v": version}, "C": owner}))
            .file("c.yaml", volume(policy))
    };
    let mut world = World::created(app(1, "Delete".into()));
    world
        .update(app(2, given_policy()))
        .run_failing("update X-1");
    world.delete().run();
    assert_eq!(
        (world.phase(), world.alive()),
        (Phase::DELETE_COMPLETE, vec!["C/A-1"])
    );
}

#[test]
fn a_policy_whose_attribute_never_comes_retains() {
    let mut world = World::created(owner(true, "Delete"));
    let app = json!({"P": {"v": "Delete"}, "C": {"type": "c.yaml", "p": out_of("P")}});
    (world.update(spec(app).file("c.yaml", volume(given_policy())))).run_failing("create P-1");
    world.delete().run();
    assert_eq!(
        (world.phase(), world.alive()),
        (Phase::DELETE_COMPLETE, vec!["C/A-1"])
    );
}

#[test]
fn opening_a_nested_stack_that_retains_an_object_withdraws_its_queued_delete_first() {
    let mut world = World::created(owner(true, "Delete"));
    // The volume moves to the root as X, in a request that fails, so that both names list it.
    world.update(spec(json!({"X": {"fixed": 1}, "Y": {"depends_on": "X"}})));
    (world.answer("create X-1", Outcome::created("C/A-1"))).run_failing("create Y-1");

    let owner = json!({"type": "c.yaml", "p": out_of("P")});
    let app = json!({"P": {"v": "Retain"}, "X": {"fixed": 2}, "C": owner});
    let claimed = (world.update(spec(app).file("c.yaml", volume(given_policy())))).claim(9);
    let of = |name| claimed.iter().find(|action| action.path() == name).unwrap();
    world.report(of("X"), Outcome::delete_first());
    // The delete-first is not claimed before P's attribute opens C.
    world.report(of("P"), Outcome::created("P-1").attribute("out", "Retain"));
    let next = world.claim(9);
    assert!(
        next.iter()
            .all(|action| action.kind() != ActionKind::Delete),
        "{next:?}"
    );
}

#[test]
fn a_request_that_adds_a_nested_retain_withdraws_a_queued_delete_first() {
    let app = |fixed: u32, policy: Value| {
        let file = child(json!({"A": {"fixed": fixed, "deletion_policy": policy}}));
        spec(json!({"P": {"v": "Retain"}, "C": {"type": "c.yaml", "p": out_of("P")}}))
            .file("c.yaml", file)
    };
    let mut world = World::created(app(1, "Delete".into()));
    (world.update(app(2, "Delete".into()))).answer("update C/A-1", Outcome::delete_first());
    (world.update(app(2, given_policy()))).answer("update C/A-1", Outcome::delete_first());
    assert_eq!((world.run(), world.phase()), (vec![], Phase::UPDATE_FAILED));
}

/// Members in which the policy of `C/A` is an output of the nested stack `settings`.
fn configured(root: Value, policy: &str) -> StackSpec {
    let settings =
        json!({"heat_template_version": "2021-04-16", "outputs": {"out": {"value": policy}}});
    let member = child(json!({
        "A": {"type": "settings.yaml"},
        "C": {"type": "c.yaml", "p": out_of("A")},
    }));
    (spec(root).file("member.yaml", member))
        .file("settings.yaml", settings.to_string())
        .file("c.yaml", volume(given_policy()))
}

#[test]
fn a_policy_from_a_nested_stacks_output_is_the_one_that_the_request_gives() {
    let members =
        |count: u32| json!({"G": group_of(count, json!({"type": "member.yaml"}), json!({}))});
    let off =
        json!({"G": group_of(2, json!({"type": "member.yaml"}), json!({"condition": false}))});
    let mut late = members(2);
    (late["X"], late["G"]["depends_on"]) = (json!({}), json!("X"));
    for root in [members(1), off, late] {
        for (policy, kept) in [
            ("Retain", vec!["G/0/C/A-1", "G/1/C/A-1"]),
            ("Delete", vec![]),
        ] {
            let mut world = World::created(configured(members(2), "Delete"));
            world.update(configured(root.clone(), policy));
            match root.get("X") {
                Some(_) => _ = world.run_failing("create X-1"),
                None => _ = world.run(),
            }
            world.delete().run();
            assert_eq!(world.alive(), kept, "{root}");
        }
    }
}

#[test]
fn what_the_host_has_retained_with_an_owner_stays_retained_when_the_owner_is_renamed() {
    let named =
        |name: &str| spec(json!({name: {"type": "c.yaml"}})).file("c.yaml", volume("Delete"));
    let mut world = World::created(named("C"));
    let owner = world.state.snapshot().resource(&world.stack, "C").unwrap();
    (world.request(|tx, _| tx.retain_resource(owner.id()))).unwrap();
    (world.update(named("D"))).answer("create D/A-1", Outcome::created("C/A-1"));
    assert_eq!(world.delete().run(), NOTHING);
    assert_eq!(world.phase(), Phase::DELETE_COMPLETE);
}

#[test]
fn retaining_an_owner_withdraws_the_queued_deletes_inside_it() {
    let mut world = World::created(owner(true, "Delete"));
    let owner = world.state.snapshot().resource(&world.stack, "C").unwrap();
    (world
        .delete()
        .request(|tx, _| tx.retain_resource(owner.id())))
    .unwrap();
    assert!(!world.state.snapshot().has_actions_to_claim());
    assert_eq!(
        (world.phase(), world.alive()),
        (Phase::DELETE_COMPLETE, vec!["C/A-1"])
    );
}

#[test]
fn a_rollback_deletes_what_it_made_under_a_policy_from_an_attribute_inside_an_unfinished_owner() {
    let inside = child(json!({
        "A": {"v": "Delete"},
        "C": {"type": "c.yaml", "p": out_of("A")},
        "X": {"depends_on": "C"},
    }));
    let tree = spec(json!({"N": {"type": "n.yaml"}})).file("n.yaml", inside);
    let mut world = World::creating(tree.file("c.yaml", volume(given_policy())));
    world.run_failing("create N/X-1").roll_back().run();
    assert_eq!(
        (world.phase(), world.alive()),
        (Phase::ROLLBACK_COMPLETE, vec![])
    );
}

#[test]
fn a_policy_from_a_group_of_values_is_the_one_that_the_request_gives() {
    let app = |policy: &str, version: u32| {
        let value = json!({"type": "OS::Heat::Value", "properties": {"value": policy}});
        let owner = json!({"type": "c.yaml", "p": {"get_attr": ["G", "resource.0.value"]}});
        let group = group_of(1, value, json!({"depends_on": "X"}));
        spec(json!({"X": {"v": version}, "G": group, "C": owner}))
            .file("c.yaml", volume(given_policy()))
    };
    let mut world = World::created(app("Delete", 1));
    world.update(app("Retain", 2)).run_failing("update X-1");
    world.delete().run();
    assert_eq!(world.alive(), ["C/A-1"]);
}

#[test]
fn an_output_that_is_costly_to_read_is_read_once_for_all_the_policies_that_may_need_it() {
    let app = |inside: Value| {
        let long = json!({"list_join": ["-", ["a", out_of("A"), "x".repeat(50_000)]]});
        let mut source: Value = child(json!({"A": {"v": "a"}})).parse().unwrap();
        source["outputs"]["out"]["value"] = json!({"digest": ["sha256", long]});
        let readers = (0..100).map(|at| {
            (
                format!("C{at}"),
                json!({"type": "c.yaml", "p": out_of("S")}),
            )
        });
        let resources = Value::from_iter(readers.chain([("S".into(), json!({"type": "s.yaml"}))]));
        (spec(resources).file("s.yaml", source.to_string())).file("c.yaml", child(inside))
    };
    let limits = orchstate::StackLimits::new().template_bytes(3 << 20);
    let kept = json!({"deletion_policy": "Delete"});
    let mut world = World::limited(limits, app(json!({"A": kept, "B": {}})));
    world.run();
    assert_eq!(world.update(app(json!({"A": kept}))).run().len(), 100);
}

#[test]
fn a_groups_file_does_not_cover_what_was_in_the_nested_template_that_it_replaces() {
    let outer = child(json!({"A": {"type": "c.yaml"}}));
    let nested = spec(json!({"N": {"type": "n.yaml"}})).file("n.yaml", outer);
    let mut world = World::created(nested.file("c.yaml", volume("Delete")));
    let group = spec(json!({"N": group_of(0, json!({"type": "c.yaml"}), json!({}))}));
    let done = world.update(group.file("c.yaml", volume("Retain"))).run();
    assert_eq!(done, ["delete N/A/A-1"]);
}

#[test]
fn a_rollback_gives_its_templates_retain_to_the_objects_that_it_spares_and_to_no_others() {
    let template = |is_on: bool, policy: &str| {
        spec(json!({"A": {"condition": is_on, "deletion_policy": policy}}))
    };
    for is_older in [true, false] {
        let mut world = World::created(template(false, "Retain"));
        world.update(template(true, "Delete")).claim(1);
        if is_older {
            world.update(template(true, "Delete"));
        }
        world.roll_back().run();
        world.delete().run();
        assert_eq!(world.alive(), Vec::from_iter(is_older.then_some("A-1")));
    }
}

#[test]
fn a_rollback_gives_the_retain_under_an_owner_that_is_off_to_objects_made_since() {
    let mut world = World::created(owner(false, "Retain"));
    let app = json!({"C": {"type": "c.yaml"}, "X": {"depends_on": "C"}});
    let app = || spec(app.clone()).file("c.yaml", volume("Delete"));
    world.update(app()).run_failing("create X-1");
    world.update(app()).run_failing("create X-2");
    world.roll_back().run();
    world.delete().run();
    assert_eq!(
        (world.phase(), world.alive()),
        (Phase::DELETE_COMPLETE, vec!["C/A-1"])
    );
}

#[test]
fn a_policy_reads_attributes_inside_an_owner_whose_create_never_ended() {
    let member = child(json!({
        "A": {"v": "Delete"},
        "C": {"type": "c.yaml", "p": out_of("A")},
        "X": {"depends_on": "C"},
    }));
    let app = |v: u32| {
        spec(json!({"U": {"v": v}, "M": {"type": "member.yaml", "depends_on": "U"}}))
            .file("member.yaml", &member)
            .file("c.yaml", volume(given_policy()))
    };
    let mut world = World::creating(app(1));
    world.run_failing("create M/X-1");
    // The update stops before it opens M, which therefore stays CREATE_FAILED.
    world.update(app(2)).cancel().delete().run();
    assert_eq!(
        (world.phase(), world.alive()),
        (Phase::DELETE_COMPLETE, vec![])
    );
}

#[test]
fn a_policy_that_reads_a_group_which_never_got_its_members_retains() {
    let member = json!({"type": "Thing", "properties": {"v": "Retain"}});
    let group = group_of(out_of("size"), member, json!({}));
    let reader = json!({"type": "c.yaml", "p": {"list_join": ["", out_of("G")]}});
    let app = spec(json!({"size": {"v": 100_000_000}, "G": group, "C": reader}));
    let mut world = World::created(owner(true, "Delete"));
    world.update(app.file("c.yaml", volume(given_policy())));
    world.run();
    assert_eq!(world.phase(), Phase::UPDATE_FAILED);
    world.delete().run();
    assert_eq!(world.alive(), ["C/A-1"]);
}

#[test]
fn a_policy_that_reads_a_group_whose_members_were_deleted_retains() {
    let group = |v: &str, more| group_of(2, json!({"type": "Thing", "properties": {"v": v}}), more);
    let before = spec(json!({"G": group("", json!({})), "C": {"type": "c.yaml"}}));
    let mut world = World::created(before.file("c.yaml", volume("Delete")));
    world
        .update(owner(true, "Delete"))
        .run_failing("delete G/1-1");
    let reader = json!({"type": "c.yaml", "p": {"list_join": ["", out_of("G")]}});
    let app = spec(
        json!({"X": {}, "G": group("Retain", json!({"depends_on": "X", "count": 1})), "C": reader}),
    );
    world
        .update(app.file("c.yaml", volume(given_policy())))
        .run_failing("create X-1");
    world.delete().run();
    assert_eq!(world.alive(), ["C/A-1"]);
}
