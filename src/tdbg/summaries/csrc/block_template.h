/* Finds the care that a block needs, and adds it to the totals. */

INLINE bool TYPED(is_safe)(double magnitude) {
    return magnitude >= SAFE_MIN && magnitude <= SAFE_MAX;
}

INLINE double TYPED(scale_for)(double magnitude) {
    if (TYPED(is_safe)(magnitude)) return 1;
    return ldexp(1, (int)clamp(-ilogb(magnitude), -MAX_SCALE_EXPONENT, MAX_SCALE_EXPONENT));
}

/* Tiny values tend to fill a whole tensor, and one unscaled sweep of them is already slow. */
INLINE void TYPED(guess_scale)(Care *care, const Block *block) {
    if (block->length < 2 * LANES) return;
    Reals pair[2];
    TYPED(load_pair)(block->data, pair);
    double first = fabs(pair[0][0]);
    if (first > 0 && first < SAFE_MIN * 0x1p-16) care->scale = TYPED(scale_for)(first);
}

INLINE double TYPED(smallest_of)(const Sweep *sweep, const Block *block) {
    return isnan(sweep->smallest) ? TYPED(smallest_magnitude)(block) : sweep->smallest;
}

INLINE void TYPED(complete_range)(Sweep *sweep, const Block *block, int finite) {
    if (sweep->negative == 0) {
        sweep->min = sweep->positive == finite ? TYPED(smallest_of)(sweep, block) : 0;
    }
    if (sweep->positive == 0) {
        sweep->max = sweep->negative == finite ? -TYPED(smallest_of)(sweep, block) : 0;
    }
}

/* Gives the moments of a sweep and sets `care` for the next block, or else returns false and sets
 * `care` for another sweep of this one. */
INLINE bool TYPED(find_moments)(const Sweep *sweep, int finite, Care *care, Moments *moments) {
    if (sweep->min == sweep->max) {
        *moments = (Moments){finite, sweep->min, 0, fabs(sweep->min), 0};
        return true;
    }
    double magnitude = -sweep->min > sweep->max ? -sweep->min : sweep->max;
    if (!TYPED(is_safe)(magnitude * care->scale)) {
        care->scale = TYPED(scale_for)(magnitude);
        care->shift = 0;
        return false;
    }
    double share = 1.0 / finite, unit = 1 / care->scale;
    double offset = sweep->sum * share;
    double variance = clamp(sweep->sum_squares * share - offset * offset, 0, INFINITY);
    double mean = care->shift * care->scale + offset;
    /* The subtraction above multiplies the error of the sums by 1 + offset^2 / variance. */
    bool precise = offset * offset <= 16 * variance;
    *moments = (Moments){
        .count = finite,
        .center = care->shift,
        .offset = offset * unit,
        .mean_abs = clamp(sweep->sum_abs * share * unit, 0, magnitude),
        .variance = variance * unit * unit,
    };
    if (isinf(moments->center + moments->offset)) {
        moments->center = clamp(mean * unit, sweep->min, sweep->max);
        moments->offset = 0;
    }
    care->shift = 0;
    if (mean * mean > 8 * variance) care->shift = (Real)clamp(mean * unit, sweep->min, sweep->max);
    if (TYPED(is_safe)(magnitude)) care->scale = 1;
    return precise;
}

static void TYPED(add_block)(Totals *totals, Care *care, const Block *block) {
    if (totals->moments.count == 0) TYPED(guess_scale)(care, block);
    Sweep sweep;
    /* The care settles within six sweeps, unless another thread is writing. */
    for (int tries_left = 8;; tries_left--) {
        sweep = TYPED(sweep)(block, care);
        if (!care->masked &&
            (isnan(sweep.sum_abs) || sweep.min == -INFINITY || sweep.max == INFINITY)) {
            care->masked = true;
            continue;
        }
        if (sweep.smallest < REAL_MIN) {
            care->zeros = true; /* for good, so that rare zeros cost no more sweeps */
            continue;
        }
        int finite = block->rows * block->length - sweep.nonfinite;
        if (finite == 0) break;
        TYPED(complete_range)(&sweep, block, finite);
        Moments moments = {.count = finite};
        if (TYPED(find_moments)(&sweep, finite, care, &moments) || tries_left <= 0) {
            merge_moments(&totals->moments, moments);
            if (sweep.min < totals->min) totals->min = sweep.min;
            if (sweep.max > totals->max) totals->max = sweep.max;
            break;
        }
    }
    care->masked = sweep.nonfinite > 0;

    int others = sweep.nonfinite - sweep.neg_inf;
    int pos_inf = others ? TYPED(count_pos_inf)(block) : 0;
    totals->nan += others - pos_inf;
    totals->neg_inf += sweep.neg_inf;
    totals->pos_inf += pos_inf;
    totals->negative += sweep.negative;
    totals->positive += sweep.positive;
}
