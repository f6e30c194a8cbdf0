//! Bytes in each released format, which every later release must still open.
//!
//! `populate` made them in the build of their format, through
//! `cargo test --test durability write_the_samples -- --ignored`. They must stay as they are.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use orchstate::fleet::{Charm, OptionSpec, OptionType, RefreshSpec};
use orchstate::stack::{ActionStage, ClaimSpec};
use orchstate::work::{Backoff, Deadline};
use orchstate::*;
use serde_json::{Value, json};

use crate::operations::{applications, success, template};
use crate::reading::{everything, tear_down};
use crate::recorder::{Recorder, replay, to_bytes};
use crate::tables::{self, Item, Password, builder, note};

fn file(name: &str) -> std::path::PathBuf {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    root.join("tests/durability").join(name)
}

pub fn read(name: &str) -> Vec<u8> {
    std::fs::read(file(name)).unwrap()
}

const FORMATS: [&str; 2] = ["format1", "format2"];

/// Leaves rows in every table, and work of every kind in flight.
pub fn populate(state: &State) -> Result<(), Error> {
    state.transact(|tx| {
        tx.put(Item {
            id: 1,
            group: 2,
            tags: vec![0, 1],
            name: Some(3),
            value: 4,
        })?;
        tx.put(note(1, "hello"))?;
        let text = "swordfish".into();
        tx.put(Password { id: 1, text })
    })?;
    populate_fleet(state)?;
    populate_stacks(state)
}

fn populate_fleet(state: &State) -> Result<(), Error> {
    let (spec, nonce) = (|| MachineSpec::new("ubuntu@24.04"), Nonce::bootstrap());
    let (units, sql) = state.transact(|tx| {
        let machine = tx.inject_machine(spec(), "i-host", &nonce)?;
        tx.set_machine_status(&machine, MachineStatus::Started, "up")?;
        tx.set_supported_containers(&machine, &["lxd"])?;
        tx.add_machine(spec().inside(&machine, "lxd"))?;
        let [db, web, log] = applications().map(|spec| tx.add_application(spec));
        let (db, web, _) = (db?, web?, log?);
        let units = [tx.add_unit(&db)?, tx.add_unit(&db)?, tx.add_unit(&web)?];
        (units.iter()).try_for_each(|unit| tx.assign_unit(unit, &machine))?;
        tx.add_relation("log", "db")?;
        Ok((units, tx.add_relation("web", "db")?))
    })?;
    while state.transact(|tx| {
        let hooks = tx.claim_hooks(10)?;
        (hooks.iter()).try_for_each(|hook| tx.report_hook(hook.id(), HookOutcome::succeeded()))?;
        Ok(!hooks.is_empty())
    })? {}
    let [leader, dying, _] = &units;
    state.transact(|tx| {
        tx.claim_leadership(leader, Duration::from_secs(30))?;
        tx.set_unit_settings(leader, &sql, [("port", "5432")])?;
        tx.set_application_settings(leader, &sql, [("user", "shop")])?;
        tx.set_application_status(leader, WorkloadStatus::Active, "serving")?;
        tx.destroy_unit(dying)
    })?;
    let hooks = state.transact(|tx| tx.claim_hooks(3))?;
    state.transact(|tx| tx.report_hook(hooks[0].id(), HookOutcome::failed("disk full")))
}

fn populate_stacks(state: &State) -> Result<(), Error> {
    let spec = || StackSpec::new(template()).parameter("password", "hunter2");
    let converge = || {
        while state.transact(|tx| {
            let actions = tx.claim_actions(10)?;
            (actions.iter()).try_for_each(|action| tx.report(action.id(), success(action)))?;
            Ok(!actions.is_empty())
        })? {}
        Ok::<(), Error>(())
    };
    let gone = state.transact(|tx| tx.create_stack("gone", spec()))?;
    state.transact(|tx| tx.delete_stack(&gone))?;
    let shop = state.transact(|tx| tx.create_stack("shop", spec()))?;
    converge()?;

    // An update in the middle of replacing a resource, and a stack whose work is unclaimed.
    let update = spec()
        .parameter("backups", true)
        .parameter("extra", json!({"value": 1.5}));
    let update = update.rollback(true).timeout(Duration::from_secs(50));
    state.transact(|tx| tx.update_stack(&shop, update))?;
    let actions = state.transact(|tx| tx.claim_actions(1))?;
    state.transact(|tx| tx.report(actions[0].id(), Outcome::needs_replacement()))?;
    state.transact(|tx| tx.claim_actions(1))?;
    state.transact(|tx| tx.create_stack("queued", spec()).map(drop))
}

