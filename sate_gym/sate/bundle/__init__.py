"""SATE bundles: a zip of runs, without pictures or keys, that anyone can verify by replaying its actions."""

from sate_gym.sate.bundle.archive import is_bundle, is_sate_run, write_bundle
from sate_gym.sate.bundle.verifying import Verified, open_verified, verify_bundle

__all__ = ["Verified", "is_bundle", "is_sate_run", "open_verified", "verify_bundle", "write_bundle"]
