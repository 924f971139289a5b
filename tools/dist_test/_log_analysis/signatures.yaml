# What a line of a log means. The first row that matches counts.
#
# role:  culprit  The process's own fault.
#        victim   It suffered from another. A group named host, task, peer or peers says from which.
#        vague    An error whose meaning lies in the lines around it.
#        hint     Worth quoting only if the process failed and nothing else says why.
#        note     A warning that matters if it lasts, or beside a victim's error.
#        exit     A launcher's report on a child, with the groups rank, pid, host, code and signal.
#        stop     The process, or the child in the group pid, was told to stop.
#        address  The process's own address, in the group host.
#        place    The host on which a rank runs, in the groups host and rank.
#        heading  The first line of a report. A row that `follows` completes it.
#        done     All the launcher's children have exited with 0.
#        noise    Neither an error nor a sign of life.
# lines: From an RE2 pattern to a sample, which is its test.
# node:  The fault is the machine's. A group named host says which, if not the log's own.
# job:   The fault is no replica's.
# follows: It counts only after a heading or an exit with the same cause, and has that line's groups too.

- role: address
  cause: own_address
  lines:
    'Bootstrap ?: Using \S+?:(?P<host>[\d.]+)<': 'train:71:71 [0] NCCL INFO Bootstrap : Using eth0:10.0.0.7<0>'

- role: place
  cause: rank_host
  lines:
    '^(?P<host>[\w.-]+):\d+:\d+ \[\d+\] NCCL INFO Using network': 'train-worker-1:71:90 [0] NCCL INFO Using network IB'
    '^\[(?P<host>[\w.-]+):\d+\] MCW rank (?P<rank>\d+) ': '[train-worker-1:00010] MCW rank 3 bound to socket 0'
    '^\[(?P<host>[\w.-]+)\]\[\[\d+,1\],(?P<rank>\d+)\]': '[train-worker-0][[8161,1],1][btl_tcp.c:559] recv(17) failed'
    '^- \(ip=(?P<host>[\d.]+), pid=\d+\) world_rank=(?P<rank>\d+)': '- (ip=10.0.0.7, pid=113) world_rank=1, local_rank=0, node_rank=1'

- role: heading
  cause: mpi_map
  lines:
    'Data for node: (?P<host>\S+)\s+Num slots': ' Data for node: train-worker-1 Num slots: 2'

- role: place
  cause: mpi_map
  follows: true
  lines:
    'App: \d+ Process rank: (?P<rank>\d+)': '  Process OMPI jobid: [8161,1] App: 0 Process rank: 3 Bound: N/A'

- role: done
  cause: exit_barrier
  lines:
    'Error waiting on exit barrier|Local worker group finished': 'Error waiting on exit barrier. Elapsed: 300.1 seconds'
    'SUCC cli\.py:\d+ -- .*Job .* succeeded': "SUCC cli.py:67 -- Job 'train-4becc' succeeded"

