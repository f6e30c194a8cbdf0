//! Very many stacks, and templates at the default limits.

use std::time::Duration;

use orchstate::{
    ActionKind, Error, Expr, Outcome, ParameterSpec, ParameterType, Phase, ResourceSpec, StackSpec,
    Template, TemplateFault, Transaction,
};
use serde_json::Value;

use crate::world::World;
use crate::{scaled, tables_in_use};

/// Does every action, and counts them.
fn converge(world: &World) -> usize {
    let batch = |tx: &mut Transaction<'_>| {
        let actions = tx.claim_actions(100)?;
        for action in &actions {
            let outcome = match action.kind() {
                ActionKind::Create => Outcome::created(action.id().to_string()),
                _ => Outcome::deleted(),
            };
            tx.report(action.id(), outcome)?;
        }
        Ok(actions.len())
    };
    std::iter::from_fn(|| Some(world.ok(batch)).filter(|count| *count > 0)).sum()
}

fn repeating(resource: ResourceSpec, count: usize) -> Template {
    let add = |template: Template, n| template.resource(format!("r{n}"), resource.clone());
    (0..count).fold(Template::new(), add)
}

fn fault(spec: StackSpec) -> TemplateFault {
    match World::new().state.transact(|tx| tx.create_stack("s", spec)) {
        Err(Error::Template(error)) => error.fault().clone(),
        other => panic!("{other:?}"),
    }
}

#[test]
#[ignore = "heavy"]
fn a_hundred_thousand_stacks_converge_or_time_out_and_the_last_thousand_deleted_stay() {
    let (count, world) = (scaled(100_000), World::new());
    let spec = StackSpec::new(repeating(ResourceSpec::new("Server"), 1));
    let create = |n: usize| {
        let spec = (spec.clone()).timeout(Duration::from_secs(1 + n as u64 % 2));
        world.ok(|tx| tx.create_stack(&format!("s{n}"), spec))
    };
    let stacks = Vec::from_iter((0..count).map(create));
    world.advance(Duration::from_secs(1));
    assert_eq!(world.ok(|tx| tx.expire()), count / 2);
    assert_eq!(converge(&world), count / 2);
    let states = Vec::from_iter(world.view().stacks().map(|stack| stack.state()));
    let expected = [Phase::CREATE_FAILED, Phase::CREATE_COMPLETE];
    let is_in = |state| states.iter().filter(|other| **other == state).count();
    assert_eq!(expected.map(is_in), [count / 2; 2]);

    for stack in &stacks {
        world.ok(|tx| tx.delete_stack(stack));
    }
    assert_eq!(converge(&world), count / 2);
    assert_eq!(world.view().deleted_stacks().count(), 1000);
    assert_eq!(tables_in_use(&world.state), ["stack_events", "stacks"]);
}

#[test]
#[ignore = "heavy"]
fn a_large_stack_keeps_the_events_of_its_create_and_a_thousand_once_it_is_deleted() {
    let (count, world) = (scaled(10_000), World::new());
    let spec = StackSpec::new(repeating(ResourceSpec::new("Server"), count));
    let stack = world.ok(|tx| tx.create_stack("s", spec));
    assert_eq!(converge(&world), count);
    let view = world.view();
    let newest = view.stack_events(&stack).unwrap().next_back().unwrap();
    assert_eq!(
        (newest.name(), newest.state()),
        ("s", Phase::CREATE_COMPLETE)
    );
    assert_eq!(world.state.stats().rows["stack_events"], 2 * count + 2);
    world.ok(|tx| tx.delete_stack(&stack));
    assert_eq!(converge(&world), count);
    assert_eq!(world.state.stats().rows["stack_events"], 1000);
}

#[test]
#[ignore = "heavy"]
fn a_template_of_a_million_resources_is_refused() {
    let (count, limit) = (1_000_000, 100_000);
    let spec = StackSpec::new(repeating(ResourceSpec::new("Server"), count));
    assert_eq!(
        fault(spec),
        TemplateFault::TooManyResources { count, limit }
    );
}

#[test]
#[ignore = "heavy"]
fn a_thousand_values_nested_128_deep_survive_an_image() {
    let nested = |depth| (0..depth).fold(Value::from(1), |inner, _| Value::Array(vec![inner]));
    let spec = |depth| {
        let resource = ResourceSpec::new("Server").property("p", nested(depth));
        StackSpec::new(repeating(resource, 1000))
    };
    assert_eq!(fault(spec(129)), TemplateFault::TooDeep { limit: 128 });
    let (world, mut image) = (World::new(), Vec::new());
    world.ok(|tx| tx.create_stack("s", spec(128)));
    world.view().write_image(&mut image).unwrap();
    world.state.restore(&image[..]).unwrap();
    let actions = world.ok(|tx| tx.claim_actions(usize::MAX));
    let intact = (actions.iter()).filter(|action| action.properties()["p"] == nested(128));
    assert_eq!(intact.count(), 1000);
}

#[test]
#[ignore = "heavy"]
fn references_may_fill_in_256_mib_and_a_hundred_gib_is_refused() {
    let mebibyte = "x".repeat(1 << 20);
    let spec = |copies| {
        let resource = ResourceSpec::new("Server").property("p", Expr::parameter("big"));
        let template =
            repeating(resource, copies).parameter("big", ParameterSpec::new(ParameterType::String));
        StackSpec::new(template).parameter("big", mebibyte.as_str())
    };
    for copies in [257, 100_000] {
        assert!(matches!(
            fault(spec(copies)),
            TemplateFault::TooLarge { .. }
        ));
    }
    let world = World::new();
    world.ok(|tx| tx.create_stack("s", spec(255)));
    let first = world.ok(|tx| tx.claim_actions(1)).remove(0);
    assert_eq!(first.properties()["p"], mebibyte);
    assert_eq!(converge(&world), 254);
}
