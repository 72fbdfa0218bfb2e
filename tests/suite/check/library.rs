//! `RDMA_REQUIRE=library` where the hook can only look for the files. `images` has the real
//! libraries.

use crate::support::{Bundle, Host, Ran};

/// `verbs DIRECTORY PROVIDER...` lays out rdma-core as its packages do, with their links.
const FUNCTIONS: &str = r#"
    mount -t tmpfs tmpfs dev; mount --rbind /sys sys
    multiarch=usr/lib/$(uname -m)-linux-gnu
    verbs() {
        directory=$1; shift
        mkdir -p $directory/libibverbs
        touch $directory/libibverbs.so.1.14.44.0
        ln -s libibverbs.so.1.14.44.0 $directory/libibverbs.so.1
        for name; do
            touch $directory/lib$name.so.1.24.44.0
            ln -s ../lib$name.so.1.24.44.0 $directory/libibverbs/lib$name-rdmav34.so
        done
    }
"#;
const NO_LIBRARY: [&str; 4] = [
    "\"library\"",
    "no libibverbs.so.1",
    "(mlx5_0)",
    "install rdma-core",
];
/// Files that are there prove nothing.
const NOT_JUDGED: [&str; 2] = ["\"library\" is not judged", "rdma-hook check library --"];

fn start(host: &Host, variable: &str, script: &str) -> Ran {
    Bundle::new(host, &["RDMA_REQUIRE=library", variable])
        .stage_after(&format!("{FUNCTIONS}\n{script}"))
        .prestart()
}

/// A cache in glibc's format that lists one library. Older systems put another table first.
fn cache_listing(path: &str, flags: u32, in_front: &[u8]) -> Vec<u8> {
    let name_offset = 72 + path.rfind('/').unwrap() as u32 + 1;
    let mut cache = [in_front, b"glibc-ld.so.cache1.1"].concat();
    for word in [1, 0, 0, 0, 0, 0, 0, flags, name_offset, 72, 0, 0, 0] {
        cache.extend(word.to_ne_bytes());
    }
    [&cache, path.as_bytes(), b"\0"].concat()
}

#[test]
fn the_layouts_of_debian_rhel_and_conda_pass() {
    let host = Host::named("dgx-h100");
    for (variable, script) in [
        ("A=b", "verbs $multiarch mlx5"),
        ("A=b", "verbs usr/lib64 mlx5"),
        ("PATH=/opt/conda/bin:/usr/bin", "verbs opt/conda/lib mlx5"),
        (
            "CONDA_PREFIX=/opt/conda/envs/x",
            "verbs opt/conda/envs/x/lib mlx5",
        ),
        (
            "LD_LIBRARY_PATH=:.:/nowhere:/opt/ofed/lib/",
            "verbs opt/ofed/lib mlx5",
        ),
        ("A=b", "verbs usr/lib64; touch usr/lib64/libmlx5-rdmav2.so"),
    ] {
        start(&host, variable, script).warns(&NOT_JUDGED).succeeds();
    }
}

#[test]
fn an_image_without_the_library_is_refused() {
    let host = Host::named("dgx-h100");
    for script in [
        "true",
        "verbs opt/ofed/lib mlx5",
        "verbs usr/lib64 mlx5; rm usr/lib64/libibverbs.so.1.*",
        "mkdir -p usr/lib64/libibverbs.so.1",
    ] {
        start(&host, "A=b", script).refuses(&NO_LIBRARY);
    }
}

#[test]
fn each_device_needs_its_own_provider() {
    let host = Host::named("mixed-vendors");
    let ran = start(&host, "A=b", "verbs usr/lib64 mlx5 mlx4");
    assert!(!ran.stderr.contains("libmlx5"), "{ran:?}");
    ran.refuses(&[
        "libbnxt_re-rdmav*.so for 0000:21:00.0 (bnxt_re0)",
        "librxe-rdmav*.so",
    ]);
    start(&host, "RDMA_VISIBLE_DEVICES=mlx5_0", "verbs usr/lib64 mlx5")
        .warns(&NOT_JUDGED)
        .succeeds();
    let dangling = "verbs usr/lib64 mlx5; rm usr/lib64/libmlx5.so*";
    start(&host, "RDMA_VISIBLE_DEVICES=mlx5_0", dangling).refuses(&["libmlx5-rdmav*.so"]);
}

