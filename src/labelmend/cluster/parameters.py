"""Each pipeline's form. Its signature, its first task, `submit` and `doctor` all read it here."""

import os
import re
import uuid
from collections import Counter
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import yaml
from pydantic import AfterValidator, Field, model_validator

from labelmend.core.errors import InputError
from labelmend.core.settings import (
    Checked,
    Endpoint,
    KiliSettings,
    Places,
    PredictSettings,
    Settings,
    option,
)
from labelmend.data.formats.registry import formats_for

IMAGE = f"labelmend:{version('labelmend')}"
SECRET_KEYS = {
    "accesskey": "AWS_ACCESS_KEY_ID",
    "secretkey": "AWS_SECRET_ACCESS_KEY",
    "ca.crt": "LABELMEND_CA",
}
KILI_SECRET = "labelmend-kili", {"api-key": "KILI_API_KEY"}
LEAST_MEMORY = "1Gi"
UNITS = {"M": 10**6, "G": 10**9, "T": 10**12, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40}
NAME = r"[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?"
DOMAIN = r"[a-z0-9]([a-z0-9.-]*[a-z0-9])?"


def _like(pattern: str, example: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value, re.ASCII):
            raise ValueError(f"must look like {example}")
        return value

    return AfterValidator(check)


def in_bytes(memory: str) -> float:
    amount = re.fullmatch(rf"(\d+(?:\.\d+)?)({'|'.join(UNITS)})", memory, re.ASCII)
    return float(amount[1]) * UNITS[amount[2]] if amount else 0


def _enough(memory: str) -> str:
    if in_bytes(memory) < in_bytes(LEAST_MEMORY):
        raise ValueError(f"must look like 8Gi, and be at least {LEAST_MEMORY}")
    return memory


def _as_on_a_laptop(settings: type[Places], name: str) -> Any:
    return settings.model_fields[name]


Key = Annotated[str, _like(rf"({DOMAIN}/)?{NAME}", "pool or example.com/pool")]
Value = Annotated[str, _like(rf"({NAME})?", "gpu or a100-80gb")]


class Toleration(Checked):
    """Kubernetes would ignore a misspelt field, and the pod would wait for ever."""

    key: Key = ""
    operator: Literal["Equal", "Exists"] = "Equal"
    value: Value = ""
    effect: Literal["", "NoSchedule", "PreferNoSchedule", "NoExecute"] = ""
    tolerationSeconds: int | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.value if self.operator == "Exists" else not self.key:
            raise ValueError("Equal needs a key, and Exists takes no value")
        if self.tolerationSeconds is not None and self.effect != "NoExecute":
            raise ValueError("tolerationSeconds needs the effect NoExecute")
        return self

    def tolerates(self, key: str, value: str, effect: str) -> bool:
        fits = self.operator == "Exists" or self.value == value
        return fits and self.key in ("", key) and self.effect in ("", effect)


class Site(Checked):
    """What belongs to a cluster, and not to a dataset."""

    image: Annotated[str, _like(r"[\w][\w./:@-]*", "registry/labelmend:TAG")] = option(
        IMAGE, "The image of every task."
    )
    gpus: int = option(0, "GPUs for each task that embeds, trains or predicts.", ge=0, le=64)
    gpu_type: Annotated[str, _like(rf"{DOMAIN}/{NAME}", "nvidia.com/gpu")] = option(
        "nvidia.com/gpu", "The GPU resource. Choose the model of card with node_selector."
    )
    node_selector: dict[Key, Value] = option(
        {}, 'Nodes for the tasks that embed, train or predict, as {"pool": "gpu"}.'
    )
    tolerations: list[Toleration] = option(
        [], 'For the GPU nodes, as [{"key": "nvidia.com/gpu", "operator": "Exists"}].'
    )
    memory: Annotated[str, AfterValidator(_enough)] = option("8Gi", "The memory limit of a task.")
    shards: int = option(2, "Tasks that share the backbone pass.", ge=1, le=500)
    endpoint: Endpoint = option("http://labelmend-minio:9000", "The URL of the S3 server.")
    secret: Annotated[str, _like(DOMAIN, "labelmend-s3")] = option(
        "labelmend-s3", "The Secret with the S3 accesskey and secretkey."
    )

    def require_served(self, *addresses: str) -> None:
        """In a run's first pod: whether it was given what the others will need."""
        if self.gpus and version("torch").endswith("+cpu"):
            raise InputError(f"gpus is {self.gpus}, but {self.image} has PyTorch for the CPU only")
        remote = any(address.startswith("s3://") for address in addresses)
        for key in ("accesskey", "secretkey") * remote:
            if not os.environ.get(SECRET_KEYS[key]):
                raise InputError(
                    f"the run's namespace has no Secret {self.secret} with the key {key}"
                )