- role: noise
  cause: launcher
  lines:
    'ChildFailedError': 'torch.distributed.elastic.multiprocessing.errors.ChildFailedError:'
    'ProcessRaisedException': 'torch.multiprocessing.spawn.ProcessRaisedException:'
    'RayTaskError\(|TrainingFailedError|Training failed due to worker errors': 'ray.exceptions.RayTaskError(ValueError): ray::train() (pid=7, ip=10.0.0.7)'
    'Caught \w+ in (DataLoader worker process|replica|pin memory thread)': 'KeyError: Caught KeyError in DataLoader worker process 0.'
    # Hydra, the launcher of MPICH and Intel MPI, also lists the ranks that it has stopped itself.
    '^= +(?:KILLED BY SIGNAL|EXIT CODE): (?:2|9|15)\b': '=   KILLED BY SIGNAL: 9 (Killed)'
    # Part of Open MPI's warning that a rank could not connect to another.
    '^  Error:      [A-Z][\w ]+ \(\d+\)$': '  Error:      Operation now in progress (115)'
    'srun: error: \S+: tasks? [\d,-]+: Terminated': 'srun: error: n1: tasks 0-1: Terminated'
    # `ray start` prints the end of a dead raylet's log, which counts errors that never came.
    '\[state-dump\]': '[state-dump] - num chunks received failed / plasma error: 0'
    'so the task will be retried': '(raylet) Task f failed. There are 3 retries remaining, so the task will be retried. Error:'
    'Killing subprocess \d+': '[INFO] [launch.py:316:sigkill_handler] Killing subprocess 71'
    '\[deepspeed\] OVERFLOW!': '[deepspeed] OVERFLOW! Rank 0 Skipping step.'
    'has failed to (?:shutdown the rendezvous|send a keep-alive)': "The node 'a_1_0' has failed to shutdown the rendezvous '7' due to an error of type RendezvousConnectionError."
    'NCCL INFO': 'train:71:90 [0] NCCL INFO Ring 00 : 0 -> 1 via direct shared memory'
    '^wandb: ': 'wandb: train/loss 0.31'
    '^frame #\d+: ': 'frame #0: c10::Error::Error(c10::SourceLocation) + 0x96'
    'CUDA_LAUNCH_BLOCKING|TORCH_USE_CUDA_DSA|might be asynchronously reported': 'For debugging consider passing CUDA_LAUNCH_BLOCKING=1'
    'taking the entire process down|Some NCCL operations have failed': 'To avoid data inconsistency, we are taking the entire process down.'
    'hostname of the client socket cannot be retrieved|destroy_process_group\(\) was not called': '[c10d] The hostname of the client socket cannot be retrieved. err=-3'
    'Unable to register cu\w+ factory|failed call to cuInit|Could not load dynamic library': 'E cuda_driver.cc:152] failed call to cuInit: INTERNAL: CUDA error: Failed call to cuInit'
    'StartAbort.*End of sequence': 'BaseCollectiveExecutor::StartAbort Out of range: End of sequence'
    # TensorFlow also logs these when a task outlasts one that has finished. A task that needs it raises.
    'StartAbort (?:UNAVAILABLE|DEADLINE_EXCEEDED)': 'BaseCollectiveExecutor::StartAbort UNAVAILABLE: Failed to send RPC to coordination service.'
    'Coordination agent is set to ERROR: (?:UNAVAILABLE|DEADLINE_EXCEEDED)': 'Coordination agent is set to ERROR: DEADLINE_EXCEEDED: Deadline Exceeded'
    '/job:(?:chief|master|worker)/\S+ has been set to ERROR in coordination service: UNAVAILABLE': '/job:worker/replica:0/task:1 has been set to ERROR in coordination service: UNAVAILABLE: heartbeat timeout.'
    'Encountered another error while reporting to |^:(?:UNAVAILABLE:|DEADLINE_EXCEEDED:|\{"created")': ':UNAVAILABLE:Stream removed (Socket closed)'
    # The coordinator of parameter servers then tries again, or raises.
    '[Ww]orker /job:\S+ failed with UnavailableError|^ +\(\d+\) UNAVAILABLE: ': 'ERROR:tensorflow:Worker /job:worker/replica:0/task:1 failed with UnavailableError():Socket closed'
    # Outside an exception, XGBoost warns of a connection that it will try again.
    '^- \[socket\.\w+:\d+\|': '- [socket.cc:160|19:44:27]: connect failed. system error:Software caused connection abort'

- role: culprit
  cause: time_limit
  job: true
  advice: Ask Slurm for more time, or save checkpoints and requeue.
  lines:
    'CANCELLED AT \S+ DUE TO TIME LIMIT': 'slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2026-01-05T10:20:00 DUE TO TIME LIMIT ***'

- role: vague
  cause: node_lost
  job: true
  advice: A node of the job failed. See which with `sacct`, and run again.
  lines:
    'CANCELLED AT \S+ DUE TO NODE FAILURE': 'slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2026-01-05T10:20:00 DUE TO NODE FAILURE ***'

- role: stop
  cause: stopped
  lines:
    'Sending process (?P<pid>\d+) closing signal': 'Sending process 14077 closing signal SIGTERM'
    'Terminating process (?P<pid>\d+) via signal': 'Terminating process 71 via signal SIGTERM'
    'Received \S+ death signal|SignalException: ': 'Received 15 death signal, shutting down workers'
    'SIGTERM caught at|Received SIGTERM|^KeyboardInterrupt': 'SIGTERM caught at 2026-01-05T10:41:46'
    'is killed by signal: Terminated': 'RuntimeError: DataLoader worker (pid 9) is killed by signal: Terminated.'
    'CANCELLED AT .* \*\*\*': 'slurmstepd: error: *** STEP 7.0 ON gpu-1 CANCELLED AT 2026-01-05T10:20:00 ***'

- role: exit
  cause: listed_exit
  lines:
    '^ +exitcode +: (?P<code>-?\d+)(?: \(pid: (?P<pid>\d+)\))?': '  exitcode  : -9 (pid: 71)'

- role: exit
  cause: child_exit
  lines:
    'failed \(exitcode: (?P<code>-?\d+)\) local_rank: \d+ \(pid: (?P<pid>\d+)\)': 'failed (exitcode: -9) local_rank: 1 (pid: 71) of binary: /bin/python'
    'process \d+ terminated with (?:signal (?P<signal>SIG\w+)|exit code (?P<code>\d+))': 'torch.multiprocessing.spawn.ProcessExitedException: process 1 terminated with signal SIGKILL'
    'due to process rank (?P<rank>\d+) with PID \d+ on node (?P<host>\S+) exiting': 'prterun has exited due to process rank 3 with PID 0 on node train-worker-1 exiting'
    'ERR scripts\.py:\d+ -- .*END \S+ tail \(exit code\(s\)=(?P<code>-?\d+)': 'ERR scripts.py:127 -- ----- END raylet.out tail (exit code(s)=-9 (signal 9)) -----'
    '^= +BAD TERMINATION OF ONE OF': '=   BAD TERMINATION OF ONE OF YOUR APPLICATION PROCESSES'
    'srun: error: (?P<host>\S+): task(?: (?P<rank>\d+)|s [\d,-]+): (?P<signal>Killed|Out Of Memory|Segmentation fault|Bus error)': 'srun: error: gpu-2: task 3: Out Of Memory'
    '(?:^|: +\d+ )(?P<signal>Killed|Segmentation fault|Bus error|Illegal instruction)(?: |$)': 'run.sh: line 3:    12 Killed    python train.py'

