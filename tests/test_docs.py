"""The manual's `sh` and `python` blocks, and the examples, do run."""

import re
import runpy
import shutil
from pathlib import Path

import pytest
import torch.distributed as dist

from tests.sites import PROCESSES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_blocks(page, command):
    shutil.copytree(ROOT / "examples", "examples")
    names = {}
    for language, code in blocks(page):
        if language == "python":
            exec(code, names)
            continue
        for line in code.replace("\\\n", " ").splitlines():
            result = command(line.partition("#")[0].removeprefix("topomix"))
            assert result.code == 0, f"{line}\n{result.err}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            assert anchor in [
                title.lower().replace(" ", "-") for title in re.findall(r"^#+ (.*)", path.read_text(), re.M)
            ]


def test_the_example_of_a_rule(capsys):
    runpy.run_path(str(ROOT / "examples" / "own_rule.py"))
    assert float(capsys.readouterr().out.split()[-1]) > 0.8


def run_own_loop(folder, rank):
    # torchrun's store would listen on every interface, so the ranks meet through a file.
    initialise = dist.init_process_group
    dist.init_process_group = lambda backend: initialise(backend, f"file://{folder}/store", rank=rank, world_size=3)
    pytest.MonkeyPatch().setenv("GLOO_SOCKET_IFNAME", "lo")
    names = runpy.run_path(str(ROOT / "examples" / "own_loop.py"))
    assert (names["guesses"].numpy() == names["data"].test.targets).mean() > 0.85


def test_the_example_of_a_loop(tmp_path):
    ranks = [PROCESSES.Process(target=run_own_loop, args=(tmp_path, rank), daemon=True) for rank in range(3)]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join(120)
    assert [process.exitcode for process in ranks] == [0, 0, 0]
