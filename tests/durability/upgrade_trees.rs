//! A tree that format 2 stored at any moment of its life opens and finishes with the same objects.
//!
//! Release 0.2.0 wrote `format2/trees.bin`, a commit for each request, claim and report. Every request is
//! [`spec`] with other parameters, and every success is [`success`]:
//!
//! 1. The tree is created, with `api/3` on a removal list.
//! 2. The database and the app are replaced. The app's create fails, and then the old app's delete does.
//! 3. `api/1` is removed by its name, and `disks/0` by its id.
//! 4. A rolling update drops `api/1` from the list. It has a lease and a retry, and is rolled back.
//! 5. The network must be deleted first. That fails, and the request is superseded while the next network is made.
//! 6. The tree is checked for drift, and deleted.
//!
//! `format2/trees.txt` has a line for each commit, with what 0.2.0 gave for [`finish`] from there.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use orchstate::{Action, ActionKind, ChangeSet, ListedResource, Operation, Outcome, Phase};
use orchstate::{Progress, ResourceFilter, StackId, StackSpec, State, Template, View};
use serde_json::{Map, Value, json};

use crate::recorder::{Recorder, replay, to_bytes};
use crate::samples::{read, starts_of};
use crate::support::{sample, stride};
use crate::tables::image;

/// The parameters of the first request.
fn first_parameters() -> Value {
    json!({
        "engine": 1, "network": 1, "release": 1, "password": "hunter2",
        "servers": 3, "removed_servers": ["3"], "volumes": 3, "removed_volumes": [],
    })
}

fn spec(parameters: &Value) -> StackSpec {
    let template = |parameters: Value, resources: Value, outputs: Value| {
        let sections = json!({
            "heat_template_version": "wallaby",
            "parameters": parameters, "resources": resources, "outputs": outputs,
        });
        Template::try_from(sections).unwrap()
    };
    let thing = |properties: Value| json!({"type": "Thing", "properties": properties});
    let given = |name: &str| json!({"get_param": name});
    let (number, list) = (json!({"type": "number"}), json!({"type": "json"}));
    let hidden = json!({"type": "string", "hidden": true});
    let database = template(
        json!({"engine": number, "password": hidden}),
        json!({"server": thing(json!({"fixed": given("engine"), "password": given("password")}))}),
        json!({"url": {"value": {"get_attr": ["server", "url"]}}}),
    );
    let member = template(
        json!({"release": number}),
        json!({"vm": thing(json!({"release": given("release")}))}),
        json!({}),
    );
    let root = template(
        json!({
            "engine": number, "network": number, "release": number, "password": hidden,
            "servers": number, "removed_servers": list, "volumes": number, "removed_volumes": list,
        }),
        json!({
            "api": {
                "type": "OS::Heat::ResourceGroup",
                "properties": {
                    "count": given("servers"),
                    "removal_policies": [{"resource_list": given("removed_servers")}],
                    "resource_def": {"type": "member.yaml", "properties": {"release": given("release")}},
                },
                "update_policy": {"rolling_update": {"max_batch_size": 1}},
            },
            "disks": {
                "type": "OS::Heat::ResourceGroup",
                "depends_on": "net",
                "properties": {
                    "count": given("volumes"),
                    "removal_policies": [{"resource_list": given("removed_volumes")}],
                    "removal_policies_mode": "update",
                    "resource_def": {"type": "Thing"},
                },
            },
            "db": {
                "type": "db.yaml",
                "depends_on": "logs",
                "properties": {"engine": given("engine"), "password": given("password")},
            },
            "url": {"type": "OS::Heat::Value", "properties": {"value": {"get_attr": ["db", "url"]}}},
            "app": thing(json!({"fixed": {"get_attr": ["url", "value"]}})),
            "net": thing(json!({"fixed": given("network"), "unique": true})),
            "logs": {"type": "Thing", "deletion_policy": "Retain"},
            "zone": {"type": "Thing", "external_id": "zone"},
        }),
        json!({
            "api": {"value": {"get_attr": ["api", "refs_map"]}},
            "app": {"value": {"get_resource": "app"}},
            "zone": {"value": {"get_attr": ["zone", "url"]}},
        }),
    );
    let spec = StackSpec::new(root)
        .template("db.yaml", database)
        .template("member.yaml", member);
    let parameters = parameters.as_object().unwrap().clone().into_iter();
    parameters.fold(spec, |spec, (name, value)| spec.parameter(name, value))
}

