//! Putting files in the order of their times.

use super::overlap::{Relation, relation};
use super::part::{Origin, Part};
use crate::decode::account::Account;
use crate::files::options::FeedOptions;

/// A file whose time is unknown keeps its place, and files that start together keep their order.
pub fn sort_by_time(parts: &mut [Part], options: &FeedOptions, account: &mut Account) {
    let before: Vec<_> = parts.iter().map(|part| part.path.clone()).collect();
    for origin in [Origin::Epoch, Origin::Capture] {
        sort_among_themselves(parts, |part| start_ns(part).filter(|_| part.starts_from(origin)));
    }
    sort_among_themselves(parts, Part::date);
    let may_share_a_day = |left: &Part, right: &Part| {
        [left, right].iter().all(|part| part.starts_from(Origin::Midnight))
            && left.path.parent() == right.path.parent()
            && left.date() == right.date()
    };
    parts.chunk_by_mut(may_share_a_day).for_each(|run| sort_if_one_day(run, options));
    if !parts.iter().map(|part| &part.path).eq(&before) {
        account.note("the files are read in the order of their times, which is not that of their names");
    }
}

fn start_ns(part: &Part) -> Option<i64> {
    part.start.map(|start| start.time_ns)
}

/// Sorts the parts that have a key, within the places that they hold.
fn sort_among_themselves<K: Ord>(parts: &mut [Part], key: impl Fn(&Part) -> Option<K>) {
    let places: Vec<_> = (0..parts.len()).filter(|&place| key(&parts[place]).is_some()).collect();
    let mut sorted: Vec<_> = places.iter().map(|&place| parts[place].clone()).collect();
    sorted.sort_by_cached_key(key);
    for (place, part) in places.into_iter().zip(sorted) {
        parts[place] = part;
    }
}

/// A time of day orders the parts of one day, but not several days. They are one day if each leads into the
/// next.
fn sort_if_one_day(run: &mut [Part], options: &FeedOptions) {
    if run.is_sorted_by_key(start_ns) {
        return;
    }
    let mut sorted = run.to_vec();
    sorted.sort_by_key(start_ns);
    if sorted.windows(2).all(|pair| relation(&pair[0], &pair[1], options) != Relation::Alongside) {
        run.clone_from_slice(&sorted);
    }
}
