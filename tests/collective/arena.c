#include "arena.h"

#include <stdlib.h>
#include <string.h>

#define GUARD 64
#define UNTOUCHED 0xa5

void stock_open(stock *m, const device *on, void *stream, size_t room)
{
    *m = (stock){.on = on, .stream = stream, .room = room};
    m->arenas[PLAIN].base = on->alloc(room, false);
    for (arena *a = m->arenas; a < m->arenas + PLACES; a++) {
        a->held = on->alloc(room, true);
        a->wanted = malloc(room);
        CHECK(a->wanted);
    }
}

void stock_close(stock *m)
{
    m->on->release(m->arenas[PLAIN].base, false);
    for (arena *a = m->arenas; a < m->arenas + PLACES; a++) {
        m->on->release(a->held, true);
        free(a->wanted);
    }
}

void stock_join(stock *m, weft_team *team)
{
    for (arena *a = m->arenas + FIRST_WINDOW; a < m->arenas + PLACES; a++) {
        bool first = a == m->arenas + FIRST_WINDOW;
        weft_window_options options = {.multicast = first ? WEFT_NEED_PREFERRED : 0};
        CHECK_OK(weft_window_alloc(team, m->room, &options, &a->window));
        CHECK_OK(weft_window_view(a->window, WEFT_SIDE_DEFAULT, &a->view));
        a->base = weft_window_pointer(a->window, weft_team_rank(team));
    }
}

buffer take(stock *m, place in, size_t bytes, size_t skew, const char *name, const char *context)
{
    arena *a = &m->arenas[in];
    size_t start = a->used + GUARD + skew, end = ((start + bytes + GUARD - 1) / GUARD + 1) * GUARD;
    CHECK(end <= m->room && m->count < COUNT(m->buffers));
    memset(a->held + a->used, UNTOUCHED, end - a->used);
    memset(a->wanted + a->used, UNTOUCHED, end - a->used);
    a->used = end;
    buffer b = {a->base + start, a->held + start, a->wanted + start, bytes, in, name, context};
    return m->buffers[m->count++] = b;
}

void keep(buffer b)
{
    if (b.bytes)
        memcpy(b.wanted, b.held, b.bytes);
}

void keep_all(stock *m)
{
    for (size_t i = 0; i < m->count; i++)
        keep(m->buffers[i]);
}

static void transfer(stock *m, bool up)
{
    for (arena *a = m->arenas; a < m->arenas + PLACES; a++)
        if (a->used)
            m->on->copy(m->stream, up ? a->base : a->held, up ? a->held : a->base, a->used);
    if (m->stream)
        m->on->finish(m->stream);
}

void upload(stock *m)
{
    transfer(m, true);
}

void download(stock *m)
{
    transfer(m, false);
}

static void explain(const stock *m, place in, int rank)
{
    const arena *a = &m->arenas[in];
    const buffer *near = m->buffers;
    size_t at = 0, wrong = 0;
    while (a->held[at] == a->wanted[at])
        at++;
    for (size_t i = at; i < a->used; i++)
        wrong += a->held[i] != a->wanted[i];
    for (const buffer *b = m->buffers; b < m->buffers + m->count; b++)
        if (b->in == in && (near->in != in || b->held <= a->held + at + GUARD))
            near = b;
    test_fail(__FILE__, __LINE__,
              "rank %d: byte %td of %zu of `%s` (place %d, offset %td) is %#x, not %#x, and %zu "
              "are wrong: %s",
              rank, a->held + at - near->held, near->bytes, near->name, in, near->held - a->held,
              a->held[at], a->wanted[at], wrong, near->context);
}

void compare(stock *m, int rank)
{
    for (place in = PLAIN; in < PLACES; in++)
        if (memcmp(m->arenas[in].held, m->arenas[in].wanted, m->arenas[in].used) != 0)
            explain(m, in, rank);
    take_back(m);
}

void take_back(stock *m)
{
    m->count = 0;
    for (arena *a = m->arenas; a < m->arenas + PLACES; a++)
        a->used = 0;
}
