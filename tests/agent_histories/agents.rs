//! The units' agents, which claim hooks, report them and lose them.

use std::time::Duration;

use orchstate::fleet::{HookContext, TaskState};
use orchstate::{Hook, HookKind, Life, Timestamp, UnitId};

use crate::judge::assert_hidden;
use crate::run::{MAX_UNITS, Run, pick};
use crate::secrets::{Verdict, leads};
use crate::steps::{Call, End};
use crate::tools::Writes;

const LEASE: Duration = Duration::from_secs(90);

/// A hook or a task in flight.
pub struct Running {
    pub hook: Hook,
    pub context: HookContext,
    pub writes: Writes,
    pub holds_machine: bool,
    lease_end: Option<Timestamp>,
}

impl Run {
    /// A unit with nothing to do is given a task, so that it can make its calls.
    pub fn act(
        &mut self,
        unit: usize,
        leased: bool,
        calls: &[Call],
        end: Option<End>,
    ) -> Option<()> {
        let id = pick(self.model.units.keys().cloned(), unit)?;
        if !self.running.contains_key(&id) && self.claim(&id, leased).is_none() {
            self.queue_task(&id, (unit / 8).is_multiple_of(2));
            self.check_quickly();
            self.claim(&id, leased)?;
        }
        calls.iter().for_each(|call| self.call(&id, *call));
        self.check_quickly();
        self.report(&id, end?);
        Some(())
    }

    pub fn claim_batch(&mut self, limit: usize, leased: bool) -> Vec<UnitId> {
        let view = self.view();
        let hooks = self
            .attempt(|tx| {
                if leased {
                    tx.lease_hooks(limit, LEASE)
                } else {
                    tx.claim_hooks(limit)
                }
            })
            .unwrap();
        for unit in view.units().map(|unit| unit.id()) {
            if view.next_hook(unit).unwrap().is_none() {
                self.passed_over.remove(unit);
                continue;
            }
            let count = self.passed_over.entry(unit.clone()).or_default();
            *count += 1;
            assert!(*count <= 4 * MAX_UNITS, "{unit} is starved by batches");
        }
        let served: Vec<_> = hooks.iter().map(|hook| hook.unit().clone()).collect();
        self.model.prune(&self.view());
        for hook in hooks {
            self.begin(&view, hook, leased);
        }
        if served.len() < limit {
            let view = self.view();
            for unit in view.units().map(|unit| unit.id()) {
                assert_eq!(
                    view.next_hook(unit).unwrap(),
                    None,
                    "a short batch left out {unit}"
                );
            }
        }
        served
    }

    /// Runs up to `hooks` hooks, and tells whether they ran out.
    pub fn work(&mut self, hooks: usize) -> bool {
        for _ in 0..hooks {
            let Some(unit) = self.claim_batch(1, false).pop() else {
                return true;
            };
            self.check_wakeups();
            self.report(&unit, End::Succeeds);
            self.check_quickly();
        }
        false
    }

    pub fn flood(&mut self, unit: usize) -> Option<()> {
        let unit = pick(self.model.units.keys().cloned(), unit)?;
        let waiting = self
            .view()
            .next_hook(&unit)
            .unwrap()
            .filter(|kind| !matches!(kind, HookKind::Task { .. }));
        let mut ran_a_hook = false;
        for _ in 0..24 {
            self.view().unit(&unit).ok()?;
            self.queue_task(&unit, false);
            let kind = self.claim(&unit, false)?;
            ran_a_hook |= !matches!(kind, HookKind::Task { .. });
            self.report(&unit, End::Succeeds);
            self.check_quickly();
        }
        assert!(
            ran_a_hook || matches!(waiting, None | Some(HookKind::UpdateStatus)),
            "tasks starve {unit} of {waiting:?}"
        );
        for _ in 0..24 {
            self.view()
                .unit(&unit)
                .ok()
                .filter(|unit| unit.life() == Life::Alive)?;
            self.queue_task(&unit, false);
            self.work(1);
        }
        Some(())
    }

    /// Ends every hook in flight, retries those that failed, and runs hooks until none is due.
    pub fn settle(&mut self) {
        while let Some(unit) = self.running.keys().next().cloned() {
            self.report(&unit, End::Succeeds);
            self.check_quickly();
        }
        for hook in self.view().failed_hooks() {
            self.attempt(|tx| tx.retry_hook(hook.id())).unwrap();
            self.check_quickly();
        }
        assert!(self.work(3000), "the hooks never end");
        self.check();
    }

    pub fn report(&mut self, unit: &UnitId, end: End) {
        let Running {
            hook,
            context,
            writes,
            ..
        } = self.running.remove(unit).unwrap();
        self.trail.push(format!("  {hook}: {end:?}"));
        let (view, reason) = (self.view(), self.mark());
        let succeeded = end == End::Succeeds && self.commit(&hook, context.clone(), &writes);
        if !succeeded {
            let outcome = context.failed(reason);
            assert_hidden(&format!("{outcome:?}"));
            self.attempt(|tx| tx.report_hook(hook.id(), outcome))
                .expect("a failure was refused");
        }
        if let HookKind::Task { task, .. } = hook.kind() {
            let task = self.model.tasks.get_mut(task).unwrap();
            task.state = if succeeded && !writes.fails {
                TaskState::Completed
            } else {
                TaskState::Failed
            };
            task.result = writes.result;
            assert_eq!(
                self.view().failed_hook(unit).is_some(),
                view.failed_hook(unit).is_some()
            );
        } else if succeeded {
            self.model
                .note_finish(&view, unit, hook.kind(), self.clock.now());
        }
    }

