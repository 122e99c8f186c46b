//! The native half of the attick Python package. Its types are stated in `attick/_native.pyi`.

mod attention;
mod background;
mod command;
mod export;
mod features;
mod model;
mod numbers;
mod nvrtc;
mod reading;
mod stream;
mod subscriber;

use pyo3::prelude::*;

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    nvrtc::search_packages(module.py())?;
    module.add_function(wrap_pyfunction!(nvrtc::nvrtc_version, module)?)?;
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(command::main, module)?)?;
    module.add_function(wrap_pyfunction!(command::plan_scoring, module)?)?;
    module.add_function(wrap_pyfunction!(command::score_file, module)?)?;
    module.add_class::<command::ScoreWatch>()?;
    module.add_function(wrap_pyfunction!(features::feature_names, module)?)?;
    module.add_function(wrap_pyfunction!(reading::read_features, module)?)?;
    module.add_class::<subscriber::Prediction>()?;
    module.add_class::<subscriber::Subscriber>()?;
    module.add_function(wrap_pyfunction!(model::load, module)?)?;
    module.add_function(wrap_pyfunction!(attention::entropy, module)?)?;
    module.add_class::<model::Model>()?;
    module.add_class::<stream::Stream>()?;
    export::register(module)?;
    Ok(())
}
