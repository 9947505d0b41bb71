"""A program that answers requests to libLLVM's C disassembler, in a process that may crash.

It takes the library's path, and imports nothing of wavefence. A request is one line: the GPU, its
features, whether to flush each answer, and the encodings in hexadecimal. Each encoding gets a line
back, which is empty unless all its bytes make one instruction.
"""

import contextlib
import ctypes
import os
import sys
import threading
import time

_TEXT_SIZE = 1024
_POLL_SECONDS = 0.5


def _load(path: str) -> ctypes.CDLL:
    library = ctypes.CDLL(path)
    for part in ("TargetInfo", "TargetMC", "Disassembler"):
        getattr(library, f"LLVMInitializeAMDGPU{part}")()
    pointer, text, number, size = ctypes.c_void_p, ctypes.c_char_p, ctypes.c_uint64, ctypes.c_size_t
    library.LLVMCreateDisasmCPUFeatures.argtypes = [text, text, text, pointer, ctypes.c_int, pointer, pointer]
    library.LLVMCreateDisasmCPUFeatures.restype = pointer
    library.LLVMDisasmInstruction.argtypes = [pointer, text, number, number, text, size]
    library.LLVMDisasmInstruction.restype = size
    return library


def _serve(library: ctypes.CDLL) -> None:
    contexts: dict[tuple[bytes, bytes], int] = {}
    text = ctypes.create_string_buffer(_TEXT_SIZE)
    disassemble = library.LLVMDisasmInstruction
    output = sys.stdout.buffer
    for request in sys.stdin.buffer:
        gpu, features, flushes, encodings = request.split(b" ", 3)
        if (gpu, features) not in contexts:
            create = library.LLVMCreateDisasmCPUFeatures
            contexts[gpu, features] = create(b"amdgcn-amd-amdhsa", gpu, features, None, 0, None, None)
        context = contexts[gpu, features]
        for encoding in map(bytes.fromhex, encodings.decode().split()):
            is_whole = disassemble(context, encoding, len(encoding), 0, text, _TEXT_SIZE) == len(encoding)
            output.write(text.value.replace(b"\n", b" ") + b"\n" if is_whole else b"\n")
            if flushes == b"1":
                output.flush()
        output.flush()


def _end_with(parent: int) -> None:
    """Exits when the parent dies. Its forks may keep the pipe open, so end of input is not enough."""
    while os.getppid() == parent:
        time.sleep(_POLL_SECONDS)
    os._exit(0)


if __name__ == "__main__":
    threading.Thread(target=_end_with, args=(os.getppid(),), daemon=True).start()
    with contextlib.suppress(ImportError):
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    _serve(_load(sys.argv[1]))
