"""Every option of a run, checked once, before any work."""

import os
import re
from typing import Any, Literal, Self

from platformdirs import user_cache_dir
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from labelmend.errors import InputError

TaskName = Literal["auto", "boxes"]
FormatName = Literal["auto", "yolo", "coco", "voc"]
ScoreName = Literal["tide", "map"]
ExtraColumns = Literal["auto", "confidence", "keypoints", "polygon"]

FOLDS = 4


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid")

    data: str
    out: str
    cache: str = Field(default="", validate_default=True)
    endpoint: str = ""
    task: TaskName = "auto"
    format: FormatName = "auto"
    extra_columns: ExtraColumns = "auto"
    score: ScoreName = "tide"
    folds: int = Field(default=FOLDS, ge=2, le=50)
    shards: int = Field(default=1, ge=1, le=500)
    group: str = ""
    seed: int = Field(default=0, ge=0, lt=2**31)

    @classmethod
    def checked(cls, **options: Any) -> Self:
        try:
            return cls(**options)
        except ValidationError as error:
            faults = (f"{fault['loc'][0]}: {fault['msg']}" for fault in error.errors())
            raise InputError("; ".join(faults)) from error

    @classmethod
    def for_pods(cls, data: str, out: str, cache: str, **options: Any) -> Self:
        """Pods share no disk, so the default places are in a bucket."""
        if not (data.startswith("s3://") or (out and cache)):
            raise InputError(f"data must be an s3:// address unless out and cache are set: {data}")
        bucket, _, prefix = data.removeprefix("s3://").strip("/").partition("/")
        out = out or f"s3://{bucket}/labelmend/audits/{prefix}"
        if not (cache or out.startswith("s3://")):
            raise InputError(f"out must be an s3:// address unless cache is set: {out}")
        cache = cache or f"s3://{out.split('/')[2]}/labelmend/cache"
        return cls.checked(data=data, out=out, cache=cache, **options)

    @field_validator("cache")
    @classmethod
    def _default_cache(cls, address: str) -> str:
        return address or os.environ.get("LABELMEND_CACHE") or user_cache_dir("labelmend")

    @field_validator("group")
    @classmethod
    def _valid_pattern(cls, pattern: str) -> str:
        try:
            re.compile(pattern)
        except re.error as error:
            raise ValueError(f"not a regular expression: {error}") from error
        return pattern
