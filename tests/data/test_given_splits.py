import pytest

from data_connectors.errors import DataError
from data_connectors.reader import open_dataset
from tests.data.samples import CAR_ROW, ONE_CAR, SIZE, coco_json, kinds, splits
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


ROW = "0 .5 .5 .2 .4"


def darknet(root, names, **more):
    for name in names:
        write_files(root, {f"{name}.jpg": SIZE, f"{name}.txt": ROW})
    return write_files(root, more)


def held_out(dataset):
    """The images that are not trained on, in a dataset with a val split of its own."""
    assert dataset.has_own_split
    return {key.removesuffix(".jpg"): split for key, split in splits(dataset).items() if split != "train"}


@pytest.mark.parametrize(
    ("folder", "split"),
    [
        *((name, "test") for name in ("test_set", "TestData", "testset", "holdout", "held-out", "night_test")),
        *((name, "val") for name in ("eval", "val_images", "Validation Set", "dev", "images_val", "valNight")),
    ],
)
@pytest.mark.parametrize("rest", ["images", "train", "train_set"])
def test_a_folder_that_is_named_as_held_out_is_not_trained_on(tmp_path, rest, folder, split):
    dataset = open_dataset(darknet(tmp_path, [f"{rest}/{number}" for number in range(5)] + [f"{folder}/9"]))
    assert {key: found for key, found in splits(dataset).items() if key.startswith(folder)} == {
        f"{folder}/9.jpg": split
    }
    assert len(dataset.split("train")) == (5 if split == "val" else 4)


@pytest.mark.parametrize("folders", [("test_data/a", "test_data/b"), ("train_station", "latest"), ("test_track",)])
def test_names_that_only_describe_the_footage_set_no_split(tmp_path, folders):
    dataset = open_dataset(darknet(tmp_path, [f"{folder}/{number}" for folder in folders for number in range(5)]))
    assert (dataset.split_names, dataset.has_own_split, kinds(dataset)) == (["train", "val"], False, {})


def test_images_beside_train_are_not_trained_on(tmp_path):
    dataset = open_dataset(darknet(tmp_path, ["train/0", "train/1", "val/2", "eval/3", "blind/4"]))
    assert held_out(dataset) == {"val/2": "val", "eval/3": "test", "blind/4": "unlisted"}
    assert kinds(dataset) == {"image in no split": 1}


def test_a_train_folder_with_few_of_the_images_is_refused_unless_another_split_confirms_it(tmp_path):
    with pytest.raises(DataError, match="3 labelled images lie outside train, which has 2"):
        open_dataset(darknet(tmp_path, ["train/0", "train/1", "blind/2", "blind/3", "blind/4"]))
    assert len(open_dataset(darknet(tmp_path, ["val/5"])).split("train")) == 2


def test_a_folder_around_the_splits_does_not_overrule_them(tmp_path):
    assert held_out(open_dataset(darknet(tmp_path, ["eval/train/0", "eval/val/1"]))) == {"eval/val/1": "val"}


def test_file_names_may_set_the_splits(tmp_path):
    assert held_out(open_dataset(darknet(tmp_path, ["train_1", "train_2", "val_1"]))) == {"val_1": "val"}


@pytest.mark.parametrize(("name", "split"), [("eval", "val"), ("holdout", "test"), ("instances_testset", "test")])
def test_a_coco_file_that_is_named_as_held_out_is_not_trained_on(tmp_path, name, split):
    for file, image in (("train", "a.jpg"), (name, "b.jpg")):
        write_files(tmp_path, {image: SIZE, f"{file}.json": coco_json([(1, image)], [(1, 1, [1, 1, 5, 5])])})
    assert splits(open_dataset(tmp_path)) == {"a.jpg": "train", "b.jpg": split}


