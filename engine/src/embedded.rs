//! The model that commands use when given none.

use crate::model::Model;

impl Model {
    /// A small demonstration, trained on the simulator by `examples/train_demo.py`. It reads only the top of
    /// the book, and gives the chances that the mid goes down, stays flat or goes up. Do not trade on it.
    pub fn embedded() -> Self {
        Self::from_bytes(include_bytes!("../demo.safetensors")).expect("the embedded model is a valid file")
    }
}

#[cfg(test)]
mod tests {
    use crate::{Model, Options};

    #[test]
    fn the_embedded_model_is_small_and_matches_pytorch() {
        let model = Model::embedded();
        assert!(model.file().to_bytes().len() < 100_000);
        assert_eq!(model.output_names(), ["down", "flat", "up"]);
        let comparison = model.check(&model.runner(Options::default()).unwrap()).unwrap();
        assert!(comparison.passed(), "{comparison}");
    }
}
