//! The requests of a history, and their previews.

use std::time::Duration;

use orchstate::testing::{Request, pick};
use orchstate::{Error, Operation, Phase, Preview, Progress, StackError, StackSpec};
use serde_json::json;

use super::run::{History, Verdict, ensure};
use super::steps::{Ask, Draft, TO_THE_END};
use crate::world::spec;

/// A request that is ready to be previewed and made.
struct Prepared {
    request: Request,
    spec: Option<StackSpec>,
    /// Whether a removal list gives the stack a reason to refuse it, or to fail.
    is_doubtful: bool,
    text: String,
}

impl History<'_> {
    /// Makes a request, and tells whether it was accepted.
    pub fn ask(&mut self, ask: &Ask) -> Verdict<bool> {
        let prepared = self.prepare(ask)?;
        self.make(prepared)
    }

    /// Takes a request to its end while every action succeeds, and holds it against its preview.
    pub fn follow(&mut self, ask: &Ask) -> Verdict {
        let prepared = self.prepare(ask)?;
        let (view, is_doubtful) = (self.state.snapshot(), prepared.is_doubtful);
        let preview = self.preview(&prepared);
        let expected = preview.map(|preview| self.cloud.expect(&view, &self.stack, preview));
        let (setbacks, timeouts) = (self.setbacks, self.timeouts);
        if !self.make(prepared)? {
            return Ok(());
        }

        self.work_until(TO_THE_END, None)?;
        if self.timeouts > timeouts {
            return Ok(());
        }
        match expected {
            Ok(expected) => expected.check(&self.cloud)?,
            Err(error) => ensure(is_doubtful, || {
                format!("only the preview is refused: {error}")
            })?,
        }
        let stack = self.state.snapshot().stack(&self.stack)?;
        let (phase, reason) = (stack.state(), stack.reason());
        let is_held = self.adopter.is_some() && reason.contains(ADOPTER);
        let has_cause = is_doubtful || is_held || self.setbacks > setbacks;
        ensure(phase.progress == Progress::Complete || has_cause, || {
            format!("a request fails without a cause: {reason}")
        })
    }

    fn prepare(&self, ask: &Ask) -> Verdict<Prepared> {
        let (view, last) = (self.state.snapshot(), self.designs.last().unwrap());
        let may_refuse = |design| self.cloud.may_refuse(&view, &self.stack, design);
        let plain = |request: Request| Prepared {
            // A retry or a repair makes an earlier request again.
            is_doubtful: matches!(request, Request::Retry | Request::Repair)
                && self.designs.iter().any(may_refuse),
            text: format!("{request:?}").to_lowercase(),
            request,
            spec: None,
        };
        let (draft, rollback, timeout) = match ask {
            Ask::Submit {
                design,
                rollback,
                timeout,
            } => (design, *rollback, *timeout),
            Ask::RollBack => return Ok(plain(Request::RollBack)),
            Ask::Retry => return Ok(plain(Request::Retry)),
            Ask::Repair => return Ok(plain(Request::Repair)),
            Ask::Delete => return Ok(plain(Request::Delete)),
        };
        let design = match draft {
            Draft::New(design) => design.clone(),
            Draft::Again(back) => pick(self.designs.iter().rev(), *back).unwrap().clone(),
            Draft::Edited(seed) => last.edited(*seed, &view, &self.stack, &self.cloud),
        };
        let mut spec = design.spec()?.rollback(rollback);
        if timeout {
            spec = spec.timeout(Duration::from_secs(1));
        }
        let options = [(rollback, ", with rollback"), (timeout, ", within 1 s")];
        let options = options.map(|(is_on, text)| if is_on { text } else { "" });
        Ok(Prepared {
            is_doubtful: may_refuse(&design),
            text: self
                .log
                .text(|| format!("update {design:?}{}", options.concat())),
            request: Request::Submit(design),
            spec: Some(spec),
        })
    }

    fn preview(&self, prepared: &Prepared) -> Result<Preview, Error> {
        let (view, stack) = (self.state.snapshot(), &self.stack);
        match (&prepared.spec, &prepared.request) {
            (Some(spec), _) => view.preview_update(stack, spec),
            (_, Request::RollBack) => view.preview_rollback(stack),
            (_, Request::Retry) => view.preview_retry(stack),
            (_, Request::Repair) => view.preview_repair(stack),
            _ => view.preview_delete(stack),
        }
    }

    fn make(&mut self, prepared: Prepared) -> Verdict<bool> {
        let Prepared {
            request,
            spec,
            is_doubtful,
            text,
        } = prepared;
        if self.phase()? == Phase::DELETE_COMPLETE {
            return Ok(false);
        }
        let stack = &self.stack;
        let result = self.state.transact(|tx| match (spec, &request) {
            (Some(spec), _) => tx.update_stack(stack, spec),
            (_, Request::RollBack) => tx.roll_back_stack(stack),
            (_, Request::Retry) => tx.retry_stack(stack),
            (_, Request::Repair) => tx.repair_stack(stack),
            _ => tx.delete_stack(stack),
        });
        match result {
            Ok(()) => self.log.note(|| text),
            Err(Error::Stack(StackError::WrongState { .. })) => return Ok(false),
            Err(error) => {
                self.log.note(|| format!("{text}\n  => refused: {error}"));
                ensure(is_doubtful, || {
                    format!("a valid request is refused: {error}")
                })?;
                return Ok(false);
            }
        }
        if let Request::Submit(design) = &request {
            self.designs.push(design.clone());
        }
        self.check(Some(request))?;
        Ok(true)
    }

    /// Starts another stack that adopts one of this stack's objects.
    pub fn adopt(&mut self, which: u8) -> Verdict {
        let Some((record, id)) = self.settled_object(which)? else {
            return Ok(());
        };
        if self.adopter.is_some() || record.state().operation == Operation::Delete {
            return Ok(());
        }
        let spec = spec(json!({"adopted": {"type": record.resolved_type(), "external_id": id}}));
        self.log.note(|| format!("another stack adopts {id}"));
        let adopter = self.state.transact(|tx| tx.create_stack(ADOPTER, spec))?;
        self.adopter = Some(adopter);
        self.check(None)?;
        self.serve_stack(&adopter)
    }

    pub fn disown(&mut self) -> Verdict {
        match self.adopter.take() {
            Some(adopter) => {
                self.change("delete the other stack", |tx, _| tx.delete_stack(&adopter))
            }
            None => Ok(()),
        }
    }
}

/// The name of the stack that adopts an object.
const ADOPTER: &str = "adopter";
