"""The gate's TOML file. `assets/gate.toml` explains each setting."""

import base64
import ipaddress
import socket
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

import tomlkit
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    HttpUrl,
    SecretStr,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)
from tomlkit.exceptions import TOMLKitError

from bitlens.edge.errors import InputError, one_line
from bitlens.edge.sources.cameras import CameraSettings, camera_opener
from bitlens.edge.sources.folders import VIDEO_SUFFIXES
from bitlens.edge.tables import decode_text
from bitlens.firmware_host.relays.gpio import Pin
from bitlens.firmware_host.relays.types import RelayConfig
from bitlens.firmware_host.settings import Section


def _beside_config(path: Path, info: ValidationInfo) -> Path:
    return (info.context or {}).get("folder", Path()) / path


# Ids become MQTT topics and Home Assistant ids, which must be ASCII.
Id = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,40}$")]
Fraction = Annotated[float, Field(ge=0, le=1)]
File = Annotated[Path, AfterValidator(_beside_config)]
Pixels = Annotated[int, Field(ge=120, le=8192)]
Port = Annotated[int, Field(ge=1, le=65535)]


class LaneConfig(Section):
    name: str = ""
    source: Annotated[str, BeforeValidator(str), Field(repr=False)]
    direction: Literal["entry", "exit"]
    policy: Literal["listed", "any", "record"] | None = None
    picture_size: tuple[Pixels, Pixels] = CameraSettings.size
    shutter: int | None = Field(None, ge=0, le=10_000)
    relay: Id | None = None
    loop: Pin | None = None
    zone: list[tuple[Fraction, Fraction]] = Field(
        [(0, 0.35), (1, 0.35), (1, 1), (0, 1)], min_length=3
    )
    lane_width: float = Field(3.0, ge=1)
    rear_direction: Literal["entry", "exit"] | None = None
    open_seconds: float = Field(8, ge=1)
    find_vehicles: bool = True
    min_plate_width: int = Field(80, ge=40)
    min_confidence: float = Field(0.9, ge=0.5, lt=1)
    agreeing_reads: int = Field(3, ge=2, le=10)
    rearm_seconds: float = Field(10, ge=2)
    repeat_video: bool = False
    video_may_open: bool = False

    @field_validator("source")
    @classmethod
    def _camera_or_video(cls, source: str, info: ValidationInfo) -> str:
        if camera_opener(source):
            return source
        if "://" in source or Path(source).suffix.lower() not in VIDEO_SUFFIXES:
            raise ValueError("not a camera index, picamera, a stream URL or a video file")
        return str(_beside_config(Path(source), info))

    @property
    def is_video(self) -> bool:
        return camera_opener(self.source) is None

    @property
    def camera(self) -> CameraSettings:
        return CameraSettings(self.picture_size, self.shutter)

    @property
    def rule(self) -> str:
        return self.policy or ("any" if self.direction == "exit" else "listed")


class Site(Section):
    id: Id
    name: str = ""
    timezone: ZoneInfo
    data: File = Path("data")


class Reader(Section):
    model: str = "default"
    engine: str = "onnx"

    @field_validator("model")
    @classmethod
    def _folder_beside_config(cls, model: str, info: ValidationInfo) -> str:
        folder = _beside_config(Path(model), info)
        return str(folder) if model != "default" and folder.is_dir() else model


class Records(Section):
    keep_days: float = Field(default=30, gt=0)
    max_megabytes: float = Field(default=2000, ge=1)


class Web(Section):
    host: str = "127.0.0.1"
    port: Port = 8750
    certificate: File | None = None
    key: File | None = None

    @model_validator(mode="after")
    def _private_or_encrypted(self) -> "Web":
        if bool(self.certificate) != bool(self.key):
            raise ValueError("certificate and key go together")
        if not ipaddress.ip_address(self.host).is_loopback and not self.certificate:
            raise ValueError("listening beyond loopback needs TLS: see bitlens gate init --lan")
        return self

    @property
    def url(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        if ipaddress.ip_address(self.host).is_unspecified:
            host = socket.gethostname()
        return f"{'https' if self.certificate else 'http'}://{host}:{self.port}/"


class Mqtt(Section):
    host: str = Field(min_length=1)
    port: Port = 1883
    username: str | None = None
    password: SecretStr | None = None
    tls: bool = False
    ca_file: File | None = None
    discovery_prefix: Id = "homeassistant"
    remote_open: bool = False


class Webhook(Section):
    url: HttpUrl = Field(repr=False)
    secret: SecretStr

    @field_validator("secret")
    @classmethod
    def _long_enough(cls, secret: SecretStr) -> SecretStr:
        encoded = secret.get_secret_value().removeprefix("whsec_")
        if len(base64.b64decode(encoded, validate=True)) < 24:
            raise ValueError("must be whsec_ and then at least 24 random bytes in base64")
        return secret


class Config(Section):
    format: Literal[1] = 1
    site: Site
    reader: Reader = Reader()
    records: Records = Records()
    web: Web = Web()
    relays: dict[Id, RelayConfig] = Field(default_factory=dict)
    lanes: dict[Id, LaneConfig] = Field(min_length=1)
    mqtt: Mqtt | None = None
    webhooks: dict[Id, Webhook] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _lanes_have_their_relays(self) -> "Config":
        for name, lane in self.lanes.items():
            if lane.relay is None and lane.rule != "record":
                raise ValueError(f'lanes.{name} needs a relay, or policy = "record"')
            if lane.relay and lane.relay not in self.relays:
                raise ValueError(f"lanes.{name} names relay {lane.relay!r}, which is not defined")
            is_real = lane.relay and self.relays[lane.relay].output()
            if is_real and lane.is_video and lane.rule != "record" and not lane.video_may_open:
                raise ValueError(
                    f"lanes.{name} would drive a real relay from a video file: "
                    f"set video_may_open = true if you mean that"
                )
        return self

    def rear_direction(self, name: str) -> str:
        """Where a vehicle is going when this lane's camera sees it from behind."""
        lane = self.lanes[name]
        is_two_way = lane.relay and any(
            other.relay == lane.relay and other.direction != lane.direction
            for other in self.lanes.values()
        )
        # A camera that admits cars faces them. Any other may as well look after them.
        if is_two_way or (lane.direction == "entry" and lane.rule != "record"):
            return lane.rear_direction or ("exit" if lane.direction == "entry" else "entry")
        return lane.rear_direction or lane.direction


def read_toml(path: Path) -> tomlkit.TOMLDocument:
    try:
        return tomlkit.parse(decode_text(path.read_bytes()))
    except (OSError, TOMLKitError) as error:
        raise InputError(f"{path}: {one_line(error)}") from error


def load_config(path: Path) -> Config:
    return check_config(read_toml(path), path)


def check_config(settings: Mapping[str, Any], path: Path) -> Config:
    """Validate settings that are, or will be, the file at `path`."""
    plain = settings.unwrap() if isinstance(settings, tomlkit.TOMLDocument) else settings
    try:
        return Config.model_validate(plain, context={"folder": path.resolve().parent})
    except ValidationError as error:
        # Not chained and not quoted: the error holds the values, and those hold passwords.
        raise InputError(f"{path}: {describe_errors(error.errors())}") from None


def describe_errors(problems: Sequence[Any]) -> str:
    causes = []
    for problem in problems:
        cause = problem["msg"].removeprefix("Value error, ")
        cause = "not a known setting" if problem["type"] == "extra_forbidden" else cause
        causes.append(": ".join(filter(None, (".".join(map(str, problem["loc"])), cause))))
    return "; ".join(causes)
