/* The ways to form a team. Each comes down to a name to meet at, and a secret. */
#include "base/host.h"
#include "base/mac.h"
#include "base/settings.h"
#include "base/sized.h"
#include "team/exchange.h"
#include "team/launch.h"
#include "team/team.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ID_MAGIC 0x74666577U /* "weft" */

typedef struct id_body {
    uint32_t magic;
    uint32_t format;
    wf_name name;
    wf_name secret;
    wf_host host;
    wf_address address; /* none if all ranks are on that host */
} id_body;

_Static_assert(sizeof(id_body) <= sizeof(weft_id), "an id has room for its body");

/* A join being put together. A rank that has failed goes on, to tell the others. */
typedef struct joining {
    wf_meeting meeting;
    weft_team_options options;
    wf_job *job;
    wf_nic_wish nic;
} joining;

/* WEFT_ROUTE decides, unless the program cannot do with that. */
static weft_status read_mlx5(joining *join)
{
    weft_need *need = &join->options.mlx5;
    const weft_route forced = wf_forced_route();
    WF_TRY(wf_check_need("mlx5", *need));
    WF_TRY(wf_read_nic(join->options.nic, &join->nic));
    if (forced && *need == (forced == WEFT_ROUTE_MLX5 ? WEFT_NEED_DECLINED : WEFT_NEED_REQUIRED))
        return wf_fail(WEFT_UNSUPPORTED, "the option `mlx5` is %s, but WEFT_ROUTE is %s",
                       *need == WEFT_NEED_REQUIRED ? "required" : "declined",
                       weft_route_name(forced));
    if (forced)
        *need = forced == WEFT_ROUTE_MLX5 ? WEFT_NEED_REQUIRED : WEFT_NEED_DECLINED;
    else if (*need == WEFT_NEED_DEFAULT)
        *need = join->nic.is_set ? WEFT_NEED_PREFERRED : WEFT_NEED_DECLINED;
    return WEFT_OK;
}

/* Random, since processes in different containers can have one pid; and new after a fork. */
static weft_status this_process(wf_name *name)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static wf_name token;
    static pid_t owner;
    pthread_mutex_lock(&lock);
    weft_status status = owner == getpid() ? WEFT_OK : wf_random(&token, sizeof token);
    if (status == WEFT_OK) {
        owner = getpid();
        *name = token;
    }
    pthread_mutex_unlock(&lock);
    return status;
}

/* Every step runs, whatever came before: a rank that has failed needs them to find the others. */
static joining begin(const weft_team_options *options, weft_team **team)
{
    joining join;
    memset(&join, 0, sizeof join);
    wf_hello *hello = &join.meeting.hello;
    if (team)
        *team = NULL;
    wf_hello_note(hello, wf_need(team, "the place for the team"));
    wf_hello_note(hello,
                  wf_struct_in("weft_team_options", options, &join.options, sizeof join.options));
    wf_hello_note(hello, wf_read_environment(&hello->patience));
    wf_hello_note(hello, wf_read_seconds("the timeout", join.options.timeout, &hello->patience));
    wf_hello_note(hello,
                  wf_read_silence(join.options.silence, &hello->patience, &hello->member.silence));
    if (join.options.network && strlen(join.options.network) >= WF_NETWORK_BYTES)
        wf_hello_note(hello,
                      wf_fail(WEFT_INVALID, "the option `network` has more than %d characters",
                              WF_NETWORK_BYTES - 1));
    wf_hello_note(hello, read_mlx5(&join));
    wf_hello_note(hello, this_process(&hello->member.process));
    wf_hello_note(hello, wf_job_open(hello->patience, &join.job));
    return join;
}

static weft_status check_size(int size)
{
    if (size < 1 || size > WEFT_MAX_RANKS)
        return wf_fail(WEFT_INVALID, "a team has 1 to %d ranks, not %d", WEFT_MAX_RANKS, size);
    return WEFT_OK;
}

/* `found` is whether this rank knows where the others are. */
static weft_status finish(joining *join, weft_status found, int rank, int size, weft_team **team)
{
    wf_hello *hello = &join->meeting.hello;
    weft_status status = found;
    if (status == WEFT_OK) {
        status = check_size(size);
        wf_hello_note(hello, status);
        hello->rank = rank;
        hello->size = status == WEFT_OK ? size : 0;
        status = wf_team_form(&join->meeting, join->options.gpu, &join->job, team);
    }
    if (status == WEFT_OK && join->options.network)
        snprintf((*team)->network, sizeof(*team)->network, "%s", join->options.network);
    if (status == WEFT_OK) {
        (*team)->nic = join->nic;
        (*team)->mlx5_need = join->options.mlx5;
    }
    wf_job_close(join->job);
    return status;
}

