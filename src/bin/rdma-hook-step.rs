fn main() -> std::process::ExitCode {
    rdma_hook::run_in_container(std::env::args_os().collect())
}
