//! The worker that calls `expire`. It reads the next deadline only when its watcher says so, and sleeps by true time.

use orchstate::{Lease, Record, Timestamp, View};

use super::bell::Bell;
use super::host::Host;
use super::stacks::Stacks;
use super::tally::Situation::LeaseExpired;
use super::time::{End, Time};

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
        let before = host.view();
        let next = (before.next_deadline()).map(|next| host.time.true_time_of(next));
        if self.bell.rang() {
            self.alarm = next;
        }
        assert_eq!(self.alarm, next, "the timer slept on");
        self.alarm.take_if(|alarm| *alarm <= host.now())?;
        let names = before.rows::<Lease>().map(|lease| lease.key());
        let is_running = |name: &_| {
            !host
                .time
                .until(before.lease(name).unwrap().expires())
                .is_zero()
        };
        let running = Vec::from_iter(names.filter(is_running));
        let timeouts = stacks.timeouts(&before, host);
        if let Some(expired) = host.must(|tx| tx.expire()) {
            host.note_time_read();
            let after = host.view();
            let is_ahead = |next| !host.time.until(next).is_zero();
            assert!(expired > 0 && after.next_deadline().is_none_or(is_ahead));
            assert!(after.rows::<Lease>().map(|lease| lease.key()).eq(running));
            let has_fewer = after.count::<Lease>() < before.count::<Lease>();
            host.seen.note_if(has_fewer, LeaseExpired);
            Stacks::check_expiry(timeouts, host);
        }
        Some(())
    }
}

/// The next deadline comes no later than any of these ends.
pub fn check_deadlines(view: &View, time: &Time, ends: impl Iterator<Item = End>) {
    let next = view.next_deadline().map(|next| time.until(next));
    for end in ends {
        let [_, most] = time.time_left(end);
        assert!(
            next.is_some_and(|next| next <= most),
            "the next deadline is in {next:?}, and misses one in {most:?}"
        );
    }
}
