//! Patch updates, and reading a stack's template back.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use orchstate::stack::StackPatch;
use orchstate::{Environment, Error, Expr, ParameterSpec, ParameterType, Phase, ResourceSpec};
use orchstate::{StackError, StackSpec, State, Template};
use serde_json::{Value, json};

use crate::nested::child;
use crate::world::{NOTHING, World};

fn template() -> Template {
    let member = ResourceSpec::new("Site::Node").property("p", Expr::parameter("token"));
    Template::new()
        .parameter(
            "count",
            ParameterSpec::new(ParameterType::Number).default(1),
        )
        .parameter(
            "token",
            ParameterSpec::new(ParameterType::String).hidden(true),
        )
        .resource("G", ResourceSpec::group(Expr::parameter("count"), member))
}

fn node(size: &str) -> String {
    child(json!({"A": {"v": {"get_param": "p"}, "size": size}}))
}

fn cluster() -> StackSpec {
    let site = Environment::new()
        .map_type("Site::Node", "node.yaml")
        .parameter("token", "hunter2");
    StackSpec::new(template())
        .environment(site)
        .file("node.yaml", node("small"))
        .parameter("count", 2)
}

impl World {
    /// Sends the patch as a client would.
    fn patch(&mut self, patch: StackPatch) -> &mut Self {
        let sent = serde_json::from_str(&serde_json::to_string(&patch).unwrap()).unwrap();
        self.request(|tx, stack| tx.patch_stack(stack, sent))
            .unwrap();
        self
    }

    fn parameter(&self, name: &str) -> Value {
        self.state
            .snapshot()
            .stack_parameter(&self.stack, name)
            .unwrap()
    }
}

#[test]
fn a_resize_gives_only_the_new_count() {
    let mut world = World::created(cluster());
    world.restart();
    assert_eq!(world.patch(StackPatch::new()).run(), NOTHING);
    let grown = StackPatch::new().parameter("count", 3);
    assert!(
        world
            .foresee(|view, stack| view.preview_patch(stack, &grown))
            .contains(&"create G/2/A".into())
    );
    assert_eq!(world.patch(grown).run(), ["create G/2/A-1"]);
    assert_eq!(world.objects["G/2/A-1"].properties["v"], "hunter2");
    let edited = StackPatch::new().file("node.yaml", node("large"));
    assert_eq!(
        world.patch(edited).run(),
        ["update G/0/A-1", "update G/1/A-1", "update G/2/A-1"]
    );
}

#[test]
fn a_cleared_or_undeclared_parameter_is_forgotten() {
    let mut world = World::created(cluster());
    assert_eq!(
        world
            .patch(StackPatch::new().clear_parameter("count"))
            .run(),
        ["delete G/1/A-1"]
    );
    let without_token = StackPatch::new().clear_parameter("token");
    assert!(
        world
            .refusal(|tx, stack| tx.patch_stack(stack, without_token))
            .contains("no value was given")
    );

    world.patch(StackPatch::new().root(Template::new())).run();
    let again = StackPatch::new().root(template());
    assert!(
        world
            .refusal(|tx, stack| tx.patch_stack(stack, again))
            .contains("no value was given")
    );
    let misspelt = StackPatch::new().parameter("cont", 3);
    assert!(
        world
            .refusal(|tx, stack| tx.patch_stack(stack, misspelt))
            .contains("does not declare it")
    );
}

#[test]
fn an_environment_is_laid_over_the_stored_ones() {
    let mut world = World::created(cluster());
    let with = |environment| StackPatch::new().environment(environment);
    world.patch(with(Environment::new().parameter_default("count", 4)));
    assert_eq!(world.parameter("count"), 2);
    world.patch(with(Environment::new().parameter("count", 3)));
    assert_eq!(world.parameter("count"), 3);
    world.patch(StackPatch::new().clear_parameter("count"));
    assert_eq!(
        (world.parameter("count"), world.parameter("token")),
        (json!(4), json!("hunter2"))
    );
}

