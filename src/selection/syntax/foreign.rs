//! Terms that are written in another language's syntax. Each parses as a name that no device has,
//! and such a name would otherwise do nothing where names may be missing.

use super::terms::{Part, Term};

pub(crate) const NEGATIONS: [char; 5] = ['!', '-', '~', '\u{2013}', '\u{2212}'];
pub(crate) const EXCLUDE: &str = "only ^ excludes, as in all,^mlx5_1";

const WORDS_THAT_EXCLUDE: [&str; 8] = [
    "except",
    "not",
    "no",
    "but",
    "without",
    "minus",
    "exclude",
    "excluding",
];
pub(crate) const COMMENT: &str = "a selection holds no comment, so what follows the # would count; take it \
    out, and exclude with ^";

/// What is wrong with the way in which `term` is written, and how to write it.
pub(crate) fn mistake_in(term: &Term) -> Option<String> {
    term.all_parts().find_map(|part| match part {
        Part::Name(name) => mistake_in_name(name),
        Part::Glob(pattern) => mistake_in_name(&pattern.as_str().replace("[!", "[")),
        _ => None,
    })
}

fn mistake_in_name(name: &str) -> Option<String> {
    if name.contains('#') {
        return Some(COMMENT.to_owned());
    }
    if name.trim_start_matches("all").starts_with(NEGATIONS) || WORDS_THAT_EXCLUDE.contains(&name) {
        return Some(EXCLUDE.to_owned());
    }
    let odd = name
        .chars()
        .find(|&c| !c.is_alphanumeric() && !"_-.:*?[]".contains(c))?;
    Some(format!(
        "no name has a {odd:?}; separate terms with commas, join them with +, and exclude with ^"
    ))
}
