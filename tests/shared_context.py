"""One context for the test helpers, since each new one starts a disassembler process of its own."""

from wavefence.context import Context

CONTEXT = Context()
