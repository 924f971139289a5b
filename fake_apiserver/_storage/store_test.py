import asyncio

import pytest

from fake_apiserver._machinery import errors
from fake_apiserver._storage import collection, watch
from fake_apiserver._storage.store import Store


@pytest.fixture
def store():
    opened = Store()
    opened.open("things")
    return opened


def put(store, name, *, size=0, **labels):
    metadata = {"name": name, "namespace": "default", "labels": labels}
    draft = store.draft(
        {"kind": "Thing", "apiVersion": "v1", "metadata": metadata, "x": "x" * size}
    )
    assert draft.encoded
    return store.put("things", draft, store.collections["things"].get("default", name))


def names(records):
    return [record.obj["metadata"]["name"] for record in records]


def test_the_label_index_follows_updates_and_deletions(store):
    put(store, "a", tier="web")
    put(store, "b", tier="web")
    put(store, "a", tier="db")
    store.remove("things", put(store, "c", tier="web"))

    assert names(store.collections["things"].select("default", {"tier": "web"})) == ["b"]


def test_a_snapshot_undoes_later_writes(store):
    first = put(store, "a", tier="web")
    second = put(store, "b")
    put(store, "a", tier="db")
    store.remove("things", second)
    put(store, "c")

    assert store.collections["things"].snapshot(second.revision) == [first, second]


@pytest.mark.parametrize(("count", "size"), [(collection.HISTORY_EVENTS + 1, 0), (20, 1 << 20)])
def test_history_is_bounded_by_count_and_by_size(store, count, size):
    start = put(store, "a").revision
    for _ in range(count):
        put(store, "a", size=size)

    things = store.collections["things"]
    assert len(things.events_after(store.revision - 2)) == 2
    with pytest.raises(errors.ApiError, match=f"too old resource version: {start} "):
        things.events_after(start)


def test_a_write_is_not_offered_to_watches_on_other_labels_or_names(store):
    offered = []
    for name, labels in ((None, {"job": "one"}), (None, {"job": "two"}), ("b", {})):

        def matches(obj, term=name or labels["job"]):
            offered.append(term)

        store.collections["things"].watches.add(
            watch.Watch(matches, list), name=name, labels=labels
        )

    put(store, "a", job="one")

    assert offered == ["one"]


def test_bookmarks_do_not_pile_up():
    unread = watch.Watch(bool, list)
    for revision in range(5):
        unread.add_bookmark(watch.Bookmark(revision))

    assert asyncio.run(unread.take(10)) == [watch.Bookmark(4)]


def test_a_failing_subscriber_does_not_undo_the_write(store, caplog):
    store.subscribe("things", lambda change: 1 / 0)

    put(store, "a")

    assert names(store.collections["things"].select()) == ["a"]
    assert "ZeroDivisionError" in caplog.text