#[test]
fn after_a_rollback_a_patch_starts_from_what_that_returned_to() {
    let mut world = World::created(cluster().rollback(true).timeout(Duration::from_secs(60)));
    let doomed = StackPatch::new()
        .parameter("token", "other")
        .file("node.yaml", node("large"));
    world.patch(doomed).run_failing("update G/1/A-1").run();
    assert_eq!(world.phase(), Phase::ROLLBACK_COMPLETE);
    assert_eq!(
        world.patch(StackPatch::new().parameter("count", 3)).run(),
        ["create G/2/A-1"]
    );
    assert_eq!(
        json!(world.objects["G/2/A-1"].properties),
        json!({"v": "hunter2", "size": "small"})
    );

    world
        .patch(StackPatch::new().parameter("count", 4).rollback(false))
        .wait(60);
    assert_eq!(world.phase(), Phase::UPDATE_FAILED);
}

#[test]
fn a_stack_whose_create_was_rolled_back_has_no_template_to_patch() {
    let mut world = World::creating(cluster());
    world.roll_back().run();
    let refused = world.request(|tx, stack| tx.patch_stack(stack, StackPatch::new()));
    assert_eq!(
        refused,
        Err(Error::Stack(StackError::NoTemplate { stack: world.stack }))
    );
}

#[test]
fn the_templates_of_a_root_and_of_a_nested_stack_are_read_back() {
    let world = World::created(cluster());
    let view = world.state.snapshot();
    let written = |stack| serde_json::to_value(view.stack_template(stack).unwrap()).unwrap();
    assert_eq!(
        written(&world.stack),
        serde_json::to_value(template()).unwrap()
    );
    let nested = |path| {
        *view
            .resource(&world.stack, path)
            .unwrap()
            .nested_stack()
            .unwrap()
    };
    let member = nested("G/0");
    assert_eq!(written(&member).to_string(), node("small"));
    assert!(matches!(
        view.stack_template(&nested("G")),
        Err(Error::Stack(StackError::NoTemplate { .. }))
    ));
    assert!(!format!("{:?}", StackPatch::new().parameter("token", "hunter2")).contains("hunter2"));
}

#[test]
#[ignore = "slow"]
fn a_large_template_is_read_back_whole_and_a_small_change_to_it_is_stored_small() {
    let large = |version: u32| {
        let resource = |index| {
            ResourceSpec::new("Thing").property("v", if index == 77 { version } else { index })
        };
        (0..2000).fold(Template::new(), |all, index| {
            all.resource(format!("r{index}"), resource(index))
        })
    };
    let (bytes, state) = (Arc::new(AtomicUsize::new(0)), State::builder());
    let counted = Arc::clone(&bytes);
    let journal = move |changes: &orchstate::ChangeSet| {
        counted.store(changes.as_bytes().len(), Ordering::Relaxed);
        Ok::<_, String>(())
    };
    let state = state.journal(journal).build().unwrap();
    let stack = state
        .transact(|tx| tx.create_stack("large", StackSpec::new(large(1))))
        .unwrap();
    while let Some(action) = state.transact(|tx| tx.claim_actions(1)).unwrap().pop() {
        state
            .transact(|tx| tx.report(action.id(), orchstate::Outcome::created(action.name())))
            .unwrap();
    }
    state
        .transact(|tx| tx.update_stack(&stack, StackSpec::new(large(2))))
        .unwrap();
    assert!(bytes.load(Ordering::Relaxed) < 10_000, "{bytes:?}");
    assert_eq!(state.snapshot().stack_template(&stack).unwrap(), large(2));
}

#[test]
fn a_file_is_replaced_however_its_name_is_spelt() {
    for (stored, patched) in [("node.yaml", "./node.yaml"), ("./node.yaml", "node.yaml")] {
        let site = Environment::new().map_type("Site::Node", stored);
        let spec = StackSpec::new(template())
            .environment(site)
            .parameter("token", "t");
        let mut world = World::created(spec.file(stored, node("small")));
        let edited = StackPatch::new().file(patched, node("large"));
        assert_eq!(world.patch(edited).run(), ["update G/0/A-1"]);
    }
}

#[test]
fn to_clear_a_parameter_that_there_never_was_is_refused() {
    let misspelt = StackPatch::new().clear_parameter("cont");
    let refusal = World::created(cluster()).refusal(|tx, stack| tx.patch_stack(stack, misspelt));
    assert!(refusal.contains("does not declare it"), "{refusal}");
}
