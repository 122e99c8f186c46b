//! A length of time in a recipe, such as `"100ms"`.

use serde::{Deserialize, Serialize};

/// The nanoseconds in a length of time such as `"250us"`, `"1.5s"` or `"5min"`.
pub fn parse_duration_ns(text: &str) -> Result<i64, String> {
    let parsed = humantime::parse_duration(text).ok();
    parsed
        .and_then(|duration| i64::try_from(duration.as_nanos()).ok())
        .ok_or_else(|| format!(r#"expected a time with its unit, such as "10ms" or "5min", found {text:?}"#))
}

/// It keeps its text, which is part of the names of decayed columns.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(super) struct Period {
    pub text: String,
    /// At least 1.
    pub ns: i64,
}

impl TryFrom<String> for Period {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match parse_duration_ns(&text)? {
            0 => Err(format!("expected a time above 0, found {text:?}")),
            ns => Ok(Self { text, ns }),
        }
    }
}

impl From<Period> for String {
    fn from(period: Period) -> Self {
        period.text
    }
}
