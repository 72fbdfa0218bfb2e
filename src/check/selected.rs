//! The devices that `--devices` or `RDMA_VISIBLE_DEVICES` names, among those that are here.

use anyhow::{Context, Result, bail, ensure};

use super::here::gpus_here;
use crate::host::cover::is_in_served_container;
use crate::host::{Device, Host};
use crate::selection::{
    Author, Evaluator, Groups, Match, Part, Scope, Selection, Viewpoint, check_exists,
};
use crate::variables::Variables;

pub(crate) struct Naming {
    source: &'static str,
    selection: Selection,
    groups: Groups,
    /// Whether the hook has chosen this container's devices.
    is_served: bool,
}

impl Naming {
    /// `None` if the job names no device. A wrong flag is an error. A variable that makes no sense here
    /// may be meant for the hook, and only adds to `warnings`.
    pub(crate) fn of(
        flag: Option<&str>,
        variables: &Variables,
        groups: &dyn Fn() -> Groups,
        warnings: &mut Vec<String>,
    ) -> Result<Option<Self>> {
        if let Some(text) = flag {
            let naming = Self::parse("--devices", text, groups)?;
            return naming
                .context("--devices names no device; name one, or leave the flag out")
                .map(Some);
        }
        let source = Scope::AllVendors.variable();
        let text = variables.value(source);
        if !text.is_empty() && is_in_served_container() {
            return Ok(Self::already_served(text));
        }
        Self::parse(source, text, groups).or_else(|error| {
            warnings.push(format!("{error:#}"));
            Ok(None)
        })
    }

    /// An error says that the selection cannot be met here.
    pub(crate) fn devices_on<'a>(&self, host: &'a Host) -> Result<Vec<&'a Device>> {
        let selected = |selection: &Selection| selected_devices(host, selection, &self.groups);
        match selected(&self.selection) {
            // What the hook has left out, it has told of.
            Err(_) if self.is_served => selected(&Selection::all()),
            result => result,
        }
        .context(self.source)
    }

    /// An index, a group or `near=` meant the host's devices, and the hook has left just those.
    fn already_served(text: &str) -> Option<Self> {
        let is_about_host = |part: &Part| {
            matches!(
                part,
                Part::Indices(_) | Part::Group(_) | Part::Near(_) | Part::NearGpus
            )
        };
        let selection = Selection::parse(text).ok()?.filter(|it| !it.is_none())?;
        let has_shifted = selection.parts().any(is_about_host);
        Some(Self {
            source: Scope::AllVendors.variable(),
            selection: if has_shifted {
                Selection::all()
            } else {
                selection
            },
            groups: Groups::default(),
            is_served: true,
        })
    }

    fn parse(
        source: &'static str,
        text: &str,
        groups: &dyn Fn() -> Groups,
    ) -> Result<Option<Self>> {
        let Some(selection) = Selection::parse(text)
            .context(source)?
            .filter(|it| !it.is_none())
        else {
            return Ok(None);
        };
        let groups = selection
            .groups()
            .next()
            .map(|_| groups())
            .unwrap_or_default();
        for name in selection.groups() {
            groups.get(name).context(source)?;
        }
        Ok(Some(Self {
            source,
            selection,
            groups,
            is_served: false,
        }))
    }
}

fn selected_devices<'a>(
    host: &'a Host,
    selection: &Selection,
    groups: &Groups,
) -> Result<Vec<&'a Device>> {
    // What the scheduler has not given this job is not usable here.
    let is_usable = |device: &Device| device.is_usable();
    let gpus = groups.depends_on_gpus(selection).then(|| gpus_here(host));
    let viewpoint = Viewpoint::of_a_container(&is_usable, &is_usable, gpus.as_deref());
    let mut evaluator = Evaluator::new(host, groups, viewpoint);
    check_exists(&evaluator, selection, Scope::AllVendors, &Vec::new)?;

    let members = evaluator.members(selection)?;
    let is_member = |device: &Device| members.has(device) == Match::Yes;
    for term in selection.include.iter().filter(|term| term.is_name()) {
        let hits = evaluator.hits(term, Author::Container)?;
        if let Some(hit) = hits
            .iter()
            .find(|it| is_member(it.device) && !it.device.is_usable())
        {
            bail!("{} is {}", hit.device.label(), hit.device.status());
        }
    }
    let mut devices = Vec::from_iter(host.devices());
    devices.retain(|device| is_member(device) && device.is_usable());
    ensure!(
        !devices.is_empty(),
        "no device that can be used here matches; see `rdma-hook list`"
    );
    Ok(devices)
}
