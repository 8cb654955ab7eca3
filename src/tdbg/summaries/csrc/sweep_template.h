/* Passes over a block. */

/* Gives the block's last, partial group filled up with NaN, and returns how many were added. */
INLINE int TYPED(pad_last_group)(const Block *block, char group[2 * PAIR_BYTES]) {
    int rest = (unsigned)block->length % (4 * LANES);
    if (rest == 0) return 0;
    memset(group, 0xff, 2 * PAIR_BYTES);
    memcpy(group, block->data + (block->length - rest) * ITEMSIZE, rest * ITEMSIZE);
    return 4 * LANES - rest;
}

#define FOR_WHOLE_GROUPS(group, block, row)                                       \
    for (const char *group = (block)->data + (row) * (block)->row_stride,         \
                    *end_ = group + ((block)->length & -(4 * LANES)) * ITEMSIZE;  \
         group < end_; group += 2 * PAIR_BYTES)

INLINE Sweep TYPED(sweep_groups)(const Block *block, const Care *care, int kinds) {
    TYPED(Lanes) lanes = {.smallest = TYPED(splat)(INFINITY)};
    TYPED(Sums) sums = {0};
    if (kinds & SHIFTED) lanes.shift = TYPED(splat)((Real)(care->shift * care->scale));
    if (kinds & SCALED) {
        lanes.scale = TYPED(splat)((Real)care->scale);
        lanes.negligible = TYPED(splat)((Real)(NEGLIGIBLE / care->scale));
    }
    ptrdiff_t ahead_step = 4 * LANES * block->ahead_itemsize;
    for (int row = 0; row < block->rows; row++) {
        const char *ahead = block->ahead + row * block->row_stride;
        FOR_WHOLE_GROUPS(group, block, row) {
            for (int at = 0; at < 2 * PAIR_BYTES; at += CACHE_LINE) __builtin_prefetch(ahead + at);
            ahead += ahead_step;
            TYPED(add_group)(&lanes, group, kinds);
        }
        if (block->length == BLOCK_ELEMENTS) TYPED(set_aside)(&lanes, &sums);
    }
    TYPED(set_aside)(&lanes, &sums);
    return TYPED(fold_lanes)(&lanes, &sums, block->rows * block->length, kinds);
}

/* Separate functions, so that each loop gets the registers to itself. */
#define DEFINE_SWEEP(kinds)                                                   \
    static Sweep TYPED(sweep_##kinds)(const Block *block, const Care *care) { \
        return TYPED(sweep_groups)(block, care, kinds);                       \
    }
DEFINE_SWEEP(0)
DEFINE_SWEEP(1)
DEFINE_SWEEP(2)
DEFINE_SWEEP(3)
DEFINE_SWEEP(4)
DEFINE_SWEEP(5)
DEFINE_SWEEP(6)
DEFINE_SWEEP(7)
DEFINE_SWEEP(8)
DEFINE_SWEEP(10)

INLINE Sweep TYPED(sweep)(const Block *block, const Care *care) {
    static Sweep (*const sweeps[])(const Block *, const Care *) = {
        TYPED(sweep_0), TYPED(sweep_1), TYPED(sweep_2), TYPED(sweep_3),
        TYPED(sweep_4), TYPED(sweep_5), TYPED(sweep_6), TYPED(sweep_7),
        [NO_ZEROS] = TYPED(sweep_8), [NO_ZEROS | SHIFTED] = TYPED(sweep_10),
    };
    int kinds = MASKED * care->masked | SHIFTED * (care->shift != 0) | SCALED * (care->scale != 1);
    char last[2 * PAIR_BYTES];
    int padding = TYPED(pad_last_group)(block, last);
    if (padding == 0 && !care->zeros && !(kinds & (MASKED | SCALED))) kinds |= NO_ZEROS;
    if (padding == 0) return sweeps[kinds](block, care);

    Sweep sweep = {0};
    if (block->length > 4 * LANES) sweep = sweeps[kinds](block, care);
    Block padded = {last, 1, 4 * LANES, 0, last, ITEMSIZE};
    Sweep rest = sweeps[kinds | MASKED](&padded, care);
    rest.nonfinite -= padding;
    return join_sweeps(sweep, rest);
}

INLINE void TYPED(keep_smallest)(Reals smallest[4], const char *data) {
    Reals group[4];
    TYPED(load_group)(data, group);
    for (int i = 0; i < 4; i++) smallest[i] = OP(lesser)(TYPED(absolute)(group[i]), smallest[i]);
}

/* The sweep finds the extremes away from zero. This finds the other in a block of one sign. */
static double TYPED(smallest_magnitude)(const Block *block) {
    char last[2 * PAIR_BYTES];
    int padding = TYPED(pad_last_group)(block, last);
    Reals smallest[4];
    for (int i = 0; i < 4; i++) smallest[i] = TYPED(splat)(INFINITY);
    for (int row = 0; row < block->rows; row++) {
        FOR_WHOLE_GROUPS(group, block, row) TYPED(keep_smallest)(smallest, group);
    }
    if (padding) TYPED(keep_smallest)(smallest, last);
    Reals all = OP(lesser)(OP(lesser)(smallest[0], smallest[1]),
                           OP(lesser)(smallest[2], smallest[3]));
    return TYPED(fold)(all, OP(lesser));
}

INLINE Tally TYPED(tally_pos_inf)(Tally tally, const char *data) {
    Reals x[4], inf = TYPED(splat)(INFINITY);
    TYPED(load_group)(data, x);
    return tally_set(tally, FLAG_SET(x[0] == inf, x[1] == inf), FLAG_SET(x[2] == inf, x[3] == inf));
}

/* Masks are made of -Inf, so the sweep spends no time on telling +Inf from NaN. */
static int TYPED(count_pos_inf)(const Block *block) {
    char last[2 * PAIR_BYTES];
    Tally tally = {0};
    if (TYPED(pad_last_group)(block, last)) tally = TYPED(tally_pos_inf)(tally, last);
    for (int row = 0; row < block->rows; row++) {
        FOR_WHOLE_GROUPS(group, block, row) tally = TYPED(tally_pos_inf)(tally, group);
    }
    return TYPED(count)(tally);
}
