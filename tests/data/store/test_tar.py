import tarfile

import pytest

from mtcnn_data.store import tar


@pytest.mark.parametrize(("name", "length"), [("a", 0), ("é.jpg", 511), ("z" * 100, 512), ("x.json", 262_143)])
def test_a_member_is_what_tarfile_writes(name, length):
    info, data = tarfile.TarInfo(name), b"\1" * length
    info.size = length
    assert tar.member(name, data) == info.tobuf(tarfile.USTAR_FORMAT) + data.ljust(tar.padded_length(length), b"\0")
