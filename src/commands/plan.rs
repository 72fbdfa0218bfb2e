//! `plan`: the hooks' own select and plan, for an OCI container to which its runtime passes nothing.

use std::path::Path;

use anyhow::Result;

use crate::model::Container;
use crate::policy::Policy;
use crate::render::plan::Report;
use crate::{cli, output, plan, select};

pub fn run(args: &cli::Plan, config: Option<&Path>) -> Result<()> {
    let print = |report: Report| {
        output::print(if args.report.json {
            report.json()?
        } else {
            report.text(super::wants_colour())
        })
    };
    let inventory = super::full_inventory(args.report.snapshot.as_deref())?;
    let Some(request) = super::imagined_request(&args.selection, &args.asking)? else {
        return print(Report::default());
    };
    let policy = Policy::load(config)?;
    let container = Container {
        oci: !args.enroot,
        privileged: args.asking.privileged,
        ..Container::default()
    };

    let verdicts = select::select(&inventory, &request, &policy, &container)?;
    let plan = plan::plan(&inventory, &verdicts, &request, &policy, &container)?;
    plan.warning
        .as_ref()
        .inspect(|warning| log::warn!("{warning}"));
    print(Report::of(&inventory, &plan))
}
