//! Bytes in each released format, which every later release must still open.
//!
//! `populate` made them in the build of their format, through
//! `cargo test --test durability write_the_samples -- --ignored`. They must stay as they are.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use orchstate::fleet::Start;
use orchstate::stack::{ActionStage, ClaimSpec};
use orchstate::work::Backoff;
use orchstate::*;
use serde_json::{Value, json};

use crate::operations::success;
use crate::populate::{SILENT, SYNC, populate, populate_charms, populate_cleanup};
use crate::populate::{populate_groups, populate_machines, populate_work};
use crate::reading::{everything, tear_down};
use crate::recorder::{Recorder, replay, to_bytes};
use crate::tables::{self, Password, builder};

fn file(name: &str) -> std::path::PathBuf {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    root.join("tests/durability").join(name)
}

/// Each start of a sample journal, which has more than `commits` commits.
pub fn starts_of(name: &str, commits: usize) -> impl Iterator<Item = Vec<u8>> + use<> {
    let bytes = read(name);
    let mut rest = &bytes[..];
    let journal = Vec::from_iter(std::iter::from_fn(|| {
        ChangeSet::read_from(&mut rest).unwrap()
    }));
    assert!(journal.len() > commits);
    (1..=journal.len()).map(move |length| to_bytes(&journal[..length]))
}

pub fn read(name: &str) -> Vec<u8> {
    std::fs::read(file(name)).unwrap()
}

const FORMATS: [&str; 3] = ["format1", "format2", "format3"];

/// One sample in each format that has it. Format 1 has only `image.bin` and `journal.bin` from `populate`.
fn since_format_2(name: &str) -> impl Iterator<Item = String> {
    (FORMATS[1..].iter()).map(move |format| format!("{format}/{name}"))
}

fn with_work() -> Recorder {
    let builder = builder().queue(SYNC).retry_hooks(Backoff::DEFAULT);
    Recorder::new(builder.on_deadline(SILENT, |tx, node| tx.enqueue(SYNC, format!("node {node}"))))
}

#[test]
fn the_sample_of_a_tree_carries_on() -> Result<(), Error> {
    since_format_2("work.bin").try_for_each(|image| carry_on_tree(&image))
}

fn carry_on_tree(image: &str) -> Result<(), Error> {
    let (state, servers) = (
        with_work().state,
        ClaimSpec::new().resource_types(["Cloud::Server"]),
    );
    state.restore(&*read(image))?;
    for ip in ["a", "b"] {
        let actions = state.transact(|tx| tx.claim_actions_with(&servers, 9))?;
        assert_eq!(actions.len(), 1);
        state
            .transact(|tx| tx.report(actions[0].id(), Outcome::created(ip).attribute("ip", ip)))?;
    }
    let view = state.snapshot();
    assert_eq!(
        view.output(view.stack_named("tree")?.id(), "hosts")?,
        json!(["a web0", "b web1"])
    );
    Ok(())
}

#[test]
fn the_sample_of_queues_leases_and_retries_carries_on() -> Result<(), Error> {
    since_format_2("work.bin").try_for_each(|image| carry_on_work(&image))
}

fn carry_on_work(image: &str) -> Result<(), Error> {
    let host = with_work();
    host.state.restore(&*read(image))?;
    host.set_clock(100);
    host.state.transact(|tx| tx.expire())?;
    host.state.transact(|tx| {
        let claims = tx.claim(SYNC, 9)?;
        let claims = Vec::from_iter(claims.iter().map(|it| (it.key().as_str(), it.attempt())));
        assert_eq!(
            claims,
            [("waiting", 1), ("failed", 2), ("later", 1), ("node 7", 1)]
        );
        assert_eq!(tx.claims(SYNC)?[0].key(), "claimed");
        assert_eq!(tx.parked(SYNC)?[0].reason.as_deref(), Some("gone"));
        assert_eq!(tx.next_id("jobs")?, 1);
        let things = tx.claim_actions_with(&ClaimSpec::new().resource_types(["Thing"]), 9)?;
        assert!(things.iter().map(Action::attempt).eq([2, 2]));
        for unit in ["db/0", "db/1"] {
            let hook = tx.claim_hook(&unit.parse()?)?.unwrap();
            assert_eq!(hook.attempt(), 2);
            tx.report_hook(hook.id(), HookOutcome::succeeded())?;
        }
        assert_eq!(
            tx.queued_hooks(&"db/1".parse()?).next().unwrap().payload(),
            "to s3"
        );
        Ok(())
    })
}

