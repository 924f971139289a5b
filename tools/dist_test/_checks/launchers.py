"""Reads the command lines of torchrun, accelerate, DeepSpeed and mpirun."""

import contextlib
import dataclasses
import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence

from _dist_test_formats import documents, errors
from dist_test._checks import calls, names, pods
from dist_test._checks.findings import UNKNOWN, Spot, Word, shown

_MODULES = {
    "torch.distributed.run": "torchrun",
    "torch.distributed.launch": "torchrun",
    "accelerate.commands.launch": "accelerate",
    "deepspeed.launcher.runner": "deepspeed",
}
_TORCHRUN_SWITCHES = (
    *("standalone", "m", "module", "no_python", "run_path", "use_env", "virtual_local_rank"),
)
TORCHRUN_OPTIONS = (
    *("nnodes", "nproc_per_node", "node_rank", "master_addr", "master_port", "local_addr"),
    *("rdzv_backend", "rdzv_endpoint", "rdzv_id", "rdzv_conf", "max_restarts", "monitor_interval"),
    *("log_dir", "redirects", "start_method", "standalone", "no_python", "module", "run_path"),
)
_ENV_VARIABLES = ("WORLD_SIZE", "RANK", "MASTER_ADDR", "MASTER_PORT")
_SHAPE = re.compile(
    r"nnodes|nproc_per_node|(node|machine)_rank|master_(addr|port)|rdzv_endpoint|np|n|npernode"
    r"|num_(machines|processes|nodes|gpus)|main_process_(ip|port)"
)
_MPI_TWO_VALUES = ("mca", "gmca", "prtemca", "pmixmca", "genv", "env")
_MPI_ONE_VALUE = (
    *("n", "np", "c", "N", "npernode", "ppn", "perhost", "npersocket", "H", "host", "hosts", "f"),
    *("hostfile", "machinefile", "x", "map_by", "rank_by", "bind_to", "prefix", "wdir", "wd"),
    *("output_filename", "timeout", "launcher", "bootstrap", "iface", "tune", "num_proc"),
    *("stdin", "path", "launch_agent", "cpu_set", "cpu_list", "report_uri", "max_restarts"),
)


@dataclasses.dataclass(frozen=True)
class Setting:
    """A launcher's value. `name` is the flag or variable that gave it, unless `said` tells how."""

    text: str
    name: str
    spot: Spot
    said: str = ""

    @property
    def number(self) -> int | None:
        return int(self.text) if re.fullmatch(r"[0-9]{1,9}", self.text) else None

    def __str__(self) -> str:
        joint = " " if re.fullmatch(r"-\w+", self.name) else "="
        return self.said or f"{self.name}{joint}{shown(self.text)}"


@dataclasses.dataclass(frozen=True)
class Launch:
    """A launcher that runs on every node, and meets its peers. None stands for what is unknown.

    Attributes:
        nodes: A count, or `MIN:MAX`.
        rank: None too where the rendezvous gives out the ranks.
        address: `HOST` or `HOST:PORT`.
        is_static: The node of rank 0 serves the rendezvous, and every node must come.
        is_binding: The counts surely are of nodes. WORLD_SIZE may count processes instead.
        run_id: Only nodes that have the same one meet.
    """

    launcher: str
    call: calls.Call
    nodes: Setting | None
    rank: Setting | None
    processes: Setting | None
    address: Setting | None
    port: Setting | None
    is_static: bool
    is_binding: bool = True
    run_id: Setting | None = None

    @property
    def endpoint(self) -> names.Address:
        port = self.port.text if self.port else ""
        return names.Address.of(self.address.text if self.address else UNKNOWN, port)

    @property
    def address_flag(self) -> str:
        usual = "--master_addr" if self.is_static else "--rdzv_endpoint"
        return {"accelerate": "--main_process_ip", "PyTorch": "MASTER_ADDR"}.get(
            self.launcher, usual
        )

    @property
    def node_range(self) -> tuple[int, int] | None:
        found = re.fullmatch(
            r"([0-9]{1,9})(?::([0-9]{1,9}))?", self.nodes.text if self.nodes else ""
        )
        return (int(found[1]), int(found[2] or found[1])) if found else None