/// An id is a path and the property `fixed`. A URL spells out no id, so only a use can order its reader.
fn success(action: &Action) -> Outcome {
    let fixed =
        |properties: &Map<String, Value>| properties.get("fixed").cloned().unwrap_or(0.into());
    let (new, old) = (
        fixed(action.properties()),
        action.previous_properties().map(fixed),
    );
    let version = new.to_string().replace('"', "");
    let outcome = match action.kind() {
        ActionKind::Create => Outcome::created(format!("{}@{version}", action.path())),
        ActionKind::Update if old == Some(new) => Outcome::updated(),
        ActionKind::Update if action.properties().contains_key("unique") => {
            return Outcome::delete_first();
        }
        ActionKind::Update => return Outcome::needs_replacement(),
        ActionKind::Check => Outcome::checked(),
        ActionKind::Delete => return Outcome::deleted(),
    };
    outcome.attribute("url", format!("sql{version}"))
}

fn stack_of(view: &View) -> StackId {
    let mut stacks = view.stacks().chain(view.deleted_stacks());
    *stacks.next().unwrap().id()
}

fn phase(state: &State) -> Phase {
    let view = state.snapshot();
    view.stack(&stack_of(&view)).unwrap().state()
}

fn records(view: &View) -> Vec<ListedResource> {
    let whole_tree = ResourceFilter::new().nested_depth(9);
    view.find_resources(&stack_of(view), &whole_tree).unwrap()
}

/// Answers what is in flight, and then all that follows. It gives the actions in rounds, each of which
/// was in flight at once.
fn work(state: &State) -> Vec<Vec<String>> {
    // This offers again what was waiting for a lease to end or for another attempt.
    state.transact(|tx| tx.release_actions()).unwrap();
    let mut rounds = Vec::new();
    loop {
        let actions = state.transact(|tx| tx.claim_actions(99)).unwrap();
        if actions.is_empty() {
            return rounds;
        }
        let mut round = Vec::new();
        for action in actions {
            let (id, attempt) = (action.id(), action.attempt());
            (state.transact(|tx| tx.report_attempt(id, attempt, success(&action)))).unwrap();
            let object = action.physical_id().unwrap_or(action.path());
            round.push(format!("{} {object}", action.kind()));
        }
        rounds.push(round);
    }
}

/// Does the work of the newest request, and tries that again if it has failed.
fn complete(state: &State) -> Vec<Vec<String>> {
    let mut rounds = work(state);
    if phase(state).progress == Progress::Failed {
        let stack = stack_of(&state.snapshot());
        state.transact(|tx| tx.retry_stack(&stack)).unwrap();
        rounds.extend(work(state));
    }
    rounds
}

/// Completes the newest request, and gives the stack's state, the actions and the objects in one line.
fn finish(state: &State) -> String {
    let mut actions = complete(state).concat();
    actions.sort();
    let listed = records(&state.snapshot());
    let things = (listed.iter()).filter(|record| record.resource_type() == "Thing");
    let objects = BTreeSet::from_iter(things.filter_map(|record| record.physical_id()));
    let (actions, objects) = (actions.join(", "), Vec::from_iter(objects).join(" "));
    format!("{} [{actions}] [{objects}]", phase(state))
}

fn moments() -> impl Iterator<Item = Vec<u8>> {
    starts_of("format2/trees.bin", 80)
}

/// The clock is past the end of every lease and wait in the journal.
fn opened(journal: &[u8]) -> (Recorder, StackId) {
    let host = Recorder::new(State::builder());
    replay(&host.state, journal).unwrap();
    host.set_clock(3600);
    let stack = stack_of(&host.state.snapshot());
    (host, stack)
}

/// An image of the tree at each moment. Restoring one is quicker than replaying a journal.
static IMAGES: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| {
    let (state, journal) = (State::new(), read("format2/trees.bin"));
    let mut rest = &journal[..];
    let commits = std::iter::from_fn(|| ChangeSet::read_from(&mut rest).unwrap());
    Vec::from_iter(commits.map(|commit| {
        state.apply(&commit).unwrap();
        image(&state)
    }))
});

