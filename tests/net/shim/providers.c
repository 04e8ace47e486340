/* The functions that libfabric exports. */
#include "inside.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The build gives its path, since its name is this library's. */
#ifndef SHIM_REAL_LIBRARY
#define SHIM_REAL_LIBRARY ""
#endif

#define EFA_MR (FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_PROV_KEY | FI_MR_ALLOCATED)
#define CXI_MR (FI_MR_ENDPOINT | FI_MR_ALLOCATED)

static const persona personas[] = {
    {"efa", {"rdmap0s6", "rdmap0s7"}, FI_CONTEXT2, EFA_MR, FI_ADDR_EFA, 32, 256 << 10, 48},
    {"cxi", {"cxi0", "cxi1"}, 0, CXI_MR, FI_ADDR_CXI, 4, (1 << 20) - 1, 256},
};

#define FUNCTIONS(X) X(version) X(getinfo) X(dupinfo) X(freeinfo) X(fabric) X(strerror)
static struct {
/* NOLINTNEXTLINE(bugprone-macro-parentheses): it is a declarator. */
#define MEMBER(name) __typeof__(fi_##name) *name;
    FUNCTIONS(MEMBER)
} real;

static void load(void)
{
    void *library = dlopen(SHIM_REAL_LIBRARY, RTLD_NOW | RTLD_LOCAL);
    DEMAND(library, "the real libfabric must be there");
#define LOOK_UP(name) *(void **)&real.name = dlsym(library, "fi_" #name);
    FUNCTIONS(LOOK_UP)
}

void shim_violate(const char *rule)
{
    fprintf(stderr, "the shim's rule is broken: %s\n", rule);
    abort();
}

const char *shim_word(const char *word)
{
    const char *words = getenv("SHIM"), *found = words ? strstr(words, word) : NULL;
    return found ? found + strlen(word) : NULL;
}

static const persona *persona_of(const char *name)
{
    for (size_t i = 0; name && i < sizeof personas / sizeof *personas; i++)
        if (strcmp(name, personas[i].name) == 0)
            return &personas[i];
    return NULL;
}

/* A NIC's description never changes, so its copies are itself. */
static int keep_nic(struct fid *nic)
{
    (void)nic;
    return 0;
}

static int copy_nic(struct fid *nic, int command, void *copy)
{
    *(struct fid **)copy = nic;
    return command == FI_DUP ? 0 : -FI_ENOSYS;
}

static struct fid_nic *describe_nic(const persona *is, size_t index)
{
    static struct fi_ops calls = {sizeof calls, .close = keep_nic, .control = copy_nic};
    static struct fi_device_attr devices[2][2];
    static struct fid_nic nics[2][2];
    struct fid_nic *nic = &nics[is - personas][index];
    if (!nic->device_attr) {
        *nic = (struct fid_nic){.fid.ops = &calls, .device_attr = &devices[is - personas][index]};
        nic->device_attr->name = (char *)is->nics[index];
    }
    return nic;
}

static struct fi_info *describe(const persona *is, size_t nic, const char *fabric, uint32_t version,
                                uint64_t caps, struct fi_info *next)
{
    struct fi_info *info = real.dupinfo(NULL);
    DEMAND(info && asprintf(&info->domain_attr->name, "%s-rdm", is->nics[nic]) > 0, "memory");
    info->next = next;
    info->caps = caps;
    info->mode = is->mode;
    info->addr_format = is->address_format;
    info->nic = describe_nic(is, nic);
    info->ep_attr->type = FI_EP_RDM;
    info->ep_attr->max_msg_size = is->most_bytes;
    info->tx_attr->size = info->rx_attr->size = is->queue;
    info->domain_attr->mr_mode = is->mr_mode | (caps & FI_HMEM ? FI_MR_HMEM : 0);
    info->domain_attr->mr_key_size = 4;
    info->fabric_attr->name = strdup(fabric);
    info->fabric_attr->prov_name = strdup(is->name);
    info->fabric_attr->api_version = version;
    return info;
}

uint32_t fi_version(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return real.version();
}

int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
               const struct fi_info *hints, struct fi_info **info)
{
    const persona *is =
        hints && hints->fabric_attr ? persona_of(hints->fabric_attr->prov_name) : NULL;
    if (!is)
        return real.getinfo(version, node, service, flags, hints, info);
    *info = NULL;
    bool hmem = hints->caps & FI_HMEM;
    int needed = is->mr_mode | (hmem ? FI_MR_HMEM : 0);
    if (node || hints->ep_attr->type != FI_EP_RDM || (hints->mode & is->mode) != is->mode ||
        (hints->domain_attr->mr_mode & needed) != needed || (hmem && !shim_word("hmem")) ||
        (hints->caps & ~(FI_MSG | FI_RMA | FI_HMEM)) || hints->tx_attr->msg_order ||
        hints->domain_attr->data_progress == FI_PROGRESS_AUTO)
        return -FI_ENODATA;
    for (size_t nic = 2; nic--;)
        *info = describe(is, nic, is->name, version, hints->caps, *info);
    if (is->mode & FI_CONTEXT2)
        *info = describe(is, 0, "efa-direct", version, hints->caps, *info);
    return 0;
}

struct fi_info *fi_dupinfo(const struct fi_info *info)
{
    return real.dupinfo(info);
}

void fi_freeinfo(struct fi_info *info)
{
    real.freeinfo(info);
}

const char *fi_strerror(int errnum)
{
    return real.strerror(errnum);
}

/* tcp's own reliable endpoints, under either of their names. */
static struct fi_info *find_carrier(uint32_t version, const char *name)
{
    struct fi_info *hints = real.dupinfo(NULL), *all = NULL, *found = NULL;
    DEMAND(hints, "memory");
    hints->caps = FI_MSG | FI_RMA;
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->control_progress = hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    hints->fabric_attr->prov_name = strdup(name);
    real.getinfo(version, "127.0.0.1", NULL, FI_SOURCE, hints, &all);
    for (const struct fi_info *info = all; info && !found; info = info->next)
        if (strcmp(info->fabric_attr->prov_name, name) == 0)
            found = real.dupinfo(info);
    real.freeinfo(all);
    real.freeinfo(hints);
    return found;
}

int fi_fabric(struct fi_fabric_attr *attributes, struct fid_fabric **fabric, void *context)
{
    const persona *is = persona_of(attributes->prov_name);
    if (!is)
        return real.fabric(attributes, fabric, context);
    DEMAND(strcmp(attributes->name, is->name) == 0, "efa-direct has no large messages");
    char broken[16];
    snprintf(broken, sizeof broken, "broken=%s", is->name);
    if (shim_word(broken))
        return -FI_EACCES;
    struct fi_info *info = find_carrier(attributes->api_version, "tcp");
    info = info ? info : find_carrier(attributes->api_version, "net");
    DEMAND(info && real.fabric(info->fabric_attr, fabric, NULL) == 0, "tcp must work");
    /* tcp follows this, though it does not ask for it. */
    info->domain_attr->mr_mode = is->mr_mode & FI_MR_VIRT_ADDR;
    *fabric = shim_wrap(is, info, *fabric);
    return 0;
}
