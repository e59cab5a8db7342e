"""The frame format, and the host's reading of frames that it cannot trust."""

import contextlib
import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandgate.sandbox.untrusted import read_frame
from sandgate_bridge.frames import HEADER, KINDS, Decoder, FrameError, Splitter, decode, encode
from sandgate_bridge.messages import Call, Ended, Ending, File, Job, Output, Ready

COUNTS = st.integers(0, 2**63 - 1)
MESSAGES = st.lists(
    st.builds(Output, st.sampled_from([1, 2]), st.binary())
    | st.builds(Call, COUNTS, st.text(), st.booleans(), st.lists(COUNTS), st.binary())
    | st.builds(File, st.text(), st.binary())
    | st.builds(Ended, st.sampled_from(Ending), st.text(), st.booleans(), st.binary())
    | st.just(Ready()),
    max_size=5,
)


def in_chunks(data, size):
    return [data[start : start + size] for start in range(0, len(data), size)]


@given(MESSAGES, st.integers(1, 40))
def test_messages_survive_any_chunking(messages, size):
    chunks = in_chunks(b"".join(map(encode, messages)), size)
    decoder, whole, piecemeal = Decoder(1 << 20), Splitter(1 << 20), Splitter(1 << 20, {File})
    assert list(itertools.chain(*map(list, map(decoder.feed, chunks)))) == messages
    assert [read_frame(*cut) for chunk in chunks for cut in whole.feed(chunk)] == messages
    assert b"".join(piece for c in chunks for _, piece in piecemeal.feed(c)) == b"".join(chunks)


@given(
    st.integers(0, len(KINDS)), st.binary() | st.text('[]{}",:0123456789-.etrufals').map(str.encode)
)
def test_any_fields_give_a_message_or_a_frame_error(number, fields):
    with contextlib.suppress(FrameError):
        for kind, frame in Splitter(1 << 20).feed(HEADER.pack(number, len(fields), 0) + fields):
            assert type(read_frame(kind, frame)) is kind


def test_nothing_may_follow_the_fields():
    assert decode(HEADER.pack(KINDS.index(Output), 3, 0) + b"[1]") == Output(1, b"")
    with pytest.raises(FrameError, match="malformed"):
        decode(HEADER.pack(KINDS.index(Output), 4, 0) + b"[1]]")


def test_an_oversized_frame_is_refused_from_its_header():
    frame = encode(File("a", bytes(100)))
    assert len(list(Splitter(105).feed(frame))) == 1
    with pytest.raises(FrameError, match="more than 104 bytes"):
        list(Splitter(104).feed(frame[: HEADER.size]))


@pytest.mark.parametrize(
    "message",
    [
        Job({}, {}, "", False, 1, 1, [], b""),
        Output(3, b""),
        Call(2**63, "tool", False, [], b""),
        Call(1, "tool", False, [[[]]], b""),
        File("\udc00", b""),
        Ended("unheard of"),
    ],
)
def test_the_host_refuses(message):
    with pytest.raises(FrameError):
        read_frame(type(message), encode(message))
