//! Terms that are written in another language's syntax. Each parses as a name that no device has,
//! and such a name would otherwise do nothing where names may be missing.

use anyhow::{Result, bail};

use super::{Part, Selection, Term};
use crate::phrase::quote;

pub const NEGATIONS: [char; 5] = ['!', '-', '~', '\u{2013}', '\u{2212}'];
pub const EXCLUDE: &str = "only ^ excludes, as in all,^mlx5_1";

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
const COMMENT: &str = "a selection holds no comment, so what follows the # would count; take it \
    out, and exclude with ^";

/// What is wrong with the way in which `term` is written, and how to write it.
pub fn mistake_in(term: &Term) -> Option<String> {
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

impl Selection {
    /// Like `parse`, for a policy. There a name may be missing, so a mistake would fail open.
    pub fn parse_strictly(text: &str) -> Result<Option<Self>> {
        if text.contains('#') {
            bail!(COMMENT);
        }
        let Some(selection) = Self::parse(text)? else {
            return Ok(None);
        };
        for term in selection.terms() {
            if let Some(mistake) = mistake_in(term) {
                bail!("bad term {}: {mistake}", quote(&term.text));
            }
        }
        // Between names, "and" can only mean what a comma does.
        let has_and = selection
            .terms()
            .any(|term| term.text.eq_ignore_ascii_case("and"));
        if has_and && !selection.terms().all(Term::is_name) {
            bail!("\"and\" is no operator; write + for both, a comma for either, and ^ to exclude");
        }
        Ok(Some(selection))
    }
}
