#include "options.h"

#include "../cli/common/values.h"
#include "benchmarks.h"

#include <stdio.h>
#include <string.h>

/* That the separate kernel of `norm` keeps in registers. */
#define MOST_ROW_BYTES 65536

static const char *const examples[] = {
    "weft bench",
    "the fixed cases and the sweeps, on threads of its own",
    "weft bench latency --route proxy --svg curves.svg",
    "through libfabric on loopback, with a picture",
    "weft bench bandwidth --op put --bytes 4K:1G --from host --to gpu",
    "one curve",
    "weft run -n 8 --mps weft bench all_reduce -b 8 -e 64M -d bf16",
    "with the ranks of a job",
    NULL};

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

static void read_type(const rule *option, const char *text)
{
    for (size_t i = 0; long_type_names[i]; i++)
        if (strcmp(text, long_type_names[i]) == 0)
            text = type_names[i];
    read_choice(option, text);
}

/* Into a value_list: of choices if the rule has some, and else of counts. */
static void read_list(const rule *option, const char *text)
{
    value_list *list = option->to;
    for (list->count = 0; list->count < MOST_VALUES; text++) {
        size_t length = strcspn(text, ",");
        list->values[list->count++] = option->choices ? (uint32_t)choice_in(option, text, length)
                                                      : (uint32_t)count_in(option, text, length);
        text += length;
        if (!*text)
            return;
    }
    refuse("%s takes at most %d values", option->name, MOST_VALUES);
}

/* Adds a bit for each choice. */
static void read_set(const rule *option, const char *text)
{
    value_list list;
    read_list(&(rule){option->name, .to = &list, .choices = option->choices}, text);
    for (size_t i = 0; i < list.count; i++)
        *(unsigned *)option->to |= 1U << list.values[i];
}

static void read_size(const rule *option, const char *text)
{
    const char *end = text;
    uint64_t size = take_size(&end);
    if (!size || *end)
        refuse("%s takes a size from 1 to 16T, such as 64K, not `%s`", option->name, text);
    *(uint64_t *)option->to = size;
}

static void read_sizes(const rule *option, const char *text)
{
    *(sizes *)option->to = sizes_from_text(text);
}

/* An option that none of the benchmarks named would heed is a mistake. */
static void check_heeded(const char *option, unsigned families, unsigned named)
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
        return;
    for (size_t i = 0; i < COUNT(names); i++)
        if (families >> i & 1 && names[i])
            snprintf(all + strlen(all), sizeof all - strlen(all), "%s%s", *all ? ", or " : "",
                     names[i]);
    refuse("%s is for %s; name one of them", option, all);
}

static void check_sweeps(options *o, unsigned named)
{
    bool in_gpu = o->from == IN_GPU || o->to == IN_GPU;
    if (o->route == ROUTE_RING)
        check_heeded("--route ring", SWEEPS | IDLE, named & ANY_COLLECTIVE ? 0 : named);
    o->sweeping |= o->route == ROUTE_RING;
    if (o->seconds > 0 && (o->seconds < 0.0001 || o->seconds > 60))
        refuse("--seconds takes a number from 0.0001 to 60, not `%g`", o->seconds);
    if (o->caps.count > 1 && named & (SWEEPS | IDLE))
        refuse("the sweeps take one number of --blocks");
    o->blocks = o->caps.values[0] ? o->caps.values[0] : 1;
    o->channels = o->channels ? o->channels : o->blocks;
    if (o->channels > o->blocks)
        refuse("--channels %u needs as many --blocks", o->channels);
    if (o->by == BY_warp && o->threads % WARP_THREADS)
        refuse("--group warp needs --threads to be a multiple of %u", WARP_THREADS);
    if (in_gpu && o->cpu)
        refuse("a CPU does not reach GPU memory; leave out --cpu, or use host memory");
    if (in_gpu && o->route == ROUTE_RING)
        refuse("--route ring needs host memory, which the proxy's thread reaches");
    o->gpu |= in_gpu;
}

