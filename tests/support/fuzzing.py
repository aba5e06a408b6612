"""Seeded damage to files."""

import io
import zipfile

_PIECES = [
    *(bytes([byte]) for byte in b"\0\n\r\t ,;|\"'.:-+#e09\xff\x80"),
    *(b"nan", b"inf", b"1e999", b"1e-320", b"9" * 30, b"\xff\xff\xff\x7f", b"2024-13-45"),
    *(text.encode() for text in ("²", "İ", "٣", "\u2028", "\ufeff")),
]


def damaged(content, random):
    """The bytes after one to three cuts, insertions, repeats or flipped bits."""
    content = bytearray(content)
    for _ in range(random.randint(1, 3)):
        reach = random.choice([min(40, len(content)), len(content), len(content)])
        at, length = random.randint(0, reach), random.choice([1, 1, 2, 8, 60])
        match random.randrange(9):
            case 0:
                del content[at:]
            case 1:
                del content[at : at + length]
            case 2:
                content[at:at] = content[at : at + length]
            case 3 | 4:
                content[at:at] = random.choice(_PIECES)
            case 5 | 6:
                piece = random.choice(_PIECES)
                content[at : at + len(piece)] = piece
            case _ if at < len(content):
                content[at] ^= 1 << random.randrange(8)
    return bytes(content)


def damaged_inside(archive, random):
    """A ZIP archive with valid checksums, one of whose members is damaged."""
    content = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(archive)) as old, zipfile.ZipFile(content, "w") as new:
        victim = random.choice(old.namelist())
        for name in old.namelist():
            member = old.read(name)
            new.writestr(name, damaged(member, random) if name == victim else member)
    return content.getvalue()
