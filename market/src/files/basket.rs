//! The refusal of a feed that a basket would misread, where only reading it can tell.
//!
//! A row holds each member's last book. If the members are not in time order, as in a table that is grouped
//! by symbol, that book is from the future. A step back of a second shows that at once. A smaller one may be
//! only the disagreement of two clocks, so there the members' turns decide: see [`Grouping`].

use super::grouping::Grouping;
use crate::decode::account::Account;
use crate::decode::error::Decoded;
use crate::event::Event;
use crate::features::Recipe;
use crate::new_day::is_new_day;

const WAY_OUT: &str = "sort the rows by time, or give each member a file of its own";

/// Follows the clock of a basket and of each member.
#[derive(Default)]
pub struct BasketCheck {
    /// By slot. `None` for a symbol that is no member.
    clocks: Vec<Option<Clock>>,
    /// How many new days have begun.
    day: u64,
    /// The time and the slot of that day's latest tick.
    latest: Option<(i64, usize)>,
    grouping: Grouping,
}

#[derive(Clone, Copy, Default)]
struct Clock {
    /// The latest time in the venue event under way: a snapshot's orders may carry those of their entry.
    event_ns: Option<i64>,
    /// The day and the time of the member's last tick.
    last_tick: Option<(u64, i64)>,
}

impl BasketCheck {
    /// `names` are those of all symbols so far, by slot.
    pub fn take(&mut self, recipe: &Recipe, names: &[String], events: &[Event]) -> Decoded<()> {
        for name in &names[self.clocks.len()..] {
            let others = names.iter().map(String::as_str);
            recipe.check_member(name, others).map_err(|error| error.to_string())?;
            self.clocks.push(recipe.member(name).map(|_| Clock::default()));
        }
        events.iter().try_for_each(|event| self.take_event(event, names))
    }

    /// The verdict, were the feed to end here.
    pub fn conclude(&self, names: &[String]) -> Decoded<()> {
        self.grouping.verdict_at_end().map_or(Ok(()), |members| Err(grouped(members, names)))
    }

    /// Notes in the account if the times so far are too coarse to tell.
    pub fn note_doubt(&self, names: &[String], account: &mut Account) {
        let Some([earlier, later]) = self.grouping.doubt_at_end() else { return };
        account.note(format_args!(
            "the basket's ticks may be grouped by symbol: several of {:?} often follow several of {:?} with \
             the same time. Unless that is their true order, rows hold books from the future; use \
             finer times",
            names[later], names[earlier]
        ));
    }

    fn take_event(&mut self, event: &Event, names: &[String]) -> Decoded<()> {
        let slot = event.symbol as usize;
        let Some(clock) = &mut self.clocks[slot] else { return Ok(()) };
        clock.event_ns = clock.event_ns.max(Some(event.time_ns));
        let Some(time_ns) = clock.event_ns.take_if(|_| event.last) else { return Ok(()) };
        // A time of 0 is no time.
        if time_ns != 0 {
            self.take_time(slot, time_ns, names)?;
        }
        self.grouping.take(slot, time_ns).map_or(Ok(()), |members| Err(grouped(members, names)))
    }

    fn take_time(&mut self, slot: usize, time_ns: i64, names: &[String]) -> Decoded<()> {
        let Some(clock) = &mut self.clocks[slot] else { return Ok(()) };
        // The first member whose own time goes back begins the day. The others then join it.
        if clock.last_tick.is_some_and(|(day, last_ns)| day == self.day && is_new_day(last_ns, time_ns)) {
            self.day += 1;
            self.latest = None;
            self.grouping.end_day();
        }
        clock.last_tick = Some((self.day, time_ns));
        if let Some((latest_ns, other)) = self.latest.filter(|latest| is_new_day(latest.0, time_ns)) {
            return Err(format!(
                "expected the basket's members in time order, found {:?} at time {time_ns} after {:?} at \
                 time {latest_ns}; {WAY_OUT}",
                names[slot], names[other]
            ));
        }
        self.latest = self.latest.max(Some((time_ns, slot)));
        Ok(())
    }
}

fn grouped([earlier, later]: [usize; 2], names: &[String]) -> String {
    format!(
        "expected the basket's members in time order, found the ticks grouped by symbol: those of {:?} come \
         after those of {:?}, but are no later; {WAY_OUT}",
        names[later], names[earlier]
    )
}
