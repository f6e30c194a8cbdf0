//! The four hooks of secrets, with expiry and rotation.

use std::time::Duration;

use orchstate::Timestamp;

use super::secrets::with_secret;
use crate::world::*;

const HOUR: Duration = Duration::from_hours(1);

fn next_rotation(world: &World) -> Timestamp {
    world
        .view()
        .secrets()
        .next()
        .unwrap()
        .next_rotation()
        .unwrap()
}

#[test]
fn each_consumer_hears_once_of_any_number_of_updates_under_its_own_label() {
    let (world, _, secret) = with_secret("");
    world.call("db/0", &format!("secret-grant -r 0 {secret}"));
    world.read("web/0", &format!("{secret} --label theirs"));
    world.read("web/1", &secret);
    for password in ["two", "three"] {
        world.call("db/0", &format!("secret-set {secret} password={password}"));
    }
    for (unit, label) in [("web/0", "theirs"), ("web/1", "")] {
        let hook = world.enter(unit, "secret-changed");
        assert_eq!(
            [
                hook.variable("JUJU_SECRET_ID"),
                hook.variable("JUJU_SECRET_LABEL")
            ],
            [&secret, label]
        );
        hook.succeed();
        assert_eq!(world.run(unit), [""; 0]);
    }
}

#[test]
fn an_update_during_a_first_read_is_not_missed() {
    let (world, _, secret) = with_secret("");
    let mut reading = world.prod("db/1");
    reading.call(&format!("secret-get {secret}"));
    world.call("db/0", &format!("secret-set {secret} password=two"));
    reading.succeed();
    assert_eq!(world.settle(), ["db/1 secret-changed"]);
}

#[test]
fn a_revision_is_obsolete_once_nobody_tracks_it_and_stays_until_it_is_removed() {
    let (world, _, secret) = with_secret("");
    world.read("db/1", &secret);
    world.call("db/0", &format!("secret-set {secret} password=two"));
    assert_eq!(world.settle(), ["db/1 secret-changed"]);
    world.read("db/1", &format!("{secret} --refresh"));
    let hook = world.enter("db/0", "secret-remove");
    assert_eq!(
        [
            hook.variable("JUJU_SECRET_REVISION"),
            hook.variable("JUJU_SECRET_LABEL")
        ],
        ["1", "main"]
    );
    hook.succeed();
    assert_eq!(
        (world.settle().len(), world.revisions(&secret)),
        (0, vec![1, 2])
    );
    for revision in [1, 2] {
        assert_eq!(world.view().secrets().count(), 1);
        world.call(
            "db/0",
            &format!("secret-remove {secret} --revision {revision}"),
        );
    }
    assert_eq!(
        (world.settle().len(), world.view().secrets().count()),
        (0, 0)
    );
}

#[test]
fn the_hooks_come_in_their_order_after_leader_elected_and_on_whoever_leads() {
    let (world, _, secret) = with_secret("--rotate hourly --expire 1h ");
    world.call("db/0", &format!("secret-set {secret} password=two"));
    let failed = world.fail("db/0", "secret-remove");
    world.read("db/1", &secret);
    world.ok(|tx| tx.retry_hook(failed.id()));
    let mut hook = world.enter("db/0", "secret-remove");
    hook.call(&format!("secret-set {secret} password=three"));
    world.lead("db/0");
    hook.succeed();
    world.pass(HOUR);
    world.lead("db/1");
    assert_eq!(world.run("db/0"), [""; 0]);
    assert_eq!(
        world.run("db/1"),
        [
            "leader-elected",
            "secret-expired",
            "secret-rotate",
            "secret-changed"
        ]
    );
    world.read("db/1", &format!("{secret} --refresh"));
    assert_eq!(world.run("db/1"), ["secret-remove"]);
}

#[test]
fn a_hook_for_the_leader_comes_again_if_its_unit_has_ceased_to_lead() {
    let (world, _, secret) = with_secret("");
    world.call("db/0", &format!("secret-set {secret} password=two"));
    world.lead("db/0");
    let hook = world.claim("db/0", "secret-remove");
    world.advance(MINUTE);
    world.succeed(&hook);
    world.lead("db/1");
    assert_eq!(
        world.settle(),
        ["db/1 leader-elected", "db/1 secret-remove"]
    );
}

#[test]
fn none_runs_behind_a_failed_hook_or_on_a_dying_unit() {
    let (world, _, _) = with_secret("--expire 1h ");
    let failed = world.prod("db/0").fail();
    world.pass(HOUR);
    assert_eq!(world.settle(), [""; 0]);
    world.ok(|tx| tx.destroy_unit(&id("db/0")));
    world.ok(|tx| tx.skip_hook(failed.id()));
    assert!(
        world
            .run("db/0")
            .iter()
            .all(|hook| !hook.starts_with("secret"))
    );
}

