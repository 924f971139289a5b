"""Node counts, ranks and addresses, for each launcher and each way to give them."""

import pytest

from test_support import checked, workloads
from test_support.checked import MASTER, RANK, indexed, mounted, pytorch, verdict

ACCELERATE = "accelerate launch --num_machines {} --num_processes {} --machine_rank {} --multi_gpu"
MAIN = "--main_process_ip demo-0.demo t.py"
INDEX = "$JOB_COMPLETION_INDEX"


def job_set(script, jobs, pods, **container):
    return [checked.with_pods(workloads.job_set(jobs=jobs, pods=pods), script, container=container)]


def mpi(script, slots=1, **options):
    return [checked.with_pods(workloads.mpi_job(2, slotsPerWorker=slots), script, **options)]


def elastic(script, workers, least, most):
    (job,) = pytorch(script, workers)
    del job["spec"]["pytorchReplicaSpecs"]["Master"]
    job["spec"]["elasticPolicy"] = {"minReplicas": least, "maxReplicas": most}
    return [job]


def train_job(*command, nodes=2, runtime="torch-distributed"):
    job = workloads.train_job(nodes)
    job["spec"]["runtimeRef"]["name"] = runtime
    job["spec"]["trainer"]["command"] = list(command)
    return [job]


def with_gang(size):
    (job,) = pytorch(["train"])
    job["spec"]["runPolicy"] = {"schedulingPolicy": {"minAvailable": size}}
    return [job]


SECRETS = {"envFrom": [{"secretRef": {"name": "elsewhere"}}]}
C10D = "torchrun --nnodes=2 --rdzv_backend=c10d --rdzv_endpoint=demo-0.demo"
OWN_JOB = {
    "name": "JOB",
    "valueFrom": {"fieldRef": {"fieldPath": "metadata.labels['job-name']"}},
}
ENV_RENDEZVOUS = {"MASTER_ADDR": "demo-0.demo", "MASTER_PORT": "1", "WORLD_SIZE": "2"}