    /// Drops the hooks whose leases the engine has ended, none of which may be early.
    pub fn end_overdue_hooks(&mut self) {
        let (view, now) = (self.view(), self.clock.now());
        self.lose_hooks(|running| {
            let ended = match running.hook.kind() {
                HookKind::Task { task, .. } => {
                    view.task(task).unwrap().state() != TaskState::Running
                }
                _ => view.hook_in_flight(running.hook.unit()).is_none(),
            };
            assert!(
                !ended || running.lease_end.is_some_and(|end| end <= now),
                "{} ended early",
                running.hook
            );
            ended
        });
    }

    /// Drops hooks that the engine has given up, and sees that their late reports are refused.
    pub fn lose_hooks(&mut self, is_lost: impl Fn(&Running) -> bool) {
        let lost: Vec<_> = self
            .running
            .extract_if(.., |_, running| is_lost(running))
            .collect();
        for (_, Running { hook, context, .. }) in lost {
            let late = self.attempt(|tx| tx.report_hook(hook.id(), context.succeeded()));
            assert!(late.is_none(), "the late report of {hook} was taken");
            if let HookKind::Task { task, .. } = hook.kind() {
                let state = &mut self.model.tasks.get_mut(task).unwrap().state;
                if !state.is_finished() {
                    *state = TaskState::Failed;
                }
            }
        }
    }

    fn claim(&mut self, unit: &UnitId, leased: bool) -> Option<HookKind> {
        let view = self.view();
        let hook = self
            .attempt(|tx| {
                if leased {
                    tx.lease_hook(unit, LEASE)
                } else {
                    tx.claim_hook(unit)
                }
            })
            .unwrap();
        let kind = hook.as_ref().map(|hook| hook.kind().clone());
        assert_eq!(
            kind,
            view.next_hook(unit).unwrap(),
            "next_hook was wrong about {unit}"
        );
        self.model.prune(&self.view());
        self.begin(&view, hook?, leased);
        self.check_wakeups();
        kind
    }

    fn begin(&mut self, before: &orchstate::Snapshot, hook: Hook, leased: bool) {
        let (unit, now) = (hook.unit().clone(), self.clock.now());
        self.trail.push(format!("{hook} is claimed at {now:?}"));
        self.check_claim(before, &hook);
        let mut holds_machine = true;
        if let HookKind::Task { task, .. } = hook.kind() {
            let task = self.model.tasks.get_mut(task).unwrap();
            assert!(
                self.tasks_run.insert(task.mark.clone()),
                "{hook} runs twice"
            );
            assert_eq!((task.state, &task.unit), (TaskState::Pending, &unit));
            (task.state, holds_machine) = (TaskState::Running, !task.parallel);
        } else {
            self.model.note_claim(&unit, hook.kind(), now);
        }
        assert!(
            !holds_machine || self.machine_is_free(&unit),
            "{hook} shares its machine"
        );
        self.passed_over.remove(&unit);
        let context = self.attempt(|tx| tx.hook_context(hook.id())).unwrap();
        let running = Running {
            hook,
            context,
            writes: Writes::default(),
            holds_machine,
            lease_end: leased.then(|| now + LEASE),
        };
        assert!(
            self.running.insert(unit, running).is_none(),
            "a unit runs two hooks"
        );
    }

    /// Reports a hook as succeeded, and tells whether the engine took that.
    fn commit(&mut self, hook: &Hook, context: HookContext, writes: &Writes) -> bool {
        let (view, unit) = (self.view(), hook.unit());
        let mut secrets = self.model.secrets.clone();
        let (mut verdict, made) = secrets.replay(&view, unit, &writes.edits);
        if writes.leader_value.is_some() && !leads(&view, unit) {
            verdict = Verdict::Refuse;
        }
        if writes.announces
            || writes
                .ports
                .keys()
                .any(|port| self.port_is_taken(unit, port))
        {
            verdict = verdict.max(Verdict::Either);
        }
        let outcome = context.succeeded();
        assert_hidden(&format!("{outcome:?}"));
        // An agent may be another process.
        let outcome = serde_json::from_str(&serde_json::to_string(&outcome).unwrap()).unwrap();
        if self
            .attempt(|tx| tx.report_hook(hook.id(), outcome))
            .is_none()
        {
            assert_ne!(verdict, Verdict::Accept, "the report of {hook} was refused");
            return false;
        }
        assert_ne!(verdict, Verdict::Refuse, "the report of {hook} was taken");

        if let HookKind::SecretRotate { secret } = hook.kind()
            && made.get(secret).is_some_and(|number| {
                secrets
                    .0
                    .get(secret)
                    .is_some_and(|secret| secret.latest() == *number)
            })
        {
            let (before, after) = (
                view.secret(secret).unwrap(),
                self.view().secret(secret).unwrap(),
            );
            let next = after.next_rotation();
            assert!(
                next > before.next_rotation() || next > Some(self.clock.now()),
                "a rotation did not count"
            );
        }
        self.model.secrets = secrets;
        let record = self.model.units.get_mut(unit).unwrap();
        for (port, open) in &writes.ports {
            record.ports.remove(port);
            record.ports.extend(open.then(|| port.clone()));
        }
        if let Some(version) = &writes.version {
            record.version = version.clone();
        }
        if let Some(value) = &writes.leader_value {
            record.heard = Some(value.clone());
            self.model
                .leader_settings
                .insert(unit.application().clone(), value.clone());
        }
        true
    }
}
