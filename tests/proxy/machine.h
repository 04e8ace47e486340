/* What the cases need of the CPU, the fake driver or a real GPU. Each program supplies its own. */
#ifndef TESTS_PROXY_MACHINE_H
#define TESTS_PROXY_MACHINE_H

#include "harness.h"

typedef enum task {
    SCATTER,
    GATHER,
    HAMMER,
    DOZE
} task;

/* A kernel's argument. work.h says what each task does. */
typedef struct work {
    task what;
    weft_channel ch;
    weft_view view;
    int peer;
    bool signal_each;
    uint64_t *word; /* from machine_word */
} work;

#define SCATTERED 16384U

#ifdef __cplusplus
extern "C" {
#endif

/* As test_ranks. */
void machine_run(int processes, int threads, void (*body)(const test_rank *));
/* A rank's first call and its last. Returns `gpu` for its team's options. */
int machine_enter(const test_rank *me);
void machine_leave(const test_rank *me);
/* Between any two kinds of memory, with no help from Weft. */
void machine_copy(void *to, const void *from, size_t bytes);
/* The rank's one word that both its host thread and its kernels reach. */
uint64_t *machine_word(void);
/* Memory that kernels reach, and other processes cannot map. */
void *machine_private(size_t bytes);
void machine_free_private(void *memory);
/* One kernel at a time for each rank. */
void machine_launch(work w);
void machine_finish(void);

#ifdef __cplusplus
}
#endif

#endif
