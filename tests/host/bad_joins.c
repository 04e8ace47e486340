/* Mistakes in joining. Every rank that comes hears of them, and the same id then serves again. */
#include "base/socket.h"
#include "support.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static weft_status try_as(const weft_id *id, int rank, int size, weft_team_options options)
{
    weft_team *team = (weft_team *)id;
    weft_status status = weft_team_join_id(id, rank, size, &options, &team);
    CHECK((team != NULL) == (status == WEFT_OK));
    weft_team_leave(team);
    return status;
}

/* `host` comes first, so that each part in the meeting gets played. */
static weft_status try_hosted(const test_rank *me, int host, int rank, int size,
                              weft_team_options options)
{
    _Atomic bool *open = scratch();
    if (me->rank == host)
        listening = open;
    else
        await_flag(open);
    weft_status status = try_as(&me->id, rank, size, options);
    listening = NULL;
    line_up(me);
    *open = false;
    line_up(me);
    return status;
}

/* Rank 1 passes these, as the host and as a guest. The others make no mistake. */
static void check_told(const test_rank *me, int rank, int size, weft_team_options options,
                       weft_status status, const char *message)
{
    for (int host = 0; host < 2; host++)
        CHECK_FAILS(me->rank == 1 ? try_hosted(me, host, rank, size, options)
                                  : try_hosted(me, host, me->rank, me->size, on_cpu(PATIENT)),
                    status, message);
    CHECK_OK(try_hosted(me, 0, me->rank, me->size, on_cpu(PATIENT)));
}

EVERYWHERE(a_rank_out_of_range)
{
    check_told(me, 4, 4, on_cpu(PATIENT), WEFT_BAD_RANK, "rank 4 is outside a team of 4");
    check_told(me, -1, 4, on_cpu(PATIENT), WEFT_BAD_RANK, "rank -1 is outside a team of 4");
    check_told(me, INT32_MAX, 4, on_cpu(PATIENT), WEFT_BAD_RANK, "rank 2147483647 is outside");
}

EVERYWHERE(two_ranks_with_one_number)
{
    check_told(me, 3, 4, on_cpu(PATIENT), WEFT_MISMATCH, "two ranks have the number 3");
}

EVERYWHERE(a_size_out_of_range)
{
    static const int sizes[] = {0, -1, WEFT_MAX_RANKS + 1, INT32_MAX};
    for (size_t i = 0; i < COUNT(sizes); i++)
        check_told(me, 1, sizes[i], on_cpu(PATIENT), WEFT_INVALID,
                   text("rank 1: a team has 1 to 16384 ranks, not %d", sizes[i]));
    CHECK_FAILS(try_as(&me->id, 0, 0, on_cpu(0.01)), WEFT_INVALID, "1 to 16384 ranks, not 0");
}

/* A host that expects too few must not stop at that many. */
EVERYWHERE(team_sizes_that_differ)
{
    check_told(me, 1, 2, on_cpu(PATIENT), WEFT_MISMATCH, "all ranks must pass the same size");
    CHECK(strstr(weft_last_error(), "rank 1 gave") && strstr(weft_last_error(), " 2") &&
          strstr(weft_last_error(), " 4"));
}

EVERYWHERE(bad_options)
{
    weft_team_options options = on_cpu(-1);
    check_told(me, 1, 4, options, WEFT_INVALID, "rank 1: the timeout is -1");
    options.timeout = strtod("nan", NULL);
    check_told(me, 1, 4, options, WEFT_INVALID, "rank 1: the timeout is nan");
    options = on_cpu(PATIENT);
    options.gpu = WEFT_GPU(-1);
    check_told(me, 1, 4, options, WEFT_INVALID, "rank 1: the GPU is not");
    options.struct_size = 3;
    check_told(me, 1, 4, options, WEFT_INVALID, "rank 1: weft_team_options.struct_size is 3");
    weft_team *team;
    options = on_cpu(PATIENT);
    CHECK_FAILS(weft_team_join_id(&me->id, me->rank, 4, &options, me->rank == 1 ? NULL : &team),
                WEFT_INVALID, "rank 1: the place for the team is null");
}

static void ask_for_a_gpu(const test_rank *me)
{
    weft_team_options options = on_cpu(PATIENT);
    void *base;
    options.gpu = WEFT_GPU(0);
    check_told(me, 1, me->size, options, WEFT_NO_DRIVER, "rank 1: a GPU needs the NVIDIA driver");
    CHECK_FAILS(weft_memory_alloc(WEFT_MEMORY_GPU, WEFT_GPU(0), 8, &base), WEFT_NO_DRIVER,
                "install it, or use WEFT_GPU_NONE");
    /* The current GPU is then none. */
    options.gpu = WEFT_GPU_CURRENT;
    CHECK_OK(try_as(&me->id, me->rank, me->size, options));
}

