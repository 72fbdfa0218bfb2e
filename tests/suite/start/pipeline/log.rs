//! `log_level`, and how each line of the log names its container.

use serde_json::json;

use crate::support::{Bundle, Host, assert_has};

fn host_logging(level: &str) -> Host {
    let host = Host::named("sriov-node");
    host.set_policy(&format!(
        "log_file = \"/run/scratch/log\"\nlog_level = \"{level}\"\n"
    ));
    host
}

/// The lines since the last call, without their time and pid.
fn new_lines(host: &Host) -> Vec<String> {
    let log = host.sh("touch log; cat log; rm log").ok().stdout;
    let lines = log.lines().map(|line| line.split_once("]: ").unwrap().1);
    lines.map(str::to_owned).collect()
}

#[test]
fn at_info_a_start_logs_one_line_and_the_job_sees_none() {
    let host = host_logging("info");
    let job = "SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_JOB_USER=alice";
    host.enroot(&format!("{job} RDMA_VISIBLE_DEVICES='kind=pf ^1'"))
        .quietly()
        .succeeds();
    assert_eq!(
        new_lines(&host),
        [
            "info: request \"kind=pf,^1\" from RDMA_VISIBLE_DEVICES; given 2 devices: \
          mlx5_0,mlx5_1 [job \"7\" step \"0\" user \"alice\" container \"rootfs\"]"
        ]
    );
    host.enroot(job).quietly().succeeds();
    assert_has(
        &new_lines(&host).concat(),
        &["info: no request", "job \"7\""],
    );
}

#[test]
fn each_oci_route_logs_one_line_too() {
    let host = host_logging("info");
    let one_line = |words: &[&str]| {
        let lines = new_lines(&host);
        assert_eq!(lines.len(), 1, "{lines:?}");
        assert_has(&lines[0], words);
    };
    let stage = Bundle::new(&host, &["RDMA_VISIBLE_DEVICES=0"]).stage();
    stage.prestart().quietly().succeeds();
    one_line(&[
        &format!("container \"{}\": request \"0\"", stage.bundle.id),
        "mlx5_0",
    ]);

    let podmans = json!({
        "destination": "/run/.containerenv", "source": "/run/c/4f1c/userdata/.containerenv",
    });
    let bundle = Bundle::new(&host, &["RDMA_VISIBLE_DEVICES=0"]).plus("mounts", podmans);
    bundle.edited().stage().run_hooks().quietly().succeeds();
    one_line(&["container \"4f1c\": request \"0\"", "mlx5_0"]);

    let bundle = Bundle::new(&host, &[]).through_cdi("uverbs3");
    bundle.edited().stage().run_hooks().quietly().succeeds();
    one_line(&["request from CDI; given 1 device: mlx5_3"]);

    host.sh("echo 'default = \"0\"' >>/etc/rdma-hook/config.toml")
        .succeeds();
    Bundle::new(&host, &[])
        .edited()
        .stage()
        .run_hooks()
        .succeeds();
    one_line(&["request \"0\" from the policy's \"default\""]);
}

#[test]
fn debug_adds_each_decision_even_of_a_start_that_is_refused() {
    let host = host_logging("debug");
    host.enroot("RDMA_VISIBLE_DEVICES=0-1 RDMA_MIN_DEVICES=2")
        .refuses(&[]);
    let lines = new_lines(&host);
    assert_eq!(lines.len(), 7);
    assert_has(
        &lines[0],
        &["debug: 0000:3b:00.0 (mlx5_0) is given: chosen by \"0-1\""],
    );
    assert_has(&lines[1], &["debug: ", "is skipped", "held"]);
    assert_has(&lines[6], &["error: ", "at fault: RDMA_MIN_DEVICES"]);
}

