"""Ways to damage JSON and text."""

from copy import deepcopy

ODD_VALUES = [
    *(None, True, False, 0, -1, 1.5, 2**53, 2**70, 1e308, [], {}, [None], [[]], {"": None}),
    *("", " ", "\0", "\x1b[2J", "é", "\u202e", "a" * 5000, "read", "none", "$", "{x}", "%s"),
    *("memory:app/Nothing", "tool:", "result.", "arguments", "0001-01-01T00:00:00+23:59"),
]


def places(root):
    """Each container in `root`, with each of its keys or indexes."""
    if isinstance(root, dict | list):
        for key in list(root) if isinstance(root, dict) else range(len(root)):
            yield root, key
            yield from places(root[key])


def damaged(dice, value, plants=ODD_VALUES, times=1):
    """A copy with a part removed, moved, misspelt or replaced, or a plant as a value or a key."""
    box = [deepcopy(value)]
    for _ in range(times):
        everywhere = list(places(box))
        holder, key = dice.pick(everywhere[::-1])
        plant, move = deepcopy(dice.pick(plants)), dice.below(8)
        if move < 3 or holder is box:
            holder[key] = plant
        elif move == 3:
            del holder[key]
        elif move == 4:
            other, at = dice.pick(everywhere)
            holder[key] = deepcopy(other[at])
        elif isinstance(holder, list):
            holder.append(plant)
        elif move == 5:
            holder[plant if isinstance(plant, str) else key[:-1]] = holder.pop(key)
        else:
            holder[plant if isinstance(plant, str) else "extra"] = deepcopy(dice.pick(plants))
    return box[0]


def garbled(dice, text, pieces):
    """A text with a stretch cut, repeated or replaced."""
    start = dice.below(len(text) + 1)
    end = start + dice.pick([0, 1, 2, 5, 20, 200])
    middle = dice.pick(["", text[start:end] * 2, dice.pick(pieces), dice.pick(pieces)])
    return text[:start] + middle + text[end:]
