//! Intel MPI. It runs on libfabric alone, and takes the first provider unless it is told which.

use crate::check::facts::Facts;
use crate::check::libraries::libfabric::{Asked, core_of, is_over_sockets, offers};
use crate::check::libraries::usage::{Outcome, Reason};
use crate::phrase::quote;

const PROVIDER: &str = "I_MPI_OFI_PROVIDER";

pub(super) fn outcome(libfabric: &Asked, facts: &Facts) -> Outcome {
    let Some(wanted) = facts
        .variables
        .literal(PROVIDER)
        .filter(|it| !it.is_empty())
    else {
        return libfabric.outcome(facts, &|_| true);
    };
    let setting = format!("{PROVIDER}={}", quote(wanted));
    let is_wanted = |provider: &str| provider.eq_ignore_ascii_case(core_of(wanted));
    let is_missing = libfabric
        .reply
        .as_ref()
        .is_ok_and(|answer| !offers(answer).any(|(it, _)| is_wanted(it)));
    if is_over_sockets(wanted) {
        let cause = format!("{setting} names a provider for sockets");
        Outcome::No(
            Reason::Choice
                .for_tcp(cause, "unset it")
                .fatal_if(is_missing),
        )
    } else if is_missing {
        let cause = format!("{setting} names no provider that its libfabric offers");
        Outcome::No(Reason::Mistake.for_error(cause, "unset it, and FI_PROVIDER too"))
    } else {
        libfabric.outcome(facts, &is_wanted)
    }
}
