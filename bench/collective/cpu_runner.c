#include "../bench.h"
#include "runner.h"

#include <stdlib.h>
#include <string.h>

static bool open_cpu(weft_when *when)
{
    *when = weft_now();
    return true;
}

static void close_cpu(weft_when when)
{
    (void)when;
}

static void *allocate(size_t bytes)
{
    void *memory;
    if (posix_memalign(&memory, 4096, bytes) == 0)
        return memory;
    say("cannot allocate %s", size_to_text(bytes).text);
    return NULL;
}

static bool copy(weft_when when, void *to, const void *from, size_t bytes)
{
    (void)when;
    memcpy(to, from, bytes);
    return true;
}

static bool perform(weft_when when, chore work)
{
    (void)when;
    if (work.kind == STAMP) {
        uint64_t *words = work.at;
        words[0] += (uint64_t)(seconds_now() * 1e9);
        words[1]++;
        return true;
    }
    uint64_t wrong = 0;
    for (uint64_t i = 0; i < work.count; i++)
        wrong += chore_step(&work, i);
    *work.wrong += wrong;
    return true;
}

static bool normalize(weft_when when, const weft_norm *norm)
{
    (void)when;
    weft_type type = norm->type;
    uint32_t bytes = (uint32_t)weft_type_size(type);
    for (uint64_t first = 0; first < norm->rows * norm->hidden; first += norm->hidden) {
        double squares = 0;
        for (uint64_t i = first; i < first + norm->hidden; i++) {
            uint64_t z = encode(decode(bits_at(norm->from, i, bytes), type) +
                                    decode(bits_at(norm->residual, i, bytes), type),
                                type);
            set_bits(norm->new_residual, i, bytes, z);
            squares += decode(z, type) * decode(z, type);
        }
        double scale = 1 / sqrt(squares / norm->hidden + norm->epsilon);
        for (uint64_t i = first; i < first + norm->hidden; i++) {
            double z = decode(bits_at(norm->new_residual, i, bytes), type);
            double weight = decode(bits_at(norm->weight, i - first, bytes), type);
            set_bits(norm->to, i, bytes, encode(z * scale * weight, type));
        }
    }
    return true;
}

static bool finish(weft_when when)
{
    (void)when;
    return true;
}

const runner cpu_runner = {.open = open_cpu,
                           .close = close_cpu,
                           .allocate = allocate,
                           .release = free,
                           .copy = copy,
                           .perform = perform,
                           .normalize = normalize,
                           .finish = finish};