# It counts only with the frames of Accelerate's launcher, as a program may log one that it has caught.
- role: exit
  cause: command_exit
  lines:
    'CalledProcessError: Command .*(python|torchrun|deepspeed).* returned non-zero(?: exit status (?P<code>\d+))?': "subprocess.CalledProcessError: Command '['/bin/python', 'train.py']' returned non-zero exit status 1."

# One that the program has caught is weighed as any other exception.
- role: exit
  cause: command_signal
  lines:
    'died with <Signals\.(?P<signal>SIG\w+)': "subprocess.CalledProcessError: Command '['python']' died with <Signals.SIGKILL: 9>."

# DeepSpeed restarts nothing, so later steps count only after a new launch.
- role: exit
  cause: deepspeed_exit
  lines:
    'exits with return code = (?P<code>-?\d+)': "[ERROR] [launch.py:322:sigkill_handler] ['python', 'train.py', '--local_rank=1'] exits with return code = -9"

- role: exit
  cause: mpirun_exit
  advice: Open MPI does not say on which host that rank ran. Add `--display-map` to mpirun to have it named.
  lines:
    'process rank (?P<rank>\d+) with PID \d+ on node (?P<host>\S+) exited on(?: signal (?P<signal>\d+))?': 'mpirun noticed that process rank 3 with PID 0 on node train-worker-1 exited on signal 9 (Killed).'
    'Process name: \[\S*?(?P<rank>\d+)\]$': '  Process name: [[41234,1],3]'

- role: exit
  cause: mpirun_exit
  follows: true
  advice: Open MPI does not say on which host that rank ran. Add `--display-map` to mpirun to have it named.
  lines:
    '^signal (?P<signal>\d+)(?: \(.*\))?\.$': 'signal 9 (Killed).'
    '^ +Exit code: {4}(?P<code>\d+)$': '  Exit code:    3'

- role: heading
  cause: clean_abort
  lines:
    '^  Errorcode: 0$': '  Errorcode: 0'

# Open MPI 5 also prints it after a clean_abort, and then exits with 0.
- role: exit
  cause: mpi_abort
  lines:
    'due to process rank (?P<rank>\d+) with PID \d+ on node (?P<host>\S+) calling': 'prterun has exited due to process rank 3 with PID 0 on node train-worker-1 calling'

# The last lines of the driver's log follow once more.
- role: exit
  cause: ray_exit
  advice: "The driver was killed, most often for memory. It runs in the head's pod: raise that one's limit."
  lines:
    'Status message: Job entrypoint command failed with exit code (?:137|-9)\b': 'Status message: Job entrypoint command failed with exit code -9, last available logs'

- role: exit
  cause: ray_exit
  lines:
    'Status message: Job entrypoint command failed with exit code (?P<code>\d+)?': 'INFO cli.py:89 -- Status message: Job entrypoint command failed with exit code 1, last available logs'

# Lightning then kills its other processes, and itself.
- role: exit
  cause: fatal_exit
  lines:
    '\[rank: (?P<rank>\d+)\] Child process with PID \d+ terminated with code (?P<code>-?\d+)': '[rank: 1] Child process with PID 71 terminated with code -9. Forcefully terminating all other processes'

# Only the first counts, and only if no other launcher has reported: a task may be a whole torchrun.
- role: exit
  cause: task_exit
  lines:
    'srun: error: (?P<host>\S+): task(?: (?P<rank>\d+)|s [\d,-]+): (?:Exited with exit code (?P<code>\d+)|(?P<signal>Aborted))': 'srun: error: n2: task 2: Exited with exit code 3'

# The same holds here. The other hosts run on, so their steps do not undo it.
- role: exit
  cause: host_exit
  lines:
    'pdsh@\S+: (?P<host>\S+): \S+ (?:exited with exit code (?P<code>\d+)|killed by signal (?P<signal>\d+))': 'pdsh@n1: n2: ssh exited with exit code 255'

- role: exit
  cause: mpi_error
  lines:
    '^\[(?P<host>[\w.-]+):\d+\] \*\*\* reported by process \[\d+,(?P<rank>\d+)\]': '[train-worker-1:00010] *** reported by process [534839297,3]'
    # MPICH's "node" is the rank in MPI_COMM_WORLD.
    'Abort\(-?[1-9]\d*\) on node (?P<rank>\d+)\b': 'Abort(5) on node 3 (rank 3 in comm 0): application called MPI_Abort(MPI_COMM_WORLD, 5) - process 3'

