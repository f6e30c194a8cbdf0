//! Spans for the `tracing` feature. They hold numbers and fixed words, and so no secret.

#[cfg(feature = "tracing")]
pub(crate) use enabled::*;

#[cfg(not(feature = "tracing"))]
pub(crate) use disabled::*;

#[cfg(feature = "tracing")]
mod enabled {
    use tracing::field::Empty;
    use tracing::{debug_span, span::EnteredSpan};

    const TARGET: &str = "orchstate";

    /// The span is entered, so that a host's logging inside a transaction is nested under it.
    pub(crate) struct TransactionSpan(EnteredSpan);

    pub(crate) struct Span(tracing::Span);

    impl TransactionSpan {
        pub(crate) fn new(base: u64) -> Self {
            Self(debug_span!(target: TARGET, "transaction", base, revision = Empty).entered())
        }

        pub(crate) fn made(&self, revision: u64) {
            self.0.record("revision", revision);
        }
    }

    impl Span {
        pub(crate) fn wait(on: &'static str) -> Self {
            Self(debug_span!(target: TARGET, "wait", on))
        }

        pub(crate) fn batch(first: u64, commits: usize, bytes: usize) -> Self {
            Self(debug_span!(target: TARGET, "batch", first, commits, bytes, confirmed = Empty))
        }

        pub(crate) fn confirmed(&self, confirmed: bool) {
            self.0.record("confirmed", confirmed);
        }
    }
}

#[cfg(not(feature = "tracing"))]
mod disabled {
    pub(crate) struct TransactionSpan;

    pub(crate) struct Span;

    impl TransactionSpan {
        pub(crate) fn new(_: u64) -> Self {
            Self
        }

        pub(crate) fn made(&self, _: u64) {}
    }

    impl Span {
        pub(crate) fn wait(_: &'static str) -> Self {
            Self
        }

        pub(crate) fn batch(_: u64, _: usize, _: usize) -> Self {
            Self
        }

        pub(crate) fn confirmed(&self, _: bool) {}
    }
}