#[test]
fn warn_is_the_default_and_error_leaves_warnings_out() {
    let host = host_logging("error");
    host.enroot("RDMA_VISIBLE_DEVICES=all").quietly().succeeds();
    host.enroot("RDMA_VISIBLE_DEVICES=9").refuses(&[]);
    assert_eq!(new_lines(&host).len(), 1);
    host.set_policy("log_file = \"/run/scratch/log\"");
    host.enroot("RDMA_VISIBLE_DEVICES=all").succeeds();
    assert_eq!(new_lines(&host).len(), 1);
    host.set_policy("log_level = \"verbose\"");
    host.enroot("RDMA_VISIBLE_DEVICES=0")
        .refuses(&["\"log_level\"", "\"debug\""]);
}

#[test]
fn a_pod_is_named_as_containerd_and_cri_o_name_it() {
    let host = host_logging("warn");
    for annotations in [
        json!({
            "io.kubernetes.cri.sandbox-namespace": "team",
            "io.kubernetes.cri.sandbox-name": "train-0", "io.kubernetes.cri.container-name": "main",
        }),
        json!({
            "io.container.manager": "cri-o", "io.kubernetes.cri.sandbox-name": "forged",
            "io.kubernetes.pod.namespace": "team", "io.kubernetes.pod.name": "train-0",
            "io.kubernetes.container.name": "main",
        }),
    ] {
        let bundle =
            Bundle::new(&host, &["RDMA_VISIBLE_DEVICES=9"]).with("annotations", annotations);
        bundle.precreate().refuses(&[]);
        bundle.stage().prestart().refuses(&[]);
        let names = "[namespace \"team\" pod \"train-0\" container \"main\"]";
        let lines = new_lines(&host);
        assert!(
            lines.len() == 2 && lines.iter().all(|line| line.ends_with(names)),
            "{lines:?}"
        );
    }
}

#[test]
fn a_containers_names_stay_text() {
    let host = host_logging("info");
    let forged = "SLURM_JOB_ID='1\" user \"root' SLURM_JOB_USER='a\nb\x1b[2J'";
    let long = format!("SLURM_STEP_ID={}", "9".repeat(100_000));
    host.enroot(&format!("{forged} {long} RDMA_VISIBLE_DEVICES=0"))
        .succeeds();
    let lines = new_lines(&host);
    assert!(lines.len() == 1 && lines[0].len() < 1000, "{lines:?}");
    assert_has(
        &lines[0],
        &[r#"job "1\" user \"root""#, r#"user "a\nb\u{1b}[2J""#],
    );
}

#[test]
fn a_policy_with_an_error_in_another_key_still_logs() {
    let host = Host::named("sriov-node");
    for other in ["typo = 1", "allow = all", "allow=["] {
        host.set_policy(&format!(
            "{other}\r\nlog_file = \"/run/scratch/log\" # here\r\n"
        ));
        host.enroot("RDMA_VISIBLE_DEVICES=0")
            .refuses(&["config.toml"]);
        assert_has(
            &new_lines(&host).concat(),
            &[
                "error: ",
                "the node is at fault: /etc/rdma-hook/config.toml",
            ],
        );
    }
}

#[test]
fn doctor_reports_a_log_file_that_a_jobs_user_could_not_write() {
    let host = Host::named("dgx-h100");
    host.set_policy("log_file = \"/run/scratch/logs/hook\"");
    for (script, cause) in [
        ("true", Some("directory is missing")),
        ("mkdir -m 1777 logs", Some("first writer")),
        (
            "install -m 644 /dev/null logs/hook",
            Some("mode of /run/scratch/logs/hook"),
        ),
        ("chmod 622 logs/hook", None),
        ("chmod 700 logs", Some("mode of /run/scratch/logs ")),
        (
            "chmod 755 logs; mv logs/hook logs/real; ln -s real logs/hook",
            Some("link"),
        ),
    ] {
        let report = host.sh(&format!("{script}; rdma-hook doctor")).ok().stdout;
        let line = report.lines().find(|line| line.ends_with("[log-file]"));
        assert_eq!(line.is_some(), cause.is_some(), "{report}");
        if let (Some(line), Some(cause)) = (line, cause) {
            assert_has(line, &["warning: ", cause]);
        }
    }
    let closed = host.sh("chmod 600 /etc/rdma-hook/config.toml; rdma-hook doctor");
    assert_has(
        &closed.stdout,
        &["warning: a job's user cannot read the policy"],
    );
}
