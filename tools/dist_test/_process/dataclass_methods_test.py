"""Dataclasses whose methods are compiled late behave as any others."""

import dataclasses

import pytest

from dist_test._process import dataclass_methods


@pytest.mark.parametrize("slots", [False, True])
def test_every_method_works(monkeypatch, slots):
    # So that it is put back afterwards.
    monkeypatch.setitem(vars(dataclasses), "_create_fn", vars(dataclasses).get("_create_fn"))
    dataclass_methods.compile_on_first_call()

    @dataclasses.dataclass(frozen=True, order=True, slots=slots)
    class Rank:
        role: str
        index: int = 0
        note: str = dataclasses.field(default="", compare=False, repr=False)

    class Leader(Rank):
        pass

    with pytest.raises(TypeError, match=r"Rank.__init__\(\) missing .* 'role'"):
        Leader()
    rank = Rank("worker", note="first")
    assert repr(rank).endswith("Rank(role='worker', index=0)")
    assert {rank, Rank("worker")} == {rank}
    assert rank < dataclasses.replace(rank, index=1) != rank
    assert rank != "worker"
    with pytest.raises(dataclasses.FrozenInstanceError, match="assign"):
        rank.index = 1
    with pytest.raises(dataclasses.FrozenInstanceError, match="delete"):
        del rank.index
