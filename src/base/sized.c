#include "base/sized.h"

#include <string.h>

#define MOST_STRUCT_BYTES 4096U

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
