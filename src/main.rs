#![no_main]

rdma_hook::main!(rdma_hook::run);