#[test]
fn the_sample_of_charms_carries_on() -> Result<(), Error> {
    since_format_2("charms.bin").try_for_each(|image| carry_on_charms(&image))
}

fn carry_on_charms(image: &str) -> Result<(), Error> {
    let (state, unit) = (restored(image), "db/0".parse()?);
    let options = || json!(state.snapshot().unit_options(&unit).unwrap());
    assert_eq!(options(), json!({"password": "hunter2", "port": 5432}));
    let mut ran = Vec::new();
    while let Some(hook) = state.transact(|tx| tx.claim_hook(&unit))? {
        state.transact(|tx| tx.report_hook(hook.id(), HookOutcome::succeeded()))?;
        ran.push(hook.kind().to_string());
    }
    assert_eq!(ran, ["upgrade-charm", "config-changed", "changed db/2"]);
    assert_eq!(options(), json!({"password": "hunter2", "port": 6432}));
    assert_eq!(
        state
            .snapshot()
            .machine(&"0".parse()?)?
            .constraints()
            .to_string(),
        "cores=2 mem=1024M"
    );
    Ok(())
}

#[test]
fn the_sample_of_a_group_carries_on() -> Result<(), Error> {
    let host = Recorder::new(builder());
    host.state.restore(&*read("format3/groups.bin"))?;
    let (state, stack) = (
        &host.state,
        *host.state.snapshot().stack_named("groups")?.id(),
    );
    assert_eq!(state.transact(|tx| tx.claim_actions(9))?, []);
    host.set_clock(100);
    state.transact(|tx| tx.expire())?;
    let mut done = Vec::new();
    while let Some(action) = state.transact(|tx| tx.claim_actions(1))?.pop() {
        state.transact(|tx| tx.report(action.id(), success(&action)))?;
        done.push(format!("{} {}", action.kind(), action.path()));
    }
    assert_eq!(done, ["update web/3/vm", "delete web/2/vm"]);
    assert_eq!(
        state.snapshot().stack(&stack)?.state(),
        Phase::UPDATE_COMPLETE
    );
    Ok(())
}

