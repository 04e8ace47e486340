/* Reads FAKE_MACHINE. */
#include "inside.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NUMBERS(X)                     \
    X(machine, gpus, int)              \
    X(machine, gpu_bytes, size_t)      \
    X(machine, no_switch, bool)        \
    X(machine, switch_slots, int)      \
    X(machine, multicast_unit, size_t) \
    X(machine, deaf_switch, bool)      \
    X(machine, fabric, fake_fabric)    \
    X(machine, nvml, fake_nvml)        \
    X(machine, no_peer_access, bool)   \
    X(machine, no_peer_atomics, bool)  \
    X(machine, no_vmm_rdma, bool)      \
    X(machine, no_stream_writes, bool) \
    X(machine, no_dmabuf, bool)        \
    X(machine, no_io_memory, bool)     \
    X(machine, orders_writes, bool)    \
    X(machine, mps, bool)              \
    X(machine, lenient, bool)          \
    X(place, host, int)                \
    X(place, cluster, int)             \
    X(place, clique, int)              \
    X(place, channel, int)

static fk_environment environment;

static long long number(const char *text)
{
    char *end;
    long long value = strtoll(text, &end, 0);
    if (end == text || *end)
        fk_die("FAKE_MACHINE: \"%s\" is not a number", text);
    return value;
}

static void add_fault(fake_action action, char *text)
{
    if (environment.fault_count == FK_COUNT(environment.faults))
        fk_die("FAKE_MACHINE has too many faults");
    char *call = environment.calls[environment.fault_count];
    snprintf(call, sizeof *environment.calls, "%s", strsep(&text, ":"));
    environment.faults[environment.fault_count++] =
        (fake_fault){call, 0, action, text ? (int)number(text) : 0};
}

static void read_word(char *value)
{
    static const char *const actions[] = {
        [FAKE_FAIL] = "fail", [FAKE_DELAY] = "delay", [FAKE_HANG] = "hang", [FAKE_EXIT] = "exit"};
    const char *name = strsep(&value, "=");
#define READ(part, field, type)                                     \
    if (strcmp(name, #field) == 0) {                                \
        environment.part.field = (type)(value ? number(value) : 1); \
        return;                                                     \
    }
    NUMBERS(READ)
    for (size_t i = 0; value && i < FK_COUNT(actions); i++)
        if (strcmp(name, actions[i]) == 0) {
            add_fault((fake_action)i, value);
            return;
        }
    if (!value || strcmp(name, "file") != 0)
        fk_die("FAKE_MACHINE: \"%s\" is not a setting; see fake.h", name);
    snprintf(environment.file, sizeof environment.file, "%s", value);
}

static void read_all(void)
{
    const char *given = getenv("FAKE_MACHINE");
    char text[1024], *rest;
    snprintf(text, sizeof text, "%s", given ? given : "");
    for (char *word = strtok_r(text, " ", &rest); word; word = strtok_r(NULL, " ", &rest))
        read_word(word);
    if (environment.place.host < 0 || environment.place.host >= FAKE_HOSTS)
        fk_die("FAKE_MACHINE: there is no host %d", environment.place.host);
}

const fk_environment *fk_read_environment(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_all);
    return &environment;
}
