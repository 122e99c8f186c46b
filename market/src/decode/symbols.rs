//! The slots of a feed's symbols, and the filter on them.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::account::{Account, Item};
use super::error::shown;
use crate::limits::Limits;

const MAX_NAME_BYTES: usize = 256;
/// More than a day of all US options has. Further names are still left out, but are not counted.
const MAX_LEFT_OUT: usize = 1 << 21;
const EXAMPLES_SHOWN: usize = 5;
const RESERVED_NAME_BYTES: usize = 64;

/// A slot, or `None` for a symbol that the filter leaves out, or what is wrong with the name.
pub type Slot = Result<Option<u32>, String>;

/// A feed gives each name that it keeps the next slot. A decoder on the wire is told which slot each has.
#[derive(Default, Serialize, Deserialize)]
pub struct Symbols {
    /// By slot. Empty on the wire.
    pub names: Vec<String>,
    /// By full name, also of those that the filter leaves out.
    slots: HashMap<Vec<u8>, Option<u32>>,
    /// Only names that have been served have slots.
    is_closed: bool,
    /// Buffers for the names that will be served.
    #[serde(skip)]
    spare_names: Vec<Vec<u8>>,
    /// The names to keep, as they were given.
    filter: Vec<String>,
    /// For each of them in capitals, whether it has been seen.
    seen: HashMap<Vec<u8>, bool>,
    /// The names left out, in the order of their coming, and how many of them the account has.
    left_out: Vec<Box<[u8]>>,
    accounted: usize,
    /// For each name, the venue that was the first to use it.
    first_venues: HashMap<Box<[u8]>, Box<[u8]>>,

    /// For a name that a file gave, the same without its date. The filter matches that too.
    short_names: HashMap<Box<[u8]>, Box<[u8]>>,
}

impl Symbols {
    pub fn new(filter: &[String]) -> Self {
        let seen = filter.iter().map(|name| (name.as_bytes().to_ascii_uppercase(), false)).collect();
        Self { filter: filter.into(), seen, ..Self::default() }
    }

    /// The name of a slot, or nothing on the wire.
    pub fn name(&self, slot: u32) -> &[u8] {
        self.names.get(slot as usize).map_or(b"", String::as_bytes)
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

    /// Lets the filter match a name by a shorter one too.
    pub fn add_short_name(&mut self, name: &str, short: &str) {
        self.short_names.insert(name.as_bytes().into(), short.as_bytes().into());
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
        if self.is_closed {
            return Ok(None);
        }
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
        let slot = self.names.len();
        let limit = Limits::default().symbols;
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

/// The symbols of a decoder on the wire.
impl Symbols {
    pub fn served() -> Self {
        Self { is_closed: true, ..Self::default() }
    }

    pub fn reserve_served(&mut self, symbols: usize) {
        // A table that is at most half full makes room for new names in place, however many have left it.
        self.slots.reserve(2 * (symbols + 1));
        // One more buffer is in use while a name is served again.
        self.spare_names.reserve(symbols + 1 + self.slots.len());
        self.spare_names.resize_with(symbols + 1, || Vec::with_capacity(RESERVED_NAME_BYTES));
    }

    /// An empty buffer for a name to [`serve`](Self::serve).
    pub fn spare_name(&mut self) -> Vec<u8> {
        self.spare_names.pop().unwrap_or_default()
    }

    pub fn keep_spare_name(&mut self, mut name: Vec<u8>) {
        name.clear();
        self.spare_names.push(name);
    }

    pub fn serve(&mut self, name: Vec<u8>, slot: u32) {
        match self.slots.get_mut(&name) {
            Some(known) => {
                *known = Some(slot);
                self.keep_spare_name(name);
            }
            None => _ = self.slots.insert(name, Some(slot)),
        }
    }

    /// Removes a name that has this slot, and gives it.
    pub fn stop_serving(&mut self, slot: u32) -> Option<Vec<u8>> {
        self.slots.extract_if(|_, known| *known == Some(slot)).next().map(|(name, _)| name)
    }

    pub fn served_slot(&self, name: &[u8]) -> Option<u32> {
        self.slots.get(name).copied().flatten()
    }

    /// The name of the one symbol, if there is just one.
    pub fn only_served(&self) -> Option<&str> {
        str::from_utf8(self.slots.keys().next().filter(|_| self.slots.len() == 1)?).ok()
    }
}