/// A stack that is in the middle of its deletes, one of which overlaps a create that it superseded.
fn populate_cleanup(state: &State) -> Result<(), Error> {
    let spec = |fixed: u32, extra: &str| {
        let thing = || ResourceSpec::new("Thing");
        let secret = thing().property("password", Expr::parameter("password"));
        let template = Template::new()
            .parameter(
                "password",
                ParameterSpec::new(ParameterType::String).hidden(true),
            )
            .resource("base", thing().property("fixed", fixed))
            .resource("middle", thing().depends_on("base"))
            .resource("top", thing().property("fixed", fixed).depends_on("middle"))
            .resource(extra, secret.property("script", "x".repeat(600)))
            .output("fixed", OutputSpec::new(fixed));
        let peers = || (0..20).map(|n| format!("peer{n}"));
        let ids = peers().map(Expr::resource).chain(["x".repeat(400).into()]);
        let template = template.resource("list", thing().property("ids", Expr::list(ids)));
        let template = peers().fold(template, |template, peer| template.resource(peer, thing()));
        StackSpec::new(template).parameter("password", "hunter2")
    };
    // Answers every action, but for those that `outcome` leaves in flight.
    let work = |outcome: fn(&Action) -> Option<Outcome>| {
        while let Some(action) = state.transact(|tx| tx.claim_actions(1))?.pop() {
            (outcome(&action).into_iter())
                .try_for_each(|it| state.transact(|tx| tx.report(action.id(), it)))?;
        }
        Ok::<(), Error>(())
    };
    let stack = state.transact(|tx| tx.create_stack("cleanup", spec(1, "failed")))?;
    work(|action| match action.name() {
        "failed" => Some(Outcome::failed("hunter2 is weak")),
        _ => Some(success(action)),
    })?;
    state.transact(|tx| tx.update_stack(&stack, spec(1, "late")))?;
    work(|action| (action.name() != "late").then(|| success(action)))?;
    state.transact(|tx| tx.update_stack(&stack, spec(1, "first")))?;
    work(|action| Some(success(action)))?;
    state.transact(|tx| tx.update_stack(&stack, spec(2, "second")))?;
    work(|action| match (action.kind(), action.name()) {
        (ActionKind::Update, _) => Some(Outcome::needs_replacement()),
        (ActionKind::Delete, "top") => None,
        _ => Some(success(action)),
    })
}

const SYNC: Queue<String> = Queue::new("sync");
const SILENT: Deadline<u32> = Deadline::new("silent");
const MINUTE: Duration = Duration::from_secs(60);

fn with_work() -> Recorder {
    let builder = builder().queue(SYNC).retry_hooks(Backoff::DEFAULT);
    Recorder::new(builder.on_deadline(SILENT, |tx, node| tx.enqueue(SYNC, format!("node {node}"))))
}

/// A group of nested stacks in its first batch, with a function that waits for an attribute.
fn populate_tree(tx: &mut Transaction<'_>) -> Result<(), Error> {
    let params = [
        ("IP", Expr::attribute("vm", "ip")),
        ("HOST", Expr::parameter("name")),
    ];
    let member = Template::new()
        .parameter(
            "name",
            ParameterSpec::new(ParameterType::String).hidden(true),
        )
        .resource("vm", ResourceSpec::new("Site::Server"))
        .output(
            "line",
            OutputSpec::new(Expr::str_replace(Expr::file("line"), params)),
        );
    let each = ResourceSpec::new("web.yaml").property("name", "web%index%");
    let group =
        ResourceSpec::group(2, each).update_policy("batch_create", json!({"max_batch_size": 1}));
    let root = Template::new()
        .resource("web", group)
        .output("hosts", OutputSpec::new(Expr::attribute("web", "line")));
    let spec = StackSpec::new(root)
        .template("web.yaml", member)
        .file("line", "IP HOST");
    let registry = Environment::new()
        .map_type("Site::*", "Cloud::*")
        .parameter_default("unused", 1);
    tx.create_stack("tree", spec.environment(registry))
        .map(drop)
}