static void a_missing_driver(void)
{
    if (dlopen("libcuda.so.1", RTLD_LAZY))
        test_skip("this host has the NVIDIA driver");
    run_everywhere(ask_for_a_gpu);
}

RANKS(bad_variables, 3, 1)
{
    static const struct {
        const char *name, *value;
        weft_status status;
    } settings[] = {
        {"WEFT_TIMEOUT", "soon", WEFT_INVALID}, {"WEFT_TIMEOUT", "5s", WEFT_INVALID},
        {"WEFT_TIMEOUT", "0", WEFT_INVALID},    {"WEFT_TIMEOUT", "-1", WEFT_INVALID},
        {"WEFT_TIMEOUT", "nan", WEFT_INVALID},  {"WEFT_TIMEOUT", "inf", WEFT_INVALID},
        {"WEFT_TIMEOUT", "1e99", WEFT_INVALID}, {"WEFT_LOG", "loud", WEFT_INVALID},
        {"WEFT_ROUTE", "Direct", WEFT_INVALID}, {"WEFT_ROUTE", "proxy,", WEFT_INVALID},
        {"WEFT_NIC", "rc,dc", WEFT_INVALID},    {"WEFT_CHECK", "x", WEFT_INVALID},
        {"WEFT_JOB", "17", WEFT_INVALID},
    };
    for (size_t i = 0; i < COUNT(settings); i++)
        for (int everyone = 0; everyone < 2; everyone++) {
            if (everyone || me->rank == 1)
                setenv(settings[i].name, settings[i].value, 1);
            CHECK_FAILS(try_as(&me->id, me->rank, me->size, on_cpu(PATIENT)), settings[i].status,
                        text("%s%s", everyone ? "" : "rank 1: ", settings[i].name));
            /* Empty is unset. */
            setenv(settings[i].name, "", 1);
        }
    setenv("WEFT_ROUTE", "direct", 1);
    setenv("WEFT_LOG", "off", 1);
    setenv("WEFT_TIMEOUT", "20.5", 1);
    CHECK_OK(try_as(&me->id, me->rank, me->size, on_cpu(0)));
}

RANKS(a_job_that_has_ended, 1, 1)
{
    (void)me;
    wf_name name;
    char value[WF_NAME_TEXT_BYTES];
    weft_team *team;
    int fd;
    CHECK_OK(wf_random(&name, sizeof name));
    CHECK_OK(wf_socket_bind(&name, SOCK_SEQPACKET, &fd));
    wf_name_format(&name, value);
    setenv("WEFT_JOB", value, 1);
    weft_team_options options = on_cpu(0.01);
    CHECK_FAILS(weft_team_join(&options, &team), WEFT_TIMEOUT, "`weft run` does not answer");
    wf_close(&fd);
    CHECK_FAILS(weft_team_join(NULL, &team), WEFT_PEER_LOST, "WEFT_JOB names a `weft run` that");
}

RANKS(the_library_prints_only_when_asked, 1, 1)
{
    char heard[256] = "";
    int ends[2], saved = dup(STDERR_FILENO);
    CHECK(saved >= 0 && pipe(ends) == 0 && dup2(ends[1], STDERR_FILENO) >= 0);
    setenv("WEFT_LOG", "", 1);
    try_as(&me->id, 5, 1, on_cpu(PATIENT));
    setenv("WEFT_LOG", "error", 1);
    try_as(&me->id, 0, 1, on_cpu(PATIENT));
    try_as(&me->id, 6, 1, on_cpu(PATIENT));
    dup2(saved, STDERR_FILENO);
    close(saved);
    close(ends[1]);
    CHECK(read(ends[0], heard, sizeof heard - 1) > 0);
    close(ends[0]);
    CHECK(strcmp(heard, text("weft[%d]: team_join_id: rank 6 is outside a team of 1\n",
                             (int)getpid())) == 0);
}

/* On a busy machine the ranks that do come may miss each other too, and then get more time. */
EVERYWHERE(a_rank_that_never_arrives)
{
    _Atomic int *informed = scratch();
    for (int tries = 0; tries < 6; tries++) {
        CHECK_FAILS(try_as(&me->id, me->rank, 5, on_cpu(BRIEF * (1 << tries))), WEFT_TIMEOUT, "");
        informed[tries] += strstr(weft_last_error(), ": rank 4 did not join within") != NULL;
        line_up(me);
        if (informed[tries] == me->size)
            return;
    }
    test_fail(__FILE__, __LINE__, "rank %d got \"%s\"", me->rank, weft_last_error());
}

