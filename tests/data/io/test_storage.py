import os
import zipfile

import pytest

from mtcnn_data.io import archives, storage


def test_a_stamp_changes_with_an_edit_that_keeps_length_and_time(tmp_path):
    (photo := tmp_path / "photo").write_bytes(b"before")
    (folder := tmp_path / "set").mkdir()
    (folder / "link").symlink_to(photo)
    (before,), status = storage.scan(str(folder)), photo.stat()
    assert list(storage.scan(str(folder))) == [before]
    while photo.stat().st_ctime_ns == status.st_ctime_ns:  # the kernel's clock ticks in milliseconds
        photo.write_bytes(b"after!")
        os.utime(photo, ns=(status.st_atime_ns, status.st_mtime_ns))
    (after,) = storage.scan(str(folder))
    assert after[:2] == ("link", 6) and after.stamp != before.stamp and -(2**63) <= after.stamp < 2**63


def test_links_that_lead_nowhere_are_named(tmp_path, caplog):
    (tmp_path / "gone.jpg").symlink_to("nothing")
    (tmp_path / "loop.jpg").symlink_to("loop.jpg")
    assert storage.listing(str(tmp_path)) == {} and "2, such as gone.jpg" in caplog.text


def test_a_failed_write_leaves_the_old_file(tmp_path):
    def chunks():
        yield b"half"
        raise KeyboardInterrupt

    storage.write(f"{tmp_path}/file", b"old")
    with pytest.raises(KeyboardInterrupt):
        storage.write(f"{tmp_path}/file", chunks())
    assert os.listdir(tmp_path) == ["file"] and (tmp_path / "file").read_bytes() == b"old"


def test_a_zip_replaced_by_one_of_the_same_length_is_read_afresh(tmp_path):
    path, stamps = tmp_path / "set.zip", set()
    for content in (b"before", b"after!"):
        path.unlink(missing_ok=True)
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("a.jpg", content)
        (member,) = archives.members(str(path), path.stat().st_size)
        assert archives.read(member.location) == content
        stamps.add(member.stamp)
    assert len(stamps) == 2
