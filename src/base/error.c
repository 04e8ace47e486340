#include "base/error.h"

#include "base/finding.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* A key and not _Thread_local, which would link the library to the dynamic loader. */
static pthread_key_t message_key;
static bool have_key;
static pthread_once_t key_once = PTHREAD_ONCE_INIT;
static _Atomic wf_level log_level;

static void make_key(void)
{
    have_key = pthread_key_create(&message_key, free) == 0;
}

static char *message_buffer(void)
{
    pthread_once(&key_once, make_key);
    if (!have_key)
        return NULL;
    char *buffer = pthread_getspecific(message_key);
    if (!buffer) {
        buffer = calloc(1, WF_SAID_BYTES);
        if (buffer && pthread_setspecific(message_key, buffer) != 0) {
            free(buffer);
            return NULL;
        }
    }
    return buffer;
}

const char *weft_last_error(void)
{
    const char *buffer = message_buffer();
    return buffer ? buffer : "out of host memory";
}

void wf_say(const char *format, ...)
{
    char text[WF_SAID_BYTES];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    char *buffer = message_buffer();
    if (buffer)
        memcpy(buffer, text, strlen(text) + 1);
}

bool wf_is_shortage(int error)
{
    return error == ENOMEM || error == ENOSPC || error == EMFILE || error == ENFILE ||
           error == ENOBUFS || error == EFBIG;
}

void wf_say_errno(const char *call, int error)
{
    char text[128];
    wf_say("%s failed: %s%s", call, strerror_r(error, text, sizeof text),
           error == EMFILE ? "; raise `ulimit -n`" : "");
}

void wf_roll_add(wf_roll *roll, int number)
{
    const wf_roll old = *roll;
    if (roll->count++ < 8)
        snprintf(roll->text, sizeof roll->text, "%s%.70s%s %d", old.count == 1 ? "s" : "", old.text,
                 old.count ? "," : "", number);
    else if (old.count == 8)
        snprintf(roll->text, sizeof roll->text, "%.80s and more", old.text);
}

weft_status wf_finish(const char *call, weft_status status)
{
    if (status == WEFT_OK)
        return status;
    wf_say("%s: %s", call, weft_last_error());
    if (status != WEFT_AGAIN)
        wf_log(WF_LOG_ERROR, "%s", weft_last_error());
    if (status == WEFT_MISMATCH)
        wf_report_mismatch(weft_last_error());
    return status;
}

void wf_log_set_level(wf_level level)
{
    log_level = level;
}

void wf_log(wf_level level, const char *format, ...)
{
    if (level > log_level)
        return;
    char text[WF_SAID_BYTES];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    fprintf(stderr, "weft[%d]: %s\n", (int)getpid(), text);
}

uint32_t weft_version(void)
{
    return WEFT_VERSION;
}

const char *weft_status_name(weft_status status)
{
    static const char *const names[] = {
        [WEFT_OK] = "ok",
        [WEFT_AGAIN] = "not yet",
        [WEFT_TIMEOUT] = "timeout",
        [WEFT_PEER_LOST] = "peer lost",
        [WEFT_ABORTED] = "aborted",
        [WEFT_INVALID] = "invalid argument",
        [WEFT_BAD_RANK] = "no such rank",
        [WEFT_OUT_OF_BOUNDS] = "out of bounds",
        [WEFT_MISALIGNED] = "misaligned",
        [WEFT_MISMATCH] = "ranks disagree",
        [WEFT_UNSUPPORTED] = "unsupported",
        [WEFT_NO_MEMORY] = "out of memory",
        [WEFT_NO_DRIVER] = "no GPU driver",
        [WEFT_BAD_VERSION] = "version mismatch",
        [WEFT_SYSTEM_ERROR] = "system error",
        [WEFT_DRIVER_ERROR] = "GPU driver error",
        [WEFT_VOTED_OUT] = "voted out",
        [WEFT_NO_QUORUM] = "no quorum",
    };
    return (size_t)status < COUNT(names) ? names[status] : "unknown status";
}

const char *weft_route_name(weft_route route)
{
    static const char *const names[] = {"none", "direct", "proxy", "mlx5"};
    return (size_t)route < COUNT(names) ? names[route] : "unknown route";
}

const char *weft_op_name(weft_op op)
{
    static const char *const names[] = {
        [WEFT_OP_PUT] = "put",
        [WEFT_OP_GET] = "get",
        [WEFT_OP_PUT_VALUE] = "put_value",
        [WEFT_OP_GET_VALUE] = "get_value",
        [WEFT_OP_NOTIFY] = "notify",
        [WEFT_OP_ATOMIC] = "atomic",
        [WEFT_OP_PACKET_PUT] = "packet_put",
        [WEFT_OP_PACKET_WAIT] = "packet_wait",
        [WEFT_OP_WAIT] = "wait",
        [WEFT_OP_WAIT_WORD] = "wait_word",
        [WEFT_OP_WAIT_COUNTER] = "wait_counter",
        [WEFT_OP_SIGNAL_RESET] = "signal_reset",
        [WEFT_OP_COUNTER_RESET] = "counter_reset",
        [WEFT_OP_FLUSH] = "flush",
        [WEFT_OP_QUIET] = "quiet",
        [WEFT_OP_FENCE] = "fence",
        [WEFT_OP_SYNC] = "sync",
        [WEFT_OP_BARRIER] = "barrier",
        [WEFT_OP_MULTICAST_STORE] = "multicast_store",
        [WEFT_OP_MULTICAST_REDUCE] = "multicast_reduce",
        [WEFT_OP_MULTICAST_LOAD_REDUCE] = "multicast_load_reduce",
        [WEFT_OP_MULTICAST_NOTIFY] = "multicast_notify",
        [WEFT_OP_COLLECTIVE] = "collective",
        [WEFT_OP_QUEUE] = "queue",
    };
    return (size_t)op < COUNT(names) ? names[op] : "unknown operation";
}
