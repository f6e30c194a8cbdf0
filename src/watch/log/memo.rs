//! A cache of values derived from a segment, so that only one reader has to compute each.

use std::any::Any;
use std::sync::OnceLock;

/// A short list that only grows, so its values live as long as it does and reads take no lock.
#[derive(Default)]
pub(crate) struct Memo(OnceLock<Box<MemoEntry>>);

struct MemoEntry {
    key: &'static str,
    value: Box<dyn Any + Send + Sync>,
    rest: Memo,
}

impl Memo {
    /// Returns the value of type `T` under `key`, computing it if necessary. `make` may run host
    /// code, so readers never wait for each other. If two race, both compute the value and one
    /// result is dropped.
    pub(crate) fn get_or_compute<T: Any + Send + Sync>(
        &self,
        key: &'static str,
        make: impl Fn() -> T,
    ) -> Option<&T> {
        let mut memo = self;
        loop {
            match memo.0.get() {
                Some(entry) if entry.key == key && entry.value.is::<T>() => {
                    return entry.value.downcast_ref();
                }
                Some(entry) => memo = &entry.rest,
                None => {
                    let (value, rest) = (Box::new(make()), Self::default());
                    let _lost_the_race = memo.0.set(Box::new(MemoEntry { key, value, rest }));
                }
            }
        }
    }
}