- role: heading
  cause: mpi_exit
  lines:
    'due to process rank (?P<rank>\d+) with PID \d+ on$': 'mpirun has exited due to process rank 3 with PID 10 on'
    'MPI_ABORT was invoked on rank (?P<rank>\d+) in communicator MPI_COMM_WORLD': 'MPI_ABORT was invoked on rank 3 in communicator MPI_COMM_WORLD'
    '^= +(?:RANK (?P<rank>\d+) )?PID \d+ RUNNING AT (?P<host>\S+)': '=   RANK 3 PID 71 RUNNING AT train-worker-1'

- role: exit
  cause: mpi_exit
  follows: true
  lines:
    '^node (?P<host>\S+) exiting improperly': 'node train-worker-1 exiting improperly. There are three reasons'
    '^(?:with errorcode|  Errorcode:) -?[1-9]': 'with errorcode 5.'
    # MPICH prints a signal's number as the exit code.
    '^= +EXIT CODE: (?P<signal>11)$': '=   EXIT CODE: 11'
    '^= +(?:KILLED BY SIGNAL: (?P<signal>\d+)|EXIT (?:CODE|STATUS): (?P<code>\d+))': '=   EXIT CODE: 139'

# TensorFlow tells every task of these, and cannot say whose TF_CONFIG is wrong.
- role: victim
  cause: wrong_size
  advice: Give every replica the same `cluster` in TF_CONFIG, and the same number of GPUs.
  lines:
    '(?:has group_size|joining a group with size) ?\d+.* but that group has size': 'Collective ops is aborted by: Device /job:worker/replica:0/task:2/device:CPU:0 is joining a group with size3, but that group has size 2'

- role: victim
  cause: wrong_size
  advice: Two processes joined as that task. If it was not restarted, two replicas have the same `task` in TF_CONFIG.
  lines:
    '/job:\S+ unexpectedly tried to connect with a different incarnation': 'ABORTED: /job:worker/replica:0/task:0 unexpectedly tried to connect with a different incarnation.'

- role: victim
  cause: mismatch
  advice: The ranks made different calls. Look for a branch, a shape or a count of batches that depends on the rank.
  lines:
    'Shape mismatch in the collective instance': 'Collective ops is aborted by: Shape mismatch in the collective instance 116.'

- role: victim
  cause: peer_timeout
  advice: Compare the replicas' last lines for one that hangs or took another branch. If one is only slow, raise `timeout_seconds`.
  lines:
    'Collective has timed out': 'DeadlineExceededError: Collective has timed out during execution.'

# gRPC says these of a task that has ended, and also of a wrong name (`sought`) or address (`unreached`).
- role: victim
  cause: lost_peer
  advice: Check that task's address in the TF_CONFIG of every replica, and that no policy is in the way.
  lines:
    'UnavailableError: (?:Collective ops is aborted by: )*(?:errors resolving|DNS resolution failed for) (?P<sought>[\w.-]+)': 'UnavailableError: Collective ops is aborted by: errors resolving train-worker-0.default.svc:2222'
    'UnavailableError: (?:Collective ops is aborted by: )*(?P<unreached>failed to connect to all addresses|DNS resolution failed)': 'UnavailableError: failed to connect to all addresses; last error: UNKNOWN: ipv4:10.0.0.7:2222: Connection refused'

# These quote the error of another process, which must not be taken for their own.
- role: victim
  cause: lost_peer
  advice: Compare the replicas' last lines for one that ended early, or look at the network.
  lines:
    'Cluster check alive failed, /job:(?P<job>\w+)/replica:\d+/task:(?P<task>\d+) is down': 'Cluster check alive failed, /job:worker/replica:0/task:1 is down, aborting collectives'
    'Error reported from /job:(?P<job>\w+)/(?:replica:\d+/)?task:(?P<task>\d+)': 'Error reported from /job:worker/task:1: OOM when allocating tensor'
    'Barrier failed from a task error.* /job:(?P<job>\w+)/replica:\d+/task:(?P<task>\d+)': 'Barrier failed from a task error. Barrier Id: WaitForAllTasks::7, Task: /job:worker/replica:0/task:0'
    'Collective ops is aborted by': 'Collective ops is aborted by: cluster check alive failed'

- role: culprit
  cause: gpu_memory
  advice: "The GPU's memory ran out, so the pod's limit is no cure: lower the batch size, or shard the model."
  lines:
    '(?:CUDA|HIP) out of memory|CUDA error: out of memory': 'torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB.'
    'CUBLAS_STATUS_ALLOC_FAILED|CUDA_ERROR_OUT_OF_MEMORY': 'RuntimeError: CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`'
    'OOM when allocating tensor|RESOURCE_EXHAUSTED: .*(?:[Oo]ut of memory|allocat)': 'XlaRuntimeError: RESOURCE_EXHAUSTED: Out of memory while trying to allocate 8589934592 bytes.'
    "Cuda failure (?:\\d+ )?'out of memory'": "NCCL WARN Cuda failure 2 'out of memory'"

