//! Reading HOT into a template.

mod document;
mod functions;
mod hot;
mod parameters;
