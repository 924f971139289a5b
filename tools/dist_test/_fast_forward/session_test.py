"""Waits in every way that launchers do, and checks the cluster's time afterwards."""

import asyncio
import concurrent.futures
import contextlib
import dataclasses
import datetime
import gc
import http.server
import multiprocessing
import os
import pickle
import queue
import sched
import select
import socket
import ssl
import subprocess
import sys
import threading
import time
import types
import urllib.request
from pathlib import Path
from time import monotonic, sleep
from unittest import mock

import aiohttp
import kubernetes
import pytest
import urllib3

import dist_test
from dist_test._fast_forward import lease, scheduler, session, waits
from fake_apiserver import ApiFault, Exit, Hang, Print
from test_support import kubectl, workloads

pytest_plugins = ["dist_test.pytest_plugin"]

HOUR = 3600
needs_proc = pytest.mark.skipif(
    not Path(f"/proc/self/task/{os.getpid()}/children").exists(), reason="it needs Linux's /proc"
)


class GaveUp(BaseException):
    pass


@dataclasses.dataclass
class Run:
    """Starts fast-forward with settings of its own. By default it never runs out of patience."""

    fake: object
    stack: contextlib.ExitStack
    warnings: list = dataclasses.field(default_factory=list)

    def start(self, time_limit=None, patience=1000, **options):
        settings = scheduler.Settings(
            time_limit, "Advice.", GaveUp, self.warnings.append, patience, **options
        )
        self.stack.enter_context(session.running(self.fake.kubeconfig, settings))
        self.began = self.fake.now()
        return self

    @property
    def elapsed(self):
        elapsed = (self.fake.now() - self.began).total_seconds()
        if session._running:
            assert time.time() - self.began.timestamp() == pytest.approx(elapsed, abs=1e-6)
        return elapsed


@pytest.fixture
def unstarted(fake_cluster, kubeconfig):
    with contextlib.ExitStack() as stack:
        yield Run(fake_cluster, stack)


@pytest.fixture
def run(unstarted):
    return unstarted.start()


@pytest.fixture
def api(kubeconfig):
    with kubernetes.client.ApiClient() as client:
        yield kubernetes.client.CoreV1Api(client)


def start_pod(fake, api, outcome):
    fake.script(outcome=outcome)
    api.create_namespaced_pod("default", workloads.pod())
    fake.settle()


def in_thread(function, *args):
    thread = threading.Thread(target=function, args=args, daemon=True)
    thread.start()
    return thread


def compute():
    """Keeps a thread busy for long enough that a wrong jump would happen."""
    until = time.thread_time() + 0.05
    while time.thread_time() < until:
        pass


@dataclasses.dataclass
class Record:
    made: datetime.datetime = dataclasses.field(default_factory=datetime.datetime.now)


def pause(seconds, sleep=time.sleep):
    sleep(seconds)


def test_every_clock_agrees_with_the_cluster(run, fake_cluster):
    steady = [monotonic, time.perf_counter, lambda: time.monotonic_ns() / 1e9]
    before = [read() for read in steady]

    sleep(24 * HOUR)
    pause(0.5)

    now = fake_cluster.now()
    assert run.elapsed == 24 * HOUR + 0.5
    assert [read() - each for read, each in zip(steady, before, strict=True)] == pytest.approx(
        [run.elapsed] * 3, abs=1e-6
    )
    assert time.time() == pytest.approx(time.time_ns() / 1e9, abs=1e-6) == now.timestamp()
    assert datetime.datetime.now(tz=datetime.UTC) == now
    assert datetime.datetime.utcnow() == now.replace(tzinfo=None)
    assert Record().made == datetime.datetime.today() == now.astimezone().replace(tzinfo=None)
    assert datetime.date.today() == now.astimezone().date()
    assert time.gmtime()[:6] == now.timetuple()[:6]
    assert time.strftime("%d %T") == now.astimezone().strftime("%d %T")


def held(lock):
    in_thread(lock.acquire).join()
    return lock


