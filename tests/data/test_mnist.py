import gzip
import hashlib
import struct
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest

from topomix import TopomixError
from topomix.data import load_dataset, mnist
from topomix.data.download import Source

IMAGES = np.arange(3 * 28 * 28).reshape(3, 28, 28).astype(np.uint8)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "files").mkdir()
    for name in mnist.MNIST.checksums:
        values = IMAGES if "images" in name else np.uint8([7, 0, 9])
        header = struct.pack(f">{1 + values.ndim}I", 0x800 + values.ndim, *values.shape)
        (tmp_path / "files" / name).write_bytes(gzip.compress(header + values.tobytes()))
    return tmp_path / "files"


@pytest.fixture
def download(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("TOPOMIX_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    checksums = {path.name: f"md5:{hashlib.md5(path.read_bytes()).hexdigest()}" for path in folder.iterdir()}
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        source = Source("tiny", f"http://127.0.0.1:{server.server_port}/", checksums)
        yield partial(mnist.load, source, None, mean=0, deviation=1)
        server.shutdown()


def test_files_are_downloaded_once(download, folder):
    np.testing.assert_array_equal(download().train.inputs[:, 0], IMAGES)
    for path in folder.iterdir():
        path.unlink()
    assert download().test.targets.tolist() == [7, 0, 9]


def test_a_wrong_download_is_refused_and_not_kept(download, folder, tmp_path):
    (folder / "train-images-idx3-ubyte.gz").write_bytes(b"something else")
    with pytest.raises(TopomixError, match="checksum is wrong"):
        download()
    assert not list((tmp_path / "cache" / "tiny").iterdir())


def test_a_failed_download_names_the_way_out(download, folder):
    (folder / "train-images-idx3-ubyte.gz").unlink()
    with pytest.raises(TopomixError, match="--data-dir"):
        download()


def test_unpacked_files_read_the_same(folder):
    for path in list(folder.iterdir()):
        path.with_suffix("").write_bytes(gzip.decompress(path.read_bytes()))
        path.unlink()
    np.testing.assert_array_equal(load_dataset("fashion-mnist", folder).test.inputs[:, 0], IMAGES)


@pytest.mark.parametrize("cut", [lambda b: b[:50], lambda b: gzip.compress(gzip.decompress(b)[:50])])
def test_a_cut_off_file_is_named(folder, cut):
    path = folder / "t10k-images-idx3-ubyte.gz"
    path.write_bytes(cut(path.read_bytes()))
    with pytest.raises(TopomixError, match=r"t10k-images.*cut off"):
        load_dataset("mnist", folder)


def test_the_official_files_match_their_checksums_and_scaling(real_data):
    for name, checksum in mnist.MNIST.checksums.items():
        assert checksum == f"md5:{hashlib.md5((real_data / 'mnist' / name).read_bytes()).hexdigest()}"
    train = load_dataset("mnist", real_data / "mnist").train
    seen = train.inputs.astype(np.float32) * train.scale + train.offset
    assert (seen.mean(), seen.std()) == pytest.approx((0, 1), abs=0.01)
