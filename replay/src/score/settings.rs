//! The settings that all recordings share, and the stamp that a result keeps of them.

use attick::{Model, Options};
use attick_market::Format;

use crate::statics::Statics;

/// The options of `attick replay` that apply to each recording.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub options: Options,
    pub format: Option<Format>,
    pub symbols: Vec<String>,
    pub renames: Vec<(String, String)>,
    pub ticks: Option<u64>,
    pub max_symbols: Option<usize>,
    pub statics: Vec<Statics>,
    /// Replaces a file that is no earlier result. Call [`keep_inputs`](super::keep_inputs) first.
    pub overwrite: bool,
}

impl Settings {
    /// All that a result depends on, apart from its input.
    pub(super) fn stamp(&self, model: &Model) -> String {
        let Self {
            options: Options { device, half, .. },
            format,
            symbols,
            renames,
            ticks,
            max_symbols: _,
            statics,
            overwrite: _,
        } = self;
        let mut symbols: Vec<_> = symbols.iter().map(|name| name.to_ascii_uppercase()).collect();
        symbols.sort();
        let (release, version) = (env!("CARGO_PKG_VERSION"), model.version());
        // Left out when there are none, so that a receipt that knows no renames stays up to date.
        let renames = if renames.is_empty() { String::new() } else { format!(", renames {renames:?}") };
        format!(
            "attick {release}, model {version:016x}, {device}, half {half}, format {format:?}, \
             symbols {symbols:?}, ticks {ticks:?}, statics {statics:?}{renames}"
        )
    }
}
