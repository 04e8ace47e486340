#include "options.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MOST_BYTES ((uint64_t)16 << 40)
#define WARP 32
/* That the separate kernel of `norm` keeps in registers. */
#define MOST_ROW_BYTES 65536

const char usage[] =
    "usage: weft bench [NAME...] [OPTION...]\n"
    "\n"
    "The sweeps are latency, bandwidth and rate. The collectives are all_reduce, reduce_scatter,\n"
    "all_gather, broadcast, reduce, all_to_all and all_to_all_v. The other names are norm, "
    "experts,\n"
    "idle, signal, packet, put, barrier, multicast, buffer and start. Under a launcher, it uses\n"
    "the job's ranks.\n"
    "\n"
    "  --json           print JSON\n"
    "  --cpu, --gpu     run only there\n"
    "  --route ROUTE    direct, proxy, mlx5, or for sweeps ring: the proxy without its network\n"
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
    "  --svg FILE       draw the curves\n"
    "\n"
    "For the collectives, norm and experts:\n"
    "  -t, --ranks N    threads to start, without a launcher\n"
    "  -b SIZE          the first size\n"
    "  -e SIZE          the most that a size may be\n"
    "  -f N             the factor between sizes; or use --bytes\n"
    "  -n N             calls in a run, or in a graph\n"
    "  -w N             calls to warm up\n"
    "  -G N             replays of a graph in a run; 0 for no graph\n"
    "  --runs N         of which the median is taken\n"
    "  -d TYPE          f16, bf16, f32, f64, i8 to i64, u8 to u64; for experts also e4m3, e5m2\n"
    "  -o REDUCTION     sum, prod, min, max, avg, and, or, xor\n"
    "  -r RANK          the root\n"
    "  --algorithm LIST of auto, packets, one-shot, two-shot, switch and two-level\n"
    "  --blocks LIST    the most blocks of a call\n"
    "  --strands N      of the set of collectives\n"
    "  --chunk SIZE     that a strand sends at once\n"
    "  --any-order      let a switch or two levels combine floats\n"
    "  --buffers KIND   window or plain\n"
    "  --copy           also time all ranks copying the size\n"
    "  --hidden N       elements in a row of norm or experts\n"
    "  --tokens N, --experts N, --top-k N\n";

#define NAME(name) #name,
const char *const operation_names[] = {OPERATIONS(NAME) NULL};
const char *const group_names[] = {GROUPS(NAME) NULL};
const char *const memory_names[] = {"host", "gpu", NULL};
const char *const route_names[] = {"direct", "proxy", "mlx5", "ring", NULL};
const char *const signal_names[] = {"strong", "weak", NULL};
const char *const buffer_names[] = {"window", "plain", NULL};
/* These follow the library's enumerations. */
const char *const type_names[] = {"u32",  "i32",  "u64", "i64", "f16", "bf16", "f32", "f64",
                                  "e4m3", "e5m2", "u8",  "i8",  "u16", "i16",  NULL};
const char *const reduction_names[] = {"sum", "min",  "max", "and", "or",
                                       "xor", "prod", "avg", NULL};
const char *const algorithm_names[] = {"auto",   "packets",   "one-shot", "two-shot",
                                       "switch", "two-level", NULL};
/* As nccl-tests spells them. */
static const char *const long_type_names[] = {"uint32",   "int32", "uint64", "int64",  "half",
                                              "bfloat16", "float", "double", "f8e4m3", "f8e5m2",
                                              "uint8",    "int8",  "uint16", "int16",  NULL};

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

sizes collective_sizes(const options *o, uint64_t first, uint64_t last)
{
    sizes list = o->sizes;
    if (list.count)
        return list;
    first = o->first ? o->first : o->last && o->last < first ? o->last : first;
    last = o->last ? o->last : first > last ? first : last;
    for (uint64_t size = first; size <= last; size *= o->factor ? o->factor : 2)
        list.bytes[list.count++] = size;
    return list;
}

