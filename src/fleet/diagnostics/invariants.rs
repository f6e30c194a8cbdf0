//! The invariants of the fleet's tables.

use std::collections::BTreeMap;

use crate::fleet::STARTS;
use crate::fleet::application::{LeaderSetting, LeaderSettings};
use crate::fleet::charm::{OptionsDigest, StoredCharm, StoredDigest, StoredOption};
use crate::fleet::hook::{Audience, Notice, Subject, due_hook};
use crate::fleet::machine::{Absence, OpenStarts, Provision};
use crate::fleet::relation::{
    CursorRange, MemberState, Membership, Owner, Presence, Setting, StoredSettings,
};
use crate::fleet::secret::{Grant, Grantee, Tracker};
use crate::fleet::{
    Agent, Application, ApplicationName, Hook, Lease, Life, Machine, QueuedHook, Relation, Secret,
    SecretOwner, SecretRevision, Task, TaskLine, TaskState, Unit, UnitId, WorkloadStatus,
};
use crate::store::{Audit, Record, View};
use crate::work::{Due, Standing};

pub(crate) fn audit(view: &View, audit: &mut Audit) {
    // Until format 1 is converted, it has no cursors and its statuses show no failed hooks.
    let is_converted = (view.lookup(Application::IN_FORMAT_1, &()).next()).is_none();
    machines(view, audit);
    applications(view, audit);
    units(view, audit);
    relations(view, audit);
    charms(view, audit);
    notices_and_tasks(view, audit);
    secrets(view, audit);
    if is_converted {
        statuses(view, audit);
        cursors(view, audit);
    }
}

fn life_of<R: Record>(view: &View, key: &R::Key, life: fn(&R) -> Life) -> Option<Life> {
    view.peek::<R>(key).map(|row| life(row))
}

fn has_unit(view: &View, unit: &UnitId) -> bool {
    view.peek::<Unit>(unit).is_some()
}

fn machines(view: &View, audit: &mut Audit) {
    for machine in view.machines() {
        let mut require = |holds, rule| audit.require::<Machine>(machine, holds, rule);
        let (id, units) = (machine.id(), view.units_on(machine.id()).count() as u64);
        let parent = id
            .parent()
            .map(|parent| life_of(view, &parent, Machine::life));
        require(
            parent.is_none_or(|life| life == Some(Life::Alive)),
            "a container's parent is Alive",
        );
        require(machine.unit_count() == units, "it counts its units");
        require(
            machine.life != Life::Dead || units == 0,
            "a Dead machine has no unit",
        );
        require(id.was_issued(view), "its id was issued");
        require(
            view.is_lock_sound(id),
            "its lock is held or on offer while a unit waits for it",
        );
        let is_awaiting = machine.life.is_alive() && machine.instance().is_none();
        let has_starts = view.peek::<OpenStarts>(id).is_some() || STARTS.get(view, id).is_some();
        require(
            is_awaiting || !has_starts,
            "it has starts only while it needs an instance",
        );
        let is_leased = STARTS
            .get(view, id)
            .is_some_and(|attempts| attempts.standing == Standing::Claimed);
        require(
            (machine.provision == Provision::Claimed)
                == (is_leased && view.peek::<OpenStarts>(id).is_some()),
            "a start in flight has a lease and a nonce",
        );
    }
    for starts in view.rows::<OpenStarts>() {
        audit.require::<OpenStarts>(
            starts,
            view.peek::<Machine>(&starts.machine).is_some(),
            "its machine exists",
        );
    }
    for absence in view.rows::<Absence>() {
        let is_alive = life_of(view, &absence.machine, Machine::life) == Some(Life::Alive);
        audit.require::<Absence>(absence, is_alive, "its machine is Alive");
    }
}

