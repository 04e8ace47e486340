#include "options.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MOST_BYTES ((uint64_t)16 << 40)
#define WARP 32

const char usage[] =
    "usage: weft bench [NAME...] [OPTION...]\n"
    "\n"
    "The sweeps are latency, bandwidth and rate. The other names are idle, signal, packet, put,\n"
    "barrier, multicast, buffer and start. Under a launcher, it uses the job's ranks.\n"
    "\n"
    "  --json           print JSON\n"
    "  --cpu, --gpu     run only there\n"
    "  --route ROUTE    direct, proxy, or for sweeps ring: the proxy's queue without its network\n"
    "\n"
    "For the sweeps and idle:\n"
    "  --op LIST        of put, get, signal, value, notify, atomic, fetch and cas\n"
    "  --bytes LIST     of SIZE and FIRST:LAST[:FACTOR], such as 8,4K:40G\n"
    "  --blocks N       blocks, or CPU threads, with a channel each\n"
    "  --channels N     fewer channels, which the blocks share\n"
    "  --threads N      in a block\n"
    "  --group GROUP    who makes a call: thread, warp or block\n"
    "  --depth N        of each channel's queue\n"
    "  --signals KIND   strong or weak\n"
    "  --from MEMORY    the source: host or gpu\n"
    "  --to MEMORY      the destination: host or gpu\n"
    "  --scatter        use random offsets in 64 MiB\n"
    "  --seconds S      for each figure\n"
    "  --svg FILE       draw the curves\n";

#define NAME(name) #name,
const char *const operation_names[] = {OPERATIONS(NAME) NULL};
const char *const group_names[] = {GROUPS(NAME) NULL};
const char *const memory_names[] = {"host", "gpu", NULL};
const char *const route_names[] = {"direct", "proxy", "ring", NULL};
const char *const signal_names[] = {"strong", "weak", NULL};

__attribute__((format(printf, 1, 2))) static bool refuse(const char *format, ...)
{
    char message[400];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fprintf(stderr, "weft bench: %s\n", message);
    return false;
}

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

/* Moves past a number and its unit. Gives 0 if there is none, or it is too large. */
static uint64_t take_size(const char **text)
{
    static const char units[] = "KMGT";
    char *end;
    if (!isdigit((unsigned char)**text))
        return 0;
    uint64_t number = strtoull(*text, &end, 10);
    const char *unit = *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
    int shift = unit ? 10 * (int)(unit - units + 1) : 0;
    *text = !unit ? end : strncmp(end + 1, "iB", 2) == 0 ? end + 3 : end + 1;
    return number <= MOST_BYTES >> shift ? number << shift : 0;
}

static uint64_t take_after_colon(const char **text, uint64_t otherwise)
{
    if (**text != ':')
        return otherwise;
    ++*text;
    return take_size(text);
}

bool sizes_read(const char *text, sizes *list)
{
    list->count = 0;
    for (const char *at = text;; at++) {
        uint64_t size = take_size(&at), last = take_after_colon(&at, size);
        uint64_t factor = take_after_colon(&at, 2);
        if (!size || !last || factor < 2 || (*at && *at != ','))
            return refuse("--bytes takes sizes from 8 to 16T, such as 4K or 8,1M:40G:4, not `%s`",
                          text);
        if (size % 8 || last % 8)
            return refuse("--bytes %s: each size must be a multiple of 8", text);
        if (size > last || (list->count && size <= list->bytes[list->count - 1]))
            return refuse("--bytes %s: the sizes must rise", text);
        for (bool more = true; more; size = size <= last / factor ? size * factor : last) {
            if (list->count == MOST_SIZES)
                return refuse("--bytes takes at most %d sizes", MOST_SIZES);
            list->bytes[list->count++] = size;
            more = size < last;
        }
        if (!*at)
            return true;
    }
}

static bool read_word(const char *option, const char *text, size_t length, const char *const *names,
                      int *word)
{
    char all[128] = "";
    for (int i = 0; names[i]; i++) {
        if (strlen(names[i]) == length && strncmp(text, names[i], length) == 0) {
            *word = i;
            return true;
        }
        snprintf(all + strlen(all), sizeof all - strlen(all), "%s%s",
                 !i             ? ""
                 : names[i + 1] ? ", "
                                : " or ",
                 names[i]);
    }
    return refuse("%s takes %s, not `%.*s`", option, all, (int)length, text);
}

