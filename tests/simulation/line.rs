//! The line to a cloud. Calls wait for as long as the cloud gets no turn, take effect in any
//! order, and still take effect after their caller has crashed.

use std::collections::BTreeMap;
use std::time::Duration;

use orchstate::Timestamp;

use super::history::Fate;

const TIMEOUT: Duration = Duration::from_secs(10);

pub struct Line<Request, Answer> {
    calls: Vec<Call<Request>>,
    /// Each with the time at which its caller has it.
    replies: BTreeMap<Ticket, (Timestamp, Reply<Answer>)>,
    sent: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(u32);

pub struct Call<Request> {
    pub request: Request,
    /// There is none if the caller has crashed.
    pub ticket: Option<Ticket>,
}

pub enum Reply<Answer> {
    Answered(Answer),
    TimedOut { gives_up: bool },
}

impl<Request, Answer> Line<Request, Answer> {
    pub fn send(&mut self, request: Request) -> Ticket {
        self.sent += 1;
        let ticket = Ticket(self.sent);
        self.calls.push(Call {
            request,
            ticket: Some(ticket),
        });
        ticket
    }

    /// The call that the cloud deals with next.
    pub fn accept(&mut self, pick: u8) -> Option<Call<Request>> {
        let at = usize::from(pick).checked_rem(self.calls.len())?;
        Some(self.calls.remove(at))
    }

    pub fn answer(&mut self, ticket: Option<Ticket>, fate: Fate, now: Timestamp, answer: Answer) {
        let reply = match fate {
            Fate::Silent { gives_up } => (now + TIMEOUT, Reply::TimedOut { gives_up }),
            _ => (now, Reply::Answered(answer)),
        };
        self.replies.extend(ticket.map(|ticket| (ticket, reply)));
    }

    pub fn receive(&mut self, ticket: Ticket, now: Timestamp) -> Option<Reply<Answer>> {
        self.replies.get(&ticket).filter(|(due, _)| *due <= now)?;
        self.replies.remove(&ticket).map(|(_, reply)| reply)
    }

    pub fn next_timeout(&self) -> Option<Timestamp> {
        self.replies.values().map(|(due, _)| *due).min()
    }

    pub fn hang_up(&mut self) {
        self.replies.clear();
        self.calls.iter_mut().for_each(|call| call.ticket = None);
    }
}

impl<Request, Answer> Default for Line<Request, Answer> {
    fn default() -> Self {
        Self {
            calls: Vec::new(),
            replies: BTreeMap::new(),
            sent: 0,
        }
    }
}
