//! Whether one file begins with the records that another ends with.
//!
//! Both are skimmed again for this, so that reading itself keeps nothing. The search ends a second past the
//! time at which the later file starts, which for two days or two symbols is almost at once.

use super::part::Part;
use crate::decode::error::Result;
use crate::files::options::FeedOptions;
use crate::files::reader::Reader;
use crate::files::sink::Sink;
use crate::files::stamp::Stamp;
use crate::new_day::is_new_day;

/// The later file's first record may have twins. This many are tried as the start of the overlap.
const MAX_TRIES: usize = 16;

/// How a file stands to an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    /// It starts no earlier than the other ends.
    Follows,
    /// Its first records, this many, are the other's last.
    Overlaps(u64),
    /// All its records, this many, are in the other.
    Within(u64),
    /// It is another recording of some of the same hours, or the very same recording again.
    Alongside,
}

pub fn relation(earlier: &Part, later: &Part, options: &FeedOptions) -> Relation {
    // A damaged file is reported when it is read.
    search(earlier, later, options).unwrap_or(Relation::Alongside)
}

fn search(earlier: &Part, later: &Part, options: &FeedOptions) -> Result<Relation> {
    let (Some(_), Some(start)) = (earlier.start, later.start) else { return Ok(Relation::Alongside) };
    let mut first_untried = 0;
    for _ in 0..MAX_TRIES {
        let mut scratch = Sink::default();
        let mut old = earlier.look(options, &mut scratch)?;
        let symbols_of_path = scratch.output.symbols.names.len();
        let mut new = later.look(options, &mut scratch)?;
        // Equal rows mean nothing in files whose paths name two symbols.
        if scratch.output.symbols.names.len() != symbols_of_path {
            break;
        }
        let Some(first) = new.skim()? else { break };
        let place = match find(&mut *old, first, first_untried, start.time_ns)? {
            Ok(place) => place,
            Err(relation) => return Ok(relation),
        };
        let mut count = 1;
        loop {
            match (old.skim()?, new.skim()?) {
                (None, None) if place == 0 => return Ok(Relation::Alongside),
                (None, _) => return Ok(Relation::Overlaps(count)),
                (_, None) => return Ok(Relation::Within(count)),
                (left, right) if left == right => count += 1,
                _ => break,
            }
        }
        first_untried = place + 1;
    }
    Ok(Relation::Alongside)
}

/// Skims up to a record, at place `from` or later. If there is none, gives the relation that this leaves.
fn find(
    reader: &mut dyn Reader,
    wanted: Stamp,
    from: u64,
    start_ns: i64,
) -> Result<std::result::Result<u64, Relation>> {
    let mut place = 0;
    let mut latest_ns = i64::MIN;
    while let Some(stamp) = reader.skim()? {
        if stamp == wanted && place >= from {
            return Ok(Ok(place));
        }
        latest_ns = latest_ns.max(stamp.time_ns.unwrap_or(i64::MIN));
        if is_new_day(latest_ns, start_ns.max(1)) {
            break;
        }
        place += 1;
    }
    Ok(Err(if latest_ns <= start_ns { Relation::Follows } else { Relation::Alongside }))
}
