//! Previews. The random histories also check them against what an update then does.

use orchstate::StackSpec;
use serde_json::json;

use crate::world::{World, id_of, out_of, spec};

fn table(world: &World, spec: &StackSpec) -> Vec<String> {
    let before = world.state.snapshot().revision();
    let preview = world
        .state
        .transact(|tx| tx.preview_update(&world.stack, spec));
    assert_eq!(world.state.snapshot().revision(), before);
    preview
        .unwrap()
        .to_string()
        .lines()
        .map(String::from)
        .collect()
}

#[test]
fn each_resource_gets_its_effect_and_the_reason() {
    let world = World::created(spec(json!({
        "changed": {"v": 1, "old": 1},
        "external": {"external_id": "x"},
        "gone": {},
        "kept": {"v": 1},
        "mixed": {"v": 1, "link": id_of("changed")},
        "ordered": {"depends_on": "changed"},
        "reader": {"v": out_of("changed")},
        "retained": {"deletion_policy": "Retain"},
        "retyped": {},
        "steady": {"v": out_of("kept")},
        "unasked": {},
    })));
    let next = spec(json!({
        "adopted": {"external_id": "y"},
        "changed": {"v": 2, "metadata": {"k": 1}},
        "external": {"external_id": "z"},
        "kept": {"v": 1},
        "mixed": {"v": 2, "link": id_of("changed")},
        "new": {"v": out_of("changed")},
        "ordered": {"depends_on": "changed"},
        "reader": {"v": out_of("changed")},
        "retyped": {"type": "Other"},
        "steady": {"v": out_of("kept")},
        "unread": {"v": {"get_attr": ["unasked", "ip"]}},
        "unasked": {},
    }));
    assert_eq!(
        table(&world, &next),
        [
            "RESOURCE  TYPE   EFFECT   WHY",
            "adopted   Thing  adopt",
            "changed   Thing  update   changes metadata, old, v",
            "external  Thing  fail     its external_id cannot be added, removed or changed",
            "gone      Thing  delete   it is not in the template",
            "kept      Thing  keep",
            "mixed     Thing  update   changes v",
            "new       Thing  create",
            "ordered   Thing  keep",
            r#"reader    Thing  unknown  depends on the result for "changed""#,
            "retained  Thing  retain   it is not in the template",
            "retyped   Other  replace  it was a Thing",
            "steady    Thing  keep",
            "unasked   Thing  keep",
            "unread    Thing  create",
        ],
    );
}

#[test]
fn failed_and_busy_records_are_foreseen() {
    let with = |v| spec(json!({"A": {"v": v}, "B": {"v": v}, "C": {"fixed": v}, "D": {}}));
    let mut world = World::created(spec(
        json!({"A": {"v": 1}, "B": {"v": 1}, "C": {"fixed": 1}}),
    ));
    world.update(with(2)).claim(9);
    world.succeed(2);
    world.claim(9);
    for at in [3, 2, 0] {
        world.fail(at, false);
    }
    assert_eq!(
        table(&world, &with(1))[1..],
        [
            "A         Thing  update   its last update failed",
            "B         Thing  unknown  it is UPDATE_IN_PROGRESS",
            "C         Thing  keep",
            "C         Thing  delete   another record serves the name",
            "D         Thing  replace  it is CREATE_FAILED",
        ],
    );
}

#[test]
fn a_name_cannot_break_the_table() {
    let world = World::created(spec(json!({})));
    let lines = table(
        &world,
        &spec(json!({"a\n\u{1b}[2J": {}, "b".repeat(70_000): {}, "c": {}})),
    );
    assert_eq!(lines.len(), 4);
    assert!(lines[1].starts_with(r"a\n\u{1b}[2J "));
    assert!(lines[3].len() < 100);
}