class Form(Site):
    """Pods share no disk, so the default places are in a bucket."""

    verb: ClassVar[str]

    @classmethod
    def in_order(cls) -> list[str]:
        """Those without a default come first."""
        return sorted(
            cls.model_fields,
            key=lambda name: (not cls.model_fields[name].is_required(), name in Site.model_fields),
        )

    def settings(self) -> Places:
        raise NotImplementedError

    def _out(self, out: str, data: str, kind: str) -> str:
        """A folder for each run, so that none writes over another."""
        if out:
            return out
        if not data.startswith("s3://"):
            raise InputError(f"the images need an s3:// address unless out is set: {data}")
        bucket, _, prefix = data.removeprefix("s3://").strip("/").partition("/")
        if not prefix:
            raise InputError(f"the images fill the bucket {bucket}, so set out to another")
        run = f"{datetime.now(UTC):%Y-%m-%dT%H%M%SZ}-{uuid.uuid4().hex[:6]}"
        return f"s3://{bucket}/labelmend/{kind}/{prefix}/{run}"


OUT = "Where results go. Default: a new folder under labelmend/ in the bucket of the images."


class DatasetForm(Form):
    data: str = Field(description="The dataset, as s3://bucket/prefix.")
    out: str = option("", OUT)
    options: dict[str, Any] = option({}, 'Other options of the command, as {"tune_blocks": 2}.')
    cache: str = option(
        "", "Where features are kept. Default: labelmend/cache in the bucket of out."
    )
    kili_project: str = option("", "At the end, set priorities in this Kili project.")

    def _options(self, of_kili: bool) -> dict[str, Any]:
        named = {name.replace("-", "_"): value for name, value in self.options.items()}
        return {
            n.removeprefix("kili_"): v for n, v in named.items() if n.startswith("kili_") == of_kili
        }

    def kili(self, results: str) -> KiliSettings:
        own = {"results": results, "project": self.kili_project, "endpoint": self.endpoint}
        return KiliSettings.checked(**self._options(of_kili=True) | own)

    def settings(self) -> Settings:
        if self.kili_project or self._options(of_kili=True):
            self.kili("")
        out = self._out(self.out, self.data, f"{self.verb}s")
        if not (self.cache or (out.startswith("s3://") and self.data.startswith("s3://"))):
            raise InputError("data and out need s3:// addresses unless cache is set")
        own = self.model_dump(include=Settings.model_fields.keys() - {"out", "cache"})
        own |= {"verb": self.verb, "out": out}
        own["cache"] = self.cache or f"s3://{out.split('/')[2]}/labelmend/cache"
        options = self._options(of_kili=False)
        if misplaced := sorted(own.keys() & options.keys()):
            raise InputError(f"{misplaced[0]} does not belong in options")
        settings = Settings.checked(**own, **options)
        formats_for(settings.format, settings.task)
        return settings


class AuditForm(DatasetForm):
    verb = "audit"

    fail_above: float = _as_on_a_laptop(Settings, "fail_above")
    folds: int = _as_on_a_laptop(Settings, "folds")


class SelectForm(DatasetForm):
    verb = "select"

    budget: int = Field(ge=0, description=Settings.model_fields["budget"].description)
    max_error: float = _as_on_a_laptop(Settings, "max_error")


class MendForm(AuditForm):
    verb = "mend"


class PredictForm(Form):
    verb = "predict"

    model: str = Field(description="The model/ that mend wrote, as s3://bucket/prefix.")
    images: str = Field(description="The images, as s3://bucket/prefix.")
    out: str = option("", OUT)
    min_confidence: float = _as_on_a_laptop(PredictSettings, "min_confidence")

    def settings(self) -> PredictSettings:
        own = self.model_dump(include={"model", "min_confidence", "shards", "endpoint"})
        out = self._out(self.out, self.images, "predictions")
        return PredictSettings.checked(data=self.images, out=out, **own)


FORMS: dict[str, type[Form]] = {
    form.verb: form for form in (AuditForm, MendForm, SelectForm, PredictForm)
}


def form_for(stated: dict[str, Any]) -> type[Form]:
    """The form that a file of parameters is for, as far as it tells."""
    return PredictForm if "model" in stated else SelectForm if "budget" in stated else AuditForm


def read_parameters(file: str | os.PathLike[str]) -> dict[str, Any]:
    try:
        content = Path(file).read_bytes()
        stated, tree = yaml.safe_load(content), yaml.compose(content, yaml.SafeLoader)
    except (OSError, yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"cannot read {file}: {error}") from error
    if not (tree and isinstance(stated, dict) and all(isinstance(name, str) for name in stated)):
        raise InputError(f"{file} must hold lines such as `data: s3://bucket/prefix`")
    for name, count in Counter(key.value for key, _ in tree.value).items():
        if count > 1:  # YAML would silently take the last
            raise InputError(f"{file}: {name} is given twice")
    return {name: value for name, value in stated.items() if value is not None}


def read_defaults(file: str | os.PathLike[str]) -> dict[str, Any]:
    stated = read_parameters(file)
    try:
        return Site.checked(**stated).model_dump(exclude_unset=True)
    except InputError as error:
        raise InputError(f"{file}: {error}") from None


def read_form(kind: type[Form], file: Path, defaults: dict[str, Any]) -> Form:
    """Refuses all that the run's first task could refuse without looking at the dataset."""
    stated = read_parameters(file)
    try:
        if misplaced := sorted(stated.keys() - kind.model_fields.keys() & {*Settings.model_fields}):
            raise InputError(f"{misplaced[0]} belongs under options")
        form = kind.checked(**defaults | stated)
        form.settings()
    except InputError as error:
        raise InputError(f"{file}: {error}") from None
    return form
