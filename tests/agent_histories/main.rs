//! Random histories of tasks, secrets and locks.
