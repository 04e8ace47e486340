#include "base/witness.h"

#include "base/process.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MOST_ANCESTORS 64

wf_name wf_witness_name(pid_t listener)
{
    /* Containers may share their sockets' names, and not their process ids. */
    struct stat space = {0};
    stat("/proc/self/ns/pid", &space);
    const uint64_t halves[2] = {space.st_ino, (uint64_t)listener};
    wf_name name;
    memcpy(&name, halves, sizeof name);
    return name;
}

static pid_t parent_of(pid_t pid)
{
    wf_process process;
    wf_process_read(pid, &process);
    return process.parent;
}

void wf_witness_tell(wf_testimony testimony)
{
    char message[WF_MESSAGE_BYTES];
    snprintf(message, sizeof message, "%s", weft_last_error());
    const uint8_t byte = (uint8_t)testimony;
    pid_t pid = getppid();
    for (int i = 0; i < MOST_ANCESTORS && pid > 0; i++, pid = parent_of(pid)) {
        const wf_name name = wf_witness_name(pid);
        int fd;
        if (wf_socket_connect(&name, SOCK_SEQPACKET, &fd) == WEFT_OK)
            wf_socket_send(fd, NULL, &byte, sizeof byte, -1);
        wf_close(&fd);
    }
    wf_say("%s", message);
}
