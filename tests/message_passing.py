"""Message passing as llc compiles it, and the same code without one wait, cache operation or scope bit."""

import re
import subprocess

import wavefence
from wavefence.llvm.tools import find_tool

TARGETS = [
    ("gfx90a", ""), ("gfx90a", "+tgsplit"), ("gfx942", ""), ("gfx942", "+tgsplit"), ("gfx950", ""),
    ("gfx1010", ""), ("gfx1030", ""), ("gfx1030", "+cumode"), ("gfx1100", ""), ("gfx1100", "+cumode"),
    ("gfx1151", ""), ("gfx1201", ""), ("gfx1201", "+cumode"), ("gfx1250", ""),
]  # fmt: skip
SCOPES = ["workgroup", "agent", "system"]

_FLAG = "offset:1000"  # marks the accesses to the flag
_KERNEL = """
define amdgpu_kernel void @k(ptr addrspace(1) %buffer,
    ptr addrspace(1) %flags, ptr addrspace(1) %out, i32 %n) {
entry:
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %group = call i32 @llvm.amdgcn.workgroup.id.x()
  %data = getelementptr inbounds i32, ptr addrspace(1) %buffer, i32 %id
  %flag = getelementptr inbounds i32, ptr addrspace(1) %flags, i32 250
  BODY
  ret void
}
"""
_STORE = "store i32 %id, ptr addrspace(1) %data\n"
_USE = "%got = load i32, ptr addrspace(1) %data\n store i32 %got, ptr addrspace(1) %out\n"
_RELEASE = _STORE + "store atomic i32 1, ptr addrspace(1) %flag SCOPE release, align 4\n"
_FENCED = "fence SCOPE release\n store atomic i32 1, ptr addrspace(1) %flag SCOPE monotonic, align 4\n"
_COUNT = _STORE + "%old = atomicrmw add ptr addrspace(1) %flag, i32 1 SCOPE release\n"


def _poll(ordering):
    return f"""br label %poll
poll:
  %seen = load atomic i32, ptr addrspace(1) %flag SCOPE {ordering}, align 4
  %waits = icmp ne i32 %seen, %n
  br i1 %waits, label %poll, label %ready
ready:
  {"fence SCOPE acquire" if ordering == "monotonic" else ""}
  {_USE}"""


def _either(publisher, consumer):
    return f"""%publishes = icmp ult i32 WHO, 64
  br i1 %publishes, label %publisher, label %consumer
publisher:
  {publisher} br label %end
consumer:
  {consumer} br label %end
end:"""


_TICKET = f"""{_STORE} %ticket = atomicrmw add ptr addrspace(1) %flag, i32 1 SCOPE acq_rel
  %is_last = icmp eq i32 %ticket, %n
  br i1 %is_last, label %last, label %end
last:
  {_USE} br label %end
end:"""
SHAPES = {
    "release and acquire": _either(_RELEASE, _poll("acquire")),
    "fences": _either(_STORE + _FENCED, _poll("monotonic")),
    "counter": _either(_COUNT, _poll("acquire")),
    "ticket": _TICKET,
    "publisher alone": _RELEASE,
    "consumer alone": _poll("acquire"),
}


def compiled(shape, gpu, mattr, scope):
    body = SHAPES[shape].replace("WHO", "%id" if scope == "workgroup" else "%group")
    body = body.replace("SCOPE", "" if scope == "system" else f'syncscope("{scope}")')
    kernel = _KERNEL.replace("BODY", body)
    if scope != "workgroup":  # as in any real kernel, each group has data of its own
        kernel = kernel.replace("%buffer, i32 %id", "%buffer, i32 %index").replace(
            "  %data =", "  %first = shl i32 %group, 10\n  %index = or i32 %first, %id\n  %data ="
        )
    command = [find_tool("llc", 22).path, "-mtriple=amdgcn-amd-amdhsa", f"-mcpu={gpu}", f"-mattr={mattr}"]
    return subprocess.run(command, input=kernel, capture_output=True, text=True, check=True).stdout


def _writes_flag(line):
    return _FLAG in line and re.search("_store|_atomic", line) is not None


def _reads_flag(line):
    return _FLAG in line and re.search(r"_load|_atomic.* (glc|sc0|th:TH_ATOMIC_RETURN)", line) is not None


def with_comments(text, scope):
    return "\n".join(
        line
        + f" ; wavefence: release {scope}" * _writes_flag(line)
        + f" ; wavefence: acquire {scope}" * _reads_flag(line)
        for line in text.split("\n")
    )


def _needed_waits(lines, gpu):
    """The only wait for stores before a flag's write, and the wait between its read and an invalidate."""
    stores = r"vmcnt" if gpu.startswith("gfx9") else r"s_waitcnt_vscnt|s_wait_storecnt"
    for number, line in enumerate(lines):
        if _writes_flag(line):
            last = max(at for at in range(number) if re.search("global_store|_wb", lines[at]))
            waits = [at for at in range(last, number) if re.search(stores, lines[at])]
            yield from waits if len(waits) == 1 else []
        if _reads_flag(line) and any(re.search(r"(buffer|global)_\w*inv", each) for each in lines):
            yield next(at for at in range(number, len(lines)) if re.search("vmcnt|loadcnt", lines[at]))


def removals(text, gpu):
    """Each part that the memory model needs: its kind, what is taken from which line, and what is left."""
    lines = text.split("\n")

    def changed(number, line):
        return "\n".join([*lines[:number], line, *lines[number + 1 :]])

    for number in _needed_waits(lines, gpu):
        yield "wait", lines[number].strip(), changed(number, "")
    for number, line in enumerate(lines):
        is_cache_operation = re.match(r"\s*(buffer|global)_(wb|inv|gl\d_inv)", line) is not None
        if is_cache_operation:
            yield "cache operation", line.strip(), changed(number, "")
        # In an atomic, glc and sc0 ask for the old value.
        bits = r" (sc1|scope:\w+)" if "_atomic" in line else r" (glc|dlc|sc0|sc1|scope:\w+)"
        for bit in re.finditer(bits, line) if is_cache_operation or _FLAG in line else []:
            rest = line[: bit.start()] + line[bit.end() :]
            yield "scope bit", f"{bit[1]} of {line.strip()}", changed(number, rest)


def faults(text):
    report = wavefence.check(text, ignore=["entry-sequence"])  # which LLVM 22 does not emit
    assert not report.unchecked
    return [finding for finding in report.findings if finding.severity != "note"]
