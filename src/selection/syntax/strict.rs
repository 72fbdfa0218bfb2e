//! The stricter reading that a policy's selections get.

use anyhow::{Result, bail};

use super::foreign::{COMMENT, mistake_in};
use super::terms::{Selection, Term};
use crate::phrase::quote;

impl Selection {
    /// Like `parse`, for a policy. There a name may be missing, so a mistake would fail open.
    pub(crate) fn parse_strictly(text: &str) -> Result<Option<Self>> {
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
