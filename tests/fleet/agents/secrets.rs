//! Who may read and change a secret, and which revision each reads.

use orchstate::fleet::{SecretError, SecretId, SecretRevision, SecretSpec};
use orchstate::{Error, RelationId};
use serde_json::json;

use super::overheard;
use crate::world::*;

/// Two settled units each of `db` and `web`. `db/0` leads for ten years, and has added a secret with the label `main`.
pub fn with_secret(flags: &str) -> (World, RelationId, String) {
    let (world, relation) = World::with_web_and_db();
    ["db", "web"]
        .into_iter()
        .for_each(|name| _ = world.add_unit(name));
    world.ok(|tx| tx.claim_leadership(&id("db/0"), 10 * 365 * 24 * 60 * MINUTE));
    world.settle();
    let secret = world.call(
        "db/0",
        &format!("secret-add {flags}--label main password=one"),
    );
    (world, relation, secret.as_str().unwrap().into())
}

impl World {
    /// The password that a unit reads, if it may.
    pub fn read(&self, unit: &str, arguments: &str) -> Option<String> {
        let mut hook = self.prod(unit);
        let content = hook.try_call(&format!("secret-get {arguments}"));
        hook.succeed();
        Some(content.ok()?["password"].as_str()?.into())
    }

    pub fn revisions(&self, secret: &str) -> Vec<u64> {
        self.view()
            .secret_revisions(&secret.parse().unwrap())
            .map(|it| it.number())
            .collect()
    }

    fn readers(&self, secret: &str) -> Vec<String> {
        self.units()
            .into_iter()
            .filter(|unit| self.read(unit, secret).is_some())
            .collect()
    }
}

#[test]
fn a_secret_has_a_uri_an_owner_and_revisions_from_one() {
    let (world, _, secret) = with_secret("--description login --rotate daily --expire 2h ");
    let described = json!({
        "revision": 1, "owner": "application", "label": "main", "description": "login", "rotation": "daily",
        "expiry": world.now() + 120 * MINUTE, "rotates": world.now() + 24 * 60 * MINUTE,
    });
    assert_eq!(
        world.call("db/0", "secret-info-get --label main"),
        json!({&secret: described})
    );
    assert_eq!(world.call("db/0", "secret-ids"), json!([secret]));
    assert_eq!(world.call("db/1", "secret-ids"), json!([]));
    let bare = secret.strip_prefix("secret:").unwrap();
    for spelling in [bare, &format!("secret://some-model/{bare}")] {
        assert_eq!(spelling.parse::<SecretId>().unwrap().to_string(), secret);
    }
}

#[test]
fn unfit_or_too_large_content_is_refused_and_changes_nothing() {
    let (world, _, secret) = with_secret("");
    for key in ["ab", "a-b", "1abc", "abc-", "ab--c", "Abc", "abc#base64"] {
        let refusal = world.refuse("db/0", &format!("secret-set {secret} {key}=x"));
        assert!(refusal.contains("each key needs"), "{key}");
    }
    assert!(
        world
            .refuse("db/0", "secret-add --label other")
            .contains("needs some")
    );
    let large = format!(
        "secret-set {secret} --label large key={}",
        "x".repeat(1 << 20)
    );
    assert!(
        world
            .refuse("db/0", &large)
            .contains("the limit is 1048576")
    );
    assert_eq!(world.read("db/0", "--label main").unwrap(), "one");
    world.call("db/0", &format!("secret-set {secret} a-b-1#file=text"));
    assert_eq!(world.revisions(&secret), [1, 2]);
}

#[test]
fn an_owner_has_at_most_a_thousand_secrets() {
    let world = World::new();
    let add = || {
        world
            .state
            .transact(|tx| tx.add_secret(SecretSpec::new().content([("key", "x")])))
    };
    (0..1000).for_each(|_| _ = add().unwrap());
    assert!(matches!(
        add(),
        Err(Error::Secret(SecretError::TooMany { .. }))
    ));
    assert_eq!(world.view().secrets().count(), 1000);
}

#[test]
fn labels_are_unique_for_each_owner_and_each_consumer() {
    let (world, _, first) = with_secret("");
    assert!(
        world
            .refuse("db/0", "secret-add --label main password=x")
            .contains("already exists")
    );
    let second = world.call("db/0", "secret-add password=two");
    let second = second.as_str().unwrap();
    [&first, second]
        .into_iter()
        .for_each(|it| _ = world.call("db/0", &format!("secret-grant -r 0 {it}")));
    assert_eq!(world.read("db/1", "--label main").unwrap(), "one");
    assert_eq!(world.read("web/0", "--label main"), None);
    world.read("web/0", &format!("{second} --label main"));
    assert_eq!(world.read("web/0", "--label main").unwrap(), "two");
    assert_eq!(world.read("web/1", "--label main"), None);
    assert!(
        world
            .refuse("web/0", &format!("secret-get {first} --label main"))
            .contains("already exists")
    );
}

