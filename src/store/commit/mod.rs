//! The path of a commit, from the writer's lock to the readers.
//!
//! Local commits, replayed change sets and confirmed batches all end in `publish`.

mod awaited;
mod engine;
mod entropy;
mod loading;
mod publish;
mod revision_wait;

pub(super) mod trace;
mod writer;

pub(crate) use engine::{Options, Store};
pub(crate) use entropy::RunId;
pub(crate) use loading::{Fences, Loading};
pub(crate) use publish::{Listener, Publication, Published};
pub(crate) use revision_wait::RevisionWait;

pub(super) use publish::Publisher;
pub(super) use writer::Writer;
