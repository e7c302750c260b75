//! The real sensor code, against a powercap tree and an NVML library that the tests make.

use crate::support::{Project, column, finish, number, repository};

/// Two sockets whose counters stand at 9 J and wrap at 10 J; the first has a dram zone.
pub fn add_powercap(project: &Project) {
    for (zone, name) in [("0", "package-0"), ("0:0", "dram"), ("1", "package-1")] {
        for (file, text) in [
            ("name", name),
            ("energy_uj", "9000000"),
            ("max_energy_range_uj", "10000000"),
            ("constraint_0_max_power_uw", "100000000"),
        ] {
            project.write(&format!("sys/class/powercap/intel-rapl:{zone}/{file}"), text);
        }
    }
}

pub fn add_gpus(project: &mut Project, visible: &str) {
    let source = repository("tests/fixtures/nvml.c");
    finish(
        &mut project.command(
            "cc",
            &["-shared", "-fPIC", "-o", "libnvidia-ml.so.1", source.to_str().unwrap()],
        ),
    )
    .exits(0);
    project.set("LD_LIBRARY_PATH", Some(project.path("").to_str().unwrap()));
    project.set("CUDA_VISIBLE_DEVICES", Some(visible));
}

/// Runs the sweep as a job that has its node to itself.
pub fn run_on_reserved_node(project: &Project) -> serde_json::Value {
    project
        .vbsweep(&["generate", "grid.yaml", "--cluster", "slurm", "--set", "exclusive=true"])
        .exits(0);
    finish(
        project
            .command("bash", &["sweeps/s/submit.sbatch"])
            .env("SLURM_ARRAY_TASK_ID", "0")
            .env("SLURM_JOB_ID", "7"),
    )
    .exits(0);
    project.rows().remove(0)
}

#[test]
fn without_sensors_the_figures_are_modelled_from_the_cpu_time_of_the_whole_process_tree() {
    // The work is done by a grandchild, and takes one second of CPU time.
    let project = Project::with_script(
        "(ulimit -t 1; bash -c 'while :; do :; done'); true",
        "[1]",
        "cluster: site.yaml",
    );
    project.write("site.yaml", "extends: local\nhardware: {cpu_tdp: 3600W}");
    let rows = project.run(&[], 0);
    let bases = [
        "cpu_energy_basis",
        "dram_energy_basis",
        "gpu_energy_basis",
        "energy_basis",
        "gpu_energy_wh",
        "measured_energy_wh",
        "cpu_efficiency",
    ];
    assert_eq!(
        bases.map(|name| column(&rows, name)).join(" "),
        "modelled modelled unavailable modelled - - -"
    );
    let record: serde_json::Value =
        serde_json::from_str(&project.read(&crate::support::run_file(&rows[0], "record.json")))
            .unwrap();
    let inventory = &record["kept"][0]["nodes"][0]["measurement"]["inventory"];
    let cpu_seconds = number(&rows[0], "cpu_energy_wh") * number(inventory, "logical_cpus")
        / number(inventory, "sockets");
    assert!((0.95..1.3).contains(&cpu_seconds), "{cpu_seconds}");
}

#[test]
fn rapl_counters_that_wrap_give_the_exact_energy_of_a_reserved_node() {
    let script = "for joules in 2 8 1; do for zone in sys/class/powercap/*; do echo ${joules}000000 >next; mv next $zone/energy_uj; done; sleep 0.5; done";
    let project = Project::with_script(script, "[1]", "energy: {interval: 20ms}");
    add_powercap(&project);
    let row = run_on_reserved_node(&project);
    for (name, joules) in [
        ("cpu_energy_wh", 24.0),
        ("dram_energy_wh", 12.0),
        ("energy_wh", 36.0),
        ("measured_energy_wh", 36.0),
    ] {
        assert!((number(&row, name) * 3600.0 - joules).abs() < 1e-6, "{name}: {row}");
    }
    assert!(
        (number(&row, "cpu_efficiency") - 24.0 / (200.0 * number(&row, "duration_s"))).abs() < 1e-6
    );
    assert_eq!(
        (&row["energy_basis"], &row["exclusive"], &row["job_id"]),
        (&"measured".into(), &true.into(), &"7".into())
    );
}

#[test]
fn only_the_runs_own_cards_are_measured_by_counter_or_by_power() {
    let mut project = Project::with_script(
        "echo $CUDA_VISIBLE_DEVICES >cards; sleep 1.5",
        "[1]",
        "parameters: {gpus: 2}\nenergy: {require: gpu}",
    );
    add_gpus(&mut project, "2,1,0");
    let rows = project.run(&[], 0);
    assert_eq!(project.read("cards"), "GPU-cccc,GPU-bbbb\n");
    assert!((number(&rows[0], "mean_gpu_power_w") - 250.0).abs() < 5.0, "{}", rows[0]);
    assert!((number(&rows[0], "gpu_efficiency") - 250.0 / 600.0).abs() < 0.01);
    assert_eq!(
        ["gpu_energy_basis", "energy_basis", "power_cap_w"]
            .map(|name| column(&rows, name))
            .join(" "),
        "measured mixed 250.0"
    );
    assert_eq!(rows[0]["measured_energy_wh"], rows[0]["gpu_energy_wh"]);
}

#[test]
fn a_gpu_without_a_sensor_leaves_the_total_incomplete() {
    let mut project = Project::with_script("", "[1]", "parameters: {gpus: 1}");
    project.set("CUDA_VISIBLE_DEVICES", Some("MIG-not-on-this-machine"));
    let rows =
        project.vbsweep(&["run", "grid.yaml", "--json"]).exits(0).says("only a lower bound").json();
    assert_eq!(
        ["gpu_energy_wh", "gpu_energy_basis", "energy_basis"]
            .map(|name| column(&rows, name))
            .join(" "),
        "- unavailable incomplete"
    );
}

#[test]
fn a_counter_that_stands_still_does_not_meet_a_requirement() {
    let project = Project::with_script("", "[1]", "energy: {require: [cpu]}");
    add_powercap(&project);
    assert!(column(&project.run(&[], 1), "reason").contains("does not move"));
}
