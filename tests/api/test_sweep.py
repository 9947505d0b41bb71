"""`wavefence.sweep` on each kind of executor."""

import multiprocessing
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor

import pytest
from binary_files import assemble, bundle, function
from command_line import CLEAN, END, FAULT, TWO_RULES, write

import wavefence

OPTIONS = {"mcpu": "gfx90a", "ignore": ["hazard"], "defsym": {"N": 1}}


@pytest.fixture
def paths(llvm, tmp_path):
    write(tmp_path / "d/a.s", TWO_RULES)
    write(tmp_path / "d/b.s", FAULT + "s_nop N\n" + END)
    write(tmp_path / "d/c.s", CLEAN)
    objects = {gpu: assemble(function("f", FAULT + END), gpu) for gpu in ("gfx90a", "gfx942")}
    write(tmp_path / "d/fat.bin", bundle(objects))
    return [tmp_path / "gone.s", str(tmp_path / "d")]


def test_a_sweep_goes_on_past_what_it_cannot_read(paths):
    report = wavefence.sweep(paths, **OPTIONS)
    assert [(file.mcpu, len(file.findings), bool(file.error)) for file in report.files] == [
        (None, 0, True),
        ("gfx942", 1, False),
        ("gfx90a", 1, False),
        ("gfx942", 0, False),
        ("gfx90a", 1, False),
        ("gfx942", 1, False),
    ]
    assert report.exit_status() == 2
    assert "gone.s: error: cannot read it" in str(report)


@pytest.mark.parametrize(
    "make",
    [lambda: ThreadPoolExecutor(3), lambda: ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))],
)
def test_the_standard_executors(paths, make):
    with make() as executor:
        assert wavefence.sweep(paths, executor=executor, **OPTIONS) == wavefence.sweep(paths, **OPTIONS)


def test_a_dask_cluster(paths, tmp_path):
    from distributed import Client, LocalCluster

    on_loopback = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "worker_dashboard_address": "127.0.0.1:0",
        "local_directory": str(tmp_path / "dask"),
    }
    with LocalCluster(n_workers=2, threads_per_worker=2, **on_loopback) as cluster, Client(cluster) as client:
        executor = client.get_executor(pure=False)
        assert wavefence.sweep(paths, executor=executor, **OPTIONS) == wavefence.sweep(paths, **OPTIONS)
        with pytest.raises(wavefence.InputError, match="does not name its GPU"):
            client.submit(wavefence.check, FAULT).result()


def test_a_lost_task_is_an_unreadable_file(paths):
    class Losing(Executor):
        def submit(self, work, checker, unit):
            future = Future()
            if unit.path.endswith("a.s"):
                future.set_exception(ConnectionError("gone"))
            else:
                future.set_result(work(checker, unit))
            return future

    files = wavefence.sweep(paths[1], executor=Losing(), **OPTIONS).files
    assert [file.error for file in files] == ["its worker failed: ConnectionError('gone')", *[None] * 4]