- role: culprit
  cause: hardware
  node: true
  advice: Take that node out (`kubectl cordon`), look for an Xid in its kernel log, and run again.
  lines:
    'uncorrectable (?:ECC|NVLink) error|CUDA_ERROR_ECC_UNCORRECTABLE': 'CUDA error: uncorrectable ECC error encountered'
    'srun: error: Node failure on (?P<host>\S+)': 'srun: error: Node failure on n2'
    'GPU is lost|fallen off the bus|[Ii]nvalid access of peer GPU memory': 'Unable to determine the device handle for GPU 3: GPU is lost'
    'NET/IB ?: \S+ async fatal event': 'NCCL WARN NET/IB : mlx5_3:1 async fatal event on QP'
    'CUDA-capable device\(s\) is/are busy or unavailable|system not yet initialized': 'RuntimeError: CUDA error: CUDA-capable device(s) is/are busy or unavailable'

- role: culprit
  cause: no_gpu
  advice: Check that the pod asks for a GPU for each rank, and that the image's CUDA suits the node's driver and GPU.
  lines:
    'only supported with GPUs|No CUDA GPUs are available|Found no NVIDIA driver': 'ValueError: ProcessGroupNCCL is only supported with GPUs, no GPUs found!'
    'invalid device ordinal|Duplicate GPU detected|Multiple Ranks are using the same GPU': 'RuntimeError: CUDA error: invalid device ordinal'
    'no kernel image is available|driver version is insufficient|driver on your system is too old': 'CUDA error: no kernel image is available for execution on the device'

- role: culprit
  cause: no_nccl
  advice: This build of PyTorch is for CPUs. Use the `gloo` backend, or an image with CUDA.
  lines:
    "doesn't have NCCL built in|Torch not compiled with CUDA": "RuntimeError: Distributed package doesn't have NCCL built in"

- role: culprit
  cause: cuda_error
  advice: Run with CUDA_LAUNCH_BLOCKING=1 to find the kernel. If it is always the same node, suspect its GPU.
  lines:
    'illegal memory access|device-side assert triggered|unspecified launch failure': 'RuntimeError: CUDA error: an illegal memory access was encountered'
    'CUDA error: |Cuda failure ': 'RuntimeError: CUDA error: misaligned address'

- role: culprit
  cause: shared_memory
  advice: 'Give it more shared memory: mount an emptyDir with `medium: Memory` at /dev/shm.'
  lines:
    'killed by signal: Bus error|[Uu]nexpected bus error encountered in worker': 'RuntimeError: DataLoader worker (pid 90) is killed by signal: Bus error.'
    'Error while creating shared memory segment|failed to extend /dev/shm': 'NCCL WARN Error while creating shared memory segment /dev/shm/nccl-x (size 9637888)'
    'unable to (?:write to file </torch_|allocate shared memory)': 'RuntimeError: unable to write to file </torch_71_1>: No space left on device (28)'

- role: culprit
  cause: memory
  advice: Raise the container's memory limit, or use less memory.
  lines:
    'DataLoader worker .* is killed by signal: Killed': 'RuntimeError: DataLoader worker (pid 90) is killed by signal: Killed.'
    "can't allocate memory|Cannot allocate memory|^MemoryError|std::bad_alloc|Unable to allocate [\\d.]+ .iB": "RuntimeError: DefaultCPUAllocator: can't allocate memory: you tried to allocate 8 bytes"
    'killed due to the node running low on memory|Detected \d+ oom.kill event': 'ray.exceptions.OutOfMemoryError: Task was killed due to the node running low on memory.'

- role: culprit
  cause: runtime_env
  advice: Mend the runtime env. Ray's reason comes after this error in the driver's log.
  lines:
    'RuntimeEnvSetupError': 'ray.exceptions.RuntimeEnvSetupError: Failed to set up runtime environment.'

- role: culprit
  cause: disk_full
  advice: Free that volume, or give the pod a larger one.
  lines:
    'No space left on device|Disk quota exceeded': 'OSError: [Errno 28] No space left on device'
    'PytorchStreamWriter failed writing': 'RuntimeError: PytorchStreamWriter failed writing file data/3: file write failed'
    'inline_container\.cc:\d+\] \. unexpected pos': 'RuntimeError: [enforce fail at inline_container.cc:672] . unexpected pos 704 vs 598'

- role: culprit
  cause: missing_module
  advice: 'The image lacks that module: check its tag and PYTHONPATH.'
  lines:
    'ModuleNotFoundError: |: No module named ': "ModuleNotFoundError: No module named 'flash_attn'"

- role: culprit
  cause: wrong_architecture
  advice: The image is built for another architecture than the node's, or its script has no `#!` line.
  lines:
    '[Ee]xec format error': 'exec /usr/local/bin/python: exec format error'

- role: culprit
  cause: wrong_command
  advice: Check the container's command and arguments, and that the image has what they name.
  lines:
    '^\S+: error: (?:argument|unrecognized arguments|the following arguments)': "torchrun: error: argument --node-rank: invalid int value: 'laptop'"
    "Could not (?:override|append to config) '|Key '\\S+' (?:not in|is not in struct)|Error merging '": "Could not override 'trainer.foo'."
    "can't open file '|unable to find the specified executable": "python: can't open file '/app/train.py': [Errno 2] No such file or directory"

