"""The two sumset kernels. A hash picks the slot; only a comparison of whole keys decides equality.

`plan` proves that no key wraps. The hash is unsigned and wraps on purpose. Each kernel returns -1 when its table is
too small, and the caller tries again with a larger one.
"""

import numpy as np

from setwise._jit import kernel

_MIX = np.uint64(0x9E3779B97F4A7C15)
_ALL = np.uint64(2**64 - 1)


@kernel(inline="always")
def _mix(state: np.uint64, word: int) -> np.uint64:
    state = (state ^ np.uint64(word)) * _MIX
    return state ^ (state >> np.uint64(32))


@kernel()
def add_term(
    sums: np.ndarray, last: np.ndarray, terms: np.ndarray, slots: np.ndarray, out: np.ndarray, origin: np.ndarray
) -> int:
    """Write the distinct ``sums[s] + terms[t]`` with ``last[s] <= t`` to ``out``, and return their number.

    ``last`` is sorted. ``origin`` receives each ``(s, t)``, with the least ``t`` that gives the sum, so it comes out
    sorted too. ``slots`` holds -1 and has a power of two of entries, more than ``out`` has rows.
    """
    columns, wrap, size = sums.shape[1], len(slots) - 1, 0
    for t in range(len(terms)):
        for s in range(len(sums)):
            if last[s] > t:
                break
            if size == len(out):
                return -1
            state = _MIX
            for c in range(columns):
                out[size, c] = sums[s, c] + terms[t, c]
                state = _mix(state, out[size, c])
            slot = np.int64(state >> np.uint64(1)) & wrap
            while slots[slot] >= 0:
                same = True
                for c in range(columns):
                    same &= out[slots[slot], c] == out[size, c]
                if same:
                    break
                slot = (slot + 1) & wrap
            if slots[slot] < 0:
                slots[slot] = size
                origin[size, 0], origin[size, 1] = s, t
                size += 1
    return size


@kernel()
def count_class(
    even: int,
    odd: int,
    modulus: int,
    biases: int,
    bias_shift: int,
    keys: np.ndarray,
    classes: np.ndarray,
    members: np.ndarray,
    offsets: np.ndarray,
    prefixes: np.ndarray,
    last: np.ndarray,
    starts: np.ndarray,
    table: np.ndarray,
) -> int:
    """Return the number of distinct functions ``prefix + term + bias`` in the class ``(even, odd)``.

    The prefixes of group g and class c start at ``starts[g * modulus^2 + c]``, sorted by ``last``. A row of the zeroed
    ``table`` holds a key's words, a tag for 64 intercepts that are a bias step apart, and a bit for each of those.
    """
    words, wrap, used = keys.shape[1] - 1, len(table) - 1, 0
    key = np.empty(words, np.int64)
    for group in range(len(offsets) - 1):
        for position in range(offsets[group + 1] - offsets[group]):
            term = members[offsets[group] + position]
            bucket = (group * modulus + (even - classes[term, 0]) % modulus) * modulus
            bucket += (odd - classes[term, 1]) % modulus
            for prefix in range(starts[bucket], starts[bucket + 1]):
                if last[prefix] > position:
                    break
                state = _MIX
                for c in range(words):
                    key[c] = prefixes[prefix, c] + keys[term, c]
                    state = _mix(state, key[c])
                intercept = prefixes[prefix, words] + keys[term, words]
                residue = intercept & ((1 << bias_shift) - 1)
                low = (intercept >> bias_shift) - biases // 2 + 32  # Centred, so that small intercepts share a row.
                high = low + biases - 1
                while low <= high:
                    end = min(high, low | 63)
                    bits = np.int64((_ALL >> np.uint64(63 - (end - low))) << np.uint64(low & 63))
                    tag = ((low >> 6) << bias_shift) + residue
                    slot = np.int64(_mix(state, tag) >> np.uint64(1)) & wrap
                    while table[slot, words + 1] != 0:
                        same = table[slot, words] == tag
                        for c in range(words):
                            same &= table[slot, c] == key[c]
                        if same:
                            break
                        slot = (slot + 1) & wrap
                    if table[slot, words + 1] == 0:
                        used += 1
                        if 2 * used > wrap:
                            return -1
                        for c in range(words):
                            table[slot, c] = key[c]
                        table[slot, words] = tag
                    table[slot, words + 1] |= bits
                    low = end + 1
    total = 0
    for row in range(len(table)):
        remaining = np.uint64(table[row, words + 1])
        while remaining:
            remaining &= remaining - np.uint64(1)
            total += 1
    return total
