/* Races between operations. Only what is in flight together counts: nobody can have seen such an
 * operation arrive, so no synchronisation that the checker misses can have ordered it. */
#include "check/inside.h"

#include <stdio.h>
#include <string.h>

#define DEED(deed) wf_name_deed(checker, deed).bytes

static const char *fix_for_news(const wf_flight *data)
{
    const wf_deed *news = &data->news;
    if (data->deed.op == WEFT_OP_GET)
        return "call weft_flush after the get, before its bytes are used or its source is let go";
    if (news->op == WEFT_OP_SYNC || news->op == WEFT_OP_QUEUE)
        return "that only meets; use weft_barrier, or call weft_quiet before it";
    if (data->torn)
        return "the bytes of one put arrive in any order; send a signal with it, and wait for that";
    if (news->rank != data->deed.rank || data->heard != wf_bit_of(data->peer))
        return "call weft_quiet before telling another rank; signals and fences order only what "
               "goes to their own";
    if (!wf_same_channel(news, &data->deed))
        return "nothing is ordered across channels; use one for both, or call weft_quiet on the "
               "data's first";
    if (data->weak_news)
        return "a weak signal shows only its own put; make it strong, or call weft_fence before it";
    return "values, atomics and packets order nothing; use a signal, or call weft_fence before the "
           "flag";
}

static wf_text name_news(const wf_checker *checker, const wf_flight *data)
{
    wf_text text = wf_name_deed(checker, &data->news);
    if (data->news.op == WEFT_OP_QUEUE)
        snprintf(text.bytes, sizeof text.bytes, "a collective call of the hosts");
    return text;
}

void wf_spread_news(wf_checker *checker, const wf_deed *news, bool weak, uint64_t serial,
                    uint64_t hearers)
{
    for (int rank = 0; rank < checker->size; rank++)
        WF_EACH_FLIGHT(flight, checker, rank) {
            bool known = rank == news->rank ? flight->serial < serial
                                            : flight->heard & wf_bit_of(news->rank);
            if (!known || !(hearers & ~flight->heard))
                continue;
            if (!(flight->heard & wf_bit_of(flight->peer))) {
                flight->news = *news;
                flight->weak_news = weak;
            }
            flight->heard |= hearers;
        }
}

static bool has_heard(const wf_flight *flight, int rank)
{
    return flight->heard & wf_bit_of(rank);
}

void wf_note_suspects(wf_checker *checker, bool with_gets)
{
    for (int rank = 0; rank < checker->size; rank++)
        WF_EACH_FLIGHT(flight, checker, rank) {
            bool own_get = with_gets && rank == checker->rank && flight->deed.op == WEFT_OP_GET;
            bool overtaken = flight->peer == checker->rank && has_heard(flight, checker->rank) &&
                             !flight->signals && flight->deed.op != WEFT_OP_PACKET_PUT;
            if (flight->suspected || flight->ghost || !(own_get || overtaken))
                continue;
            flight->suspected = true;
            char what[WF_FINDING_BYTES];
            wf_text bytes = wf_name_bytes(flight->to, flight->bytes);
            if (own_get)
                snprintf(what, sizeof what, "%s had not been flushed, and had not filled\n  %s",
                         DEED(&flight->deed), bytes.bytes);
            else
                snprintf(what, sizeof what,
                         "rank %d went on after %s,\n  while %s was still carrying %s",
                         checker->rank, name_news(checker, flight).bytes, DEED(&flight->deed),
                         bytes.bytes);
            wf_suspect(checker, WF_DATA_OVERTAKEN, fix_for_news(flight), what);
            /* As in wf_report. */
            checker->ledger->moved_at = wf_clock();
        }
}

static void report_source(wf_checker *checker, const wf_flight *put, const wf_deed *writer)
{
    if (wf_is_new_finding(checker, WF_SOURCE_CHANGED, &put->deed, NULL))
        wf_report(checker, WF_SOURCE_CHANGED,
                  "call weft_flush, or wait for the put's counter, before its source is reused",
                  "%s had not been flushed when %s changed its source,\n  %s", DEED(&put->deed),
                  writer ? DEED(writer) : "something", wf_name_bytes(put->from, put->bytes).bytes);
}

static void report_late_get(wf_checker *checker, const wf_flight *get, const wf_deed *writer)
{
    if (wf_is_new_finding(checker, WF_DATA_OVERTAKEN, &get->deed, writer))
        wf_report(checker, WF_DATA_OVERTAKEN, fix_for_news(get),
                  "%s had not landed when %s changed its source,\n  %s", DEED(&get->deed),
                  writer ? DEED(writer) : "that rank, which had heard from it since,",
                  wf_name_bytes(get->from, get->bytes).bytes);
}

