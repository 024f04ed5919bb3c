//! What the connections of one listener share: their settings, and a count against its limit.

use super::Settings;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub(in crate::channel) type OnVacancy = Box<dyn FnOnce() + Send>;

#[derive(Clone)]
pub(in crate::channel) struct Profile {
    pub settings: Settings,
    pub limit: Option<Arc<Semaphore>>,
    #[cfg(feature = "tls")]
    pub tls: Option<Arc<rustls::ServerConfig>>,
}

impl Profile {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            limit: None,
            #[cfg(feature = "tls")]
            tls: None,
        }
    }
}

/// A connection limit, across all loops.
pub(in crate::channel) struct Semaphore(Mutex<Places>);

struct Places {
    free: usize,
    waiting: Vec<OnVacancy>,
}

impl Semaphore {
    pub fn new(limit: usize) -> Self {
        Self(Mutex::new(Places { free: limit, waiting: Vec::new() }))
    }

    fn places(&self) -> MutexGuard<'_, Places> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A channel's settings, and its place under the limit for as long as it lives, on whichever loop.
pub(crate) struct Permit(Arc<Profile>);

impl Permit {
    pub(crate) fn unlimited(settings: Settings) -> Self {
        Self(Arc::new(Profile::new(settings)))
    }

    /// Copies a permit that came from `unlimited`.
    pub(in crate::channel) fn duplicate(&self) -> Self {
        debug_assert!(self.0.limit.is_none());
        Self(Arc::clone(&self.0))
    }

    /// Takes a place under the limit. If none is free, what `wait` makes is called when one is.
    pub(in crate::channel) fn take(
        profile: &Arc<Profile>,
        wait: impl FnOnce() -> OnVacancy,
    ) -> Option<Self> {
        if let Some(limit) = &profile.limit {
            let mut places = limit.places();
            if places.free == 0 {
                places.waiting.push(wait());
                return None;
            }
            places.free -= 1;
        }
        Some(Self(Arc::clone(profile)))
    }

    #[inline]
    pub(in crate::channel) fn settings(&self) -> &Settings {
        &self.0.settings
    }

    pub(in crate::channel) fn set_settings(&mut self, settings: Settings) {
        Arc::make_mut(&mut self.0).settings = settings;
    }

    #[cfg(feature = "tls")]
    pub(in crate::channel) fn tls(&self) -> Option<&Arc<rustls::ServerConfig>> {
        self.0.tls.as_ref()
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let Some(limit) = &self.0.limit else { return };
        let mut places = limit.places();
        places.free += 1;
        let waiting = std::mem::take(&mut places.waiting);
        drop(places);
        waiting.into_iter().for_each(|tell| tell());
    }
}
