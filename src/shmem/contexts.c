/* Contexts. Making one is not collective, so they share the lanes that all PEs made at the start.
 */
#include "handles.h"

#define MOST_CONTEXTS 16384U
#define KNOWN_OPTIONS (SHMEM_CTX_SERIALIZED | SHMEM_CTX_PRIVATE | SHMEM_CTX_NOSTORE)

typedef struct context {
    sh_life life;
    shmem_team_t team;
    const sh_group *group;
    sh_lane *lane;
} context;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* The first stands for the default context. */
static context contexts[MOST_CONTEXTS];
static size_t ever_used = 1;

static context *context_of(sh_call call, shmem_ctx_t ctx)
{
    sh_check_running(call);
    context *it = &contexts[sh_index_of(ctx) % MOST_CONTEXTS];
    if (ctx == SHMEM_CTX_INVALID)
        sh_die(call, "the context is SHMEM_CTX_INVALID");
    if (!sh_is_live(ctx, (size_t)(it - contexts), &it->life))
        sh_die(call, "the context %p has been destroyed, or was never made", (void *)ctx);
    return it;
}

sh_lane *sh_lane_of(sh_call call, shmem_ctx_t ctx)
{
    sh_check_running(call);
    return ctx == SHMEM_CTX_DEFAULT ? SH_DEFAULT_LANE : context_of(call, ctx)->lane;
}

sh_way sh_way_to(sh_call call, shmem_ctx_t ctx, int pe)
{
    if (ctx == SHMEM_CTX_DEFAULT) {
        sh_check_running(call);
        if (pe < 0 || pe >= sh.pes)
            sh_die(call, "PE %d is out of range; the job has PEs 0 to %d", pe, sh.pes - 1);
        return (sh_way){SH_DEFAULT_LANE, pe};
    }
    const context *it = context_of(call, ctx);
    if (pe < 0 || pe >= it->group->size)
        sh_die(call, "PE %d is out of range; the context's team has PEs 0 to %d", pe,
               it->group->size - 1);
    return (sh_way){it->lane, sh_member(it->group, pe)};
}

static int create(sh_call call, shmem_team_t team, long options, shmem_ctx_t *ctx)
{
    sh_check_running(call);
    sh_need(call, "ctx", ctx);
    *ctx = SHMEM_CTX_INVALID;
    if (team == SHMEM_TEAM_INVALID || options & ~KNOWN_OPTIONS)
        return -1;
    const sh_group *group = sh_group_of(call, team);
    pthread_mutex_lock(&lock);
    size_t index = 1;
    while (index < ever_used && contexts[index].life % 2)
        index++;
    if (index < MOST_CONTEXTS) {
        context *it = &contexts[index];
        ever_used += index == ever_used;
        it->team = team;
        it->group = group;
        it->lane = SH_OWN_LANE + 1;
        for (sh_lane *lane = it->lane; lane < sh.lanes + SH_LANES; lane++)
            it->lane = lane->contexts < it->lane->contexts ? lane : it->lane;
        it->lane->contexts++;
        *ctx = sh_handle(index, ++it->life);
    }
    pthread_mutex_unlock(&lock);
    return *ctx ? 0 : -1;
}

/* Needs the lock. */
static void forget(context *it)
{
    it->lane->contexts--;
    it->life++;
}

void sh_destroy_contexts(sh_call call, shmem_team_t team)
{
    bool used[SH_LANES] = {false};
    pthread_mutex_lock(&lock);
    for (context *it = contexts + 1; it < contexts + ever_used; it++)
        if (it->life % 2 && (team == SHMEM_TEAM_INVALID || it->team == team)) {
            used[it->lane - sh.lanes] = true;
            forget(it);
        }
    pthread_mutex_unlock(&lock);
    for (int i = 0; i < SH_LANES; i++)
        if (used[i])
            sh_quiet(call, &sh.lanes[i]);
}

SH_DEFINE(int, shmem_ctx_create, (long options, shmem_ctx_t *ctx),
          return create(call, SHMEM_TEAM_WORLD, options, ctx))

SH_DEFINE(int, shmem_team_create_ctx, (shmem_team_t team, long options, shmem_ctx_t *ctx),
          return create(call, team, options, ctx))

SH_DEFINE(void, shmem_ctx_destroy, (shmem_ctx_t ctx), {
    if (ctx == SHMEM_CTX_INVALID || sh_is_past_the_end())
        return;
    if (ctx == SHMEM_CTX_DEFAULT)
        sh_die(call, "SHMEM_CTX_DEFAULT cannot be destroyed");
    context *it = context_of(call, ctx);
    sh_quiet(call, it->lane);
    pthread_mutex_lock(&lock);
    forget(it);
    pthread_mutex_unlock(&lock);
})

SH_DEFINE(int, shmem_ctx_get_team, (shmem_ctx_t ctx, shmem_team_t *team), {
    sh_check_running(call);
    sh_need(call, "team", team);
    *team = ctx == SHMEM_CTX_INVALID   ? SHMEM_TEAM_INVALID
            : ctx == SHMEM_CTX_DEFAULT ? SHMEM_TEAM_WORLD
                                       : context_of(call, ctx)->team;
    return *team ? 0 : -1;
})
