//! Reading HOT into a template.

mod document;
mod environment;
mod fields;
mod functions;
mod hot;
mod parameters;
mod repeats;

pub(super) use functions::{ANY_VERSION, Dialect, ExprContext, PLAIN_MAP};
pub(super) use parameters::for_type;
