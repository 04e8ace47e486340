/* Compiles the file in the macro SOURCE with NVRTC, and prints its PTX. The arguments are NVRTC's.
 */
#include <nvrtc.h>
#include <stdio.h>
#include <stdlib.h>

static void check(nvrtcResult result)
{
    if (result != NVRTC_SUCCESS) {
        fprintf(stderr, "error: %s\n", nvrtcGetErrorString(result));
        exit(1);
    }
}

/* Prints one of the program's texts, and returns its length. */
static size_t print(nvrtcProgram program, nvrtcResult (*measure)(nvrtcProgram, size_t *),
                    nvrtcResult (*get)(nvrtcProgram, char *), FILE *file)
{
    size_t bytes;
    check(measure(program, &bytes));
    char *text = malloc(bytes);
    check(text ? get(program, text) : NVRTC_ERROR_OUT_OF_MEMORY);
    fputs(text, file);
    free(text);
    return bytes - 1;
}

int main(int argc, char **argv)
{
    nvrtcProgram program;
    check(nvrtcCreateProgram(&program, "#include SOURCE\n", "main.cu", 0, NULL, NULL));
    nvrtcResult result = nvrtcCompileProgram(program, argc - 1, (const char *const *)argv + 1);
    /* A warning fails too. */
    if (print(program, nvrtcGetProgramLogSize, nvrtcGetProgramLog, stderr) > 0)
        return 1;
    check(result);
    size_t cubin;
    check(nvrtcGetCUBINSize(program, &cubin));
    print(program, nvrtcGetPTXSize, nvrtcGetPTX, stdout);
    check(nvrtcDestroyProgram(&program));
    return cubin == 0;
}
