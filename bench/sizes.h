/* Sizes in bytes, and lists of them, as text. */
#ifndef BENCH_SIZES_H
#define BENCH_SIZES_H

#include <stddef.h>
#include <stdint.h>

#define MOST_SIZES 128

typedef struct sizes {
    uint64_t bytes[MOST_SIZES];
    size_t count;
} sizes;

typedef struct size_text {
    char text[32];
} size_text;

/* Moves past a size. Gives 0 if there is none, or it is over 16 TiB. */
uint64_t take_size(const char **text);
/* As --bytes takes them. Exits on a mistake. */
sizes sizes_from_text(const char *text);
/* Such as "8 B" or "40 GiB". */
size_text size_to_text(uint64_t bytes);

#endif
