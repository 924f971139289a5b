"""Lets a PyTorch program that asks for nccl and CUDA run on gloo and the CPU.

It runs in the user's Python, from 3.8 on, and does nothing until that imports torch.
"""

from __future__ import annotations

import atexit
import functools
import importlib.machinery
import importlib.util
import sys
import time
from collections.abc import Callable
from typing import Any

_TIME_TO_FREE = 0.25


def install() -> None:
    sys.meta_path.insert(0, _TorchFinder())


class _TorchFinder:
    def find_spec(self, name: str, *_: object) -> importlib.machinery.ModuleSpec | None:
        if name != "torch":
            return None
        sys.meta_path.remove(self)
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:  # A program may look for torch before it imports it.
            sys.meta_path.insert(0, self)
        if spec and spec.loader:
            load = spec.loader.exec_module

            def load_and_adapt(torch: Any) -> None:
                load(torch)
                _use_gloo(torch)
                _let_gloo_finish(torch.distributed)
                _use_the_cpu(torch)

            spec.loader.exec_module = load_and_adapt
        return spec  # type: ignore[no-any-return]


def _use_gloo(torch: Any) -> None:
    def on_gloo(value: object) -> object:
        return "gloo" if isinstance(value, str) and "nccl" in value.lower() else value

    def adapted(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def call(*args: Any, device_id: object = None, device_ids: object = None, **kw: Any) -> Any:
            return function(*map(on_gloo, args), **{k: on_gloo(v) for k, v in kw.items()})

        return call

    for name in ("init_process_group", "new_group", "barrier"):
        function = adapted(getattr(torch.distributed, name))
        for module in (torch.distributed, torch.distributed.distributed_c10d):
            setattr(module, name, function)


def _let_gloo_finish(distributed: Any) -> None:
    """Pauses before a group ends, as nothing tells when gloo has freed its last collective.

    Its threads need Python's lock for that. Without the pause they abort or hang some exits,
    which on nccl would have been clean.
    """
    destroy = distributed.destroy_process_group

    def pause() -> None:
        if distributed.is_initialized():
            time.sleep(_TIME_TO_FREE)

    @functools.wraps(destroy)
    def pause_and_destroy(*args: Any, **kw: Any) -> None:
        pause()
        destroy(*args, **kw)

    for module in (distributed, distributed.distributed_c10d):
        module.destroy_process_group = pause_and_destroy
    atexit.register(pause)


def _use_the_cpu(torch: Any) -> None:
    def on_cpu(value: object) -> object:
        is_device = isinstance(value, (str, torch.device))
        return "cpu" if is_device and str(value).partition(":")[0] == "cuda" else value

    class OnTheCpu(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(self, call: Any, _: object, args: Any = (), kw: Any = None) -> Any:
            kw, name = dict(kw or {}), getattr(call, "__name__", "")
            if name in ("cuda", "pin_memory"):
                return args[0]
            if name in ("to", "_parse_to"):  # A number is the index of a GPU.
                args = ["cpu" if type(each) is int else on_cpu(each) for each in args]
            if "device" in kw:
                kw["device"] = "cpu" if type(kw["device"]) is int else on_cpu(kw["device"])
            return call(*args, **kw)

    OnTheCpu().__enter__()
    for name in ("set_device", "synchronize"):  # Dynamo objects to one function in two places.
        setattr(torch.cuda, name, lambda *_, **__: None)
    torch.cuda.current_device = lambda: 0
    parallel = torch.nn.parallel.DistributedDataParallel
    construct = parallel.__init__

    @functools.wraps(construct)
    def construct_on_cpu(
        self: Any, module: Any, device_ids: Any = None, output_device: Any = None, *a: Any, **k: Any
    ) -> None:
        construct(self, module, None, None, *a, **k)

    parallel.__init__ = construct_on_cpu
