//! Judging each word that is required. Nothing is read for a word that is not.

use anyhow::Result;

use super::active::inactive_devices;
use super::gid::{common_gid_index, missing_gids, weak_gids};
use super::in_sight::InSight;
use super::library::missing_libraries;
use super::memlock::low_memlock;
use super::omni_path::missing_omni_path_node;
use crate::start::decide::{Problem, ProblemKind};
use crate::start::host::Device;
use crate::start::policy::Requirement;
use crate::start::request::Needs;

#[derive(Default)]
pub(crate) struct Verdict {
    pub problems: Vec<Problem>,
    /// The best GID index, if `gid` is required and the RoCE devices agree on it.
    pub gid_index: Option<u32>,
}

impl Verdict {
    pub(crate) fn on(given: &[&Device], needs: &Needs, in_sight: &InSight) -> Result<Self> {
        let mut verdict = Self::default();
        for requirement in needs.words() {
            if let Some(asker) = needs.who_asks_for(requirement, given.len())
                && let Some(fault) = verdict.judge(requirement, given, needs, in_sight)?
            {
                let message = format!("{asker}, but {fault}");
                verdict.problems.push(ProblemKind::NotReady.saying(message));
            }
        }
        let foreign_node = missing_omni_path_node(given, in_sight)?;
        verdict.problems.extend(foreign_node);
        Ok(verdict)
    }

    /// Returns why the word does not hold, and notes what else it finds.
    fn judge(
        &mut self,
        requirement: Requirement,
        given: &[&Device],
        needs: &Needs,
        in_sight: &InSight,
    ) -> Result<Option<String>> {
        Ok(match requirement {
            // `decide` counts the devices, since it knows why there are too few.
            Requirement::Device => None,
            Requirement::Active => inactive_devices(given),
            Requirement::Gid if !in_sight.has_network => None,
            Requirement::Gid => {
                self.problems.extend(weak_gids(given));
                self.gid_index = common_gid_index(given);
                missing_gids(given)
            }
            Requirement::Library => match in_sight.root {
                Some(root) => missing_libraries(given, root, &needs.search_path)?,
                None => None,
            },
            Requirement::Memlock => in_sight.memlock.and_then(low_memlock),
        })
    }
}
