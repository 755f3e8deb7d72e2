import re

import msgspec
import pytest

from edge_node.errors import InputError
from edge_node.settings import Rig, Settings, read_toml
from tests.tools import ROOT


@pytest.fixture
def read(tmp_path):
    def read_text(text):
        (tmp_path / "cart.toml").write_bytes(text.encode())
        return read_toml(tmp_path / "cart.toml", Settings)

    return read_text


def test_a_file_from_notepad_is_read(read):
    assert read('\ufeff[rig]\r\nswath_m = 2\r\nforward = "left"\r\n').rig == Rig(2.0, "left")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[rig]\nswat_m = 1", r"Did you mean `swath_m` under \[rig\]"),
        ("[rig]\naccuracy_m = 1", r"Did you mean `accuracy_m` under \[gnss\]"),
        ("[rigs]\nswath_m = 1", "Did you mean `rig`"),
        ("[rig]\nswath_m = 120", "rig.swath_m"),
        ("[rig]\nswath_m = nan", "rig.swath_m"),
        ("[rig]\nswath_m = 1,2", "line 2"),
        ('[rig]\nforward = "north"', "rig.forward"),
    ],
)
def test_a_mistake_is_named(read, text, cause):
    with pytest.raises(InputError, match=f"cart.toml.*{cause}"):
        read(text)


def test_the_documented_settings_are_all_the_settings(read):
    (example,) = re.findall(
        r"```toml\n(.*?)```", (ROOT / "docs/settings.md").read_text(), re.DOTALL
    )
    for table, keys in msgspec.to_builtins(read(example)).items():
        written = msgspec.toml.decode(example)[table]
        assert set(written[0] if table == "marker" else written) == set(
            keys[0] if table == "marker" else keys
        )
