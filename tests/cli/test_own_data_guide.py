import re
import shlex

from support import ROOT


def test_the_guide_runs_and_prints_what_it_shows(contnet):
    guide = (ROOT / "docs" / "own-data.md").read_text(encoding="utf-8")
    (script,) = re.findall(r"```python\n(.*?)```", guide, re.DOTALL)
    exec(script, {})
    examples = re.findall(r"^\$ contnet (.*)\n((?:(?!\$ |```).*\n)*)", guide, re.MULTILINE)
    assert len(examples) == 5

    def lines(text):
        steady = re.sub(r"residual \S+", "residual", text)  # Rounding differs between machines.
        return {" ".join(line.split()) for line in steady.splitlines()}

    for command, shown in examples:
        outcome = contnet(*shlex.split(command))
        assert outcome.status == 0, outcome.err
        assert lines(shown) <= lines(outcome.err + outcome.out)
