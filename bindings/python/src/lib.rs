//! The native half of the attick Python package. Its types are stated in `attick/_native.pyi`.

mod arguments;
mod arrow_in;
mod arrow_out;
mod attention;
mod background;
mod command;
mod duration;
mod engine;
mod errors;
mod event;
mod export;
mod features;
mod keywords;
mod model;
mod numbers;
mod nvrtc;
mod reading;
mod rounding;
mod score;
mod stream;
mod subscriber;

use pyo3::prelude::*;

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    nvrtc::search_packages(module.py())?;
    module.add_function(wrap_pyfunction!(nvrtc::nvrtc_version, module)?)?;
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(command::main, module)?)?;
    module.add_function(wrap_pyfunction!(score::plan_scoring, module)?)?;
    module.add_function(wrap_pyfunction!(score::score_file, module)?)?;
    module.add_function(wrap_pyfunction!(score::check_scored, module)?)?;
    module.add_class::<score::ScoreWatch>()?;
    module.add_function(wrap_pyfunction!(features::feature_names, module)?)?;
    module.add_function(wrap_pyfunction!(reading::read_features, module)?)?;
    module.add_function(wrap_pyfunction!(reading::read_books, module)?)?;
    module.add_function(wrap_pyfunction!(reading::read_predictions, module)?)?;
    module.add_function(wrap_pyfunction!(arrow_out::arrow_stream, module)?)?;
    module.add_function(wrap_pyfunction!(duration::duration_ns, module)?)?;
    module.add_function(wrap_pyfunction!(model::as_model, module)?)?;
    module.add_class::<subscriber::Prediction>()?;
    module.add_class::<subscriber::Subscriber>()?;
    module.add_function(wrap_pyfunction!(model::load, module)?)?;
    module.add_function(wrap_pyfunction!(attention::entropy, module)?)?;
    module.add_class::<model::Model>()?;
    module.add_class::<stream::Stream>()?;
    module.add_class::<engine::Engine>()?;
    module.add_class::<engine::Decoder>()?;
    export::register(module)?;
    Ok(())
}
