//! Whole trees of stacks on a fake cloud, against what Heat made of them.

use std::collections::BTreeMap;
use std::path::Path;

use orchstate::{Action, ActionKind, Environment, Error, ListedResource, Outcome, ResourceFilter};
use orchstate::{StackId, StackSpec, State, Template, View};
use serde_json::{Value, json};

pub struct Deployment<'a> {
    /// Where the real templates are.
    files: &'a Path,
    case: &'a Value,
    state: State,
    stack: Option<StackId>,
}

impl<'a> Deployment<'a> {
    pub fn new(files: &'a Path, case: &'a Value) -> Self {
        // With a journal, every row must also survive its encoding.
        let state = State::builder()
            .journal(|_| Ok::<_, String>(()))
            .build()
            .unwrap();
        Self {
            files,
            case,
            state,
            stack: None,
        }
    }

    /// Makes one request, and gives how its results differ from Heat's.
    pub fn step(&mut self, step: &Value) -> Vec<String> {
        let expected = &step["expected"];
        let stack = match (self.request(step), expected == "refused") {
            (Ok(stack), false) => stack,
            (Err(Error::Template(_)), true) => return Vec::new(),
            (result, _) => return vec![format!("the request gave {result:?}")],
        };
        self.stack = Some(stack);
        let actions = self.work(step);
        let view = self.state.snapshot();
        let listed = view
            .find_resources(
                &stack,
                &ResourceFilter::new().nested_depth(usize::MAX).newest(),
            )
            .unwrap();
        let expected = with_our_ids(expected, &view, &stack, &listed);
        let row = view.stack(&stack).unwrap();
        let outputs = view.outputs(&stack).unwrap().map(|(name, _)| {
            (
                name,
                view.output(&stack, name)
                    .unwrap_or_else(|error| json!({"failed": error.to_string()})),
            )
        });
        let listings = expected["listings"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|it| listing(&view, &stack, it));
        let found = json!({
            "state": row.state(),
            "outputs": Value::from_iter(outputs),
            "actions": actions,
            "listings": Value::from_iter(listings),
        });
        let mut differences = Vec::new();
        let mut compare = |what: &str, ours: &Value, heats: &Value| {
            differences.extend(
                (ours != heats)
                    .then(|| format!("{what}: {ours}, but Heat gave {heats} ({})", row.reason())),
            );
        };
        for (key, ours) in found.as_object().unwrap() {
            expected
                .get(key)
                .into_iter()
                .for_each(|heats| compare(key, ours, heats));
        }
        let ours = BTreeMap::from_iter(listed.iter().map(|it| (it.path(), it)));
        let heats = expected["resources"].as_object().unwrap();
        compare(
            "paths",
            &json!(Vec::from_iter(ours.keys())),
            &json!(std::collections::BTreeSet::from_iter(heats.keys())),
        );
        for (path, heats) in heats {
            (ours.get(&**path).iter())
                .for_each(|it| compare(path, &resource(&view, it, heats), heats));
        }
        let failed = step["fail"]
            .as_str()
            .and_then(|it| it.split_once(' '))
            .map(|(_, path)| path);
        if let Some(path) = failed.filter(|_| expected.get("reason").is_some()) {
            compare(
                "the reason names the path",
                &row.reason().contains(&format!("{path:?}")).into(),
                &true.into(),
            );
        }
        differences
    }

    fn text(&self, step: &Value, path: &Value) -> String {
        let path = path.as_str().unwrap();
        let steps = [step, self.case]
            .into_iter()
            .chain(self.case["then"].as_array().into_iter().flatten());
        let given = steps.filter_map(|it| it["texts"][path].as_str()).next();
        given.map_or_else(
            || std::fs::read_to_string(self.files.join(path)).unwrap(),
            String::from,
        )
    }

    fn request(&self, step: &Value) -> Result<StackId, Error> {
        if let Some(stack) = self.stack.filter(|_| step["do"] == "delete") {
            return self
                .state
                .transact(|tx| tx.delete_stack(&stack))
                .map(|()| stack);
        }
        let mut spec = StackSpec::new(Template::from_yaml(&self.text(step, &step["root"]))?);
        for path in step["environments"].as_array().into_iter().flatten() {
            spec = spec.environment(Environment::from_yaml(&self.text(step, path))?);
        }
        for (name, path) in step["files"].as_object().into_iter().flatten() {
            spec = spec.file(name, self.text(step, path));
        }
        for (name, value) in step["parameters"].as_object().into_iter().flatten() {
            spec = spec.parameter(name, value.clone());
        }
        let spec = spec.rollback(step["rollback"] == true);
        self.state.transact(|tx| match self.stack {
            Some(stack) => tx.update_stack(&stack, spec).map(|()| stack),
            None => tx.create_stack("test", spec),
        })
    }

