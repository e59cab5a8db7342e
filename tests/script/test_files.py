"""Files in, and files out."""

import io
import zipfile

import pytest

PNG = b"\x89PNG\r\n\x1a\n"


def test_input_files_are_in_the_working_folder_and_can_be_imported(run):
    files = {"in/é.bin": b"\0\xff", "helper.py": b"def half(n):\n    return n / 0\n"}
    result = run("import helper\nprint(open('in/é.bin', 'rb').read())\nhelper.half(1)", files)
    assert result.stdout == "b'\\x00\\xff'\n"
    assert "return n / 0" in result.error
    assert not result.files


def test_path_copy_makes_output_files(run):
    script = """
        from pathlib import Path
        Path("in/a.txt").copy_into("output")
        Path("in").copy("output/all");
    """
    assert run(script, {"in/a.txt": b"a"}).files == {"a.txt": b"a", "all/a.txt": b"a"}


def test_output_files_come_back_even_after_an_error(run):
    result = run("""
        import os
        open("scratch", "w").write("stays")
        os.makedirs("output/2026")
        open("output/2026/é.csv", "w").write("a,b")
        open(b"output/\\xff", "w").close()
        os.chdir("/")
        1 / 0
    """)
    assert result.files == {"2026/é.csv": b"a,b", "\ufffd": b""}


def test_files_left_open_are_complete(run):
    files = run("""
        import csv, zipfile
        def keeps_the_globals_in_a_cycle(): pass
        writer = csv.writer(open("output/a.csv", "w", newline=""))
        writer.writerow([1, 2])
        archive = zipfile.ZipFile("output/a.zip", "w")
        archive.writestr("inner", "text")
    """).files
    assert files["a.csv"] == b"1,2\r\n"
    assert zipfile.ZipFile(io.BytesIO(files["a.zip"])).read("inner") == b"text"


def test_links_are_not_followed(run):
    result = run("""
        import os
        os.mkdir("private")
        open("private/note", "w").write("x")
        open("output/plain", "w").write("x")
        os.symlink("../private/note", "output/to-file")
        os.symlink("../private", "output/to-folder")
    """)
    assert result.files == {"plain": b"x"}
    assert "output/to-file was not returned" in result.stderr
    assert "output/to-folder was not returned" in result.stderr


def test_nor_is_an_output_folder_that_became_a_link(run):
    script = "import os\nopen('note', 'w').close()\nos.rmdir('output')\nos.symlink('.', 'output')"
    result = run(script)
    assert (result.printed, result.files) == ("", {})


def test_a_file_too_large_to_return_is_named(run):
    script = "open('output/big', 'w').truncate({});".format
    assert len(run(script(1 << 20)).files["big"]) == 1 << 20
    assert "100 MiB, /tmp/work/output/big is too large" in run(script(100 << 20)).error


@pytest.mark.thorough
def test_charts_come_back_as_png(cell):
    assert cell("import sys\n'matplotlib' in sys.modules").printed == "False\n"
    result = cell("""
        import matplotlib.pyplot as plt
        plt.plot([1, 2])
        plt.savefig("output/saved.png")
        plt.show()
        plt.bar(["a"], [1])
        plt.figure()
        plt.show()
    """)
    assert result.printed == ""
    assert sorted(result.files) == ["figure-1.png", "figure-2.png", "saved.png"]
    assert all(body.startswith(PNG) for body in result.files.values())

    chosen = cell("import matplotlib\nmatplotlib.use('Agg')\nplt.plot([1])\nplt.show()")
    assert (chosen.printed, list(chosen.files)) == ("", ["figure-3.png"])
