/* The contracts' bed on the fake: the healthy machine, and one like a lone H100. */
#include "../fake.h"
#include "contract.h"

#include <stdatomic.h>

static uint64_t parameter(void **parameters, int index)
{
    return *(uint64_t *)parameters[index];
}

static void store(void **parameters)
{
    *(_Atomic uint64_t *)parameter(parameters, 0) = parameter(parameters, 1);
}

static void spin(void **parameters)
{
    _Atomic uint64_t *words = (_Atomic uint64_t *)parameter(parameters, 0);
    words[0] = 1;
    for (double end = test_now() + 20; !words[1] && test_now() < end;)
        test_sleep(0.0005);
    words[2] = 1;
}

static void multimem_store(void **parameters)
{
    uint64_t replicas[FAKE_MOST_GPUS];
    for (int i = fake_replicas(parameter(parameters, 0), 8, replicas); i-- > 0;)
        *(uint64_t *)replicas[i] = parameter(parameters, 1);
}

static void multimem_sum(void **parameters)
{
    uint64_t replicas[FAKE_MOST_GPUS], sum = 0;
    for (int i = fake_replicas(parameter(parameters, 0), 8, replicas); i-- > 0;)
        sum += *(uint64_t *)replicas[i];
    *(uint64_t *)parameter(parameters, 1) = sum;
}

static const fake_kernel kernels[] = {{"store", store, {8, 8}},
                                      {"spin", spin, {8, 8}},
                                      {"multimem_store", multimem_store, {8, 8}},
                                      {"multimem_sum", multimem_sum, {8, 8}},
                                      {0}};
static const fake_image image = {FAKE_IMAGE, kernels};

const void *const plain_image = &image, *const switch_image = &image;

const bool bed_is_real = false;

bool bed_start(int index)
{
    static const fake_machine machines[] = {
        {0},
        {.gpus = 1, .no_switch = true, .fabric = FAKE_FABRIC_REFUSED, .nvml = FAKE_NVML_NO_DOMAIN}};
    if (index == COUNT(machines))
        return false;
    fake_start(&machines[index]);
    return true;
}
