/* Writes a timeline in the Trace Event Format. A rank is a process there, and a channel is as many
 * threads as it has calls at once, since the slices of a thread must not overlap. */
#include "trace/timeline.h"

#include "base/words.h"

#include <stdlib.h>
#include <string.h>
#include <weft/kernel/call.h>

typedef unsigned long long number;

typedef struct lane {
    uint64_t end, who;
    uint32_t track;
} lane;

typedef struct writer {
    FILE *file;
    wf_timeline timeline;
    uint64_t zero;   /* the earliest time */
    uint32_t tracks; /* ids so far; a rank's is its own and that of its first track */
    bool begun;
} writer;

/* The length of the well-formed UTF-8 character at `at`, or 0. */
static size_t character_at(const unsigned char *at, size_t left)
{
    size_t length = at[0] < 0x80 ? 1 : at[0] < 0xc2 ? 0 : at[0] < 0xe0 ? 2 : at[0] < 0xf0 ? 3 : 4;
    if (length > left || at[0] > 0xf4)
        return 0;
    for (size_t i = 1; i < length; i++)
        if ((at[i] & 0xc0) != 0x80)
            return 0;
    /* Too long for its value, a surrogate, or beyond the last. */
    bool bad = length > 2 && ((at[0] == 0xe0 && at[1] < 0xa0) || (at[0] == 0xed && at[1] > 0x9f) ||
                              (at[0] == 0xf0 && at[1] < 0x90) || (at[0] == 0xf4 && at[1] > 0x8f));
    return bad ? 0 : length;
}

/* The inside of a string. A byte that is no character becomes U+FFFD. */
static void escape(FILE *file, const char *text, size_t room)
{
    const unsigned char *at = (const unsigned char *)text, *end = at + strnlen(text, room);
    for (size_t length; at < end; at += length ? length : 1) {
        length = character_at(at, (size_t)(end - at));
        if (!length || *at < 0x20 || *at == 0x7f || *at == '"' || *at == '\\')
            fprintf(file, "\\u%04x", length ? *at : 0xfffdU);
        else
            fwrite_unlocked(at, 1, length, file);
    }
}

static void put_text(FILE *file, const char *key, const char *text, size_t room)
{
    if (!text[0])
        return;
    fprintf(file, ",\"%s\":\"", key);
    escape(file, text, room);
    fputc('"', file);
}

/* A reader that takes numbers for doubles would round the larger ones. */
static void put_number(FILE *file, const char *key, uint64_t value)
{
    fprintf(file, value >> 53 ? ",\"%s\":\"%llu\"" : ",\"%s\":%llu", key, (number)value);
}

static void put_micros(FILE *file, const char *key, uint64_t nanoseconds)
{
    fprintf(file, ",\"%s\":%llu.%03u", key, (number)nanoseconds / 1000,
            (unsigned)(nanoseconds % 1000));
}

static uint32_t pid_of(const writer *out, uint32_t sheet)
{
    return out->timeline.sheets[sheet].rank + 1;
}

/* Leaves the event open. */
static void begin_event(writer *out, char phase, const char *name, uint32_t sheet, uint32_t track,
                        uint64_t time)
{
    fprintf(out->file, "%s\n{\"ph\":\"%c\",\"cat\":\"weft\",\"name\":\"", out->begun ? "," : "",
            phase);
    escape(out->file, name, WF_SITE_BYTES);
    fprintf(out->file, "\",\"pid\":%u,\"tid\":%u", pid_of(out, sheet), track);
    put_micros(out->file, "ts", time - out->zero);
    out->begun = true;
}

/* Places a track or a rank, and leaves its name open. */
static void begin_name(writer *out, bool of_rank, uint32_t sheet, uint32_t track)
{
    begin_event(out, 'M', of_rank ? "process_sort_index" : "thread_sort_index", sheet, track,
                out->zero);
    fprintf(out->file, ",\"args\":{\"sort_index\":%u}}", track);
    begin_event(out, 'M', of_rank ? "process_name" : "thread_name", sheet, track, out->zero);
    fputs(",\"args\":{\"name\":\"", out->file);
}

