#![no_main]
libfuzzer_sys::fuzz_target!(|data: &[u8]| rdma_hook::fuzz::peers(data));
