/* What the tests of buffers and signals share. */
#ifndef TESTS_FAKE_BUFFER_BED_H
#define TESTS_FAKE_BUFFER_BED_H

#include "../host/support.h"
#include "gdrapi.h"
#include "user.h"

#define PAGE ((size_t)64 << 10)
#define NOT_INSTALLED (-1)

/* The loaded fake's settings and counts. */
extern fake_gdr_state *gdr;

typedef struct setting {
    int minor; /* of GDRCopy, or NOT_INSTALLED */
    fake_gdr_state gdr;
    fake_machine machine;
} setting;

/* Runs `body` in a new process, with GPU 0 current. It must leave nothing alive. */
void run_in(setting given, void (*body)(void));
/* The setting that the body runs in. */
extern setting current;

/* Defines a case, and begins a body that runs in each of the settings. */
#define IN(name, ...)                                \
    static void name##_body(void);                   \
    static void name(void)                           \
    {                                                \
        const setting settings[] = {__VA_ARGS__};    \
        for (size_t i = 0; i < COUNT(settings); i++) \
            run_in(settings[i], name##_body);        \
    }                                                \
    static void name##_body(void)

/* clang-format off */
#define MAPPED {.minor = FAKE_GDR_NEWEST}
#define NO_DEVICE {.minor = FAKE_GDR_NEWEST, .gdr.no_device = true}
#define DMA_BUF {.minor = FAKE_GDR_NEWEST, .gdr.dma_buf = true}
/* clang-format on */

/* Nothing of either library, and no descriptor, mapping or heap block, has come since the start. */
void check_nothing_alive(const char *after);

weft_buffer *buffer_of(size_t bytes, weft_need gdrcopy);
weft_buffer_info info_of(const weft_buffer *buffer);
/* What goes in through the buffer comes out at the GPU's address, and the reverse. */
void check_both_ways(weft_buffer *buffer);
void run_threads(int count, void (*body)(int number));

/* A kernel that runs until it is let go, and that freeing memory would wait for. */
void start_waiting_kernel(void);
void end_waiting_kernel(void);

#endif