fn applications(view: &View, audit: &mut Audit) {
    for application in view.applications() {
        let mut require = |holds, rule| audit.require::<Application>(application, holds, rule);
        let name = application.name();
        let alive = view
            .units_of(name)
            .filter(|unit| unit.life.is_alive())
            .count() as u64;
        require(
            application.alive_units() == alive,
            "it counts its Alive units",
        );
        let is_held =
            view.units_of(name).next().is_some() || view.relations_of(name).next().is_some();
        require(
            application.life.is_alive() || is_held,
            "a Dying application goes with its last unit and relation",
        );
        let charm = application
            .charm()
            .map(|charm| view.peek::<StoredCharm>(&charm.number));
        let declares = |charm: &StoredCharm| charm.charm.endpoints() == application.endpoints();
        require(
            charm.is_none_or(|found| found.is_some_and(|stored| declares(stored))),
            "its endpoints are its charm's",
        );
    }
    for due in view.rows::<Due>().filter(|due| due.kind == Lease::DEADLINE) {
        let has_lease = due
            .subject
            .parse()
            .is_ok_and(|name| view.lease(&name).is_some());
        audit.require::<Due>(due, has_lease, "its lease exists");
    }
    for lease in view.rows::<Lease>() {
        let due = (Lease::DEADLINE.into(), lease.key().as_str().into());
        audit.require::<Lease>(lease, has_unit(view, lease.holder()), "its holder exists");
        audit.require::<Lease>(lease, view.peek::<Due>(&due).is_some(), "it has a deadline");
    }
}

fn units(view: &View, audit: &mut Audit) {
    for unit in view.units() {
        let mut require = |holds, rule| audit.require::<Unit>(unit, holds, rule);
        let (id, is_alive) = (unit.id(), unit.life.is_alive());
        let lives_on = |life: Option<Life>| life.is_some_and(|life| life.is_alive() || !is_alive);
        require(
            lives_on(life_of(view, id.application(), Application::life)),
            "its application exists, and is Alive while it is",
        );
        let machine = unit.machine().map(|id| life_of(view, id, Machine::life));
        require(
            machine.is_none_or(lives_on),
            "its machine exists, and is Alive while it is",
        );
        let principal = unit.principal().map(|id| view.peek::<Unit>(id));
        let hosts = |host: &Unit| lives_on(Some(host.life)) && host.machine() == unit.machine();
        require(
            principal.is_none_or(|found| found.is_some_and(|principal| hosts(principal))),
            "its principal is on its machine, and is Alive while it is",
        );
        require(
            id.number() < view.issued(&id.application().unit_counter()),
            "its id was issued",
        );
        let is_due = view.peek::<Agent>(id).map(|agent| agent.is_due());
        require(
            is_due == Some(due_hook(view, id).is_some()),
            "it is listed as having a hook due just while it has one",
        );
        let is_held = Agent::is_busy(view, id) || view.subordinates(id).next().is_some();
        require(
            is_alive || is_held,
            "a Dying unit goes with its last hook and subordinate",
        );
    }
    for agent in view.rows::<Agent>() {
        audit.require::<Agent>(agent, has_unit(view, &agent.key()), "its unit exists");
    }
    for queued in view.rows::<QueuedHook>() {
        audit.require::<QueuedHook>(queued, has_unit(view, &queued.key().0), "its unit exists");
    }
    for hook in view.rows::<Hook>() {
        let member = (hook.kind().relation())
            .map(|relation| view.peek::<Membership>(&(hook.key(), *relation)));
        audit.require::<Hook>(hook, has_unit(view, hook.unit()), "its unit exists");
        audit.require::<Hook>(
            hook,
            member.is_none_or(|member| member.is_some()),
            "its unit is in its relation",
        );
    }
}

fn relations(view: &View, audit: &mut Audit) {
    for relation in view.relations() {
        let mut require = |holds, rule| audit.require::<Relation>(relation, holds, rule);
        let is_alive = relation.life.is_alive();
        let takes_part = |name| {
            view.peek::<Application>(name).is_some_and(|application| {
                let is_served = relation.is_implicit_for(name)
                    || relation.served_by(name, application.endpoints()).is_some();
                !is_alive || (application.life.is_alive() && is_served)
            })
        };
        require(
            relation.applications().all(takes_part),
            "its applications exist, and are Alive with its endpoints while it is",
        );
        let is_held = Membership::of_relation(view, *relation.id())
            .next()
            .is_some();
        require(
            is_alive || is_held,
            "a Dying relation goes with the last unit in scope",
        );
        require(relation.id().was_issued(view), "its id was issued");
    }
    for member in view.rows::<Membership>() {
        let lives = [
            life_of(view, &member.unit, Unit::life),
            life_of(view, &member.relation, Relation::life),
        ];
        let is_ending = lives != [Some(Life::Alive); 2];
        let mut require = |holds, rule| audit.require::<Membership>(member, holds, rule);
        require(
            lives.iter().all(Option::is_some),
            "its unit and its relation exist",
        );
        require(
            member.state == MemberState::Entered || member.is_ending() == is_ending,
            "it is ending just while its unit or its relation is Dying",
        );
        let joined = view.joined_units(&member.unit, &member.relation).count() as u64;
        require(
            member.joined == joined,
            "it counts the units that it has joined",
        );
    }
    for stored in view.rows::<StoredSettings>() {
        let has_relation = view.peek::<Relation>(&stored.relation).is_some();
        audit.require::<StoredSettings>(stored, has_relation, "its relation exists");
    }
    for setting in view.rows::<Setting>() {
        let has_owner = view.peek::<StoredSettings>(&setting.of).is_some();
        audit.require::<Setting>(setting, has_owner, "its owner's settings exist");
    }
}

