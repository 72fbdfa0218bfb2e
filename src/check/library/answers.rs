//! `library`, as the container's own libibverbs judges it: whether it lists each device.

use std::os::fd::BorrowedFd;
use std::path::Path;

use anyhow::{Result, ensure};

use super::files::{INSTALL_RDMA_CORE, LIBIBVERBS, no_library, other_copies};
use super::provider::provider_of;
use crate::check::failure::{Culprit, DEVICES_SHOWN, Failure};
use crate::check::image_files::ImageFiles;
use crate::check::probe::{Answer, LOADERS, Probe};
use crate::host::Device;
use crate::input_limits;
use crate::phrase::{first_few, joined, quote_up_to};

const REMARKS_SHOWN: usize = 3;
const LONGEST_TEXT: usize = 240;

/// What the container's copies of libibverbs have said.
pub(crate) struct Answers {
    /// The first that lists every device, or else why none does.
    pub working: Result<Answer, Failure>,
    /// About the copies that fail beside one that works.
    pub warnings: Vec<String>,
    /// Whether the loader has found any.
    pub has_any: bool,
}

impl Answers {
    /// An error says why the libraries cannot be asked, and nothing about them.
    pub(crate) fn about(given: &[&Device], root: BorrowedFd, probe: &Probe) -> Result<Self> {
        let mut faults = Vec::new();
        let mut working = None;
        for answer in answers(root, probe)? {
            match fault_of(&answer, given) {
                Some(fault) if !faults.contains(&fault) => faults.push(fault),
                Some(_) => {}
                None => working = working.or(Some(answer)),
            }
        }
        let Some(working) = working else {
            let failure = faults.first().map(|fault| Culprit::Job.because(fault));
            return Ok(Self {
                has_any: failure.is_some(),
                working: Err(failure.unwrap_or_else(|| no_library(given))),
                warnings: Vec::new(),
            });
        };
        let warn = |fault| {
            format!(
                "{} works, but a program that loads another gets no RDMA: {fault}",
                quoted(&working.library)
            )
        };
        Ok(Self {
            warnings: faults.iter().map(warn).collect(),
            working: Ok(working),
            has_any: true,
        })
    }
}

/// One for each copy that there is.
fn answers(root: BorrowedFd, probe: &Probe) -> Result<Vec<Answer>> {
    let files = ImageFiles::below(root);
    let mut libraries = vec![LIBIBVERBS.to_owned()];
    let for_nccl = probe.variables.value("NCCL_IBVERBS_LIB");
    if !for_nccl.is_empty() && !for_nccl.starts_with('/') {
        libraries.push(for_nccl.to_owned());
    }
    let others = other_copies(&files, probe.variables)?;
    libraries.extend(others.iter().map(|path| path.display().to_string()));
    libraries.truncate(input_limits::LIBRARIES);

    let mut has_run = false;
    let mut has_loader = false;
    for loader in LOADERS {
        if !files.has_file(Path::new(loader))? {
            continue;
        }
        let mut answers = probe.ask(loader, &libraries)?;
        answers.retain(Answer::is_of_use);
        has_loader = true;
        has_run |= !answers.is_empty();
        answers.retain(|answer| !answer.is_absent());
        if !answers.is_empty() {
            return Ok(answers);
        }
    }
    ensure!(
        has_loader,
        "the container has no dynamic loader in the usual place"
    );
    ensure!(
        has_run,
        "the container's dynamic loader cannot run the probe"
    );
    Ok(Vec::new())
}

fn fault_of(answer: &Answer, given: &[&Device]) -> Option<String> {
    let library = quoted(&answer.library);
    if let Some(error) = &answer.load_error {
        return Some(format!(
            "{library} cannot be loaded: {}; {INSTALL_RDMA_CORE}, with all that it depends on",
            quoted(error)
        ));
    }
    if answer.devices.is_none() {
        return Some(format!(
            "{library} {} when asked for the devices; run `ibv_devices` in the container, and {INSTALL_RDMA_CORE} anew",
            answer.ending.text()
        ));
    }
    let missing: Vec<_> = given
        .iter()
        .filter(|device| !answer.lists(device.name()))
        .collect();
    let remarks = remarks_on(missing.first()?, answer);
    Some(format!(
        "{library} does not list {}{remarks}; {INSTALL_RDMA_CORE}, all of one release, or the \
         card maker's provider for the host's driver",
        first_few(missing.iter().map(|device| device.label()), DEVICES_SHOWN)
    ))
}

/// libibverbs also warns of every other provider that is named and absent, which does no harm.
fn remarks_on(device: &Device, answer: &Answer) -> String {
    let name = device.name().unwrap_or_default();
    let provider = provider_of(device).unwrap_or("lib");
    let concerns_it = |remark: &&String| {
        let mut words = remark.split(|c: char| !c.is_alphanumeric() && c != '_' && c != '-');
        words.any(|word| word == name)
            || (remark.contains("couldn't load driver") && remark.contains(provider))
            || remark.contains("config")
            || remark.contains("Fatal")
    };
    let remarks = answer
        .remarks
        .iter()
        .filter(concerns_it)
        .take(REMARKS_SHOWN);
    let said = joined(
        remarks.map(|it| quoted(it.trim_start_matches("libibverbs: "))),
        ", ",
    );
    if said.is_empty() {
        said
    } else {
        format!(", and says {said}")
    }
}

fn quoted(text: &str) -> String {
    quote_up_to(text, LONGEST_TEXT)
}
