/* The rules of calls in words, and the names that those need. */
#include "base/rules.h"

#include <stdio.h>
#include <weft/collective/host.h>
#include <weft/kernel/call.h>

#define NAME_OF(value, names, otherwise) \
    ((size_t)(value) < sizeof(names) / sizeof *(names) ? (names)[value] : (otherwise))

typedef unsigned long long number;

const char *weft_collective_name(weft_collective kind)
{
    static const char names[][16] = {"all_reduce",      "reduce_scatter", "reduce",
                                     "all_reduce_norm", "all_gather",     "broadcast",
                                     "all_to_all",      "all_to_all_v"};
    return NAME_OF(kind, names, "unknown collective");
}

const char *weft_algorithm_name(weft_algorithm algorithm)
{
    static const char names[][10] = {"automatic", "packets", "one_shot",
                                     "two_shot",  "switch",  "two_level"};
    return NAME_OF(algorithm, names, "unknown algorithm");
}

const char *weft_type_name(weft_type type)
{
    static const char names[][8] = {"u32", "i32",     "u64",     "i64", "f16", "bf16", "f32",
                                    "f64", "f8_e4m3", "f8_e5m2", "u8",  "i8",  "u16",  "i16"};
    return NAME_OF(type, names, "unknown type");
}

const char *weft_reduction_name(weft_reduction op)
{
    static const char names[][8] = {"sum",    "min",     "max",     "bit_and",
                                    "bit_or", "bit_xor", "product", "average"};
    return NAME_OF(op, names, "unknown reduction");
}

size_t weft_type_size(weft_type type)
{
    return (unsigned)type <= WEFT_I16 ? wf_type_bytes(type) : 0;
}

static const char *term_in_words(wf_rule rule, number value, char digits[24])
{
    snprintf(digits, 24, "%llu", value);
    return rule == WF_OTHER_KIND        ? weft_collective_name((weft_collective)value)
           : rule == WF_OTHER_TYPE      ? weft_type_name((weft_type)value)
           : rule == WF_OTHER_REDUCTION ? weft_reduction_name((weft_reduction)value)
           : rule == WF_OTHER_ALGORITHM ? weft_algorithm_name((weft_algorithm)value)
                                        : digits;
}

static void explain_difference(const weft_report *report, wf_rule rule, char *text, size_t room)
{
    static const char terms[][20] = {"operation",   "type",  "reduction", "root",
                                     "hidden size", "count", "algorithm", "number of blocks"};
    char ours[24], theirs[24];
    snprintf(text, room, "ranks disagree on the %s: this rank has %s, and rank %d has %s",
             terms[rule - WF_OTHER_KIND], term_in_words(rule, report->wanted, ours), report->peer,
             term_in_words(rule, report->seen, theirs));
}

static void explain_collective(const weft_report *report, wf_rule rule, char *text, size_t room)
{
    number wanted = report->wanted, limit = report->seen;
    switch (rule) {
    case WF_RULE_ARITHMETIC:
        if (wanted > WEFT_I16)
            snprintf(text, room, "%llu is not a weft_type", wanted);
        else if (limit > WEFT_AVERAGE)
            snprintf(text, room, "%llu is not a weft_reduction", limit);
        else
            snprintf(text, room,
                     "%s has no %s; FP8 has no reduction, and other floats no bitwise one",
                     weft_type_name((weft_type)wanted), weft_reduction_name((weft_reduction)limit));
        break;
    case WF_RULE_COUNT:
        snprintf(text, room, "a count or a start is about %llu; it must be under %llu", wanted,
                 limit);
        break;
    case WF_RULE_NORM:
        snprintf(text, room,
                 "a norm takes bf16, f16 or f32, a hidden size from 1 to %u, and a finite epsilon "
                 "that is not negative; this has %s and %llu",
                 WEFT_MAX_HIDDEN, weft_type_name((weft_type)limit), wanted);
        break;
    case WF_RULE_PART:
        snprintf(text, room, "there is no part %llu; the router has %llu", wanted, limit);
        break;
    case WF_RULE_ALGORITHM:
        snprintf(
            text, room, "this %s has no algorithm %s%s",
            weft_collective_name((weft_collective)limit),
            weft_algorithm_name((weft_algorithm)wanted),
            wanted == WEFT_SWITCH
                ? ", which needs a type and a reduction that multicast has, and a team of one level"
            : wanted == WEFT_TWO_LEVEL ? ", which needs hosts with the same number of ranks, two "
                                         "or more, and has no average"
                                       : "");
        break;
    case WF_RULE_ORDER:
        snprintf(text, room,
                 "%s combines floats in an order of its own; allow that with WEFT_ANY_ORDER",
                 weft_algorithm_name((weft_algorithm)wanted));
        break;
    case WF_RULE_CAPACITY:
    case WF_RULE_ROWS:
        snprintf(text, room, "%llu %s would arrive where the capacity is %llu", wanted,
                 rule == WF_RULE_ROWS ? "rows" : "elements", limit);
        break;
    case WF_RULE_TOKENS:
        snprintf(text, room, "there are %llu tokens; the options allow %llu", wanted, limit);
        break;
    case WF_RULE_CHOICE:
        snprintf(text, room, "a token chose expert %llu; there are %llu", wanted, limit);
        break;
    case WF_RULE_GAVE_UP:
        snprintf(text, room,
                 "a call has failed, with `%s` at rank %d, and no later one can succeed; call "
                 "weft_team_clear, and make the collectives anew",
                 weft_status_name(report->status), report->peer);
        break;
    default:
        snprintf(text, room, "bad argument");
    }
}

