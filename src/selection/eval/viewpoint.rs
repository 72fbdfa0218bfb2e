//! What a term's meaning depends on besides the host: whom it is evaluated for.

use super::near::Candidates;
use crate::host::{Device, Function};
use crate::selection::syntax::Part;

pub(crate) struct Viewpoint<'a> {
    /// Says which devices `near=` chooses among.
    pub is_within_reach: &'a dyn Fn(&Device) -> bool,
    pub near_candidates: Candidates,
    /// What `near=gpus` is near to. `None` stands for every GPU of the host.
    pub gpus: Option<&'a [Function]>,
    /// Says which devices `allocated` matches.
    pub is_allocated: &'a dyn Fn(&Device) -> bool,
    /// Whether sets have the functions that manage NVSwitches, as `allow` must if a name is to give one.
    pub sets_have_all: bool,
    /// Says which properties count as unknown, to find the devices that fail on those alone.
    pub is_in_doubt: &'a dyn Fn(&Part) -> bool,
}

impl<'a> Viewpoint<'a> {
    /// For a selection that is about the host, and means the same for every container.
    pub(crate) fn of_the_site() -> Self {
        Self {
            is_within_reach: &|_| true,
            near_candidates: Candidates::All,
            gpus: None,
            is_allocated: &|_| false,
            sets_have_all: false,
            is_in_doubt: &|_| false,
        }
    }

    /// The site's, for a job that its scheduler has given the whole node.
    pub(crate) fn with_all_allocated() -> Self {
        Self {
            is_allocated: &|_| true,
            ..Self::of_the_site()
        }
    }

    pub(crate) fn of_a_container(
        is_within_reach: &'a dyn Fn(&Device) -> bool,
        is_allocated: &'a dyn Fn(&Device) -> bool,
        gpus: Option<&'a [Function]>,
    ) -> Self {
        Self {
            is_within_reach,
            near_candidates: Candidates::Usable,
            gpus,
            is_allocated,
            ..Self::of_the_site()
        }
    }
}
