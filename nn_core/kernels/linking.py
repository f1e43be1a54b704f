"""Link-time optimisation for Numba.

Numba optimises each function and generates its machine code, and then does both again inside every
caller. Here a function that only kernels call stops at LLVM's intermediate code. The rest is done once,
for the entry point that links them all.
"""

import inspect
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from llvmlite.binding import Linkage
from numba import types
from numba.core import compiler
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.extending import lower_builtin, type_callable


class _Subroutine(JITCodeLibrary):  # type: ignore[misc]
    """One function's intermediate code. It is inlined always or never, so the source says which."""

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            from_python = function.name.startswith("_ZN") and not function.is_declaration
            if from_python and "alwaysinline" not in function.attributes:
                function.attributes.add("noinline")
        super().add_ir_module(module)

    def _optimize_final_module(self) -> None:
        """Left to the entry point."""

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Program(JITCodeLibrary):  # type: ignore[misc]
    """An entry point, with all that it calls."""

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == Linkage.linkonce_odr:
                function.linkage = Linkage.internal  # which lets LLVM drop the arguments that it never reads
        super()._optimize_final_module()


class ProgramCompiler(compiler.Compiler):  # type: ignore[misc]
    """Numba's pipeline, for an entry point."""

    def define_pipelines(self) -> Any:
        self.state.library = _Program(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        self.state.library.enable_object_caching()
        return super().define_pipelines()


def register_subroutine(function: Callable[..., Any], options: Mapping[str, object]) -> None:
    """Let compiled code call `function`, which is compiled with these options of `numba.njit`."""

    @cache
    def compiled(*arguments: Any) -> Any:
        flags, target = compiler.Flags(), cpu_target.target_context
        cpu_target.options.parse_as_flags(flags, options)
        flags.no_compile = flags.no_cpython_wrapper = True
        library = _Subroutine(target.codegen(), function.__qualname__)
        return compiler.compile_extra(
            cpu_target.typing_context, target, function, arguments, None, flags, {}, library
        )

    def signature(*arguments: Any) -> Any:
        return compiled(*map(types.unliteral, arguments)).signature

    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        callee = compiled(*signature.args)
        context.add_linking_libs([callee.library])
        return context.call_internal(builder, callee.fndesc, signature, values)

    signature.pysig = inspect.signature(function)  # type: ignore[attr-defined]
    type_callable(function)(lambda _: signature)
    lower_builtin(function, types.VarArg(types.Any))(call)
