/* Host memory, plain or pinned, shared as files. */
#include "memory/memory.h"

#include <fcntl.h>
#include <linux/mempolicy.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define WORTH_CHECKING ((size_t)1 << 20)
#define COMMIT_STEP ((size_t)16 << 20)

/* The number after `label` in a file, or the most there is. */
static uint64_t read_number(const char *path, const char *label, uint64_t unit)
{
    uint64_t number = UINT64_MAX;
    char line[128];
    FILE *file = fopen(path, "re");
    if (!file)
        return number;
    while (number == UINT64_MAX && fgets(line, sizeof line, file)) {
        char *start = line + strlen(label), *end;
        if (strncmp(line, label, strlen(label)) != 0)
            continue;
        uint64_t value = strtoull(start, &end, 10);
        if (end != start)
            number = value * unit;
    }
    fclose(file);
    return number;
}

/* The least that this process's control group, or any above it, has left. File cache can go. */
static uint64_t left_in_cgroups(void)
{
    uint64_t least = UINT64_MAX;
    char line[256], folder[300] = "/sys/fs/cgroup", path[320];
    const size_t root = strlen(folder);
    FILE *groups = fopen("/proc/self/cgroup", "re");
    while (groups && fgets(line, sizeof line, groups))
        if (strncmp(line, "0::/", 4) == 0)
            snprintf(folder + root, sizeof folder - root, "%.*s", (int)strcspn(line + 3, "\n"),
                     line + 3);
    if (groups)
        fclose(groups);
    for (; strlen(folder) >= root; *strrchr(folder, '/') = 0) {
        snprintf(path, sizeof path, "%s/memory.max", folder);
        uint64_t limit = read_number(path, "", 1);
        if (limit == UINT64_MAX)
            continue;
        snprintf(path, sizeof path, "%s/memory.stat", folder);
        uint64_t anonymous = read_number(path, "anon ", 1), shared = read_number(path, "shmem ", 1);
        uint64_t used = anonymous == UINT64_MAX || shared == UINT64_MAX ? 0 : anonymous + shared;
        uint64_t left = limit > used ? limit - used : 0;
        least = left < least ? left : least;
    }
    return least;
}

weft_status wf_check_available(size_t bytes)
{
    if (bytes < WORTH_CHECKING)
        return WEFT_OK;
    uint64_t available = read_number("/proc/meminfo", "MemAvailable:", 1024),
             left = left_in_cgroups();
    available = left < available ? left : available;
    if (bytes > available)
        return wf_fail(WEFT_NO_MEMORY, "this host has %llu bytes available",
                       (unsigned long long)available);
    return WEFT_OK;
}

/* In steps, since other ranks take memory meanwhile, and a signal undoes a whole call. */
static weft_status commit(int fd, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        size_t step = bytes - done < COMMIT_STEP ? bytes - done : COMMIT_STEP;
        WF_TRY(wf_check_available(bytes - done));
        if (fallocate(fd, 0, (off_t)done, (off_t)step) == 0 || errno == EOPNOTSUPP)
            done += step;
        else if (errno != EINTR)
            return wf_fail_errno("fallocate");
    }
    return WEFT_OK;
}

/* Only a preference: containers often forbid the call. */
static void prefer_node(const wf_memory *memory)
{
    unsigned long nodes[16] = {0};
    const int bits = 8 * sizeof *nodes;
    int node = memory->gpu ? memory->gpu->numa_node : -1;
    if (node < 0 || node >= 15 * bits)
        return;
    nodes[node / bits] = 1UL << node % bits;
    if (syscall(SYS_mbind, memory->reserved, memory->offer.span, MPOL_PREFERRED, nodes,
                8 * sizeof nodes, 0) != 0)
        wf_log(WF_LOG_INFO, "mbind is refused here: pinned memory may not be on node %d", node);
}

static weft_status import(wf_memory *memory, const wf_piece *pieces)
{
    void *reserved = mmap(NULL, memory->offer.span, PROT_NONE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (reserved == MAP_FAILED)
        return wf_fail_errno("mmap");
    memory->reserved = (uint64_t)reserved;
    memory->base = memory->reserved + memory->offer.lead;
    for (uint32_t i = 0; i < memory->offer.pieces; i++) {
        if (mmap((char *)reserved + memory->mapped, pieces[i].bytes, PROT_READ | PROT_WRITE,
                 MAP_SHARED | MAP_FIXED, pieces[i].fd, (off_t)pieces[i].offset) == MAP_FAILED)
            return wf_fail_errno("mmap");
        memory->mapped += pieces[i].bytes;
    }
    return WEFT_OK;
}

static weft_status create(wf_memory *memory)
{
    bool sparse = memory->traits & WF_SPARSE;
    size_t span = wf_round_up(memory->offer.bytes, wf_page_size());
    int fd;
    if (!sparse)
        WF_TRY(wf_check_available(span));
    WF_TRY(wf_memfd("weft", span, &fd));
    WF_TRY(wf_memory_add_piece(memory, (wf_piece){.fd = fd, .bytes = span}));
    WF_TRY(import(memory, memory->pieces));
    prefer_node(memory);
    return sparse ? WEFT_OK : commit(fd, span);
}

static weft_status describe(wf_memory *memory, weft_sharing sharing)
{
    bool known = memory->reserved || memory->pieces;
    return known ? WEFT_OK : wf_find_files(memory, sharing != WEFT_SHARING_THREADS);
}

static weft_status grant(wf_memory *memory, wf_gpu *gpu)
{
    return memory->pinned ? WEFT_OK
                          : wf_pin(gpu, memory->base, memory->offer.bytes, &memory->pinned);
}

static void release(wf_memory *memory)
{
    if (memory->pinned)
        wf_unpin(memory->base, memory->offer.bytes);
    if (memory->reserved)
        munmap((void *)memory->reserved, memory->offer.span);
}

const wf_memory_ops wf_file_ops = {create, describe, import, grant, release};