- role: culprit
  cause: port_in_use
  advice: Another process has that port. Start one launcher in each pod, and look for hostNetwork.
  lines:
    'server socket has failed to (?:bind|listen)|EADDRINUSE|Address already in use': 'torch.distributed.DistNetworkError: The server socket has failed to listen on any local network address. port: 29500'

- role: culprit
  cause: wrong_interface
  advice: Set NCCL_SOCKET_IFNAME or GLOO_SOCKET_IFNAME to an interface that the pod has, or unset it.
  lines:
    'Unable to find address for: |no socket interface found': 'RuntimeError: ifa != nullptr. Unable to find address for: eth0'

- role: culprit
  cause: wrong_size
  advice: Make the launcher's counts of nodes and processes, and the batch sizes, agree with the job's replicas.
  lines:
    'not enough slots available': 'There are not enough slots available in the system to satisfy the 8'
    'rank < size\. \d+ vs \d+': 'RuntimeError: [enforce fail at context.cc:23] rank < size. 2 vs 2'
    'Check batch related parameters': 'AssertionError: Check batch related parameters. train_batch_size is not equal to micro_batch_per_gpu'
    'coordinator_address should be defined|Number of processes must be defined': 'ValueError: Number of processes must be defined.'
    'environment variable \w+ expected, but not set': 'ValueError: Error initializing torch.distributed using env:// rendezvous: environment variable RANK expected, but not set'

- role: culprit
  cause: numerics
  advice: 'The training diverged: lower the learning rate, clip gradients, or use bf16 in place of fp16.'
  lines:
    'found NaN in local|NaN in (?:local )?(?:forward|grad)|[Ll]oss is (?:nan|NaN), stopping': 'AssertionError: Rank 3: found NaN in local forward loss calculation.'
    'loss scale already at minimum|Minimum loss scale reached': 'Exception: Current loss scale already at minimum - cannot decrease scale anymore.'

- role: culprit
  cause: unused_parameters
  advice: Some parameters got no gradient. Pass find_unused_parameters=True, or use every output in the loss.
  lines:
    'Expected to have finished reduction in the prior iteration': 'RuntimeError: Expected to have finished reduction in the prior iteration before starting a new one.'

- role: culprit
  cause: native_crash
  advice: 'Native code crashed: set PYTHONFAULTHANDLER=1, and check driver and library versions.'
  lines:
    'Fatal Python error: (?:Segmentation fault|Illegal instruction|Floating)': 'Fatal Python error: Segmentation fault'
    'DataLoader worker .* is killed by signal: ': 'RuntimeError: DataLoader worker (pid 90) is killed by signal: Segmentation fault.'

- role: culprit
  cause: blocked
  advice: A CUDA call or the GIL was blocked in this rank. Look at its stack with `py-spy dump`.
  lines:
    'watchdog got stuck for|possible GIL induced hang': "ProcessGroupNCCL's watchdog got stuck for 480 seconds without making progress"

# Any rank may be the one that notices, so these name no culprit.
- role: victim
  cause: mismatch
  advice: The ranks made different calls. Look for a branch, a shape or a count of batches that depends on the rank.
  lines:
    'Detected mismatch between collectives|Detected a disagreement on list': 'RuntimeError: Detected mismatch between collectives on ranks. Rank 1 is running collective'
    'op\.(?:preamble\.length|nread) <= op\.|Received data size doesn.t match': 'what():  [enforce fail at pair.cc:456] op.preamble.length <= op.nbytes. 80 vs 40'
    'DDP expects same model across all ranks|appears not to match (?:sizes|strides) of the same param': 'RuntimeError: DDP expects same model across all ranks, but Rank 0 has 2 params'
    'Mismatched (?:NCCL version|ALL\w+ tensor|data types)': 'Mismatched NCCL version detected : rank 0 version 22105 rank 8 version 21903'

- role: victim
  cause: unresolved_name
  advice: Check that name against the job's Services, and that a headless Service and `subdomain` exist for it.
  lines:
    'Could not resolve hostname (?P<host>[\w.-]+)': 'ssh: Could not resolve hostname train-worker-1.train: Name or service not known'
    'Failed to get addr info for: (?P<host>[\w.-]+)': 'xgboost.core.XGBoostError: Failed to get addr info for: train-master-0, error: Name or service not known'

- role: note
  cause: no_resources
  advice: Ask Ray for less, or add a worker group whose pods have that much.
  lines:
    'No available node types can fulfill resource requests? (?P<demand>.*)\. Add suitable': "(autoscaler +3s) Error: No available node types can fulfill resource request {'GPU': 1.0}. Add suitable node types to this cluster to resolve this issue."

- role: note
  cause: failed_trials
  lines:
    'Trials did not complete: ': 'ERROR tune.py:1035 -- Trials did not complete: [train_4d2b0_00001]'

- role: note
  cause: unresolved_name
  advice: Check that name against the job's Services, and that a headless Service and `subdomain` exist for it.
  lines:
    'network addresses of \((?P<host>[^,]+), \d+\) cannot be retrieved': '[c10d] The IPv6 network addresses of (train-0, 29400) cannot be retrieved (gai error: -2 - Name or service not known).'

