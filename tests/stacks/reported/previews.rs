//! A preview agrees with what then happens, or says unknown.

use orchstate::{Effect, StackSpec};
use serde_json::json;

use super::{group_of, removing, thing};
use crate::nested::child;
use crate::world::{World, out_of, spec};

/// The effects that a preview has for a path.
fn effects(world: &World, request: &StackSpec, path: &str) -> Vec<Effect> {
    let preview = world
        .state
        .snapshot()
        .preview_update(&world.stack, request)
        .unwrap();
    let entries = preview
        .entries()
        .iter()
        .filter(|entry| entry.path() == path);
    entries.map(|entry| entry.effect()).collect()
}

#[test]
fn a_shrink_whose_removal_list_waits_for_an_attribute_is_unknown() {
    let mut world = World::created(spec(json!({"G": group_of(3, thing(), json!({}))})));
    let group = group_of(2, thing(), removing(json!([out_of("chooser")])));
    let shrink = spec(json!({"chooser": {"v": "0"}, "G": group}));
    for member in ["G/0", "G/1", "G/2"] {
        assert_eq!(
            effects(&world, &shrink, member),
            [Effect::Unknown],
            "{member}"
        );
    }
    assert_eq!(
        world.update(shrink).run(),
        ["create chooser-1", "delete G/0-1"]
    );
}

#[test]
fn the_contents_of_a_retained_owner_that_a_plain_resource_replaces_are_retained() {
    let owner = spec(json!({"C": {"type": "c.yaml", "deletion_policy": "Retain"}}));
    let mut world = World::created(owner.file("c.yaml", child(json!({"A": {}}))));
    let plain = spec(json!({"C": {}}));
    assert_eq!(effects(&world, &plain, "C/A"), [Effect::Retain]);
    assert_eq!(world.update(plain).run(), ["create C-1"]);
}
