//! `library`, as the container's own libibverbs judges it: whether it lists each device.

use std::os::fd::BorrowedFd;
use std::path::Path;

use anyhow::{Result, ensure};

use super::files::{INSTALL_RDMA_CORE, LIBIBVERBS, no_library, other_copies};
use super::provider::provider_of;
use crate::check::failure::{Culprit, DEVICES_SHOWN, Failure};
use crate::check::image::ImageFiles;
use crate::check::probe::{Answer, LOADERS, Probe, Question, Trial};
use crate::host::Device;
use crate::input_limits;
use crate::phrase::{first_few, joined, quote_up_to};
use crate::variables::Variables;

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
    pub(crate) fn about(
        given: &[&Device],
        root: BorrowedFd,
        variables: &Variables,
        trials: &[Trial],
    ) -> Result<Self> {
        let mut faults = Vec::new();
        let mut working = None;
        for answer in answers(root, variables, trials)? {
            match fault_of(&answer, given).map(|it| format!("{}; {}", it.cause, it.remedy)) {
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
fn answers(root: BorrowedFd, variables: &Variables, trials: &[Trial]) -> Result<Vec<Answer>> {
    let files = ImageFiles::below(root);
    let mut libraries = vec![LIBIBVERBS.to_owned()];
    let for_nccl = variables.value("NCCL_IBVERBS_LIB");
    if !for_nccl.is_empty() && !for_nccl.starts_with('/') {
        libraries.push(for_nccl.to_owned());
    }
    let others = other_copies(&files, variables)?;
    libraries.extend(others.iter().map(|path| path.display().to_string()));
    libraries.truncate(input_limits::LIBRARIES);
    let questions = Vec::from_iter(libraries.iter().map(|it| Question::verbs(it, trials)));

    let mut has_run = false;
    let mut has_loader = false;
    for loader in LOADERS {
        if !files.has_file(Path::new(loader))? {
            continue;
        }
        let mut answers = Probe::new(loader, variables)?.ask_each(&questions)?;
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

/// Why a copy cannot serve some devices.
pub(crate) struct Flaw {
    pub cause: String,
    pub remedy: String,
}

pub(crate) fn fault_of(answer: &Answer, given: &[&Device]) -> Option<Flaw> {
    let library = quoted(&answer.library);
    if let Some(error) = &answer.load_error {
        return Some(Flaw {
            cause: format!("{library} cannot be loaded: {}", quoted(error)),
            remedy: format!("{INSTALL_RDMA_CORE}, with all that it depends on"),
        });
    }
    if answer.devices.is_none() {
        return Some(Flaw {
            cause: format!(
                "{library} {} when asked for the devices",
                answer.ending.text()
            ),
            remedy: format!("run `ibv_devices` in the container, and {INSTALL_RDMA_CORE} anew"),
        });
    }
    let missing: Vec<_> = given
        .iter()
        .filter(|device| !answer.lists(device.name()))
        .collect();
    let remarks = remarks_on(missing.first()?, answer);
    let labels = first_few(missing.iter().map(|device| device.label()), DEVICES_SHOWN);
    Some(Flaw {
        cause: format!("{library} does not list {labels}{remarks}"),
        remedy: format!(
            "{INSTALL_RDMA_CORE}, all of one release, or the card maker's provider for the host's driver"
        ),
    })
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
