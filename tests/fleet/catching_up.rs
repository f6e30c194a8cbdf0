//! A unit that is far behind in a large relation hears of everything, in the manual's order.

use std::collections::BTreeSet;

use orchstate::{HookKind, HookOutcome};

use crate::backlog::{Backlog, MIXES, Mix, News, unit_of};
use crate::support::{sample, stride};

/// What `web/0` has yet to hear, by the numbers of the units of `db`.
#[derive(Default)]
struct Unheard {
    arrivals: BTreeSet<u64>,
    changes: BTreeSet<u64>,
    departures: BTreeSet<u64>,
    gone: BTreeSet<u64>,
    /// The unit that it has just joined.
    owed: Option<u64>,
    /// The last change of the round.
    turn: Option<u64>,
}

impl Mix {
    fn without_writer(self) -> Self {
        let writer = |_, _| None;
        Self { writer, ..self }
    }
}

impl Unheard {
    fn new(mix: Mix, units: u64) -> Self {
        let mut unheard = Self::default();
        for unit in 0..units {
            match (mix.news)(unit, units) {
                News::Nothing => {}
                News::Arrived | News::ArrivedAndChanged => _ = unheard.arrivals.insert(unit),
                News::Changed => unheard.write(unit),
                News::Departed => unheard.leave(unit),
            }
        }
        unheard
    }

    fn write(&mut self, unit: u64) {
        if !self.arrivals.contains(&unit) {
            self.changes.insert(unit);
        }
    }

    fn leave(&mut self, unit: u64) {
        self.changes.remove(&unit);
        if self.gone.insert(unit) && !self.arrivals.remove(&unit) {
            self.departures.insert(unit);
        }
    }

    /// Checks a hook as it is claimed. Arrivals and departures go from the lowest up, and changes in rounds.
    fn claim(&mut self, kind: &HookKind) {
        match (kind, self.owed.take()) {
            (HookKind::Changed { unit, .. }, Some(owed)) => {
                assert_eq!(unit.number(), owed);
                self.changes.remove(&owed);
            }
            (HookKind::Changed { unit, .. }, None) => {
                let after_turn = self
                    .turn
                    .and_then(|turn| self.changes.range(turn + 1..).next());
                let is_next = [after_turn, self.changes.first()].contains(&Some(&unit.number()));
                assert!(is_next, "{kind} is out of turn in {:?}", self.changes);
                self.changes.remove(&unit.number());
                self.turn = Some(unit.number());
            }
            (HookKind::Joined { unit, .. }, None) => {
                self.owed = self.arrivals.pop_first();
                assert_eq!(self.owed, Some(unit.number()));
            }
            (HookKind::Departed { unit, .. }, None) => {
                assert_eq!(self.departures.pop_first(), Some(unit.number()));
            }
            other => panic!("{other:?}"),
        }
    }

    fn is_empty(&self) -> bool {
        self.arrivals.is_empty() && self.changes.is_empty() && self.departures.is_empty()
    }
}

#[test]
#[ignore = "slow"]
fn every_backlog_is_heard_in_order_while_units_write_and_leave() {
    const UNITS: u64 = 60;
    for seed in 0..u64::from(20 / stride()) {
        for mix in MIXES {
            let backlog = Backlog::new(mix.without_writer(), UNITS);
            let (mut unheard, mut random) =
                (Unheard::new(mix, UNITS), fastrand::Rng::with_seed(seed));
            let mut hooks = 0;
            backlog.work_off(|hook| {
                unheard.claim(hook.kind());
                hooks += 1;
                for event in 0..if hooks < 2 * UNITS { random.u8(..4) } else { 0 } {
                    let unit = match hook.kind() {
                        HookKind::Joined { unit, .. } | HookKind::Changed { unit, .. }
                            if random.u8(..4) == 0 =>
                        {
                            unit.number()
                        }
                        _ => random.u64(..UNITS),
                    };
                    if random.u8(..8) == 0 {
                        backlog.force(unit);
                        unheard.leave(unit);
                    } else if !unheard.gone.contains(&unit) {
                        backlog.write(unit, &format!("{hooks} {event}"));
                        unheard.write(unit);
                    }
                }
                if hooks % 8 == 0 {
                    backlog.state.snapshot().check_invariants().unwrap();
                }
            });
            assert!(unheard.is_empty(), "{} with seed {seed}", mix.name);
        }
    }
}

#[test]
fn a_hook_writes_as_little_in_a_large_backlog_as_in_a_small_one() {
    for mix in sample(MIXES) {
        let [small, large] = [30, 150].map(|units| {
            let (backlog, mut bytes) = (Backlog::new(mix, units), 0);
            let hooks = backlog.work_off(|hook| {
                let outcome = HookOutcome::succeeded();
                let report = backlog
                    .state
                    .prepare(|tx| tx.report_hook(hook.id(), outcome));
                bytes += report.unwrap().1.unwrap().as_bytes().len() as u64;
            });
            assert_eq!(backlog.state.stats().rows["orchstate.relation_cursors"], 0);
            bytes / hooks
        });
        assert!(large < small * 3 / 2, "{}: {small}, then {large}", mix.name);
    }
}

#[test]
#[ignore = "slow"]
fn a_unit_that_is_restored_or_destroyed_in_the_middle_of_a_backlog_carries_on() {
    let web = unit_of("web", 0);
    for mix in MIXES {
        let backlog = Backlog::new(mix.without_writer(), 40);
        let state = &backlog.state;
        for _ in 0..19 {
            let hook = state.transact(|tx| tx.claim_hook(&web)).unwrap().unwrap();
            (state.transact(|tx| tx.report_hook(hook.id(), HookOutcome::succeeded()))).unwrap();
        }
        let (before, mut image) = (state.snapshot(), Vec::new());
        before.write_image(&mut image).unwrap();
        state.restore(image.as_slice()).unwrap();
        assert_eq!(state.snapshot().next_hook(&web), before.next_hook(&web));

        state
            .transact(|tx| tx.destroy_relation(&backlog.relation))
            .unwrap();
        state.snapshot().check_invariants().unwrap();
        let mut joined = before.joined_units(&web, &backlog.relation);
        backlog.work_off(|hook| {
            if let HookKind::Departed { unit, .. } = hook.kind() {
                assert_eq!(joined.next(), Some(unit));
            }
        });
        assert_eq!(joined.next(), None);
    }
}