static void check_type(const options *o, unsigned named)
{
    weft_type type = type_or(o, WEFT_BF16);
    bool fp8 = type == WEFT_F8_E4M3 || type == WEFT_F8_E5M2;
    bool in_layers = type == WEFT_F16 || type == WEFT_BF16 || type == WEFT_F32;
    bool bitwise = o->reduction >= WEFT_BIT_AND && o->reduction <= WEFT_BIT_XOR;
    uint64_t row_bytes = o->hidden * weft_type_size(type);
    if (named & REDUCTIONS && fp8)
        refuse("-d %s cannot be reduced", type_names[type]);
    if (bitwise && (in_layers || type == WEFT_F64))
        refuse("-o %s needs integers, such as -d u32", reduction_names[o->reduction]);
    if (named & NORM && !in_layers)
        refuse("norm takes -d f16, bf16 or f32");
    if (named & NORM && (row_bytes % 16 || row_bytes > MOST_ROW_BYTES))
        refuse("--hidden %u: a row of norm must be a multiple of 16 bytes, up to 64 KiB",
               o->hidden);
    if (named & EXPERTS && !in_layers && !fp8)
        refuse("experts takes -d f16, bf16, f32, e4m3 or e5m2");
}

static void check_collectives(options *o, unsigned named)
{
    bool graphs = o->replays && o->replays != NOT_GIVEN;
    if (o->sizes.count && (o->first || o->last || o->factor))
        refuse("give either --bytes, or -b, -e and -f");
    if (o->last && o->first > o->last)
        refuse("-b must be no more than -e");
    if (o->chunk % 512)
        refuse("--chunk must be a multiple of 512");
    if (o->top_k > o->experts)
        refuse("--top-k %u needs as many --experts", o->top_k);
    if (graphs && o->cpu)
        refuse("a CPU has no graphs; leave out --cpu, or -G");
    o->gpu |= graphs;
    check_type(o, named);
}

/* A rule's marks are the families that heed it, or 0 for all. */
static void read_command_line(char **arguments, rule *rules, options *o)
{
    rule names[BENCHMARKS + 1] = {0};
    for (size_t i = 0; i < BENCHMARKS; i++)
        names[i] = (rule){benchmarks[i].name, .help = benchmarks[i].help};
    names[0].heading = "Benchmarks";
    syntax_read(&(syntax){"weft bench", "[NAME...] [OPTIONS]",
                          "Runs benchmarks, with their data checked: on the CPU, and then on the "
                          "GPUs. Under a launcher, it uses the job's ranks.",
                          examples, names, rules, "benchmark", ANY_WORDS},
                arguments);
    unsigned named = 0;
    for (size_t i = 0; i < BENCHMARKS; i++)
        if (names[i].given) {
            o->benchmarks |= 1U << i;
            named |= benchmarks[i].families;
        }
    named = o->benchmarks ? named : SWEEPS;
    for (const rule *each = rules; each->name; each++)
        if (each->given) {
            check_heeded(each->name, each->marks, named);
            o->sweeping |= (each->marks & SWEEPS) != 0;
        }
    check_sweeps(o, named);
    check_collectives(o, named);
}

