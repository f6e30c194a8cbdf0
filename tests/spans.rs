//! The spans of the `tracing` feature.

#[path = "support/tables.rs"]
mod tables;

use std::fmt::{Debug, Write};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

use tables::{builder, note};

/// Each span as its name and its fields.
struct Spans(Arc<Mutex<Vec<String>>>);

fn append(line: &mut String) -> impl FnMut(&Field, &dyn Debug) {
    |field, value| write!(line, " {field}={value:?}").unwrap()
}

impl Subscriber for Spans {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn new_span(&self, span: &Attributes<'_>) -> Id {
        let (mut spans, mut line) = (self.0.lock(), span.metadata().name().into());
        span.record(&mut append(&mut line));
        spans.push(line);
        Id::from_u64(spans.len() as u64)
    }

    fn record(&self, span: &Id, values: &Record<'_>) {
        values.record(&mut append(
            &mut self.0.lock()[span.into_u64() as usize - 1],
        ));
    }

    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn event(&self, _: &Event<'_>) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

/// A subscriber for one thread misses a span that another thread has reached first, so this is the
/// process's, and the test has a binary of its own.
#[test]
fn transactions_waits_and_batches_have_spans_with_nothing_but_numbers() {
    let spans = Arc::default();
    tracing::subscriber::set_global_default(Spans(Arc::clone(&spans))).unwrap();
    let (state, mut outbox) = builder().build_with_outbox().unwrap();
    let mut ticket = state.stage(|tx| tx.put(note(1, "swordfish"))).unwrap();
    assert!(!ticket.is_ready_within(Duration::ZERO));
    let bytes = state.stats().staged_bytes;
    outbox.recv().unwrap().fail("swordfish");
    let batch = format!("batch first=1 commits=1 bytes={bytes} confirmed=false");
    assert_eq!(
        *spans.lock(),
        [
            "transaction base=0 revision=1",
            r#"wait on="confirmation""#,
            &batch
        ]
    );
}
