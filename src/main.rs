fn main() -> std::process::ExitCode {
    rdma_hook::program::run(std::env::args_os().collect())
}
