"""E-mail addresses and numbers that identify someone. Patterns propose them, and libraries say what they are."""

import re
from collections.abc import Iterator

lazy import phonenumbers
lazy from email_validator import EmailNotValidError, validate_email
lazy from stdnum import iban, luhn
lazy from stdnum.us import ssn

_EMAIL = re.compile(r"(?<![\w.+%-])[\w.+%-]{1,64}@[\w-]+(?:\.[\w-]+)+")
_IBAN = re.compile(r"\b[a-z]{2}\d\d(?: ?[a-z\d]{4}){2,7}(?: ?[a-z\d]{1,3})?\b", re.IGNORECASE)
_SPACED_NUMBER = re.compile(r"[+(]?\d(?:[ ().,/-]{0,2}\d){5,}")
_NUMBER = re.compile(r"\d(?:[.,/-]?\d){5,}")
_DATE = re.compile(r"\d{4}([./-])\d\d?\1\d\d?|\d\d?([./-])\d\d?\2(?:\d\d){1,2}")


def identifiers(text: str) -> Iterator[tuple[str, int, int]]:
    """Each one's kind, start and end.

    >>> [kind for kind, _, _ in identifiers("a@example.org, 4111 1111 1111 1111 or 12345678, on 1/2/2026")]
    ['email', 'card', 'number', 'date']
    """
    named = [("email", *found.span()) for found in _EMAIL.finditer(text) if _is_email(found[0])] if "@" in text else []
    named += [("iban", found.start(), end) for found in _IBAN.finditer(text) if (end := _end_of_iban(found))]
    yield from named
    taken = {*range(start, end) for _, start, end in named}
    for spaced in _SPACED_NUMBER.finditer(text):
        if spaced.start() in taken:
            continue
        if kind := _kind_of(spaced[0]):
            yield kind, *spaced.span()
        else:
            yield from ((_kind_of(own[0]) or "number", *own.span()) for own in _NUMBER.finditer(text, *spaced.span()))


def _is_email(text: str) -> bool:
    try:  # under a public name, since an address at a company's own `.local` is as private
        validate_email(f"{text}.com", check_deliverability=False)
    except EmailNotValidError:
        return False
    return True


def _end_of_iban(found: re.Match[str]) -> int | None:
    """Short words that follow it look like its last groups. The library's lists of banks may be out of date."""
    ends = [group.end() for group in re.finditer(r"\S+", found[0])]
    valid = (end for end in reversed(ends) if iban.is_valid(found[0][:end], check_country=False))
    return next((found.start() + end for end in valid), None)


def _kind_of(number: str) -> str | None:
    digits = re.sub(r"\D", "", number)
    if _DATE.fullmatch(number):
        return "date"
    if re.fullmatch(r"[2-6][\d -]+", number) and 13 <= len(digits) <= 19 and luhn.is_valid(digits):
        return "card"
    if "-" in number and ssn.is_valid(number):
        return "ssn"
    is_spaced = len(digits) < len(number)
    found = phonenumbers.PhoneNumberMatcher(number, "US") if is_spaced and len(digits) > 7 else ()
    return "phone" if any(own.raw_string == number for own in found) else None
