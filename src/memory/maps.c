/* Finds what is behind the caller's host memory, from the process's own memory map. */
#include "memory/memory.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#define REMEDY "use weft_memory_alloc, or a MAP_SHARED mapping whose descriptor stays open"

typedef struct mapping {
    uint64_t start, end, offset, inode;
    dev_t device;
    bool writable, shared;
    const char *path;
} mapping;

/* "start-end rw-s offset major:minor inode path" */
static mapping parse(char *line)
{
    mapping map = {0};
    char *next;
    map.start = strtoull(line, &next, 16);
    map.end = strtoull(next + 1, &next, 16);
    map.writable = strncmp(next, " rw", 3) == 0;
    map.shared = next[4] == 's';
    map.offset = strtoull(next + 5, &next, 16);
    unsigned high = (unsigned)strtoul(next, &next, 16);
    unsigned low = (unsigned)strtoul(next + 1, &next, 16);
    map.device = makedev(high, low);
    map.inode = strtoull(next, &next, 10);
    next[strcspn(next, "\n")] = 0;
    map.path = next + strspn(next, " ");
    return map;
}

static bool same_file(const struct stat *file, const mapping *map)
{
    return S_ISREG(file->st_mode) && file->st_dev == map->device && file->st_ino == map->inode;
}

static bool is_behind(int fd, const mapping *map)
{
    struct stat file;
    return fstat(fd, &file) == 0 && same_file(&file, map) &&
           (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDWR;
}

static weft_status open_behind(mapping *map, int *fd)
{
    /* On btrfs and overlayfs, the map and stat give one file different devices. */
    struct stat file;
    bool named = stat(map->path, &file) == 0 && S_ISREG(file.st_mode) && file.st_ino == map->inode;
    if (named)
        map->device = file.st_dev;
    DIR *open_files = opendir("/proc/self/fd");
    if (!open_files)
        return wf_fail_errno("opendir(/proc/self/fd)");
    int error = 0;
    *fd = -1;
    for (struct dirent *entry; *fd < 0 && (entry = readdir(open_files));) {
        /* By name: the descriptors belong to other threads, which may be closing them. */
        if (fstatat(dirfd(open_files), entry->d_name, &file, 0) != 0 || !same_file(&file, map))
            continue;
        *fd = fcntl((int)strtol(entry->d_name, NULL, 10), F_DUPFD_CLOEXEC, 0);
        error = *fd < 0 ? errno : 0;
        /* It may be read-only, or its number may have been reused meanwhile. */
        if (*fd >= 0 && !is_behind(*fd, map))
            wf_close(fd);
    }
    closedir(open_files);
    if (*fd < 0 && named) {
        *fd = open(map->path, O_RDWR | O_CLOEXEC);
        error = *fd < 0 ? errno : 0;
        if (*fd >= 0 && !is_behind(*fd, map))
            wf_close(fd);
    }
    if (*fd >= 0)
        return WEFT_OK;
    return wf_is_shortage(error)
               ? wf_fail_with("opening the mapped file", error)
               : wf_needs_proxy("a shared mapping with no open descriptor", REMEDY);
}

/* Whole mappings, because huge pages cannot be mapped in part. */
static weft_status add_mapping(wf_memory *memory, mapping *map)
{
    if (!map->shared)
        return wf_needs_proxy("private host memory", REMEDY);
    if (!memory->offer.pieces)
        memory->offer.lead = memory->base - map->start;
    int fd;
    WF_TRY(open_behind(map, &fd));
    return wf_memory_add_piece(
        memory, (wf_piece){.fd = fd, .offset = map->offset, .bytes = map->end - map->start});
}

weft_status wf_find_files(wf_memory *memory, bool for_others)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps)
        return wf_fail_errno("fopen(/proc/self/maps)");
    uint64_t next = memory->base, end = next + memory->offer.bytes;
    weft_status status = WEFT_OK;
    char *line = NULL;
    size_t room = 0;
    while (status == WEFT_OK && next < end) {
        if (getline(&line, &room, maps) < 0) {
            status = feof(maps) ? WEFT_OK : wf_fail_errno("reading /proc/self/maps");
            break;
        }
        mapping map = parse(line);
        if (map.end <= next)
            continue;
        if (map.start > next || !map.writable)
            break;
        if (for_others) {
            /* A mapping that grew while the map was being read starts where the last ended. */
            if (memory->offer.pieces) {
                map.offset += next - map.start;
                map.start = next;
            }
            status = add_mapping(memory, &map);
        }
        next = map.end;
    }
    free(line);
    fclose(maps);
    if (status == WEFT_OK && next < end)
        return wf_fail(WEFT_INVALID,
                       "byte %llu of the range at %p is neither writable host memory nor memory "
                       "of the rank's GPU",
                       (unsigned long long)(next - memory->base), (void *)memory->base);
    return status;
}
