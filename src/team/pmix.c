#include "team/pmix.h"

#include "base/symbols.h"
#include "team/exchange.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LIBRARY "libpmix.so.2"
/* After a fence has timed out, how long the launcher has to say whose parts it holds. */
#define ROLL_CALL WF_SECOND

typedef void got_fn(int status, wf_pmix_value *value, void *context);

static struct functions {
    int (*Init)(wf_pmix_proc *self, wf_pmix_info *info, size_t count);
    int (*Finalize)(const wf_pmix_info *info, size_t count);
    int (*Put)(uint8_t scope, const char *key, wf_pmix_value *value);
    int (*Commit)(void);
    int (*Fence)(const wf_pmix_proc *who, size_t many, const wf_pmix_info *info, size_t count);
    int (*Get)(const wf_pmix_proc *who, const char *key, const wf_pmix_info *info, size_t count,
               wf_pmix_value **value);
    int (*Get_nb)(const wf_pmix_proc *who, const char *key, const wf_pmix_info *info, size_t count,
                  got_fn *got, void *context);
    const char *(*Error_string)(int status);
} pmix;

/* A call of PMIx may never return, so each step runs in a thread that can be left behind. All that
 * it touches is here. */
static struct {
    weft_status (*run)(void);
    _Atomic uint32_t done;
    weft_status status;
    char message[WF_MESSAGE_BYTES];
    bool stuck;

    pid_t owner; /* 0 until PMIx is initialised */
    wf_pmix_proc self;
    uint32_t size, round;
    char key[32];
    char mine[WF_EXCHANGE_BYTES], *all;
    size_t bytes;
    wf_pmix_proc *asked;
    _Atomic bool came[WEFT_MAX_RANKS];
} step;

static weft_status check(const char *call, int result)
{
    return result == 0 ? WEFT_OK
                       : wf_fail(WEFT_SYSTEM_ERROR,
                                 "PMIx_%s failed: %.80s; this process must come from a launcher "
                                 "that still runs, and whose PMIx " LIBRARY " can talk to",
                                 call, pmix.Error_string(result));
}

#define FUNCTIONS(X) X(Init) X(Finalize) X(Put) X(Commit) X(Fence) X(Get) X(Get_nb) X(Error_string)
#define ENTRY(name) {"PMIx_" #name, offsetof(struct functions, name)},
static const wf_symbol symbols[] = {FUNCTIONS(ENTRY){0}};

weft_status wf_pmix_load(void)
{
    /* Global, since the plug-ins of older versions are not linked to it. */
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_GLOBAL);
    if (!library)
        return wf_fail(WEFT_UNSUPPORTED,
                       "the launcher speaks PMIx, which cannot be loaded (%.160s); put its folder "
                       "in LD_LIBRARY_PATH, or join with <weft/mpi.h>",
                       dlerror());
    const char *missing = wf_load_symbols(library, symbols, &pmix);
    return missing ? wf_fail(WEFT_UNSUPPORTED, LIBRARY " has no %s; update it", missing) : WEFT_OK;
}

/* mpirun fails a job whose process exits without this. PMIx counts its users. */
static void finalize(void)
{
    if (step.owner == getpid() && step.done && !step.stuck)
        pmix.Finalize(NULL, 0);
}

static weft_status initialise(void)
{
    if (!step.owner) {
        WF_TRY(wf_pmix_load());
        WF_TRY(check("Init", pmix.Init(&step.self, NULL, 0)));
        step.owner = getpid();
        atexit(finalize);
    }
    wf_pmix_proc job = step.self;
    job.rank = WF_PMIX_WILDCARD;
    wf_pmix_value *size = NULL;
    WF_TRY(check("Get", pmix.Get(&job, WF_PMIX_JOB_SIZE, NULL, 0, &size)));
    step.size = size->type == WF_PMIX_UINT32 ? size->data.uint32 : 0;
    free(size);
    if (step.self.rank >= step.size || step.size > WEFT_MAX_RANKS)
        return wf_fail(WEFT_INVALID, "PMIx makes this process %u of %u; a team has 1 to %d ranks",
                       step.self.rank, step.size, WEFT_MAX_RANKS);
    return WEFT_OK;
}

