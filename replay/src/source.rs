//! What a feed is read for.

use attick::Model;
use attick_market::Purpose;

/// What a feed must give this model.
pub fn purpose(model: &Model) -> anyhow::Result<Purpose> {
    Ok(Purpose::of_model(model.recipe(), model.inputs())?.with_input_names(&model.file().input_names))
}