fn restored(image: &[u8]) -> (Recorder, StackId) {
    let host = Recorder::new(State::builder());
    host.state.restore(image).unwrap();
    host.set_clock(3600);
    let stack = stack_of(&host.state.snapshot());
    (host, stack)
}

fn trees() -> impl Iterator<Item = (Recorder, StackId)> {
    sample(IMAGES.iter()).map(|image| restored(image))
}

/// The tree at each moment before its delete, with the parameters of its current template.
fn undeleted() -> impl Iterator<Item = (Recorder, StackId, Value)> {
    undeleted_among(trees())
}

fn undeleted_among(
    trees: impl Iterator<Item = (Recorder, StackId)>,
) -> impl Iterator<Item = (Recorder, StackId, Value)> {
    let trees = trees.filter(|(host, _)| phase(&host.state).operation != Operation::Delete);
    trees.map(|(host, stack)| {
        let (view, mut parameters) = (host.state.snapshot(), first_parameters());
        for (name, value) in parameters.as_object_mut().unwrap() {
            *value = view.stack_parameter(&stack, name).unwrap();
        }
        (host, stack, parameters)
    })
}

fn update(state: &State, stack: &StackId, parameters: &Value) -> Vec<Vec<String>> {
    (state.transact(|tx| tx.update_stack(stack, spec(parameters)))).unwrap();
    let rounds = work(state);
    assert_eq!(phase(state), Phase::UPDATE_COMPLETE);
    rounds
}

/// The names of a group's members.
fn members(state: &State, group: &str) -> Vec<String> {
    let listed = records(&state.snapshot());
    let members = (listed.iter()).filter(|record| record.parent_resource() == Some(group));
    let names = BTreeSet::from_iter(members.map(|record| record.name().to_string()));
    Vec::from_iter(names)
}

#[test]
fn an_image_and_a_journal_open_alike_and_at_the_same_revision() {
    for (journal, revision) in sample(moments().zip(1..)) {
        let applied = opened(&journal).0.state;
        let (restored, recovered) = (State::new(), State::new());
        restored.restore(&*image(&applied)).unwrap();
        _ = (recovered.recover(&*image(&State::new()), &*journal)).unwrap();
        let digest = applied.snapshot().digest().unwrap();
        for view in [applied, restored, recovered].map(|state| state.snapshot()) {
            view.check_invariants().unwrap();
            assert_eq!(
                (view.revision().get(), view.digest().unwrap()),
                (revision, digest)
            );
        }
    }
}

#[test]
fn it_finishes_as_it_would_have_and_new_commits_follow_in_the_same_journal() {
    let expected = String::from_utf8(read("format2/trees.txt")).unwrap();
    assert_eq!(expected.lines().count(), moments().count());
    for ((journal, expected), revision) in sample(moments().zip(expected.lines()).zip(1..)) {
        let (host, stack) = opened(&journal);
        let state = &host.state;
        let mut expected = expected.to_string();
        let net = state.snapshot().resource(&stack, "net");
        if phase(state) == Phase::UPDATE_FAILED && net.unwrap().state() == Phase::DELETE_FAILED {
            // A delete-first that has failed now leaves its object eligible, so the retry starts with that.
            let offered = "check net@1, create net, delete net@1, update net@1";
            expected = expected.replace("create net, delete net@1", offered);
        }
        assert_eq!(finish(state), expected, "from revision {revision}");
        state.snapshot().check_invariants().unwrap();
        if phase(state) != Phase::DELETE_COMPLETE {
            state.transact(|tx| tx.delete_stack(&stack)).unwrap();
            let actions = work(state).concat();
            let is_kept = |action: &String| action.contains("logs") || action.contains("zone");
            assert!(!actions.iter().any(is_kept), "{actions:?}");
        }
        let mut rows = state.stats().rows;
        rows.retain(|table, rows| *rows > 0 && *table != "orchstate.queues");
        assert_eq!(
            Vec::from_iter(rows.into_keys()),
            ["counters", "stack_events", "stacks"]
        );

        let again = State::new();
        replay(&again, &[journal, to_bytes(&host.journal())].concat()).unwrap();
        assert_eq!(again.snapshot().digest(), state.snapshot().digest());
    }
}

