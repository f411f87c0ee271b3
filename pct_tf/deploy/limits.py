"""How much the local server takes on."""

from dataclasses import dataclass, field, fields

from pct_tf.errors import InputError, option


@dataclass(frozen=True)
class Limits:
    max_body_bytes: int = field(default=2**23, metadata={"help": "the largest request"})
    max_rows: int = field(default=256, metadata={"help": "the most pairs in a request"})
    max_queue: int = field(default=512, metadata={"help": "the most pairs that wait for the model"})
    max_work: int = field(default=10**6, metadata={"help": "the most characters that the model reads for a request"})

    def __post_init__(self) -> None:
        for limit in fields(self):
            if (value := getattr(self, limit.name)) < 1:
                raise InputError(f"{option(limit.name)} must be 1 or more, and is {value}.")

    @property
    def rows(self) -> int:
        """A request that the empty queue cannot hold could never be served."""
        return min(self.max_rows, self.max_queue)
