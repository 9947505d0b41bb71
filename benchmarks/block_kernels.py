"""Triton kernels as people write them, with masks and sizes that are known only at run time."""

import triton
import triton.language as tl


@triton.jit
def matmul(a, b, out, height, width, depth, ROWS: tl.constexpr, COLUMNS: tl.constexpr, STEP: tl.constexpr):
    rows = (tl.program_id(0) * ROWS + tl.arange(0, ROWS))[:, None]
    columns = (tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS))[None, :]
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for start in range(0, depth, STEP):
        inner = start + tl.arange(0, STEP)
        across, down = inner[None, :], inner[:, None]
        left = tl.load(a + rows * depth + across, (rows < height) & (across < depth), 0.0)
        right = tl.load(b + down * width + columns, (down < depth) & (columns < width), 0.0)
        total = tl.dot(left, right, total)
    tl.store(out + rows * width + columns, total.to(tl.float16), (rows < height) & (columns < width))


@triton.jit
def linear(a, b, out, height, width, depth, ROWS: tl.constexpr, COLUMNS: tl.constexpr, STEP: tl.constexpr):
    """A matmul with `b` transposed. Rows wrap, because gfx942 gets no ping-pong with masked loads."""
    rows = (tl.program_id(0) * ROWS + tl.arange(0, ROWS))[:, None]
    columns = (tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS))[None, :]
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for start in range(0, depth, STEP):
        inner = start + tl.arange(0, STEP)
        across, down = inner[None, :], inner[:, None]
        left = tl.load(a + rows % height * depth + across)
        right = tl.load(b + columns % width * depth + down)
        total = tl.dot(left, right, total)
    tl.store(out + rows * width + columns, total.to(tl.float16), (rows < height) & (columns < width))


@triton.jit
def attention(q, k, v, out, length, ROWS: tl.constexpr, STEP: tl.constexpr, CAUSAL: tl.constexpr):
    head = tl.program_id(1) * length * 64 + tl.arange(0, 64)[None, :]
    rows = (tl.program_id(0) * ROWS + tl.arange(0, ROWS))[:, None]
    queries = tl.load(q + rows * 64 + head, rows < length, 0.0)
    peak = tl.full((ROWS,), float("-inf"), tl.float32)
    weight = tl.zeros((ROWS,), tl.float32)
    total = tl.zeros((ROWS, 64), tl.float32)
    end = tl.minimum(length, (tl.program_id(0) + 1) * ROWS) if CAUSAL else length
    for start in range(0, end, STEP):
        keys = start + tl.arange(0, STEP)
        block, present = keys[:, None] * 64 + head, keys[:, None] < length
        scores = tl.dot(queries, tl.trans(tl.load(k + block, present, 0.0)))
        visible = keys[None, :] <= rows if CAUSAL else keys[None, :] < length
        scores = tl.where(visible, scores, float("-inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        shares, decay = tl.exp2(scores - new_peak[:, None]), tl.exp2(peak - new_peak)
        total = tl.dot(shares.to(tl.float16), tl.load(v + block, present, 0.0), total * decay[:, None])
        weight, peak = weight * decay + tl.sum(shares, 1), new_peak
    tl.store(out + rows * 64 + head, (total / weight[:, None]).to(tl.float16), rows < length)


@triton.jit
def softmax(a, out, height, width, COLUMNS: tl.constexpr):
    columns = tl.arange(0, COLUMNS)
    for row in range(tl.program_id(0), height, tl.num_programs(0)):
        values = tl.load(a + row * width + columns, columns < width, float("-inf")).to(tl.float32)
        shares = tl.exp(values - tl.max(values, 0))
        tl.store(out + row * width + columns, shares / tl.sum(shares, 0), columns < width)


@triton.jit
def layernorm(a, scale, bias, out, width, STEP: tl.constexpr):
    row = tl.program_id(0) * width
    sums = tl.zeros((STEP,), tl.float32)
    for start in range(0, width, STEP):
        columns = start + tl.arange(0, STEP)
        sums += tl.load(a + row + columns, columns < width, 0.0)
    mean = tl.sum(sums, 0) / width
    squares = tl.zeros((STEP,), tl.float32)
    for start in range(0, width, STEP):
        columns = start + tl.arange(0, STEP)
        centred = tl.where(columns < width, tl.load(a + row + columns, columns < width) - mean, 0.0)
        squares += centred * centred
    factor = tl.rsqrt(tl.sum(squares, 0) / width + 1e-5)
    for start in range(0, width, STEP):
        columns = start + tl.arange(0, STEP)
        present = columns < width
        normal = (tl.load(a + row + columns, present) - mean) * factor
        result = normal * tl.load(scale + columns, present) + tl.load(bias + columns, present)
        tl.store(out + row + columns, result, present)


@triton.jit
def scan(a, out, width, STEP: tl.constexpr):
    row = tl.program_id(0) * width
    carry = 0.0
    for start in range(0, width, STEP):
        columns = start + tl.arange(0, STEP)
        values = tl.load(a + row + columns, columns < width, 0.0).to(tl.float32)
        tl.store(out + row + columns, carry + tl.cumsum(values, 0), columns < width)
        carry += tl.sum(values, 0)


@triton.jit
def transpose(a, out, height, width, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    rows = (tl.program_id(0) * ROWS + tl.arange(0, ROWS))[:, None]
    columns = (tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS))[None, :]
    present = (rows < height) & (columns < width)
    tl.store(out + columns * height + rows, tl.load(a + rows * width + columns, present), present)


@triton.jit
def histogram(samples, counts, length, STEP: tl.constexpr, BINS: tl.constexpr):
    total = tl.zeros((BINS,), tl.int32)
    for start in range(tl.program_id(0) * STEP, length, tl.num_programs(0) * STEP):
        places = start + tl.arange(0, STEP)
        total += tl.histogram(tl.load(samples + places, places < length, 0), BINS, places < length)
    tl.atomic_add(counts + tl.arange(0, BINS), total)
