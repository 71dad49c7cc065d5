"""The tree and its signed notes, against published vectors and an independent implementation."""

import base64
import json
import os
import shutil
import subprocess
from hashlib import sha256
from pathlib import Path

import pytest

from whowrote.errors import UsageError
from whowrote.ledger.log.notes import PublicKey, SignedCheckpoint, SigningKey
from whowrote.ledger.log.tree import MerkleTree

VECTORS = Path(__file__).parents[3] / "shared/samples/merkle-vectors.json"
#: The leaves of the reference tree that Certificate Transparency's implementations test with.
LEAVES = ["", "00", "10", "2021", "3031", "40414243", "5051525354555657"]
LEAVES = [*map(bytes.fromhex, LEAVES), bytes(range(0x60, 0x70))]
KEY = SigningKey("whowrote/test", bytes(range(32)))


def root(leaves):
    tree = MerkleTree()
    for leaf in leaves:
        tree.add(leaf)
    return tree.root


def as_the_rfc_defines_it(leaves):
    if len(leaves) < 2:
        return sha256(b"\0" + leaves[0] if leaves else b"").digest()
    split = 1 << (len(leaves) - 1).bit_length() - 1
    halves = map(as_the_rfc_defines_it, (leaves[:split], leaves[split:]))
    return sha256(b"\1" + b"".join(halves)).digest()


def test_the_root_is_the_rfcs_at_every_size():
    leaves = [str(number).encode() for number in range(70)]
    for size in range(len(leaves) + 1):
        assert root(leaves[:size]) == as_the_rfc_defines_it(leaves[:size])


@pytest.mark.skipif(not VECTORS.exists(), reason="the vectors are not in this repository")
def test_the_tree_gives_each_root_and_proof_node_of_the_published_vectors():
    def hashed(start, end):
        return base64.b64encode(root(LEAVES[start:end])).decode()

    vectors = json.loads(VECTORS.read_text())
    nodes = {hashed(start, end) for end in range(9) for start in range(end)}
    sound = [v for kind in ("inclusion", "consistency") for v in vectors[kind] if not v["wantErr"]]
    of_this_tree = [vector for vector in sound if vector["desc"] == "happy path"]
    assert len(of_this_tree) >= 10
    for vector in of_this_tree:
        for size, name in ("treeSize", "root"), ("size1", "root1"), ("size2", "root2"):
            assert size not in vector or hashed(0, vector[size]) == vector[name]
        assert set(vector["proof"] or ()) <= nodes


def test_a_note_is_read_back_however_it_was_carried():
    note = KEY.sign(8, root(LEAVES))
    witnessed = note + SigningKey("witness", bytes(32)).sign(1, bytes(32)).splitlines()[-1]
    for carried in note, note.replace("\n", "\r\n"), f"\n{note.strip()}", witnessed:
        signed = SignedCheckpoint.parse(carried)
        assert (signed.size, signed.root) == (8, root(LEAVES))
        assert signed.is_signed_by(PublicKey.parse(str(KEY.public)))


def test_a_changed_note_or_another_key_does_not_pass():
    note = KEY.sign(8, root(LEAVES))
    assert not SignedCheckpoint.parse(note.replace("\n8\n", "\n7\n")).is_signed_by(KEY.public)
    assert not SignedCheckpoint.parse(note).is_signed_by(
        SigningKey(KEY.public.name, bytes(32)).public
    )


@pytest.mark.parametrize("text", ["", "hello", "a\n1\nb\n\n— a b\n", KEY.sign(1, bytes(32))[:70]])
def test_what_is_not_a_note_or_a_key_is_refused(text):
    for parse in SignedCheckpoint.parse, PublicKey.parse, lambda it: SigningKey.parse(it, "It"):
        with pytest.raises(UsageError):
            parse(text)


def test_a_secret_is_never_taken_for_a_public_key_nor_quoted():
    assert SigningKey.parse(KEY.secret(), "It").public == KEY.public
    with pytest.raises(UsageError) as refusal:
        PublicKey.parse(KEY.secret())
    assert KEY.secret()[-20:] not in str(refusal.value)
    with pytest.raises(UsageError):
        SigningKey.parse(str(KEY.public), "It")


GO_PROGRAM = """package main

import ("fmt"; "io"; "os"; "golang.org/x/mod/sumdb/note"; "golang.org/x/mod/sumdb/tlog")

func must[T any](value T, err error) T { if err != nil { panic(err) }; return value }

func main() {
    verifier := must(note.NewVerifier(os.Args[1]))
    text := must(note.Open(must(io.ReadAll(os.Stdin)), note.VerifierList(verifier))).Text
    var stored []tlog.Hash
    reader := tlog.HashReaderFunc(func(indexes []int64) (found []tlog.Hash, _ error) {
        for _, index := range indexes { found = append(found, stored[index]) }
        return
    })
    leaves := os.Args[3:]
    for n, leaf := range leaves {
        stored = append(stored, must(tlog.StoredHashes(int64(n), []byte(leaf), reader))...)
    }
    fmt.Println(must(tlog.TreeHash(int64(len(leaves)), reader)))
    fmt.Print(string(must(note.Sign(&note.Note{Text: text}, must(note.NewSigner(os.Args[2]))))))
}
"""


@pytest.mark.skipif(not shutil.which("go"), reason="Go is not installed")
def test_go_accepts_a_note_and_signs_the_same_one(tmp_path):
    """Go's own distribution has a copy of both packages, so nothing is downloaded."""
    goroot = subprocess.check_output(["go", "env", "GOROOT"], text=True).strip()
    for package in "note", "tlog":
        source = Path(goroot, "src/cmd/vendor/golang.org/x/mod/sumdb", package)
        shutil.copytree(source, tmp_path / "sumdb" / package)
    (tmp_path / "go.mod").write_text("module golang.org/x/mod\ngo 1.22\n")
    (tmp_path / "main.go").write_text(GO_PROGRAM)
    leaves = [f"leaf {number}" for number in range(13)]
    note = KEY.sign(len(leaves), tree := root([leaf.encode() for leaf in leaves]))
    printed = subprocess.check_output(
        ["go", "run", ".", str(KEY.public), KEY.secret(), *leaves],
        input=note.encode(),
        cwd=tmp_path,
        env=os.environ | {"GOPROXY": "off", "GOTOOLCHAIN": "local", "CGO_ENABLED": "0"},
    )
    assert printed.decode() == f"{base64.b64encode(tree).decode()}\n{note}"
