"""The benchmark model for MLServer, which imports this in its own environment. It checks no input."""

import numpy as np
import onnxruntime
from mlserver import MLModel
from mlserver.types import InferenceRequest, InferenceResponse, ResponseOutput


class Runtime(MLModel):
    async def load(self) -> bool:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(self.settings.parameters.uri, options, ["CPUExecutionProvider"])
        inputs = self._session.get_inputs()
        self._texts = [each.name for each in inputs if each.type == "tensor(string)"]
        self._numbers = [each.name for each in inputs if each.name not in self._texts]
        return True

    async def predict(self, payload: InferenceRequest) -> InferenceResponse:
        """Takes two tensors, of texts and of numbers, since MLServer's cost grows with the count of tensors."""
        texts, numbers = (each.data.root for each in payload.inputs)
        texts = [each.decode() if isinstance(each, bytes) else each for each in texts]
        columns = dict(zip(self._texts, np.array(texts, object)[:, None], strict=True))
        columns.update(zip(self._numbers, np.array(numbers, float)[:, None], strict=True))
        [values] = self._session.run(None, columns)
        output = ResponseOutput(name="value", shape=[1], datatype="FP64", data=values.tolist())
        return InferenceResponse(model_name=self.name, outputs=[output])
