//! The binary and the public API, as a user meets them. One test program, so that it is linked once.

#[cfg(unix)]
mod backups;
mod brokers;
mod chains;
mod changes;
mod checkpoints;
mod clean;
mod cluster;
mod columns;
mod detect;
mod expressions;
mod files;
mod findings;
mod fleets;
mod formats;
#[cfg(unix)]
mod guards;
#[cfg(unix)]
mod health;
#[cfg(unix)]
mod influx;
mod jobs;
#[cfg(unix)]
mod kafka;
#[cfg(unix)]
mod key_time;
mod library;
#[cfg(unix)]
mod live;
mod loggers;
mod manual;
mod measure;
mod memory;
#[cfg(unix)]
mod mqtt;
mod operators;
mod outputs;
mod parquet;
#[cfg(unix)]
mod payloads;
mod pipelines;
#[cfg(unix)]
mod pipes;
mod plant;
#[cfg(unix)]
mod postgres;
mod real_events;
mod real_sensors;
mod refusals;
mod registry;
mod registry_faults;
#[cfg(unix)]
mod registry_peers;
mod replay;
mod reports;
mod rfid;
mod rolling;
mod steps;
mod support;
mod tracks;
mod types;
mod virtual_columns;
#[cfg(unix)]
mod webhooks;