@dataclasses.dataclass(frozen=True)
class FanOut:
    """A launcher that runs once, and starts the ranks on the hosts of a list.

    Attributes:
        slots: Of each host; None if the list is not known.
        heeds_slots: It refuses to start more ranks than there are slots.
    """

    launcher: str
    call: calls.Call
    slots: Mapping[str, int] | None
    heeds_slots: bool
    total: Setting | None = None
    nodes: Setting | None = None
    processes: Setting | None = None

    @property
    def per_host(self) -> Setting | None:
        if self.processes or not self.slots or not self.total or not self.total.number:
            return self.processes
        each = min(self.total.number, max(self.slots.values()))
        return Setting(str(each), "", self.total.spot, f"{self.total}, by its slots")


@dataclasses.dataclass
class Options:
    """A launcher's own options, by name. With `has_gap`, an unknown word may add more.

    Attributes:
        words: Those that the launcher reads itself.
        rest: The program that it starts, and its arguments.
    """

    call: calls.Call
    given: dict[str, Setting] = dataclasses.field(default_factory=dict)
    words: list[Word] = dataclasses.field(default_factory=list)
    rest: Sequence[Word] = ()
    has_gap: bool = False

    def get(self, *spellings: str) -> Setting | None:
        return next((self.given[name] for name in spellings if name in self.given), None)

    def default(self, text: str) -> Setting | None:
        return (
            None
            if self.has_gap
            else Setting(text, "", self.call.words[0].spot, f"{text or 'localhost'} by default")
        )


def name_of(call: calls.Call) -> tuple[str, Sequence[Word]]:
    """Returns the launcher that a call runs, or "", and the words after its name."""
    texts = call.texts
    if call.is_python and "-m" in texts[:-1]:
        at = texts.index("-m")
        pairs = itertools.pairwise(texts[:at])
        if all(text.startswith("-") or before in ("-W", "-X") for before, text in pairs):
            if texts[at + 1 : at + 3] == ["accelerate.commands.accelerate_cli", "launch"]:
                return "accelerate", call.words[at + 3 :]
            return _MODULES.get(texts[at + 1], ""), call.words[at + 2 :]
    if call.program == "accelerate-launch":
        return "accelerate", call.words[1:]
    if call.program == "accelerate":
        return "accelerate" * (texts[1:2] == ["launch"]), call.words[2:]
    return call.program * (call.program in _READERS), call.words[1:]


def own_words(call: calls.Call) -> Sequence[Word]:
    """Returns the words that a launcher reads itself, and does not pass on."""
    return options_of(call).words if name_of(call)[0] else ()


def shape_of(call: calls.Call) -> list[Setting]:
    """Returns a launcher's options that must be numbers or addresses."""
    given = options_of(call).given if name_of(call)[0] else {}
    return [setting for name, setting in given.items() if _SHAPE.fullmatch(name)]


def computes(call: calls.Call) -> bool:
    return call.is_python or bool(name_of(call)[0])


def of(container: pods.Container) -> Iterator[Launch | FanOut]:
    traced = container.trace.calls
    for call in traced:
        if call.is_certain and (name := name_of(call)[0]):
            options = options_of(call)
            found = None if options.get("help", "h") else _READERS[name](options, container)
            yield from filter(None, [found])
    steps = [call for call in traced if computes(call)]
    if steps and steps[-1].is_certain and not any(name_of(call)[0] for call in steps):
        yield from _by_variables(steps[-1], container)


