"""Fetch SATE-Bench from the Hugging Face Hub."""

from pathlib import Path

import huggingface_hub
from huggingface_hub.errors import GatedRepoError, HfHubHTTPError, RepositoryNotFoundError

from sate_gym.core.errors import SateGymError, SettingError, quoted

REPOSITORY = "gtc-hf/SATE-Bench"
PARTS = {"benchmark": ["benchmark/*"], "train": ["train/*"], "all": ["benchmark/*", "train/*"]}
TERMS = (
    f"SATE-Bench ({REPOSITORY}, 1.58 GB in all) is under CC BY-NC 4.0. It is for non-commercial research only, and not "
    "for re-identification or surveillance. The terms of its source datasets also apply, and the benchmark's "
    "questions are not for training."
)
_ACCESS = (
    f"{REPOSITORY} is gated, and this account has no access yet. Accept its terms at "
    f"https://huggingface.co/datasets/{REPOSITORY}, wait for approval, and log in with `hf auth login` or set "
    "HF_TOKEN. A fine-grained token needs permission to read gated repositories. Generated scenes need no access."
)


def download(out: Path, part: str = "all", revision: str | None = None, endpoint: str | None = None) -> str:
    """Download into `out`, keeping what is already there. Returns the commit that was fetched."""
    if part not in PARTS:
        raise SettingError(f"--part must be one of {', '.join(PARTS)}, not {quoted(part)}.")
    hub = huggingface_hub.HfApi(endpoint=endpoint)
    try:
        # Ask first: when the Hub cannot be reached, snapshot_download passes a half-filled folder off as done.
        hub.auth_check(REPOSITORY, repo_type="dataset")
        commit = hub.dataset_info(REPOSITORY, revision=revision).sha
        patterns = [*PARTS[part], "README*", "LICENSE*"]
        hub.snapshot_download(REPOSITORY, repo_type="dataset", revision=commit, local_dir=out, allow_patterns=patterns)
    except Exception as error:  # the Hub's HTTP client raises its own kinds, and has been replaced more than once
        refused = isinstance(error, HfHubHTTPError) and error.response.status_code in (401, 403)
        if refused or isinstance(error, GatedRepoError | RepositoryNotFoundError):
            raise SateGymError(_ACCESS) from error
        reason = " ".join(str(error).split())[:300]
        raise SateGymError(
            f"The download into {out} did not finish ({reason}). Check the connection and the free space, then run "
            "the command again: it keeps what has arrived."
        ) from error
    return str(commit)