static void put_note(writer *out, uint32_t sheet, const char *name, uint64_t time)
{
    begin_event(out, 'i', name, sheet, pid_of(out, sheet), time);
    fprintf(out->file, ",\"s\":\"t\",\"args\":{\"side\":\"%s\"",
            out->timeline.sheets[sheet].cover.on_gpu ? "GPU" : "CPU");
}

static void put_sheet(writer *out, uint32_t index)
{
    static const char *const fates[WF_FATES] = {"still running", "left", "exited without leaving",
                                                "died"};
    FILE *file = out->file;
    const wf_sheet *sheet = &out->timeline.sheets[index];
    const wf_cover *cover = &sheet->cover;
    uint64_t shift = out->timeline.sheets[sheet->clock].shift;
    if (sheet->rank == index) {
        begin_name(out, true, index, pid_of(out, index));
        fprintf(file, "team %u ", sheet->team);
        escape(file, cover->rank_word, sizeof cover->rank_word);
        fprintf(file, " %d (", cover->rank);
        escape(file, cover->program, sizeof cover->program);
        fprintf(file, " %d on ", cover->pid);
        escape(file, cover->host, sizeof cover->host);
        fputs(")\"}}", file);
        begin_name(out, false, index, pid_of(out, index));
        fputs("status\"}}", file);
        put_note(out, index, "joined", cover->joined + shift);
        put_number(file, "ranks", (uint64_t)cover->size);
        fputs("}}", file);
        put_note(out, index, fates[cover->fate], cover->alive + shift);
        put_text(file, "failure", cover->failure, sizeof cover->failure);
        put_text(file, "abort", cover->abort, sizeof cover->abort);
        fputs("}}", file);
    }
    if (sheet->kept < sheet->recorded || sheet->crowded || sheet->nameless) {
        put_note(out, index, "dropped", (sheet->since ? sheet->since : cover->alive) + shift);
        put_number(file, "events", sheet->recorded - sheet->kept);
        put_number(file, "kept", sheet->kept);
        put_text(file, "waits", sheet->crowded ? "too many were open to show them all" : "", 64);
        put_text(file, "lines", sheet->nameless ? "too many to name them all" : "", 64);
        fputs("}}", file);
    }
}

static void put_wait(FILE *file, const wf_slice *slice)
{
    static const char *const comparisons[] = {"==", "!=", ">=", ">", "<=", "<", ">=", "=="};
    weft_op op = (weft_op)slice->op;
    if (wf_compares(op))
        put_text(file, "compare", comparisons[slice->detail], 3);
    put_number(file, wf_compares(op) || op == WEFT_OP_QUEUE ? "wanted" : "epoch", slice->value);
    if (slice->how & WF_IS_WAIT)
        put_number(file, "seen", op == WEFT_OP_PACKET_WAIT ? slice->seen >> 32 : slice->seen);
}

static void put_arguments(FILE *file, const wf_sheet *sheet, const wf_slice *slice,
                          const char *place)
{
    weft_op op = (weft_op)slice->op;
    uint32_t how = wf_slice_signal(slice), route = slice->how >> 8 & 3;
    bool resets = op == WEFT_OP_SIGNAL_RESET || op == WEFT_OP_COUNTER_RESET;
    fprintf(file, ",\"args\":{\"status\":\"%s\"",
            !(slice->how & WF_IS_OPEN)        ? weft_status_name(wf_slice_status(slice))
            : sheet->cover.fate == WF_RUNNING ? "still waiting"
                                              : "never ended");
    if (wf_is_multicast(op) || slice->peer == WEFT_ANY)
        put_text(file, "peer", wf_is_multicast(op) ? "all" : "any", 4);
    else if (op <= WEFT_OP_WAIT_WORD || op == WEFT_OP_FENCE ||
             (wf_meets(op) && slice->how & WF_IS_WAIT))
        put_number(file, "peer", (uint32_t)slice->peer);
    if (slice->bytes)
        put_number(file, "bytes", slice->bytes);
    if (route)
        put_text(file, "route", weft_route_name((weft_route)route), 16);
    if (how ? !(how & WF_SIGNAL_WORD) : wf_waits_on_cell(op) || wf_meets(op) || resets)
        put_number(file, "slot", slice->slot);
    if (slice->place)
        put_number(file, how & WF_SIGNAL_WORD ? "signal_offset" : "offset",
                   slice->place << 24 >> 24);
    if (how || resets)
        put_number(file, how & WF_SIGNAL_ADD ? "adds" : "sets", slice->value);
    else if (op == WEFT_OP_PUT_VALUE || op == WEFT_OP_ATOMIC)
        put_number(file, "value", slice->value);
    else if (slice->how & WF_IS_WAIT || wf_is_packet(op) || wf_meets(op))
        put_wait(file, slice);
    if (slice->counter)
        put_number(file, "counter", slice->counter - 1U);
    if (sheet->cover.on_gpu || (uint32_t)slice->who == WF_WHOLE_BLOCK)
        put_number(file, "block", slice->who >> 32);
    if ((uint32_t)slice->who != WF_WHOLE_BLOCK)
        put_number(file, "thread", (uint32_t)slice->who);
    put_text(file, "line", place, WF_SITE_BYTES);
    fputs("}}", file);
}

