import re
from pathlib import Path

import attr
import mlagents
import pytest

from mlagents_transfer.config import settings

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md")), ROOT / "unity_envs/README.md"]


def rows(cls):
    """The lines of docs/reference/settings.md for the keys that this class adds."""
    for field in attr.fields(cls):
        if "meaning" in field.metadata:
            default = "required" if field.default is attr.NOTHING else str(field.default).lower()
            yield (
                f"| `{field.name}` | {field.metadata.get('default', default)} | {field.metadata['meaning']} |"
            )


def test_the_settings_reference_is_in_step_with_the_code():
    blocks = [settings.TransferBlock, settings.NoveltyBlock, settings.SensorEntry, settings.ActionMap]
    classes = [*settings.SETTINGS.values(), *blocks]
    written = re.findall(r"^\| `\w+` \|.*", (ROOT / "docs/reference/settings.md").read_text(), re.MULTILINE)
    assert sorted(written) == sorted({row for cls in classes for row in rows(cls)})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_named_configs_exist(page):
    text = page.read_text()
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]
    assert [name for name in re.findall(r"config/\w+/\w+\.yaml", text) if not (ROOT / name).is_file()] == []


def test_each_statistic_of_ours_is_explained():
    sources = "".join(path.read_text() for path in (ROOT / "mlagents_transfer").rglob("*.py"))
    stock = "".join(path.read_text() for path in Path(mlagents.__file__).parent.rglob("*.py"))
    names = set(re.findall(r'"((?:Transfer|Novelty|Policy|Losses)/[\w ]+)"', sources))
    ours = {name for name in names if f'"{name}"' not in stock}
    page = (ROOT / "docs/reference/tensorboard.md").read_text()
    assert ours and {name for name in ours if f"`{name}`" not in page} == set()