#[test]
fn the_sample_of_machines_carries_on() -> Result<(), Error> {
    let host = Recorder::new(builder());
    host.set_clock(400);
    host.state.restore(&*read("format3/machines.bin"))?;
    let (state, view) = (&host.state, host.state.snapshot());
    let id = |text: &str| text.parse::<MachineId>().unwrap();

    let first = view.machine(&id("0"))?;
    view.authenticate_machine(first.id(), &"credential".parse()?)?;
    assert_eq!(first.status().value(), MachineStatus::Down);
    assert_eq!(first.addresses()[0].value(), "10.0.0.1");
    assert_eq!(first.zone(), Some("zone-a"));
    assert_eq!(
        first.hardware().unwrap().to_string(),
        "arch=amd64 cores=4 instance-type=large mem=8192M root-disk=20480M"
    );
    assert!(view.machines_tagged("tenant", "north").eq([&first]));
    state.transact(|tx| tx.heartbeat(first.id(), Duration::from_secs(3600)))?;
    assert_eq!(
        state.snapshot().machine(first.id())?.status().message(),
        "up"
    );

    // Only machine 5 is due, until the start in flight is adopted and the backoff ends.
    let claim = || {
        let starts = state.transact(|tx| tx.claim_starts(9)).unwrap();
        BTreeSet::from_iter(
            starts
                .iter()
                .map(|start| (start.machine().clone(), start.attempt())),
        )
    };
    assert_eq!(claim(), [(id("5"), 1)].into());
    let listing = [
        ("i-0".parse()?, first.label()),
        (
            "i-3".parse()?,
            view.machine(&id("3"))?.tags()["start"].parse()?,
        ),
    ];
    let reconcile = || state.transact(|tx| tx.reconcile_instances(listing.clone()));
    let plan = reconcile()?;
    assert_eq!(plan.adopt(), ["i-3"]);
    assert_eq!(plan.missing(), [id("1")]);
    host.set_clock(410);
    assert_eq!(claim(), [(id("3/lxd/0"), 1), (id("4"), 2)].into());

    host.set_clock(700);
    state.transact(|tx| tx.expire())?;
    assert_eq!(reconcile()?.missing(), [id("1"), id("2")]);
    let view = state.snapshot();
    assert_eq!(
        view.machine(&id("1"))?.status().value(),
        MachineStatus::Down
    );

    state.transact(|tx| tx.force_unit(&"db/0".parse()?))?;
    assert_eq!(state.snapshot().machine(first.id())?.life(), Life::Dying);
    Ok(())
}

/// An image and a journal of what `populate` makes in this build.
pub fn fresh() -> (Vec<u8>, Vec<u8>) {
    let host = Recorder::new(builder());
    populate(&host.state).unwrap();
    (tables::image(&host.state), to_bytes(&host.journal()))
}

#[test]
#[ignore = "it adds the samples of a new format"]
fn write_the_samples() {
    let ((image, journal), newest) = (fresh(), FORMATS[FORMATS.len() - 1]);
    std::fs::create_dir(file(newest)).unwrap();
    let state = Recorder::new(builder()).state;
    populate_cleanup(&state).unwrap();
    let work = with_work().state;
    work.transact(populate_work).unwrap();
    let charms = Recorder::new(builder()).state;
    charms.transact(populate_charms).unwrap();
    let groups = Recorder::new(builder()).state;
    populate_groups(&groups).unwrap();
    let machines = Recorder::new(builder());
    populate_machines(&machines).unwrap();
    let agents = Recorder::new(builder()).state;
    agents.transact(crate::agents::populate_agents).unwrap();
    let migrated = migrated().state;
    tables::put(&migrated, tables::note(1, "at version 1"));
    for (name, bytes) in [
        ("agents.bin", tables::image(&agents)),
        ("migrated.bin", tables::image(&migrated)),
        ("machines.bin", tables::image(&machines.state)),
        ("groups.bin", tables::image(&groups)),
        ("charms.bin", tables::image(&charms)),
        ("work.bin", tables::image(&work)),
        ("image.bin", image),
        ("journal.bin", journal),
        ("cleanup.bin", tables::image(&state)),
    ] {
        let mut sample = std::fs::File::create_new(file(newest).join(name)).unwrap();
        sample.write_all(&bytes).unwrap();
    }
}

/// The state from a format's committed image, and the one from its committed journal.
fn opened(format: &str) -> [State; 2] {
    let replayed = Recorder::new(builder()).state;
    replay(&replayed, &read(&format!("{format}/journal.bin"))).unwrap();
    [restored(&format!("{format}/image.bin")), replayed]
}

const IMAGES: [&str; 13] = [
    "format1/image.bin",
    "format2/image.bin",
    "format2/cleanup.bin",
    "format2/work.bin",
    "format2/charms.bin",
    "format3/image.bin",
    "format3/cleanup.bin",
    "format3/work.bin",
    "format3/charms.bin",
    "format3/groups.bin",
    "format3/machines.bin",
    "format3/migrated.bin",
    "format3/agents.bin",
];

fn migrated() -> Recorder {
    Recorder::new(builder().migration(migration::Migration::new(1)))
}

