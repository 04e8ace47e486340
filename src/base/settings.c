#include "base/settings.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>

#define MOST_SECONDS 1e9

const char *wf_variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

weft_status wf_read_seconds(const char *name, double seconds, uint64_t *nanoseconds)
{
    if (!(seconds >= 0 && seconds <= MOST_SECONDS))
        return wf_fail(WEFT_INVALID, "%s is %g; give seconds, from 0 (the default) to %g", name,
                       seconds, MOST_SECONDS);
    if (seconds > 0)
        *nanoseconds = (uint64_t)(seconds * 1e9) + 1;
    return WEFT_OK;
}

static weft_status read_time(const char *name, uint64_t *nanoseconds)
{
    const char *text = wf_variable(name);
    if (!text)
        return WEFT_OK;
    /* "0.5" means the same whatever locale the program has chosen. */
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        return wf_no_memory();
    char *end;
    double seconds = strtod_l(text, &end, plain);
    freelocale(plain);
    if (*end || !(seconds > 0 && seconds <= MOST_SECONDS))
        return wf_fail(WEFT_INVALID, "%s=%.40s is not a positive number of seconds", name, text);
    return wf_read_seconds(name, seconds, nanoseconds);
}

weft_status wf_read_silence(double option, uint64_t *timeout, uint64_t *silence)
{
    const char *text = wf_variable("WEFT_SILENCE");
    bool off = text && strcmp(text, "off") == 0;
    *silence = *timeout / 4 * 3 > 5 * WF_SECOND ? *timeout / 4 * 3 : 5 * WF_SECOND;
    if (!off && read_time("WEFT_SILENCE", silence) != WEFT_OK)
        return wf_fail(WEFT_INVALID, "%s, nor `off`", weft_last_error());
    WF_TRY(wf_read_seconds("the option `silence`", option, silence));
    if (*silence < WF_SECOND / 2)
        return wf_fail(WEFT_INVALID, "%s is under 0.5 seconds, which a busy host could not keep to",
                       option > 0 ? "the option `silence`" : "WEFT_SILENCE");
    if (off)
        *timeout = *silence = (uint64_t)MOST_SECONDS * WF_SECOND;
    return WEFT_OK;
}

static weft_status read_log_level(void)
{
    static const char *const names[] = {"off", "error", "info", "debug"};
    const char *text = wf_variable("WEFT_LOG");
    for (int level = WF_LOG_OFF; level <= WF_LOG_DEBUG; level++)
        if (!text || strcmp(text, names[level]) == 0) {
            wf_log_set_level((wf_level)level);
            return WEFT_OK;
        }
    return wf_fail(WEFT_INVALID, "WEFT_LOG=%.40s is not one of off, error, info, debug", text);
}

weft_route wf_forced_route(void)
{
    const char *text = wf_variable("WEFT_ROUTE");
    return !text                         ? WEFT_ROUTE_NONE
           : strcmp(text, "direct") == 0 ? WEFT_ROUTE_DIRECT
           : strcmp(text, "proxy") == 0  ? WEFT_ROUTE_PROXY
           : strcmp(text, "mlx5") == 0   ? WEFT_ROUTE_MLX5
                                         : WEFT_ROUTE_NONE;
}

const char *wf_network_choice(const char *option)
{
    const char *text = wf_variable("WEFT_NETWORK");
    return option[0] || !text ? option : text;
}

static weft_status read_route(void)
{
    const char *text = wf_variable("WEFT_ROUTE");
    if (!text || wf_forced_route() != WEFT_ROUTE_NONE)
        return WEFT_OK;
    return wf_fail(WEFT_INVALID, "WEFT_ROUTE=%.40s is not one of direct, proxy, mlx5", text);
}

static bool is_word(const char *text, size_t length, const char *word)
{
    return strlen(word) == length && strncmp(text, word, length) == 0;
}

