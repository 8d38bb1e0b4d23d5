"""Sign an APK. The key and its passwords reach no cache, log, command line or environment."""

import shutil
import tempfile
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

from opkiln.containers.jobs import Job, Mount, Outcome
from opkiln.errors import BuildError, InputError
from opkiln.platforms.android.app import TOOLS, TOOLS_PATH
from opkiln.store.destinations import Destination
from opkiln.workshop import Workshop

JDK = "bazel-6-clang-18"

_APKSIGNER = (
    *("/opt/env/lib/jvm/bin/java", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"),
    *("-jar", f"{TOOLS_PATH}/usr/share/java/apksigner.jar"),
)
_FINGERPRINT = "Signer #1 certificate SHA-256 digest: "
_CAUSES = {
    "password was incorrect": ("the keystore's password is wrong", "check OPKILN_KEYSTORE_PASSWORD"),
    "Wrong password": ("the key's own password is wrong", "set OPKILN_KEY_PASSWORD"),
    "multiple key entries": ("it holds several keys", "choose one with --alias"),
    "does not contain": ("it holds no such key", "`keytool -list` shows the aliases"),
}


@dataclass(frozen=True)
class SigningKey:
    keystore: Path
    password: str = field(repr=False)
    alias: str | None = None
    key_password: str | None = field(default=None, repr=False)
    """When it is not the keystore's."""


def debug_key(shop: Workshop) -> SigningKey:
    """The public key that Bazel signs every debug APK with, so that a signed demo is reproducible too."""
    pattern = "opt/env/share/bazel/install/*/embedded_tools/tools/android/bazel_debug.keystore"
    (keystore,) = shop.tree(JDK).path.glob(pattern)
    return SigningKey(keystore, "android")


def sign(shop: Workshop, apk: Path, key: SigningKey, to: Destination) -> str:
    """Sign and verify an APK, and return the SHA-256 of its certificate."""
    if not zipfile.is_zipfile(apk):
        raise InputError("this is not an APK", where=str(apk), mend="name a demo.apk that `build` made")
    with shop.store.workdir() as work:
        shutil.copyfile(apk, work / "in.apk")
        mounts = [shop.mount(TOOLS, TOOLS_PATH), Mount(work, "/work", writable=True)]
        with tempfile.TemporaryDirectory(prefix="opkiln-key-") as private:  # Only its owner can enter it.
            shutil.copyfile(key.keystore, Path(private, "keystore"))
            Path(private, "passwords").write_bytes(
                f"{key.password}\n{key.key_password or key.password}\n".encode()
            )
            argv = [
                *(*_APKSIGNER, "sign", "--ks", "/key/keystore", "--pass-encoding", "utf-8"),
                *("--ks-pass", "file:/key/passwords", "--key-pass", "file:/key/passwords"),
                *(("--ks-key-alias", key.alias) if key.alias else ()),
                *("--v1-signer-name", "CERT", "--v4-signing-enabled", "false"),
                *("--out", "/work/out.apk", "/work/in.apk"),
            ]
            # Unchecked, so that the store keeps no log of it.
            signed = shop.run(Job(JDK, argv, [*mounts, Mount(Path(private), "/key")]), check=False)
        if signed.status:
            raise _failure(signed, key)
        verify = [*_APKSIGNER, "verify", "--print-certs", "/work/out.apk"]
        lines = shop.run(Job(JDK, verify, mounts), title="apksigner verify").lines
        to.write((work / "out.apk").read_bytes())
    return next(line.removeprefix(_FINGERPRINT) for line in lines if line.startswith(_FINGERPRINT))


def _failure(outcome: Outcome, key: SigningKey) -> Exception:
    """Explain a failure from apksigner's lines, which name causes and files but never a password."""
    said = [line for line in outcome.lines if not line[:1].isspace()]
    for sign_of_it, (cause, mend) in _CAUSES.items():
        if any(sign_of_it in line for line in said):
            return InputError(cause, where=str(key.keystore), mend=mend)
    if any("Failed to load signer" in line for line in said):
        mend = "name a JKS or PKCS #12 keystore with a private key"
        return InputError("no key can be read from it", where=str(key.keystore), log=said, mend=mend)
    return BuildError("apksigner cannot sign this APK", log=said, mend="name a whole APK")
