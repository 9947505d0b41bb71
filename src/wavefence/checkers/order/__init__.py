"""LLVM's AMDGPU memory model, and the `order-*` rules, which judge hand-overs in assembly by it.

`tables`, `model`, `access` and `sequences` say what each atomic needs; the legalizer emits that. The other
modules read the same tables backwards, from the bits and cache operations to the scope that they serve.

The model. A publisher stores data, and then writes a flag. A consumer polls the flag, or draws a ticket
from a counter, and then loads data. At the hand-over's scope, on every path:

- each store is complete before the flag, and was written through or has been written back (`release`);
- if one wave writes the flag for its group, the other waves' stores are complete before a barrier;
- the flag is written and read at that scope, so that a poll cannot stay in a cache (`check`);
- each load after the flag was read bypasses the caches, or follows an invalidate (`acquire`).

Assembly says neither what is a flag nor at which scope. `polls` and `handovers` infer both, which gives
warnings. A comment can state them (`intent`), which gives errors.

The limits. Each function is judged alone, and a callee is taken to release and to acquire. Addresses are
known only by the arguments that they come from, so data is whatever is stored before the flag or loaded
after it. Scalar accesses can be flags, but are not data. Loads before a flag need not be complete. All
memory is taken to be cached. A flag that looks like any other store needs a comment.
"""
