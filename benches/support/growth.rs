//! Shapes of stacks whose cost could easily grow with the square of their size.

use orchstate::{
    Action, ActionKind, Outcome, Progress, ResourceFilter, StackId, StackSpec, State, Template,
};
use serde_json::{Value, json};

/// Sets up a stack of the given size, and passes the work that is to be measured to its last
/// argument.
pub type Case = fn(&State, usize, Counter<'_>);

pub type Counter<'a> = &'a mut dyn FnMut(&mut dyn FnMut());

pub const CASES: [(&str, Case); 7] = [
    (
        "an owner's dependencies and members",
        owner_with_many_dependencies,
    ),
    ("one member's attribute", one_attribute),
    ("batched members with a secret each", batches_with_secrets),
    ("listing two linked groups during a delete", linked_groups),
    ("types that share one id", shared_id),
    ("removing half a group by id", removal_list),
    ("previewing a rolling update", rolling_preview),
];

fn owner_with_many_dependencies(state: &State, size: usize, count: Counter<'_>) {
    let names = Vec::from_iter((0..size / 5).map(|at| format!("r{at}")));
    let mut resources = Value::from_iter(names.iter().map(|name| (name, thing(json!({})))));
    resources["outer"] = group(1, group(size - names.len(), thing(json!({}))));
    resources["outer"]["depends_on"] = json!(names);
    count(&mut || delete(state, &create(state, spec(&resources))));
}

fn one_attribute(state: &State, size: usize, count: Counter<'_>) {
    let reader = thing(json!({"all": {"get_attr": ["members", "ip"]}}));
    let resources = json!({"members": group(size, thing(json!({}))), "reader": reader});
    let stack = create(state, spec(&resources));
    let member = *state.snapshot().resource(&stack, "members/0").unwrap().id();
    let set = |ip: usize| state.transact(|tx| tx.set_resource_attribute(&member, "ip", ip));
    count(&mut || (0..100).try_for_each(set).unwrap());
}

fn batches_with_secrets(state: &State, size: usize, count: Counter<'_>) {
    let file = json!({
        "heat_template_version": "2018-08-31",
        "parameters": {"password": {"type": "string", "hidden": true}},
        "resources": {"db": thing(json!({"password": {"get_param": "password"}}))},
    });
    let member = json!({"type": "db.yaml", "properties": {"password": "secret-%index%"}});
    let mut members = group(size / 2, member);
    members["update_policy"] = json!({"batch_create": {"max_batch_size": 1}});
    let spec = spec(&json!({"members": members})).file("db.yaml", file.to_string());
    count(&mut || _ = create(state, spec.clone()));
}

fn linked_groups(state: &State, size: usize, count: Counter<'_>) {
    let mut readers = group(size / 2, thing(json!({})));
    readers["depends_on"] = json!("members");
    let resources = json!({"members": group(size / 2, thing(json!({}))), "readers": readers});
    let stack = create(state, spec(&resources));
    let all = ResourceFilter::new().nested_depth(usize::MAX);
    count(&mut || {
        state.transact(|tx| tx.delete_stack(&stack)).unwrap();
        let listed = state.snapshot().find_resources(&stack, &all).unwrap();
        assert_eq!(listed.len(), size + 2);
    });
}

fn shared_id(state: &State, size: usize, count: Counter<'_>) {
    let of_own_type = |at| json!({"type": format!("Type{at}"), "properties": {"of": "the-id"}});
    let resources = Value::from_iter((0..size).map(|at| (format!("r{at}"), of_own_type(at))));
    count(&mut || {
        let stack = state
            .transact(|tx| tx.create_stack("big", spec(&resources)))
            .unwrap();
        converge(state, &stack, |_| "the-id".into());
        delete(state, &stack);
    });
}

fn removal_list(state: &State, size: usize, count: Counter<'_>) {
    let stack = create(
        state,
        spec(&json!({"members": group(size, thing(json!({})))})),
    );
    let ids = Vec::from_iter((0..size / 2).map(|at| format!("id of members/{}", at * 2)));
    let mut members = group(size / 2, thing(json!({})));
    members["properties"]["removal_policies"] = json!([{"resource_list": ids}]);
    let smaller = spec(&json!({"members": members}));
    count(&mut || {
        state
            .transact(|tx| tx.update_stack(&stack, smaller.clone()))
            .unwrap();
        converge(state, &stack, id_of);
    });
}

fn rolling_preview(state: &State, size: usize, count: Counter<'_>) {
    let [first, second] = [1, 2].map(|version| {
        let mut members = group(size, thing(json!({"version": version})));
        members["update_policy"] = json!({"rolling_update": {"max_batch_size": 1}});
        spec(&json!({"members": members}))
    });
    let stack = create(state, first);
    count(&mut || {
        let preview = state.snapshot().preview_update(&stack, &second).unwrap();
        assert_eq!(preview.entries().len(), size + 1);
    });
}

fn thing(properties: Value) -> Value {
    json!({"type": "Thing", "properties": properties})
}

fn group(count: usize, member: Value) -> Value {
    let properties = json!({"count": count, "resource_def": member});
    json!({"type": "OS::Heat::ResourceGroup", "properties": properties})
}

fn spec(resources: &Value) -> StackSpec {
    let template = json!({"heat_template_version": "2018-08-31", "resources": resources});
    StackSpec::new(serde_json::from_value::<Template>(template).unwrap())
}

fn create(state: &State, spec: StackSpec) -> StackId {
    let stack = state.transact(|tx| tx.create_stack("big", spec)).unwrap();
    converge(state, &stack, id_of);
    stack
}

fn delete(state: &State, stack: &StackId) {
    state.transact(|tx| tx.delete_stack(stack)).unwrap();
    converge(state, stack, id_of);
}

fn id_of(action: &Action) -> String {
    format!("id of {}", action.path())
}

/// Claims every available action, and reports each action in its own transaction.
fn converge(state: &State, stack: &StackId, new_id: fn(&Action) -> String) {
    while state.snapshot().has_actions_to_claim() {
        for action in state.transact(|tx| tx.claim_actions(usize::MAX)).unwrap() {
            let outcome = match action.kind() {
                ActionKind::Create => Outcome::created(new_id(&action)).attribute("ip", "10.0.0.1"),
                ActionKind::Update => Outcome::updated(),
                ActionKind::Delete => Outcome::deleted(),
                ActionKind::Check => Outcome::checked(),
            };
            state
                .transact(|tx| tx.report(action.id(), outcome))
                .unwrap();
        }
    }
    let stack = state.snapshot().stack(stack).unwrap();
    assert_eq!(
        stack.state().progress,
        Progress::Complete,
        "{}",
        stack.reason()
    );
}
