"""Memory's first use of a local embedding model, as a person sees it."""

import importlib.util
import os
import re
import threading

import pytest

from support.hub import hub

pytestmark = pytest.mark.skipif(
    not importlib.util.find_spec("fastembed") and not os.environ.get("CI"), reason="needs the extra `embeddings`"
)


@pytest.mark.parametrize("interactive", [False, True], ids=["run", "interactive"])
def test_a_bar_shows_how_far_the_download_has_come(start, server, interactive):
    server.reply("Hi.")
    with hub({"onnx/model.onnx": bytes(44_000_000)}, second_half := threading.Event()) as url:
        arguments, ready = ((), "context") if interactive else (("run", "Hello"), "Hi.")
        # The bar is drawn at most ten times a second otherwise, and could miss the pause.
        terminal = start(*arguments, "--resource", "me", ready=ready, HF_ENDPOINT=url, TQDM_MININTERVAL="0")
        if interactive:
            terminal.send("Hello")
        terminal.see("Downloading the embedding model")
        terminal.until(lambda: re.search(r" [2-5]\d% ?\|█+.* 44\.0MB", terminal.text))
        assert "100%" not in terminal.text
        second_half.set()
        terminal.until(lambda: re.search(r"100% ?\|█+\| +44\.0MB", terminal.text))
        assert "\\r" not in terminal.text


def test_a_model_is_downloaded_again_only_if_a_file_is_cut_short(cli, server, home, monkeypatch):
    def downloads():
        server.reply("Hi.")
        said = cli("run", "--resource", "me", "Hello").stderr
        assert "recalled by keywords for now" in said  # these bytes are no model
        return "Downloading the embedding model" in said

    (at_once := threading.Event()).set()
    with hub({"onnx/model.onnx": bytes(100)}, at_once) as url:
        monkeypatch.setenv("HF_ENDPOINT", url)
        assert downloads() and not downloads()
        (file,) = home.parent.glob(".cache/hookhost/models/**/model.onnx")
        file.write_bytes(bytes(50))
        assert downloads() and len(file.read_bytes()) == 100


def test_a_model_is_downloaded_under_the_endless_timeout_that_mirrors_advise(cli, server, home, monkeypatch):
    server.reply("Hi.")
    (unhindered := threading.Event()).set()
    with hub({"onnx/model.onnx": b"weights"}, unhindered) as url:
        monkeypatch.setenv("HF_ENDPOINT", url)
        monkeypatch.setenv("HF_HUB_ETAG_TIMEOUT", "1500000000")
        cli("run", "--resource", "me", "Hello")
    assert [file.read_bytes() for file in home.parent.glob(".cache/**/model.onnx")] == [b"weights"]
