//! Machines, applications, relations and hooks, through the public API.

mod applications;
mod faults;
mod hooks;
mod machines;
mod world;