#[test]
fn the_library_that_the_loader_finds_first_is_the_one_that_counts() {
    let script = "verbs usr/lib64 mlx5; verbs opt/lib";
    start(&Host::named("dgx-h100"), "LD_LIBRARY_PATH=/opt/lib", script)
        .refuses(&["/opt/lib/libibverbs.so.1 has no provider"]);
}

#[test]
fn the_loaders_cache_is_read_in_both_of_its_formats() {
    let host = Host::named("dgx-h100");
    let script = "verbs opt/ofed/lib mlx5; cp /run/scratch/cache etc/ld.so.cache";
    let with = |cache: &[u8]| {
        host.write("/run/scratch/cache", cache);
        start(&host, "A=b", script)
    };
    let path = "/opt/ofed/lib/libibverbs.so.1";
    let whole = cache_listing(path, 0x303, b"");
    with(&whole).warns(&NOT_JUDGED).succeeds();
    with(&cache_listing(path, 0x303, b"ld.so-1.7.0\0\0\0\0\0"))
        .warns(&NOT_JUDGED)
        .succeeds();
    // These flags are those of a 32-bit library.
    with(&cache_listing(path, 0x003, b"")).refuses(&NO_LIBRARY);
    for length in [0, 21, 60, whole.len() - 1] {
        with(&whole[..length]).refuses(&NO_LIBRARY);
    }
}

#[test]
fn links_are_resolved_inside_the_root() {
    let host = Host::named("dgx-h100");
    let inside = "verbs opt/real mlx5; ln -s /opt/../../../opt/real usr/lib64";
    start(&host, "A=b", inside).warns(&NOT_JUDGED).succeeds();
    for target in [
        "/run/scratch/lib",
        "../../../lib",
        "lib64",
        "/proc/self/root/run/scratch/lib",
    ] {
        let script = format!(
            "rm -rf /run/scratch/lib; verbs /run/scratch/lib mlx5; mount --rbind /proc proc
            ln -s {target} usr/lib64"
        );
        start(&host, "A=b", &script).refuses(&NO_LIBRARY);
    }
}

#[test]
fn a_hostile_image_is_refused_at_once() {
    let host = Host::named("dgx-h100");
    start(&host, "A=b", "mkfifo etc/ld.so.cache").refuses(&NO_LIBRARY);
    start(&host, "A=b", "truncate -s 1T etc/ld.so.cache").refuses(&["ld.so.cache", "limit"]);
    let path = |count| format!("LD_LIBRARY_PATH={}", "/maze:".repeat(count));
    start(&host, &path(2000), "true").refuses(&["LD_LIBRARY_PATH", "limit of 1024"]);
    let maze = "ln -s $(yes usr/.. | head -500 | tr '\\n' /)maze maze";
    start(&host, &path(1000), maze).refuses(&["limit of 200000"]);
}

#[test]
fn under_enroot_the_containers_search_path_counts_and_a_later_mount_may_bring_the_files() {
    let host = Host::named("dgx-h100");
    host.write("/run/scratch/rc", "echo started");
    let furnish = "umount -l usr; mkdir -p opt/lib/libibverbs; \
        touch opt/lib/libibverbs.so.1 opt/lib/libibverbs/libmlx5-rdmav34.so";
    let start =
        format!("RDMA_REQUIRE=library FURNISH_IMAGE='{furnish}' enroot-start --rc rc --mount /usr");
    host.sh(&format!("LD_LIBRARY_PATH=/opt/lib {start}"))
        .warns(&NO_LIBRARY)
        .warns(&["unless a mount brings it"])
        .prints("started");
    let ran = host.sh(&format!("{start} --env LD_LIBRARY_PATH=/opt/lib"));
    assert!(!ran.stderr.contains("libibverbs.so.1"), "{ran:?}");
    ran.warns(&["\"library\" is not judged", "--rc"])
        .prints("started");
}

#[test]
fn where_no_step_can_run_the_library_that_nccl_is_told_of_counts() {
    let variable = "NCCL_IBVERBS_LIB=/opt/x/libibverbs.so.1";
    start(&Host::named("dgx-h100"), variable, "verbs opt/x mlx5")
        .warns(&NOT_JUDGED)
        .succeeds();
}