fn restored(image: &str) -> State {
    let state = match image.ends_with("migrated.bin") {
        true => migrated().state,
        false => Recorder::new(builder()).state,
    };
    state.restore(&*read(image)).unwrap();
    state
}

#[test]
fn the_samples_have_rows_in_every_table() {
    let mut empty = BTreeSet::from_iter(tables::state().stats().rows.into_keys());
    for state in IMAGES.map(restored) {
        let rows = state.stats().rows;
        empty.retain(|table| rows[table] == 0);
    }
    assert!(empty.is_empty(), "no sample covers {empty:?}");
}

/// The samples of earlier formats must not hide a table whose newest rows no sample has.
#[test]
fn the_newest_samples_have_rows_in_every_table_that_is_still_written() {
    let mut empty = BTreeSet::from_iter(tables::state().stats().rows.into_keys());
    let newest = FORMATS[FORMATS.len() - 1];
    for image in IMAGES.iter().filter(|image| image.starts_with(newest)) {
        let rows = restored(image).stats().rows;
        empty.retain(|table| rows[table] == 0);
    }
    let retired = [
        "orchstate.delete_order",
        "orchstate.id_lists",
        "orchstate.stack_requests",
        "orchstate.stack_secrets",
        "orchstate.tombstones",
        "relation_counterparts",
        "resource_requirements",
        "stack_choices",
        "stack_nodes",
        "stack_successors",
        "template_outputs",
        "template_resources",
        "templates",
    ];
    assert_eq!(Vec::from_iter(empty), retired);
}

#[test]
fn the_sample_image_and_journal_agree() {
    for format in FORMATS {
        let [restored, replayed] = opened(format).map(|state| state.snapshot());
        assert_eq!(restored.position(), replayed.position());
        assert_eq!(restored.digest(), replayed.digest());
        assert_eq!(everything(&restored), everything(&replayed));
    }
}

/// Opening is not enough: a renamed `Option` field would load as `None` without a word.
#[test]
fn every_field_of_the_samples_is_written_back_as_it_was() {
    /// A field that was added later may be there too.
    fn has_all_of(written: &Value, committed: &Value) -> bool {
        match (written, committed) {
            (Value::Object(written), Value::Object(committed)) => (committed.iter())
                .all(|(key, value)| written.get(key).is_some_and(|it| has_all_of(it, value))),
            (Value::Array(written), Value::Array(committed)) => {
                written.len() == committed.len()
                    && (written.iter().zip(committed)).all(|(it, value)| has_all_of(it, value))
            }
            _ => written == committed,
        }
    }

    let rows = |image: Vec<u8>| {
        let rows = State::new().inspect(image.as_slice());
        Vec::from_iter(rows.map(|row| json!(row.unwrap().with_secrets())))
    };
    for image in IMAGES {
        let (committed, written) = (rows(read(image)), rows(tables::image(&restored(image))));
        for (written, committed) in written.iter().zip(&committed) {
            // A period of formats 1 and 2 is given its scale as it is loaded. Other tests see those carry on.
            let has_periods = ["deadlines", "orchstate.queues", "orchstate.work_entries"]
                .map(Value::from)
                .contains(&committed["table"]);
            let is_converted =
                has_periods && !image.starts_with("format3") && written["key"] == committed["key"];
            assert!(
                is_converted || has_all_of(written, committed),
                "{committed}"
            );
        }
        assert_eq!(written.len(), committed.len());
    }
}

#[test]
fn the_samples_hold_what_was_written() -> Result<(), Box<dyn std::error::Error>> {
    for format in FORMATS {
        let [state, _] = opened(format);
        check_contents(&state.snapshot())?;
        let starts = state.transact(|tx| tx.claim_starts(9))?;
        assert!(starts.iter().map(Start::machine).eq([&"0/lxd/0".parse()?]));
    }
    Ok(())
}

