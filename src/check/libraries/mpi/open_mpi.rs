//! Open MPI 4 and 5. Messages between nodes go through the first of these that will have them: UCX
//! (`pml=ucx`), libfabric (`pml=cm` with `mtl=ofi`), and its own transports (`pml=ob1`).

use std::path::Path;

use super::parameters::Parameters;
use crate::check::facts::Facts;
use crate::check::libraries::asker::{Asker, Reply};
use crate::check::libraries::copies::LibraryCopy;
use crate::check::libraries::ports::{is_on_efa, no_active_port};
use crate::check::libraries::usage::{Fault, Outcome, Reason};
use crate::check::libraries::{libfabric, ucx};
use crate::check::probe::Question;
use crate::host::Device;
use crate::phrase::{quote, shortened};

pub(crate) struct Asked {
    parameters: Parameters,
    /// Each from the copy that the component is linked to, if the parameters let that component in.
    ucx: Option<Reply>,
    libfabric: Option<libfabric::Asked>,
}

/// What comes of a component that is taken, even if that is TCP. The error says why the next has its turn.
type IfTaken = Result<Outcome, Fault>;

/// The error says why it cannot be asked.
pub(super) fn ask(ompi_info: &Path, asker: &Asker) -> Result<Asked, String> {
    let answer = asker
        .probe
        .as_ref()?
        .run(ompi_info, &["--parsable", "--all"])
        .map_err(|error| format!("{error:#}"))?;
    let has_ended_well = answer.has_exited();
    let parameters = Parameters(answer.remarks);
    if !has_ended_well || !parameters.has("pml", "ob1") {
        return Err("ompi_info gave no whole answer".to_owned());
    }
    // A component is a file of its own, or else a part of the library.
    let holder_of = |component: &str| {
        let directory = |key| Path::new(parameters.fact(key).unwrap_or_default());
        let own = directory("path:pkglibdir").join(format!("mca_{component}.so"));
        let path = if own.is_file() {
            own
        } else {
            directory("path:libdir").join("libmpi.so.40")
        };
        LibraryCopy {
            path: Some(path),
            ..LibraryCopy::default()
        }
    };
    let may_use_libfabric = parameters.may_use("pml", "cm") && parameters.may_use("mtl", "ofi");
    Ok(Asked {
        ucx: parameters
            .may_use("pml", "ucx")
            .then(|| ucx::ask(&holder_of("pml_ucx"), asker)),
        libfabric: may_use_libfabric.then(|| {
            libfabric::ask_with(
                Question::libfabric_with_endpoint,
                &holder_of("mtl_ofi"),
                asker,
            )
        }),
        parameters,
    })
}

impl Asked {
    pub(super) fn version(&self) -> Option<String> {
        let mut numbers = self.parameters.fact("ompi:version:full")?.split('.');
        Some(shortened(
            &format!("{}.{}", numbers.next()?, numbers.next()?),
            20,
        ))
    }

    pub(super) fn outcome(&self, facts: &Facts) -> Outcome {
        let through_ucx = match self.through_ucx(facts) {
            Ok(outcome) => return outcome,
            Err(fault) => fault,
        };
        let through_libfabric = match self.through_libfabric(facts) {
            Ok(outcome) => return outcome,
            Err(fault) => fault,
        };
        if let Some(component) = self.other_way_to_rdma(facts) {
            return Outcome::Unknown(format!("its component {component} may use RDMA"));
        }
        let fault = if is_on_efa(facts) {
            through_libfabric
        } else {
            through_ucx
        };
        let has_tcp =
            self.parameters.may_use("pml", "ob1") && self.parameters.may_use("btl", "tcp");
        let fault = no_active_port(facts)
            .filter(|_| fault.reason == Reason::Lack)
            .unwrap_or(fault);
        Outcome::No(Fault {
            is_fatal: !has_tcp,
            ..fault
        })
    }

    fn through_ucx(&self, facts: &Facts) -> IfTaken {
        let reply = self
            .ucx
            .as_ref()
            .ok_or_else(|| self.left_out("pml", "ucx"))?;
        let outcome = match ucx::outcome(reply, facts) {
            Outcome::Rdma(ports) => Outcome::Rdma(format!("through UCX, on {ports}")),
            Outcome::Unknown(why) => {
                return Ok(Outcome::Unknown(format!("its UCX cannot be asked: {why}")));
            }
            Outcome::No(fault) => Outcome::No(fault),
        };
        let parameters = &self.parameters;
        let is_any = |name| matches!(parameters.value(name), "" | "any");
        let mut resources = Vec::from_iter(reply.iter().flat_map(ucx::resources));
        resources.retain(|(transport, _)| {
            is_any("pml_ucx_tls") || parameters.lets_in("pml_ucx_tls", transport)
        });
        // On a card that it does not prefer, the component ranks below all others.
        let is_preferred = |(_, port): &(&str, &str)| {
            let mut devices = facts
                .devices
                .iter()
                .filter(|it| it.name() == port.split(':').next());
            is_any("pml_ucx_devices") || devices.any(|device| self.prefers(device))
        };
        let has_rival = parameters.may_use("pml", "ob1");
        match outcome {
            Outcome::No(fault) if fault.is_fatal || resources.is_empty() => Err(fault),
            _ if resources.is_empty() => Err(Reason::Mistake.for_tcp(
                format!(
                    "{}, and UCX has none of those transports",
                    parameters.shown("pml_ucx_tls")
                ),
                "set OMPI_MCA_pml_ucx_tls=any",
            )),
            _ if !has_rival || resources.iter().any(is_preferred) => Ok(outcome),
            Outcome::No(fault) => Err(fault),
            _ => Err(Reason::Lack.for_tcp(
                format!(
                    "it takes UCX only for the drivers {}",
                    quote(parameters.value("pml_ucx_devices"))
                ),
                "set OMPI_MCA_pml=ucx",
            )),
        }
    }