#[test]
fn the_sample_of_a_tree_carries_on() -> Result<(), Error> {
    let (state, servers) = (
        with_work().state,
        ClaimSpec::new().resource_types(["Cloud::Server"]),
    );
    state.restore(&*read("format2/work.bin"))?;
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

/// Keys at every stage, and actions and hooks under leases and between attempts.
fn populate_work(tx: &mut Transaction<'_>) -> Result<(), Error> {
    for key in ["later", "failed", "parked", "claimed", "waiting"] {
        tx.enqueue(SYNC, key.into())?;
    }
    let answers = [Next::after(MINUTE), Next::retry("busy"), Next::park("gone")];
    for (claim, next) in tx.claim(SYNC, 4)?.iter().zip(answers) {
        tx.finish(claim, next)?;
    }
    tx.enqueue(SYNC, "claimed".into())?;
    tx.set_deadline(SILENT, 7, MINUTE)?;
    tx.next_id("jobs")?;

    let thing = || ResourceSpec::new("Thing");
    let template = Template::new()
        .resource("a", thing())
        .resource("b", thing());
    tx.create_stack("leased", StackSpec::new(template))?;
    let things = ClaimSpec::new().lease(MINUTE).resource_types(["Thing"]);
    let actions = tx.claim_actions_with(&things, 2)?;
    tx.report_attempt(actions[0].id(), 1, Outcome::retry("too many requests"))?;

    populate_tree(tx)?;

    let machine = tx.inject_machine(MachineSpec::new("ubuntu"), "i-1", &Nonce::bootstrap())?;
    let db = tx.add_application(ApplicationSpec::new("db"))?;
    for _ in 0..2 {
        let unit = tx.add_unit(&db)?;
        tx.assign_unit(&unit, &machine)?;
        tx.queue_hook(&unit, "backup", "to s3")?;
    }
    let hooks = tx.lease_hooks(2, MINUTE)?;
    tx.report_hook(hooks[0].id(), HookOutcome::failed("disk full"))
}

#[test]
fn the_sample_of_queues_leases_and_retries_carries_on() -> Result<(), Error> {
    let host = with_work();
    host.state.restore(&*read("format2/work.bin"))?;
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
        assert!(tx.claim_hooks(9)?.iter().map(Hook::attempt).eq([2, 2]));
        assert_eq!(
            tx.queued_hooks(&"db/1".parse()?).next().unwrap().payload(),
            "to s3"
        );
        Ok(())
    })
}

/// A refresh that one unit has yet to follow, and another that is halfway through some changes.
fn populate_charms(tx: &mut Transaction<'_>) -> Result<(), Error> {
    let charm = |peer| {
        let port = OptionSpec::new(OptionType::Int).with_default(5432);
        let charm = Charm::new("db").endpoint(Endpoint::peer(peer, "gossip"));
        (charm.option("port", port)).option("password", OptionSpec::new(OptionType::String))
    };
    tx.set_model_constraints("cores=2".parse()?)?;
    let spec = ApplicationSpec::new("db")
        .charm(charm("ring"))
        .option("password", "hunter2");
    let db = tx.add_application(spec.constraints("mem=1G".parse()?))?;
    let host = Endpoint::requirer("host", "juju-info").container_scoped();
    tx.add_application(ApplicationSpec::new("log").subordinate().endpoint(host))?;
    tx.add_relation("db", "log")?;
    for _ in 0..3 {
        let unit = tx.add_unit(&db)?;
        let machine = tx.add_machine_for(&unit, MachineSpec::new("ubuntu"))?;
        tx.set_provisioned(&machine, unit.to_string(), &Nonce::bootstrap())?;
    }
    while let Some(hook) = tx.claim_hooks(1)?.pop() {
        tx.report_hook(hook.id(), HookOutcome::succeeded())?;
    }
    for writer in ["db/1", "db/2"] {
        tx.set_unit_settings(&writer.parse()?, &"0".parse()?, [("address", writer)])?;
    }
    let hooks = tx.claim_hooks(2)?;
    tx.report_hook(hooks[0].id(), HookOutcome::succeeded())?;
    tx.report_hook(hooks[1].id(), HookOutcome::failed("disk full"))?;
    let next = RefreshSpec::new(charm("ring").with_revision(1)).option("port", 6432);
    tx.refresh_application(&db, next).map(drop)
}

#[test]
fn the_sample_of_charms_carries_on() -> Result<(), Error> {
    let (state, unit) = (restored("format2/charms.bin"), "db/0".parse()?);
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
    for (name, bytes) in [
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

const IMAGES: [&str; 5] = [
    "format1/image.bin",
    "format2/image.bin",
    "format2/cleanup.bin",
    "format2/work.bin",
    "format2/charms.bin",
];

fn restored(image: &str) -> State {
    let state = Recorder::new(builder()).state;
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
            assert!(has_all_of(written, committed), "{committed}");
        }
        assert_eq!(written.len(), committed.len());
    }
}

#[test]
fn the_samples_hold_what_was_written() -> Result<(), Box<dyn std::error::Error>> {
    FORMATS
        .into_iter()
        .try_for_each(|format| check_contents(&opened(format)[0].snapshot()))
}

fn check_contents(view: &View) -> Result<(), Box<dyn std::error::Error>> {
    assert_eq!(view.get::<Password>(&1).unwrap().text, "swordfish");

    let machine = view.machine(&"0".parse()?)?;
    assert!(machine.check_provisioned(&Nonce::bootstrap()));
    assert!(machine.supports_container("lxd") && !machine.supports_container("kvm"));
    assert_eq!(machine.status().message(), "up");
    assert_eq!(view.plan_provisioning([]).start(), ["0/lxd/0".parse()?]);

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