#[test]
fn the_same_request_again_does_nothing() {
    for (host, stack, parameters) in undeleted() {
        complete(&host.state);
        assert_eq!(update(&host.state, &stack, &parameters).concat(), [""; 0]);
    }
}

#[test]
fn converting_it_changes_nothing_that_can_be_read() {
    let readable = |view: &View| {
        let (listed, stack) = (records(view), stack_of(view));
        let rows = listed.iter().map(|record| {
            let values = view.resource_values(record.id()).ok();
            let values = values.map(|values| json!([values.properties(), values.attributes()]));
            let row = (record.state(), record.physical_id(), record.is_current());
            format!("{} {row:?} {values:?}", record.path())
        });
        let outputs = ["api", "app", "zone"].map(|name| view.output(&stack, name).ok());
        format!("{:?} {outputs:?}", Vec::from_iter(rows))
    };
    for (host, ..) in undeleted() {
        let before = host.state.snapshot();
        host.state.transact(|tx| tx.claim_actions(0)).unwrap();
        assert_eq!(host.state.stats().rows["orchstate.requests"], 1);
        host.state.snapshot().check_invariants().unwrap();
        assert_eq!(readable(&before), readable(&host.state.snapshot()));
    }
}

#[test]
fn a_removed_member_stays_removed() {
    let mut seen = 0;
    for (host, stack, mut parameters) in undeleted().filter(|(.., given)| given["servers"] == 2) {
        complete(&host.state);
        // One list need not name its member any more. The other names one member by an id that is gone.
        parameters["removed_servers"] = json!([]);
        parameters["removed_volumes"] = json!(["disks/0@0", "disks/1@0"]);
        parameters["servers"] = 3.into();
        update(&host.state, &stack, &parameters);
        assert_eq!(members(&host.state, "api"), ["0", "2", "4"]);
        assert_eq!(members(&host.state, "disks"), ["2", "3"]);
        seen += 1;
    }
    assert!(seen > 20 / stride() as usize, "{seen}");
}

#[test]
fn a_list_removes_no_name_for_good_until_its_template_is_reached() {
    let is_creating = |host: &Recorder| phase(&host.state) == Phase::CREATE_IN_PROGRESS;
    let mut seen = 0;
    for (host, stack, mut parameters) in undeleted().filter(|(.., given)| given["servers"] == 3) {
        let last = if is_creating(&host) { "3" } else { "4" };
        seen += usize::from(is_creating(&host));
        parameters["removed_servers"] = json!([]);
        parameters["servers"] = 4.into();
        update(&host.state, &stack, &parameters);
        assert_eq!(members(&host.state, "api"), ["0", "1", "2", last]);
    }
    assert!(seen > 10 / stride() as usize, "{seen}");
}

#[test]
fn a_network_that_could_not_be_deleted_first_serves_again() {
    // Few moments qualify, so a sample could miss them all.
    let (mut seen, every_tree) = (0, IMAGES.iter().map(|image| restored(image)));
    for (host, stack, mut parameters) in undeleted_among(every_tree) {
        let view = host.state.snapshot();
        let is_idle = view.actions_in_flight().next().is_none();
        if is_idle && view.resource(&stack, "net").unwrap().state() == Phase::DELETE_FAILED {
            parameters["network"] = 1.into();
            let actions = update(&host.state, &stack, &parameters).concat();
            assert_eq!(actions, ["check net@1"]);
            seen += 1;
        }
    }
    assert!(seen > 0);
}

#[test]
fn a_nested_database_outlives_the_old_app_that_read_its_output() {
    let round_of = |rounds: &[Vec<String>], action: &str| {
        (rounds.iter()).position(|round| round.iter().any(|done| done == action))
    };
    let mut seen = 0;
    let both = |deletes_stack| trees().map(move |tree| (tree, deletes_stack));
    for ((host, stack), deletes_stack) in both(false).chain(both(true)) {
        if deletes_stack && phase(&host.state).operation != Operation::Delete {
            host.state.transact(|tx| tx.delete_stack(&stack)).unwrap();
        }
        let rounds = complete(&host.state);
        for engine in [1, 2] {
            let app = round_of(&rounds, &format!("delete app@sql{engine}"));
            let database = round_of(&rounds, &format!("delete db/server@{engine}"));
            // At some moments, 0.2.0 has deleted the old database under the old app already.
            if let Some((app, database)) = app.zip(database) {
                assert!(app < database, "{rounds:?}");
                seen += usize::from(engine == 1 && !deletes_stack);
            }
        }
    }
    assert!(seen > 10 / stride() as usize, "{seen}");
}

