//! From a selection's text to its terms. Nothing here looks at a host.

mod foreign;
mod groups;
mod parse;
mod property;
mod strict;
mod terms;
mod words;

pub(crate) use foreign::mistake_in;
pub(crate) use groups::Groups;
pub(crate) use parse::{is_quote, parse_term};
pub(crate) use property::parse_property;
pub(crate) use terms::{Part, Selection, Term};
pub(crate) use words::{Allowance, first_brackets, is_range_list, parse_number};
