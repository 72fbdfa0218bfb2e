//! The selection language. `syntax` turns text into terms, `eval` finds their devices, and `lint`
//! tells where a term may not mean what its writer did.

mod eval;
mod lint;
mod syntax;

pub(crate) use eval::{
    Author, Evaluator, Hit, Match, Members, Ruler, Scope, Tie, Viewpoint, is_the_gpu_without_a_nic,
    selection_on_card,
};
pub(crate) use lint::{check_exists, doubts_about};
pub(crate) use syntax::{Groups, Part, Selection, Term, is_quote};
