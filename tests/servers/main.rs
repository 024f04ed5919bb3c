//! The sharded and embedding examples, the Prometheus collector, and the alert rules.

#[path = "../support/example.rs"]
mod example;
#[path = "../support/mod.rs"]
mod support;

/// The examples' parts, for the tests that look inside their loops.
#[path = "../../examples/kv"]
mod kv {
    pub mod answer;
    pub mod command;
    pub mod exporter;
    pub mod resp;
    pub mod session;
    pub mod store;
}
#[path = "../../examples/chat/rooms.rs"]
mod rooms;

mod arguments;
mod chat;
mod clients;
mod embedding;
mod kv_commands;
mod kv_load;
mod kv_memory;
mod kv_parser;
mod metrics;
mod pool_memory;
mod redis_tools;
#[cfg(unix)]
mod signals;
