"""The part of the runtime that is machine code, written in `runtime.dsl`. `backends.llvm.abi` is its contract."""
