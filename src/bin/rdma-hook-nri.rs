fn main() -> std::process::ExitCode {
    rdma_hook::nri::run(std::env::args_os().collect())
}
