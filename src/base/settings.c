#include "base/settings.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>

#define MOST_SECONDS 1e9
#define MOST_STRUCT_BYTES 4096U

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

/* Every struct still has its first layout, so `bytes` is also the least that a caller can have. */
static weft_status stated_size(const char *name, const void *theirs, size_t bytes, size_t *size)
{
    uint32_t stated;
    memcpy(&stated, theirs, sizeof stated);
    *size = stated ? stated : bytes;
    if (*size < bytes || *size > MOST_STRUCT_BYTES)
        return wf_fail(WEFT_INVALID, "%s.struct_size is %u; set it to sizeof(%s), or to 0", name,
                       stated, name);
    return WEFT_OK;
}

weft_status wf_struct_in(const char *name, const void *theirs, void *ours, size_t bytes)
{
    memset(ours, 0, bytes);
    if (!theirs)
        return WEFT_OK;
    size_t size;
    WF_TRY(stated_size(name, theirs, bytes, &size));
    for (size_t i = bytes; i < size; i++)
        if (((const char *)theirs)[i])
            return wf_fail(WEFT_BAD_VERSION,
                           "%s sets a field at byte %zu, which library %d.%d.%d does not have; "
                           "update the library",
                           name, i, WEFT_VERSION_MAJOR, WEFT_VERSION_MINOR, WEFT_VERSION_PATCH);
    memcpy(ours, theirs, bytes);
    return WEFT_OK;
}

weft_status wf_struct_out(const char *name, void *theirs, const void *ours, size_t bytes)
{
    if (!theirs)
        return wf_fail(WEFT_INVALID, "the %s to fill is null", name);
    size_t size, prefix = sizeof(uint32_t);
    WF_TRY(stated_size(name, theirs, bytes, &size));
    memcpy((char *)theirs + prefix, (const char *)ours + prefix, bytes - prefix);
    memset((char *)theirs + bytes, 0, size - bytes);
    return WEFT_OK;
}

weft_status wf_check_version(uint32_t version, uint32_t layout)
{
    /* Patch releases add nothing. */
    if (version / 100 <= WEFT_VERSION / 100 && layout == WEFT_LAYOUT)
        return WEFT_OK;
    return wf_fail(WEFT_BAD_VERSION,
                   "the program was built against Weft %u.%u.%u (layout %u), but "
                   "the library is %d.%d.%d (layout %d); update the older",
                   version / 10000, version / 100 % 100, version % 100, layout, WEFT_VERSION_MAJOR,
                   WEFT_VERSION_MINOR, WEFT_VERSION_PATCH, WEFT_LAYOUT);
}
