import hashlib
import io
import tarfile
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

import autoatria
from autoatria.commands.download import PUBLIC_SETS

FILES = {"Task02_Heart/dataset.json": b"{}", "Task02_Heart/imagesTr/la_003.nii.gz": b"voxels"}
UNWANTED = ("Task02_Heart/imagesTr/._la_003.nii.gz", "Task02_Heart/../../escaped", "../escaped", "other/file")


@pytest.fixture
def serve(tmp_path_factory, monkeypatch):
    """Points `heart` at an archive on a loopback server, with any of its other fields changed."""
    folder = tmp_path_factory.mktemp("served")
    with tarfile.open(folder / "heart.tar", "w") as archive:
        for name, content in (FILES | dict.fromkeys(UNWANTED, b"no")).items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
        link = tarfile.TarInfo("Task02_Heart/link")
        link.type, link.linkname = tarfile.SYMTYPE, ".."
        archive.addfile(link)
    md5 = hashlib.md5((folder / "heart.tar").read_bytes()).hexdigest()
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

        def point(name="heart.tar", **changes):
            fields = {"url": f"http://127.0.0.1:{server.server_port}/{name}", "md5": md5} | changes
            monkeypatch.setitem(PUBLIC_SETS, "heart", replace(PUBLIC_SETS["heart"], **fields))

        yield point
        server.shutdown()


def test_only_the_datasets_own_files_are_unpacked(serve, tmp_path, capsys):
    serve()
    output = tmp_path / "a" / "b"
    assert autoatria.download("Heart", output) == output / "Task02_Heart"
    written = [path for path in tmp_path.rglob("*") if path.is_symlink() or not path.is_dir()]
    assert {path.relative_to(output).as_posix(): path.read_bytes() for path in written} == FILES
    assert "CC BY-SA 4.0" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("changes", "words"),
    [({"md5": "0" * 32}, "cut off or altered"), ({"name": "gone.tar"}, "could not be downloaded.*404")],
)
def test_a_bad_download_leaves_nothing(serve, tmp_path, changes, words):
    serve(**changes)
    with pytest.raises(autoatria.UserError, match=words):
        autoatria.download("heart", tmp_path)
    assert not [*tmp_path.iterdir()]


def test_an_existing_folder_is_left_alone(serve, tmp_path):
    serve()
    (autoatria.download("heart", tmp_path) / "dataset.json").write_text("edited")
    with pytest.raises(autoatria.UserError, match="it exists"):
        autoatria.download("heart", tmp_path)
    assert (tmp_path / "Task02_Heart/dataset.json").read_text() == "edited"