static weft_status fetch(uint32_t rank)
{
    wf_pmix_proc who = step.self;
    who.rank = rank;
    wf_pmix_value *value = NULL;
    if (pmix.Get(&who, step.key, NULL, 0, &value) != 0)
        return wf_fail(WEFT_PEER_LOST,
                       "rank %u did not join; every process of the job must, and all before "
                       "MPI_Init or all after it",
                       rank);
    bool object = value->type == WF_PMIX_BYTE_OBJECT;
    bool fits = object && value->data.object.size - 1 < step.bytes;
    if (fits)
        memcpy(step.all + rank * step.bytes, value->data.object.bytes, value->data.object.size);
    if (object)
        free(value->data.object.bytes);
    free(value);
    return fits ? WEFT_OK : wf_fail(WEFT_BAD_VERSION, "rank %u uses another version of Weft", rank);
}

static weft_status gather(void)
{
    wf_pmix_value mine = {WF_PMIX_BYTE_OBJECT, .data.object = {step.mine, step.bytes}};
    /* `all` has them already. Most parts are nearly all zeros. */
    while (mine.data.object.size > 1 && !step.mine[mine.data.object.size - 1])
        mine.data.object.size--;
    wf_pmix_info collect = {WF_PMIX_COLLECT_DATA, .value = {WF_PMIX_BOOL, .data.flag = true}};
    WF_TRY(check("Put", pmix.Put(WF_PMIX_GLOBAL, step.key, &mine)));
    WF_TRY(check("Commit", pmix.Commit()));
    WF_TRY(check("Fence", pmix.Fence(NULL, 0, &collect, 1)));
    for (uint32_t rank = 0; rank < step.size; rank++)
        WF_TRY(fetch(rank));
    return WEFT_OK;
}

static void *run_step(void *unused)
{
    if ((step.status = step.run()) != WEFT_OK)
        snprintf(step.message, sizeof step.message, "%s", weft_last_error());
    wf_futex_ring(&step.done);
    return unused;
}

static weft_status bounded(weft_status (*run)(void), uint64_t patience)
{
    pthread_t thread;
    uint64_t deadline = wf_clock() + patience;
    step.run = run;
    step.done = 0;
    WF_TRY(wf_start_thread(&thread, "weft-pmix", run_step, NULL));
    for (uint64_t now; !step.done && (now = wf_clock()) < deadline;)
        wf_futex_wait(&step.done, 0, deadline - now);
    step.stuck = !step.done;
    if (step.stuck) {
        pthread_detach(thread);
        return wf_fail(WEFT_TIMEOUT, "the launcher's PMIx server does not answer");
    }
    pthread_join(thread, NULL);
    return step.status == WEFT_OK ? WEFT_OK : wf_fail(step.status, "%s", step.message);
}

static void note_arrival(int status, wf_pmix_value *value, void *came)
{
    *(_Atomic bool *)came = status == 0 && value;
}

static weft_status name_absent(uint64_t patience)
{
    /* Stays, since PMIx may look at it at any later time. */
    step.asked = calloc(step.size, sizeof *step.asked);
    if (!step.asked)
        return wf_no_memory();
    for (uint32_t rank = 0; rank < step.size; rank++) {
        step.asked[rank] = step.self;
        step.asked[rank].rank = rank;
        pmix.Get_nb(&step.asked[rank], step.key, NULL, 0, note_arrival, &step.came[rank]);
    }
    wf_nap(ROLL_CALL);
    wf_roll absent = {0};
    for (uint32_t rank = 0; rank < step.size; rank++)
        if (!step.came[rank] && rank != step.self.rank)
            wf_roll_add(&absent, (int)rank);
    return wf_fail(
        WEFT_TIMEOUT, "%s%s did not join within %.3g s; all %u processes of the job must",
        absent.count ? "rank" : "some rank", absent.text, (double)patience / 1e9, step.size);
}

weft_status wf_pmix_open(uint64_t patience, int *process, int *processes)
{
    if (step.stuck)
        return wf_fail(WEFT_TIMEOUT, "an earlier join timed out in PMIx; start the job again");
    if (step.owner && step.owner != getpid())
        return wf_fail(WEFT_UNSUPPORTED, "a forked process cannot use its parent's PMIx");
    WF_TRY(bounded(initialise, patience));
    *process = (int)step.self.rank;
    *processes = (int)step.size;
    return WEFT_OK;
}

weft_status wf_pmix_gather(void *context, const void *mine, void *all, size_t bytes)
{
    uint64_t patience = *(const uint64_t *)context;
    step.all = calloc(step.size, bytes);
    if (!step.all)
        return wf_no_memory();
    step.bytes = bytes;
    memcpy(step.mine, mine, bytes);
    snprintf(step.key, sizeof step.key, "weft.%u", step.round++);
    weft_status status = bounded(gather, patience);
    if (step.stuck)
        return name_absent(patience);
    memcpy(all, step.all, step.size * bytes);
    free(step.all);
    return status;
}
