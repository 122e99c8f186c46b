//! The slots of a feed's symbols, and the filter on them.

use std::path::Path;

use foldhash::HashMap;

use super::account::{Account, Item};
use super::error::shown;
use crate::Limits;
use crate::files::paths::naming::{FileSymbols, short_name};

const MAX_NAME_BYTES: usize = 256;
/// More than a day of all US options has. Further names are still left out, but are not counted.
const MAX_LEFT_OUT: usize = 1 << 21;
const EXAMPLES_SHOWN: usize = 5;

/// A slot, or `None` for a symbol that the filter leaves out, or what is wrong with the name.
pub type Slot = Result<Option<u32>, String>;

#[derive(Default)]
pub struct Symbols {
    pub names: Vec<String>,
    /// By full name, also of those that the filter leaves out.
    slots: HashMap<Box<[u8]>, Option<u32>>,
    /// The names to keep, as they were given.
    filter: Vec<String>,
    /// For each of them in capitals, whether it has been seen.
    seen: HashMap<Vec<u8>, bool>,
    /// The names left out, in the order of their coming, and how many of them the account has.
    left_out: Vec<Box<[u8]>>,
    accounted: usize,
    /// For each name, the venue that was the first to use it.
    first_venues: HashMap<Box<[u8]>, Box<[u8]>>,
    of_files: FileSymbols,
    /// For a name that a file gave, the same without its date. The filter matches that too.
    short_names: HashMap<Box<[u8]>, Box<[u8]>>,
}

impl Symbols {
    pub fn new(filter: &[String]) -> Self {
        let seen = filter.iter().map(|name| (name.as_bytes().to_ascii_uppercase(), false)).collect();
        Self { filter: filter.into(), seen, ..Self::default() }
    }

    #[inline]
    pub fn slot(&mut self, name: &[u8]) -> Slot {
        self.qualified_slot(name, name)
    }

    /// As `slot`, for a `name` that has been extended to `full_name`. The filter matches either.
    #[inline]
    pub fn qualified_slot(&mut self, name: &[u8], full_name: &[u8]) -> Slot {
        match self.slots.get(full_name) {
            Some(&slot) => Ok(slot),
            None => self.add(name, full_name),
        }
    }

    /// A book of one name at a second venue is another book, named `NAME@venue`.
    pub fn name_at(&mut self, name: &[u8], venue: &[u8]) -> Vec<u8> {
        if !self.first_venues.contains_key(name) {
            self.first_venues.insert(name.into(), venue.into());
        }
        if *self.first_venues[name] == *venue { name.into() } else { [name, b"@", venue].concat() }
    }

    /// The symbol of a file that names none, by its path.
    pub fn unnamed(&mut self, path: &Path) -> String {
        let name = self.of_files.name(path);
        self.short_names
            .extend(short_name(&name).map(|short| (name.as_bytes().into(), short.as_bytes().into())));
        name
    }

    /// Fails if a name in the filter has not been seen: it is more likely a slip than a quiet symbol.
    pub fn check_filter(&self) -> Result<(), String> {
        let is_unseen = |name: &&String| !self.seen[&name.as_bytes().to_ascii_uppercase()];
        let Some(wanted) = self.filter.iter().find(is_unseen) else { return Ok(()) };
        let others = self.left_out.iter().map(|name| &**name).chain(self.names.iter().map(String::as_bytes));
        let others: Vec<_> = others.take(EXAMPLES_SHOWN).map(shown).collect();
        Err(format!("expected the symbol {wanted:?}, found only others: [{}]", others.join(", ")))
    }

    /// Enters the symbols that have been left out since the last call.
    pub fn report_to(&mut self, account: &mut Account) {
        for name in &self.left_out[self.accounted..] {
            account.pass_over(Item::Symbol, "not asked for", name);
        }
        self.accounted = self.left_out.len();
    }

    fn add(&mut self, name: &[u8], full_name: &[u8]) -> Slot {
        let text = str::from_utf8(full_name).ok().filter(|text| (1..=MAX_NAME_BYTES).contains(&text.len()));
        let text = text.ok_or_else(|| {
            format!("expected a symbol of 1 to {MAX_NAME_BYTES} bytes of UTF-8, found {}", shown(full_name))
        })?;
        let mut kept = self.filter.is_empty();
        let short_name = self.short_names.get(name).map(|short| &**short);
        for name in [name, full_name].into_iter().chain(short_name) {
            if let Some(seen) = self.seen.get_mut(&name.to_ascii_uppercase()) {
                *seen = true;
                kept = true;
            }
        }
        if !kept {
            if self.left_out.len() < MAX_LEFT_OUT {
                self.left_out.push(full_name.into());
                self.slots.insert(full_name.into(), None);
            }
            return Ok(None);
        }
        let (slot, limit) = (self.names.len(), Limits::default().symbols);
        if slot == limit {
            return Err(format!(
                "expected at most {limit} symbols, found one more, {text:?}; choose some with --symbol"
            ));
        }
        self.names.push(text.into());
        self.slots.insert(full_name.into(), Some(slot as u32));
        Ok(Some(slot as u32))
    }
}