/* DEVICE[:PORT[:GID]] */
static bool read_device(const char *text, size_t length, wf_nic_wish *wish)
{
    const char *end = text + length;
    int *numbers[] = {&wish->port, &wish->gid};
    length = strcspn(text, ":, \t");
    if (!length || length >= sizeof wish->device || wish->device[0])
        return false;
    memcpy(wish->device, text, length);
    text += length;
    for (int i = 0; i < 2 && *text == ':'; i++, text += length) {
        length = strspn(++text, "0123456789");
        *numbers[i] = length - 1 < 3 ? (int)strtol(text, NULL, 10) : -1;
        if (*numbers[i] < !i || *numbers[i] > UINT8_MAX)
            return false;
    }
    return text == end;
}

weft_status wf_read_nic(const char *option, wf_nic_wish *wish)
{
    const bool is_option = option && *option;
    const char *text = is_option ? option : wf_variable("WEFT_NIC");
    *wish = (wf_nic_wish){.is_set = text, .gid = -1};
    for (const char *next = text; next; next = *next ? next + 1 : NULL) {
        const size_t length = strcspn(next, ",");
        const bool rc = is_word(next, length, "rc"), dc = is_word(next, length, "dc");
        bool fits = true;
        if (rc || dc) {
            fits = wish->transport == WF_BY_SIZE;
            wish->transport = rc ? WF_RC : WF_DC;
        } else if (is_word(next, length, "cpu-doorbell")) {
            wish->cpu_rings = true;
        } else if (is_word(next, length, "host-queues")) {
            wish->host_queues = true;
        } else if (!is_word(next, length, "auto")) {
            fits = read_device(next, length, wish);
        }
        if (!fits)
            return wf_fail(WEFT_INVALID,
                           "%s%.80s is not a list, with commas, of auto, rc or dc, cpu-doorbell, "
                           "host-queues and one DEVICE[:PORT[:GID]]",
                           is_option ? "the option `nic`: " : "WEFT_NIC=", text);
        next += length;
    }
    return WEFT_OK;
}

static const char *const features[WF_FEATURES] = {"multicast", "fabric", "gdrcopy"};

static weft_status read_disabled(unsigned *disabled)
{
    *disabled = 0;
    for (const char *next = wf_variable("WEFT_DISABLE"); next; next = *next ? next + 1 : NULL) {
        size_t length = strcspn(next, ",");
        int found = 0;
        while (found < WF_FEATURES && !is_word(next, length, features[found]))
            found++;
        if (found == WF_FEATURES)
            return wf_fail(WEFT_INVALID,
                           "WEFT_DISABLE=%.40s is not a list, with commas, of multicast, fabric, "
                           "gdrcopy",
                           wf_variable("WEFT_DISABLE"));
        *disabled |= 1U << found;
        next += length;
    }
    return WEFT_OK;
}

weft_status wf_check_enabled(wf_feature feature)
{
    unsigned disabled;
    WF_TRY(read_disabled(&disabled));
    if (disabled >> feature & 1)
        return wf_fail(WEFT_UNSUPPORTED, "WEFT_DISABLE names %s", features[feature]);
    return WEFT_OK;
}

weft_status wf_check_need(const char *name, weft_need need)
{
    if ((unsigned)need > WEFT_NEED_PREFERRED)
        return wf_fail(WEFT_INVALID, "`%s` is %d, which is not a weft_need", name, (int)need);
    return WEFT_OK;
}

weft_status wf_read_seed(uint64_t *seed)
{
    const char *text = wf_variable("WEFT_CHECK");
    *seed = 0;
    if (!text)
        return WEFT_OK;
    if (text[strspn(text, "0123456789")] || strlen(text) > 18)
        return wf_fail(WEFT_INVALID, "WEFT_CHECK=%.40s is not a seed: a number of up to 18 digits",
                       text);
    *seed = strtoull(text, NULL, 10) + 1;
    return WEFT_OK;
}

weft_status wf_read_environment(uint64_t *timeout)
{
    *timeout = WF_DEFAULT_TIMEOUT;
    WF_TRY(read_log_level());
    WF_TRY(read_time("WEFT_TIMEOUT", timeout));
    WF_TRY(read_route());
    wf_nic_wish wish;
    WF_TRY(wf_read_nic(NULL, &wish));
    unsigned disabled;
    WF_TRY(read_disabled(&disabled));
    uint64_t seed;
    WF_TRY(wf_read_seed(&seed));
    return WEFT_OK;
}
