//! Finding a job's libraries, asking them side by side, and telling what each will use.

use std::collections::BTreeSet;
use std::thread::{Builder, Scope};

use anyhow::Result;

use super::asker::{Asker, probe_here};
use super::copies::{Kind, LibraryCopy, Search};
use super::mpi::Mpi;
use super::nccl::NcclSettings;
use super::ports::is_on_efa;
use super::usage::Usage;
use super::{libfabric, mpi, nccl, ucx};
use crate::check::facts::Facts;
use crate::check::probe::Trial;
use crate::policy::Requirement;

/// How far a survey goes, if the facts allow it. Each includes those before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum Effort {
    Settings,
    Files,
    Asking,
}

/// At least one for each of `libraries`. An error says that an input is past its limit.
pub(crate) fn survey(
    facts: &Facts,
    libraries: &[Requirement],
    words: &BTreeSet<Requirement>,
    effort: Effort,
) -> Result<Vec<Usage>> {
    if libraries.is_empty() {
        return Ok(Vec::new());
    }
    let root = facts.witness.final_root();
    let searched = root.filter(|_| effort >= Effort::Files);
    let search = searched
        .map(|root| Search::below(root, facts.variables))
        .transpose()?;
    let copies_of = |word, kind: &Kind| match &search {
        _ if !libraries.contains(&word) => Ok(Vec::new()),
        Some(search) => search.copies_of(kind),
        None => Ok(vec![LibraryCopy::default()]),
    };
    let nccls = copies_of(Requirement::Nccl, &nccl::KIND)?;
    let ucxs = copies_of(Requirement::Ucx, &ucx::KIND)?;
    let libfabrics = copies_of(Requirement::Libfabric, &libfabric::KIND)?;
    let mpi = libraries
        .contains(&Requirement::Mpi)
        .then(|| Mpi::find(search.as_ref(), facts.variables));
    let mpis = Vec::from_iter(mpi.transpose()?);

    let settings = NcclSettings::of_job(facts)?;
    let has_torch = search.as_ref().is_some_and(Search::has_torch_for_gpus);
    let nccl = nccl::Inquiry {
        is_expected: has_torch || settings.has_any() || words.contains(&Requirement::Nccl),
        has_plugin_file: search
            .as_ref()
            .map(|it| nccl::has_plugin_file(it, &nccls, &settings))
            .transpose()?,
        is_on_efa: is_on_efa(facts),
        trials: if effort == Effort::Asking {
            Trial::opening(facts.devices)
        } else {
            Vec::new()
        },
    };
    let asker = Asker {
        probe: match facts.witness.root_for_probe() {
            Ok(_) if effort == Effort::Asking => probe_here(facts.variables),
            Ok(_) => Err("it was not asked".to_owned()),
            Err(why_no_probe) => Err(why_no_probe.to_owned()),
        },
        root,
        variables: facts.variables,
    };

    let ask_nccl = |copy: &LibraryCopy| nccl.ask(copy, &asker);
    let ask_ucx = |copy: &LibraryCopy| ucx::ask(copy, &asker);
    let ask_libfabric = |copy: &LibraryCopy| libfabric::ask(copy, &asker);
    let ask_mpi = |mpi: &Mpi| mpi::ask(mpi, &asker);
    std::thread::scope(|scope| {
        let scope = asker.probe.is_ok().then_some(scope);
        let from_nccl = side_by_side(scope, &nccls, &ask_nccl);
        let from_ucx = side_by_side(scope, &ucxs, &ask_ucx);
        let from_libfabric = side_by_side(scope, &libfabrics, &ask_libfabric);
        let from_mpi = side_by_side(scope, &mpis, &ask_mpi);

        let mut usages = Vec::new();
        for (copy, asked) in from_nccl {
            let mut usage = nccl::tell(copy, &asked?, facts);
            usage.is_the_jobs |= has_torch;
            usages.push(usage);
        }
        usages.extend(from_ucx.map(|(copy, reply)| ucx::tell(copy, &reply, facts)));
        usages.extend(from_libfabric.map(|(copy, asked)| libfabric::tell(copy, &asked, facts)));
        usages.extend(from_mpi.map(|(mpi, asked)| mpi::tell(mpi, &asked, facts)));
        Ok(usages)
    })
}

/// Starts a thread for each item at once, and waits for each as its result is taken. Without a scope,
/// or where no thread can be had, the item's turn comes then.
fn side_by_side<'scope, T: Sync, R: Send + 'scope>(
    scope: Option<&'scope Scope<'scope, '_>>,
    items: &'scope [T],
    ask: &'scope (dyn Fn(&T) -> R + Sync),
) -> impl Iterator<Item = (&'scope T, R)> {
    let start = |item| Builder::new().spawn_scoped(scope?, move || ask(item)).ok();
    let threads = Vec::from_iter(items.iter().map(start));
    items.iter().zip(threads).map(move |(item, thread)| {
        let result = thread.and_then(|it| it.join().ok());
        (item, result.unwrap_or_else(|| ask(item)))
    })
}
