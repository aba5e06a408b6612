import random
from pathlib import Path

import pytest

from contnet import InputError
from contnet.reproducers.config import config_text, trial_name
from contnet.reproducers.runner import default_folder, experiments
from contnet.reproducers.tables import COMPARE, LETTERS


def load(content, experiment=LETTERS, **flags):
    Path("my.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return experiment.config(Path("my.yaml"), flags)


@pytest.mark.parametrize(
    "content",
    [
        "lambdas: [1e-12]",
        "lambdas: 1e-12",
        "lambdas: ['1e-12', 1.0e-12]",
        "\ufefflambdas:\r\n\t- 1E-12\r\n",
        "lambdas: [1e-12] # é".encode("utf-16"),
        "lambdas: [1e-12] # é".encode("cp1252"),
    ],
)
def test_a_number_is_a_number_however_it_is_saved(content):
    assert load(content).lambdas == (1e-12,)


def test_a_leading_zero_is_not_octal():
    assert load("seed: 010").seed == 10


@pytest.mark.parametrize(
    "name", ["no", "On", "007", "1e3", "1.10", "0x1F", "1_000", "1:30", "2024-01-31", ".inf", "="]
)
def test_a_name_stays_as_typed(name, contnet):
    config = load(f"target: {name}\ndrop: [{name}, null]\nmissing: {name}\ngroup: null", COMPARE)
    assert (config.target, config.drop, config.missing) == (name, (name, "null"), (name,))
    assert config.group is None
    assert load(config_text(config), COMPARE) == config
    printed = contnet("compare", "x.csv", "--set", f"target={name}", "--print-config").out
    assert load(printed, COMPARE).target == name


def test_a_name_that_is_not_utf8_is_refused():
    with pytest.raises(InputError, match="line 2 is not UTF-8"):
        load("seed: 1\ntarget: Größe".encode("cp1252"), COMPARE)


@pytest.mark.parametrize(
    "content",
    [
        "<<: {runs: 3, seed: 1}\nseed: 5",
        "base: &base {runs: 3, seed: 1}\nseed: 5\n<<: *base",
        "a: &a {runs: 3}\nb: &b {runs: 4, seed: 5}\n<<: [*a, *b]",
        "```yaml\r\nruns: 3\r\nseed: 5\r\n```\r\n",
        "runs: 3\nseed: 5\ntheta: Ｅxact.\nkernels: [Sign, GAUSSIAN]",
    ],
)
def test_merges_fences_and_capitals_give_the_plain_config(content):
    assert load(content) == load("runs: 3\nseed: 5")


BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{i}: &a{i} [{', '.join([f'*a{i - 1}'] * 9)}]\n" for i in range(1, 10)
)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("runs: 1\nruns: 2", "my.yaml, line 2: 'runs' is given twice, first on line 1"),
        ("seed: 1\nlamdas: [1]", "my.yaml, line 2: unknown key 'lamdas'. Did you mean 'lambdas'"),
        ("lambdas: [-1]", "line 1: lambdas: must be greater than or equal to 0"),
        ("lambdas: [.nan]", "lambdas: must be a finite number"),
        ("sigmas: [1, 0]", "sigmas: must be greater than 0"),
        ("runs: 0", "runs: must be greater than or equal to 1"),
        ("runs: yes", "runs: must be a number"),
        ("runs: 1:30", "runs: must be a valid integer"),
        ("sigmas: []", "sigmas: needs at least one value"),
        ("sigmas:", "sigmas: needs at least one value"),
        ("kernels: [rbf]", "kernels: must be sign, gaussian, laplace"),
        ("train_size: 7000", "add up to 21000, but LETTERS has 20000"),
        ("version: 2\nnew_key: 1", "version: .* up to version 1"),
        ("", "my.yaml is empty"),
        ("- 1", "my.yaml holds a list at the top"),
        ("runs: [1", "my.yaml, line 1: not valid YAML"),
        ("seed: !!python/name:os.getcwd", "not valid YAML"),
        ("seed: 2020-13-45", "seed: must be a valid integer"),
        ("<<: 3", "not valid YAML"),
        ("&a {<<: *a}", "expands to over"),
        ("spare: &a {runs: 3}", "unknown key 'spare'"),
        ("a: " + "[" * 500, "nested more than 20"),
        ("a: &a [*a]", "expands to over"),
        (BOMB, "expands to over"),
        ("#" * 300_000, "the limit for a config"),
    ],
    ids=lambda value: value[:24],
)
def test_a_bad_config_is_refused_with_its_cause(content, message):
    with pytest.raises(InputError, match=message):
        load(content)


def test_flags_override_the_file_which_overrides_the_defaults():
    config = load("runs: 3\nseed: 5", seed=0, sigmas=None)
    assert (config.runs, config.seed, config.sigmas) == (3, 0, (2, 4, 6, 8))
    with pytest.raises(InputError, match=r"^The options: runs"):
        load("runs: 3", runs=0)


@pytest.mark.parametrize("experiment", experiments(), ids=lambda experiment: experiment.name)
def test_a_printed_config_reads_back_as_itself(experiment):
    assert load(config_text(experiment.config()), experiment) == experiment.config()


def test_only_the_papers_config_goes_to_the_committed_folder():
    assert default_folder(LETTERS, load("runs: 10")) == Path("results/letters")
    trial = default_folder(LETTERS, load("lambdas: 1e-12"))
    assert trial == Path("results/trials/letters_lambdas=1e-12")
    assert trial_name("x", {"kernels": []}) == "x_kernels=none"
    long_names = {trial_name("x", {"sigmas": [*range(60), last]}) for last in (1, 2)}
    assert [len(name) for name in long_names] == [80, 80]


@pytest.mark.slow
@pytest.mark.parametrize("experiment", experiments(), ids=lambda experiment: experiment.name)
def test_fuzzed_configs_load_or_get_one_clear_error(experiment):
    rng, original = random.Random(0), config_text(experiment.config()).encode()
    original = original.replace(b"\n", b"  # with a comment, as people write them\n")
    pieces = b"[ ] { } : , - ? & &a *a << ~ ! !!set !!binary !!int !!bool | > ' \" % # . e 0x \n \t"
    pieces = [*pieces.split(b" "), b" ", b"\x00", b"\xff", b"9" * 5000, b"1e999", b"---\n"]
    outcomes = set()
    for _ in range(200):
        content = bytearray(original)
        for _ in range(rng.randint(1, 4)):
            at = rng.randrange(len(content))
            content[at : at + rng.randint(0, 6)] = rng.choice(pieces)
        try:
            config = load(bytes(content), experiment)
        except InputError as error:
            outcomes.add("refused")
            assert "my.yaml" in str(error) or "settings" in str(error)  # noqa: PT017
        else:
            outcomes.add("loaded")
            assert load(config_text(config), experiment) == config
    assert outcomes == {"loaded", "refused"}