    fn prefers(&self, device: &Device) -> bool {
        let patterns = self.parameters.value("pml_ucx_devices").split(',');
        let mut patterns = patterns.filter_map(|it| glob::Pattern::new(it).ok());
        let driver = device.function.driver().known();
        driver.is_some_and(|driver| patterns.any(|it| it.matches(driver)))
    }

    fn through_libfabric(&self, facts: &Facts) -> IfTaken {
        let asked =
            self.libfabric
                .as_ref()
                .ok_or_else(|| match self.parameters.may_use("pml", "cm") {
                    true => self.left_out("mtl", "ofi"),
                    false => self.left_out("pml", "cm"),
                })?;
        let lists = |name, provider: &str| {
            let mut entries = self.parameters.value(name).split(',');
            entries.any(|it| libfabric::core_of(it).eq_ignore_ascii_case(provider))
        };
        let is_acceptable = |provider: &str| match self.parameters.value("mtl_ofi_provider_include")
        {
            "" => !lists("mtl_ofi_provider_exclude", provider),
            _ => lists("mtl_ofi_provider_include", provider),
        };
        // The provider for verbs is offered even on a card whose queues are too small for it.
        let fails_to_open = asked.reply.as_ref().is_ok_and(|answer| {
            let chosen = libfabric::offers(answer).find(|(provider, _)| is_acceptable(provider));
            chosen.is_some_and(|(provider, _)| provider == "verbs")
                && answer.value("endpoint") == Some("no")
        });
        if fails_to_open {
            return Err(Reason::Lack.for_tcp(
                "libfabric's provider verbs gives no endpoint",
                "set OMPI_MCA_pml=ucx",
            ));
        }
        match asked.outcome(facts, &is_acceptable) {
            Outcome::No(fault) if fault.is_fatal => Err(fault),
            Outcome::Rdma(provider) => {
                Ok(Outcome::Rdma(format!("through libfabric and {provider}")))
            }
            Outcome::Unknown(why) => {
                Ok(Outcome::Unknown(format!("through libfabric, where {why}")))
            }
            on_tcp => Ok(on_tcp),
        }
    }

    /// These cannot be asked, and each has rules of its own.
    fn other_way_to_rdma(&self, facts: &Facts) -> Option<&'static str> {
        let parameters = &self.parameters;
        let has_driver = |name| {
            facts
                .devices
                .iter()
                .any(|it| it.function.driver().known() == Some(name))
        };
        let has_domain = |device: &&Device| {
            let mut domains = parameters.value("btl_uct_memory_domains").split(',');
            domains.any(|it| {
                it == "all"
                    || (!it.is_empty() && device.name().is_some_and(|name| name.starts_with(it)))
            })
        };
        let sends_by_libfabric = !matches!(parameters.value("btl_ofi_mode"), "" | "0");
        let ways = [
            ("cm", "mtl", "psm2", has_driver("hfi1")),
            ("cm", "mtl", "psm", has_driver("ib_qib")),
            ("ob1", "btl", "openib", !is_on_efa(facts)),
            ("ob1", "btl", "uct", facts.devices.iter().any(has_domain)),
            ("ob1", "btl", "ofi", sends_by_libfabric),
        ];
        ways.into_iter()
            .find_map(|(pml, framework, component, fits)| {
                (fits && parameters.may_use("pml", pml) && parameters.may_use(framework, component))
                    .then_some(component)
            })
    }

    fn left_out(&self, framework: &str, component: &str) -> Fault {
        if !self.parameters.has(framework, component) {
            let cause =
                format!("this build has no {framework} component {component}, or cannot load it");
            return Reason::Lack.for_tcp(
                cause,
                "use an Open MPI that was built with UCX or libfabric",
            );
        }
        let reason = if self.parameters.is_set_by_job(framework) {
            Reason::Choice
        } else {
            Reason::Lack
        };
        reason.for_tcp(
            self.parameters.shown(framework),
            format!("set OMPI_MCA_{framework}={component}"),
        )
    }
}
