//! Messages offer the command's options as a way out. Here they get the names that Python has for them.

const KEYWORDS: [(&str, &str); 7] = [
    ("give --overwrite", "pass overwrite=True"),
    ("--static:", "static:"),
    ("with --static", "with static="),
    ("with --symbol", "with symbols="),
    ("--max-symbols", "max_symbols="),
    (" --merge", " merge=True"),
    ("--extra", "extra="),
];

pub fn in_python_terms(message: &str) -> String {
    let mut parts = message.split("--rename");
    let mut text = parts.next().unwrap_or_default().to_owned();
    for after_option in parts {
        text += "rename=";
        match quoted_rename(after_option) {
            Some((theirs, ours, rest)) => text += &format!("{{{theirs:?}: {ours:?}}}{rest}"),
            None => text += after_option,
        }
    }
    KEYWORDS.iter().fold(text, |text, (option, keyword)| text.replace(option, keyword))
}

/// Splits ` 'THEIRS=OURS' and so on`. Their name may have any character, but ours has no quote or `=`.
fn quoted_rename(text: &str) -> Option<(&str, &str, &str)> {
    let text = text.strip_prefix(" '")?;
    text.match_indices('=').find_map(|(at, _)| {
        let (ours, rest) = text[at + 1..].split_once('\'')?;
        (!ours.contains('=')).then_some((&text[..at], ours, rest))
    })
}
