//! Whole trees of stacks on a fake cloud, against what Heat made of them.

use std::collections::BTreeMap;

use orchstate::testing::ManualClock;
use orchstate::{Action, ActionKind, Error, ListedResource, Outcome, ResourceFilter};
use orchstate::{StackId, StackSpec, State, View};
use serde_json::{Value, json};

use crate::case::Case;
use crate::deleting::Deletion;

/// How a request gets its files.
pub type Loader = fn(&Case, &Value) -> Result<StackSpec, Error>;

pub struct Deployment<'a> {
    case: &'a Case,
    loader: Loader,
    clock: ManualClock,
    state: State,
    stack: Option<StackId>,
}

impl<'a> Deployment<'a> {
    pub fn new(case: &'a Case, loader: Loader) -> Self {
        let clock = ManualClock::new();
        // With a journal, every row must also survive its encoding.
        let state = clock
            .builder()
            .journal(|_| Ok::<_, String>(()))
            .build()
            .unwrap();
        Self {
            case,
            loader,
            clock,
            state,
            stack: None,
        }
    }

    /// Makes one request, and gives how its results differ from Heat's.
    pub fn step(&mut self, step: &Value) -> Vec<String> {
        let expected = &step["expected"];
        let deleted = self
            .stack
            .filter(|_| step["do"] == "delete" && step["fail"].is_null());
        let deletion = deleted.map(|stack| Deletion::new(&self.state.snapshot(), stack));
        let stack = match (self.request(step), expected == "refused") {
            (Ok(stack), false) => stack,
            (Err(Error::Template(_)), true) => return Vec::new(),
            (result, _) => return vec![format!("the request gave {result:?}")],
        };
        self.stack = Some(stack);
        let actions = self.work(step, deletion);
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
                difference(what, ours, heats).map(|how| format!("{how} ({})", row.reason())),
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
            let Some(record) = ours.get(&**path) else {
                continue;
            };
            let mut ours = resource(&view, record, heats);
            let names = ours["resolved_type"]
                .as_str()
                .zip(heats["resolved_type"].as_str());
            if names.is_some_and(|(ours, heats)| self.case.is_same_file(step, ours, heats)) {
                ours["resolved_type"] = heats["resolved_type"].clone();
            }
            compare(path, &ours, heats);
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

    fn request(&self, step: &Value) -> Result<StackId, Error> {
        if let Some(stack) = self.stack.filter(|_| step["do"] == "delete") {
            return self
                .state
                .transact(|tx| tx.delete_stack(&stack))
                .map(|()| stack);
        }
        let spec = (self.loader)(self.case, step)?;
        self.state.transact(|tx| match self.stack {
            Some(stack) => tx.update_stack(&stack, spec).map(|()| stack),
            None => tx.create_stack("test", spec),
        })
    }

    /// Gives what the cloud was asked to change, sorted.
    fn work(&self, step: &Value, mut deletion: Option<Deletion>) -> Vec<String> {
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
                    deletion.iter().for_each(|deletion| {
                        deletion.claimed(&self.state.snapshot(), action.path())
                    });
                    report(&action, self.case.outcome(step, &action, action.path()));
                    deletion.iter_mut().for_each(|deletion| {
                        deletion.reported(&self.state.snapshot(), action.path())
                    });
                }
                None if self.waits_out_pause() => {}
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

    fn waits_out_pause(&self) -> bool {
        let Some(end) = self.state.snapshot().next_deadline() else {
            return false;
        };
        self.clock.set(end);
        self.state.transact(|tx| tx.expire()).unwrap() > 0
    }
}

/// Puts our own ids in the place of the placeholders, such as `<<stack_id:PATH>>`.
fn with_our_ids(expected: &Value, view: &View, root: &StackId, listed: &[ListedResource]) -> Value {
    let mut ours = BTreeMap::new();
    let nested = listed
        .iter()
        .filter_map(|record| Some((record.path(), record.nested_stack()?)));
    for (path, id) in nested.chain([("", root)]) {
        ours.insert(format!("stack_id:{path}"), id.to_string());
        ours.insert(
            format!("stack_name:{path}"),
            view.stack(id).unwrap().name().into(),
        );
    }
    for record in listed {
        ours.insert(
            format!("id:{}", record.path()),
            record.physical_id().unwrap_or_default().into(),
        );
    }
    let text = expected.to_string();
    let mut pieces = text.split("<<");
    let mut filled = String::from_iter(pieces.next());
    for piece in pieces {
        match piece
            .split_once(">>")
            .and_then(|(name, rest)| Some((ours.get(name)?, rest)))
        {
            Some((id, rest)) => filled.extend([id, rest]),
            None => filled.extend(["<<", piece]),
        }
    }
    serde_json::from_str(&filled).unwrap()
}

/// Where two values first differ, and how.
fn difference(what: &str, ours: &Value, heats: &Value) -> Option<String> {
    match (ours, heats) {
        _ if ours == heats => None,
        (Value::Object(a), Value::Object(b))
            if a.keys().all(|key| b.contains_key(key)) && a.len() == b.len() =>
        {
            a.iter()
                .find_map(|(key, ours)| difference(&format!("{what}.{key}"), ours, &b[key]))
        }
        (Value::Array(a), Value::Array(b)) if a.len() == b.len() => (0..a.len())
            .find_map(|index| difference(&format!("{what}[{index}]"), &a[index], &b[index])),
        _ => Some(format!(
            "{what}: {:.600}, but Heat gave {:.600}",
            ours.to_string(),
            heats.to_string()
        )),
    }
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
