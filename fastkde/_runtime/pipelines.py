"""Numba's compiler, less the steps that the loops do not need.

Numba optimises each function by itself and makes machine code of it, and then does both again
inside each caller. Here only the functions that Python calls go that far, and their code is
optimised once, with their helpers linked in.
"""

import functools
import inspect
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import codegen, compiler, typed_passes, untyped_passes
from numba.core.compiler_machinery import LoweringPass, register_pass
from numba.core.ir import Del

from fastkde._runtime import lowering
from fastkde._runtime.packing import WORD, unpack

TASK_ENTRY_ARGUMENTS = (types.int64, types.int64)  # the task's number, and the address of the words


class _Library(codegen.JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        """Only tidy up, since LLVM's full passes will run on the whole library."""
        module.data_layout = self.codegen._data_layout
        passes = binding.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()  # without it, some inner loops spill more registers
        passes.add_simplify_cfg_pass()
        passes.add_refprune_pass()
        passes.run(module, self.codegen._pass_builder())


class _HelperLibrary(_Library):
    """Code that is only ever linked into its callers."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Operator(types.Function):
    """An operator's type, which finds each signature once. Numba tries every template each time."""

    def __init__(self, templates: Any) -> None:
        super().__init__(templates)
        self._signatures: dict[Any, Any] = {}

    def get_call_type(self, context: Any, args: Any, named: Any) -> Any:
        if (signature := self._signatures.get(key := tuple(args))) is None:
            signature = super().get_call_type(context, args, named)
            if not signature.pysig:  # an overload's, whose code depends on the caller's options
                self._signatures[key] = signature
        return signature


_operator_type = functools.cache(_Operator)


class _RememberingTyper:
    """A typing context that resolves each call once. Inference asks again in each of its rounds."""

    def __init__(self, context: Any) -> None:
        self._context = context
        self._signatures: dict[Any, Any] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_value_type(self, value: Any) -> Any:
        kind = self._context.resolve_value_type(value)
        is_operator = inspect.isbuiltin(value) and value.__module__ == "_operator"
        return _operator_type(kind.templates) if is_operator else kind

    def resolve_function_type(self, function: Any, args: Any, named: Any) -> Any:
        key = function, tuple(args), tuple(dict(named).items())
        if self._signatures.get(key) is None:
            inlined = None if named else lowering.signature_of(self, function, args)
            resolve = self._context.resolve_function_type
            self._signatures[key] = inlined or resolve(function, args, named)
        return self._signatures[key]


@register_pass(mutates_CFG=False, analysis_only=False)
class _DropDeletions(LoweringPass):
    """Numba clears every variable after its last use. Only counted references need that."""

    _name = "fastkde_drop_deletions"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        def is_idle(statement: Any) -> bool:
            if not isinstance(statement, Del):
                return False
            model = state.targetctx.data_model_manager[state.typemap[statement.value]]
            return not (state.flags.nrt and model.contains_nrt_meminfo())

        for block in state.func_ir.blocks.values():
            block.body = [statement for statement in block.body if not is_idle(statement)]
        return True


class EntryPipeline(compiler.Compiler):
    """For a function that Python calls."""

    library_class: type = _Library

    def define_pipelines(self) -> list[Any]:
        state, (manager,) = self.state, super().define_pipelines()
        if state.flags.auto_parallel.enabled:
            return [manager]
        state.library = self.library_class(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        state.typingctx = state.targetctx.typing_context = _RememberingTyper(state.typingctx)
        state.targetctx.__class__ = lowering.Context  # it is this compilation's own copy
        self.adapt(state.targetctx)
        unused = {typed_passes.NopythonRewrites}  # it fuses expressions on whole arrays
        if not any(map(inspect.iscode, state.func_id.code.co_consts)):
            unused.add(untyped_passes.InlineClosureLikes)
        replaced = {typed_passes.AnnotateTypes: _DropDeletions}  # just before lowering
        manager.passes = [
            (replaced.get(step, step), name) for step, name in manager.passes if step not in unused
        ]
        return [manager]

    def adapt(self, context: Any) -> None:
        """Change the target context, which is this compilation's own copy."""


class HelperPipeline(EntryPipeline):
    """For a function that only compiled code calls."""

    library_class = _HelperLibrary

    def adapt(self, context: Any) -> None:
        # Numba files each result under its executable, for which any new built-in method will do.
        context.get_executable = lambda *_: object().__dir__


class TaskPipeline(EntryPipeline):
    """For a task function. Its C wrapper takes `TASK_ENTRY_ARGUMENTS`, and unpacks the words."""

    def adapt(self, context: Any) -> None:
        context.create_cfunc_wrapper = functools.partial(_add_task_entry, context)


def _add_task_entry(context: Any, library: Any, task: Any, *_: Any) -> None:
    module, convention = context.create_module("wrapper"), context.call_conv
    prototype = convention.get_function_type(types.none, TASK_ENTRY_ARGUMENTS)
    entry = ir.Function(module, prototype, task.llvm_cfunc_wrapper_name)
    builder = ir.IRBuilder(entry.append_basic_block())
    number, address = convention.get_arguments(entry)
    kinds, words = types.Tuple(task.argtypes[1:]), builder.inttoptr(address, WORD.as_pointer())
    packed = unpack(context, builder, words, kinds)
    values = [number, *(builder.extract_value(packed, place) for place in range(len(kinds)))]
    function = context.declare_function(module, task)
    # The task stays a function of its own, so inlining it would make its machine code twice.
    status, _ = convention.call_function(
        builder, function, task.restype, task.argtypes, values, attrs=("noinline",)
    )
    with builder.if_then(status.is_error):
        convention.return_status_propagate(builder, status)
    convention.return_native_none(builder)
    library.add_ir_module(module)