void wf_verify_source(wf_checker *checker, wf_flight *flight)
{
    bool is_get = flight->deed.op == WEFT_OP_GET;
    bool watched = flight->watches_source && (!is_get || has_heard(flight, flight->peer));
    uint64_t sum = watched ? wf_sum_at(checker, flight->from, flight->bytes) : 0;
    if (!sum || !flight->source_sum || sum == flight->source_sum)
        return;
    flight->watches_source = false;
    (is_get ? report_late_get : report_source)(checker, flight, NULL);
}

void wf_verify_target(wf_checker *checker, wf_flight *flight)
{
    uint64_t sum = flight->watches_target ? wf_sum_at(checker, flight->to, flight->bytes) : 0;
    flight->watches_target = false;
    if (!sum || !flight->target_sum || sum == flight->target_sum ||
        !wf_is_new_finding(checker, WF_UNORDERED_WRITES, &flight->deed, NULL))
        return;
    wf_report(checker, WF_UNORDERED_WRITES,
              flight->deed.op == WEFT_OP_GET || has_heard(flight, flight->peer)
                  ? fix_for_news(flight)
                  : "have the target write first, and then signal or meet; or wait for the data",
              "a plain store changed %s,\n  while %s was on its way there",
              wf_name_bytes(flight->to, flight->bytes).bytes, DEED(&flight->deed));
}

static bool sets(const wf_flight *flight)
{
    return flight->signals && flight->detail == WF_SWAP;
}

static void report_race(wf_checker *checker, const wf_flight *flight, const wf_flight *other)
{
    if (!wf_is_new_finding(checker, WF_SIGNAL_RACE, &flight->deed, &other->deed))
        return;
    wf_text where = wf_name_bytes(flight->to, flight->bytes);
    if (flight->cargo == WF_TICK)
        snprintf(where.bytes, sizeof where.bytes, "signal %llu of channel %u on rank %d",
                 (unsigned long long)flight->to.offset, flight->deed.channel, flight->peer);
    wf_report(checker, WF_SIGNAL_RACE,
              "use only adds, give each sender a signal of its own, or wait for one update before "
              "the next",
              "%s %s %s,\n  while %s was on its way to %s it", DEED(&flight->deed),
              sets(flight) ? "sets" : "updates", where.bytes, DEED(&other->deed),
              sets(other) ? "set" : "update");
}

/* Whether a part of what `other` carries differs from what `flight`, which starts at `offset`, has
 * for the same place. Writing the same bytes does no harm. */
static bool differ(wf_checker *checker, const wf_flight *flight, uint64_t offset,
                   const wf_flight *other, wf_byte_run common)
{
    if (flight->cargo != WF_COPY || other->cargo != WF_COPY)
        return true;
    while (common.start < common.end) {
        uint64_t left = common.end - common.start;
        size_t step = left < WF_CHUNK_BYTES ? left : WF_CHUNK_BYTES;
        if (!wf_cargo_of(checker, flight, other->to.offset + common.start - offset,
                         checker->chunks[0], step) ||
            !wf_cargo_of(checker, other, common.start, checker->chunks[1], step))
            return false;
        if (memcmp(checker->chunks[0], checker->chunks[1], step) != 0)
            return true;
        common.start += step;
    }
    return false;
}

/* Two puts that carry the same bytes today may not tomorrow. But a rank may repeat itself. */
static bool are_rivals(const wf_flight *flight, const wf_flight *other)
{
    return flight->deed.op == WEFT_OP_PUT && other->deed.op == WEFT_OP_PUT &&
           (flight->deed.rank != other->deed.rank || flight->deed.site != other->deed.site ||
            flight->from.offset != other->from.offset);
}