fn check_contents(view: &View) -> Result<(), Box<dyn std::error::Error>> {
    assert_eq!(view.get::<Password>(&1).unwrap().text, "swordfish");

    let machine = view.machine(&"0".parse()?)?;
    assert!(machine.check_provisioned(&Nonce::bootstrap()));
    assert!(machine.supports_container("lxd") && !machine.supports_container("kvm"));
    assert_eq!(machine.status().message(), "up");

    let (db, web): (UnitId, UnitId) = ("db/0".parse()?, "web/0".parse()?);
    let sql = view.entered_relations(&web).next().unwrap();
    assert_eq!(
        view.unit_settings(&web, sql, &db)?.get("port"),
        Some("5432")
    );
    let shared = view.application_settings(&web, sql, db.application())?;
    assert_eq!(shared.get("user"), Some("shop"));
    assert_eq!(view.lease(db.application()).unwrap().holder(), &db);
    assert_eq!(
        view.next_deadline().unwrap().to_string(),
        "1970-01-01T00:00:30Z"
    );
    assert_eq!(view.unit(&"db/1".parse()?)?.life(), Life::Dying);
    assert_eq!(view.subordinates(&db).count(), 1);
    assert_eq!(view.hooks_in_flight().count(), 2);
    assert_eq!(
        view.failed_hooks().next().unwrap().failure(),
        Some("disk full")
    );

    let shop = view.stack_named("shop")?;
    assert_eq!(shop.state(), Phase::UPDATE_IN_PROGRESS);
    assert_eq!(view.stack_parameter(shop.id(), "password")?, "hunter2");
    assert_eq!(view.output(shop.id(), "address")?, "10.0.0.1");
    assert!(view.resource(shop.id(), "db")?.replaces().is_some());
    let action = view.actions_in_flight().next().unwrap();
    assert_eq!((action.kind(), action.name()), (ActionKind::Create, "db"));
    assert_eq!(action.properties()["extra"], 1.5);
    assert_eq!(view.deleted_stacks().next().unwrap().name(), "gone");
    assert!(view.has_actions_to_claim());
    Ok(())
}

#[test]
fn the_work_in_the_samples_can_be_finished() {
    for state in IMAGES.map(restored) {
        state.snapshot().check_invariants().unwrap();
        tear_down(&state);
        let rows = state.stats().rows;
        for table in [
            "machines",
            "applications",
            "units",
            "hooks",
            "resources",
            "actions",
        ] {
            assert_eq!(rows[table], 0, "{table}");
        }
    }
}

#[test]
fn what_format_1_had_queued_or_in_flight_can_be_leased_retried_and_released() -> Result<(), Error> {
    let host = Recorder::new(builder());
    host.state.restore(&*read("format1/image.bin"))?;
    let view = host.state.snapshot();
    let earlier = view.actions_in_flight().next().unwrap();
    let leased = host.state.transact(|tx| {
        assert_eq!(tx.blockers(earlier.stack())?[0].action, *earlier.id());
        tx.report(earlier.id(), Outcome::retry("too many requests"))?;
        assert_eq!(tx.release_hooks()?, 2);
        let waits = tx.stacks().flat_map(|it| tx.blockers(it.id()).unwrap());
        let queued = waits.filter(|it| it.stage == ActionStage::Queued);
        let spec = ClaimSpec::new().resource_types(queued.map(|it| it.resource_type));
        tx.claim_actions_with(&spec.lease(Duration::from_secs(1)), 1)
    })?;
    host.set_clock(10);
    let again = host.state.transact(|tx| tx.claim_actions(9))?;
    let again = again.iter().filter(|action| action.attempt() == 2);
    assert_eq!(
        BTreeSet::from_iter(again.map(Action::id)),
        BTreeSet::from([earlier.id(), leased[0].id()])
    );
    tear_down(&host.state);
    assert_eq!(
        host.state.snapshot().stacks().count() + host.state.snapshot().units().count(),
        0
    );
    Ok(())
}
