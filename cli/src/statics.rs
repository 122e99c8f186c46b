//! The values of `--static`: a model's static inputs, for one symbol or for all.

use std::str::FromStr;

#[derive(Clone, Debug, PartialEq)]
pub struct Statics {
    /// `None` stands for every symbol that has no values of its own.
    pub symbol: Option<String>,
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
