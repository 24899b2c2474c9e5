"""How a connection fails. Each text completes a sentence, and none quotes what was sent."""


class Broken(Exception):
    """No more can be read."""


class Unreachable(Broken):
    """No connection was made, so nothing was sent."""


class Malformed(Broken):
    """What came cannot be parsed or decompressed."""


class Silent(Broken):
    def __init__(self) -> None:
        super().__init__("it did not answer in time")


class TooLarge(Broken):
    def __init__(self) -> None:
        super().__init__("its answer is too large")