/* Threads' teams meet at a name that no other process can work out. */
static void mix_key(joining *join, const void *bytes, size_t count)
{
    uint64_t halves[2];
    memcpy(halves, &join->meeting.name, sizeof halves);
    for (size_t i = 0; i < count; i++) {
        halves[0] = (halves[0] ^ ((const unsigned char *)bytes)[i]) * 0x9e3779b97f4a7c15U;
        halves[0] ^= halves[0] >> 29;
        halves[1] = (halves[1] + halves[0]) * 0xd6e8feb86659fd93U;
        halves[1] ^= halves[1] >> 32;
    }
    memcpy(&join->meeting.name, halves, sizeof halves);
}

static weft_status meet_at_key(joining *join, const char *key)
{
    static const wf_name none;
    const wf_name *process = &join->meeting.hello.member.process;
    if (wf_same_name(process, &none))
        return wf_hello_failure(&join->meeting.hello);
    WF_TRY(wf_need(key, "the key"));
    /* The name is public, so it takes only half of the process's token; the secret takes all. */
    join->meeting.hello.secret = *process;
    mix_key(join, process, sizeof *process / 2);
    mix_key(join, key, strlen(key) + 1);
    return WEFT_OK;
}

static weft_status read_id(const weft_id *id, id_body *body)
{
    WF_TRY(wf_need(id, "the id"));
    memcpy(body, id, sizeof *body);
    if (body->magic != ID_MAGIC)
        return wf_fail(WEFT_INVALID, "the id was not made by weft_id_make");
    if (body->format != WF_TEAM_FORMAT)
        return wf_fail(WEFT_BAD_VERSION, "the id has format %u, this library %u", body->format,
                       WF_TEAM_FORMAT);
    return WEFT_OK;
}

static void meet_at(joining *join, const wf_venue *venue)
{
    if (venue->address.family) {
        wf_host host = wf_this_host();
        join->meeting.hello.member.host = wf_derive(&venue->name, 'h', &host, sizeof host);
    }
    join->meeting.name = venue->name;
    join->meeting.address = venue->address;
    join->meeting.hello.secret = venue->secret;
}

static weft_status meet_at_id(joining *join, const weft_id *id)
{
    id_body body;
    wf_host host = wf_this_host();
    WF_TRY(read_id(id, &body));
    if (!body.address.family && !wf_same_host(&host, &body.host))
        return wf_fail(WEFT_UNSUPPORTED, "the id comes from another host or network namespace; "
                                         "make it with weft_id_make_at");
    meet_at(join, &(wf_venue){body.name, body.secret, body.address});
    return WEFT_OK;
}

/* `address` counts only for an id that `spans_hosts`. A failure leaves the id blank. */
static weft_status make_id(bool spans_hosts, const char *address, weft_id *id)
{
    WF_TRY(wf_need(id, "the place for the id"));
    id_body body = {.magic = ID_MAGIC, .format = WF_TEAM_FORMAT, .host = wf_this_host()};
    memset(id, 0, sizeof *id);
    WF_TRY(wf_random(&body.name, sizeof body.name));
    WF_TRY(wf_random(&body.secret, sizeof body.secret));
    if (spans_hosts)
        WF_TRY(wf_address_choose(address, &body.address));
    memcpy(id, &body, sizeof body);
    return WEFT_OK;
}

weft_status weft_id_make(weft_id *id)
{
    return wf_finish("id_make", make_id(false, NULL, id));
}

weft_status weft_id_make_at(const char *address, weft_id *id)
{
    return wf_finish("id_make_at", make_id(true, address, id));
}

weft_status weft_team_join_id(const weft_id *id, int rank, int size,
                              const weft_team_options *options, weft_team **team)
{
    joining join = begin(options, team);
    return wf_finish("team_join_id", finish(&join, meet_at_id(&join, id), rank, size, team));
}

weft_status weft_team_join_key(const char *key, int rank, int size,
                               const weft_team_options *options, weft_team **team)
{
    joining join = begin(options, team);
    return wf_finish("team_join_key", finish(&join, meet_at_key(&join, key), rank, size, team));
}

static weft_status meet_at_devices(joining *join, const char *key, const int64_t *devices, int size,
                                   int64_t device, int *rank)
{
    WF_TRY(meet_at_key(join, key));
    WF_TRY(wf_need(devices, "the list of devices"));
    WF_TRY(check_size(size));
    int matches = 0;
    for (int i = 0; i < size; i++) {
        mix_key(join, &devices[i], sizeof *devices);
        if (devices[i] == device && !matches++)
            *rank = i;
    }
    if (matches != 1)
        wf_hello_note(&join->meeting.hello,
                      wf_fail(WEFT_BAD_RANK, "device %lld is in the team's list %d times, not once",
                              (long long)device, matches));
    return WEFT_OK;
}

