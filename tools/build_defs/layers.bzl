"""The layers in pyproject.toml, highest first. `tools/lint --fix` writes this."""

LAYERS = {
    "fake_apiserver": [
        ["_cluster"],
        ["_assembly", "_loop_thread", "_preview"],
        ["_changes", "_control_plane", "_kubeconfig", "_time_travel"],
        ["_existing"],
        ["_scheduling"],
        ["_server", "_controllers", "_node", "_operator"],
        ["_kinds", "_crds", "_job_kinds", "_auth"],
        ["_registry", "_job_framework"],
        ["_storage", "_schema", "_scenario", "_accounting"],
        ["_machinery"],
    ],
    "tools/dist_test": [
        ["scripts", "pytest_plugin"],
        ["_cli", "_fixtures"],
        ["_bench", "_chaos", "_suites", "_snapshot", "_explore", "_fast_forward"],
        ["_report", "_running", "_checks"],
        ["_results"],
        ["_cluster"],
        ["_jobs"],
        ["_diagnosis", "_logs", "_manifest"],
        ["_kinds", "_log_analysis"],
        ["_api"],
        ["_errors"],
        ["_values", "_process"],
    ],
}
