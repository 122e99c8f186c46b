//! What a feed is read for.

use crate::decode::needs::Needs;
use crate::features::{Recipe, RecipeError};

/// What a feed is read for. A file that cannot serve it is refused when it is opened.
#[derive(Clone, Debug, Default)]
pub enum Purpose {
    /// Books, of any depth.
    #[default]
    Books,
    /// Books deep enough for the recipe, or a table that has the recipe's columns.
    Features(Recipe),
    /// Rows of `width` numbers, for a model with no recipe. `names` are its inputs', or empty if it has none.
    Vectors {
        /// The model's count of inputs.
        width: usize,
        /// A table's columns are matched with these.
        names: Vec<String>,
    },
}

impl Purpose {
    /// What a model with this recipe, as JSON, and this many inputs needs.
    pub fn of_model(recipe: Option<&str>, inputs: usize) -> Result<Self, RecipeError> {
        Ok(recipe.map(Recipe::from_json).transpose()?.map_or(Self::vectors(inputs), Self::Features))
    }

    /// What the books must have.
    pub(crate) fn needs(&self) -> Needs {
        self.recipe().map_or_else(Needs::default, Needs::of)
    }

    pub(crate) fn recipe(&self) -> Option<&Recipe> {
        if let Self::Features(recipe) = self { Some(recipe) } else { None }
    }

    /// Rows of this many numbers, with no names.
    pub fn vectors(width: usize) -> Self {
        Self::Vectors { width, names: Vec::new() }
    }

    /// The same, for a model whose inputs have these names. A recipe names its own.
    pub fn with_input_names(self, names: &[String]) -> Self {
        match self {
            Self::Vectors { width, .. } => Self::Vectors { width, names: names.to_vec() },
            other => other,
        }
    }
}
