/* Errors and the log. */
#ifndef WF_BASE_ERROR_H
#define WF_BASE_ERROR_H

#include <weft/weft.h>

#define WF_MESSAGE_BYTES 384
/* A thread's own message may be longer: a timeout's has a line for each rank. */
#define WF_SAID_BYTES 4096
#define WF_PRINTF(n) __attribute__((format(printf, n, (n) + 1)))

#define WF_TRY(call)                 \
    do {                             \
        weft_status tried_ = (call); \
        if (tried_ != WEFT_OK)       \
            return tried_;           \
    } while (0)

/* Sets this thread's message. The arguments may include the old one. */
void wf_say(const char *format, ...) WF_PRINTF(1);
/* A macro, so that the analyser sees which status comes back. */
#define wf_fail(status, ...) (wf_say(__VA_ARGS__), (weft_status)(status))
/* Reports errno, from the system call `call`. */
void wf_say_errno(const char *call, int error);
bool wf_is_shortage(int error);
#define wf_fail_errno(call) wf_fail_with(call, errno)

static inline weft_status wf_fail_with(const char *call, int error)
{
    wf_say_errno(call, error);
    return wf_is_shortage(error) ? WEFT_NO_MEMORY : WEFT_SYSTEM_ERROR;
}

static inline weft_status wf_no_memory(void)
{
    return wf_fail(WEFT_NO_MEMORY, "out of host memory");
}

static inline weft_status wf_need(const void *pointer, const char *name)
{
    return pointer ? WEFT_OK : wf_fail(WEFT_INVALID, "%s is null", name);
}

/* A failure's status as another host sent it: one that a caller can be given. */
static inline weft_status wf_status_heard(weft_status status)
{
    return status > WEFT_AGAIN && status <= WEFT_DRIVER_ERROR ? status : WEFT_BAD_VERSION;
}

/* Numbers to follow a noun in a message: " 3", "s 1, 2", or eight of them "and more". */
typedef struct wf_roll {
    int count;
    char text[96];
} wf_roll;

void wf_roll_add(wf_roll *roll, int number);

/* Ends a public call: puts its name before the message of a failure, and logs that. */
weft_status wf_finish(const char *call, weft_status status);

typedef enum wf_level {
    WF_LOG_OFF,
    WF_LOG_ERROR,
    WF_LOG_INFO,
    WF_LOG_DEBUG
} wf_level;

void wf_log_set_level(wf_level level);
void wf_log(wf_level level, const char *format, ...) WF_PRINTF(2);

#endif
