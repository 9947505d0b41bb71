"""`wavefence rules`."""

import gc
import importlib
import json
import pkgutil
import re

from command_line import run

import wavefence
from wavefence.checkers.catalog import all_rules
from wavefence.checkers.finding import Rule


def listed(*words):
    return {entry["rule"]: entry for entry in json.loads(run("rules", "--format=json", *words).out)["rules"]}


def test_every_rule_is_listed_once_with_its_gpus_and_source():
    out = run("rules").out
    names = re.findall(r"^[a-z][a-z0-9-]+$", out, re.MULTILINE)
    assert names == [rule.name for rule in all_rules()] == list(listed())
    assert out.count("\n  GPUs: ") == out.count("\n  source: ") == len(names)
    assert all(entry["gpus"] and entry["source"] and entry["summary"] for entry in listed().values())


def test_no_rule_is_missing_from_the_catalog():
    for module in pkgutil.walk_packages(wavefence.__path__, "wavefence."):
        if module.name.startswith("wavefence.checkers."):
            importlib.import_module(module.name)
    defined = {each.name for each in gc.get_objects() if type(each) is Rule}
    assert defined - set(listed()) <= {"mfma-padding"}  # an option of llc, which finds no fault


def test_one_rule_names_each_gpu():
    out = run("rules", "wait-loadcnt").out
    assert out.startswith("wait-loadcnt\n")
    assert "GPUs: gfx1200, gfx1201, " in out


def test_patterns_and_gpus_narrow_the_list():
    assert {name.partition("-")[0] for name in listed("clause-*")} == {"clause"}
    assert "wait-vmcnt" in set(listed("--mcpu=gfx942")) - set(listed("--mcpu=gfx1201"))
    assert run("rules", "wait-vmcnt", "--mcpu=gfx1201").out == "no such rule applies to gfx1201\n"


def test_compat_leaves_out_the_rules_newer_than_llvm_22():
    assert set(listed("--compat=llvm22")) < set(listed())
