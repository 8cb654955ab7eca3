"""What a later version may write is read as far as it can be, and never called damaged."""

import struct

import pytest

import tdbg
from tdbg.recording import blocks, folder, segment


def damage_of(path):
    return " ".join(tdbg.open(path).run("report --full").data["damage"])


def change_status(part, **fields):
    """Without the sizes of its files, as those change too."""
    header = segment.read(part / folder.STATUS).header
    segment.write(part / folder.STATUS, header | {"files": {}} | fields)


def change_section(part, at, change):
    change_status(part)
    for file in part.glob("ops-*"):
        changed = [
            block._replace(sections=[*(s := block.sections)[:at], change(s[at]), *s[at + 1 :]])
            for block in blocks.read(file)
        ]
        blocks.write(file, changed)


def with_rows(key, change):
    def changed(section):
        table = segment.load_json(section)
        return segment.deflate(segment.dump_json(table | {key: [*map(change, table[key])]}))

    return changed


def test_a_part_of_a_newer_version_says_to_upgrade(copy):
    path, part = copy()
    data = (part / folder.STATUS).read_bytes()
    (part / folder.STATUS).write_bytes(data[:8] + struct.pack("<I", 2) + data[12:])
    assert "status.seg has format 2" in damage_of(path) and "Upgrade tdbg" in damage_of(path)


def test_new_files_keys_sections_and_items_are_ignored(copy):
    path, part = copy("stopped")
    for at, key in [(0, "sites"), (0, "frames"), (2, "layouts"), (4, "batches"), (4, "earlier")]:
        change_section(part, at, with_rows(key, lambda row: [*row, "more"]))
    for file in part.glob("ops-*"):
        header, sections = segment.read(file)
        longer = [[*entry[:3], [*entry[3], len(sections)], "more"] for entry in header]
        segment.write(file, longer, [*sections, b"more"])
    (part / "notes.json").write_text("{}")
    change_status(part, more=1, files={"notes.json": 2})
    assert damage_of(path) == ""
    assert tdbg.open(path).tensor("sum_2:0", step=2) == 3.5


def test_new_traits_and_kinds_of_finding_are_taken_as_they_are(copy):
    path, part = copy("failed")
    change_section(part, 0, with_rows("sites", lambda row: [*row[:3], row[3] | 2**9, *row[4:]]))
    (finding,) = segment.read(part / folder.STATUS).header["findings"]
    change_status(part, findings=[finding | {"kind": "new_kind"}], framework="new", engine="new")
    recording = tdbg.open(path)
    assert damage_of(path) == "" and "new_kind" in str(recording.run("findings"))
    assert recording.step(2).tensor("add_1:0").summary.max == 16


def test_a_new_word_says_to_upgrade(copy):
    path, part = copy()
    change_status(part, ending="suspended")
    assert "does not know the word 'suspended'. Upgrade tdbg." in damage_of(path)
    assert "damaged" not in damage_of(path)


@pytest.mark.parametrize(
    ("at", "change", "what"),
    [
        (0, with_rows("sites", lambda row: [*row[:2], 9, *row[3:]]), "kind 9"),
        (
            1,
            lambda old: segment.deflate(struct.pack("<i", 9) + segment.inflate(old)[4:]),
            "stage 9",
        ),
    ],
)
def test_a_new_kind_or_stage_of_node_says_to_upgrade(copy, at, change, what):
    path, part = copy()
    change_section(part, at, change)
    with pytest.raises(tdbg.UsageError, match=f"step 2 cannot be read: .* {what}. Upgrade"):
        tdbg.open(path).step(2)


def test_a_new_type_costs_only_the_values_that_have_it(copy):
    path, part = copy("stopped")
    rename = lambda text: text.replace(b"bfloat16", b"posit_16")  # noqa: E731
    change_section(part, 2, lambda section: segment.deflate(rename(segment.inflate(section))))
    for file in part.glob("values-*"):
        file.write_bytes(rename(file.read_bytes()))
    recording = tdbg.open(path)
    assert damage_of(path) == "" and "posit_16" in str(recording.run("lt --step 2"))
    assert recording.step(2).tensor("input/tensor_3:0").summary.max == 3
    assert recording.tensor("sum_3:0", step=2) == 45
    with pytest.raises(tdbg.UsageError, match=r"the type 'posit_16'\. Upgrade"):
        recording.tensor("input/tensor_3:0", step=2)
