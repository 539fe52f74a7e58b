"""Telling a padded array's elements from its padding."""

import numpy as np

from setwise._schema.quoting import shown
from setwise._sources.spelling.numbers import number_text
from setwise._sources.table import Reading
from setwise.errors import InputError

_USUAL = (0.0, -1.0, -9.0, -99.0, -999.0, -9999.0, -99999.0, 999.0, 9999.0, np.inf, -np.inf)


def real_rows(
    array: np.ndarray, mask: tuple[str, np.ndarray] | None, sizes: np.ndarray | None, source: str, reading: Reading
) -> np.ndarray:
    """For an array of shape (sets, slots, features), a boolean array of shape (sets, slots)."""
    counted = None if sizes is None else _from_sizes(array, sizes, source, reading)
    if mask is not None:
        real = _from_mask(array, *mask, source, reading)
        if counted is not None and (real.sum(axis=1) != counted.sum(axis=1)).any():
            raise InputError(f"In {source}, the mask and the sizes disagree. Keep only the one that is right.")
        return real
    if counted is not None:
        return counted
    if array.dtype.kind not in "biuf":
        raise InputError(
            f"{source} holds {array.dtype} values, not real numbers. Convert them, or add a mask or sizes."
        )
    if reading.padding is not None:
        return ~_filled_with(array, reading.padding)
    return _from_values(array, source, reading)


def _filled_with(array: np.ndarray, value: float) -> np.ndarray:
    return (np.isnan(array) if np.isnan(value) else array == float(value)).all(axis=-1)


def _is_padding(rows: np.ndarray) -> bool:
    """Whether all these rows hold one and the same of the usual values."""
    if not rows.size or rows.dtype.kind not in "biuf":
        return False
    value = float(rows.flat[0])
    return (value in _USUAL or np.isnan(value)) and bool(_filled_with(rows, value).all())


def _from_sizes(array: np.ndarray, sizes: np.ndarray, source: str, reading: Reading) -> np.ndarray:
    n_sets, slots = array.shape[:2]
    if sizes.shape != (n_sets,) or sizes.dtype.kind not in "iuf" or not np.isin(sizes, np.arange(slots + 1)).all():
        raise InputError(f"In {source}, the sizes must be {n_sets:,} whole numbers from 0 to {slots:,}, one a set.")
    real = np.arange(slots) < sizes[:, None]
    if not _is_padding(array[~real]) and _is_padding(array[~real[:, ::-1]]):
        reading.findings.add("padding_first", source)
        return real[:, ::-1]
    reading.findings.add("padding_by_sizes", source)
    return real


def _from_mask(array: np.ndarray, name: str, mask: np.ndarray, source: str, reading: Reading) -> np.ndarray:
    mask = mask[..., 0] if mask.ndim == 3 and mask.shape[2] == 1 else mask
    if mask.shape != array.shape[:2] or mask.dtype.kind not in "biuf" or not np.isin(mask, (0, 1)).all():
        raise InputError(f"In {source}, {shown(name)} must have shape {array.shape[:2]}, and hold only 0 and 1.")
    marks_padding = "pad" in name.lower()
    real = (mask == 0) if marks_padding else (mask != 0)
    if _is_padding(array[real]) and not _is_padding(array[~real]) and not real.all():
        marks_padding, real = not marks_padding, ~real
        reading.findings.add("mask_reversed", source, name=name)
    reading.findings.add("mask", source, name=name, marked="the padding" if marks_padding else "the elements")
    return real


def _from_values(array: np.ndarray, source: str, reading: Reading) -> np.ndarray:
    if not array.size:
        return np.ones(array.shape[:2], bool)
    ends = np.concatenate([array[:, -1], array[:, 0]]).astype(np.float64)
    level = ends[(ends == ends[:, :1]).all(axis=1) | np.isnan(ends).all(axis=1), 0]
    values, counts = np.unique(level, return_counts=True)
    usual = np.isin(values, _USUAL) | np.isnan(values)
    if not usual.any():
        if array.shape[2] > 1 and counts.max(initial=0) > max(1, len(array) // 4):
            text = number_text(float(values[counts.argmax()]))
            raise InputError(
                f"Many sets of {source} start or end with a row of nothing but {text}. "
                f"Pass --padding {text} if that is padding, or --padding nan if every row is an element."
            )
        reading.findings.add("no_padding", source)
        return np.ones(array.shape[:2], bool)
    value = float(values[usual][counts[usual].argmax()])
    padded, text = _filled_with(array, value), number_text(value)
    if value not in (0, -1):
        reading.findings.add("padding", source, value=text)
        return ~padded
    # A real element can be all zeros, so only a run at one end counts as padding.
    after = np.logical_and.accumulate(padded[:, ::-1], axis=1)[:, ::-1]
    before = np.logical_and.accumulate(padded, axis=1)
    run = after if after.sum() >= before.sum() else before
    if inside := int((padded & ~run).sum()):
        reading.findings.add("padding_inside", source, value=text, end="end" if run is after else "start", count=inside)
    else:
        reading.findings.add("padding_of_one_column" if array.shape[2] == 1 else "padding", source, value=text)
    return ~run