/* Perfetto draws an arrow from the end of one slice to the start of another, so each end of it has
 * a slice of its own, within the call's. */
static void put_mark(writer *out, const wf_slice *slice, const char *name, uint64_t time)
{
    begin_event(out, 'X', name, slice->sheet, slice->track, time);
    fputs(",\"dur\":0.001}", out->file);
}

static void put_slice(writer *out, const wf_slice *slice)
{
    const wf_sheet *sheet = &out->timeline.sheets[slice->sheet];
    uint32_t site = slice->how >> 16;
    char place[WF_SITE_BYTES + 1] = "";
    if (site && site <= WF_SITES)
        memcpy(place, sheet->sites[site - 1], WF_SITE_BYTES);
    begin_event(out, 'X', wf_cut_name(place, (weft_op)slice->op), slice->sheet, slice->track,
                slice->begin);
    put_micros(out->file, "dur", slice->end - slice->begin);
    put_arguments(out->file, sheet, slice, place);
    if (slice->signals)
        put_mark(out, slice, "sent", slice->issued + WF_SENT_AFTER);
    if (slice->source)
        put_mark(out, slice, "woken", slice->end - WF_WOKEN_BEFORE);
}

static void put_arrow(writer *out, uint32_t index)
{
    const wf_slice *to = &out->timeline.slices[index],
                   *from = &out->timeline.slices[to->source - 1];
    begin_event(out, 's', "signal", from->sheet, from->track, from->issued + WF_SENT_AFTER);
    fprintf(out->file, ",\"id\":%u}", index + 1);
    begin_event(out, 'f', "signal", to->sheet, to->track, to->end - WF_WOKEN_BEFORE);
    fprintf(out->file, ",\"id\":%u,\"bp\":\"e\"}", index + 1);
}

/* A slice's turn: its rank, its channel, its time. */
typedef struct turn {
    uint64_t rank, channel, begin, slice;
} turn;

static int by_turn(const void *a, const void *b)
{
    return wf_compare_lists(a, b, sizeof(turn) / 8);
}

/* A thread or a block keeps its lane if it can. Returns `count` if none is free. */
static uint32_t choose_lane(const lane *lanes, uint32_t count, const wf_slice *slice)
{
    uint32_t chosen = count;
    for (uint32_t i = count; i-- > 0;)
        if (lanes[i].end < slice->begin && (chosen == count || lanes[chosen].who != slice->who))
            chosen = i;
    return chosen;
}

static void put_slices(writer *out, turn *turns, lane *lanes)
{
    wf_timeline *timeline = &out->timeline;
    for (uint32_t i = 0; i < timeline->slice_count; i++) {
        const wf_slice *slice = &timeline->slices[i];
        turns[i] = (turn){pid_of(out, slice->sheet), slice->channel, slice->begin, i};
    }
    qsort(turns, timeline->slice_count, sizeof *turns, by_turn);
    for (uint32_t i = 0, count = 0; i < timeline->slice_count; i++) {
        wf_slice *slice = &timeline->slices[turns[i].slice];
        if (i && wf_compare_lists(&turns[i].rank, &turns[i - 1].rank, 2))
            count = 0;
        uint32_t chosen = choose_lane(lanes, count, slice);
        if (chosen == count) {
            lanes[count++].track = ++out->tracks;
            begin_name(out, false, slice->sheet, out->tracks);
            const wf_cover *cover = &timeline->sheets[slice->sheet].cover;
            escape(out->file, cover->channel_word, sizeof cover->channel_word);
            /* Perfetto puts the track's number after this. */
            fprintf(out->file, chosen ? " %u (set %u, lane %u)\"}}" : " %u (set %u)\"}}",
                    (unsigned)slice->channel, (unsigned)(slice->channel >> 32), count);
        }
        lanes[chosen].end = slice->end;
        lanes[chosen].who = slice->who;
        slice->track = lanes[chosen].track;
        put_slice(out, slice);
    }
    for (uint32_t i = 0; i < timeline->slice_count; i++)
        if (timeline->slices[i].source)
            put_arrow(out, i);
}