#[test]
fn secret_expired_comes_every_five_minutes_until_the_revision_is_removed() {
    let (world, _, secret) = with_secret("--expire 1h ");
    world.pass(HOUR);
    assert_eq!(world.settle(), ["db/0 secret-expired"]);
    world.pass(4 * MINUTE);
    assert_eq!(world.settle(), [""; 0]);
    world.pass(MINUTE);
    let mut hook = world.enter("db/0", "secret-expired");
    hook.call(&format!("secret-set {secret} password=two"));
    hook.call(&format!("secret-remove {secret} --revision 1"));
    hook.succeed();
    world.pass(HOUR);
    assert_eq!(
        (world.settle().len(), world.revisions(&secret)),
        (0, vec![2])
    );
}

#[test]
fn an_expiry_goes_to_the_hooks_last_revision_in_whichever_order_it_is_set() {
    for (calls, expected) in [
        (["--expire 1h", "password=two"], &[false, true][..]),
        (["password=two", "--expire 1h"], &[false, true]),
        (["password=two --expire 1h", "password=one"], &[true]),
    ] {
        let (world, _, secret) = with_secret("");
        let mut hook = world.prod("db/0");
        for call in calls {
            hook.call(&format!("secret-set {secret} {call}"));
        }
        hook.succeed();
        let view = world.view();
        let revisions = view.secret_revisions(&id(&secret));
        let expires = revisions.map(|revision| revision.expires().is_some());
        assert_eq!(Vec::from_iter(expires), expected, "{calls:?}");
    }
}

#[test]
fn rotation_counts_from_the_scheduled_time_and_repeats_until_there_is_a_revision() {
    let (world, _, secret) = with_secret("--rotate hourly ");
    let scheduled = next_rotation(&world);
    world.pass(3 * HOUR + 10 * MINUTE);
    assert_eq!(world.settle(), ["db/0 secret-rotate"]);
    world.pass(5 * MINUTE);
    let mut hook = world.enter("db/0", "secret-rotate");
    hook.call(&format!("secret-set {secret} password=two"));
    hook.succeed();
    assert_eq!(next_rotation(&world), scheduled + 3 * HOUR);
    world.pass(10 * MINUTE);
    assert_eq!(world.settle(), ["db/0 secret-remove"]);

    world.call("db/0", &format!("secret-set {secret} --rotate never"));
    world.pass(HOUR);
    assert_eq!(world.settle(), [""; 0]);
}

#[test]
fn each_policy_has_its_period_and_months_are_those_of_the_calendar() {
    let (world, _, secret) = with_secret("");
    world.advance("2031-12-31T08:30:00Z".parse::<Timestamp>().unwrap() - world.now());
    world.ok(|tx| tx.claim_leadership(&id("db/0"), HOUR));
    world.settle();
    let first = |policy: &str| {
        world.call("db/0", &format!("secret-set {secret} --rotate {policy}"));
        next_rotation(&world).to_string()
    };
    assert_eq!(first("daily"), "2032-01-01T08:30:00Z");
    assert_eq!(first("weekly"), "2032-01-07T08:30:00Z");
    assert_eq!(first("quarterly"), "2032-03-31T08:30:00Z");
    assert_eq!(first("yearly"), "2032-12-31T08:30:00Z");
    world.advance(31 * 24 * HOUR);
    world.lead("db/0");
    world.settle();
    assert_eq!(first("monthly"), "2032-02-29T08:30:00Z");
}

#[test]
fn a_reader_that_was_moved_still_hears_of_the_change_if_a_later_one_is_taken_back() {
    let (world, _, secret) = with_secret("");
    world.read("db/1", &secret);
    let mut hook = world.prod("db/0");
    hook.call(&format!("secret-set {secret} password=two"));
    hook.call(&format!("secret-remove {secret} --revision 1"));
    hook.succeed();
    let mut hook = world.prod("db/0");
    ["three", "two"]
        .into_iter()
        .for_each(|it| _ = hook.call(&format!("secret-set {secret} password={it}")));
    hook.succeed();
    assert_eq!(world.settle(), ["db/1 secret-changed"]);
}

#[test]
fn secret_remove_comes_once_even_for_a_revision_that_is_the_latest_again_for_a_while() {
    let (world, _, secret) = with_secret("");
    world.call("db/0", &format!("secret-set {secret} password=two"));
    let mut hook = world.enter("db/0", "secret-remove");
    hook.call(&format!("secret-remove {secret} --revision 2"));
    hook.call(&format!("secret-set {secret} password=three"));
    hook.succeed();
    assert_eq!(
        (world.settle().len(), world.revisions(&secret)),
        (0, vec![1, 3])
    );
}