static void explain_rule(const weft_report *report, wf_rule rule, char *text, size_t room)
{
    number wanted = report->wanted, limit = report->seen;
    static const char *const fixed[] = {
        [WF_RULE_VIEW] =
            "a view is null or freed, or belongs to another team, rank or side than the channel",
        [WF_RULE_ENUM] = "the comparison, atomic or signal is not one that Weft defines",
        [WF_RULE_EPOCH] = "a packet's epoch cannot be 0, which fresh memory holds",
        [WF_RULE_POINTER] = "the data is null",
        [WF_RULE_NO_SLOT] = "a wait for any signal needs a count of 1 or more",
        [WF_RULE_DECLINED] = "the channel's options declined window signals",
        [WF_RULE_MLX5] = "the channel takes the mlx5 route; compile the kernel with -DWEFT_MLX5=1",
        [WF_RULE_OVERLAP] = "the buffers overlap, but not as they do in place",
        [WF_RULE_AGENT] = ("the team's GPUs are not known to be atomic with each other; make them "
                           "all visible, or use pinned memory, channel signals or "
                           "WEFT_SINGLE_WRITER")};
    static const char *const counted[] = {
        [WF_RULE_SIGNAL] = "signal", [WF_RULE_COUNTER] = "counter", [WF_RULE_BARRIER] = "barrier"};
    switch (rule) {
    case WF_RULE_FLAGS:
        snprintf(text, room, "the flags 0x%llx have bits that this call does not take", wanted);
        break;
    case WF_RULE_RANK:
        snprintf(text, room, "rank %d is outside a team of %llu", report->peer, limit);
        break;
    case WF_RULE_WINDOW:
        snprintf(text, room, "the access ends at byte %llu of a window of %llu", wanted, limit);
        break;
    case WF_RULE_ALIGNMENT:
        snprintf(text, room, "offset %llu, and every rank's base, must be multiples of %llu",
                 wanted, limit);
        break;
    case WF_RULE_SIGNAL:
    case WF_RULE_COUNTER:
    case WF_RULE_BARRIER:
        snprintf(text, room, "there is no %s %llu; the channel's options asked for %llu",
                 counted[rule], wanted, limit);
        break;
    case WF_RULE_REDUCTION:
        snprintf(
            text, room,
            "weft_type %llu has no weft_reduction %llu in a multicast; floats have sum, min and "
            "max, and integers of 32 and 64 bits also the bitwise ones",
            wanted, limit);
        break;
    case WF_RULE_ELEMENT:
        snprintf(text, room, "the data must be aligned to its elements, of %llu bytes", limit);
        break;
    case WF_RULE_MLX5_LAYOUT:
        snprintf(text, room,
                 "the kernel has version %llu of the mlx5 route's code, and the library %llu; "
                 "compile it with the library's headers",
                 wanted, limit);
        break;
    case WF_RULE_CACHE:
        snprintf(text, room, "the channel's cache needs %llu bytes, aligned to 8, and got %llu",
                 wanted, limit);
        break;
    case WF_RULE_CACHED:
        snprintf(text, room, "block %lld has the channel in its cache, until weft_cache_end",
                 (long long)wanted);
        break;
    case WF_RULE_WIDTH:
        snprintf(text, room, "a value has 1 to 8 bytes, and an atomic 4 or 8, not %llu", wanted);
        break;
    default:
        if (rule <= WF_RULE_OVERLAP && fixed[rule])
            snprintf(text, room, "%s", fixed[rule]);
        else if (rule >= WF_OTHER_KIND && rule <= WF_OTHER_BLOCKS)
            explain_difference(report, rule, text, room);
        else
            explain_collective(report, rule, text, room);
    }
}

void wf_say_rule(const weft_report *report, uint32_t rule)
{
    char text[WF_MESSAGE_BYTES];
    explain_rule(report, (wf_rule)rule, text, sizeof text);
    wf_say("%s", text);
}