#[test]
fn only_the_owning_unit_or_the_owning_leader_changes_a_secret() {
    let (world, _, secret) = with_secret("");
    world.call("db/0", &format!("secret-grant -r 0 {secret}"));
    let own = world.call("db/1", "secret-add --owner unit password=own");
    let own = own.as_str().unwrap();
    for tool in [
        "secret-set --label x",
        "secret-grant -r 0",
        "secret-revoke -r 0",
        "secret-remove",
    ] {
        assert!(
            world
                .refuse("db/1", &format!("{tool} {secret}"))
                .contains("not the leader")
        );
        assert!(
            world
                .refuse("web/0", &format!("{tool} {secret}"))
                .contains("permission denied")
        );
        assert!(
            world
                .refuse("db/0", &format!("{tool} {own}"))
                .contains("not found")
        );
    }
    assert_eq!(world.readers(own), ["db/1"]);
    for unit in ["db/1", "web/0"] {
        assert!(
            world
                .refuse(unit, &format!("secret-info-get {secret}"))
                .contains("not found")
        );
    }
}

#[test]
fn a_leader_that_has_lost_its_lease_commits_no_change() {
    let (world, _, secret) = with_secret("");
    world.lead("db/0");
    let mut hook = world.prod("db/0");
    hook.call(&format!("secret-set {secret} password=two"));
    world.advance(MINUTE);
    assert_error!(refusal(hook.try_succeed()), NotLeader);
    assert_eq!(world.revisions(&secret), [1]);
}

#[test]
fn others_than_the_owning_application_need_a_grant() {
    let (world, _, secret) = with_secret("");
    let after = |line: &str| {
        world.call("db/0", &format!("{line} {secret}"));
        world.readers(&secret)
    };
    assert_eq!(world.readers(&secret), ["db/0", "db/1"]);
    assert_eq!(
        after("secret-grant -r 0 --unit web/1"),
        ["db/0", "db/1", "web/1"]
    );
    assert_eq!(
        after("secret-grant -r 0 --unit web/1"),
        ["db/0", "db/1", "web/1"]
    );
    assert_eq!(after("secret-revoke --unit web/1"), ["db/0", "db/1"]);
    assert_eq!(after("secret-grant -r 0").len(), 4);
    assert_eq!(after("secret-revoke -r 0 --app web"), ["db/0", "db/1"]);
    assert!(
        world
            .refuse("db/0", &format!("secret-grant -r 0 --unit db/1 {secret}"))
            .contains("takes no part")
    );
}

#[test]
fn the_operator_grants_a_models_secret_to_an_application() {
    let (world, _, charms) = with_secret("");
    let content = |password| SecretSpec::new().content([("password", password)]);
    let secret = world.ok(|tx| tx.add_secret(content("one")));
    assert_eq!(world.readers(&secret.to_string()), [""; 0]);
    world.ok(|tx| tx.grant_secret(&secret, &id("web")));
    world.no_op(|tx| tx.grant_secret(&secret, &id("web")));
    assert_eq!(world.readers(&secret.to_string()), ["web/0", "web/1"]);
    world.ok(|tx| tx.update_secret(&secret, content("two")));
    world.step("web/0", "secret-changed");
    world.ok(|tx| tx.revoke_secret(&secret, &id("web")));
    assert_eq!(
        (
            world.settle().len(),
            world.readers(&secret.to_string()).len()
        ),
        (0, 0)
    );
    let refused = world
        .state
        .transact(|tx| tx.remove_secret(&charms.parse().unwrap(), None));
    assert!(matches!(
        refused,
        Err(Error::Secret(SecretError::NotOwner { .. }))
    ));
}

#[test]
fn equal_content_makes_no_revision_and_several_sets_in_one_hook_make_one() {
    let (world, _, secret) = with_secret("");
    world.call("db/0", &format!("secret-set {secret} password=one"));
    assert_eq!(world.revisions(&secret), [1]);
    let mut hook = world.prod("db/0");
    ["two", "three"]
        .into_iter()
        .for_each(|it| _ = hook.call(&format!("secret-set {secret} password={it}")));
    hook.succeed();
    assert_eq!(world.revisions(&secret), [1, 2]);
    assert_eq!(world.read("db/1", &secret).unwrap(), "three");
}

#[test]
fn a_unit_reads_the_revision_that_it_tracks_until_it_refreshes() {
    let (world, _, secret) = with_secret("");
    world.read("db/1", &secret);
    world.call("db/0", &format!("secret-set {secret} password=two"));
    world.settle();
    let reads = ["", " --peek", "", " --refresh", ""]
        .map(|flag| world.read("db/1", &format!("{secret}{flag}")).unwrap());
    assert_eq!(reads, ["one", "two", "one", "two", "two"]);
}

#[test]
fn a_hook_sees_its_own_update_only_by_peeking_or_refreshing() {
    let (world, _, secret) = with_secret("");
    let mut hook = world.prod("db/0");
    hook.call(&format!("secret-set {secret} password=two"));
    let reads = ["", " --peek", "", " --refresh", ""]
        .map(|flag| hook.call(&format!("secret-get {secret} password{flag}")));
    assert_eq!(reads, ["one", "two", "one", "two", "two"]);
    hook.succeed();
    assert_eq!(world.settle(), ["db/0 secret-remove"]);
}

