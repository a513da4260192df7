"""llama.cpp's own buffer sizes, from a load that allocates nothing, on the CPU or on simulated cards.

A simulated card is a ggml device that computes nothing. It answers the scheduler as the CUDA backend does: it takes
every operation, takes over work on host weights from 32 tokens up, and gives flash attention room for f16 copies of K
and V. The placement, the graph and the allocator are llama.cpp's. The tables below follow ggml-backend-impl.h.
"""

import contextlib
import ctypes as c
import faulthandler
import math
import os
import pickle
import resource
import signal
from collections import Counter

import llama_cpp
from llama_cpp import llama_cpp as api

TYPES = {"f32": 0, "f16": 1, "bf16": 30, "f8_e4m3": 43, "q8_0": 8, "q4_0": 2, "q4_1": 3, "iq4_nl": 20, "q5_0": 6}
TYPES["q5_1"] = 7
EXPERTS = r"\.ffn_(up|down|gate|gate_up)_(ch|)exps"
P = c.c_void_p
lib = api._lib
lib.ggml_op_name.restype = c.c_char_p
lib.ggml_nbytes.restype = c.c_size_t
lib.ggml_backend_cpu_buffer_type.restype = P
log, kept = [], []
os.environ["GGML_NO_BACKTRACE"] = "1"


class Tensor(c.Structure):
    pass


Tensor._fields_ = [
    ("type", c.c_int), ("buffer", P), ("ne", c.c_int64 * 4), ("nb", c.c_size_t * 4), ("op", c.c_int),
    ("op_params", c.c_int32 * 16), ("flags", c.c_int32), ("src", c.POINTER(Tensor) * 10), ("view_src", P),
]  # fmt: skip


class Properties(c.Structure):
    _fields_ = [
        ("name", c.c_char_p), ("description", c.c_char_p), ("free", c.c_size_t), ("total", c.c_size_t),
        ("type", c.c_int), ("id", c.c_char_p), ("caps", c.c_bool * 5),
    ]  # fmt: skip


def keep(value):
    kept.append(value)
    return c.cast(value, P).value


def function(result, arguments, body):
    return keep(c.CFUNCTYPE(result, *arguments)(body))


def table(size, entries):
    return (P * size)(*(entries.get(i) for i in range(size)))


OPS = {lib.ggml_op_name(i).decode(): i for i in range(90)}
TENSOR = c.POINTER(Tensor)


def allocation(_, pointer):
    node, size = pointer[0], lib.ggml_nbytes(pointer)
    if node.op != OPS["FLASH_ATTN_EXT"]:
        return size
    keys, values = node.src[1][0], node.src[2][0]
    copied = [keys] if values.view_src and values.view_src == keys.view_src else [keys, values]
    return size + sum(2 * math.prod(each.ne) for each in copied if each.type != TYPES["f16"])


def takes_over(_, pointer):
    node = pointer[0]
    by_op = {OPS["GET_ROWS"]: 0, OPS["MUL_MAT"]: node.ne[1], OPS["MUL_MAT_ID"]: node.ne[2], OPS["ROPE"]: node.ne[2]}
    return by_op.get(node.op, math.prod(node.ne[1:])) >= 32


def make_card(name):
    text = keep(c.create_string_buffer(name.encode()))
    get_name = function(P, [P], lambda _: text)
    device = table(17, {})

    def describe(_, properties):
        properties[0] = Properties(name.encode(), b"simulated", 1 << 40, 1 << 40, 1, None, (True, False, False, True))

    def measure(_, free, total):
        free[0] = total[0] = 1 << 40

    def empty_buffer(kind, _):
        return lib.ggml_backend_buft_alloc_buffer(P(kind), c.c_size_t(0))

    lib.ggml_backend_buft_alloc_buffer.restype = P
    alignment, sizer = function(c.c_size_t, [P], lambda _: 128), function(c.c_size_t, [P, TENSOR], allocation)
    allocate = function(P, [P, c.c_size_t], empty_buffer)
    buffers = keep(table(10, {0: get_name, 1: allocate, 3: alignment, 5: sizer, 8: keep(device)}))
    backend = keep(table(19, {1: get_name, 2: function(None, [P], lambda _: None), 17: keep(device)}))
    registry = keep(table(6, {0: 3, 1: get_name}))
    device[:16] = [
        get_name,
        get_name,
        function(None, [P, c.POINTER(c.c_size_t), c.POINTER(c.c_size_t)], measure),
        function(c.c_int, [P], lambda _: 1),
        function(None, [P, c.POINTER(Properties)], describe),
        function(P, [P, P], lambda *_: backend),
        function(P, [P], lambda _: buffers),
        None,
        None,
        keep(lib.ggml_backend_dev_count),  # supports_op: always 1, and far quicker than a call into Python
        function(c.c_bool, [P, P], lambda _, kind: kind == buffers),
        function(c.c_bool, [P, TENSOR], takes_over),
        *[None] * 3,
        registry,
    ]
    return keep(device), buffers