- role: victim
  cause: unreachable
  advice: Check that every replica has the same address and port for its peer, that NCCL_SOCKET_IFNAME names the pod network, and that no policy is in the way.
  lines:
    'client socket has (?:timed out|failed).* connect to (?:any network address of )?\((?P<host>[^,]+), \d+\)': 'DistNetworkError: The client socket has timed out after 60s while trying to connect to (train-0, 29400).'
    '[Cc]onnect to (?P<host>[\w.]+)<\d+> (?:returned|failed)': 'NCCL WARN socketPollConnect: connect to 10.0.0.7<4411> returned Connection refused'
    'ssh: connect to host (?P<host>\S+) port|host=(?P<host2>\S+) was not reachable via ssh': 'ssh: connect to host train-worker-1 port 22: Connection refused'
    'connectFullMesh failed|timed out connecting: ': 'RuntimeError: Gloo connectFullMesh failed with timed out connecting: SO_ERROR: Connection refused'

- role: victim
  cause: incomplete
  advice: Make the launcher's counts of nodes and processes agree with the job's replicas.
  lines:
    'waiting for clients\. (?P<joined>\d+)/(?P<expected>\d+) clients joined': 'DistStoreError: Timed out after 901 seconds waiting for clients. 3/4 clients joined.'
    'Timed out initializing process group.*world_size=(?P<expected>\d+), (?:worker_count|num_workers_joined)=(?P<joined>\d+)': 'RuntimeError: Timed out initializing process group in store based barrier (world_size=4, worker_count=3, timeout=0:10:00)'

# XGBoost's messages are matched as one line, so its warnings of a retry match none of these.
- role: victim
  cause: unreachable
  advice: Check that every replica has the same address and port for the tracker, and that the tracker runs by then.
  lines:
    'XGBoostError: .*Failed to connect to the tracker\.(?: Failed to connect to (?P<host>[\w.-]+))?': 'xgboost.core.XGBoostError: Bootstrap failed. Failed to connect to the tracker. Failed to connect to train-master-0:9999'

- role: victim
  cause: incomplete
  advice: Make the tracker's `n_workers` agree with the job's replicas, and its `timeout` long enough for all to start.
  lines:
    'XGBoostError: .*Failed to (?:bootstrap the communication group|accept connection)': 'xgboost.core.XGBoostError: Failed to bootstrap the communication group. Failed to recv string length.'

- role: victim
  cause: peer_timeout
  advice: Compare the replicas' last lines for one that hangs or took another branch. If one is only slow, raise `dmlc_timeout`.
  lines:
    'XGBoostError: .*Poll timeout': 'xgboost.core.XGBoostError: Ring Allreduce failed. Poll timeout:10 seconds. Connection timed out'

- role: victim
  cause: lost_peer
  advice: Compare the replicas' last lines for one that ended early, or look at the network.
  lines:
    'XGBoostError: .*(?:Ring [\w ]+ failed|Encountered EOF|Poll error condition)': 'xgboost.core.XGBoostError: Ring Allreduce failed. Encountered EOF. The other end is likely closed.'

- role: victim
  cause: lost_store
  lines:
    'RendezvousConnectionError|Failed to check the "should dump" flag on TCPStore': 'RendezvousConnectionError: The connection to the C10d store has failed.'
    '[Ff]ailed to recv, got 0 bytes|DistNetworkError: (?:Connection reset|Broken pipe)': 'DistNetworkError: Failed to recv, got 0 bytes. Connection was likely closed.'
    'retrieving ncclUniqueId from \[0\]': "[3] is setting up NCCL communicator and retrieving ncclUniqueId from [0] via c10d key-value store by key '0'"
    'Failed to send RPC to coordination service|missing heartbeat response from the coordinator': 'UNAVAILABLE: Failed to send RPC to coordination service. Either the leader task died'

- role: victim
  cause: peer_timeout
  lines:
    'Ranks? (?P<peers>\d[\d, ]*) failed to pass monitoredBarrier': '[Rank 0]: Ranks 1, 3 failed to pass monitoredBarrier in 2000 ms'
    '\[missing ranks: (?P<peers>[\d, ]+)\]': 'allreduce.noname.1 [missing ranks: 1, 3]'
    'ranks have not called it: \[(?P<peers>[\d, ]+)\]': 'The following ranks have not called it: [2]'
    '(?i)last enqueued (?:NCCL )?work: (?P<enqueued>\d+)': 'failure detected by watchdog at work sequence id: 412 PG status: last enqueued work: 412, last completed work: 411'
    'collective operation timeout(?:: WorkNCCL\(SeqNum=(?P<sequence>\d+), OpType=(?P<operation>\w+))?': 'Watchdog caught collective operation timeout: WorkNCCL(SeqNum=412, OpType=ALLREDUCE, NumelIn=8)'
    'Timed out waiting \d+ms for (?:recv|send)|Application timeout caused pair closure|Read timeout \[': 'RuntimeError: Timed out waiting 15000ms for recv operation to complete'
    'wait timeout after \d+ms|Socket Timeout|RendezvousTimeoutError|Timed out initializing process group': 'DistStoreError: wait timeout after 60000ms, keys: /role_info/0'
    'Barrier timed out\. Id: (?P<barrier>[A-Za-z]+)': 'DEADLINE_EXCEEDED: Barrier timed out. Id: Shutdown::76::0. This usually happens'
    'tasks that reached the barrier: (?P<arrived>\d+)/': '# of tasks that reached the barrier: 1/3.'
    'The first task at the barrier: (?:/job:\S+task:)?(?P<first>\d+)': 'The first task at the barrier: 1. Some timed out task names:'
    'Barrier timed out|DEADLINE_EXCEEDED|errors_impl\.DeadlineExceededError|Shutdown barrier .*has failed': 'Shutdown barrier in coordination service has failed:'
    'waiting for remainder of ranks|worker group startup timed out': 'One or more tensors were submitted to be reduced by subset of ranks and are waiting for remainder of ranks'

