"""Gluon kernels that fill a ring of LDS buffers by DMA (gfx950) or by tensor loads (gfx1250).

Gluon leaves the barriers to the compiler, as Triton does.
"""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.amd import cdna4, cdna5


@gluon.jit
def _copy_tile(tile, base, first_row, first_column, height, width, BY_BUFFER: gl.constexpr):
    ACROSS: gl.constexpr = tile.shape[1] // 8
    layout: gl.constexpr = gl.BlockedLayout([1, 8], [64 // ACROSS, ACROSS], [gl.num_warps(), 1], [1, 0])
    rows = (first_row + gl.arange(0, tile.shape[0], gl.SliceLayout(1, layout)))[:, None]
    columns = (first_column + gl.arange(0, tile.shape[1], gl.SliceLayout(0, layout)))[None, :]
    present = (rows < height) & (columns < width)
    if BY_BUFFER:
        cdna4.async_copy.buffer_load_to_shared(tile, base, rows * width + columns, present)
    else:
        cdna4.async_copy.global_load_to_shared(tile, base + rows * width + columns, present, 0.0)


@gluon.jit
def _store_tile(out, total, row, column, height, width):
    layout: gl.constexpr = total.type.layout
    rows = (row + gl.arange(0, total.shape[0], gl.SliceLayout(1, layout)))[:, None]
    columns = (column + gl.arange(0, total.shape[1], gl.SliceLayout(0, layout)))[None, :]
    gl.store(out + rows * width + columns, total.to(gl.float16), (rows < height) & (columns < width))


@gluon.jit
def dma_matmul(
    a, b, out, height, width, depth, TILE: gl.constexpr, BUFFERS: gl.constexpr, BY_BUFFER: gl.constexpr
):
    mfma: gl.constexpr = gl.amd.AMDMFMALayout(4, [16, 16, 32], True, [gl.num_warps() // 2, 2])
    swizzled: gl.constexpr = gl.SwizzledSharedLayout(8, 2, 8, [1, 0])
    lefts = gl.allocate_shared_memory(gl.float16, [BUFFERS, TILE, 64], swizzled)
    rights = gl.allocate_shared_memory(gl.float16, [BUFFERS, 64, TILE], swizzled)
    row, column = gl.program_id(0) * TILE, gl.program_id(1) * TILE
    for first in gl.static_range(BUFFERS - 1):
        _copy_tile(lefts.index(first), a, row, first * 64, height, depth, BY_BUFFER)
        _copy_tile(rights.index(first), b, first * 64, column, depth, width, BY_BUFFER)
        cdna4.async_copy.commit_group()
    total = gl.zeros([TILE, TILE], gl.float32, mfma)
    for trip in range(gl.cdiv(depth, 64)):
        ahead = trip + BUFFERS - 1
        _copy_tile(lefts.index(ahead % BUFFERS), a, row, ahead * 64, height, depth, BY_BUFFER)
        _copy_tile(rights.index(ahead % BUFFERS), b, ahead * 64, column, depth, width, BY_BUFFER)
        cdna4.async_copy.commit_group()
        cdna4.async_copy.wait_group(BUFFERS - 1)
        left = lefts.index(trip % BUFFERS).load(gl.DotOperandLayout(0, mfma, 8))
        right = rights.index(trip % BUFFERS).load(gl.DotOperandLayout(1, mfma, 8))
        total = cdna4.mfma(left, right, total)
    cdna4.async_copy.wait_group(0)
    _store_tile(out, total, row, column, height, width)


@gluon.jit
def tensor_matmul(a, b, out, height, width, depth, TILE: gl.constexpr, BUFFERS: gl.constexpr):
    wmma: gl.constexpr = gl.amd.AMDWMMALayout(3, True, [[0, 1], [1, 0]], [], [16, 16, 32])
    left_padded: gl.constexpr = gl.PaddedSharedLayout.with_identity_for([[64, 8]], [TILE, 64], [1, 0])
    right_padded: gl.constexpr = gl.PaddedSharedLayout.with_identity_for([[TILE, 16]], [64, TILE], [1, 0])
    left_tensor = cdna5.tdm.make_tensor_descriptor(a, [height, depth], [depth, 1], [TILE, 64], left_padded)
    right_tensor = cdna5.tdm.make_tensor_descriptor(b, [depth, width], [width, 1], [64, TILE], right_padded)
    lefts = gl.allocate_shared_memory(gl.float16, [BUFFERS, TILE, 64], left_padded)
    rights = gl.allocate_shared_memory(gl.float16, [BUFFERS, 64, TILE], right_padded)
    row, column = gl.program_id(0) * TILE, gl.program_id(1) * TILE
    for first in gl.static_range(BUFFERS - 1):
        cdna5.tdm.async_load(left_tensor, [row, first * 64], lefts.index(first))
        cdna5.tdm.async_load(right_tensor, [first * 64, column], rights.index(first))
    total = gl.zeros([TILE, TILE], gl.float32, wmma)
    for trip in range(gl.cdiv(depth, 64)):
        ahead = trip + BUFFERS - 1
        cdna5.tdm.async_load(left_tensor, [row, ahead * 64], lefts.index(ahead % BUFFERS))
        cdna5.tdm.async_load(right_tensor, [ahead * 64, column], rights.index(ahead % BUFFERS))
        cdna5.tdm.async_wait(2 * (BUFFERS - 1))
        left = lefts.index(trip % BUFFERS).load(gl.DotOperandLayout(0, wmma, 8))
        right = rights.index(trip % BUFFERS).load(gl.DotOperandLayout(1, wmma, 8))
        total = cdna5.wmma(left, right, total)
    cdna5.tdm.async_wait(0)
    _store_tile(out, total, row, column, height, width)


@gluon.jit
def tensor_scale(a, out, height, width, TILE: gl.constexpr):
    """Doubles a strip of tiles, which pass through LDS both ways."""
    layout: gl.constexpr = gl.BlockedLayout([1, 8], [8, 4], [gl.num_warps(), 1], [1, 0])
    plain: gl.constexpr = gl.SwizzledSharedLayout(1, 1, 1, [1, 0])
    source = cdna5.tdm.make_tensor_descriptor(a, [height, width], [width, 1], [TILE, TILE], plain)
    result = cdna5.tdm.make_tensor_descriptor(out, [height, width], [width, 1], [TILE, TILE], plain)
    tile = gl.allocate_shared_memory(gl.float16, [TILE, TILE], plain)
    row = gl.program_id(0) * TILE
    for column in range(0, width, TILE):
        cdna5.tdm.async_load(source, [row, column], tile)
        cdna5.tdm.async_wait(0)
        tile.store(tile.load(layout) * 2)
        cdna5.tdm.async_store(result, [row, column], tile)
        cdna5.tdm.async_wait(0)
