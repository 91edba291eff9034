# The benchmarks' harness, at a size that measures nothing. Speed itself is not tested.
load common

@test "the benchmark runs chosen rows, and reports them as a table and a chart" {
    needs_plain_build "it has namespaces of its own, where no report would be seen"
    run -0 --separate-stderr "$SBXFS_SOURCE/bench/run" --build /run/build --small \
        --rows grep,cold-stat --subjects sbxfs,no-passthrough --json results.json
    contains "$output" "| Workload | sbxfs | no-passthrough | native ms | Target |"
    contains "$output" "| cold-stat |"
    lacks "$output" untar
    PYTHONPATH=$SBXFS_SOURCE/bench python3 -B - <<'PY'
import json, report
from xml.etree import ElementTree
figures = [report.Figure(**f) for f in json.load(open("results.json"))["files"]["figures"]]
words = list(ElementTree.fromstring(report.chart(figures)).itertext())
assert "grep" in words and figures[0].number() in words, words
page = report.fill(report.fill("Intro\n", "files", "old", "Files"), "files", "new", "Files")
assert page.count("## Files") == 1 and "new" in page and "old" not in page, page
PY
}
