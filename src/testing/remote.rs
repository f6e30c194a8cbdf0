//! A slow and faulty connection to a simulated service.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use super::{Finding, ManualClock};
use crate::{Timestamp, View};

/// What goes wrong with one call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// The service refuses the call, and does nothing.
    Fails,
    /// The service does part of the work, and then reports a failure.
    FailsHalfway,
    /// The service does nothing, and asks to be called again.
    Busy,
    /// The call succeeds, and its answer takes this many seconds.
    Slow(u8),
    /// The call succeeds, but its answer never arrives.
    Silent,
    /// The call never reaches the service, so no answer arrives.
    Lost,
}

/// Something outside the state that a host calls, such as a cloud. Implement it for a fake of your
/// own.
pub trait Service {
    /// The type of a request.
    type Request;
    /// The type of an answer.
    type Answer;

    /// Checks a request as it is sent, against the sender's view of the state.
    ///
    /// # Errors
    ///
    /// A [`Finding`] if the request would do harm.
    fn judge(&mut self, view: &View, request: &Self::Request) -> Result<(), Finding> {
        let _ = (view, request);
        Ok(())
    }

    /// Carries out a request. [`Remote`] handles the faults `Slow`, `Silent` and `Lost` itself, and
    /// never passes them to this method.
    fn serve(&mut self, request: &Self::Request, fault: Option<Fault>) -> Self::Answer;
}

/// Identifies one call on a [`Remote`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CallId(u64);

/// How a call ends for its caller.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply<A> {
    /// The service's answer arrived.
    Answered(A),
    /// No answer arrived within [`Remote::TIMEOUT`] of the call's delivery.
    TimedOut,
}

/// A connection to a [`Service`]. Calls wait until they are [delivered](Self::deliver), take effect
/// in any order, and still take effect after their caller has crashed.
pub struct Remote<S: Service> {
    /// The service that gets the calls.
    pub service: S,
    clock: ManualClock,
    /// The calls that wait for delivery. A call loses its id when its caller crashes.
    calls: Vec<(Option<CallId>, S::Request)>,
    /// The reply to each delivered call, with the time at which the reply arrives.
    replies: BTreeMap<CallId, (Timestamp, Reply<S::Answer>)>,
    faults: Vec<(Fault, Target<S::Request>)>,
    sent: u64,
}

type Target<R> = Box<dyn Fn(&R) -> bool>;

impl<S: Service> Remote<S> {
    /// How long a caller waits for an answer.
    pub const TIMEOUT: Duration = Duration::from_secs(60);

    /// Creates a connection with no faults scheduled.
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

    /// Schedules a fault for the next call that is delivered. Each call gets at most one fault, in
    /// the order in which the faults were injected.
    pub fn inject(&mut self, fault: Fault) {
        self.inject_if(fault, |_| true);
    }

    /// Like [`inject`](Self::inject), but only for a call that `is_target` accepts.
    pub fn inject_if(&mut self, fault: Fault, is_target: impl Fn(&S::Request) -> bool + 'static) {
        self.faults.push((fault, Box::new(is_target)));
    }

    /// Cancels all scheduled faults.
    pub fn heal(&mut self) {
        self.faults.clear();
    }

    /// Sends and delivers a call, advances the clock until the reply arrives, and returns the
    /// reply.
    ///
    /// # Errors
    ///
    /// The finding, if the service [judges](Service::judge) the request to be harmful.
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
    /// The finding, if the service [judges](Service::judge) the request to be harmful.
    pub fn send(&mut self, view: &View, request: S::Request) -> Result<CallId, Finding> {
        self.service.judge(view, &request)?;
        self.sent += 1;
        self.calls.push((Some(CallId(self.sent)), request));
        Ok(CallId(self.sent))
    }

    /// Delivers the `n`th waiting call, wrapping around at the end. Returns whether the caller
    /// still waits for the answer, or `None` if no call is waiting.
    pub fn deliver(&mut self, n: impl Into<usize>) -> Option<bool> {
        let at = n.into().checked_rem(self.calls.len())?;
        let (id, request) = self.calls.remove(at);
        let (delay, reply) = self.serve(&request);
        self.replies
            .extend(id.map(|id| (id, (self.clock.now() + delay, reply))));
        Some(id.is_some())
    }

    /// Takes the reply to a call, if the reply has arrived.
    pub fn receive(&mut self, call: CallId) -> Option<Reply<S::Answer>> {
        self.replies
            .get(&call)
            .filter(|(due, _)| *due <= self.clock.now())?;
        self.replies.remove(&call).map(|(_, reply)| reply)
    }

    /// The time at which the earliest reply that has not been received arrives.
    #[must_use]
    pub fn next_reply(&self) -> Option<Timestamp> {
        self.replies.values().map(|(due, _)| *due).min()
    }

    /// Simulates a crash of the callers whose calls `is_gone` accepts. Their replies are lost, but
    /// their calls can still be delivered.
    pub fn hang_up(&mut self, is_gone: impl Fn(CallId) -> bool) {
        self.replies.retain(|id, _| !is_gone(*id));
        (self.calls.iter_mut()).for_each(|(id, _)| _ = id.take_if(|id| is_gone(*id)));
    }

    fn serve(&mut self, request: &S::Request) -> (Duration, Reply<S::Answer>) {
        let scheduled = self
            .faults
            .iter()
            .position(|(_, is_target)| is_target(request));
        let (delay, fault) = match scheduled.map(|at| self.faults.remove(at).0) {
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
