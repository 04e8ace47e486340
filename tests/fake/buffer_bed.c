#include "buffer_bed.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define MOST_THREADS 16

fake_gdr_state *gdr;
setting current;

static void (*case_body)(void);
static census at_start;

/* Once it is loaded, the library's own dlopen finds it by name. It lies below the fake driver. */
static void load_gdrcopy(void)
{
    static fake_gdr_state nothing;
    gdr = &nothing;
    if (current.minor == NOT_INSTALLED) {
        if (dlopen("libgdrapi.so.2", RTLD_LAZY))
            test_skip("this host has GDRCopy installed");
        return;
    }
    Dl_info driver;
    CHECK(dladdr(dlsym(RTLD_DEFAULT, "cuInit"), &driver));
    int folder = (int)(strrchr(driver.dli_fname, '/') - driver.dli_fname);
    void *library =
        dlopen(text("%.*s/gdrcopy-2.%d/libgdrapi.so.2", folder, driver.dli_fname, current.minor),
               RTLD_NOW);
    CHECK(library && (gdr = dlsym(library, "fake_gdr")));
    *gdr = current.gdr;
}

void check_nothing_alive(const char *after)
{
    fake_census held = fake_process_census();
    held.contexts--;
    if (fake_alive(held) || gdr->handles || gdr->pins || gdr->mappings)
        test_fail(__FILE__, __LINE__, "%s left %s; and of GDRCopy, %d handles and %d pins", after,
                  fake_alive(held) ? fake_alive(held) : "nothing", gdr->handles, gdr->pins);
    check_census(__FILE__, __LINE__, at_start, take_census(), after);
}

static void run_alone(const test_rank *me)
{
    (void)me;
    load_gdrcopy();
    user_enter(0);
    /* A thread keeps the buffer for its message. */
    weft_last_error();
    at_start = take_census();
    case_body();
    check_nothing_alive("the case ");
    user_leave(0);
}

void run_in(setting given, void (*body)(void))
{
    current = given;
    case_body = body;
    fake_start(&given.machine);
    test_ranks(1, 1, run_alone, NULL);
}

weft_buffer *buffer_of(size_t bytes, weft_need gdrcopy)
{
    weft_buffer *buffer;
    CHECK_OK(weft_buffer_alloc(bytes, &(weft_buffer_options){.gdrcopy = gdrcopy}, &buffer));
    return buffer;
}

weft_buffer_info info_of(const weft_buffer *buffer)
{
    weft_buffer_info info = {0};
    CHECK_OK(weft_buffer_query(buffer, &info));
    return info;
}

/* The CPU can read the fake's GPU memory. */
void check_both_ways(weft_buffer *buffer)
{
    weft_buffer_info info = info_of(buffer);
    unsigned char *data = malloc(info.bytes), *on_gpu = info.gpu;
    CHECK(data);
    for (size_t i = 0; i < info.bytes; i++)
        data[i] = (unsigned char)(i % 251 + 1 + info.bytes);
    CHECK_OK(weft_buffer_write(buffer, 0, data, info.bytes));
    CHECK(memcmp(on_gpu, data, info.bytes) == 0);
    for (size_t i = 0; i < info.bytes; i++)
        on_gpu[i] ^= 0x55;
    CHECK_OK(weft_buffer_read(buffer, 0, data, info.bytes));
    CHECK(memcmp(on_gpu, data, info.bytes) == 0 && memcmp(info.cpu, data, info.bytes) == 0);
    free(data);
}

typedef struct worker {
    pthread_t thread;
    void (*body)(int number);
    int number;
} worker;

static void *work(void *argument)
{
    const worker *me = argument;
    user_enter(0);
    me->body(me->number);
    user_leave(0);
    return NULL;
}

void run_threads(int count, void (*body)(int number))
{
    worker workers[MOST_THREADS];
    for (int i = 0; i < count; i++) {
        workers[i] = (worker){.body = body, .number = i};
        CHECK(pthread_create(&workers[i].thread, NULL, work, &workers[i]) == 0);
    }
    for (int i = 0; i < count; i++)
        pthread_join(workers[i].thread, NULL);
}

static _Atomic bool let_go;
static void *module;

static void wait_for_word(void **parameters)
{
    (void)parameters;
    await_flag(&let_go);
}

void start_waiting_kernel(void)
{
    static const fake_kernel kernels[] = {{"wait", wait_for_word, {0}}, {0}};
    static const fake_image image = {FAKE_IMAGE, kernels};
    void *function;
    let_go = false;
    CHECK_CU(cuModuleLoadData(&module, &image));
    CHECK_CU(cuModuleGetFunction(&function, module, "wait"));
    CHECK_CU(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL));
}

void end_waiting_kernel(void)
{
    CHECK_EQ(cuStreamQuery(NULL), CU_NOT_READY);
    let_go = true;
    CHECK_CU(cuModuleUnload(module));
}