def wait_on_condition(seconds):
    with (condition := threading.Condition()):
        condition.wait_for(lambda: False, seconds)


def poll_nothing(seconds):
    select.poll().poll(seconds * 1000)


def run_scheduled(seconds):
    (events := sched.scheduler()).enter(seconds, 0, int)
    events.run()


def run_timer(seconds):
    (timer := threading.Timer(seconds, int)).start()
    timer.join()


TIMED_WAITS = {
    "event": lambda seconds: threading.Event().wait(seconds),
    "condition": wait_on_condition,
    "lock": lambda seconds: held(threading.Lock()).acquire(timeout=seconds),
    "rlock": lambda seconds: held(threading.RLock()).acquire(timeout=seconds),
    "semaphore": lambda seconds: threading.Semaphore(0).acquire(timeout=seconds),
    "queue": lambda seconds: queue.Queue().get(timeout=seconds),
    "simple queue": lambda seconds: queue.SimpleQueue().get(timeout=seconds),
    "future": lambda seconds: concurrent.futures.Future().result(seconds),
    "timer": run_timer,
    "sched": run_scheduled,
    "select": lambda seconds: select.select([], [], [], seconds),
    "poll": poll_nothing,
    "asyncio.sleep": lambda seconds: asyncio.run(asyncio.sleep(seconds)),
    "wait_for": lambda seconds: asyncio.run(asyncio.wait_for(asyncio.Event().wait(), seconds)),
    "to_thread": lambda seconds: asyncio.run(asyncio.to_thread(time.sleep, seconds)),
}


def test_each_timed_wait_takes_its_time_on_the_clusters_clock(run):
    taken = {}
    for name, wait in TIMED_WAITS.items():
        before = run.elapsed
        with contextlib.suppress(queue.Empty, TimeoutError):
            wait(HOUR)
        taken[name] = run.elapsed - before
    assert taken == dict.fromkeys(TIMED_WAITS, HOUR)


def test_bad_arguments_are_refused_as_ever(run):
    with pytest.raises(ValueError, match="non-negative"):
        time.sleep(-1)
    with pytest.raises(TypeError):
        time.sleep("1")
    with pytest.raises(TypeError):
        datetime.datetime.now("UTC")
    with pytest.raises(ValueError, match="timeout"):
        threading.Lock().acquire(False, 1)
    assert pickle.loads(pickle.dumps(time.sleep)) is time.sleep


def test_time_stands_still_while_any_thread_computes(run):
    sleeper = in_thread(time.sleep, HOUR)
    compute()
    assert run.elapsed == 0
    sleeper.join(60)
    assert (run.elapsed, sleeper.is_alive()) == (60, True)
    sleeper.join()
    assert run.elapsed == HOUR


def test_no_time_passes_between_a_put_and_its_get(run):
    there, back = queue.Queue(), queue.SimpleQueue()
    in_thread(lambda: [back.put(there.get(timeout=HOUR)) for _ in range(300)])
    for number in range(300):
        there.put(number)
        assert back.get(timeout=1) == number
    assert run.elapsed == 0


OLD_LOCK = threading.Lock()


def test_threads_take_turns_at_a_lock_that_is_held_while_sleeping(run):
    def work(_):
        with OLD_LOCK:
            time.sleep(60)
            return run.elapsed

    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        assert sorted(pool.map(work, range(5))) == [60, 120, 180, 240, 300]


def test_a_pool_that_is_older_than_the_run_takes_part(unstarted):
    def work():
        compute()
        time.sleep(HOUR)

    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        both = threading.Barrier(2)
        list(pool.map(lambda _: both.wait(), range(2)))
        for _ in range(2):  # The second run finds workers that began to wait in the first.
            run = unstarted.start()
            pool.submit(work).result(timeout=2 * HOUR)
            assert run.elapsed == HOUR
            run.stack.close()