#[test]
fn nested_stacks_keep_their_numeric_ids_and_a_small_number_in_a_list_is_a_name() {
    for (host, stack, mut parameters) in undeleted() {
        complete(&host.state);
        let ids = host.state.snapshot().output(&stack, "api").unwrap();
        assert_eq!((&ids["0"], &ids["2"]), (&json!("2"), &json!("4")));

        parameters["removed_servers"] = json!(["1", "2"]);
        parameters["servers"] = 1.into();
        update(&host.state, &stack, &parameters);
        let ids = host.state.snapshot().output(&stack, "api").unwrap();
        assert_eq!(ids, json!({"0": "2"}));
    }
}

#[test]
fn a_rollback_deletes_nothing_that_served_before() {
    let mut seen = 0;
    for (host, stack, _) in undeleted() {
        let (state, view) = (&host.state, host.state.snapshot());
        let events = || view.stack_events(&stack).unwrap();
        let requested = events()
            .rev()
            .find(|event| event.resource().is_none() && event.state() == Phase::UPDATE_IN_PROGRESS);
        let earlier = events().take_while(|event| requested.is_some_and(|last| *event != last));
        let mut older = BTreeSet::from_iter(earlier.filter_map(|event| event.physical_id()));
        // A delete that a worker has is not called back.
        for action in view.actions_in_flight() {
            older.remove(action.physical_id().unwrap_or_default());
        }
        if state.transact(|tx| tx.roll_back_stack(&stack)).is_ok() {
            let actions = work(state).concat();
            let mut deleted = (actions.iter()).filter_map(|action| action.strip_prefix("delete "));
            assert!(!deleted.any(|id| older.contains(id)), "{actions:?}");
            // The network of a superseded request is older than the next, and in the way of the first one.
            let stack = state.snapshot().stack(&stack).unwrap();
            let is_refused = stack
                .reason()
                .contains("must be deleted first, but it is older");
            assert!(
                stack.state() == Phase::ROLLBACK_COMPLETE || is_refused,
                "{stack:?}"
            );
            seen += 1;
        }
    }
    assert!(seen > 40 / stride() as usize, "{seen}");
}

#[test]
fn a_secret_in_a_nested_stack_stays_withheld() {
    let mut seen = 0;
    for (host, stack, _) in undeleted() {
        let state = &host.state;
        state.transact(|tx| tx.delete_stack(&stack)).unwrap();
        state.transact(|tx| tx.release_actions()).unwrap();
        while let Some(action) = state.transact(|tx| tx.claim_actions(1)).unwrap().pop() {
            let outcome = match action.path() {
                "db/server" => Outcome::failed("aHVudGVyMg=="),
                _ => success(&action),
            };
            (state.transact(|tx| tx.report_attempt(action.id(), action.attempt(), outcome)))
                .unwrap();
        }
        let view = state.snapshot();
        assert!((view.stack_events(&stack).unwrap()).all(|event| !event.reason().contains("aHVu")));
        seen += usize::from(phase(state) == Phase::DELETE_FAILED);
    }
    assert!(seen > 40 / stride() as usize, "{seen}");
}

/// Release 0.2.0 wrote `format2/retained.bin`. One request has added Retain to the file of a group's members,
/// and shrunk the group from three to one. The deletes of two volumes are queued.
#[test]
fn a_retain_that_format_2_passed_over_holds_for_the_members_that_are_removed() {
    let state = Recorder::new(State::builder()).state;
    state.restore(&*read("format2/retained.bin")).unwrap();
    assert_eq!(state.stats().rows["actions"], 2);
    state.snapshot().check_invariants().unwrap();
    assert_eq!(finish(&state), "UPDATE_COMPLETE [] [disks/0/volume@0]");
}
