"""A warm model that answers off the event loop."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import psutil
from starlette.exceptions import HTTPException

from sonomatch.data.views import read_views
from sonomatch.findings.reply import reply
from sonomatch.imaging.scan import Scan
from sonomatch.models.runner import best_batch, uses_gpu
from sonomatch.models.saved.model import Mass, Model
from sonomatch_serve.batching import BatchingRuntime
from sonomatch_serve.form import Question

MAX_ONGOING = 16  # Requests that one replica holds.
# An explanation costs a dozen predictions. They run one at a time, and leave half the places free.
MAX_EXPLAINING = MAX_ONGOING // 2


class Predictor:
    def __init__(self, model: Model, *, threads: int | None = None) -> None:
        if threads is None:
            has_affinity = hasattr(os, "sched_getaffinity")
            threads = len(os.sched_getaffinity(0)) if has_affinity else psutil.cpu_count()
        self.model = model
        self._runtime = BatchingRuntime(threads=threads, max_images=best_batch(threads))
        # Enough to have the next batch ready when a pass ends; each holds decoded frames.
        workers = MAX_ONGOING if uses_gpu() else min(2 * threads + 2, MAX_ONGOING)
        self._plain = ThreadPoolExecutor(workers, thread_name_prefix="predict")
        self._explainer = ThreadPoolExecutor(1, thread_name_prefix="explain")
        self._explaining = 0
        self._warm_up()

    async def answer(self, question: Question) -> dict[str, Any]:
        loop = asyncio.get_running_loop()
        if not (question.explain or question.overlay):
            return await loop.run_in_executor(self._plain, self._reply, question)
        if self._explaining >= MAX_EXPLAINING:
            raise HTTPException(503, "Too many explanations are waiting. Ask again later.")
        self._explaining += 1
        try:
            return await loop.run_in_executor(self._explainer, self._reply, question)
        finally:
            self._explaining -= 1

    def _reply(self, question: Question) -> dict[str, Any]:
        mass = Mass(read_views(question.sources), question.covariates)
        return reply(
            self.model,
            mass,
            explain=question.explain,
            overlay=question.overlay,
            runtime=self._runtime,
        )

    def _warm_up(self) -> None:
        """Opens each network. Heat maps need a second copy, which waits for the first of them."""
        pixels = np.random.default_rng(0).random((128, 128), np.float32)
        mass = Mass([Scan(pixels, np.pad(np.ones((48, 48), bool), 40), (0.1, 0.1))])
        self.model.predict(mass, self._runtime)
