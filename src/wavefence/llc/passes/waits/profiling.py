"""`amdgpu-expand-waitcnt-profiling`: a wait for each operation, so that PC samples tell them apart."""

from wavefence.checkers.waits.instructions import Form, no_wait
from wavefence.checkers.waits.scoreboard import Scoreboard
from wavefence.ir.instruction import Instruction
from wavefence.isa.wait_fields import NO_WAIT


def _steps(form: Form, counter: int, count: int, board: Scoreboard) -> list[Instruction]:
    in_flight = min(board.queues.length(counter), board.model.limits[counter] - 1)
    steps: list[Instruction] = []
    for step in range(max(in_flight - 1, count), count - 1, -1):
        wait = no_wait()
        wait[counter] = step
        steps.append(board.model.forms.build(form, wait))
    return steps


def stepwise(wait: list[int], board: Scoreboard) -> list[Instruction]:
    instructions: list[Instruction] = []
    for form in board.model.forms.usual:
        # LLVM 22 leaves out the waits of expert mode here.
        if form.is_pair or not form.is_wanted(wait) or (form.is_depctr and board.model.as_llvm22):
            continue
        waited = [counter for counter in form.counters if wait[counter] != NO_WAIT]
        if form.is_depctr or any(board.is_unordered(counter) for counter in waited):
            instructions.append(board.model.forms.build(form, wait))
        else:
            for counter in waited:
                instructions += _steps(form, counter, wait[counter], board)
    return instructions
