"""Which recordings `calibrate` and `compare` find, and which of their sound is sampled."""

from pathlib import Path

import numpy as np
import pytest
import soundfile

from unity_ggml import UnityError
from unity_ggml.toolkit.calibration import recordings
from unity_ggml.toolkit.calibration.recordings import find_recordings, sample_windows

SECOND = 16000


def write(name, levels):
    """Writes a second at each of these levels, in thousandths, by which it is known again."""
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(name, np.repeat(levels, SECOND) / 1000, SECOND, "FLOAT")
    return Path(name)


def levels_of(windows):
    return [np.rint(1000 * each[SECOND // 2 :: SECOND]).astype(int).tolist() for each in windows]


def test_a_folder_stands_for_its_recordings_in_order():
    for name in "b.wav", "a/z.WAV", ".hidden/c.wav", "._b.wav":
        write(f"talks/{name}", [1])
    Path("talks/notes.txt").write_text("Not sound.")
    found = find_recordings(["first.wav", "talks"])
    assert [each.as_posix() for each in found] == ["first.wav", "talks/a/z.WAV", "talks/b.wav"]
    Path("empty").mkdir()
    with pytest.raises(UnityError, match="empty: found no recordings"):
        find_recordings("empty")


def test_short_clips_share_windows_but_some_stay_alone():
    paths = [write(f"{level}.wav", [level]) for level in range(1, 9)]
    assert levels_of(sample_windows(paths, 3 * SECOND, 4)) == [[1, 2], [3, 4], [5, 6], [8]]


def test_a_long_recording_is_read_only_as_far_as_needed(monkeypatch):
    blocks, stream_file = [], recordings.stream_file
    monkeypatch.setattr(
        recordings, "stream_file", lambda path: (blocks.append(b) or b for b in stream_file(path))
    )
    windows = sample_windows([write("talk.wav", [0, 0, *range(1, 100)])], 2 * SECOND, 2)
    assert levels_of(windows) == [[3, 4], [9, 10]]
    assert len(blocks) < 20


def test_little_speech_is_played_again_at_other_speeds():
    windows = sample_windows([write("clip.wav", [5])], 2 * SECOND, 3)
    assert [len(each) for each in windows] == [SECOND, round(SECOND / 0.9), round(SECOND / 1.1)]
