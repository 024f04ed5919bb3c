//! What a simulation needs of the table, since no selector sees a connection in memory.

use super::Channels;
use crate::selector::Event;
use std::collections::VecDeque;

impl Channels {
    /// Stops the clock, and keeps connects from the network.
    pub fn simulate(&mut self) {
        let now = self.clock().now();
        self.common.clock.set(now);
        self.intercepted = Some(VecDeque::new());
    }

    /// Reports each connection in memory on which something has happened, as an edge would.
    pub fn note_memory_events(&mut self) {
        let events = Vec::from_iter(self.slots.iter().filter_map(|(token, _)| {
            let hung_up = self.view(token)?.link().take_memory_event()?;
            Some(Event { token, readable: true, writable: true, exceptional: hung_up, hung_up })
        }));
        for event in events {
            self.note(event);
        }
    }
}
