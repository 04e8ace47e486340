#include "meeting.h"

#include <inttypes.h>
#include <stdio.h>

#define LINE_BYTES 64
#define LONGEST_MESSAGE (512 * SH_KIB)
/* By proxy, puts under 32 KiB are copied into messages, and so are flushed with no round trip. */
#define PIECE (31 * SH_KIB)
#define PIECEMEAL (128 * SH_KIB)
/* One inbox from each PE. With threads, every team has its own. */
#define INBOX_BYTES (2 * SH_MIB)
#define THREADED_INBOX_BYTES (512 * SH_KIB)

/* The call that a PE is in. Others read it only once their digests have differed. */
typedef struct notice {
    uint64_t kind;
    int64_t first, stride, size;
    uint64_t sync;
    uint64_t terms[SH_MOST_TERMS];
    char name[40];
} notice;

/* From one PE. */
typedef struct letterbox {
    _Alignas(LINE_BYTES) uint64_t count;
    uint64_t digests[2];
} letterbox;

/* With one PE. */
typedef struct tally {
    uint64_t sent, received;
} tally;

/* A desk is a notice, and then these for each PE. */
static struct {
    size_t letterboxes, tallies, inboxes;
    size_t message, bytes;
} desk;

size_t sh_plan_desks(void)
{
    const size_t pes = (size_t)sh.pes,
                 share = (sh.threaded ? THREADED_INBOX_BYTES : INBOX_BYTES) / pes;
    desk.message = sh_round_up(sh_least(share, LONGEST_MESSAGE), LINE_BYTES);
    desk.letterboxes = sh_round_up(sizeof(notice), 2 * (size_t)LINE_BYTES);
    desk.tallies = sh_round_up(desk.letterboxes + pes * sizeof(letterbox), 2 * (size_t)LINE_BYTES);
    desk.inboxes = sh_round_up(desk.tallies + pes * sizeof(tally), 2 * (size_t)LINE_BYTES);
    desk.bytes = desk.inboxes + 2 * pes * desk.message;
    return SH_DESKS + (sh.threaded ? SH_MOST_TEAMS + SH_SET_DESKS : 1) * desk.bytes;
}

size_t sh_message_bytes(void)
{
    return desk.message;
}

static uint64_t stir(uint64_t digest, uint64_t value)
{
    digest = (digest ^ value) * 0x9e3779b97f4a7c15U;
    return digest ^ digest >> 32;
}

sh_meeting sh_meet(sh_call call, const sh_group *group, uint32_t kind, const sh_term *terms)
{
    /* Where all groups share a desk, PEs that are in different groups' calls find out too. */
    const uint64_t start = SH_DESKS + (sh.threaded ? group->desk * desk.bytes : 0);
    notice *mine = (notice *)(sh.work.base + start);
    sh_place sync = {0};
    if (group->sync)
        sh_find(group->sync, 0, &sync);
    mine->kind = kind;
    mine->first = sh_member(group, 0);
    mine->stride = group->size > 1 ? sh_member(group, 1) - mine->first : 1;
    mine->size = group->size;
    mine->sync = sh_address("pSync", sync).value;
    memcpy(mine->name, call.name, sh_least(strlen(call.name) + 1, sizeof mine->name));
    uint64_t digest = stir(stir(kind, mine->sync), (uint64_t)(mine->first << 40 ^ mine->size << 20 ^
                                                              (mine->stride & 0xfffff)));
    for (int i = 0; terms[i].name; i++)
        digest = stir(digest, mine->terms[i] = terms[i].value);
    return (sh_meeting){call, group, terms, start, digest};
}

typedef struct text {
    char bytes[80];
} text;

static text in_words(sh_term term, uint64_t value)
{
    text it;
    const uint64_t segment = value >> SH_SEGMENT_SHIFT,
                   offset = value - (segment << SH_SEGMENT_SHIFT);
    if (term.form == SH_SIGNED)
        snprintf(it.bytes, sizeof it.bytes, "%" PRId64, (int64_t)value);
    else if (term.form == SH_UNSIGNED)
        snprintf(it.bytes, sizeof it.bytes, "%" PRIu64, value);
    else if (segment)
        snprintf(it.bytes, sizeof it.bytes, "offset %" PRIu64 " of the %s", offset,
                 segment == 1 ? "heap" : "global variables");
    else
        snprintf(it.bytes, sizeof it.bytes, "none, or a constant");
    return it;
}