void options_read(char **arguments, options *o)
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
    /* clang-format off */
    rule rules[] = {
        {"--json", .help = "print JSON", .to = &o->json},
        {"--cpu", .help = "run only on the CPU", .to = &o->cpu},
        {"--gpu", .help = "run only on the GPUs", .to = &o->gpu},
        {"--route", "ROUTE", "the route, where ring is the proxy without its network",
         read_choice, &o->route, .choices = route_names},
        {"--bytes", "LIST", "rising sizes, as SIZE or FIRST:LAST[:FACTOR], such as 8,4K:40G",
         read_sizes, &o->sizes, .marks = tuned | sized},
        {"--blocks", "LIST", "blocks, or CPU threads; for a collective, a row for each cap on them",
         read_list, &o->caps, 1, MOST_BLOCKS, .marks = tuned | all},

        {"--op", "LIST", "any of these operations", read_set, &o->operations,
         .choices = operation_names, .marks = tuned, .heading = "For the sweeps and idle"},
        {"--channels", "N", "fewer channels than blocks, which share them",
         read_count, &o->channels, 1, MOST_BLOCKS, .marks = tuned},
        {"--threads", "N", "in a block of a GPU (default: 256)",
         read_count, &o->threads, 1, 1024, .marks = tuned},
        {"--group", "GROUP", "who makes a call",
         read_choice, &o->by, .choices = group_names, .marks = tuned},
        {"--depth", "N", "of each channel's queue",
         read_count, &o->depth, 1, 1U << 20, .marks = tuned},
        {"--signals", "KIND", "the kind of signals",
         read_choice, &o->signals, .choices = signal_names, .marks = tuned},
        {"--from", "MEMORY", "the source",
         read_choice, &o->from, .choices = memory_names, .marks = tuned},
        {"--to", "MEMORY", "the destination",
         read_choice, &o->to, .choices = memory_names, .marks = tuned},
        {"--scatter", .help = "use random offsets in 64 MiB", .to = &o->scatter, .marks = tuned},
        {"--seconds", "S", "for each figure (default: 0.025, or 2 for idle)",
         read_seconds, &o->seconds, .marks = tuned},
        {"--svg", "FILE", "draw the curves", read_text, &o->svg, .marks = SWEEPS},

        {"--ranks", "N", "threads to start, without a launcher (default: 2)",
         read_count, &o->ranks, 1, MOST_THREADS, .letter = "-t", .marks = all,
         .heading = "For the collectives, norm and experts"},
        {"-b", "SIZE", "the first size", read_size, &o->first, .marks = sized},
        {"-e", "SIZE", "the most that a size may be", read_size, &o->last, .marks = sized},
        {"-f", "N", "the factor between sizes (default: 2)",
         read_count, &o->factor, 2, 65536, .marks = sized},
        {"-n", "N", "calls in a run, or in a graph",
         read_count, &o->calls, 1, 100000, .marks = all},
        {"-w", "N", "calls to warm up (default: 5)",
         read_count, &o->warmups, 0, 100000, .marks = all},
        {"-G", "N", "replays of a graph in a run; 0 for no graph",
         read_count, &o->replays, 0, 10000, .marks = all},
        {"--runs", "N", "of which the median is taken (default: 5)",
         read_count, &o->runs, 1, 1000, .marks = all},
        {"-d", "TYPE", "the elements", read_type, &o->type, .choices = type_names, .marks = all},
        {"-o", "REDUCTION", "how they combine",
         read_choice, &o->reduction, .choices = reduction_names, .marks = REDUCTIONS},
        {"-r", "RANK", "the root (default: 0)",
         read_count, &o->root, 0, WEFT_MAX_RANKS - 1, .marks = ROOTED},
        {"--algorithm", "LIST", "a row for each",
         read_list, &o->algorithms, .choices = algorithm_names, .marks = sized},
        {"--strands", "N", "of the set of collectives",
         read_count, &o->strands, 1, MOST_BLOCKS, .marks = sized},
        {"--chunk", "SIZE", "that a strand sends at once", read_size, &o->chunk, .marks = sized},
        {"--any-order", .help = "let a switch or two levels combine floats",
         .to = &o->any_order, .marks = sized},
        {"--buffers", "KIND", "where the data lies",
         read_choice, &o->buffers, .choices = buffer_names, .marks = all},
        {"--copy", .help = "also time all ranks copying the size",
         .to = &o->copy, .marks = COLLECTIVES},
        {"--hidden", "N", "elements in a row of norm or experts",
         read_count, &o->hidden, 1, WEFT_MAX_HIDDEN, .marks = NORM | EXPERTS},
        {"--tokens", "N", "a rank's tokens (default: 128)",
         read_count, &o->tokens, 1, 65536, .marks = EXPERTS},
        {"--experts", "N", "all ranks' experts (default: 256)",
         read_count, &o->experts, 1, 65536, .marks = EXPERTS},
        {"--top-k", "N", "a token's choices (default: 8)",
         read_count, &o->top_k, 1, MOST_TOP_K, .marks = EXPERTS},
        {0}};
    /* clang-format on */
    read_command_line(arguments, rules, o);
}
