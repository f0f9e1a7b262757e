"""The messages of the converters to ONNX and LiteRT, and of the runtimes that load their files."""

from suture.frameworks.wording import Wording

TENSOR_LIST_NOT_LOWERED = Wording(
    r"'tf\.TensorList\w+' op requires element_shape to be static",
    ("tensorflow 2.22",),
    "error: 'tf.TensorListReserve' op requires element_shape to be static during TF Lite "
    "transformation pass",
)
NOT_A_LITERT_OPERATION = Wording(
    r"'tf\.\w+' op is neither a custom op nor a flex op",
    ("tensorflow 2.22",),
    "error: 'tf.Erfinv' op is neither a custom op nor a flex op",
)
NOT_AN_ONNX_OPERATOR = Wording(
    r"No Op registered for \w+ with domain_version of",
    ("onnxruntime 1.32",),
    "Error No Op registered for Erfc with domain_version of 15",
)
FLEX_NOT_LINKED = Wording(
    r"Select TensorFlow op\(s\), included in the given model, is\(are\) not supported",
    ("tensorflow 2.22",),
    "Select TensorFlow op(s), included in the given model, is(are) not supported by this "
    "interpreter.",
)
OUTPUT_NAME_NOT_FOUND = Wording(
    r"(^|KeyError: )'keras_tensor(_\d+)?'",
    ("tf2onnx 1.17",),
    "KeyError: 'keras_tensor_6'",
)
