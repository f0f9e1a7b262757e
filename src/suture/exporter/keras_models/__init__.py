"""Writes a Keras model as a verified ONNX or LiteRT file, with the converters that exist.

    signature.py       reads the examples, and finds the axes that may vary
    eager.py           runs the model itself, which is the reference
    state.py           keeps the model's state, and refuses a result that depends on it
    thresholds.py      finds the numbers that the model's code compares sizes with
    derived_inputs.py  makes inputs of other sizes and values
    routes.py          the ways to a file on each back end, which are tried in turn
    conversion.py      traces the model in TensorFlow, and calls tf2onnx or TFLiteConverter
    plain_graph.py     constants, new axes and softplus, in a form that they take
    onnx_rewrites.py   operations that tf2onnx lacks or gets wrong
    recurrence.py      a recurrent loop that both of them take at any batch size and length
    rebuilding.py      builds a JAX or torch model again on TensorFlow, in a second process
    verification.py    compares the file, run by worker.py, with the model

Only the route through suture's own exporter imports torch.
"""
