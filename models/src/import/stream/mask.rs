//! Reads a band and a bias by age off the masks and biases that a head's scores went through.

use super::importer::Importer;
use super::refusal::Outcome;
use super::scores::Adjustment;
use crate::import::hiding::Hiding;

/// How far a table that was rounded to float32 may be from depending on age alone.
pub(super) const ROUNDING: f64 = 1e-6;

/// What is added to a score, and whether the score itself was thrown away.
fn bias(adjustments: &[Adjustment], now: usize, then: usize) -> (f64, bool) {
    adjustments.iter().fold((0.0, false), |(total, filled), adjustment| match adjustment {
        Adjustment::Scale(factor) => (total * factor, filled),
        Adjustment::Add { bias, sign } => (total + sign * bias.at(now, then), filled),
        Adjustment::Fill { mask, when, value } if (mask.at(now, then) != 0.0) == *when => (*value, true),
        Adjustment::Fill { .. } => (total, filled),
        _ => unreachable!("only plain adjustments make a bias"),
    })
}

/// Each tick with each tick that it might look at.
fn pairs(ticks: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..ticks).flat_map(move |now| (0..ticks).map(move |then| (now, then)))
}

impl Importer<'_> {
    /// The bias at each age up to the oldest that is seen; minus infinity where one is hidden.
    pub(super) fn band(&mut self, adjustments: &[Adjustment]) -> Outcome<Vec<f64>> {
        let at = |now, then| bias(adjustments, now, then).0;
        let is_weak_fill = |&(now, then): &(usize, usize)| {
            let (bias, is_filled) = bias(adjustments, now, then);
            is_filled && !Hiding::MILDEST.is_mask(bias)
        };
        if let Some((now, then)) = pairs(self.ticks).find(is_weak_fill) {
            return Err(self.refuse(format!(
                "has its mask filled with {}, which does not hide a tick. Fill with -inf",
                at(now, then)
            )));
        }
        self.band_of(at)
    }

    /// The same, given the bias of each tick on each other.
    pub(super) fn band_of(&mut self, at: impl Fn(usize, usize) -> f64) -> Outcome<Vec<f64>> {
        let ticks = self.ticks;
        let pairs = || pairs(ticks);
        let sees_itself = |now| !Hiding::MILDEST.is_mask(at(now, now));
        // A tick that hides itself is refused below, so until then it is no standard for the others.
        let own_bias: Vec<_> =
            (0..ticks).map(|now| if sees_itself(now) { at(now, now) } else { 0.0 }).collect();
        let sees = |now: usize, then| !Hiding::MILDEST.hides(at(now, then), own_bias[now]);
        if let Some((now, then)) = pairs().find(|&(now, then)| then > now && sees(now, then)) {
            let way_out = match sees_itself(0) {
                true => "Mask every later tick: keep only (age >= 0) & (age < window)",
                false => "It hides the tick itself, so the mask is probably inverted",
            };
            return Err(self.refuse(format!("sees the future: tick {now} attends to tick {then}. {way_out}")));
        }
        if let Some(now) = (0..ticks).find(|&now| !sees_itself(now)) {
            return Err(self.refuse(format!(
                "hides tick {now} from itself, so its softmax may have nothing to weigh. \
                 Let each tick see itself"
            )));
        }
        // A softmax ignores what is added to a whole row, so biases count from that of the tick itself.
        let relative =
            |now, then| if sees(now, then) { at(now, then) - at(now, now) } else { f64::NEG_INFINITY };
        let mut by_age: Vec<_> = (0..ticks).map(|age| relative(age, 0)).collect();
        let fits = |now: usize, then: usize| {
            let found = relative(now, then);
            let expected = by_age[now - then];
            found == expected
                || (found.is_finite()
                    && (found - expected).abs()
                        <= ROUNDING * (1.0 + at(now, then).abs() + at(now, now).abs()))
        };
        if let Some((now, then)) = pairs().find(|&(now, then)| then <= now && !fits(now, then)) {
            return Err(self.refuse(format!(
                "has a mask or bias that depends on absolute positions: it differs between tick {now} \
                 looking at {then} and tick {} looking at 0. Build it from the distance between ticks alone",
                now - then
            )));
        }
        by_age.truncate(by_age.iter().rposition(|bias| bias.is_finite()).unwrap_or(0) + 1);
        if by_age.len() == ticks {
            let problem = format!(
                "has no band: it sees all {ticks} ticks traced, so its cache would grow without end. \
                 Mask old ticks too: keep only (age >= 0) & (age < window). \
                 For a window that long, pass a longer example. For linear attention, export its one step \
                 with state="
            );
            return Err(self.refuse(problem).unless_longer());
        }
        self.reaches(by_age.len());
        Ok(by_age)
    }
}
