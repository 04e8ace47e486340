# Reading the doctor's JSON, for its tests with fakes and on a GPU. It follows harness.bash.

# A file that cannot be loaded hides the host's own library.
hide() {
    mkdir -p hidden
    (cd hidden && touch "$@")
    export LD_LIBRARY_PATH=$PWD/hidden:${LD_LIBRARY_PATH-}
}

# Parses `out` strictly. Leaves `checks` and `tests`, with lines NAME|yes|DETAIL, NAME|-|REASON and
# NAME|no|REASON|INSTEAD|FIX, where a test has no last two; and `facts`.
read_report() {
    python3 - <<'END' || fail "bad report: $(head -c 300 out)"
import json
report = json.loads(open("out", "rb").read().decode("utf-8"))
for part in "checks", "tests":
    with open(part, "w") as rows:
        for entry in report.pop(part, []):
            name, works = entry.pop("name"), entry.pop("works")
            advice = ["instead", "fix"] if works is False and part == "checks" else []
            assert list(entry) == ["detail" if works else "reason"] + advice and all(entry.values())
            word = {True: "yes", False: "no", None: "-"}[works]
            print(name, word, *(ascii(text)[1:-1] for text in entry.values()), sep="|", file=rows)
print(ascii(report), file=open("facts", "w"))
END
}

# expect_row FILE NAME VERDICT PATTERN...: a pattern for each field.
expect_row() {
    local pattern="^$2\|$3" field
    for field in "${@:4}"; do pattern+="\|[^|]*($field)[^|]*"; done
    grep "^$2|" "$1" >row
    grep -qE -- "$pattern" row || fail "no /$pattern/ in '$(<row)'"
}

expect_check() { expect_row checks "$@"; }
expect_test() { expect_row tests "$@"; }

# expect_named FILE VERDICT NAME...: just these have that verdict.
expect_named() {
    expect_equal "$(awk -F '|' -v verdict="$2" '$2 == verdict { print $1 }' "$1" | xargs)" "${*:3}"
}
