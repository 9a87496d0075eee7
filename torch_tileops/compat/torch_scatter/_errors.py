"""Errors that have the type which this package documents, and the one that torch_scatter raises."""


class BadIndexError(IndexError, RuntimeError):
    """An index or offset is out of range."""


class BadValueError(ValueError, RuntimeError):
    """A shape, device, size or option is wrong."""


class BadTypeError(TypeError, RuntimeError):
    """A Python type or a dtype is wrong."""


class BadAxisError(BadValueError, IndexError):
    """``dim`` is no axis."""


class NotFloatError(BadTypeError, ValueError):
    """The softmax family got values that are no floats."""


COUNTERPARTS: dict[type[Exception], type[Exception]] = {
    IndexError: BadIndexError,
    ValueError: BadValueError,
    TypeError: BadTypeError,
}
