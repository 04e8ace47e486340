/* The heat equation on a square plate, cut into strips of rows: one strip for each block of each
 * rank. One kernel runs every step, and strips swap their edge rows by put and signal. */
#ifndef HEAT_KERNEL_H
#define HEAT_KERNEL_H

#include <weft/kernel.h>

#define AMBIENT 0.125F

typedef struct plate {
    weft_channel ch;
    weft_view strips;  /* for each block, two buffers of its rows between two halos */
    weft_view picture; /* the whole plate: each strip ends up there, on each keeper */
    weft_view start;   /* an earlier picture, if the solver `resumes` from one */
    bool resumes;
    int first_keeper, last_keeper;
    uint32_t grid;
    uint32_t steps;
    uint32_t most_rows; /* of any strip */
} plate;

/* A block's two signals: its upper halo has come, and its lower. */
enum {
    UPPER,
    LOWER,
    SIGNALS_A_BLOCK
};

WEFT_FN uint32_t first_row(plate p, uint32_t strip)
{
    return (uint32_t)((uint64_t)p.grid * strip / ((uint64_t)weft_size(p.ch) * weft_block_count()));
}

/* Row 0 is the upper halo. */
WEFT_FN weft_ref row_at(plate p, uint32_t strip, uint32_t buffer, uint32_t row)
{
    uint64_t buffers = (uint64_t)(strip % weft_block_count()) * 2 + buffer;
    return weft_at(p.strips, (buffers * (p.most_rows + 2) + row) * p.grid * sizeof(float));
}

WEFT_FN float *cells_of(plate p, uint32_t strip, uint32_t buffer)
{
    return (float *)((char *)weft_pointer(p.strips, weft_rank(p.ch)) +
                     row_at(p, strip, buffer, 0).offset);
}

/* Hot threads, woven over and under each other. */
WEFT_FN float start_heat(uint32_t grid, uint32_t x, uint32_t y)
{
    if (y >= grid || x == 0 || x == grid - 1)
        return AMBIENT;
    uint32_t u = x * 16 / grid, v = y * 16 / grid;
    bool warp = u % 4 == 1 || u % 4 == 2, weft = v % 4 == 1 || v % 4 == 2;
    if (warp && weft)
        return (u / 4 + v / 4) % 2 ? 1.0F : 0.5F;
    return weft ? 1.0F : warp ? 0.5F : AMBIENT;
}

WEFT_FN float heat_at(plate p, uint32_t x, uint32_t y)
{
    if (!p.resumes || y >= p.grid)
        return start_heat(p.grid, x, y);
    return ((const float *)weft_pointer(p.start, weft_rank(p.ch)))[(size_t)y * p.grid + x];
}

WEFT_FN void relax(weft_group g, float *next, const float *now, uint32_t grid, uint32_t rows)
{
    for (size_t row = grid; row <= (size_t)rows * grid; row += grid)
        for (size_t i = row + 1 + weft_group_rank(g); i < row + grid - 1; i += weft_group_size(g))
            next[i] = (now[i] + now[i - grid] + now[i + grid] + now[i - 1] + now[i + 1]) * 0.2F;
}

/* A neighbour can be at most one step ahead, so it never writes the buffer that we read. */
WEFT_FN weft_status swap_halos(weft_group g, plate p, uint32_t strip, uint32_t rows,
                               uint32_t buffer)
{
    uint32_t blocks = weft_block_count(), up = strip - 1, down = strip + 1;
    uint32_t mine = weft_block_index() * SIGNALS_A_BLOCK;
    bool has_up = strip > 0, has_down = down < (uint32_t)weft_size(p.ch) * blocks;
    uint64_t bytes = p.grid * sizeof(float);
    weft_status status = WEFT_OK;
    if (has_up)
        status = weft_put(g, p.ch, (int)(up / blocks),
                          row_at(p, up, buffer, first_row(p, strip) - first_row(p, up) + 1),
                          row_at(p, strip, buffer, 1), bytes,
                          weft_signal_add(up % blocks * SIGNALS_A_BLOCK + LOWER, 1));
    if (has_down && !status)
        status = weft_put(g, p.ch, (int)(down / blocks), row_at(p, down, buffer, 0),
                          row_at(p, strip, buffer, rows), bytes,
                          weft_signal_add(down % blocks * SIGNALS_A_BLOCK + UPPER, 1));
    if (has_up && !status)
        status = weft_wait_more(g, p.ch, (int)(up / blocks), mine + UPPER, 1);
    if (has_down && !status)
        status = weft_wait_more(g, p.ch, (int)(down / blocks), mine + LOWER, 1);
    return status ? status : weft_flush(g, p.ch);
}

/* A failure returns at once, and the host reads it with weft_team_status. */
WEFT_FN void solve(plate p)
{
    weft_group g = weft_block();
    uint32_t strip = (uint32_t)weft_rank(p.ch) * weft_block_count() + weft_block_index();
    uint32_t first = first_row(p, strip), rows = first_row(p, strip + 1) - first;
    float *even = cells_of(p, strip, 0), *odd = cells_of(p, strip, 1);
    /* A neighbour may already be writing the odd buffer's halo, so that is left alone. */
    for (size_t i = weft_group_rank(g); i < (size_t)(rows + 2) * p.grid; i += weft_group_size(g)) {
        uint32_t row = (uint32_t)(i / p.grid), y = first + row - 1;
        even[i] = heat_at(p, (uint32_t)(i % p.grid), y);
        if ((row > 0 && row <= rows) || y >= p.grid)
            odd[i] = even[i];
    }
    weft_group_sync(g);

    for (uint32_t step = 1; step <= p.steps; step++) {
        relax(g, step % 2 ? odd : even, step % 2 ? even : odd, p.grid, rows);
        if (swap_halos(g, p, strip, rows, step % 2))
            return;
    }

    uint64_t row_bytes = p.grid * sizeof(float);
    for (int keeper = p.first_keeper; keeper <= p.last_keeper; keeper++)
        if (weft_put(g, p.ch, keeper, weft_at(p.picture, first * row_bytes),
                     row_at(p, strip, p.steps % 2, 1), rows * row_bytes, weft_no_signal()))
            return;
    weft_barrier(g, p.ch, weft_block_index());
}

#endif
