//! What users say about a channel before it exists, and what they are told when it ends.

mod changes;
mod listen;
mod permit;
mod reason;
mod settings;
mod target;

pub use listen::Listen;
pub(crate) use listen::bind_all;
pub(crate) use permit::Permit;
pub(super) use permit::{OnVacancy, Profile};
pub use reason::CloseReason;
pub use settings::{Idle, Settings};
pub(super) use target::Place;
pub use target::Target;
