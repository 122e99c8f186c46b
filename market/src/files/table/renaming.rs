//! A table's header as it was written, and as the user has renamed it.

use foldhash::{HashMap, HashSet};

use super::cursor::Table;
use super::heading::normalise;
use super::names;
use crate::decode::account::Account;
use crate::decode::error::{FeedError, Result, shown};

const LEVEL: &str = "{n}";
/// What [`Table::names`] holds for a column that is passed over. No normalised name has a hyphen.
const NO_NAME: &str = "-";

impl Table {
    /// Gives columns the user's names. A column that had such a name already is passed over, except that
    /// there may be several named `symbol`.
    pub fn rename(&mut self, renames: &[(String, String)], account: &mut Account) -> Result<()> {
        let mut unmatched = Vec::new();
        for (theirs, ours) in renames {
            if !self.rename_matching(theirs, ours).map_err(|problem| FeedError::new(self.name(), problem))? {
                unmatched.push((theirs, ours));
            }
        }
        let mut new_names = HashMap::default();
        for heading in self.headings.iter().filter(|heading| heading.renamed.is_some()) {
            let name = heading.name();
            if heading.is_passed_over() || names::is_same(name, names::SYMBOL[0]) {
                continue;
            }
            if let Some(other) = new_names.insert(name.to_owned(), &heading.written) {
                let problem = format!(
                    "expected one column renamed to {name}, found {other:?} and {:?}",
                    heading.written
                );
                return Err(FeedError::new(self.name(), problem));
            }
        }
        let new_names: HashSet<_> = new_names.into_keys().map(|name| normalise(&name)).collect();
        for (heading, name) in self.headings.iter_mut().zip(&mut self.names) {
            if heading.renamed.is_none() && new_names.contains(name) {
                heading.renamed = Some(String::new());
            }
            *name = if heading.is_passed_over() { NO_NAME.into() } else { normalise(heading.name()) };
        }
        // Files that differ may each need another of the renames. Any other miss is more likely a slip.
        for (theirs, ours) in unmatched {
            let pattern = normalise(ours);
            if !ours.is_empty() && !self.names.iter().any(|name| level_in(name, &pattern).is_some()) {
                return Err(self.header_error(format_args!("a column {theirs:?} to rename to {ours}")));
            }
            account.note(format_args!("--rename '{theirs}={ours}' matches no column"));
        }
        Ok(())
    }

    /// Tells whether any column matched. Letter case counts only where it tells two columns apart.
    fn rename_matching(&mut self, theirs: &str, ours: &str) -> std::result::Result<bool, String> {
        if ours.contains(LEVEL) && !theirs.contains(LEVEL) {
            return Err(format!("expected {LEVEL} on both sides of --rename, found {theirs}={ours}"));
        }
        let is_exact = self.headings.iter().any(|heading| level_in(&heading.written, theirs).is_some());
        let spelled = |name: &str| if is_exact { name.to_owned() } else { normalise(name) };
        let pattern = spelled(theirs);
        let mut any_matched = false;
        for heading in &mut self.headings {
            let written = spelled(&heading.written);
            let Some(level) = level_in(&written, &pattern) else { continue };
            let name = ours.replace(LEVEL, level);
            if let Some(other) = heading.renamed.replace(name.clone()).filter(|other| *other != name) {
                return Err(format!(
                    "expected one new name for {:?}, found {other:?} and {name:?}",
                    heading.written
                ));
            }
            any_matched = true;
        }
        Ok(any_matched)
    }

    /// The column with the best of these names, of those that `is_free` allows. A renamed one comes first.
    pub fn find_known(&self, known: &[&str], is_free: impl Fn(usize) -> bool) -> Option<usize> {
        let ranked = self.headings.iter().enumerate().filter_map(|(column, heading)| {
            let rank = known.iter().position(|name| names::is_same(heading.name(), name))?;
            (is_free(column) && !heading.is_passed_over()).then_some((
                heading.renamed.is_none(),
                rank,
                column,
            ))
        });
        ranked.min().map(|(_, _, column)| column)
    }

    /// A column's own name, quoted for a message.
    pub fn title(&self, column: usize) -> String {
        match self.headings.get(column).filter(|heading| !heading.written.is_empty()) {
            Some(heading) => shown(heading.written.as_bytes()),
            None => format!("column {}", column + 1),
        }
    }

    #[cold]
    pub fn header_error(&self, expected: impl std::fmt::Display) -> FeedError {
        let written: Vec<_> = self.headings.iter().map(|heading| heading.written.as_str()).collect();
        let header = written.join(",");
        let found = if written.is_empty() {
            "no header".into()
        } else if header.contains(char::REPLACEMENT_CHARACTER) {
            "a header in an encoding other than UTF-8 or UTF-16, such as GBK or Latin-1 (save it as UTF-8)"
                .into()
        } else {
            format!("the header {}", shown(header.as_bytes()))
        };
        FeedError::new(self.name(), format_args!("expected {expected}, found {found}"))
    }
}

/// If `name` fits the pattern, the digits that stand for `{n}` in it, or none where the pattern has no `{n}`.
fn level_in<'a>(name: &'a str, pattern: &str) -> Option<&'a str> {
    let Some((before, after)) = pattern.split_once(LEVEL) else { return (name == pattern).then_some("") };
    let level = name.strip_prefix(before)?.strip_suffix(after)?;
    (!level.is_empty() && level.bytes().all(|byte| byte.is_ascii_digit())).then_some(level)
}
