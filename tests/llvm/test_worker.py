"""The disassembler's process belongs to a context, and does not outlive it or its parent."""

import gc
import os
import select
import subprocess
import sys

import pytest

from wavefence.context import Context
from wavefence.llvm.disassembler import find_disassembler


def worker_of(context):
    disassembler = find_disassembler(context)
    assert disassembler.knows("gfx942")
    return disassembler._worker._process


def test_each_context_has_one_worker_until_it_is_closed():
    first, second = Context(), Context()
    worker, other = worker_of(first), worker_of(second)
    assert worker is worker_of(first) and worker is not other
    first.close()
    assert worker.poll() is not None and other.poll() is None
    assert worker_of(first).poll() is None


def test_a_worker_ends_when_its_context_is_garbage():
    context = Context()
    context.get(list).append(context)  # as analyses refer to their functions, and those to the context
    worker = worker_of(context)
    del context
    gc.collect()
    assert worker.poll() is not None


def test_dropping_the_caches_leaves_no_worker_behind():
    context = Context()
    worker = worker_of(context)
    context.drop_caches()
    assert worker_of(context) is worker or worker.poll() is not None


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_starts_its_own_worker_and_leaves_its_parents_running():
    context = Context()
    worker = worker_of(context)
    child = os.fork()
    if not child:
        status = 1
        try:
            status = int(worker_of(context).pid == worker.pid)
            context.close()
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
    assert worker_of(context) is worker


@pytest.mark.skipif(not hasattr(os, "pidfd_open"), reason="waits for a process that is not its child")
def test_a_worker_ends_with_its_parent_though_a_fork_holds_the_pipe():
    script = """if True:
        import os, sys
        from wavefence.context import Context
        from wavefence.llvm.disassembler import find_disassembler
        context = Context()
        worker = find_disassembler(context)._worker._process
        os.fork() and print(worker.pid, flush=True)
        sys.stdin.read()
    """
    command = [sys.executable, "-c", script]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        worker = os.pidfd_open(int(parent.stdout.readline()))
        parent.kill()
        assert select.select([worker], [], [], 60)[0] == [worker]
        os.close(worker)
