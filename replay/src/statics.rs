//! The values of `--static`: a model's static inputs, for one symbol or for all.

use std::collections::BTreeSet;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A model's static inputs for one symbol, or for all: the value of one `--static`.
#[derive(Clone, Debug, PartialEq)]
pub struct Statics {
    /// `None` stands for every symbol that has no values of its own.
    pub symbol: Option<String>,
    /// In the order in which the model takes them.
    pub values: Vec<f32>,
}

impl Statics {
    /// The last values given for `symbol` in particular, or else for all.
    pub fn of<'a>(given: &'a [Self], symbol: &str) -> &'a [f32] {
        let is_named =
            |each: &&Self| each.symbol.as_ref().is_some_and(|name| name.eq_ignore_ascii_case(symbol));
        let found = given.iter().rfind(is_named).or_else(|| given.iter().rfind(|each| each.symbol.is_none()));
        found.map_or(&[], |each| &each.values)
    }
}

/// Which of the given values a feed's symbols took. It tells a slip in a name, which would silently leave its
/// symbol with the values for all.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct StaticsTaken {
    /// In capitals.
    named: BTreeSet<String>,
    /// Some symbol had no values of its own.
    general: bool,
}

impl StaticsTaken {
    pub fn new(given: &[Statics], symbols: &[String]) -> Self {
        let wanted: BTreeSet<_> =
            given.iter().flat_map(|each| &each.symbol).map(|name| name.to_ascii_uppercase()).collect();
        let found: BTreeSet<_> = symbols.iter().map(|name| name.to_ascii_uppercase()).collect();
        Self { named: &wanted & &found, general: !found.is_subset(&wanted) }
    }

    /// Adds those of another recording.
    pub fn merge(&mut self, other: &Self) {
        self.named.extend(other.named.iter().cloned());
        self.general |= other.general;
    }

    /// Fails if a name matched no symbol. Where only `part` of the feed was read, the symbol may be in the
    /// rest, so that fails only if a slip could have changed a number.
    pub fn check(&self, given: &[Statics], part: bool) -> anyhow::Result<()> {
        let mut names = given.iter().flat_map(|each| &each.symbol);
        match names.find(|name| !self.named.contains(&name.to_ascii_uppercase())) {
            Some(name) if self.general || !part => anyhow::bail!(
                "--static: expected the symbol {name:?} among those that were read, found only others; \
                 correct the name or leave it out"
            ),
            _ => Ok(()),
        }
    }
}

impl FromStr for Statics {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (symbol, numbers) =
            text.rsplit_once('=').map_or((None, text), |(name, rest)| (Some(name.into()), rest));
        let number = |text: &str| {
            let number = text.trim().parse().ok().filter(|number: &f32| number.is_finite());
            number.ok_or_else(|| format!("expected finite numbers with commas between them, found {text:?}"))
        };
        Ok(Self { symbol, values: numbers.split(',').map(number).collect::<Result<_, _>>()? })
    }
}
