//! Reading HOT into a template.

mod document;
mod fields;
mod functions;
mod hot;
mod parameters;

pub(super) use functions::{PLAIN_MAP, is_function};