static bool read_operations(const char *text, unsigned *operations)
{
    for (;; text++) {
        int op = 0;
        size_t length = strcspn(text, ",");
        if (!read_word("--op", text, length, operation_names, &op))
            return false;
        *operations |= 1U << op;
        text += length;
        if (!*text)
            return true;
    }
}

static bool read_count(const char *option, const char *text, uint32_t most, uint32_t *count)
{
    const char *at = text;
    uint64_t number = take_size(&at);
    *count = (uint32_t)number;
    return (number && number <= most && !*at) ||
           refuse("%s takes a number from 1 to %u, not `%s`", option, most, text);
}

static bool read_seconds(const char *text, double *seconds)
{
    char *end;
    *seconds = strtod(text, &end);
    return (!*end && *seconds >= 0.0001 && *seconds <= 60) ||
           refuse("--seconds takes a number from 0.0001 to 60, not `%s`", text);
}

/* An option, and the one field that it sets. */
typedef struct rule {
    const char *name;
    bool *flag;
    uint32_t *count, most;
    int *word;
    const char *const *names;
    unsigned *operations;
    sizes *sizes;
    double *seconds;
    const char **text;
} rule;

static bool read_value(const rule *r, const char *text)
{
    if (!text)
        return refuse("%s needs a value; see `weft bench --help`", r->name);
    if (r->count)
        return read_count(r->name, text, r->most, r->count);
    if (r->word)
        return read_word(r->name, text, strlen(text), r->names, r->word);
    if (r->operations)
        return read_operations(text, r->operations);
    if (r->sizes)
        return sizes_read(text, r->sizes);
    if (r->seconds)
        return read_seconds(text, r->seconds);
    *r->text = text;
    return true;
}

static bool consistent(options *o)
{
    bool in_gpu = o->from == IN_GPU || o->to == IN_GPU;
    if (o->route == ROUTE_RING)
        o->sweeping = "--route ring";
    o->blocks = o->blocks ? o->blocks : 1;
    o->channels = o->channels ? o->channels : o->blocks;
    if (o->channels > o->blocks)
        return refuse("--channels %u needs as many --blocks", o->channels);
    if (o->by == BY_warp && o->threads % WARP)
        return refuse("--group warp needs --threads to be a multiple of %d", WARP);
    if (in_gpu && o->cpu)
        return refuse("a CPU does not reach GPU memory; leave out --cpu, or use host memory");
    if (in_gpu && o->route == ROUTE_RING)
        return refuse("--route ring needs host memory, which the proxy's thread reaches");
    o->gpu |= in_gpu;
    return true;
}

bool options_read(char **argv, unsigned (*bit_of)(const char *name), options *o)
{
    *o = (options){.by = UNSET, .signals = STRONG, .from = UNSET, .to = UNSET, .route = UNSET};
    const rule rules[] = {{"--help", .flag = &o->help},
                          {"-h", .flag = &o->help},
                          {"--json", .flag = &o->json},
                          {"--cpu", .flag = &o->cpu},
                          {"--gpu", .flag = &o->gpu},
                          {"--route", .word = &o->route, .names = route_names},
                          {"--op", .operations = &o->operations},
                          {"--bytes", .sizes = &o->sizes},
                          {"--blocks", .count = &o->blocks, .most = MOST_BLOCKS},
                          {"--channels", .count = &o->channels, .most = MOST_BLOCKS},
                          {"--threads", .count = &o->threads, .most = 1024},
                          {"--group", .word = &o->by, .names = group_names},
                          {"--depth", .count = &o->depth, .most = 1U << 20},
                          {"--signals", .word = &o->signals, .names = signal_names},
                          {"--from", .word = &o->from, .names = memory_names},
                          {"--to", .word = &o->to, .names = memory_names},
                          {"--scatter", .flag = &o->scatter},
                          {"--seconds", .seconds = &o->seconds},
                          {"--svg", .text = &o->svg},
                          {.name = NULL}};
    const rule *first_of_sweeps = &rules[6];
    for (; *argv && !o->help; argv++) {
        const rule *r = rules;
        while (r->name && strcmp(r->name, *argv) != 0)
            r++;
        if (!r->name && !bit_of(*argv))
            return refuse("there is no benchmark or option `%s`; see `weft bench --help`", *argv);
        if (!r->name)
            o->benchmarks |= bit_of(*argv);
        else if (r->flag)
            *r->flag = true;
        else if (!read_value(r, *++argv))
            return false;
        if (r->name && r >= first_of_sweeps)
            o->sweeping = r->name;
    }
    return o->help || consistent(o);
}
