#![no_main]

rdma_hook::main!(rdma_hook::run_in_container);
