# Describing an ABI, for the tests here and for `freeze`. Both set $root.
# shellcheck disable=SC2154

# describe_library FILE: of today's libweft.so, built with debug information.
describe_library() {
    local folder=$PWD/with-debug-information
    cmake -S "$root" -B "$folder" -DCMAKE_BUILD_TYPE=Debug -DWEFT_CUDA=OFF -DWEFT_HIP=OFF &&
        cmake --build "$folder" --parallel "${JOBS:-$(nproc)}" --target weft &&
        abidw --headers-dir "$root/include" --drop-private-types --exported-interfaces-only \
            --no-{architecture,corpus-path,comp-dir-path,elf-needed,parameter-names,show-locs} \
            --short-locs --type-id-style hash --out-file "$1" "$folder/lib/libweft.so"
}

all_headers() { printf '#include <%s>\n' stdio.h weft/{weft,collectives}.h {p,}shmem.h shmemx.h; }

# preprocessed INCLUDE_FOLDER [FLAG...]
preprocessed() { all_headers | cc -E -P -DWEFT_MLX5=1 "-I$1" "${@:2}" -x c -; }

# Passes on the public names, and the internal ones that the library shares with kernels.
shared_names() {
    grep -rhoE '\b(wf|WF)_\w+' "$root/src" | sort -u >used
    sort -u | awk 'NR == FNR { used[$1]; next } !/^(wf|WF)_/ || $1 in used' used -
}

shmem_functions() {
    preprocessed "$1" | grep -oP '"default"\)\)\)[^;(]*?[ *(]\K\w+(?=\) *\(|\([^)]*\);)' |
        grep -v '^weft_' | sort -u
}

# Prints C that has a variable for each type of these headers, and for each OpenSHMEM function.
# Kernels inline most of those types, so no function of the library's leads abidiff to them.
type_probe() {
    all_headers
    preprocessed "$1" | grep -oP '^} \K(weft|wf|shmemx?)_\w+(?=;)' | shared_names |
        sed 's/.*/& *type_&;/'
    shmem_functions "$1" | sed 's/.*/__typeof__(&) *function_& = &;/'
}

# Prints a C program that prints the value of each of their numeric macros and enumerators.
constant_probe() {
    all_headers
    echo 'int main(void) {'
    {
        preprocessed "$1" -dM | grep -oP '^#define \K(WEFT|WF|SHMEMX?)_\w+(?= [-(~0-9])'
        preprocessed "$1" | tr '\n' ' ' | grep -oP '\benum[\w ]*\{\K[^}]*' | tr , '\n' |
            grep -oP '^ *\K(WEFT|WF)_\w+'
    } | grep -vE '^(WEFT_VERSION(_MINOR|_PATCH)?|SHMEM_M..OR_VERSION)$' | shared_names |
        sed 's/.*/printf("& %llx\\n", (unsigned long long)(&));/'
    echo '}'
}
