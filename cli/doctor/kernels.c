/* Takes the place of src/gpu/image.c. The doctor reads the kernels from the shared library that
 * came with it, since a copy would double the size of a package. */
#include "gpu/image.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* Where the library is in a build. An installation may have it elsewhere. */
#define TO_BUILT "../../lib"
#ifndef TO_LIBRARY
#define TO_LIBRARY TO_BUILT
#endif

static const wf_image_contents *contents;

static const void *find_section(const char *file, size_t bytes)
{
    const ElfW(Ehdr) *head = (const void *)file;
    /* The table comes last, so a file that was cut short ends here. */
    if (bytes < sizeof *head || memcmp(head->e_ident, ELFMAG, SELFMAG) != 0 ||
        head->e_shoff + head->e_shnum * sizeof(ElfW(Shdr)) > bytes)
        return NULL;
    const ElfW(Shdr) *sections = (const void *)(file + head->e_shoff);
    for (int i = 0; i < head->e_shnum; i++) {
        const char *name = file + sections[head->e_shstrndx].sh_offset + sections[i].sh_name;
        if (strcmp(name, WF_IMAGE_SECTION) == 0)
            return file + sections[i].sh_offset;
    }
    return NULL;
}

/* `folder` starts at this program's. */
static int open_library(const char *folder)
{
    char path[2 * PATH_MAX] = "";
    char *slash = readlink("/proc/self/exe", path, PATH_MAX) > 0 ? strrchr(path, '/') : NULL;
    if (!slash)
        return -1;
    snprintf(slash, PATH_MAX, "/%s/libweft.so.%d", folder, WEFT_VERSION_MAJOR);
    return open(path, O_RDONLY | O_CLOEXEC);
}

static void read_library(void)
{
    struct stat status;
    const char *why = "it is damaged";
    int file = open_library(TO_LIBRARY);
    if (file < 0)
        file = open_library(TO_BUILT);
    if (file < 0 || fstat(file, &status) != 0) {
        why = strerror(errno);
    } else {
        const char *start = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
        contents = start == MAP_FAILED ? NULL : find_section(start, (size_t)status.st_size);
    }
    if (file >= 0)
        close(file);
    if (!contents)
        fprintf(stderr,
                "weft doctor: cannot read the kernels of libweft.so: %s; install all of Weft\n",
                why);
}

const void *wf_kernel_image(int index, bool mlx5)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_library);
    return contents ? wf_image_find(contents, index, mlx5) : NULL;
}
