"""Each thread and process has its own context, which lasts across calls and is renewed to bound memory."""

import gc
import os
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
from binary_files import assemble, function
from command_line import END, FAULT, TWO_RULES

import wavefence
from wavefence.api import session
from wavefence.api.session import current_session
from wavefence.checkers.lds.steps import Point
from wavefence.ir.function import Function
from wavefence.isa.target import get_target


def on_new_thread(work):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()


def binary(register, functions=1):
    code = FAULT.replace("v2", f"v{register}") + END
    return assemble("".join(function(f"f{number}", code) for number in range(functions)), "gfx942")


def test_two_contexts_work_side_by_side(llvm):
    sources = [TWO_RULES, *map(binary, range(4, 10))]
    expected = [wavefence.check(source) for source in sources], wavefence.fix(TWO_RULES)
    together = threading.Barrier(2, timeout=120)

    def work(_):
        reports = []
        for source in sources:
            together.wait()
            reports.append(wavefence.check(source))
        return current_session().context, (reports, wavefence.fix(TWO_RULES))

    with ThreadPoolExecutor(2) as pool:
        contexts, results = zip(*pool.map(work, range(2)), strict=True)
    assert results == (expected, expected)
    assert len({*contexts, current_session().context}) == 3


def test_a_check_in_progress_does_not_hold_up_another_thread(monkeypatch):
    expected = wavefence.check(TWO_RULES)
    together = threading.Barrier(2, timeout=120)
    monkeypatch.setattr(session.Session, "count_work", lambda self, function: together.wait())
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(wavefence.check, [TWO_RULES] * 2)) == [expected] * 2


def test_a_context_lasts_across_calls_and_ends_with_its_thread():
    closed = []

    def work():
        current_session().context.on_close(lambda: closed.append(True))
        wavefence.check(TWO_RULES)
        wavefence.fix(TWO_RULES)
        return list(closed)

    assert (on_new_thread(work), closed) == ([], [True])


@pytest.mark.parametrize("call", [wavefence.check, wavefence.fix])
def test_a_context_is_renewed_after_enough_work(call, monkeypatch):
    expected = call(TWO_RULES)
    monkeypatch.setattr(session, "WORK_PER_CONTEXT", 1_000)

    def work():
        closed = []
        context = current_session().context
        context.on_close(lambda: closed.append(True))
        cache = context.get(dict)
        assert [call(TWO_RULES) for _ in range(2)] == [expected] * 2
        return list(closed), current_session().context.get(dict) is cache

    assert on_new_thread(work) == ([True], False)


def test_dropping_the_caches_inside_a_code_object_changes_no_result(llvm, monkeypatch):
    content = binary(4, functions=3)
    expected = wavefence.check(content)
    monkeypatch.setattr(session, "WORK_PER_CONTEXT", 1)

    def work():
        cache = current_session().context.get(dict)
        return wavefence.check(content), current_session().context.get(dict) is cache

    assert on_new_thread(work) == (expected, False)


def test_a_forked_child_neither_uses_nor_closes_its_parents_context():
    def work():
        parent, context = os.getpid(), current_session().context
        context.on_close(lambda: os.getpid() == parent or os._exit(1))
        child = os.fork()
        if not child:
            os._exit(2 if current_session().context is context else 0)
        return os.waitpid(child, 0)[1]

    assert on_new_thread(work) == 0


def test_the_analyses_of_a_function_do_not_outlive_it():
    context = current_session().context
    unreleased = Function("f", get_target("gfx942"), context)

    def analyse(function):
        return object()

    analysis = context.get_for(analyse, unreleased)
    wavefence.check(TWO_RULES)
    assert context.get_for(analyse, unreleased) is not analysis


def test_code_that_repeats_is_less_work_than_new_code(llvm, monkeypatch):
    monkeypatch.setattr(session, "WORK_PER_CONTEXT", 15_000)
    codes = ["".join(f"v_mov_b32 v{register}, {n}\n" for n in range(40)) + END for register in range(4)]
    binaries = [assemble(function("f", code), "gfx942") for code in codes]

    def keeps_its_caches(contents):
        cache = current_session().context.get(dict)
        assert all(wavefence.check(content).ok for content in contents)
        return current_session().context.get(dict) is cache

    assert on_new_thread(lambda: keeps_its_caches(binaries[:1] * 4))
    assert not on_new_thread(lambda: keeps_its_caches(binaries))


def test_garbage_does_not_pile_up_over_sources_while_the_collector_is_off():
    gc.disable()
    try:
        wavefence.check(TWO_RULES)
        garbage = type("Cycle", (), {})()
        garbage.itself = garbage
        alive = weakref.ref(garbage)
        del garbage
        wavefence.check(TWO_RULES)
        assert alive() is None
    finally:
        gc.enable()


def test_the_model_of_a_work_group_is_freed_without_the_collector(llvm):
    code = assemble(
        function("k", "v_lshlrev_b32 v1, 2, v0\nds_write_b32 v1, v0\ns_barrier\n" + END), "gfx942"
    )
    gc.collect()
    gc.disable()
    try:
        before = sum(type(each) is Point for each in gc.get_objects())
        wavefence.check(code)
        assert sum(type(each) is Point for each in gc.get_objects()) == before
    finally:
        gc.enable()