fn charms(view: &View, audit: &mut Audit) {
    for stored in view.rows::<StoredCharm>() {
        let mut require = |holds, rule| audit.require::<StoredCharm>(stored, holds, rule);
        require(stored.is_used(view), "an application or a unit is on it");
        let mut options = view.range_prefix::<StoredOption>(&stored.number);
        require(
            options.all(|option| option.fits(&stored.charm)),
            "the values of its options fit their types",
        );
        let digest = OptionsDigest::of(view, stored.number);
        require(
            digest == OptionsDigest::recompute(view, stored.number),
            "its digest is that of its options",
        );
    }
    let has_charm = |number| view.peek::<StoredCharm>(&number).is_some();
    for agent in view.rows::<Agent>() {
        audit.require::<Agent>(
            agent,
            agent.charm.is_none_or(|charm| has_charm(charm.number)),
            "its charm exists",
        );
    }
    for option in view.rows::<StoredOption>() {
        audit.require::<StoredOption>(option, has_charm(option.key().0), "its charm exists");
    }
    for digest in view.rows::<StoredDigest>() {
        audit.require::<StoredDigest>(digest, has_charm(digest.key()), "its charm exists");
    }
}

fn has_application(view: &View, name: &ApplicationName) -> bool {
    view.peek::<Application>(name).is_some()
}

fn notices_and_tasks(view: &View, audit: &mut Audit) {
    for notice in view.rows::<Notice>() {
        let has_audience = match &notice.audience {
            Audience::Unit(unit) => has_unit(view, unit),
            Audience::Leader(name) => has_application(view, name),
        };
        let has_subject = match notice.subject {
            Subject::SecretExpired(id, number) | Subject::SecretRemove(id, number) => {
                view.secret_revision(id, number).is_ok()
            }
            Subject::SecretRotate(id) | Subject::SecretChanged(id) => view.secret(&id).is_ok(),
            Subject::Task(id) => view.task(&id).is_ok_and(|task| !task.state().is_finished()),
            Subject::LeaderSettings | Subject::UpdateStatus => true,
        };
        audit.require::<Notice>(
            notice,
            has_audience && has_subject,
            "its audience and its subject exist",
        );
    }
    for task in view.tasks() {
        let notice = (
            Audience::Unit(task.unit().clone()),
            Subject::Task(*task.id()),
        );
        let is_noticed = view.peek::<Notice>(&notice).is_some();
        audit.require::<Task>(
            task,
            is_noticed != task.state().is_finished(),
            "its unit has a notice of it until it finishes",
        );
        let is_run = view
            .running_task(task.unit())
            .is_some_and(|running| running.id() == task.id());
        audit.require::<Task>(
            task,
            is_run == (task.state() == TaskState::Running),
            "its unit knows just while it is running",
        );
    }
    for line in view.rows::<TaskLine>() {
        audit.require::<TaskLine>(line, view.task(&line.key().0).is_ok(), "its task exists");
    }
    for settings in view.rows::<LeaderSettings>() {
        audit.require::<LeaderSettings>(
            settings,
            has_application(view, &settings.key()),
            "its application exists",
        );
    }
    for setting in view.rows::<LeaderSetting>() {
        let has_settings = view.peek::<LeaderSettings>(&setting.key().0).is_some();
        audit.require::<LeaderSetting>(
            setting,
            has_settings,
            "its application's leader settings exist",
        );
    }
}