CARDS = {f"CUDA{i}": make_card(f"CUDA{i}") for i in range(4)}
llama_cpp.llama_backend_init()
logger = llama_cpp.llama_log_callback(lambda _, text, __: log.append(text.decode(errors="replace")))
llama_cpp.llama_log_set(logger, None)


def breakdown(context):
    """MiB by (place, part), from the std::map of buffer types that llama-fit-params prints."""

    class Node(c.Structure):
        pass

    link = c.POINTER(Node)
    Node._fields_ = [
        ("colour", c.c_int),
        ("up", link),
        ("left", link),
        ("right", link),
        ("kind", P),
        ("bytes", c.c_size_t * 3),
    ]

    class Map(c.Structure):
        _fields_ = [("compare", P), ("colour", P), ("root", link), ("first", P), ("last", P), ("size", c.c_size_t)]

    get = lib["_Z26llama_get_memory_breakdownPK13llama_context"]
    get.restype, get.argtypes = Map, [P]
    places = {buffers: name for name, (_, buffers) in CARDS.items()}
    sizes, nodes = Counter(), [get(context).root]
    while nodes:
        if node := nodes.pop():
            nodes += [node[0].left, node[0].right]
            for part, size in zip(("weights", "context", "compute"), node[0].bytes, strict=True):
                sizes[places.get(node[0].kind, "host"), part] += size / 2**20
    return sizes


class Aborted(Exception):
    """llama.cpp sizes its scheduler's table by the count of tensors, which is too small for some graphs."""


def in_child(job):
    source, sink = os.pipe()
    if (child := os.fork()) == 0:
        try:
            faulthandler.disable()
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            os.write(sink, pickle.dumps(job()))
        finally:
            os._exit(0)
    os.close(sink)
    with open(source, "rb") as stream:
        answer = stream.read()
    if os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGABRT:
        raise Aborted
    return pickle.loads(answer)


@contextlib.contextmanager
def loaded(path, ngl=999, split=(1,), n_cpu_moe=0, overrides=()):
    """Gives a function from llama-server's context settings to the sizes, or to None if llama.cpp refuses them."""
    params = llama_cpp.llama_model_default_params()
    params.no_alloc, params.use_extra_bufts, params.load_mode, params.n_gpu_layers = True, False, 0, ngl
    params.devices = keep(table(len(split) + 1, {i: CARDS[f"CUDA{i}"][0] for i in range(len(split))}))
    params.tensor_split = (c.c_float * 16)(*split)
    rules = [*overrides, *((rf"blk\.{i}{EXPERTS}", "CPU") for i in range(n_cpu_moe))]
    words = []
    for pattern, place in rules:
        kind = lib.ggml_backend_cpu_buffer_type() if place == "CPU" else CARDS[place][1]
        words += [keep(c.create_string_buffer(pattern.encode())), kind]
    params.tensor_buft_overrides = keep(table(len(words) + 2, dict(enumerate(words))))
    log.clear()
    model = llama_cpp.llama_model_load_from_file(str(path).encode(), params)
    assert model, "".join(log[-5:])

    def measure(
        ctx=8192, ctk="f16", ctv="f16", fa=True, ub=512, np=1, kvu=False, swa_full=False, kv_offload=True, rotate=False
    ):
        """With `rotate`, as is llama.cpp's default, the context includes a quantised cache's rotation matrices."""
        os.environ["LLAMA_ATTN_ROT_DISABLE"] = str(int(not rotate))
        p = llama_cpp.llama_context_default_params()
        p.n_ctx, p.n_batch, p.n_ubatch, p.n_seq_max, p.n_outputs_max = ctx, max(ub, 2048), ub, np, np
        p.type_k, p.type_v, p.flash_attn_type = TYPES[ctk], TYPES[ctv], int(fa)
        p.kv_unified, p.swa_full, p.offload_kqv = kvu, swa_full, kv_offload
        return in_child(lambda: breakdown(context) if (context := llama_cpp.llama_init_from_model(model, p)) else None)

    try:
        yield measure
    finally:
        llama_cpp.llama_model_free(model)
