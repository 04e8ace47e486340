#include "service.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

weft_status service_open(job_service *service, int size, const wf_venue *venue)
{
    void *page;
    WF_TRY(wf_memfd("weft-job", sizeof(wf_job), &service->memory));
    WF_TRY(wf_map_shared(service->memory, sizeof(wf_job), &page));
    service->page = page;
    service->page->size = (uint32_t)size;
    service->page->venue = *venue;

    wf_name address;
    WF_TRY(wf_random(&address, sizeof address));
    weft_status status = wf_socket_bind(&address, SOCK_SEQPACKET, &service->listener);
    if (status == WEFT_AGAIN)
        return wf_fail(WEFT_SYSTEM_ERROR, "the name of the job's socket is taken; try again");
    WF_TRY(status);

    char address_text[WF_NAME_TEXT_BYTES], size_text[16];
    wf_name_format(&address, address_text);
    snprintf(size_text, sizeof size_text, "%d", size);
    if (setenv("WEFT_JOB", address_text, 1) != 0 || setenv("WEFT_SIZE", size_text, 1) != 0)
        return wf_no_memory();
    return WEFT_OK;
}

weft_status service_answer(job_service *service)
{
    int caller;
    weft_status status = wf_socket_accept(service->listener, &caller);
    if (status == WEFT_OK) {
        const uint32_t format = WF_JOB_FORMAT;
        service->joined = true;
        status = wf_socket_send(caller, NULL, &format, sizeof format, service->memory);
        wf_close(&caller);
    }
    return status == WEFT_AGAIN || status == WEFT_PEER_LOST ? WEFT_OK : status;
}

void service_abort(job_service *service, const char *reason)
{
    if (!service->page)
        return;
    snprintf(service->page->reason, sizeof service->page->reason, "%s", reason);
    /* Release: a rank that acquires `aborted` must find the whole reason. */
    atomic_store_explicit(&service->page->aborted, 1, memory_order_release);
}

void service_close(job_service *service)
{
    if (service->page)
        munmap(service->page, sizeof(wf_job));
    service->page = NULL;
    wf_close(&service->memory);
    wf_close(&service->listener);
}
