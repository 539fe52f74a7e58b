"""Dates, times of day and durations as seconds. A date counts from 1970 in UTC, and one without a zone is in UTC."""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from setwise._schema.quoting import shown
from setwise.errors import InputError

MISSING_DATES = ("NaT", "0000-00-00", "0000-00-00 00:00:00")
# A cell that shows which of its first two numbers is the day.
SHOWS_ORDER = r"^\D*(?:(1[3-9]|[23]\d)[-/.]\d\d?|\d\d?[-/.](1[3-9]|[23]\d))[-/.]\d"

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = f"(?:{'|'.join(_MONTHS)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\\.?"
_ZONES = {"z": 0, "ut": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "bst": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3}
_ZONES |= {"est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7, "jst": 9}
_CLOCK = r"(?P<hour>\d\d?):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:[.,]\d+)?))?\s*(?:(?P<half>[ap])\.?m\.?)?"
_MOMENT = (
    rf"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+)?(?P<day>.+?)(?:(?:t|,?\s+(?:at\s+)?){_CLOCK}\s*"
    rf"(?P<zone>{'|'.join(_ZONES)})?(?:(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>[0-5]\d)?)?\s*(?:\[[\w/+-]+\])?)?$"
)
# Spellings of logs and programs, in lower case, and how each is put in the order of `_MOMENT`.
_REWRITES = (
    (r"(:\d\d\S*\s*(?:gmt)?[+-]\d\d:?\d\d)\s+(?:[a-z]{2,5}|\([\w ]+\))$", "${1}"),  # +0100 CET
    (rf"^(?:[a-z]{{3}} )?({_MONTH}) +(\d\d?) (\d\d:.+) (\d{{4}})$", "${1} ${2} ${4} ${3}"),  # Wed Jan 31 14:05:09 2024
    (r"^(\d\d/?[a-z]{3}/?\d{4}):", "${1} "),  # 31/Jan/2024:14:05:09
    (r"^(\d{8})t(\d\d)(\d\d)(\d\d)", "${1}t${2}:${3}:${4}"),  # 20240131T140509
    (r"(\d,? \d\d?) ?([ap]\.?m)", "${1}:00 ${2}"),  # 1/31/2024 2 PM
)
_EITHER_ORDER = r"^(?P<d>\d\d?)[-/.] ?(?P<m>\d\d?)[-/.] ?(?P<y>\d{4}|\d\d)$"
_DAYS = (
    r"^(?P<y>\d{4})[-/.年](?P<m>\d\d?)[-/.月](?P<d>\d\d?)日?$",
    _EITHER_ORDER,
    rf"^(?P<d>\d\d?)(?:st|nd|rd|th|\.)?[-/ ]?(?P<m>{_MONTH}),?[-/ ]?(?P<y>\d{{4}}|\d\d)$",
    rf"^(?P<m>{_MONTH})[-/ ](?P<d>\d\d?)(?:st|nd|rd|th)?,?[-/ ](?P<y>\d{{4}})$",
    rf"^(?P<y>\d{{4}})[-/ ](?P<m>{_MONTH})[-/ ](?P<d>\d\d?)$",
    rf"^(?P<m>{_MONTH}),?[- ](?P<y>\d{{4}})(?P<d>)$",
    r"^(?P<y>(?:19|20)\d\d)-(?P<m>\d\d)(?P<d>)$",
    r"^(?P<y>\d{4})(?P<m>\d\d)(?P<d>\d\d)$",
)
# Numbers and version numbers, which are dates only if the user says so.
_NOT_BY_ITSELF = r"^(?:\d+|\d\.\d\d?\.\d\d|\d\d\.\d\.\d\d)$"
_DATE_LIKE = (
    r"(?i)\d[-/.年] ?\d\d?[-/.月] ?\d|\d{4}-\d\d|\d{8}t\d"
    rf"|\b(?:{'|'.join(_MONTHS)}).*\d\d|\d(?:{'|'.join(_MONTHS)})"
)
# A short cell that starts with a year and two more parts of a date, in whatever spelling or language.
_STARTS_AS_DATE = (
    r"^(?:\p{L}+\.?,? )?(?:(?:19|20)\d\d[-/.] ?W?\d\d?[-/.] ?\d\d?|\d\d?[-/.]\d\d?[-/.](?:19|20)\d\d"
    r"|\d\d?\S{0,2} (?:\p{L}+\.? ){1,3}(?:19|20)\d\d)(?:\D.{0,40})?$"
)
_ISO = ("%Y-%m-%d", "%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f%#z")
_DURATION = (
    r"^(?:(?P<days>-?\d+) days?,? \+?)?(?P<hour>\d+):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))?"
    r"\s*(?:(?P<half>[ap])\.?m\.?)?$",
    r"^p(?:(?P<days>\d+)d)?t(?:(?P<hour>\d+)h)?(?:(?P<minute>\d+)m)?(?:(?P<second>[\d.]+)s)(?P<half>)$",
)
_TICKS = {"ms": 10**3, "us": 10**6, "ns": 10**9}


@dataclass(frozen=True)
class Spelling:
    """How a column writes its dates: a ``strftime`` format to try first, and whether 01/02 is the first of February."""

    format: str | None = None
    day_first: bool | None = None


def is_date(dtype: pl.DataType) -> bool:
    return dtype in (pl.Date, pl.Datetime)


def seconds(series: pl.Series) -> pl.Series:
    """A column of typed dates, times of day or durations as Float64."""
    ticks = series.to_physical().cast(pl.Int64)
    if series.dtype == pl.Date:
        return (ticks * 86400).cast(pl.Float64)
    # Whole seconds and their fraction apart, so that a moment gives the same number in every unit.
    unit = _TICKS[getattr(series.dtype, "time_unit", "ns")]
    whole, fraction = np.divmod(ticks.fill_null(0).to_numpy(), unit)
    found = pl.Series(series.name, whole + fraction * (10**9 // unit) / 1e9)
    return found.set(ticks.is_null(), None) if ticks.has_nulls() else found


def moments(cells: np.ndarray) -> np.ndarray:
    """Seconds since 1970 as ``datetime64``."""
    return np.round(np.asarray(cells) * 1e6).astype("datetime64[us]")


def moment_text(cell: float) -> str:
    return str(moments(np.array(cell))).removesuffix(".000000").removesuffix("T00:00:00").replace("T", " ")


def may_be_dates(sample: pl.Series, format: str | None) -> bool:
    """A quick look that spares most columns the cost of parsing."""
    return bool(sample.cast(pl.String).str.contains(r"\d" if format else _DATE_LIKE).any())


def share_of_dates(sample: pl.Series, format: str | None) -> float:
    """The share of these stripped cells, none of them missing, that are surely dates, in either order."""
    if not len(sample):
        return 0.0
    found = parse_dates(sample, Spelling(None, True))
    if found.null_count():
        found = found.fill_null(parse_dates(sample, Spelling(None, False)))
    sure = found.is_not_null() & ~sample.str.contains(_NOT_BY_ITSELF)
    if format:
        sure |= parse_format(sample, format).is_not_null() & sample.str.contains(r"[^\d.]|\..*\.")
    return int(sure.sum()) / len(sample)


def resembling_dates(sample: pl.Series) -> str | None:
    """One of these cells if at least half look like dates, in a spelling that need not be known."""
    alike = sample.filter(sample.str.contains(_STARTS_AS_DATE))
    return alike[0] if len(alike) and 2 * len(alike) >= len(sample) else None


def day_first(text: pl.Series) -> bool | None:
    """Whether most of the cells that show their order have the day first. None if no cell shows it."""
    found = text.filter(text.str.contains(SHOWS_ORDER)).str.extract_groups(SHOWS_ORDER).struct.unnest()
    return found["1"].count() >= found["2"].count() if len(found) else None


def first_ambiguous(text: pl.Series) -> str | None:
    """A cell that is another date with day and month exchanged."""
    cells = text.filter(text.str.contains(r"^\D*\d\d?[-/.] ?\d")).unique(maintain_order=True)
    if not len(cells):
        return None
    differing = cells.filter(parse_dates(cells, Spelling(None, True)) != parse_dates(cells, Spelling(None, False)))
    return differing[0] if len(differing) else None


def order_of(format: str | None) -> bool | None:
    if format and "%d" in format and "%m" in format and not format.lower().startswith("%y"):
        return format.index("%d") < format.index("%m")
    return None


def parse_dates(text: pl.Series, spelling: Spelling) -> pl.Series:
    """Read stripped text as seconds; null where it is no date."""
    first = text.drop_nulls().head(1)
    iso = (each for each in _ISO if first.str.contains(r"^\d{4}-").any() and parse_format(first, each).count())
    if format := spelling.format or next(iso, None):
        found = parse_format(text, format)
        if not spelling.format:  # Polars takes the 01 of 01-02-03 for a year.
            found = found.set(~text.str.contains(r"^\d{4}").fill_null(True), None)
    else:
        found = pl.repeat(None, len(text), dtype=pl.Float64, eager=True)
    if len(cells := text.filter(found.is_null()).drop_nulls().unique()):
        rest = _any_spelling(cells, spelling.day_first is not False)
        found = found.fill_null(text.replace_strict(cells, rest, default=None, return_dtype=pl.Float64))
    return found.alias(text.name)


def parse_format(text: pl.Series, format: str) -> pl.Series:
    if format == "%s":
        return _since_1970(text.cast(pl.Float64, strict=False).fill_nan(None))
    text, for_polars = _as_polars_reads(text, format)
    try:
        found = text.str.to_datetime(for_polars, time_unit="us", strict=False)
    except pl.exceptions.PolarsError as error:
        raise InputError(
            f"Cannot use the date format {shown(format)}: {str(error).splitlines()[0]}. "
            "Give --date-format as for strftime, such as '%d/%m/%Y %H:%M'."
        ) from error
    short_year = "%Y" in format and (found.dt.year() < 100).fill_null(False)
    return seconds(found) if short_year is False else seconds(found).set(short_year, None)


def _since_1970(counts: pl.Series) -> pl.Series:
    """Counts of seconds, or of the thousandths, millionths or billionths that keep most before the year 5000."""
    typical = np.median(counts.drop_nulls().abs().to_numpy()) if counts.count() else 0
    return counts / next((unit for unit in (1, 1e3, 1e6) if typical < 1e11 * unit), 1e9)


def _as_polars_reads(text: pl.Series, format: str) -> tuple[pl.Series, str]:
    """Polars skips the name of a zone, and takes the digits of %f for nanoseconds unless a point stands before them."""
    if mark := re.search(r"%S([,:]?)%f", format):
        text = text.str.replace(rf"(\d\d?:\d\d:\d\d){mark[1]}(\d)", "$1.$2")
        format = format.replace(mark[0], "%S.%f")
    if "%Z" in format and "%z" not in format:
        for name, hours in _ZONES.items():
            text = text.str.replace(rf"(?i)(^|[^a-z]){name}\b", f"${{1}}{hours:+03}00")
        format = format.replace("%Z", "%z")
    return text, format.replace(".%f", "%.f")


def maybe_year_first(text: pl.Series) -> str | None:
    """A cell such as 24/03/01 if all are dates with the year first, and what would else be their year varies most."""
    parts = text.str.extract_groups(r"^(\d\d)[-/.](\d\d)[-/.](\d\d)(?:\D|$)").struct.unnest()
    if not len(parts) or parts["1"].null_count() or parts["3"].n_unique() <= parts["1"].n_unique():
        return None
    days = parts.select(pl.concat_str(pl.all(), separator="-").str.to_date("%y-%m-%d", strict=False)).to_series()
    return None if days.null_count() else text[0]


def parse_durations(text: pl.Series) -> pl.Series:
    """Read 14:05, 2:05 pm, 36:00:00, 1 days 02:00:00 and PT90S as seconds; null where it is none of these."""
    found = [
        text.str.to_lowercase().str.extract_groups(pattern).struct.unnest()
        .select(pl.when(pl.coalesce("hour", "second").is_not_null()).then(_number("days") * 86400 + _clock()))
        .to_series()
        for pattern in _DURATION
    ]  # fmt: skip
    return found[0].fill_null(found[1]).alias(text.name)


def _number(name: str) -> pl.Expr:
    return pl.col(name).str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)


def _clock() -> pl.Expr:
    hour, half = _number("hour"), pl.col("half")
    hour = pl.when(half.is_in(["a", "p"])).then(hour % 12 + 12 * (half == "p")).otherwise(hour)
    return hour * 3600 + _number("minute") * 60 + _number("second")


def zone_offsets(cells: pl.Series) -> pl.Series:
    """For each of the cells that are given, the seconds by which its zone is ahead of UTC; null if it names none."""
    named = pl.coalesce("zone", "sign").is_not_null()
    return _parts(cells.drop_nulls()).select(pl.when(named).then(_offset())).to_series()


def _parts(cells: pl.Series) -> pl.DataFrame:
    cells = cells.str.to_lowercase()
    for pattern, replacement in _REWRITES:
        cells = cells.str.replace(pattern, replacement)
    return cells.str.extract_groups(_MOMENT).struct.unnest()


def _offset() -> pl.Expr:
    named = pl.col("zone").replace_strict(_ZONES, default=0, return_dtype=pl.Float64) * 3600
    sign = pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    return named + (_number("hours") * 3600 + _number("minutes") * 60) * sign


def _any_spelling(cells: pl.Series, day_first: bool) -> pl.Series:
    parts = _parts(cells)
    days = parts["day"].drop_nulls().unique()
    midnights = pl.repeat(None, len(days), dtype=pl.Float64, eager=True)
    for pattern in _DAYS:
        if midnights.null_count() and days.str.contains(pattern).any():
            midnights = midnights.fill_null(_midnights(days, pattern, day_first))
    day = pl.col("day").replace_strict(days, midnights, default=None, return_dtype=pl.Float64)
    return parts.select(pl.when(_clock() <= 86400).then(day - _offset() + _clock())).to_series()


def _midnights(days: pl.Series, pattern: str, day_first: bool) -> pl.Series:
    day, month = (
        (pl.col("m"), pl.col("d")) if pattern == _EITHER_ORDER and not day_first else (pl.col("d"), pl.col("m"))
    )
    month = month.str.head(3).replace(_MONTHS, [str(number) for number in range(1, 13)])
    year = pl.col("y").cast(pl.Int64, strict=False)
    year = pl.when(pl.col("y").str.len_chars() == 2).then((year + 31) % 100 + 1969).otherwise(year)  # As in POSIX.
    iso = pl.concat_str(year, month, day.replace("", "1"), separator="-")
    found = days.str.extract_groups(pattern).struct.unnest().select(iso.str.to_date("%Y-%m-%d", strict=False))
    return seconds(found.to_series())
