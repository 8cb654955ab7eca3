# mypy: disable-error-code="import-not-found, import-untyped, misc, untyped-decorator, assignment"
"""The summary of a tensor, or of each in a list, in one launch. Triton compiles it for each dtype.

Each program reads a share of one tensor. The last one to finish merges the shares, and writes the
packed row. Sizes and addresses are plain arguments, so no shape leads to another compilation.

Totals are tuples of eleven float64 values: the counts of NaN, -Inf, +Inf, negative, positive and
finite elements, then the five statistics. Until `_merge`, each is a vector with an entry per part.
"""

import triton
import triton.language as tl

WARPS = 4
REGISTERS = 80  # of a thread, so that enough loads are in flight
LANES = tl.constexpr(32 * WARPS)
PER_LANE = tl.constexpr(32)  # elements that a thread holds at once in the quick pass
TILE = tl.constexpr(LANES.value * PER_LANE.value)
MOST_PROGRAMS = tl.constexpr(4096)  # of a launch
SCRATCH_BYTES = 8 * 12 * MOST_PROGRAMS.value  # each program's totals, and a counter

_INF = tl.constexpr(float("inf"))
_LARGEST = tl.constexpr(1.7976931348623157e308)
# Between this and its inverse, float64 values can be squared and summed without scaling.
_HUGE = tl.constexpr(2.0**400)
_RESCALE = tl.constexpr(2.0**600)
# The quick pass squares in float32. Scaled by this, it serves down to the magnitude below.
_QUICK_SCALE = tl.constexpr(2.0**24)
_QUICK_SMALLEST = tl.constexpr(2.0**-60)

_NUMBERS = "address row scratch table count share repeats size0 size1 size2 step0 step1 step2 step3"


@triton.jit(do_not_specialize=_NUMBERS.split())
def summarize(
    address: tl.int64,
    row: tl.int64,
    scratch: tl.int64,  # of this stream alone, with its counters at 0
    table: tl.int64,  # the 256 values of an 8-bit float, as float32
    count: tl.int64,  # of the elements to visit, each of which stands for `repeats`
    share: tl.int64,  # a multiple of TILE
    repeats: tl.int64,
    size0: tl.int64,  # the dimensions, innermost first
    size1: tl.int64,
    size2: tl.int64,
    step0: tl.int64,
    step1: tl.int64,
    step2: tl.int64,
    step3: tl.int64,
    STORED: tl.constexpr,
    FORM: tl.constexpr,  # "real", "bool", "bfloat16", "complex" or "table"
) -> None:
    shape = size0, size1, size2, step0, step1, step2, step3, count
    scratch = scratch.to(tl.pointer_type(tl.float64))
    team = tl.program_id(0), tl.num_programs(0), scratch, row, repeats
    _read_share(address, table, shape, share, team, STORED, FORM)


@triton.jit(do_not_specialize=["orders", "scratch", "table", "share"])
def summarize_list(
    orders: tl.int64,  # one for each program, as `launches.ORDER` packs them
    scratch: tl.int64,
    table: tl.int64,
    share: tl.int64,
    STORED: tl.constexpr,
    FORM: tl.constexpr,
) -> None:
    """For dense tensors."""
    # In one load, since the orders lie across the bus.
    fields = tl.arange(0, 4)
    order = orders.to(tl.pointer_type(tl.int64)) + 4 * tl.program_id(0)
    words = tl.load(order + fields, volatile=True)
    address, row = tl.sum(tl.where(fields == 0, words, 0)), tl.sum(tl.where(fields == 1, words, 0))
    count, both = tl.sum(tl.where(fields == 2, words, 0)), tl.sum(tl.where(fields == 3, words, 0))
    first, programs = both.to(tl.int32), (both >> 32).to(tl.int32)
    one = tl.full([], 1, tl.int64)
    shape = count, one, one, one, one, one, one, count
    scratch = scratch.to(tl.pointer_type(tl.float64)) + first
    team = tl.program_id(0) - first, programs, scratch, row, one
    _read_share(address, table, shape, share, team, STORED, FORM)