weft_status weft_team_join_device(const char *key, const int64_t *devices, int size, int64_t device,
                                  const weft_team_options *options, weft_team **team)
{
    joining join = begin(options, team);
    int rank = -1;
    weft_status found = meet_at_devices(&join, key, devices, size, device, &rank);
    return wf_finish("team_join_device", finish(&join, found, rank, size, team));
}

typedef struct callback {
    weft_all_gather_fn all_gather;
    void *context;
} callback;

static weft_status call_back(void *context, const void *mine, void *all, size_t bytes)
{
    const callback *user = context;
    int result = user->all_gather(user->context, mine, all, bytes);
    return result ? wf_fail(WEFT_SYSTEM_ERROR, "the all-gather callback returned %d", result)
                  : WEFT_OK;
}

static const char *chosen_address(const joining *join)
{
    return join->options.address ? join->options.address : wf_variable("WEFT_ADDRESS");
}

static weft_status meet_by_all_gather(joining *join, callback user, int size, int *reservation)
{
    if (!user.all_gather)
        return wf_fail(WEFT_INVALID, "the all-gather callback is null");
    WF_TRY(check_size(size));
    wf_exchange exchange = {call_back, &user, size, chosen_address(join),
                            join->meeting.hello.patience};
    wf_venue venue;
    WF_TRY(wf_exchange_run(&exchange, &venue, reservation));
    meet_at(join, &venue);
    join->meeting.at_first = true;
    return WEFT_OK;
}

weft_status weft_team_join_all_gather(weft_all_gather_fn all_gather, void *context, int rank,
                                      int size, const weft_team_options *options, weft_team **team)
{
    joining join = begin(options, team);
    int reservation = -1;
    weft_status found =
        meet_by_all_gather(&join, (callback){all_gather, context}, size, &reservation);
    weft_status status = finish(&join, found, rank, size, team);
    wf_close(&reservation);
    return wf_finish("team_join_all_gather", status);
}

/* This process's number in the job, or -1. */
static int number_in_job(joining *join)
{
    const char *text = getenv("WEFT_RANK");
    char *end = NULL;
    long process = text ? strtol(text, &end, 10) : -1;
    if (process >= 0 && process < join->job->size && end != text && !*end)
        return (int)process;
    wf_hello_note(&join->meeting.hello,
                  wf_fail(WEFT_INVALID, "WEFT_RANK=%.20s is not a rank of this job of %u",
                          text ? text : "", join->job->size));
    return -1;
}

static weft_status find_launch(joining *join, wf_launch *launch)
{
    const wf_hello *hello = &join->meeting.hello;
    if (join->job) {
        *launch = (wf_launch){number_in_job(join), (int)join->job->size, join->job->venue};
        join->meeting.hello.member.job_rank = (uint32_t)(launch->process + 1);
        return WEFT_OK;
    }
    if (wf_variable("WEFT_JOB"))
        return wf_hello_failure(hello);
    return wf_launch_find(chosen_address(join), hello->patience, launch);
}

/* Leaves `*rank` as it is if the rank cannot know its number. */
static weft_status meet_in_job(joining *join, int *rank, int *size)
{
    wf_launch launch = {0};
    WF_TRY(find_launch(join, &launch));
    int threads = join->options.threads ? join->options.threads : 1, thread = join->options.thread;
    if (threads < 1 || threads > WEFT_MAX_RANKS)
        threads = 0;
    if (thread < 0 || thread >= threads)
        wf_hello_note(&join->meeting.hello,
                      wf_fail(WEFT_INVALID, "the options name thread %d of %d", thread,
                              join->options.threads ? join->options.threads : 1));
    else if (launch.process >= 0)
        *rank = launch.process * threads + thread;
    *size = threads * launch.processes;
    if (join->job || launch.processes > 1) {
        meet_at(join, &launch.venue);
        join->meeting.at_first = true;
        join->meeting.threads = join->job ? threads : 0;
        return WEFT_OK;
    }
    /* Teams of one may form at the same time. */
    return threads == 1 ? wf_random(&join->meeting.name, sizeof join->meeting.name)
                        : meet_at_key(join, "weft_team_join");
}

weft_status weft_team_join(const weft_team_options *options, weft_team **team)
{
    joining join = begin(options, team);
    int rank = -1, size = 0;
    weft_status found = meet_in_job(&join, &rank, &size);
    return wf_finish("team_join", finish(&join, found, rank, size, team));
}