static void check_writes(wf_checker *checker, wf_flight *flight, wf_flight *other)
{
    wf_byte_run common;
    if (!wf_will_write(other, flight->to, flight->bytes, &common))
        return;
    flight->watches_target = other->watches_target = false;
    if (wf_follows(flight, other))
        return;
    if (flight->cargo != WF_COPY && other->cargo != WF_COPY) {
        if (sets(flight) || sets(other))
            report_race(checker, flight, other);
    } else if ((are_rivals(flight, other) ||
                differ(checker, flight, flight->to.offset, other, common)) &&
               wf_is_new_finding(checker, WF_UNORDERED_WRITES, &flight->deed, &other->deed)) {
        const char *fix = "give each rank bytes of its own, or have the first call weft_quiet and "
                          "then signal the second";
        if (flight->deed.rank == other->deed.rank)
            fix = other->deed.op == WEFT_OP_GET
                      ? fix_for_news(other)
                      : "wait until the target has used the first, or call weft_fence between them";
        wf_report(
            checker, WF_UNORDERED_WRITES, fix, "%s writes %s,\n  while %s is on its way there",
            DEED(&flight->deed),
            wf_name_bytes(wf_further(other->to, common.start), common.end - common.start).bytes,
            DEED(&other->deed));
    }
}

/* `flight` reads what `other` has yet to write. */
static void check_read(wf_checker *checker, wf_flight *flight, const wf_flight *other)
{
    wf_byte_run common;
    if (!wf_will_write(other, flight->from, flight->bytes, &common))
        return;
    if (wf_follows(flight, other)) {
        flight->watches_source = false;
        return;
    }
    bool own = other->deed.rank == flight->deed.rank;
    /* Values may be flags, which a rank is free to poll. */
    bool polls = other->cargo == WF_UPDATE || (flight->bytes <= 8 && other->bytes <= 8 && !own);
    if (polls || !(own || has_heard(other, flight->deed.rank)) ||
        !differ(checker, flight, flight->from.offset, other, common))
        return;
    flight->watches_source = false;
    if (!wf_is_new_finding(checker, WF_DATA_OVERTAKEN, &flight->deed, &other->deed))
        return;
    wf_text bytes = wf_name_bytes(wf_further(other->to, common.start), common.end - common.start);
    if (own)
        wf_report(checker, WF_DATA_OVERTAKEN,
                  other->deed.op == WEFT_OP_GET ? fix_for_news(other)
                                                : "call weft_fence or weft_quiet between the two",
                  "%s reads %s,\n  which %s is still carrying", DEED(&flight->deed), bytes.bytes,
                  DEED(&other->deed));
    else
        wf_report(checker, WF_DATA_OVERTAKEN, fix_for_news(other),
                  "%s reads %s,\n  which %s is still carrying;\n  it was overtaken by %s",
                  DEED(&flight->deed), bytes.bytes, DEED(&other->deed),
                  name_news(checker, other).bytes);
}

/* `flight` writes what `other` has yet to read. */
static void check_overwrite(wf_checker *checker, const wf_flight *flight, wf_flight *other)
{
    wf_byte_run common;
    if (!other->watches_source || !wf_will_write(flight, other->from, other->bytes, &common))
        return;
    bool is_get = other->deed.op == WEFT_OP_GET;
    if (wf_follows(flight, other)) {
        /* The order is right, but a ghost would outlast it. */
        wf_verify_source(checker, other);
        other->watches_source = false;
    } else if (is_get && flight->cargo == WF_UPDATE) {
        other->watches_source = false;
    } else if ((!is_get || other->deed.rank == flight->deed.rank ||
                has_heard(other, flight->deed.rank)) &&
               differ(checker, other, other->from.offset, flight, common)) {
        other->watches_source = false;
        (is_get ? report_late_get : report_source)(checker, other, &flight->deed);
    }
}

/* A quick look, which rules out nearly all pairs. */
static bool is_near(wf_locus at, const wf_flight *flight, const wf_flight *other)
{
    uint64_t end = at.offset + flight->bytes;
    return at.id && ((at.rank == other->to.rank && at.offset < other->to.offset + other->bytes &&
                      other->to.offset < end) ||
                     (at.rank == other->from.rank &&
                      at.offset < other->from.offset + other->bytes && other->from.offset < end));
}

void wf_find_hazards(wf_checker *checker, wf_flight *flight)
{
    for (int rank = 0; rank < checker->size; rank++)
        WF_EACH_FLIGHT(other, checker, rank) {
            if (flight->cargo == WF_TICK || other->cargo == WF_TICK) {
                if (flight->cell == other->cell && (sets(flight) || sets(other)) &&
                    !wf_follows(flight, other))
                    report_race(checker, flight, other);
            } else if (other->ghost) {
                /* It has arrived, so this may be the answer to it. */
                other->watches_source &= !wf_will_write(flight, other->from, other->bytes, NULL);
            } else if (is_near(flight->to, flight, other) || is_near(flight->from, flight, other)) {
                check_writes(checker, flight, other);
                check_read(checker, flight, other);
                check_overwrite(checker, flight, other);
            }
        }
}
