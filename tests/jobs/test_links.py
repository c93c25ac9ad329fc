from pathlib import Path

import pytest

from tests.support import cli


@pytest.mark.parametrize(("languages", "folder"), [("fra", "out"), ("fra,deu", "out/fra")])
def test_a_link_to_another_files_heading_still_leads_there(tiny_file, languages, folder):
    Path("in/guide").mkdir(parents=True)
    Path("in/index.md").write_text("# Birds\n\n[Birds](guide/birds.md#three-blue-birds-sing)\n")
    Path("in/guide/birds.md").write_text("# Three blue birds sing.\n\n[Birds](../#birds)\n")
    cli("translate", tiny_file(), "--input=in", "--from=eng", "--to", languages, "-o", "out/")
    heading = '# <a id="three-blue-birds-sing"></a>Trois oiseaux bleus chantent.\n'
    assert Path(folder, "guide/birds.md").read_text().startswith(heading)
    assert Path(folder, "index.md").read_text().startswith('# <a id="birds"></a>')
