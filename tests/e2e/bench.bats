# The benchmarks' harness, at a size that measures nothing. Speed itself is not tested.
load common

bench() {
    needs_plain_build "it has namespaces of its own, where no report would be seen"
    run -0 --separate-stderr "$SBXFS_SOURCE/bench/run" --build /run/build --small \
        --json results.json "$@"
}

# Runs Python with the module `report`, and the figures of the suite that has just run.
with_figures() {
    PYTHONPATH=$SBXFS_SOURCE/bench python3 -B -c "import json, report
[suite] = json.load(open('results.json')).values()
figures = [report.Figure(**figure) for figure in suite['figures']]
$(cat)"
}

@test "the benchmark runs chosen rows, and reports them as a table and a chart" {
    bench --rows grep,cold-stat --subjects sbxfs,no-passthrough,bindfs,overlayfs
    contains "$output" "| Workload | sbxfs | no-passthrough | bindfs | overlayfs | native ms | Target |"
    contains "$output" "| Against others | sbxfs / best peer | no-passthrough / best peer | Target |"
    contains "$output" "| cold-stat |"
    lacks "$output" untar
    with_figures <<'PY'
from xml.etree import ElementTree
words = list(ElementTree.fromstring(report.chart(figures)).itertext())
assert "grep" in words and figures[0].number() in words, words
grep = report.grid_of(figures)["grep"]
against = report.grid_of(figures, "Against others")["grep"]["sbxfs / best peer"]
assert against.value == grep["sbxfs"].value / grep["bindfs"].value, against
page = report.fill(report.fill("Intro\n", "files", "old", "Files"), "files", "new", "Files")
assert page.count("## Files") == 1 and "new" in page and "old" not in page, page
PY
}

@test "the benchmark times work in a sandbox beside a baseline, and makes the README's table" {
    bench sandbox --rows first-grep,switch --subjects user,draft --baseline old=/run/build
    contains "$output" "| Workload | user | user old | draft | draft old | native ms | Target |"
    [[ $output =~ \|\ first-grep\ \|[\ 0-9.\|]+≤\ 0.5 ]]
    with_figures <<'PY'
import os
switch = report.grid_of(figures)["switch"]
table = report.headline(figures, "some machine")
assert f"| `sbxfs run` | {switch['user'].number()} |" in table and "machine" in table, table
readme = open(os.environ["SBXFS_SOURCE"] + "/README.md").read()
filled = report.fill(readme, "headline", table, "Speed")
assert table in filled and filled.count("## Speed") == 1 and "## Limits" in filled, filled
PY
}

@test "the benchmark measures on a busy machine" {
    bench busy --rows stat,wait --subjects user
    contains "$output" "| stat |"
    contains "$output" "| longest wait of a request, sudden load, user |"
}