RANKS(the_variable_is_the_default_deadline, 1, 1)
{
    setenv("WEFT_TIMEOUT", "0.01", 1);
    CHECK_FAILS(try_as(&me->id, 0, 2, on_cpu(0)), WEFT_TIMEOUT, "rank 1 did not join");
    CHECK_FAILS(try_as(&me->id, 1, 100, on_cpu(0)), WEFT_TIMEOUT,
                "ranks 0, 2, 3, 4, 5, 6, 7, 8 and more did not join");
}

RANKS(a_garbage_id, 1, 1)
{
    /* Where an id keeps its format, and its host. */
    enum {
        FORMAT = 4,
        HOST = 40
    };
    weft_id id = {{0}};
    CHECK_FAILS(try_as(&id, 0, 2, on_cpu(PATIENT)), WEFT_INVALID, "not made by weft_id_make");
    memset(&id, 0xa5, sizeof id);
    CHECK_FAILS(try_as(&id, 0, 2, on_cpu(PATIENT)), WEFT_INVALID, "not made by weft_id_make");
    id = me->id;
    id.bytes[FORMAT] = 99;
    CHECK_FAILS(try_as(&id, 0, 2, on_cpu(PATIENT)), WEFT_BAD_VERSION, "format 99");
    id = me->id;
    if (!id.bytes[HOST])
        test_skip("this host has no boot id");
    id.bytes[HOST] ^= 1;
    CHECK_FAILS(try_as(&id, 0, 2, on_cpu(PATIENT)), WEFT_UNSUPPORTED, "from another host");
}

/* The stranger claims rank 1, and must neither get in nor spoil the meeting. */
RANKS(a_wrong_secret, 3, 1)
{
    enum {
        SECRET = 24
    };
    _Atomic bool *open = scratch(), *refused = open + 1;
    if (me->rank == 2) {
        weft_id id = me->id;
        id.bytes[SECRET + 15] ^= 1;
        await_flag(open);
        CHECK_FAILS(try_as(&id, 1, 2, on_cpu(BRIEF)), WEFT_TIMEOUT,
                    "the rank where the team meets");
        *refused = true;
        return;
    }
    if (me->rank == 0)
        listening = open;
    else
        await_flag(refused);
    CHECK_OK(try_as(&me->id, me->rank, 2, on_cpu(PATIENT)));
}

static int refuse(void *context, const void *mine, void *all, size_t bytes)
{
    (void)mine, (void)all, (void)bytes;
    return *(int *)context;
}

RANKS(a_callback_that_fails, 1, 1)
{
    (void)me;
    weft_team *team;
    int result = 42;
    CHECK_FAILS(weft_team_join_all_gather(refuse, &result, 0, 2, NULL, &team), WEFT_SYSTEM_ERROR,
                "the all-gather callback returned 42");
    result = 0;
    CHECK_FAILS(weft_team_join_all_gather(refuse, &result, 0, 2, NULL, &team), WEFT_SYSTEM_ERROR,
                "rank 0: it could not make an id, or the all-gather callback dropped it");
    CHECK_FAILS(weft_team_join_all_gather(refuse, &result, 0, -2, NULL, &team), WEFT_INVALID,
                "not -2");
}

RANKS(bad_devices_and_threads, 1, 3)
{
    static const int64_t devices[] = {10, 11, 12}, twice[] = {10, 11, 10};
    weft_team_options options = on_cpu(PATIENT);
    weft_team *team;
    CHECK_FAILS(weft_team_join_device("", devices, 3, 11 + me->rank, &options, &team),
                WEFT_BAD_RANK, "device 13 is in the team's list 0 times");
    CHECK_FAILS(weft_team_join_device("", twice, 3, twice[me->rank], &options, &team),
                WEFT_BAD_RANK, "device 10 is in the team's list 2 times");
    CHECK_FAILS(weft_team_join_device("", devices, 0, 10, &options, &team), WEFT_INVALID, "not 0");
    options.threads = 3;
    options.thread = me->rank + 1;
    CHECK_FAILS(weft_team_join(&options, &team), WEFT_INVALID, "thread 3 of 3");
}

int main(int argc, char **argv)
{
    static const test_case cases[] = {
        CASE(a_rank_out_of_range),
        CASE(two_ranks_with_one_number),
        CASE(a_size_out_of_range),
        CASE(team_sizes_that_differ),
        CASE(bad_options),
        CASE(a_missing_driver),
        CASE(bad_variables),
        CASE(a_job_that_has_ended),
        CASE(the_library_prints_only_when_asked),
        CASE(a_rank_that_never_arrives),
        CASE(the_variable_is_the_default_deadline),
        CASE(a_garbage_id),
        CASE(a_wrong_secret),
        CASE(a_callback_that_fails),
        CASE(bad_devices_and_threads),
    };
    return test_main(argc, argv, cases, COUNT(cases));
}
