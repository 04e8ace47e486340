#include "net/near.h"

#include "base/text.h"

#include <ctype.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct place {
    char path[PATH_MAX]; /* ".../pci0000:00/BRIDGE/.../DEVICE/", or "" if unknown */
    long numa_node;      /* -1 if unknown */
} place;

static void locate(const char *link, place *at)
{
    char real[PATH_MAX], text[16];
    *at = (place){.numa_node = -1};
    if (!realpath(link, real) || snprintf(at->path, sizeof at->path, "%s/", real) >= PATH_MAX)
        return;
    if (*wf_read_text(text, sizeof text, "%snuma_node", at->path))
        at->numa_node = strtol(text, NULL, 10);
}

/* Larger is nearer: 0 for nothing in common, 1 for a NUMA node, 2 for a root complex, and one more
 * for each bridge. */
static int nearness(const place *gpu, const char *sysfs, const char *kind, const char *name)
{
    char link[PATH_MAX];
    place nic;
    snprintf(link, sizeof link, "%s/class/%s/%s/device", sysfs, kind, name);
    locate(link, &nic);
    int shared = 0;
    for (size_t start = 0, end; gpu->path[start]; start = end) {
        end = start + strcspn(gpu->path + start, "/") + 1;
        if (strncmp(gpu->path, nic.path, end) != 0)
            break;
        const char *part = gpu->path + start;
        bool root = strncmp(part, "pci", 3) == 0 && memchr(part, ':', end - start);
        shared += shared || root;
    }
    /* A virtual machine may put every node's devices under one root. */
    if (shared <= 1 && gpu->numa_node >= 0 && nic.numa_node >= 0)
        return gpu->numa_node == nic.numa_node ? shared + 1 : 0;
    return shared ? shared + 1 : 0;
}

size_t wf_nearest_nic(const char *sysfs, const char *gpu, const char *kind, const char *const *nics,
                      size_t count, size_t turn)
{
    char link[PATH_MAX];
    place at = {.numa_node = -1};
    if (*gpu && snprintf(link, sizeof link, "%s/bus/pci/devices/%s", sysfs, gpu) < PATH_MAX) {
        /* CUDA writes the address in capitals. */
        for (char *c = link + strlen(link) - strlen(gpu); *c; c++)
            *c = (char)tolower((unsigned char)*c);
        locate(link, &at);
    }
    int best = 0;
    size_t ties = 0;
    for (size_t i = 0; i < count; i++) {
        int near = nearness(&at, sysfs, kind, nics[i]);
        ties = near > best ? 1 : ties + (near == best);
        best = near > best ? near : best;
    }
    for (size_t i = 0, seen = 0; i < count && ties; i++)
        if (nearness(&at, sysfs, kind, nics[i]) == best && seen++ == turn % ties)
            return i;
    return 0;
}
