//! The worker that calls `expire`. It reads the next deadline only when its watcher says so.

use orchstate::{Lease, Timestamp, View};

use super::bell::Bell;
use super::host::Host;
use super::stacks::Stacks;
use super::tally::Situation::LeaseExpired;

pub struct Timer {
    bell: Bell,
    pub alarm: Option<Timestamp>,
}

impl Timer {
    pub fn new(host: &Host) -> Self {
        Self {
            bell: host.bell(host.state.watch_deadlines()),
            alarm: None,
        }
    }

    pub fn turn(&mut self, host: &mut Host, stacks: &Stacks) -> Option<()> {
        let (before, now) = (host.view(), host.now());
        if self.bell.rang() {
            self.alarm = before.next_deadline();
        }
        assert_eq!(self.alarm, before.next_deadline(), "the timer slept on");
        self.alarm.take_if(|alarm| *alarm <= now)?;
        if let Some(expired) = host.must(|tx| tx.expire()) {
            let after = host.view();
            assert!(expired > 0 && after.next_deadline().is_none_or(|next| next > now));
            let unexpired = before.rows::<Lease>().filter(|row| row.expires() > now);
            assert!(after.rows::<Lease>().eq(unexpired));
            let has_fewer = after.count::<Lease>() < before.count::<Lease>();
            host.seen.note_if(has_fewer, LeaseExpired);
            stacks.check_expiry(&before, host);
        }
        Some(())
    }
}

/// The next deadline comes no later than any lease's end or any request's timeout.
pub fn check_deadlines(view: &View, stacks: &Stacks) {
    let leases = view.rows::<Lease>().map(|lease| lease.expires());
    for due in leases.chain(stacks.deadlines(view)) {
        let next = view.next_deadline();
        assert!(
            next.is_some_and(|next| next <= due),
            "{next:?} misses {due}"
        );
    }
}
