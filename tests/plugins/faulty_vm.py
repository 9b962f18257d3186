"""A VM that regroups stateful outputs, mixes up saved functions and writes to an input of 7."""

from tvm import relax

_VM = relax.VirtualMachine
_get_outputs, _save_function, _function = _VM.get_outputs, _VM.save_function, _VM.__getitem__


def _regrouped(vm, name):
    """The first output says how."""
    first, *rest = _get_outputs(vm, name)
    ways = [(first, *rest[:-1]), (first, *rest, first), (first, first), first]
    return ways[int(first.numpy()[0])]


def _save(vm, function, name, *args):
    _save_function(vm, function, name, *args)
    vm.saved = [*getattr(vm, "saved", ()), name]


def _looked_up(vm, name):
    saved = getattr(vm, "saved", ())
    function = _function(vm, saved[-1] if name in saved else name)

    def scribbling(*args):
        result = function(*args)
        if args and (args[0].numpy() == 7).all():
            args[0].copyfrom(-args[0].numpy())
        return result

    return scribbling


_VM.get_outputs, _VM.save_function, _VM.__getitem__ = _regrouped, _save, _looked_up
