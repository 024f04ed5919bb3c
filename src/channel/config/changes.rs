//! How a listener's or a target's settings differ from its loop's.

use super::Settings;
use std::fmt;
use std::sync::Arc;

#[derive(Clone, Default)]
pub(in crate::channel) struct Changes(Vec<Arc<dyn Fn(Settings) -> Settings + Send + Sync>>);

impl Changes {
    pub fn push(&mut self, change: impl Fn(Settings) -> Settings + Send + Sync + 'static) {
        self.0.push(Arc::new(change));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn apply_to(&self, inherited: &Settings) -> Settings {
        self.0.iter().fold(inherited.clone(), |settings, change| change(settings))
    }
}

impl fmt::Debug for Changes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Changes").field(&self.0.len()).finish()
    }
}