weft_type type_or(const options *o, weft_type otherwise)
{
    return o->type == UNSET ? otherwise : (weft_type)o->type;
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

static bool read_count(const char *option, const char *text, size_t length, uint32_t least,
                       uint32_t most, uint32_t *count)
{
    const char *at = text;
    uint64_t number = take_size(&at);
    *count = (uint32_t)number;
    return ((number || (length == 1 && *text == '0')) && number >= least && number <= most &&
            at == text + length) ||
           refuse("%s takes a number from %u to %u, not `%.*s`", option, least, most, (int)length,
                  text);
}

static bool read_size(const char *option, const char *text, uint64_t *size)
{
    const char *at = text;
    *size = take_size(&at);
    return (*size && !*at) ||
           refuse("%s takes a size from 1 to 16T, such as 64K, not `%s`", option, text);
}

static bool read_seconds(const char *text, double *seconds)
{
    char *end;
    *seconds = strtod(text, &end);
    return (!*end && *seconds >= 0.0001 && *seconds <= 60) ||
           refuse("--seconds takes a number from 0.0001 to 60, not `%s`", text);
}

/* An option, the families that heed it, or 0 for all, and the one field that it sets. */
typedef struct rule {
    const char *name;
    unsigned families;
    bool *flag;
    uint32_t *count, least, most;
    int *word;
    const char *const *names, *const *other_names;
    value_list *list; /* of words if there are names, and else of counts */
    unsigned *operations;
    uint64_t *size;
    sizes *sizes;
    double *seconds;
    const char **text;
} rule;

static bool read_list(const rule *r, const char *text)
{
    for (r->list->count = 0; r->list->count < MOST_VALUES; text++) {
        size_t length = strcspn(text, ",");
        uint32_t *value = &r->list->values[r->list->count++];
        int word = 0;
        if (r->names ? !read_word(r->name, text, length, r->names, &word)
                     : !read_count(r->name, text, length, r->least, r->most, value))
            return false;
        *value = r->names ? (uint32_t)word : *value;
        text += length;
        if (!*text)
            return true;
    }
    return refuse("%s takes at most %d values", r->name, MOST_VALUES);
}

static bool read_value(const rule *r, const char *text)
{
    if (!text)
        return refuse("%s needs a value; see `weft bench --help`", r->name);
    for (int i = 0; r->other_names && r->other_names[i]; i++)
        if (strcmp(text, r->other_names[i]) == 0)
            text = r->names[i];
    if (r->count)
        return read_count(r->name, text, strlen(text), r->least, r->most, r->count);
    if (r->word)
        return read_word(r->name, text, strlen(text), r->names, r->word);
    if (r->list)
        return read_list(r, text);
    if (r->operations)
        return read_operations(text, r->operations);
    if (r->size)
        return read_size(r->name, text, r->size);
    if (r->sizes)
        return sizes_read(text, r->sizes);
    if (r->seconds)
        return read_seconds(text, r->seconds);
    *r->text = text;
    return true;
}

/* An option that none of the benchmarks named would heed is a mistake. */
static bool is_heeded(const char *option, unsigned families, unsigned named)
{
    static const char *const names[] = {"latency, bandwidth and rate",
                                        NULL,
                                        "the collectives",
                                        "all_reduce, reduce_scatter and reduce",
                                        "broadcast and reduce",
                                        "norm",
                                        "experts"};
    char all[128] = "";
    if (!families || families & named)
        return true;
    for (size_t i = 0; i < COUNT(names); i++)
        if (families >> i & 1 && names[i])
            snprintf(all + strlen(all), sizeof all - strlen(all), "%s%s", *all ? ", or " : "",
                     names[i]);
    return refuse("%s is for %s; name one of them", option, all);
}

static bool suits_sweeps(options *o, unsigned named)
{
    bool in_gpu = o->from == IN_GPU || o->to == IN_GPU;
    if (o->route == ROUTE_RING &&
        !is_heeded("--route ring", SWEEPS | IDLE, named & ANY_COLLECTIVE ? 0 : named))
        return false;
    o->sweeping |= o->route == ROUTE_RING;
    if (o->caps.count > 1 && named & (SWEEPS | IDLE))
        return refuse("the sweeps take one number of --blocks");
    o->blocks = o->caps.values[0] ? o->caps.values[0] : 1;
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

static bool type_suits(const options *o, unsigned named)
{
    weft_type type = type_or(o, WEFT_BF16);
    bool fp8 = type == WEFT_F8_E4M3 || type == WEFT_F8_E5M2;
    bool in_layers = type == WEFT_F16 || type == WEFT_BF16 || type == WEFT_F32;
    bool bitwise = o->reduction >= WEFT_BIT_AND && o->reduction <= WEFT_BIT_XOR;
    uint32_t row_bytes = o->hidden * (type == WEFT_F32 ? 4 : 2);
    if (named & REDUCTIONS && fp8)
        return refuse("-d %s cannot be reduced", type_names[type]);
    if (bitwise && (in_layers || type == WEFT_F64))
        return refuse("-o %s needs integers, such as -d u32", reduction_names[o->reduction]);
    if (named & NORM && !in_layers)
        return refuse("norm takes -d f16, bf16 or f32");
    if (named & NORM && (row_bytes % 16 || row_bytes > MOST_ROW_BYTES))
        return refuse("--hidden %u: a row of norm must be a multiple of 16 bytes, up to 64 KiB",
                      o->hidden);
    if (named & EXPERTS && !in_layers && !fp8)
        return refuse("experts takes -d f16, bf16, f32, e4m3 or e5m2");
    return true;
}

static bool suits_collectives(options *o, unsigned named)
{
    bool graphs = o->replays && o->replays != NOT_GIVEN;
    if (o->sizes.count && (o->first || o->last || o->factor))
        return refuse("give either --bytes, or -b, -e and -f");
    if (o->last && o->first > o->last)
        return refuse("-b must be no more than -e");
    if (o->chunk % 512)
        return refuse("--chunk must be a multiple of 512");
    if (o->top_k > o->experts)
        return refuse("--top-k %u needs as many --experts", o->top_k);
    if (graphs && o->cpu)
        return refuse("a CPU has no graphs; leave out --cpu, or -G");
    o->gpu |= graphs;
    return type_suits(o, named);
}

bool options_read(char **argv, unsigned (*find)(const char *name, unsigned *families), options *o)
{
    *o = (options){.by = UNSET,
                   .signals = STRONG,
                   .from = UNSET,
                   .to = UNSET,
                   .route = UNSET,
                   .warmups = 5,
                   .replays = NOT_GIVEN,
                   .runs = 5,
                   .tokens = 128,
                   .experts = 256,
                   .top_k = 8,
                   .type = UNSET,
                   .algorithms.count = 1,
                   .caps.count = 1};
    const unsigned tuned = SWEEPS | IDLE, sized = COLLECTIVES | NORM, all = ANY_COLLECTIVE;
    const rule rules[] = {
        {"--help", .flag = &o->help},
        {"-h", .flag = &o->help},
        {"--json", .flag = &o->json},
        {"--cpu", .flag = &o->cpu},
        {"--gpu", .flag = &o->gpu},
        {"--route", .word = &o->route, .names = route_names},
        {"--op", tuned, .operations = &o->operations},
        {"--bytes", tuned | sized, .sizes = &o->sizes},
        {"--blocks", tuned | all, .list = &o->caps, .least = 1, .most = MOST_BLOCKS},
        {"--channels", tuned, .count = &o->channels, 1, MOST_BLOCKS},
        {"--threads", tuned, .count = &o->threads, 1, 1024},
        {"--group", tuned, .word = &o->by, .names = group_names},
        {"--depth", tuned, .count = &o->depth, 1, 1U << 20},
        {"--signals", tuned, .word = &o->signals, .names = signal_names},
        {"--from", tuned, .word = &o->from, .names = memory_names},
        {"--to", tuned, .word = &o->to, .names = memory_names},
        {"--scatter", tuned, .flag = &o->scatter},
        {"--seconds", tuned, .seconds = &o->seconds},
        {"--svg", SWEEPS, .text = &o->svg},
        {"-t", all, .count = &o->ranks, 1, MOST_THREADS},
        {"--ranks", all, .count = &o->ranks, 1, MOST_THREADS},
        {"-b", sized, .size = &o->first},
        {"-e", sized, .size = &o->last},
        {"-f", sized, .count = &o->factor, 2, 65536},
        {"-n", all, .count = &o->calls, 1, 100000},
        {"-w", all, .count = &o->warmups, 0, 100000},
        {"-G", all, .count = &o->replays, 0, 10000},
        {"--runs", all, .count = &o->runs, 1, 1000},
        {"-d", all, .word = &o->type, type_names, long_type_names},
        {"-o", REDUCTIONS, .word = &o->reduction, .names = reduction_names},
        {"-r", ROOTED, .count = &o->root, 0, WEFT_MAX_RANKS - 1},
        {"--algorithm", sized, .list = &o->algorithms, .names = algorithm_names},
        {"--strands", sized, .count = &o->strands, 1, MOST_BLOCKS},
        {"--chunk", sized, .size = &o->chunk},
        {"--any-order", sized, .flag = &o->any_order},
        {"--buffers", all, .word = &o->buffers, .names = buffer_names},
        {"--copy", COLLECTIVES, .flag = &o->copy},
        {"--hidden", NORM | EXPERTS, .count = &o->hidden, 1, WEFT_MAX_HIDDEN},
        {"--tokens", EXPERTS, .count = &o->tokens, 1, 65536},
        {"--experts", EXPERTS, .count = &o->experts, 1, 65536},
        {"--top-k", EXPERTS, .count = &o->top_k, 1, MOST_TOP_K},
        {.name = NULL}};
    bool given[COUNT(rules)] = {false};
    unsigned named = 0;
    for (; *argv && !o->help; argv++) {
        const rule *r = rules;
        while (r->name && strcmp(r->name, *argv) != 0)
            r++;
        if (!r->name && !find(*argv, &named))
            return refuse("there is no benchmark or option `%s`; see `weft bench --help`", *argv);
        if (!r->name)
            o->benchmarks |= find(*argv, &named);
        else if (r->flag)
            *r->flag = true;
        else if (!read_value(r, *++argv))
            return false;
        given[r - rules] = true;
        o->sweeping |= (r->families & SWEEPS) != 0;
    }
    if (o->help)
        return true;
    named = o->benchmarks ? named : SWEEPS;
    for (size_t i = 0; i < COUNT(rules); i++)
        if (given[i] && !is_heeded(rules[i].name, rules[i].families, named))
            return false;
    return suits_sweeps(o, named) && suits_collectives(o, named);
}
