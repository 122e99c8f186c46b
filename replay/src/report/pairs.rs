//! Thinning a list, so that a long replay takes no more memory than a short one.

/// Halves a list by adding every second item to the one before it.
pub fn merge_pairs<T>(items: &mut Vec<T>, merge: impl Fn(&mut T, &T)) {
    let mut rest = std::mem::take(items).into_iter();
    while let Some(mut first) = rest.next() {
        rest.next().inspect(|second| merge(&mut first, second));
        items.push(first);
    }
}
