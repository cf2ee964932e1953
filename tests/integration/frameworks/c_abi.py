"""Calls a plugin through abi.h with ctypes, and so with none of tabi's own caller."""

import ctypes as c

INT, FLOAT, STRING, TENSOR = 2, 4, 5, 6
READ_ONLY = 2
CAPSULE = b"dltensor_versioned"
USED_CAPSULE = b"used_dltensor_versioned"


class Payload(c.Union):
    _fields_ = [("integer", c.c_int64), ("real", c.c_double)]


class Value(c.Structure):
    _fields_ = [("kind", c.c_uint32), ("flags", c.c_uint32), ("payload", Payload)]


class String(c.Structure):
    _fields_ = [("data", c.c_void_p), ("size", c.c_size_t)]


class Object(c.Structure):
    _fields_ = [("count", c.c_size_t), ("destroy", c.CFUNCTYPE(None, c.c_void_p))]


class Error(c.Structure):
    _fields_ = [
        ("count", c.c_size_t),
        ("destroy", c.CFUNCTYPE(None, c.c_void_p)),
        ("code", c.c_int32),
        ("path", c.c_char_p),
        ("message", c.c_char_p),
    ]


Values = c.POINTER(Value)
Call = c.PYFUNCTYPE(
    c.POINTER(Error), c.c_void_p, c.c_void_p, Values, c.c_size_t, Values, c.c_size_t
)


class Function(c.Structure):
    _fields_ = [
        ("struct_size", c.c_size_t),
        ("name", c.c_char_p),
        ("signature", c.c_char_p),
        ("call", Call),
        ("state", c.c_void_p),
        ("result_count", c.c_size_t),
    ]


class Module(c.Structure):
    _fields_ = [
        ("struct_size", c.c_size_t),
        ("version", c.c_uint32 * 2),
        ("functions", c.POINTER(c.POINTER(Function))),
        ("function_count", c.c_size_t),
    ]


class Managed(c.Structure):
    """A DLManagedTensorVersioned, up to the start of its DLTensor."""

    _fields_ = [
        ("version", c.c_uint32 * 2),
        ("manager_ctx", c.c_void_p),
        ("deleter", c.c_void_p),
        ("flags", c.c_uint64),
    ]


def python_function(name, result, *parameters):
    return c.PYFUNCTYPE(result, *parameters)((name, c.pythonapi))


capsule_pointer = python_function("PyCapsule_GetPointer", c.c_void_p, c.py_object, c.c_char_p)
rename_capsule = python_function("PyCapsule_SetName", c.c_int, c.py_object, c.c_char_p)
new_capsule = python_function("PyCapsule_New", c.py_object, c.c_void_p, c.c_char_p, c.c_void_p)


class RefusedError(Exception):
    pass


class Exported:
    """Hands a DLManagedTensorVersioned to from_dlpack."""

    def __init__(self, address):
        self.address = address

    def __dlpack__(self, **_):
        return new_capsule(self.address, CAPSULE, None)

    def __dlpack_device__(self):
        return (1, 0)


def to_cell(arg, alive):
    if isinstance(arg, str):
        data = c.create_string_buffer(arg.encode())
        string = String(c.addressof(data), len(data) - 1)
        alive += [data, string]
        return Value(STRING, 0, Payload(c.addressof(string)))
    return arg if isinstance(arg, Value) else Value(INT, 0, Payload(arg))


def take_text(address):
    string = String.from_address(address)
    text = c.string_at(string.data, string.size).decode()
    owner = Object.from_address(address - c.sizeof(Object))
    owner.destroy(c.addressof(owner))
    return text


class Plugin:
    def __init__(self, path):
        entry = c.CDLL(path).tabi_module
        entry.restype = c.POINTER(Module)
        module = entry().contents
        functions = [module.functions[i].contents for i in range(module.function_count)]
        self.functions = {function.name.decode(): function for function in functions}

    def call(self, name, *args):
        """Takes Values, integers and text."""
        function = self.functions[name]
        alive = []
        cells = (Value * len(args))(*(to_cell(arg, alive) for arg in args))
        result = Value()
        error = function.call(function.state, None, cells, len(args), result, function.result_count)
        if error:
            message = error.contents.message.decode()
            error.contents.destroy(error)
            raise RefusedError(message)
        if result.kind == STRING:
            return take_text(result.payload.integer)
        return result.payload.real if result.kind == FLOAT else result.payload.integer

    def lend(self, name, array):
        """Passes the framework's own DLTensor, borrowed."""
        capsule = array.__dlpack__(max_version=(1, 0))
        address = capsule_pointer(capsule, CAPSULE)
        flags = READ_ONLY if Managed.from_address(address).flags & 1 else 0
        return self.call(name, Value(TENSOR, flags, Payload(address + c.sizeof(Managed))))

    def round_trip(self, array):
        """Has the plugin adopt the array, and export it again."""
        capsule = array.__dlpack__(max_version=(1, 0))
        address = capsule_pointer(capsule, CAPSULE)
        rename_capsule(capsule, USED_CAPSULE)
        return Exported(self.call("round_trip", address))