def _by_variables(call: calls.Call, container: pods.Container) -> Iterator[Launch]:
    """Reads what PyTorch's `env://` reads. A program may start several ranks in each pod."""
    values = call.env.values
    given = [Setting(values[n].text, n, values[n].spot) for n in _ENV_VARIABLES if n in values]
    if len(given) < len(_ENV_VARIABLES) or "PET_NNODES" in values or container.gpus > 1:
        return
    size, rank, address, port = given
    yield Launch("PyTorch", call, size, rank, None, address, port, True, is_binding=False)


def options_of(call: calls.Call) -> Options:
    launcher, words = name_of(call)
    options, at = Options(call), 0
    while at < len(words) and words[at].text.startswith(("-", UNKNOWN)):
        word = words[at]
        flag, equals, value = word.text.partition("=")
        name = flag.lstrip("-").replace("-", "_")
        following = words[at + 1].text if at + 1 < len(words) else "-"
        taken = words[at + 1 : at + 1 + (0 if equals else _arity(launcher, name, following))]
        options.has_gap |= UNKNOWN in flag or " " in flag
        if launcher == "torchrun":  # Python's argparse takes the start of an option for the whole.
            meant = [each for each in TORCHRUN_OPTIONS if len(name) > 2 and each.startswith(name)]
            name = meant[0] if len(meant) == 1 else name
        if word.text.startswith(UNKNOWN):  # It may be the script, whose options follow.
            break
        last = taken[-1] if taken else word
        options.given[name] = Setting(last.text if taken else value, flag, last.spot)
        options.words += [word, *taken]
        at += 1 + len(taken)
    options.rest = words[at:]
    return options


def _arity(launcher: str, name: str, following: str) -> int:
    if launcher in ("mpirun", "mpiexec", "horovodrun"):
        return 2 if name in _MPI_TWO_VALUES else name in _MPI_ONE_VALUE
    is_switch = name in _TORCHRUN_SWITCHES or following.endswith((".py", ".sh"))
    return not is_switch and not following.startswith("-")


def _torchrun(options: Options, _container: pods.Container) -> Launch:
    env = options.call.env

    def setting(name: str, default: str) -> Setting | None:
        variable = f"PET_{name.upper()}"
        if found := options.get(name):
            return found
        if variable in env.values and not options.has_gap:
            return Setting(env.values[variable].text, variable, env.values[variable].spot)
        # Else a Secret with a token under `envFrom` would hide every rendezvous.
        is_seldom_set = name in ("rdzv_backend", "rdzv_endpoint")
        return None if env.is_open and not is_seldom_set else options.default(default)

    backend, endpoint = setting("rdzv_backend", "static"), setting("rdzv_endpoint", "")
    standalone = options.get("standalone") or setting("standalone", "0")
    is_static = bool(backend and backend.text == "static")
    address, port = endpoint, None
    if standalone and standalone.text not in ("0", UNKNOWN):
        is_static, address = False, Setting("localhost", "", standalone.spot, standalone.name)
    elif is_static and endpoint and not endpoint.text:
        address, port = setting("master_addr", "127.0.0.1"), setting("master_port", "29500")
    elif endpoint and not endpoint.text and env.is_open:
        address = None
    elif endpoint and not endpoint.text:  # Only the static backend heeds --master_addr.
        said = f"{backend} ignores --master_addr, and has no --rdzv_endpoint"
        address = backend and Setting("localhost", "", backend.spot, said)
    elif endpoint is None:
        address = options.get("master_addr") if is_static else None
    nodes, processes = setting("nnodes", "1"), setting("nproc_per_node", "1")
    if nodes and nodes.number == 1 and port and not port.name:  # It then picks a free port.
        is_static, address, port = False, Setting("localhost", "", nodes.spot, str(nodes)), None
    rank = setting("node_rank", "0") if is_static else None
    run_id = setting("rdzv_id", "none")
    return Launch(
        "torchrun", options.call, nodes, rank, processes, address, port, is_static, run_id=run_id
    )