@triton.jit
def _read_share(
    address: tl.tensor,
    table: tl.tensor,
    shape: tl.tuple,
    share: tl.tensor,
    team: tl.tuple,  # the programs of one tensor: which this is, how many, and where they write
    STORED: tl.constexpr,
    FORM: tl.constexpr,
) -> None:
    size0, step0, count = shape[0], shape[3], shape[7]
    program, programs = team[0], team[1]
    data = address.to(tl.pointer_type(STORED))
    # What is left after the whole tiles has a program of its own, so the others need no mask.
    body = count - count % TILE
    start = tl.minimum(program * share, body)
    stop = tl.where(start == body, count, tl.minimum(start + share, body))

    is_left = start >= 0
    is_narrow: tl.constexpr = STORED.primitive_bitwidth <= 16 or tl.float32 == STORED
    if is_narrow and FORM != "complex" and FORM != "table":  # noqa: SIM102 (at compile time)
        if (size0 == count) & (step0 == 1) & (address % 16 == 0) & (start < body):
            quick = _merge(_quick_pass(data, start, stop, FORM))
            magnitude = tl.maximum(-quick[6], quick[7])
            is_tiny = (magnitude > 0) & (magnitude < _QUICK_SMALLEST)
            # NaN, Inf and overflow all show in these two.
            is_left = is_tiny | ~(quick[9] + quick[10] < _INF)
            if ~is_left:
                _hand_in(quick, team)
    if is_left:
        one = tl.full([], 1, tl.float64)
        totals = _merge(_careful_pass(data, table, start, stop, shape, one, FORM))
        if tl.float64 == STORED:
            unit = _unit(tl.maximum(-totals[6], totals[7]))
            if unit != 1:
                totals = _merge(_careful_pass(data, table, start, stop, shape, unit, FORM))
        _hand_in(totals, team)
    if programs > 1:
        _finish(team)


