/* The nearest NIC, in a made-up sysfs. */
#include "net/near.h"
#include "harness.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place)
{
    (void)facts, (void)kind, (void)place;
    return remove(path);
}

static char sysfs[] = "/tmp/weft-sysfs-XXXXXX";

static void remove_tree(void)
{
    nftw(sysfs, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

static void make_parents(char *path)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = 0;
        mkdir(path, 0700);
    }
}

/* `link` leads to the device at `path`. */
static void plug(const char *link, const char *path, int numa_node)
{
    char device[256], name[300];
    if (strstr(sysfs, "XXXXXX"))
        CHECK(mkdtemp(sysfs) && atexit(remove_tree) == 0);
    snprintf(device, sizeof device, "%s/devices/%s", sysfs, path);
    snprintf(name, sizeof name, "%s/numa_node", device);
    make_parents(name);
    FILE *file = fopen(name, "w");
    CHECK(file && fprintf(file, "%d\n", numa_node) > 0 && fclose(file) == 0);
    snprintf(name, sizeof name, "%s/%s", sysfs, link);
    make_parents(name);
    CHECK(symlink(device, name) == 0);
}

#define GPU(address, path, node) plug("bus/pci/devices/" address, path "/" address, node)
#define NIC(name, path, node) plug("class/infiniband/" name "/device", path, node)

/* `nics` has a letter for each. */
static char nearest(const char *gpu, const char *nics, size_t turn)
{
    char letters[8][2] = {0};
    const char *names[8];
    for (size_t i = 0; nics[i]; i++) {
        letters[i][0] = nics[i];
        names[i] = letters[i];
    }
    return nics[wf_nearest_nic(sysfs, gpu, "infiniband", names, strlen(nics), turn)];
}

static void a_switch_beats_a_root_beats_a_node(void)
{
    GPU("0000:1b:00.0", "pci0000:10/0000:10:01.0/0000:11:00.0/0000:12:00.0", 0);
    NIC("s", "pci0000:10/0000:10:01.0/0000:11:00.0/0000:12:01.0/0000:1c:00.0", 0);
    NIC("r", "pci0000:10/0000:10:02.0/0000:20:00.0", 0);
    NIC("n", "pci0000:30/0000:30:01.0/0000:31:00.0", 0);
    NIC("f", "pci0000:80/0000:80:01.0/0000:81:00.0", 1);
    for (size_t turn = 0; turn < 4; turn++) {
        CHECK_EQ(nearest("0000:1B:00.0", "xfnrs", turn), 's');
        CHECK_EQ(nearest("0000:1B:00.0", "xrfn", turn), 'r');
        CHECK_EQ(nearest("0000:1B:00.0", "fnx", turn), 'n');
        CHECK_EQ(nearest("0000:1B:00.0", "f", turn), 'f');
    }
}

static void ranks_take_turns_among_the_nearest(void)
{
    GPU("0000:07:00.0", "pci0000:00/0000:00:01.0/0000:01:00.0/0000:02:00.0", 0);
    NIC("a", "pci0000:00/0000:00:01.0/0000:01:00.0/0000:02:01.0/0000:08:00.0", 0);
    NIC("b", "pci0000:00/0000:00:01.0/0000:01:00.0/0000:02:02.0/0000:09:00.0", 0);
    NIC("c", "pci0000:00/0000:00:02.0/0000:0a:00.0", 0);
    for (size_t turn = 0; turn < 6; turn++) {
        CHECK_EQ(nearest("0000:07:00.0", "acb", turn), "ab"[turn % 2]);
        /* With no GPU, or one that sysfs hides, all are as near. */
        CHECK_EQ(nearest("", "acb", turn), "acb"[turn % 3]);
        CHECK_EQ(nearest("0000:99:00.0", "acb", turn), "acb"[turn % 3]);
    }
}

static void a_flat_virtual_machine_goes_by_node(void)
{
    GPU("0000:00:10.0", "pci0000:00", 1);
    GPU("0000:00:11.0", "pci0000:00", -1);
    NIC("a", "pci0000:00/0000:00:05.0", 0);
    NIC("b", "pci0000:00/0000:00:06.0", 1);
    for (size_t turn = 0; turn < 2; turn++) {
        CHECK_EQ(nearest("0000:00:10.0", "ab", turn), 'b');
        CHECK_EQ(nearest("0000:00:11.0", "ab", turn), "ab"[turn]);
    }
}

int main(int argc, char **argv)
{
    static const test_case cases[] = {
        CASE(a_switch_beats_a_root_beats_a_node),
        CASE(ranks_take_turns_among_the_nearest),
        CASE(a_flat_virtual_machine_goes_by_node),
    };
    return test_main(argc, argv, cases, COUNT(cases));
}
