"""The files of a pretrained model, from a folder or from the Hugging Face hub."""

import re
from pathlib import Path
from typing import NamedTuple

from mmjax._errors import InputError, missing_extra


class Pretrained(NamedTuple):
    """A kind of model. Stored models hold the digest of its weights, so the `default` is pinned to a `revision`."""

    title: str
    flag: str
    extra: str
    default: str
    revision: str

    def file(self, source: str, name: str, revision: str | None = None, is_needed: bool = True) -> Path:
        """One that is not needed may not exist."""
        if Path(source).is_dir():
            if not (path := Path(source) / name).is_file() and is_needed:
                raise InputError(f"{source} holds no {name}. Give a copy of {self.default}.")
            return path
        if not re.fullmatch(r"\w[\w.-]*/[\w.-]+", source) or (source != self.default and Path(source).parent.is_dir()):
            raise InputError(
                f"There is no folder {source}. Check {self.flag}, or give a Hugging Face name such as {self.default}."
            )
        revision = revision or (self.revision if source == self.default else None)
        try:
            from huggingface_hub import hf_hub_download, try_to_load_from_cache
            from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError
        except ImportError:
            raise missing_extra(f"Downloading {self.title}", self.extra) from None
        try:
            cached = try_to_load_from_cache(source, name, revision=revision)
            if cached is not None and not isinstance(cached, str) and not is_needed:
                # The cache remembers that the hub has no such file.
                return Path(source) / name
            return Path(cached if isinstance(cached, str) else hf_hub_download(source, name, revision=revision))
        except LocalEntryNotFoundError:
            raise InputError(
                f"{name} of {source} is not in the Hugging Face cache, and the hub cannot be reached or is set to "
                f"offline. Run this once online, or give a local folder with {self.flag}."
            ) from None
        except Exception as error:  # The hub's client raises the errors of whichever HTTP library it uses.
            if isinstance(error, EntryNotFoundError) and not is_needed:
                return Path(source) / name
            raise InputError(
                f"There is no folder {source}, and Hugging Face did not give {self.title} by that name ({error}). "
                f"Give a local folder with {self.flag}."
            ) from None