fn secrets(view: &View, audit: &mut Audit) {
    for secret in view.secrets() {
        let has_owner = match secret.owner() {
            SecretOwner::Model => true,
            SecretOwner::Application(name) => has_application(view, name),
            SecretOwner::Unit(unit) => has_unit(view, unit),
        };
        audit.require::<Secret>(secret, has_owner, "its owner exists");
        let last = view
            .secret_revisions(secret.id())
            .next_back()
            .map(SecretRevision::number);
        audit.require::<Secret>(
            secret,
            last == Some(secret.latest_revision()),
            "it knows its latest revision",
        );
    }
    for revision in view.rows::<SecretRevision>() {
        audit.require::<SecretRevision>(
            revision,
            view.secret(&revision.key().0).is_ok(),
            "its secret exists",
        );
    }
    for grant in view.rows::<Grant>() {
        let has_grantee = match &grant.to {
            Grantee::Application(name) => has_application(view, name),
            Grantee::Unit(unit) => has_unit(view, unit),
        };
        let has_relation = grant.relation.is_none_or(|id| view.relation(&id).is_ok());
        let holds = has_grantee && has_relation && view.secret(&grant.secret).is_ok();
        audit.require::<Grant>(
            grant,
            holds,
            "its secret, its grantee and its relation exist",
        );
    }
    for tracker in view.rows::<Tracker>() {
        let may_read = has_unit(view, &tracker.unit)
            && view.readable_secret(&tracker.unit, tracker.secret).is_ok();
        audit.require::<Tracker>(tracker, may_read, "its unit may read its secret");
        let has_revision = view
            .secret_revision(tracker.secret, tracker.revision)
            .is_ok();
        audit.require::<Tracker>(tracker, has_revision, "its revision exists");
    }
}

fn statuses(view: &View, audit: &mut Audit) {
    for unit in view
        .failed_hooks()
        .filter_map(|hook| view.peek::<Unit>(hook.unit()))
    {
        let shows_it = unit.workload_status().value() == WorkloadStatus::Error;
        audit.require::<Unit>(unit, shows_it, "a failed hook shows as an error");
    }
    for application in view.applications() {
        let is_current = view
            .derived_status(application)
            .is_none_or(|status| application.status == Some(status));
        audit.require::<Application>(
            application,
            is_current,
            "it shows its worst unit's status until a leader sets one",
        );
    }
}

fn cursors(view: &View, audit: &mut Audit) {
    let mut joined_by = BTreeMap::<_, u64>::new();
    for member in view.rows::<Membership>() {
        let mut require = |holds, rule| audit.require::<Membership>(member, holds, rule);
        require(
            member.is_news_consistent(view),
            "it knows what kinds of news it has",
        );
        let own = view.peek::<Presence>(&Presence::key_in(member, &member.unit));
        let is_shown = own.is_some_and(|presence| presence.left.is_none());
        require(
            is_shown == (member.state == MemberState::Visible),
            "others see it just while it is visible",
        );
        for unit in view.joined_units(&member.unit, &member.relation) {
            *joined_by.entry(Presence::key_in(member, unit)).or_default() += 1;
        }
    }
    for presence in view.rows::<Presence>() {
        let mut require = |holds, rule| audit.require::<Presence>(presence, holds, rule);
        let joined_by = joined_by.remove(&presence.key()).unwrap_or(0);
        let life = life_of(view, &presence.relation, Relation::life);
        require(life.is_some(), "its relation exists");
        let is_counted = presence.joined_by == joined_by
            || (life == Some(Life::Dying) && presence.joined_by > joined_by);
        require(is_counted, "it counts the units that have joined it");
        require(
            !presence.is_unused(view),
            "a unit that has left is forgotten once nobody has it joined",
        );
        let settings = (presence.relation, Owner::Unit(presence.unit.clone()));
        require(
            view.peek::<StoredSettings>(&settings).is_some(),
            "its settings can be read",
        );
    }
    for range in view.rows::<CursorRange>() {
        let has_news =
            |member: &Membership| member.news.events().next().is_some() || member.is_ending();
        let is_behind = view
            .peek::<Membership>(&range.member)
            .is_some_and(|member| has_news(member));
        audit.require::<CursorRange>(range, is_behind, "its unit has news in that relation");
    }
    for stored in view.rows::<StoredSettings>() {
        if let Owner::Unit(unit) = &stored.owner {
            let is_read = has_unit(view, unit) || stored.is_read(view, unit);
            audit.require::<StoredSettings>(
                stored,
                is_read,
                "a removed unit's settings go once it is departed",
            );
        }
    }
}
