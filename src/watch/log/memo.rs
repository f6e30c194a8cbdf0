//! What the readers of a segment have worked out from it, kept so that only one need do so.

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
    /// The value of this type under `key`. `make` may run a host's code, so no
    /// other reader waits for it: two that race both make a value, and one is dropped.
    pub(crate) fn recall<T: Any + Send + Sync>(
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