def test_an_event_loop_that_is_older_than_the_run_takes_part(unstarted):
    with contextlib.closing(asyncio.new_event_loop()) as loop:
        thread = in_thread(loop.run_forever)
        asyncio.run_coroutine_threadsafe(asyncio.sleep(0), loop).result()
        run = unstarted.start()
        asyncio.run_coroutine_threadsafe(asyncio.sleep(HOUR), loop).result(2 * HOUR)
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        time.sleep(60)
        assert run.elapsed == HOUR + 60


def test_a_clock_that_was_imported_in_an_earlier_run_agrees_too(unstarted, fake_cluster):
    with unstarted.start().stack:
        now = datetime.datetime.now
    unstarted.start()
    time.sleep(HOUR)
    assert now(datetime.UTC) == fake_cluster.now()


def test_each_request_finds_the_controllers_done(run):
    jobs = ("kubeflow.org", "v1", "default", "tfjobs")
    api = kubernetes.client.CustomObjectsApi()
    api.create_namespaced_custom_object(*jobs, workloads.tf_job())
    job = api.get_namespaced_custom_object(*jobs, "demo")
    assert (job["status"]["conditions"][-1]["type"], run.elapsed) == ("Running", 0)


def test_a_watch_moves_time_to_its_next_event_and_to_its_timeout(run, fake_cluster, api):
    start_pod(fake_cluster, api, Exit(0, after="2h"))
    stream = kubernetes.watch.Watch().stream(
        api.list_namespaced_pod, "default", timeout_seconds=3 * HOUR, _request_timeout=200
    )
    first_seen = {}
    for event in stream:
        first_seen.setdefault(event["object"].status.phase, run.elapsed)
    assert first_seen == {"Running": 0, "Succeeded": 2 * HOUR}
    assert run.elapsed == 3 * HOUR


def test_a_followed_log_moves_time_to_each_line(run, fake_cluster, api):
    start_pod(fake_cluster, api, Exit(0, after="1h", log=[Print("step", times=3, every="10m")]))
    log = api.read_namespaced_pod_log("demo", "default", follow=True, _preload_content=False)
    assert [(line, run.elapsed) for line in log] == [(b"step\n", at) for at in (0, 600, 1200)]
    assert run.elapsed == HOUR


def aiohttp_session():
    config = kubernetes.client.Configuration.get_default_copy()
    return aiohttp.ClientSession(
        config.host,
        headers={"Authorization": config.auth_settings()["BearerToken"]["value"]},
        connector=aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=config.ssl_ca_cert)),
        timeout=aiohttp.ClientTimeout(),
    )


async def get(path):
    async with aiohttp_session() as client, client.get(path) as response:
        return await response.read()


def test_no_time_passes_in_a_request_from_asyncio(run):
    async def main():
        for _ in range(20):
            await asyncio.wait_for(get("/api/v1/nodes"), 0.001)
        await get(f"/api/v1/pods?watch=true&timeoutSeconds={HOUR}")

    asyncio.run(main())
    assert run.elapsed == HOUR


def test_a_slow_answer_meets_both_kinds_of_timeout(run, fake_cluster, api):
    fake_cluster.inject(ApiFault("latency", resource="nodes", delay="1h", times=None))
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(get("/api/v1/nodes"), 0.1))
    assert run.elapsed == 0.1
    with pytest.raises(urllib3.exceptions.HTTPError, match="timed out"):
        api.list_node(_request_timeout=(100, 0.05))


def test_a_silent_watch_meets_the_sockets_timeout(run, fake_cluster, api):
    fake_cluster.inject(ApiFault("silent_watch"))
    response = api.list_namespaced_pod("default", watch=True, _preload_content=False)
    response.connection.sock.settimeout(0.1)
    with pytest.raises(urllib3.exceptions.ReadTimeoutError):
        response.read()


class SlowHandler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        compute()
        self.send_response(204)
        self.end_headers()