@pytest.mark.parametrize(
    "files",
    [
        {"data.yaml": "names: [car]", "train.txt": "images/1.jpg\nimages/2.jpg", "val.txt": "images/0.jpg"},
        {"data.yaml": "names: [car]\ntrain: images", "val.txt": "0.jpg"},
        {"data/train.txt": "images/1.jpg\nimages/2.jpg", "data/valid.txt": "/home/me/set/images/0.jpg"},
        {"data/valid.txt": "../images/0.jpg"},
        {"autosplit_train.txt": "./images/1.jpg\n./images/2.jpg", "autosplit_val.txt": "./images/0.jpg"},
        {"data.yaml": "names: [car]\ntrain: images\nval: images", "autosplit_val.txt": "./images/0.jpg"},
        {"splits/cars_val.txt": "0", "test_log.txt": "all is well", "images/val7.txt": ROW},
        {"val.lst": "images/0.jpg"},
        {"val.csv": "file,weather\n0.jpg,rain"},
        {"meta.csv": "\ufeffOur frames\r\nFile;Weather;Split\r\n0.jpg;rain;Validation\r\n1.jpg;;train\r\n2.jpg;;train"},
        {"splits.json": '{"seed": 1, "train": ["1.jpg", "2"], "val": ["images/0.jpg"]}'},
        {"val.txt": "0.jpg", "scores.csv": "name,split,AP\nfirst try,train,0.9\nfirst try,val,0.4"},
    ],
)
def test_lists_are_found_wherever_they_lie(tmp_path, files):
    dataset = open_dataset(darknet(tmp_path, [f"images/{number}" for number in range(3)], **files))
    assert held_out(dataset) == {"images/0": "val"}


@pytest.mark.parametrize("format", ["coco", "mot"])
def test_lists_split_the_formats_that_have_none_of_their_own(tmp_path, format):
    for video in "ab":
        write_files(tmp_path / video, ONE_CAR[format])
    dataset = open_dataset(write_files(tmp_path, {"val.txt": "a/a.jpg" if format == "coco" else "a"}))
    assert (dataset.has_own_split, list(splits(dataset).values())) == (True, ["val", "train"])


@pytest.mark.parametrize("description", [{}, {"data.yaml": "train: a/train.txt\nval: b/val.txt"}])
def test_a_path_in_a_list_starts_from_the_lists_folder(tmp_path, description):
    lists = {"a/train.txt": "./images/0.jpg", "b/val.txt": "./images/0.jpg", **description}
    dataset = open_dataset(darknet(tmp_path, ["images/0", "a/images/0", "b/images/0"], **lists))
    assert held_out(dataset) == {"b/images/0": "val", "images/0": "unlisted"}


@pytest.mark.parametrize(
    ("lists", "cause"),
    [
        ({"val.txt": "0.jpg"}, r"val\.txt:1: '0\.jpg' could be a/0\.jpg or b/0\.jpg"),
        ({"val_list.txt": "gone.jpg"}, "none of the images that it lists is here"),
        ({"train1.txt": "a/0", "val1.txt": "b/0", "train2.txt": "b/0", "val2.txt": "a/0"}, "different splits"),
    ],
)
def test_lists_that_are_in_doubt_are_refused(tmp_path, lists, cause):
    with pytest.raises(DataError, match=cause):
        open_dataset(darknet(tmp_path, ["a/0", "b/0"], **lists))


def test_a_train_folder_does_not_take_in_the_held_out_ones_below_it(tmp_path):
    darknet(tmp_path, ["images/a/0", "images/val/1", "images/holdout/2"], **{"data.yaml": "train: images"})
    assert held_out(open_dataset(tmp_path)) == {"images/val/1": "val", "images/holdout/2": "test"}


def test_a_test_set_whose_labels_are_secret_is_not_scored_as_empty_road(tmp_path):
    for part in ("train", "val", "test-dev"):
        write_files(tmp_path / f"visdrone/VisDrone2019-DET-{part}", ONE_CAR["visdrone"])
    write_files(tmp_path, {"visdrone/VisDrone2019-DET-test-challenge/images/b.jpg": SIZE})
    dataset = open_dataset(tmp_path / "visdrone")
    assert [record.key for record in dataset.split("test")] == ["VisDrone2019-DET-test-dev/images/a.jpg"]
    assert kinds(dataset) == {"folder without labels": 1}

    secret = {"test.json": coco_json([(1, "b.jpg"), (2, "c.jpg")]), "b.jpg": SIZE, "c.jpg": SIZE}
    dataset = open_dataset(write_files(tmp_path / "coco", ONE_CAR["coco"] | secret))
    assert (dataset.split_names, kinds(dataset)) == (["train"], {"unlabelled split": 1})


def test_an_unlabelled_folder_is_background_only_if_it_is_called_so(tmp_path):
    darknet(tmp_path, ["a/0", "a/1"], **{"backgrounds/2.jpg": SIZE, "to do/3.jpg": SIZE})
    assert list(splits(open_dataset(tmp_path))) == ["a/0.jpg", "a/1.jpg", "backgrounds/2.jpg"]