#[test]
fn a_grant_holds_in_departed_and_broken_and_goes_with_its_relation() {
    let (world, relation, secret) = with_secret("");
    world.call("db/0", &format!("secret-grant -r 0 {secret}"));
    world.ok(|tx| tx.destroy_relation(&relation));
    for unit in ["db/0", "db/1", "web/1"] {
        world.run(unit);
    }
    for name in ["departed db/0", "departed db/1", "broken db"] {
        let mut hook = world.enter("web/0", name);
        assert_eq!(hook.call(&format!("secret-get {secret} password")), "one");
        hook.succeed();
    }
    assert_eq!(world.readers(&secret), ["db/0", "db/1"]);
}

#[test]
fn secrets_grants_and_schedules_go_with_their_units_and_applications() {
    let (world, _, secret) = with_secret("--rotate hourly --expire 1h ");
    world.call("db/0", &format!("secret-grant -r 0 --unit web/0 {secret}"));
    world.read("web/0", &format!("{secret} --label theirs"));
    world.call("db/1", "secret-add --owner unit --rotate hourly key=own");
    world.ok(|tx| tx.force_unit(&id("db/1")));
    assert_eq!(world.view().secrets().count(), 1);
    world.pass(60 * MINUTE);
    ["web", "db"]
        .into_iter()
        .for_each(|name| world.ok(|tx| tx.destroy_application(&id(name))));
    world.settle();
    let mut left = world.state.stats().rows;
    left.retain(|_, rows| *rows > 0);
    assert!(
        left.keys().eq(&["counters", "machines", "orchstate.model"]),
        "{left:?}"
    );
}

#[test]
fn content_is_in_no_event_or_debug_output() {
    let (world, _, secret) = with_secret("");
    let mut all = world.state.watch_all();
    let mut revisions = world.state.watch_table::<SecretRevision>().unwrap();
    let mut hook = world.prod("db/0");
    hook.call(&format!("secret-set {secret} password=swordfish"));
    let shown = format!("{:?}", hook.context);
    hook.succeed();
    let (view, spec) = (
        world.view(),
        SecretSpec::new().content([("password", "swordfish")]),
    );
    let latest = view
        .secret_revisions(&secret.parse().unwrap())
        .next_back()
        .unwrap();
    assert_eq!(latest.content().get("password"), Some("swordfish"));
    let shown = format!(
        "{shown} {} {} {latest:?} {spec:?} {:?}",
        overheard(&mut all),
        overheard(&mut revisions),
        view.model_status()
    );
    assert!(!shown.contains("swordfish"), "{shown}");
}

#[test]
fn a_reader_whose_revision_is_removed_moves_to_the_latest() {
    let (world, _, secret) = with_secret("");
    world.call("db/0", &format!("secret-grant -r 0 {secret}"));
    world.read("web/0", &secret);
    let mut reading = world.prod("web/1");
    reading.call(&format!("secret-get {secret}"));
    let mut hook = world.prod("db/0");
    hook.call(&format!("secret-set {secret} password=two"));
    hook.call(&format!("secret-remove {secret} --revision 1"));
    hook.succeed();
    assert_eq!(
        reading.call(&format!("secret-get {secret} password")),
        "two"
    );
    reading.succeed();
    assert_eq!(
        world.settle(),
        ["web/0 secret-changed", "web/1 secret-changed"]
    );
    assert_eq!(world.read("web/0", &secret).unwrap(), "two");
}

#[test]
fn one_hook_can_pass_labels_from_secret_to_secret() {
    let (world, _, first) = with_secret("");
    let mut hook = world.prod("db/0");
    hook.call(&format!("secret-set {first} --label old"));
    let second = hook.call("secret-add --label main password=two");
    assert!(
        hook.refuse("secret-add --label old password=x")
            .contains("already exists")
    );
    hook.call(&format!(
        "secret-set {} --label new",
        second.as_str().unwrap()
    ));
    hook.call("secret-add --label main password=three");
    let reads = ["old", "new", "main"]
        .map(|label| hook.call(&format!("secret-get --label {label}"))["password"].take());
    assert_eq!(reads, ["one", "two", "three"]);
    hook.succeed();
}

#[test]
fn a_hook_is_refused_the_secret_past_its_owners_limit_at_the_call() {
    let (world, _, first) = with_secret("");
    let mut hook = world.prod("db/0");
    (1..1000).for_each(|n| _ = hook.call(&format!("secret-add --label l{n} key=x")));
    assert!(hook.refuse("secret-add key=x").contains("has 1000 already"));
    hook.succeed();

    let mut hook = world.prod("db/0");
    hook.call(&format!("secret-remove {first}"));
    let last = hook.call("secret-add key=x");
    hook.call(&format!("secret-grant -r 0 {}", last.as_str().unwrap()));
    hook.succeed();
    assert_eq!(world.view().secrets().count(), 1000);
}