@pytest.mark.parametrize("is_older", [False, True])
def test_no_time_passes_in_a_request_to_another_server(unstarted, is_older):
    async def ask(url):
        async with aiohttp.ClientSession() as client, asyncio.timeout(1), client.get(url) as reply:
            return reply.status

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), SlowHandler) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        run = unstarted if is_older else unstarted.start()
        in_thread(server.serve_forever)
        run = unstarted.start() if is_older else run
        sleeper = in_thread(time.sleep, 10)
        assert urllib.request.urlopen(url).status == asyncio.run(ask(url)) == 204
        assert run.elapsed == 0
        sleeper.join()
        run.stack.close()
        server.shutdown()


def test_a_socket_times_out_in_real_time(run):
    near, far = socket.socketpair()
    near.settimeout(0.05)
    with near, far, pytest.raises(TimeoutError):
        near.recv(1)
    assert run.elapsed == 0


def test_a_read_that_only_its_timeout_can_end_is_not_endless(unstarted, api):
    run = unstarted.start(time_limit=HOUR)
    response = api.list_namespaced_pod("default", watch=True, _preload_content=False)
    response.connection.sock.settimeout(0.2)
    with pytest.raises(urllib3.exceptions.ReadTimeoutError):
        response.read()
    run.stack.close()


def test_no_time_passes_while_a_subprocess_works(run):
    async def communicate():
        process = await asyncio.create_subprocess_exec("sleep", "0.05")
        await asyncio.wait_for(process.wait(), 0.001)

    in_thread(time.sleep, 10)
    assert subprocess.check_output("sleep 0.05; echo done", shell=True) == b"done\n"
    subprocess.run(["sleep", "0.05"], timeout=0.001, capture_output=True, check=True)
    asyncio.run(communicate())
    assert run.elapsed == 0
    process = subprocess.Popen(["sleep", "0.05"])
    time.sleep(1)
    assert process.poll() == 0


@needs_proc
def test_a_kubectl_that_follows_the_cluster_moves_time(run, fake_cluster, api, kubeconfig):
    start_pod(fake_cluster, api, Exit(0, after="2h", log=[Print("half", at="1h")]))
    options = {"env": os.environ | kubectl.environment(kubeconfig), "stdout": subprocess.PIPE}
    with subprocess.Popen("kubectl logs -f demo | cat", shell=True, **options) as follower:
        assert (follower.stdout.readline(), run.elapsed) == (b"half\n", HOUR)
        wanted = "--for=jsonpath={.status.phase}=Succeeded"
        kubectl.run(kubeconfig, "get", "pods")
        subprocess.run(
            ["kubectl", "wait", "pod/demo", wanted, "--timeout=2h"], check=True, **options
        )
    assert run.elapsed == 2 * HOUR


@needs_proc
def test_time_does_not_jump_past_the_timeout_of_kubectl(run, fake_cluster, api, kubeconfig):
    start_pod(fake_cluster, api, Exit(0, after="2s"))
    wanted = "--for=jsonpath={.status.phase}=Succeeded"
    assert kubectl.run(
        kubeconfig, "wait", "pod/demo", wanted, "--timeout=1s", check=False
    ).returncode
    assert run.elapsed <= 1


def test_dist_tests_own_wait_skips_no_sleeper(fast_forward, fake_cluster, cluster):
    fake_cluster.script(outcome=Exit(0, after="1h"))
    began, woken = time.time(), []

    def tick():
        for _ in range(5):
            time.sleep(600)
            compute()
            woken.append(time.time() - began)

    in_thread(tick)
    cluster.submit(workloads.batch_job()).wait(timeout="2h")
    assert woken == [600, 1200, 1800, 2400, 3000]
    assert HOUR <= time.time() - began < HOUR + 60


def test_dist_tests_own_wait_times_out(fast_forward, fake_cluster, cluster):
    fake_cluster.script(outcome=Hang())
    with pytest.raises(dist_test.JobTimeout):
        cluster.submit(workloads.batch_job()).wait(timeout="2h")


