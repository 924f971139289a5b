"""Waits for a kind of job that dist-test does not know: Volcano's.

Usage: python volcano_job.py MANIFEST
"""

import sys

import dist_test

VOLCANO_JOB = dist_test.JobKind(
    "batch.volcano.sh/v1alpha1",
    "Job",
    state_field="status.state.phase",
    succeeded=["Completed"],
    failed=["Failed", "Aborted", "Terminated"],
    pod_selector="volcano.sh/job-name={name}",
    role_label="volcano.sh/task-spec",
    index_label="volcano.sh/task-index",
)

if __name__ == "__main__":
    with dist_test.connect(kinds=[VOLCANO_JOB]) as cluster, cluster.submit(sys.argv[1]) as job:
        print(job.wait())