def _accelerate(options: Options, container: pods.Container) -> Launch:
    """What no flag sets comes from a config file, which is most often in the image."""
    path = options.get("config_file")
    if path and (file := container.files.get(path.text)) and not options.has_gap:
        with contextlib.suppress(errors.FormatError):
            config = documents.only(documents.parse(file.text, path.text), path.text)
            for key, node in config.children.items():
                spot = file.spot._replace(line=(node.line or 1) - 1)
                options.given.setdefault(str(key), Setting(node.typed, str(key), spot))
    nodes, total = options.get("num_machines"), options.get("num_processes")
    processes = None
    if nodes and nodes.number and total and total.number is not None and not options.get("cpu"):
        each = str(total.number // nodes.number)
        processes = Setting(each, "", total.spot, f"{total} over {nodes}")
    backend = options.get("rdzv_backend") or options.default("static")
    is_static = bool(backend and backend.text == "static") and bool(
        not path or path.text in container.files
    )
    rank = options.get("machine_rank") if is_static else None
    address, port = options.get("main_process_ip"), options.get("main_process_port")
    return Launch("accelerate", options.call, nodes, rank, processes, address, port, is_static)


def _deepspeed(options: Options, container: pods.Container) -> Launch | FanOut:
    nodes, processes = options.get("num_nodes"), options.get("num_gpus", "num_accelerators")
    path = options.get("hostfile", "H") or options.default("/job/hostfile")
    slots = _slots(container, path.text if path else "")
    if options.get("no_ssh") or not (slots or nodes or options.get("hostfile", "H")):
        rank, address = options.get("node_rank"), options.get("master_addr")
        port = options.get("master_port")
        return Launch("deepspeed", options.call, nodes, rank, processes, address, port, True)
    return FanOut("deepspeed", options.call, slots, False, nodes=nodes, processes=processes)


def _mpirun(options: Options, container: pods.Container) -> FanOut | None:
    call = options.call
    if ":" in call.texts or options.has_gap:
        return None
    variables = ("OMPI_MCA_orte_default_hostfile", "I_MPI_HYDRA_HOST_FILE", "HYDRA_HOST_FILE")
    usual = next((call.env.values[name].text for name in variables if name in call.env.values), "")
    path = options.get("hostfile", "machinefile", "f")
    names_another = any(re.search("default[-_]hostfile", text) for text in call.texts)
    if call.program == "horovodrun" or names_another:
        usual = ""
    has_own_hosts = options.get("H", "host", "hosts", "app", "rankfile", "rf")
    slots = None if has_own_hosts else _slots(container, path.text if path else usual)
    processes = options.get("N", "npernode", "ppn", "perhost")
    if (mapping := options.get("map_by")) and (each := re.match(r"ppr:(\d+):node", mapping.text)):
        processes = Setting(each[1], "", mapping.spot, str(mapping))
    said = " ".join([*call.texts, *call.env.values]).lower()
    is_open_mpi = variables[0] in call.env.values and not options.get("ppn", "perhost", "genv")
    heeds_slots = is_open_mpi and "oversubscribe" not in said and not call.env.is_open
    total = options.get("np", "n", "c", "num_proc")
    return FanOut(call.program, call, slots, heeds_slots, total, processes=processes)


def _slots(container: pods.Container, path: str) -> dict[str, int] | None:
    file = container.files.get(path, Word(""))
    hosts = re.findall(r"^([\w.-]+)(?: +slots=|:)([0-9]{1,9})\b", file.text, re.MULTILINE)
    return {host: int(count) for host, count in hosts} or None


_READERS: Mapping[str, Callable[[Options, pods.Container], Launch | FanOut | None]] = {
    "torchrun": _torchrun,
    "accelerate": _accelerate,
    "deepspeed": _deepspeed,
    **dict.fromkeys(("mpirun", "mpiexec", "horovodrun"), _mpirun),
}