def test_a_client_that_has_met_wall_time_notices_the_run(unstarted, fake_cluster, cluster):
    fake_cluster.script(outcome=Exit(0, after="1h"))
    job = cluster.submit(workloads.batch_job())
    unstarted.start()
    job.wait(timeout="2h")
    assert unstarted.elapsed > HOUR / 2


def test_a_clients_looks_for_signals_do_not_shorten_the_jumps(run, cluster):
    with mock.patch.object(
        lease.Lease, "move", autospec=True, side_effect=lease.Lease.move
    ) as move:
        cluster.sleep("2m")
    assert move.call_count < 60


def test_a_test_can_still_advance_the_clock(fast_forward, fake_cluster):
    began = time.monotonic()
    fake_cluster.advance("2h")
    time.sleep(60)
    assert time.monotonic() - began == 2 * HOUR + 60


def test_the_time_is_the_clusters_to_the_microsecond(run, fake_cluster):
    for _ in range(30):
        fake_cluster.advance(1 / 7)
        time.sleep(0.001)  # It reads the cluster's clock.
        assert datetime.datetime.now(datetime.UTC) == fake_cluster.now()


def test_time_runs_on_for_code_that_never_waits(unstarted):
    run = unstarted.start(patience=0.05)
    deadline = time.monotonic() + 0.1
    while time.monotonic() < deadline:
        compute()
    time.sleep(HOUR)
    (warning,) = run.warnings
    assert f"because of MainThread at {__file__}" in warning


def test_slow_imports_do_not_use_up_the_patience(unstarted, monkeypatch):
    real = types.SimpleNamespace(now=0, readings=0)

    def read():
        real.readings += 1
        return real.now

    def be_busy_for(seconds):
        real.now += seconds
        noticed = real.readings + 10
        while real.readings < noticed:
            compute()

    monkeypatch.setattr(waits, "real_monotonic", read)
    run = unstarted.start(patience=10)
    for name in ("slow_one", "slow_two", "slow_three"):
        monkeypatch.setitem(sys.modules, name, types.ModuleType(name))
        be_busy_for(0)
        be_busy_for(9)
    assert (run.warnings, run.elapsed) == ([], 0)
    be_busy_for(2)
    assert len(run.warnings) == 1


def test_a_loop_that_must_get_past_its_deadline_does(run):
    deadline = time.monotonic() + HOUR
    while (left := deadline - time.monotonic()) >= 0:
        time.sleep(min(left, 600))
    assert time.monotonic() == pytest.approx(deadline, abs=0.001)


def test_waiting_for_ever_ends_at_the_limit_and_says_where(unstarted):
    def poll_for_ever():
        while True:
            time.sleep(600)

    run = unstarted.start(time_limit=2 * HOUR)
    with concurrent.futures.ThreadPoolExecutor() as pool, pytest.raises(GaveUp) as raised:
        pool.submit(poll_for_ever).result()
    assert run.elapsed == 2 * HOUR
    assert "still waits after 2 h" in str(raised.value)
    assert "in poll_for_ever" in str(raised.value)


def test_the_limit_names_the_line_of_a_task(unstarted):
    async def poll_for_ever():
        while True:
            await asyncio.sleep(600)

    async def main():
        await asyncio.wait([asyncio.create_task(poll_for_ever())])

    unstarted.start(time_limit=HOUR)
    with pytest.raises(GaveUp, match=r"time\.\n.*, in poll_for_ever\nAdvice"):
        asyncio.run(main())


def start_in_a_hurry(unstarted):
    return unstarted.start(time_limit=25 * HOUR, simulates_network=True, hurry_after=600)


def count_naps(seconds):
    deadline, naps = time.monotonic() + seconds, 0
    while time.monotonic() < deadline:
        time.sleep(60)
        naps += 1
    return naps


def test_a_hurry_pauses_for_the_code_after_the_loop(unstarted):
    start_in_a_hurry(unstarted)
    assert count_naps(48 * HOUR) < 200
    assert count_naps(300) == 5


