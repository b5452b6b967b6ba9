"""Every error that aieplug raises on purpose."""


class Error(Exception):
    """The base of all aieplug errors."""


class FormatError(Error):
    """A file is damaged, or is not of the kind expected."""


class UsageError(Error):
    """The arguments do not fit the design or the backend."""


class DesignError(Error):
    """The design did something that the hardware forbids."""


class NotModelled(Error):
    """The design needs behaviour that the simulator does not have."""


class Hang(Error):
    """The instruction stream can never finish."""


class Timeout(Error):
    """The design was still running when its time was up."""


class DeviceError(Error):
    """A board or its driver is missing, unusable or failing."""