/* The ranks of the teams here that have no book: dropped, or of a host that never called. */
static uint64_t count_missing(const wf_timeline *timeline)
{
    uint64_t missing = 0;
    for (uint32_t i = 0; i < timeline->sheet_count; i++) {
        const wf_sheet *sheet = &timeline->sheets[i];
        if (!i || sheet[-1].team != sheet->team)
            missing += (uint64_t)sheet->cover.size;
        missing -= sheet->rank == i;
    }
    return missing;
}

static void put_summary(writer *out)
{
    const wf_timeline *timeline = &out->timeline;
    uint64_t kept = 0, recorded = 0, error = 0;
    for (const wf_sheet *at = timeline->sheets; at < timeline->sheets + timeline->sheet_count;
         at++) {
        kept += at->kept;
        recorded += at->recorded;
        error = at->error > error ? at->error : error;
    }
    uint64_t here = wf_member_of.binder->books_dropped;
    uint64_t there = wf_member_of.binder->dropped_elsewhere;
    fprintf(out->file, "{\"events_kept\":%llu", (number)kept);
    put_number(out->file, "events_dropped", recorded - kept);
    put_number(out->file, "books_dropped", here > there ? here : there);
    put_number(out->file, "ranks_missing", count_missing(timeline));
    put_number(out->file, "clock_error_ns", error);
    put_number(out->file, "waits_lengthened", timeline->lengthened);
    fputc('}', out->file);
}

static uint64_t earliest(const wf_timeline *timeline)
{
    uint64_t zero = UINT64_MAX;
    for (uint32_t i = 0; i < timeline->sheet_count; i++)
        zero = timeline->sheets[i].cover.joined < zero ? timeline->sheets[i].cover.joined : zero;
    for (uint32_t i = 0; i < timeline->slice_count; i++)
        zero = timeline->slices[i].begin < zero ? timeline->slices[i].begin : zero;
    return zero;
}

static void put_all(writer *out, turn *turns, lane *lanes)
{
    out->zero = earliest(&out->timeline);
    out->tracks = out->timeline.sheet_count;
    /* Some versions of Perfetto stop at the first key that they do not know. */
    fputs("{\"traceEvents\":[", out->file);
    if (out->timeline.sheet_count) {
        begin_event(out, 'i', "summary", 0, 1, out->zero);
        fputs(",\"s\":\"g\",\"args\":", out->file);
        put_summary(out);
        fputc('}', out->file);
    }
    for (uint32_t i = 0; i < out->timeline.sheet_count; i++)
        put_sheet(out, i);
    put_slices(out, turns, lanes);
    fputs("\n],\"otherData\":", out->file);
    put_summary(out);
    fputs("}\n", out->file);
}

int wf_timeline_write(FILE *file)
{
    writer out = {.file = file};
    bool ok = wf_timeline_gather(&out.timeline) && wf_timeline_connect(&out.timeline);
    size_t most = out.timeline.slice_count + (size_t)1;
    turn *turns = ok ? malloc(most * sizeof *turns) : NULL;
    lane *lanes = turns ? malloc(most * sizeof *lanes) : NULL;
    int error = lanes ? 0 : ENOMEM;
    if (lanes) {
        put_all(&out, turns, lanes);
        error = fflush(file) == 0 && !ferror(file) ? 0 : errno ? errno : EIO;
    }
    free(turns);
    free(lanes);
    wf_timeline_free(&out.timeline);
    return error;
}
