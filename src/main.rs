fn main() -> std::process::ExitCode {
    rdma_hook::run(std::env::args_os().collect())
}
