//! The binary and the public API, as a user meets them. One test program, so that it is linked once.

mod checkpoints;
mod clean;
mod cluster;
mod detect;
mod files;
mod manual;
mod measure;
mod operators;
mod real_events;
mod real_sensors;
mod refusals;
mod registry;
mod registry_faults;
mod reports;
mod rfid;
mod support;
