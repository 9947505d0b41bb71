"""The worker process: it reads pickled calls from its parent, and writes back their results."""

import gc
import itertools
import os
import pickle
import struct
import sys
from typing import Final

from wavefence.api.session import current_session
from wavefence.errors import WavefenceError, describe_crash
from wavefence.llvm import signals
from wavefence.lsp import queries

LENGTH: Final = struct.Struct("<Q")  # goes before each result
_JOBS_PER_COLLECTION: Final = 32


def serve() -> None:
    results = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # so that nothing printed can pass for a result
    signals.own_process()
    gc.disable()  # it runs between jobs, when nobody waits for it
    for count in itertools.count(1):
        function, arguments = pickle.load(sys.stdin.buffer)
        if function.__module__ != queries.__name__:
            queries.forget()
        try:
            result = function(*arguments)
        except WavefenceError as error:
            result = WavefenceError(str(error))
        except Exception as error:
            result = WavefenceError(describe_crash(error))
        pickled = pickle.dumps(result)
        results.write(LENGTH.pack(len(pickled)) + pickled)
        results.flush()
        gc.collect(0 if count % _JOBS_PER_COLLECTION else 2)


if __name__ == "__main__":
    try:
        serve()
    except (EOFError, BrokenPipeError, pickle.UnpicklingError, KeyboardInterrupt):  # the server has ended
        current_session().end()
        os._exit(0)
