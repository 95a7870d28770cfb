//! The binary and the public API, as a user meets them. One test program, so that it is linked once.

mod checkpoints;
mod clean;
mod cluster;
mod files;
mod manual;
mod operators;
mod real_sensors;
mod refusals;
mod support;
