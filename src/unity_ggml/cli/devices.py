"""`devices`."""

from __future__ import annotations

from dataclasses import asdict

import click

from unity_ggml.cli.command import Command
from unity_ggml.cli.options import json_option
from unity_ggml.cli.printing import format_bytes, print_json, print_table
from unity_ggml.native_loader import built_back_ends, list_devices


@click.command(cls=Command)
@json_option
def devices(as_json: bool) -> None:
    """List the devices that --device can name."""
    found, back_ends = list_devices(), built_back_ends()
    if as_json:
        print_json({"devices": [asdict(device) for device in found], "back_ends": back_ends})
        return
    rows = []
    for device in found:
        free = "-" if device.name == "cpu" else format_bytes(device.free_bytes)
        rows.append((device.name, format_bytes(device.total_bytes), free, device.description))
    print_table([("device", "memory", "free", ""), *rows], "<>><")
    click.echo(f"This build has these back ends: {', '.join(back_ends)}.")
