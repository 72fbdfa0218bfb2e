//! Reading a snapshot's `gpu` lines.

use anyhow::{Context, Result, bail, ensure};

use super::fields::{Fields, parsed};
use crate::admin::snapshot::format::short_text;
use crate::host::{Fact, Function, Gpu, Gpus, Information, Maker, RenderNode};
use crate::input_limits;
use crate::phrase::quote;

#[derive(Default)]
pub(super) struct GpuLines {
    gpus: Vec<Gpu>,
    render_nodes: Vec<RenderNode>,
}

impl GpuLines {
    pub(super) fn gpu(
        &mut self,
        maker: &str,
        function: &Function,
        fields: &mut Fields,
    ) -> Result<()> {
        let Some(maker) = Maker::ALL.into_iter().find(|known| known.name() == maker) else {
            bail!("a gpu is nvidia or amd, not {}", quote(maker));
        };
        let mut gpu =
            Gpu::new(maker, function.clone()).context("a gpu must follow a PCI function")?;
        ensure!(
            self.gpus.len() < input_limits::GPUS,
            "more than the limit of {} GPUs",
            input_limits::GPUS
        );
        ensure!(
            self.gpus.iter().all(|other| other.address != gpu.address),
            "the GPU {} appears twice",
            gpu.address
        );
        match maker {
            Maker::Nvidia => {
                let information = Information {
                    minor: fields.value("minor", parsed)?,
                    uuid: fields.value("uuid", short_text)?,
                };
                gpu.information = Fact::Known(information).into();
            }
            Maker::Amd => {
                while let Some(minor) = fields.value("render", parsed)? {
                    let gpu = gpu.address;
                    self.render_nodes.push(RenderNode { gpu, minor });
                }
            }
        }
        self.gpus.push(gpu);
        Ok(())
    }

    /// Without such lines, a maker's GPUs are found among the PCI functions by their class.
    pub(super) fn lists(mut self) -> Gpus {
        self.gpus.sort_by_key(|gpu| gpu.address);
        self.render_nodes.sort_unstable();
        let lists = Gpus {
            render_nodes: self.render_nodes.into(),
            ..Gpus::default()
        };
        for (maker, list) in [(Maker::Nvidia, &lists.nvidia), (Maker::Amd, &lists.amd)] {
            let mut made = self.gpus.clone();
            made.retain(|gpu| gpu.maker == maker);
            if !made.is_empty() {
                let _ = list.set(made);
            }
        }
        lists
    }
}