static text members(const notice *call)
{
    text it;
    snprintf(it.bytes, sizeof it.bytes, "%" PRId64 " PEs from PE %" PRId64 " in steps of %" PRId64,
             call->size, call->first, call->stride);
    return it;
}

static void compare(const sh_meeting *meeting, sh_term term, int pe, uint64_t theirs)
{
    if (term.value != theirs)
        sh_die(meeting->call, "PEs disagree on `%s`: PE %d has %s, and PE %d has %s", term.name,
               sh.me, in_words(term, term.value).bytes, pe, in_words(term, theirs).bytes);
}

/* That PE cannot have left its call, since it has yet to hear from all with its own digest. */
static _Noreturn void disagree(const sh_meeting *meeting, int pe)
{
    const sh_call call = meeting->call;
    const notice *mine = (const notice *)(sh.work.base + meeting->desk);
    notice theirs;
    sh_get(call, (sh_way){SH_OWN_LANE, pe}, &theirs, (sh_place){&sh.work, meeting->desk},
           sizeof theirs, true);
    sh_follow();
    theirs.name[sizeof theirs.name - 1] = 0;
    theirs.name[strcspn(theirs.name, ")")] = 0;
    if (theirs.kind == SH_EXIT)
        sh_die(call, "PE %d has left early: it exits without shmem_finalize", pe);
    if (mine->kind == SH_EXIT)
        sh_die(call, "it leaves early, without shmem_finalize, while PE %d is in %s", pe,
               theirs.name + 1);
    if (theirs.kind != mine->kind)
        sh_die(call, "PEs disagree on the call: PE %d is in %s", pe, theirs.name + 1);
    if (theirs.first != mine->first || theirs.stride != mine->stride || theirs.size != mine->size)
        sh_die(call, "PEs disagree on who takes part: PE %d has %s, and PE %d has %s", sh.me,
               members(mine).bytes, pe, members(&theirs).bytes);
    compare(meeting, (sh_term){"pSync", mine->sync, SH_ADDRESS}, pe, theirs.sync);
    for (int i = 0; meeting->terms[i].name; i++)
        compare(meeting, meeting->terms[i], pe, theirs.terms[i]);
    sh_die(call, "PEs disagree on the order of their collectives: PE %d is in %s", pe,
           theirs.name + 1);
}

static tally *tally_with(const sh_meeting *meeting, int pe)
{
    return (tally *)(sh.work.base + meeting->desk + desk.tallies) + pe;
}

static uint64_t letterbox_of(const sh_meeting *meeting, int sender)
{
    return meeting->desk + desk.letterboxes + (size_t)sender * sizeof(letterbox);
}

static uint64_t inbox_of(const sh_meeting *meeting, int sender, uint64_t count)
{
    return meeting->desk + desk.inboxes + (2 * (size_t)sender + count % 2) * desk.message;
}

void sh_send(const sh_meeting *meeting, int member, const void *data, size_t bytes)
{
    const sh_call call = meeting->call;
    const sh_way way = sh_way_in(meeting->group, member);
    const uint64_t count = ++tally_with(meeting, way.pe)->sent, box = letterbox_of(meeting, sh.me);
    const size_t piece = bytes <= PIECEMEAL && !sh.all_quick ? PIECE : bytes;
    for (size_t done = 0; done < bytes; done += piece)
        sh_put(call, way, (sh_place){&sh.work, inbox_of(meeting, sh.me, count) + done},
               (const char *)data + done, sh_least(piece, bytes - done), weft_no_signal(), false);
    /* The checker would take a digest that overtakes data for a hint of the program's bugs. */
    if (sh.checked)
        sh_must(call, weft_fence(weft_thread(), way.lane->channel, way.pe));
    const uint64_t digest = box + offsetof(letterbox, digests) + count % 2 * sizeof meeting->digest;
    sh_must(call,
            weft_put_value(weft_thread(), way.lane->channel, way.pe, weft_at(sh.work.view, digest),
                           meeting->digest, sizeof meeting->digest,
                           weft_signal_set_at(weft_at(sh.work.view, box), count)));
}

