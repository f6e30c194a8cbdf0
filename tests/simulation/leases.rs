//! The judge of leadership: who was granted each lease, under which term, and until when by true time.

use std::collections::BTreeMap;
use std::time::Duration;

use orchstate::{ApplicationName, Lease, UnitId, View};

use super::host::Host;
use super::tally::{Excuse::*, Situation::*};
use super::time::End;

#[derive(Default)]
pub struct Leases {
    granted: BTreeMap<ApplicationName, Granted>,
    /// The highest term of any history, lost or not.
    last_term: Option<u64>,
}

struct Granted {
    holder: UnitId,
    term: u64,
    end: End,
    /// The host's counts of clock steps and of outages when the lease was granted.
    upsets: [u64; 2],
}

impl Leases {
    /// Whether a unit's claim must be granted, or `None` if that hangs on an end which the judge cannot know.
    pub fn may_lead(&self, host: &mut Host, unit: &UnitId) -> Option<bool> {
        let is_alive = host.view().unit(unit).unwrap().life().is_alive();
        let Some(granted) = self.granted.get(unit.application()) else {
            return Some(is_alive);
        };
        match host.is_over(granted.end, LeadersLeaseMayBeOver)? {
            true => Some(is_alive),
            false => Some(granted.holder == *unit),
        }
    }

    pub fn note_grant(&mut self, host: &mut Host, unit: &UnitId, length: Duration) {
        let term = host.view().lease(unit.application()).unwrap().term();
        let earlier = self.granted.get(unit.application());
        let may_hold = earlier.filter(|old| host.time.is_over(old.end) != Some(true));
        let is_renewal = may_hold.is_some_and(|old| old.holder == *unit && old.term == term);
        assert!(
            is_renewal || Some(term) > self.last_term,
            "the term {term} repeats"
        );
        self.last_term = self.last_term.max(Some(term));
        let granted = Granted {
            holder: unit.clone(),
            term,
            end: host.lease_of(length),
            upsets: host.upsets,
        };
        self.granted.insert(unit.application().clone(), granted);
    }

    /// Going back to a backup ends every lease.
    pub fn go_back(&mut self) {
        self.granted.clear();
    }

    pub fn check(&mut self, host: &mut Host, view: &View) {
        self.granted.retain(|name, granted| {
            let Some(lease) = view.lease(name) else {
                let is_over = host.time.is_over(granted.end) != Some(false);
                assert!(
                    is_over || view.unit(&granted.holder).is_err(),
                    "the lease of {name} ends early"
                );
                return false;
            };
            assert_eq!(
                (lease.holder(), lease.term()),
                (&granted.holder, granted.term)
            );
            host.time.check_shown(&lease, lease.expires(), granted.end);
            let holds = host.time.is_over(granted.end) == Some(false);
            let [has_stepped, was_down] = [0, 1].map(|at| host.upsets[at] > granted.upsets[at]);
            host.seen
                .note_if(holds && has_stepped, LeaseHeldThroughAClockStep);
            host.seen
                .note_if(holds && was_down, LeaseHeldThroughDowntime);
            true
        });
        assert_eq!(
            view.count::<Lease>(),
            self.granted.len(),
            "nobody was granted a lease"
        );
    }

    pub fn ends(&self) -> impl Iterator<Item = End> {
        self.granted.values().map(|granted| granted.end)
    }
}

/// Whether a unit leads at this moment, by the end that the state shows and [`Leases::check`] has judged.
pub fn leads(host: &Host, view: &View, unit: &UnitId) -> bool {
    (view.lease(unit.application()))
        .is_some_and(|lease| lease.holder() == unit && !host.time.until(lease.expires()).is_zero())
}
