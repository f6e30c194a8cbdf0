//! What the built-in layers share for their work: counters and deadlines.

mod counter;
mod deadline;

pub(crate) use deadline::Deadline;

pub(crate) fn register(tables: &mut impl crate::store::Registry) {
    tables.register::<counter::Counter>().register::<Deadline>();
}