SOUND = {
    "the operator's variables": pytorch(["torchrun", "t.py"]),
    "all by hand": indexed(f"torchrun --nnodes=2 {RANK} {MASTER} t.py"),
    "the script's own flags": pytorch("torchrun t.py --nnodes=9 --node_rank=0"),
    "a rank from the host name": indexed(
        f"torchrun --nnodes 2 --node-rank ${{HOSTNAME##*-}} {MASTER} t.py"
    ),
    "rank 0 calls itself": indexed(
        f'if [ "{INDEX}" = 0 ]; then A=localhost; else A=demo-0.demo; fi\n'
        f"torchrun --nnodes=2 {RANK} --master_addr=$A t.py"
    ),
    "c10d needs no rank": indexed(
        "torchrun --nnodes=2 --rdzv-backend=c10d --rdzv-endpoint=demo-0.demo:29400 t.py"
    ),
    "a sweep": indexed("torchrun --standalone t.py", 4),
    "a compilation first": pytorch("set -e; torchrun --standalone --nnodes=1 c.py; torchrun t.py"),
    "an unknown count": pytorch("torchrun --nnodes=$(cat /n) t.py"),
    "unknown flags": indexed("torchrun --nnodes=2 $EXTRA t.py"),
    "an unknown branch": pytorch("if [ -f /debug ]; then torchrun --nnodes=9 t.py; fi"),
    "an unseen script": indexed(f"N=9; source /env.sh; torchrun --nnodes=$N {RANK} {MASTER} t.py"),
    "elastic": elastic(["torchrun", "t.py"], 3, 2, 4),
    "a rendezvous in each Job": job_set(
        f"torchrun --nnodes=2 {RANK} --master_addr=$JOB-0.demo t.py", 3, 2, env=[OWN_JOB]
    ),
    "one process for each GPU": pytorch("torchrun --nproc_per_node=8 t.py", gpus=8),
    "a runtime's variables": train_job("torchrun", "t.py"),
    "an unknown runtime": train_job("mpirun", "-np", "64", "t", runtime="ours"),
    "accelerate": indexed(f"{ACCELERATE.format(2, 16, INDEX)} {MAIN}", gpus=8),
    "accelerate's config is in the image": indexed("accelerate launch t.py", gpus=8),
    "mpirun": mpi("mpirun -np 16 -mca btl ^openib -x A --bind-to none t -n 99", 8, gpus=8),
    "mpirun oversubscribes": mpi("mpirun --oversubscribe -np 16 t"),
    "mpirun's own hosts": mpi("mpirun -np 16 --stdin none --host a:8,b:8 t"),
    "another default host file": mpi("mpirun -np 16 --default-hostfile /h t"),
    "a host file as a parameter": mpi("mpirun --mca orte_default_hostfile /h -np 16 t"),
    "horovodrun finds its hosts": mpi("horovodrun -np 16 --host-discovery-script /d.sh t"),
    "an evaluation on one node": pytorch(
        "torchrun --nnodes=$(cat /n) t.py && torchrun --standalone --nnodes=1 e.py"
    ),
    "a download on one rank": mpi("mpirun -np 1 fetch && mpirun -np 2 t"),
    "a run on each GPU": indexed(
        "for i in 0 1; do CUDA_VISIBLE_DEVICES=$i torchrun t.py & done; wait -n", 1, gpus=2
    ),
    "a sweep that calls itself": indexed("torchrun t.py", env={"MASTER_ADDR": "localhost"}),
    "accelerate on CPUs": indexed(
        "accelerate launch --cpu --num_machines 1 --num_processes 4 t.py", 1, gpus=1
    ),
    "a lone pod": [checked.with_pods(workloads.pod(), "torchrun --nnodes=2 --master_addr=m t.py")],
    "two runs at one endpoint": indexed(f"{C10D} --rdzv_id=$(({INDEX} / 2)) t.py", 4),
    "a random id on one node": indexed("torchrun --rdzv_backend=c10d --rdzv_id=$RANDOM t.py", 1),
    "a pod in the middle has other work": indexed(
        f"[ {INDEX} = 3 ] && exec serve; torchrun --nnodes=7 --node_rank=$(rank) {MASTER} t.py", 8
    ),
    "a step on CPUs": pytorch("torchrun --nproc=32 a.py && torchrun --nproc=8 t.py", gpus=8),
    "some GPUs are for a server": pytorch("CUDA_VISIBLE_DEVICES=0,1 torchrun --nproc=2 t", gpus=8),
    "a whole gang": with_gang(4),
    "variables": indexed(f"RANK={INDEX} python t.py", env=ENV_RENDEZVOUS),
}
MISTAKES = [
    ("error node-count", pytorch("torchrun --nnodes=2 t.py")),
    ("error node-count", pytorch("torchrun --nnodes=1 t.py")),
    (
        "error node-count",
        pytorch(["python", "-u", "-m", "torch.distributed.run", "--nnode=5", "t"]),
    ),
    (
        "error node-count",
        pytorch("exec uv run --frozen torchrun --nnodes $((WORLD_SIZE * 8)) t.py"),
    ),
    ("error node-count", pytorch("python -W ignore -m torch.distributed.run --nnodes=2 t.py")),
    ("error node-count", pytorch("export PET_NNODES=8; cd /app && torchrun t.py")),
    ("error node-count", pytorch('A=(--nnodes "${NNODES:-8}")\ntorchrun "${A[@]}" t.py')),
    ("error node-count", pytorch('main() { torchrun --nnodes "$1" t.py; }; main 3')),
    ("error node-count", elastic("torchrun --nnodes=4:8 t.py", 3, 2, 4)),
    ("error node-count", indexed(f"{ACCELERATE.format(4, 4, INDEX)} {MAIN}")),
    ("error node-count", indexed(f"deepspeed --no_ssh --num_nodes 4 {RANK} {MASTER} t.py")),
    ("error node-count", mpi("deepspeed --hostfile /etc/mpi/hostfile --num_nodes 4 t.py")),
    ("error node-count", mounted(["./a.sh"], a_sh=f"torchrun --nnodes=3 {RANK} {MASTER} t.py")),
    (
        "error node-count",
        mounted(f". /app/a.env; torchrun --nnodes=$N {RANK} {MASTER} t.py", a_env="N=3"),
    ),
    (
        "error node-rank",
        mounted(
            "accelerate launch --config_file /app/a.yaml t.py",
            a_yaml="num_machines: 2\nmachine_rank: 0\nmain_process_ip: demo-0.demo",
        ),
    ),
    ("warning node-count", pytorch("torchrun --standalone --nnodes=1 t.py")),
    ("error master-address", pytorch("torchrun --standalone t.py")),
    ("warning node-count", train_job("torchrun", "--nnodes=4", "t.py")),
    (
        "error parallelism",
        indexed(f"torchrun --nnodes=2 {RANK} {MASTER} t", job={"parallelism": 1}),
    ),
    ("error node-rank", indexed(f"torchrun --nnodes=2 {MASTER} t.py")),
    ("error node-rank", pytorch("torchrun --node_rank=0 t.py")),
    ("error node-rank", pytorch("torchrun --node_rank=${HOSTNAME##*-} t.py")),
    ("error node-rank", pytorch("torchrun --node_rank=$((RANK + 1)) t.py", 3000)),
    ("error node-rank", indexed(f"{ACCELERATE.format(2, 2, 0)} {MAIN}")),
    (
        "error node-rank",
        job_set(f"torchrun --nnodes=4 {RANK} --master_addr=demo-worker-0-0.demo t.py", 2, 2),
    ),
    ("warning node-rank", indexed("python t.py", env=ENV_RENDEZVOUS | {"RANK": "0"})),
    ("error master-address", pytorch("torchrun --master_addr=localhost t.py")),
    ("error master-address", pytorch("torchrun --master_addr=$(hostname) t.py")),
    ("error master-address", pytorch("torchrun --master_addr=demo-worker-0 t.py")),
    ("error master-address", pytorch("torchrun --rdzv_backend=c10d t.py")),
    ("error master-address", pytorch("torchrun --master_port=$((29500 + RANK)) t.py")),
    ("error master-address", indexed(f"torchrun --nnodes=2 {RANK} t.py")),
    ("error ranks-per-gpu", pytorch("torchrun --nproc-per-node 8 t.py", gpus=4)),
    ("error ranks-per-gpu", indexed("deepspeed --num_gpus=8 t.py", 1, gpus=4)),
    ("error ranks-per-gpu", indexed(f"{ACCELERATE.format(2, 16, INDEX)} {MAIN}", gpus=4)),
    ("warning ranks-per-gpu", pytorch("torchrun --nproc-per-node 8 t.py --backend gloo", gpus=4)),
    ("warning ranks-per-gpu", indexed("torchrun t.py", 1, gpus=8)),
    ("warning ranks-per-gpu", mpi("mpirun -np 16 t", 8, gpus=4)),
    ("error ranks-per-gpu", pytorch("CUDA_VISIBLE_DEVICES=0 torchrun --nproc=8 t.py", gpus=8)),
    ("warning ranks-per-gpu", pytorch("torchrun --nproc_per_node=gpu t.py")),
    ("error node-count", pytorch("torchrun --nnodes=2 t.py", container=SECRETS)),
    ("error node-rank", pytorch("torchrun --node_rank=0 t.py", container=SECRETS)),
    ("warning node-count", pytorch("source /env.sh; torchrun --nnodes=2 t.py")),
    ("warning node-count", train_job("torchrun", "--nnodes=2", "t.py", nodes=4)),
    ("error master-address", pytorch("torchrun --master_addr=$(hostname -i) t.py")),
    ("error master-address", pytorch("torchrun --master_port=$((RANDOM % 99 + 2000)) t.py")),
    ("error rendezvous-id", indexed(f"{C10D} --rdzv_id=$RANDOM t.py")),
    ("error rendezvous-id", pytorch("torchrun --rdzv_id=$HOSTNAME t.py")),
    ("warning parallelism", with_gang(5)),
    ("error mpi-slots", mpi("mpirun --allow-run-as-root -np 16 t")),
    ("error mpi-slots", mpi("/opt/bin/mpiexec -n 16 --map-by ppr:4:node t", 8)),
    ("warning mpi-slots", mpi("mpirun -np 1 t")),
]


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_launch_is_passed_in_silence(name):
    assert checked.found_in(*SOUND[name]) == []


@pytest.mark.parametrize(("expected", "objects"), MISTAKES)
def test_a_mistake_is_found_and_nothing_else(expected, objects):
    assert verdict(*objects) == expected


def test_a_reason_names_the_pods_and_where_the_value_came_from():
    found = checked.found_in(*pytorch("PET_NODE_RANK=0 torchrun t.py"))
    assert [each.reason for each in found] == [
        "worker-0 has node rank 0 (PET_NODE_RANK=0), and so has master-0."
    ]
