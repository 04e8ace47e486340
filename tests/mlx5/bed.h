/* Ranks on the software NIC, for cases that are the same on every kind of rank. */
#ifndef TESTS_MLX5_BED_H
#define TESTS_MLX5_BED_H

#include "harness.h"
#include "softnic.h"
#include "work.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A kind of rank. All null but `run` for the CPU. */
typedef struct machine {
    void (*start)(void);    /* before the ranks */
    int (*enter)(int rank); /* returns its GPU */
    void *(*managed)(size_t bytes);
    job_runner *run, *run_without_code;
    uint32_t threads; /* of a flood */
    bool has_warps;
} machine;

extern machine on;
job_runner run_on_cpu, run_on_fake, run_on_fake_without_code;

typedef struct layout {
    const char *nic, *stand_in;
    int ranks; /* threads, unless they are `processes` */
    bool processes;
    int doomed; /* a process, above 0, that is to be killed */
    uint32_t depth;
    uint64_t words; /* of a flood */
    weft_memory window, channels;
    bool managed;
    bool all_direct; /* the route is only preferred, and so idle */
    double timeout;
} layout;

typedef struct seat {
    const layout *how;
    const softnic *nic;
    weft_team *team;
    weft_channels *channels;
    weft_window *window;
    weft_channel ch;
    weft_view box;
    int rank;
    uint64_t rounds;
} seat;

/* With RC and then with DC, unless `nic` says which. */
void play(layout how, void (*body)(seat *s));
/* Collective: gives the seat new channels, and fresh handles. */
void equip(seat *s);
weft_status run_chore(seat *s, chore what, int peer, weft_flags flags);
/* Waits for the signals of this many floods, and checks that the last one's words have come. */
void check_flood(seat *s, int from, uint64_t round, uint64_t floods);

#define CASES_EVERYWHERE                                                     \
    CASE(floods_pass_the_index_s_wrap), CASE(a_queue_of_four_loses_nothing), \
        CASE(the_nic_is_the_owner_s_agent_too),                              \
        CASE(an_error_names_its_peer_and_spares_the_others),                 \
        CASE(a_stalled_nic_ends_waits_and_loses_nothing),                    \
        CASE(a_window_outlasts_what_is_under_way), CASE(a_window_moves_after_what_is_under_way)
#define CASES_ON_GPUS                                                                        \
    CASE(a_block_caches_its_channel), CASE(a_rank_leaves_while_a_kernel_waits_for_it),       \
        CASE(a_kernel_without_the_code_is_told_so), CASE(managed_memory_is_paged_on_demand), \
        CASE(the_cpu_follows_its_gpu), CASE(a_signal_to_the_host_waits_for_the_gpu_s_data)

void floods_pass_the_index_s_wrap(void);
void a_queue_of_four_loses_nothing(void);
void an_error_names_its_peer_and_spares_the_others(void);
void a_stalled_nic_ends_waits_and_loses_nothing(void);
void a_window_outlasts_what_is_under_way(void);
void a_window_moves_after_what_is_under_way(void);
void a_rank_leaves_while_a_kernel_waits_for_it(void);
void the_nic_is_the_owner_s_agent_too(void);
void a_rank_dies_and_the_others_shrink(void);
void a_block_caches_its_channel(void);
void a_kernel_without_the_code_is_told_so(void);
void managed_memory_is_paged_on_demand(void);
void the_cpu_follows_its_gpu(void);
void a_signal_to_the_host_waits_for_the_gpu_s_data(void);

#ifdef __cplusplus
}
#endif

#endif
