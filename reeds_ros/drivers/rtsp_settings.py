"""What a rig file says of an RTSP camera. A password is held only as a SecretStr."""

import re
from urllib.parse import quote, unquote, urlsplit

from pydantic import (
    ConfigDict,
    PositiveFloat,
    SecretStr,
    field_validator,
    model_validator,
)

from reeds_ros.drivers.driver import LinkError
from reeds_ros.drivers.settings import DeviceSettings, RigPath

# FFmpeg cuts "user:password" to this, once it is percent-encoded.
_MAX_LOGIN_CHARACTERS = 127
_SCHEME = re.compile(r"\s*rtsps?://", re.IGNORECASE)
_SECRET_PARAMETER = re.compile(r"[?&;/_](password|passwd|pass|pwd)=", re.IGNORECASE)
_BAD_URL = "should be an address such as rtsp://192.168.0.90/axis-media/media.amp"


class _Fault(str):
    """Stands in for a value that may hold a secret, and says what is wrong with it."""

    __slots__ = ()


def _is_usable(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return bool(parts.hostname) and parts.port != 0 and url.isprintable() and " " not in url
    except ValueError:
        return False


def _without_login(url: object) -> tuple[str, str]:
    """The address, and the login that was typed in it, which may hold any character."""
    if not isinstance(url, str) or not (scheme := _SCHEME.match(url)):
        return _Fault(_BAD_URL), ""
    login, _, rest = url[scheme.end() :].rpartition("@")
    if _SECRET_PARAMETER.search(rest):
        return _Fault("has a password among its parameters; use the key password"), ""
    url = scheme[0].strip().lower() + rest.strip()
    return (url, login) if _is_usable(url) else (_Fault(_BAD_URL), "")


class RtspSettings(DeviceSettings):
    """`megabits_per_s` is only for reckoning the disk space that a trip needs."""

    model_config = ConfigDict(hide_input_in_errors=True)

    url: str
    user: str | None = None
    password: SecretStr | None = None
    password_file: RigPath | None = None
    megabits_per_s: PositiveFloat = 10.0

    @model_validator(mode="before")
    @classmethod
    def _hides_the_password(cls, given: object) -> object:
        """Raises nothing, because an error carries its input."""
        if not isinstance(given, dict):
            return given
        keys = dict(given)
        if "url" in keys:
            keys["url"], login = _without_login(keys["url"])
            user, _, typed = map(unquote, login.partition(":"))
            for key, value in (("user", user), ("password", typed)):
                if value:
                    twice = keys.get(key) is not None
                    keys[key] = _Fault("is also given in the url") if twice else value
        if type(password := keys.get("password")) is str:
            keys["password"] = SecretStr(password)
        elif password is not None and not isinstance(password, SecretStr | _Fault):
            # YAML has already made 0123 into 83.
            keys["password"] = _Fault("should be in quotes")
        if keys.get("password") and keys.get("password_file"):
            keys["password_file"] = _Fault("cannot be given together with a password")
        if (keys.get("password") or keys.get("password_file")) and not keys.get("user"):
            keys["user"] = _Fault("is missing, and a password needs one")
        return keys

    @field_validator("url", "user", "password", "password_file", mode="before")
    @classmethod
    def _is_no_fault(cls, value: object) -> object:
        if isinstance(value, _Fault):
            raise ValueError(value)
        return value

    @property
    def bytes_per_s(self) -> float:
        return self.megabits_per_s * 1e6 / 8

    def url_with_login(self) -> SecretStr:
        """Reads the password file, which need exist only on the camera's host."""
        if not self.user:
            return SecretStr(self.url)
        login = ":".join(quote(each, safe="!$&'()*+,;=") for each in (self.user, self._password()))
        if len(login) > _MAX_LOGIN_CHARACTERS:
            raise LinkError(
                f"the user and the password take over {_MAX_LOGIN_CHARACTERS} characters in an "
                "address, which is FFmpeg's limit"
            )
        return SecretStr(self.url.replace("://", f"://{login}@", 1))

    def _password(self) -> str:
        if not self.password_file:
            return self.password.get_secret_value() if self.password else ""
        try:
            with self.password_file.open(encoding="utf-8-sig") as file:
                password = file.readline(4096).strip()
            if password and password.isprintable():
                return password
            cause = "its first line should be the password, in UTF-8"
        except OSError as error:
            cause = str(error.strerror)
        except UnicodeError:
            cause = "it is not UTF-8 text"
        raise LinkError(f"{self.password_file}: {cause}")
