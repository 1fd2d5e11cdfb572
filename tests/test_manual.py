import re
import subprocess
import sys

import typer

from fedmolar.cli.main import app
from fedmolar.settings.loading import flattened
from fedmolar.settings.schema import Settings
from fedmolar.site.policy import SitePolicy
from support.commands import REPOSITORY


def test_the_manual_builds_strictly_and_describes_every_command_and_setting(tmp_path):
    subprocess.run([sys.executable, "-m", "mkdocs", "build", "--site-dir", tmp_path], cwd=REPOSITORY, check=True)
    commands, settings = ((tmp_path / f"reference/{page}.html").read_text() for page in ("commands", "settings"))
    for name in typer.main.get_command(app).commands:
        assert f"Usage: fedmolar {name} " in commands
    for key in [*dict(flattened(Settings())), *SitePolicy.model_fields]:
        assert f"<td><code>{key}</code></td>" in settings
    assert "<td>None</td>" not in settings
    assert "split.folds" in (tmp_path / "search/search_index.json").read_text()


def test_links_outside_the_site_lead_somewhere():
    for page in [*REPOSITORY.glob("*.md"), *REPOSITORY.glob("jobs/*/README.md")]:
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), (page.name, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def test_every_page_that_the_code_names_exists():
    sources = [path for top in ("custom", "analysis") for path in (REPOSITORY / top).rglob("*.py")]
    sources += [*REPOSITORY.glob("app_config/*.yaml"), *REPOSITORY.glob("poc/*.y*ml")]
    named = {page for path in sources for page in re.findall(r"docs/[\w/-]+\.md", path.read_text())}
    named.discard("docs/README.md")  # A MONAI bundle's own.
    assert named and [page for page in named if not (REPOSITORY / page).is_file()] == []