const void *sh_receive(const sh_meeting *meeting, int member)
{
    const sh_call call = meeting->call;
    const int pe = sh_member(meeting->group, member);
    const uint64_t count = ++tally_with(meeting, pe)->received, box = letterbox_of(meeting, pe);
    sh_must(call, weft_wait_word(weft_thread(), SH_OWN_LANE->channel, pe,
                                 weft_at(sh.work.view, box), WEFT_GE, count, NULL, sh.patience));
    if (SH_UNLIKELY(((const letterbox *)(sh.work.base + box))->digests[count % 2] !=
                    meeting->digest))
        disagree(meeting, pe);
    return sh.work.base + inbox_of(meeting, pe, count);
}

/* Recursive doubling, among a power of two of the members. Each of the rest has a patron. */
void sh_combine_small(const sh_meeting *meeting, void *to, const void *from, size_t count,
                      sh_arithmetic arithmetic)
{
    const size_t bytes = count * arithmetic.width;
    const int me = meeting->group->me, size = meeting->group->size;
    const int core = 1 << (31 - __builtin_clz((unsigned)size));
    if (me >= core) {
        sh_send(meeting, me - core, from, bytes);
        from = sh_receive(meeting, me - core);
    } else if (me + core < size) {
        const void *theirs = sh_receive(meeting, me + core);
        if (bytes)
            arithmetic.loop(to, from, theirs, count);
        from = to;
    }
    for (int bit = 1; bit < core && me < core; bit *= 2) {
        sh_send(meeting, me ^ bit, from, bytes);
        const void *theirs = sh_receive(meeting, me ^ bit);
        if (!bytes)
            continue;
        sh_flush(meeting->call, SH_OWN_LANE);
        arithmetic.loop(to, me & bit ? theirs : from, me & bit ? from : theirs, count);
        from = to;
    }
    if (me + core < size)
        sh_send(meeting, me + core, from, bytes);
    if (bytes && (me >= core || me + core < size))
        sh_flush(meeting->call, SH_OWN_LANE);
    if (bytes && from != to)
        memcpy(to, from, bytes);
}

void sh_sync(const sh_meeting *meeting)
{
    sh_combine_small(meeting, NULL, NULL, 0, (sh_arithmetic){0});
}

void sh_exchange(const sh_meeting *meeting)
{
    const sh_group *group = meeting->group;
    /* Stores have landed already. Other puts are shown only by a signal to their own PE. */
    if (sh.all_quick) {
        sh_sync(meeting);
        return;
    }
    for (int step = 1; step < group->size; step++)
        sh_send(meeting, sh_in_turn(group, step), NULL, 0);
    for (int step = group->size - 1; step > 0; step--)
        sh_receive(meeting, sh_in_turn(group, step));
    sh_flush(meeting->call, SH_OWN_LANE);
}

void sh_barrier(sh_call call, sh_kind kind, const sh_term *terms)
{
    const sh_meeting meeting = sh_meet(call, sh_group_of(call, SHMEM_TEAM_WORLD), kind, terms);
    sh_quiet(call, SH_DEFAULT_LANE);
    sh_sync(&meeting);
}

static int sync_group(sh_call call, const sh_group *group, bool quiets)
{
    static const sh_term none[1];
    const sh_meeting meeting = sh_meet(call, group, SH_SYNC, none);
    if (quiets)
        sh_quiet(call, SH_DEFAULT_LANE);
    sh_sync(&meeting);
    return 0;
}

static void sync_set(sh_call call, sh_group set, bool quiets)
{
    sync_group(call, &set, quiets);
}

/* clang-format off */
SH_DEFINE(void, shmem_barrier_all, (void),
          sync_group(call, sh_group_of(call, SHMEM_TEAM_WORLD), true))
SH_DEFINE(void, shmem_sync_all, (void),
          sync_group(call, sh_group_of(call, SHMEM_TEAM_WORLD), false))
SH_DEFINE(int, shmem_team_sync, (shmem_team_t team),
          return sync_group(call, sh_group_of(call, team), false))
SH_DEFINE(void, shmem_barrier, (SH_SET_PARAMETERS, long *pSync), sync_set(call, SH_SET, true))
SH_DEFINE(void, shmem_sync, (SH_SET_PARAMETERS, long *pSync), sync_set(call, SH_SET, false))
/* clang-format on */
