//! Templates at and past the limits.

use orchstate::{
    Condition, Expr, ParameterSpec, ParameterType, ResourceSpec, StackLimits, StackSpec, State,
    Template, TemplateFault,
};
use serde_json::{Value, json};

use crate::{hot, properties};

fn nested(depth: usize) -> Value {
    (0..depth).fold(json!(1), |inner, _| Value::Array(vec![inner]))
}

fn holding(value: impl Into<Expr>) -> Template {
    Template::new().resource("a", ResourceSpec::new("T").property("p", value))
}

fn fault(template: Template) -> TemplateFault {
    template.graph().unwrap_err().fault().clone()
}

#[test]
fn a_value_may_nest_as_deep_as_the_limit_and_no_deeper() {
    let created = properties(StackSpec::new(holding(nested(128)))).unwrap();
    assert_eq!(created["a"]["p"], nested(128));
    assert_eq!(
        fault(holding(nested(129))),
        TemplateFault::TooDeep { limit: 128 }
    );
}

#[test]
fn a_value_at_the_highest_depth_that_can_be_set_survives_an_image() {
    let builder = || State::builder().stack_limits(StackLimits::new().depth(usize::MAX));
    let (state, copy) = (builder().build().unwrap(), builder().build().unwrap());
    let create = |depth| {
        let spec = StackSpec::new(holding(nested(depth)));
        state.transact(|tx| tx.create_stack("deep", spec))
    };
    assert!(create(201).is_err());
    create(200).unwrap();
    let mut image = Vec::new();
    state.snapshot().write_image(&mut image).unwrap();
    copy.restore(&image[..]).unwrap();
    let action = copy.transact(|tx| tx.claim_actions(1)).unwrap().remove(0);
    assert_eq!(action.properties()["p"], nested(200));
}

#[test]
fn nothing_overflows_the_stack_however_deep_it_is() {
    const DEEP: usize = 100_000;
    let is_too_deep = |fault| matches!(fault, TemplateFault::TooDeep { .. });
    assert!(is_too_deep(fault(holding(nested(DEEP)))));
    let lists = (0..DEEP).fold(Expr::from(1), |inner, _| Expr::list([inner]));
    assert!(is_too_deep(fault(holding(lists))));
    let negations = (0..DEEP).fold(Condition::from(true), |inner, _| !inner);
    assert!(is_too_deep(fault(
        Template::new()
            .condition("c", negations)
            .resource("a", ResourceSpec::new("T").condition(Condition::named("c")))
    )));

    let json = || ParameterSpec::new(ParameterType::Json);
    assert!(is_too_deep(fault(
        Template::new().parameter("p", json().default(nested(DEEP)))
    )));
    for value in [nested(DEEP), "[".repeat(DEEP).into()] {
        let spec = StackSpec::new(Template::new().parameter("p", json())).parameter("p", value);
        assert!(spec.graph().is_err());
    }
    let mut document = json!({"heat_template_version": "wallaby"});
    document["description"] = nested(DEEP);
    assert!(is_too_deep(
        Template::try_from(document).unwrap_err().fault().clone()
    ));
    assert!(serde_json::from_str::<Template>(&"[".repeat(DEEP)).is_err());
}

#[test]
fn one_resource_past_the_limit_is_refused() {
    let add = |template: Template, at| template.resource(format!("r{at}"), ResourceSpec::new("T"));
    let (count, limit) = (100_001, 100_000);
    let template = (0..count).fold(Template::new(), add);
    assert_eq!(
        fault(template),
        TemplateFault::TooManyResources { count, limit }
    );
}

#[test]
fn a_long_cycle_is_found_and_shown_in_short() {
    let add = |template: Template, at| {
        let resource = ResourceSpec::new("T").depends_on(format!("r{}", (at + 1) % 50_000));
        template.resource(format!("r{at}"), resource)
    };
    let error = (0..50_000).fold(Template::new(), add).graph().unwrap_err();
    assert!(matches!(error.fault(), TemplateFault::Cycle { members } if members.len() == 50_000));
    assert!(
        error
            .to_string()
            .ends_with(r#""r19" -> (49980 more) -> "r0""#)
    );
}

#[test]
fn conditions_that_each_name_another_twice_are_decided_once() {
    let add = |template: Template, at| {
        let next = || Condition::named(format!("c{}", at + 1));
        template.condition(format!("c{at}"), Condition::all([next(), next()]))
    };
    let template = ((0..20_000).fold(Template::new(), add))
        .condition("c20000", true.into())
        .resource(
            "a",
            ResourceSpec::new("T").condition(Condition::named("c0")),
        );
    assert_eq!(template.graph().unwrap().resources().len(), 1);
}

#[test]
fn a_small_template_cannot_repeat_a_large_value_without_bound() {
    let large = ParameterSpec::new(ParameterType::String).default("x".repeat(1000));
    let template = holding(Expr::list(vec![Expr::parameter("p"); 100])).parameter("p", large);
    let limits = StackLimits::new().filled_bytes(50_000);
    let error = StackSpec::new(template).graph_within(limits).unwrap_err();
    assert_eq!(error.fault(), &TemplateFault::TooLarge { limit: 50_000 });

    let state = State::builder().stack_limits(limits).build().unwrap();
    let spec = StackSpec::new(hot("
resources: {a: {type: T}, b: {type: T, properties: {p: [&x {get_attr: [a, x]}, *x]}}}"));
    let stack = state.transact(|tx| tx.create_stack("demo", spec)).unwrap();
    let action = state.transact(|tx| tx.claim_actions(1)).unwrap().remove(0);
    let outcome = orchstate::Outcome::created("a").attribute("x", "x".repeat(30_000));
    state
        .transact(|tx| tx.report(action.id(), outcome))
        .unwrap();
    assert!(
        state
            .snapshot()
            .stack(&stack)
            .unwrap()
            .reason()
            .ends_with("more than 50000 bytes")
    );
}

#[test]
fn aliases_cannot_blow_a_small_file_up() {
    // Under one key, so that each copy is counted and the test need not hold them all.
    let (text, aliases) = ("x".repeat(100_000), "k: *a, ".repeat(11_000));
    let error = crate::refusal(&format!("parameter_groups: {{k: &a '{text}', {aliases}}}"));
    assert!(
        error.contains("more than 1073741824 bytes of memory"),
        "{error}"
    );
}

#[test]
fn small_maps_count_for_the_memory_that_they_take() {
    let maps = ParameterSpec::new(ParameterType::Json).default(vec![json!({"k": 1}); 100]);
    let spec = StackSpec::new(holding(Expr::parameter("p")).parameter("p", maps));
    let within = |bytes| spec.graph_within(StackLimits::new().filled_bytes(bytes));
    assert_eq!(
        (within(50_000).is_ok(), within(100_000).is_ok()),
        (false, true)
    );
}
