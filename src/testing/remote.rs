//! A slow and faulty line to a simulated service.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use super::{Finding, ManualClock};
use crate::{Timestamp, View};

/// What goes wrong with one call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// The service refuses it, and does nothing.
    Fails,
    /// The service does some of it, and then says that it failed.
    FailsHalfway,
    /// The service does nothing, and asks to be called again.
    Busy,
    /// It succeeds, and its answer takes this many seconds.
    Slow(u8),
    /// It succeeds, and its answer never comes.
    Silent,
    /// It never reaches the service, so no answer comes either.
    Lost,
}

/// Something outside the state that a host calls, such as a cloud. Implement it for a fake of your own.
pub trait Service {
    /// What it is asked.
    type Request;
    /// What it answers.
    type Answer;

    /// Looks at a request as it is sent, with the state that its sender has.
    ///
    /// # Errors
    ///
    /// What harm it would do.
    fn judge(&mut self, view: &View, request: &Self::Request) -> Result<(), Finding> {
        let _ = (view, request);
        Ok(())
    }

    /// Carries out a request. `Slow`, `Silent` and `Lost` are the line's own doing, and never come here.
    fn serve(&mut self, request: &Self::Request, fault: Option<Fault>) -> Self::Answer;
}

/// Names one call on a [`Remote`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CallId(u64);

/// How a call ends for its caller.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply<A> {
    /// With the service's answer.
    Answered(A),
    /// With none within [`Remote::TIMEOUT`] of its being served.
    TimedOut,
}

/// A [`Service`] at the end of a line. Calls wait until they are [delivered](Self::deliver), take effect
/// in any order, and still take effect after their caller has crashed.
pub struct Remote<S: Service> {
    /// What is at the other end.
    pub service: S,
    clock: ManualClock,
    /// A call has no id once its caller has crashed.
    calls: Vec<(Option<CallId>, S::Request)>,
    /// Each with the time at which its caller has it.
    replies: BTreeMap<CallId, (Timestamp, Reply<S::Answer>)>,
    faults: Vec<(Fault, Target<S::Request>)>,
    sent: u64,
}

type Target<R> = Box<dyn Fn(&R) -> bool>;

impl<S: Service> Remote<S> {
    /// How long a caller waits for an answer.
    pub const TIMEOUT: Duration = Duration::from_secs(60);

    /// A line on which nothing has gone wrong yet.
    pub fn new(service: S, clock: &ManualClock) -> Self {
        Self {
            service,
            clock: clock.clone(),
            calls: Vec::new(),
            replies: BTreeMap::new(),
            faults: Vec::new(),
            sent: 0,
        }
    }

    /// Has a fault befall the next call that is delivered, and has no earlier fault waiting for it.
    pub fn inject(&mut self, fault: Fault) {
        self.inject_if(fault, |_| true);
    }

    /// [`inject`](Self::inject), for the next call of one kind.
    pub fn inject_if(&mut self, fault: Fault, is_target: impl Fn(&S::Request) -> bool + 'static) {
        self.faults.push((fault, Box::new(is_target)));
    }

    /// Calls off the faults that are still to come.
    pub fn heal(&mut self) {
        self.faults.clear();
    }

    /// Makes a whole call, and moves the clock on by as long as that takes.
    ///
    /// # Errors
    ///
    /// What the service [finds](Service::judge).
    pub fn call(&mut self, view: &View, request: S::Request) -> Result<Reply<S::Answer>, Finding> {
        self.service.judge(view, &request)?;
        let (delay, reply) = self.serve(&request);
        self.clock.advance(delay);
        Ok(reply)
    }

    /// Starts a call, which does nothing until it is delivered.
    ///
    /// # Errors
    ///
    /// What the service [finds](Service::judge).
    pub fn send(&mut self, view: &View, request: S::Request) -> Result<CallId, Finding> {
        self.service.judge(view, &request)?;
        self.sent += 1;
        self.calls.push((Some(CallId(self.sent)), request));
        Ok(CallId(self.sent))
    }

    /// Has the service deal with the `n`th call that waits, counting round and round. If there is one,
    /// it tells whether anybody still waits for the answer.
    pub fn deliver(&mut self, n: impl Into<usize>) -> Option<bool> {
        let at = n.into().checked_rem(self.calls.len())?;
        let (id, request) = self.calls.remove(at);
        let (delay, reply) = self.serve(&request);
        self.replies
            .extend(id.map(|id| (id, (self.clock.now() + delay, reply))));
        Some(id.is_some())
    }

    /// Takes the end of a call, if that has come by now.
    pub fn receive(&mut self, call: CallId) -> Option<Reply<S::Answer>> {
        self.replies
            .get(&call)
            .filter(|(due, _)| *due <= self.clock.now())?;
        self.replies.remove(&call).map(|(_, reply)| reply)
    }

    /// When the next call that has been delivered ends.
    #[must_use]
    pub fn next_reply(&self) -> Option<Timestamp> {
        self.replies.values().map(|(due, _)| *due).min()
    }

    /// Has the callers that `is_gone` picks crash. Their answers are lost, but their calls go on.
    pub fn hang_up(&mut self, is_gone: impl Fn(CallId) -> bool) {
        self.replies.retain(|id, _| !is_gone(*id));
        (self.calls.iter_mut()).for_each(|(id, _)| _ = id.take_if(|id| is_gone(*id)));
    }

    fn serve(&mut self, request: &S::Request) -> (Duration, Reply<S::Answer>) {
        let fated = self
            .faults
            .iter()
            .position(|(_, is_target)| is_target(request));
        let (delay, fault) = match fated.map(|at| self.faults.remove(at).0) {
            Some(Fault::Slow(seconds)) => (Duration::from_secs(seconds.into()), None),
            Some(Fault::Lost) => return (Self::TIMEOUT, Reply::TimedOut),
            Some(Fault::Silent) => (Duration::MAX, None),
            fault => (Duration::ZERO, fault),
        };
        let answer = self.service.serve(request, fault);
        match delay < Self::TIMEOUT {
            true => (delay, Reply::Answered(answer)),
            false => (Self::TIMEOUT, Reply::TimedOut),
        }
    }
}

impl<S: Service> fmt::Debug for Remote<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Remote")
            .field("calls", &self.calls.len())
            .field("replies", &self.replies.len())
            .field("faults", &self.faults.len())
            .finish_non_exhaustive()
    }
}