@triton.jit
def _quick_pass(data: tl.tensor, start: tl.tensor, stop: tl.tensor, FORM: tl.constexpr) -> tl.tuple:
    """For whole tiles of aligned memory, on the guess that every element is finite."""
    width: tl.constexpr = 128 // data.dtype.element_ty.primitive_bitwidth  # of one load
    zero = tl.zeros([LANES], tl.float64)
    negative, positive = tl.zeros([LANES], tl.int32), tl.zeros([LANES], tl.int32)
    low, high = tl.full([LANES], _INF, tl.float32), tl.full([LANES], -_INF, tl.float32)
    pivot, shifted, absolute, squares = zero, zero, zero, zero
    at = start
    while at < stop:  # Triton's interpreter cannot run a `range` with NumPy 2.4.
        x = tl.load(tl.multiple_of(data + at, 16) + tl.arange(0, TILE))
        # This is how the load has dealt them out, so each thread sums only its own.
        x = tl.reshape(_as_float32(x, FORM), [PER_LANE // width, LANES, width])
        negative += _by_lane((x < 0).to(tl.float32)).to(tl.int32)
        positive += _by_lane((x > 0).to(tl.float32)).to(tl.int32)
        low = tl.minimum(low, tl.min(tl.min(x, 2), 0))
        high = tl.maximum(high, tl.max(tl.max(x, 2), 0))
        absolute += _by_lane(tl.abs(x)).to(tl.float64)
        # Centred on its own mean, a thread's handful loses nothing in float32.
        center = _by_lane(x) * (_QUICK_SCALE / PER_LANE)
        apart = x * _QUICK_SCALE - center[None, :, None]
        error = _by_lane(apart).to(tl.float64) * (1 / PER_LANE)
        mean = center.to(tl.float64) + error
        pivot = tl.where(at == start, mean, pivot)
        shifted += mean - pivot
        squares += _by_lane(apart * apart).to(tl.float64) * (1 / PER_LANE) - error * error
        squares += (mean - pivot) * (mean - pivot)
        at += TILE
    tiles = ((stop - start) // TILE).to(tl.float64)
    shifted /= tiles
    return (
        zero,
        zero,
        zero,
        negative.to(tl.float64),
        positive.to(tl.float64),
        zero + tiles * PER_LANE,
        low.to(tl.float64),
        high.to(tl.float64),
        (pivot + shifted) / _QUICK_SCALE,
        absolute / (tiles * PER_LANE),
        (squares / tiles - shifted * shifted) / (_QUICK_SCALE * _QUICK_SCALE),
    )


@triton.jit
def _by_lane(x: tl.tensor) -> tl.tensor:
    return tl.sum(tl.sum(x, 2), 0)


@triton.jit
def _careful_pass(
    data: tl.tensor,
    table: tl.tensor,
    start: tl.tensor,
    stop: tl.tensor,
    shape: tl.tuple,
    unit: tl.tensor,
    FORM: tl.constexpr,
) -> tl.tuple:
    """For any layout and any values. The sums are of the elements times `unit`."""
    none, zero = tl.zeros([LANES], tl.int32), tl.zeros([LANES], tl.float64)
    nan, neg_inf, pos_inf, negative, positive, finite = none, none, none, none, none, none
    low, high = zero + _INF, zero - _INF
    pivot, shifted, absolute, squares = zero, zero, zero, zero
    at = start
    while at < stop:
        index = at + tl.arange(0, 4 * LANES)
        x = _elements(data, table, _places(index, shape), index < stop, FORM)
        is_finite = tl.reshape((index < stop) & (tl.abs(x) < _INF), [4, LANES])
        x = tl.reshape(x, [4, LANES])
        clean = tl.where(is_finite, x, 0)
        low = tl.minimum(low, tl.min(tl.where(is_finite, x, _INF), 0).to(tl.float64))
        high = tl.maximum(high, tl.max(tl.where(is_finite, x, -_INF), 0).to(tl.float64))
        pivot = tl.where((finite == 0) & (high > -_INF), high * unit, pivot)
        nan += _how_many(x != x)
        neg_inf += _how_many(x == -_INF)
        pos_inf += _how_many(x == _INF)
        negative += _how_many(clean < 0)
        positive += _how_many(clean > 0)
        finite += _how_many(is_finite)
        wide = clean.to(tl.float64) * unit
        apart = tl.where(is_finite, wide - pivot[None, :], 0)
        shifted += tl.sum(apart, 0)
        absolute += tl.sum(tl.abs(wide), 0)
        squares += tl.sum(apart * apart, 0)
        at += 4 * LANES
    some = tl.maximum(finite, 1).to(tl.float64)
    shifted /= some
    return (
        nan.to(tl.float64),
        neg_inf.to(tl.float64),
        pos_inf.to(tl.float64),
        negative.to(tl.float64),
        positive.to(tl.float64),
        finite.to(tl.float64),
        low,
        high,
        (pivot + shifted) / unit,
        absolute / some / unit,
        (squares / some - shifted * shifted) / unit / unit,
    )


@triton.jit
def _how_many(holds: tl.tensor) -> tl.tensor:
    return tl.sum(holds.to(tl.int32), 0)


@triton.jit
def _places(index: tl.tensor, shape: tl.tuple) -> tl.tensor:
    """With more than one dimension, there are fewer than 2**31 elements."""
    size0, size1, size2, step0, step1, step2, step3, count = shape
    if size0 == count:
        places = index * step0
    else:
        rest = index.to(tl.uint32)
        places = (rest % size0.to(tl.uint32)).to(tl.int64) * step0
        rest //= size0.to(tl.uint32)
        places += (rest % size1.to(tl.uint32)).to(tl.int64) * step1
        rest //= size1.to(tl.uint32)
        places += (rest % size2.to(tl.uint32)).to(tl.int64) * step2
        places += (rest // size2.to(tl.uint32)).to(tl.int64) * step3
    return places


@triton.jit
def _elements(
    data: tl.tensor, table: tl.tensor, places: tl.tensor, inside: tl.tensor, FORM: tl.constexpr
) -> tl.tensor:
    """As float32 where that holds them exactly, else as float64. Those outside are 0."""
    stored: tl.constexpr = data.dtype.element_ty
    if FORM == "complex":
        real = tl.load(data + 2 * places, inside, 0).to(tl.float64)
        imag = tl.load(data + 2 * places + 1, inside, 0).to(tl.float64)
        # The formula of the C kernel, so that the least and the greatest have the same bits.
        larger = tl.maximum(tl.abs(real), tl.abs(imag))
        unit = _unit(larger)
        x = tl.sqrt((real * unit) * (real * unit) + (imag * unit) * (imag * unit)) / unit
        x = tl.where((x == _INF) & (larger < _INF), _LARGEST, x)
    elif FORM == "table":
        code = tl.load(data + places, inside, 0).to(tl.int32)
        x = tl.load(table.to(tl.pointer_type(tl.float32)) + code, inside, 0)
    elif stored.primitive_bitwidth <= 16 or stored == tl.float32:
        x = _as_float32(tl.load(data + places, inside, 0), FORM)
    else:
        x = tl.load(data + places, inside, 0).to(tl.float64)
    return x


@triton.jit
def _as_float32(x: tl.tensor, FORM: tl.constexpr) -> tl.tensor:
    if FORM == "bfloat16":
        x = (x.to(tl.uint32) << 16).to(tl.float32, bitcast=True)
    elif FORM == "bool":
        x = x != 0
    return x.to(tl.float32)


@triton.jit
def _unit(magnitude: tl.tensor) -> tl.tensor:
    one = tl.full(magnitude.shape, 1, tl.float64)
    is_tiny = (magnitude > 0) & (magnitude < 1 / _HUGE)
    return tl.where(magnitude > _HUGE, one / _RESCALE, tl.where(is_tiny, one * _RESCALE, one))


@triton.jit
def _merge(parts: tl.tuple) -> tl.tuple:
    """It weighs averages, since sums of float64 values could overflow."""
    nan, neg_inf, pos_inf, negative, positive, finites, lows, highs, means, sizes, variances = parts
    # Joined, several vectors share the barriers of one reduction.
    nan, neg_inf, pos_inf, negative = _four_sums(nan, neg_inf, pos_inf, negative)
    positive, finite = tl.split(tl.sum(tl.join(positive, finites), 0))
    low, high = tl.split(tl.min(tl.join(lows, -highs), 0))
    high = -high
    weights = finites * (1 / tl.maximum(finite, 1))
    mean, size = tl.split(tl.sum(tl.join(weights * means, weights * sizes), 0))
    mean = tl.where(finite > 0, tl.minimum(tl.maximum(mean, low), high), 0)
    gaps = means - mean
    variance = tl.sum(weights * variances + (weights * gaps) * gaps)
    return nan, neg_inf, pos_inf, negative, positive, finite, low, high, mean, size, variance


@triton.jit
def _four_sums(a: tl.tensor, b: tl.tensor, c: tl.tensor, d: tl.tensor) -> tl.tuple:
    left, right = tl.split(tl.sum(tl.join(tl.join(a, b), tl.join(c, d)), 0))
    a, b = tl.split(left)
    c, d = tl.split(right)
    return a, b, c, d


@triton.jit
def _hand_in(totals: tl.tuple, team: tl.tuple) -> None:
    program, programs, scratch, row, repeats = team
    if programs == 1:
        _write_row(totals, row, repeats)
    else:
        for field in tl.static_range(11):
            tl.store(scratch + field * MOST_PROGRAMS + program, totals[field])


@triton.jit
def _finish(team: tl.tuple) -> None:
    _, programs, scratch, row, repeats = team
    counter = (scratch + 11 * MOST_PROGRAMS).to(tl.pointer_type(tl.int32))
    tl.debug_barrier()  # The atomic publishes only the stores that came before it.
    if tl.atomic_add(counter, 1, sem="acq_rel") == programs - 1:
        tl.store(counter, 0)
        parts, first = _shares(scratch, 0, programs), tl.full([], LANES, tl.int32)
        while first < programs:
            parts = _join(parts, _shares(scratch, first, programs))
            first += LANES
        _write_row(_merge(parts), row, repeats)


@triton.jit
def _shares(scratch: tl.tensor, first: tl.tensor, count: tl.tensor) -> tl.tuple:
    """The totals of a program for each lane."""
    programs = first + tl.arange(0, LANES)
    exists, parts = programs < count, ()
    for field in tl.static_range(11):
        places = scratch + field * MOST_PROGRAMS + programs
        neutral = _INF if field == 6 else -_INF if field == 7 else 0.0
        parts += (tl.load(places, exists, neutral, cache_modifier=".cg"),)
    return parts


@triton.jit
def _join(a: tl.tuple, b: tl.tuple) -> tl.tuple:
    """As `_merge` does, but lane by lane."""
    finite, low, high = a[5] + b[5], tl.minimum(a[6], b[6]), tl.maximum(a[7], b[7])
    each = 1 / tl.maximum(finite, 1)
    old, new = a[5] * each, b[5] * each
    mean = tl.where(finite > 0, tl.minimum(tl.maximum(old * a[8] + new * b[8], low), high), 0)
    gap = a[8] - b[8]
    return (
        a[0] + b[0],
        a[1] + b[1],
        a[2] + b[2],
        a[3] + b[3],
        a[4] + b[4],
        finite,
        low,
        high,
        mean,
        old * a[9] + new * b[9],
        old * a[10] + new * b[10] + (old * gap) * (new * gap),
    )


@triton.jit
def _write_row(totals: tl.tuple, row: tl.tensor, repeats: tl.tensor) -> None:
    """In one store, since the row lies across the bus."""
    nan, neg_inf, pos_inf, negative, positive, finite, low, high, mean, size, variance = totals
    counts = nan, neg_inf, pos_inf, negative, finite - negative - positive, positive
    size = tl.minimum(size, tl.maximum(-low, high))
    variance = tl.where(low == high, 0, tl.maximum(variance, 0))
    moments = low, high, mean, size, variance
    fields = tl.arange(0, 16)
    bits = tl.zeros([16], tl.int64)
    for field in tl.static_range(6):
        bits = tl.where(fields == field, counts[field].to(tl.int64) * repeats, bits)
    for field in tl.static_range(5):
        # Without the sign of a zero, the order of the elements does not show.
        number = tl.where(moments[field] == 0, 0, moments[field].to(tl.int64, bitcast=True))
        bits = tl.where(fields == 6 + field, tl.where(finite > 0, number, 0x7FF8 << 48), bits)
    tl.store(row.to(tl.pointer_type(tl.int64)) + fields, bits, fields < 11)
