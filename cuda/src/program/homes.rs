//! Where a batch finds its rings. See batch_rings.cuh.
//!
//! A batch follows the plan for one worker, while a stream's state is laid out for the team's plan. A saved
//! state is the same for both. So numbering one, and restoring it through each, shows which columns are the
//! same, whatever the planner has done.

use std::collections::BTreeMap;

use attick_models::plan::Place;
use attick_models::{Plan, State};

use super::data::Data;
use super::matrix::PACK_BYTES;
use super::rings::{Ring, RingNames, Rings};
use super::text::varying;

/// A place of a number in slot 0 of the team's rings.
#[derive(Clone, Copy, PartialEq)]
struct Home {
    at_bytes: usize,
    number_bytes: usize,
    slot_quads: usize,
}

pub(super) struct BatchRings {
    whole: Rings,
    /// For each ring, the expression for its `Homes`, and where its entry starts among a row's.
    homes: Vec<String>,
    entries_at_packs: Vec<usize>,
    /// The size of one row's entries.
    pub entries_packs: usize,
}

impl BatchRings {
    /// `None` if a quad of a whole ring is not a quad in the team's, or the state is too large for a table.
    pub fn new((plan, whole): (&Plan, Rings), team: (&Plan, &Rings), data: &mut Data) -> Option<Self> {
        let state = numbered_state(plan);
        let homes = homes_by_number(team, &state)?;
        let mut numbers = vec![Vec::new(); plan.rings.len()];
        plan.restore(&state, |place, number| numbers[place.ring].push(number.to_bits())).ok()?;
        let mut unvisited = homes.clone();
        numbers.iter().flatten().for_each(|number| drop(unvisited.remove(number)));
        if !unvisited.is_empty() {
            return None;
        }

        let mut rings = Self { whole, homes: Vec::new(), entries_at_packs: Vec::new(), entries_packs: 0 };
        for (ring, numbers) in rings.whole.rings.iter().zip(&numbers) {
            let quads = numbers.chunks(ring.group_width).flat_map(|group| group.chunks(4));
            let quads: Vec<_> = quads.map(|quad| homes_of_quad(quad, &homes)).collect::<Option<_>>()?;
            rings.homes.push(table(ring, &quads, data)?);
            rings.entries_at_packs.push(rings.entries_packs);
            rings.entries_packs += (4 * quads.len() * ring.encoding.bytes()).div_ceil(PACK_BYTES);
        }
        Some(rings)
    }

    /// The most rows before its first that a burst reads.
    pub fn history_rows(&self) -> usize {
        self.whole.rings.iter().map(|ring| ring.rows - 1).max().unwrap_or(0)
    }
}

impl RingNames for BatchRings {
    fn ring(&self, index: usize) -> String {
        let sizes = self.whole.rings[index].sizes();
        format!(
            "tick.template ring<{sizes}>({}, {})",
            self.homes[index],
            varying(self.entries_at_packs[index])
        )
    }

    fn memory(&self, index: usize) -> String {
        format!("tick.template memory<{}>({})", self.whole.rings[index].group_width, self.homes[index])
    }
}

/// A state of one tick, in which each number's bits are a count of its own.
fn numbered_state(plan: &Plan) -> State {
    let mut state = State { position: 1, ..plan.save(0, |_| 0.0) };
    state.rings.iter_mut().flatten().zip(0..).for_each(|(number, count)| *number = f32::from_bits(count));
    state
}

fn homes_by_number((plan, rings): (&Plan, &Rings), state: &State) -> Option<BTreeMap<u32, Vec<Home>>> {
    let mut homes = BTreeMap::<_, Vec<_>>::new();
    let add = |place: Place, number: f32| {
        let ring = &rings.rings[place.ring];
        let home = |at_bytes| Home {
            at_bytes,
            number_bytes: ring.encoding.bytes(),
            slot_quads: ring.group_width.div_ceil(4),
        };
        homes.entry(number.to_bits()).or_default().extend(rings.copies(place).map(home));
    };
    plan.restore(state, add).ok()?;
    // The smallest quad is half a pack.
    u32::try_from(2 * rings.stream_bytes() / PACK_BYTES).ok().map(|_| homes)
}

/// The homes of a quad's first number, if at each of them a quad starts that holds the same numbers.
fn homes_of_quad<'a>(quad: &[u32], homes: &'a BTreeMap<u32, Vec<Home>>) -> Option<&'a [Home]> {
    let first = homes.get(&quad[0])?;
    let follows = |(index, number): (usize, &u32)| {
        let next = |home: &Home| Home { at_bytes: home.at_bytes + index * home.number_bytes, ..*home };
        homes.get(number).is_some_and(|own| first.iter().map(next).eq(own.iter().copied()))
    };
    let starts_quad = |home: &Home| home.at_bytes.is_multiple_of(4 * home.number_bytes);
    (first.iter().all(starts_quad) && quad.iter().enumerate().all(follows)).then_some(first)
}

/// Appends the table of a ring's quads, and returns the expression for its `Homes`.
fn table(ring: &Ring, quads: &[&[Home]], data: &mut Data) -> Option<String> {
    let number_bytes = ring.encoding.bytes();
    let slot_quads = quads[0][0].slot_quads;
    let is_alike = |home: &Home| home.number_bytes == number_bytes && home.slot_quads == slot_quads;
    if !quads.iter().copied().flatten().all(is_alike) {
        return None;
    }
    // A quad with fewer homes than another repeats them.
    let copies = quads.iter().map(|homes| homes.len()).max()?;
    let homes = quads.iter().flat_map(|homes| homes.iter().cycle().take(copies));
    let table = data.counts(&[homes.map(|home| home.at_bytes / (4 * number_bytes)).collect()]);
    Some(format!("Homes<{copies}, {slot_quads}>{{{table}}}"))
}
