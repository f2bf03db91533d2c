import pytest
from datasets_on_disk import BOX, blank, celeba, table
from support import labels, own_dataset, write

from mtcnn_data import UserError
from mtcnn_data.sources.folder import OUTPUT_MARK, File
from mtcnn_data.sources.formats.table import DETECTION_COLUMNS
from mtcnn_data.sources.source import read_sources


def test_plain_lfw_points_to_the_other_commands(demo):
    with pytest.raises(UserError, match=r"landmark lists.*build-faces"):
        labels(demo / "lfw")


def test_datasets_beside_and_below_are_all_found(demo, tmp_path):
    celeba(tmp_path, list_bbox_celeba="1.jpg 361 98 263 339\n")
    (tmp_path / "more").symlink_to(demo / "facepoint")
    assert [source.name for source in read_sources([tmp_path, tmp_path / "more"], "boxes")] == ["celeba", "facepoint"]
    assert len(read_sources(tmp_path, "boxes")) == 2


def test_no_dataset_says_what_to_put_where():
    with pytest.raises(UserError, match=r"(?s)data.*celeba/.*wider/"):
        read_sources(None, "boxes")


def test_real_samples_are_recognised(real):
    sizes = {need: {s.name: len(s) for s in read_sources(real, need)} for need in ("boxes", "people")}
    assert sizes["boxes"] == {"celeba": 91, "facepoint": 500, "wider": 92}
    assert sizes["people"] == {"casia": 274, "celeba": 91, "contest": 200, "lfw": 236}


@pytest.fixture
def mine(tmp_path):
    return table(tmp_path / "set/labels.csv", "a.jpg", photos=["a.jpg"]).parent


@pytest.mark.parametrize("name", ["labels (copy).csv", "labels - Copy (2).csv", "labels_old.csv", "backup/labels.csv"])
def test_a_backup_is_read_only_when_named(mine, caplog, name):
    backup = table(mine / name, "a.jpg,1,2,30,40")
    assert labels(mine) == {"a.jpg": BOX} and "a backup" in caplog.text
    assert list(labels(backup).values()) == [[[1, 2, 30, 40]]]


def test_our_output_is_read_only_when_named(mine, caplog):
    detections = table(mine / "faces.csv", "a.jpg,1,2,30,40,0.9", header=",".join(DETECTION_COLUMNS))
    table(mine / "handed/labels.csv", "b.jpg", photos=["b.jpg"])
    write(mine / "handed" / OUTPUT_MARK, "")
    assert labels(mine) == {"a.jpg": BOX}
    assert "set/faces.csv, set/handed: output of ours" in caplog.text
    assert labels(detections) == {"a.jpg": [[1, 2, 30, 40]]} and labels(mine / "handed") == {"b.jpg": BOX}


def test_files_that_may_be_labels_are_named_and_others_are_not(mine, caplog):
    for name in ("more.xlsx", "README.txt", "models/pnet.safetensors", "models/pnet.json"):
        write(mine / name, "?")
    write(mine / "new.csv", "")
    labels(mine)
    assert sorted(caplog.messages) == [
        "Passing over set/more.xlsx: not labels of a known kind.",
        "Passing over set/new.csv: empty.",
    ]


def test_the_files_of_a_dataset_that_is_not_needed_cause_no_warning(demo, caplog):
    read_sources(demo, "boxes")
    assert not caplog.text


def test_a_search_reads_only_the_start_of_an_unrelated_file(mine, monkeypatch):
    for name in ("log.csv", "log.jsonl", "log.json"):
        write(mine / name, '{"step": 1}\n' * 100_000)
    whole, read = [], File.read

    def spy(file, length=-1):
        if length < 0:
            whole.append(file.name)
        return read(file, length)

    monkeypatch.setattr(File, "read", spy)
    labels(mine)
    assert whole == ["labels.csv"]


def test_many_label_files_are_all_read(tmp_path):
    for n in range(40):
        blank(tmp_path / f"{n}.jpg", (50, 50))
        table(tmp_path / f"part{n}.csv", f"{n}.jpg,1,2,30,40")
    assert len(labels(tmp_path)) == 40


def test_old_beside_young_is_no_backup(tmp_path):
    for age in ("old", "young"):
        own_dataset(tmp_path / f"ages/{age}", [["a.jpg", 10, 10, 50, 50]])
    assert sum(map(len, read_sources("ages", "boxes"))) == 2