    /// Gives what the cloud was asked to change, sorted.
    fn work(&self, step: &Value) -> Vec<String> {
        let (mut done, mut to_fail, mut held) = (Vec::new(), step["fail"].as_str(), None);
        let label = |action: &Action| format!("{} {}", action.kind(), action.path());
        let report = |action: &Action, outcome| {
            self.state
                .transact(|tx| tx.report(action.id(), outcome))
                .unwrap()
        };
        loop {
            match self.state.transact(|tx| tx.claim_actions(1)).unwrap().pop() {
                Some(action) if to_fail.take_if(|it| *it == label(&action)).is_some() => {
                    held = Some(action)
                }
                Some(action) => {
                    done.extend((action.kind() != ActionKind::Check).then(|| label(&action)));
                    report(&action, self.outcome(step, &action));
                }
                None => {
                    let Some(action) = held.take() else { break };
                    done.push(format!("{} (failed)", label(&action)));
                    report(&action, Outcome::failed("injected"));
                }
            }
        }
        done.sort();
        done
    }

    fn outcome(&self, step: &Value, action: &Action) -> Outcome {
        let path = action.path();
        let given = |name: &str| {
            [step, self.case]
                .into_iter()
                .find_map(|it| it["attributes"][path].get(name).cloned())
        };
        let attributes = action.attributes_read().names().map(|name| {
            (
                name,
                given(name).unwrap_or_else(|| format!("{path}.{name}").into()),
            )
        });
        match action.kind() {
            ActionKind::Create => Outcome::created(format!("id-{path}")).attributes(attributes),
            ActionKind::Update => Outcome::updated().attributes(attributes),
            ActionKind::Check => Outcome::checked().attributes(attributes),
            ActionKind::Delete => Outcome::deleted(),
        }
    }
}

fn with_our_ids(expected: &Value, view: &View, root: &StackId, listed: &[ListedResource]) -> Value {
    let mut text = expected.to_string();
    let nested = listed
        .iter()
        .filter_map(|it| Some((it.path(), it.nested_stack()?)));
    for (path, id) in nested.chain([("", root)]) {
        text = text.replace(&format!("<<stack_id:{path}>>"), &id.to_string());
        text = text.replace(
            &format!("<<stack_name:{path}>>"),
            view.stack(id).unwrap().name(),
        );
    }
    for record in listed {
        text = text.replace(
            &format!("<<id:{}>>", record.path()),
            record.physical_id().unwrap_or_default(),
        );
    }
    serde_json::from_str(&text).unwrap()
}

/// In the form of the case. Heat has no properties for some.
fn resource(view: &View, record: &ListedResource, heats: &Value) -> Value {
    let values = view.resource_values(record.id()).ok();
    let metadata = values
        .as_ref()
        .map(|it| it.metadata())
        .filter(|it| !it.is_empty());
    let fields = [
        ("type", json!(record.resource_type())),
        (
            "resolved_type",
            json!(Some(record.resolved_type()).filter(|it| *it != record.resource_type())),
        ),
        (
            "state",
            json!(Some(record.state()).filter(|it| *it != orchstate::Phase::CREATE_COMPLETE)),
        ),
        (
            "properties",
            json!(
                heats
                    .get("properties")
                    .and(values.as_ref())
                    .map(|it| it.properties())
            ),
        ),
        ("metadata", json!(metadata)),
    ];
    fields
        .into_iter()
        .filter(|(_, value)| !value.is_null())
        .collect()
}

fn listing(view: &View, stack: &StackId, heats: &Value) -> Value {
    let mut filter = ResourceFilter::new()
        .newest()
        .nested_depth(heats["nested_depth"].as_u64().unwrap() as usize);
    for (key, value) in heats["filter"].as_object().unwrap() {
        for text in value
            .as_array()
            .map_or(std::slice::from_ref(value), |it| it)
            .iter()
            .map(|it| it.as_str().unwrap())
        {
            filter = match key.as_str() {
                "name" => filter.name(text),
                "type" => filter.type_containing(text),
                "physical_resource_id" => filter.physical_id(text),
                "action" => filter.operation(text.parse().unwrap()),
                "status" => text.parse().map_or_else(
                    |_| filter.clone().state(text.parse().unwrap()),
                    |it| filter.clone().progress(it),
                ),
                other => panic!("no filter on {other}"),
            };
        }
    }
    let mut found = view.find_resources(stack, &filter).unwrap();
    found.sort_by(|a, b| a.path().cmp(b.path()));
    let rows = found.iter().map(|it| {
        json!({
            "path": it.path(),
            "parent_resource": it.parent_resource(),
            "has_nested_stack": it.nested_stack().is_some(),
            "required_by": Vec::from_iter(it.required_by()),
        })
    });
    json!({"nested_depth": heats["nested_depth"], "filter": heats["filter"], "rows": Value::from_iter(rows)})
}
