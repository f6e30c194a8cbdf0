//! True time, the host's wall clock, and the judge's own count of the time that leases and backoffs run on.
//!
//! A takeover goes on from the last moment that the state recorded, and the judge knows only some of those moments.
//! So the judge keeps the least and the most that the state can have counted. The two agree until the first takeover.

use std::time::Duration;

use orchstate::Timestamp;
use orchstate::testing::ManualClock;

/// Far enough from 1970 for any step back.
const START: Duration = Duration::from_secs(1_700_000_000);

pub struct Time {
    /// The clock of the clouds and of the judges. It never steps.
    pub truth: ManualClock,
    /// The clock that the state reads.
    pub host: ManualClock,
    counts_downtime: bool,
    pub count: Count,
}

#[derive(Clone, Copy, Debug)]
pub enum Scale {
    /// Leases and timeouts run on this scale, which leaves out downtime.
    Lived,
    /// Backoffs run on this scale, which includes downtime.
    Passed,
}

/// What the judge has counted. A backup holds a copy.
#[derive(Clone, Copy, Debug, Default)]
pub struct Count {
    /// The bounds for each scale.
    scales: [Bounds; 2],
    /// How far the wall clock has stepped since the state surely recorded the time.
    stepped_forward: Duration,
    stepped_back: Duration,
}

#[derive(Clone, Copy, Debug, Default)]
struct Bounds {
    least: Duration,
    most: Duration,
    /// What `least` was when the state last surely recorded the time.
    recorded: Duration,
}

/// The end of a lease, a timeout or a backoff.
#[derive(Clone, Copy, Debug)]
pub struct End {
    scale: Scale,
    /// The period may be over once `most` has reached this.
    earliest: Duration,
    /// The period must be over once `least` has reached this.
    latest: Duration,
}

/// The clocks and the count as they were when a backup was taken.
#[derive(Clone, Copy)]
pub struct Mark {
    count: Count,
    truth: Timestamp,
    wall: Timestamp,
}

impl Time {
    pub fn new(counts_downtime: bool) -> Self {
        let [truth, host] = [(); 2].map(|()| ManualClock::new());
        truth.step_forward(START);
        host.step_forward(START);
        Self {
            truth,
            host,
            counts_downtime,
            count: Count::default(),
        }
    }

    /// Lets time pass while the host is up.
    pub fn pass(&mut self, length: Duration) {
        self.advance_clocks(length);
        for bounds in &mut self.count.scales {
            bounds.least += length;
            bounds.most += length;
        }
    }

    /// Lets time pass while the host is down. A takeover must follow.
    pub fn pass_down(&mut self, length: Duration) {
        self.advance_clocks(length);
        self.count_downtime(length);
    }

    pub fn step_wall_clock(&mut self, seconds: i32) {
        let step = Duration::from_secs(seconds.unsigned_abs().into());
        if seconds < 0 {
            self.host.step_back(step);
            self.count.stepped_back += step;
        } else {
            self.host.step_forward(step);
            self.count.stepped_forward += step;
        }
    }

    /// Sets the wall clock right. Only a return to a backup may follow, which accounts for the step.
    pub fn correct_wall_clock(&self) {
        let (truth, wall) = (self.truth.now(), self.host.now());
        self.host.step_forward(truth - wall);
        self.host.step_back(wall - truth);
    }

    /// Notes that a commit has read the time, and so has stored it.
    pub fn note_recorded(&mut self) {
        let count = &mut self.count;
        (count.stepped_forward, count.stepped_back) = Default::default();
        for bounds in &mut count.scales {
            bounds.recorded = bounds.least;
        }
    }

    /// A takeover forgets the time since the last record, or measures it on the wall clock if downtime counts.
    pub fn note_takeover(&mut self) {
        let count = &mut self.count;
        for (scale, bounds) in [Scale::Lived, Scale::Passed].iter().zip(&mut count.scales) {
            if matches!(scale, Scale::Lived) && !self.counts_downtime {
                bounds.least = bounds.recorded;
            } else {
                bounds.least =
                    (bounds.least.saturating_sub(count.stepped_back)).max(bounds.recorded);
                bounds.most += count.stepped_forward;
            }
        }
    }

    /// All the time since a backup was taken is downtime to the history that starts from it. A takeover must follow.
    pub fn go_back(&mut self, mark: Mark) {
        let downtime = self.truth.now() - mark.truth;
        let (wall, unstepped) = (self.host.now(), mark.wall + downtime);
        self.count = mark.count;
        self.count.stepped_forward += wall - unstepped;
        self.count.stepped_back += unstepped - wall;
        self.count_downtime(downtime);
    }

    pub fn mark(&self) -> Mark {
        Mark {
            count: self.count,
            truth: self.truth.now(),
            wall: self.host.now(),
        }
    }

    /// Whether a period is over, or `None` if a takeover has left the state the choice.
    pub fn is_over(&self, end: End) -> Option<bool> {
        match self.time_left(end) {
            [_, Duration::ZERO] => Some(true),
            [Duration::ZERO, _] => None,
            _ => Some(false),
        }
    }

    /// The least and the most that is left of a period.
    pub fn time_left(&self, end: End) -> [Duration; 2] {
        let bounds = self.count.scales[end.scale as usize];
        [
            end.earliest.saturating_sub(bounds.most),
            end.latest.saturating_sub(bounds.least),
        ]
    }

    /// How long it is until a time of day that the state shows.
    pub fn until(&self, shown: Timestamp) -> Duration {
        shown - self.host.now()
    }

    /// The true time at which the wall clock shows, or showed, a time of day.
    pub fn true_time_of(&self, shown: Timestamp) -> Timestamp {
        self.truth.now() + self.until(shown) - (self.host.now() - shown)
    }

    /// Checks an end that the state shows against the judge's own.
    #[track_caller]
    pub fn check_shown(&self, what: impl std::fmt::Debug, shown: Timestamp, end: End) {
        let (left, [least, most]) = (self.until(shown), self.time_left(end));
        assert!(
            left >= least,
            "{what:?} ends early: in {left:?}, and not {least:?}"
        );
        assert!(
            left <= most,
            "{what:?} ends late: in {left:?}, and not {most:?}"
        );
    }

    fn advance_clocks(&self, length: Duration) {
        self.truth.advance(length);
        self.host.advance(length);
    }

    fn count_downtime(&mut self, length: Duration) {
        let uncounted = usize::from(!self.counts_downtime);
        for bounds in &mut self.count.scales[uncounted..] {
            bounds.least += length;
            bounds.most += length;
        }
    }
}

impl Count {
    /// The end of a period that starts at this count.
    pub fn after(&self, scale: Scale, length: Duration) -> End {
        let bounds = self.scales[scale as usize];
        End {
            scale,
            earliest: bounds.most + length,
            latest: bounds.least + length,
        }
    }
}
