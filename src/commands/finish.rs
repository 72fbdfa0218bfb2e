//! `finish`: the same flow as `prestart`, for the request "all that the config passes", and with nothing to grant.

use std::path::Path;

use anyhow::{Context, Result};

use super::oci::Invocation;
use crate::cli::Finish;
use crate::discover::Host;
use crate::hook::{Inherit, Job};
use crate::model::Passed;
use crate::plan::Expectation;
use crate::policy::Policy;
use crate::request::{Scope, Selection};

pub fn run(args: &Finish, config: Option<&Path>) -> Result<()> {
    let expectations: Vec<Expectation> = args
        .expected
        .iter()
        .map(|text| text.parse())
        .collect::<Result<_>>()?;
    let invocation = Invocation::from_stdin()?;
    // The policy caps what the hook gives, and `finish` gives nothing.
    let policy = Policy {
        allow: Selection::all(),
        grant: Some(false),
        ..super::policy_for_hook(config)?
    };
    let config = invocation.config()?;
    let mut container = config.container(false);
    if args.only {
        container.passed = narrowed(&container.passed, &expectations);
    }

    let scope = if args.mellanox {
        Scope::Mellanox
    } else {
        Scope::AllVendors
    };
    let passes_nothing = container.passed.named.is_empty() && !container.passed.whole_directory;
    let selection = if passes_nothing {
        Selection::default()
    } else {
        Selection::all()
    };
    let mut request = invocation.variables.request_for(scope, selection)?;
    // Beside a request of the container's own, the route that serves it does the counting.
    if !args.only && !matches!(invocation.variables.request(), Ok(None)) {
        request.min_devices = 0;
    }

    let passed = container.passed.clone();
    let job = Job {
        host: Host::open()?,
        request: &request,
        policy: &policy,
        container,
    };
    invocation.serve(&config, job, Inherit::All, |inventory| {
        Expectation::check_all(&expectations, inventory, &passed).context(if args.only {
            "the host's RDMA devices have changed since the container's config was written; start the container again"
        } else {
            "the CDI spec is stale; regenerate it with `rdma-hook cdi --output /var/run/cdi/rdma-hook.json`"
        })
    })
}

fn narrowed(passed: &Passed, listed: &[Expectation]) -> Passed {
    let entry = |expected: &Expectation| {
        let number = passed
            .named
            .get(&expected.node)
            .copied()
            .or(passed.whole_directory.then_some(None))?;
        Some((expected.node.clone(), number))
    };
    Passed {
        named: listed.iter().filter_map(entry).collect(),
        ..Passed::default()
    }
}
