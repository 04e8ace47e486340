/* A rank's side of `weft run`: fetching the job's page, and reading its abort. */
#include "team/board.h"

#include "base/finding.h"
#include "base/settings.h"

#include <stdlib.h>
#include <sys/mman.h>

/* The checker may report after the last team has gone, so it has a mapping of its own. */
static void share_findings(int fd)
{
    void *page;
    if (wf_variable("WEFT_CHECK") && wf_map_shared(fd, sizeof(wf_job), &page) == WEFT_OK &&
        !wf_findings_share(&((wf_job *)page)->reported))
        wf_job_close(page);
}

static weft_status receive_job(int socket, uint64_t timeout, wf_job **job)
{
    uint32_t format = 0;
    int fd;
    weft_status status;
    uint64_t deadline = wf_clock() + timeout;
    while ((status = wf_socket_receive(socket, &format, sizeof format, &fd)) == WEFT_AGAIN) {
        if (wf_clock() >= deadline)
            return wf_fail(WEFT_TIMEOUT, "`weft run` does not answer");
        wf_socket_poll(socket, wf_milliseconds_until(deadline, 1000));
    }
    if (status == WEFT_INVALID || (status == WEFT_OK && format != WF_JOB_FORMAT))
        status = wf_fail(WEFT_BAD_VERSION,
                         "`weft run` has job format %u, this library %u; use the "
                         "`weft` that came with the library",
                         format, WF_JOB_FORMAT);
    void *page;
    if (status == WEFT_OK && (status = wf_map_shared(fd, sizeof **job, &page)) == WEFT_OK)
        *job = page;
    if (status == WEFT_OK)
        share_findings(fd);
    wf_close(&fd);
    return status;
}

weft_status wf_job_open(uint64_t timeout, wf_job **job)
{
    const char *text = getenv("WEFT_JOB");
    wf_name name;
    if (!text || !*text)
        return WEFT_OK;
    if (!wf_name_parse(text, &name))
        return wf_fail(WEFT_INVALID, "WEFT_JOB=%.40s was not set by `weft run`; unset it", text);
    int socket;
    weft_status status;
    for (uint64_t start = wf_clock();
         (status = wf_socket_connect(&name, SOCK_SEQPACKET, &socket)) == WEFT_AGAIN;) {
        if (wf_clock() - start >= timeout)
            return wf_fail(WEFT_TIMEOUT, "`weft run` does not answer");
        wf_back_off(wf_clock() - start);
    }
    if (status == WEFT_OK)
        status = receive_job(socket, timeout, job);
    wf_close(&socket);
    if (status == WEFT_PEER_LOST)
        wf_say("WEFT_JOB names a `weft run` that has ended; unset it");
    return status;
}

void wf_job_close(wf_job *job)
{
    if (job)
        munmap(job, sizeof *job);
}

weft_status wf_job_check(const wf_job *job)
{
    if (job && job->aborted)
        return wf_fail(WEFT_ABORTED, "the job was aborted: %.*s", (int)sizeof job->reason,
                       job->reason);
    return WEFT_OK;
}
