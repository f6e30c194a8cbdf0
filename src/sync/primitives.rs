//! The locks and atomics of the engine, swapped for shuttle's when schedules are explored.

#[cfg(not(orchstate_shuttle))]
pub(crate) use {
    parking_lot::{FairMutex, FairMutexGuard, Mutex, RwLock},
    std::{sync::atomic, thread, thread_local},
};

#[cfg(orchstate_shuttle)]
pub(crate) use explored::*;

/// Shuttle's primitives, given parking_lot's signatures.
#[cfg(orchstate_shuttle)]
mod explored {
    use std::ops::{Deref, DerefMut};
    use std::sync::PoisonError;

    use shuttle::sync;
    pub(crate) use shuttle::{sync::atomic, thread, thread_local};

    pub(crate) use sync::{MutexGuard, MutexGuard as FairMutexGuard};

    pub(crate) type FairMutex<T> = Mutex<T>;

    #[derive(Default)]
    pub(crate) struct Mutex<T>(sync::Mutex<T>);

    impl<T> Mutex<T> {
        pub(crate) fn new(value: T) -> Self {
            Self(sync::Mutex::new(value))
        }

        pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
            self.0.lock().unwrap_or_else(PoisonError::into_inner)
        }

        pub(crate) fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
            self.0.try_lock().ok()
        }
    }

    pub(crate) struct RwLock<T>(sync::RwLock<T>);

    impl<T> RwLock<T> {
        pub(crate) fn new(value: T) -> Self {
            Self(sync::RwLock::new(value))
        }

        pub(crate) fn read(&self) -> impl Deref<Target = T> {
            self.0.read().unwrap_or_else(PoisonError::into_inner)
        }

        pub(crate) fn write(&self) -> impl DerefMut<Target = T> {
            self.0.write().unwrap_or_else(PoisonError::into_inner)
        }
    }
}
