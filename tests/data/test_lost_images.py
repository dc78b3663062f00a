import pytest

from data_connectors.errors import DataError
from data_connectors.reader import open_dataset, read_labels
from tests.data.samples import CAR_ROW, SIZE, kinds
from tests.support import voc_xml, write_files


def eight_and_eight(root, image="images/{0}/{0}{1}.jpg", label="labels/{0}/{0}{1}.txt", row="0 .5 .5 .2 .4"):
    """The paths of the val images."""
    for split in ("train", "val"):
        for number in range(8):
            write_files(root, {image.format(split, number): SIZE, label.format(split, number): row})
    return [root / image.format("val", number) for number in range(8)]


def test_many_unreadable_images_are_refused(tmp_path):
    images = eight_and_eight(write_files(tmp_path, {"classes.txt": "car"}))
    images[0].write_text("version https://git-lfs.github.com/spec/v1\n")
    assert kinds(open_dataset(tmp_path)) == {"unreadable image": 1}
    images[1].write_text("")
    with pytest.raises(DataError, match=r"2 of 8 val images cannot be read, such as .*val0\.jpg: it is a Git LFS"):
        open_dataset(tmp_path)


@pytest.mark.parametrize("lost", [5, 8])
@pytest.mark.parametrize(
    ("layout", "more"),
    [
        ((), {"classes.txt": "car"}),
        (("{0}/{1}.jpg", "{0}/{1}.txt"), {"classes.txt": "car"}),
        (("{0}/image_2/{1}.png", "{0}/label_2/{1}.txt", CAR_ROW), {}),
        (("DET-{0}/images/{1}.jpg", "DET-{0}/annotations/{1}.txt", "80,30,40,40,1,4,0,0"), {}),
        (
            ("JPEGImages/{0}{1}.jpg", "Annotations/{0}{1}.xml", voc_xml()),
            {f"{split}.txt": "\n".join(f"{split}{number}" for number in range(8)) for split in ("train", "val")},
        ),
    ],
    ids=["yolo", "darknet", "kitti", "visdrone", "voc"],
)
def test_a_split_that_lost_most_of_its_images_is_refused(tmp_path, layout, more, lost):
    images = eight_and_eight(write_files(tmp_path, more), *layout)
    for image in images[:4]:
        image.unlink()
    assert len(open_dataset(tmp_path).split("val")) == 4
    for image in images[4:lost]:
        image.unlink()
    details = [problem.detail for problem in read_labels(tmp_path).problems if problem.fatal]
    assert details[-1].startswith(f"{lost} of 8 val images that the labels name are not here")
