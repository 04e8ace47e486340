#include "sizes.h"

#include "../cli/common/values.h"

#include <stdio.h>

#define MOST_BYTES ((uint64_t)16 << 40)

size_text size_to_text(uint64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    size_text size;
    size_t unit = 0;
    for (; bytes && bytes % 1024 == 0 && unit < 4; unit++)
        bytes /= 1024;
    snprintf(size.text, sizeof size.text, "%llu %s", (unsigned long long)bytes, units[unit]);
    return size;
}

uint64_t take_size(const char **text)
{
    uint64_t number = take_number(text);
    return number <= MOST_BYTES ? number : 0;
}

static uint64_t take_after_colon(const char **text, uint64_t otherwise)
{
    if (**text != ':')
        return otherwise;
    ++*text;
    return take_size(text);
}

sizes sizes_from_text(const char *text)
{
    sizes list = {0};
    for (const char *at = text;; at++) {
        uint64_t size = take_size(&at), last = take_after_colon(&at, size);
        uint64_t factor = take_after_colon(&at, 2);
        if (!size || !last || factor < 2 || (*at && *at != ','))
            refuse("--bytes takes sizes from 8 to 16T, such as 4K or 8,1M:40G:4, not `%s`", text);
        if (size % 8 || last % 8)
            refuse("--bytes %s: each size must be a multiple of 8", text);
        if (size > last || (list.count && size <= list.bytes[list.count - 1]))
            refuse("--bytes %s: the sizes must rise", text);
        for (bool more = true; more; size = size <= last / factor ? size * factor : last) {
            if (list.count == MOST_SIZES)
                refuse("--bytes takes at most %d sizes", MOST_SIZES);
            list.bytes[list.count++] = size;
            more = size < last;
        }
        if (!*at)
            return list;
    }
}
