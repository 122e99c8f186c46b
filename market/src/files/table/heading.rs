//! A column's name, as it was written and as the user has renamed it.

#[derive(Clone, Debug)]
pub struct Heading {
    pub written: String,
    /// Empty if the user has said to pass over the column.
    pub renamed: Option<String>,
}

impl Heading {
    pub fn new(cell: &[u8]) -> Self {
        Self { written: String::from_utf8_lossy(cell).into(), renamed: None }
    }

    /// The name that counts, in its own letter case.
    pub fn name(&self) -> &str {
        self.renamed.as_ref().unwrap_or(&self.written)
    }

    pub fn is_passed_over(&self) -> bool {
        self.renamed.as_ref().is_some_and(String::is_empty)
    }
}

/// In lower case, with `_` for spaces.
pub fn normalise(name: &str) -> String {
    name.to_lowercase().trim_start_matches('#').trim().replace([' ', '-'], "_")
}