def create_with_asyncio(api):
    async def create():
        config = api.api_client.configuration
        tls = ssl.create_default_context(cafile=config.ssl_ca_cert)
        async with aiohttp.ClientSession() as client:
            await client.post(f"{config.host}/api/v1/namespaces/default/pods", json={}, ssl=tls)

    asyncio.run(create())


@pytest.mark.parametrize(
    "write",
    [
        lambda api: api.delete_collection_namespaced_pod("default"),
        create_with_asyncio,
        lambda _: subprocess.run(["true", "apply"], check=True),
    ],
)
def test_a_hurry_pauses_after_a_write_but_not_for_ever(unstarted, api, write):
    start_in_a_hurry(unstarted)
    naps = []
    for seconds in (2 * HOUR, *[300] * 16):
        naps.append(count_naps(seconds))
        write(api)
    assert (naps[1], naps[-1]) == (5, 1)


def test_a_hurry_lets_one_long_timeout_run_out(unstarted):
    run = start_in_a_hurry(unstarted)
    time.sleep(72 * HOUR)
    with pytest.raises(GaveUp):
        time.sleep(1000 * HOUR)
    assert run.elapsed == 30 * 24 * HOUR


def test_a_deadlock_ends_too(unstarted):
    unstarted.start(patience=0.05)
    with pytest.raises(GaveUp, match="in test_a_deadlock_ends_too"):
        queue.Queue().get()


def test_a_lost_cluster_ends_the_wait(run, fake_cluster):
    fake_cluster.close()
    with pytest.raises(GaveUp, match="can no longer be moved"):
        time.sleep(HOUR)


def test_a_cluster_that_turns_to_wall_time_ends_the_wait(unstarted, fake_cluster):
    unstarted.start(read_clock=lambda: fake_cluster.now().timestamp())
    fake_cluster.use_wall_time()
    with pytest.raises(GaveUp, match="follows wall time"):
        time.sleep(HOUR)


def replaced():
    owners = (threading.Thread, type(OLD_LOCK), socket.socket, datetime.datetime, subprocess.Popen)
    return [dict(vars(owner)) for owner in owners], time.sleep.__self__, time.time.__self__


def test_all_is_restored_and_threads_that_still_wait_go_on(unstarted, fake_cluster):
    before, threads = replaced(), set(threading.enumerate())
    done, results = threading.Event(), []
    with contextlib.suppress(KeyboardInterrupt), unstarted.start().stack:
        waiter = in_thread(lambda: results.append(done.wait(48 * HOUR)))
        time.sleep(24 * HOUR)
        raise KeyboardInterrupt
    done.set()
    waiter.join()
    assert results == [True]
    assert (replaced(), set(threading.enumerate())) == (before, threads)
    assert time.time() < fake_cluster.now().timestamp() - 12 * HOUR


def exit_with_days_ahead(began):
    time.sleep(0.01)
    sys.exit(round((time.time() - began) / 24 / HOUR))


def test_a_forked_child_keeps_real_time(run):
    began = time.time()
    time.sleep(24 * HOUR)
    child = multiprocessing.get_context("fork").Process(target=exit_with_days_ahead, args=[began])
    child.start()
    child.join(1)
    time.sleep(1)
    assert (child.exitcode, run.elapsed) == (0, 24 * HOUR + 1)


def test_one_process_has_the_clock_at_a_time(run, fake_cluster):
    with pytest.raises(lease.Refused, match="another process"):
        lease.Lease(fake_cluster.kubeconfig)
    with pytest.raises(lease.Refused, match="already"):
        run.start()


def test_runs_leave_no_copies_of_a_kept_function(fake_cluster):
    kept = datetime.datetime.now
    settings = scheduler.Settings(None, "", GaveUp, print)
    counts = []
    gc.collect()
    gc.disable()
    try:
        for _ in range(4):
            with session.running(fake_cluster.kubeconfig, settings):
                pass
            counts.append(sum(type(each) is type(kept) for each in gc.get_referrers(kept.__self__)))
    finally:
        gc.enable()

    assert counts == counts[:1] * 4
