"""Questions about the PTX of a kernel."""

import re

UPDATE = r"\b(atom|red)\.\S*add"


def _statements(ptx):
    body = re.sub(r"//.*|^\s*\.loc\s.*", "", ptx[ptx.index(".entry") :], flags=re.MULTILINE)
    return [line.strip() for line in body.splitlines() if line.strip()]


def _predicates_of_later_threads(statements):
    """The value of each predicate that compares the thread's index with 0."""
    indices, known = set(), {}
    for statement in statements:
        if found := re.match(r"mov\.\w+\s+(%\w+), %tid\.x;", statement):
            indices.add(found[1])
        found = re.match(r"setp\.(eq|ne)\.\w+\s+(%\w+), (%\w+), 0;", statement)
        if found and found[3] in indices:
            known[found[2]] = found[1] == "ne"
    return known


def run_by_later_threads(ptx, pattern):
    """The instructions that match `pattern`, and that a thread other than the first can reach."""
    statements = _statements(ptx)
    known = _predicates_of_later_threads(statements)
    labels = {text[:-1]: i for i, text in enumerate(statements) if text.endswith(":")}
    reached, open_places = set(), [0]
    while open_places:
        place = open_places.pop()
        if place in reached or place == len(statements):
            continue
        reached.add(place)
        jump = re.match(r"(?:@(!?)(%\w+) )?(?:bra(?:\.uni)?\s+(\S+)|ret|exit);", statements[place])
        is_taken = False
        if jump and jump[2] is None:
            is_taken = True
        elif jump:
            is_taken = known[jump[2]] != bool(jump[1]) if jump[2] in known else None
        if is_taken is not False and jump[3]:
            open_places.append(labels[jump[3]])
        if is_taken is not True:
            open_places.append(place + 1)
    return [statements[i] for i in sorted(reached) if re.search(pattern, statements[i])]