- role: victim
  cause: lost_peer
  advice: That peer has died, or the InfiniBand link to it has. Check `ibstat` on both nodes.
  lines:
    'Got completion from peer (?P<host>[\w.-]+)': 'NCCL WARN NET/IB: Got completion from peer 10.0.0.7<4411> with status=12'

- role: victim
  cause: lost_peer
  lines:
    'Worker IP address: (?P<host>[\d.]+) .*Worker exit type: (?P<worker_exit>\w+)': 'Worker IP address: 10.0.0.7 Worker port: 10002 Worker PID: 9 Worker exit type: SYSTEM_ERROR'
    '(?:Connection closed by peer|Read error|Socket (?:unexpectedly )?closed|writev) \[(?P<host>[\w.:]+)\]': 'RuntimeError: [pair.cc:553] Connection closed by peer [10.0.0.7]:4411'
    'Connection closed by remote peer (?P<host>[\w.-]+)': 'NCCL WARN socketProgress: Connection closed by remote peer train-worker-1<4411>'
    'remote error detected from rank: (?P<peers>\d+)': 'remote error detected from rank: 5'
    'Remote daemon: \S+ on node (?P<host>\S+)': '  Remote daemon: [prterun-1@0,2] on node train-worker-1'
    '/job:(?P<job>\w+)/replica:\d+/task:(?P<task>\d+) (?:heartbeat timeout|seems down)': '/job:worker/replica:0/task:1 heartbeat timeout.'
    # Healthy tasks of TensorFlow end lines in this way too.
    '/job:jax_worker/replica:\d+/task:(?P<task>\d+)$': '/job:jax_worker/replica:0/task:1'
    'Task (?P<task>\d+) heartbeat timeout': 'Task 1 heartbeat timeout.'
    'Connection closed by (?:remote )?peer|remote process exited|ncclRemoteError|NCCL communicator was aborted': 'ncclRemoteError: A call failed possibly due to a network error'
    'stopped sending heartbeats|another task died|distributed service detected fatal errors|detected missing heartbeats': 'The following tasks are unhealthy (stopped sending heartbeats):'
    'Gloo .*failed: .*(?:Connection reset|Broken pipe)|UnavailableError|\bSocket closed|RendezvousClosedError': 'tensorflow.python.framework.errors_impl.UnavailableError: Socket closed'
    'Horovod has been shut down|HorovodInternalError': 'Horovod has been shut down. This was caused by an exception on one of the ranks'
    'The actor \w+ is unavailable: (?:.*ipv4:(?P<host>[\d.]+):)?': 'The actor 364ac7ab is unavailable: RpcError: last error: UNKNOWN: ipv4:10.0.0.7:14999: Failed to connect'
    'actor died unexpectedly|worker died unexpectedly|local raylet died': 'ray.exceptions.RayActorError: The actor died unexpectedly before finishing this task.'
    'unable to reliably start one or more daemons|has lost communication with a remote daemon': 'ORTE was unable to reliably start one or more daemons.'

- role: vague
  cause: nccl_error
  advice: Run with NCCL_DEBUG=WARN, as the warning before this error says what failed.
  lines:
    'NCCL [Ee]rror|nccl(?:System|Internal|UnhandledCuda)Error|ncclInvalidUsage': 'torch.distributed.DistBackendError: NCCL error in: NCCLUtils.cpp:77, unhandled system error'

- role: vague
  cause: error
  lines:
    'Graph execution error|errors_impl\.(?:Aborted|Cancelled)Error|DataLoader worker .* exited unexpectedly': 'RuntimeError: DataLoader worker (pid(s) 90) exited unexpectedly'
    '^ *what\(\): |Fatal Python error: ': '  what():  vector::_M_range_check'

- role: hint
  cause: error
  lines:
    'Check failed: ': 'F0105 10:20:00.000000 71 shape_util.cc:121] Check failed: rank == 2 (3 vs. 2)'
    'command not found|: not found$|Permission denied|No such file or directory|unbound variable': 'sh: 1: pyhton: not found'
    '\b(?:ERROR|FATAL|CRITICAL|[Ee]rror:|[Ff]atal:|panic:)|\w(?:Error|Exception): ': 'ERROR: cannot open the data set'
