"""Lets the cluster ask a Python process for its stacks. It runs in the user's Python, from 3.8 on.

A signal would cut short a system call of the thread that gets it. So the cluster signals only a
thread that is started here, and that sleeps until then. The answer goes to a file with no name on
disk, which the cluster finds in /proc. Its first line says which process and threads it is about.
"""

import _signal  # type: ignore[import-not-found]
import _thread
import faulthandler
import os
import sys

FILE_NAME = "dist-test-stacks"
END = b"\0"
# Has the thread take the GIL and answer. No handler is installed for it.
ASK = 63
# Has faulthandler answer without the GIL. A process with no handler ignores this one.
INSIST = _signal.SIGURG


def install() -> None:
    try:
        _signal.set_wakeup_fd(_signal.set_wakeup_fd(-1))
    except ValueError:  # A subinterpreter, which could not end while it has a thread.
        return
    _listen()
    os.register_at_fork(before=_excuse_the_thread, after_in_child=_listen)


def _listen() -> None:
    try:  # noqa: SIM105 (contextlib is slow to import)
        _start_thread(_nameless_file())
    except (OSError, RuntimeError):  # The program must run, be it without stacks.
        pass


def _nameless_file() -> int:
    if hasattr(os, "memfd_create"):  # Builds for old systems, such as conda's, lack it.
        return os.memfd_create(FILE_NAME)
    path = f"/dev/shm/{FILE_NAME}-{os.urandom(8).hex()}"
    file = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
    os.unlink(path)
    return file


def _start_thread(file: int) -> None:
    if file <= 2:  # The program was started without a standard stream, and is to find it so.
        os.close(file)
        return
    may_insist = _signal.getsignal(INSIST) == _signal.SIG_DFL
    if may_insist:
        faulthandler.register(INSIST, file)
    main, ids, started = _thread.get_ident(), [], _thread.allocate_lock()

    def answer() -> None:
        ids.append(_thread.get_native_id())
        started.release()
        while _signal.sigwait([ASK]):
            try:
                faulthandler.dump_traceback(file)
                os.write(file, END)
            except OSError:
                return

    # The thread inherits this mask, and so never takes a signal that is meant for the program.
    blocked = _signal.valid_signals() - ({INSIST} if may_insist else set())
    mask = _signal.pthread_sigmask(_signal.SIG_SETMASK, blocked)
    try:
        started.acquire()
        _thread.start_new_thread(answer, ())
        started.acquire()
    finally:
        _signal.pthread_sigmask(_signal.SIG_SETMASK, mask)
    os.write(file, b"%d %d %d\n" % (os.getpid(), ids[0], main))


def _excuse_the_thread() -> None:
    """From 3.12 on, Python warns of a fork with threads. Ours holds no lock, and is no reason."""
    tasks = "/proc/self/task"
    if sys.version_info >= (3, 12) and os.path.isdir(tasks) and len(os.listdir(tasks)) == 2:
        import warnings

        warnings.filterwarnings("ignore", "This process .* is multi-threaded", DeprecationWarning)
