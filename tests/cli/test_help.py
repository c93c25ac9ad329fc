from click.testing import CliRunner

from unity_ggml.cli import main


def test_the_list_of_commands_cuts_no_summary_short():
    narrow = CliRunner().invoke(main, ["--help"], terminal_width=50).stdout
    for name, command in main.commands.items():
        summary = command.help.split("\n\n")[0]
        assert " ".join([name, *summary.split()]) in " ".join(narrow.split())
