import pytest

from data_connectors.errors import DataError
from data_connectors.reader import open_dataset
from tests.data.samples import CAR_ROW, ONE_CAR, SIZE, kinds, splits
from tests.support import voc_xml, write_files


@pytest.mark.parametrize(
    "description",
    [
        "names: [car, no]\ntrain: /content/set/one/images\nval: ../two/images\ntest: ../test/images",
        "names: {0: car, 1: no}\ntrain: one.txt\nvalid: C:\\sets\\two\\images",
    ],
)
def test_data_yaml_from_another_machine(tmp_path, description):
    files = {"data.yaml": description, "one.txt": "./one/images/路 1.JPG", ".DS_Store": "x", "one/images/._a.jpg": "x"}
    for split in ("one", "two"):
        files |= {f"{split}/images/路 1.JPG": (20, 20), f"{split}/labels/路 1.txt": "1 .5 .5 .5 .5"}
    dataset = open_dataset(write_files(tmp_path, files) / "data.yaml")
    assert dataset.classes == ("car", "no")
    assert splits(dataset) == {"one/images/路 1.JPG": "train", "two/images/路 1.JPG": "val"}


@pytest.mark.parametrize("lists", ["ImageSets/Main/", "ImageSets/", ""])
def test_voc_lists_set_the_splits_and_an_image_is_never_in_two(tmp_path, lists):
    files = {f"{lists}train.txt": "a\r\nb\r\ngone\r\n", f"{lists}val.txt": "b.jpg", "ImageSets/Layout/val.txt": "a"}
    for stem in "abc":
        files |= {f"JPEGImages/{stem}.jpg": (9, 9), f"Annotations/{stem}.xml": voc_xml()}
    dataset = open_dataset(write_files(tmp_path, files))
    assert list(splits(dataset).values()) == ["train", "val", "unlisted"]
    assert kinds(dataset) == {"image in two splits": 1, "listed image missing": 1, "image in no split": 1}


@pytest.mark.parametrize(
    "files",
    [
        {"data.yaml": "names: [car]\ntrain: images/train\nval: images/val\ntest: images/val"},
        {"data.yaml": "names: [car]\ntrain: images/train\nval: images/val\ntest: ../test/images"},
        {"data.yaml": "names: [car]\npath: /home/someone/set\ntrain: images/train\nval: images/val"},
        {"classes.txt": "car", "train.txt": "images/train/a.jpg"},
    ],
)
def test_the_users_own_split_is_kept(tmp_path, files):
    for split in ("train", "val"):
        write_files(tmp_path, {f"images/{split}/a.jpg": (9, 9), f"labels/{split}/a.txt": "", **files})
    assert splits(open_dataset(tmp_path)) == {"images/train/a.jpg": "train", "images/val/a.jpg": "val"}


def test_data_yaml_chooses_its_folder_by_path_and_may_leave_names_to_another_file(tmp_path):
    files = {"v2.yaml": "path: v2\ntrain: images/a\nval: images/b\nnc: 1", "classes.txt": "car"}
    for folder in ("images/a", "images/b", "v2/images/a", "v2/images/b"):
        files |= {f"{folder}/1.jpg": (9, 9), f"{folder}/1.txt": ""}
    assert list(splits(open_dataset(write_files(tmp_path, files))).values()) == ["unlisted", "unlisted", "train", "val"]


def kitti(root, **lists):
    for number in range(3):
        write_files(root, {f"training/image_2/00{number}.png": SIZE, f"training/label_2/00{number}.txt": CAR_ROW})
    return write_files(root, {"testing/image_2/000.png": SIZE, **lists})


@pytest.mark.parametrize(
    "line",
    [
        "{}",
        "{}.png",
        "training/image_2/{}.png",
        "C:\\kitti\\image_2\\{}.PNG",
        "label_2/{}.txt",
        "{0}.png label_2/x.txt",
    ],
)
def test_kitti_lists_hold_names_or_paths(tmp_path, line):
    lists = {"ImageSets/train.txt": line.format("001"), "ImageSets/val.txt": line.format("000")}
    assert list(splits(open_dataset(kitti(tmp_path, **lists))).values()) == ["val", "train", "unlisted"]


@pytest.mark.parametrize("format", ["kitti", "voc"])
def test_a_list_that_names_no_image_is_refused(tmp_path, format):
    with pytest.raises(DataError, match=r"val\.txt: none of the images that it lists is here, such as 'other'"):
        open_dataset(write_files(tmp_path, ONE_CAR[format] | {"val.txt": "other"}))


def test_a_missing_yolo_folder_does_not_take_the_other_splits_images(tmp_path):
    def described(paths):
        return open_dataset(write_files(tmp_path, {"data.yaml": f"names: [car]\n{paths}"}))

    for split in ("train", "val"):
        write_files(tmp_path, {f"images/{split}/a.jpg": SIZE, f"labels/{split}/a.txt": ""})
    dataset = described("train: images/train\nval: images/val\ntest: ../test_set/images")
    assert (list(splits(dataset).values()), kinds(dataset)) == (["train", "val"], {"listed image missing": 1})
    for train in ("images/train", "images", "/home/me/set/images"):
        with pytest.raises(DataError, match="no images for 'val' at '/home/me/other/images'"):
            described(f"train: {train}\nval: /home/me/other/images")
    assert list(splits(described("path: /home/me/set\ntrain: images\nval: images/val")).values()) == ["train", "val"]
