//! A state of orchstate that outlives its process.
